//! Blocks an elimination by splitting its index set, after Carr and Kennedy, "Compiler
//! blockability of numerical algorithms" (1992).
//!
//! ```text
//! for k in 0..n {                         for each block of k, which ends at e {
//!     for i in k + 1..n {                     the nest as it was, where i < e or j < e
//!         …                                   for k in the block, i in e..n, j in e..n { update }
//!         for j in k + 1..n { update }    }
//! ```
//!
//! If nothing else in a block depends on its updates of the trailing corner, they may wait until its
//! end. There they are a contraction, which is most of the work.

use stripmine_analysis::{Affine, Term};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, For, Kernel, Place, Stmt, StmtKind, VarId, edit, walk, walk_stmts_mut,
};

use super::band::Axis;
use super::schedule::{self, Edge, Grain, Model, Proposal, Schedule, Scop, Split};
use super::{band, jam};
use crate::rewriter::Rewriter;

/// The steps of a block: enough to repay loading a register tile, and few enough to leave little
/// outside the corner.
const BLOCK: i64 = 16;

pub fn postpone(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    (rewriter.is_eager() || jam::has_vectors(rewriter)).then_some(())?;
    let (k, rows) = stmt.as_for().and_then(|it| Some((it.var, last_loop(it)?)))?;
    let columns = last_loop(rows).filter(|it| !walk::has_loops(&it.body))?;
    (rows.start.reads_var(k) && band::runs_through(std::slice::from_ref(stmt))).then_some(())?;
    let mut whole = [stmt.clone()];
    let reloaded = reload(rewriter.kernel, &rows.body, columns.var, &mut whole);
    let model = Model::of(rewriter, &whole, Grain::Statements { depth: 3 })?;
    let update = model.statements.iter().position(|it| it.is_inside(columns.var))?;
    let [steps, rows, columns] = &model.statements[update].axes.clone()[..] else { return None };
    // Both inner loops start at `k + lead`.
    let lead = |axis: &Axis| match &axis.range.starts[..] {
        [start] if axis.step == 1 && !axis.range.ends.iter().any(|end| end.reads_var(k)) => {
            start.without(&Term::Var(k)).as_constant().filter(|_| start.coefficient(k) == 1)
        }
        _ => None,
    };
    let lead = lead(rows).filter(|&own| lead(columns) == Some(own) && steps.step == 1)?;

    let graph = schedule::graph(rewriter, &whole)?;
    let scop = Scop::new(model, &graph);
    // A variable would not have seen a store from its own row.
    let is_seen = |edge: &Edge| {
        edge.ends == [update; 2]
            && edge.places.as_ref().is_some_and(|it| Some(&it[1]) == reloaded.as_ref())
            && !(1..=2).contains(&edge.dependence.level)
    };
    (!scop.edges.iter().any(is_seen)).then_some(())?;
    let size = if rewriter.is_eager() { 2 } else { BLOCK };
    // A short last block keeps a wider margin, which is as legal and keeps the bounds affine.
    let mut waits = vec![None; scop.model.statements.len()];
    waits[update] = Some([rows, columns].map(|it| Affine::var(it.var) - (size - 1 + lead)).into());
    let schedule = Split::in_tiles(&scop, &graph, size, waits, Schedule::Written);
    let pays = Some(&steps.range.has_at_least(2 * size));
    let block =
        scop.commit(rewriter, Proposal { pays, ..Proposal::new("tile", &schedule) }).ok()?;
    let text = format!("blocked by {size}: the updates beyond each block wait until its end");
    rewriter.remark(stmt.span, "tile", text);
    Some(block)
}

fn last_loop(outer: &For) -> Option<&For> {
    outer.body.iter().rfind(|it| it.is_loop())?.as_for()
}

/// In `let f = …; a[i, k] = f; for j …` and `let f = a[i, k]; for j …`, makes the loop over `j` in
/// `nest` load its factor from memory, where it will still be later. Gives the place, if it did.
fn reload(kernel: &Kernel, row: &[Stmt], j: VarId, nest: &mut [Stmt]) -> Option<Place> {
    let (var, place) = match &row[..row.iter().rposition(Stmt::is_loop)?].last()?.kind {
        StmtKind::Store(place, value) => (value.as_var()?, place),
        StmtKind::Let(var, Expr { kind: ExprKind::Load(place), .. }) => (*var, &**place),
        _ => return None,
    };
    let load = Expr::load(place.clone(), kernel.vars[var].ty);
    let is_fixed = !kernel.vars[var].mutable && !place.indices().any(Expr::reads_memory);
    is_fixed.then_some(())?;
    walk_stmts_mut(nest, &mut |stmt| match &mut stmt.kind {
        StmtKind::For(columns) if columns.var == j => {
            edit::substitute(&mut columns.body, var, &load)
        }
        _ => {}
    });
    Some(place.clone())
}
