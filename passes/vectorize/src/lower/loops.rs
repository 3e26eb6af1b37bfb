//! `for` loops that all lanes go round together, and scalar ones.

use stripmine_ir::loops::{For, VarId};
use stripmine_ir::vector::{Edge, Op, Val};
use stripmine_ir::{BinOp, CmpOp, Scalar, Span, Value};

use super::control::assigned_in;
use super::range::{Range, fits, union};
use super::{Lowerer, Pace, Rounds, Shape};
use crate::plan::copies::copies_in_lanes;

/// The iterations of a `for` loop that runs at least once.
#[derive(Clone, Copy)]
pub(super) struct Trips {
    pub start: Val,
    pub step: Val,
    /// The value after the last, wrapping. Testing for it rather than comparing with the end is what
    /// lets a loop finish at the largest `i64`.
    pub stop: Val,
    /// Unsigned, and 0 for the one loop with 2^64 of them.
    pub count: Val,
    /// Holds the variable in every iteration.
    pub range: Range,
    /// The start and the end that the source gives the whole loop.
    pub bounds: [Val; 2],
}

impl Lowerer<'_> {
    pub(super) fn for_loop(&mut self, for_loop: &For, origin: Span) {
        if let Some(long) = self.job.plans.coalesced.get(&for_loop.label) {
            return self.stmt(long);
        }
        let [start, end, step] =
            [&for_loop.start, &for_loop.end, &for_loop.step].map(|bound| self.uniform(bound));
        if for_loop.step.as_const().is_none() {
            self.check_step(step, for_loop.step.span);
        }
        let after = self.enter_label(for_loop.label, assigned_in([&for_loop.body[..]]));
        if self.row_lanes.is_none() {
            // A `while` loop that was counted leaves its variable at `max(start, end)`, and this test tells which.
            let farther = if for_loop.counts_down() { BinOp::Min } else { BinOp::Max };
            let is_stop = |it: Val| {
                [(start, end), (end, start)]
                    .iter()
                    .any(|&(a, b)| *self.b.op(it) == Op::Binary(farther, a, b))
            };
            let mut stops = after.vars.clone();
            stops.retain(|var| {
                !for_loop.inclusive && self.vars[var].as_uniform().is_some_and(is_stop)
            });
            stops.iter().for_each(|&var| self.set_counter(var, start));
            let (empty, skip) = (self.is_empty(for_loop, start, end), self.edge_to(&after, &[]));
            self.b.exit_if(empty, skip);
            stops.iter().for_each(|&var| self.set_counter(var, end));
        }
        if self.b.is_reachable() {
            let trips = self.trips(for_loop, start, end, step);
            match self.job.plans.vector.get(&for_loop.label) {
                Some(plan)
                    if self.b.as_const(trips.count)
                        == Some(i64::from(plan.lanes * plan.unroll).into()) =>
                {
                    self.vector_loop(for_loop, origin, plan, trips)
                }
                Some(plan) => {
                    self.without_packing(|this| this.vector_loop(for_loop, origin, plan, trips))
                }
                None if self.parallel_loop(for_loop, trips) => {}
                None => self.unrolled_loop(for_loop, origin, trips),
            }
        }
        self.leave_label();
    }

    pub(super) fn is_empty(&mut self, for_loop: &For, start: Val, end: Val) -> Val {
        let past_the_end = if for_loop.inclusive { CmpOp::Gt } else { CmpOp::Ge };
        let op = if for_loop.counts_down() { past_the_end.swapped() } else { past_the_end };
        self.b.compare(op, start, end)
    }

    pub(super) fn trips(&mut self, for_loop: &For, start: Val, end: Val, step: Val) -> Trips {
        let excluded = i64::from(!for_loop.inclusive);
        let direction = if for_loop.counts_down() { -1 } else { 1 };
        let bounds = union(self.range(start), self.range(end));
        let range = match for_loop.counts_down() {
            true => (self.range(end).0 + i128::from(excluded), self.range(start).1),
            false => (self.range(start).0, self.range(end).1 - i128::from(excluded)),
        };
        let range = if range.0 <= range.1 { range } else { bounds };
        let (from, to) = if for_loop.counts_down() { (end, start) } else { (start, end) };
        let distance = self.difference(to, from);
        let distance = self.b.binary_with(BinOp::Sub, distance, excluded);
        let steps = self.iterations_in(distance, step, direction);
        let count = self.b.binary_with(BinOp::Add, steps, 1);
        let stop = match self.b.as_const(step) == Some(direction.into()) {
            true => self.b.binary_with(BinOp::Add, end, direction * (1 - excluded)),
            false => self.advanced(start, count, step),
        };
        Trips { start, step, stop, count, range, bounds: [start, end] }
    }

    /// The whole steps in an unsigned `distance`.
    pub(super) fn iterations_in(&mut self, distance: Val, step: Val, direction: i64) -> Val {
        let stride = self.b.binary_with(BinOp::Mul, step, direction);
        if self.b.as_const(stride) == Some(1i64.into()) {
            return distance;
        }
        let [distance, stride] = [distance, stride].map(|value| self.b.cast(value, Scalar::U64));
        let steps = self.b.binary(BinOp::Div, distance, stride);
        self.b.cast(steps, Scalar::I64)
    }

    /// `counter + count * step`
    pub(super) fn advanced(&mut self, counter: Val, count: Val, step: Val) -> Val {
        let distance = self.b.binary(BinOp::Mul, count, step);
        self.b.binary(BinOp::Add, counter, distance)
    }

    /// Whether an unsigned `count` is less than `limit`.
    pub(super) fn is_below(&mut self, count: Val, limit: impl Into<i128>) -> Val {
        let count = self.b.cast(count, Scalar::U64);
        self.b.compare_with(CmpOp::Lt, count, limit)
    }

    /// The loop with as many copies of its body per step as its plan says.
    fn unrolled_loop(&mut self, for_loop: &For, origin: Span, trips: Trips) {
        let in_lanes = self.group.as_ref().and_then(|_| copies_in_lanes(for_loop));
        let copies =
            in_lanes.or(self.job.plans.unrolled.get(&for_loop.label).copied()).unwrap_or(1);
        self.emitted.scalar_loop(origin, copies, self.group.is_some());
        self.loop_over_short_rows(for_loop, trips);
        self.steps_and_remainder(for_loop, trips, copies);
    }

    /// Steps of `copies` iterations, and then single ones.
    pub(super) fn steps_and_remainder(&mut self, for_loop: &For, trips: Trips, copies: u32) {
        if self.b.as_const(trips.count) == Some(i64::from(copies).into()) {
            self.iterations(for_loop, trips.start, trips.step, copies);
            return;
        }
        // Like a vector loop, it is priced without its remainder.
        if self.is_trial {
            return self.scalar_steps(for_loop, trips, copies);
        }
        let mut rest = trips.start;
        if copies > 1 {
            let after = self.exits.last().expect("the loop is open").on_break.clone();
            let remainder = self.new_join(after.vars.clone(), &[self.b.ty(rest)]);
            let short = self.is_below(trips.count, copies);
            let edge = self.edge_to(&remainder, &[rest]);
            self.b.exit_if(short, edge);
            let count = self.rounded_down(trips.count, copies);
            let stop = self.advanced(trips.start, count, trips.step);
            self.scalar_steps(for_loop, Trips { stop, ..trips }, copies);
            let finished = self.b.compare(CmpOp::Eq, stop, trips.stop);
            let edge = self.edge_to(&after, &[]);
            self.b.exit_if(finished, edge);
            self.jump_to(&remainder, &[stop]);
            rest = self.start_join(&remainder)[0];
        }
        self.scalar_steps(for_loop, Trips { start: rest, ..trips }, 1);
    }

    /// An unsigned `count`, as a multiple of `factor`.
    fn rounded_down(&mut self, count: Val, factor: u32) -> Val {
        if factor.is_power_of_two() {
            return self.b.binary_with(BinOp::And, count, -i64::from(factor));
        }
        let factor = self.b.int(factor.into());
        let steps = self.iterations_in(count, factor, 1);
        self.b.binary(BinOp::Mul, steps, factor)
    }

    /// Runs the innermost open loop from `trips.start` until `trips.stop`, and at least once. The
    /// iterations must be a multiple of `copies`.
    pub(super) fn scalar_steps(&mut self, for_loop: &For, trips: Trips, copies: u32) {
        if !self.b.is_reachable() {
            return;
        }
        let vars = self.exits.last().expect("the loop is open").on_break.vars.clone();
        let pace = if copies > 1 { Pace::Unrolled } else { Pace::Even };
        let rounds = Rounds { pace, ..self.rounds(trips.count, copies) };
        let (header, carried) = self.start_loop(vars, &[trips.start], rounds);
        let counter = carried[0];
        if let Some(step) = self.b.as_const(trips.step) {
            self.assume_stride(counter, trips.start, step.as_i64().wrapping_mul(copies.into()));
        }
        self.assume_range(counter, trips.range);
        self.note_bounds(for_loop, trips, counter, copies);
        let counter = self.iterations(for_loop, counter, trips.step, copies);
        let back = self.edge_to(&header, &[counter]);
        self.close_loop(self.test_for_more(trips), counter, trips.stop, back);
    }

    /// Writes out `count` iterations from `counter` on, and returns the value of the variable after them.
    fn iterations(&mut self, for_loop: &For, mut counter: Val, step: Val, count: u32) -> Val {
        self.region(|this| {
            for _ in 0..count {
                this.set_counter(for_loop.var, counter);
                this.iteration(&for_loop.body);
                counter = this.b.binary(BinOp::Add, counter, step);
            }
            counter
        })
    }

    /// How the next value of the variable compares with the stop while iterations remain. An order
    /// is better where nothing wraps: Cranelift moves constants across `!=`, at the cost of a register.
    pub(super) fn test_for_more(&self, trips: Trips) -> CmpOp {
        let step = self.b.as_const(trips.step).map(Value::as_i128);
        match step.filter(|step| fits((trips.range.0 + step, trips.range.1 + step), Scalar::I64)) {
            Some(1..) => CmpOp::Lt,
            Some(_) => CmpOp::Gt,
            None => CmpOp::Ne,
        }
    }

    pub(super) fn rounds(&self, count: Val, per_round: u32) -> Rounds {
        Rounds { iterations: self.b.as_const(count).map(Value::bits), per_round, pace: Pace::Even }
    }

    pub(super) fn set_counter(&mut self, var: VarId, value: Val) {
        self.vars.insert(var, Shape::Uniform(value));
    }

    /// Takes `back` while `counter op limit`, and then continues after the loop.
    pub(super) fn close_loop(&mut self, op: CmpOp, counter: Val, limit: Val, back: Edge) {
        let (again, after) = (self.b.compare(op, counter, limit), self.b.new_block(&[]));
        self.b.branch(again, back, after);
        self.b.end_loop();
        self.b.start(after);
    }

    /// `for k in start..end step step { body(k) }`, for a body that changes no variable.
    pub(super) fn repeat(
        &mut self,
        start: Val,
        end: Val,
        step: u32,
        body: impl FnOnce(&mut Self, Val),
    ) {
        let (empty, after) = (self.b.compare(CmpOp::Ge, start, end), self.b.new_block(&[]));
        self.b.exit_if(empty, after);
        let (header, carried) = self.start_loop(Vec::new(), &[start], Rounds::ONCE);
        let counter = carried[0];
        body(self, counter);
        let next = self.b.binary_with(BinOp::Add, counter, step);
        self.close_loop(CmpOp::Lt, next, end, Edge::new(header.block, [next]));
        self.b.jump(after);
        self.b.start(after);
    }
}
