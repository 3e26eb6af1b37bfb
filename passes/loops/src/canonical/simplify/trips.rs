//! The trip count of a `while` loop, and the conditions under which it is right.
//!
//! Each exit test compares two recurrences. The *gap* between them at the start closes at some *rate*,
//! so the test passes while `rate × k < gap`, provided that neither side wraps before that.

use rustc_hash::FxHashMap;
use stripmine_analysis::range::MAX_STEP;
use stripmine_analysis::values::{Def, ValueId};
use stripmine_analysis::{
    AddRecurrence, Affine, Evolution, ExitTest, Interval, ScalarEvolution, magnitude,
};
use stripmine_ir::loops::{Block, Expr, MAX_EXTENT, VarId, build, walk};
use stripmine_ir::{BinOp, CmpOp, Scalar};

use crate::rewriter::Rewriter;

/// What variables hold before the loop, as stable expressions.
pub type Known = FxHashMap<VarId, Expr>;

/// The loop goes on while `rate × k < gap`, in true integers. The rate is positive.
pub struct Limit {
    gap: Affine,
    rate: Affine,
    /// The value whose variable would be the natural counter.
    follows: ValueId,
}

/// The header of the `for` loop.
pub struct Range {
    pub first: Expr,
    pub end: Expr,
    pub step: Expr,
    /// The variable that has the values of the range, if they are not just numbers from 0.
    pub counter: Option<VarId>,
}

/// What the count needs before the loop.
#[derive(Clone, Default)]
pub struct Preheader {
    /// They name the first values of variables, and the invariants that can fail.
    pub lets: Block,
    names: FxHashMap<ValueId, Expr>,
    /// In the order in which to test them. None can fail.
    pub conditions: Vec<Expr>,
}

/// Leaves the facts with its conditions assumed.
pub struct TripCounter<'t, 'a, 'k, 'o> {
    pub rewriter: &'t mut Rewriter<'k, 'o>,
    pub known: &'t Known,
    pub evolution: &'t mut ScalarEvolution<'a>,
    pub preheader: Preheader,
    /// Whether a condition that is not proven may be left to a test at run time.
    pub may_test: bool,
}

impl TripCounter<'_, '_, '_, '_> {
    /// The tests that bound the loop, and their limits. If there are none, the end of an array may.
    pub fn limits(&mut self) -> (Vec<ExitTest>, Vec<Limit>) {
        let (may_test, mut found) = (self.may_test, (Vec::new(), Vec::new()));
        let has_other_exits = self.evolution.iteration.conditions_to_repeat().len() > 1;
        for test in self.evolution.exit_tests() {
            // A count by a step that is no constant takes a division, which a short inner search would not repay.
            let may_divide = !has_other_exits || self.rewriter.facts.loops().is_empty();
            let is_cheap = |limit: &Limit| may_divide || limit.rate.as_constant().is_some();
            if let Some(limit) =
                self.attempt(|this| this.limit(&test, has_other_exits).filter(is_cheap))
            {
                found.0.push(test);
                found.1.push(limit);
                // A second limit is not worth a test that could fail.
                self.may_test = false;
            }
        }
        self.may_test = may_test;
        if found.1.is_empty() && self.rewriter.context.speculates() {
            found.1.extend(self.attempt(Self::end_of_array));
        }
        found
    }

    /// The range that runs until the first of `limits`, or for `one_more` iteration.
    pub fn range(&mut self, limits: &[Limit], one_more: bool) -> Option<Range> {
        let rate = &limits.first()?.rate;
        let natural = limits.iter().all(|limit| limit.rate == *rate);
        let natural = self.attempt(|this| natural.then(|| this.natural_range(limits, one_more))?);
        natural.or_else(|| {
            let trips: Option<Vec<Expr>> = limits.iter().map(|it| self.trips(it)).collect();
            let trips = trips?.into_iter().reduce(|a, b| Expr::binary(BinOp::Min, a, b))?;
            let end = self.extended(&Affine::default(), trips, &Affine::constant(1), one_more)?;
            Some(Range { first: Expr::int(0), end, step: Expr::int(1), counter: None })
        })
    }

    /// The range of an induction variable that moves at the rate of all the limits.
    fn natural_range(&mut self, limits: &[Limit], one_more: bool) -> Option<Range> {
        let (counter, step) = self.counter_of(&limits[0])?;
        (!one_more || self.evolution.steps_in_last_iteration(counter)).then_some(())?;
        let direction = if step == limits[0].rate { 1 } else { -1 };
        let first = self.start(self.evolution.iteration.header(counter))?;
        let first = self.rewriter.facts.exact(&first);
        let mut ends = Vec::new();
        for limit in limits {
            let end = first.clone().checked_add_scaled(&limit.gap, direction)?;
            self.rewriter.facts.proves_within(&end, Interval::of(Scalar::I64)).then_some(())?;
            ends.push(end.to_expr());
        }
        let nearer = if direction > 0 { BinOp::Min } else { BinOp::Max };
        let end = ends.into_iter().reduce(|a, b| Expr::binary(nearer, a, b))?;
        let end = self.extended(&first, end, &step, one_more)?;
        Some(Range { first: first.to_expr(), end, step: step.to_expr(), counter: Some(counter) })
    }

    /// A variable in the limit that a `for` loop can count with, and its step.
    fn counter_of(&mut self, limit: &Limit) -> Option<(VarId, Affine)> {
        self.evolution.values().parts(limit.follows).into_iter().find_map(|part| {
            let var = self.evolution.iteration.as_header(part)?;
            let step = self.evolution.inductions.get(&var)?.clone();
            let step = self.step(&AddRecurrence { value: part, step })?;
            let counts_down = step.as_constant().is_some() && -step.clone() == limit.rate;
            (step == limit.rate || counts_down).then_some((var, step))
        })
    }

    /// `end`, or the end that lets a loop from `first` take one more step.
    fn extended(
        &mut self,
        first: &Affine,
        end: Expr,
        step: &Affine,
        one_more: bool,
    ) -> Option<Expr> {
        if !one_more {
            return Some(end);
        }
        let is_down = step.as_constant().is_some_and(|step| step < 0);
        let further = if is_down { BinOp::Min } else { BinOp::Max };
        let ends = [first.clone(), self.rewriter.facts.exact(&end)].map(|end| end + step);
        ends.iter().try_for_each(|end| self.require_within(end, Interval::of(Scalar::I64)))?;
        Some(Expr::binary(further, ends[1].to_expr(), ends[0].to_expr()))
    }

    /// The iterations that `limit` allows, or a number below zero for none.
    fn trips(&mut self, Limit { gap, rate, .. }: &Limit) -> Option<Expr> {
        let whole = rate.as_constant().and_then(|rate| gap.divided_exactly(rate));
        let rounded_up = whole.clone().unwrap_or_else(|| gap.clone() + rate - 1);
        self.require_within(&rounded_up, Interval::of(Scalar::I64))?;
        Some(match whole {
            Some(whole) => whole.to_expr(),
            None => build::divided_by_positive(rounded_up.to_expr(), rate.to_expr()),
        })
    }

    fn limit(&mut self, test: &ExitTest, has_other_exits: bool) -> Option<Limit> {
        let [mut low, mut high] = test.sides.each_ref();
        let mut rate = self.step(&low.own)? - &self.step(&high.own)?;
        if test.op == CmpOp::Ne && rate.as_constant()? < 0 {
            (low, high, rate) = (high, low, -rate);
        }
        self.require(Expr::compare(CmpOp::Gt, rate.to_expr(), Expr::int(0)))?;
        self.require_small_terms(&rate)?;

        let starts = [self.start(low.own.value)?, self.start(high.own.value)?];
        let moves = |side: &Evolution| side.own.step.as_constant() != Some(0);
        // One side arrives at the other, and so never leaves their type.
        let arrives = test.op != CmpOp::Le && moves(low) != moves(high);
        let is_unit = arrives && rate.as_constant() == Some(1);
        let modular = is_unit.then(|| self.modular_gap(test.op, &starts, has_other_exits));
        let gap = match modular.flatten() {
            Some(gap) => gap,
            None => self.true_gap(test.op, &starts, &rate)?,
        };
        let limit = Limit { gap, rate, follows: test.condition };
        let lands = arrives && (test.op == CmpOp::Ne || limit.is_whole());
        for side in [low, high] {
            let own = (!lands).then_some(&side.own);
            side.no_wrap.iter().chain(own).try_for_each(|it| self.require_no_wrap(it, &limit))?;
        }
        Some(limit)
    }

    /// The gap between two numbers that are taken as true integers.
    fn true_gap(&mut self, op: CmpOp, [low, high]: &[Expr; 2], rate: &Affine) -> Option<Affine> {
        if op == CmpOp::Ne && low.ty == Scalar::I64 && rate.as_constant() != Some(1) {
            // Only as a sum does the gap show that the steps divide it.
            let gap = self.rewriter.facts.affine(high) - &self.rewriter.facts.affine(low);
            self.require_small_terms(&gap)?;
        }
        let gap = self.true_value(high)? - &self.true_value(low)?;
        if op == CmpOp::Ne {
            gap.divided_exactly(rate.as_constant()?)?;
            self.require_within(&gap, Interval::new(0, i128::MAX))?;
        }
        Some(gap + i64::from(op == CmpOp::Le))
    }

    /// The gap for a step of one where a test of the bounds might well fail: the head of a ring buffer
    /// wraps on its way, and a search may have the largest number for its limit.
    fn modular_gap(
        &mut self,
        op: CmpOp,
        starts: &[Expr; 2],
        has_other_exits: bool,
    ) -> Option<Affine> {
        let [low, high] = starts;
        let one = Affine::constant(1);
        let is_input = |it: &Expr| {
            magnitude::reads_only_inputs(self.rewriter.kernel, &self.rewriter.facts.inline(it))
        };
        let low_is_input = is_input(low);
        let may_wrap = op == CmpOp::Ne && !low.ty.is_signed() && low.as_int() != Some(0);
        let is_likely_plain = !has_other_exits && !may_wrap && low_is_input && is_input(high);
        if is_likely_plain
            || !self.rewriter.context.speculates()
            || self.is_proven(|this| this.true_gap(op, starts, &one))
        {
            return None;
        }
        let unsigned = |number: &Expr| number.clone().cast(low.ty.unsigned());
        let distance = |high: Expr| Expr::binary(BinOp::Sub, unsigned(&high), unsigned(low));
        if low.ty.bits() < 64 {
            return Some(self.rewriter.facts.exact(&distance(high.clone())));
        }
        // No call gets through 2^63 iterations: it leaves the loop or an array long before.
        (has_other_exits || self.evolution.walk().is_some()).then_some(())?;
        let at_most = |count| Expr::binary(BinOp::Min, count, Expr::constant(i64::MAX as u64));
        if op == CmpOp::Ne {
            return Some(self.rewriter.facts.exact(&at_most(distance(high.clone()))));
        }
        let small_start = |this: &mut Self| {
            let from = this.true_value(low)?;
            this.require_small_terms(&from).map(|()| from)
        };
        let from = match low_is_input || self.is_proven(small_start) {
            true => self.attempt(small_start),
            false => None,
        };
        Some(match from {
            Some(from) => self.rewriter.facts.exact(&at_most(high.clone())) - &from,
            None => {
                let ahead = Expr::binary(BinOp::Max, high.clone(), low.clone());
                self.rewriter.facts.exact(&at_most(distance(ahead)))
            }
        })
    }

    /// `while x[i] != 0 { i += 1; }` ends with a fault at the end of `x`, if not before.
    fn end_of_array(&mut self) -> Option<Limit> {
        let (place, dimension, index) = self.evolution.walk()?;
        let extent = walk::extents(self.rewriter.kernel, place).swap_remove(dimension);
        self.rewriter.facts.is_stable(&extent).then_some(())?;
        let step = self.step(&index.own)?.as_constant()?;
        let start = self.start(index.own.value)?;
        let (extent, start) =
            (self.rewriter.facts.exact(&extent), self.rewriter.facts.exact(&start));
        let last = match step > 0 && magnitude::cannot_wrap(&self.rewriter.facts, &start) {
            true => {
                let last = Expr::binary(BinOp::Max, extent.to_expr(), start.to_expr());
                self.rewriter.facts.exact(&last) - &start
            }
            false => extent,
        };
        let (gap, rate) = (last + step.abs(), Affine::constant(step.abs()));
        let limit = Limit { gap, rate, follows: index.own.value };
        index.no_wrap.iter().try_for_each(|it| self.require_no_wrap(it, &limit))?;
        Some(limit)
    }

    /// Requires that a recurrence stays within its type up to the iteration in which `limit` is reached.
    fn require_no_wrap(&mut self, recurrence: &AddRecurrence, limit: &Limit) -> Option<()> {
        let step = self.step(recurrence)?;
        let sign = [1, -1].into_iter().find(|&sign| step.clone() * sign == limit.rate);
        let (distance, factor) = match (sign, step.as_constant()) {
            (_, Some(0)) => return Some(()),
            (Some(sign), _) if limit.is_whole() => (limit.gap.clone(), sign),
            (Some(sign), _) => (limit.gap.clone() + &limit.rate - 1, sign),
            (None, step) => {
                let trips = self.trips(limit)?;
                (self.rewriter.facts.exact(&trips), step?)
            }
        };
        let start = self.start(recurrence.value)?;
        let last = self.true_value(&start)?.checked_add_scaled(&distance, factor)?;
        let Interval { least, greatest } = Interval::of(start.ty);
        let range = match factor > 0 {
            true => Interval::new(i128::MIN, greatest),
            false => Interval::new(least, i128::MAX),
        };
        self.require_within(&last, range)
    }

    /// `number` as a true integer. One that is a `u64` is required to be no larger than an extent.
    fn true_value(&mut self, number: &Expr) -> Option<Affine> {
        if self.rewriter.facts.true_value(number).is_none() {
            let terms = self.rewriter.facts.affine(number);
            let is_input = |var| magnitude::is_input(self.rewriter.kernel, var);
            let inputs = terms.partition(|term| term.as_var().is_some_and(is_input)).0;
            self.require_small_terms(&inputs)?;
            self.require(magnitude::is_small(self.rewriter.facts.inline(number)))?;
        }
        self.rewriter.facts.true_value(number)
    }

    fn require_within(&mut self, form: &Affine, range: Interval) -> Option<()> {
        if self.rewriter.facts.proves_within(form, range) {
            return Some(());
        }
        self.require_small_terms(form)?;
        let ends = [(range.least, 1), (range.greatest, -1)];
        ends.into_iter().filter(|(end, _)| magnitude::RANGE.contains(*end)).try_for_each(
            |(end, sign)| self.require(((form.clone() - end as i64) * sign).is_not_negative()),
        )
    }

    /// Requires the terms of `form` to be so small that it can be computed without wrapping.
    fn require_small_terms(&mut self, form: &Affine) -> Option<()> {
        let small = Interval::new(-4 * MAX_EXTENT, 4 * MAX_EXTENT);
        for (term, _) in form.terms() {
            if !self.rewriter.facts.proves_within(&Affine::term(term.clone()), small) {
                self.require(magnitude::is_small(term.as_written()))?;
            }
        }
        self.rewriter.facts.proves_within(form, magnitude::RANGE).then_some(())
    }

    fn require(&mut self, condition: Expr) -> Option<()> {
        match self.rewriter.facts.decide(&condition) {
            Some(holds) => holds.then_some(()),
            None => (self.may_test && !condition.can_fail()).then(|| {
                self.rewriter.facts.assume(&condition, true);
                self.preheader.conditions.push(condition);
            }),
        }
    }

    /// Runs `step`, and takes back what it required if it fails.
    fn attempt<T>(&mut self, step: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let (mark, preheader) = (self.rewriter.facts.mark(), self.preheader.clone());
        let outcome = step(self);
        if outcome.is_none() {
            self.rewriter.facts.rewind(mark);
            self.preheader = preheader;
        }
        outcome
    }

    /// Whether `step` succeeds without a test at run time.
    fn is_proven<T>(&mut self, step: impl FnOnce(&mut Self) -> Option<T>) -> bool {
        let may_test = std::mem::replace(&mut self.may_test, false);
        let succeeds = step(self).is_some();
        self.may_test = may_test;
        succeeds
    }

    fn step(&mut self, recurrence: &AddRecurrence) -> Option<Affine> {
        let AddRecurrence { step, .. } = recurrence;
        step.terms()
            .try_fold(Affine::constant(step.constant), |sum, (&term, coefficient)| {
                let term = self.start(term)?;
                sum.checked_add_scaled(&self.rewriter.facts.exact(&term), coefficient)
            })
            .filter(|step| step.constant.unsigned_abs() <= MAX_STEP)
    }

    /// A stable expression, which cannot fail, for what `value` is in the first iteration.
    fn start(&mut self, value: ValueId) -> Option<Expr> {
        let (iteration, values) = (&self.evolution.iteration, self.evolution.values());
        iteration.is_safe_to_hoist(value).then_some(())?;
        let Preheader { lets, names, .. } = &mut self.preheader;
        let Rewriter { kernel, facts, .. } = &mut *self.rewriter;
        let mut parts = values.parts(value);
        parts.sort_unstable();
        for part in parts {
            let (name, expr) = match *values.def(part) {
                _ if names.contains_key(&part) => continue,
                Def::Header(_, var) | Def::Invariant(var) if kernel.vars[var].mutable => {
                    let value = self.known.get(&var).filter(|value| !value.can_fail());
                    (kernel.vars[var].name.clone(), value.cloned().unwrap_or(kernel.read(var)))
                }
                _ if values.may_fail(part) => {
                    ("end".to_owned(), values.to_expr(part, &mut |it| names.get(&it).cloned())?)
                }
                _ => continue,
            };
            let var = build::declare(kernel, lets, &name, false, expr);
            facts.pass(kernel, lets.last().expect("it was just declared"));
            names.insert(part, kernel.read(var));
        }
        values.to_expr(value, &mut |part| names.get(&part).cloned())
    }
}

impl Limit {
    /// Whether whole steps close the gap exactly.
    fn is_whole(&self) -> bool {
        self.rate.as_constant().is_some_and(|rate| self.gap.divided_exactly(rate).is_some())
    }
}
