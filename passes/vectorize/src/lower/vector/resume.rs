//! Goes back to the lanes after scalar code has run the iterations that they would not.
//!
//! Where that happens often, the lanes only cost time. So each attempt that does not get far doubles
//! the scalar run after it, and a loop of `n` iterations wastes at most about `log n` in a row.

use crate::plan::copies::scalar_copies;
use stripmine_ir::vector::Type;
use stripmine_ir::{BinOp, CmpOp, Span};

use super::stages::VectorLoop;
use crate::lower::control::Join;
use crate::lower::loops::Trips;
use crate::lower::{Lowerer, Rounds};
use crate::plan::WORTHWHILE_RUN;

/// Scalar runs are multiples of this, which keeps the lanes in step with the bytes of a bitmap.
const SHORTEST_RUN: u32 = 8;
/// The scalar run after the first attempt that was not worth it.
const FIRST_PAUSE: i64 = 32;

impl<'a> Lowerer<'a> {
    /// Alternates between the stages and scalar code, and leaves the last few iterations to `scalar`.
    pub(super) fn resuming_stages(
        &mut self,
        this: VectorLoop<'a, '_>,
        origin: Span,
        scalar: &Join,
    ) {
        let bypass = self.edge_to(scalar, &[this.trips.start]);
        self.exit_unless_at_least(this.trips, this.plan.fewest, bypass);
        let first_pause = self.b.int(FIRST_PAUSE);
        let (header, values) =
            self.start_loop(this.vars.to_vec(), &[this.trips.start, first_pause], Rounds::UNKNOWN);
        let (start, pause) = (values[0], values[1]);
        if this.plan.aligned.is_none() && self.b.is_reachable() {
            let stride = this.step * i64::from(this.plan.narrowest_step().min(SHORTEST_RUN));
            self.assume_stride(start, this.trips.start, stride);
        }
        self.assume_range(start, this.trips.range);
        let count = self.remaining(this, start);
        let stopped = self.new_join(this.vars.to_vec(), &[Type::I64]);
        self.stages(
            VectorLoop { trips: Trips { start, count, ..this.trips }, ..this },
            origin,
            &stopped,
        );

        let counter = self.start_join(&stopped)[0];
        let remaining = self.remaining(this, counter);
        let (nearly_done, finish) =
            (self.is_below(remaining, 2 * SHORTEST_RUN), self.edge_to(scalar, &[counter]));
        self.b.exit_if(nearly_done, finish);
        let progress = self.b.binary(BinOp::Sub, count, remaining);
        let was_short = self.b.compare_with(CmpOp::Lt, progress, WORTHWHILE_RUN);
        let one_step = self.b.int(this.plan.narrowest_step().max(SHORTEST_RUN).into());
        let run = self.b.select(was_short, pause, one_step);
        // At least one iteration remains for the next attempt.
        let most = self.b.binary_with(BinOp::Sub, remaining, 1);
        let most = self.b.binary_with(BinOp::And, most, -i64::from(SHORTEST_RUN));
        let run = self.b.binary(BinOp::Min, run, most);
        let stop = self.advanced(counter, run, this.trips.step);
        let trips = Trips { start: counter, stop, count: run, ..this.trips };
        // The copies must divide the run.
        let copies = 1 << (scalar_copies(&this.source.body) | SHORTEST_RUN).trailing_zeros();
        self.scalar_steps(this.source, trips, copies);
        let longer = self.b.binary(BinOp::Add, run, run);
        let pause = self.b.select(was_short, longer, first_pause);
        self.jump_to(&header, &[stop, pause]);
        self.b.end_loop();
    }
}
