//! Cuts a flat loop into rows of `w` iterations, in which `i / w` stands still and `i % w` counts.
//! With an offset, as in `ring[(head + i) % w]`, the rows are the turns of a ring buffer.

use stripmine_analysis::range::Counted;
use stripmine_analysis::{Affine, Effects, Facts, magnitude};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, For, build, edit, print, walk, walk_exprs, walk_exprs_mut,
};
use stripmine_ir::{BinOp, CmpOp, Scalar, Span};

use crate::canonical::simplify::{self, Division};
use crate::rewriter::Rewriter;

/// Shorter constant rows cost more than the division by a constant that they save.
pub const SHORTEST_ROW: i64 = 32;

/// Each offset adds a loop to the nest.
const MOST_OFFSETS: usize = 3;

/// What `(i + offset) / length` and `(i + offset) % length` have in common.
#[derive(PartialEq)]
struct Period {
    offset: Affine,
    length: Expr,
    /// Whether the division rounds towards zero, so that `i + offset` must not be negative.
    truncates: bool,
}

pub fn split(rewriter: &mut Rewriter, for_loop: &For, origin: Span) -> Option<Block> {
    let range = Counted::of(&rewriter.facts, for_loop).filter(|range| range.step == 1)?;
    (!walk::has_loops(&for_loop.body) && !rewriter.is_border(for_loop)).then_some(())?;
    let period = choose(rewriter, for_loop)?;
    ensure_exact(rewriter, for_loop, &range, &period)?;

    let (kernel, length) = (&mut *rewriter.kernel, &period.length);
    let shifted = |index: &Expr| match period.offset.as_constant() {
        Some(0) => index.clone(),
        _ => Expr::binary(BinOp::Add, index.clone(), period.offset.to_expr()),
    };
    let [quotient, remainder] = match period.truncates {
        true => [BinOp::Div, BinOp::Rem],
        false => [BinOp::FloorDiv, BinOp::FloorRem],
    };
    let (index, base) =
        (kernel.read(for_loop.var), kernel.new_var("row", Scalar::I64, false, origin));
    let mut inner = for_loop.clone();
    let exit = edit::redirect_breaks(kernel, &mut inner.body, for_loop.label);
    walk_exprs_mut(&mut inner.body, &mut |expr| {
        if let Some((own, gives_remainder)) = period_of(&rewriter.facts, expr, for_loop)
            && own == period
        {
            let value = match gives_remainder {
                true => Expr::binary(BinOp::Sub, index.clone(), kernel.read(base)),
                false => Expr::binary(quotient, shifted(&kernel.read(base)), length.clone()),
            };
            *expr = value.at(expr.span);
        }
    });
    let row_end = Expr::binary(BinOp::Add, kernel.read(base), length.clone());
    inner.start = Expr::binary(BinOp::Max, kernel.read(base), range.first.clone());
    inner.end = Expr::binary(BinOp::Min, row_end, range.end.clone());
    let overhang = Expr::binary(remainder, shifted(&range.first), length.clone());
    let first_row = match shifted(&range.first).as_int() {
        Some(0) => range.first,
        _ => Expr::binary(BinOp::Sub, range.first, overhang),
    };
    let body = vec![build::for_stmt(inner, origin)];
    let mut rows = For::new(kernel.new_label(), base, first_row, range.end, body);
    rows.step = length.clone();
    let text = format!(
        "cut into rows of `{}` iterations, which need no division",
        print::expr(kernel, length)
    );
    rewriter.remark(origin, "split", text);
    // A test such as `i % w == 0` now marks a border of each row.
    let mut rows = build::for_stmt(rows, origin);
    rewriter.descend(&mut rows, |rewriter, row| {
        simplify::block(rewriter, row);
        rewriter.outside_in(row, super::split);
    });
    Some(build::labelled(exit, vec![rows], origin))
}

/// The period to cut by, if all that are long enough have one length. One with no offset goes first.
fn choose(rewriter: &Rewriter, for_loop: &For) -> Option<Period> {
    let (mut periods, effects) = (Vec::new(), Effects::of(rewriter.kernel, &for_loop.body));
    let mut consider = |expr: &Expr| {
        let is_suitable = |Period { length, .. }: &Period| match length.as_int() {
            Some(length) => length >= SHORTEST_ROW,
            None => magnitude::reads_only_inputs(rewriter.kernel, length) && !length.can_fail(),
        };
        let period = period_of(&rewriter.facts, expr, for_loop).map(|(period, _)| period);
        let is_new = |it: &Period| periods.len() <= MOST_OFFSETS && !periods.contains(it);
        // A `let` of the body is stable, but has another value in each iteration.
        let stands_still = |it: &Period| effects.is_invariant_form(&it.offset);
        periods.extend(period.filter(is_suitable).filter(stands_still).filter(is_new));
    };
    // A mask that is no subscript picks a bit, for which the lanes have better means.
    let is_mask = |expr: &Expr| matches!(expr.kind, ExprKind::Binary(BinOp::And, ..));
    walk_exprs(&for_loop.body, &mut |expr| _ = (!is_mask(expr)).then(|| consider(expr)));
    walk::walk_places(&for_loop.body, &mut |place, _| place.indices().for_each(&mut consider));
    let suits = periods.len() <= MOST_OFFSETS
        && periods.iter().all(|period| period.length == periods[0].length);
    periods
        .into_iter()
        .filter(|_| suits)
        .min_by_key(|period| period.offset.as_constant() != Some(0))
}

/// The period of a division, a remainder or a mask, and whether it gives the remainder.
fn period_of(facts: &Facts, expr: &Expr, for_loop: &For) -> Option<(Period, bool)> {
    let ExprKind::Binary(op, a, b) = &expr.kind else { return None };
    (expr.ty == Scalar::I64 && *op != BinOp::Shr && a.reads_var(for_loop.var)).then_some(())?;
    let Division { divisor, gives_remainder, truncates } = Division::of(*op, b)?;
    let (1, offset) = facts.affine(a).split(for_loop.var)? else { return None };
    let length = divisor.map_or_else(|| Expr::clone(b), Expr::int);
    (facts.is_stable_form(&offset) && !a.can_fail())
        .then_some((Period { offset, length, truncates }, gives_remainder))
}

/// Makes sure that the length is positive, and that no sum wraps or is negative where that matters.
fn ensure_exact(
    rewriter: &mut Rewriter,
    for_loop: &For,
    range: &Counted,
    period: &Period,
) -> Option<()> {
    let (facts, offset) = (&rewriter.facts, &period.offset);
    let mut needed = vec![Expr::compare(CmpOp::Ge, period.length.clone(), Expr::int(1))];
    if period.truncates && !facts.proves(&(facts.exact(&range.first) + offset)) {
        // What is taken away is likely to be positive, so that the guard would fail.
        let only_adds = offset.constant >= 0 && offset.terms().all(|(_, factor)| factor > 0);
        // Only a subscript rules a negative one out. `((i + k) % n + n) % n` even expects it.
        let mut is_subscript = false;
        walk::walk_places(&for_loop.body, &mut |place, _| {
            let mut periods = place.indices().filter_map(|index| period_of(facts, index, for_loop));
            is_subscript |= periods.any(|(own, _)| own == *period);
        });
        (only_adds && is_subscript && facts.range(&range.first).least >= 0).then_some(())?;
        needed.push(offset.is_not_negative());
    }
    needed.retain(|condition| rewriter.facts.decide(condition) != Some(true));
    let can_assume = |condition: &Expr| {
        rewriter.facts.decide(condition).is_none()
            && magnitude::reads_only_inputs(rewriter.kernel, condition)
            && !condition.can_fail()
    };
    let is_exact = needed.iter().all(can_assume)
        && rewriter.ensure_bounds_cannot_wrap(range)
        && rewriter.ensure_cannot_wrap(&period.offset)
        && rewriter.ensure_cannot_wrap(&rewriter.facts.exact(&period.length));
    is_exact.then(|| needed.into_iter().for_each(|condition| rewriter.assume(condition)))
}
