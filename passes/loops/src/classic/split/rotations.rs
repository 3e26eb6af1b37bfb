//! Assumes that the `k` of a subscript `(i + k) % n` is at most one turn, so that one cut removes
//! the division.

use stripmine_analysis::range::Counted;
use stripmine_analysis::{Facts, Term, magnitude};
use stripmine_ir::loops::{Block, Expr, ExprKind, Kernel, Stmt, VarId, walk};
use stripmine_ir::{BinOp, CmpOp};

use crate::rewriter::Rewriter;

/// Keeps the loop, and counts a new assumption as a change.
pub fn assume_short(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let for_loop = stmt.as_for()?;
    Counted::of(&rewriter.facts, for_loop).filter(|range| !range.can_fail())?;
    (rewriter.is_eager() || !rewriter.is_border(for_loop)).then_some(())?;
    let mut conditions = Vec::new();
    rewriter.within(for_loop, |Rewriter { kernel, facts, .. }| {
        walk::walk_places(&for_loop.body, &mut |place, _| {
            let limits = |index| limits_of_turn(kernel, facts, index, for_loop.var);
            conditions.extend(place.indices().filter_map(limits).flatten());
        })
    });
    for condition in conditions {
        if rewriter.facts.decide(&condition).is_none() {
            rewriter.assume(condition);
            rewriter.changed = true;
        }
    }
    None
}

/// The conditions of at most one turn, if `index` is `var` rotated by a parameter.
fn limits_of_turn(kernel: &Kernel, facts: &Facts, index: &Expr, var: VarId) -> Option<[Expr; 2]> {
    let ExprKind::Binary(op @ (BinOp::Rem | BinOp::FloorRem), a, period) = &index.kind else {
        return None;
    };
    let (1, turn) = facts.exact(a).split(var)? else { return None };
    let is_input = |expr: &Expr| magnitude::reads_only_inputs(kernel, expr) && !expr.can_fail();
    let is_parameter = |(term, _): (&Term, i64)| match term {
        Term::Var(var) => !kernel.sizes.contains(var),
        Term::Opaque(_) => false,
    };
    let is_rotation = turn.terms().any(is_parameter)
        && is_input(&turn.to_expr())
        && is_input(period)
        && facts.proves_in_bounds(&kernel.read(var), period);
    is_rotation.then(|| {
        let least = facts.exact(period) * -i64::from(*op == BinOp::FloorRem);
        [(CmpOp::Ge, least.to_expr()), (CmpOp::Le, Expr::clone(period))]
            .map(|(op, limit)| Expr::compare(op, turn.to_expr(), limit))
    })
}
