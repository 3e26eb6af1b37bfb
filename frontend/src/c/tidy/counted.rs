//! Recovers `for` loops from `while` loops.
//!
//! The counter is a variable that the condition compares with a bound, and that every iteration
//! moves by the same amount. The pointers that move along with it become formulas of it:
//!
//! ```text
//! while n != 0 { n -= 1; d[d_at] = s[s_at]; d_at += 1; s_at += 2; }
//! for i in 0..n { d[d_at + i] = s[s_at + 2 * i]; }
//! ```
//!
//! Each of these variables gets its final value before the loop, and its current one before each
//! jump out of it. Most of those assignments turn out to be dead.

use stripmine_ir::loops::{
    ArrayId, Block, Expr, ExprKind, For, Stmt, StmtKind, Storage, Var, VarId, While, walk_exprs,
    walk_stmts,
};
use stripmine_ir::{BinOp, CmpOp, Scalar, Span};

use super::inductions::{Induction, Summary};
use super::propagate::Known;
use super::range::{Range, clamped};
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

impl<'a> Shape<'a> {
    fn of(repeat: &'a While, negated: &'a mut Option<Expr>) -> Shape<'a> {
        let exit = |stmt: &Stmt| match &stmt.kind {
            StmtKind::If { condition, then, otherwise } if otherwise.is_empty() => {
                let [Stmt { kind: StmtKind::Break(to), .. }] = then[..] else { return None };
                (to == repeat.label).then(|| build::not(condition.clone()))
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

impl Tidy<'_> {
    /// The statements to put in place of `stmt`, if it is a `while` loop that counts.
    pub(super) fn recover(&mut self, stmt: &Stmt, known: &Known) -> Option<Block> {
        let StmtKind::While(repeat) = &stmt.kind else { return None };
        let mut negated = None;
        let shape = Shape::of(repeat, &mut negated);
        let mut summary = Summary::of(self.kernel, repeat.label, shape.body);
        let mut skips_test = false;
        walk_stmts(shape.body, &mut |inner| {
            skips_test |= matches!(inner.kind, StmtKind::Continue(to) if to == repeat.label);
        });
        if skips_test && shape.runs_once {
            return None;
        }

        // The other tests end the loop early, unless they are bounds on the same counter too.
        let mut found = self.choose_counter(&shape, &summary, known)?;
        if !found.other_tests.is_empty() {
            summary.leaves_early = true;
            found = self.choose_counter(&shape, &summary, known)?;
        }
        for array in found.separate {
            if let Storage::Param { restrict, .. } = &mut self.kernel.arrays[array].storage {
                *restrict = true;
            }
        }
        let exit = found.other_tests.into_iter().reduce(Expr::and).map(|rest| {
            let then = vec![Stmt::new(StmtKind::Break(repeat.label), stmt.span)];
            Stmt::new(
                StmtKind::If { condition: build::not(rest), then, otherwise: Block::new() },
                stmt.span,
            )
        });
        let mut builder =
            Builder { tidy: self, summary: &summary, known, span: stmt.span, before: Block::new() };
        Some(builder.build(repeat, &shape, exit, &summary.inductions[found.counter], found.range))
    }

    fn choose_counter(&self, shape: &Shape, summary: &Summary, known: &Known) -> Option<Choice> {
        let bound = |at: usize, counter: usize| {
            let range = self.range(
                shape.tests[at],
                &summary.inductions[counter],
                shape.runs_once,
                summary,
                known,
            )?;
            // The bound is now evaluated first, and before the body has run.
            let is_premature = (at > 0 || shape.runs_once) && range.end.can_fail();
            summary
                .must_be_separate(self.kernel, &range.end)
                .filter(|_| !is_premature)
                .map(|arrays| (range, arrays))
        };
        let tests = 0..shape.tests.len();
        let mut pairs = tests
            .clone()
            .flat_map(|at| (0..summary.inductions.len()).map(move |counter| (at, counter)));
        let (first, counter, (range, separate)) =
            pairs.find_map(|(at, counter)| Some((at, counter, bound(at, counter)?)))?;

        let mut choice = Choice { counter, range, separate, other_tests: Vec::new() };
        let is_limit =
            |at: usize| !matches!(shape.tests[at].kind, ExprKind::Compare(CmpOp::Ne, ..));
        for at in tests.filter(|&at| at != first) {
            match bound(at, counter).filter(|_| is_limit(first) && is_limit(at)) {
                Some((range, separate)) => {
                    choice.range.intersect(&range);
                    choice.separate.extend(separate);
                }
                None => choice.other_tests.push(shape.tests[at].clone()),
            }
        }
        Some(choice)
    }
}

struct Choice {
    /// An index into the inductions.
    counter: usize,
    range: Range,
    /// The arrays that a bound reads, and that must overlap no other.
    separate: Vec<ArrayId>,
    other_tests: Vec<Expr>,
}

/// How far something that moves by `stride` in each iteration has come when the counter is
/// `number`. Gives `None` if that takes a division.
fn travelled(repeat: &For, number: Expr, stride: Expr) -> Option<Expr> {
    let step = repeat.step.as_int()?;
    let start = repeat.start.clone();
    let distance = if step < 0 { subtract(start, number) } else { subtract(number, start) };
    Some(match step.wrapping_abs() {
        1 => multiply(distance, stride),
        step => multiply(distance, Linear::of(&stride)?.divided(step)?.to_expr()),
    })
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
        let mut reads = 0;
        for stmts in [shape.body, exit.as_slice()] {
            walk_exprs(stmts, &mut |expr| reads += usize::from(expr.as_var() == Some(counter.var)));
        }
        let is_unlimited = range.may_be_huge && range.counts_down();
        let is_natural = range.start.as_int() == Some(0) && range.stride.as_int() == Some(1);
        let only_counts =
            reads == counter.steps.len() && !is_natural && (is_unlimited || !followers.is_empty());
        let renumbers =
            range.stride.as_const().is_some() && (only_counts || is_pointer(counter.var));
        if renumbers && is_unlimited {
            range.start = convert(clamped(convert(range.start, Scalar::U64)), Scalar::I64);
        }
        let count = range.count();
        let count = self.stable(if shape.runs_once {
            build::binary(BinOp::Max, count, Expr::int(1))
        } else {
            count
        });
        if shape.runs_once {
            range.keep_start();
        }

        let Var { name, ty, span: home, .. } = self.tidy.kernel.vars[counter.var].clone();
        let name = if renumbers { self.unused_name(shape.body) } else { &name };
        let var = self.tidy.kernel.new_var(name, Scalar::I64, false, home);
        let number = self.tidy.kernel.read(var);
        self.tidy.counters.insert(var, if renumbers { Scalar::I64 } else { ty });
        let mut result = For::new(repeat.label, var, Expr::int(0), count.clone(), Block::new());
        result.hints = repeat.hints.clone();
        let mut values = Vec::new();
        if renumbers {
            followers.push(counter);
        } else {
            (result.start, result.end) = (self.stable(range.start), self.stable(range.end));
            (result.inclusive, result.step) = (range.inclusive, range.stride);
            values.push((counter, convert(number.clone(), ty)));
        }
        for follower in followers {
            let Some(travelled) = travelled(&result, number.clone(), follower.stride()) else {
                continue;
            };
            let initial = self.known.initial(self.tidy.kernel, follower.var);
            let (ty, initial) = (initial.ty, self.stable(convert(initial, Scalar::I64)));
            values.push((follower, convert(add(initial, travelled), ty)));
        }

        let iterations =
            if shape.runs_once { count } else { build::binary(BinOp::Max, count, Expr::int(0)) };
        for (induction, _) in &values {
            let initial = Some(self.known.initial(self.tidy.kernel, induction.var));
            let initial = initial.filter(|known| self.summary.is_invariant(known));
            let initial = initial.unwrap_or(self.tidy.kernel.read(induction.var));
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

    /// For a counter that C has no name for.
    fn unused_name(&self, body: &[Stmt]) -> &'static str {
        let (kernel, mut taken) = (&*self.tidy.kernel, Vec::new());
        walk_exprs(body, &mut |expr| taken.extend(expr.as_var()));
        walk_stmts(body, &mut |stmt| taken.extend(stmt.declared_var()));
        let is_free = |name: &&str| taken.iter().all(|&var| kernel.vars[var].name != *name);
        ["i", "j", "k"].into_iter().find(is_free).unwrap_or("at")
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
