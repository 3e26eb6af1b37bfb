//! Spells out the limit of a `while` loop that has one without comparing a counter with it.

use rustc_hash::FxHashMap;
use stripmine_ir::loops::{Expr, ExprKind, Place, StmtKind, VarId, While};
use stripmine_ir::{BinOp, CmpOp, Scalar};

use super::counting::only_increment;
use crate::transform::rewriter::Rewriter;
use crate::transform::{edit, moderate};

/// Moves each `if c { break; }` at the top of the body into the condition.
pub fn gather_exits(while_loop: &mut While) -> bool {
    fn negated(condition: &Expr) -> Expr {
        match condition.as_or() {
            Some((a, b)) => negated(a).and(negated(b)),
            None => edit::not(condition.clone()),
        }
    }
    const MAX_NODES: usize = 48;
    let statements = while_loop.body.len();
    while let Some(StmtKind::If { condition, then, otherwise }) =
        while_loop.body.first().map(|first| &first.kind)
        && let ([only], []) = (&then[..], &otherwise[..])
        && matches!(only.kind, StmtKind::Break(label) if label == while_loop.label)
        && edit::expr_size(&while_loop.condition) + edit::expr_size(condition) <= MAX_NODES
    {
        while_loop.condition = while_loop.condition.clone().and(negated(condition));
        while_loop.body.remove(0);
    }
    while_loop.body.len() < statements
}

/// A condition that means the same and starts with a limit. `values` are those before the loop.
pub fn explicit(
    rewriter: &Rewriter,
    values: &FxHashMap<VarId, Expr>,
    while_loop: &While,
) -> Option<Expr> {
    let conditions = edit::conjuncts(&while_loop.condition);
    // The first value of an `i64` variable that moves by `step` in each iteration.
    let start = |counter: &Expr, step: i64| {
        let var = counter.as_var().filter(|_| counter.ty == Scalar::I64)?;
        (only_increment(&while_loop.body, var)?.1 == step).then_some(())?;
        values
            .get(&var)
            .filter(|first| moderate::holds(&rewriter.facts, &rewriter.facts.exact(first)))
    };

    // `while i < j { i += 1; j -= 1; }` ends in the middle.
    let meeting = || {
        let ExprKind::Compare(op, a, b) = &conditions[0].kind else { return None };
        let (op, low, high) =
            if matches!(op, CmpOp::Gt | CmpOp::Ge) { (op.swapped(), b, a) } else { (*op, a, b) };
        let rounding = match op {
            CmpOp::Lt => 1,
            CmpOp::Le => 2,
            _ => return None,
        };
        let sum = Expr::binary(BinOp::Add, start(low, 1)?.clone(), start(high, -1)?.clone());
        let middle = Expr::binary(BinOp::FloorDiv, edit::plus(sum, rounding), Expr::int(2));
        Some((Expr::compare(CmpOp::Lt, Expr::clone(low), middle), &conditions[1..]))
    };
    // `while x[i] != 0 { i += 1; }` ends with a fault at the end of `x`, if not before.
    let scan = || {
        let place = first_load(conditions[0])?;
        let (index, extent) = place.indices().zip(edit::extents(rewriter.kernel, place)).last()?;
        let last = Expr::binary(BinOp::Max, start(index, 1)?.clone(), extent);
        Some((Expr::compare(CmpOp::Le, index.clone(), last), &conditions[..]))
    };
    let (limit, others) = meeting().or_else(scan)?;
    Some(others.iter().copied().cloned().fold(limit, Expr::and))
}

/// A load that is made whenever `expr` is evaluated.
fn first_load(expr: &Expr) -> Option<&Place> {
    match &expr.kind {
        ExprKind::Load(place) => Some(place),
        ExprKind::Select(parts) => first_load(&parts[0]),
        _ => {
            let mut found = None;
            expr.for_each_operand(|operand| found = found.or_else(|| first_load(operand)));
            found
        }
    }
}
