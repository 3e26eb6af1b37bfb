//! Small helpers for reading and rewriting a loop body.

use stripmine_ir::loops::{
    Block, Expr, ExprKind, Kernel, Place, Stmt, StmtKind, VarId, walk_exprs, walk_stmts,
};
use stripmine_ir::{Scalar, Span};

pub(super) fn declare(var: VarId, value: Expr) -> Stmt {
    let span = value.span;
    Stmt::new(StmtKind::Let(var, value), span)
}

pub(super) fn assign(var: VarId, value: Expr) -> Stmt {
    let span = value.span;
    Stmt::new(StmtKind::Assign(var, value), span)
}

pub(super) fn when(condition: Expr, then: Block) -> Stmt {
    let span = condition.span;
    Stmt::new(StmtKind::If { condition, then, otherwise: Vec::new() }, span)
}

/// A new mutable variable.
pub(super) fn temporary(kernel: &mut Kernel, name: &str, ty: Scalar) -> VarId {
    kernel.new_var(name, ty, true, Span::default())
}

/// Declares `value` in `block`, and returns an expression that reads it.
pub(super) fn named(kernel: &mut Kernel, block: &mut Block, value: Expr) -> Expr {
    let var = kernel.new_var("t", value.ty, false, value.span);
    block.push(declare(var, value));
    kernel.read(var)
}

/// Replaces each statement, at any depth and from the inside out, by what `rewrite` pushes.
pub(super) fn rewrite(block: &mut Block, rewrite_one: &mut impl FnMut(Stmt, &mut Block)) {
    for mut stmt in std::mem::take(block) {
        stmt.blocks_mut().for_each(|inner| rewrite(inner, rewrite_one));
        rewrite_one(stmt, block);
    }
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

/// Visits each load and store in the order of evaluation, with its type and whether it is a store.
pub(super) fn walk_places<'a>(block: &'a [Stmt], visit: &mut impl FnMut(&'a Place, Scalar, bool)) {
    walk_stmts(block, &mut |stmt| own_places(stmt, visit));
}

/// Like [`walk_places`], without the blocks inside `stmt`.
pub(super) fn own_places<'a>(stmt: &'a Stmt, visit: &mut impl FnMut(&'a Place, Scalar, bool)) {
    stmt.for_each_expr(|expr| {
        expr.walk(&mut |part| {
            if let ExprKind::Load(place) = &part.kind {
                visit(place, part.ty, false);
            }
        })
    });
    if let StmtKind::Store(place, value) = &stmt.kind {
        visit(place, value.ty, true);
    }
}

/// `expr` without the integer conversions around it.
pub(super) fn uncast(expr: &Expr) -> &Expr {
    match &expr.kind {
        ExprKind::Cast(inner) if expr.ty.is_integer() && inner.ty.is_integer() => uncast(inner),
        _ => expr,
    }
}
