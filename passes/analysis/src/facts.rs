//! What is known about the integers at one point of a kernel.
//!
//! A pass carries one [`Facts`] down the tree, and tells it what goes by:
//!
//! ```text
//! for stmt in block {
//!     ...ask about stmt...
//!     for (index, inner) in stmt.blocks().enumerate() {
//!         let mark = facts.enter(stmt, index);
//!         ...recurse into inner...
//!         facts.rewind(mark);
//!     }
//!     facts.pass(kernel, stmt);
//! }
//! ```
//!
//! Facts are kept only about *stable* values, which depend on no mutable variable and on no memory,
//! so nothing ever has to be forgotten. They borrow nothing, so the pass may change the kernel.

use std::cell::Cell;
use std::sync::Arc;

use stripmine_ir::loops::walk::is_jump;
use stripmine_ir::loops::{
    ArrayId, Expr, ExprKind, For, Kernel, MAX_EXTENT, Stmt, StmtKind, VarId,
};
use stripmine_ir::{BinOp, CmpOp, Id, Scalar, UnOp};

use crate::{Affine, Interval, Term};

/// A `let` whose value has more nodes than this is an unknown of its own. Otherwise a chain of
/// squares would double in size with each link.
const MAX_INLINED_NODES: usize = 24;

/// Later relations are dropped, so that a proof costs the same after a thousand conditions.
const MAX_CONSTRAINTS: usize = 128;

const VARS_PER_PAGE: usize = 256;

#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// By [`VarId`], for the immutable variables that were declared so far. Each loop that is
    /// analysed takes a copy of the facts, so copies share the pages that they do not change.
    pages: Vec<Arc<Vec<Option<VarFacts>>>>,
    /// The ranges that conditions have narrowed, as they were before.
    trail: Vec<(VarId, Interval)>,
    /// Stable forms that are not negative.
    pub(super) constraints: Vec<Affine>,
    loops: Vec<LoopFacts>,
    /// Set during a proof, which must not start others: that could take exponential time.
    pub(super) proving: Cell<bool>,
}

#[derive(Clone, Debug)]
pub(super) struct VarFacts {
    pub range: Interval,
    /// The number of `for` loops around its uses when it was declared.
    pub depth: usize,
    /// What to read instead of the variable. It is stable and cannot fail.
    pub value: Option<Arc<Expr>>,
}

/// An enclosing `for` loop.
#[derive(Clone, Debug)]
pub struct LoopFacts {
    pub var: VarId,
    /// The first value, if it is stable.
    pub first: Option<Affine>,
    /// The value that the variable may reach but not pass, if it is stable.
    pub limit: Option<Affine>,
    /// The step, if it is a constant. Any other is positive.
    pub step: Option<i64>,
}

/// A state to which [`Facts::rewind`] can return.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    trail: usize,
    constraints: usize,
    loops: usize,
}

impl Facts {
    /// What holds at the start of the body, once the entry checks have passed.
    pub fn new(kernel: &Kernel) -> Facts {
        let mut facts = Facts::default();
        for input in kernel.scalar_inputs().filter(|&input| !kernel.vars[input].ty.is_float()) {
            let var = &kernel.vars[input];
            let range = var.fixed.map_or(Interval::of(var.ty), |v| Interval::point(v.as_i128()));
            facts.declare(input, range, var.fixed.map(Expr::constant));
        }
        kernel.array_params().for_each(|array| facts.learn_extents(kernel, array));
        facts
    }

    /// Like [`Facts::new`], for calls in which no integer parameter is near the limits of its type.
    /// That makes `k - 1` affine. It is for reports, as no guard tests it.
    pub fn with_modest_parameters(kernel: &Kernel) -> Facts {
        let mut facts = Facts::new(kernel);
        for input in kernel.scalar_inputs() {
            let limit = match kernel.vars[input].ty {
                Scalar::I64 | Scalar::U64 => MAX_EXTENT,
                Scalar::I32 | Scalar::U32 => 1 << 30,
                _ => continue,
            };
            facts.narrow(input, Interval::new(-limit, limit));
        }
        facts
    }

    pub fn mark(&self) -> Mark {
        let (trail, constraints) = (self.trail.len(), self.constraints.len());
        Mark { trail, constraints, loops: self.loops.len() }
    }

    /// Gives up the way back to every earlier mark, which each copy would have to carry along.
    pub fn drop_marks(&mut self) {
        self.trail.clear();
    }

    /// Forgets the loops and conditions since `mark`.
    pub fn rewind(&mut self, mark: Mark) {
        while self.trail.len() > mark.trail
            && let Some((var, range)) = self.trail.pop()
        {
            self.slot(var).as_mut().expect("it was narrowed").range = range;
        }
        self.constraints.truncate(mark.constraints);
        self.loops.truncate(mark.loops);
    }

    /// Steps into the block at `index` among [`Stmt::blocks`].
    pub fn enter(&mut self, stmt: &Stmt, index: usize) -> Mark {
        match &stmt.kind {
            StmtKind::For(for_loop) => self.enter_loop(for_loop),
            StmtKind::If { condition, .. } => self.assume(condition, index == 0),
            StmtKind::While(while_loop) => self.assume(&while_loop.condition, true),
            _ => self.mark(),
        }
    }

    /// Steps into the body of a loop.
    pub fn enter_loop(&mut self, for_loop: &For) -> Mark {
        let mark = self.mark();
        let direction = if for_loop.counts_down() { -1 } else { 1 };
        let [first, limit] = self.loop_bounds(for_loop);
        let firsts = self.range(&for_loop.start);
        let limits = self.range(&for_loop.end).plus(Interval::point(-shortfall(for_loop)));
        let range = match direction {
            1 => Interval::new(firsts.least, limits.greatest),
            _ => Interval::new(limits.least, firsts.greatest),
        };
        let [first, limit] = [first, limit].map(|form| self.is_stable_form(&form).then_some(form));
        let var = for_loop.var;
        self.loops.push(LoopFacts { var, first, limit, step: for_loop.step.as_int() });
        self.declare(var, range, None);
        let LoopFacts { first, limit, .. } = self.loops[mark.loops].clone();
        for (bound, sign) in [(first, direction), (limit, -direction)] {
            if let Some(bound) = bound {
                self.assume_not_negative((Affine::var(var) - &bound) * sign);
            }
        }
        mark
    }

    /// The first value of a loop that starts here, and the one that it may reach but not pass.
    pub fn loop_bounds(&self, for_loop: &For) -> [Affine; 2] {
        [self.exact(&for_loop.start), self.exact(&for_loop.end) - shortfall(for_loop)]
    }

    /// Learns what holds for the rest of the block once control has come out of `stmt`.
    pub fn pass(&mut self, kernel: &Kernel, stmt: &Stmt) {
        match &stmt.kind {
            StmtKind::Let(var, value) if !kernel.vars[*var].mutable => self.bind(*var, value),
            StmtKind::Alloc { array, .. } => self.learn_extents(kernel, *array),
            StmtKind::Require(requirement) => self.learn(&requirement.condition, true),
            StmtKind::If { condition, then, .. } if jumps(then) => self.learn(condition, false),
            StmtKind::If { condition, otherwise, .. } if jumps(otherwise) => {
                self.learn(condition, true)
            }
            _ => {}
        }
    }

    /// Visits every statement at any depth, with what is known just before it.
    pub fn walk<'a>(
        &mut self,
        kernel: &Kernel,
        block: &'a [Stmt],
        visit: &mut impl FnMut(&'a Stmt, &mut Facts),
    ) {
        for stmt in block {
            visit(stmt, self);
            for (index, inner) in stmt.blocks().enumerate() {
                let mark = self.enter(stmt, index);
                self.walk(kernel, inner, visit);
                self.rewind(mark);
            }
            self.pass(kernel, stmt);
        }
    }

    /// Takes it that `condition` came out as `holds`.
    pub fn assume(&mut self, condition: &Expr, holds: bool) -> Mark {
        let mark = self.mark();
        self.learn(condition, holds);
        mark
    }

    /// Takes it that `form >= 0`.
    pub fn assume_not_negative(&mut self, form: Affine) {
        if !self.is_stable_form(&form) {
            return;
        }
        let only_var = match form.terms().next().filter(|_| form.terms().len() == 1) {
            Some((Term::Var(var), coefficient)) => Some((*var, coefficient)),
            Some((Term::Opaque(expr), coefficient))
                if expr.ty != Scalar::U64 || self.range(expr).fits(Scalar::I64) =>
            {
                expr.as_var().zip(Some(coefficient))
            }
            _ => None,
        };
        if let Some((var, coefficient)) = only_var {
            let bound = i128::from(form.constant).div_euclid(i128::from(coefficient).abs());
            match coefficient > 0 {
                true => self.narrow(var, Interval::new(-bound, i128::MAX)),
                false => self.narrow(var, Interval::new(i128::MIN, bound)),
            }
        } else if self.constraints.len() < MAX_CONSTRAINTS && !self.constraints.contains(&form) {
            self.constraints.push(form);
        }
    }

    /// The `for` loops around this point, outermost first.
    pub fn loops(&self) -> &[LoopFacts] {
        &self.loops
    }

    /// Whether `var` belongs to one of those loops.
    pub fn is_loop_var(&self, var: VarId) -> bool {
        self.loops.iter().any(|each| each.var == var)
    }

    /// Whether `expr` reads no memory and no variable that can change.
    pub fn is_stable(&self, expr: &Expr) -> bool {
        self.depth(expr).is_some()
    }

    pub fn is_stable_form(&self, form: &Affine) -> bool {
        form.terms().all(|(term, _)| self.term_depth(term).is_some())
    }

    /// For a stable term, how many of the enclosing loops must be entered to compute it.
    pub fn term_depth(&self, term: &Term) -> Option<usize> {
        match term {
            Term::Var(var) => self.var(*var).map(|known| known.depth),
            Term::Opaque(expr) => self.depth(expr),
        }
    }

    /// The values that an expression of an integer type or `bool` can have here.
    pub fn range(&self, expr: &Expr) -> Interval {
        let ty = expr.ty;
        match &expr.kind {
            ExprKind::Const(value) => Interval::point(value.as_i128()),
            ExprKind::Var(var) => self.var_range(*var, ty),
            _ if !ty.is_integer() => Interval::of(ty),
            ExprKind::Unary(op, a) => Interval::unary(*op, self.range(a), ty),
            ExprKind::Binary(op, a, b) => Interval::binary(*op, self.range(a), self.range(b), ty),
            ExprKind::Cast(a) if !a.ty.is_float() => self.range(a).wrapped(ty),
            ExprKind::Select(parts) => self.range(&parts[1]).hull(self.range(&parts[2])),
            _ => Interval::of(ty),
        }
    }

    /// The values that a form can have, from the range of each term alone.
    pub fn form_range(&self, form: &Affine) -> Interval {
        form.terms().fold(Interval::point(form.constant), |sum, (term, coefficient)| {
            sum.plus(self.term_range(term).times(Interval::point(coefficient)))
        })
    }

    pub fn term_range(&self, term: &Term) -> Interval {
        match term {
            Term::Var(var) => self.var_range(*var, Scalar::I64),
            Term::Opaque(expr) => self.range(expr).wrapped(Scalar::I64),
        }
    }

    /// `expr`, with fixed values and small stable `let`s replaced by what they stand for.
    pub fn inline(&self, expr: &Expr) -> Expr {
        let mut expr = expr.clone();
        expr.walk_mut(&mut |part| {
            if let Some(value) = part.as_var().and_then(|var| self.value(var)) {
                *part = value.clone();
            }
        });
        expr
    }

    pub(super) fn value(&self, var: VarId) -> Option<&Expr> {
        self.var(var)?.value.as_deref()
    }

    fn var(&self, var: VarId) -> Option<&VarFacts> {
        self.pages.get(var.index() / VARS_PER_PAGE)?.get(var.index() % VARS_PER_PAGE)?.as_ref()
    }

    fn slot(&mut self, var: VarId) -> &mut Option<VarFacts> {
        let (page, at) = (var.index() / VARS_PER_PAGE, var.index() % VARS_PER_PAGE);
        self.pages.resize_with(self.pages.len().max(page + 1), Arc::default);
        let page = Arc::make_mut(&mut self.pages[page]);
        page.resize(page.len().max(at + 1), None);
        &mut page[at]
    }

    fn var_range(&self, var: VarId, ty: Scalar) -> Interval {
        match self.var(var) {
            Some(VarFacts { range, value: Some(value), .. }) => range.intersect(self.range(value)),
            Some(known) => known.range,
            None => Interval::of(ty),
        }
    }

    fn depth(&self, expr: &Expr) -> Option<usize> {
        let mut depth = match &expr.kind {
            ExprKind::Var(var) => Some(self.var(*var)?.depth),
            ExprKind::Load(_) | ExprKind::Relation(..) => None,
            _ => Some(0),
        };
        expr.for_each_operand(|operand| {
            depth = depth.and_then(|depth| Some(depth.max(self.depth(operand)?)));
        });
        depth
    }

    fn declare(&mut self, var: VarId, range: Interval, value: Option<Expr>) {
        let (depth, value) = (self.loops.len(), value.map(Arc::new));
        *self.slot(var) = Some(VarFacts { range, depth, value });
    }

    fn bind(&mut self, var: VarId, value: &Expr) {
        if value.ty.is_float() {
            return;
        }
        let inlined = (self.is_stable(value) && !value.can_fail()).then(|| self.inline(value));
        let is_small = |inlined: &Expr| {
            let mut nodes = 0;
            inlined.walk(&mut |_| nodes += 1);
            // Nothing is learnt from what goes through floats, so its name serves better.
            nodes <= MAX_INLINED_NODES && !inlined.any(&mut |part| part.ty.is_float())
        };
        self.declare(var, self.range(value), inlined.filter(is_small));
    }

    fn narrow(&mut self, var: VarId, range: Interval) {
        let known = self.slot(var).as_mut().expect("a stable variable is declared");
        let narrowed = known.range.intersect(range);
        if narrowed != known.range && narrowed.least <= narrowed.greatest {
            let before = std::mem::replace(&mut known.range, narrowed);
            self.trail.push((var, before));
        }
    }

    fn learn_extents(&mut self, kernel: &Kernel, array: ArrayId) {
        for extent in &kernel.arrays[array].shape {
            let form = self.valid_index(extent).unwrap_or_else(|| self.exact(extent));
            self.assume_not_negative(Affine::constant(MAX_EXTENT) - &form);
            self.assume_not_negative(form);
        }
    }

    fn learn(&mut self, condition: &Expr, holds: bool) {
        let both = match &condition.kind {
            ExprKind::Binary(BinOp::And, a, b) if holds => Some((&**a, &**b)),
            ExprKind::Binary(BinOp::Or, a, b) if !holds => Some((&**a, &**b)),
            _ if holds => condition.as_and(),
            _ => condition.as_or(),
        };
        if let Some((a, b)) = both {
            self.learn(a, holds);
            return self.learn(b, holds);
        }
        match &condition.kind {
            ExprKind::Unary(UnOp::Not, inner) => self.learn(inner, !holds),
            ExprKind::Exact(inner) if holds => self.learn(inner, true),
            ExprKind::Var(var) => {
                if let Some(value) = self.var(*var).and_then(|known| known.value.clone()) {
                    self.learn(&value, holds);
                }
            }
            ExprKind::Compare(op, a, b) => {
                let op = if holds { Some(*op) } else { op.negated(a.ty) };
                match op {
                    Some(CmpOp::Lt | CmpOp::Le) => self.learn_below(a, b),
                    Some(CmpOp::Gt | CmpOp::Ge) => self.learn_below(b, a),
                    _ => {}
                }
                if let Some((op, difference)) = op.zip(self.difference(a, b)) {
                    self.learn_sign(op, difference);
                }
            }
            _ => {}
        }
    }

    /// A `u64` that is no greater than some `i64` is an `i64` itself.
    fn learn_below(&mut self, low: &Expr, high: &Expr) {
        if low.ty != Scalar::U64 || !self.is_stable(low) || self.true_value(high).is_none() {
            return;
        }
        match self.inline(low).as_var() {
            Some(var) => self.narrow(var, Interval::new(0, i64::MAX)),
            None => self.assume_not_negative(self.exact(low)),
        }
    }

    /// Learns that `form op 0`.
    fn learn_sign(&mut self, op: CmpOp, form: Affine) {
        match op {
            CmpOp::Ge => self.assume_not_negative(form),
            CmpOp::Gt => self.assume_not_negative(form - 1),
            CmpOp::Le | CmpOp::Lt => self.learn_sign(op.swapped(), -form),
            CmpOp::Eq => {
                self.assume_not_negative(-form.clone());
                self.assume_not_negative(form);
            }
            CmpOp::Ne if self.proves(&form) => self.learn_sign(CmpOp::Gt, form),
            CmpOp::Ne if self.proves(&-form.clone()) => self.learn_sign(CmpOp::Lt, form),
            CmpOp::Ne => {}
        }
    }
}

/// How far the variable of a loop stays from its end.
fn shortfall(for_loop: &For) -> i64 {
    i64::from(!for_loop.inclusive) * if for_loop.counts_down() { -1 } else { 1 }
}

/// Whether control never comes out of the end of `block`.
pub(super) fn jumps(block: &[Stmt]) -> bool {
    block.last().is_some_and(is_jump)
}
