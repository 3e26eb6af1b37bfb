//! The last touches to a kernel whose variables are declared.

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, MAX_EXPR_DEPTH, Stmt, StmtKind, VarId, walk_exprs, walk_exprs_mut,
    walk_stmts,
};
use stripmine_ir::{BinOp, CmpOp};

use super::{Role, Roles};
use crate::c::build;

/// How far back a statement looks for the values that it alone uses.
const REACH: usize = 16;

/// Moves a value that is used once to its use, if it had no name in C or is only another's name.
pub fn inline_temporaries(roles: &Roles, body: &mut Block) {
    let mut reads: FxHashMap<VarId, usize> = FxHashMap::default();
    walk_exprs(body, &mut |expr| {
        expr.as_var().into_iter().for_each(|var| *reads.entry(var).or_default() += 1)
    });
    walk_stmts(body, &mut |stmt| match stmt.kind {
        StmtKind::Assign(var, _) => _ = reads.remove(&var),
        // An extent may read any variable.
        StmtKind::Alloc { .. } => reads.retain(|var, _| roles.get(var) != Some(&Role::Position)),
        _ => {}
    });
    reads.retain(|var, count| {
        *count == 1 && roles.get(var).is_some_and(|&role| role != Role::Library)
    });
    inline_in(roles, &reads, body);
}

fn inline_in(roles: &Roles, read_once: &FxHashMap<VarId, usize>, block: &mut Block) {
    for mut stmt in std::mem::take(block) {
        stmt.blocks_mut().for_each(|inner| inline_in(roles, read_once, inner));
        for at in (block.len().saturating_sub(REACH)..block.len()).rev() {
            let StmtKind::Let(var, value) = &block[at].kind else { continue };
            let is_nameless = roles.get(var) != Some(&Role::User) || value.as_var().is_some();
            let mut is_used = false;
            stmt.for_each_expr(|expr| {
                is_used |= expr.reads_var(*var)
                    && build::depth(expr) + build::depth(value) <= MAX_EXPR_DEPTH / 2;
            });
            let keeps_value = |between: &Stmt| match &between.kind {
                StmtKind::Let(..) => true,
                StmtKind::Assign(other, _) => !value.reads_var(*other),
                StmtKind::Store(..) => !value.reads_memory(),
                _ => false,
            };
            let runs_once = !matches!(stmt.kind, StmtKind::While(_));
            if read_once.contains_key(var)
                && is_nameless
                && is_used
                && runs_once
                && block[at + 1..].iter().all(keeps_value)
            {
                stmt.for_each_expr_mut(|expr| {
                    build::rewrite(expr, &mut |part| {
                        (part.as_var() == Some(*var)).then(|| value.clone())
                    });
                });
                block.remove(at);
            }
        }
        block.push(stmt);
    }
}

/// `m = fmax(m, x)` tests whether `m` is NaN, which it never is if it does not start as one.
/// Without that test it is a reduction.
pub fn drop_nan_tests(body: &mut Block) {
    let (mut numbers, mut doubtful) = (FxHashSet::default(), FxHashSet::default());
    walk_stmts(body, &mut |stmt| match &stmt.kind {
        StmtKind::Let(var, value) if value.as_const().is_some_and(|start| !start.is_nan()) => {
            numbers.insert(*var);
        }
        StmtKind::Assign(var, value)
            if guarded_extremum(value).is_none_or(|(old, _)| old != *var) =>
        {
            doubtful.insert(*var);
        }
        _ => {}
    });
    walk_exprs_mut(body, &mut |expr| {
        if let Some((var, extremum)) = guarded_extremum(expr)
            && numbers.contains(&var)
            && !doubtful.contains(&var)
        {
            *expr = extremum.clone().at(expr.span);
        }
    });
}

/// The variable and the `max` of `if var != var { … } else { max(var, …) }`, and likewise for
/// `min`.
fn guarded_extremum(expr: &Expr) -> Option<(VarId, &Expr)> {
    let ExprKind::Select(parts) = &expr.kind else { return None };
    match (&parts[0].kind, &parts[2].kind) {
        (
            ExprKind::Compare(CmpOp::Ne, a, b),
            ExprKind::Binary(BinOp::Min | BinOp::Max, first, _),
        ) if a == b && a == first => Some((a.as_var()?, &parts[2])),
        _ => None,
    }
}
