use stripmine_ir::{BinOp, CmpOp, UnOp, Value, fma};

/// The bits of a NaN that arithmetic produces are open.
pub fn same(found: Value, expected: impl Into<Value>) -> bool {
    let expected = expected.into();
    found == expected || (found.ty() == expected.ty() && found.is_nan() && expected.is_nan())
}

macro_rules! float_tests {
    ($($name:ident: $t:ty;)*) => {$(
        #[test]
        fn $name() {
            let mut values: Vec<$t> = crate::floats().into_iter().map(|number| number as $t).collect();
            values.push(<$t>::from_bits(<$t>::INFINITY.to_bits() | 0x1234));
            for &a in &values {
                assert_eq!(UnOp::Neg.eval(a.into()), (-a).into());
                assert_eq!(UnOp::Abs.eval(a.into()), a.abs().into());
                for (op, expected) in [
                    (UnOp::Sqrt, a.sqrt()),
                    (UnOp::Floor, a.floor()),
                    (UnOp::Ceil, a.ceil()),
                    (UnOp::Trunc, a.trunc()),
                    (UnOp::Round, a.round_ties_even()),
                ] {
                    assert!(same(op.eval(a.into()), expected), "{op:?} of {a}");
                }
                for &b in &values {
                    let eval = |op: BinOp| op.eval(a.into(), b.into()).unwrap();
                    for (op, expected) in
                        [(BinOp::Add, a + b), (BinOp::Sub, a - b), (BinOp::Mul, a * b), (BinOp::Div, a / b)]
                    {
                        assert!(same(eval(op), expected), "{op:?} of {a} and {b}");
                    }
                    assert_eq!(eval(BinOp::Min), if b < a { b } else { a }.into());
                    assert_eq!(eval(BinOp::Max), if b > a { b } else { a }.into());
                    assert_eq!(eval(BinOp::CopySign), a.copysign(b).into());
                    let found = CmpOp::ALL.map(|op| op.eval(a.into(), b.into()));
                    assert_eq!(found, [a == b, a != b, a < b, a <= b, a > b, a >= b], "{a} and {b}");
                }
            }
        }
    )*};
}

float_tests! {
    operations_on_f32: f32;
    operations_on_f64: f64;
}

#[test]
fn rounding_takes_ties_to_even_and_keeps_the_sign_of_zero() {
    for (a, rounded) in
        [(0.5f32, 0.0f32), (1.5, 2.0), (2.5, 2.0), (-0.5, -0.0), (8388607.5, 8388608.0)]
    {
        assert_eq!(UnOp::Round.eval(a.into()), rounded.into());
    }
    assert_eq!(UnOp::Ceil.eval((-0.25).into()), (-0.0).into());
}

#[test]
fn fma_rounds_once() {
    let (above, below) = (1.0 + f64::EPSILON, 1.0 - f64::EPSILON);
    assert_eq!(
        fma(above.into(), below.into(), (-1.0).into()),
        (-f64::EPSILON * f64::EPSILON).into()
    );
    // 24929 × 673 is 2²⁴ + 1, a tie. The addend breaks it, but would be lost by way of `f64`.
    assert_eq!(fma(24929f32.into(), 673f32.into(), 1e-20f32.into()), 16777218f32.into());
}
