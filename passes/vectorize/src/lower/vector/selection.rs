//! Selecting reductions: float minima, argmax, the last match.
//!
//! Each lane runs the source's own comparisons on its own iterations, so NaN and signed zeros behave
//! as written, and *stamps* its candidate with when it was found. Among the lanes whose keys tie for
//! the best, the earliest or the latest stamp wins, as it would have in the scalar loop.

use stripmine_ir::loops::VarId;
use stripmine_ir::vector::{Address, Type, Val};
use stripmine_ir::{BinOp, CmpOp, Scalar};

use super::stages::VectorLoop;
use crate::lower::{Lowerer, Shape};
use crate::plan::Selection;

const UNSTAMPED: i128 = -1;

impl Lowerer<'_> {
    /// The stamps, then the kept variables.
    pub(super) fn open_selection(&mut self, selection: &Selection, lanes: u32) -> Vec<Val> {
        let stamps =
            self.b.integer(Type::new(self.kernel.vars[selection.stamp].ty, lanes), UNSTAMPED);
        [stamps]
            .into_iter()
            .chain(selection.kept.iter().map(|&var| self.splat_var(var, lanes)))
            .collect()
    }

    pub(super) fn close_selection(
        &mut self,
        this: VectorLoop,
        selection: &Selection,
        state: &[Val],
        first_counter: Val,
    ) {
        let (stamps, kept) = (state[0], &state[1..]);
        let replayed = selection.replayed.iter().map(|(var, _)| *var);
        let after = self.new_join(selection.kept.iter().copied().chain(replayed).collect(), &[]);
        let mut contenders = self.b.compare_with(CmpOp::Gt, stamps, UNSTAMPED);
        let any = self.b.reduce(BinOp::Or, contenders);
        let (none, unchanged) = (self.not(any), self.edge_to(&after, &[]));
        self.b.exit_if(none, unchanged);

        if let Some((key, op)) = selection.key {
            // No lane is worse than at the start, and none holds a NaN unless all do.
            let keys = kept[selection.kept.iter().position(|&var| var == key).expect("it is kept")];
            let best = self.b.reduce(op, keys);
            let best = self.b.splat(best, self.b.ty(keys).lanes);
            let ties = self.b.compare(CmpOp::Eq, keys, best);
            contenders = self.b.binary(BinOp::And, contenders, ties);
        }
        let ty = self.b.ty(stamps);
        let numbers = self.lane_numbers(ty);
        let positions = self.b.binary(BinOp::Add, stamps, numbers);
        let pick = if selection.last_tie_wins { BinOp::Max } else { BinOp::Min };
        let neutral = self.identity(pick, ty);
        let positions = self.b.select(contenders, positions, neutral);
        let winner = self.b.reduce(pick, positions);
        let winner = self.b.cast(winner, Scalar::I64);

        let lane = self.b.binary_with(BinOp::And, winner, ty.lanes - 1);
        for (&var, &candidates) in selection.kept.iter().zip(kept) {
            let value = self.lane_at(candidates, lane);
            self.vars.insert(var, Shape::Uniform(value));
        }
        let counter = self.advanced(first_counter, winner, this.trips.step);
        self.set_counter(this.source.var, counter);
        for (var, value) in &selection.replayed {
            let value = self.expr(value);
            self.vars.insert(*var, value);
        }
        self.jump_to(&after, &[]);
        self.start_join(&after);
    }

    /// A minimum or maximum without stamps. They would only matter if zeros of both signs tie for it,
    /// and then the loop, which stores nothing, starts again as scalar code.
    pub(super) fn close_extremum(&mut self, this: VectorLoop, var: VarId, op: BinOp, keys: Val) {
        let ty = self.b.ty(keys);
        let best = self.b.reduce(op, keys);
        let in_all_lanes = self.b.splat(best, ty.lanes);
        let ties = self.b.compare(CmpOp::Eq, keys, in_all_lanes);
        let [own, others] =
            [keys, in_all_lanes].map(|lanes| self.b.bitcast(lanes, ty.scalar.signed()));
        let differs = self.b.compare(CmpOp::Ne, own, others);
        let rivals = self.b.binary(BinOp::And, ties, differs);
        let has_rival = self.b.reduce(BinOp::Or, rivals);
        self.b.exit_if(has_rival, this.restart.expect("the loop has a scalar way in").clone());
        self.vars.insert(var, Shape::Uniform(best));
    }

    /// The lane of `vector` whose number is only known at run time.
    fn lane_at(&mut self, vector: Val, lane: Val) -> Val {
        let (ty, stored) = (self.b.ty(vector), self.as_stored(vector));
        let memory = Address::new(self.scratch(0, ty.bytes()));
        self.b.store(memory, stored, None);
        self.load_scalar(
            ty.scalar,
            Address { index: Some((lane, ty.scalar.bytes() as u8)), ..memory },
        )
    }
}
