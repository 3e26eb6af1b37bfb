//! Intervals that hold every lane of an integer value.

use rustc_hash::FxHashMap;
use stripmine_ir::vector::{Op, Val};
use stripmine_ir::{BinOp, Scalar, UnOp, Value};

use super::Lowerer;

/// The least and the greatest value.
pub(super) type Range = (i128, i128);

/// How many operations back an analysis of a value looks.
pub(super) const LOOK_BACK: u32 = 24;

#[derive(Default)]
pub(super) struct Ranges {
    of: FxHashMap<Val, Range>,
    /// The values that have been built again in a narrower type.
    pub narrowed: FxHashMap<(Val, Scalar), Val>,
    /// For a loop variable, a power of two and its remainder modulo that.
    pub residues: FxHashMap<Val, (i64, i64)>,
}

pub(super) fn fits((least, greatest): Range, ty: Scalar) -> bool {
    ty.range().0 <= least && greatest <= ty.range().1
}

pub(super) fn union(a: Range, b: Range) -> Range {
    (a.0.min(b.0), a.1.max(b.1))
}

/// The narrowest integer type that holds `range`, signed where both kinds do.
pub(super) fn narrowest(range: Range) -> Option<Scalar> {
    use Scalar::*;
    [I8, U8, I16, U16, I32, U32, I64, U64].into_iter().find(|&ty| fits(range, ty))
}

impl Lowerer<'_> {
    /// Records what is known of `value` wherever it is used from now on.
    pub(super) fn assume_range(&mut self, value: Val, (least, greatest): Range) {
        let known = self.range(value);
        if known.0 < known.1 {
            self.ranges.of.insert(value, (known.0.max(least), known.1.min(greatest)));
        }
    }

    pub(super) fn range(&mut self, value: Val) -> Range {
        self.range_within(value, LOOK_BACK)
    }

    pub(super) fn fits(&mut self, value: Val, ty: Scalar) -> bool {
        fits(self.range(value), ty)
    }

    fn range_within(&mut self, value: Val, depth: u32) -> Range {
        if let Some(&known) = self.ranges.of.get(&value) {
            return known;
        }
        let ty = self.b.ty(value).scalar;
        if depth == 0 || ty.is_float() {
            return ty.range();
        }
        let unwrapped = self.unwrapped_range(value, depth - 1);
        let range = unwrapped.filter(|&range| fits(range, ty)).unwrap_or(ty.range());
        self.ranges.of.insert(value, range);
        range
    }

    fn unwrapped_range(&mut self, value: Val, depth: u32) -> Option<Range> {
        let ty = self.b.ty(value).scalar;
        let number = |bits| Value::from_bits(ty, bits).as_i128();
        Some(match *self.b.op(value) {
            Op::Const(bits) => (number(bits), number(bits)),
            Op::ConstLanes(ref lanes) => {
                lanes.iter().map(|&bits| (number(bits), number(bits))).reduce(union)?
            }
            Op::Cast(a) if self.b.ty(a).scalar.is_float() => return None,
            Op::Cast(a) | Op::Splat(a) => self.range_within(a, depth),
            Op::Select(_, a, b) => union(self.range_within(a, depth), self.range_within(b, depth)),
            Op::Unary(op, a) => unary(op, self.range_within(a, depth), ty)?,
            Op::Binary(op, a, b) => {
                binary(op, self.range_within(a, depth), self.range_within(b, depth), ty)?
            }
            _ => return None,
        })
    }
}

fn unary(op: UnOp, (least, greatest): Range, ty: Scalar) -> Option<Range> {
    match op {
        UnOp::Neg => Some((-greatest, -least)),
        UnOp::Abs => Some((least.max(-greatest).max(0), greatest.max(-least))),
        UnOp::Popcount | UnOp::Clz | UnOp::Ctz => Some((0, ty.bits().into())),
        _ => None,
    }
}

/// The range of `a op b` before it wraps.
pub(super) fn binary(op: BinOp, a: Range, b: Range, ty: Scalar) -> Option<Range> {
    let corners = |function: fn(i128, i128) -> Option<i128>| {
        let pairs = [(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)];
        let results = pairs.map(|(x, y)| function(x, y).map(|result| (result, result)));
        results.into_iter().try_fold(results[0]?, |all, result| Some(union(all, result?)))
    };
    let is_count = 0 <= b.0 && b.1 < ty.bits().into();
    match op {
        BinOp::Add => corners(i128::checked_add),
        BinOp::Sub => corners(i128::checked_sub),
        BinOp::Mul => corners(i128::checked_mul),
        BinOp::Min => Some((a.0.min(b.0), a.1.min(b.1))),
        BinOp::Max => Some((a.0.max(b.0), a.1.max(b.1))),
        BinOp::Shl if is_count => corners(|x, count| x.checked_mul(1 << count)),
        BinOp::Shr if is_count => corners(|x, count| Some(x >> count)),
        BinOp::Shr => Some(union(a, (0, 0))),
        BinOp::Div if b.0 > 0 => corners(i128::checked_div),
        BinOp::FloorDiv if b.0 > 0 => corners(i128::checked_div_euclid),
        BinOp::Rem if b.0 > 0 => Some((a.0.clamp(1 - b.1, 0), a.1.clamp(0, b.1 - 1))),
        BinOp::FloorRem if b.0 > 0 => Some((0, b.1 - 1)),
        BinOp::And => {
            [a, b].into_iter().filter(|range| range.0 >= 0).map(|range| (0, range.1)).min()
        }
        BinOp::Or | BinOp::Xor if a.0 >= 0 && b.0 >= 0 => {
            Some((0, (a.1.max(b.1) as u128 + 1).next_power_of_two() as i128 - 1))
        }
        _ => None,
    }
}
