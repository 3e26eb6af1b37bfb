//! Builds expressions of the loop IR as a person would write them.
//!
//! C converts all the time: `d[i] = a[i] + b[i]` on bytes goes by way of `int`. Every rule here
//! keeps the value exactly, and each takes a node whose operands are already simplified.

use stripmine_ir::loops::{Expr, ExprKind};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp, Value};

use super::linear::Linear;

pub fn unary(op: UnOp, a: Expr) -> Expr {
    simplify(Expr::unary(op, a))
}

pub fn binary(op: BinOp, a: Expr, b: Expr) -> Expr {
    simplify(Expr::binary(op, a, b))
}

pub fn add(a: Expr, b: Expr) -> Expr {
    binary(BinOp::Add, a, b)
}

pub fn subtract(a: Expr, b: Expr) -> Expr {
    binary(BinOp::Sub, a, b)
}

pub fn multiply(a: Expr, b: Expr) -> Expr {
    binary(BinOp::Mul, a, b)
}

/// `value + amount`, for a small amount of either sign.
pub fn stepped(value: Expr, amount: i64) -> Expr {
    let (op, size) =
        (if amount < 0 { BinOp::Sub } else { BinOp::Add }, number(value.ty, amount.wrapping_abs()));
    binary(op, value, size)
}

/// `a / b` of `i64`s, where the division is known to leave no remainder.
pub fn divide_evenly(a: Expr, b: Expr) -> Expr {
    let quotient = b.as_int().and_then(|divisor| Some(Linear::of(&a)?.divided(divisor)?.to_expr()));
    quotient.unwrap_or_else(|| binary(BinOp::Div, a, b))
}

pub fn compare(op: CmpOp, a: Expr, b: Expr) -> Expr {
    simplify(Expr::compare(op, a, b))
}

pub fn select(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
    simplify(Expr::select(condition, then, otherwise))
}

pub fn not(condition: Expr) -> Expr {
    unary(UnOp::Not, condition)
}

/// Converts as C does, which for `bool` is a comparison with zero.
pub fn convert(a: Expr, to: Scalar) -> Expr {
    match to {
        _ if a.ty == to => a,
        Scalar::Bool => compare(CmpOp::Ne, a.clone(), zero(a.ty)),
        _ => simplify(a.cast(to)),
    }
}

pub fn zero(ty: Scalar) -> Expr {
    Expr::constant(Value::zero(ty))
}

/// The number `n`, as any type.
pub fn number(ty: Scalar, n: i64) -> Expr {
    Expr::constant(Value::from(n).cast(ty))
}

pub fn size(expr: &Expr) -> usize {
    let mut nodes = 0;
    expr.walk(&mut |_| nodes += 1);
    nodes
}

pub fn depth(expr: &Expr) -> usize {
    let mut deepest = 0;
    expr.for_each_operand(|operand| deepest = deepest.max(depth(operand)));
    deepest + 1
}

/// Replaces each node for which `replacement` has something, and simplifies all that is above it.
pub fn rewrite(expr: &mut Expr, replacement: &mut impl FnMut(&Expr) -> Option<Expr>) -> bool {
    let mut changed = false;
    expr.for_each_operand_mut(|operand| changed |= rewrite(operand, replacement));
    if changed {
        *expr = simplify(std::mem::replace(expr, Expr::int(0)));
    }
    let Some(replaced) = replacement(expr).filter(|_| !changed || expr.as_var().is_none()) else {
        return changed;
    };
    *expr = if replaced.reads_memory() { replaced } else { replaced.at(expr.span) };
    true
}

fn simplify(expr: Expr) -> Expr {
    let simpler = match &expr.kind {
        ExprKind::Unary(op, a) => simpler_unary(*op, a),
        ExprKind::Binary(op, a, b) if !expr.ty.is_float() => simpler_integer(&expr, *op, a, b),
        ExprKind::Compare(op, a, b) => simpler_comparison(*op, a, b),
        ExprKind::Cast(a) => simpler_cast(a, expr.ty),
        ExprKind::Select(parts) => simpler_select(parts),
        _ => None,
    };
    simpler.unwrap_or(expr)
}

fn simpler_unary(op: UnOp, a: &Expr) -> Option<Expr> {
    match (op, &a.kind) {
        (UnOp::Neg | UnOp::Not | UnOp::Abs, ExprKind::Const(value)) => {
            Some(Expr::constant(op.eval(*value)))
        }
        (UnOp::Not, ExprKind::Unary(UnOp::Not, inner)) => Some((**inner).clone()),
        (UnOp::Not, ExprKind::Compare(op, x, y)) => {
            Some(Expr::compare(op.negated(x.ty)?, (**x).clone(), (**y).clone()).at(a.span))
        }
        _ => None,
    }
}

fn simpler_integer(whole: &Expr, op: BinOp, a: &Expr, b: &Expr) -> Option<Expr> {
    if let (Some(a), Some(b)) = (a.as_const(), b.as_const()) {
        return op.eval(a, b).map(Expr::constant);
    }
    match (op, a.as_int(), b.as_int()) {
        (BinOp::Add | BinOp::Sub, ..) => {
            let sum = Linear::of(whole)?;
            let adds_negative = b.ty.is_signed() && b.as_int().is_some_and(|n| n < 0);
            match (a.as_int(), b.as_int()) {
                (_, Some(0)) => Some(a.clone()),
                (Some(0), _) if op == BinOp::Add => Some(b.clone()),
                _ => (sum.is_shorter() || adds_negative).then(|| sum.to_expr().at(whole.span)),
            }
        }
        (BinOp::Mul, Some(0), _) | (BinOp::Mul, _, Some(0)) => Some(zero(a.ty)),
        (BinOp::Mul, Some(1), _) => Some(b.clone()),
        (BinOp::Mul | BinOp::Div, _, Some(1)) | (BinOp::Shl | BinOp::Shr, _, Some(0)) => {
            Some(a.clone())
        }
        (BinOp::Mul, _, Some(-1)) => Some(Expr::unary(UnOp::Neg, a.clone())),
        (BinOp::And | BinOp::Or | BinOp::Xor, None, None) => {
            let [a, b] = [a, b].map(|side| origin(side).filter(|inner| inner.ty == Scalar::Bool));
            Some(Expr::binary(op, a?.clone(), b?.clone()).cast(whole.ty))
        }
        _ => None,
    }
}

/// What `expr` was converted from, if the conversion loses nothing.
fn origin(expr: &Expr) -> Option<&Expr> {
    let ExprKind::Cast(inner) = &expr.kind else { return None };
    expr.ty.holds_all(inner.ty).then_some(inner)
}

/// The same number as a `ty`, if `expr` was widened from that or is a constant that fits it.
fn exactly_as(expr: &Expr, ty: Scalar) -> Option<Expr> {
    if let Some(value) = expr.as_const() {
        let narrow = value.cast(ty);
        let fits = expr.ty.holds_all(ty) && narrow.cast(expr.ty) == value;
        return fits.then(|| Expr::constant(narrow));
    }
    origin(expr).filter(|inner| inner.ty == ty).cloned()
}

/// Two numbers in the narrower type that they both came from.
fn both_narrower(a: &Expr, b: &Expr) -> Option<[Expr; 2]> {
    let ty = origin(a).or(origin(b))?.ty;
    Some([exactly_as(a, ty)?, exactly_as(b, ty)?])
}

fn simpler_comparison(op: CmpOp, a: &Expr, b: &Expr) -> Option<Expr> {
    if let (Some(a), Some(b)) = (a.as_const(), b.as_const()) {
        return Some(Expr::constant(op.eval(a, b)));
    }
    let [a, b] = both_narrower(a, b)?;
    match (a.ty, op, b.as_const()) {
        (Scalar::Bool, CmpOp::Eq | CmpOp::Ne, Some(value)) => {
            Some(if value.is_true() == (op == CmpOp::Eq) { a } else { not(a) })
        }
        (Scalar::Bool, ..) => None,
        _ => Some(compare(op, a, b)),
    }
}

fn simpler_cast(a: &Expr, to: Scalar) -> Option<Expr> {
    let wraps = to.is_integer() && a.ty.is_integer() && to.bits() <= a.ty.bits();
    let rounds = (a.ty, to) == (Scalar::F64, Scalar::F32);
    let both = |x: &Expr, y: &Expr| Some([exactly_as(x, to)?, exactly_as(y, to)?]);
    match &a.kind {
        ExprKind::Const(value) => Some(Expr::constant(value.cast(to))),
        ExprKind::Cast(inner) if a.ty.holds_all(inner.ty) || (wraps && inner.ty.is_integer()) => {
            Some(convert((**inner).clone(), to))
        }
        // A `double` has so many digits that one operation on `float`s, rounded twice, is the same.
        ExprKind::Unary(op, x) if rounds => Some(Expr::unary(*op, exactly_as(x, to)?).at(a.span)),
        ExprKind::Binary(op, x, y) if rounds => {
            let [x, y] = both(x, y)?;
            Some(Expr { fast: a.fast, ..Expr::binary(*op, x, y).at(a.span) })
        }
        _ if wraps || rounds => narrowed(a, to),
        _ => None,
    }
}

/// `expr as to`, computed in that type throughout, if that takes no new conversion.
fn narrowed(expr: &Expr, to: Scalar) -> Option<Expr> {
    use BinOp::*;
    let integer = to.is_integer();
    let result = match &expr.kind {
        ExprKind::Const(value) => Expr::constant(value.cast(to)),
        ExprKind::Cast(inner) if inner.ty == to && (!integer || expr.ty.bits() >= to.bits()) => {
            return Some((**inner).clone());
        }
        ExprKind::Cast(inner) if integer && !inner.ty.is_float() && expr.ty.bits() >= to.bits() => {
            convert((**inner).clone(), to)
        }
        ExprKind::Unary(op @ (UnOp::Neg | UnOp::Not), a) if integer => unary(*op, narrowed(a, to)?),
        ExprKind::Binary(op @ (Add | Sub | Mul | And | Or | Xor), a, b) if integer => {
            binary(*op, narrowed(a, to)?, narrowed(b, to)?)
        }
        ExprKind::Select(parts) => {
            select(parts[0].clone(), narrowed(&parts[1], to)?, narrowed(&parts[2], to)?)
        }
        _ => return None,
    };
    Some(result.at(expr.span))
}

fn simpler_select([condition, then, otherwise]: &[Expr; 3]) -> Option<Expr> {
    match (condition.as_const(), then.as_const(), otherwise.as_const()) {
        (Some(known), ..) => return Some(if known.is_true() { then } else { otherwise }.clone()),
        (_, Some(a), Some(b)) if (a, b) == (true.into(), false.into()) => {
            return Some(condition.clone());
        }
        _ => {}
    }
    // `if c { 0 } else { x as u8 }` may be a `max` once the conversion is out of the way.
    if let (Some(limit), ExprKind::Cast(wide)) = (then.as_const(), &otherwise.kind)
        && then.ty.is_integer()
        && wide.ty.holds_all(then.ty)
    {
        let limit = Expr::constant(limit.cast(wide.ty));
        let extremum = simpler_select(&[condition.clone(), limit, (**wide).clone()]);
        if let Some(extremum) = extremum.filter(|it| matches!(it.kind, ExprKind::Binary(..))) {
            return Some(extremum.cast(then.ty));
        }
    }
    if let Some([a, b]) = both_narrower(then, otherwise) {
        return Some(select(condition.clone(), a, b).cast(then.ty));
    }
    let ExprKind::Compare(op, x, y) = &condition.kind else { return None };
    if let Some(clamped) = clamp(*op, x, y, then, otherwise) {
        return Some(clamped);
    }
    // With the sides in this order, the comparison asks whether `then` beats `otherwise`.
    let (op, other) = if **x == *then { (*op, y) } else { (op.swapped(), x) };
    if (**x != *then && **y != *then) || then.ty == Scalar::Bool {
        return None;
    }
    let extremum = match (op, then.ty.is_float()) {
        (CmpOp::Lt, _) | (CmpOp::Le, false) => BinOp::Min,
        (CmpOp::Gt, _) | (CmpOp::Ge, false) => BinOp::Max,
        _ => return None,
    };
    // On a NaN or a tie of floats, `min` and `max` give their first operand.
    let (a, b) = if then.ty.is_float() || then.as_const().is_some() {
        (otherwise, then)
    } else {
        (then, otherwise)
    };
    (**other == *otherwise).then(|| Expr::binary(extremum, a.clone(), b.clone()))
}

/// `if x < low { low } else { min(x, high) }` is `min(max(x, low), high)`, and so the other way
/// round.
fn clamp(op: CmpOp, x: &Expr, limit: &Expr, then: &Expr, otherwise: &Expr) -> Option<Expr> {
    let ExprKind::Binary(outer, same, other) = &otherwise.kind else { return None };
    let inner = match (op, outer) {
        (CmpOp::Lt, BinOp::Min) => BinOp::Max,
        (CmpOp::Gt, BinOp::Max) => BinOp::Min,
        _ => return None,
    };
    let is_ordered = limit == then && **same == *x && op.eval(limit.as_const()?, other.as_const()?);
    is_ordered.then(|| {
        Expr::binary(*outer, Expr::binary(inner, x.clone(), limit.clone()), (**other).clone())
    })
}
