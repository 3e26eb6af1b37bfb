//! Drops the test for `errno` from a square root whose operand cannot be negative, such as a sum of squares.
//!
//! The flag that such tests raise ties all the iterations of a nest together.

use std::collections::HashSet;

use stripmine_ir::loops::{Expr, ExprKind, Kernel, StmtKind, VarId, edit, walk_stmts};
use stripmine_ir::{BinOp, CmpOp, UnOp};

pub fn drop_needless_tests(kernel: &mut Kernel) {
    let mut assignments = Vec::new();
    walk_stmts(&kernel.body, &mut |stmt| {
        if let StmtKind::Let(var, value) | StmtKind::Assign(var, value) = &stmt.kind {
            assignments.extend(value.ty.is_float().then_some((*var, value)));
        }
    });
    // The greatest set of variables that get only such values, given that all in the set do.
    let mut known: HashSet<VarId> = assignments.iter().map(|&(var, _)| var).collect();
    while let Some((var, _)) =
        assignments.iter().find(|(var, value)| known.contains(var) && !has_no_sign(value, &known))
    {
        known.remove(var);
    }
    let is_never_true = |test: &Expr| {
        matches!(&test.kind, ExprKind::Compare(CmpOp::Lt, value, zero)
            if has_no_sign(value, &known) && zero.as_const().is_some_and(|it| it.as_f64() == 0.0))
    };
    edit::rewrite(&mut kernel.body, &mut |stmt, rest| match &stmt.kind {
        StmtKind::Assign(flag, Expr { kind: ExprKind::Binary(BinOp::Or, old, test), .. })
            if old.as_var() == Some(*flag) && is_never_true(test) => {}
        _ => rest.push(stmt),
    });
}

/// Whether `expr` is a float that is positive, `+0.0` or NaN, if the `known` variables are.
fn has_no_sign(expr: &Expr, known: &HashSet<VarId>) -> bool {
    match &expr.kind {
        _ if !expr.ty.is_float() => false,
        ExprKind::Const(value) => value.as_f64().is_sign_positive(),
        ExprKind::Var(var) => known.contains(var),
        ExprKind::Unary(UnOp::Abs, _) => true,
        ExprKind::Cast(a) | ExprKind::Unary(UnOp::Sqrt, a) => has_no_sign(a, known),
        ExprKind::Binary(BinOp::Mul, a, b) if a == b => true,
        ExprKind::Binary(BinOp::Add | BinOp::Mul | BinOp::Div, a, b) => {
            has_no_sign(a, known) && has_no_sign(b, known)
        }
        _ => false,
    }
}
