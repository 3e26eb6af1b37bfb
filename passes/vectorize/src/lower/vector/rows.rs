//! Short rows, in which the way through the stages would take longer than the work.
//!
//! A row of one to two groups is one group from each end, as in `memcpy`. The length of the rows is
//! tested once, and the loop over them has a copy for each width of group.

use stripmine_analysis::Effects;
use stripmine_analysis::access::block_weight;
use stripmine_ir::BinOp;
use stripmine_ir::loops::walk::has_loops;
use stripmine_ir::loops::{Expr, For, Stmt};

use crate::lower::Lowerer;
use crate::lower::loops::Trips;
use crate::plan::VectorPlan;

/// A row with more operations hides the tests on the way through the stages.
const LIGHT_ROW: usize = 6;
/// The most operations beside the row, which are copied too.
const LIGHT_SURROUNDINGS: usize = 12;

impl<'a> Lowerer<'a> {
    /// Runs the innermost open loop if it is over short rows, and otherwise does nothing.
    pub(in crate::lower) fn loop_over_short_rows(&mut self, rows: &For, trips: Trips) {
        let Some((row, plan)) = self.light_row(rows) else { return };
        let after = self.exits.last().expect("the loop is open").on_break.clone();
        let [start, end, step] = [&row.start, &row.end, &row.step].map(|bound| self.uniform(bound));
        let (count, zero) = (self.trips(row, start, end, step).count, self.b.int(0));
        let is_empty = self.is_empty(row, start, end);
        let count = self.b.select(is_empty, zero, count);
        let widths = [2 * plan.lanes, plan.lanes, plan.lanes / 2];
        for lanes in widths.into_iter().filter(|&it| 2 <= it && it < plan.lanes * plan.unroll) {
            let spare = self.b.binary_with(BinOp::Sub, count, lanes + 1);
            let (fits, other) = (self.is_below(spare, lanes), self.b.new_block(&[]));
            let (misfits, before) = (self.not(fits), self.shapes(&after.vars));
            self.b.exit_if(misfits, other);
            self.row_lanes = Some(lanes);
            self.scalar_steps(rows, trips, 1);
            self.row_lanes = None;
            self.jump_to(&after, &[]);
            self.b.start(other);
            self.set_shapes(&after.vars, &before);
        }
    }

    /// The one loop inside `rows`, if it is light and has the same length each time.
    fn light_row<'l>(&self, rows: &'l For) -> Option<(&'l For, &'a VectorPlan)> {
        let position = rows.body.iter().position(Stmt::is_loop).filter(|_| !self.is_trial)?;
        let row = rows.body[position].as_for()?;
        let plan = self.job.plans.vector.get(&row.label)?;
        let body = &plan.body;
        let starts_at_once =
            body.prelude.is_empty() && body.entry_tests.is_empty() && !body.narrow_counter;
        let is_light = |block: &[Stmt], most| !has_loops(block) && block_weight(block) <= most;
        let suits = plan.aligned.is_some()
            && plan.overlaps_head()
            && starts_at_once
            && is_light(&body.stmts, LIGHT_ROW)
            && is_light(&rows.body[..position], LIGHT_SURROUNDINGS)
            && is_light(&rows.body[position + 1..], LIGHT_SURROUNDINGS);
        let effects = suits.then(|| Effects::of(self.kernel, &rows.body))?;
        let is_fixed = |bound: &Expr| {
            effects.is_invariant(bound)
                && !(bound.reads_var(rows.var) || bound.reads_memory() || bound.can_fail())
        };
        (is_fixed(&row.start) && is_fixed(&row.end)).then_some((row, plan))
    }
}
