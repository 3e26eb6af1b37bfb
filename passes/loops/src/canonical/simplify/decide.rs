//! Simplifies index arithmetic by what is known about its operands.

use stripmine_analysis::{Affine, Facts, Interval, Term};
use stripmine_ir::loops::walk::expr_size;
use stripmine_ir::loops::{Expr, ExprKind};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp};

/// Decides a comparison, `min`, `max`, `abs`, a remainder or a quotient.
pub fn by_facts(facts: &Facts, expr: &Expr) -> Option<Expr> {
    let is_plain =
        |operand: &Expr| operand.ty.is_integer() && facts.is_stable(operand) && !operand.can_fail();
    match &expr.kind {
        ExprKind::Compare(_, a, b) if is_plain(a) && is_plain(b) => {
            facts.decide(expr).map(|holds| Expr::constant(holds).at(expr.span))
        }
        ExprKind::Cast(narrow) if expr.ty.is_float() && is_plain(narrow) => {
            let ExprKind::Cast(whole) = &narrow.kind else { return None };
            let fits = whole.ty == Scalar::I64 && facts.range(whole).fits(narrow.ty);
            fits.then(|| Expr::clone(whole).cast(expr.ty).at(expr.span))
        }
        _ if !matches!(expr.ty, Scalar::I64 | Scalar::I32) => None,
        ExprKind::Unary(UnOp::Abs, a) if is_plain(a) => {
            let (value, a) = (facts.exact(a), Expr::clone(a));
            match facts.proves(&value) {
                true => Some(a),
                false => facts.proves(&-value).then(|| Expr::unary(UnOp::Neg, a)),
            }
        }
        ExprKind::Binary(op @ (BinOp::Min | BinOp::Max), a, b) if is_plain(a) && is_plain(b) => {
            let excess = facts.difference(a, b)?;
            let (smaller, larger) = match facts.proves(&excess) {
                true => (b, a),
                false => facts.proves(&-excess).then_some((a, b))?,
            };
            Some(Expr::clone(if *op == BinOp::Min { smaller } else { larger }))
        }
        ExprKind::Select(parts) if is_plain(expr) => as_extremum(facts, parts),
        ExprKind::Binary(op, a, b) => {
            let division = Division::of(*op, b).filter(|_| is_plain(a) && is_plain(b))?;
            let dividend = facts.exact(a);
            let result = match division.divisor {
                Some(divisor) => by_constant(facts, &division, &dividend, divisor),
                None => None,
            };
            let result = result.or_else(|| within_one_period(facts, *op, &dividend, b))?;
            (!division.truncates || facts.proves(&dividend))
                .then(|| result.to_expr().cast(expr.ty).at(expr.span))
        }
        _ => None,
    }
}

/// `if a < b { a } else { b }` is `min(a, b)`, which can be a bound of an affine loop.
fn as_extremum(facts: &Facts, [test, then, otherwise]: &[Expr; 3]) -> Option<Expr> {
    let ExprKind::Compare(order, a, b) = &test.kind else { return None };
    let (tested, chosen) = (facts.difference(a, b)?, facts.difference(then, otherwise)?);
    let order =
        if tested == chosen { *order } else { (tested == -chosen).then_some(order.swapped())? };
    let op = match order {
        CmpOp::Lt | CmpOp::Le => BinOp::Min,
        CmpOp::Gt | CmpOp::Ge => BinOp::Max,
        CmpOp::Eq | CmpOp::Ne => return None,
    };
    Some(Expr::binary(op, then.clone(), otherwise.clone()))
}

/// Rewrites `(i + 2) - 1` or `i as i32 as i64`, if that makes it shorter.
pub fn collect_terms(facts: &Facts, expr: &Expr) -> Option<Expr> {
    let is_sum = |expr: &Expr| {
        matches!(
            expr.kind,
            ExprKind::Binary(BinOp::Add | BinOp::Sub | BinOp::Mul, ..)
                | ExprKind::Unary(UnOp::Neg, _)
        )
    };
    let mut nested = false;
    expr.for_each_operand(|operand| nested |= is_sum(operand));
    let may_shrink = match &expr.kind {
        ExprKind::Cast(narrow) => narrow.ty.is_integer() && narrow.as_var().is_none(),
        _ => is_sum(expr) && nested,
    };
    if expr.ty != Scalar::I64 || !may_shrink || !facts.is_stable(expr) || expr.can_fail() {
        return None;
    }
    let collected = facts.affine(expr).to_expr().at(expr.span);
    (expr_size(&collected) < expr_size(expr)).then_some(collected)
}

/// An operation that gives a quotient or a remainder, however it is spelled.
pub struct Division {
    /// If it is a positive constant.
    pub divisor: Option<i64>,
    pub gives_remainder: bool,
    /// Whether it rounds towards zero rather than down.
    pub truncates: bool,
}

impl Division {
    pub fn of(op: BinOp, second: &Expr) -> Option<Division> {
        let constant = second.as_int().filter(|n| (1..1 << 32).contains(n));
        let divisor = match op {
            BinOp::Div | BinOp::FloorDiv | BinOp::Rem | BinOp::FloorRem => constant,
            BinOp::Shr => {
                Some(1 << second.as_shift_count().filter(|count| (1..31).contains(count))?)
            }
            BinOp::And => Some(constant.filter(|mask| mask & (mask + 1) == 0)? + 1),
            _ => return None,
        };
        let gives_remainder = matches!(op, BinOp::Rem | BinOp::FloorRem | BinOp::And);
        Some(Division {
            divisor,
            gives_remainder,
            truncates: matches!(op, BinOp::Div | BinOp::Rem),
        })
    }
}

/// `(4 * t + 1) / 4` is `t`, and `i % 2` is 1 in a loop over the odd numbers.
fn by_constant(facts: &Facts, of: &Division, dividend: &Affine, divisor: i64) -> Option<Affine> {
    let mut dividend = dividend.clone();
    for each in facts.loops().iter().rev().filter(|_| of.gives_remainder) {
        if let (Some(first), Some(step)) = (&each.first, each.step)
            && step % divisor == 0
        {
            dividend = dividend.substitute(&Term::Var(each.var), first)?;
        }
    }
    let mut quotient = Affine::constant(dividend.constant.div_euclid(divisor));
    for (term, coefficient) in dividend.terms().filter(|(_, each)| each % divisor == 0) {
        quotient = quotient + &(Affine::term(term.clone()) * (coefficient / divisor));
    }
    let remainder = dividend.checked_add_scaled(&quotient, -divisor)?;
    let is_reduced = facts.form_range(&remainder).is_within(Interval::new(0, divisor - 1));
    is_reduced.then_some(if of.gives_remainder { remainder } else { quotient })
}

/// `a % m` is `a - m` where `m <= a < 2 * m`, and likewise in the periods beside it.
fn within_one_period(
    facts: &Facts,
    op: BinOp,
    dividend: &Affine,
    divisor: &Expr,
) -> Option<Affine> {
    let period = match op {
        BinOp::Rem | BinOp::FloorRem => facts.exact(divisor),
        BinOp::And => facts.exact(divisor) + 1,
        _ => return None,
    };
    [0, 1, -1, 2].into_iter().map(|periods| dividend.clone() - &(period.clone() * periods)).find(
        |remainder| facts.proves(&(period.clone() - remainder - 1)) && facts.proves(remainder),
    )
}
