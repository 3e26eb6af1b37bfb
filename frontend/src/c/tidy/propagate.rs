//! Replaces the translation's own variables by their values.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::loops::{Block, Expr, ExprKind, Stmt, StmtKind, VarId, walk_stmts};

use super::{Role, Tidy};
use crate::c::build;

/// Only the latest few assignments are remembered, so that a long block takes linear time.
const MOST_VALUES: usize = 32;
const LARGEST_VALUE: usize = 24;

/// What holds at one point.
#[derive(Clone, Default)]
struct Known {
    /// The variables that have one value throughout.
    constants: Rc<FxHashMap<VarId, Expr>>,
    /// No value reads memory or can fail.
    values: Vec<(VarId, Rc<Expr>)>,
}

impl Known {
    fn substitute(&self, expr: &mut Expr) {
        build::rewrite(expr, &mut |part| {
            let var = part.as_var()?;
            let recent = self.values.iter().find(|(known, _)| *known == var);
            recent.map(|(_, value)| &**value).or(self.constants.get(&var)).cloned()
        });
    }

    fn forget(&mut self, is_assigned: impl Fn(VarId) -> bool) {
        let is_stale =
            |value: &Expr| value.any(&mut |part| part.as_var().is_some_and(&is_assigned));
        self.values.retain(|(var, value)| !is_assigned(*var) && !is_stale(value));
    }
}

impl Tidy<'_> {
    pub(super) fn propagate(&mut self, body: &mut Block) {
        let counts = assignments(body);
        let mut constants = FxHashMap::default();
        for stmt in body.iter() {
            let StmtKind::Assign(var, value) = &stmt.kind else { continue };
            let is_own_input = |input: VarId| {
                !self.roles.contains_key(&input)
                    && self.kernel.vars[input].name == self.kernel.vars[*var].name
            };
            let is_plain = self.roles[var] != Role::User && value.as_const().is_some();
            if counts[var] == 1 && (is_plain || value.as_var().is_some_and(is_own_input)) {
                constants.insert(*var, value.clone());
            }
        }
        self.propagate_in(body, Known { constants: Rc::new(constants), values: Vec::new() });
    }

    fn propagate_in(&mut self, block: &mut Block, mut known: Known) {
        for mut stmt in std::mem::take(block) {
            let assigned: FxHashSet<VarId> =
                assignments(std::slice::from_ref(&stmt)).into_keys().collect();
            let mut after = known.clone();
            after.forget(|var| assigned.contains(&var));
            let in_header = if matches!(stmt.kind, StmtKind::While(_)) { &after } else { &known };
            stmt.for_each_expr_mut(|expr| in_header.substitute(expr));

            let inside = if stmt.is_loop() { after.clone() } else { known.clone() };
            match &stmt.kind {
                StmtKind::Assign(var, value) => self.remember(&mut after, *var, value),
                StmtKind::Alloc { array, .. } => {
                    for extent in &mut self.kernel.arrays[*array].shape {
                        let mut value = extent.clone();
                        known.substitute(&mut value);
                        // An extent may not read what can change.
                        if !value.any(&mut |part| {
                            part.as_var().is_some_and(|var| self.roles.contains_key(&var))
                        }) {
                            *extent = value;
                        }
                    }
                }
                _ => {}
            }
            stmt.blocks_mut().for_each(|inner| self.propagate_in(inner, inside.clone()));
            block.push(stmt);
            known = after;
        }
    }

    fn remember(&self, known: &mut Known, var: VarId, value: &Expr) {
        let size = build::size(value);
        let is_trivial = size == 1
            || (size == 2 && matches!(value.kind, ExprKind::Cast(_)) && value.ty.is_integer());
        let replaces = match self.roles[&var] {
            Role::Position => true,
            Role::Copy => is_trivial,
            Role::User | Role::Library => false,
        };
        let is_movable = size <= LARGEST_VALUE && !value.reads_memory() && !value.can_fail();
        if replaces && is_movable && !value.reads_var(var) {
            known.values.drain(..known.values.len().saturating_sub(MOST_VALUES));
            known.values.push((var, Rc::new(value.clone())));
        }
    }
}

/// How many statements assign each variable.
fn assignments(block: &[Stmt]) -> FxHashMap<VarId, usize> {
    let mut counts = FxHashMap::default();
    walk_stmts(block, &mut |stmt| {
        if let StmtKind::Assign(var, _) = stmt.kind {
            *counts.entry(var).or_default() += 1;
        }
    });
    counts
}
