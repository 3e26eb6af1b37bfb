//! The cycles that keep a loop scalar, in the terms of its source.
//!
//! The vectorizer speaks of a loop as the passes left it, where `x[i - 1]` may have become a
//! variable. This adds what the author wrote.

use std::collections::BTreeSet;

use stripmine_ir::Diagnostic;
use stripmine_ir::loops::{Kernel, Vectorize};
use stripmine_passes::analysis::{DependenceGraph, Facts, LoopId, Query, Role};

const MAX_CYCLES: usize = 2;

/// Visits the graph of each outermost statement that may hold loops, unless it is too large.
pub fn for_each_nest(kernel: &Kernel, mut visit: impl FnMut(&DependenceGraph)) {
    let kernel = &*stripmine_passes::counted_as_usual(kernel);
    let mut facts = Facts::with_modest_parameters(kernel);
    let query = Query { guards: true, obey_ivdep: true, ..Query::default() };
    for stmt in &kernel.body {
        if stmt.blocks().next().is_some()
            && let Ok(graph) =
                DependenceGraph::new(kernel, &facts, std::slice::from_ref(stmt), &query)
        {
            visit(&graph);
        }
        facts.pass(kernel, stmt);
    }
}

/// Adds the witness of the dependence that `reason` names, and tells whether the source has that one.
pub fn add_witness(graph: &DependenceGraph, id: LoopId, reason: &mut String) -> bool {
    for dependence in graph.dependences().filter(|d| graph.carrier(d) == Some(id)) {
        let ends = [dependence.from, dependence.to].map(|end| graph.region.text(end));
        let clauses = [graph.summarize(dependence), dependence.outline(&ends)];
        if let Some(clause) = clauses.iter().find(|&clause| reason.contains(clause)) {
            *reason = reason.replacen(clause, &graph.describe(dependence), 1);
            return true;
        }
    }
    false
}

/// The dependences on arrays that tie the iterations of a loop together.
pub fn telling_cycles(graph: &DependenceGraph, roles: &[Option<Role>], id: LoopId) -> Vec<String> {
    let edges = graph.cycles(id, roles).into_iter().map(|edge| &graph.graph[edge]);
    let mut carried: Vec<_> = edges
        .filter(|d| graph.carrier(d) == Some(id))
        .filter(|d| graph.region.references[d.from].accessed.array().is_some())
        .collect();
    carried.sort_by_key(|d| (d.kind, d.distance().unwrap_or(i64::MAX)));
    let most_telling = carried.iter().take_while(|d| d.kind == carried[0].kind).take(MAX_CYCLES);
    let mut cycles: Vec<_> = most_telling.map(|dependence| graph.describe(dependence)).collect();
    cycles.dedup();
    cycles
}

/// Gives each refusal of a `@vectorize` the cycles that `explain` would show for its loop.
pub fn add_to_refusals(kernel: &Kernel, errors: &mut [Diagnostic]) {
    let mut seen = BTreeSet::new();
    for_each_nest(kernel, |graph| {
        for (id, own) in graph.region.loops.iter().filter(|(_, own)| seen.insert(own.stmt.span)) {
            let is_directed = own
                .stmt
                .hints()
                .is_some_and(|hints| matches!(hints.vectorize, Vectorize::Always { .. }));
            for error in
                errors.iter_mut().filter(|error| is_directed && error.span == own.stmt.span)
            {
                if !add_witness(graph, id, &mut error.message) {
                    let cycles = telling_cycles(graph, &graph.roles(), id);
                    error.message.extend(cycles.iter().map(|cycle| format!("; {cycle}")));
                }
            }
        }
    });
}
