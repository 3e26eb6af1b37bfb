//! The two ends of a vector loop: reaching alignment, and groups that overlap their neighbours.
//!
//! If no iteration reads what another writes, running one twice does no harm. The first and the last
//! group can then be whole vectors wherever the others start and end. Such a group is computed before
//! the others and stored after them, so that this works for an update in place too.

use stripmine_ir::loops::{ArrayId, Place};
use stripmine_ir::vector::{Address, Edge, Type, Val};
use stripmine_ir::{BinOp, CmpOp, UnOp};

use super::StageKind;
use super::stages::{Stage, VectorLoop};
use crate::lower::Lowerer;
use crate::lower::loops::Trips;
use crate::plan::{LaneBody, VectorPlan};

/// Below this many main steps, scalar iterations cost more than alignment saves.
const STEPS_WORTH_PEELING: u32 = 8;

pub(super) struct DeferredStore {
    pub array: ArrayId,
    pub address: Address,
    pub value: Val,
}

impl<'a> Lowerer<'a> {
    /// Runs a loop of `lanes` to `2 * lanes` iterations as one group from each end.
    pub(super) fn two_groups(&mut self, this: VectorLoop<'a, '_>, lanes: u32) {
        let last = self.b.binary_with(BinOp::Sub, this.trips.stop, this.step * i64::from(lanes));
        let stores = [this.trips.start, last].map(|at| self.compute_ahead(this, at, lanes));
        stores.iter().for_each(|stores| self.store_deferred(stores));
    }

    /// Runs the group that starts at `counter`, all but its stores.
    pub(super) fn compute_ahead(
        &mut self,
        this: VectorLoop<'a, '_>,
        counter: Val,
        lanes: u32,
    ) -> Vec<DeferredStore> {
        self.enter_group(this, Stage::new(lanes, StageKind::Deferred), counter, counter);
        self.block(&this.body.stmts);
        self.group.take().map_or(Vec::new(), |group| group.deferred)
    }

    pub(super) fn store_deferred(&mut self, stores: &[DeferredStore]) {
        for &DeferredStore { array, address, value } in stores {
            self.store_cell(array, address, value, None);
        }
    }

    /// The bytes to which `place` is aligned: those of its lanes, or of a register if that is less.
    pub(super) fn alignment(&self, plan: &VectorPlan, place: &Place) -> u32 {
        (self.element_bytes(place) * plan.lanes).min(self.job.target.vector_bits / 8)
    }

    fn element_bytes(&self, place: &Place) -> u32 {
        self.kernel.layout(place).element.size() as u32
    }

    /// The bytes from `place`, in the iteration `counter`, to the next aligned address.
    fn gap(&mut self, this: VectorLoop, place: &Place, counter: Val) -> Val {
        self.set_counter(this.source.var, counter);
        let address = self.start_of(place);
        let negated = self.b.unary(UnOp::Neg, address);
        self.b.binary_with(BinOp::And, negated, self.alignment(this.plan, place) - 1)
    }

    /// The whole elements in `gap`. Takes `never` if there is a part of one, as at an odd address.
    fn elements_in(&mut self, gap: Val, place: &Place, never: Edge) -> Val {
        let size = self.element_bytes(place);
        let part = self.b.binary_with(BinOp::And, gap, size - 1);
        let has_part = self.b.compare_with(CmpOp::Ne, part, 0);
        self.b.exit_if(has_part, never);
        self.b.binary_with(BinOp::Shr, gap, size.ilog2())
    }

    /// Returns an iteration at which `place` is aligned, and the stores of those before it. Takes
    /// `decline` if there is none.
    pub(super) fn reach_alignment(
        &mut self,
        this: VectorLoop<'a, '_>,
        place: &Place,
        counter: Val,
        decline: Edge,
    ) -> (Val, Vec<DeferredStore>) {
        let gap = self.gap(this, place, counter);
        if !this.plan.overlaps_head() {
            let misaligned = self.b.compare_with(CmpOp::Ne, gap, 0);
            self.b.exit_if(misaligned, decline);
            return (counter, Vec::new());
        }
        let count = self.elements_in(gap, place, decline);
        let head = self.compute_ahead(this, counter, this.plan.lanes);
        (self.advanced(counter, count, this.trips.step), head)
    }

    /// An inner loop that can leave early often does so at once. One that resumes must take whole groups.
    pub(super) fn often_leaves_soon(&self, body: &LaneBody) -> bool {
        body.exit.is_some() && !body.resumes && self.exits.len() > 1 && !self.is_trial
    }

    /// Runs one iteration as scalar code before anything is set up, and returns the rest of the loop.
    pub(super) fn after_first_iteration<'p, 'l>(
        &mut self,
        this: VectorLoop<'p, 'l>,
    ) -> VectorLoop<'p, 'l> {
        self.set_counter(this.source.var, this.trips.start);
        self.iteration(&this.source.body);
        let start = self.b.binary(BinOp::Add, this.trips.start, this.trips.step);
        let after = self.exits.last().expect("the loop is open").on_break.clone();
        let (finished, edge) =
            (self.b.compare(CmpOp::Eq, start, this.trips.stop), self.edge_to(&after, &[]));
        self.b.exit_if(finished, edge);
        let count = self.b.binary_with(BinOp::Sub, this.trips.count, 1);
        VectorLoop { trips: Trips { start, count, ..this.trips }, ..this }
    }

    /// Runs as many more as a token usually has, and returns the loop variable then.
    pub(super) fn try_a_token(&mut self, this: VectorLoop) -> Val {
        const USUAL_TOKEN: i64 = 15;
        let Trips { start, step, count, .. } = this.trips;
        let all_but_one = self.b.binary_with(BinOp::Sub, count, 1);
        let count = self.b.binary_with(BinOp::Min, all_but_one, USUAL_TOKEN);
        let stop = self.advanced(start, count, step);
        self.scalar_steps(this.source, Trips { stop, count, ..this.trips }, 1);
        stop
    }

    /// Runs scalar iterations until `place` is aligned, and returns the loop variable then.
    pub(super) fn peel(&mut self, this: VectorLoop, place: &Place) -> Val {
        let Trips { start, step, count, .. } = this.trips;
        let peeled = self.new_join(this.vars.to_vec(), &[Type::I64]);
        let skip = self.edge_to(&peeled, &[start]);
        let short = self.is_below(count, this.plan.lanes * this.plan.unroll * STEPS_WORTH_PEELING);
        self.b.exit_if(short, skip.clone());
        let gap = self.gap(this, place, start);
        let aligned = self.b.compare_with(CmpOp::Eq, gap, 0);
        self.b.exit_if(aligned, skip.clone());
        let count = self.elements_in(gap, place, skip);
        let stop = self.advanced(start, count, step);
        self.scalar_steps(this.source, Trips { stop, count, ..this.trips }, 1);
        self.jump_to(&peeled, &[stop]);
        self.start_join(&peeled)[0]
    }
}
