//! Drops the checks of the subscripts that are in bounds.
//!
//! Most are so by the [`Facts`]: shapes, loop bounds, conditions and the ranges of values, to which
//! [`counters`] adds what it knows of variables that change. For an affine subscript that is not,
//! [`domain`] works out the condition on the sizes and parameters that makes it so, and the fast
//! version assumes that. All other subscripts stay checked. On the way, [`widen`] uses the same means
//! to make index arithmetic of narrow types affine.

mod counters;
mod domain;
mod polynomial;
mod widen;

use stripmine_analysis::{Assumption, Effects, Facts, Interval};
use stripmine_ir::loops::walk::{self, any_stmt, is_jump};
use stripmine_ir::loops::{Block, Expr, ExprKind, Kernel, Place, Stmt, StmtKind, Subscript, build};
use stripmine_ir::{CmpOp, Scalar, Span};

use super::simplify;
use crate::rewriter::{Rewriter, rewrite};
use crate::{Context, Speculation};
use counters::Counters;
use domain::{Conditions, Domain, Frame};
use widen::Widener;

/// Nothing is assumed for a statement under more loops and conditions, or by a longer guard.
const MAX_FRAMES: usize = 64;
const MAX_CONDITIONS: usize = 32;

pub fn run(kernel: &mut Kernel, context: &mut Context) -> bool {
    let mut widened = false;
    let changed = prove(kernel, context, &mut widened);
    if widened && simplify::run(kernel, context) {
        prove(kernel, context, &mut widened);
    }
    changed
}

fn prove(kernel: &mut Kernel, context: &mut Context, widened: &mut bool) -> bool {
    let mut checked = false;
    walk::walk_places(&kernel.body, &mut |place, _| checked |= !place.is_in_bounds());
    checked
        && rewrite(kernel, context, |rewriter, body| {
            let (entry, counters) = (rewriter.facts.clone(), Counters::new(rewriter.kernel, body));
            let guard = Guard { initial: entry.clone(), conditions: Vec::new() };
            let mut prover =
                Prover { rewriter, entry, guard, counters, frames: Vec::new(), widened };
            prover.block(body);
            for (condition, origin) in prover.guard.conditions {
                match origin {
                    Some(origin) => rewriter.context.assumptions.add_for_bounds(condition, origin),
                    None => rewriter.context.assumptions.add(Assumption::Holds(condition)),
                }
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
    widened: &'r mut bool,
}

impl Prover<'_, '_, '_> {
    fn block(&mut self, block: &mut Block) {
        block.iter_mut().for_each(|stmt| self.stmt(stmt));
    }

    fn stmt(&mut self, stmt: &mut Stmt) {
        let has_jumps = stmt.blocks().any(|inner| any_stmt(inner, &is_jump));
        let may_leave = has_jumps && Effects::of_stmt(self.rewriter.kernel, stmt).exits();
        if let StmtKind::For(for_loop) = &mut stmt.kind {
            self.widen_within(&mut for_loop.start);
            self.widen_within(&mut for_loop.end);
            let (mut step, before) =
                (for_loop.step.clone(), (*self.widened, self.rewriter.changed));
            self.widen_within(&mut step);
            if !for_loop.rewrite_step(step) {
                (*self.widened, self.rewriter.changed) = before;
            }
        }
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
                    let other = if jumps(otherwise) { &*then } else { &*otherwise };
                    self.frames.extend(any_stmt(other, &is_jump).then_some(Frame::Chance));
                    self.assume(condition, jumps(otherwise));
                    return self.counters.pass(self.rewriter, stmt);
                }
            }
            StmtKind::For(for_loop) => self.scoped(|this| {
                this.rewriter.facts.enter_loop(for_loop);
                this.counters.enter_for(this.rewriter, for_loop);
                this.frames.push(Frame::Loop(build::with_body(for_loop, Vec::new())));
                let breaks =
                    |it: &Stmt| matches!(it.kind, StmtKind::Break(own) if own == for_loop.label);
                let may_end = may_leave || (has_jumps && any_stmt(&for_loop.body, &breaks));
                this.frames.extend(may_end.then_some(Frame::Chance));
                this.block(&mut for_loop.body);
            }),
            StmtKind::While(while_loop) => self.scoped(|this| {
                this.counters.enter_while(this.rewriter, while_loop);
                this.expr(&mut while_loop.condition);
                this.assume(&while_loop.condition, true);
                this.frames.extend(has_jumps.then_some(Frame::Chance));
                this.block(&mut while_loop.body);
            }),
            StmtKind::Block(_, body) => self.scoped(|this| this.block(body)),
            _ => {}
        }
        self.frames.extend(may_leave.then_some(Frame::Chance));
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
        // Inside `exact` it matters which sums are evaluated.
        if matches!(expr.kind, ExprKind::Exact(_)) {
            return;
        }
        if let ExprKind::Select(parts) = &mut expr.kind {
            let [condition, then, otherwise] = &mut **parts;
            self.expr(condition);
            for (arm, holds) in [(then, true), (otherwise, false)] {
                if arm.can_fail() || arm.any(&mut widen::is_candidate) {
                    self.scoped(|this| {
                        this.assume(condition, holds);
                        this.expr(arm);
                    });
                }
            }
            return;
        }
        expr.for_each_operand_mut(|operand| self.expr(operand));
        match &mut expr.kind {
            ExprKind::Load(place) => self.place(place),
            ExprKind::Compare(_, a, b) if a.ty == Scalar::I64 => {
                [a, b].into_iter().for_each(|side| self.widen_within(side))
            }
            ExprKind::Compare(..) => self.widen(expr),
            _ => {}
        }
    }

    /// Widens the narrow arithmetic that an `i64` is computed from.
    fn widen_within(&mut self, expr: &mut Expr) {
        match &expr.kind {
            _ if expr.ty != Scalar::I64 => {}
            ExprKind::Cast(_) => self.widen(expr),
            ExprKind::Load(_) => {}
            _ => expr.for_each_operand_mut(|operand| self.widen_within(operand)),
        }
    }

    fn widen(&mut self, expr: &mut Expr) {
        let Some(domain) = widen::is_candidate(expr).then(|| self.domain()).flatten() else {
            return;
        };
        let mut widener = Widener::new(&self.rewriter.facts, &domain);
        if let Some(wide) = widener.widen(expr) {
            let conditions = widener.conditions;
            self.rely_on(conditions, None);
            (*expr, *self.widened, self.rewriter.changed) = (wide, true, true);
        }
    }

    /// That of the statement at hand, unless the guard may grow no further.
    fn domain(&self) -> Option<Domain<'_>> {
        let Rewriter { kernel, facts, .. } = &self.rewriter;
        (self.rewriter.context.speculates()
            && self.frames.len() <= MAX_FRAMES
            && self.guard.conditions.len() < MAX_CONDITIONS)
            .then(|| Domain::new(kernel, &self.entry, facts, &self.frames))
    }

    /// `origin` is the reference that the conditions keep in bounds, if that is their purpose.
    fn rely_on(&mut self, conditions: Vec<Expr>, origin: Option<Span>) {
        for condition in conditions {
            self.entry.assume(&condition, true);
            self.entry.drop_marks();
            self.rewriter.facts.assume(&condition, true);
            self.guard.add(condition, origin);
        }
    }

    fn place(&mut self, place: &mut Place) {
        if place.is_in_bounds() {
            return;
        }
        let extents = walk::extents(self.rewriter.kernel, place);
        for (subscript, extent) in place.subscripts.iter_mut().zip(&extents) {
            if !subscript.is_in_bounds() && self.subscript(subscript, extent, place.span) {
                #[expect(clippy::disallowed_methods, reason = "this is the prover")]
                subscript.vouch();
                self.rewriter.changed = true;
            }
        }
    }

    fn subscript(&mut self, subscript: &mut Subscript, extent: &Expr, origin: Span) -> bool {
        if let Some((wide, conditions)) = self.within_small_array(&subscript.index, extent)
            && self.accept(conditions, origin)
        {
            (subscript.index, *self.widened) = (wide, true);
            return true;
        }
        self.widen_within(&mut subscript.index);
        let index = self.counters.current(&subscript.index);
        if self.rewriter.facts.proves_in_bounds(&index, extent) {
            return true;
        }
        let conditions = self.domain().and_then(|domain| domain.conditions_for(&index, extent));
        conditions.is_some_and(|conditions| self.accept(conditions, origin))
    }

    /// Relies on the conditions for the reference at `origin`, if they are of a kind that is allowed.
    fn accept(&mut self, Conditions { all, is_guess }: Conditions, origin: Span) -> bool {
        let context = &mut *self.rewriter.context;
        if is_guess && context.speculation < Speculation::Data {
            return false;
        }
        context.assumptions.has_guesses |= is_guess;
        self.rely_on(all, Some(origin));
        true
    }

    /// Arithmetic in 32 bits gives the same subscript in 64, if that is in bounds of an array which
    /// 32 bits can index. So one test of the extent serves as the no-wrap condition of all its
    /// subscripts. Gives the wide subscript, and the conditions.
    fn within_small_array(&self, index: &Expr, extent: &Expr) -> Option<(Expr, Conditions)> {
        let facts = &self.rewriter.facts;
        let domain = widen::is_candidate(index).then(|| self.domain())??;
        let inlined = domain.inline(index);
        let ExprKind::Cast(narrow) = &inlined.kind else { return None };
        (narrow.ty.bits() == 32 && domain.is_input(extent)).then_some(())?;
        let mut widener = Widener::new(facts, &domain);
        let wide = widener.modular(narrow);
        let range = Interval::of(narrow.ty);
        (wide != inlined && !facts.proves_within(&facts.affine(&wide), range)).then_some(())?;
        let mut conditions = domain.conditions_for(&self.counters.current(&wide), extent)?;
        conditions.all.splice(..0, widener.conditions);
        let small = Expr::compare(CmpOp::Le, extent.clone(), Expr::int(range.greatest as i64));
        conditions.all.extend((self.entry.decide(&small) != Some(true)).then_some(small));
        Some((wide, conditions))
    }
}

/// The conditions that this run assumes, without those that later ones imply.
struct Guard {
    /// What was known without any of them.
    initial: Facts,
    /// Each with the reference that needs it.
    conditions: Vec<(Expr, Option<Span>)>,
}

impl Guard {
    fn add(&mut self, condition: Expr, origin: Option<Span>) {
        self.conditions.retain(|(old, _)| !implies(&mut self.initial, &condition, old));
        self.conditions.push((condition, origin));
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
