//! Cuts a flat loop into rows of `w` iterations, in which `i / w` stands still and `i % w` counts.

use stripmine_ir::loops::{Block, Expr, ExprKind, For, print, walk_exprs, walk_exprs_mut};
use stripmine_ir::{BinOp, CmpOp, Scalar, Span};

use crate::transform::counted::Counted;
use crate::transform::rewriter::Rewriter;
use crate::transform::{edit, moderate, simplify};

/// Shorter constant rows cost more than the division by a constant that they save.
const MIN_LENGTH: i64 = 32;

pub fn split(rewriter: &mut Rewriter, for_loop: &For, origin: Span) -> Option<Block> {
    let range = Counted::of(&rewriter.facts, for_loop).filter(|range| range.step == 1)?;
    let mut lengths = Vec::new();
    walk_exprs(&for_loop.body, &mut |expr| {
        let is_suitable = |length: &&Expr| match length.as_int() {
            Some(length) => length >= MIN_LENGTH,
            None => moderate::reads_only_inputs(rewriter.kernel, length) && !length.can_fail(),
        };
        lengths.extend(divisor(expr, for_loop).filter(is_suitable));
    });
    let length = *lengths.first().filter(|first| lengths.iter().all(|each| each == *first))?;
    let is_natural = rewriter.facts.range(&range.first).least >= 0;
    (is_natural && !edit::has_loops(&for_loop.body) && !rewriter.is_border(for_loop))
        .then_some(())?;
    let positive = Expr::compare(CmpOp::Ge, length.clone(), Expr::int(1));
    let decided = rewriter.facts.decide(&positive);
    (decided != Some(false) && rewriter.ensure_moderate_bounds(&range)).then_some(())?;
    rewriter.ensure_moderate(&rewriter.facts.exact(length)).then_some(())?;
    if decided.is_none() {
        rewriter.assume(positive);
    }

    let kernel = &mut *rewriter.kernel;
    let (index, base) =
        (kernel.read(for_loop.var), kernel.new_var("row", Scalar::I64, false, origin));
    let mut inner = for_loop.clone();
    let exit = edit::redirect_breaks(kernel, &mut inner.body, for_loop.label);
    walk_exprs_mut(&mut inner.body, &mut |expr| {
        if divisor(expr, for_loop) == Some(length) {
            let (op, a, b) = match expr.kind {
                ExprKind::Binary(BinOp::Rem | BinOp::FloorRem, ..) => {
                    (BinOp::Sub, index.clone(), kernel.read(base))
                }
                _ => (BinOp::Div, kernel.read(base), length.clone()),
            };
            *expr = Expr::binary(op, a, b).at(expr.span);
        }
    });
    let row_end = Expr::binary(BinOp::Add, kernel.read(base), length.clone());
    inner.start = Expr::binary(BinOp::Max, kernel.read(base), range.first.clone());
    inner.end = Expr::binary(BinOp::Min, row_end, range.end.clone());
    let overhang = Expr::binary(BinOp::Rem, range.first.clone(), length.clone());
    let first_row = match range.first.as_int() {
        Some(0) => range.first,
        _ => Expr::binary(BinOp::Sub, range.first, overhang),
    };
    let mut rows = For::new(
        kernel.new_label(),
        base,
        first_row,
        range.end,
        vec![edit::for_stmt(inner, origin)],
    );
    rows.step = length.clone();
    let text = format!(
        "cut into rows of `{}` iterations, which need no division",
        print::expr(kernel, length)
    );
    rewriter.remark(origin, "split", text);
    // A test such as `i % w == 0` now marks a border of each row.
    let mut rows = edit::for_stmt(rows, origin);
    rewriter.descend(&mut rows, |rewriter, row| {
        simplify::block(rewriter, row);
        rewriter.outside_in(row, super::split);
    });
    Some(edit::labelled(exit, vec![rows], origin))
}

/// The `w` of `i / w` or `i % w`.
fn divisor<'a>(expr: &'a Expr, for_loop: &For) -> Option<&'a Expr> {
    let ExprKind::Binary(op, a, b) = &expr.kind else { return None };
    (op.divides_integers(expr.ty) && a.as_var() == Some(for_loop.var)).then_some(b)
}
