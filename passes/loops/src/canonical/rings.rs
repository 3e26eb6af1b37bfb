//! Computes the position in a ring buffer from the loop variable.
//!
//! ```text
//! for i in 0..n {                 if 0 <= p && p < m && 32 <= m {
//!     ring[p] = x[i];                 let start = p;
//!     p += 1;                         for i in 0..n { ring[(i + start) % m] = x[i]; }
//!     if p == m { p = 0; }            p = (n + start) % m;
//! }                               } else { the loop as it was }
//! ```
//!
//! `split` then cuts the loop at each turn of the ring, which leaves no division in it.

use stripmine_analysis::range::Counted;
use stripmine_analysis::{Effects, magnitude};
use stripmine_ir::loops::build::{self, plus};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, Kernel, MAX_EXTENT, Stmt, StmtKind, VarId, Vectorize, edit, walk,
    walk_stmts_mut,
};
use stripmine_ir::{BinOp, CmpOp, Scalar, Span};

use crate::Context;
use crate::classic::split;
use crate::rewriter::{Rewriter, rewrite_loops};

pub fn run(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite_loops(kernel, context, close)
}

/// A position that goes up by one, and back to zero when it reaches the length.
struct Ring<'a> {
    position: VarId,
    length: &'a Expr,
    /// The statements that move it.
    update: std::ops::Range<usize>,
}

fn close(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let original = stmt.as_for().filter(|it| !walk::has_loops(&it.body))?;
    let Ring { position, length, update } =
        (0..original.body.len()).find_map(|at| ring_at(rewriter.kernel, &original.body, at))?;
    let (before, after) = (&original.body[..update.start], &original.body[update.end..]);
    let [early, late] = [before, after].map(|block| Effects::of(rewriter.kernel, block));
    let range = Counted::of(&rewriter.facts, original).filter(|it| it.step == 1)?;
    let applies = (rewriter.is_eager() || rewriter.may_vectorize(original))
        && original.hints == Default::default()
        && !walk::any_stmt(&original.body, &walk::is_jump)
        && !(early.changes_var(position) || late.changes_var(position))
        // Positions on both sides of the update would turn in different iterations.
        && early.vars_read.contains(&position) != late.vars_read.contains(&position)
        && magnitude::reads_only_inputs(rewriter.kernel, length)
        && !(length.can_fail() || range.can_fail() || rewriter.is_border(original))
        && length.as_int().is_none_or(|it| it >= split::SHORTEST_ROW)
        && rewriter.ensure_bounds_cannot_wrap(&range)
        && rewriter.afford(walk::size(&original.body));
    applies.then_some(())?;

    let (kernel, origin) = (&mut *rewriter.kernel, stmt.span);
    let mut block = Vec::new();
    let start = build::declare(kernel, &mut block, "start", false, kernel.read(position));
    let start = kernel.read(start);
    let turned = |index: Expr| {
        let offset = Expr::binary(BinOp::Sub, start.clone(), range.first.clone());
        Expr::binary(BinOp::Rem, Expr::binary(BinOp::Add, index, offset), length.clone()).at(origin)
    };
    let mut body = [before, after].concat();
    let is_late = late.vars_read.contains(&position);
    edit::substitute(&mut body, position, &turned(plus(kernel.read(original.var), is_late.into())));
    let closed = edit::renamed(kernel, build::with_body(original, body));
    let then = vec![
        build::for_stmt(closed, origin),
        build::assign(position, turned(range.end.clone()), origin),
    ];

    let at_most = |a: &Expr, b: &Expr| Expr::compare(CmpOp::Le, a.clone(), b.clone());
    let condition = range
        .runs()
        .and(at_most(&Expr::int(split::SHORTEST_ROW), length))
        .and(at_most(length, &Expr::int(MAX_EXTENT)))
        .and(at_most(&Expr::int(0), &start))
        .and(Expr::compare(CmpOp::Lt, start.clone(), length.clone()))
        .and(at_most(&start, &Expr::int(MAX_EXTENT)));
    let mut plain = original.clone();
    plain.hints.vectorize = Vectorize::Never;
    // The long runs have no update at all, so `explain` must not take it for a scalar part of them.
    walk_stmts_mut(&mut plain.body[update], &mut |stmt| stmt.span = Span::default());
    let otherwise = vec![build::for_stmt(plain, origin)];
    block.push(Stmt::new(StmtKind::If { condition, then, otherwise }, origin));
    let text = format!(
        "`{}` goes round a ring, and is computed from the loop variable",
        kernel.vars[position].name
    );
    rewriter.remark(origin, "induction", text);
    Some(block)
}

/// The ring that `body[at]` moves, as `p = (p + 1) % m`, `p = if p + 1 == m { 0 } else { p + 1 }`,
/// or `p += 1` followed by `if p == m { p = 0; }`.
fn ring_at<'a>(kernel: &Kernel, body: &'a [Stmt], at: usize) -> Option<Ring<'a>> {
    let StmtKind::Assign(position, value) = &body[at].kind else { return None };
    let (position, own) = (*position, kernel.read(*position));
    (own.ty == Scalar::I64).then_some(())?;
    let next = plus(own.clone(), 1);
    let reached_by = |test: &'a Expr, value: &Expr| match &test.kind {
        ExprKind::Compare(CmpOp::Eq | CmpOp::Ge, a, length) if **a == *value => Some(&**length),
        _ => None,
    };
    let (length, statements) = match &value.kind {
        ExprKind::Binary(BinOp::Rem | BinOp::FloorRem, a, length) if **a == next => (&**length, 1),
        ExprKind::Select(parts) if parts[1].as_int() == Some(0) && parts[2] == next => {
            (reached_by(&parts[0], &next)?, 1)
        }
        _ if *value == next => {
            let StmtKind::If { condition, then, otherwise } = &body.get(at + 1)?.kind else {
                return None;
            };
            let length = reached_by(condition, &own)?;
            let ([Stmt { kind: StmtKind::Assign(var, back), .. }], []) =
                (&then[..], &otherwise[..])
            else {
                return None;
            };
            let is_zero = back.as_int() == Some(0)
                || *back == Expr::binary(BinOp::Sub, own.clone(), length.clone());
            (*var == position && is_zero).then_some((length, 2))?
        }
        _ => return None,
    };
    (length.ty == Scalar::I64).then_some(Ring { position, length, update: at..at + statements })
}
