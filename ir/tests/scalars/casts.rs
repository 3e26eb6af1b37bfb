use stripmine_ir::{Scalar, Value};

use crate::floats::same;

/// The language's `as` is Rust's.
macro_rules! check_casts {
    ($values:expr => $($from:ty),*) => {$(
        for a in $values.into_iter().map(|value| value as $from) {
            check_casts!(a as i8, i16, i32, i64, u8, u16, u32, u64, f32, f64);
        }
    )*};
    ($a:ident as $($to:ty),*) => {$(
        let to = Scalar::from_name(stringify!($to)).unwrap();
        assert!(same(Value::from($a).cast(to), $a as $to), "{} as {to}", $a);
    )*};
}

#[test]
fn from_integers() {
    check_casts!(crate::patterns() => i8, i16, i32, i64, u8, u16, u32, u64);
}

#[test]
fn from_floats() {
    check_casts!(crate::floats() => f32, f64);
}

#[test]
fn the_cases_that_the_manual_names() {
    let cases: [(Value, Value); 8] = [
        (true.into(), 1i8.into()),
        (true.into(), 1f32.into()),
        (false.into(), 0f64.into()),
        ((-1i8).into(), u64::MAX.into()),
        (f32::NAN.into(), 0i32.into()),
        (1e30.into(), i64::MAX.into()),
        ((-1.9).into(), (-1i16).into()),
        // Rounding to `f64` first would make this a tie, and go down.
        (((1u64 << 60) + (1 << 36) + 1).into(), f32::from_bits(0x5d80_0001).into()),
    ];
    for (from, to) in cases {
        assert_eq!(from.cast(to.ty()), to);
    }
    assert_eq!(Value::from(-2f32).bitcast(Scalar::U32), 0xc000_0000u32.into());
}
