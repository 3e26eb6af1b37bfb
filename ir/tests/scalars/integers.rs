use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp, Value};

macro_rules! integer_tests {
    ($($name:ident: $t:ty, $wide:ty;)*) => {$(
        #[test]
        fn $name() {
            let mut values: Vec<$t> = crate::patterns().into_iter().map(|bits| bits as $t).collect();
            values.sort();
            values.dedup();
            if <$t>::BITS == 8 {
                values = (0..=255u8).map(|bits| bits as $t).collect();
            }
            let is_negative = |a: $t| i128::from(a) < 0;
            for &a in &values {
                let magnitude = if is_negative(a) { a.wrapping_neg() } else { a };
                for (op, expected) in [
                    (UnOp::Neg, a.wrapping_neg()),
                    (UnOp::Not, !a),
                    (UnOp::Abs, magnitude),
                    (UnOp::Popcount, a.count_ones() as $t),
                    (UnOp::Clz, a.leading_zeros() as $t),
                    (UnOp::Ctz, a.trailing_zeros() as $t),
                ] {
                    assert_eq!(op.eval(a.into()), expected.into(), "{op:?} of {a}");
                }
                for &b in &values {
                    // Euclid's quotient rounds down when the divisor is positive.
                    let sign = if is_negative(b) { -1 } else { 1 };
                    let floor = (i128::from(a) * sign).checked_div_euclid(i128::from(b) * sign);
                    let floor = floor.map(|quotient| quotient as $t);
                    for (op, expected) in [
                        (BinOp::Add, Some(a.wrapping_add(b))),
                        (BinOp::Sub, Some(a.wrapping_sub(b))),
                        (BinOp::Mul, Some(a.wrapping_mul(b))),
                        (BinOp::Div, (b != 0).then(|| a.wrapping_div(b))),
                        (BinOp::Rem, (b != 0).then(|| a.wrapping_rem(b))),
                        (BinOp::FloorDiv, floor),
                        (BinOp::FloorRem, floor.map(|q| a.wrapping_sub(q.wrapping_mul(b)))),
                        (BinOp::Min, Some(a.min(b))),
                        (BinOp::Max, Some(a.max(b))),
                        (BinOp::And, Some(a & b)),
                        (BinOp::Or, Some(a | b)),
                        (BinOp::Xor, Some(a ^ b)),
                        (BinOp::Shl, Some(a.wrapping_shl(b as u32))),
                        (BinOp::Shr, Some(a.wrapping_shr(b as u32))),
                        (BinOp::Rotl, Some(a.rotate_left(b as u32))),
                        (BinOp::Rotr, Some(a.rotate_right(b as u32))),
                        (BinOp::MulHi, Some((a as $wide * b as $wide >> <$t>::BITS) as $t)),
                    ] {
                        let found = op.eval(a.into(), b.into());
                        assert_eq!(found, expected.map(Value::from), "{op:?} of {a} and {b}");
                    }
                    let found = CmpOp::ALL.map(|op| op.eval(a.into(), b.into()));
                    assert_eq!(found, [a == b, a != b, a < b, a <= b, a > b, a >= b], "{a} and {b}");
                }
            }
        }
    )*};
}

integer_tests! {
    operations_on_i8: i8, i16;
    operations_on_i16: i16, i32;
    operations_on_i32: i32, i64;
    operations_on_i64: i64, i128;
    operations_on_u8: u8, u16;
    operations_on_u16: u16, u32;
    operations_on_u32: u32, u64;
    operations_on_u64: u64, u128;
}

#[test]
fn floor_division_is_pythons() {
    for (a, b, quotient, remainder) in
        [(7, 2, 3, 1), (-7, 2, -4, 1), (7, -2, -4, -1), (-7, -2, 3, -1)]
    {
        let found = [BinOp::FloorDiv, BinOp::FloorRem].map(|op| op.eval(a.into(), b.into()));
        assert_eq!(found, [quotient, remainder].map(|n: i32| Some(n.into())));
    }
}

#[test]
fn operations_on_bool() {
    for (a, b) in [(false, false), (false, true), (true, false), (true, true)] {
        assert_eq!(UnOp::Not.eval(a.into()), (!a).into());
        let found = [BinOp::And, BinOp::Or, BinOp::Xor].map(|op| op.eval(a.into(), b.into()));
        assert_eq!(found, [a & b, a | b, a ^ b].map(|value| Some(value.into())));
    }
    assert_eq!(Value::read(Scalar::Bool, &[2]), true.into());
}

#[test]
fn the_algebra_that_passes_rely_on_is_true() {
    for ty in Scalar::ALL {
        let values: Vec<Value> = match ty.is_float() {
            true => crate::floats().into_iter().map(|number| Value::float(ty, number)).collect(),
            false => crate::patterns()
                .iter()
                .step_by(7)
                .map(|&bits| Value::from_bits(ty, bits))
                .collect(),
        };
        for (&a, &b) in values.iter().flat_map(|a| values.iter().map(move |b| (a, b))) {
            for op in CmpOp::ALL {
                assert_eq!(op.swapped().eval(b, a), op.eval(a, b));
                assert!(op.negated(ty).is_none_or(|not| not.eval(a, b) != op.eval(a, b)));
            }
            let operations = BinOp::ALL.into_iter().filter(|op| op.accepts(ty));
            for op in operations.filter(|_| !a.is_nan() && !b.is_nan()) {
                assert!(!op.is_commutative(ty) || op.eval(a, b) == op.eval(b, a), "{op:?} of {ty}");
                assert!(op.identity(ty).is_none_or(|e| op.eval(a, e) == Some(a)), "{op:?} of {ty}");
            }
        }
    }
}
