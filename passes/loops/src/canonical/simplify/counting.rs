//! Turns a `while` loop whose number of iterations has a bound into a `for` loop.
//!
//! ```text
//! while i < n && x[i] != 0 {        let first = i;
//!     y[i] = x[i];                  i = max(first, n);
//!     i += 1;                       for t in first..n {
//! }                                     if x[t] == 0 { i = t; break; }
//!                                       y[t] = x[t];
//!                                   }
//! ```
//!
//! The `for` loop runs the iterations in which the exit tests are known to pass, without those tests.
//! The one in which a test fails follows it as an epilogue, as far as it gets. What the count takes for
//! granted, such as that a counter does not wrap, is proven, or else tested at run time with the
//! `while` loop as the fallback.

use stripmine_analysis::values::{Evaluation, Iteration, ValueId};
use stripmine_analysis::{Effects, ExitTest, ScalarEvolution, magnitude, range};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, For, Kernel, Stmt, StmtKind, VarId, While, build, edit, walk,
};
use stripmine_ir::{CmpOp, Scalar, Span, Value};

use super::trips::{Known, Preheader, Range, TripCounter};
use crate::canonical::induction;
use crate::canonical::tighten::exit_test;
use crate::rewriter::Rewriter;

/// The most nodes that are repeated for the last iteration.
const MAX_EPILOGUE_NODES: usize = 400;

/// The statements to put in place of the loop.
pub fn as_for(
    rewriter: &mut Rewriter,
    known: &Known,
    source: &While,
    origin: Span,
) -> Option<Block> {
    let (rotated, flags) = rotate_flags(rewriter.kernel, source, origin);
    let mark = rewriter.facts.mark();
    let counted = count(rewriter, known, &rotated, source.hints.is_fallback);
    rewriter.facts.rewind(mark);
    let (Preheader { lets: mut block, conditions, .. }, mut counted) = counted?;

    let kernel = &mut *rewriter.kernel;
    let effects = Effects::of(kernel, &source.body);
    if source.condition.as_const() == Some(true.into()) && !effects.breaks.contains(&source.label) {
        // Control never gets here, but the rules of the language cannot tell any longer.
        let zeros = kernel.results.iter().map(|&ty| Expr::constant(Value::zero(ty)));
        let never = Stmt::new(StmtKind::Return(zeros.collect()), origin);
        counted.extend((!kernel.results.is_empty()).then_some(never));
    }
    let is_early = |test: &Expr| magnitude::reads_only_inputs(kernel, test);
    let (early, late): (Vec<Expr>, Vec<Expr>) = conditions.into_iter().partition(is_early);
    let hoisted = Effects::of(kernel, &block).arrays_read;
    hoisted.into_iter().try_for_each(|array| rewriter.ensure_unwritten(array, &effects))?;
    early.into_iter().for_each(|condition| rewriter.assume(condition));
    match late.into_iter().reduce(Expr::and) {
        Some(condition) => {
            let plain = Stmt::new(StmtKind::While(Box::new(source.clone())), origin);
            block.push(build::versioned(rewriter.kernel, condition, counted, &[plain]));
        }
        None => block.extend(counted),
    }
    Some(match flags {
        Some(flags) => vec![build::if_then(flags, block, origin)],
        None => block,
    })
}

/// The same loop as `while true`, with its tests as exits in the body, and what must hold to enter it.
///
/// A flag is set in order to end the loop. Testing it at the bottom rather than at the top shows what
/// the other variables do while the loop goes on.
fn rotate_flags(kernel: &mut Kernel, source: &While, origin: Span) -> (Stmt, Option<Expr>) {
    let as_stmt = |repeat: While| Stmt::new(StmtKind::While(Box::new(repeat)), origin);
    let mut tests = walk::conjuncts(&source.condition);
    let assigned = walk::assigned_vars(&source.body);
    let mut inductions = None;
    // A test may move ahead of others only if none of those can fail.
    let movable = tests.iter().take_while(|test| !test.can_fail()).count();
    let flags = tests.extract_if(..movable, |test| {
        flag_in(test).filter(|var| assigned.contains(var)).is_some_and(|var| {
            let find = || ScalarEvolution::of(kernel, &as_stmt(source.clone())).inductions;
            !inductions.get_or_insert_with(find).contains_key(&var)
        })
    });
    let flags = flags.reduce(Expr::and);

    let exit_unless = |condition: Expr| {
        let leave = Stmt::new(StmtKind::Break(source.label), origin);
        build::if_then(build::not(condition), vec![leave], origin)
    };
    let mut body = source.body.clone();
    if let Some(flags) = &flags {
        body = edit::single_iteration(kernel, body, source.label, origin);
        body.push(exit_unless(flags.clone()));
    }
    body.splice(..0, tests.into_iter().reduce(Expr::and).map(exit_unless));
    (as_stmt(While { condition: Expr::constant(true), body, ..source.clone() }), flags)
}

/// The variable of a test such as `!done` or `found == 0`.
fn flag_in(test: &Expr) -> Option<VarId> {
    match &test.kind {
        ExprKind::Unary(_, inner) | ExprKind::Cast(inner) => flag_in(inner),
        ExprKind::Compare(CmpOp::Eq | CmpOp::Ne, a, b) => b.as_const().and_then(|_| flag_in(a)),
        _ => test.as_var(),
    }
}

/// The `for` loop for the endless loop `stmt`, with what goes before it.
fn count(
    rewriter: &mut Rewriter,
    known: &Known,
    stmt: &Stmt,
    is_fallback: bool,
) -> Option<(Preheader, Block)> {
    let StmtKind::While(source) = &stmt.kind else { return None };
    let evolution = &mut ScalarEvolution::of(rewriter.kernel, stmt);
    let may_test = rewriter.context.speculates() && !is_fallback;
    let mut counter =
        TripCounter { rewriter, known, evolution, preheader: Preheader::default(), may_test };
    let (tests, limits) = counter.limits();
    let exits = CountedExits::new(&mut counter.evolution.iteration, source, tests);
    let Range { first, end, step, counter: induction } = counter.range(&limits, exits.are_last)?;
    let TripCounter { rewriter: Rewriter { kernel, facts, .. }, preheader, evolution, .. } =
        counter;
    let epilogue = exits.epilogue(&evolution.iteration);
    (walk::size(&epilogue) <= MAX_EPILOGUE_NODES).then_some(())?;

    let named = induction.map(|var| kernel.vars[var].clone());
    let (name, span) = named.as_ref().map_or(("trip", stmt.span), |it| (&it.name, it.span));
    let var = kernel.new_var(name, Scalar::I64, false, span);
    let mut for_loop =
        For::new(source.label, var, first, end, exits.with_outcome(&source.body, true));
    (for_loop.step, for_loop.hints) = (step, source.hints.clone());
    let mut block = Vec::new();
    if let Some(induction) = induction {
        let ty = kernel.vars[induction].ty;
        block.push(build::assign(induction, range::stop(facts, &for_loop).cast(ty), stmt.span));
        let own = kernel.read(var).cast(ty);
        induction::privatize(kernel, &mut for_loop, induction, own, stmt.span);
    }
    block.push(build::for_stmt(for_loop, stmt.span));
    if !epilogue.is_empty() {
        // No `continue` in it is taken, since a test fails first.
        let epilogue = edit::single_iteration(kernel, epilogue, source.label, stmt.span);
        block.extend(kernel.duplicate(&epilogue));
        let end = edit::redirect_breaks(kernel, &mut block, source.label);
        block = build::labelled(end, block, stmt.span);
    }
    Some((preheader, block))
}

/// The exit tests that the count stands in for, and where the body makes them.
struct CountedExits<'a> {
    source: &'a While,
    tests: Vec<ExitTest>,
    /// Each comparison, with its value when the test passes.
    comparisons: Vec<(&'a Expr, bool)>,
    /// The operations that can fail and that the count has taken over.
    hoisted: Vec<ValueId>,
    /// Whether only an exit at the end of the body makes them, as in C's `do`. The iteration in which
    /// one fails is then just like the others.
    are_last: bool,
}

impl<'a> CountedExits<'a> {
    fn new(iteration: &mut Iteration<'a>, source: &'a While, tests: Vec<ExitTest>) -> Self {
        let Iteration { values, evaluations, .. } = iteration;
        let hoisted = Vec::from_iter(tests.iter().flat_map(|test| values.parts(test.condition)));
        let fails_within = |whole: &Expr| {
            let is_open =
                |it: &&Evaluation| it.expr.may_fail_itself() && !hoisted.contains(&it.value);
            whole.can_fail() && evaluations.iter().filter(is_open).any(|it| whole.contains(it.expr))
        };
        let (mut comparisons, mut missing) = (Vec::new(), Vec::from_iter(&tests));
        for &Evaluation { expr, value, reach } in evaluations.iter().filter(|_| !tests.is_empty()) {
            let ExprKind::Compare(_, side, _) = &expr.kind else { continue };
            if side.ty.is_integer() && !fails_within(expr) {
                let mut there = values.premise(reach);
                let value = values.given_in_operands(value, &mut there);
                let either = [value, values.not(value)];
                let test = tests.iter().find(|test| either.contains(&test.condition));
                comparisons.extend(test.map(|test| (expr, test.condition == value)));
                missing.retain(|test| !either.contains(&test.condition));
            }
        }
        let as_written = tests.iter().flat_map(|test| [test.conjunct, values.not(test.conjunct)]);
        let as_written = Vec::from_iter(as_written);
        let last = source.body.last().and_then(|last| exit_test(last, source.label));
        let are_last = last.is_some_and(|last| {
            let compares = |it: &&Evaluation| matches!(it.expr.kind, ExprKind::Compare(..));
            let mut elsewhere =
                evaluations.iter().filter(compares).filter(|it| !last.contains(it.expr));
            comparisons.iter().all(|(expr, _)| last.contains(expr))
                && !elsewhere.any(|it| as_written.contains(&it.value))
                && !fails_within(last)
        });
        let are_last = are_last && missing.is_empty() && !tests.is_empty() && source.body.len() > 1;
        CountedExits { source, tests, comparisons, hoisted, are_last }
    }

    /// What the iteration in which a test fails does before it leaves.
    fn epilogue(&self, iteration: &Iteration) -> Block {
        if self.are_last || self.tests.is_empty() {
            return Block::new();
        }
        let has_passed = |reach: ValueId| {
            let passed = iteration.values.conjuncts(reach);
            self.tests.iter().all(|test| passed.contains(&test.condition))
        };
        let (body, label) = (&self.source.body, self.source.label);
        let end = iteration.reaches.iter().position(|&reach| has_passed(reach));
        let part = &body[..end.unwrap_or(body.len())];

        // Mostly it only tests and leaves.
        let only_leaves = |stmt: &Stmt| match &stmt.kind {
            StmtKind::Let(_, value) => !value.can_fail(),
            _ => exit_test(stmt, label).is_some_and(|condition| {
                iteration.evaluations.iter().filter(|it| condition.contains(it.expr)).all(|it| {
                    !it.expr.may_fail_itself()
                        || has_passed(it.reach)
                        || self.hoisted.contains(&it.value)
                })
            }),
        };
        match self.tests.len() {
            _ if part.iter().all(only_leaves) => Block::new(),
            1 => self.with_outcome(part, false),
            _ => part.to_vec(),
        }
    }

    /// A copy of `part` of the body, in which the tests all pass or all fail.
    fn with_outcome(&self, part: &[Stmt], passes: bool) -> Block {
        // A step that became a constant might count down, where it has to fail.
        let mut in_steps: Vec<&Expr> = Vec::new();
        walk::walk_stmts(part, &mut |stmt| {
            stmt.as_for().into_iter().for_each(|it| it.step.walk(&mut |expr| in_steps.push(expr)))
        });
        edit::copy_with(part, |expr| {
            let found = self.comparisons.iter().find(|(own, _)| std::ptr::eq(*own, expr));
            let found = found.filter(|_| !in_steps.iter().any(|&it| std::ptr::eq(it, expr)));
            found.map(|&(_, when_passing)| Expr::constant(when_passing == passes))
        })
    }
}
