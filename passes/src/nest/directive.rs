//! `@tile(a, b, …)`. Loops may be tiled together when no dependence runs backwards along any of
//! them, as in Wolf and Lam, "A data locality optimizing algorithm" (1991).

use stripmine_ir::loops::{Block, Expr, For, Stmt, StmtKind};
use stripmine_ir::{Diagnostic, Scalar};

use super::band::{self, Band};
use super::fission;
use super::order::{self, Order};
use crate::analysis::{Dependence, Direction};
use crate::transform::counted::Counted;
use crate::transform::edit;
use crate::transform::rewriter::Rewriter;

pub fn is_directed(stmt: &Stmt) -> bool {
    stmt.as_for().is_some_and(|for_loop| !for_loop.hints.tile.is_empty())
}

pub fn tile(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let mut for_loop = stmt.as_for().filter(|_| is_directed(stmt))?.clone();
    let sizes = std::mem::take(&mut for_loop.hints.tile);
    match tiled(rewriter, edit::for_stmt(for_loop, stmt.span), &sizes) {
        Ok(block) => {
            // The loops inside may have directives of their own.
            let mut block = rewriter.kernel.duplicate(&block);
            rewriter.outside_in(&mut block, tile);
            Some(block)
        }
        Err(reason) => {
            let message = format!("cannot tile this loop: {reason}");
            rewriter.context.diagnostics.push(Diagnostic::error(stmt.span, message));
            None
        }
    }
}

fn tiled(rewriter: &mut Rewriter, mut stmt: Stmt, sizes: &[i64]) -> Result<Block, String> {
    count_by_one(rewriter, &mut stmt, sizes.len());
    let mut band = Band::of(rewriter.kernel, &rewriter.facts, &stmt)
        .ok_or("its step is not a constant, its bounds can fail, or it may be left early")?;
    if band.axes.len() < sizes.len() && edit::has_loops(&band.body) {
        if let Some((parts, order)) = fission::parts(rewriter, &band) {
            order.rely_on(rewriter, &stmt);
            let parts = parts.into_iter().map(|part| tiled(rewriter, part, sizes));
            return Ok(parts.collect::<Result<Vec<Block>, String>>()?.concat());
        }
        pass_down(rewriter, &mut band, sizes)?;
    }
    let depth = sizes.len().min(band.axes.len());
    let whole = band.to_stmt(rewriter.kernel);
    let graph = order::graph(rewriter, &whole).ok_or("it has too many accesses to analyse")?;
    let runs_backwards = |dependence: &&Dependence| {
        let forwards = [Direction::Less, Direction::Equal, Direction::LessOrEqual];
        dependence.components.iter().take(depth).any(|it| !forwards.contains(&it.direction))
    };
    let binds = order::binds(&graph, &whole);
    if let Some(blocker) = graph.dependences().filter(|it| binds(it)).find(runs_backwards) {
        return Err(format!("tiles would reverse a dependence: {}", graph.describe(blocker)));
    }
    let order = Order::from_graph(&graph, binds);
    band::ensure_safe_bounds(rewriter, &band.axes)
        .ok_or("its bounds may be too large to add to")?;
    order.rely_on(rewriter, &whole);

    let (mut tiles, mut points) = (Vec::new(), band.axes.clone());
    let outer = Band { axes: band.axes[..depth].to_vec(), body: Vec::new() };
    for (at, &size) in sizes[..depth].iter().enumerate() {
        // With its loop outermost, the range of a variable holds all the values that it takes.
        let schedule: Vec<usize> =
            [at].into_iter().chain((0..depth).filter(|&it| it != at)).collect();
        let all = outer.permuted(&schedule).ok_or("its bounds would need a division")?.remove(0);
        let own = all.tiles(rewriter.kernel, size);
        points[at].range = all.within(&own).range.intersect(&points[at].range);
        tiles.push(own);
    }
    let schedule = band::names(rewriter.kernel, tiles.iter().chain(&points));
    let distances = order.distances(0..band.axes.len());
    for (axis, size) in band.axes.iter().zip(sizes) {
        let text = format!("tiled by {size}; schedule {schedule}; distances {distances}");
        rewriter.remark(axis.origin, "tile", text);
    }
    Ok(band::nest(rewriter.kernel, &[tiles, points].concat(), band.body))
}

/// Gives the sizes that the band has no loop for to the loops in its body. That is all that can be
/// done where a variable, such as a sum, lives across those.
fn pass_down(rewriter: &Rewriter, band: &mut Band, sizes: &[i64]) -> Result<(), String> {
    if !(1..band.body.len()).any(|cut| fission::shares(rewriter, &band.body, cut)) {
        return Err("the loops inside it cannot be made one perfect nest with affine bounds".into());
    }
    for stmt in &mut band.body {
        if let StmtKind::For(inner) = &mut stmt.kind {
            inner.hints.tile = sizes[band.axes.len()..].to_vec();
        }
    }
    Ok(())
}

/// Gives the outermost `depth` loops of a nest a counter, where their step is another constant.
fn count_by_one(rewriter: &mut Rewriter, stmt: &mut Stmt, depth: usize) {
    let StmtKind::For(for_loop) = &mut stmt.kind else { return };
    if depth > 1 {
        let mut body = std::mem::take(&mut for_loop.body);
        rewriter.within(for_loop, |rewriter| {
            body.iter_mut().for_each(|inner| count_by_one(rewriter, inner, depth - 1))
        });
        for_loop.body = body;
    }
    if for_loop.inclusive && rewriter.ensure_moderate(&rewriter.facts.exact(&for_loop.end)) {
        let beyond = if for_loop.counts_down() { -1 } else { 1 };
        (for_loop.end, for_loop.inclusive) = (edit::plus(for_loop.end.clone(), beyond), false);
    }
    let Some(range) = Counted::of(&rewriter.facts, for_loop) else { return };
    if range.step == 1 || range.can_fail() || !rewriter.ensure_moderate_bounds(&range) {
        return;
    }
    let name = format!("{}_count", rewriter.kernel.vars[for_loop.var].name);
    let counter = rewriter.kernel.new_var(&name, Scalar::I64, false, stmt.span);
    let value = StmtKind::Let(for_loop.var, range.after(rewriter.kernel.read(counter)));
    let body = [vec![Stmt::new(value, stmt.span)], std::mem::take(&mut for_loop.body)].concat();
    let counted =
        For::new(for_loop.label, counter, Expr::int(0), range.trips(&rewriter.facts), body);
    **for_loop = For { hints: for_loop.hints.clone(), ..counted };
}
