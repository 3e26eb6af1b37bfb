//! Bounds on an integer that follow from the few instructions that define it.
//!
//! They pick cheaper expansions: a 64-bit product of 32-bit values is one multiplication, and a
//! value that already fits a narrower type needs no masking before it is packed.

use stripmine_ir::vector::{Function, Op, Val};
use stripmine_ir::{Scalar, Value};

use crate::ranges;

/// How many instructions back to look.
const DEPTH: u32 = 5;

#[derive(Clone, Copy, Debug)]
pub(super) struct Range {
    pub least: i128,
    pub greatest: i128,
}

impl Range {
    pub fn new(least: i128, greatest: i128) -> Range {
        Range { least, greatest }
    }

    /// All the values of a type. That of a float means nothing.
    pub fn full(scalar: Scalar) -> Range {
        let (least, greatest) = scalar.range();
        Range { least, greatest }
    }

    pub fn within(self, least: i128, greatest: i128) -> bool {
        least <= self.least && self.greatest <= greatest
    }

    pub fn fits(self, scalar: Scalar) -> bool {
        let (least, greatest) = scalar.range();
        self.within(least, greatest)
    }

    fn hull(values: impl IntoIterator<Item = i128>) -> Range {
        values.into_iter().fold(Range::new(i128::MAX, i128::MIN), |range, value| {
            Range::new(range.least.min(value), range.greatest.max(value))
        })
    }
}

impl From<ranges::Range> for Range {
    fn from((least, greatest): ranges::Range) -> Range {
        Range { least, greatest }
    }
}

/// The range of every lane of `value`.
pub(super) fn of(function: &Function, value: Val) -> Range {
    bounded(function, value, DEPTH)
}

fn bounded(function: &Function, value: Val, depth: u32) -> Range {
    let scalar = function.ty(value).scalar;
    let exact = if scalar.is_integer() { unwrapped(function, value, depth) } else { None };
    exact.filter(|range| range.fits(scalar)).unwrap_or(Range::full(scalar))
}

/// The range that the result would have if it did not wrap.
fn unwrapped(function: &Function, value: Val, depth: u32) -> Option<Range> {
    let ty = function.ty(value);
    let number = |bits: u64| Value::from_bits(ty.scalar, bits).as_i128();
    let operand = |operand: Val| {
        let is_integer = !function.ty(operand).scalar.is_float();
        (depth > 0 && is_integer).then(|| bounded(function, operand, depth - 1))
    };
    let ends = |value| operand(value).map(|range| (range.least, range.greatest));
    match *function.op(value) {
        Op::Const(bits) => Some(Range::hull([number(bits)])),
        Op::ConstLanes(ref lanes) => Some(Range::hull(lanes.iter().copied().map(number))),
        Op::Cast(x) | Op::Splat(x) | Op::Extract(x, _) => operand(x),
        Op::Bitcast(x) if function.ty(x).lanes == ty.lanes => operand(x),
        Op::Unary(op, x) => {
            ranges::unary(op, ends(x).unwrap_or(ty.scalar.range()), ty.scalar).map(Range::from)
        }
        Op::Select(_, x, y) => {
            let (x, y) = (operand(x)?, operand(y)?);
            Some(Range::hull([x.least, x.greatest, y.least, y.greatest]))
        }
        Op::Binary(op, x, y) => ranges::binary(op, ends(x)?, ends(y)?, ty.scalar).map(Range::from),
        _ => None,
    }
}
