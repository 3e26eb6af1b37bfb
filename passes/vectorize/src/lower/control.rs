//! Statements, and the control flow that is the same in all lanes.
//!
//! A variable is just a name for its current value. Where paths meet, the variables that they assign
//! become the parameters of a block.

use rustc_hash::FxHashSet;
use stripmine_ir::loops::{Expr, ExprKind, Label, Stmt, StmtKind, VarId, walk_stmts};
use stripmine_ir::vector::{BlockId, Callee, Edge, Op, Type, Val};

use super::{Lowerer, Rounds, Shape};

/// A block where paths meet, and the variables that are its first parameters.
#[derive(Clone)]
pub(super) struct Join {
    pub block: BlockId,
    pub vars: Vec<VarId>,
}

/// Where `break` and `continue` with one label go.
pub(super) struct Exit {
    pub label: Label,
    pub on_break: Join,
    /// Made when the first `continue` needs it.
    pub on_continue: Option<Join>,
    /// The allocations that were live on entry.
    pub heap: usize,
}

/// The variables from outside `blocks` that they assign.
pub(super) fn assigned_in<'s>(blocks: impl IntoIterator<Item = &'s [Stmt]>) -> Vec<VarId> {
    let (mut seen, mut assigned) = (FxHashSet::default(), Vec::new());
    for block in blocks {
        walk_stmts(block, &mut |stmt| match stmt.kind {
            StmtKind::Let(var, _) => _ = seen.insert(var),
            StmtKind::Assign(var, _) if seen.insert(var) => assigned.push(var),
            _ => {}
        });
    }
    assigned
}

impl Lowerer<'_> {
    pub(super) fn block(&mut self, stmts: &[Stmt]) {
        let heap = self.heap.len();
        let mut stmts = stmts.iter().peekable();
        while let Some(stmt) = stmts.next().filter(|_| self.b.is_reachable()) {
            if stmts.next_if(|next| self.thread_exits(stmt, next)).is_none() {
                self.stmt(stmt);
            }
        }
        self.end_allocations(heap);
    }

    pub(super) fn stmt(&mut self, stmt: &Stmt) {
        match &stmt.kind {
            StmtKind::Let(var, value) | StmtKind::Assign(var, value) => {
                let value = self.expr(value);
                self.vars.insert(*var, value);
            }
            StmtKind::Store(place, value) => self.store(place, value),
            StmtKind::Alloc { array, zeroed } => self.allocate(*array, *zeroed),
            StmtKind::If { condition, then, otherwise } => self.if_stmt(condition, then, otherwise),
            StmtKind::For(for_loop) => self.for_loop(for_loop, stmt.span),
            StmtKind::While(while_loop) => self.while_loop(while_loop, stmt.span),
            StmtKind::Block(label, body) => {
                self.enter_label(*label, assigned_in([&body[..]]));
                let outer = self.job.assumptions;
                self.job.assumptions = self.job.plans.guarded.get(label).unwrap_or(outer);
                self.block(body);
                self.job.assumptions = outer;
                self.leave_label();
            }
            StmtKind::Break(_) if self.group.is_some() => self.bail(),
            StmtKind::Break(label) => self.leave_by(*label, false),
            StmtKind::Continue(label) => self.leave_by(*label, true),
            StmtKind::Return(values) => self.leave(values),
            StmtKind::Require(requirement) => self.require(requirement, stmt.span),
            StmtKind::Call(result, operands) => {
                let operands = operands.iter().map(|operand| self.uniform(operand)).collect();
                let value = self.b.emit(Op::Call(Callee::Host, operands), Type::I64);
                self.known.forget_loads(|_| true);
                self.vars.insert(*result, Shape::Uniform(value));
            }
        }
    }

    fn if_stmt(&mut self, condition: &Expr, then: &[Stmt], otherwise: &[Stmt]) {
        if self.varies(condition)
            || (self.group.is_none() && self.is_branchless(condition, then.iter().chain(otherwise)))
        {
            let condition = self.expr(condition);
            return self.if_converted(&condition, then, otherwise);
        }
        let arms = [(); 2].map(|()| self.new_join(Vec::new(), &[]));
        self.branch_on(condition, arms[0].block, arms[1].block);
        self.run_arms(&arms, [then, otherwise], assigned_in([then, otherwise]));
    }

    /// Lowers each of `arms` from its entry, and continues where they meet with new values of `vars`.
    pub(super) fn run_arms(&mut self, entries: &[Join; 2], arms: [&[Stmt]; 2], vars: Vec<VarId>) {
        let join = self.new_join(vars, &[]);
        let before = self.shapes(&join.vars);
        for (entry, arm) in entries.iter().zip(arms) {
            self.set_shapes(&join.vars, &before);
            self.start_join(entry);
            self.region(|this| this.block(arm));
            self.jump_to(&join, &[]);
        }
        self.start_join(&join);
    }

    /// Whether the statements are a few integer assignments, which conditional moves do best.
    /// If the condition loads at one of them, a branch spares the next test the wait for this one.
    fn is_branchless<'s>(&self, condition: &Expr, stmts: impl Iterator<Item = &'s Stmt>) -> bool {
        let loads_at = |var| {
            condition.any(&mut |part| matches!(part.kind, ExprKind::Load(_)) && part.reads_var(var))
        };
        let assigned = |stmt: &'s Stmt| match &stmt.kind {
            StmtKind::Assign(var, value) if !value.ty.is_float() && !loads_at(*var) => Some(value),
            _ => None,
        };
        let values: Option<Vec<&Expr>> = stmts.map(assigned).collect();
        values.is_some_and(|values| values.len() <= 3 && self.is_cheap(values))
    }

    pub(super) fn shapes(&self, vars: &[VarId]) -> Vec<Shape> {
        vars.iter().map(|var| self.vars[var].clone()).collect()
    }

    pub(super) fn set_shapes(&mut self, vars: &[VarId], shapes: &[Shape]) {
        self.vars.extend(vars.iter().copied().zip(shapes.iter().cloned()));
    }

    pub(super) fn is_varying(&self, var: VarId) -> bool {
        self.group.as_ref().is_some_and(|group| group.body.varying.contains(&var))
    }

    // Joins.

    /// A block with parameters for `vars`, and after them for values of the `extra` types.
    pub(super) fn new_join(&mut self, vars: Vec<VarId>, extra: &[Type]) -> Join {
        let lanes = |var| if self.is_varying(var) { self.lanes() } else { 1 };
        let types = vars.iter().map(|&var| Type::new(self.kernel.vars[var].ty, lanes(var)));
        let types: Vec<Type> = types.chain(extra.iter().copied()).collect();
        Join { block: self.b.new_block(&types), vars }
    }

    pub(super) fn edge_to(&mut self, join: &Join, extra: &[Val]) -> Edge {
        Edge::new(join.block, self.join_arguments(&join.vars, extra))
    }

    pub(super) fn jump_to(&mut self, join: &Join, extra: &[Val]) {
        let edge = self.edge_to(join, extra);
        self.b.jump(edge);
    }

    /// Continues at `join`, and returns its extra values.
    pub(super) fn start_join(&mut self, join: &Join) -> Vec<Val> {
        self.b.start(join.block);
        self.bind_join(join)
    }

    /// Continues at the header of a new loop that carries `vars` and `extra`, and returns the latter.
    pub(super) fn start_loop(
        &mut self,
        vars: Vec<VarId>,
        extra: &[Val],
        rounds: Rounds,
    ) -> (Join, Vec<Val>) {
        self.known.forget_loads(|_| true);
        self.start_reading_loop(vars, extra, rounds)
    }

    /// The same for a loop that stores nothing, in which all that has been loaded stays true.
    pub(super) fn start_reading_loop(
        &mut self,
        vars: Vec<VarId>,
        extra: &[Val],
        rounds: Rounds,
    ) -> (Join, Vec<Val>) {
        let initial = self.join_arguments(&vars, extra);
        let header = Join { block: self.b.start_loop(&initial), vars };
        self.emitted.rounds.push((header.block, self.exits.last().map(|exit| exit.label), rounds));
        let extra = self.bind_join(&header);
        (header, extra)
    }

    fn join_arguments(&mut self, vars: &[VarId], extra: &[Val]) -> Vec<Val> {
        let argument = |&var: &VarId| {
            let shape = self.vars[&var].clone();
            if self.is_varying(var) { self.vector(&shape) } else { self.value(&shape) }
        };
        vars.iter().map(argument).chain(extra.iter().copied()).collect()
    }

    fn bind_join(&mut self, join: &Join) -> Vec<Val> {
        let mut params = self.b.params(join.block).to_vec();
        let extra = params.split_off(join.vars.len());
        for (&var, param) in join.vars.iter().zip(params) {
            self.vars.insert(var, self.shape_of(param));
        }
        extra
    }

    // Labels.

    /// Opens a loop or a block that assigns `vars`, and returns the join after it.
    pub(super) fn enter_label(&mut self, label: Label, vars: Vec<VarId>) -> Join {
        let on_break = self.new_join(vars, &[]);
        let heap = self.heap.len();
        self.exits.push(Exit { label, on_break: on_break.clone(), on_continue: None, heap });
        on_break
    }

    /// Continues after the innermost open loop or block.
    pub(super) fn leave_label(&mut self) {
        let after = self.exits.pop().expect("a label is open").on_break;
        self.jump_to(&after, &[]);
        self.start_join(&after);
    }

    /// One iteration of the innermost open loop.
    pub(super) fn iteration(&mut self, body: &[Stmt]) {
        self.block(body);
        if let Some(next) = self.exits.last_mut().and_then(|exit| exit.on_continue.take()) {
            self.jump_to(&next, &[]);
            self.start_join(&next);
        }
    }

    fn leave_by(&mut self, label: Label, continues: bool) {
        // In a trial, the label may be outside the loop that is on trial.
        let Some(at) = self.exits.iter().rposition(|exit| exit.label == label) else {
            return self.leave(&[]);
        };
        let mut join = self.exits[at].on_break.clone();
        if continues {
            let existing = self.exits[at].on_continue.take();
            join = existing.unwrap_or_else(|| self.new_join(join.vars, &[]));
            self.exits[at].on_continue = Some(join.clone());
        }
        self.free_down_to(self.exits[at].heap);
        self.jump_to(&join, &[]);
    }
}
