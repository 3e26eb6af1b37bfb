//! The outline of a vector loop: a cascade of *stages*, each with fewer lanes than the one before.
//!
//! ```text
//! short rows        in a nest, two overlapping groups and nothing else
//! main stage        lanes × unroll at a time, from where the chosen store is aligned
//! second stage      lanes at a time
//! tail              one overlapping or masked group, or one each of lanes / 2, lanes / 4, …
//! scalar loop       whatever remains
//! ```
//!
//! A stage may decline, or stop early, for any reason: too few iterations, an address that cannot be
//! aligned, a dependence at a short distance, a lane that leaves the loop. The next one takes over.

use stripmine_ir::loops::{For, Place, Stmt, VarId};
use stripmine_ir::vector::{Edge, Op, Type, Val};
use stripmine_ir::{BinOp, CmpOp, Scalar, Span};

use super::StageKind;
use crate::VectorReport;
use crate::lower::Lowerer;
use crate::lower::control::Join;
use crate::lower::loops::Trips;
use crate::plan::copies::scalar_copies;
use crate::plan::{LaneBody, Tail, VectorPlan};

/// A narrow counter lies within this of zero, which leaves room for sums of a few.
const NARROW_COUNTER: i64 = 1 << 29;
/// A loop of more iterations stays scalar, so that no arithmetic on counts can wrap.
const MOST_ITERATIONS: i64 = 1 << 46;

/// If runs of this many iterations are left to the scalar loop, that is worth unrolling.
const LONG_BYPASS: u32 = 16;

/// The loop that is being lowered.
#[derive(Clone, Copy)]
pub(super) struct VectorLoop<'a, 'l> {
    pub source: &'l For,
    pub plan: &'a VectorPlan,
    pub body: &'a LaneBody,
    pub trips: Trips,
    pub step: i64,
    /// The variables that outlive a stage.
    pub vars: &'l [VarId],
    /// The most lanes that the run-time distances allow, less one, if there are any.
    pub safe_lanes: Option<Val>,
    /// Into the scalar loop, with all variables as they were before the first stage.
    pub restart: Option<&'l Edge>,
}

#[derive(Clone, Copy)]
pub(super) struct Stage<'a> {
    pub lanes: u32,
    pub kind: StageKind,
    pub aligned: Option<&'a Place>,
    /// Whether the stores to that place bypass the caches.
    pub streams: bool,
}

/// The loop variable, and the accumulator of each reduction.
#[derive(Clone)]
pub(super) struct Progress {
    pub counter: Val,
    pub accumulators: Vec<Val>,
}

impl Stage<'_> {
    pub fn new(lanes: u32, kind: StageKind) -> Self {
        Stage { lanes, kind, aligned: None, streams: false }
    }
}

impl Progress {
    pub fn from_values(values: &[Val]) -> Progress {
        Progress { counter: values[0], accumulators: values[1..].to_vec() }
    }

    pub fn values(&self) -> Vec<Val> {
        [self.counter].into_iter().chain(self.accumulators.iter().copied()).collect()
    }
}

/// The stages that take whole vectors, and those for the rest.
fn stages(plan: &VectorPlan) -> (Vec<Stage<'_>>, Vec<Stage<'_>>) {
    let main = Stage::new(plan.lanes * plan.unroll, StageKind::Repeated);
    let mut whole = vec![Stage { aligned: plan.aligned.as_ref(), ..main }];
    let may_leave_many = plan.aligned.is_some() || !plan.body.distances.is_empty();
    if plan.unroll == 2 && !may_leave_many {
        whole.push(Stage::new(plan.lanes, StageKind::Single));
    } else if plan.unroll > 1 || plan.aligned.is_some() {
        whole.push(Stage::new(plan.lanes, StageKind::Repeated));
    }
    let rest = match plan.tail {
        Tail::Masked => vec![Stage::new(plan.lanes, StageKind::Masked)],
        // A large body gets one narrower copy, which repeats.
        Tail::Narrowing { down_to } | Tail::Overlapping { down_to }
            if 2 * down_to < plan.lanes && !plan.body.is_small() =>
        {
            vec![Stage::new(down_to, StageKind::Repeated)]
        }
        Tail::Narrowing { down_to } | Tail::Overlapping { down_to } => {
            let halves = (down_to.ilog2()..plan.lanes.ilog2()).rev();
            halves.map(|power| Stage::new(1 << power, StageKind::Single)).collect()
        }
    };
    (whole, rest)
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
        let (body, vars) = (&plan.body, &after.vars[..]);
        let this =
            VectorLoop { source, plan, body, trips, step, vars, safe_lanes: None, restart: None };
        match self.row_lanes {
            Some(1) => return self.scalar_steps(source, trips, 1),
            Some(lanes) => return self.two_groups(this, lanes),
            None => {}
        }
        let this =
            if self.often_leaves_soon(body) { self.after_first_iteration(this) } else { this };
        let (scalar, trips) = (self.new_join(after.vars.clone(), &[Type::I64]), this.trips);
        match body.resumes && !self.is_trial {
            true => self.resuming_stages(this, origin, &scalar),
            false => self.stages(this, origin, &scalar),
        }
        let start = self.start_join(&scalar)[0];
        if self.is_trial {
            return;
        }
        if (plan.fewest >= LONG_BYPASS || body.may_be_bypassed) && self.b.is_reachable() {
            let count = self.remaining(this, start);
            self.steps_and_remainder(
                source,
                Trips { start, count, ..trips },
                scalar_copies(&source.body),
            );
        } else {
            self.scalar_steps(source, Trips { start, ..trips }, 1);
        }
    }

    /// Ends the loop if the stages finish it, and otherwise goes to `scalar` with the loop variable.
    pub(super) fn stages(&mut self, this: VectorLoop<'a, '_>, origin: Span, scalar: &Join) {
        let after = self.exits.last().expect("the loop is open").on_break.clone();
        let (VectorLoop { plan, body, trips, step, .. }, mut this) = (this, this);
        let (mut whole, mut rest) = stages(plan);
        if body.leaves_last {
            let count = self.b.binary_with(BinOp::Sub, trips.count, 1);
            let stop = self.b.binary_with(BinOp::Sub, trips.stop, step);
            this.trips = Trips { count, stop, ..trips };
        }
        let groups_before = self.emitted.groups;
        if self.is_trial {
            (whole, rest) = (vec![Stage { aligned: None, ..whole[0] }], Vec::new());
        }

        let overlaps = matches!(plan.tail, Tail::Overlapping { .. }) && !self.is_trial;
        if overlaps {
            self.overlapping_loop(this, &std::mem::take(&mut whole), &after);
        }
        let fewest = rest.last().or(whole.last()).map(|last| match last.kind {
            StageKind::Masked => plan.fewest,
            _ => last.lanes.max(plan.fewest),
        });
        let bypass = self.edge_to(scalar, &[trips.start]);
        match fewest {
            Some(fewest) => self.exit_unless_at_least(this.trips, fewest, bypass),
            None => self.b.jump(bypass),
        }
        if let Some(place) =
            whole.first().and_then(|main| main.aligned).filter(|_| !plan.overlaps_head())
        {
            this.trips.start = self.peel(this, place);
        } else if self.often_leaves_soon(body) && plan.starts_scalar {
            this.trips.start = self.try_a_token(this);
        }
        let bypass = self.edge_to(scalar, &[this.trips.start]);
        self.test_entry(&mut this, bypass.clone());
        this.restart = Some(&bypass);
        let declared = body.prelude.iter().filter_map(|stmt| stmt.declared_var());
        let vars: Vec<VarId> = after.vars.iter().copied().chain(declared).collect();
        let counter = self.cascade(VectorLoop { vars: &vars, ..this }, &[whole, rest].concat());

        self.report(origin, plan, self.emitted.groups > groups_before);

        let remaining = self.remaining(VectorLoop { trips, ..this }, counter);
        let finished = match self.b.as_const(remaining) {
            Some(_) => self.b.compare_with(CmpOp::Eq, remaining, 0),
            None => self.b.compare(CmpOp::Eq, counter, trips.stop),
        };
        let edge = self.edge_to(&after, &[]);
        self.b.exit_if(finished, edge);
        self.jump_to(scalar, &[counter]);
    }

    /// Runs the whole loop if it has a vector's worth of iterations, and otherwise does nothing.
    fn overlapping_loop(
        &mut self,
        mut this: VectorLoop<'a, '_>,
        whole: &[Stage<'a>],
        after: &Join,
    ) {
        let short = self.b.new_block(&[]);
        self.exit_unless_at_least(this.trips, this.plan.lanes, short.into());
        self.test_entry(&mut this, short.into());
        let count = self.b.as_const(this.trips.count).map(|count| count.bits());
        let is_even = count.is_some_and(|count| count % u64::from(this.plan.lanes) == 0);
        let last = (!is_even || this.plan.aligned.is_some()).then(|| {
            let back = this.step * i64::from(this.plan.lanes);
            let counter = self.b.binary_with(BinOp::Sub, this.trips.stop, back);
            self.compute_ahead(this, counter, this.plan.lanes)
        });
        self.cascade(this, whole);
        self.store_deferred(&last.unwrap_or_default());
        self.jump_to(after, &[]);
        self.b.start(short);
    }

    pub(super) fn exit_unless_at_least(&mut self, trips: Trips, fewest: u32, edge: Edge) {
        let spare = self.b.binary_with(BinOp::Sub, trips.count, fewest);
        let suits = match trips.range.1 - trips.range.0 < i128::from(MOST_ITERATIONS) << 4 {
            true => self.b.compare_with(CmpOp::Ge, trips.count, fewest),
            false => self.is_below(spare, MOST_ITERATIONS),
        };
        let unsuited = self.not(suits);
        self.b.exit_if(unsuited, edge);
    }

    fn report(&mut self, origin: Span, plan: &VectorPlan, is_reachable: bool) {
        if self.is_trial || !is_reachable {
            return self.emitted.bypassed_loop(origin);
        }
        let VectorPlan { lanes, unroll, .. } = *plan;
        let bits = (lanes * plan.body.widths.1.bits()).clamp(128, self.job.target.vector_bits);
        let report = VectorReport { bits, lanes, unroll };
        self.emitted.vector_loop(origin, report, &plan.body, plan.describe(self.kernel));
    }

    /// Runs the prelude, and takes `bypass` unless all that the plan needs at run time holds.
    pub(super) fn test_entry(&mut self, this: &mut VectorLoop, bypass: Edge) {
        self.set_counter(this.source.var, this.trips.start);
        // The prelude may load ahead of stores, so the tests of overlap come before it.
        let declared: Vec<VarId> =
            this.body.prelude.iter().filter_map(Stmt::declared_var).collect();
        let (late, early): (Vec<_>, Vec<_>) = (this.body.entry_tests.iter())
            .partition(|test| declared.iter().any(|&var| test.reads_var(var)));
        for (stmts, tests) in [(&[][..], early), (&this.body.prelude[..], late)] {
            stmts.iter().for_each(|stmt| self.stmt(stmt));
            for test in tests {
                let holds = self.uniform(test);
                let fails = self.not(holds);
                self.b.exit_if(fails, bypass.clone());
            }
        }
        let (narrow, (least, greatest)) = (i128::from(NARROW_COUNTER), this.trips.range);
        if this.body.narrow_counter && (least < -narrow || greatest > narrow) {
            for bound in [this.trips.start, this.trips.stop] {
                let shifted = self.b.binary_with(BinOp::Add, bound, NARROW_COUNTER);
                let within = self.is_below(shifted, 2 * NARROW_COUNTER);
                let beyond = self.not(within);
                self.b.exit_if(beyond, bypass.clone());
            }
            this.trips.range = (least.clamp(-narrow, narrow), greatest.clamp(-narrow, narrow));
        }
        for distance in &this.body.distances {
            // As unsigned, a distance that is not positive allows any number of lanes.
            let distance = self.uniform(distance);
            let safe = self.b.binary_with(BinOp::Sub, distance, 1);
            let safe = self.b.cast(safe, Scalar::U64);
            let safe = self.b.binary_with(BinOp::Div, safe, this.body.groups_apart());
            this.safe_lanes = Some(match this.safe_lanes {
                Some(other) => self.b.binary(BinOp::Min, other, safe),
                None => safe,
            });
        }
    }

    /// The iterations from `counter` to the end.
    pub(super) fn remaining(&mut self, this: VectorLoop, counter: Val) -> Val {
        let stop = this.trips.stop;
        let (from, to) = if this.step > 0 { (counter, stop) } else { (stop, counter) };
        let distance = self.difference(to, from);
        self.iterations_in(distance, this.trips.step, this.step.signum())
    }

    /// Runs the stages in turn from the start of the loop, and returns the loop variable then.
    fn cascade(&mut self, this: VectorLoop<'a, '_>, stages: &[Stage<'a>]) -> Val {
        let accumulators = self.new_accumulators(this.body, this.plan.lanes);
        let mut progress = Progress { counter: this.trips.start, accumulators };
        for &stage in stages {
            self.shrink_accumulators(this.body, &mut progress.accumulators, stage.lanes);
            progress = self.stage(this, stage, progress);
        }
        self.finish_reductions(this.body, &progress.accumulators);
        progress.counter
    }

    fn stage(
        &mut self,
        this: VectorLoop<'a, '_>,
        mut stage: Stage<'a>,
        from: Progress,
    ) -> Progress {
        let remaining = self.remaining(this, from.counter);
        let has_head = stage.aligned.is_some() && this.plan.overlaps_head();
        let needed = match stage.kind {
            StageKind::Masked => 1,
            _ => stage.lanes + if has_head { this.plan.lanes } else { 0 },
        };
        if !self.b.is_reachable() {
            return from;
        }
        // A known count needs no tests, and no loop for a single step.
        if let Some(count) = self.b.as_const(remaining).map(|count| count.bits()) {
            if count < needed.into() {
                return from;
            }
            if this.safe_lanes.is_none() && stage.aligned.is_none() {
                if stage.kind == StageKind::Repeated && count < 2 * u64::from(stage.lanes) {
                    stage.kind = StageKind::Single;
                }
                return self.chunks(this, stage, from, remaining);
            }
        }
        let types: Vec<Type> = from.values().iter().map(|&value| self.b.ty(value)).collect();
        let done = self.new_join(this.vars.to_vec(), &types);
        let decline = self.edge_to(&done, &from.values());
        let too_few = self.is_below(remaining, needed);
        self.b.exit_if(too_few, decline.clone());
        if let Some(safe_lanes) = this.safe_lanes {
            let too_close = self.is_below(safe_lanes, stage.lanes - 1);
            self.b.exit_if(too_close, decline.clone());
        }
        let (mut start, mut head) = (from.clone(), Vec::new());
        if let Some(place) = stage.aligned {
            (start.counter, head) = self.reach_alignment(this, place, from.counter, decline);
        }
        if self.b.is_reachable() {
            let remaining = self.remaining(this, start.counter);
            if let Some(fewest) = this.plan.streams_from.filter(|_| stage.aligned.is_some()) {
                let (short, cached) = (self.is_below(remaining, fewest), self.b.new_block(&[]));
                self.b.exit_if(short, cached);
                let streaming = Stage { lanes: this.plan.lanes, streams: true, ..stage };
                let to = self.chunks(this, streaming, start.clone(), remaining);
                self.b.emit(Op::Fence, Type::I64);
                self.store_deferred(&head);
                self.jump_to(&done, &to.values());
                self.b.start(cached);
            }
            let to = self.chunks(this, stage, start, remaining);
            self.store_deferred(&head);
            self.jump_to(&done, &to.values());
        }
        let to = Progress::from_values(&self.start_join(&done));
        if stage.kind != StageKind::Masked && !has_head {
            let lanes =
                stage.lanes.min(this.plan.streams_from.map_or(u32::MAX, |_| this.plan.lanes));
            self.assume_stride(to.counter, from.counter, this.step * i64::from(lanes));
        }
        to
    }
}
