//! Keeps a cursor within limits: those that the source tests, and those of its types.

use stripmine_analysis::values::{Def, ValueId, Values};
use stripmine_analysis::{Form, Widened};
use stripmine_ir::loops::build::{plus, times};
use stripmine_ir::loops::{Expr, ExprKind};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp, Value};

use super::{Attempt, MOST_SLOTS};

/// A sum within this of zero leaves room for all that a loop can add to it.
const FURTHEST: i128 = 1 << 61;
/// More iterations than this count as this many, which is beyond any narrow type.
const MOST_TRIPS: i64 = 1 << 40;

impl Attempt<'_, '_, '_> {
    /// Decides the comparisons of the cursor with invariants, such as `k > 0` and `k < capacity`.
    /// Scalar code runs until the first holds, and from where the second may not. Gives what the
    /// lanes then know.
    pub fn decide_limits(&mut self) -> ValueId {
        let mut known = Values::TRUE;
        let evaluations = self.evolution.iteration.evaluations.iter();
        let tests = evaluations.filter(|it| matches!(it.expr.kind, ExprKind::Compare(..)));
        let mut tests: Vec<ValueId> = tests.map(|it| it.value).collect();
        tests.sort_unstable();
        tests.dedup();
        for test in tests {
            let &Def::Compare(order, [a, b]) = self.evolution.values().def(test) else { continue };
            let decided = self.decide(order, a, b).or_else(|| self.decide(order.swapped(), b, a));
            let Some(holds) = decided else { continue };
            self.materializer.replace(&self.evolution.iteration, test, &Expr::constant(holds));
            let values = &mut self.evolution.iteration.values;
            let outcome = if holds { test } else { values.not(test) };
            known = values.and(known, outcome);
        }
        known
    }

    fn decide(&mut self, order: CmpOp, moving: ValueId, limit: ValueId) -> Option<bool> {
        let ty = Some(self.evolution.values().ty(moving)).filter(|ty| ty.is_integer())?;
        let limit = self.invariant(limit)?;
        let ([form, fixed], sums) =
            self.position.sums(&mut self.evolution, Values::TRUE, moving)?;
        let sign = [1, -1].into_iter().find(|&sign| form == self.position.form.clone() * sign)?;
        let offsets = || sums.iter().map(|sum| sum.form.constant);
        let [least, greatest] = [offsets().min()?, offsets().max()?];
        let rises = sign * self.direction > 0;
        let start = self.at_entry(&(form + &fixed))?;
        let (type_least, type_greatest) = range(ty);

        let is_behind =
            rises && limit.as_const().is_some_and(|it| (-1..=1).contains(&it.as_i128()));
        let mut narrow: Vec<_> =
            sums.into_iter().flat_map(|Widened { narrow, .. }| narrow).collect();
        if is_behind {
            self.tests.push(Expr::compare(
                CmpOp::Gt,
                plus(start.clone(), least),
                limit.cast(Scalar::I64),
            ));
            self.tests.push(within(plus(start, greatest), type_least, type_greatest));
            self.resumes = true;
        } else {
            // The lanes stop at the limit, and so before the end of its type.
            narrow.retain(|(_, own)| *own != ty);
            let limit = limit.cast(Scalar::I64);
            let fits = [plus(start.clone(), least), plus(start, greatest)];
            self.tests.extend(fits.map(|it| within(it, type_least, type_greatest)));
            if ty == Scalar::U64 && !rises {
                self.tests.push(Expr::compare(CmpOp::Ge, limit.clone(), Expr::int(0)));
            }
            // Also for the iteration after the group, to which a store may have been left.
            let (ahead, passes) = match rises {
                true => (greatest + MOST_SLOTS, CmpOp::Ge),
                false => (least - MOST_SLOTS, CmpOp::Le),
            };
            let reach = times(self.legality.kernel.read(self.reach), Expr::int(sign));
            let furthest = Expr::binary(BinOp::Add, reach, self.at_entry(&(fixed + ahead))?);
            self.exits.push(Expr::compare(passes, furthest, limit));
        }
        self.narrow.extend(narrow);
        let [low, high] = [0i64, 1].map(Value::from);
        Some(if is_behind == rises { order.eval(high, low) } else { order.eval(low, high) })
    }

    /// Tests that no narrow part of a subscript or of a limit wraps, however the variable `steps`.
    pub fn avoid_wrapping(&mut self, steps: &[i64]) -> Option<()> {
        let source = self.legality.source;
        let left =
            Expr::binary(BinOp::Sub, source.end.clone(), self.legality.kernel.read(source.var));
        let left = Expr::binary(BinOp::Min, Expr::unary(UnOp::Abs, left), Expr::int(MOST_TRIPS));
        let later_trips = plus(left, -i64::from(!source.inclusive));
        for (form, ty) in std::mem::take(&mut self.narrow) {
            (self.legality.facts.is_stable(&source.end) && !source.end.can_fail()).then_some(())?;
            self.position.split(&self.evolution, &form)?;
            let movements = steps.iter().map(|&step| self.position.movement(&form, step));
            let movements: Vec<i64> = movements.collect::<Option<_>>()?;
            let extremes =
                [movements.iter().copied().min()?.min(0), movements.into_iter().max()?.max(0)];
            for most in extremes {
                (most.unsigned_abs() < 1 << 20).then_some(())?;
                let travel = times(later_trips.clone(), Expr::int(most));
                let end = Expr::binary(BinOp::Add, self.at_entry(&form)?, travel);
                let (least, greatest) = range(ty);
                self.tests.push(within(end, least, greatest));
            }
        }
        Some(())
    }

    /// A sum of invariants, the variable and the loop variable, as an `i64` before the first group.
    pub fn at_entry(&self, form: &Form<ValueId>) -> Option<Expr> {
        let kernel = &*self.legality.kernel;
        form.terms().try_fold(Expr::int(form.constant), |sum, (&term, factor)| {
            let term = match term {
                _ if term == self.position.header => kernel.read(self.position.var),
                _ if term == self.position.counter => kernel.read(self.legality.source.var),
                _ => self.invariant(term)?,
            };
            let term = times(term.cast(Scalar::I64), Expr::int(factor));
            Some(if sum.as_int() == Some(0) { term } else { Expr::binary(BinOp::Add, term, sum) })
        })
    }
}

fn range(ty: Scalar) -> (i64, i64) {
    let (least, greatest) = ty.range();
    (least.max(-FURTHEST) as i64, greatest.min(FURTHEST) as i64)
}

fn within(value: Expr, least: i64, greatest: i64) -> Expr {
    let above = plus(value, -least).cast(Scalar::U64);
    Expr::compare(CmpOp::Le, above, Expr::constant((greatest - least) as u64))
}
