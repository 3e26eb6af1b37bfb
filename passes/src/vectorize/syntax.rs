//! Small helpers for reading and rewriting a loop body.

use rustc_hash::FxHashSet;
use stripmine_ir::loops::{
    Block, Expr, ExprKind, Kernel, Place, Stmt, StmtKind, VarId, walk_exprs, walk_stmts,
};
use stripmine_ir::{Scalar, Span};

pub(super) use crate::transform::edit::{own_places, rewrite};
use crate::transform::{edit, simplify::fold};

pub(super) fn declare(var: VarId, value: Expr) -> Stmt {
    let span = value.span;
    Stmt::new(StmtKind::Let(var, value), span)
}

pub(super) fn assign(var: VarId, value: Expr) -> Stmt {
    let span = value.span;
    edit::assign(var, value, span)
}

pub(super) fn when(condition: Expr, then: Block) -> Stmt {
    either(condition, then, Vec::new())
}

pub(super) fn either(condition: Expr, then: Block, otherwise: Block) -> Stmt {
    let span = condition.span;
    Stmt::new(StmtKind::If { condition, then, otherwise }, span)
}

/// A new mutable variable.
pub(super) fn temporary(kernel: &mut Kernel, name: &str, ty: Scalar) -> VarId {
    kernel.new_var(name, ty, true, Span::default())
}

/// Declares `value` in `block`, and returns an expression that reads it.
pub(super) fn named(kernel: &mut Kernel, block: &mut Block, value: Expr) -> Expr {
    let var = edit::declare(kernel, block, "t", false, value);
    kernel.read(var)
}

pub(super) fn reads_any(expr: &Expr, vars: &FxHashSet<VarId>) -> bool {
    expr.any(&mut |part| part.as_var().is_some_and(|var| vars.contains(&var)))
}

pub(super) fn count_reads(block: &[Stmt], var: VarId) -> usize {
    let mut reads = 0;
    walk_exprs(block, &mut |expr| reads += usize::from(expr.as_var() == Some(var)));
    reads
}

pub(super) fn count_assignments(block: &[Stmt], var: VarId) -> usize {
    count_stmts(block, |stmt| matches!(stmt.kind, StmtKind::Assign(target, _) if target == var))
}

pub(super) fn count_stmts(block: &[Stmt], mut test: impl FnMut(&Stmt) -> bool) -> usize {
    let mut count = 0;
    walk_stmts(block, &mut |stmt| count += usize::from(test(stmt)));
    count
}

/// Like [`edit::walk_places`], with the type of each place.
pub(super) fn walk_places<'a>(block: &'a [Stmt], visit: &mut impl FnMut(&'a Place, Scalar, bool)) {
    walk_stmts(block, &mut |stmt| own_places(stmt, visit));
}

pub(super) fn to_bits(float: Expr) -> Expr {
    let (ty, span) = (float.ty.unsigned(), float.span);
    Expr::new(ExprKind::Bitcast(Box::new(float)), ty, span)
}

pub(super) fn folded(mut expr: Expr) -> Expr {
    expr.walk_mut(&mut |part| {
        if let Some(simpler) = fold(part) {
            *part = simpler;
        }
    });
    expr
}

/// Folds constants, and the `if`s that they decide.
pub(super) fn fold_block(block: &mut Block) {
    rewrite(block, &mut |mut stmt, block| {
        stmt.for_each_expr_mut(|expr| *expr = folded(expr.clone()));
        match stmt.kind {
            StmtKind::If { condition, then, otherwise }
                if let Some(known) = condition.as_const() =>
            {
                block.extend(if known.is_true() { then } else { otherwise })
            }
            _ => block.push(stmt),
        }
    });
}
