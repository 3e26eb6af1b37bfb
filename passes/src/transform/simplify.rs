//! Folds constants.

use stripmine_ir::loops::{Expr, ExprKind, Kernel, StmtKind, walk_stmts_mut};

use super::fold::fold;
use crate::Context;

pub fn run(kernel: &mut Kernel, _: &mut Context) -> bool {
    let mut changed = false;
    walk_stmts_mut(&mut kernel.body, &mut |stmt| match &mut stmt.kind {
        // A step that is not a constant must not become a negative one, which would count down.
        StmtKind::For(for_loop) => {
            changed |= simplify(&mut for_loop.start) | simplify(&mut for_loop.end)
        }
        _ => stmt.for_each_expr_mut(|expr| changed |= simplify(expr)),
    });
    changed
}

fn simplify(expr: &mut Expr) -> bool {
    if matches!(expr.kind, ExprKind::Exact(_)) {
        return false;
    }
    let mut changed = false;
    expr.for_each_operand_mut(|operand| changed |= simplify(operand));
    fold(expr).map(|folded| *expr = folded).is_some() || changed
}
