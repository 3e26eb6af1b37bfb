//! Computes the fields of an interleaved store in the order in which memory holds them.
//!
//! Where the fields are computed alike, interleaving the results is the same as interleaving the
//! operands, so the shuffle moves up towards the loads. There it often undoes the one that took them
//! apart (Rosen, Nuzman and Zaks, "Loop-aware SLP in GCC", 2007):
//!
//! ```text
//! zip(even(y) * l, odd(y) * r)   is   zip(even(y), odd(y)) * zip(l, r)   is   y * [l r l r]
//! ```

use rustc_hash::FxHashMap;
use stripmine_ir::BinOp;
use stripmine_ir::vector::{Builder, Op, Val};

/// How many operations up a shuffle moves.
const DEPTH: u32 = 48;
/// Fields that are wired differently meet in exponentially many ways. Only so many are followed.
const MOST_COMBINATIONS: usize = 1024;
/// A value that all fields share is computed again if it is within this many steps of a shuffle.
const REPEATED_DEPTH: u32 = 3;

/// The same lanes as `b.shuffle(fields, pattern)`.
pub(super) fn regrouped(b: &mut Builder, fields: &[Val], pattern: &[u32]) -> Val {
    Regrouper { b, pattern, done: FxHashMap::default() }.regroup(fields, DEPTH)
}

struct Regrouper<'a> {
    b: &'a mut Builder,
    /// It has as many lanes as each field.
    pattern: &'a [u32],
    done: FxHashMap<Vec<Val>, Val>,
}

impl Regrouper<'_> {
    fn regroup(&mut self, fields: &[Val], depth: u32) -> Val {
        if let Some(&value) = self.done.get(fields) {
            return value;
        }
        let is_shared = fields.iter().all(|&field| field == fields[0]);
        let moves_up = depth > 0
            && self.done.len() < MOST_COMBINATIONS
            && (!is_shared || self.is_cheap(fields[0], REPEATED_DEPTH));
        let value = moves_up
            .then(|| self.through_operation(fields, depth - 1))
            .flatten()
            .or_else(|| self.through_shuffles(fields))
            .unwrap_or_else(|| self.b.shuffle(fields, self.pattern.iter().copied()));
        self.done.insert(fields.to_vec(), value);
        value
    }

    fn is_cheap(&self, value: Val, depth: u32) -> bool {
        let operand = |value| depth > 0 && self.is_cheap(value, depth - 1);
        match *self.b.op(value) {
            Op::Const(_) | Op::Splat(_) | Op::Shuffle(..) => true,
            Op::Cast(a) => operand(a),
            Op::Binary(op, a, b) => op != BinOp::Div && operand(a) && operand(b),
            _ => false,
        }
    }

    /// If each field is the result of the same operation, or of a sum or a difference.
    fn through_operation(&mut self, fields: &[Val], depth: u32) -> Option<Val> {
        let (ty, first) = (self.b.ty(fields[0]), self.b.op(fields[0]).clone());
        let is_sum = |op: &Op| matches!(op, Op::Binary(BinOp::Add | BinOp::Sub, ..));
        let ops: Vec<Op> = fields.iter().map(|&field| self.b.op(field).clone()).collect();
        let is_alike = ops.iter().all(|op| is_same_operation(op, &first));
        if !is_alike && !ops.iter().all(is_sum) {
            return None;
        }
        let operands: Vec<Vec<Val>> = ops.iter().map(operands).collect();
        let column = |k: usize| operands.iter().map(|own| own[k]).collect::<Vec<Val>>();
        let columns: Vec<Vec<Val>> = (0..operands[0].len()).map(column).collect();
        let is_lanewise = |column: &Vec<Val>| {
            let own = self.b.ty(column[0]);
            own.lanes == ty.lanes && column.iter().all(|&operand| self.b.ty(operand) == own)
        };
        if !columns.iter().all(is_lanewise) {
            return None;
        }
        let regrouped: Vec<Val> =
            columns.iter().map(|column| self.regroup(column, depth)).collect();
        if !is_alike {
            return Some(self.sums_and_differences(&ops, regrouped[0], regrouped[1]));
        }
        let (mut op, mut regrouped) = (first, regrouped.into_iter());
        op.for_each_operand_mut(|operand| *operand = regrouped.next().unwrap_or(*operand));
        Some(self.b.emit(op, ty))
    }

    /// Adds in some lanes and subtracts in the others, as a product of complex numbers does.
    fn sums_and_differences(&mut self, ops: &[Op], x: Val, y: Val) -> Val {
        let (ty, pattern) = (self.b.ty(x), self.pattern);
        let subtracts = |k: u32| {
            let field = ops.get((pattern[k as usize] / ty.lanes) as usize);
            matches!(field, Some(Op::Binary(BinOp::Sub, ..)))
        };
        if !ty.scalar.is_float() {
            let both = [BinOp::Add, BinOp::Sub].map(|op| self.b.binary(op, x, y));
            return self
                .b
                .shuffle(&both, (0..ty.lanes).map(|k| k + u32::from(subtracts(k)) * ty.lanes));
        }
        let bits = self.b.bitcast(y, ty.scalar.signed());
        let sign = ty.scalar.signed().range().0;
        let signs = self.b.integers(self.b.ty(bits), |k| if subtracts(k) { sign } else { 0 });
        let flipped = self.b.binary(BinOp::Xor, bits, signs);
        let flipped = self.b.bitcast(flipped, ty.scalar);
        self.b.binary(BinOp::Add, x, flipped)
    }

    /// If each field is a shuffle, one shuffle of their sources.
    fn through_shuffles(&mut self, fields: &[Val]) -> Option<Val> {
        let lanes = self.pattern.len() as u32;
        let (mut sources, mut pattern) = (Vec::new(), Vec::new());
        for &lane in self.pattern {
            let Some(&field) = fields.get((lane / lanes) as usize) else {
                pattern.push(Op::ANY_LANE);
                continue;
            };
            let Op::Shuffle(pieces, picks) = self.b.op(field) else { return None };
            let (pick, each) = (picks[(lane % lanes) as usize], self.b.ty(pieces[0]).lanes);
            let piece = *pieces.get((pick / each) as usize)?;
            let position = sources.iter().position(|&known| known == piece).unwrap_or_else(|| {
                sources.push(piece);
                sources.len() - 1
            });
            pattern.push(position as u32 * each + pick % each);
        }
        let ty = self.b.ty(*sources.first()?);
        let is_uniform = sources.iter().all(|&source| self.b.ty(source) == ty);
        is_uniform.then(|| self.b.shuffle(&sources, pattern))
    }
}

fn operands(op: &Op) -> Vec<Val> {
    let mut operands = Vec::new();
    op.for_each_operand(|operand| operands.push(operand));
    operands
}

/// Whether both do the same, lane by lane.
fn is_same_operation(a: &Op, b: &Op) -> bool {
    use Op::*;
    match (a, b) {
        (Unary(a, _), Unary(b, _)) => a == b,
        (Binary(a, ..), Binary(b, ..)) | (Saturating(a, ..), Saturating(b, ..)) => a == b,
        (Compare(a, ..), Compare(b, ..)) => a == b,
        (Fma(..), Fma(..)) | (Select(..), Select(..)) | (Average(..), Average(..)) => true,
        (Cast(_), Cast(_)) | (Bitcast(_), Bitcast(_)) => true,
        (SaturatingCast(_), SaturatingCast(_)) => true,
        _ => false,
    }
}
