//! Facts about the mutable variables that serve as subscripts.
//!
//! [`Facts`] knows only values that never change, so each value of such a counter is given an
//! immutable variable as a name, which appears nowhere in the kernel. If an iteration adds between 0
//! and 2 to `k`, then at the top of `for i in 0..n` its value lies in `k0..=k0 + 2 * i`.

use std::borrow::Cow;

use rustc_hash::FxHashSet;
use stripmine_analysis::range::Counted;
use stripmine_analysis::{Affine, Facts, Interval};
use stripmine_ir::loops::{
    Expr, For, Kernel, Stmt, StmtKind, VarId, While, build, edit, walk, walk_stmts,
};
use stripmine_ir::{BinOp, Scalar};

use crate::rewriter::Rewriter;

/// Only so many counters are followed, so that the cost stays linear.
const MAX_COUNTERS: usize = 8;

/// A counter that may move further in one iteration is not followed.
const MAX_ADVANCE: Interval = Interval { least: -(1 << 12), greatest: 1 << 12 };

/// Far beyond any extent, and far from wrapping.
const MODERATE: i64 = 1 << 56;

/// Each counter, with an expression that reads the name of its present value.
#[derive(Clone)]
pub struct Counters(Vec<(VarId, Expr)>);

impl Counters {
    /// Finds the mutable variables on which a checked subscript depends.
    pub fn new(kernel: &Kernel, body: &[Stmt]) -> Counters {
        let mut wanted = FxHashSet::default();
        let want = |wanted: &mut FxHashSet<VarId>, expr: &Expr| {
            expr.walk(&mut |part| wanted.extend(part.as_var().filter(|_| part.ty.is_integer())))
        };
        walk::walk_places(body, &mut |place, _| {
            let checked = place.subscripts.iter().filter(|subscript| !subscript.is_in_bounds());
            checked.for_each(|subscript| want(&mut wanted, &subscript.index));
        });
        let mut declarations = Vec::new();
        walk_stmts(body, &mut |stmt| declarations.extend(stmt.declared_var().zip(Some(stmt))));
        let mut counters = Vec::new();
        for (var, stmt) in declarations.into_iter().rev() {
            if wanted.contains(&var) {
                stmt.for_each_expr(|expr| want(&mut wanted, expr));
                counters.extend(kernel.vars[var].mutable.then(|| (var, kernel.read(var))));
            }
        }
        counters.truncate(MAX_COUNTERS);
        Counters(counters)
    }

    /// `expr` in terms of the present values.
    pub fn current<'a>(&self, expr: &'a Expr) -> Cow<'a, Expr> {
        let read = self.0.iter().filter(|(counter, _)| expr.reads_var(*counter));
        read.fold(Cow::Borrowed(expr), |expr, (counter, name)| {
            Cow::Owned(edit::substituted(&expr, *counter, name))
        })
    }

    /// Tells the facts what holds once control has come out of `stmt`.
    pub fn pass(&mut self, rewriter: &mut Rewriter, stmt: &Stmt) {
        match &stmt.kind {
            StmtKind::Let(var, value) | StmtKind::Assign(var, value) if !self.0.is_empty() => {
                let value = self.current(value).into_owned();
                let position = self.0.iter().position(|(counter, _)| counter == var);
                match (position, &stmt.kind) {
                    (None, StmtKind::Let(..)) => {
                        let binding = Stmt::new(StmtKind::Let(*var, value), stmt.span);
                        return rewriter.facts.pass(rewriter.kernel, &binding);
                    }
                    (Some(at), kind)
                        if matches!(kind, StmtKind::Let(..))
                            || rewriter.facts.is_stable(&value) =>
                    {
                        return self.0[at].1 = name_value(rewriter, value);
                    }
                    _ => {}
                }
            }
            _ => rewriter.facts.pass(rewriter.kernel, stmt),
        }
        let block = std::slice::from_ref(stmt);
        self.rename_assigned(rewriter, block, |facts, counter, old, new| {
            let (moved, times) = match stmt.as_for() {
                Some(for_loop) => {
                    let span = Counted::of(facts, for_loop)?.span(facts);
                    (advance(facts, &for_loop.body, counter)?, facts.proves(&span).then_some(span)?)
                }
                None => (advance(facts, block, counter)?, Affine::constant(1)),
            };
            relate(facts, old, new, moved, &times, &times)
        });
    }

    /// Steps to the top of an iteration. The facts have entered the loop already.
    pub fn enter_for(&mut self, rewriter: &mut Rewriter, for_loop: &For) {
        if !self.0.is_empty() {
            // This gives the `let`s of the body their ranges.
            let mark = rewriter.facts.mark();
            rewriter.facts.walk(rewriter.kernel, &for_loop.body, &mut |_, _| {});
            rewriter.facts.rewind(mark);
        }
        self.rename_assigned(rewriter, &for_loop.body, |facts, counter, old, new| {
            let first = facts.loops().last()?.first.as_ref()?;
            let direction = if for_loop.counts_down() { -1 } else { 1 };
            let earlier = (Affine::var(for_loop.var) - first) * direction;
            let moved = advance(facts, &for_loop.body, counter)?;
            relate(facts, old, new, moved, &earlier, &(earlier.clone() + 1))
        });
    }

    /// Steps to the test of a loop. A counter that moves one way does not fall behind its first
    /// value, provided that the condition stops it before it wraps.
    pub fn enter_while(&mut self, rewriter: &mut Rewriter, while_loop: &While) {
        let before = self.clone();
        self.rename_assigned(rewriter, &while_loop.body, |_, _, _, _| None);
        let condition = self.current(&while_loop.condition);
        let facts = &mut rewriter.facts;
        for ((counter, old), (_, new)) in before.0.iter().zip(&self.0).filter(|(a, b)| a != b) {
            let Some(moved) = advance(facts, &while_loop.body, *counter) else { continue };
            let (direction, furthest) = match (moved.least, moved.greatest) {
                (0, furthest) => (1, furthest),
                (furthest, 0) => (-1, furthest),
                _ => continue,
            };
            let (first, value) = (facts.exact(old), facts.exact(new));
            let gain = (value.clone() - &first) * direction;
            let mark = facts.assume(&condition, true);
            let stops = fits(facts, &(value.clone() + furthest as i64), new);
            facts.rewind(mark);
            // By induction: while the counter is moderate, a test such as `i + 2 < n` does not wrap, and so
            // keeps it moderate.
            let moderate = Interval::new(-MODERATE, MODERATE);
            let stays =
                !stops && new.ty == Scalar::I64 && facts.proves_within(&first, moderate) && {
                    let mark = facts.mark();
                    facts.assume_not_negative(value.clone() + MODERATE);
                    facts.assume_not_negative(-value.clone() + MODERATE);
                    facts.assume(&condition, true);
                    let stays = facts.proves_within(&(value.clone() + furthest as i64), moderate);
                    facts.rewind(mark);
                    stays
                };
            if stays {
                facts.assume_not_negative(value.clone() + MODERATE);
                facts.assume_not_negative(-value + MODERATE);
            }
            if stops || stays {
                facts.assume_not_negative(gain);
            }
        }
    }

    /// Names the new value of each counter that `block` assigns, and lets `learn` bound it.
    fn rename_assigned(
        &mut self,
        rewriter: &mut Rewriter,
        block: &[Stmt],
        learn: impl Fn(&mut Facts, VarId, &Expr, &Expr) -> Option<()>,
    ) {
        for (counter, name) in self.0.iter_mut().filter(|(counter, _)| assigns(block, *counter)) {
            let new = name_value(rewriter, rewriter.kernel.read(*counter));
            learn(&mut rewriter.facts, *counter, name, &new);
            *name = new;
        }
    }
}

fn name_value(rewriter: &mut Rewriter, value: Expr) -> Expr {
    let mut binding = Vec::new();
    let name = build::declare(rewriter.kernel, &mut binding, "value", false, value);
    rewriter.facts.pass(rewriter.kernel, &binding[0]);
    rewriter.kernel.read(name)
}

fn assigns(block: &[Stmt], counter: VarId) -> bool {
    walk::any_stmt(block, &|stmt| walk::assigns(stmt, counter))
}

/// Whether `form` is a value of the type of `like`, and one that an `i64` holds too.
fn fits(facts: &Facts, form: &Affine, like: &Expr) -> bool {
    let range = Interval::of(like.ty).intersect(Interval::new(i64::MIN, i64::MAX));
    facts.proves_within(form, range)
}

/// Learns that `new` is `old` after at most `times` moves, if `horizon` moves cannot wrap.
fn relate(
    facts: &mut Facts,
    old: &Expr,
    new: &Expr,
    moved: Interval,
    times: &Affine,
    horizon: &Affine,
) -> Option<()> {
    let (start, value) = (facts.exact(old), facts.exact(new));
    let after = |times, each: i128| start.clone().checked_add_scaled(times, each as i64);
    for each in [moved.least, moved.greatest] {
        fits(facts, &after(horizon, each)?, old).then_some(())?;
    }
    facts.assume_not_negative(value.clone() - &after(times, moved.least)?);
    facts.assume_not_negative(after(times, moved.greatest)? - &value);
    Some(())
}

/// How far `counter` can have moved at any point of `block`.
fn advance(facts: &Facts, block: &[Stmt], counter: VarId) -> Option<Interval> {
    let still = Interval::point(0);
    block.iter().try_fold(still, |sum, stmt| {
        let moved = match &stmt.kind {
            StmtKind::Assign(var, value) if *var == counter => {
                let (op, amount) = walk::as_increment(counter, value)?;
                facts.range(amount).times(Interval::point(if op == BinOp::Add { 1 } else { -1 }))
            }
            _ if stmt.is_loop() && assigns(std::slice::from_ref(stmt), counter) => {
                let for_loop = stmt.as_for()?;
                let trips = Counted::of(facts, for_loop)?.constant_trips(facts)?;
                advance(facts, &for_loop.body, counter)?.times(Interval::point(trips))
            }
            _ if stmt.is_loop() => still,
            _ => stmt
                .blocks()
                .try_fold(still, |all, inner| Some(all.hull(advance(facts, inner, counter)?)))?,
        };
        Some(sum.plus(moved.hull(still))).filter(|sum| sum.is_within(MAX_ADVANCE))
    })
}
