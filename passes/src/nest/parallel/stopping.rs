//! Whether a call can return soon after an error, when it must wait for the pieces that have started.

use stripmine_ir::BinOp;
use stripmine_ir::loops::{Expr, ExprKind, For, Kernel, Stmt, StmtKind, VarId, walk_stmts};

use crate::analysis::Effects;
use crate::transform::edit;

/// Whether `block` may fail, and has a loop that nothing but data would end. Another piece could be
/// deep in such a loop, in an iteration that the source, having failed, does not reach.
pub(super) fn may_hold_up_error(kernel: &Kernel, block: &[Stmt]) -> bool {
    let mut from_data = Vec::new();
    walk_stmts(block, &mut |stmt| match &stmt.kind {
        StmtKind::Let(var, value) | StmtKind::Assign(var, value) if is_data(value, &from_data) => {
            from_data.push(*var)
        }
        _ => {}
    });
    let is_unbounded = |stmt: &Stmt| {
        let is_loose = |it: &For| {
            (is_data(&it.start, &from_data) || is_data(&it.end, &from_data)) && !walks_an_array(it)
        };
        edit::may_never_end(stmt) || stmt.as_for().is_some_and(is_loose)
    };
    edit::any_stmt(block, &is_unbounded) && Effects::of(kernel, block).may_fail
}

fn is_data(value: &Expr, from_data: &[VarId]) -> bool {
    value.reads_memory() || from_data.iter().any(|&var| value.reads_var(var))
}

/// Whether each iteration touches the next element of some array, whose end then ends the loop.
fn walks_an_array(for_loop: &For) -> bool {
    let is_counter = |index: &Expr| index.as_var() == Some(for_loop.var);
    let moves = |index: &Expr| match &index.kind {
        ExprKind::Binary(BinOp::Add | BinOp::Sub, a, b) => is_counter(a) != is_counter(b),
        _ => is_counter(index),
    };
    let mut found = false;
    for stmt in &for_loop.body {
        edit::own_places(stmt, &mut |place, _, _| found |= place.indices().any(moves));
        if edit::any_stmt(std::slice::from_ref(stmt), &edit::is_jump) {
            break;
        }
    }
    found
}
