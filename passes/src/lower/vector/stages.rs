//! The outline of a vector loop: a cascade of *stages*, each with fewer lanes than the one before.
//!
//! ```text
//! scalar iterations, until the chosen store is aligned
//! main stage        lanes × unroll at a time
//! second stage      lanes at a time
//! tail              one masked group, or one group each of lanes / 2, lanes / 4, …
//! scalar loop       whatever remains
//! ```
//!
//! A stage may decline, or stop early, for any reason: too few iterations, an address that is not
//! aligned, a dependence at a short distance, a lane that leaves the loop. The next one takes over.

use stripmine_ir::loops::{For, Place, VarId};
use stripmine_ir::vector::{Edge, Type, Val};
use stripmine_ir::{BinOp, CmpOp, Scalar, Span};

use super::{Group, StageKind};
use crate::VectorReport;
use crate::lower::loops::Trips;
use crate::lower::{Lowerer, Rounds, Shape};
use crate::vectorize::{LaneBody, Tail, VectorPlan};

/// A loop of more iterations stays scalar, so that no arithmetic on counts can wrap.
const MOST_ITERATIONS: i64 = 1 << 46;
/// Below this many main steps, peeling costs more than alignment saves.
const STEPS_WORTH_PEELING: u32 = 8;
/// A narrow counter lies within this of zero, which leaves room for sums of a few.
const NARROW_COUNTER: i64 = 1 << 29;

/// The loop that is being lowered.
#[derive(Clone, Copy)]
pub(super) struct VectorLoop<'a, 'l> {
    pub source: &'l For,
    pub body: &'a LaneBody,
    pub trips: Trips,
    pub step: i64,
    /// The variables that outlive a stage.
    vars: &'l [VarId],
    /// The most lanes that the run-time distances allow, less one, if there are any.
    safe_lanes: Option<Val>,
}

#[derive(Clone, Copy)]
struct Stage<'a> {
    lanes: u32,
    kind: StageKind,
    aligned: Option<&'a Place>,
}

/// The loop variable, and the accumulator of each reduction.
#[derive(Clone)]
struct Progress {
    counter: Val,
    accumulators: Vec<Val>,
}

impl Progress {
    fn from_values(values: &[Val]) -> Progress {
        Progress { counter: values[0], accumulators: values[1..].to_vec() }
    }

    fn values(&self) -> Vec<Val> {
        [self.counter].into_iter().chain(self.accumulators.iter().copied()).collect()
    }
}

fn stages(plan: &VectorPlan) -> Vec<Stage<'_>> {
    let stage = |lanes, kind| Stage { lanes, kind, aligned: None };
    let main = stage(plan.lanes * plan.unroll, StageKind::Repeated);
    let mut stages = vec![Stage { aligned: plan.aligned.as_ref(), ..main }];
    let may_be_declined = plan.aligned.is_some() || !plan.body.distances.is_empty();
    if plan.unroll == 2 && !may_be_declined {
        stages.push(stage(plan.lanes, StageKind::Single));
    } else if plan.unroll > 1 || plan.aligned.is_some() {
        stages.push(stage(plan.lanes, StageKind::Repeated));
    }
    match plan.tail {
        Tail::Masked => stages.push(stage(plan.lanes, StageKind::Masked)),
        Tail::Narrowing { down_to } => {
            let halves = (down_to.ilog2()..plan.lanes.ilog2()).rev();
            stages.extend(halves.map(|power| stage(1 << power, StageKind::Single)));
        }
    }
    stages
}

impl<'a> Lowerer<'a> {
    /// Runs the innermost open loop by its plan.
    pub(in crate::lower) fn vector_loop(
        &mut self,
        source: &For,
        origin: Span,
        plan: &'a VectorPlan,
        trips: Trips,
    ) {
        let after = self.exits.last().expect("the loop is open").on_break.clone();
        let step = self.b.as_const(trips.step).expect("the step is constant").as_i64();
        let (body, mut stages) = (&plan.body, stages(plan));
        let mut this =
            VectorLoop { source, body, trips, step, vars: &after.vars, safe_lanes: None };
        self.report(origin, plan);

        let scalar = self.new_join(after.vars.clone(), &[Type::I64]);
        let fewest = stages.last().filter(|last| last.kind != StageKind::Masked);
        let spare = self.b.binary_with(BinOp::Sub, trips.count, fewest.map_or(2, |it| it.lanes));
        let suits = self.is_below(spare, MOST_ITERATIONS);
        let (unsuited, bypass) = (self.not(suits), self.edge_to(&scalar, &[trips.start]));
        self.b.exit_if(unsuited, bypass);
        if self.is_trial {
            stages.truncate(1);
        } else if let Some(place) = &plan.aligned {
            this.trips.start = self.peel(this, place, stages[0].lanes);
        }

        let bypass = self.edge_to(&scalar, &[this.trips.start]);
        self.test_entry(&mut this, bypass);
        let mut vars = after.vars.clone();
        vars.extend(body.prelude.iter().filter_map(|stmt| stmt.declared_var()));
        this.vars = &vars;
        let accumulators = self.new_accumulators(body, plan.lanes);
        let mut progress = Progress { counter: this.trips.start, accumulators };
        for stage in stages {
            self.shrink_accumulators(body, &mut progress.accumulators, stage.lanes);
            progress = self.stage(this, stage, progress);
        }
        self.finish_reductions(body, &progress.accumulators);

        let finished = self.b.compare(CmpOp::Eq, progress.counter, trips.stop);
        let edge = self.edge_to(&after, &[]);
        self.b.exit_if(finished, edge);
        self.jump_to(&scalar, &[progress.counter]);
        let start = self.start_join(&scalar)[0];
        if !self.is_trial {
            self.scalar_steps(source, Trips { start, ..trips }, 1);
        }
    }

    fn report(&mut self, origin: Span, plan: &VectorPlan) {
        let VectorPlan { lanes, unroll, .. } = *plan;
        let bits = (lanes * plan.body.widths.1.bits()).clamp(128, self.job.target.vector_bits);
        self.emitted.vector_loop(origin, VectorReport { bits, lanes, unroll });
        if self.is_trial {
            return;
        }
        for (pass, text) in plan.describe(self.kernel) {
            self.emitted.remark(origin, pass, text);
        }
    }

    /// Runs scalar iterations until `place` is aligned, and returns the loop variable then.
    fn peel(&mut self, this: VectorLoop, place: &Place, lanes: u32) -> Val {
        let Trips { start, step, count, .. } = this.trips;
        let peeled = self.new_join(this.vars.to_vec(), &[Type::I64]);
        let skip = self.edge_to(&peeled, &[start]);
        let short = self.is_below(count, lanes * STEPS_WORTH_PEELING);
        self.b.exit_if(short, skip.clone());
        let (misalignment, size, align) = self.misalignment(this, place, start, lanes);
        let aligned = self.b.compare_with(CmpOp::Eq, misalignment, 0);
        self.b.exit_if(aligned, skip.clone());
        let odd_bytes = self.b.binary_with(BinOp::And, misalignment, size - 1);
        let never_aligned = self.b.compare_with(CmpOp::Ne, odd_bytes, 0);
        self.b.exit_if(never_aligned, skip);
        let align = self.b.int(align.into());
        let gap = self.b.binary(BinOp::Sub, align, misalignment);
        let count = self.b.binary_with(BinOp::Shr, gap, size.ilog2());
        let stop = self.advanced(start, count, step);
        self.scalar_steps(this.source, Trips { stop, count, ..this.trips }, 1);
        self.jump_to(&peeled, &[stop]);
        self.start_join(&peeled)[0]
    }

    /// The low bits of the address of `place`, the size of its element, and the alignment sought.
    fn misalignment(
        &mut self,
        this: VectorLoop,
        place: &Place,
        counter: Val,
        lanes: u32,
    ) -> (Val, u32, u32) {
        self.set_counter(this.source.var, counter);
        let location = self.locate(place);
        let (address, size) = (self.flattened(location.address), location.ty.bytes());
        let align = (size * lanes).min(self.job.target.vector_bits / 8);
        (self.b.binary_with(BinOp::And, address, align - 1), size, align)
    }

    /// Runs the prelude, and takes `bypass` unless all that the plan needs at run time holds.
    fn test_entry(&mut self, this: &mut VectorLoop, bypass: Edge) {
        self.set_counter(this.source.var, this.trips.start);
        this.body.prelude.iter().for_each(|stmt| self.stmt(stmt));
        for test in &this.body.entry_tests {
            let holds = self.uniform(test);
            let fails = self.not(holds);
            self.b.exit_if(fails, bypass.clone());
        }
        if this.body.narrow_counter {
            let narrow = (-i128::from(NARROW_COUNTER), i128::from(NARROW_COUNTER));
            for bound in [this.trips.start, this.trips.stop] {
                let shifted = self.b.binary_with(BinOp::Add, bound, NARROW_COUNTER);
                let within = self.is_below(shifted, 2 * NARROW_COUNTER);
                let beyond = self.not(within);
                self.b.exit_if(beyond, bypass.clone());
            }
            let range = this.trips.range;
            this.trips.range =
                (range.0.clamp(narrow.0, narrow.1), range.1.clamp(narrow.0, narrow.1));
        }
        for distance in &this.body.distances {
            // As unsigned, a distance that is not positive allows any number of lanes.
            let distance = self.uniform(distance);
            let safe = self.b.binary_with(BinOp::Sub, distance, 1);
            let safe = self.b.cast(safe, Scalar::U64);
            let fewest =
                this.safe_lanes.map_or(safe, |other| self.b.binary(BinOp::Min, other, safe));
            this.safe_lanes = Some(fewest);
        }
    }

    /// The iterations from `counter` to the end.
    fn remaining(&mut self, this: VectorLoop, counter: Val) -> Val {
        let Trips { start, stop, count, .. } = this.trips;
        if counter == start && self.b.as_const(count).is_some() && self.b.as_const(start).is_some()
        {
            return count;
        }
        let (from, to) = if this.step > 0 { (counter, stop) } else { (stop, counter) };
        let distance = self.b.binary(BinOp::Sub, to, from);
        self.iterations_in(distance, this.trips.step, this.step.signum())
    }

    fn stage(&mut self, this: VectorLoop<'a, '_>, stage: Stage<'a>, from: Progress) -> Progress {
        let types: Vec<Type> = from.values().iter().map(|&value| self.b.ty(value)).collect();
        let done = self.new_join(this.vars.to_vec(), &types);
        let decline = self.edge_to(&done, &from.values());
        let remaining = self.remaining(this, from.counter);
        let needed = if stage.kind == StageKind::Masked { 1 } else { stage.lanes };
        let too_few = self.is_below(remaining, needed);
        self.b.exit_if(too_few, decline.clone());
        if let Some(safe_lanes) = this.safe_lanes {
            let too_close = self.is_below(safe_lanes, stage.lanes - 1);
            self.b.exit_if(too_close, decline.clone());
        }
        if let Some(place) = stage.aligned {
            let (misalignment, ..) = self.misalignment(this, place, from.counter, stage.lanes);
            let misaligned = self.b.compare_with(CmpOp::Ne, misalignment, 0);
            self.b.exit_if(misaligned, decline);
        }
        if self.b.is_reachable() {
            let to = self.chunks(this, stage, from.clone(), remaining);
            self.jump_to(&done, &to.values());
        }
        let to = Progress::from_values(&self.start_join(&done));
        if stage.kind != StageKind::Masked {
            self.assume_stride(to.counter, from.counter, this.step * i64::from(stage.lanes));
        }
        to
    }

    /// Runs a stage, in chunks if its stamps or buffers cannot last for any number of iterations.
    fn chunks(
        &mut self,
        this: VectorLoop<'a, '_>,
        stage: Stage<'a>,
        from: Progress,
        remaining: Val,
    ) -> Progress {
        let count = match stage.kind {
            StageKind::Repeated => {
                self.b.binary_with(BinOp::And, remaining, -i64::from(stage.lanes))
            }
            StageKind::Single => self.b.int(stage.lanes.into()),
            StageKind::Masked => remaining,
        };
        let limit = self.chunk_limit(this.body).filter(|_| stage.kind == StageKind::Repeated);
        let Some(limit) = limit.map(|limit| limit.max(stage.lanes)) else {
            return self.chunk(this, stage, from, count).0;
        };
        let stop = self.advanced(from.counter, count, this.trips.step);
        let once = Some(Rounds { iterations: Some(1), per_round: 1 });
        let (header, values) = self.start_loop(this.vars.to_vec(), &from.values(), once);
        let start = Progress::from_values(&values);
        self.assume_stride(start.counter, from.counter, this.step * i64::from(stage.lanes));
        let count = self
            .remaining(VectorLoop { trips: Trips { stop, ..this.trips }, ..this }, start.counter);
        let count = self.b.binary_with(BinOp::Min, count, limit);
        let (to, chunk_stop) = self.chunk(this, stage, start, count);
        // A chunk that stopped early ends the stage.
        let completed = self.b.compare(CmpOp::Eq, to.counter, chunk_stop);
        let reached = self.b.select(completed, to.counter, stop);
        let back = self.edge_to(&header, &to.values());
        self.close_loop(CmpOp::Ne, reached, stop, back);
        self.assume_stride(to.counter, from.counter, this.step * i64::from(stage.lanes));
        to
    }

    /// Runs `count` iterations, or those before the first group that leaves the loop. Returns how far
    /// it got, and the loop variable after all `count`.
    fn chunk(
        &mut self,
        this: VectorLoop<'a, '_>,
        stage: Stage<'a>,
        from: Progress,
        count: Val,
    ) -> (Progress, Val) {
        let stop = self.advanced(from.counter, count, this.trips.step);
        let stride = this.step * i64::from(stage.lanes);
        let mut states = self.open_carried(this.body, stage.lanes, &from.accumulators);
        let mut counter = from.counter;
        let mut header = None;
        if stage.kind == StageKind::Repeated {
            let rounds = self.rounds(this.trips.count, stage.lanes);
            let (join, values) = self.start_loop(Vec::new(), &states.values(counter), Some(rounds));
            (header, counter) = (Some(join), states.set_values(&values));
            self.assume_stride(counter, from.counter, stride);
        }
        let types: Vec<Type> =
            states.values(counter).iter().map(|&value| self.b.ty(value)).collect();
        let closing = self.new_join(Vec::new(), &types);
        let bail = self.edge_to(&closing, &states.values(counter));

        let outside = self.shapes(this.vars);
        self.enter_group(this, stage, counter, count);
        let next = self.run_group(this.body, &states, bail);
        self.group = None;
        self.set_shapes(this.vars, &outside);

        let counter = match header {
            Some(header) => {
                let counter = self.b.binary_with(BinOp::Add, counter, stride);
                let back = self.edge_to(&header, &next.values(counter));
                self.close_loop(CmpOp::Ne, counter, stop, back);
                counter
            }
            None => stop,
        };
        self.jump_to(&closing, &next.values(counter));
        let counter = states.set_values(&self.start_join(&closing));
        let accumulators = self.close_carried(this, &states, from.counter, &from.accumulators);
        (Progress { counter, accumulators }, stop)
    }

    fn enter_group(
        &mut self,
        this: VectorLoop<'a, '_>,
        stage: Stage<'a>,
        counter: Val,
        count: Val,
    ) {
        let Stage { lanes, kind, aligned } = stage;
        let mask =
            (kind == StageKind::Masked).then(|| self.first_lanes(count, lanes, this.body.widths.0));
        let (body, waiting) = (this.body, Vec::new());
        self.group = Some(Group { body, lanes, mask, bail: None, kind, aligned, waiting });
        // No code outside the groups reasons about this value of the counter.
        self.assume_range(counter, this.trips.range);
        let offsets = (0..i64::from(lanes)).map(|lane| lane * this.step);
        self.vars.insert(this.source.var, Shape::spread(counter, offsets));
    }
}
