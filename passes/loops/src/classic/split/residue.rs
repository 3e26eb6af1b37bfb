//! Separates the iterations by the remainder of the loop variable, so that `i % 2` is a constant.

use stripmine_analysis::range::Counted;
use stripmine_analysis::recurrence;
use stripmine_analysis::{Facts, endless, magnitude};
use stripmine_ir::loops::build::{self, plus};
use stripmine_ir::loops::{Block, Expr, ExprKind, For, Stmt, edit, walk, walk_exprs};
use stripmine_ir::{BinOp, Span};

use crate::canonical::simplify::Division;
use crate::classic::components::{Edge, Object, Order};
use crate::classic::unroll;
use crate::rewriter::Rewriter;

/// The most classes. A longer period is a mask or a bitmap to the vectorizer.
pub const MAX_PERIOD: i64 = 4;

pub fn split(rewriter: &mut Rewriter, for_loop: &For, origin: Span) -> Option<Block> {
    let (facts, eager) = (&rewriter.facts, rewriter.is_eager());
    let mut range = Counted::of(facts, for_loop).filter(|range| range.step.abs() == 1)?;
    let mut found = Vec::new();
    walk_exprs(&for_loop.body, &mut |expr| found.extend(Period::of(facts, expr, for_loop, &range)));
    let Period { length, aligned } = found.into_iter().max_by_key(|period| period.length)?;
    (eager || !(walk::has_loops(&for_loop.body) || rewriter.is_border(for_loop))).then_some(())?;
    let nodes = walk::size(&for_loop.body) * (length as usize + 1);
    (rewriter.ensure_bounds_cannot_wrap(&range) && rewriter.afford(nodes)).then_some(())?;

    let name = format!("{} % {length}", rewriter.kernel.axis_name(for_loop.var));
    if eager
        && aligned.is_none()
        && let Some(loops) = one_after_another(rewriter, for_loop, &range, length, origin)
    {
        rewriter.remark(origin, "split", format!("split into a loop for each value of `{name}`"));
        return Some(loops);
    }
    let text = format!("each iteration now covers all the values of `{name}`");
    rewriter.remark(origin, "split", text);
    let mut for_loop = for_loop.clone();
    let exit = edit::redirect_breaks(rewriter.kernel, &mut for_loop.body, for_loop.label);
    let mut loops = Vec::new();
    if let Some(aligned) = aligned {
        let end = Expr::binary(BinOp::Min, aligned.clone(), range.end.clone());
        let head = edit::renamed(rewriter.kernel, For { end, ..for_loop.clone() });
        loops.extend(super::border(rewriter, head, origin));
        range.first = aligned;
    }
    loops.extend(side_by_side(rewriter, for_loop, &range, length, origin));
    Some(build::labelled(exit, loops, origin))
}

/// A division of the loop variable by a small constant.
struct Period {
    length: i64,
    /// The first value of the variable with a known remainder, unless that is the first of all.
    aligned: Option<Expr>,
}

impl Period {
    fn of(facts: &Facts, expr: &Expr, for_loop: &For, range: &Counted) -> Option<Period> {
        let ExprKind::Binary(op, a, b) = &expr.kind else { return None };
        let length = Division::of(*op, b)?.divisor.filter(|&divisor| divisor <= MAX_PERIOD)?;
        (!a.reads_memory() && a.reads_var(for_loop.var)).then_some(())?;
        let (slope, rest) =
            facts.affine(a).split(for_loop.var).filter(|(slope, _)| slope % length != 0)?;
        let first = rest.clone().checked_add_scaled(&facts.exact(&range.first), slope)?;
        if first.terms().all(|(_, coefficient)| coefficient % length == 0) {
            return Some(Period { length, aligned: None });
        }
        // On a chessboard, `(i + j) % 2`, each row starts differently.
        let declares = |stmt: &Stmt| stmt.declared_var().is_some_and(|var| rest.reads_var(var));
        let is_known = facts.is_stable_form(&first) && !walk::any_stmt(&for_loop.body, &declares);
        let is_small =
            magnitude::cannot_wrap(facts, &first) && magnitude::cannot_wrap(facts, &rest);
        ((slope, range.step) == (1, 1) && is_known && is_small && !a.can_fail()).then(|| {
            let periods =
                Expr::binary(BinOp::FloorDiv, (first + (length - 1)).to_expr(), Expr::int(length));
            Period { length, aligned: Some((facts.exact(&periods) * length - &rest).to_expr()) }
        })
    }
}

/// A loop for each class, if no dependence leads from one class to another.
fn one_after_another(
    rewriter: &mut Rewriter,
    for_loop: &For,
    range: &Counted,
    period: i64,
    origin: Span,
) -> Option<Block> {
    (!endless::may_hide_fault(rewriter.kernel, &for_loop.body)).then_some(())?;
    let order = Order::of(rewriter, for_loop)?;
    let kernel = &*rewriter.kernel;
    let commutes = |var| {
        kernel.vars[var].ty.is_integer() && recurrence::is_commutative(kernel, &for_loop.body, var)
    };
    let binds =
        |edge: &&Edge| edge.carried && !matches!(edge.on, Object::Var(var) if commutes(var));
    let mut carried = order.edges.iter().filter(binds);
    carried
        .all(|edge| edge.distance.is_some_and(|distance| distance % period == 0))
        .then_some(())?;
    order.assume_guards(rewriter);
    rewriter.assume_apart(&for_loop.body, &for_loop.body);
    let class = |class: i64| {
        let mut copy = edit::renamed(rewriter.kernel, for_loop.clone());
        copy.start = plus(range.first.clone(), class * range.step);
        copy.step = Expr::int(period * range.step);
        build::for_stmt(copy, origin)
    };
    Some((0..period).map(class).collect())
}

/// One loop over whole periods, which keeps the order and passes over the arrays once.
fn side_by_side(
    rewriter: &mut Rewriter,
    mut remainder: For,
    range: &Counted,
    period: i64,
    origin: Span,
) -> Block {
    let kernel = &mut *rewriter.kernel;

    let periods = Expr::binary(BinOp::Div, range.trips(&rewriter.facts), Expr::int(period));
    let after = |periods| range.after(Expr::binary(BinOp::Mul, Expr::int(period), periods));

    let var = kernel.vars.push(kernel.vars[remainder.var].clone());
    let first = after(kernel.read(var));
    let values = (0..period).map(|class| plus(first.clone(), class * range.step));
    let body = unroll::iterations(kernel, &remainder, values, origin);
    let mut main = For::new(kernel.new_label(), var, Expr::int(0), periods.clone(), body);
    main.hints = remainder.hints.clone();
    // The promise was about the old iterations.
    main.hints.ivdep = false;
    remainder.start = after(periods);
    let mut loops = vec![build::for_stmt(main, origin)];
    loops.extend(super::border(rewriter, remainder, origin));
    loops
}
