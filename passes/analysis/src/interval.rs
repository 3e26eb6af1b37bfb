//! Interval arithmetic on true integers.

use stripmine_ir::{BinOp, Scalar, UnOp};

/// The integers from `least` to `greatest`. It is empty only in code that cannot run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub least: i128,
    pub greatest: i128,
}

impl Interval {
    pub fn new(least: impl Into<i128>, greatest: impl Into<i128>) -> Interval {
        Interval { least: least.into(), greatest: greatest.into() }
    }

    pub fn point(value: impl Into<i128> + Copy) -> Interval {
        Interval::new(value, value)
    }

    /// All the values of an integer type or `bool`.
    pub fn of(ty: Scalar) -> Interval {
        let (least, greatest) = ty.range();
        Interval { least, greatest }
    }

    pub fn contains(self, value: i128) -> bool {
        self.least <= value && value <= self.greatest
    }

    pub fn is_within(self, outer: Interval) -> bool {
        outer.least <= self.least && self.greatest <= outer.greatest
    }

    pub fn fits(self, ty: Scalar) -> bool {
        self.is_within(Interval::of(ty))
    }

    pub fn intersect(self, other: Interval) -> Interval {
        Interval::new(self.least.max(other.least), self.greatest.min(other.greatest))
    }

    pub fn hull(self, other: Interval) -> Interval {
        Interval::new(self.least.min(other.least), self.greatest.max(other.greatest))
    }

    /// What these values become when they wrap to `ty`.
    pub fn wrapped(self, ty: Scalar) -> Interval {
        if self.fits(ty) { self } else { Interval::of(ty) }
    }

    /// An end that saturates stays saturated, so that it can only stand for "unbounded".
    pub fn plus(self, other: Interval) -> Interval {
        let sum = |a: i128, b: i128, unbounded: i128| match a == unbounded || b == unbounded {
            true => unbounded,
            false => a.saturating_add(b),
        };
        let least = sum(self.least, other.least, i128::MIN);
        Interval::new(least, sum(self.greatest, other.greatest, i128::MAX))
    }

    pub fn times(self, other: Interval) -> Interval {
        self.corners(other, i128::saturating_mul)
    }

    /// The results of `op` on an integer of type `ty`.
    pub(super) fn unary(op: UnOp, a: Interval, ty: Scalar) -> Interval {
        let exact = match op {
            UnOp::Neg => Interval::new(-a.greatest, -a.least),
            UnOp::Abs => Interval::new(a.least.max(-a.greatest).max(0), a.magnitude()),
            UnOp::Not if ty.is_signed() => Interval::new(!a.greatest, !a.least),
            UnOp::Not => Interval::new(ty.range().1 - a.greatest, ty.range().1 - a.least),
            _ => Interval::new(0, ty.bits()),
        };
        exact.wrapped(ty)
    }

    /// The results of `op` on integers of type `ty`, where it does not fail.
    pub(super) fn binary(op: BinOp, a: Interval, b: Interval, ty: Scalar) -> Interval {
        let counts = Interval::new(0, ty.bits() - 1);
        let count = if b.is_within(counts) && b.least <= b.greatest { b } else { counts };
        let divisor = Interval::new(b.least.max(1), b.greatest.max(1));
        let all_ones = |n: i128| (n.unsigned_abs() + 1).next_power_of_two() as i128 - 1;
        let exact = match op {
            BinOp::Add => a.plus(b),
            BinOp::Sub => a.plus(Interval::new(-b.greatest, -b.least)),
            BinOp::Mul => a.times(b),
            BinOp::Div if b.least >= 0 => a.corners(divisor, |a, b| a / b),
            BinOp::FloorDiv if b.least >= 0 => a.corners(divisor, i128::div_euclid),
            BinOp::Div | BinOp::FloorDiv => Interval::new(-a.magnitude(), a.magnitude()),
            BinOp::Rem => {
                let limit = (b.magnitude() - 1).max(0);
                a.hull(Interval::point(0)).intersect(Interval::new(-limit, limit))
            }
            BinOp::FloorRem => Interval::new((b.least + 1).min(0), (b.greatest - 1).max(0)),
            BinOp::Min => a.corners(b, i128::min),
            BinOp::Max => a.corners(b, i128::max),
            BinOp::And if a.least >= 0 && b.least >= 0 => {
                Interval::new(0, a.greatest.min(b.greatest))
            }
            BinOp::And if a.least >= 0 => Interval::new(0, a.greatest),
            BinOp::And if b.least >= 0 => Interval::new(0, b.greatest),
            BinOp::Or | BinOp::Xor if a.least >= 0 && b.least >= 0 => {
                Interval::new(0, all_ones(a.greatest.max(b.greatest)))
            }
            BinOp::And | BinOp::Or | BinOp::Xor => {
                let both = a.hull(b);
                let ones = all_ones(both.greatest.max(!both.least));
                Interval::new(!ones, ones)
            }
            BinOp::Shl => a.corners(count, |a, count| a.saturating_mul(1 << count)),
            BinOp::Shr => a.corners(count, |a, count| a >> count),
            _ => Interval::of(ty),
        };
        exact.wrapped(ty)
    }

    fn magnitude(self) -> i128 {
        self.least.abs().max(self.greatest.abs())
    }

    /// The results of a function that is monotonic in each operand.
    fn corners(self, other: Interval, function: impl Fn(i128, i128) -> i128) -> Interval {
        let at = |a: i128| {
            let (x, y) = (function(a, other.least), function(a, other.greatest));
            Interval::new(x.min(y), x.max(y))
        };
        at(self.least).hull(at(self.greatest))
    }
}
