//! Assumes that the parameters which take part in index arithmetic are small enough that it cannot wrap.
//!
//! Nothing is known about `min(i + r, n)` while `r` may be any `i64`, because the sum may wrap. No
//! caller means that, so the fast version assumes that `r` is no larger than an extent can be.

use rustc_hash::FxHashMap;
use stripmine_analysis::magnitude::{cannot_wrap, is_input, is_small};
use stripmine_analysis::{Affine, Assumption, Assumptions, Facts};
use stripmine_ir::loops::walk::{any_stmt, as_increment, is_jump, walk_places};
use stripmine_ir::loops::{Expr, ExprKind, Kernel, StmtKind, VarId, walk_exprs, walk_stmts};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp};

use crate::Context;

/// Keeps `form` from wrapping by assuming that its parameters are small, if that is enough.
pub fn ensure(kernel: &Kernel, context: &mut Context, facts: &mut Facts, form: &Affine) -> bool {
    if cannot_wrap(facts, form) {
        return true;
    }
    let mut conditions = Vec::new();
    for (term, _) in form.terms() {
        if !cannot_wrap(facts, &Affine::term(term.clone())) {
            match term {
                _ if term.as_var().is_some_and(|var| is_input(kernel, var)) => {
                    conditions.push(is_small(term.as_written()))
                }
                _ => return false,
            }
        }
    }
    for condition in conditions {
        facts.assume(&condition, true);
        context.assumptions.add(Assumption::Holds(condition));
    }
    cannot_wrap(facts, form)
}

/// Adds the assumptions that the index arithmetic of `kernel` needs, and tells whether any is new.
pub fn assume(kernel: &Kernel, assumptions: &mut Assumptions) -> bool {
    let mut conditions: Vec<Expr> =
        offsets(kernel).iter().map(|&var| is_small(kernel.read(var))).collect();
    if counts_in_32_bits(kernel) {
        let fits = |&size| Expr::compare(CmpOp::Lt, kernel.read(size), Expr::int(i32::MAX.into()));
        conditions.extend(kernel.sizes.iter().map(fits));
    }
    let known = assumptions.iter().len();
    conditions.into_iter().for_each(|condition| assumptions.add(Assumption::Holds(condition)));
    assumptions.iter().len() > known
}

/// The parameters that are added to a loop variable or a size where the true sum matters.
fn offsets(kernel: &Kernel) -> Vec<VarId> {
    let is_parameter =
        |var: &VarId| kernel.vars[*var].ty == Scalar::I64 && !kernel.sizes.contains(var);
    let parameters: Vec<VarId> = kernel.scalar_inputs().filter(is_parameter).collect();
    let mut offsets = Vec::new();
    if parameters.is_empty() {
        return offsets;
    }
    // The loop variables, each with the bounds whose parameters make its range.
    let mut indices: FxHashMap<VarId, Vec<&Expr>> =
        kernel.sizes.iter().map(|&size| (size, Vec::new())).collect();
    let mut operands = Vec::new();
    walk_stmts(&kernel.body, &mut |stmt| {
        if let Some(for_loop) = stmt.as_for() {
            let bounds = vec![&for_loop.start, &for_loop.end];
            operands.extend_from_slice(&bounds);
            // A loop that leaves early may well have the largest `i64` as its end.
            let leaves = any_stmt(&for_loop.body, &is_jump);
            indices.insert(for_loop.var, if leaves { Vec::new() } else { bounds });
        }
    });
    walk_exprs(&kernel.body, &mut |expr| match &expr.kind {
        ExprKind::Compare(_, a, b) | ExprKind::Binary(BinOp::Min | BinOp::Max, a, b) => {
            operands.extend([&**a, &**b])
        }
        ExprKind::Binary(op, a, _) if op.divides_integers(expr.ty) => operands.push(a),
        ExprKind::Unary(UnOp::Abs, a) => operands.push(a),
        _ => {}
    });
    for operand in operands {
        let mut vars = Vec::new();
        summands(operand, &mut vars);
        if vars.len() > 1 && vars.iter().any(|var| indices.contains_key(var)) {
            // In `i + k` under `for k in -r..r`, it is `r` that is added.
            for bound in vars.clone().iter().filter_map(|var| indices.get(var)).flatten() {
                summands(bound, &mut vars);
            }
            offsets.extend(vars.into_iter().filter(|var| parameters.contains(var)));
        }
    }
    offsets
}

fn summands(expr: &Expr, vars: &mut Vec<VarId>) {
    let is_small = |factor: &Expr| factor.as_int().is_some_and(|n| n.unsigned_abs() <= 64);
    match &expr.kind {
        ExprKind::Var(var) => vars.push(*var),
        ExprKind::Unary(UnOp::Neg, a) => summands(a, vars),
        ExprKind::Binary(op, a, b)
            if matches!(op, BinOp::Add | BinOp::Sub)
                || (*op == BinOp::Mul && (is_small(a) || is_small(b))) =>
        {
            summands(a, vars);
            summands(b, vars);
        }
        _ => {}
    }
}

/// Whether a 32-bit counter is a checked subscript or ends a loop, so that it cannot count past the
/// end of a larger array anyway.
fn counts_in_32_bits(kernel: &Kernel) -> bool {
    let mut counters = Vec::new();
    walk_stmts(&kernel.body, &mut |stmt| {
        if let StmtKind::Assign(var, value) = &stmt.kind
            && matches!(value.ty, Scalar::I32 | Scalar::U32)
            && as_increment(*var, value).is_some()
        {
            counters.push(*var);
        }
    });
    if counters.is_empty() {
        return false;
    }
    let widens_counter = |expr: &Expr| {
        expr.any(&mut |part| match &part.kind {
            ExprKind::Cast(a) if part.ty == Scalar::I64 => counters.iter().any(|&k| a.reads_var(k)),
            _ => false,
        })
    };
    let mut found = false;
    walk_places(&kernel.body, &mut |place, _| {
        found |=
            place.subscripts.iter().any(|each| !each.is_in_bounds() && widens_counter(&each.index));
    });
    found
        || any_stmt(
            &kernel.body,
            &|stmt| matches!(&stmt.kind, StmtKind::While(each) if widens_counter(&each.condition)),
        )
}
