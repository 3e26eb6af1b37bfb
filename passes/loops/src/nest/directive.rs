//! `@tile(a, b, …)`. Loops may be tiled together when no dependence runs backwards along any of
//! them, as in Wolf and Lam, "A data locality optimizing algorithm" (1991).

use stripmine_analysis::endless;
use stripmine_analysis::range::Counted;
use stripmine_ir::loops::{Block, Expr, For, Stmt, StmtKind, build};
use stripmine_ir::{Diagnostic, Scalar};

use super::band::Band;
use super::fission;
use super::schedule::{
    self, Blocked, Distances, Grain, Model, Proposal, Scop, Wishes, arrange, explain,
};
use crate::Obstacle;
use crate::rewriter::Rewriter;

pub fn is_directed(stmt: &Stmt) -> bool {
    stmt.as_for().is_some_and(|for_loop| !for_loop.hints.tile.is_empty())
}

pub fn tile(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let mut for_loop = stmt.as_for().filter(|_| is_directed(stmt))?.clone();
    let sizes = std::mem::take(&mut for_loop.hints.tile);
    match tiled(rewriter, build::for_stmt(for_loop, stmt.span), &sizes) {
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

fn tiled(rewriter: &mut Rewriter, mut stmt: Stmt, mut sizes: &[i64]) -> Result<Block, String> {
    if sizes.len() > 1 && endless::may_hide_fault(rewriter.kernel, std::slice::from_ref(&stmt)) {
        // Tiles of one loop keep the order of the source.
        sizes = &sizes[..1];
        let text = "the loops inside it are not tiled: in another order, a loop that never ends \
                    could hide a run-time error";
        rewriter.remark(stmt.span, "tile", text.to_owned());
    }
    assume_no_wrap(rewriter, &stmt, sizes.len());
    count_by_one(rewriter, &mut stmt, sizes.len());
    tile_by(rewriter, &stmt, sizes).or_else(|reason| {
        let band = pass_down(rewriter, &stmt, sizes).ok_or(reason)?;
        let stmt = band.to_stmt(rewriter.kernel);
        tile_by(rewriter, &stmt, &sizes[..band.axes.len()])
    })
}

struct Directed<'a> {
    model: &'a Model<'a>,
    sizes: &'a [i64],
}

impl Wishes for Directed<'_> {
    fn size(&self, group: &[usize], depth: usize) -> Option<i64> {
        let has_loop = depth < self.model.statements[self.model.lead(group)].axes.len();
        self.sizes.get(depth).copied().filter(|_| has_loop)
    }

    fn isolates(&self, _: &[usize]) -> bool {
        false
    }
}

/// Tiles a nest by these `sizes`, or tells why that cannot be done.
fn tile_by(rewriter: &mut Rewriter, stmt: &Stmt, sizes: &[i64]) -> Result<Block, String> {
    let block = std::slice::from_ref(stmt);
    let model = Model::of(rewriter, block, Grain::Statements { depth: sizes.len() });
    let model = model.filter(|model| model.statements.iter().all(|it| !it.axes.is_empty()));
    let model =
        model.ok_or("its step is not a constant, its bounds can fail, or it may be left early")?;
    let lead = &model.statements[model.lead(&model.all())];
    if lead.axes.len() < sizes.len() && model.statements.iter().any(|it| it.effects.has_loops) {
        return Err("a loop inside it has no affine bounds, or it may be left early".into());
    }
    let graph = schedule::graph(rewriter, block).ok_or("it has too many accesses to analyse")?;
    let scop = Scop::new(model, &graph).reassociated(rewriter.kernel);
    let (model, describe) = (&scop.model, |at: usize| graph.describe(&scop.edges[at].dependence));
    let schedule =
        arrange(&Distances::new(&scop, &graph), &Directed { model, sizes }, &model.all(), 0);
    let schedule = schedule.map_err(|Blocked(edge)| match edge {
        Some(edge) => format!("tiles would reverse a dependence: {}", describe(edge)),
        None => "the loops inside it cannot be lined up".into(),
    })?;
    let proposal = Proposal { is_directed: true, ..Proposal::new("tile", &schedule) };
    let tiled = scop.commit(rewriter, proposal).map_err(Obstacle::reason)?;
    explain::tiles(rewriter, &scop, &schedule, "tile", &format!("tiled by {}", sizes[0]));
    Ok(tiled)
}

/// Gives the sizes that the band of `stmt` has no loop for to the loops in its body, which are then
/// tiled where they stand. That is the last resort where a variable, such as a sum, lives across them.
fn pass_down(rewriter: &Rewriter, stmt: &Stmt, sizes: &[i64]) -> Option<Band> {
    let mut band = Band::of(rewriter.kernel, &rewriter.facts, stmt)?;
    let rest = sizes.get(band.axes.len()..).filter(|rest| !rest.is_empty())?;
    (1..band.body.len()).find(|&cut| fission::shares(rewriter, &band.body, cut))?;
    for stmt in &mut band.body {
        if let StmtKind::For(inner) = &mut stmt.kind {
            inner.hints.tile = rest.to_vec();
        }
    }
    Some(band)
}

/// Assumes that the parameters in the bounds of the outermost `depth` loops are small, so
/// that a bound such as `k - 1` cannot wrap and is affine.
fn assume_no_wrap(rewriter: &mut Rewriter, stmt: &Stmt, depth: usize) {
    let Some(for_loop) = stmt.as_for().filter(|_| depth > 0) else { return };
    for bound in [&for_loop.start, &for_loop.end] {
        rewriter.facts.inline(bound).walk(&mut |part| {
            if part.as_var().is_some() && part.ty == Scalar::I64 {
                rewriter.ensure_cannot_wrap(&rewriter.facts.exact(part));
            }
        });
    }
    for_loop.body.iter().for_each(|inner| assume_no_wrap(rewriter, inner, depth - 1));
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
    if for_loop.inclusive && rewriter.ensure_cannot_wrap(&rewriter.facts.exact(&for_loop.end)) {
        let beyond = if for_loop.counts_down() { -1 } else { 1 };
        (for_loop.end, for_loop.inclusive) = (build::plus(for_loop.end.clone(), beyond), false);
    }
    let Some(range) = Counted::of(&rewriter.facts, for_loop) else { return };
    if range.step == 1 || range.can_fail() || !rewriter.ensure_bounds_cannot_wrap(&range) {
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
