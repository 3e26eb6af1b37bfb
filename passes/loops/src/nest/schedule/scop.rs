//! The statements of a nest with the dependences between them: a static control part, or SCoP.

use rustc_hash::FxHashMap;
use stripmine_analysis::{
    Accessed, Dependence, DependenceGraph, DependenceKind, Direction, Query, recurrence,
};
use stripmine_ir::loops::{Expr, Kernel, Place, Stmt, VarId, walk, walk_stmts};

use super::model::Model;
use crate::nest::band::Band;
use crate::rewriter::Rewriter;

/// A longer distance counts as this one, or as [`UNBOUNDED`] if it goes back.
const FAR: i64 = 1 << 20;

/// A least distance that no skewing makes up for.
pub const UNBOUNDED: i64 = -(1 << 50);

pub struct Scop<'a> {
    pub model: Model<'a>,
    pub edges: Vec<Edge>,
    /// The edges are all known only where these hold.
    pub guards: Vec<Expr>,
}

pub struct Edge {
    /// The statements of the earlier and of the later access.
    pub ends: [usize; 2],
    pub dependence: Dependence,
    /// What it is about: two accesses to memory, or a variable.
    pub places: Option<[Place; 2]>,
    pub var: Option<VarId>,
    /// Whether it is proven, and constant distances lead from each iteration to the same element.
    pub is_uniform: bool,
}

pub fn graph<'a>(rewriter: &'a Rewriter, block: &'a [Stmt]) -> Option<DependenceGraph<'a>> {
    let query = Query { guards: true, ..Query::default() };
    DependenceGraph::new(rewriter.kernel, &rewriter.facts, block, &query).ok()
}

impl<'a> Scop<'a> {
    /// `graph` is that of the block of `model`.
    pub fn new(model: Model<'a>, graph: &DependenceGraph) -> Scop<'a> {
        let mut owners = FxHashMap::<*const Stmt, usize>::default();
        for (at, statement) in model.statements.iter().enumerate() {
            for &own in &statement.own {
                walk_stmts(std::slice::from_ref(own), &mut |stmt| _ = owners.insert(stmt, at));
            }
        }
        // A header or a repeated `let` has no owner, and reads nothing that a statement writes.
        let owner = |end: petgraph::graph::NodeIndex| {
            owners.get(&std::ptr::from_ref(graph.region.statements[end.index()].stmt)).copied()
        };
        let edge = |dependence: &Dependence| {
            let [from, to] = graph.statements_of(dependence).map(owner);
            let [first, second] =
                [dependence.from, dependence.to].map(|end| graph.region.references[end].accessed);
            Some(Edge {
                ends: [from?, to?],
                dependence: dependence.clone(),
                places: first.place().cloned().zip(second.place().cloned()).map(Into::into),
                var: if let Accessed::Var(var) = first { Some(var) } else { None },
                is_uniform: dependence.proven && graph.is_uniform(dependence),
            })
        };
        let edges = graph.dependences().filter_map(edge).collect();
        let guards = graph.guards.iter().map(|guard| guard.condition.clone()).collect();
        Scop { model, edges, guards }
    }

    /// That of the `band` of `stmt`, whose body is one statement, or several if there are `cuts`.
    pub fn of_band(
        rewriter: &Rewriter,
        stmt: &'a Stmt,
        band: &Band,
        cuts: &[usize],
    ) -> Option<Self> {
        let model = Model::of_band(rewriter.kernel, stmt, band, cuts)?;
        Some(Scop::new(model, &graph(rewriter, std::slice::from_ref(stmt))?))
    }

    /// Without the dependences of the sums in variables that may be taken in any order.
    pub fn reassociated(mut self, kernel: &Kernel) -> Scop<'a> {
        let mut free = walk::assigned_vars(self.model.block);
        free.retain(|&var| recurrence::is_commutative(kernel, self.model.block, var));
        self.edges.retain(|edge| edge.var.is_none_or(|var| !free.contains(&var)));
        self
    }

    /// Whether no dependence crosses the iterations of this loop, so that it may go anywhere.
    pub fn is_parallel(&self, depth: usize) -> bool {
        self.edges.iter().all(|edge| edge.stays_in(depth))
    }

    /// The edges with both ends in `group`, by their numbers.
    pub fn among(&self, group: &[usize]) -> impl Iterator<Item = (usize, &Edge)> {
        let edges = self.edges.iter().enumerate();
        edges.filter(|(_, edge)| edge.ends.iter().all(|end| group.contains(end)))
    }

    /// The pairs of accesses that have `place` at either end.
    pub fn touching(&self, place: &Place) -> impl Iterator<Item = &[Place; 2]> {
        self.edges.iter().filter_map(|edge| edge.places.as_ref()).filter(|it| it.contains(place))
    }
}

/// These tell of the loop at some `depth` around both ends.
impl Edge {
    pub fn is_flow(&self) -> bool {
        self.dependence.kind == DependenceKind::Raw
    }

    pub fn direction(&self, depth: usize) -> Direction {
        self.dependence.components.get(depth).map_or(Direction::Any, |it| it.direction)
    }

    pub fn distance(&self, depth: usize) -> Option<i64> {
        self.dependence.components.get(depth)?.distance
    }

    pub fn stays_in(&self, depth: usize) -> bool {
        self.direction(depth) == Direction::Equal
    }

    pub fn least(&self, depth: usize) -> i64 {
        match (self.distance(depth), self.direction(depth)) {
            (Some(distance), _) if distance >= -FAR => distance.min(FAR),
            (_, Direction::Less) => 1,
            (_, Direction::Equal | Direction::LessOrEqual) => 0,
            _ => UNBOUNDED,
        }
    }
}
