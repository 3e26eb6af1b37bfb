//! Spells out the limit of a `while` loop that has one without comparing a counter with it.

use rustc_hash::FxHashMap;
use stripmine_ir::loops::{Block, Expr, ExprKind, Label, Place, Stmt, StmtKind, VarId, While};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp};

use super::counting::only_increment;
use crate::analysis::Effects;
use crate::transform::edit;
use crate::transform::rewriter::Rewriter;

const MAX_CONDITION_NODES: usize = 48;

/// The condition of `if c { break; }`.
fn exit_test(stmt: &Stmt, own: Label) -> Option<&Expr> {
    let StmtKind::If { condition, then, otherwise } = &stmt.kind else { return None };
    let leaves = matches!(then[..], [Stmt { kind: StmtKind::Break(label), .. }] if label == own);
    (leaves && otherwise.is_empty()).then_some(condition)
}

fn negated(condition: &Expr) -> Expr {
    match (condition.as_or(), &condition.kind) {
        (Some((a, b)), _) => negated(a).and(negated(b)),
        (None, ExprKind::Unary(UnOp::Not, holds)) => (**holds).clone(),
        (None, _) => edit::not(condition.clone()),
    }
}

/// Moves each `if c { break; }` at the top of the body into the condition, also if `c` is named first.
pub fn gather_exits(while_loop: &mut While) -> bool {
    let While { label, condition, body, .. } = while_loop;
    let mut changed = leave_early(body, *label);
    let mut top = 0;
    loop {
        let (test, named) = match &body[top..] {
            [first, ..] if let Some(test) = exit_test(first, *label) => (negated(test), None),
            [Stmt { kind: StmtKind::Let(var, value), .. }, second, ..]
                if let Some(test) = exit_test(second, *label).map(negated)
                    && value.ty == Scalar::Bool
                    && let Some(stays) =
                        [true, false].into_iter().find(|&it| is_flag(&test, *var, it)) =>
            {
                (if stays { value.clone() } else { negated(value) }, Some((*var, stays)))
            }
            _ => return changed,
        };
        let reads_named = |stmt: &Stmt| stmt.declared_var().is_some_and(|var| test.reads_var(var));
        let is_small = edit::expr_size(condition) + edit::expr_size(&test) <= MAX_CONDITION_NODES;
        if !is_small || body[..top].iter().any(reads_named) {
            return changed;
        }
        if let Some((var, stays)) = named {
            body[top].kind = StmtKind::Let(var, Expr::constant(stays));
            top += 1;
        }
        (*condition, changed) = (condition.clone().and(test), true);
        body.remove(top);
    }
}

/// Whether `test` just says that `var` has this `value`.
pub fn is_flag(test: &Expr, var: VarId, value: bool) -> bool {
    match &test.kind {
        ExprKind::Unary(UnOp::Not, opposite) => is_flag(opposite, var, !value),
        _ => value && test.as_var() == Some(var),
    }
}

/// A condition with a function in it becomes `if holds { … } if !holds { break; }`. That is also
/// `if !holds { break; } … if !holds { break; }`, whose first test is a limit of the loop.
fn leave_early(body: &mut Block, own: Label) -> bool {
    let first_flag = |condition: &Expr| edit::conjuncts(condition)[0].as_var();
    // The `if` that runs whenever the exit at `at` is not taken.
    let guard_of = |body: &Block, at: usize| {
        let mut flag = first_flag(&negated(exit_test(&body[at], own)?))?;
        for at in (0..at).rev() {
            match &body[at].kind {
                StmtKind::Let(var, value) if *var == flag => flag = first_flag(value)?,
                StmtKind::If { condition, otherwise, .. } if otherwise.is_empty() => {
                    return (condition.as_var() == Some(flag)).then(|| (at, condition.clone()));
                }
                _ => break,
            }
        }
        None
    };
    let mut changed = false;
    while let Some((at, holds)) = (0..body.len()).find_map(|at| guard_of(body, at)) {
        let span = body[at].span;
        let exit =
            edit::if_then(edit::not(holds), vec![Stmt::new(StmtKind::Break(own), span)], span);
        let mut guarded = std::mem::replace(&mut body[at], exit);
        body.splice(at + 1..at + 1, guarded.blocks_mut().flat_map(std::mem::take));
        changed = true;
    }
    changed
}

/// A condition that means the same and starts with a limit. `values` are those before the loop.
pub fn explicit(
    rewriter: &mut Rewriter,
    values: &FxHashMap<VarId, Expr>,
    while_loop: &While,
) -> Option<Expr> {
    let effects = Effects::of(rewriter.kernel, &while_loop.body);
    let conditions = edit::conjuncts(&while_loop.condition);
    let mut finder = LimitFinder { rewriter, values, while_loop, effects };
    let (limit, others) =
        match finder.meeting(conditions[0]).or_else(|| finder.shifted(conditions[0])) {
            Some(limit) => (limit, &conditions[1..]),
            None => (finder.end_of_array(conditions[0])?, &conditions[..]),
        };
    Some(others.iter().copied().cloned().fold(limit, Expr::and))
}

struct LimitFinder<'l, 'a, 'o> {
    rewriter: &'l mut Rewriter<'a, 'o>,
    values: &'l FxHashMap<VarId, Expr>,
    while_loop: &'l While,
    effects: Effects,
}

impl LimitFinder<'_, '_, '_> {
    /// The first value and the step of a variable that counts.
    fn counts(&mut self, counter: &Expr) -> Option<(Expr, i64)> {
        let var = counter.as_var()?;
        let (_, step) = only_increment(&self.while_loop.body, var)?;
        let first = self.values.get(&var).filter(|first| self.is_moderate(first))?;
        Some((first.clone().cast(Scalar::I64), step))
    }

    fn is_moderate(&mut self, value: &Expr) -> bool {
        self.rewriter.facts.is_stable(value)
            && self.rewriter.ensure_moderate(&self.rewriter.facts.exact(value))
    }

    /// `while i < j { i += 1; j -= 1; }` ends in the middle.
    fn meeting(&mut self, condition: &Expr) -> Option<Expr> {
        let (op, low, high) = as_rising(condition)?;
        let ((first, 1), (last, -1)) = (self.counts(low)?, self.counts(high)?) else { return None };
        let sum =
            edit::plus(Expr::binary(BinOp::Add, first, last), if op == CmpOp::Lt { 1 } else { 2 });
        let middle = Expr::binary(BinOp::FloorDiv, sum, Expr::int(2));
        Some(Expr::compare(CmpOp::Lt, low.clone(), middle))
    }

    /// `while base + k < n` is `while k < n - base`.
    fn shifted(&mut self, condition: &Expr) -> Option<Expr> {
        let (op, sum, end) = as_rising(condition)?;
        let ExprKind::Binary(BinOp::Add, a, b) = &sum.kind else { return None };
        let (base, counter) = if self.effects.is_invariant(a) { (a, b) } else { (b, a) };
        let rises = self.counts(counter)?.1 > 0 && !condition.can_fail();
        (rises && self.is_moderate(base) && self.is_moderate(end)).then(|| {
            let room = Expr::binary(BinOp::Sub, end.clone(), (**base).clone());
            Expr::compare(op, (**counter).clone(), room)
        })
    }

    /// `while x[i] != 0 { i += 1; }` ends with a fault at the end of `x`, if not before.
    fn end_of_array(&mut self, condition: &Expr) -> Option<Expr> {
        let mut place = first_load(condition);
        for stmt in &self.while_loop.body {
            stmt.for_each_expr(|expr| place = place.or_else(|| first_load(expr)));
        }
        let (index, extent) =
            place?.indices().zip(edit::extents(self.rewriter.kernel, place?)).last()?;
        let counter =
            moving_term(index, &self.effects).filter(|_| self.effects.is_invariant(&extent))?;
        let ((first, step), at) = (self.counts(counter)?, counter.clone().cast(Scalar::I64));
        let (op, towards) = match step {
            1 if *index == at => (CmpOp::Le, BinOp::Max),
            1 => (CmpOp::Le, BinOp::Add),
            -1 => (CmpOp::Ge, BinOp::Sub),
            _ => return None,
        };
        Some(Expr::compare(op, at, Expr::binary(towards, first, extent)))
    }
}

/// A comparison of `i64`s as `<` or `<=`.
fn as_rising(condition: &Expr) -> Option<(CmpOp, &Expr, &Expr)> {
    match &condition.kind {
        ExprKind::Compare(_, a, b) if (a.ty, b.ty) != (Scalar::I64, Scalar::I64) => None,
        ExprKind::Compare(op @ (CmpOp::Lt | CmpOp::Le), a, b) => Some((*op, a, b)),
        ExprKind::Compare(op @ (CmpOp::Gt | CmpOp::Ge), a, b) => Some((op.swapped(), b, a)),
        _ => None,
    }
}

/// The one variable that changes in a sum such as `base + k`.
fn moving_term<'a>(index: &'a Expr, effects: &Effects) -> Option<&'a Expr> {
    let is_fixed = |term: &Expr| effects.is_invariant(term) && !term.reads_memory();
    match &index.kind {
        ExprKind::Var(_) => Some(index),
        ExprKind::Cast(narrow) if narrow.ty.is_integer() => narrow.as_var().map(|_| &**narrow),
        ExprKind::Binary(BinOp::Add | BinOp::Sub, a, b) if is_fixed(b) => moving_term(a, effects),
        ExprKind::Binary(BinOp::Add, a, b) if is_fixed(a) => moving_term(b, effects),
        _ => None,
    }
}

/// A load that is made whenever `expr` is evaluated.
fn first_load(expr: &Expr) -> Option<&Place> {
    match &expr.kind {
        ExprKind::Load(place) => Some(place),
        ExprKind::Select(parts) => first_load(&parts[0]),
        _ => {
            let mut found = None;
            expr.for_each_operand(|operand| found = found.or_else(|| first_load(operand)));
            found
        }
    }
}
