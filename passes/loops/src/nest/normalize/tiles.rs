//! Merges the loops over tiles with the loops within them.
//!
//! ```text
//! for top in 0..n step 8 {                        for j in 0..m {
//!     for j in 0..m {                                 for i in 0..n { … }
//!         for i in top..min(top + 8, n) { … }     }
//! ```

use stripmine_analysis::{Affine, Facts, magnitude, range};
use stripmine_ir::loops::{Block, Expr, ExprKind, For, Kernel, Stmt, StmtKind, build, walk};
use stripmine_ir::{CmpOp, Scalar, Span};

use super::{is_tileable, tidied};
use crate::nest::band::{self, Axis, Band};
use crate::nest::domain::Range;
use crate::nest::schedule::{Row, Schedule, Scop};
use crate::rewriter::Rewriter;

/// A loop over tiles, merged with the one within them.
struct Merged {
    nest: Stmt,
    /// The origin of the loop within the tiles.
    within: Span,
    /// The loops that lay between the two.
    passed: usize,
    /// What must hold of a size that is known only at run time.
    is_positive: Option<Expr>,
}

pub fn merge(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let (mut nest, mut depth, mut conditions) = (stmt.clone(), 0usize, Vec::new());
    let (mut origins, mut grown, mut entered) = (Vec::new(), Vec::new(), Vec::new());
    // A loop that has taken in its tiles has left its place, so it lies within no others.
    while let Some(merged) =
        merge_outermost(rewriter, &nest).filter(|it| !grown.contains(&it.within))
    {
        grown.push(merged.within);
        // The loops that move out of an empty one would go round for nothing.
        let tiles = nest.as_for().filter(|_| merged.passed > 0);
        entered.extend(tiles.map(|it| Expr::compare(CmpOp::Lt, it.start.clone(), it.end.clone())));
        // The loops that have changed places, counted from the outside of the new nest.
        let moved = if merged.passed == 0 { 0 } else { merged.passed + 1 };
        depth = depth.saturating_sub(1).max(moved);
        origins.push(nest.span);
        conditions.extend(merged.is_positive);
        nest = merged.nest;
    }
    origins.first()?;
    if depth > 1 {
        let band = Band::of(rewriter.kernel, &rewriter.facts, &nest)?;
        (band.axes.len() >= depth && band::runs_through(&band.body)).then_some(())?;
        is_tileable(rewriter, &nest).then_some(())?;
        let scop = Scop::of_band(rewriter, &nest, &band, &[])?;
        let of_any_size: Vec<_> =
            (0..depth).map(|it| (Row::of_loop(&scop, it), i64::MAX)).collect();
        scop.justify(rewriter, &Schedule::Written.in_tiles(of_any_size))?;
    }
    conditions.into_iter().for_each(|condition| rewriter.assume(condition));
    for origin in origins {
        rewriter.remark(origin, "normalize", "merged with the loop within its tiles".to_owned());
    }
    entered.retain(|it| rewriter.facts.decide(it) != Some(true));
    Some(vec![match entered.into_iter().reduce(Expr::and) {
        Some(condition) => build::if_then(condition, vec![nest], stmt.span),
        None => nest,
    }])
}

fn merge_outermost(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Merged> {
    let tiles = stmt.as_for().filter(|it| !it.inclusive && !it.counts_down())?;
    let mut chain = vec![stmt];
    while let [inner] = &chain.last()?.as_for()?.body[..]
        && inner.as_for().is_some()
    {
        chain.push(inner);
    }
    // The loop within is the first whose bounds follow the tiles, or else whose body alone does.
    let follows = |stmt: &&Stmt| walk::any_own_expr(stmt, |part| part.as_var() == Some(tiles.var));
    let candidates = match chain[1..].iter().position(follows) {
        Some(at) => at + 1..at + 2,
        None => 1..chain.len(),
    };
    let is_plain = |it: &Expr| rewriter.facts.is_stable(it) && !it.can_fail();
    [&tiles.start, &tiles.end, &tiles.step].into_iter().all(is_plain).then_some(())?;
    candidates.into_iter().find_map(|at| merge_with(rewriter, &chain[..=at]))
}

/// Merges the first loop of `chain` with the last.
fn merge_with(rewriter: &mut Rewriter, chain: &[&Stmt]) -> Option<Merged> {
    let (within, between) = chain[1..].split_last()?;
    let (tiles, points) = (chain[0].as_for()?, within.as_for()?);
    // The extents of a local array are not among the expressions that `shift` looks at.
    let allocates = |it: &Stmt| matches!(it.kind, StmtKind::Alloc { .. });
    (band::runs_to_its_end(rewriter.kernel, points) && !walk::any_stmt(&points.body, &allocates))
        .then_some(())?;
    let step = rewriter.facts.exact(&tiles.step);
    let [inside, without_tiles] = [&chain[..chain.len() - 1], between].map(|loops| {
        let mut facts = rewriter.facts.clone();
        loops.iter().for_each(|it| _ = facts.enter(it, 0));
        facts
    });
    let added = shift(rewriter.kernel, tiles, points)?;
    let scale = added.checked_add(inside.exact(&points.start).coefficient(tiles.var))?;
    (1..1 << 12).contains(&scale).then_some(())?;
    let shift = Affine::var(tiles.var) * added;

    // In terms of `position = point + shift`, a tile runs from `scale × tile` for `scale × step`.
    let Axis { range, step: 1, .. } = Axis::of(&inside, within, &[])? else { return None };
    let [first] = &range.starts[..] else { return None };
    let start = first.clone() + &shift;
    let (own, offset) = start.split(tiles.var)?;
    let is_skewed = between.iter().filter_map(|it| it.as_for()).any(|it| offset.reads_var(it.var));
    (!is_skewed && rewriter.facts.is_stable_form(&offset)).then_some(())?;
    let full = start.checked_add_scaled(&step, scale)?;
    let mut ends: Vec<Affine> = range.ends.iter().map(|end| end.clone() + &shift).collect();
    ends.remove(ends.iter().position(|end| *end == full)?);
    (own == scale && !ends.iter().any(|end| end.reads_var(tiles.var))).then_some(())?;

    let is_positive = Expr::compare(CmpOp::Gt, tiles.step.clone(), Expr::int(0));
    let is_positive = (rewriter.facts.decide(&is_positive) != Some(true)).then_some(is_positive);
    is_positive.iter().all(|it| magnitude::reads_only_inputs(rewriter.kernel, it)).then_some(())?;
    let at =
        |facts: &Facts, tile: &Expr| offset.clone().checked_add_scaled(&facts.exact(tile), scale);
    let (first, last) = (at(&rewriter.facts, &tiles.start)?, at(&rewriter.facts, &tiles.end)?);
    [&first, &last, &step]
        .into_iter()
        .chain(&ends)
        .all(|it| rewriter.ensure_cannot_wrap(it))
        .then_some(())?;
    if !ends.iter().any(|end| without_tiles.proves(&(last.clone() - end))) {
        ends.push(at(&rewriter.facts, &range::stop(&rewriter.facts, tiles))?);
    }

    let kernel = &mut *rewriter.kernel;
    let position = kernel.vars.push(kernel.vars[points.var].clone());
    let point = (Affine::var(position) - &shift).to_expr();
    // Only the sum of the two is read, so any tile will do.
    let mut body = vec![
        Stmt::new(StmtKind::Let(tiles.var, Expr::int(0)), within.span),
        Stmt::new(StmtKind::Let(points.var, point), within.span),
    ];
    body.extend_from_slice(&points.body);
    let range = Range { starts: vec![first], ends };
    let merged = build::for_stmt(
        For::new(points.label, position, range.start(), range.end(), body),
        within.span,
    );
    let around = |inner: Stmt, outer: &&Stmt| {
        Some(build::for_stmt(build::with_body(outer.as_for()?, vec![inner]), outer.span))
    };
    let nest = between.iter().rev().try_fold(merged, around)?;
    let nest = if walk::has_loops(nest.blocks().next()?) { tidied(rewriter, nest)? } else { nest };
    Some(Merged { nest, within: within.span, passed: between.len(), is_positive })
}

/// How many times the body adds the variable of `tiles` to that of `points`, wherever it reads either.
fn shift(kernel: &Kernel, tiles: &For, points: &For) -> Option<i64> {
    // Merging changes the ranges of both, so nothing may be simplified by those.
    let facts = Facts::new(kernel);
    let mut ratio = None;
    let mut is_consistent = true;
    let mut check = |form: &Affine| {
        let [tile, point] = [tiles.var, points.var].map(|var| form.coefficient(var));
        if (tile, point) != (0, 0) {
            let own = tile.checked_div(point).filter(|own| own * point == tile);
            is_consistent &= own.is_some() && *ratio.get_or_insert(own) == own;
        }
    };
    walk::walk_stmts(&points.body, &mut |stmt| {
        stmt.for_each_expr(|expr| sums(&facts, expr, &mut check))
    });
    // A term that cancels may still fail.
    walk::walk_exprs(&points.body, &mut |part| {
        let divides = matches!(part.kind, ExprKind::Binary(op, ..) if op.divides_integers(part.ty));
        if divides || matches!(part.kind, ExprKind::Load(_)) {
            part.for_each_operand(|operand| sums(&facts, operand, &mut check));
        }
    });
    ratio.flatten().filter(|_| is_consistent)
}

/// Visits the largest sums of `i64`s on which the value of `expr` depends, and those within their terms.
fn sums(facts: &Facts, expr: &Expr, visit: &mut impl FnMut(&Affine)) {
    if expr.ty != Scalar::I64 {
        return expr.for_each_operand(|operand| sums(facts, operand, visit));
    }
    let form = facts.affine(expr);
    visit(&form);
    for (term, _) in form.terms() {
        term.as_written().for_each_operand(|operand| sums(facts, operand, visit));
    }
}
