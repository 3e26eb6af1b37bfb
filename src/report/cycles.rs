//! The cycles that keep a loop scalar, in the terms of its source.
//!
//! The vectorizer speaks of a loop as the passes left it, where `x[i - 1]` may have become a
//! variable. This adds what the author wrote.

use std::collections::{BTreeMap, BTreeSet};

use stripmine_ir::loops::{Kernel, Vectorize};
use stripmine_ir::{Diagnostic, Span};
use stripmine_passes::analysis::{Dependence, DependenceGraph, Facts, LoopId, Query, Role};
use stripmine_passes::{LoopReport, Optimized, Part};

use super::LoopExplanation;

const MAX_CYCLES: usize = 2;

/// What the source shows about each loop that is scalar in some version.
pub struct Obstacles(BTreeMap<Span, Obstacle>);

struct Obstacle {
    /// The reason of its report, with a witness if that names a dependence of the source.
    reason: Option<String>,
    has_witness: bool,
    /// Whether a loop around it or inside it is vectorized, so that it is no news if it is scalar.
    is_served: bool,
    cycles: Vec<Cycle>,
}

/// One of the most telling dependences on the cycles of a loop.
struct Cycle {
    text: String,
    /// The statements at its ends.
    ends: [Span; 2],
    /// The vectorizer's own reason says more about a sum into one element than its dependences do.
    is_reduction: bool,
}

impl Obstacles {
    pub fn new(kernel: &Kernel, reports: &[LoopReport]) -> Obstacles {
        let mut obstacles = BTreeMap::new();
        for_each_nest(kernel, |graph| {
            let (loops, roles) = (&graph.region.loops, graph.roles());
            let report_of = |id: LoopId| {
                let at = reports.binary_search_by_key(&loops[id].stmt.span, |it| it.origin);
                at.ok().map(|at| &reports[at])
            };
            let is_vector = |&id: &LoopId| report_of(id).is_some_and(|it| it.vector.is_some());
            let vector_loops: Vec<LoopId> = loops.ids().filter(is_vector).collect();
            for (id, own) in loops.iter() {
                let is_related = |&other: &LoopId| {
                    other != id && (loops[other].nest.contains(&id) || own.nest.contains(&other))
                };
                // Inlining can put one loop of the source in several places.
                let obstacle = obstacles.entry(own.stmt.span).or_insert_with(|| {
                    let mut reason = report_of(id).and_then(|it| it.reason.clone());
                    let has_witness = reason.as_mut().is_some_and(|it| add_witness(graph, id, it));
                    let cycles =
                        telling_cycles(graph, &roles, id).into_iter().map(|(it, role)| Cycle {
                            text: graph.describe(it),
                            ends: graph
                                .statements_of(it)
                                .map(|end| graph.region.statement(end).stmt.span),
                            is_reduction: it.proven && matches!(role, Some(Role::Reduction { .. })),
                        });
                    let cycles = cycles.collect();
                    Obstacle { reason, has_witness, is_served: false, cycles }
                });
                obstacle.is_served |= vector_loops.iter().any(is_related);
            }
        });
        Obstacles(obstacles)
    }

    /// Gives the `loops`, which are those of the `reports`, their witnesses and cycles.
    pub fn add_to(&self, reports: &[LoopReport], loops: &mut [LoopExplanation]) {
        for (report, explained) in reports.iter().zip(loops) {
            let Some(own) = self.0.get(&report.origin).filter(|it| it.reason.is_some()) else {
                continue;
            };
            explained.reason.clone_from(&own.reason);
            if !own.has_witness && !own.is_served {
                explained.cycles = own.cycles.iter().map(|cycle| cycle.text.clone()).collect();
            }
        }
    }

    /// Why the statements of `part` are scalar. Of a dependence on an array the source says it best, with
    /// its distance and a witness.
    pub fn of(&self, optimized: &Optimized, part: &Part) -> Option<String> {
        let refusal = || optimized.refusal(part.unit).map(str::to_owned);
        let Some(own) = self.0.get(&part.unit) else { return refusal() };
        // The reason of a loop that has lanes somewhere may be about another of its copies.
        let reason = own.reason.clone().filter(|_| !own.is_served);
        let is_within = |cycle: &&Cycle| cycle.ends.iter().any(|end| part.statements.contains(end));
        let is_tried =
            optimized.options.target.vector_bits > 0 && optimized.options.enables("vectorize");
        match own.cycles.iter().find(is_within) {
            _ if own.has_witness && reason.is_some() => reason,
            Some(cycle) if !cycle.is_reduction && is_tried => Some(cycle.text.clone()),
            cycle => reason.or_else(refusal).or(cycle.map(|it| it.text.clone())),
        }
    }
}

/// Visits the graph of each outermost statement that may hold loops, unless it is too large.
fn for_each_nest(kernel: &Kernel, mut visit: impl FnMut(&DependenceGraph)) {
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
fn add_witness(graph: &DependenceGraph, id: LoopId, reason: &mut String) -> bool {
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
fn telling_cycles<'g>(
    graph: &'g DependenceGraph,
    roles: &[Option<Role>],
    id: LoopId,
) -> Vec<(&'g Dependence, Option<Role>)> {
    let edges =
        graph.cycles(id, roles).into_iter().map(|edge| (&graph.graph[edge], roles[edge.index()]));
    let mut carried: Vec<_> = edges
        .filter(|(d, _)| graph.carrier(d) == Some(id))
        .filter(|(d, _)| graph.region.references[d.from].accessed.array().is_some())
        .collect();
    carried.sort_by_key(|(d, _)| (d.kind, d.distance().unwrap_or(i64::MAX)));
    let mut seen = BTreeSet::new();
    carried
        .iter()
        .copied()
        .take_while(|(d, _)| d.kind == carried[0].0.kind)
        .filter(|(d, _)| seen.insert(graph.summarize(d)))
        .take(MAX_CYCLES)
        .collect()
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
                    let cycles = telling_cycles(graph, &graph.roles(), id).into_iter();
                    error.message.extend(cycles.map(|it| format!("; {}", graph.describe(it.0))));
                }
            }
        }
    });
}
