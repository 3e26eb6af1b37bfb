//! The cycles that one call spends in each loop of the optimized kernel.

use stripmine_analysis::{DependenceGraph, DependenceKind, Facts, Query, access};
use stripmine_codegen::legalize::Bottleneck;
use stripmine_ir::loops::{Kernel, Label, Stmt, StmtKind, walk_stmts};
use stripmine_vectorize::lower::Job;
use stripmine_vectorize::plan::{Plans, VectorPlan};
use stripmine_vectorize::{MachineLoop, itemize};

use super::tree::{Node, Tree};

/// The cycles of the tests and the epilogue of a vector loop whose count is not a constant.
const VECTOR_ENTRY: f64 = 5.0;
/// Those of the way into a scalar loop.
const SCALAR_ENTRY: f64 = 1.5;
/// Those from the store of a float, through a load of it and one operation, to the next store.
const ROUND_TRIP: f64 = 9.0;

/// Of one loop, without those inside it.
#[derive(Clone, Copy)]
pub(super) struct Time {
    pub cycles: f64,
    pub bottleneck: Bottleneck,
}

/// One for each node of the `tree`.
pub(super) fn times(job: Job, tree: &Tree) -> Vec<Time> {
    let mut times =
        vec![Time { cycles: 0.0, bottleneck: Bottleneck::Instructions }; tree.nodes.len()];
    for root in tree.nodes.iter().filter(|node| node.parent.is_none()) {
        for machine in itemize(job, root.stmt) {
            if let Some(node) = node_of(job, tree.subtree(root), machine.label) {
                let (own, total) = (time(job, tree, node, machine), &mut times[node.index]);
                let bottleneck =
                    if own.cycles > total.cycles { own.bottleneck } else { total.bottleneck };
                *total = Time { cycles: total.cycles + own.cycles, bottleneck };
            }
        }
    }
    times
}

/// The plans as far as the call follows them. A loop that fails the tests of its plan is scalar.
///
/// Only the main loop of a plan is priced. Where that would miss much of a constant count, the price is
/// that of single vectors.
pub(super) fn followed_plans(plans: &Plans, tree: &Tree) -> Plans {
    let mut plans = plans.clone();
    for node in tree.nodes.iter().filter(|node| node.count.bypass().is_some()) {
        plans.vector.remove(&node.label);
    }
    for node in tree.nodes.iter().filter(|node| has_constant_count(node.stmt)) {
        if let Some(plan) = plans.vector.get_mut(&node.label) {
            let steps =
                node.count.iterations / node.count.entries / f64::from(plan.lanes * plan.unroll);
            if 1.01 < steps && steps < 1.99 {
                plan.unroll = 1;
            }
        }
    }
    plans
}

/// The loop around `node`, or `node` itself, that runs in lanes.
pub(super) fn vector_loop<'t, 'a, 'j>(
    job: Job<'j>,
    tree: &'t Tree<'a>,
    node: &Node,
) -> Option<(&'t Node<'a>, &'j VectorPlan)> {
    tree.ancestors(node).find_map(|it| Some((it, job.plans.vector.get(&it.label)?)))
}

fn time(job: Job, tree: &Tree, node: &Node, machine: MachineLoop) -> Time {
    let (count, vector) = (node.count, vector_loop(job, tree, node));
    // The iterations of the vector loop that run at once. A vector that is not full takes as long.
    let width = vector.map_or(f64::from(machine.per_step), |(own, plan)| {
        let trips = own.count.iterations / own.count.entries;
        let vectors = (trips / f64::from(plan.lanes) - 1e-6).ceil().max(1.0);
        let is_own = own.index == node.index;
        trips / vectors * f64::from(plan.unroll * if is_own { 1 } else { machine.per_step })
    });
    let entry = match vector {
        _ if has_constant_count(node.stmt) => 0.0,
        Some((own, plan)) if own.index == node.index && is_short_row(node, plan) => 0.0,
        Some((own, _)) if own.index == node.index => VECTOR_ENTRY,
        Some(_) => SCALAR_ENTRY / width,
        None => SCALAR_ENTRY,
    };
    let (steps, entering) =
        (count.iterations / width * f64::from(machine.cycles), count.entries * entry);
    let is_scalar = vector.is_none() && node.is_innermost;
    let distance = is_scalar.then(|| recurrence_in_memory(job.kernel, node.stmt)).flatten();
    let waiting = distance.map_or(0.0, |distance| count.iterations * ROUND_TRIP / distance as f64);
    let bottleneck = match steps.max(waiting) {
        most if entering > most => Bottleneck::ShortLoops,
        most if most > steps => Bottleneck::Latency,
        _ => machine.bottleneck,
    };
    Time { cycles: steps.max(waiting) + entering, bottleneck }
}

fn is_short_row(node: &Node, plan: &VectorPlan) -> bool {
    let trips = node.count.iterations / node.count.entries;
    node.parent.is_some() && plan.suits_short_rows() && trips <= f64::from(4 * plan.lanes)
}

/// The least distance at which a statement of the loop loads a float that it stored itself. The price of
/// the machine code follows only registers from one iteration to the next.
fn recurrence_in_memory(kernel: &Kernel, stmt: &Stmt) -> Option<i64> {
    access::revisits_an_array(&stmt.as_for()?.body).then_some(())?;
    let (facts, query) = (Facts::new(kernel), Query { hasty: true, ..Query::default() });
    let graph = DependenceGraph::new(kernel, &facts, std::slice::from_ref(stmt), &query).ok()?;
    let recurrences = graph.dependences().filter(|it| {
        let [from, to] = graph.statements_of(it);
        let kind = &graph.region.statement(from).stmt.kind;
        let stores_float = matches!(kind, StmtKind::Store(_, value) if value.ty.is_float());
        it.kind == DependenceKind::Raw && it.level == 1 && it.proven && from == to && stores_float
    });
    recurrences.filter_map(|it| it.distance()).min()
}

fn has_constant_count(stmt: &Stmt) -> bool {
    stmt.as_for().is_some_and(|it| it.start.as_const().is_some() && it.end.as_const().is_some())
}

/// A plan may have its own copies of the loops inside a vector loop, which keep their origins.
fn node_of<'t, 'a>(job: Job, nest: &'t [Node<'a>], label: Label) -> Option<&'t Node<'a>> {
    let in_plan = |vector_loop: usize| {
        let mut origin = None;
        walk_stmts(&job.plans.vector.get(&nest[vector_loop].label)?.body.stmts, &mut |stmt| {
            origin = origin.or((stmt.label() == Some(label)).then_some(stmt.span))
        });
        nest[vector_loop..].iter().find(|node| Some(node.stmt.span) == origin)
    };
    nest.iter().find(|node| node.label == label).or_else(|| (0..nest.len()).find_map(in_plan))
}
