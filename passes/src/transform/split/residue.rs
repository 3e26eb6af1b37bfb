//! Separates the iterations by the remainder of the loop variable, so that `i % 2` is a constant.

use stripmine_ir::loops::{Block, Expr, ExprKind, For, walk_exprs};
use stripmine_ir::{BinOp, Span};

use crate::analysis::Facts;
use crate::transform::counted::Counted;
use crate::transform::edit::{self, plus};
use crate::transform::order::Order;
use crate::transform::rewriter::Rewriter;
use crate::transform::simplify::Division;
use crate::transform::unroll;

/// The most classes. A longer period is a mask or a bitmap to the vectorizer.
const MAX_PERIOD: i64 = 4;

pub fn split(rewriter: &mut Rewriter, for_loop: &For, origin: Span) -> Option<Block> {
    let (facts, eager) = (&rewriter.facts, rewriter.is_eager());
    let range = Counted::of(facts, for_loop).filter(|range| range.step.abs() == 1)?;
    let mut period = 1;
    walk_exprs(&for_loop.body, &mut |expr| {
        period = period.max(period_of(facts, expr, for_loop, &range))
    });
    (period > 1 && (eager || !(edit::has_loops(&for_loop.body) || rewriter.is_border(for_loop))))
        .then_some(())?;
    let nodes = edit::size(&for_loop.body) * period as usize;
    (rewriter.ensure_moderate_bounds(&range) && rewriter.afford(nodes)).then_some(())?;

    let name = format!("{} % {period}", rewriter.kernel.vars[for_loop.var].name);
    if eager && let Some(loops) = one_after_another(rewriter, for_loop, &range, period, origin) {
        rewriter.remark(origin, "split", format!("split into a loop for each value of `{name}`"));
        return Some(loops);
    }
    rewriter.remark(
        origin,
        "split",
        format!("each iteration now covers all the values of `{name}`"),
    );
    Some(side_by_side(rewriter, for_loop, &range, period, origin))
}

/// The divisor, if `expr` divides the loop variable by a small one and the first remainder is known.
fn period_of(facts: &Facts, expr: &Expr, for_loop: &For, range: &Counted) -> i64 {
    let period = || {
        let ExprKind::Binary(op, a, b) = &expr.kind else { return None };
        let period = Division::of(*op, b)?.divisor.filter(|&divisor| divisor <= MAX_PERIOD)?;
        (!a.reads_memory() && a.reads_var(for_loop.var)).then_some(())?;
        let (slope, rest) = facts.affine(a).split(for_loop.var)?;
        let first = facts.exact(&range.first) * slope + &rest;
        (slope % period != 0 && first.terms().all(|(_, n)| n % period == 0)).then_some(period)
    };
    period().unwrap_or(1)
}

/// A loop for each class, if no dependence leads from one class to another.
fn one_after_another(
    rewriter: &mut Rewriter,
    for_loop: &For,
    range: &Counted,
    period: i64,
    origin: Span,
) -> Option<Block> {
    let order = Order::of(rewriter, for_loop)?;
    let mut carried = order.edges.iter().filter(|edge| edge.carried && !edge.commutes);
    carried
        .all(|edge| edge.distance.is_some_and(|distance| distance % period == 0))
        .then_some(())?;
    order.assume_guards(rewriter);
    rewriter.assume_apart(&for_loop.body, &for_loop.body);
    let class = |class: i64| {
        let mut copy = edit::renamed(rewriter.kernel, for_loop.clone());
        copy.start = plus(range.first.clone(), class * range.step);
        copy.step = Expr::int(period * range.step);
        edit::for_stmt(copy, origin)
    };
    Some((0..period).map(class).collect())
}

/// One loop over whole periods, which keeps the order and passes over the arrays once.
fn side_by_side(
    rewriter: &mut Rewriter,
    for_loop: &For,
    range: &Counted,
    period: i64,
    origin: Span,
) -> Block {
    let kernel = &mut *rewriter.kernel;
    let mut remainder = for_loop.clone();
    let exit = edit::redirect_breaks(kernel, &mut remainder.body, for_loop.label);
    let periods = Expr::binary(BinOp::Div, range.trips(&rewriter.facts), Expr::int(period));
    let after = |periods| range.after(Expr::binary(BinOp::Mul, Expr::int(period), periods));

    let var = kernel.vars.push(kernel.vars[for_loop.var].clone());
    let first = after(kernel.read(var));
    let values = (0..period).map(|class| plus(first.clone(), class * range.step));
    let body = unroll::iterations(kernel, &remainder, values, origin);
    let mut main = For::new(kernel.new_label(), var, Expr::int(0), periods.clone(), body);
    main.hints = for_loop.hints.clone();
    // The promise was about the old iterations.
    main.hints.ivdep = false;
    remainder.start = after(periods);
    let mut loops = vec![edit::for_stmt(main, origin)];
    loops.extend(super::border(rewriter, remainder, origin));
    edit::labelled(exit, loops, origin)
}
