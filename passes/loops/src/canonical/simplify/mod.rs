//! Brings a kernel into the plain form that the other passes expect.
//!
//! It propagates constants and index arithmetic forwards, decides what the facts decide, gives
//! `for` loops stable bounds with an exclusive end, and removes dead code. Every fault is kept.

mod counting;
mod dead;
mod decide;
mod flags;
mod jumps;
mod skips;
mod trips;
mod webs;
mod wrapping;

use rustc_hash::FxHashMap;
use stripmine_analysis::range::Counted;
use stripmine_analysis::{Interval, magnitude};
use stripmine_ir::loops::walk::{self, any_stmt, assigned_vars, expr_size};
use stripmine_ir::loops::{
    ArrayId, Block, Expr, ExprKind, For, Kernel, Place, Stmt, StmtKind, Storage, VarId, While,
    build, fold,
};
use stripmine_ir::{BinOp, Scalar, Span, Value};

use crate::rewriter::{Rewriter, rewrite};
use crate::{Context, small_inputs};

pub use dead::remove as remove_dead_code;
pub use decide::Division;

/// One change often allows another, but seldom more than this many in a row.
const MAX_ROUNDS: usize = 4;

/// The largest value that is substituted for a variable.
const MAX_VALUE_NODES: usize = 32;

pub fn run(kernel: &mut Kernel, context: &mut Context) -> bool {
    let mut changed = flags::retype(kernel) | wrapping::unmask(kernel);
    for _ in 0..MAX_ROUNDS {
        changed |= webs::split(kernel);
        let simplified = rewrite(kernel, context, |rewriter, body| {
            block(rewriter, body);
            rewriter.changed |= dead::remove(rewriter.kernel, body);
        });
        let assumed =
            context.speculates() && small_inputs::assume(kernel, &mut context.assumptions);
        changed |= simplified;
        if !simplified && !assumed {
            break;
        }
    }
    changed
}

/// Simplifies one block by the facts at hand.
pub fn block(rewriter: &mut Rewriter, block: &mut Block) {
    let kernel = &*rewriter.kernel;
    let fixed = |var| Some((var, Expr::constant(kernel.vars[var].fixed?)));
    let values = kernel.scalar_inputs().filter_map(fixed).collect();
    let mark = rewriter.facts.mark();
    Simplifier { rewriter, values }.block(block);
    rewriter.facts.rewind(mark);
}

/// Simplifies the bounds of a loop that a pass has made.
pub fn bounds(rewriter: &mut Rewriter, for_loop: &mut For) {
    let mut simplifier = Simplifier { rewriter, values: FxHashMap::default() };
    simplifier.expr(&mut for_loop.start, Use::Index);
    simplifier.expr(&mut for_loop.end, Use::Index);
}

/// Constants and copies are substituted everywhere, and arithmetic only where it makes an index.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Data,
    /// Of numbers other than `i64`s, which may be data or positions.
    Comparison,
    Index,
}

struct Simplifier<'r, 'a, 'o> {
    rewriter: &'r mut Rewriter<'a, 'o>,
    /// What variables hold at this point, as stable expressions.
    values: FxHashMap<VarId, Expr>,
}

impl Simplifier<'_, '_, '_> {
    fn block(&mut self, block: &mut Block) {
        let mut pending = std::mem::take(block);
        pending.reverse();
        while let Some(mut stmt) = pending.pop() {
            if let Some(replacement) = self.stmt(&mut stmt) {
                self.rewriter.changed = true;
                pending.extend(replacement.into_iter().rev());
                continue;
            }
            self.rewriter.facts.pass(self.rewriter.kernel, &stmt);
            if walk::is_jump(&stmt) && !pending.is_empty() {
                self.rewriter.changed = true;
                pending.clear();
            }
            block.push(stmt);
        }
    }

    /// Simplifies `stmt` in place, or gives what to simplify instead of it.
    fn stmt(&mut self, stmt: &mut Stmt) -> Option<Block> {
        match &mut stmt.kind {
            StmtKind::Let(var, value) | StmtKind::Assign(var, value) => {
                self.expr(value, Use::Data);
                let known = self.substitute_for(value);
                self.set(*var, known);
            }
            StmtKind::Store(place, value) => {
                place.indices_mut().for_each(|index| self.expr(index, Use::Index));
                self.expr(value, Use::Data);
            }
            StmtKind::Alloc { array, .. } => self.extents(*array),
            StmtKind::If { .. } => return self.branch(stmt),
            StmtKind::For(for_loop) => {
                if let Some(lets) = self.header(for_loop) {
                    return Some(lets.into_iter().chain([stmt.clone()]).collect());
                }
                if self.never_runs(for_loop) {
                    return Some(Vec::new());
                }
                self.rewriter.changed |=
                    jumps::remove_continues(&mut for_loop.body, for_loop.label);
                self.repeated(stmt);
            }
            StmtKind::While(each) => {
                self.rewriter.changed |= jumps::remove_continues(&mut each.body, each.label);
                let counted = self.counted(each, stmt.span);
                let counted = counted.or_else(|| self.counted_with_skips(each, stmt.span));
                if counted.is_some() {
                    return counted;
                }
                self.forget(&assigned_vars(&each.body));
                self.expr(&mut each.condition, Use::Data);
                self.repeated(stmt);
            }
            StmtKind::Block(label, body) => {
                let label = *label;
                self.rewriter.changed |= jumps::remove_breaks(body, label);
                if !any_stmt(
                    body,
                    &|stmt| matches!(stmt.kind, StmtKind::Break(own) if own == label),
                ) {
                    return Some(std::mem::take(body));
                }
                self.repeated(stmt);
            }
            StmtKind::Require(requirement) => {
                self.expr(&mut requirement.condition, Use::Data);
                return (requirement.condition.as_const() == Some(true.into())).then(Vec::new);
            }
            StmtKind::Return(values) => {
                values.iter_mut().for_each(|each| self.expr(each, Use::Data))
            }
            StmtKind::Break(_) | StmtKind::Continue(_) => {}
            StmtKind::Call(..) => unreachable!("no pass sees a driver"),
        }
        None
    }

    /// The `for` loop that does the same, if this loop counts.
    fn counted(&mut self, while_loop: &While, origin: Span) -> Option<Block> {
        counting::as_for(self.rewriter, &self.values, while_loop, origin)
    }

    fn counted_with_skips(&mut self, while_loop: &While, origin: Span) -> Option<Block> {
        let (before, visiting, after) = skips::visit_all(self.rewriter, while_loop, origin)?;
        let counted = self.counted(&visiting, origin)?;
        let text = "a step of two became a flag that passes over the next iteration";
        self.rewriter.remark(origin, "simplify", text.to_owned());
        Some([vec![before], counted, vec![after]].concat())
    }

    /// Simplifies a body that may be entered again or left early, so that what it assigns is unknown.
    fn repeated(&mut self, stmt: &mut Stmt) {
        let assigned = assigned_vars(std::slice::from_ref(stmt));
        self.forget(&assigned);
        self.inside(stmt, 0);
        self.forget(&assigned);
    }

    fn inside(&mut self, stmt: &mut Stmt, index: usize) {
        let mark = self.rewriter.facts.enter(stmt, index);
        self.block(stmt.blocks_mut().nth(index).expect("the statement has this block"));
        self.rewriter.facts.rewind(mark);
    }

    fn branch(&mut self, stmt: &mut Stmt) -> Option<Block> {
        let StmtKind::If { condition, then, otherwise } = &mut stmt.kind else { return None };
        if then.is_empty() && !otherwise.is_empty() {
            std::mem::swap(then, otherwise);
            *condition = build::not(condition.clone());
            self.rewriter.changed = true;
        }
        self.expr(condition, Use::Data);
        if let Some(known) = condition.as_const() {
            return Some(std::mem::take(if known.is_true() { then } else { otherwise }));
        }

        // After `if c { k = a; } else { k = b; }`, `k` is `if c { a } else { b }`.
        let stable = self.rewriter.facts.is_stable(condition).then(|| condition.clone());
        let assigned = assigned_vars(std::slice::from_ref(stmt));
        let before: Vec<_> = assigned.iter().map(|var| self.values.get(var).cloned()).collect();
        self.inside(stmt, 0);
        let exchange = |(&var, old)| self.set(var, old);
        let after_then: Vec<_> = assigned.iter().zip(before).map(exchange).collect();
        self.inside(stmt, 1);
        for (var, then) in assigned.into_iter().zip(after_then) {
            let otherwise = self.values.remove(&var);
            let joined = match (&stable, then, otherwise) {
                (_, Some(then), Some(otherwise)) if then == otherwise => then,
                (Some(condition), Some(a), Some(b)) => Expr::select(condition.clone(), a, b),
                _ => continue,
            };
            let declares = |inner: &Stmt| inner.declared_var().is_some_and(|v| joined.reads_var(v));
            if is_cheap_index(&joined) && !any_stmt(std::slice::from_ref(stmt), &declares) {
                self.values.insert(var, joined);
            }
        }
        None
    }

    /// Simplifies the bounds and the step. Gives the `let`s that must go before the loop, if any.
    fn header(&mut self, for_loop: &mut For) -> Option<Block> {
        let (mut step, changed) = (for_loop.step.clone(), self.rewriter.changed);
        self.expr(&mut step, Use::Index);
        if !for_loop.rewrite_step(step) {
            self.rewriter.changed = changed;
        }

        let mut lets = Vec::new();
        for (bound, name) in [(&mut for_loop.start, "first"), (&mut for_loop.end, "end")] {
            self.expr(bound, Use::Index);
            if !self.rewriter.facts.is_stable(bound) {
                let var =
                    build::declare(self.rewriter.kernel, &mut lets, name, false, bound.clone());
                *bound = self.rewriter.kernel.read(var).at(bound.span);
            }
        }
        if !lets.is_empty() {
            return Some(lets);
        }

        let beyond = if for_loop.counts_down() { -1 } else { 1 };
        let ends = || self.rewriter.facts.range(&for_loop.end).plus(Interval::point(beyond));
        if for_loop.inclusive && ends().fits(Scalar::I64) {
            for_loop.inclusive = false;
            for_loop.end = build::plus(for_loop.end.clone(), beyond);
            self.expr(&mut for_loop.end, Use::Index);
            self.rewriter.changed = true;
        }
        None
    }

    fn never_runs(&self, for_loop: &For) -> bool {
        let facts = &self.rewriter.facts;
        Counted::of(facts, for_loop)
            .is_some_and(|range| !range.can_fail() && facts.proves(&-range.span(facts)))
    }

    fn extents(&mut self, array: ArrayId) {
        let (mut shape, changed) =
            (self.rewriter.kernel.arrays[array].shape.clone(), self.rewriter.changed);
        shape.iter_mut().for_each(|extent| self.expr(extent, Use::Index));
        match shape.iter().any(Expr::can_fail) {
            true => self.rewriter.changed = changed,
            false => self.rewriter.kernel.arrays[array].shape = shape,
        }
    }

    /// What to read instead of a variable that was just given this value.
    fn substitute_for(&mut self, value: &Expr) -> Option<Expr> {
        let is_known =
            |var| self.values.contains_key(&var) || !self.rewriter.kernel.vars[var].mutable;
        if is_atom(value)
            && value.as_var().is_none_or(|var| !self.rewriter.kernel.vars[var].mutable)
        {
            return Some(value.clone());
        }
        let unknown = &mut |part: &Expr| match part.kind {
            ExprKind::Var(var) => !is_known(var),
            ExprKind::Load(_) => true,
            _ => false,
        };
        if !is_cheap_index(value) || value.any(unknown) {
            return None;
        }
        let (mut value, changed) = (value.clone(), self.rewriter.changed);
        self.expr(&mut value, Use::Index);
        self.rewriter.changed = changed;
        (is_cheap_index(&value) && self.rewriter.facts.is_stable(&value)).then_some(value)
    }

    /// Whether `value` is a loop variable in the type that the counter of a `while` loop had.
    fn is_narrowed_counter(&self, value: &Expr) -> bool {
        let ExprKind::Cast(counter) = &value.kind else { return false };
        counter.as_var().is_some_and(|var| self.rewriter.facts.is_loop_var(var))
    }

    fn follows_a_loop(&self, value: &Expr) -> bool {
        magnitude::follows_a_loop(self.rewriter.kernel, &self.rewriter.facts, value)
    }

    /// Gives the old value.
    fn set(&mut self, var: VarId, value: Option<Expr>) -> Option<Expr> {
        match value {
            Some(value) => self.values.insert(var, value),
            None => self.values.remove(&var),
        }
    }

    fn forget(&mut self, vars: &[VarId]) {
        vars.iter().for_each(|var| drop(self.values.remove(var)));
    }

    fn expr(&mut self, expr: &mut Expr, usage: Use) {
        match &mut expr.kind {
            // Inside `exact` it matters which sums are evaluated.
            ExprKind::Const(_) | ExprKind::Exact(_) => return,
            ExprKind::Var(var) => {
                let known = self.values.get(var).filter(|value| match usage {
                    Use::Index => true,
                    Use::Comparison => is_atom(value) || self.follows_a_loop(value),
                    Use::Data => is_atom(value) || self.is_narrowed_counter(value),
                });
                if let Some(value) = known {
                    *expr =
                        if is_atom(value) { value.clone().at(expr.span) } else { value.clone() };
                    self.rewriter.changed = true;
                    self.expr(expr, usage);
                }
                return;
            }
            ExprKind::Select(parts) => {
                let [condition, then, otherwise] = &mut **parts;
                self.expr(condition, Use::Data);
                for (arm, holds) in [(then, true), (otherwise, false)] {
                    if arm.as_const().is_none() {
                        let mark = self.rewriter.facts.assume(condition, holds);
                        self.expr(arm, usage);
                        self.rewriter.facts.rewind(mark);
                    }
                }
            }
            // A `max` with 1 shows that a division cannot fail, so it stays even if it has no effect.
            ExprKind::Binary(BinOp::Div, a, b) if is_at_least_one(b) => {
                self.expr(a, usage);
                b.for_each_operand_mut(|operand| self.expr(operand, usage));
                if let Some(constant) = fold(b) {
                    **b = constant;
                }
            }
            kind => {
                let usage = match kind {
                    ExprKind::Load(_) | ExprKind::Relation(..) => Use::Index,
                    ExprKind::Compare(_, a, _) if a.ty == Scalar::I64 => Use::Index,
                    ExprKind::Compare(..) if usage == Use::Data => Use::Comparison,
                    _ => usage,
                };
                expr.for_each_operand_mut(|operand| self.expr(operand, usage));
            }
        }
        let facts = &self.rewriter.facts;
        let simpler = match &expr.kind {
            ExprKind::Load(place) => constant_element(self.rewriter.kernel, place, expr.ty),
            _ => fold(expr).or_else(|| decide::by_facts(facts, expr)),
        };
        if let Some(simpler) = simpler.or_else(|| decide::collect_terms(facts, expr)) {
            *expr = simpler;
            self.rewriter.changed = true;
        }
    }
}

fn is_at_least_one(expr: &Expr) -> bool {
    matches!(&expr.kind, ExprKind::Binary(BinOp::Max, _, one) if one.as_int() == Some(1))
}

fn is_atom(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Const(_) | ExprKind::Var(_))
}

fn is_cheap_index(value: &Expr) -> bool {
    value.ty.is_integer()
        && expr_size(value) <= MAX_VALUE_NODES
        && !value.any(&mut |part| part.ty.is_float())
}

/// The element of a constant array that constant subscripts select.
fn constant_element(kernel: &Kernel, place: &Place, ty: Scalar) -> Option<Expr> {
    let Storage::Constant(bytes) = &kernel.arrays[place.array].storage else { return None };
    let layout = kernel.layout(place);
    let mut offset = layout.offset as i64;
    for (index, dimension) in place.indices().zip(&layout.dimensions) {
        let extent = dimension.extent.as_int()?;
        offset +=
            index.as_int().filter(|at| (0..extent).contains(at))? * dimension.stride.as_int()?;
    }
    Some(Expr::constant(Value::read(ty, &bytes[offset as usize..])).at(place.span))
}
