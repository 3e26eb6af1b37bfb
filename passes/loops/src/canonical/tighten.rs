//! Moves the conditions that only limit a loop's variable into its bounds.
//!
//! ```text
//! for j in 0..n { if j <= i { … } }              all three become
//! for j in 0..n { if j > i { break; } … }        for j in 0..min(n, i + 1) { … }
//! for j in 0..n { …  if j == i { break; } }
//! ```
//!
//! Unlike splitting, this leaves one loop, so a perfect nest stays one.

use stripmine_analysis::range::Counted;
use stripmine_analysis::{Affine, Effects};
use stripmine_ir::loops::build;
use stripmine_ir::loops::{Block, Expr, ExprKind, For, Kernel, Label, Stmt, StmtKind, print, walk};
use stripmine_ir::{BinOp, CmpOp};

use super::simplify;
use crate::Context;
use crate::rewriter::{Rewriter, rewrite_loops};

pub fn run(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite_loops(kernel, context, tighten)
}

fn tighten(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let original = stmt.as_for()?;
    let is_constant = |it: &Stmt| matches!(&it.kind, StmtKind::Let(var, value) if !rewriter.kernel.vars[*var].mutable && !value.can_fail());
    let (lets, rest) =
        original.body.split_at(original.body.iter().position(|it| !is_constant(it))?);
    let is_if = |it: &Stmt| matches!(it.kind, StmtKind::If { .. });
    (is_if(&rest[0]) || is_if(rest.last()?)).then_some(())?;
    let range =
        Counted::of(&rewriter.facts, original).filter(|it| it.step.abs() == 1 && !it.can_fail())?;
    let effects = Effects::of(rewriter.kernel, &original.body);
    // A sum takes its lanes from the loop around it, which needs the same bounds in each of them.
    (effects.has_loops || effects.vars_assigned.is_subset(&effects.vars_declared)).then_some(())?;

    let mark = rewriter.facts.enter_loop(original);
    lets.iter().for_each(|it| rewriter.facts.pass(rewriter.kernel, it));
    let for_loop = build::with_body(original, Block::new());
    let mut tightener =
        Tightener { rewriter, effects, range, for_loop, moved: Vec::new(), invariant: Vec::new() };
    let body = tightener.body(rest);
    let Tightener { rewriter, mut for_loop, moved, invariant, .. } = tightener;
    rewriter.facts.rewind(mark);

    for_loop.body = [lets, &body?].concat();
    simplify::bounds(rewriter, &mut for_loop);
    for test in moved {
        let text = format!("`{}` became a part of its bounds", print::expr(rewriter.kernel, &test));
        rewriter.remark(stmt.span, "split", text);
    }
    let tightened = vec![build::for_stmt(for_loop, stmt.span)];
    Some(match invariant.into_iter().reduce(Expr::and) {
        Some(condition) => vec![build::if_then(condition, tightened, stmt.span)],
        None => tightened,
    })
}

struct Tightener<'r, 'a, 'o> {
    /// With the facts that hold in the body.
    rewriter: &'r mut Rewriter<'a, 'o>,
    effects: Effects,
    range: Counted,
    for_loop: For,
    /// The tests that are now in the bounds, and those that go before the loop.
    moved: Vec<Expr>,
    invariant: Vec<Expr>,
}

impl Tightener<'_, '_, '_> {
    /// What remains of `body`, if the bounds could take over any of it.
    fn body(&mut self, body: &[Stmt]) -> Option<Block> {
        let label = self.for_loop.label;
        if let Some(test) = exit_test(&body[0], label)
            && let Some(last) = self.first_to_exit(test)
        {
            self.stop_at(last.to_expr(), test);
            return Some(body[1..].to_vec());
        }
        if let Some((test, before)) =
            body.split_last().and_then(|it| Some((exit_test(it.0, label)?, it.1)))
            && !self.effects.continues.contains(&label)
            && let Some(last) = self.first_to_exit(test)
        {
            let further = if self.range.step > 0 { BinOp::Max } else { BinOp::Min };
            let last = Expr::binary(further, last.to_expr(), self.range.first.clone());
            self.rewriter.ensure_bounds_cannot_wrap(&self.range).then_some(())?;
            self.stop_at(build::plus(last, self.range.step), test);
            return Some(before.to_vec());
        }
        let [Stmt { kind: StmtKind::If { condition, then, otherwise }, span }] = body else {
            return None;
        };
        let mut tests = walk::conjuncts(condition);
        // A test that has moved ahead of another must not spare that its fault.
        let movable = tests.iter().take_while(|test| !test.can_fail()).count()
            * usize::from(otherwise.is_empty());
        tests.extract_if(..movable, |test| self.limit(test).is_some()).for_each(drop);
        self.moved.first()?;
        let is_invariant = |test: &mut Expr| {
            self.rewriter.facts.is_stable(test)
                && self.effects.is_invariant(test)
                && !test.reads_var(self.for_loop.var)
        };
        let movable = tests.iter().take_while(|test| !test.can_fail()).count();
        self.invariant = tests.extract_if(..movable, is_invariant).collect();
        Some(match tests.into_iter().reduce(Expr::and) {
            Some(rest) => vec![build::if_then(rest, then.clone(), *span)],
            None => then.clone(),
        })
    }

    /// The order and the limit of a test that is `var order limit`.
    fn comparison(&mut self, test: &Expr) -> Option<(CmpOp, Affine)> {
        let ExprKind::Compare(order, a, b) = &test.kind else { return None };
        let facts = &self.rewriter.facts;
        (a.ty.is_integer() && facts.is_stable(test) && !test.can_fail()).then_some(())?;
        let (order, limit) = match facts.difference(a, b)?.split(self.for_loop.var)? {
            (1, rest) => (*order, -rest),
            (-1, rest) => (order.swapped(), rest),
            _ => return None,
        };
        (self.effects.is_invariant_form(&limit) && self.rewriter.ensure_cannot_wrap(&limit))
            .then_some((order, limit))
    }

    /// Makes the loop visit only the values for which `test` holds.
    fn limit(&mut self, test: &Expr) -> Option<()> {
        let (is_upper, limit) = match self.comparison(test)? {
            (CmpOp::Lt, limit) => (true, limit - 1),
            (CmpOp::Le, limit) => (true, limit),
            (CmpOp::Gt, limit) => (false, limit + 1),
            (CmpOp::Ge, limit) => (false, limit),
            (CmpOp::Eq | CmpOp::Ne, _) => return None,
        };
        if is_upper == (self.range.step > 0) {
            self.stop_at((limit + self.range.step).to_expr(), test);
        } else {
            let further = if is_upper { BinOp::Min } else { BinOp::Max };
            self.for_loop.start =
                Expr::binary(further, self.for_loop.start.clone(), limit.to_expr());
            self.moved.push(test.clone());
        }
        Some(())
    }

    /// The first value for which `test` holds, or one before the start if it holds there.
    fn first_to_exit(&mut self, test: &Expr) -> Option<Affine> {
        let (step, (order, limit)) = (self.range.step, self.comparison(test)?);
        let is_ahead = || {
            let facts = &self.rewriter.facts;
            facts.proves(&((limit.clone() - &facts.exact(&self.range.first)) * step))
        };
        match if step > 0 { order } else { order.swapped() } {
            CmpOp::Ge => Some(limit),
            CmpOp::Gt => Some(limit + step),
            CmpOp::Eq if is_ahead() => Some(limit),
            _ => None,
        }
    }

    fn stop_at(&mut self, end: Expr, test: &Expr) {
        let nearer = if self.range.step > 0 { BinOp::Min } else { BinOp::Max };
        self.for_loop.end = Expr::binary(nearer, self.for_loop.end.clone(), end);
        self.moved.push(test.clone());
    }
}

/// The condition of `if c { break; }`.
pub(super) fn exit_test(stmt: &Stmt, own: Label) -> Option<&Expr> {
    let StmtKind::If { condition, then, otherwise } = &stmt.kind else { return None };
    let leaves = matches!(then[..], [Stmt { kind: StmtKind::Break(label), .. }] if label == own);
    (leaves && otherwise.is_empty()).then_some(condition)
}
