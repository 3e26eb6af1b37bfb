//! Folding of one operation whose operands are folded already. Every fault is kept.

use super::{Expr, ExprKind};
use crate::{BinOp, Scalar, UnOp, Value, fma};

/// A simpler expression with the same value and the same faults, if there is one.
pub fn fold(expr: &Expr) -> Option<Expr> {
    let constant = |value: Value| Expr::constant(value).at(expr.span);
    if let Some(value) = evaluate(expr) {
        return Some(constant(value));
    }
    match &expr.kind {
        ExprKind::Unary(UnOp::Not, operand) => match &operand.kind {
            ExprKind::Unary(UnOp::Not, twice) => Some((**twice).clone()),
            ExprKind::Compare(op, a, b) => {
                Some(Expr::compare(op.negated(a.ty)?, (**a).clone(), (**b).clone()).at(expr.span))
            }
            _ => None,
        },
        ExprKind::Binary(op, a, b) if !expr.ty.is_float() => {
            let (other, known) = match (a.as_const(), b.as_const()) {
                (_, Some(known)) => (a, known),
                (Some(known), _) if op.is_commutative(expr.ty) => (b, known),
                _ => return None,
            };
            if op.is_right_identity(known) {
                return Some((**other).clone());
            }
            absorbs(*op, known).filter(|_| !other.can_fail()).map(constant)
        }
        ExprKind::Compare(op, a, b) if a.ty.is_integer() => {
            let (ExprKind::Cast(test), known) = (&a.kind, b.as_const()?) else { return None };
            let outcomes = [0, 1].map(|bit| op.eval(Value::integer(a.ty, bit), known));
            match outcomes {
                _ if test.ty != Scalar::Bool => None,
                [false, true] => Some((**test).clone()),
                [true, false] => Some(Expr::unary(UnOp::Not, (**test).clone())),
                _ => None,
            }
        }
        ExprKind::Cast(operand) if operand.ty == expr.ty => Some((**operand).clone()),
        ExprKind::Cast(operand) if expr.ty.is_integer() && operand.ty.is_integer() => {
            let ExprKind::Cast(inner) = &operand.kind else { return None };
            let keeps_enough =
                operand.ty.bits() >= expr.ty.bits() || operand.ty.holds_all(inner.ty);
            (inner.ty.is_integer() && keeps_enough).then(|| (**inner).clone().cast(expr.ty))
        }
        ExprKind::Select(parts) => {
            let [condition, then, otherwise] = &**parts;
            if let Some(known) = condition.as_const() {
                Some(if known.is_true() { then.clone() } else { otherwise.clone() })
            } else if (then.as_const(), otherwise.as_const())
                == (Some(true.into()), Some(false.into()))
            {
                Some(condition.clone())
            } else {
                (then == otherwise && then.as_const().is_some() && !condition.can_fail())
                    .then(|| then.clone())
            }
        }
        _ => None,
    }
}

fn evaluate(expr: &Expr) -> Option<Value> {
    match &expr.kind {
        ExprKind::Unary(op, a) => Some(op.eval(a.as_const()?)),
        ExprKind::Binary(op, a, b) => op.eval(a.as_const()?, b.as_const()?),
        ExprKind::Compare(op, a, b) => Some(op.eval(a.as_const()?, b.as_const()?).into()),
        ExprKind::Cast(a) => Some(a.as_const()?.cast(expr.ty)),
        ExprKind::Bitcast(a) => Some(a.as_const()?.bitcast(expr.ty)),
        ExprKind::Fma(parts) => {
            Some(fma(parts[0].as_const()?, parts[1].as_const()?, parts[2].as_const()?))
        }
        _ => None,
    }
}

/// The value of `x op known`, if it is the same for every integer or `bool` `x`.
fn absorbs(op: BinOp, known: Value) -> Option<Value> {
    match op {
        BinOp::Mul | BinOp::And if known.bits() == 0 => Some(known),
        BinOp::Or if known.bits() == known.ty().mask() => Some(known),
        BinOp::Rem | BinOp::FloorRem if known.as_i128() == 1 => Some(Value::zero(known.ty())),
        _ => None,
    }
}
