//! The dependence graph of one loop, reduced to the statements directly in its body.
//!
//! This is the view that Allen and Kennedy's "Automatic translation of FORTRAN programs to vector
//! form" (1987) works on: the statements of a strongly connected component must stay together, and
//! the components may run one after another in any topological order.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use stripmine_analysis::{Accessed, Assumption, DependenceGraph, DependenceKind, Query, access};
use stripmine_ir::Span;
use stripmine_ir::loops::{Expr, For, Kernel, Place, Stmt, StmtKind, VarId, build, walk};

use crate::rewriter::Rewriter;

/// A longer body is left as it is.
pub const MAX_STATEMENTS: usize = 64;

/// A dependence that is carried this far leaves room for a vector.
const LONG_DISTANCE: i64 = 16;

pub struct Order {
    pub edges: Vec<Edge>,
    statements: usize,
    guards: Vec<Expr>,
}

pub struct Edge {
    /// Positions in the body.
    pub from: usize,
    pub to: usize,
    pub kind: DependenceKind,
    pub on: Object,
    pub carried: bool,
    pub distance: Option<i64>,
    /// It keeps the statements from running for several iterations at once in the present order.
    pub blocks: bool,
}

pub enum Object {
    Var(VarId),
    /// The first and the second reference.
    Memory([Place; 2]),
}

impl Order {
    /// Gives `None` for a body whose statements may not move at all, or are too many.
    pub fn of(rewriter: &Rewriter, for_loop: &For) -> Option<Order> {
        if for_loop.body.len() > MAX_STATEMENTS || walk::any_stmt(&for_loop.body, &access::may_stop)
        {
            return None;
        }
        let whole = [build::for_stmt(for_loop.clone(), Span::default())];
        // Around a deep nest the exact tests can take seconds, and they would be made at each level.
        let hasty = walk::has_loops(&for_loop.body);
        let query = Query { guards: true, obey_ivdep: true, hasty, ..Query::default() };
        let graph = DependenceGraph::new(rewriter.kernel, &rewriter.facts, &whole, &query).ok()?;
        let region = &graph.region;
        let mut edges = Vec::new();
        for dependence in graph.dependences() {
            let nodes = graph.statements_of(dependence);
            let positions = nodes.map(|node| region.position_in(Some(NodeIndex::new(0)), node));
            let ([Some(from), Some(to)], 0 | 1) = (positions, dependence.level) else { continue };
            let on = match [dependence.from, dependence.to]
                .map(|end| region.references[end].accessed)
            {
                [Accessed::Place(a), Accessed::Place(b)] => Object::Memory([a.clone(), b.clone()]),
                [Accessed::Var(var), _] => Object::Var(var),
                _ => return None,
            };
            let (kind, carried, distance) =
                (dependence.kind, dependence.level == 1, dependence.distance());
            let backward =
                nodes[0] > nodes[1] || (nodes[0] == nodes[1] && kind == DependenceKind::Raw);
            let is_long = distance.is_some_and(|distance| distance >= LONG_DISTANCE)
                || dependence.symbolic_distance.is_some();
            let is_memory = matches!(on, Object::Memory(_));
            let blocks = carried && backward && is_memory && !is_long;
            edges.push(Edge { from, to, kind, on, carried, distance, blocks });
        }
        let guards = graph.guards.iter().map(|guard| guard.condition.clone()).collect();
        Some(Order { edges, statements: for_loop.body.len(), guards })
    }

    /// Like [`Order::of`], after taking apart the `if`s that have a blocking dependence inside.
    pub fn with_opened_branches(rewriter: &mut Rewriter, for_loop: &For) -> Option<(For, Order)> {
        let order = Order::of(rewriter, for_loop)?;
        let blocks_itself =
            |at| order.edges.iter().any(|edge| edge.blocks && (edge.from, edge.to) == (at, at));
        let mut opened = build::with_body(for_loop, Vec::new());
        // For each new statement, the old one and the branch that it comes from.
        let mut sources = Vec::new();
        for (at, stmt) in for_loop.body.iter().enumerate() {
            let parts = match blocks_itself(at) {
                true => open_branches(rewriter.kernel, stmt),
                false => vec![(stmt.clone(), None)],
            };
            sources.extend(parts.iter().map(|(_, branch)| branch.map(|branch| (at, branch))));
            opened.body.extend(parts.into_iter().map(|(part, _)| part));
        }
        if opened.body.len() == order.statements {
            return Some((for_loop.clone(), order));
        }
        let mut order = Order::of(rewriter, &opened)?;
        let are_exclusive = |edge: &Edge| {
            sources[edge.from].is_some_and(|(at, branch)| sources[edge.to] == Some((at, !branch)))
        };
        order.edges.retain(|edge| edge.carried || !are_exclusive(edge));
        Some((opened, order))
    }

    /// To be called by a pass that acts on these edges.
    pub fn assume_guards(&self, rewriter: &mut Rewriter) {
        for guard in &self.guards {
            rewriter.context.assumptions.add(Assumption::Holds(guard.clone()));
        }
    }

    /// The strongly connected components under the given links between statements.
    pub fn components(&self, links: impl Iterator<Item = (usize, usize)>) -> Components {
        Components::new(self.statements, links)
    }
}

impl Edge {
    pub fn link(&self) -> (usize, usize) {
        (self.from, self.to)
    }

    /// Whether it matters to the order of the statements in a vector loop. The vectorizer hands a
    /// variable from one iteration to the next in any order.
    pub fn orders_lanes(&self) -> bool {
        !self.carried
            || self.blocks
            || (matches!(self.on, Object::Memory(_)) && self.from < self.to)
    }
}

/// Each component is named by its first statement.
pub struct Components {
    first: Vec<usize>,
    links: Vec<(usize, usize)>,
}

impl Components {
    pub fn new(statements: usize, links: impl Iterator<Item = (usize, usize)>) -> Components {
        let mut graph = DiGraph::<(), ()>::new();
        (0..statements).for_each(|_| _ = graph.add_node(()));
        graph.extend_with_edges(links.map(|(from, to)| (from as u32, to as u32)));
        let mut first = vec![0; statements];
        for members in kosaraju_scc(&graph) {
            let least = members.iter().min().expect("a component has a member").index();
            members.iter().for_each(|member| first[member.index()] = least);
        }
        let ends = graph
            .raw_edges()
            .iter()
            .map(|edge| (first[edge.source().index()], first[edge.target().index()]));
        let links = ends.filter(|(from, to)| from != to).collect();
        Components { first, links }
    }

    pub fn of(&self, statement: usize) -> usize {
        self.first[statement]
    }

    pub fn is_inside_one(&self, edge: &Edge) -> bool {
        self.of(edge.from) == self.of(edge.to)
    }

    pub fn members(&self, component: usize) -> impl Iterator<Item = usize> {
        (0..self.first.len()).filter(move |&statement| self.of(statement) == component)
    }

    /// A topological order. Of the components that are ready it takes the first that `follows` the
    /// previous one well, or else the first.
    pub fn schedule(&self, follows: impl Fn(Option<usize>, usize) -> bool) -> Vec<usize> {
        let mut waiting: Vec<usize> =
            (0..self.first.len()).filter(|&at| self.of(at) == at).collect();
        let mut blockers = vec![0; self.first.len()];
        self.links.iter().for_each(|&(_, to)| blockers[to] += 1);
        let mut order = Vec::new();
        loop {
            let ready = || waiting.iter().copied().filter(|&each| blockers[each] == 0);
            let preferred = ready().find(|&each| follows(order.last().copied(), each));
            let Some(next) = preferred.or_else(|| ready().next()) else { return order };
            waiting.retain(|&each| each != next);
            self.links
                .iter()
                .filter(|&&(from, _)| from == next)
                .for_each(|&(_, to)| blockers[to] -= 1);
            order.push(next);
        }
    }
}

/// Gives `if c { a; b } else { d }` as `let t = c; if t { a } if t { b } if !t { d }`, with the
/// outcome for which each part runs.
fn open_branches(kernel: &mut Kernel, stmt: &Stmt) -> Vec<(Stmt, Option<bool>)> {
    let StmtKind::If { condition, then, otherwise } = &stmt.kind else {
        return vec![(stmt.clone(), None)];
    };
    let taken = kernel.new_var("taken", condition.ty, false, condition.span);
    let mut parts = vec![(Stmt::new(StmtKind::Let(taken, condition.clone()), stmt.span), None)];
    for (branch, holds) in [(then, true), (otherwise, false)] {
        let test = if holds { kernel.read(taken) } else { build::not(kernel.read(taken)) };
        // A `let` keeps the rest of its block with it.
        let declares = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Let(..));
        let (loose, scoped) =
            branch.split_at(branch.iter().position(declares).unwrap_or(branch.len()));
        for part in loose.chunks(1).chain(Some(scoped).filter(|rest| !rest.is_empty())) {
            parts.push((build::if_then(test.clone(), part.to_vec(), stmt.span), Some(holds)));
        }
    }
    parts
}
