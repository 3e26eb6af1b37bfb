//! The familiar kinds of carried dependence, and the cycles that remain without them.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, EdgeIndex, NodeIndex};
use petgraph::visit::EdgeRef;
use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::BinOp;
use stripmine_ir::loops::{Expr, ExprKind, Kernel, Stmt, StmtKind, VarId, edit, walk};

use super::region::{LoopId, Object, Reference, Region};
use super::{DependenceGraph, DependenceKind, Direction};
use crate::ScalarEvolution;
use crate::recurrence::{Kind, Recurrence, Selection};
use crate::values::{Aliasing, Iteration, ValueId};

/// Each recurrence takes a pass over the loop.
const MOST_RECURRENCES: usize = 256;

/// What a variable or an array is to a loop that carries dependences on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It changes by the same amount in each iteration.
    Induction,
    /// It is read only to fold another value into it. It is `ordered` if that rounds, without
    /// `@fast`.
    Reduction { op: BinOp, ordered: bool },
    /// Each iteration writes it before reading it.
    Private,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Role::Induction => "induction",
            Role::Reduction { .. } => "reduction",
            Role::Private => "private",
        }
    }
}

impl DependenceGraph<'_> {
    /// For each edge, the role of its object in the loop that carries it.
    pub fn roles(&self) -> Vec<Option<Role>> {
        let region = &self.region;
        let mut references: FxHashMap<Object, Vec<&Reference>> = FxHashMap::default();
        for (id, reference) in region.references.iter() {
            references.entry(region.object(id)).or_default().push(reference);
        }
        let (mut of_variables, mut of_memory) = (FxHashMap::default(), FxHashMap::default());
        let roles = self.dependences().map(|dependence| {
            let (id, object) = (self.carrier(dependence)?, region.object(dependence.from));
            if let Object::Var(var) = object {
                let find = || roles_of_variables(region.kernel, region.loops[id].stmt);
                return of_variables.entry(id).or_insert_with(find).get(&var).copied();
            }
            let find = || region.role_in_memory(id, &references[&object]);
            *of_memory.entry((id, object)).or_insert_with(find)
        });
        roles.collect()
    }

    /// The edges, in order, that lie on a cycle which keeps the iterations of `id` from running side
    /// by side: the loop carries one of them, and no [`Role`] explains it away.
    pub fn cycles(&self, id: LoopId, roles: &[Option<Role>]) -> Vec<EdgeIndex> {
        let region = &self.region;
        let depth = region.loops[id].nest.len();
        let is_inside = |node: NodeIndex| region.nest(node).get(depth - 1) == Some(&id);
        let statements = region.loops[id].statements.clone();
        let nodes = || statements.clone().map(NodeIndex::new).filter(|&node| is_inside(node));
        let mut binding: Vec<_> = (nodes().flat_map(|node| self.graph.edges(node)))
            .filter(|edge| is_inside(edge.target()))
            .filter(|edge| {
                let dependence = edge.weight();
                // A statement loads for all lanes before it stores.
                let is_read_first = dependence.kind == DependenceKind::War
                    && edge.source() == edge.target()
                    && dependence.components[depth..]
                        .iter()
                        .all(|along| along.direction == Direction::Equal);
                // Lanes that meet in a place found from data still have to take turns.
                let is_dissolved = dependence.proven
                    && roles[edge.id().index()]
                        .is_some_and(|role| !matches!(role, Role::Reduction { ordered: true, .. }));
                // The lanes take the steps of an inner loop together, so a later step comes after all.
                let mut inner =
                    dependence.components.iter().skip(depth).map(|along| along.direction);
                let is_later_step = inner.find(|&d| d != Direction::Equal) == Some(Direction::Less);
                let binds_here =
                    dependence.level == depth && !(is_dissolved || is_read_first || is_later_step);
                binds_here || dependence.level == 0 || dependence.level > depth
            })
            .collect();
        binding.sort_unstable_by_key(|edge| edge.id());

        // The graph of this loop alone, whose header is node 0.
        let own = |node: NodeIndex| NodeIndex::new(node.index() - statements.start);
        let controls = statements.clone().skip(1).map(NodeIndex::new);
        let controls = controls.filter_map(|node| Some((region.statement(node).parent?, node)));
        let edges = binding.iter().map(|edge| (edge.source(), edge.target())).chain(controls);
        let order: DiGraph<(), ()> = DiGraph::from_edges(edges.map(|(a, b)| (own(a), own(b))));
        let mut component = vec![0; order.node_count()];
        for (number, members) in kosaraju_scc(&order).into_iter().enumerate() {
            members.into_iter().for_each(|node| component[node.index()] = number);
        }
        let of = |node: NodeIndex| component[node.index() - statements.start];
        let within = || binding.iter().filter(|edge| of(edge.source()) == of(edge.target()));
        let mut is_cycle = vec![false; order.node_count()];
        within().for_each(|edge| is_cycle[of(edge.source())] |= edge.weight().level == depth);
        let on_cycle = within().filter(|edge| edge.weight().level <= depth);
        on_cycle.filter(|edge| is_cycle[of(edge.source())]).map(|edge| edge.id()).collect()
    }
}

fn roles_of_variables(kernel: &Kernel, stmt: &Stmt) -> FxHashMap<VarId, Role> {
    let ScalarEvolution { mut iteration, inductions, .. } = ScalarEvolution::of(kernel, stmt);
    let read = iteration.evaluations.iter().map(|it| it.value).collect();
    let read: FxHashSet<ValueId> = iteration.sources(read).into_iter().collect();
    let mut roles = FxHashMap::default();
    for (count, var) in Vec::from_iter(iteration.next.keys().copied()).into_iter().enumerate() {
        if !read.contains(&iteration.header(var)) {
            roles.insert(var, Role::Private);
        } else if inductions.contains_key(&var) {
            roles.insert(var, Role::Induction);
        } else if count >= MOST_RECURRENCES {
            continue;
        } else if let Some(Selection { extremum, payload, .. }) = iteration.selection(var) {
            roles.insert(var, Role::Reduction { op: extremum.op, ordered: false });
            roles.extend(payload.into_iter().map(|(var, _)| (var, Role::Private)));
        } else if let Recurrence {
            kind: Kind::Fold { op: Some(op), resets: false },
            is_observed: false,
            is_ordered: ordered,
            ..
        } = iteration.recurrence(var)
        {
            roles.insert(var, Role::Reduction { op, ordered });
        }
    }
    roles
}

impl<'a> Region<'a> {
    /// Values do not follow memory, so an array is a reduction only if each statement that touches it
    /// folds something into an element. `all` are the references to it, in order.
    fn role_in_memory(&self, id: LoopId, all: &[&Reference<'a>]) -> Option<Role> {
        let carrier = &self.loops[id];
        let [start, end] = [carrier.statements.start, carrier.statements.end]
            .map(|at| all.partition_point(|reference| reference.statement.index() < at));
        let inside = all[start..end].iter().filter(|own| self.nest(own.statement).contains(&id));
        let (writes, reads): (Vec<&Reference>, Vec<&Reference>) =
            inside.partition(|reference| reference.write);
        let updates: Vec<(BinOp, bool)> =
            writes.iter().map(|write| self.update(write)).collect::<Option<_>>()?;
        let (op, ordered) = (updates.first()?.0, updates.iter().any(|update| update.1));
        (reads.len() == writes.len() && updates.iter().all(|update| update.0 == op))
            .then_some(Role::Reduction { op, ordered })
    }

    /// The operation by which a store folds values into its element, and whether it rounds in order.
    fn update(&self, write: &Reference<'a>) -> Option<(BinOp, bool)> {
        let (own, statement) = (write.accessed.place()?, self.statement(write.statement));
        let StmtKind::Store(_, value) = &statement.stmt.kind else { return None };
        let parent = statement.parent.map(|parent| self.statement(parent).stmt);
        let tests_it = |stmt: &&Stmt| {
            let is_own = |part: &Expr| matches!(&part.kind, ExprKind::Load(it) if **it == *own);
            matches!(stmt.kind, StmtKind::If { .. }) && walk::any_own_expr(stmt, is_own)
        };
        let mut update = [parent.filter(tests_it).unwrap_or(statement.stmt).clone()];
        let mut kernel = Kernel {
            vars: self.kernel.vars.clone(),
            arrays: self.kernel.arrays.clone(),
            ..Kernel::default()
        };
        let element = kernel.new_var("element", value.ty, true, own.span);
        edit::keep_in_variable(&kernel, &mut update, own, element);
        let recurrence = Iteration::of_body(
            &kernel,
            self.kernel.unused_label(),
            None,
            &update,
            Aliasing::Excluded,
        )
        .recurrence(element);
        let Kind::Fold { op, resets: false } = recurrence.kind else { return None };
        op.filter(|_| !recurrence.is_observed).map(|op| (op, recurrence.is_ordered))
    }
}
