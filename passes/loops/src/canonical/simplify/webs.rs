//! Gives each value of a variable that is only assigned in straight-line code a `let` of its own.
//!
//! `let mut d = a; d -= b; f(d);` becomes `let d = a; let d = d - b; f(d);`. The facts know only
//! variables that never change, and a value that nothing reads is then seen to be dead.

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::loops::{Block, ExprKind, Kernel, StmtKind, VarId, walk_stmts};

/// Also marks exactly those variables as mutable that are still assigned.
pub fn split(kernel: &mut Kernel) -> bool {
    let mut body = std::mem::take(&mut kernel.body);
    let mut nested = FxHashSet::default();
    find_nested(&body, &mut nested);
    walk_stmts(&body, &mut |stmt| {
        if let StmtKind::Let(var, _) = stmt.kind {
            kernel.vars[var].mutable = nested.contains(&var);
        }
    });
    let mut latest = FxHashMap::default();
    rename(kernel, &mut body, &mut latest);
    kernel.body = body;
    !latest.is_empty()
}

/// Finds the variables that are assigned in another block than the one that declares them.
fn find_nested(block: &Block, nested: &mut FxHashSet<VarId>) {
    let mut own = FxHashSet::default();
    for stmt in block {
        match stmt.kind {
            StmtKind::Let(var, _) => _ = own.insert(var),
            StmtKind::Assign(var, _) if !own.contains(&var) => _ = nested.insert(var),
            _ => stmt.blocks().for_each(|inner| find_nested(inner, nested)),
        }
    }
}

fn rename(kernel: &mut Kernel, block: &mut Block, latest: &mut FxHashMap<VarId, VarId>) {
    for stmt in block {
        if !latest.is_empty() {
            stmt.for_each_expr_mut(|expr| {
                expr.walk_mut(&mut |part| {
                    if let ExprKind::Var(var) = &mut part.kind {
                        *var = latest.get(var).copied().unwrap_or(*var);
                    }
                })
            });
        }
        stmt.blocks_mut().for_each(|inner| rename(kernel, inner, latest));
        if let StmtKind::Assign(var, value) = &stmt.kind
            && !kernel.vars[*var].mutable
        {
            let new = kernel.vars.push(kernel.vars[*var].clone());
            latest.insert(*var, new);
            stmt.kind = StmtKind::Let(new, value.clone());
        }
    }
}
