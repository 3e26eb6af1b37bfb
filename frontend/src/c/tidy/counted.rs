//! Recovers `for` loops from `while` loops.
//!
//! The counter is a variable that the condition compares with a bound, and that every iteration moves
//! by the same amount. The pointers that move along with it become formulas of it:
//!
//! ```text
//! while n != 0 { n -= 1; d[d_at] = s[s_at]; d_at += 1; s_at += 2; }
//! for i in 0..n { d[d_at + i] = s[s_at + 2 * i]; }
//! ```
//!
//! Each of these variables gets its final value before the loop, and its current one before each
//! jump out of it. Most of those assignments turn out to be dead.
//!
//! This takes it that a counter of 32 or 64 bits reaches its bound without wrapping around.

use stripmine_ir::loops::{
    Block, Expr, ExprKind, For, Stmt, StmtKind, Storage, VarId, While, walk_exprs, walk_stmts,
};
use stripmine_ir::{BinOp, CmpOp, Scalar, Span};

use super::inductions::{Induction, Shifted, Summary};
use super::propagate::Known;
use super::{Role, Tidy};
use crate::c::build::{self, add, convert, multiply, subtract};
use crate::c::linear::Linear;

/// A loop as the tests that keep it going, and the rest.
struct Shape<'a> {
    tests: Vec<&'a Expr>,
    body: &'a [Stmt],
    /// Whether the tests follow the body.
    runs_once: bool,
}

/// The values of a counter, as `i64`s in terms of the variables on entry.
struct Range {
    start: Expr,
    end: Expr,
    inclusive: bool,
    stride: Expr,
    /// Whether C would not enter the loop if the start, taken as signed, were negative.
    needs_sign_test: bool,
    /// Whether the counter is an unsigned 64-bit number that may stand for "no limit".
    may_be_huge: bool,
}

impl<'a> Shape<'a> {
    fn of(repeat: &'a While, negated: &'a mut Option<Expr>) -> Shape<'a> {
        let exit = |stmt: &Stmt| match &stmt.kind {
            StmtKind::If { condition, then, otherwise } if otherwise.is_empty() => {
                let leaves = matches!(then[..], [Stmt { kind: StmtKind::Break(to), .. }] if to == repeat.label);
                leaves.then(|| build::not(condition.clone()))
            }
            _ => None,
        };
        let (mut condition, mut body, mut runs_once) = (&repeat.condition, &repeat.body[..], false);
        if condition.as_const() == Some(true.into()) {
            if let Some(test) = body.first().and_then(exit) {
                (condition, body) = (negated.insert(test), &body[1..]);
            } else if let Some(test) = body.last().and_then(exit) {
                (condition, body, runs_once) =
                    (negated.insert(test), &body[..body.len() - 1], true);
            }
        }
        let mut tests = vec![condition];
        while let Some(at) = tests.iter().position(|test| test.as_and().is_some()) {
            let (left, right) = tests[at].as_and().expect("it was just found");
            tests.splice(at..=at, [left, right]);
        }
        Shape { tests, body, runs_once }
    }
}

impl Range {
    fn counts_down(&self) -> bool {
        self.stride.as_int().is_some_and(|stride| stride < 0)
    }

    /// The number of iterations, or something less than 1 if there are none.
    fn count(&self) -> Expr {
        let (low, high, stride) = match self.stride.as_int().filter(|_| self.counts_down()) {
            Some(stride) => (&self.end, &self.start, Expr::int(stride.wrapping_neg())),
            None => (&self.start, &self.end, self.stride.clone()),
        };
        let distance = add(subtract(high.clone(), low.clone()), Expr::int(self.inclusive.into()));
        let whole =
            stride.as_int().and_then(|n| Some(Linear::of(&distance)?.divided(n)?.to_expr()));
        whole.unwrap_or_else(|| {
            let rounded_up = add(distance, subtract(stride.clone(), Expr::int(1)));
            build::binary(BinOp::Div, rounded_up, stride)
        })
    }
}

impl Tidy<'_> {
    /// The statements to put in place of `stmt`, if it is a `while` loop that counts.
    pub(super) fn recover(&mut self, stmt: &Stmt, known: &Known) -> Option<Block> {
        let StmtKind::While(repeat) = &stmt.kind else { return None };
        let mut negated = None;
        let shape = Shape::of(repeat, &mut negated);
        let mut summary = Summary::of(self.kernel, repeat.label, shape.body);
        summary.leaves_early |= shape.tests.len() > 1;
        let mut skips_test = false;
        walk_stmts(shape.body, &mut |inner| {
            skips_test |= shape.runs_once
                && matches!(inner.kind, StmtKind::Continue(to) if to == repeat.label);
        });

        let mut candidates =
            (0..shape.tests.len()).flat_map(|at| summary.inductions.iter().map(move |it| (at, it)));
        let (at, counter, range, separate) = candidates.find_map(|(at, counter)| {
            let range = self.range(shape.tests[at], counter, &shape, &summary, known)?;
            // The bound is now evaluated first, and before the body has run.
            let is_premature = (at > 0 || shape.runs_once) && range.end.can_fail();
            let separate = summary.must_be_separate(self.kernel, &range.end)?;
            (!is_premature && !skips_test).then_some((at, counter, range, separate))
        })?;
        for array in separate {
            if let Storage::Param { restrict, .. } = &mut self.kernel.arrays[array].storage {
                *restrict = true;
            }
        }

        let others = shape.tests.iter().enumerate().filter(|&(other, _)| other != at);
        let exit = others.map(|(_, &test)| test.clone()).reduce(Expr::and).map(|rest| {
            let then = vec![Stmt::new(StmtKind::Break(repeat.label), stmt.span)];
            Stmt::new(
                StmtKind::If { condition: build::not(rest), then, otherwise: Block::new() },
                stmt.span,
            )
        });
        let mut builder =
            Builder { tidy: self, summary: &summary, known, span: stmt.span, before: Block::new() };
        Some(builder.build(repeat, &shape, exit, counter, range))
    }

    /// The values that `counter` takes while `test` holds.
    fn range(
        &self,
        test: &Expr,
        counter: &Induction,
        shape: &Shape,
        summary: &Summary,
        known: &Known,
    ) -> Option<Range> {
        let (var, ty) = (counter.var, self.kernel.vars[counter.var].ty);
        let ExprKind::Compare(op, a, b) = &test.kind else { return None };
        let (mut op, side, bound) =
            if a.reads_var(var) { (*op, a, b) } else { (op.swapped(), b, a) };
        let shift = Shifted::of(side, var, ty)?;
        let is_unsigned = !side.ty.is_signed();
        if !summary.is_invariant(bound) || !summary.is_invariant(&shift.rest) {
            return None;
        }

        let start =
            convert(known.value(var).cloned().unwrap_or(self.kernel.read(var)), Scalar::I64);
        let may_be_huge = side.ty == Scalar::U64 && summary.leaves_early;
        let limit = convert(
            if may_be_huge { clamped((**bound).clone()) } else { (**bound).clone() },
            Scalar::I64,
        );
        if is_unsigned && [&start, &limit].iter().any(|it| it.as_int().is_some_and(|n| n < 0)) {
            return None;
        }
        let mut end =
            if shift.negated { subtract(shift.rest, limit) } else { subtract(limit, shift.rest) };
        known.substitute(&mut end);
        if shift.negated {
            op = op.swapped();
        }

        let stride = counter.stride();
        let step = stride.as_int();
        let (is_unit, up) =
            (step.is_some_and(|step| step.unsigned_abs() == 1), step.is_none_or(|step| step > 0));
        let is_pointer = self.roles[&var] == Role::Position;
        let arrives = match (op, up) {
            (CmpOp::Lt | CmpOp::Le, true) => {
                step.is_some() || (is_pointer || !summary.leaves_early)
            }
            (CmpOp::Gt, false) => true,
            (CmpOp::Ge, false) => !is_unsigned || end.as_int() != Some(0),
            (CmpOp::Ne, _) if is_pointer => step.is_some(),
            // An unsigned counter may well wrap around on its way, as the head of a ring buffer does.
            (CmpOp::Ne, _) if is_unsigned => {
                is_unit && if up { &start } else { &end }.as_int().is_some_and(|n| n == 0 || n == 1)
            }
            (CmpOp::Ne, _) => is_unit && !summary.leaves_early,
            _ => false,
        };
        let may_underflow = is_unsigned && shift.subtracts && op != CmpOp::Ne;
        // A narrow counter does wrap, unless it stops within its range.
        let stays_in_range = ty.bits() >= 32 || {
            let (least, greatest) = ty.range();
            let is_inside = |n: i64| {
                (least + 1..greatest).contains(&i128::from(n)) || (n == 0 && op == CmpOp::Gt)
            };
            let is_strict = matches!(op, CmpOp::Lt | CmpOp::Gt);
            let ends_inside = end.as_int().is_some_and(is_inside)
                || (is_strict && side.ty == ty && side.as_var().is_some());
            is_unit && !shape.runs_once && op != CmpOp::Ne && ends_inside
        };
        let is_converted = shift.is_converted && ty.is_signed();
        let may_start_negative = start.as_const().is_none()
            && (is_converted || (ty == Scalar::U64 && up && start.any(&mut is_difference)));
        let has_sign_problem = (shift.is_converted && (!up || !ty.is_signed()))
            || (may_start_negative && shape.runs_once);
        if step == Some(0) || !arrives || may_underflow || !stays_in_range || has_sign_problem {
            return None;
        }

        let mut inclusive = matches!(op, CmpOp::Le | CmpOp::Ge);
        if shape.runs_once {
            let (direction, further) = if up { (1, BinOp::Max) } else { (-1, BinOp::Min) };
            end = add(end, Expr::int(if inclusive { direction } else { 0 }));
            end = build::binary(further, end, add(start.clone(), Expr::int(direction)));
            inclusive = false;
        }
        Some(Range {
            start,
            end,
            inclusive,
            stride,
            needs_sign_test: may_start_negative,
            may_be_huge,
        })
    }
}

fn is_difference(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Binary(BinOp::Sub, ..))
}

/// A `u64`, limited to what an `i64` holds.
fn clamped(count: Expr) -> Expr {
    match &count.kind {
        ExprKind::Cast(narrow) if !narrow.ty.is_signed() && narrow.ty.bits() < 64 => count,
        _ => build::binary(BinOp::Min, count, Expr::constant(i64::MAX as u64)),
    }
}

struct Builder<'a, 'k> {
    tidy: &'a mut Tidy<'k>,
    summary: &'a Summary<'a>,
    known: &'a Known,
    span: Span,
    /// The statements ahead of the loop.
    before: Block,
}

impl Builder<'_, '_> {
    fn build(
        &mut self,
        repeat: &While,
        shape: &Shape,
        exit: Option<Stmt>,
        counter: &Induction,
        mut range: Range,
    ) -> Block {
        let is_pointer = |var: VarId| self.tidy.roles[&var] == Role::Position;
        let pointers =
            self.summary.inductions.iter().filter(|it| it.var != counter.var && is_pointer(it.var));
        let mut followers: Vec<&Induction> = pointers.collect();
        let sign_test = range
            .needs_sign_test
            .then(|| build::compare(CmpOp::Ge, range.start.clone(), Expr::int(0)));

        // A counter that only counts gives way to the number of the iteration.
        let mut reads = exit.iter().count();
        walk_exprs(shape.body, &mut |expr| {
            reads += usize::from(expr.as_var() == Some(counter.var))
        });
        let is_unlimited = range.may_be_huge && range.counts_down();
        let only_counts = reads == counter.steps.len() + exit.iter().count()
            && (is_unlimited || !followers.is_empty());
        let renumbers =
            range.stride.as_const().is_some() && (only_counts || is_pointer(counter.var));
        if renumbers && is_unlimited {
            range.start = convert(clamped(convert(range.start, Scalar::U64)), Scalar::I64);
        }
        let per_unit = |it: &Induction| match range.stride.as_int() {
            _ if renumbers => Some(it.stride()),
            Some(stride) if stride.unsigned_abs() == 1 => {
                Some(multiply(it.stride(), Expr::int(stride)))
            }
            Some(stride) => Some(Linear::of(&it.stride())?.divided(stride)?.to_expr()),
            None => None,
        };
        followers.retain(|it| per_unit(it).is_some());

        let count = self.stable(range.count());
        let (name, ty) = (
            self.tidy.kernel.vars[counter.var].name.clone(),
            self.tidy.kernel.vars[counter.var].ty,
        );
        let home = self.tidy.kernel.vars[counter.var].span;
        let var =
            self.tidy.kernel.new_var(if renumbers { "i" } else { &name }, Scalar::I64, false, home);
        let number = self.tidy.kernel.read(var);
        let mut result = For {
            hints: repeat.hints.clone(),
            ..For::new(repeat.label, var, Expr::int(0), count.clone(), Block::new())
        };
        let mut values = Vec::new();
        if renumbers {
            self.tidy.counters.insert(var, Scalar::I64);
            followers.push(counter);
        } else {
            self.tidy.counters.insert(var, ty);
            (result.start, result.end) =
                (self.stable(range.start.clone()), self.stable(range.end.clone()));
            (result.inclusive, result.step) = (range.inclusive, range.stride.clone());
            values.push((counter, convert(number.clone(), ty)));
        }
        for &follower in &followers {
            let travelled = multiply(
                subtract(number.clone(), result.start.clone()),
                per_unit(follower).expect("it was kept"),
            );
            let initial = self.initial(follower.var);
            let (ty, initial) = (initial.ty, self.stable(convert(initial, Scalar::I64)));
            values.push((follower, convert(add(initial, travelled), ty)));
        }

        let iterations = build::binary(BinOp::Max, count, Expr::int(0));
        for (induction, _) in &values {
            let known =
                self.known.value(induction.var).filter(|known| self.summary.is_invariant(known));
            let initial = known.cloned().unwrap_or(self.tidy.kernel.read(induction.var));
            let (ty, travelled) = (initial.ty, multiply(iterations.clone(), induction.stride()));
            let last = convert(add(convert(initial, Scalar::I64), travelled), ty);
            self.before.push(Stmt::new(StmtKind::Assign(induction.var, last), self.span));
        }
        result.body = self.body(shape, exit, values);

        let mut block = std::mem::take(&mut self.before);
        block.push(Stmt::new(StmtKind::For(Box::new(result)), self.span));
        match sign_test {
            Some(condition) => vec![Stmt::new(
                StmtKind::If { condition, then: block, otherwise: Block::new() },
                self.span,
            )],
            None => block,
        }
    }

    fn initial(&self, var: VarId) -> Expr {
        self.known.value(var).cloned().unwrap_or(self.tidy.kernel.read(var))
    }

    /// The value that `expr` has on entry, in a form that holds throughout the loop.
    fn stable(&mut self, expr: Expr) -> Expr {
        if self.summary.is_invariant(&expr) {
            return expr;
        }
        let var = self.tidy.kernel.new_var("first", expr.ty, true, self.span);
        self.tidy.roles.insert(var, Role::Position);
        self.before.push(Stmt::new(StmtKind::Assign(var, expr), self.span));
        self.tidy.kernel.read(var)
    }

    /// The body without the steps, and with `values` in place of the variables that they moved.
    fn body(
        &self,
        shape: &Shape,
        exit: Option<Stmt>,
        mut values: Vec<(&Induction, Expr)>,
    ) -> Block {
        let (first, last) = if shape.runs_once { (None, exit) } else { (exit, None) };
        let mut body = Block::new();
        first.into_iter().for_each(|exit| self.rewrite(exit, &values, &mut body));
        for (position, stmt) in shape.body.iter().enumerate() {
            let moved = values.iter_mut().find_map(|(induction, value)| {
                induction
                    .steps
                    .iter()
                    .find(|(at, _)| *at == position)
                    .map(|(_, step)| (value, step))
            });
            match moved {
                Some((value, step)) if let Some(step) = step.as_int() => {
                    *value = build::stepped(value.clone(), step)
                }
                Some((value, step)) => *value = add(value.clone(), convert(step.clone(), value.ty)),
                None => self.rewrite(stmt.clone(), &values, &mut body),
            }
        }
        last.into_iter().for_each(|exit| self.rewrite(exit, &values, &mut body));
        body
    }

    fn rewrite(&self, mut stmt: Stmt, values: &[(&Induction, Expr)], block: &mut Block) {
        let value_of = |var| {
            values
                .iter()
                .find(|(induction, _)| induction.var == var)
                .map(|(_, value)| value.clone())
        };
        stmt.for_each_expr_mut(|expr| {
            _ = build::rewrite(expr, &mut |part| value_of(part.as_var()?))
        });
        for inner in stmt.blocks_mut() {
            std::mem::take(inner).into_iter().for_each(|stmt| self.rewrite(stmt, values, inner));
        }
        if self.summary.is_exit(&stmt) {
            let assign = |(induction, value): &(&Induction, Expr)| {
                StmtKind::Assign(induction.var, value.clone())
            };
            block.extend(values.iter().map(|value| Stmt::new(assign(value), stmt.span)));
        }
        block.push(stmt);
    }
}
