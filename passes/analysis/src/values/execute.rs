//! Runs one iteration symbolically.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::Scalar;
use stripmine_ir::loops::{
    ArrayId, Expr, ExprKind, Kernel, Label, Place, Stmt, StmtKind, VarId, walk_stmts,
};

use super::graph::Load;
use super::{Access, Aliasing, Def, Evaluation, Iteration, ValueId, Values};
use crate::Effects;

/// The values of the mutable variables at one point, and the condition that control gets there.
#[derive(Clone)]
struct State {
    reach: ValueId,
    vars: BTreeMap<VarId, ValueId>,
}

#[derive(Clone, Copy, PartialEq)]
enum Target {
    Break(Label),
    Continue(Label),
    Return,
}

struct Executor<'a, 'k> {
    kernel: &'k Kernel,
    values: Values,
    state: State,
    immutable: FxHashMap<VarId, ValueId>,
    /// The jumps that have yet to arrive, each with the state in which it was taken.
    jumps: Vec<(Target, State)>,
    memory: Memory<'a>,
    evaluations: Vec<Evaluation<'a>>,
    accesses: Vec<Access<'a>>,
    inner_headers: FxHashMap<ValueId, [ValueId; 2]>,
    inner_controls: FxHashMap<Label, Vec<ValueId>>,
    outputs: Vec<ValueId>,
}

/// The parts of a loop that make up an iteration.
#[derive(Clone, Copy)]
struct Loop<'a> {
    label: Label,
    counter: Option<VarId>,
    condition: Option<&'a Expr>,
    body: &'a [Stmt],
}

impl<'a> Loop<'a> {
    fn of(stmt: &'a Stmt) -> Loop<'a> {
        let (label, body) = stmt.label().zip(stmt.blocks().next()).expect("it is a loop");
        let condition = match &stmt.kind {
            StmtKind::While(repeat) => Some(&repeat.condition),
            _ => None,
        };
        Loop { label, counter: stmt.declared_var(), condition, body }
    }
}

impl<'a> Iteration<'a> {
    /// The analysis of a `for` or a `while` loop. The condition of a `while` is the first thing in
    /// its iteration.
    pub fn of(kernel: &Kernel, stmt: &'a Stmt) -> Iteration<'a> {
        Iteration::of_loop(kernel, Loop::of(stmt), Aliasing::Possible)
    }

    /// That of a loop with this label and this variable around `body`.
    pub fn of_body(
        kernel: &Kernel,
        label: Label,
        counter: Option<VarId>,
        body: &'a [Stmt],
        aliasing: Aliasing,
    ) -> Iteration<'a> {
        Iteration::of_loop(kernel, Loop { label, counter, condition: None, body }, aliasing)
    }

    fn of_loop(kernel: &Kernel, source: Loop<'a>, aliasing: Aliasing) -> Iteration<'a> {
        let mut executor = Executor {
            kernel,
            values: Values::new(),
            state: State { reach: Values::TRUE, vars: BTreeMap::new() },
            immutable: FxHashMap::default(),
            jumps: Vec::new(),
            memory: Memory::of(source.body, aliasing),
            evaluations: Vec::new(),
            accesses: Vec::new(),
            inner_headers: FxHashMap::default(),
            inner_controls: FxHashMap::default(),
            outputs: Vec::new(),
        };
        let mut reaches = Vec::new();
        let carried = executor.iterate(source, &mut reaches);
        Iteration {
            values: executor.values,
            label: source.label,
            next: carried.into_iter().map(|var| (var, executor.state.vars[&var])).collect(),
            repeats: executor.state.reach,
            reaches,
            evaluations: executor.evaluations,
            accesses: executor.accesses,
            inner_headers: executor.inner_headers,
            inner_controls: executor.inner_controls,
            outputs: executor.outputs,
        }
    }
}

impl<'a> Executor<'a, '_> {
    /// Runs a loop from its header to its back edge, and gives the variables that it carries.
    fn iterate(&mut self, source: Loop<'a>, reaches: &mut Vec<ValueId>) -> Vec<VarId> {
        let Loop { label, counter, condition, body } = source;
        let effects = Effects::of(self.kernel, body);
        let carried = Vec::from_iter(effects.outer_vars_assigned());
        for &var in &carried {
            let header = self.values.make(Def::Header(label, var), self.kernel.vars[var].ty);
            self.state.vars.insert(var, header);
        }
        if let Some(var) = counter {
            self.immutable.insert(var, self.values.make(Def::Counter(label, var), Scalar::I64));
        }
        if let Some(condition) = condition {
            let holds = self.expr(condition);
            let (fails, mut leaving) = (self.values.not(holds), self.state.clone());
            leaving.reach = self.values.and(leaving.reach, fails);
            self.jumps.push((Target::Break(label), leaving));
            self.state.reach = self.values.and(self.state.reach, holds);
        }
        let (entered, first_jump) = (self.state.reach, self.jumps.len());
        for stmt in body {
            reaches.push(self.state.reach);
            self.stmt(stmt);
        }
        self.arrive(Target::Continue(label), entered, first_jump);
        carried
    }

    fn block(&mut self, block: &'a [Stmt]) {
        block.iter().for_each(|stmt| self.stmt(stmt));
        for var in block.iter().filter_map(Stmt::declared_var) {
            self.state.vars.remove(&var);
        }
    }

    fn stmt(&mut self, stmt: &'a Stmt) {
        match &stmt.kind {
            StmtKind::Let(var, value) | StmtKind::Assign(var, value) => {
                let value = self.expr(value);
                match self.kernel.vars[*var].mutable {
                    true => self.state.vars.insert(*var, value),
                    false => self.immutable.insert(*var, value),
                };
            }
            StmtKind::Store(place, value) => {
                let (indices, value) = (self.indices(place), self.expr(value));
                let reach = self.state.reach;
                self.accesses.push(Access { place, indices, value, is_store: true, reach });
                self.memory.write(self.kernel, place.array);
            }
            StmtKind::Alloc { array, .. } => {
                for extent in &self.kernel.arrays[*array].shape {
                    extent.walk(&mut |part| {
                        let known = |var| self.state.vars.get(&var).or(self.immutable.get(&var));
                        self.outputs.extend(part.as_var().and_then(known));
                    });
                }
                self.outputs.push(self.state.reach);
                self.memory.write(self.kernel, *array);
            }
            StmtKind::If { condition, then, otherwise } => self.branch(condition, then, otherwise),
            StmtKind::For(_) | StmtKind::While(_) => self.inner_loop(stmt),
            StmtKind::Block(label, body) => {
                let (entered, first_jump) = (self.state.reach, self.jumps.len());
                self.block(body);
                self.arrive(Target::Break(*label), entered, first_jump);
            }
            StmtKind::Break(label) => self.jump(Target::Break(*label)),
            StmtKind::Continue(label) => self.jump(Target::Continue(*label)),
            StmtKind::Return(_) => {
                self.output(stmt);
                self.jump(Target::Return);
            }
            StmtKind::Require(_) => self.output(stmt),
            StmtKind::Call(result, _) => {
                self.output(stmt);
                let value = self.values.opaque(Scalar::I64, Vec::new());
                self.immutable.insert(*result, value);
                let shared = self.kernel.arrays.iter().filter(|(_, array)| array.may_be_shared());
                shared.for_each(|(array, _)| self.memory.write(self.kernel, array));
            }
        }
    }

    fn output(&mut self, stmt: &'a Stmt) {
        stmt.for_each_expr(|expr| {
            let value = self.expr(expr);
            self.outputs.extend([value, self.state.reach]);
        });
    }

    fn jump(&mut self, target: Target) {
        self.jumps.push((target, self.state.clone()));
        self.state.reach = Values::FALSE;
    }

    fn branch(&mut self, condition: &'a Expr, then: &'a [Stmt], otherwise: &'a [Stmt]) {
        let holds = self.expr(condition);
        let (before, first_jump) = (self.state.clone(), self.jumps.len());
        self.state.reach = self.values.and(before.reach, holds);
        self.block(then);
        let fails = self.values.not(holds);
        let reach = self.values.and(before.reach, fails);
        let after_then = std::mem::replace(&mut self.state, State { reach, ..before });
        self.block(otherwise);
        match (after_then.reach, self.state.reach) {
            (Values::FALSE, _) => {}
            (_, Values::FALSE) => self.state = after_then,
            _ => {
                self.merge(holds, &after_then);
                self.state.reach = self.past_jumps(before.reach, first_jump);
            }
        }
    }

    /// Gives each variable the value that it has in `other` where `condition` holds.
    fn merge(&mut self, condition: ValueId, other: &State) {
        for (var, own) in &mut self.state.vars {
            if let Some(&theirs) = other.vars.get(var) {
                *own = self.values.select(condition, theirs, *own);
            }
        }
    }

    /// The condition that control, having `entered`, takes none of the jumps from `first` on.
    fn past_jumps(&mut self, entered: ValueId, first: usize) -> ValueId {
        self.jumps[first..].iter().fold(entered, |reach, (_, jump)| {
            let taken = self.values.remainder(jump.reach, reach);
            let passed = self.values.not(taken);
            self.values.and(reach, passed)
        })
    }

    /// Joins the jumps to `target` at the end of a block that began with the jump numbered `first`.
    fn arrive(&mut self, target: Target, entered: ValueId, first: usize) {
        // Each jump is asked about only what the earlier ones have left open.
        let (mut reach, mut arrivals) = (entered, Vec::new());
        for (own, jump) in self.jumps.split_off(first) {
            let taken = self.values.remainder(jump.reach, reach);
            let passed = self.values.not(taken);
            reach = self.values.and(reach, passed);
            match own == target {
                true => arrivals.push((taken, jump)),
                false => self.jumps.push((own, jump)),
            }
        }
        if arrivals.is_empty() {
            return;
        }
        if self.state.reach == Values::FALSE {
            self.state = arrivals.pop().expect("there is one").1;
        }
        arrivals.iter().rev().for_each(|(taken, jump)| self.merge(*taken, jump));
        self.state.reach = self.past_jumps(entered, first);
    }

    /// Runs one iteration of an inner loop, and gives what that carries its final values.
    fn inner_loop(&mut self, stmt: &'a Stmt) {
        let label = stmt.label().expect("a loop has a label");
        let mut control = Vec::new();
        if stmt.as_for().is_some() {
            stmt.for_each_expr(|bound| control.push(self.expr(bound)));
        }
        let (before, first_jump) = (self.state.clone(), self.jumps.len());
        let runs = self.values.opaque(Scalar::Bool, control);
        self.state.reach = self.values.and(before.reach, runs);
        self.memory.write_all(self.kernel, stmt);
        let carried = self.iterate(Loop::of(stmt), &mut Vec::new());
        self.inner_controls.insert(label, vec![runs, self.state.reach]);
        for &var in &carried {
            let ty = self.kernel.vars[var].ty;
            let header = self.values.make(Def::Header(label, var), ty);
            self.inner_headers.insert(header, [before.vars[&var], self.state.vars[&var]]);
        }
        self.memory.write_all(self.kernel, stmt);

        let jumps = self.jumps.split_off(first_jump);
        self.state = before.clone();
        for &var in &carried {
            let header = self.values.make(Def::Header(label, var), self.kernel.vars[var].ty);
            self.state.vars.insert(var, header);
        }
        for (_, jump) in jumps.iter().rev().filter(|it| it.0 == Target::Break(label)) {
            self.merge(jump.reach, jump);
        }
        self.state.leave(&mut self.values, label, &carried);
        for (target, mut jump) in jumps.into_iter().filter(|it| it.0 != Target::Break(label)) {
            jump.leave(&mut self.values, label, &carried);
            let taken = self.values.make(Def::Final(label, jump.reach), Scalar::Bool);
            jump.reach = self.values.and(before.reach, taken);
            self.jumps.push((target, jump));
        }
        self.state.reach = self.past_jumps(before.reach, first_jump);
    }

    fn expr(&mut self, expr: &'a Expr) -> ValueId {
        let value = self.evaluate(expr);
        self.evaluations.push(Evaluation { expr, value, reach: self.state.reach });
        value
    }

    fn evaluate(&mut self, expr: &'a Expr) -> ValueId {
        let def = match &expr.kind {
            ExprKind::Const(known) => Def::Const(*known),
            ExprKind::Var(var) if let Some(&value) = self.state.vars.get(var) => return value,
            ExprKind::Var(var) => match self.immutable.get(var) {
                Some(&value) => return value,
                None => Def::Invariant(*var),
            },
            ExprKind::Load(place) => {
                let indices = self.indices(place);
                let load = self.memory.load(self.kernel, place, indices.clone());
                self.values.span = expr.span;
                let value = self.values.make(Def::Load(Box::new(load)), expr.ty);
                let reach = self.state.reach;
                self.accesses.push(Access { place, indices, value, is_store: false, reach });
                return value;
            }
            ExprKind::Unary(op, a) => Def::Unary(*op, self.expr(a)),
            ExprKind::Binary(op, a, b) => Def::Binary(*op, [self.expr(a), self.expr(b)], expr.fast),
            ExprKind::Compare(op, a, b) => Def::Compare(*op, [self.expr(a), self.expr(b)]),
            ExprKind::Fma(parts) => Def::Fma(parts.each_ref().map(|part| self.expr(part))),
            ExprKind::Cast(a) => Def::Cast(self.expr(a), expr.ty),
            ExprKind::Bitcast(a) => Def::Bitcast(self.expr(a)),
            ExprKind::Select(parts) => {
                let holds = self.expr(&parts[0]);
                let fails = self.values.not(holds);
                Def::Select([holds, self.arm(holds, &parts[1]), self.arm(fails, &parts[2])])
            }
            ExprKind::Relation(..) | ExprKind::Exact(_) => {
                let mut operands = Vec::new();
                expr.for_each_operand(|operand| operands.push(self.expr(operand)));
                return self.values.opaque(expr.ty, operands);
            }
        };
        self.values.span = expr.span;
        self.values.make(def, expr.ty)
    }

    /// The value of an expression that is evaluated only if `condition` holds.
    fn arm(&mut self, condition: ValueId, expr: &'a Expr) -> ValueId {
        let reach = self.state.reach;
        self.state.reach = self.values.and(reach, condition);
        let value = self.expr(expr);
        self.state.reach = reach;
        value
    }

    fn indices(&mut self, place: &'a Place) -> Vec<ValueId> {
        place.indices().map(|index| self.expr(index)).collect()
    }
}

impl State {
    /// Becomes the state outside the inner loop `label`.
    fn leave(&mut self, values: &mut Values, label: Label, carried: &[VarId]) {
        for var in carried {
            let inside = self.vars[var];
            self.vars.insert(*var, values.make(Def::Final(label, inside), values.ty(inside)));
        }
    }
}

/// Counts the stores, so that two loads share a node only if nothing can have changed the element.
#[derive(Default)]
struct Memory<'a> {
    /// The fields that the loop stores to, and the arrays that it declares.
    stored: FxHashSet<(ArrayId, &'a [usize])>,
    declared: FxHashSet<ArrayId>,
    /// The stores so far to each array, or under `None` to all those that may overlap.
    versions: FxHashMap<Option<ArrayId>, usize>,
    aliasing: Aliasing,
}

impl<'a> Memory<'a> {
    fn of(body: &'a [Stmt], aliasing: Aliasing) -> Memory<'a> {
        let mut memory = Memory { aliasing, ..Memory::default() };
        walk_stmts(body, &mut |stmt| match &stmt.kind {
            StmtKind::Store(place, _) => _ = memory.stored.insert((place.array, &place.fields)),
            StmtKind::Alloc { array, .. } => _ = memory.declared.insert(*array),
            _ => {}
        });
        memory
    }

    fn version(&mut self, kernel: &Kernel, array: ArrayId) -> &mut usize {
        let is_shared = self.aliasing == Aliasing::Possible && kernel.arrays[array].may_be_shared();
        self.versions.entry((!is_shared).then_some(array)).or_default()
    }

    fn write(&mut self, kernel: &Kernel, array: ArrayId) {
        *self.version(kernel, array) += 1;
    }

    fn write_all(&mut self, kernel: &Kernel, stmt: &Stmt) {
        let written = Effects::of_stmt(kernel, stmt).arrays_written;
        written.into_iter().for_each(|array| self.write(kernel, array));
    }

    fn load(&mut self, kernel: &Kernel, place: &Place, indices: Vec<ValueId>) -> Load {
        let Place { array, ref fields, .. } = *place;
        let is_written = self.stored.contains(&(array, fields)) || self.declared.contains(&array);
        let version = *self.version(kernel, array);
        Load { array, fields: fields.clone(), indices, version, is_written }
    }
}
