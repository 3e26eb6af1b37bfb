//! The inside of a stage: the loop over its groups.

use stripmine_ir::vector::{Type, Val};
use stripmine_ir::{BinOp, CmpOp};

use super::stages::{Progress, Stage, VectorLoop};
use super::{Group, StageKind};
use crate::lower::loops::Trips;
use crate::lower::{Lowerer, Rounds, Shape};
use crate::plan::LaneBody;

impl<'a> Lowerer<'a> {
    /// Runs a stage, in chunks if its stamps or buffers cannot last for any number of iterations.
    pub(super) fn chunks(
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
            StageKind::Single | StageKind::Deferred => self.b.int(stage.lanes.into()),
            StageKind::Masked => remaining,
        };
        let most = self.range(count).1;
        let limit = self.chunk_limit(this.body).filter(|&limit| most > limit.into());
        let limit = limit.filter(|_| stage.kind == StageKind::Repeated);
        let Some(limit) = limit.map(|limit| limit.max(stage.lanes)) else {
            return self.chunk(this, stage, from, count).0;
        };
        let stop = self.advanced(from.counter, count, this.trips.step);
        let (header, values) = self.start_loop(this.vars.to_vec(), &from.values(), Rounds::ONCE);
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
        self.set_counter(this.source.var, from.counter);
        let mut states = self.open_carried(this.body, stage.lanes, &from.accumulators);
        let mut counter = from.counter;
        let mut header = None;
        if stage.kind == StageKind::Repeated {
            let rounds = self.rounds(this.trips.count, stage.lanes);
            let (join, values) = self.start_loop(Vec::new(), &states.values(counter), rounds);
            (header, counter) = (Some(join), states.set_values(&values));
            self.assume_stride(counter, from.counter, stride);
            self.note_bounds(this.source, this.trips, counter, stage.lanes);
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
                self.close_loop(self.test_for_more(this.trips), counter, stop, back);
                counter
            }
            None => stop,
        };
        let mut values = next.values(counter);
        if self.b.is_targeted(closing.block) {
            self.jump_to(&closing, &values);
            values = self.start_join(&closing);
            self.assume_stride(values[0], from.counter, stride);
        }
        let reached = states.set_values(&values);
        let counter = if this.body.exit.is_some() { reached } else { stop };
        let accumulators = self.close_carried(this, &states, from.counter, &from.accumulators);
        (Progress { counter, accumulators }, stop)
    }

    pub(super) fn enter_group(
        &mut self,
        this: VectorLoop<'a, '_>,
        stage: Stage<'a>,
        counter: Val,
        count: Val,
    ) {
        let Stage { lanes, kind, aligned, streams } = stage;
        self.emitted.groups += usize::from(self.b.is_reachable());
        let mask =
            (kind == StageKind::Masked).then(|| self.first_lanes(count, lanes, this.body.widths.0));
        let aligned = aligned.map(|place| (place, self.alignment(this.plan, place)));
        let (body, bail) = (this.body, None);
        let (waiting, deferred, delays, transposed) = Default::default();
        self.group = Some(Group {
            body,
            lanes,
            mask,
            bail,
            kind,
            aligned,
            streams,
            depth: self.b.loop_depth(),
            waiting,
            deferred,
            delays,
            transposed,
        });
        // Other code may share any other value, and the range holds only inside the loop.
        let counter = if kind == StageKind::Repeated { counter } else { self.own_copy(counter) };
        self.assume_range(counter, this.trips.range);
        let offsets = (0..lanes).map(|lane| i64::from(self.iteration_in(body, lane)) * this.step);
        let shape = Shape::spread(counter, offsets);
        self.vars.insert(this.source.var, shape);
    }

    /// Which iteration of its group a lane runs. Pairs are cheapest to separate if no element has to
    /// leave its 128-bit block, which with eight lanes gives the order 0 1 4 5 2 3 6 7.
    fn iteration_in(&self, body: &LaneBody, lane: u32) -> u32 {
        let Some(ty) = body.pairs.filter(|&ty| self.lanes() >= self.register_lanes(ty)) else {
            return lane;
        };
        let (register, run) = (self.register_lanes(ty), 8 / ty.bytes());
        let (index, within) = (lane % register / run, lane % run);
        lane / register * register + index % 2 * (register / 2) + index / 2 * run + within
    }

    /// A new name for `counter`, as the parameter of a new block.
    fn own_copy(&mut self, counter: Val) -> Val {
        if self.b.as_const(counter).is_some() {
            return counter;
        }
        let join = self.new_join(Vec::new(), &[Type::I64]);
        self.jump_to(&join, &[counter]);
        let copy = self.start_join(&join)[0];
        self.assume_stride(copy, counter, 0);
        copy
    }
}
