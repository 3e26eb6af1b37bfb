//! Finds the float sums that never round, and so may be reordered without `@fast`.
//!
//! Whole numbers add exactly while they fit the significand, and so do halves or quarters. That
//! covers `t += 0.5`, `if c { count += 1.0; }` and `sum += byte as f64`, up to a number of iterations
//! that is tested before the loop.

use stripmine_analysis::values::{Def, Iteration, ValueId};
use stripmine_ir::loops::{Expr, VarId};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp, Value};

use super::Legality;
use super::syntax::to_bits;

/// The most bits that a constant term may have after the point.
const FRACTION_BITS: u32 = 10;
/// A sum that may round sooner than this is left alone.
const FEWEST_ITERATIONS: u32 = 4096;

/// The arms of conditions share their operations, so following each could take very long.
const MOST_OPERATIONS: usize = 4096;

/// The terms are multiples of `1 / scale`, and their magnitudes add up to at most `reach`.
#[derive(Clone, Copy)]
struct Terms {
    scale: f64,
    reach: f64,
}

impl Legality<'_> {
    /// Tests at the entry that `var` does not round, if it is such a sum.
    pub fn test_exact_sum(&mut self, iteration: &Iteration, var: VarId) -> Option<()> {
        let (sum, end) = (self.kernel.read(var), &self.source.end);
        let is_counted = self.facts.is_stable(end) && !end.can_fail();
        (sum.ty.is_float() && is_counted && !self.has_inner_loops).then_some(())?;
        let (header, mut budget) = (iteration.header(var), MOST_OPERATIONS);
        let Terms { scale, reach } =
            self.terms(iteration, iteration.next[&var], Some(header), &mut budget)?;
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
        self.body.notes.push(format!(
            "`{}` is an exact sum for up to {} iterations from zero; \
             a run that might round is left to scalar code",
            self.kernel.vars[var].name,
            (room / (reach * scale)) as u64 - 1,
        ));
        Some(())
    }

    /// What `value` adds to `sum`, or `value` itself as a term.
    fn terms(
        &self,
        iteration: &Iteration,
        value: ValueId,
        sum: Option<ValueId>,
        budget: &mut usize,
    ) -> Option<Terms> {
        *budget = budget.checked_sub(1)?;
        let (values, mut of) =
            (&iteration.values, |value, sum| self.terms(iteration, value, sum, budget));
        match (values.def(value), sum) {
            _ if sum == Some(value) => Some(Terms { scale: 1.0, reach: 0.0 }),
            (Def::Const(value), None) => {
                let mut scales = (0..=FRACTION_BITS).map(|bits| f64::from(1 << bits));
                let scale = scales.find(|scale| (value.as_f64() * scale).fract() == 0.0)?;
                Some(Terms { scale, reach: value.as_f64().abs() })
            }
            (&Def::Cast(whole, _), None) if !values.ty(whole).is_float() => {
                let range = self.facts.range(iteration.expression(whole)?);
                Some(Terms { scale: 1.0, reach: range.greatest.max(-range.least) as f64 })
            }
            (&Def::Select([_, then, otherwise]), _) => {
                let (a, b) = (of(then, sum)?, of(otherwise, sum)?);
                Some(Terms { scale: a.scale.max(b.scale), reach: a.reach.max(b.reach) })
            }
            (&Def::Binary(op @ (BinOp::Add | BinOp::Sub), [a, b], _), Some(header)) => {
                let is_swapped = op == BinOp::Add && values.parts(b).contains(&header);
                let [old, term] = if is_swapped { [b, a] } else { [a, b] };
                let (a, b) = (of(old, sum)?, of(term, None)?);
                Some(Terms { scale: a.scale.max(b.scale), reach: a.reach + b.reach })
            }
            _ => None,
        }
    }
}
