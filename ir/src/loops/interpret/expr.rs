//! The meaning of expressions.

use super::{Machine, Step, fault};
use crate::loops::{Expr, ExprKind};
use crate::{BinOp, FaultKind, Scalar, UnOp, Value, fma};

impl Machine<'_> {
    pub(super) fn eval(&mut self, expr: &Expr) -> Step<Value> {
        let value = match &expr.kind {
            ExprKind::Const(value) => *value,
            ExprKind::Var(var) => {
                self.observe_var(*var, false, expr.span);
                self.vars[*var]
            }
            ExprKind::Load(place) => self.load(place, expr.ty)?,
            ExprKind::Unary(op, a) => {
                let a = self.eval(a)?;
                self.wrapped |= *op == UnOp::Neg && a == Value::from(i64::MIN);
                self.observe_operation(expr, &[a], op.eval(a))
            }
            ExprKind::Binary(op, a, b) => {
                let (a, b) = (self.eval(a)?, self.eval(b)?);
                self.wrapped |= expr.ty == Scalar::I64 && wraps(*op, a.bits(), b.bits());
                let result = op
                    .eval(a, b)
                    .ok_or_else(|| fault(FaultKind::ZeroDivisor, expr.span, "", [0, 0]))?;
                self.observe_operation(expr, &[a, b], result)
            }
            ExprKind::Compare(op, a, b) => op.eval(self.eval(a)?, self.eval(b)?).into(),
            ExprKind::Fma(parts) => {
                let (a, b, c) =
                    (self.eval(&parts[0])?, self.eval(&parts[1])?, self.eval(&parts[2])?);
                self.observe_operation(expr, &[a, b, c], fma(a, b, c))
            }
            ExprKind::Cast(a) => {
                let a = self.eval(a)?;
                self.observe_operation(expr, &[a], a.cast(expr.ty))
            }
            ExprKind::Bitcast(a) => {
                let a = self.eval(a)?;
                self.observe_operation(expr, &[a], a.bitcast(expr.ty))
            }
            ExprKind::Select(parts) => {
                let [condition, then, otherwise] = &**parts;
                let chosen = if self.holds(condition)? { then } else { otherwise };
                self.eval(chosen)?
            }
            ExprKind::Relation(relation, places) => self.relates(*relation, places)?,
            ExprKind::Exact(condition) => {
                let before = std::mem::take(&mut self.wrapped);
                let exact = self.holds(condition)? && !self.wrapped;
                self.wrapped |= before;
                exact.into()
            }
        };
        if let Some(observer) = &mut self.observer {
            observer.evaluated(expr, value);
        }
        Ok(value)
    }

    pub(super) fn holds(&mut self, condition: &Expr) -> Step<bool> {
        Ok(self.eval(condition)?.is_true())
    }

    /// Evaluates an `i64` expression.
    pub(super) fn int(&mut self, expr: &Expr) -> Step<i64> {
        Ok(self.eval(expr)?.bits() as i64)
    }
}

fn wraps(op: BinOp, a: u64, b: u64) -> bool {
    let (a, b) = (a as i64, b as i64);
    match op {
        BinOp::Add => a.checked_add(b).is_none(),
        BinOp::Sub => a.checked_sub(b).is_none(),
        BinOp::Mul => a.checked_mul(b).is_none(),
        _ => false,
    }
}
