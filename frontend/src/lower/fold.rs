//! Evaluates an operation whose operands are constants.

use stripmine_ir::loops::{Expr, ExprKind};
use stripmine_ir::{BinOp, Scalar, UnOp, Value, fma};

/// `expr`, or its value if its direct operands are constants and it does not fail.
pub fn constant(expr: Expr) -> Expr {
    match evaluate(&expr) {
        Some(value) => Expr::constant(value).at(expr.span),
        None => expr,
    }
}

pub fn cast(expr: Expr, ty: Scalar) -> Expr {
    if expr.ty == ty { expr } else { constant(expr.cast(ty)) }
}

fn evaluate(expr: &Expr) -> Option<Value> {
    Some(match &expr.kind {
        ExprKind::Unary(op, a) => op.eval(a.as_const()?),
        ExprKind::Binary(op, a, b) => op.eval(a.as_const()?, b.as_const()?)?,
        ExprKind::Compare(op, a, b) => op.eval(a.as_const()?, b.as_const()?).into(),
        ExprKind::Cast(a) => a.as_const()?.cast(expr.ty),
        ExprKind::Bitcast(a) => a.as_const()?.bitcast(expr.ty),
        ExprKind::Fma(parts) => {
            fma(parts[0].as_const()?, parts[1].as_const()?, parts[2].as_const()?)
        }
        _ => return None,
    })
}

/// Whether this is `i64` arithmetic on constants that wraps, which `exact` has to see.
pub fn wraps(expr: &Expr) -> bool {
    let result = || match &expr.kind {
        ExprKind::Unary(UnOp::Neg, a) => Some(a.as_int()?.checked_neg()),
        ExprKind::Binary(BinOp::Add, a, b) => Some(a.as_int()?.checked_add(b.as_int()?)),
        ExprKind::Binary(BinOp::Sub, a, b) => Some(a.as_int()?.checked_sub(b.as_int()?)),
        ExprKind::Binary(BinOp::Mul, a, b) => Some(a.as_int()?.checked_mul(b.as_int()?)),
        _ => None,
    };
    expr.ty == Scalar::I64 && result() == Some(None)
}
