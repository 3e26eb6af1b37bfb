//! Which schedules of a band keep its dependences, by their direction vectors.

use stripmine_analysis::{
    Accessed, Assumption, Component, Dependence, DependenceGraph, DependenceKind, Direction, Query,
    recurrence,
};
use stripmine_ir::loops::{Expr, Place, Stmt, walk};

use crate::rewriter::Rewriter;

/// The dependences of a nest, detached from its statements.
pub struct Order {
    pub edges: Vec<Edge>,
    guards: Vec<Expr>,
}

pub struct Edge {
    pub kind: DependenceKind,
    /// The earlier and the later access, unless it is to a variable.
    pub places: Option<[Place; 2]>,
    /// One for each loop around both, so at least for those of the band.
    pub components: Vec<Component>,
    /// Whether it is proven, and constant distances lead from each iteration to the same element.
    pub is_uniform: bool,
}

pub fn graph<'a>(rewriter: &'a Rewriter, nest: &'a Stmt) -> Option<DependenceGraph<'a>> {
    graph_of_block(rewriter, std::slice::from_ref(nest))
}

pub fn graph_of_block<'a>(
    rewriter: &'a Rewriter,
    block: &'a [Stmt],
) -> Option<DependenceGraph<'a>> {
    let query = Query { guards: true, ..Query::default() };
    DependenceGraph::new(rewriter.kernel, &rewriter.facts, block, &query).ok()
}

impl Order {
    pub fn of(rewriter: &Rewriter, nest: &Stmt) -> Option<Order> {
        Some(Order::from_graph(&graph(rewriter, nest)?, |_| true))
    }

    /// Only the dependences that `matter`.
    pub fn from_graph(graph: &DependenceGraph, matter: impl Fn(&Dependence) -> bool) -> Order {
        let edge = |dependence: &Dependence| {
            let place = |end| graph.region.references[end].accessed.place().cloned();
            let places = place(dependence.from).zip(place(dependence.to)).map(Into::into);
            let (kind, components) = (dependence.kind, dependence.components.clone());
            let is_uniform = dependence.proven && graph.is_uniform(dependence);
            Edge { kind, places, components, is_uniform }
        };
        let edges = graph.dependences().filter(|dependence| matter(dependence)).map(edge).collect();
        Order { edges, guards: graph.guards.iter().map(|guard| guard.condition.clone()).collect() }
    }

    /// Without the dependences of sums in variables that may be taken in any order.
    pub fn of_reassociated(rewriter: &Rewriter, nest: &Stmt) -> Option<Order> {
        let graph = graph(rewriter, nest)?;
        Some(Order::from_graph(&graph, binds(&graph, std::slice::from_ref(nest))))
    }

    /// Records what the dependences rest on, once `nest` is to be reordered.
    pub fn rely_on(&self, rewriter: &mut Rewriter, nest: &Stmt) {
        self.rely_on_block(rewriter, std::slice::from_ref(nest));
    }

    pub fn rely_on_block(&self, rewriter: &mut Rewriter, whole: &[Stmt]) {
        rewriter.assume_apart(whole, whole);
        for guard in &self.guards {
            rewriter.context.assumptions.add(Assumption::Holds(guard.clone()));
        }
    }

    /// Whether no dependence crosses the iterations of this loop, so that it may go anywhere.
    pub fn is_parallel(&self, axis: usize) -> bool {
        self.edges.iter().all(|edge| edge.direction(axis) == Direction::Equal)
    }

    /// Whether the loops may be nested in this order.
    pub fn allows(&self, order: &[usize]) -> bool {
        self.edges.iter().all(|edge| {
            let mut directions = order.iter().map(|&axis| edge.direction(axis));
            let first =
                directions.find(|it| !matches!(it, Direction::Equal | Direction::LessOrEqual));
            first.is_none_or(|direction| direction == Direction::Less)
        })
    }

    /// Whether a value would flow between the iterations of `axis` if it were innermost of `depth`.
    pub fn recurs_in(&self, axis: usize, depth: usize) -> bool {
        self.edges.iter().any(|edge| {
            let stays =
                |other| !matches!(edge.direction(other), Direction::Less | Direction::Greater);
            edge.kind == DependenceKind::Raw
                && edge.direction(axis) != Direction::Equal
                && (0..depth).filter(|&other| other != axis).all(stays)
        })
    }

    /// The edges that have `place` at either end.
    pub fn touching(&self, place: &Place) -> impl Iterator<Item = &[Place; 2]> {
        self.edges.iter().filter_map(|edge| edge.places.as_ref()).filter(|it| it.contains(place))
    }

    /// The distance vectors with the loops in this order, as in `(0, <), (1, -1)`.
    pub fn distances(&self, order: impl IntoIterator<Item = usize> + Clone) -> String {
        vectors(self.edges.iter().map(|edge| {
            let component = |axis: usize| match edge.components[axis] {
                Component { distance: Some(distance), .. } => distance.to_string(),
                Component { direction, .. } => direction.symbol().to_owned(),
            };
            order.clone().into_iter().map(component).collect()
        }))
    }
}

impl Edge {
    pub fn direction(&self, axis: usize) -> Direction {
        self.components[axis].direction
    }
}

/// Tells the dependences of `whole` from those of its sums in variables that have no order.
pub fn binds(graph: &DependenceGraph, whole: &[Stmt]) -> impl Fn(&Dependence) -> bool {
    let mut free = walk::assigned_vars(whole);
    free.retain(|&var| recurrence::is_commutative(graph.region.kernel, whole, var));
    move |dependence| {
        let accessed = graph.region.references[dependence.from].accessed;
        !matches!(accessed, Accessed::Var(var) if free.contains(&var))
    }
}

/// Lists each of the vectors that are not zero once.
pub fn vectors(all: impl Iterator<Item = Vec<String>>) -> String {
    let moving = all.filter(|vector| vector.iter().any(|component| component != "0"));
    let mut texts: Vec<String> = moving.map(|vector| format!("({})", vector.join(", "))).collect();
    texts.sort();
    texts.dedup();
    if texts.is_empty() { "none".to_owned() } else { texts.join(", ") }
}
