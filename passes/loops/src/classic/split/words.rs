//! Cuts a loop that updates `bits[i / 8]` into one short loop for each word of the bitmap.
//!
//! ```text
//! for i in 0..n {                              for word in 0..n / 8 {
//!     bits[i / 8] |= c(i) << (i % 8);              for bit in 0..8 { bits[word] |= c(8 * word + bit) << bit; }
//! }                                            }   // and the same for the last, partial word
//! ```
//!
//! The word can then be kept in a variable, and take its bits from a mask.

use stripmine_analysis::range::Counted;
use stripmine_analysis::{Affine, Effects, Facts};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, For, Kernel, Stmt, StmtKind, VarId, build, edit, walk, walk_exprs_mut,
};
use stripmine_ir::{BinOp, CmpOp, Scalar, Span};

use crate::canonical::simplify::Division;
use crate::rewriter::Rewriter;

/// The last word of a shorter length is not worth vector code of its own.
const LONG_WORD: i64 = 32;

pub fn split(rewriter: &mut Rewriter, for_loop: &For, origin: Span) -> Option<Block> {
    let range = Counted::of(&rewriter.facts, for_loop).filter(|range| range.step == 1)?;
    let length = rewriter.within(for_loop, |rewriter| word_length(rewriter, for_loop))?;
    let first = range.first.as_int().filter(|first| *first >= 0 && first % length == 0)?;
    let is_inner = !walk::has_loops(&for_loop.body) && !rewriter.is_border(for_loop);
    (is_inner && !range.can_fail() && rewriter.ensure_bounds_cannot_wrap(&range)).then_some(())?;
    rewriter.afford(walk::size(&for_loop.body)).then_some(())?;

    let (kernel, facts) = (&mut *rewriter.kernel, &mut rewriter.facts);
    let outside = facts.enter_loop(for_loop);
    let [word, bit] = ["word", "bit"].map(|name| kernel.new_var(name, Scalar::I64, false, origin));
    let mut body = for_loop.body.clone();
    let exit = edit::redirect_breaks(kernel, &mut body, for_loop.label);
    walk_exprs_mut(&mut body, &mut |expr| {
        if let Some(it) = division(facts, expr, for_loop).filter(|it| it.divisor == Some(length)) {
            *expr = kernel
                .read(if it.gives_remainder { bit } else { word })
                .cast(expr.ty)
                .at(expr.span);
        }
    });
    facts.rewind(outside);
    let has_continue = Effects::of(kernel, &body).continues.contains(&for_loop.label);
    let [mut opening, mut closing] = [Vec::new(), Vec::new()];
    if !has_continue {
        opening = take_arm(kernel, &mut body, 0, (bit, 0));
        let last = body.len().saturating_sub(1);
        closing = take_arm(kernel, &mut body, last, (bit, length - 1));
    }
    let start = Affine::var(word) * length;
    for (arm, at) in [(&mut opening, 0), (&mut closing, length - 1)] {
        edit::substitute(arm, for_loop.var, &(start.clone() + at).to_expr());
    }
    let index = (start.clone() + &Affine::var(bit)).to_expr();
    body.insert(0, Stmt::new(StmtKind::Let(for_loop.var, index), origin));
    let mut whole = For::new(for_loop.label, bit, Expr::int(0), Expr::int(length), body);
    whole.hints = for_loop.hints.clone();
    let left = Expr::binary(BinOp::Sub, range.end.clone(), start.to_expr());
    let is_begun = Expr::compare(CmpOp::Gt, left.clone(), Expr::int(0));
    let mut partial = For { end: left, ..whole.clone() };
    if length < LONG_WORD {
        partial.hints.keep_small();
    }

    let first = Expr::int(first / length);
    let end = Expr::binary(BinOp::Div, range.end, Expr::int(length));
    let last = Stmt::new(
        StmtKind::Let(word, Expr::binary(BinOp::Max, end.clone(), first.clone())),
        origin,
    );
    let rest = kernel.duplicate(&[
        last,
        build::if_then(is_begun, opening.clone(), origin),
        build::for_stmt(partial, origin),
    ]);
    let words = For::new(
        kernel.new_label(),
        word,
        first,
        end,
        [opening, vec![build::for_stmt(whole, origin)], closing].concat(),
    );
    let text = format!("cut into runs of {length} iterations, one for each word of the bitmap");
    rewriter.remark(origin, "split", text);
    Some(build::labelled(exit, [vec![build::for_stmt(words, origin)], rest].concat(), origin))
}

/// Removes the statement `at` this place if it is `if bit == value { … }`, and returns its arm.
fn take_arm(kernel: &Kernel, body: &mut Block, at: usize, (bit, value): (VarId, i64)) -> Block {
    let Some(StmtKind::If { condition, then, otherwise }) = body.get(at).map(|stmt| &stmt.kind)
    else {
        return Vec::new();
    };
    let ExprKind::Compare(CmpOp::Eq, a, b) = &condition.kind else { return Vec::new() };
    let is_test = walk::uncast(a).as_var() == Some(bit) && b.as_int() == Some(value);
    let (arm, declared) =
        (Effects::of(kernel, then), Effects::of(kernel, &body[..at]).vars_declared);
    let stands_alone = arm.vars_read.is_disjoint(&declared)
        && arm.vars_assigned.is_disjoint(&declared)
        && !walk::any_stmt(body, &|stmt| matches!(stmt.kind, StmtKind::Alloc { .. }));
    if !(is_test && stands_alone && otherwise.is_empty()) {
        return Vec::new();
    }
    let mut arm = then.clone();
    edit::substitute(&mut arm, bit, &Expr::int(value));
    body.remove(at);
    arm
}

/// The width of the integers that the loop stores at its variable divided by that width.
fn word_length(rewriter: &Rewriter, for_loop: &For) -> Option<i64> {
    let mut found = None;
    walk::walk_places(&for_loop.body, &mut |place, stores| {
        for index in place.indices().filter(|_| stores) {
            let Some(division) = division(&rewriter.facts, walk::uncast(index), for_loop) else {
                continue;
            };
            let bits = rewriter.kernel.layout(place).element.as_scalar().map(|ty| 8 * ty.bytes());
            let is_word = !division.gives_remainder && division.divisor == bits.map(i64::from);
            found = found.or(division.divisor.filter(|_| is_word));
        }
    });
    found
}

/// A quotient or a remainder of the loop variable.
fn division(facts: &Facts, expr: &Expr, for_loop: &For) -> Option<Division> {
    let ExprKind::Binary(op, a, b) = &expr.kind else { return None };
    let division = Division::of(*op, b).filter(|_| a.ty.is_integer() && !a.reads_memory())?;
    (facts.exact(a) == Affine::var(for_loop.var) && !a.can_fail()).then_some(division)
}
