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

use stripmine_analysis::sets::Answer;
use stripmine_analysis::{Affine, Dependence, DependenceGraph, Term};
use stripmine_ir::loops::{Block, Expr, For, Stmt, StmtKind, walk_stmts};

use super::band::Axis;
use super::domain::Range;
use super::legality::Order;
use super::stride::Stride;
use super::{band, jam, legality, scratch, stride};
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
    let [row, term] = &band::headers(rewriter, &[stmt, &for_loop.body[at]])?[..] else {
        return None;
    };
    let [end] = &term.range.ends[..] else { return None };
    let lead =
        end.without(&Term::Var(row.var)).as_constant().filter(|_| end.coefficient(row.var) == 1)?;
    (!term.range.starts.iter().any(|start| start.reads_var(row.var))).then_some(())?;

    let graph = legality::graph(rewriter, stmt)?;
    let crossing: Vec<&Dependence> = graph.dependences().filter(|it| it.level == 1).collect();
    // Rows that are independent are a contraction as they stand.
    crossing.first().filter(|_| {
        crossing.iter().all(|it| blocks(&graph, it, [row, term], at, lead) == Ok(false))
    })?;
    let order = Order::from_graph(&graph, |_| false);
    band::ensure_safe_bounds(rewriter, &[row.clone(), term.clone()])?;
    order.rely_on(rewriter, stmt);
    let size = if is_eager { 3 } else { BLOCK };
    let text = format!("blocked by {size}: the sums of a block start side by side");
    rewriter.remark(stmt.span, "tile", text);

    let kernel = &mut *rewriter.kernel;
    let blocks = row.tiles(kernel, size);
    let edge = Affine::var(blocks.var) + lead;
    let early = term.over(Range { starts: term.range.starts.clone(), ends: vec![edge.clone()] });
    let late = term.over(term.range.intersect(&Range::new(edge, end.clone())));
    let mut first = [before, &[early.around(kernel, sum.body.clone())]].concat();
    let (mut then, mut second) = (Vec::new(), Vec::new());
    for var in before.iter().filter_map(Stmt::declared_var) {
        let (value, position) = (kernel.read(var), Affine::var(row.var) - &Affine::var(blocks.var));
        let slot = scratch::for_variable(kernel, &mut then, var, &[(position, size)]);
        second.push(Stmt::new(StmtKind::Let(var, Expr::load(slot.clone(), value.ty)), value.span));
        first.push(scratch::store(slot, value));
    }
    second.push(late.with_hints(jam::scalar()).around(kernel, sum.body.clone()));
    second.extend_from_slice(after);
    let rows = row.within(&blocks);
    let both =
        vec![rows.around(kernel, first), rows.with_hints(jam::scalar()).around(kernel, second)];
    then.push(blocks.around(kernel, both));
    let condition = row.range.has_at_least(if is_eager { 1 } else { MIN_ROWS });
    Some(vec![Stmt::new(
        StmtKind::If { condition, then, otherwise: vec![stmt.clone()] },
        stmt.span,
    )])
}

/// Whether the loop updates a float in an order that binds, so that it cannot take lanes itself.
fn is_ordered_sum(sum: &For) -> bool {
    let mut found = false;
    walk_stmts(&sum.body, &mut |stmt| {
        let value = match &stmt.kind {
            StmtKind::Assign(_, value) => value,
            StmtKind::Store(place, value) if !place.indices().any(|it| it.reads_var(sum.var)) => {
                value
            }
            _ => return,
        };
        found |= value.ty.is_float() && !value.fast;
    });
    found
}

/// Whether the operands are contiguous along the loop around the rows, which then takes the lanes.
fn has_lanes_outside(rewriter: &Rewriter, sum: &For) -> bool {
    let Some(outer) = rewriter.facts.loops().last() else { return false };
    let accesses = stride::accesses(rewriter, &sum.body);
    let strides: Vec<Stride> = accesses.iter().map(|it| it.stride(rewriter, outer.var)).collect();
    strides.contains(&Stride::Unit) && !strides.contains(&Stride::Far)
}

/// Whether a dependence between two rows may lead to what the later one now does early: the
/// statements before position `at`, or a term that lies before the block of the earlier row.
fn blocks(
    graph: &DependenceGraph,
    dependence: &Dependence,
    [row, term]: [&Axis; 2],
    at: usize,
    lead: i64,
) -> Answer<bool> {
    let outermost = graph.region.loops.values().next().map(|it| it.header);
    let [_, to] = graph.statements_of(dependence);
    match graph.region.position_in(outermost, to) {
        Some(position) if position > at => Ok(false),
        Some(position) if position == at && graph.region.nest(to).len() == 2 => {
            let is_early = [Affine::var(row.var) + (lead - 1), -Affine::var(term.var)];
            graph.pairs(dependence)?.any(&[is_early])
        }
        _ => Ok(true),
    }
}
