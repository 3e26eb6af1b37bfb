//! What the legality check needs beside [`build`]: statements at the origin of their expressions, and
//! counts.

use stripmine_ir::loops::{
    Block, Expr, ExprKind, Kernel, Place, Stmt, StmtKind, VarId, build, walk_exprs, walk_stmts,
};
use stripmine_ir::{Scalar, Span};

pub(super) fn declare(var: VarId, value: Expr) -> Stmt {
    let span = value.span;
    Stmt::new(StmtKind::Let(var, value), span)
}

pub(super) fn assign(var: VarId, value: Expr) -> Stmt {
    let span = value.span;
    build::assign(var, value, span)
}

pub(super) fn when(condition: Expr, then: Block) -> Stmt {
    let span = condition.span;
    build::if_then(condition, then, span)
}

/// A new mutable variable.
pub(super) fn temporary(kernel: &mut Kernel, name: &str, ty: Scalar) -> VarId {
    kernel.new_var(name, ty, true, Span::default())
}

/// Declares `value` in `block`, and returns an expression that reads it.
pub(super) fn named(kernel: &mut Kernel, block: &mut Block, value: Expr) -> Expr {
    let var = build::declare(kernel, block, "t", false, value);
    kernel.read(var)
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

/// Has all subscripts of `place` checked again.
pub(super) fn forget_proofs(place: &mut Place) {
    place.subscripts.iter_mut().for_each(|subscript| subscript.forget_proof());
}

pub(super) fn to_bits(float: Expr) -> Expr {
    let (ty, span) = (float.ty.unsigned(), float.span);
    Expr::new(ExprKind::Bitcast(Box::new(float)), ty, span)
}
