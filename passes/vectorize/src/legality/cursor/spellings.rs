//! Takes from a body the uses of a cursor that only seem to need its value in each iteration.

use stripmine_analysis::Effects;
use stripmine_ir::loops::build::plus;
use stripmine_ir::loops::edit::rewrite;
use stripmine_ir::loops::walk::{as_increment, extents, walk_places};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, Kernel, Place, Stmt, StmtKind, VarId, fold, print, walk_exprs_mut,
    walk_stmts_mut,
};
use stripmine_ir::{CmpOp, Scalar, Value};

use super::paths::{at_cursor, loads_lazily, offset_from};
use super::{Attempt, MOST_SLOTS};
use crate::legality::Legality;
use crate::legality::slice::Vars;
use crate::legality::syntax::{
    assign, count_assignments, count_reads, count_stmts, declare, named, temporary,
};

/// A cursor that is compared starts no further on than this, so that no sum with it wraps.
const FURTHEST_START: i64 = 1 << 30;

fn either(condition: Expr, then: Block, otherwise: Block) -> Stmt {
    let span = condition.span;
    Stmt::new(StmtKind::If { condition, then, otherwise }, span)
}

fn folded(mut expr: Expr) -> Expr {
    expr.walk_mut(&mut |part| {
        if let Some(simpler) = fold(part) {
            *part = simpler;
        }
    });
    expr
}

/// Folds constants, and the `if`s that they decide.
fn fold_block(block: &mut Block) {
    rewrite(block, &mut |mut stmt, block| {
        stmt.for_each_expr_mut(|expr| *expr = folded(expr.clone()));
        match stmt.kind {
            StmtKind::If { condition, then, otherwise }
                if let Some(known) = condition.as_const() =>
            {
                block.extend(if known.is_true() { then } else { otherwise })
            }
            _ => block.push(stmt),
        }
    });
}

/// The condition of the first `c as T` or `if c { … } else { … }` in `expr`.
fn first_test(expr: &Expr) -> Option<&Expr> {
    match &expr.kind {
        ExprKind::Cast(test) if test.ty == Scalar::Bool => Some(test),
        ExprKind::Select(parts) => Some(&parts[0]),
        ExprKind::Cast(inner) => first_test(inner),
        ExprKind::Binary(_, a, b) => first_test(a).or_else(|| first_test(b)),
        _ => None,
    }
}

/// `k += 1 + c as i64` as `if c { k += 2; } else { k += 1; }`.
fn as_two_steps(var: VarId, own: &Expr, value: &Expr) -> Option<Stmt> {
    let ((op, step), test) = (as_increment(var, value)?, first_test(value)?);
    let arm = |outcome: bool| {
        let mut step = step.clone();
        step.walk_mut(&mut |part| {
            if part == test {
                *part = Expr::constant(outcome);
            }
        });
        let step = folded(step);
        let moves = step.as_int()? != 0;
        Some(Vec::from_iter(moves.then(|| assign(var, Expr::binary(op, own.clone(), step)))))
    };
    Some(either(test.clone(), arm(true)?, arm(false)?))
}

/// Spells `let j = k; k += 1; y[j] = …`, which is how `y[k++]` comes out, with `y[k - 1]`.
pub(super) fn inline_copies(block: &mut Block, cursor: &Expr, kernel: &Kernel) {
    let var = cursor.as_var().expect("a cursor is a variable");
    block
        .iter_mut()
        .flat_map(Stmt::blocks_mut)
        .for_each(|inner| inline_copies(inner, cursor, kernel));
    for at in (0..block.len()).rev() {
        let StmtKind::Let(copy, value) = &block[at].kind else { continue };
        let Some(mut offset) = offset_from(var, value).filter(|_| !kernel.vars[*copy].mutable)
        else {
            continue;
        };
        let copy = *copy;
        for stmt in &mut block[at + 1..] {
            let whole = std::slice::from_mut(stmt);
            match &whole[0].kind {
                StmtKind::Assign(own, next)
                    if *own == var
                        && let Some(by) = offset_from(var, next) =>
                {
                    offset -= by
                }
                _ if count_assignments(whole, var) > 0 || offset.abs() > MOST_SLOTS => break,
                _ => walk_places_mut(whole, &mut |place| {
                    for index in place.indices_mut().filter(|it| offset_from(copy, it) == Some(0)) {
                        *index = plus(cursor.clone().cast(Scalar::I64), offset);
                    }
                }),
            }
        }
        if count_reads(&block[at + 1..], copy) == 0 {
            block.remove(at);
        }
    }
}

fn walk_places_mut(block: &mut [Stmt], visit: &mut impl FnMut(&mut Place)) {
    walk_exprs_mut(block, &mut |expr| {
        if let ExprKind::Load(place) = &mut expr.kind {
            visit(place)
        }
    });
    walk_stmts_mut(block, &mut |stmt| {
        if let StmtKind::Store(place, _) = &mut stmt.kind {
            visit(place)
        }
    });
}

impl Legality<'_> {
    /// Spells the steps of subscripts that depend on a test as `if`s.
    pub fn spell_out_steps(&mut self) {
        let mut subscripts = Vars::new();
        walk_places(&self.body.stmts, &mut |place, _| {
            let mut note = |part: &Expr| subscripts.extend(part.as_var());
            place.indices().for_each(|index| index.walk(&mut note));
        });
        rewrite(&mut self.body.stmts, &mut |stmt, block| match &stmt.kind {
            StmtKind::Assign(var, value) if subscripts.contains(var) && value.ty.is_integer() => {
                block.push(as_two_steps(*var, &self.kernel.read(*var), value).unwrap_or(stmt))
            }
            _ => block.push(stmt),
        });
    }

    /// Spells `if c { x[k] } else { 0 }` as an `if` statement.
    pub(super) fn spell_out_loads(&mut self, attempt: &mut Attempt) {
        let var = attempt.var;
        rewrite(&mut attempt.stmts, &mut |mut stmt, block| {
            if let StmtKind::Let(_, value) | StmtKind::Assign(_, value) | StmtKind::Store(_, value) =
                &mut stmt.kind
                && loads_lazily(value, var)
                && let ExprKind::Select(parts) = value.kind.clone()
            {
                let ([test, then, otherwise], ty) = (*parts, value.ty);
                let chosen = temporary(self.kernel, "chosen", ty);
                block.push(declare(chosen, Expr::constant(Value::zero(ty))));
                block.push(either(
                    test,
                    vec![assign(chosen, then)],
                    vec![assign(chosen, otherwise)],
                ));
                *value = self.kernel.read(chosen);
            }
            block.push(stmt);
        });
    }

    /// Decides `k > 0` and `k < capacity` for a rising cursor. Scalar code runs until the first holds,
    /// and from where the second may not.
    pub(super) fn decide_limits(&mut self, attempt: &mut Attempt) {
        let (var, reach) = (attempt.var, self.kernel.read(attempt.reach));
        let cursor = self.kernel.read(var);
        let at =
            |order, limit| Expr::compare(order, cursor.clone().cast(Scalar::I64), Expr::int(limit));
        let (mut exits, mut found) = (Vec::new(), false);
        walk_exprs_mut(&mut attempt.stmts, &mut |expr| {
            let ExprKind::Compare(order, a, b) = &expr.kind else { return };
            let (order, moving, limit) =
                if a.reads_var(var) { (*order, a, b) } else { (order.swapped(), b, a) };
            let Some(ahead @ 0..) = offset_from(var, moving) else { return };
            if !self.is_invariant(limit) || limit.reads_memory() || limit.can_fail() {
                return;
            }
            let (low, high) = (Value::from(0i64), Value::from(1i64));
            let holds = match limit.as_const().map(Value::as_i128) {
                Some(least @ -1..=1) => {
                    attempt.tests.push(at(CmpOp::Gt, least as i64 - ahead));
                    attempt.resumes = true;
                    order.eval(high, low)
                }
                _ => {
                    // Also for the iteration after the group, to which a store may have been left.
                    let furthest = plus(reach.clone(), ahead + MOST_SLOTS);
                    let limit = Expr::clone(limit);
                    exits.push(Expr::compare(CmpOp::Ge, furthest, limit.cast(Scalar::I64)));
                    order.eval(low, high)
                }
            };
            (*expr, found) = (Expr::constant(holds), true);
        });
        if found {
            let least = if cursor.ty.is_signed() { -MOST_SLOTS } else { 0 };
            attempt.tests.extend([at(CmpOp::Ge, least), at(CmpOp::Le, FURTHEST_START)]);
            fold_block(&mut attempt.stmts);
            attempt.stmts.splice(0..0, exits.into_iter().map(|test| self.exit_if(test)));
        }
    }

    /// In `if x[i] != y[k - 1] { y[k] = x[i]; k += 1; }`, the last element appended equals the last
    /// one tested, so that takes its place.
    pub(super) fn remember_last_element(&mut self, attempt: &mut Attempt) {
        if count_assignments(&attempt.stmts, attempt.var) != 1 {
            return;
        }
        let (cursor, whole) = (self.kernel.read(attempt.var), attempt.stmts.clone());
        rewrite(&mut attempt.stmts, &mut |mut stmt, block| {
            if let StmtKind::If { condition, then, .. } = &mut stmt.kind
                && let ExprKind::Compare(CmpOp::Ne, a, b) = &condition.kind
                && let (new, old) = if a.reads_var(attempt.var) { (b, a) } else { (a, b) }
                && let Some(exists) = self.appends_after(old, new, &cursor, then, &whole)
            {
                let name = print::expr(self.kernel, old);
                let last = temporary(self.kernel, &name, old.ty);
                let zero = Expr::constant(Value::zero(old.ty));
                attempt
                    .prelude
                    .push(declare(last, Expr::select(exists.clone(), Expr::clone(old), zero)));
                attempt.tests.push(exists);
                let new = named(self.kernel, block, Expr::clone(new));
                let differs = Expr::compare(CmpOp::Ne, new.clone(), self.kernel.read(last));
                *condition = named(self.kernel, block, differs);
                block.push(assign(last, new));
            }
            block.push(stmt);
        });
    }

    /// If `arm` steps by one and stores `new` just after `old`: the test that `old` is in bounds.
    fn appends_after(
        &self,
        old: &Expr,
        new: &Expr,
        cursor: &Expr,
        arm: &Block,
        whole: &[Stmt],
    ) -> Option<Expr> {
        let (ExprKind::Load(read), var) = (&old.kind, cursor.as_var()?) else { return None };
        let ((stream, behind), [subscript]) = (at_cursor(read, cursor)?, &read.subscripts[..])
        else {
            return None;
        };
        let stores = |stmt: &Stmt| match &stmt.kind {
            StmtKind::Store(place, _) => place.array == read.array,
            _ => false,
        };
        let steps = |stmt: &Stmt| match &stmt.kind {
            StmtKind::Assign(own, value) => *own == var && offset_from(var, value) == Some(1),
            _ => false,
        };
        let (stored_at, stepped_at) = (arm.iter().position(stores)?, arm.iter().position(steps)?);
        let StmtKind::Store(place, value) = &arm[stored_at].kind else { return None };
        let follows = (stream, behind + i64::from(stored_at < stepped_at));
        let is_same = value == new && Effects::of(self.kernel, &arm[..stored_at]).is_invariant(new);
        let is_alone = count_stmts(whole, stores) == 1 && !Effects::of(self.kernel, arm).exits();
        offset_from(var, &subscript.index)?;
        (is_same && is_alone && at_cursor(place, cursor)? == follows).then_some(())?;
        let [index, extent] = [subscript.index.clone(), extents(self.kernel, read).pop()?];
        Some(Expr::compare(CmpOp::Lt, index.cast(Scalar::U64), extent.cast(Scalar::U64)))
    }
}
