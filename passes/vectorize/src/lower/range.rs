//! What lowering knows of its integers.

use rustc_hash::FxHashMap;
use stripmine_codegen::ranges;
use stripmine_ir::vector::Val;
use stripmine_ir::{CmpOp, Scalar};

use super::Lowerer;

pub(super) use stripmine_codegen::ranges::{LOOK_BACK, Range, binary, fits, union};

#[derive(Default)]
pub(super) struct Ranges {
    intervals: ranges::Ranges,
    /// The values that have been built again in a narrower type.
    pub narrowed: FxHashMap<(Val, Scalar), Val>,
    /// For the result of a conversion that was made that way, its operand.
    pub truncated: FxHashMap<Val, Val>,
    /// For a comparison that was made in narrower lanes, what it stands for.
    pub compared: FxHashMap<Val, (CmpOp, Val, Val)>,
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
    pub(super) fn assume_range(&mut self, value: Val, range: Range) {
        self.ranges.intervals.assume(self.b.function(), value, range);
    }

    pub(super) fn range(&self, value: Val) -> Range {
        self.ranges.intervals.of(self.b.function(), value)
    }

    pub(super) fn fits(&self, value: Val, ty: Scalar) -> bool {
        fits(self.range(value), ty)
    }
}
