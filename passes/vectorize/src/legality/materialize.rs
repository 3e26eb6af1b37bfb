//! Computes values of an [`Iteration`] at the end of its body, where a plan can use them.
//!
//! The body stays as it is written. A value that it always evaluates is *tapped*: copied to a variable
//! on the spot. Any other is computed again from its operands, down to the loads and divisions, which
//! are tapped wherever the body makes them. So nothing new can fail.

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_analysis::values::{Def, Evaluation, Iteration, ValueId};
use stripmine_ir::loops::build::not;
use stripmine_ir::loops::{
    Block, Expr, ExprKind, Kernel, Place, Stmt, StmtKind, VarId, edit, walk, walk_stmts,
};
use stripmine_ir::{Scalar, Value};

use super::syntax::{assign, declare, named, temporary, when};

/// An expression of the body, by its address.
type Site = *const Expr;

pub(super) struct Materializer<'a> {
    body: &'a [Stmt],
    /// The expressions that every iteration evaluates, and those before which no statement can go.
    certain: FxHashSet<Site>,
    in_loop_conditions: FxHashSet<Site>,
    known: FxHashMap<ValueId, Expr>,
    taps: FxHashMap<Site, VarId>,
    replaced: FxHashMap<Site, Expr>,
    diverted: FxHashMap<*const Place, VarId>,
    first: Block,
    /// The values that were asked for. What a plan does with them follows in `last`.
    computed: Block,
    pub last: Block,
    /// See [`LaneBody::unmerged`](crate::plan::LaneBody::unmerged).
    unmerged: Vec<VarId>,
    /// The operations that may fail within what has been replaced or diverted.
    dropped_checks: FxHashSet<Site>,
}

impl<'a> Materializer<'a> {
    pub fn new(body: &'a [Stmt]) -> Materializer<'a> {
        let (mut certain, mut in_loop_conditions) = (FxHashSet::default(), FxHashSet::default());
        for stmt in body.iter().filter(|stmt| !matches!(stmt.kind, StmtKind::While(_))) {
            stmt.for_each_expr(|expr| add_eager_parts(expr, &mut certain));
        }
        walk_stmts(body, &mut |stmt| {
            if let StmtKind::While(repeat) = &stmt.kind {
                repeat.condition.walk(&mut |part| _ = in_loop_conditions.insert(part as Site));
            }
        });
        let (known, taps, replaced, diverted, first, computed, last, unmerged) = Default::default();
        let dropped_checks = FxHashSet::default();
        Materializer {
            body,
            certain,
            in_loop_conditions,
            known,
            taps,
            replaced,
            diverted,
            first,
            computed,
            last,
            unmerged,
            dropped_checks,
        }
    }

    /// An expression that has `value` at the end of the body, wherever the iteration depends on that.
    pub fn expr(
        &mut self,
        kernel: &mut Kernel,
        iteration: &mut Iteration,
        value: ValueId,
    ) -> Option<Expr> {
        if let Some(known) = self.known.get(&value) {
            return Some(known.clone());
        }
        let expr = match iteration.values.def(value).clone() {
            Def::Const(known) => Expr::constant(known),
            Def::Invariant(var) => kernel.read(var),
            Def::Counter(label, var) if label == iteration.label => kernel.read(var),
            Def::Header(label, var) if label == iteration.label => {
                named(kernel, &mut self.first, kernel.read(var))
            }
            _ if let Some(tap) = self.tap_if_certain(kernel, iteration, value) => tap,
            _ if let Some(tap) = self.tap_opposite(kernel, iteration, value) => not(tap),
            Def::Counter(..) | Def::Header(..) | Def::Final(..) | Def::Opaque(..) => {
                self.tap_everywhere(kernel, iteration, value)?
            }
            _ if iteration.values.may_fail(value) => {
                self.tap_everywhere(kernel, iteration, value)?
            }
            _ => {
                for operand in iteration.values.def(value).operands().to_vec() {
                    self.expr(kernel, iteration, operand)?;
                }
                let again =
                    iteration.values.to_expr(value, &mut |it| self.known.get(&it).cloned())?;
                named(kernel, &mut self.computed, again)
            }
        };
        self.known.insert(value, expr.clone());
        Some(expr)
    }

    /// Whether every iteration evaluates `value`.
    pub fn is_certain(&self, iteration: &Iteration, value: ValueId) -> bool {
        self.certain_sites(iteration, value).next().is_some()
    }

    fn certain_sites<'i>(
        &self,
        iteration: &'i Iteration,
        value: ValueId,
    ) -> impl Iterator<Item = &'i Expr> {
        let sites =
            iteration.evaluations.iter().filter(move |it| it.value == value).map(|it| it.expr);
        sites.filter(|&site| self.certain.contains(&(site as Site)))
    }

    fn tap_if_certain(
        &mut self,
        kernel: &mut Kernel,
        iteration: &Iteration,
        value: ValueId,
    ) -> Option<Expr> {
        let sites = || self.certain_sites(iteration, value);
        if let Some(name) =
            sites().find(|it| it.as_var().is_some_and(|var| !kernel.vars[var].mutable))
        {
            return Some(name.clone());
        }
        let site = sites().next()?;
        let tap = *self
            .taps
            .entry(site)
            .or_insert_with(|| kernel.new_var("t", site.ty, false, site.span));
        Some(kernel.read(tap).at(site.span))
    }

    fn tap_opposite(
        &mut self,
        kernel: &mut Kernel,
        iteration: &mut Iteration,
        value: ValueId,
    ) -> Option<Expr> {
        let opposite =
            (iteration.values.ty(value) == Scalar::Bool).then(|| iteration.values.not(value))?;
        self.tap_if_certain(kernel, iteration, opposite)
    }

    fn tap_everywhere(
        &mut self,
        kernel: &mut Kernel,
        iteration: &Iteration,
        value: ValueId,
    ) -> Option<Expr> {
        let mut sites: Vec<&Evaluation> = Vec::new();
        for site in iteration.evaluations.iter().filter(|it| it.value == value) {
            if !sites.iter().any(|earlier| iteration.values.implies(site.reach, earlier.reach)) {
                (!self.in_loop_conditions.contains(&(site.expr as Site))).then_some(())?;
                sites.push(site);
            }
        }
        let tap = self.variable(kernel, sites.first()?.expr.ty, sites.len() == 1);
        self.taps.extend(sites.iter().map(|site| (site.expr as Site, tap)));
        Some(kernel.read(tap))
    }

    fn variable(&mut self, kernel: &mut Kernel, ty: Scalar, is_assigned_once: bool) -> VarId {
        let var = temporary(kernel, "t", ty);
        self.first.push(declare(var, Expr::constant(Value::zero(ty))));
        self.unmerged.extend((is_assigned_once && !walk::has_loops(self.body)).then_some(var));
        var
    }

    /// Makes the body use `with` wherever it evaluates `value`.
    pub fn replace(&mut self, iteration: &Iteration, value: ValueId, with: &Expr) {
        for site in iteration.evaluations.iter().filter(|it| it.value == value) {
            self.replaced.insert(site.expr, with.clone().at(site.expr.span));
            site.expr.for_each_operand(|operand| self.drop_operand(operand));
        }
    }

    fn drop_operand(&mut self, operand: &Expr) {
        operand
            .walk(&mut |it| self.dropped_checks.extend(it.may_fail_itself().then_some(it as Site)));
    }

    /// Whether the new body lacks an operation that may fail, other than those with the `known` values.
    pub fn loses_faults(&self, iteration: &Iteration, known: &[ValueId]) -> bool {
        let mut dropped = iteration
            .evaluations
            .iter()
            .filter(|it| self.dropped_checks.contains(&(it.expr as Site)));
        dropped.any(|it| !known.contains(&it.value))
    }

    /// Makes the store to `place` an assignment to a new variable.
    pub fn divert(&mut self, kernel: &mut Kernel, place: &Place, ty: Scalar) -> VarId {
        let var = self.variable(kernel, ty, true);
        self.diverted.insert(place, var);
        place.indices().for_each(|index| self.drop_operand(index));
        var
    }

    /// The new body. Adds to the variables that are `unmerged`.
    pub fn finish(self, kernel: &Kernel, unmerged: &mut impl Extend<VarId>) -> Block {
        let body = self.copy_block(kernel, self.body);
        unmerged.extend(self.unmerged);
        [self.first, body, self.computed, self.last].concat()
    }

    fn copy_block(&self, kernel: &Kernel, block: &[Stmt]) -> Block {
        let mut copy = Block::new();
        for stmt in block {
            let mut exprs = Vec::new();
            stmt.for_each_expr(|expr| {
                self.add_taps(kernel, expr, &mut copy);
                exprs.push(self.copy_expr(expr));
            });
            let mut new = match &stmt.kind {
                StmtKind::Store(place, _) if let Some(&var) = self.diverted.get(&(place as _)) => {
                    copy.push(assign(var, exprs.pop().expect("the value comes last")));
                    continue;
                }
                _ => stmt.clone(),
            };
            let mut exprs = exprs.into_iter();
            new.for_each_expr_mut(|expr| *expr = exprs.next().expect("it was copied"));
            for (inner, original) in new.blocks_mut().zip(stmt.blocks()) {
                *inner = self.copy_block(kernel, original);
            }
            copy.push(new);
        }
        copy
    }

    fn copy_expr(&self, expr: &Expr) -> Expr {
        let mut replacements = Vec::new();
        expr.walk(&mut |part| replacements.push(self.replaced.get(&(part as Site))));
        let (mut copy, mut replacements) = (expr.clone(), replacements.into_iter());
        copy.walk_mut(&mut |part| {
            if let Some(replacement) = replacements.next().flatten() {
                *part = replacement.clone();
            }
        });
        copy
    }

    /// Appends the taps within `expr`, each under the conditions on which it is evaluated.
    fn add_taps(&self, kernel: &Kernel, expr: &Expr, block: &mut Block) {
        if let ExprKind::Select(parts) = &expr.kind {
            self.add_taps(kernel, &parts[0], block);
            for (arm, holds) in [(&parts[1], true), (&parts[2], false)] {
                let mut taps = Block::new();
                self.add_taps(kernel, arm, &mut taps);
                let test = || {
                    if holds { self.copy_expr(&parts[0]) } else { not(self.copy_expr(&parts[0])) }
                };
                block.extend((!taps.is_empty()).then(|| when(test(), taps)));
            }
        } else {
            expr.for_each_operand(|operand| self.add_taps(kernel, operand, block));
        }
        if let Some(&tap) = self.taps.get(&(expr as Site)) {
            let set = if kernel.vars[tap].mutable { assign } else { declare };
            block.push(set(tap, self.copy_expr(expr)));
        }
    }
}

fn add_eager_parts(expr: &Expr, sites: &mut FxHashSet<Site>) {
    sites.insert(expr);
    match &expr.kind {
        ExprKind::Select(parts) => add_eager_parts(&parts[0], sites),
        _ => expr.for_each_operand(|operand| add_eager_parts(operand, sites)),
    }
}

/// Gives each iteration a variable of its own for `var`, whose header value matters to nothing else.
pub(super) fn localize(kernel: &mut Kernel, body: &mut Block, var: VarId) {
    let own = kernel.vars.push(kernel.vars[var].clone());
    edit::rename(kernel, body, var, own);
    body.insert(0, declare(own, Expr::constant(Value::zero(kernel.vars[var].ty))));
}
