//! Makes the loops of a nest count up, and its subscripts rise with them.
//!
//! ```text
//! for y in 0..h {                          for y in 0..h {
//!     for x in 0..w {                          for x in 0..w {
//!         b[x, h - 1 - y] = a[y, x];               b[x, y] = a[h - 1 - y, x];
//! ```

use stripmine_analysis::Affine;
use stripmine_ir::Span;
use stripmine_ir::loops::{Block, Expr, Stmt, StmtKind, VarId, walk};

use super::{is_tileable, tidied};
use crate::nest::band::{self, Axis, Band};
use crate::nest::schedule::{Schedule, Scop};
use crate::nest::stride::{self, Stride};
use crate::rewriter::Rewriter;

pub fn count_up(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let (mut nest, mut reordered, mut origins) = (stmt.clone(), Vec::new(), Vec::new());
    let mark = rewriter.facts.mark();
    let walks_far = turn(rewriter, &mut nest, &mut Vec::new(), &mut reordered, &mut origins);
    rewriter.facts.rewind(mark);
    origins.first().filter(|_| rewriter.is_eager() || !is_tileable(rewriter, stmt))?;
    let nest = tidied(rewriter, nest)?;
    let band = Band::of(rewriter.kernel, &rewriter.facts, &nest)?;
    (walks_far? || is_tileable(rewriter, &nest)).then_some(())?;
    if let Some(&deepest) = reordered.last() {
        (deepest < band.axes.len() && band::runs_through(&band.body)).then_some(())?;
        let scop = Scop::of_band(rewriter, &nest, &band, &[])?;
        scop.justify(rewriter, &Schedule::Written.parallel_in(reordered))?;
    }
    for origin in origins {
        rewriter.remark(
            origin,
            "normalize",
            "turned round, so that its subscripts rise".to_owned(),
        );
    }
    Some(vec![nest])
}

/// Turns the loop `stmt` and the perfect nest in it. Notes the depths of those that now visit their
/// iterations in the opposite order, and tells whether the innermost strides far through memory.
fn turn(
    rewriter: &mut Rewriter,
    stmt: &mut Stmt,
    outer: &mut Vec<Axis>,
    reordered: &mut Vec<usize>,
    origins: &mut Vec<Span>,
) -> Option<bool> {
    let (axis, depth) = (Axis::of(&rewriter.facts, stmt, outer)?, outer.len());
    let StmtKind::For(for_loop) = &mut stmt.kind else { return None };
    let mirrors = only_falls(rewriter, &for_loop.body, axis.var);
    let is_turned = mirrors || axis.step < 0;
    band::runs_to_its_end(rewriter.kernel, for_loop).then_some(())?;
    outer.push(axis.clone());
    if is_turned {
        band::ensure_safe_bounds(rewriter, outer).then_some(())?;
        origins.push(stmt.span);
        reordered.extend((mirrors != (axis.step < 0)).then_some(depth));
    }

    rewriter.facts.enter_loop(for_loop);
    let walks_far = match &mut for_loop.body[..] {
        [inner] if inner.as_for().is_some() => turn(rewriter, inner, outer, reordered, origins)?,
        body => {
            let accesses = stride::accesses(rewriter, body);
            !walk::has_loops(body)
                && accesses.iter().any(|it| it.stride(rewriter, axis.var) == Stride::Far)
        }
    };
    if is_turned {
        let kernel = &mut *rewriter.kernel;
        let (start, end) = (axis.range.start(), axis.range.end());
        if mirrors {
            for_loop.var = kernel.vars.push(kernel.vars[axis.var].clone());
            let facts = &rewriter.facts;
            let mirrored =
                facts.exact(&start) + &facts.exact(&end) - &Affine::var(for_loop.var) - 1;
            for_loop
                .body
                .insert(0, Stmt::new(StmtKind::Let(axis.var, mirrored.to_expr()), stmt.span));
        }
        (for_loop.start, for_loop.end, for_loop.step) = (start, end, Expr::int(1));
    }
    Some(walks_far)
}

/// Whether some access moves to the element before as `var` rises, and none to the one after.
fn only_falls(rewriter: &Rewriter, body: &[Stmt], var: VarId) -> bool {
    let accesses = stride::accesses(rewriter, body);
    let moves = |sign: i64| {
        accesses.iter().any(|it| it.byte_stride(rewriter, var) == Some(sign * it.bytes))
    };
    moves(-1) && !moves(1)
}
