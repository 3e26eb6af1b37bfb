//! Replaces the translation's own variables by their values, and recovers counted loops on the way,
//! since where a loop starts is one of the things that this knows.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::loops::{Block, Expr, ExprKind, Kernel, Stmt, StmtKind, VarId, walk_stmts};
use stripmine_ir::{BinOp, CmpOp, Scalar};

use super::{Role, Tidy};
use crate::c::build;

/// Only the latest few assignments are remembered, so that a long block takes linear time.
const MOST_VALUES: usize = 32;
const LARGEST_VALUE: usize = 24;

/// What holds at one point.
#[derive(Clone, Default)]
pub struct Known {
    /// The variables that have one value throughout.
    constants: Rc<FxHashMap<VarId, Expr>>,
    /// Each with whether it is to be replaced. No value reads memory or can fail.
    values: Vec<(VarId, Rc<Expr>, bool)>,
    /// The counters of the loops around that count up from 0 or more.
    non_negative: Vec<VarId>,
    differences: Rc<FxHashSet<VarId>>,
}

impl Known {
    /// The value of `var`, or else a read of it.
    pub fn initial(&self, kernel: &Kernel, var: VarId) -> Expr {
        let known = self.values.iter().find(|(known, ..)| *known == var);
        known.map_or(kernel.read(var), |(_, value, _)| (**value).clone())
    }

    /// Whether an unsigned `expr` may be what is left of a subtraction that went below zero.
    pub fn may_be_difference(&self, expr: &Expr) -> bool {
        is_difference(expr, &self.differences)
    }

    pub fn substitute(&self, expr: &mut Expr) {
        build::rewrite(expr, &mut |part| match &part.kind {
            ExprKind::Var(var) => {
                let recent =
                    self.values.iter().find(|&&(known, _, replaces)| known == *var && replaces);
                recent.map(|(_, value, _)| &**value).or(self.constants.get(var)).cloned()
            }
            ExprKind::Compare(CmpOp::Ge, a, b)
                if b.as_int() == Some(0) && self.is_non_negative(a) =>
            {
                Some(Expr::constant(true))
            }
            _ => None,
        });
    }

    /// Takes it that a counter plus a constant does not overflow.
    fn is_non_negative(&self, expr: &Expr) -> bool {
        match &expr.kind {
            ExprKind::Const(value) => value.ty().is_integer() && value.as_i64() >= 0,
            ExprKind::Var(var) => self.non_negative.contains(var),
            ExprKind::Cast(a) => {
                expr.ty.is_integer() && expr.ty.bits() >= 32 && self.is_non_negative(a)
            }
            ExprKind::Binary(BinOp::Add, a, b) => {
                b.as_int().is_some_and(|n| (0..1 << 16).contains(&n)) && self.is_non_negative(a)
            }
            _ => false,
        }
    }

    fn forget(&mut self, is_assigned: impl Fn(VarId) -> bool) {
        let is_stale =
            |value: &Expr| value.any(&mut |part| part.as_var().is_some_and(&is_assigned));
        self.values.retain(|(var, value, _)| !is_assigned(*var) && !is_stale(value));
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
        let mut differences = FxHashSet::default();
        walk_stmts(body, &mut |stmt| match &stmt.kind {
            StmtKind::Assign(var, value) if is_difference(value, &differences) => {
                _ = differences.insert(*var)
            }
            _ => {}
        });
        let (constants, differences) = (Rc::new(constants), Rc::new(differences));
        self.propagate_in(body, Known { constants, differences, ..Known::default() });
    }

    fn propagate_in(&mut self, block: &mut Block, mut known: Known) {
        for mut stmt in std::mem::take(block) {
            let assigned: FxHashSet<VarId> =
                assignments(std::slice::from_ref(&stmt)).into_keys().collect();
            let mut after = known.clone();
            after.forget(|var| assigned.contains(&var));
            let in_header = if matches!(stmt.kind, StmtKind::While(_)) { &after } else { &known };
            stmt.for_each_expr_mut(|expr| in_header.substitute(expr));

            let mut inside = if stmt.is_loop() { after.clone() } else { known.clone() };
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
                StmtKind::For(repeat)
                    if !repeat.counts_down() && known.is_non_negative(&repeat.start) =>
                {
                    inside.non_negative.push(repeat.var);
                }
                _ => {}
            }
            stmt.blocks_mut().for_each(|inner| self.propagate_in(inner, inside.clone()));

            match self.recover(&stmt, &known) {
                Some(counted) => block.extend(counted),
                None => block.push(stmt),
            }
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
            Role::User => false,
            Role::Library => return,
        };
        let is_movable = size <= LARGEST_VALUE && !value.reads_memory() && !value.can_fail();
        if is_movable && !value.reads_var(var) && (replaces || value.ty.is_integer()) {
            known.values.drain(..known.values.len().saturating_sub(MOST_VALUES));
            known.values.push((var, Rc::new(value.clone()), replaces));
        }
    }
}

fn is_difference(expr: &Expr, differences: &FxHashSet<VarId>) -> bool {
    match &expr.kind {
        ExprKind::Var(var) => differences.contains(var),
        ExprKind::Const(value) => value.ty().is_integer() && value.as_i64() < 0,
        ExprKind::Binary(BinOp::Sub, ..) => true,
        ExprKind::Cast(a) if expr.ty == Scalar::U64 && a.ty == Scalar::I32 => true,
        ExprKind::Binary(BinOp::Max, ..) | ExprKind::Load(_) => false,
        _ => {
            let mut found = false;
            expr.for_each_operand(|operand| found |= is_difference(operand, differences));
            found
        }
    }
}

/// How many statements assign each variable.
pub fn assignments(block: &[Stmt]) -> FxHashMap<VarId, usize> {
    let mut counts = FxHashMap::default();
    walk_stmts(block, &mut |stmt| {
        if let StmtKind::Assign(var, _) = stmt.kind {
            *counts.entry(var).or_default() += 1;
        }
    });
    counts
}
