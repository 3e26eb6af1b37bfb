//! Drops the checks of the subscripts that are in bounds.
//!
//! Most are so by the [`Facts`]: shapes, loop bounds, conditions and the ranges of values, to which
//! [`counters`] adds what it knows of variables that change. For an affine subscript that is not,
//! [`domain`] works out the condition on the sizes and parameters that makes it so, and the fast
//! version assumes that. All other subscripts stay checked.

mod counters;
mod domain;
mod polynomial;

use stripmine_ir::loops::{Block, Expr, ExprKind, Kernel, Place, Stmt, StmtKind, Subscript};
use stripmine_ir::{BinOp, CmpOp, Scalar, Span, UnOp};

use super::edit::{self, any_stmt, is_jump};
use super::rewriter::{Rewriter, rewrite};
use crate::Context;
use crate::analysis::Facts;
use counters::Counters;
use domain::{Domain, Frame};

/// Nothing is assumed for a statement under more loops and conditions, or by a longer guard.
const MAX_FRAMES: usize = 64;
const MAX_CONDITIONS: usize = 32;

pub fn run(kernel: &mut Kernel, context: &mut Context) -> bool {
    let mut checked = false;
    edit::walk_places(&kernel.body, &mut |place, _| checked |= !place.is_in_bounds());
    checked
        && rewrite(kernel, context, |rewriter, body| {
            let (entry, counters) = (rewriter.facts.clone(), Counters::new(rewriter.kernel, body));
            let guard = Guard { initial: entry.clone(), conditions: Vec::new() };
            let mut prover = Prover { rewriter, entry, guard, counters, frames: Vec::new() };
            prover.block(body);
            for (condition, origin) in prover.guard.conditions {
                rewriter.context.assumptions.add_for_bounds(condition, origin);
            }
        })
}

struct Prover<'r, 'a, 'o> {
    rewriter: &'r mut Rewriter<'a, 'o>,
    /// What the guard may take for granted.
    entry: Facts,
    guard: Guard,
    counters: Counters,
    /// What decides whether the statement at hand runs.
    frames: Vec<Frame>,
}

impl Prover<'_, '_, '_> {
    fn block(&mut self, block: &mut Block) {
        block.iter_mut().for_each(|stmt| self.stmt(stmt));
    }

    fn stmt(&mut self, stmt: &mut Stmt) {
        let may_jump = stmt.blocks().any(|inner| any_stmt(inner, &is_jump));
        if !matches!(stmt.kind, StmtKind::While(_)) {
            stmt.for_each_expr_mut(|expr| self.expr(expr));
        }
        match &mut stmt.kind {
            StmtKind::Store(place, _) => self.place(place),
            StmtKind::If { condition, then, otherwise } => {
                for (branch, holds) in [(&mut *then, true), (&mut *otherwise, false)] {
                    self.scoped(|this| {
                        this.assume(condition, holds);
                        this.block(branch);
                    });
                }
                let jumps = |branch: &Block| branch.last().is_some_and(is_jump);
                if jumps(then) || jumps(otherwise) {
                    self.assume(condition, jumps(otherwise));
                    return self.counters.pass(self.rewriter, stmt);
                }
            }
            StmtKind::For(for_loop) => self.scoped(|this| {
                this.rewriter.facts.enter_loop(for_loop);
                this.counters.enter_for(this.rewriter, for_loop);
                this.frames.push(Frame::Loop(edit::with_body(for_loop, Vec::new())));
                this.frames.extend(may_jump.then_some(Frame::Chance));
                this.block(&mut for_loop.body);
            }),
            StmtKind::While(while_loop) => self.scoped(|this| {
                this.counters.enter_while(this.rewriter, while_loop);
                this.expr(&mut while_loop.condition);
                this.assume(&while_loop.condition, true);
                this.block(&mut while_loop.body);
            }),
            StmtKind::Block(_, body) => self.scoped(|this| this.block(body)),
            _ => {}
        }
        self.frames.extend(may_jump.then_some(Frame::Chance));
        self.counters.pass(self.rewriter, stmt);
    }

    /// Runs `visit`, and then forgets what it learned.
    fn scoped(&mut self, visit: impl FnOnce(&mut Self)) {
        let (mark, depth) = (self.rewriter.facts.mark(), self.frames.len());
        let counters = self.counters.clone();
        visit(self);
        self.rewriter.facts.rewind(mark);
        self.frames.truncate(depth);
        self.counters = counters;
    }

    fn assume(&mut self, condition: &Expr, holds: bool) {
        let condition = self.counters.current(condition).into_owned();
        self.rewriter.facts.assume(&condition, holds);
        self.frames.push(Frame::Condition(condition, holds));
    }

    fn expr(&mut self, expr: &mut Expr) {
        if let ExprKind::Select(parts) = &mut expr.kind {
            let [condition, then, otherwise] = &mut **parts;
            self.expr(condition);
            for (arm, holds) in [(then, true), (otherwise, false)] {
                if arm.can_fail() {
                    self.scoped(|this| {
                        this.assume(condition, holds);
                        this.expr(arm);
                    });
                }
            }
            return;
        }
        expr.for_each_operand_mut(|operand| self.expr(operand));
        if let ExprKind::Load(place) = &mut expr.kind {
            self.place(place);
        }
    }

    fn place(&mut self, place: &mut Place) {
        if place.is_in_bounds() {
            return;
        }
        let extents = edit::extents(self.rewriter.kernel, place);
        for (subscript, extent) in place.subscripts.iter_mut().zip(&extents) {
            if !subscript.in_bounds && self.subscript(subscript, extent, place.span) {
                subscript.in_bounds = true;
                self.rewriter.changed = true;
            }
        }
    }

    fn subscript(&mut self, subscript: &mut Subscript, extent: &Expr, origin: Span) -> bool {
        let index = self.counters.current(&subscript.index);
        if self.rewriter.facts.proves_in_bounds(&index, extent) {
            return true;
        }
        if self.frames.len() > MAX_FRAMES || self.guard.conditions.len() >= MAX_CONDITIONS {
            return false;
        }
        let domain =
            Domain::new(self.rewriter.kernel, &self.entry, &self.rewriter.facts, &self.frames);
        let mut conditions = domain.conditions_for(&index, extent);

        // Arithmetic in 32 bits gives the same subscript in 64, if that is in bounds of a small array.
        if conditions.is_none()
            && let ExprKind::Cast(narrow) = &subscript.index.kind
            && matches!(narrow.ty, Scalar::I32 | Scalar::U32)
        {
            let wide = widened(narrow);
            let small = Expr::compare(CmpOp::Le, extent.clone(), Expr::int(i32::MAX.into()));
            conditions = domain
                .conditions_for(&self.counters.current(&wide), extent)
                .filter(|_| domain.is_input(extent));
            if let Some(conditions) = &mut conditions {
                conditions.extend((self.entry.decide(&small) != Some(true)).then_some(small));
                subscript.index = wide;
            }
        }
        for condition in conditions.iter().flatten() {
            self.entry.assume(condition, true);
            self.entry.drop_marks();
            self.rewriter.facts.assume(condition, true);
            self.guard.add(condition, origin);
        }
        conditions.is_some()
    }
}

/// The conditions that this run assumes, without those that later ones imply.
struct Guard {
    /// What was known without any of them.
    initial: Facts,
    /// Each with the reference that needs it.
    conditions: Vec<(Expr, Span)>,
}

impl Guard {
    fn add(&mut self, condition: &Expr, origin: Span) {
        self.conditions.retain(|(old, _)| !implies(&mut self.initial, condition, old));
        self.conditions.push((condition.clone(), origin));
    }
}

fn implies(facts: &mut Facts, a: &Expr, b: &Expr) -> bool {
    if let Some((left, right)) = a.as_or() {
        return implies(facts, left, b) && implies(facts, right, b);
    }
    let mark = facts.assume(a, true);
    let holds = a == b || facts.decide(b) == Some(true);
    facts.rewind(mark);
    holds
}

/// An `i64` expression that equals a 32-bit one modulo 2^32.
fn widened(expr: &Expr) -> Expr {
    match &expr.kind {
        ExprKind::Const(value) => Expr::int((value.bits() as i32).into()),
        ExprKind::Cast(a) if a.ty == Scalar::I64 => Expr::clone(a),
        ExprKind::Unary(UnOp::Neg, a) => Expr::unary(UnOp::Neg, widened(a)),
        ExprKind::Binary(op @ (BinOp::Add | BinOp::Sub | BinOp::Mul), a, b) => {
            Expr::binary(*op, widened(a), widened(b))
        }
        _ => expr.clone().cast(Scalar::I64),
    }
}
