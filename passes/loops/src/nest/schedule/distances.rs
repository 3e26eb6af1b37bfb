//! The dependences between the statements of a model, and how far each goes along a row.

use std::cell::Cell;

use rustc_hash::FxHashMap;
use stripmine_analysis::sets::{Answer, Unknown};
use stripmine_analysis::{Affine, Dependence, DependenceGraph, Direction};
use stripmine_ir::loops::{Stmt, walk_stmts};

use super::model::Model;
use crate::nest::legality::{self, Order};

/// The questions that one nest may put to the integer sets.
const MAX_QUESTIONS: usize = 400;

/// A dependence that goes further back than this counts as having no bound.
const MAX_DISTANCE: i64 = 32;

pub struct Distances<'a> {
    pub model: &'a Model<'a>,
    graph: &'a DependenceGraph<'a>,
    pub edges: Vec<Edge<'a>>,
    questions: Cell<usize>,
}

pub struct Edge<'a> {
    /// The statements of the earlier and of the later access.
    pub ends: [usize; 2],
    pub dependence: &'a Dependence,
}

impl<'a> Distances<'a> {
    /// `graph` is that of the block of `model`.
    pub fn new(model: &'a Model, graph: &'a DependenceGraph) -> Distances<'a> {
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
        let edge = |dependence| {
            let [from, to] = graph.statements_of(dependence).map(owner);
            Some(Edge { ends: [from?, to?], dependence })
        };
        let binds = legality::binds(graph, model.block);
        let edges = graph.dependences().filter(|it| binds(it)).filter_map(edge).collect();
        Distances { model, graph, edges, questions: Cell::new(MAX_QUESTIONS) }
    }

    pub fn order(&self) -> Order {
        Order::from_graph(self.graph, legality::binds(self.graph, self.model.block))
    }

    pub fn describe(&self, edge: usize) -> String {
        self.graph.describe(self.edges[edge].dependence)
    }

    /// The edges with both ends in `group`, by their numbers.
    pub fn among(&self, group: &[usize]) -> impl Iterator<Item = (usize, &Edge<'a>)> {
        let edges = self.edges.iter().enumerate();
        edges.filter(|(_, edge)| edge.ends.iter().all(|end| group.contains(end)))
    }

    /// The least that `later` at the end of `edge` exceeds `earlier` at its start, or a number below
    /// that. It is `None` if no two iterations have this dependence, and unknown if it has no bound.
    pub fn least(&self, edge: &Edge, earlier: &Affine, later: &Affine) -> Answer<Option<i64>> {
        let least = match self.along_common_loop(edge, earlier, later) {
            Some(least) => least,
            None => {
                self.questions.set(self.questions.get().checked_sub(1).ok_or(Unknown)?);
                let sum = [-earlier.clone(), later.clone()];
                let Some(bounds) = self.graph.pairs(edge.dependence)?.bounds(&sum)? else {
                    return Ok(None);
                };
                bounds.least.ok_or(Unknown)?
            }
        };
        (least >= -MAX_DISTANCE).then_some(Some(least.min(MAX_DISTANCE))).ok_or(Unknown)
    }

    /// What the graph already knows, if both forms follow one loop around both ends.
    fn along_common_loop(&self, edge: &Edge, earlier: &Affine, later: &Affine) -> Option<i64> {
        let [from, to] = edge.ends.map(|end| &self.model.statements[end].axes);
        let depth = from.iter().zip(to).position(|(a, b)| {
            a.var == b.var && *earlier == a.position() && *later == b.position()
        })?;
        let component = edge.dependence.components[depth];
        component.distance.or(match component.direction {
            Direction::Less => Some(1),
            Direction::Equal | Direction::LessOrEqual => Some(0),
            _ => None,
        })
    }
}
