//! Finds a way to carry each variable that outlives an iteration, or says why there is none.

use stripmine_analysis::recurrence::{Kind, Recurrence};
use stripmine_analysis::values::{Aliasing, Def, Evaluation, Iteration};
use stripmine_analysis::{Effects, access, endless};
use stripmine_ir::loops::edit::rewrite;
use stripmine_ir::loops::{Block, Expr, ExprKind, Place, StmtKind, VarId, walk, walk_exprs_mut};
use stripmine_ir::{BinOp, CmpOp, Scalar};

use super::materialize::{Materializer, localize};
use super::slice::Vars;
use super::syntax::{assign, declare, forget_proofs, named, to_bits};
use super::{Legality, slice};
use crate::plan::{Carried, Refusal, Scan, ScanStep, noun};

/// More variables than this would not stay in registers, and take quadratic time to analyse.
const MOST_CARRIED: usize = 64;

impl Legality<'_> {
    pub fn carry_variables(&mut self) -> Result<(), Refusal> {
        if self.live_out.len() > MOST_CARRIED {
            return Err(Refusal::new(format!(
                "it carries more than {MOST_CARRIED} variables between iterations"
            )));
        }
        if self.live_out.is_empty() {
            return self.order_look_aheads(Vec::new());
        }
        let stmts = std::mem::take(&mut self.body.stmts);
        let mut iteration = self.iteration(&stmts, Aliasing::Possible);
        let mut materializer = Materializer::new(&stmts);
        self.live_out.retain(|var| iteration.next.contains_key(var));
        for key in self.live_out.clone() {
            self.carry_selection(&mut iteration, &mut materializer, key);
        }
        let mut scans = Vec::new();
        for var in self.live_out.clone() {
            let recurrence = iteration.recurrence(var);
            let is_reordered =
                !recurrence.is_ordered || self.test_exact_sum(&iteration, var).is_some();
            if recurrence.kind == Kind::Other || !is_reordered {
                return Err(self.refuse_recurrence(var, recurrence.kind));
            }
            self.restate(&mut iteration, &mut materializer, var, recurrence);
            if self.carry_in_lanes(&mut iteration, &mut materializer, var, recurrence).is_none() {
                let step = self.scan_step(&mut iteration, &mut materializer, var, recurrence);
                scans.push((var, step, recurrence));
            }
        }
        self.body.stmts = materializer.finish(self.kernel, &mut self.body.unmerged);
        self.settle_carried();
        self.order_look_aheads(scans)
    }

    /// Plans `key` together with the variables that it selects, unless it is just a reduction.
    fn carry_selection(
        &mut self,
        iteration: &mut Iteration,
        materializer: &mut Materializer,
        key: VarId,
    ) -> Option<()> {
        let found = iteration.selection(key)?;
        let vars = found.payload.iter().map(|it| it.0).chain([key]).collect::<Vars>();
        let is_reduction = vars.len() == 1 && found.extremum.is_exact(self.kernel.vars[key].ty);
        (!is_reduction && vars.is_subset(&self.live_out)).then_some(())?;
        let selection = self.select_best(iteration, materializer, &found)?;
        self.body.carried.push(Carried::Selection(selection));
        self.live_out = &self.live_out - &vars;
        Some(())
    }

    /// Assigns `var` its next value again, where the source takes a longer way to it. The first
    /// assignments are then dead.
    fn restate(
        &mut self,
        iteration: &mut Iteration,
        materializer: &mut Materializer,
        var: VarId,
        recurrence: Recurrence,
    ) -> Option<()> {
        let (header, ty) = (iteration.header(var), self.kernel.vars[var].ty);
        let values = &iteration.values;
        let tests_it = |it: &Evaluation| matches!(*values.def(it.value), Def::Compare(_, sides) if sides.iter().any(|&side| values.before_widening(side) == header));
        let is_tested = iteration.evaluations.iter().any(tests_it);
        let is_at_hand = recurrence.kind == Kind::Free
            && materializer.is_certain(iteration, iteration.next[&var]);
        (is_tested || (is_at_hand && recurrence.is_observed)).then_some(())?;
        let next = match recurrence.kind {
            Kind::Free => iteration.next[&var],
            _ => {
                let extremum = iteration.extremum(var).filter(|it| it.is_exact(ty))?;
                let values = &mut iteration.values;
                let best =
                    values.make(Def::Binary(extremum.op, [header, extremum.candidate], false), ty);
                values.select(extremum.guard, best, header)
            }
        };
        let next = materializer.expr(self.kernel, iteration, next)?;
        materializer.last.push(assign(var, next));
        Some(())
    }

    /// Lets each lane keep `var` for its own iterations, if no iteration needs to know the true one.
    fn carry_in_lanes(
        &mut self,
        iteration: &mut Iteration,
        materializer: &mut Materializer,
        var: VarId,
        recurrence: Recurrence,
    ) -> Option<()> {
        let is_float = self.kernel.vars[var].ty.is_float();
        let carried = match recurrence.kind {
            _ if recurrence.is_observed || recurrence.is_inexact => return None,
            Kind::Free => Carried::Last { var },
            Kind::Fold { op: Some(op @ (BinOp::Min | BinOp::Max)), resets: false } if is_float => {
                Carried::Extremum { var, op }
            }
            Kind::Fold { op: Some(op), resets: false } => Carried::Reduction { var, op },
            Kind::Fold { op: None, .. } => {
                Carried::Selection(self.select_last(iteration, materializer, var)?)
            }
            _ => return None,
        };
        self.body.carried.push(carried);
        Some(())
    }

    fn scan_step(
        &mut self,
        iteration: &mut Iteration,
        materializer: &mut Materializer,
        var: VarId,
        recurrence: Recurrence,
    ) -> Option<ScanStep> {
        let mut name = |value, iteration: &mut Iteration| {
            let value = materializer.expr(self.kernel, iteration, value)?;
            let var = self.kernel.new_var("survives", value.ty, false, value.span);
            materializer.last.push(declare(var, value));
            Some(var)
        };
        let step = match recurrence.kind {
            Kind::Free => ScanStep::Replace,
            Kind::Fold { op: Some(op), resets: false } => ScanStep::Fold(op),
            Kind::Fold { op, .. } => {
                ScanStep::Segmented { op, keeps: name(iteration.keeps(var)?, iteration)? }
            }
            Kind::Linear => ScanStep::Linear { factor: name(iteration.factor(var)?, iteration)? },
            Kind::Clamped(_) if self.has_inner_loops => return None,
            Kind::Clamped(op) => {
                let [offset, bound] = iteration.clamp_terms(var, op)?;
                ScanStep::Clamped {
                    op,
                    offset: name(offset, iteration)?,
                    bound: name(bound, iteration)?,
                }
            }
            Kind::Other => return None,
        };
        if let ScanStep::Clamped { op, offset, bound } = step {
            let (header, ty) = (iteration.header(var), self.kernel.vars[offset].ty);
            let before = materializer.expr(self.kernel, iteration, header)?.cast(ty);
            let moved = Expr::binary(BinOp::Add, before, self.kernel.read(offset));
            let scanned = Expr::binary(op, moved, self.kernel.read(bound));
            let differs = Expr::compare(CmpOp::Ne, scanned, self.kernel.read(var).cast(ty));
            materializer.last.push(self.exit_if(differs));
            self.body.resumes = true;
        }
        if let Kind::Fold { op: Some(op), .. } = recurrence.kind
            && recurrence.is_inexact
        {
            // The scan takes it for a `min` or a `max`, and scalar code the iterations in which it is not.
            (!self.has_inner_loops).then_some(())?;
            let header = iteration.header(var);
            let (before, after) =
                (materializer.expr(self.kernel, iteration, header)?, self.kernel.read(var));
            let scanned = Expr::binary(op, before, after.clone());
            let mut differs = Expr::compare(CmpOp::Ne, to_bits(scanned), to_bits(after));
            if let ScanStep::Segmented { keeps, .. } = step {
                differs = self.kernel.read(keeps).and(differs);
            }
            materializer.last.push(self.exit_if(differs));
            self.body.resumes = true;
        }
        Some(step)
    }

    /// Takes out of the lanes what is cheaper to find afterwards, and gives stamps to what needs them.
    fn settle_carried(&mut self) {
        let mut all = std::mem::take(&mut self.body.carried);
        // A count that only moves a cursor is known from that.
        let mut counts: Vars = (all.iter())
            .filter_map(
                |it| if let Carried::Reduction { var, .. } = *it { Some(var) } else { None },
            )
            .collect();
        for carried in &mut all {
            if let Carried::Cursor(cursor) = carried {
                cursor.follower.take_if(|(var, _)| !counts.remove(var));
            }
        }
        for carried in all {
            let carried = match carried {
                Carried::Reduction { var, .. } if !counts.contains(&var) => {
                    localize(self.kernel, &mut self.body.stmts, var);
                    continue;
                }
                Carried::Extremum { var, op } if !self.body.written.is_empty() => {
                    Carried::Selection(self.select_extremum(var, op))
                }
                Carried::Selection(selection) => {
                    for &(var, _) in &selection.replayed {
                        localize(self.kernel, &mut self.body.stmts, var);
                    }
                    Carried::Selection(selection)
                }
                other => other,
            };
            self.body.carried.push(carried);
        }
    }

    /// Adds the scans, so that each look ahead comes after those whose results it reads.
    fn order_look_aheads(
        &mut self,
        scans: Vec<(VarId, Option<ScanStep>, Recurrence)>,
    ) -> Result<(), Refusal> {
        let mut pending: Vec<(Carried, Vars)> = Vec::new();
        for mut carried in std::mem::take(&mut self.body.carried) {
            match &mut carried {
                Carried::Cursor(cursor) if !cursor.reads.is_empty() => {
                    let mut slice = slice::of_vars(&self.body.stmts, [cursor.advance]);
                    slice.inputs.remove(&cursor.advance);
                    cursor.slice = slice.stmts;
                    pending.push((carried, slice.inputs));
                }
                _ => self.body.carried.push(carried),
            }
        }
        for (var, step, recurrence) in scans {
            let needed = match step {
                Some(ScanStep::Segmented { keeps: it, .. } | ScanStep::Linear { factor: it }) => {
                    vec![it, var]
                }
                Some(ScanStep::Clamped { offset, bound, .. }) => vec![offset, bound],
                _ => vec![var],
            };
            let mut slice = slice::of_vars(&self.body.stmts, needed);
            let reads_itself = slice.inputs.remove(&var);
            if matches!(recurrence.kind, Kind::Clamped(_)) {
                let step = step.filter(|_| !reads_itself);
                let step = step.ok_or_else(|| self.refuse_recurrence(var, Kind::Other))?;
                pending.push((Carried::Scan(Scan { var, slice: slice.stmts, step }), slice.inputs));
                continue;
            }
            // The slice runs on a neutral value, which must not lead it to a fault.
            let alone = (recurrence.steers_faults || self.has_exits)
                .then(|| self.iteration(&slice.stmts, Aliasing::Possible).recurrence(var));
            let step = match alone.filter(|_| self.has_exits) {
                Some(alone) => self.step_without_exits(var, step, recurrence.kind, alone),
                None => step,
            };
            let step = step
                .or_else(|| self.try_both_values(&mut slice.stmts, var))
                .filter(|_| alone.is_none_or(|it| !it.steers_faults));
            let step = step.ok_or_else(|| self.refuse_recurrence(var, Kind::Other))?;
            pending.push((Carried::Scan(Scan { var, slice: slice.stmts, step }), slice.inputs));
        }
        while !pending.is_empty() {
            let unknown: Vars = pending.iter().flat_map(|(carried, _)| carried.vars()).collect();
            let Some(ready) = pending.iter().position(|(_, inputs)| inputs.is_disjoint(&unknown))
            else {
                return Err(self.refuse_cycle(pending.iter().map(|(it, _)| it.vars()[0])));
            };
            self.body.carried.push(pending.remove(ready).0);
        }
        Ok(())
    }

    /// The step for a slice whose recurrence is `alone`. `step` and `kind` were found for the whole body,
    /// where a test of `var` may be decided because one of its arms leaves the loop. In the slice, a
    /// neutral value could take that arm.
    fn step_without_exits(
        &self,
        var: VarId,
        step: Option<ScanStep>,
        kind: Kind,
        alone: Recurrence,
    ) -> Option<ScanStep> {
        let is_flag = self.kernel.vars[var].ty == Scalar::Bool;
        match alone.kind {
            Kind::Other => None,
            // Only these folds can be spelled as tests.
            Kind::Fold { op: Some(op), resets }
                if is_flag || matches!(op, BinOp::Min | BinOp::Max) =>
            {
                match resets || alone.is_inexact {
                    true => step.filter(|_| !is_flag && alone.kind == kind),
                    false => Some(ScanStep::Fold(op)),
                }
            }
            _ => step,
        }
    }

    /// Makes `slice` run for both values of the flag `var`. Whatever it does to a flag, the result is
    /// that for `false`, flipped by the flag if the two differ.
    fn try_both_values(&mut self, slice: &mut Block, var: VarId) -> Option<ScanStep> {
        let (effects, kernel) = (Effects::of(self.kernel, slice), &mut *self.kernel);
        let is_alone = effects.outer_vars_assigned().all(|it| it == var);
        (kernel.vars[var].ty == Scalar::Bool
            && is_alone
            && !effects.may_fail
            && !effects.has_loops)
            .then_some(())?;
        let mut both = vec![assign(var, Expr::constant(true))];
        both.extend_from_slice(slice);
        let from_true = named(kernel, &mut both, kernel.read(var));
        both.push(assign(var, Expr::constant(false)));
        both.append(slice);
        let differs =
            named(kernel, &mut both, Expr::binary(BinOp::Xor, from_true, kernel.read(var)));
        *slice = both;
        Some(ScanStep::Segmented { op: Some(BinOp::Xor), keeps: differs.as_var()? })
    }

    /// Moves the exits from the body to a look ahead. Their tests stay, and are dead code.
    pub fn extract_exits(&mut self) {
        self.body.exit = Some(slice::of_exits(&self.body.stmts)).filter(|exit| !exit.is_empty());
        rewrite(&mut self.body.stmts, &mut |stmt, block| {
            block.extend((!matches!(stmt.kind, StmtKind::Break(_))).then_some(stmt))
        });
        let note = match self.body.exit {
            _ if self.body.resumes => {
                "the lanes carry on after scalar code has run an iteration that they cannot"
            }
            Some(_) if self.has_exits => {
                "each step first looks for a lane that would leave the loop, \
                 and leaves that one to scalar code"
            }
            Some(_) => "scalar code takes over at the first step that the lanes cannot run",
            None => return,
        };
        self.body.notes.push(note.into());
    }

    /// A look ahead also runs iterations after an exit, which the source never would.
    pub fn guard_look_aheads(&mut self) -> Result<(), Refusal> {
        let may_stick =
            self.body.look_aheads().any(|slice| endless::may_never_end(self.kernel, slice));
        if may_stick && (self.body.exit.is_some() || self.effects.may_fail) {
            return Err(Refusal::new(
                "the lanes would run an inner loop ahead of their turn, \
                 which might not end in a lane past an exit or an error",
            ));
        }
        self.check_unsized_arrays()?;
        if self.body.exit.is_none() {
            return Ok(());
        }
        // A proof of bounds may have relied on the exits that these precede, or on what an event does.
        let past_events = self.body.exit.as_mut().filter(|_| self.body.has_events);
        for slice in self.body.carried.iter_mut().filter_map(Carried::slice_mut).chain(past_events)
        {
            walk_exprs_mut(slice, &mut |expr| {
                if let ExprKind::Load(place) = &mut expr.kind
                    && !self.body.speculable.contains(&**place)
                {
                    forget_proofs(place);
                }
            });
        }
        Ok(())
    }

    /// Of such an array, only what the source reads is known to exist.
    fn check_unsized_arrays(&self) -> Result<(), Refusal> {
        let mut ahead: Vec<&Place> =
            self.body.cursors().flat_map(|it| &it.reads).map(|it| &it.0).collect();
        for slice in self.body.look_aheads().filter(|_| self.body.exit.is_some()) {
            walk::walk_places(slice, &mut |place, _| {
                let is_certain =
                    !self.has_exits && access::certain_access(&self.source.body, place).is_some();
                ahead.extend((!is_certain).then_some(place));
            });
        }
        match ahead.into_iter().find(|place| !self.kernel.is_sized(place.array)) {
            Some(place) => Err(Refusal::new(format!(
                "the lanes would read ahead in `{}`, whose length is not known",
                self.kernel.arrays[place.array].name
            ))),
            None => Ok(()),
        }
    }

    fn refuse_cycle(&self, vars: impl Iterator<Item = VarId>) -> Refusal {
        let name = |var: VarId| match self.kernel.vars[var].element_of {
            Some(array) => format!("earlier elements of `{}`", self.kernel.arrays[array].name),
            None => format!("`{}`", self.kernel.vars[var].name),
        };
        let mut names: Vec<String> = vars.map(name).collect();
        names.dedup();
        Refusal::new(format!(
            "each iteration needs {}, which the iterations before it compute",
            names.join(" and ")
        ))
    }

    fn refuse_recurrence(&self, var: VarId, kind: Kind) -> Refusal {
        let name = &self.kernel.vars[var].name;
        let what = match kind {
            Kind::Other => {
                return Refusal::new(format!(
                    "each iteration computes `{name}` from the value that the one before it left, \
                     by a recurrence that has no parallel form"
                ));
            }
            Kind::Fold { op: Some(op), .. } => noun(op),
            _ => "recurrence",
        };
        Refusal::new(format!(
            "`{name}` carries a floating-point {what}, \
             and computing it in another order would change its rounding"
        ))
        .with_help(format!("add `@fast` to let this {what} be reordered"))
    }
}
