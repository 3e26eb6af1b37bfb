//! A summary of what a block does.

use std::collections::BTreeSet;

use stripmine_ir::loops::{ArrayId, Expr, ExprKind, Kernel, Label, Place, Stmt, StmtKind, VarId};

use crate::{Affine, Term};

/// Different arrays count as disjoint here: see [`Effects::overlapping_pairs`].
#[derive(Clone, Debug, Default)]
pub struct Effects {
    pub vars_read: BTreeSet<VarId>,
    pub vars_assigned: BTreeSet<VarId>,
    /// By a `let` or a `for`.
    pub vars_declared: BTreeSet<VarId>,
    pub arrays_read: BTreeSet<ArrayId>,
    /// Stored to, or declared.
    pub arrays_written: BTreeSet<ArrayId>,
    /// The loops and blocks around this one that it may `break` out of.
    pub breaks: BTreeSet<Label>,
    /// The loops around this block that it may `continue`.
    pub continues: BTreeSet<Label>,
    pub returns: bool,
    pub may_fail: bool,
    pub has_loops: bool,
}

impl Effects {
    pub fn of(kernel: &Kernel, block: &[Stmt]) -> Effects {
        let mut effects = Effects::default();
        block.iter().for_each(|stmt| effects.add_stmt(kernel, stmt));
        effects
    }

    /// Those of one statement. For a loop they include its header and its variable.
    pub fn of_stmt(kernel: &Kernel, stmt: &Stmt) -> Effects {
        Effects::of(kernel, std::slice::from_ref(stmt))
    }

    /// Whether control may leave other than by the end.
    pub fn exits(&self) -> bool {
        self.returns || !self.breaks.is_empty() || !self.continues.is_empty()
    }

    /// The variables from outside that it assigns.
    pub fn outer_vars_assigned(&self) -> impl Iterator<Item = VarId> {
        self.vars_assigned.difference(&self.vars_declared).copied()
    }

    pub fn changes_var(&self, var: VarId) -> bool {
        self.vars_assigned.contains(&var) || self.vars_declared.contains(&var)
    }

    /// Whether `expr` has one value before the block and throughout it.
    pub fn is_invariant(&self, expr: &Expr) -> bool {
        !expr.any(&mut |part| match &part.kind {
            ExprKind::Var(var) => self.changes_var(*var),
            ExprKind::Load(place) => self.arrays_written.contains(&place.array),
            ExprKind::Relation(_, places) => {
                places.iter().any(|place| self.arrays_written.contains(&place.array))
            }
            _ => false,
        })
    }

    pub fn is_invariant_term(&self, term: &Term) -> bool {
        match term {
            Term::Var(var) => !self.changes_var(*var),
            Term::Opaque(expr) => self.is_invariant(expr),
        }
    }

    pub fn is_invariant_form(&self, form: &Affine) -> bool {
        form.terms().all(|(term, _)| self.is_invariant_term(term))
    }

    /// The pairs of different parameters that must be assumed disjoint in order to reorder this
    /// block: it writes the first, and touches the second. Gives `None` if there are more than `most`.
    pub fn overlapping_pairs(
        &self,
        kernel: &Kernel,
        most: usize,
    ) -> Option<Vec<(ArrayId, ArrayId)>> {
        let params =
            self.arrays_written.iter().filter(|&&array| kernel.arrays[array].may_be_shared());
        let pairs = params.flat_map(|&written| {
            let touched = self.arrays_read.union(&self.arrays_written);
            touched.map(move |&other| (written, other))
        });
        let repeats = |a: ArrayId, b: ArrayId| b < a && self.arrays_written.contains(&b);
        let pairs = pairs.filter(|&(a, b)| kernel.may_overlap(a, b) && !repeats(a, b));
        Some(pairs.take(most + 1).collect::<Vec<_>>()).filter(|pairs| pairs.len() <= most)
    }

    fn add_stmt(&mut self, kernel: &Kernel, stmt: &Stmt) {
        stmt.for_each_expr(|expr| self.add_expr(expr));
        stmt.blocks().flatten().for_each(|inner| self.add_stmt(kernel, inner));
        self.vars_declared.extend(stmt.declared_var());
        self.has_loops |= stmt.is_loop();
        if let Some(label) = stmt.label() {
            self.breaks.remove(&label);
            self.continues.remove(&label);
        }
        match &stmt.kind {
            StmtKind::Assign(var, _) => self.vars_assigned.extend([*var]),
            StmtKind::Store(place, _) => {
                self.arrays_written.insert(place.array);
                self.may_fail |= !place.is_in_bounds();
            }
            StmtKind::Alloc { array, .. } => {
                self.arrays_written.insert(*array);
                kernel.arrays[*array].shape.iter().for_each(|extent| self.add_expr(extent));
                self.may_fail = true;
            }
            StmtKind::For(for_loop) => self.may_fail |= for_loop.step.as_int().is_none(),
            StmtKind::Break(label) => self.breaks.extend([*label]),
            StmtKind::Continue(label) => self.continues.extend([*label]),
            StmtKind::Return(_) => self.returns = true,
            StmtKind::Require(_) => self.may_fail = true,
            StmtKind::Call(..) => {
                let shared = kernel.arrays.iter().filter(|(_, array)| array.may_be_shared());
                self.arrays_written.extend(shared.map(|(id, _)| id));
                self.may_fail = true;
            }
            StmtKind::Let(..) | StmtKind::If { .. } | StmtKind::While(_) | StmtKind::Block(..) => {}
        }
    }

    fn add_expr(&mut self, expr: &Expr) {
        self.may_fail = self.may_fail || expr.can_fail();
        expr.walk(&mut |part| match &part.kind {
            ExprKind::Var(var) => self.vars_read.extend([*var]),
            ExprKind::Load(place) => self.arrays_read.extend([place.array]),
            _ => {}
        });
    }
}

/// The loads that `stmt` itself makes whenever it runs.
pub fn certain_loads(stmt: &Stmt) -> Vec<&Place> {
    fn search<'a>(expr: &'a Expr, loads: &mut Vec<&'a Place>) {
        match &expr.kind {
            ExprKind::Select(parts) => search(&parts[0], loads),
            _ => expr.for_each_operand(|operand| search(operand, loads)),
        }
        if let ExprKind::Load(place) = &expr.kind {
            loads.push(place);
        }
    }
    let mut loads = Vec::new();
    stmt.for_each_expr(|expr| search(expr, &mut loads));
    loads
}
