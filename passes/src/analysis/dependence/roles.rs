//! The familiar kinds of carried dependence, and the cycles that remain without them.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, EdgeIndex, NodeIndex};
use petgraph::visit::EdgeRef;
use rustc_hash::FxHashMap;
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
        let mut known = FxHashMap::default();
        let roles = self.dependences().map(|dependence| {
            let (carrier, object) =
                (self.carrier(dependence)?, self.region.object(dependence.from));
            *known.entry((carrier, object)).or_insert_with(|| self.region.role(carrier, object))
        });
        roles.collect()
    }

    /// The edges, in order, that lie on a cycle which keeps the iterations of `id` from running side
    /// by side: the loop carries one of them, and no [`Role`] explains it away.
    pub fn cycles(&self, id: LoopId, roles: &[Option<Role>]) -> Vec<EdgeIndex> {
        let region = &self.region;
        let depth = region.loops[id].nest.len();
        let is_inside = |node: NodeIndex| region.nest(node).get(depth - 1) == Some(&id);
        let binding: Vec<_> = (self.graph.edge_references())
            .filter(|edge| is_inside(edge.source()) && is_inside(edge.target()))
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

        let mut order: DiGraph<(), ()> = self.graph.filter_map(|_, _| Some(()), |_, _| None);
        order.extend_with_edges(binding.iter().map(|edge| (edge.source(), edge.target())));
        let nodes = self.graph.node_indices().filter(|&node| is_inside(node));
        order.extend_with_edges(nodes.filter_map(|n| Some((region.statement(n).parent?, n))));
        let mut component = vec![0; order.node_count()];
        for (number, members) in kosaraju_scc(&order).into_iter().enumerate() {
            members.into_iter().for_each(|node| component[node.index()] = number);
        }
        let of = |node: NodeIndex| component[node.index()];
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
    fn role(&self, id: LoopId, object: Object) -> Option<Role> {
        let carrier = &self.loops[id];
        let inside = self.references.iter().filter(|&(reference, _)| {
            self.object(reference) == object && self.loops_around(reference).contains(&id)
        });
        let (writes, reads): (Vec<&Reference>, Vec<&Reference>) =
            inside.map(|(_, reference)| reference).partition(|reference| reference.write);
        let updates: Option<Vec<Update>> = writes.iter().map(|write| self.update(write)).collect();
        let Some(updates) = updates.filter(|all| all.iter().all(|u| u.op == all[0].op)) else {
            let Object::Var(var) = object else { return None };
            let exposed = reads_before_writing(std::slice::from_ref(carrier.stmt), var, &mut false);
            return (!exposed).then_some(Role::Private);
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

/// Whether `block` may read `var` while `written` is false. It sets that if it is sure to write it.
fn reads_before_writing(block: &[Stmt], var: VarId, written: &mut bool) -> bool {
    block.iter().any(|stmt| {
        let mut exposed = false;
        stmt.for_each_expr(|expr| exposed |= !*written && expr.reads_var(var));
        let mut on_every_path = matches!(stmt.kind, StmtKind::If { .. });
        for inner in stmt.blocks() {
            let mut written_inside = *written;
            exposed |= reads_before_writing(inner, var, &mut written_inside);
            on_every_path &= written_inside;
        }
        *written |= on_every_path || matches!(stmt.kind, StmtKind::Assign(own, _) if own == var);
        exposed
    })
}
