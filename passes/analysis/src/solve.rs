//! Solves the conditions of a guard that are linear in one input, so that one range stands for them all.
//!
//! ```text
//! exact(-7 * stride <= 0) && exact(7 * stride + 7 < 8 * stride)     is     8 <= stride < 2^60
//! ```

use stripmine_ir::loops::{Expr, ExprKind};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp};

use crate::Interval;

/// `slope * input + offset`
type Line = (i128, i128);

struct Solver<'a> {
    input: Option<&'a Expr>,
    /// Its values for which all that has been seen holds.
    values: Interval,
}

/// A comparison that is linear in one input.
struct Solution<'a> {
    input: &'a Expr,
    /// The values for which nothing in it wraps.
    exact: Interval,
    /// Those of them for which it holds.
    holds: Interval,
}

/// Tests that hold just when `checks` and `tests` all do: the ranges and what is left of the checks, and then
/// what is left of the tests, which may rely on those.
pub(crate) fn merged(checks: &[Expr], tests: &[Expr]) -> [Vec<Expr>; 2] {
    let mut ranges: Vec<(&Expr, Interval)> = Vec::new();
    let mut others: Vec<&Expr> = Vec::new();
    for test in tests {
        let solution = if let ExprKind::Exact(test) = &test.kind { solve(test) } else { None };
        match solution.map(|it| (ranges.iter_mut().find(|known| known.0 == it.input), it)) {
            Some((Some(known), it)) => known.1 = known.1.intersect(it.holds),
            Some((None, it)) => ranges.push((it.input, it.holds)),
            None => others.push(test),
        }
    }
    // Arithmetic that may wrap is as good, where those ranges keep it from wrapping.
    let mut is_left = |test: &&Expr| {
        let Some(it) = solve(test) else { return true };
        let known =
            ranges.iter_mut().find(|known| known.0 == it.input && known.1.is_within(it.exact));
        known.map(|known| known.1 = known.1.intersect(it.holds)).is_none()
    };
    let checks: Vec<Expr> = checks.iter().filter(&mut is_left).cloned().collect();
    let others = others.into_iter().filter(&mut is_left).cloned().collect();
    [
        ranges.into_iter().map(|(input, values)| is_among(input, values)).chain(checks).collect(),
        others,
    ]
}

fn solve(test: &Expr) -> Option<Solution<'_>> {
    let ExprKind::Compare(op, a, b) = &test.kind else { return None };
    let (low, high, gap) = match op {
        CmpOp::Le | CmpOp::Lt => (a, b, i128::from(*op == CmpOp::Lt)),
        CmpOp::Ge | CmpOp::Gt => (b, a, i128::from(*op == CmpOp::Gt)),
        CmpOp::Eq | CmpOp::Ne => return None,
    };
    let mut solver = Solver { input: None, values: Interval::of(Scalar::I64) };
    let (low, high, is_unsigned) = match (&low.kind, high.as_const()) {
        // This is how an extent is checked.
        (ExprKind::Cast(signed), Some(limit)) if low.ty == Scalar::U64 && limit.as_i64() >= 0 => {
            (solver.line(signed)?, (0, limit.as_i128()), true)
        }
        _ => (solver.line(low)?, solver.line(high)?, false),
    };
    let exact = solver.values;
    solver.keep_not_negative((high.0 - low.0, high.1 - low.1 - gap));
    if is_unsigned {
        solver.keep_not_negative(low);
    }
    Some(Solution { input: solver.input?, exact, holds: solver.values })
}

/// The test that the `i64` `input` is one of `values`.
fn is_among(input: &Expr, Interval { least, greatest }: Interval) -> Expr {
    if least > greatest {
        return Expr::constant(false);
    }
    let above = Expr::binary(BinOp::Sub, input.clone(), Expr::int(least as i64));
    Expr::compare(CmpOp::Le, above.cast(Scalar::U64), Expr::constant((greatest - least) as u64))
}

impl<'a> Solver<'a> {
    /// Also drops the values for which some part of `expr` wraps.
    fn line(&mut self, expr: &'a Expr) -> Option<Line> {
        let (slope, offset) = match &expr.kind {
            _ if expr.ty != Scalar::I64 => return None,
            _ if let Some(constant) = expr.as_int() => (0, constant.into()),
            ExprKind::Binary(op @ (BinOp::Add | BinOp::Sub | BinOp::Mul), a, b) => {
                match (op, self.line(a)?, self.line(b)?) {
                    (BinOp::Add, a, b) => (a.0 + b.0, a.1 + b.1),
                    (BinOp::Sub, a, b) => (a.0 - b.0, a.1 - b.1),
                    (_, (0, factor), line) | (_, line, (0, factor)) => {
                        (line.0 * factor, line.1 * factor)
                    }
                    _ => return None,
                }
            }
            ExprKind::Unary(UnOp::Neg, a) => self.line(a).map(|line| (-line.0, -line.1))?,
            ExprKind::Var(_) => self.as_input(expr)?,
            ExprKind::Cast(narrow) if narrow.as_var().is_some() => self.as_input(expr)?,
            _ => return None,
        };
        let all = Interval::of(Scalar::I64);
        self.keep_not_negative((slope, offset - all.least));
        self.keep_not_negative((-slope, all.greatest - offset));
        (all.contains(slope) && all.contains(offset)).then_some((slope, offset))
    }

    fn as_input(&mut self, expr: &'a Expr) -> Option<Line> {
        (*self.input.get_or_insert(expr) == expr).then_some((1, 0))
    }

    fn keep_not_negative(&mut self, (slope, offset): Line) {
        let Interval { least, greatest } = &mut self.values;
        match slope {
            1.. => *least = (*least).max(-offset.div_euclid(slope)),
            ..0 => *greatest = (*greatest).min(offset.div_euclid(-slope)),
            0 if offset < 0 => *least = i128::MAX,
            0 => {}
        }
    }
}
