//! Values that find bugs.

use fastrand::Rng;
use stripmine_ir::{Scalar, Value};

/// The values of `ty` at which operations and conversions change their behaviour.
pub fn corners(ty: Scalar) -> Vec<Value> {
    let mut values: Vec<Value> = match ty {
        Scalar::Bool => vec![false.into(), true.into()],
        Scalar::F32 | Scalar::F64 => float_corners(ty),
        _ => {
            let ((least, greatest), bits) = (ty.range(), i128::from(ty.bits()));
            let edges = [7, 8, 15, 16, 31, 32, 63].map(|bit| 1i128 << bit);
            let edges = edges.into_iter().filter(|&edge| edge <= greatest);
            // The last two round differently to `f32` directly and by way of `f64`.
            let patterns = [
                0x5555_5555_5555_5555,
                (1 << 24) + 1,
                (1 << 60) + (1 << 36) + 1,
                (1 << 63) + (1 << 39) + 1,
            ];
            [
                0,
                1,
                2,
                3,
                7,
                -1,
                -2,
                -7,
                least,
                least + 1,
                greatest - 1,
                greatest,
                bits - 1,
                bits,
                bits + 1,
            ]
            .into_iter()
            .chain(edges.flat_map(|edge| [edge - 1, edge, -edge - 1]))
            .chain(patterns)
            .map(|number| Value::integer(ty, number))
            .collect()
        }
    };
    values.sort_by_key(|value| value.bits());
    values.dedup();
    values
}

fn float_corners(ty: Scalar) -> Vec<Value> {
    let fraction_bits = if ty == Scalar::F32 { 23 } else { 52 };
    let below = |number: f64| Value::float(ty, number).bits() - 1;
    let infinity = Value::float(ty, f64::INFINITY).bits();
    let numbers = [0.0, 0.5, 1.0, 1.5, 2.5, 0.1, 128.5, 256.0, 32768.5, 65536.0];
    let powers = [fraction_bits, 31, 32, 63, 64].map(|exponent| 2f64.powi(exponent));
    let (least_normal, quiet) = (1 << fraction_bits, 1 << (fraction_bits - 1));
    let magnitudes =
        (numbers.into_iter().chain(powers).map(|number| Value::float(ty, number).bits()))
            .chain(powers.map(below))
            .chain([below(0.5), 1, least_normal, infinity - 1, infinity])
            .chain([infinity | quiet, infinity | 0x1234]);
    let sign = 1 << (ty.bits() - 1);
    magnitudes.flat_map(|bits| [bits, bits | sign]).map(|bits| Value::from_bits(ty, bits)).collect()
}

/// A whole number near zero, so that there are ties and float arithmetic is exact.
pub fn small(ty: Scalar, rng: &mut Rng) -> Value {
    let number = rng.i32(-3..=3);
    match ty {
        Scalar::Bool => rng.bool().into(),
        _ if ty.is_float() && number == 0 && rng.bool() => Value::float(ty, -0.0),
        _ if ty.is_float() || ty.is_signed() => Value::from(number).cast(ty),
        _ => Value::from(number + 3).cast(ty),
    }
}

/// Any integer, or a float that has all its digits.
pub fn ordinary(ty: Scalar, rng: &mut Rng) -> Value {
    match ty.is_float() {
        true => Value::float(ty, (rng.f64() - 0.5) * 200.0),
        false => Value::from_bits(ty, rng.u64(..)),
    }
}

/// Random values, of which these shares in a hundred are small and corners.
pub struct Blend {
    small: u32,
    corners: u32,
    has_only_signs: bool,
    /// The sign of every small float but zero, which makes the two zeros tie for an extreme.
    side: Option<f64>,
    known_corners: [Vec<Value>; Scalar::ALL.len()],
}

impl Blend {
    pub fn only_small() -> Blend {
        Blend {
            small: 100,
            corners: 0,
            has_only_signs: false,
            side: None,
            known_corners: Default::default(),
        }
    }

    /// Small values, of which the floats are -1, 0 or 1.
    pub fn only_signs() -> Blend {
        Blend { has_only_signs: true, ..Blend::only_small() }
    }

    /// What is rare in one blend, so that it first turns up deep in a loop, is common in another.
    pub fn random(rng: &mut Rng) -> Blend {
        let blends = [(100, 0), (97, 3), (0, 0), (2, 1), (20, 60), (40, 15)];
        let (small, corners) = blends[rng.u32(..blends.len() as u32) as usize];
        let side = [None, None, Some(1.0), Some(-1.0)][rng.usize(..4)];
        Blend { small, corners, side, ..Blend::only_small() }
    }

    pub fn value(&mut self, ty: Scalar, rng: &mut Rng) -> Value {
        let draw = rng.u32(..100);
        if self.has_only_signs && ty.is_float() {
            // A zero is rare, as it would hide all the other factors of a product.
            return Value::float(ty, if draw < 3 { 0.0 } else { [1.0, -1.0][draw as usize % 2] });
        } else if draw < self.small {
            let value = small(ty, rng);
            let side = self.side.filter(|_| ty.is_float() && value.as_f64() != 0.0);
            return side.map_or(value, |side| Value::float(ty, value.as_f64().copysign(side)));
        } else if draw >= self.small + self.corners {
            return ordinary(ty, rng);
        }
        let known = &mut self.known_corners[ty as usize];
        if known.is_empty() {
            *known = corners(ty);
        }
        known[rng.u32(..known.len() as u32) as usize]
    }
}
