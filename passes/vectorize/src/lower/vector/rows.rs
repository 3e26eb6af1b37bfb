//! Short rows, in which the way through the stages would take longer than the work.
//!
//! A row of one to two groups is one group from each end, as in `memcpy`. The length of the rows is
//! tested once, and the loop over them has a copy for each width of group. Another copy is for the rows
//! that are too short for any lanes.

use stripmine_analysis::Effects;
use stripmine_analysis::access::block_weight;
use stripmine_ir::BinOp;
use stripmine_ir::loops::walk::{has_loops, size};
use stripmine_ir::loops::{Expr, For, Stmt, Vectorize};

use crate::lower::Lowerer;
use crate::lower::loops::Trips;
use crate::plan::{SMALL_BODY, VectorPlan};

/// The most operations beside the row, which are copied too.
const LIGHT_SURROUNDINGS: usize = 12;
/// A shorter row does not repay a masked step and combining its lanes.
const FEWEST_IN_LANES: u32 = 4;

impl<'a> Lowerer<'a> {
    /// Runs the innermost open loop if it is over short rows, and otherwise does nothing.
    pub(in crate::lower) fn loop_over_short_rows(&mut self, rows: &For, trips: Trips) {
        let Some((row, plan, is_light)) = self.fixed_row(rows) else { return };
        let after = self.exits.last().expect("the loop is open").on_break.clone();
        let [start, end, step] = [&row.start, &row.end, &row.step].map(|bound| self.uniform(bound));
        let (count, zero) = (self.trips(row, start, end, step).count, self.b.int(0));
        if !is_light && self.b.as_const(count).is_some() {
            return;
        }
        let is_empty = self.is_empty(row, start, end);
        let count = self.b.select(is_empty, zero, count);
        let widths = [2 * plan.lanes, plan.lanes, plan.lanes / 2].into_iter();
        let widths = widths.filter(|&it| is_light && 2 <= it && it < plan.lanes * plan.unroll);
        let fewest = plan.fewest.max(plan.narrowest_step()).max(FEWEST_IN_LANES);
        // The lanes of each copy, and the lengths that it takes.
        let copies = widths.map(|lanes| (lanes, lanes + 1..2 * lanes + 1)).chain([(1, 1..fewest)]);
        for (lanes, lengths) in copies {
            let spare = self.b.binary_with(BinOp::Sub, count, lengths.start);
            let (fits, other) =
                (self.is_below(spare, lengths.end - lengths.start), self.b.new_block(&[]));
            let (misfits, before) = (self.not(fits), self.shapes(&after.vars));
            self.b.exit_if(misfits, other);
            self.row_lanes = Some(lanes);
            self.without_packing(|this| this.scalar_steps(rows, trips, 1));
            self.row_lanes = None;
            self.jump_to(&after, &[]);
            self.b.start(other);
            self.set_shapes(&after.vars, &before);
        }
    }

    /// The one loop inside `rows` if it has the same length each time, and whether it is light.
    fn fixed_row<'l>(&self, rows: &'l For) -> Option<(&'l For, &'a VectorPlan, bool)> {
        let position = rows.body.iter().position(Stmt::is_loop).filter(|_| !self.is_trial)?;
        let row = rows.body[position].as_for().filter(|row| row.step.as_const().is_some())?;
        let plan = self.job.plans.vector.get(&row.label)?;
        let around = [&rows.body[..position], &rows.body[position + 1..]];
        let is_alone = !around.into_iter().chain([&row.body[..]]).any(has_loops);
        let is_light = plan.suits_short_rows()
            && around.iter().all(|block| block_weight(block) <= LIGHT_SURROUNDINGS);
        let is_small = size(&rows.body) <= SMALL_BODY && row.hints.vectorize == Vectorize::Auto;
        let effects =
            (is_alone && (is_light || is_small)).then(|| Effects::of(self.kernel, &rows.body))?;
        let is_fixed = |bound: &Expr| {
            effects.is_invariant(bound)
                && !(bound.reads_var(rows.var) || bound.reads_memory() || bound.can_fail())
        };
        (is_fixed(&row.start) && is_fixed(&row.end)).then_some((row, plan, is_light))
    }
}
