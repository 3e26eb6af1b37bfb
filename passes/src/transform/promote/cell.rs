//! Keeps an element that a loop updates again and again in a variable.
//!
//! ```text
//! for j in 0..n {                 if 0 < n {
//!     y[i] += a[i, j];                let mut t = y[i];
//! }                                   for j in 0..n { t += a[i, j]; }
//!                                     y[i] = t;
//!                                 }
//! ```

use stripmine_ir::Scalar;
use stripmine_ir::loops::{Block, Expr, ExprKind, Place, Stmt, StmtKind, print, walk_stmts_mut};

use crate::Assumption;
use crate::analysis::{DependenceGraph, Effects, Query};
use crate::transform::counted::Counted;
use crate::transform::edit;
use crate::transform::rewriter::Rewriter;

/// More cells than this would not stay in registers.
const MAX_CELLS: usize = 16;

pub fn promote(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let (whole, body) = (std::slice::from_ref(stmt), stmt.blocks().next()?);
    let mut cells: Vec<&Place> = Vec::new();
    let is_fixed = |index: &Expr| rewriter.facts.is_stable(index) && !index.can_fail();
    let moves = |index: &Expr| stmt.declared_var().is_some_and(|var| index.reads_var(var));
    edit::walk_places(body, &mut |place, stores| {
        let is_cell = stores && place.indices().all(|index| !moves(index) && is_fixed(index));
        if is_cell && cells.len() < MAX_CELLS && !cells.contains(&place) {
            cells.push(place);
        }
    });
    cells.first()?;
    let runs = match &stmt.kind {
        StmtKind::While(while_loop) => while_loop.condition.clone(),
        _ => Counted::of(&rewriter.facts, stmt.as_for()?)?.runs(),
    };
    let effects = Effects::of_stmt(rewriter.kernel, stmt);
    cells.retain(|cell| {
        let declares =
            |stmt: &Stmt| matches!(stmt.kind, StmtKind::Alloc { array, .. } if array == cell.array);
        cell.indices().all(|index| effects.is_invariant(index)) && !edit::any_stmt(body, &declares)
    });
    let mut loads: Vec<Expr> =
        cells.iter().filter_map(|cell| first_load(rewriter, body, cell)).collect();
    let guards = keep_unaliased(rewriter, whole, &mut loads)?;
    loads.first()?;

    guards.into_iter().for_each(|guard| rewriter.context.assumptions.add(Assumption::Holds(guard)));
    let (mut block, mut stores, mut looped) = (Vec::new(), Vec::new(), vec![stmt.clone()]);
    for load in loads {
        let cell = place_of(&load).clone();
        for &other in effects.arrays_read.union(&effects.arrays_written) {
            rewriter.assume_disjoint(cell.array, other);
        }
        let name = print::place(rewriter.kernel, &cell);
        rewriter.remark(stmt.span, "promote", format!("`{name}` is kept in a variable"));
        let var = edit::declare(rewriter.kernel, &mut block, &name, true, load);
        edit::keep_in_variable(rewriter.kernel, &mut looped, &cell, var);
        stores.push(Stmt::new(StmtKind::Store(cell.clone(), rewriter.kernel.read(var)), cell.span));
    }
    for store in &stores {
        edit::before_exits(&mut looped, &effects, store);
    }
    store_before_returns(&mut looped, &stores);
    block.extend(looped.into_iter().chain(stores));
    Some(vec![edit::if_then(runs, block, stmt.span)])
}

fn place_of(load: &Expr) -> &Place {
    let ExprKind::Load(place) = &load.kind else { unreachable!("a cell starts as a load") };
    place
}

/// The load of `cell`, if it may be made before a loop that runs.
pub fn first_load(rewriter: &Rewriter, body: &[Stmt], cell: &Place) -> Option<Expr> {
    // Storing a `bool` back would change a byte other than 0 or 1 that the loop leaves alone.
    let ty = rewriter.kernel.layout(cell).element.as_scalar().filter(|&ty| ty != Scalar::Bool)?;
    let mut load = Expr::load(edit::certain_access(body, cell).unwrap_or(cell).clone(), ty);
    if edit::certain_access(body, cell).is_none() {
        rewriter.prove_again(&mut load);
        (!load.can_fail()).then_some(())?;
    }
    Some(load)
}

/// Drops the cells that the loop may also reach by other subscripts, and gives what that assumes.
fn keep_unaliased(rewriter: &Rewriter, whole: &[Stmt], loads: &mut Vec<Expr>) -> Option<Vec<Expr>> {
    let has_rival = |load: &Expr| {
        let (cell, mut found) = (place_of(load), false);
        edit::walk_places(whole, &mut |place, _| {
            found |= cell != place && !edit::are_apart(cell, place)
        });
        found
    };
    // The cell is stored after the loop in any case, and the graph knows only of the stores in it.
    let is_stored = |load: &Expr| {
        let stores = |body: &Block| {
            edit::always_stores(body, place_of(load)) && !edit::any_stmt(body, &edit::may_stop)
        };
        whole[0].blocks().all(stores)
    };
    loads.retain(|load| !has_rival(load) || is_stored(load));
    if !loads.iter().any(has_rival) {
        return Some(Vec::new());
    }
    let query = Query { guards: true, ..Query::default() };
    let graph = DependenceGraph::new(rewriter.kernel, &rewriter.facts, whole, &query).ok()?;
    for dependence in graph.dependences() {
        let ends = [dependence.from, dependence.to]
            .map(|end| graph.region.references[end].accessed.place());
        if ends[0] != ends[1] {
            loads.retain(|load| !ends.contains(&Some(place_of(load))));
        }
    }
    Some(graph.guards.iter().map(|guard| guard.condition.clone()).collect())
}

/// The results may read the cells, but from their variables, so the order does not matter.
fn store_before_returns(looped: &mut [Stmt], stores: &[Stmt]) {
    walk_stmts_mut(looped, &mut |stmt| {
        for block in stmt.blocks_mut() {
            if let Some(at) = block.iter().position(|last| matches!(last.kind, StmtKind::Return(_)))
            {
                block.splice(at..at, stores.iter().cloned());
            }
        }
    });
}
