//! What a front end would make of a nest once its author has followed a piece of advice.

use stripmine_analysis::{DependenceGraph, Effects, Facts, Query};
use stripmine_ir::Span;
use stripmine_ir::loops::{
    Expr, ExprKind, Kernel, Stmt, StmtKind, Storage, print, walk, walk_exprs_mut, walk_stmts_mut,
};

use super::Change;
use crate::{NestEstimate, counted_as_usual};

/// Visits the outermost loops of `nest`, with a kernel that lacks its body meanwhile.
pub(super) fn edit_roots(
    kernel: &mut Kernel,
    nest: &NestEstimate,
    mut edit: impl FnMut(&mut Kernel, &mut Stmt),
) {
    let mut body = std::mem::take(&mut kernel.body);
    walk_stmts_mut(&mut body, &mut |stmt| {
        if stmt.is_loop() && nest.roots.contains(&stmt.span) {
            edit(kernel, stmt);
        }
    });
    kernel.body = body;
}

pub(super) fn relax(kernel: &mut Kernel, nest: &NestEstimate) -> Option<Change> {
    let mut changed = false;
    edit_roots(kernel, nest, |kernel, root| {
        let carried = walk::outer_assigned_vars(std::slice::from_ref(root));
        let is_carried = |var| kernel.vars[var].mutable || carried.contains(&var);
        walk_exprs_mut(std::slice::from_mut(root), &mut |expr| {
            // A math function stays exact. All its operations have the span of the call.
            let (mut is_inlined, mut updates) = (false, false);
            expr.for_each_operand(|operand| {
                is_inlined |= operand.span == expr.span;
                updates |= operand.as_var().is_some_and(is_carried);
            });
            if print::is_relaxable(expr) && !expr.fast && (updates || !is_inlined) {
                (expr.fast, changed) = (true, true);
            }
        });
    });
    changed.then_some(Change::Fast)
}

pub(super) fn restrict(kernel: &mut Kernel, nest: &NestEstimate) -> Option<Change> {
    let mut arrays = Vec::new();
    if nest.parts.iter().any(|part| part.form.vector.is_none()) {
        edit_roots(kernel, nest, |kernel, root| {
            let Effects { arrays_read, arrays_written, .. } = Effects::of_stmt(kernel, root);
            let overlaps = |&array: &_| {
                arrays_read.union(&arrays_written).any(|&other| kernel.may_overlap(array, other))
            };
            arrays.extend(arrays_written.iter().copied().filter(overlaps));
        });
    }
    for &array in &arrays {
        if let Storage::Param { restrict, .. } = &mut kernel.arrays[array].storage {
            *restrict = true;
        }
    }
    (!arrays.is_empty()).then_some(Change::Restrict(arrays))
}

pub(super) fn ignore_dependences(kernel: &mut Kernel, nest: &NestEstimate) -> Option<Change> {
    let scalar = nest.parts.iter().filter(|part| part.form.vector.is_none());
    let wanted = scalar.map(|part| part.unit).filter(|&it| has_assumed_dependence(kernel, it));
    let (wanted, mut loops): (Vec<Span>, _) = (wanted.collect(), Vec::new());
    walk_stmts_mut(&mut kernel.body, &mut |stmt| {
        let origin = stmt.span;
        if let Some(hints) = stmt.hints_mut().filter(|it| wanted.contains(&origin) && !it.ivdep) {
            hints.ivdep = true;
            loops.extend((!loops.contains(&origin)).then_some(origin));
        }
    });
    (!loops.is_empty()).then_some(Change::Ivdep(loops))
}

/// Whether the loop at `origin` carries a dependence that a promise could set aside, and no run of the
/// kernel shows that promise to be false whatever the data.
fn has_assumed_dependence(kernel: &Kernel, origin: Span) -> bool {
    let kernel = &*counted_as_usual(kernel);
    let (facts, query) = (Facts::with_modest_parameters(kernel), Query::default());
    walk::any_stmt(&kernel.body, &|stmt| {
        let graph = || DependenceGraph::new(kernel, &facts, std::slice::from_ref(stmt), &query);
        let can_promise = |graph: DependenceGraph| {
            let assumed = || graph.dependences().filter(|it| it.level == 1 && !it.proven);
            assumed().next().is_some() && !graph.any_occurs(assumed())
        };
        stmt.is_loop() && stmt.span == origin && graph().is_ok_and(can_promise)
    })
}

/// `if c { y[i] = v; }` becomes `y[i] = if c { v } else { y[i] };`, where `c` depends on data, and so
/// is no test that `y[i]` exists.
pub(super) fn always_store(kernel: &mut Kernel, nest: &NestEstimate) -> Option<Change> {
    let mut stores = Vec::new();
    edit_roots(kernel, nest, |kernel, root| {
        let effects = Effects::of_stmt(kernel, root);
        let mut counters = Vec::new();
        walk::walk_stmts(std::slice::from_ref(root), &mut |stmt| match &stmt.kind {
            StmtKind::For(for_loop) => counters.push(for_loop.var),
            // The counter of a `while` moves in every iteration.
            StmtKind::While(it) => {
                counters.extend(it.body.iter().filter_map(|own| match &own.kind {
                    StmtKind::Assign(var, value) => walk::as_increment(*var, value).map(|_| *var),
                    _ => None,
                }))
            }
            _ => {}
        });
        let is_regular = |index: &Expr| {
            walk::reads_only(index, |var| counters.contains(&var) || !effects.changes_var(var))
        };
        walk_stmts_mut(std::slice::from_mut(root), &mut |stmt| {
            if let StmtKind::If { condition, then, otherwise } = &stmt.kind
                && let ([Stmt { kind: StmtKind::Store(place, value), span }], []) =
                    (&then[..], &otherwise[..])
                && place.indices().all(is_regular)
                && !is_regular(condition)
                && !matches!(value.kind, ExprKind::Select(_))
            {
                stores.push(place.span);
                let old = Expr::load((*place).clone(), value.ty);
                let value = Expr::select(condition.clone(), value.clone(), old);
                *stmt = Stmt::new(StmtKind::Store(place.clone(), value), *span);
            }
        });
    });
    (!stores.is_empty()).then_some(Change::AlwaysStore(stores))
}
