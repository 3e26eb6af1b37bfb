//! Blocks a forward substitution, in which each row sums over the results of all rows before it.
//!
//! ```text
//! for i in 0..n {                      for each block of rows, which starts at b {
//!     let mut s = y[i];                    for i in the block { s[i] = y[i]; sum over j in 0..b }
//!     for j in 0..i { s -= … x[j]; }       for i in the block { sum over j in b..i; x[i] = s[i]; }
//!     x[i] = s;                        }
//! }
//! ```
//!
//! The start of each sum needs nothing from the other rows of its block, so those starts are a
//! contraction. The same loops lie inside a Cholesky factorization and a left-looking LU.

use stripmine_analysis::{Affine, Term};
use stripmine_ir::loops::{Block, For, Stmt, StmtKind, walk_stmts};

use super::schedule::{self, Grain, Model, Proposal, Run, Schedule, Scop, Split};
use super::stride::Stride;
use super::{band, jam, stride};
use crate::rewriter::Rewriter;

/// The rows of a block, which fill a vector or two.
const BLOCK: i64 = 8;

/// Fewer rows than this leave too little before the blocks.
const MIN_ROWS: i64 = 24;

pub fn advance(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let (for_loop, is_eager) = (stmt.as_for()?, rewriter.is_eager());
    let at = for_loop.body.iter().position(Stmt::is_loop)?;
    let (before, after) = (&for_loop.body[..at], &for_loop.body[at + 1..]);
    let sum = for_loop.body[at].as_for().filter(|sum| sum.end.reads_var(for_loop.var))?;
    let is_flat = [before, &sum.body, after].into_iter().all(band::is_flat);
    (is_flat
        && (is_eager
            || jam::has_vectors(rewriter)
                && is_ordered_sum(sum)
                && !has_lanes_outside(rewriter, sum)))
    .then_some(())?;
    let block = std::slice::from_ref(stmt);
    let model = Model::of(rewriter, block, Grain::Statements { depth: 2 })?;
    let at = model.statements.iter().position(|it| it.is_inside(sum.var))?;
    let [row, term] = &model.statements[at].axes.clone()[..] else { return None };
    (row.step == 1 && term.step == 1).then_some(())?;
    let [end] = &term.range.ends[..] else { return None };
    let lead =
        end.without(&Term::Var(row.var)).as_constant().filter(|_| end.coefficient(row.var) == 1)?;
    (!term.range.starts.iter().any(|start| start.reads_var(row.var))).then_some(())?;

    let graph = schedule::graph(rewriter, block)?;
    let scop = Scop::new(model, &graph);
    // Rows that are independent are a contraction as they stand.
    (!scop.is_parallel(0)).then_some(())?;
    let mut waits = vec![None; at];
    waits.push(Some(vec![Affine::var(term.var) - lead]));
    waits.resize(scop.model.statements.len(), Some(Vec::new()));
    let size = if is_eager { 3 } else { BLOCK };
    let late = Schedule::Written.marked(Run::Scalar).in_loops([0]).marked(Run::Scalar);
    let schedule = Split::in_tiles(&scop, &graph, size, waits, late);
    let pays = Some(&row.range.has_at_least(if is_eager { 1 } else { MIN_ROWS }));
    let block =
        scop.commit(rewriter, Proposal { pays, ..Proposal::new("tile", &schedule) }).ok()?;
    let text = format!("blocked by {size}: the sums of a block start side by side");
    rewriter.remark(stmt.span, "tile", text);
    Some(block)
}

/// Whether the loop only accumulates, and updates a float in an order that binds, so that it cannot
/// take lanes itself.
fn is_ordered_sum(sum: &For) -> bool {
    let (mut found, mut spreads) = (false, false);
    walk_stmts(&sum.body, &mut |stmt| {
        if let StmtKind::Assign(_, value) | StmtKind::Store(_, value) = &stmt.kind {
            found |= value.ty.is_float() && !value.fast;
        }
        if let StmtKind::Store(place, _) = &stmt.kind {
            spreads |= place.indices().any(|it| it.reads_var(sum.var));
        }
    });
    found && !spreads
}

/// Whether the operands are contiguous along the loop around the rows, which then takes the lanes.
fn has_lanes_outside(rewriter: &Rewriter, sum: &For) -> bool {
    let Some(outer) = rewriter.facts.loops().last() else { return false };
    let accesses = stride::accesses(rewriter, &sum.body);
    let strides: Vec<Stride> = accesses.iter().map(|it| it.stride(rewriter, outer.var)).collect();
    strides.contains(&Stride::Unit) && !strides.contains(&Stride::Far)
}
