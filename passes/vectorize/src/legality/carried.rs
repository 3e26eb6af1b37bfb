//! Finds a way to carry each variable that outlives an iteration, or says why there is none.

use stripmine_analysis::recurrence::{self, Form};
use stripmine_analysis::{access, endless};
use stripmine_ir::loops::edit::rewrite;
use stripmine_ir::loops::{ExprKind, Place, StmtKind, VarId, walk, walk_exprs_mut};
use stripmine_ir::{BinOp, Scalar};

use super::describe::noun;
use super::slice::Vars;
use super::syntax::forget_proofs;
use super::{Legality, slice, survival};
use crate::plan::{Carried, Refusal, Scan, ScanStep};

/// More variables than this would not stay in registers, and take quadratic time to analyse.
const MOST_CARRIED: usize = 64;

impl Legality<'_> {
    pub fn carry_variables(&mut self) -> Result<(), Refusal> {
        if self.live_out.len() > MOST_CARRIED {
            return Err(Refusal::new(format!(
                "it carries more than {MOST_CARRIED} variables between iterations"
            )));
        }
        self.live_out.clone().into_iter().for_each(|var| self.respell_extremes(var));
        // What the other ways of carrying assign is as visible as the variables themselves.
        let mut visible = self.live_out.clone();
        visible.extend(self.body.carried.iter().flat_map(Carried::vars));
        let analyze = |&var: &VarId| {
            (var, recurrence::analyze(self.kernel, &self.body.stmts, var, &visible, false))
        };
        let recurrences: Vec<_> = self.live_out.iter().map(analyze).collect();
        let mut scans = Vec::new();
        for (var, recurrence) in recurrences {
            let is_float = self.kernel.vars[var].ty.is_float();
            let carried = match (recurrence.form, recurrence.observed) {
                (Form::Other, _) if self.kernel.vars[var].ty != Scalar::Bool => {
                    return Err(self.refuse_recurrence(var, &visible));
                }
                (Form::Free, false) => Carried::Last { var },
                (Form::Fold { op: Some(op @ (BinOp::Min | BinOp::Max)), resets: false }, false)
                    if is_float =>
                {
                    match self.body.written.is_empty() {
                        true => Carried::Extremum { var, op },
                        false => Carried::Selection(self.select_extremum(var, op)),
                    }
                }
                (Form::Fold { op: Some(op), resets: false }, false) => {
                    Carried::Reduction { var, op }
                }
                (Form::Fold { op: None, .. }, false) if recurrence.only_overwritten => {
                    Carried::Selection(self.select_last(var))
                }
                (form, _) => {
                    scans.push((var, form));
                    continue;
                }
            };
            self.body.carried.push(carried);
        }
        self.order_look_aheads(scans)
    }

    /// Adds the scans, so that each look ahead comes after those whose results it reads.
    fn order_look_aheads(&mut self, scans: Vec<(VarId, Form)>) -> Result<(), Refusal> {
        let mut pending: Vec<(Carried, Vars)> = Vec::new();
        for mut carried in std::mem::take(&mut self.body.carried) {
            match &mut carried {
                Carried::Cursor(cursor) if !cursor.reads.is_empty() => {
                    let mut slice = slice::of_var(&self.body.stmts, cursor.advance);
                    slice.inputs.remove(&cursor.advance);
                    cursor.slice = slice.stmts;
                    pending.push((carried, slice.inputs));
                }
                _ => self.body.carried.push(carried),
            }
        }
        for (var, form) in scans {
            let mut slice = slice::of_var(&self.body.stmts, var);
            slice.inputs.remove(&var);
            let mut survival =
                |linear| survival::add_survival(self.kernel, &mut slice.stmts, var, linear);
            let step = match form {
                Form::Free => ScanStep::Replace,
                Form::Fold { op: Some(op), resets: false } => ScanStep::Fold(op),
                Form::Fold { op, .. } => ScanStep::Segmented { op, keeps: survival(false) },
                Form::Linear => ScanStep::Linear { factor: survival(true) },
                Form::Other => {
                    match survival::try_both_values(self.kernel, &mut slice.stmts, var) {
                        Some(keeps) => ScanStep::Segmented { op: Some(BinOp::Xor), keeps },
                        None => return Err(self.refuse_recurrence(var, &self.live_out)),
                    }
                }
            };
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
        // The window that `promote` makes of an array has elements which the source never names.
        let name = |var: VarId| match self.kernel.vars[var].name.split_once('[') {
            Some((array, _)) => format!("earlier elements of `{array}`"),
            None => format!("`{}`", self.kernel.vars[var].name),
        };
        let mut names: Vec<String> = vars.map(name).collect();
        names.dedup();
        Refusal::new(format!(
            "each iteration needs {}, which the iterations before it compute",
            names.join(" and ")
        ))
    }

    fn refuse_recurrence(&self, var: VarId, visible: &Vars) -> Refusal {
        let name = &self.kernel.vars[var].name;
        let what = match recurrence::analyze(self.kernel, &self.body.stmts, var, visible, true).form
        {
            Form::Other => {
                return Refusal::new(format!(
                    "each iteration computes `{name}` from the value that the one before it left, \
                     by a recurrence that has no parallel form"
                ));
            }
            Form::Fold { op: Some(op), .. } => noun(op),
            _ => "recurrence",
        };
        Refusal::new(format!(
            "`{name}` carries a floating-point {what}, \
             and computing it in another order would change its rounding"
        ))
        .with_help(format!("add `@fast` to let this {what} be reordered"))
    }
}
