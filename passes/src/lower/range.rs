//! Intervals that hold every lane of an integer value.

use rustc_hash::FxHashMap;
use stripmine_ir::vector::{Op, Val};
use stripmine_ir::{Scalar, Value};

use super::Lowerer;
use crate::ranges::unary;
pub(super) use crate::ranges::{Range, binary, fits, union};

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
