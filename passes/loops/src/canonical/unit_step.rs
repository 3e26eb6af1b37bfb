//! Makes an innermost loop whose step is known only at run time count in ones.
//!
//! ```text
//! for i in 0..n step s {          for trip in 0..(n - 1 + s) / s {
//!     y[i] += x[i];                   y[trip * s] += x[trip * s];
//! }                               }
//! ```
//!
//! The fast version assumes that the step is positive, so it is the checked one that reports a bad
//! step. It also assumes that the step and the bounds are small, so that the count cannot wrap.

use stripmine_analysis::magnitude;
use stripmine_ir::loops::{Block, Expr, For, Kernel, Stmt, StmtKind, build, walk};
use stripmine_ir::{BinOp, CmpOp, Scalar};

use crate::Context;
use crate::rewriter::{Rewriter, rewrite_loops};

pub fn run(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite_loops(kernel, context, count_in_ones)
}

fn count_in_ones(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let original = stmt.as_for().filter(|each| each.step.as_const().is_none())?;
    let For { start, end, step, .. } = original;
    let is_positive = Expr::compare(CmpOp::Gt, step.clone(), Expr::int(0));
    let known = rewriter.facts.decide(&is_positive);
    let applies = (rewriter.is_eager() || rewriter.may_vectorize(original))
        && !walk::has_loops(&original.body)
        && magnitude::reads_only_inputs(rewriter.kernel, step)
        && known != Some(false)
        && [start, end, step].into_iter().all(|part| {
            rewriter.facts.is_stable(part)
                && !part.can_fail()
                && rewriter.ensure_cannot_wrap(&rewriter.facts.exact(part))
        });
    applies.then_some(())?;
    if known.is_none() {
        rewriter.assume(is_positive);
    }

    let kernel = &mut *rewriter.kernel;
    let last = build::plus(end.clone(), if original.inclusive { 0 } else { -1 });
    let span = Expr::binary(BinOp::Sub, last, start.clone());
    let trips =
        build::divided_by_positive(Expr::binary(BinOp::Add, span, step.clone()), step.clone());
    let trip = kernel.new_var("trip", Scalar::I64, false, kernel.vars[original.var].span);
    let advance = Expr::binary(BinOp::Mul, kernel.read(trip), step.clone());
    let value = Expr::binary(BinOp::Add, start.clone(), advance);
    let mut body = vec![Stmt::new(StmtKind::Let(original.var, value), stmt.span)];
    body.extend_from_slice(&original.body);
    let mut counting = For::new(original.label, trip, Expr::int(0), trips, body);
    counting.hints = original.hints.clone();
    let name = &kernel.vars[original.var].name;
    let text = format!("`{name}` is computed from a count of the iterations");
    rewriter.remark(stmt.span, "induction", text);
    Some(vec![build::for_stmt(counting, stmt.span)])
}
