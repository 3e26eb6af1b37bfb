//! Small changes to the tree.

use super::build::{for_stmt, labelled};
use super::{
    Block, Expr, ExprKind, For, Kernel, Label, Place, Stmt, StmtKind, VarId, walk_exprs,
    walk_exprs_mut, walk_stmts, walk_stmts_mut,
};
use crate::Span;

/// Replaces each statement, at any depth and from the inside out, by what `rewrite` pushes.
pub fn rewrite(block: &mut Block, rewrite_one: &mut impl FnMut(Stmt, &mut Block)) {
    for mut stmt in std::mem::take(block) {
        stmt.blocks_mut().for_each(|inner| rewrite(inner, rewrite_one));
        rewrite_one(stmt, block);
    }
}

/// A copy of `block`, with whatever `replacement` gives for an expression of the original.
pub fn copy_with(block: &[Stmt], mut replacement: impl FnMut(&Expr) -> Option<Expr>) -> Block {
    let mut replacements = Vec::new();
    walk_exprs(block, &mut |expr| replacements.push(replacement(expr)));
    let (mut copy, mut replacements) = (block.to_vec(), replacements.into_iter());
    walk_exprs_mut(&mut copy, &mut |expr| {
        if let Some(new) = replacements.next().flatten() {
            *expr = new.at(expr.span);
        }
    });
    copy
}

/// A copy of a loop, with new names for all that it declares.
pub fn renamed(kernel: &mut Kernel, for_loop: For) -> For {
    match kernel.duplicate(&[for_stmt(for_loop, Span::default())]).remove(0).kind {
        StmtKind::For(copy) => *copy,
        _ => unreachable!("the copy of a loop is a loop"),
    }
}

pub fn substituted(expr: &Expr, var: VarId, value: &Expr) -> Expr {
    let mut expr = expr.clone();
    expr.walk_mut(&mut |part| substitute_here(part, var, value));
    expr
}

/// Reads `value` in the place of `var`. Neither a step nor the extent of a local array takes just any
/// value, so for an immutable variable declare it with a `let`, and leave the rest to `simplify`.
pub fn substitute(block: &mut [Stmt], var: VarId, value: &Expr) {
    walk_exprs_mut(block, &mut |part| substitute_here(part, var, value));
}

fn substitute_here(expr: &mut Expr, var: VarId, value: &Expr) {
    if expr.as_var() == Some(var) {
        *expr = value.clone().at(expr.span);
    }
}

/// Makes `block` read and assign the mutable variable `to` instead of `from`.
pub fn rename(kernel: &Kernel, block: &mut [Stmt], from: VarId, to: VarId) {
    substitute(block, from, &kernel.read(to));
    walk_stmts_mut(block, &mut |stmt| match &mut stmt.kind {
        StmtKind::Assign(var, _) if *var == from => *var = to,
        _ => {}
    });
}

/// Makes each `break` of a loop leave a new block instead, which is to hold all its copies.
pub fn redirect_breaks(kernel: &mut Kernel, body: &mut [Stmt], label: Label) -> Option<Label> {
    redirect(kernel, body, |kind| matches!(kind, StmtKind::Break(own) if *own == label))
}

/// `body` as one iteration on its own, in which `continue` leaves a block.
pub fn single_iteration(kernel: &mut Kernel, mut body: Block, label: Label, span: Span) -> Block {
    let is_continue = |kind: &StmtKind| matches!(kind, StmtKind::Continue(own) if *own == label);
    let end = redirect(kernel, &mut body, is_continue);
    labelled(end, body, span)
}

fn redirect(
    kernel: &mut Kernel,
    body: &mut [Stmt],
    is_jump: impl Fn(&StmtKind) -> bool,
) -> Option<Label> {
    let mut target = None;
    walk_stmts_mut(body, &mut |stmt| {
        if is_jump(&stmt.kind) {
            stmt.kind = StmtKind::Break(*target.get_or_insert_with(|| kernel.new_label()));
        }
    });
    target
}

/// Makes `block` read and assign `var` wherever it loaded and stored `cell`.
pub fn keep_in_variable(kernel: &Kernel, block: &mut [Stmt], cell: &Place, var: VarId) {
    walk_exprs_mut(block, &mut |expr| {
        if matches!(&expr.kind, ExprKind::Load(place) if **place == *cell) {
            *expr = kernel.read(var).at(expr.span);
        }
    });
    walk_stmts_mut(block, &mut |stmt| match &stmt.kind {
        StmtKind::Store(place, value) if place == cell => {
            stmt.kind = StmtKind::Assign(var, value.clone())
        }
        _ => {}
    });
}

/// Puts `stmt` before each `break` and `continue` that leaves `body`, but for a `continue` of the loop
/// whose body it is, if that is given.
pub fn before_exits(body: &mut Block, own: Option<Label>, stmt: &Stmt) {
    let mut inner = Vec::new();
    walk_stmts(body, &mut |stmt| inner.extend(stmt.label()));
    rewrite(body, &mut |next, block| {
        let leaves = match next.kind {
            StmtKind::Break(target) => !inner.contains(&target),
            StmtKind::Continue(target) => Some(target) != own && !inner.contains(&target),
            _ => false,
        };
        block.extend(leaves.then(|| stmt.clone()).into_iter().chain([next]));
    });
}
