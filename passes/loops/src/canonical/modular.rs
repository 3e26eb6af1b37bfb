//! Takes the remainder of a modular sum once in a while, rather than after every term.
//!
//! ```text
//! for i in 0..n {                      for strip in 0..n step 2048 {
//!     a = (a + x[i]) % 65521;              for i in strip..min(strip + 2048, n) { a += x[i]; b += a; }
//!     b = (b + a) % 65521;                 a %= 65521;
//! }                                        b %= 65521;
//!                                      }
//! ```
//!
//! The strips are as long as they can be without a sum wrapping.

use rustc_hash::FxHashMap;
use stripmine_analysis::range::Counted;
use stripmine_analysis::{Effects, Facts};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, For, Kernel, Stmt, StmtKind, VarId, Vectorize, build, edit, walk,
    walk_stmts, walk_stmts_mut,
};
use stripmine_ir::{BinOp, CmpOp, Scalar, Value};

use super::simplify::Division;
use crate::Context;
use crate::rewriter::{Rewriter, rewrite_loops};

const LONGEST_STRIP: i64 = 1 << 16;
const SHORTEST_STRIP: i64 = 256;

/// `var = (var + term) % modulus`
struct Sum<'a> {
    var: VarId,
    term: &'a Expr,
    modulus: i64,
}

impl Sum<'_> {
    fn of(stmt: &Stmt) -> Option<Sum<'_>> {
        let StmtKind::Assign(var, value) = &stmt.kind else { return None };
        let ExprKind::Binary(op, sum, divisor) = &value.kind else { return None };
        let modulus = Division::of(*op, divisor).filter(|it| it.gives_remainder)?.divisor?;
        let (BinOp::Add, term) = walk::as_increment(*var, sum)? else { return None };
        Some(Sum { var: *var, term, modulus })
    }
}

pub fn run(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite_loops(kernel, context, defer_remainders)
}

fn defer_remainders(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let original = stmt.as_for().filter(|it| it.hints.vectorize != Vectorize::Never)?;
    let mut sums = Vec::new();
    walk_stmts(&original.body, &mut |stmt| sums.extend(Sum::of(stmt)));
    let modulus = sums.first()?.modulus;
    let range = Counted::of(&rewriter.facts, original).filter(|range| range.step == 1)?;
    let effects = Effects::of(rewriter.kernel, &original.body);
    let is_plain = !effects.has_loops
        && !effects.exits()
        && !range.can_fail()
        && !rewriter.is_border(original);
    (is_plain && are_private(&sums, &original.body)).then_some(())?;
    sums.iter().all(|sum| sum.modulus == modulus).then_some(())?;
    let lengths = (SHORTEST_STRIP.ilog2()..=LONGEST_STRIP.ilog2()).rev().map(|power| 1 << power);
    let mut shapes = [Scalar::U32, Scalar::U64]
        .into_iter()
        .flat_map(|ty| lengths.clone().map(move |it| (ty, it)));
    let (wide, length) = rewriter.within(original, |rewriter| {
        let lets = original.body.iter().filter(|stmt| stmt.declared_var().is_some());
        lets.for_each(|stmt| rewriter.facts.pass(rewriter.kernel, stmt));
        // Below the greatest value, so that the modulus fits too.
        shapes.find(|&(ty, length)| {
            greatest(&rewriter.facts, &sums, length).is_some_and(|it| it < ty.range().1)
        })
    })?;
    let nodes = walk::size(&original.body);
    (rewriter.ensure_bounds_cannot_wrap(&range) && rewriter.afford(nodes)).then_some(())?;

    let (kernel, origin) = (&mut *rewriter.kernel, stmt.span);
    let (mut strip, mut reductions, mut reduced) = (Vec::new(), Vec::new(), Vec::new());
    let mut totals = FxHashMap::default();
    for sum in &sums {
        let (own, name) = (kernel.read(sum.var), kernel.vars[sum.var].name.clone());
        let total = build::declare(kernel, &mut strip, &name, true, own.clone().cast(wide));
        totals.insert(sum.var, total);
        let divisor = Expr::constant(Value::integer(wide, modulus.into()));
        let remainder = Expr::binary(BinOp::Rem, kernel.read(total), divisor);
        reductions.push(build::assign(sum.var, remainder.cast(own.ty), origin));
        reduced.push(Expr::compare(
            CmpOp::Lt,
            own.cast(Scalar::U64),
            Expr::constant(modulus as u64),
        ));
    }
    let mut inner = edit::renamed(kernel, original.clone());
    walk_stmts_mut(&mut inner.body, &mut |stmt| {
        let Some(Sum { var, term, .. }) = Sum::of(stmt) else { return };
        let term = match term.as_var().and_then(|other| totals.get(&other)) {
            Some(&total) => kernel.read(total),
            None => term.clone().cast(wide),
        };
        let sum = Expr::binary(BinOp::Add, kernel.read(totals[&var]), term);
        stmt.kind = StmtKind::Assign(totals[&var], sum);
    });
    let start = kernel.new_var("strip", Scalar::I64, false, origin);
    inner.start = kernel.read(start);
    inner.end =
        Expr::binary(BinOp::Min, build::plus(kernel.read(start), length), range.end.clone());
    strip.push(build::for_stmt(inner, origin));
    strip.extend(reductions);
    let mut strips = For::new(kernel.new_label(), start, range.first, range.end, strip);
    strips.step = Expr::int(length);

    // A sum that starts out of range may wrap, or be negative.
    let mut as_written = original.clone();
    as_written.hints.vectorize = Vectorize::Never;
    let condition = reduced.into_iter().reduce(Expr::and)?;
    let [then, otherwise] = [strips, as_written].map(|it| vec![build::for_stmt(it, origin)]);
    let text = format!("the remainders by {modulus} are taken once in {length} iterations");
    rewriter.remark(origin, "induction", text);
    Some(vec![Stmt::new(StmtKind::If { condition, then, otherwise }, origin)])
}

/// Whether each sum has one update, and is read only there and as the term of a later sum.
fn are_private(sums: &[Sum], body: &[Stmt]) -> bool {
    sums.iter().enumerate().all(|(at, sum)| {
        let later = sums[at + 1..].iter().filter(|later| later.term.as_var() == Some(sum.var));
        walk::uses_of(body, sum.var) == (1 + later.count(), 1)
    })
}

/// A bound on the sums after `length` iterations without a remainder, if the source never wraps.
fn greatest(facts: &Facts, sums: &[Sum], length: i64) -> Option<i128> {
    let mut bounds: FxHashMap<VarId, i128> = FxHashMap::default();
    for sum in sums {
        let top = i128::from(sum.modulus - 1);
        let (as_written, deferred) = match sum.term.as_var().and_then(|var| bounds.get(&var)) {
            Some(&bound) => (top, bound),
            None => {
                let range = Some(facts.range(sum.term)).filter(|range| range.least >= 0)?;
                (range.greatest, range.greatest)
            }
        };
        (top + as_written <= sum.term.ty.range().1).then_some(())?;
        bounds.insert(sum.var, deferred.checked_mul(length.into())?.checked_add(top)?);
    }
    bounds.into_values().max()
}
