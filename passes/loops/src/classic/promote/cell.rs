//! Keeps an element that a loop updates again and again in a variable.
//!
//! ```text
//! for j in 0..n {                 if 0 < n {
//!     y[i] += a[i, j];                let mut t = y[i];
//! }                                   for j in 0..n { t += a[i, j]; }
//!                                     y[i] = t;
//!                                 }
//! ```
//!
//! Where other arrays may overlap the element, the loop also stores each new value. An element
//! that an innermost loop only reads, while it stores to its neighbours, is loaded once.

use stripmine_analysis::range::Counted;
use stripmine_analysis::{Assumption, DependenceGraph, Effects, Query, access, endless};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, Kernel, Place, Stmt, StmtKind, VarId, build, edit, walk, walk_stmts_mut,
};
use stripmine_ir::{CmpOp, Scalar, Value};

use crate::Obstacle::Illegal;
use crate::Speculation;
use crate::rewriter::Rewriter;

/// More cells than this would not stay in registers.
const MAX_CELLS: usize = 16;

pub fn promote(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let (whole, body) = (std::slice::from_ref(stmt), stmt.blocks().next()?);
    let mut cells: Vec<&Place> = Vec::new();
    let is_fixed = |index: &Expr| rewriter.facts.is_stable(index) && !index.can_fail();
    let moves = |index: &Expr| stmt.declared_var().is_some_and(|var| index.reads_var(var));
    let references = walk::references(body);
    let is_stored = |cell: &Place| references.contains(&(cell, true));
    // Lowering hoists the loads from an array that the loop does not write.
    let hoists = rewriter.context.speculation >= Speculation::Overlap && !walk::has_loops(body);
    let written: Vec<_> = references.iter().filter(|it| it.1).map(|it| it.0.array).collect();
    walk::walk_places(body, &mut |place, stores| {
        let is_wanted = stores || (hoists && written.contains(&place.array));
        let is_cell = is_wanted && place.indices().all(|index| !moves(index) && is_fixed(index));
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
        cell.indices().all(|index| effects.is_invariant(index))
            && !walk::allocates(body, cell.array)
    });
    // The guard keeps each cell apart from every other array of the loop.
    let others = effects.arrays_read.union(&effects.arrays_written);
    let mut pairs = 0;
    cells.retain(|cell| {
        pairs += others.clone().filter(|&&it| rewriter.kernel.may_overlap(cell.array, it)).count();
        pairs <= Assumption::MOST_PAIRS
    });
    let mut loads: Vec<Expr> = cells
        .iter()
        .filter_map(|cell| {
            first_load(rewriter, body, cell)
                .or_else(|| unproven_load(rewriter, stmt, cell).filter(|_| is_stored(cell)))
        })
        .collect();
    cells.first()?;
    if loads.is_empty() {
        let why = "the element that it updates may not be accessed where the loop would skip it";
        return rewriter.decline(stmt, "promote", Illegal(why));
    }
    let Some(guards) = keep_unaliased(rewriter, whole, &mut loads).filter(|_| !loads.is_empty())
    else {
        let why = "another subscript may reach the element that it updates";
        return rewriter.decline(stmt, "promote", Illegal(why));
    };

    guards.into_iter().for_each(|guard| rewriter.context.assumptions.add(Assumption::Holds(guard)));
    if rewriter.context.speculation < Speculation::Overlap && pairs > 0 {
        return write_through(rewriter, stmt, loads.pop()?, runs);
    }
    let (mut block, mut stores, mut looped) = (Vec::new(), Vec::new(), vec![stmt.clone()]);
    for load in loads {
        let cell = place_of(&load).clone();
        for &other in others.clone().filter(|it| is_stored(&cell) || written.contains(it)) {
            rewriter.assume_disjoint(cell.array, other);
        }
        let name = rewriter.quote(&cell);
        let is_plain = first_load(rewriter, body, &cell).is_some();
        let flag = if is_plain { "" } else { ", and a flag says whether to store it back" };
        rewriter.remark(stmt.span, "promote", format!("`{name}` is kept in a variable{flag}"));
        let kernel = &mut *rewriter.kernel;
        let first = if is_plain { load } else { if_in_bounds(kernel, load) };
        let var = build::declare(kernel, &mut block, &name, true, first);
        edit::keep_in_variable(kernel, &mut looped, &cell, var);
        if !is_stored(&cell) {
            continue;
        }
        let store = Stmt::new(StmtKind::Store(cell.clone(), kernel.read(var)), cell.span);
        stores.push(match is_plain {
            true => store,
            false => build::if_then(
                note_assignments(kernel, &mut block, &mut looped, var),
                vec![store],
                cell.span,
            ),
        });
    }
    for store in &stores {
        edit::before_exits(&mut looped, None, store);
    }
    store_before_returns(&mut looped, &stores);
    block.extend(looped.into_iter().chain(stores));
    Some(vec![build::if_then(runs, block, stmt.span)])
}

/// Spares the loop only the loads of the cell, which is right if it stores to nothing else.
fn write_through(rewriter: &mut Rewriter, stmt: &Stmt, load: Expr, runs: Expr) -> Option<Block> {
    let (cell, mut looped) = (place_of(&load).clone(), vec![stmt.clone()]);
    let stores_elsewhere =
        walk::references(&looped).iter().any(|&(it, stores)| stores && *it != cell);
    (!stores_elsewhere && first_load(rewriter, stmt.blocks().next()?, &cell).is_some())
        .then_some(())?;
    let (name, kernel, mut block) = (rewriter.quote(&cell), &mut *rewriter.kernel, Vec::new());
    let var = build::declare(kernel, &mut block, &name, true, load);
    edit::keep_in_variable(kernel, &mut looped, &cell, var);
    edit::rewrite(&mut looped, &mut |stmt, block| {
        let store = Stmt::new(StmtKind::Store(cell.clone(), kernel.read(var)), stmt.span);
        let store = walk::assigns(&stmt, var).then_some(store);
        block.extend([stmt].into_iter().chain(store));
    });
    Some(vec![build::if_then(runs, [block, looped].concat(), stmt.span)])
}

fn place_of(load: &Expr) -> &Place {
    let ExprKind::Load(place) = &load.kind else { unreachable!("a cell starts as a load") };
    place
}

/// The load of `cell`, if it may be made before a loop that runs.
pub fn first_load(rewriter: &Rewriter, body: &[Stmt], cell: &Place) -> Option<Expr> {
    // Storing a `bool` back would change a byte other than 0 or 1 that the loop leaves alone.
    let ty = rewriter.kernel.layout(cell).element.as_scalar().filter(|&ty| ty != Scalar::Bool)?;
    let mut load = Expr::load(access::certain_access(body, cell).unwrap_or(cell).clone(), ty);
    let is_always_stored =
        walk::always_stores(body, cell) && !walk::any_stmt(body, &access::may_stop);
    if rewriter.kernel.shares_memory && !is_always_stored {
        return None;
    }
    if access::certain_access(body, cell).is_none() {
        rewriter.prove_again(&mut load);
        (!load.can_fail()).then_some(())?;
    }
    Some(load)
}

/// The load of a cell that must be stored back only if the loop stores it: a `bool`, or one that may
/// be out of bounds. The loop must end, and read such a cell only in order to store it.
fn unproven_load(rewriter: &Rewriter, stmt: &Stmt, cell: &Place) -> Option<Expr> {
    let for_loop = stmt.as_for().filter(|it| !walk::has_loops(&it.body))?;
    let mut load = Expr::load(cell.clone(), rewriter.kernel.layout(cell).element.as_scalar()?);
    rewriter.prove_again(&mut load);
    let reads_it = |stmt: &Stmt| {
        walk::any_own_expr(stmt, |part| *part == load)
            && !matches!(&stmt.kind, StmtKind::Store(place, _) if place == cell)
    };
    let may_wait = || {
        !walk::any_stmt(&for_loop.body, &reads_it)
            && !endless::parts_may_hide_fault(rewriter.kernel, &rewriter.facts, for_loop)
    };
    (rewriter.kernel.is_sized(cell.array) && (!load.can_fail() || may_wait())).then_some(load)
}

/// `load`, or zero if it would fail.
fn if_in_bounds(kernel: &Kernel, load: Expr) -> Expr {
    let place = place_of(&load);
    let tests = place.indices().zip(walk::extents(kernel, place)).map(|(index, extent)| {
        let is_natural = Expr::compare(CmpOp::Ge, index.clone(), Expr::int(0));
        is_natural.and(Expr::compare(CmpOp::Lt, index.clone(), extent))
    });
    let (exists, zero) = (tests.fold(Expr::constant(true), Expr::and), Value::zero(load.ty));
    Expr::select(exists, load, Expr::constant(zero))
}

/// A flag, declared in `before`, that `looped` raises whenever it assigns `var`.
fn note_assignments(
    kernel: &mut Kernel,
    before: &mut Block,
    looped: &mut Block,
    var: VarId,
) -> Expr {
    let flag = build::declare(kernel, before, "is_stored", true, Expr::constant(false));
    edit::rewrite(looped, &mut |stmt, block| {
        let assigns = walk::assigns(&stmt, var);
        block.extend(assigns.then(|| build::assign(flag, Expr::constant(true), stmt.span)));
        block.push(stmt);
    });
    kernel.read(flag)
}

/// Drops the cells that the loop may also reach by other subscripts, and gives what that assumes.
fn keep_unaliased(rewriter: &Rewriter, whole: &[Stmt], loads: &mut Vec<Expr>) -> Option<Vec<Expr>> {
    let has_rival = |load: &Expr| {
        let (cell, mut found) = (place_of(load), false);
        walk::walk_places(whole, &mut |place, _| {
            found |= cell != place && !walk::are_apart(cell, place)
        });
        found
    };
    // A cell that it may store is stored after the loop in any case, and the graph knows only of the stores in it.
    let is_known = |load: &Expr| {
        let stores = |body: &Block| {
            !walk::references(body).contains(&(place_of(load), true))
                || (walk::always_stores(body, place_of(load))
                    && !walk::any_stmt(body, &access::may_stop))
        };
        whole[0].blocks().all(stores)
    };
    loads.retain(|load| !has_rival(load) || is_known(load));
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
