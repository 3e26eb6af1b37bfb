//! Widens one field of small groups where it lies, by shifts rather than shuffles.
//!
//! The left channel of 16-bit stereo is the low half of each 32-bit lane, so `pcm[i, 0] as i32` is
//! that lane shifted up and down again.

use stripmine_ir::vector::{Op, Type, Val};
use stripmine_ir::{BinOp, Scalar};

use super::rebuild::Rebuilder;
use super::vector::{Parts, Vector};

impl Rebuilder<'_> {
    /// The result of `op` with its lanes in order, if it converts such a field.
    pub fn converted_field(&mut self, op: &Op, to: Scalar) -> Option<Vector> {
        let &Op::Cast(x) = op else { return None };
        let field = self.widened_field(x, if to.is_float() { Scalar::I32 } else { to })?;
        Some(self.e.cast(&field, to, self.range(x)))
    }

    /// The field `x` in lanes as wide as its groups, if those are no wider than `to`.
    fn widened_field(&mut self, x: Val, to: Scalar) -> Option<Vector> {
        let Op::Shuffle(sources, pattern) = self.source.op(x) else { return None };
        let (from, lane) = (self.source.ty(sources[0]), self.source.ty(x).scalar);
        let (lanes, field) = (pattern.len() as u32, pattern[0]);
        let group = sources.len() as u32 * from.lanes / lanes;
        let is_field =
            field < group && (0..lanes).all(|k| pattern[k as usize] == field + k * group);
        let bits = group * lane.bits();
        let fits = group > 1 && group.is_power_of_two() && bits <= to.bits() && to.is_integer();
        let is_whole = group * lanes == sources.len() as u32 * from.lanes && from.bytes() >= 16;
        if !(is_field && fits && is_whole && lane.is_integer()) {
            return None;
        }
        let wide = Scalar::integer(bits, lane.is_signed());
        let groups: Parts = sources.iter().flat_map(|&source| self.vector(source).parts).collect();
        let below = field * lane.bits();
        let isolate = |part| {
            let part = self.e.bitcast(part, wide);
            if lane.is_signed() || field + 1 == group {
                let top = self.e.binary_with(BinOp::Shl, part, bits - lane.bits() - below);
                return self.e.binary_with(BinOp::Shr, top, bits - lane.bits());
            }
            let low = self.e.binary_with(BinOp::Shr, part, below);
            self.e.binary_with(BinOp::And, low, lane.mask())
        };
        Some(Vector::new(Type::new(wide, lanes), groups.into_iter().map(isolate).collect()))
    }
}
