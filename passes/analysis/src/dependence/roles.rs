//! The familiar kinds of carried dependence, and the cycles that remain without them.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, EdgeIndex, NodeIndex};
use petgraph::visit::EdgeRef;
use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::loops::{Expr, ExprKind, Stmt, StmtKind, VarId};
use stripmine_ir::{BinOp, CmpOp};

use super::region::{Accessed, LoopId, Object, Reference, Region};
use super::{DependenceGraph, DependenceKind, Direction};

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
        let (mut known, mut exposed) = (FxHashMap::default(), FxHashMap::default());
        let roles = self.dependences().map(|dependence| {
            let (id, object) = (self.carrier(dependence)?, region.object(dependence.from));
            let exposed = exposed.entry(id).or_insert_with(|| exposed_reads(region.loops[id].stmt));
            let find = || region.role(id, object, &references[&object], exposed);
            *known.entry((id, object)).or_insert_with(find)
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

/// A statement that combines the old value of what it writes with other values.
struct Update<'a> {
    op: BinOp,
    ordered: bool,
    others: Vec<&'a Expr>,
}

impl<'a> Region<'a> {
    /// `all` are the references to `object`, in order.
    fn role(
        &self,
        id: LoopId,
        object: Object,
        all: &[&Reference<'a>],
        exposed: &FxHashSet<VarId>,
    ) -> Option<Role> {
        let carrier = &self.loops[id];
        let [start, end] = [carrier.statements.start, carrier.statements.end]
            .map(|at| all.partition_point(|reference| reference.statement.index() < at));
        let inside = all[start..end].iter().filter(|own| self.nest(own.statement).contains(&id));
        let (writes, reads): (Vec<&Reference>, Vec<&Reference>) =
            inside.partition(|reference| reference.write);
        let updates: Option<Vec<Update>> = writes.iter().map(|write| self.update(write)).collect();
        let Some(updates) = updates.filter(|all| all.iter().all(|u| u.op == all[0].op)) else {
            let Object::Var(var) = object else { return None };
            return (!exposed.contains(&var)).then_some(Role::Private);
        };
        let op = updates.first()?.op;
        let is_step = |(write, update): (&&Reference, &Update)| {
            self.statement(write.statement).parent == Some(carrier.header)
                && update
                    .others
                    .iter()
                    .all(|e| e.ty.is_integer() && carrier.effects.is_invariant(e))
        };
        let counts = matches!(object, Object::Var(_)) && op == BinOp::Add;
        if counts
            && carrier.effects.continues.is_empty()
            && writes.iter().zip(&updates).all(is_step)
        {
            return Some(Role::Induction);
        }
        let ordered = updates.iter().any(|update| update.ordered);
        (reads.len() == writes.len()).then_some(Role::Reduction { op, ordered })
    }

    fn update(&self, write: &Reference<'a>) -> Option<Update<'a>> {
        let statement = self.statement(write.statement);
        let (StmtKind::Assign(_, value) | StmtKind::Store(_, value)) = &statement.stmt.kind else {
            return None;
        };
        let is_old = |expr: &Expr| match (write.accessed, &expr.kind) {
            (Accessed::Var(own), ExprKind::Var(var)) => own == *var,
            (Accessed::Place(own), ExprKind::Load(place)) => *own == **place,
            _ => false,
        };
        // `if x > best { best = x; }`
        if let Some(parent) = statement.parent.filter(|_| statement.block == 0)
            && let StmtKind::If { condition, .. } = &self.statement(parent).stmt.kind
            && let ExprKind::Compare(comparison, a, b) = &condition.kind
            && ((**a == *value && is_old(b)) || (**b == *value && is_old(a)))
        {
            let op = match if is_old(b) { *comparison } else { comparison.swapped() } {
                CmpOp::Gt | CmpOp::Ge => BinOp::Max,
                CmpOp::Lt | CmpOp::Le => BinOp::Min,
                CmpOp::Eq | CmpOp::Ne => return None,
            };
            return Some(Update { op, ordered: false, others: vec![value] });
        }

        // Follow one operation down to the old value.
        let (mut update, mut expr) = (None::<Update>, value);
        while !is_old(expr) {
            let holds_old = |operand: &Expr| operand.any(&mut |part| is_old(part));
            let (op, next, others) = match &expr.kind {
                ExprKind::Binary(BinOp::Sub, a, b) => (BinOp::Add, &**a, vec![&**b]),
                ExprKind::Binary(op, a, b) if holds_old(a) => (*op, &**a, vec![&**b]),
                ExprKind::Binary(op, a, b) => (*op, &**b, vec![&**a]),
                ExprKind::Fma(parts) => (BinOp::Add, &parts[2], vec![&parts[0], &parts[1]]),
                _ => return None,
            };
            let update = update.get_or_insert(Update { op, ordered: false, others: Vec::new() });
            op.identity(expr.ty).filter(|_| op == update.op)?;
            update.ordered |=
                expr.ty.is_float() && !expr.fast && matches!(op, BinOp::Add | BinOp::Mul);
            update.others.extend(others);
            expr = next;
        }
        update
    }
}

/// The variables that `stmt` may read before it has assigned them.
fn exposed_reads(stmt: &Stmt) -> FxHashSet<VarId> {
    /// Gives the variables that `block` is sure to assign, and leaves `assigned` as it found it.
    fn visit(
        block: &[Stmt],
        assigned: &mut FxHashSet<VarId>,
        exposed: &mut FxHashSet<VarId>,
    ) -> FxHashSet<VarId> {
        let mut own = FxHashSet::default();
        for stmt in block {
            let mut read = |var: VarId| _ = assigned.contains(&var) || exposed.insert(var);
            stmt.for_each_expr(|expr| expr.walk(&mut |part| part.as_var().map_or((), &mut read)));
            let inner: Vec<_> =
                stmt.blocks().map(|inner| visit(inner, assigned, exposed)).collect();
            let sure = match (&stmt.kind, &inner[..]) {
                (StmtKind::Assign(var, _), _) => vec![*var],
                (StmtKind::If { .. }, [a, b]) => a.intersection(b).copied().collect(),
                _ => Vec::new(),
            };
            own.extend(sure.into_iter().filter(|&var| assigned.insert(var)));
        }
        own.iter().for_each(|var| _ = assigned.remove(var));
        own
    }
    let mut exposed = FxHashSet::default();
    visit(std::slice::from_ref(stmt), &mut FxHashSet::default(), &mut exposed);
    exposed
}
