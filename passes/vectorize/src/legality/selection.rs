//! Plans the loops that pick an element: an argmin, or the last match.
//!
//! Each lane runs the body as it is written on its own iterations. All that a plan adds is a *stamp*,
//! which tells in which iteration a lane found its winner.

use stripmine_analysis::recurrence::{self, Update};
use stripmine_analysis::values::{Aliasing, Def, Iteration, ValueId, Values};
use stripmine_ir::loops::{Expr, Stmt, VarId};
use stripmine_ir::{BinOp, CmpOp, Scalar};

use super::Legality;
use super::materialize::Materializer;
use super::syntax::{assign, declare, named, temporary, when};
use crate::plan::Selection;

impl Legality<'_> {
    /// Gives `if x[i] < x[at] { at = i; }` a variable for `x[at]`, which can be the key.
    pub fn name_keys(&mut self) {
        for at in self.live_out.clone() {
            let is_subscript = self.subscripts_read(at);
            if is_subscript && !self.has_exits {
                let stmts = self.body.stmts.clone();
                self.name_key(&stmts, at);
            }
        }
    }

    fn name_key(&mut self, stmts: &[Stmt], at: VarId) -> Option<()> {
        let mut iteration = self.iteration(stmts, Aliasing::Excluded);
        let header = iteration.header(at);
        let Update { condition, new } = iteration.values.as_update(iteration.next[&at], header);
        let counter =
            iteration.values.make(Def::Counter(self.source.label, self.source.var), Scalar::I64);
        let ty = self.kernel.vars[at].ty;
        let holds_counter = ty.bits() >= 32
            && (ty.is_signed() || self.facts.range(&self.kernel.read(self.source.var)).least >= 0);
        (holds_counter && new == iteration.values.make(Def::Cast(counter, ty), ty)).then_some(())?;

        // After the update, the one side of a comparison is what the other was.
        let subscript = iteration.values.make(Def::Cast(header, Scalar::I64), Scalar::I64);
        let [best, candidate] = iteration.values.parts(condition).into_iter().find_map(|part| {
            let &Def::Compare(_, [a, b]) = iteration.values.def(part) else { return None };
            [[a, b], [b, a]].into_iter().find(|&[best, candidate]| {
                iteration.values.substituted(best, &[(subscript, counter)]) == candidate
            })
        })?;
        let own = &mut |part| (part == header).then(|| self.kernel.read(at));
        let first = iteration.values.to_expr(best, own).filter(|it| !self.reads_new_var(it))?;
        iteration.is_safe_to_hoist(best).then_some(())?;

        let mut materializer = Materializer::new(stmts);
        let key = self.kernel.new_var("best", first.ty, true, first.span);
        materializer.replace(&iteration, best, &self.kernel.read(key));
        // The parts of `best` were checked when they were the candidate's.
        (!materializer.loses_faults(&iteration, &iteration.values.parts(best))).then_some(())?;
        let wins = materializer.expr(self.kernel, &mut iteration, condition)?;
        let candidate = materializer.expr(self.kernel, &mut iteration, candidate)?;
        materializer.last.push(when(wins, vec![assign(key, candidate)]));
        self.body.stmts = materializer.finish(self.kernel, &mut self.body.unmerged);
        self.body.narrow_counter |= ty != Scalar::I64;
        self.body.prelude.push(declare(key, first));
        self.live_out.insert(key);
        Some(())
    }

    /// The plan for an extremum and its payload.
    pub(super) fn select_best(
        &mut self,
        iteration: &mut Iteration,
        materializer: &mut Materializer,
        found: &recurrence::Selection,
    ) -> Option<Selection> {
        let recurrence::Selection { key, extremum, wins, .. } = *found;
        let wins = materializer.expr(self.kernel, iteration, wins)?;
        if extremum.wins_unordered {
            // A NaN displaces any value and is displaced by any, which only scalar code can follow.
            let is_nan =
                iteration.values.compare(CmpOp::Ne, extremum.candidate, extremum.candidate);
            let meets_nan = iteration.values.and(extremum.guard, is_nan);
            let meets_nan = materializer.expr(self.kernel, iteration, meets_nan)?;
            materializer.last.push(self.exit_if(meets_nan));
            let own = self.kernel.read(key);
            self.body.entry_tests.push(Expr::compare(CmpOp::Eq, own.clone(), own));
        }
        let mut selection = self.new_selection(Some((key, extremum.op)), extremum.wins_ties);
        selection.kept.push(key);
        for &(var, value) in &found.payload {
            self.add_member(&mut selection, iteration, var, value);
        }
        materializer.last.push(when(wins, vec![self.stamping(&selection)]));
        Some(selection)
    }

    /// The plan for a variable that some iterations overwrite, and that nothing in the loop needs.
    pub(super) fn select_last(
        &mut self,
        iteration: &mut Iteration,
        materializer: &mut Materializer,
        var: VarId,
    ) -> Option<Selection> {
        let keeps = iteration.keeps(var)?;
        let overwrites = iteration.values.not(keeps);
        let is_stamped = materializer.expr(self.kernel, iteration, overwrites)?;
        let mut selection = self.new_selection(None, true);
        let update = iteration.values.as_update(iteration.next[&var], iteration.header(var));
        self.add_member(&mut selection, iteration, var, update.new);
        if overwrites != Values::FALSE {
            materializer.last.push(when(is_stamped, vec![self.stamping(&selection)]));
        }
        Some(selection)
    }

    /// A float minimum or maximum. Its stamps only decide between zeros of different signs.
    pub fn select_extremum(&mut self, var: VarId, op: BinOp) -> Selection {
        let mut selection = self.new_selection(Some((var, op)), false);
        selection.kept.push(var);
        let mut stmts = Vec::new();
        let before = named(self.kernel, &mut stmts, self.kernel.read(var));
        stmts.append(&mut self.body.stmts);
        let order = if op == BinOp::Min { CmpOp::Lt } else { CmpOp::Gt };
        let improved = Expr::compare(order, self.kernel.read(var), before);
        stmts.push(when(improved, vec![self.stamping(&selection)]));
        self.body.stmts = stmts;
        selection
    }

    fn new_selection(&mut self, key: Option<(VarId, BinOp)>, last_tie_wins: bool) -> Selection {
        // Stamps as wide as the data need no conversion of its masks.
        let data = key.map_or(self.body.widths.0, |(key, _)| self.kernel.vars[key].ty);
        let position = *self.body.position.get_or_insert_with(|| {
            temporary(self.kernel, "position", Scalar::integer(data.bits().max(16), true))
        });
        let stamp = temporary(self.kernel, "stamp", self.kernel.vars[position].ty);
        Selection { key, last_tie_wins, stamp, kept: Vec::new(), replayed: Vec::new() }
    }

    fn stamping(&self, selection: &Selection) -> Stmt {
        assign(selection.stamp, self.kernel.read(self.body.position.expect("a selection made it")))
    }

    /// Adds `var`, which takes `value` in the iteration that wins.
    fn add_member(
        &self,
        selection: &mut Selection,
        iteration: &Iteration,
        var: VarId,
        value: ValueId,
    ) {
        match self.in_terms_of_counter(iteration, value) {
            Some(value) => selection.replayed.push((var, value)),
            None => selection.kept.push(var),
        }
    }
}
