//! Whether two runs gave the same values.

use crate::{Scalar, Value};

use super::View;

/// How far a float may be from the right one, as a fraction of that or of 1, whichever is greater.
#[derive(Clone, Copy)]
pub enum Tolerance {
    /// The same bits, except that any NaN is as good as another.
    Exact,
    /// What reordering a long sum usually stays within.
    Usual,
    Given(f64),
}

impl Tolerance {
    fn of(self, ty: Scalar) -> Option<f64> {
        match (self, ty) {
            (Tolerance::Usual, Scalar::F32) => Some(1e-3),
            (Tolerance::Usual, Scalar::F64) => Some(1e-9),
            (Tolerance::Given(tolerance), _) if ty.is_float() => Some(tolerance),
            _ => None,
        }
    }
}

pub struct Difference {
    /// Such as `y[3]`.
    pub place: String,
    pub found: Value,
    pub expected: Value,
    /// In the terms of a [`Tolerance`].
    pub size: f64,
}

/// Compares arrays of the same names, types and shapes. Gives the first difference that is too great
/// as the error, and otherwise the greatest.
pub fn compare(
    found: &[(String, View)],
    expected: &[(String, View)],
    tolerance: Tolerance,
) -> Result<Option<Difference>, Difference> {
    let mut greatest: Option<Difference> = None;
    for ((name, array), (_, other)) in found.iter().zip(expected) {
        if array.bytes == other.bytes {
            continue;
        }
        let mut first = None;
        other.for_each_value(|offset, expected| {
            let found = Value::read(expected.ty(), &array.bytes[offset..]);
            if found == expected || (found.is_nan() && expected.is_nan()) || first.is_some() {
                return;
            }
            let size =
                (found.as_f64() - expected.as_f64()).abs() / expected.as_f64().abs().max(1.0);
            let difference = || {
                let place = format!("{name}{}", array.path_to(offset as u64));
                Some(Difference { place, found, expected, size })
            };
            if !tolerance.of(expected.ty()).is_some_and(|tolerance| size <= tolerance) {
                first = difference();
            } else if greatest.as_ref().is_none_or(|greatest| size > greatest.size) {
                greatest = difference();
            }
        });
        first.map_or(Ok(()), Err)?;
    }
    Ok(greatest)
}

#[cfg(test)]
mod tests {
    use crate::Element;

    use super::*;

    fn check(found: [f32; 4], tolerance: Tolerance) -> Result<Option<String>, String> {
        let element = Element::Scalar(Scalar::F32);
        let bytes = [found, [0.0, 1000.0, f32::NAN, 2.0]].map(|a| a.map(f32::to_le_bytes).concat());
        let view = |k: usize| {
            [("y".to_owned(), View { element: &element, shape: &[2, 2], bytes: &bytes[k] })]
        };
        let outcome = compare(&view(0), &view(1), tolerance);
        outcome.map(|greatest| greatest.map(|d| d.place)).map_err(|first| first.place)
    }

    #[test]
    fn exact_means_the_same_bits_but_for_nan() {
        assert_eq!(check([0.0, 1000.0, -f32::NAN, 2.0], Tolerance::Exact), Ok(None));
        assert_eq!(check([-0.0, 1000.0, 1.0, 2.0], Tolerance::Exact), Err("y[0, 0]".into()));
    }

    #[test]
    fn a_tolerance_is_relative_and_never_covers_nan() {
        let greatest = Ok(Some("y[0, 1]".into()));
        assert_eq!(check([1e-5, 1000.5, f32::NAN, 2.0], Tolerance::Usual), greatest);
        assert_eq!(check([0.0, 1000.0, f32::NAN, 2.5], Tolerance::Usual), Err("y[1, 1]".into()));
        assert_eq!(check([0.0, 1000.0, 0.0, 2.0], Tolerance::Given(9.0)), Err("y[1, 0]".into()));
    }
}
