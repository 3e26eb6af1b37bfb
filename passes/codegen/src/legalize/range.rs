//! Bounds on the lanes of a value.
//!
//! They pick cheaper expansions: a 64-bit product of 32-bit values is one multiplication, and a
//! value that already fits a narrower type needs no masking before it is packed.

use stripmine_ir::vector::{Function, Op, Val};
use stripmine_ir::{BinOp, Scalar, UnOp, Value};

use crate::ranges;

/// How many instructions back the bounds of a float are sought.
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

    pub fn union(self, other: Range) -> Range {
        Range::new(self.least.min(other.least), self.greatest.max(other.greatest))
    }
}

impl From<ranges::Range> for Range {
    fn from((least, greatest): ranges::Range) -> Range {
        Range { least, greatest }
    }
}

/// The range of the lanes of a float that are not NaN, after rounding them towards zero.
pub(super) fn truncated(function: &Function, value: Val) -> Range {
    let (least, greatest) = float_bounds(function, value, DEPTH);
    Range::new(least as i128, greatest as i128)
}

fn float_bounds(function: &Function, value: Val, depth: u32) -> (f64, f64) {
    const ANY: (f64, f64) = (f64::NEG_INFINITY, f64::INFINITY);
    let number = |value| function.constant(value).map(Value::as_f64).filter(|it| !it.is_nan());
    let operand = |value| if depth == 0 { ANY } else { float_bounds(function, value, depth - 1) };
    match *function.op(value) {
        _ if let Some(number) = number(value) => (number, number),
        // A NaN as the second operand is ignored, so that one sets a bound only if it is constant.
        Op::Binary(BinOp::Min, x, y) => {
            let (x, low) = (operand(x), operand(y).0);
            (x.0.min(low), x.1.min(number(y).unwrap_or(ANY.1)))
        }
        Op::Binary(BinOp::Max, x, y) => {
            let (x, high) = (operand(x), operand(y).1);
            (x.0.max(number(y).unwrap_or(ANY.0)), x.1.max(high))
        }
        Op::Unary(UnOp::Round | UnOp::Floor | UnOp::Ceil | UnOp::Trunc, x) => {
            let (least, greatest) = operand(x);
            (least.floor(), greatest.ceil())
        }
        _ => ANY,
    }
}
