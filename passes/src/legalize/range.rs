//! Bounds on an integer that follow from the few instructions that define it.
//!
//! They pick cheaper expansions: a 64-bit product of 32-bit values is one multiplication, and a
//! value that already fits a narrower type needs no masking before it is packed.

use stripmine_ir::vector::{Function, Op, Val};
use stripmine_ir::{BinOp, Scalar, UnOp, Value};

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
    match *function.op(value) {
        Op::Const(bits) => Some(Range::hull([number(bits)])),
        Op::ConstLanes(ref lanes) => Some(Range::hull(lanes.iter().copied().map(number))),
        Op::Cast(x) | Op::Splat(x) | Op::Extract(x, _) => operand(x),
        Op::Bitcast(x) if function.ty(x).lanes == ty.lanes => operand(x),
        Op::Unary(UnOp::Popcount | UnOp::Clz | UnOp::Ctz, _) => {
            Some(Range::new(0, ty.scalar.bits().into()))
        }
        Op::Unary(UnOp::Abs, x) => operand(x).map(|x| Range::new(0, x.greatest.max(-x.least))),
        Op::Select(_, x, y) => {
            let (x, y) = (operand(x)?, operand(y)?);
            Some(Range::hull([x.least, x.greatest, y.least, y.greatest]))
        }
        Op::Binary(op, x, y) => binary(op, operand(x)?, operand(y)?, ty.scalar),
        _ => None,
    }
}

fn binary(op: BinOp, x: Range, y: Range, scalar: Scalar) -> Option<Range> {
    let corners = |combine: fn(i128, i128) -> i128| {
        let with = |a| [combine(a, y.least), combine(a, y.greatest)];
        Some(Range::hull([x.least, x.greatest].into_iter().flat_map(with)))
    };
    let is_count = y.within(0, i128::from(scalar.bits()) - 1);
    match op {
        BinOp::Add => corners(|a, b| a + b),
        BinOp::Sub => corners(|a, b| a - b),
        BinOp::Mul => corners(i128::saturating_mul),
        BinOp::Min => corners(i128::min),
        BinOp::Max => corners(i128::max),
        BinOp::Shl if is_count => corners(|a, b| a << b),
        BinOp::Shr if is_count => corners(|a, b| a >> b),
        BinOp::Div if y.least > 0 => corners(|a, b| a / b),
        BinOp::Rem if y.least > 0 && x.least >= 0 => Some(Range::new(0, y.greatest - 1)),
        BinOp::FloorRem if y.least > 0 => Some(Range::new(0, y.greatest - 1)),
        BinOp::And => {
            let natural = [x, y].into_iter().filter(|range| range.least >= 0);
            natural.map(|range| range.greatest).min().map(|greatest| Range::new(0, greatest))
        }
        BinOp::Or | BinOp::Xor if x.least >= 0 && y.least >= 0 => {
            let bits = 128 - (x.greatest | y.greatest).leading_zeros();
            Some(Range::new(0, (1 << bits) - 1))
        }
        _ => None,
    }
}
