//! Finds the float sums that never round, and so may be reordered without `@fast`.
//!
//! Whole numbers add exactly while they fit the significand, and so do halves or quarters. That
//! covers `t += 0.5`, `if c { count += 1.0; }` and `sum += byte as f64`, up to a number of iterations
//! that is tested before the loop.

use stripmine_ir::loops::walk::as_increment;
use stripmine_ir::loops::{Expr, ExprKind, StmtKind, VarId, walk_stmts, walk_stmts_mut};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp, Value};

use super::Legality;
use super::syntax::to_bits;

/// The most bits that a constant term may have after the point.
const FRACTION_BITS: u32 = 10;
/// A sum that may round sooner than this is left alone.
const FEWEST_ITERATIONS: u32 = 4096;

/// The terms are multiples of `1 / scale`, and their magnitudes add up to at most `reach`.
#[derive(Clone, Copy)]
struct Terms {
    scale: f64,
    reach: f64,
}

impl Legality<'_> {
    pub fn free_exact_sum(&mut self, var: VarId) -> Option<()> {
        let (sum, end) = (self.kernel.read(var), &self.source.end);
        let is_counted = self.facts.is_stable(end) && !end.can_fail();
        (sum.ty.is_float() && is_counted && !self.has_inner_loops).then_some(())?;
        let mut all = Some(Terms { scale: 1.0, reach: 0.0 });
        walk_stmts(&self.body.stmts, &mut |stmt| match &stmt.kind {
            StmtKind::Assign(target, value) if *target == var => {
                let term = as_increment(var, value).filter(|_| !value.fast);
                all = all
                    .zip(term.and_then(|(_, term)| self.as_term(term)))
                    .map(|(a, b)| Terms { scale: a.scale.max(b.scale), reach: a.reach + b.reach });
            }
            _ => {}
        });
        let Terms { scale, reach } = all?;
        // One bit is spare, for the rounding of the test itself.
        let digits =
            if sum.ty == Scalar::F32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS };
        let room = f64::from(digits - 1).exp2();
        (reach * scale * f64::from(FEWEST_ITERATIONS) <= room).then_some(())?;

        let number = |value| Expr::constant(Value::float(Scalar::F64, value));
        let times = |value, factor| Expr::binary(BinOp::Mul, value, number(factor));
        let size = |value: Expr| Expr::unary(UnOp::Abs, value.cast(Scalar::F64));
        let start = times(sum.cast(Scalar::F64), scale);
        let left = size(Expr::binary(BinOp::Sub, end.clone(), self.kernel.read(self.source.var)));
        let furthest = Expr::binary(BinOp::Add, size(start.clone()), times(left, reach * scale));
        // Adding zero turns a negative zero, which reordering could lose, into a positive one.
        let whole = Expr::binary(BinOp::Add, Expr::unary(UnOp::Floor, start.clone()), number(0.0));
        self.body.entry_tests.extend([
            Expr::compare(CmpOp::Eq, to_bits(whole), to_bits(start)),
            Expr::compare(CmpOp::Le, furthest, number(room - reach * scale)),
        ]);
        walk_stmts_mut(&mut self.body.stmts, &mut |stmt| match &mut stmt.kind {
            StmtKind::Assign(target, value) if *target == var => value.fast = true,
            _ => {}
        });
        self.body.notes.push(format!(
            "`{}` is an exact sum for up to {} iterations from zero; \
             a run that might round is left to scalar code",
            self.kernel.vars[var].name,
            (room / (reach * scale)) as u64 - 1,
        ));
        Some(())
    }

    fn as_term(&self, term: &Expr) -> Option<Terms> {
        match &term.kind {
            ExprKind::Const(value) => {
                let mut scales = (0..=FRACTION_BITS).map(|bits| f64::from(1 << bits));
                let scale = scales.find(|scale| (value.as_f64() * scale).fract() == 0.0)?;
                Some(Terms { scale, reach: value.as_f64().abs() })
            }
            ExprKind::Cast(whole) if !whole.ty.is_float() => {
                let range = self.facts.range(whole);
                Some(Terms { scale: 1.0, reach: range.greatest.max(-range.least) as f64 })
            }
            ExprKind::Select(parts) => {
                let (a, b) = (self.as_term(&parts[1])?, self.as_term(&parts[2])?);
                Some(Terms { scale: a.scale.max(b.scale), reach: a.reach.max(b.reach) })
            }
            _ => None,
        }
    }
}
