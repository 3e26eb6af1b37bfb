//! The last touches to a kernel whose variables are declared.

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, Kernel, Stmt, StmtKind, VarId, walk_exprs, walk_exprs_mut, walk_stmts,
};
use stripmine_ir::{BinOp, CmpOp, Scalar};

use crate::c::build;

/// `let j = row[i]; for j in j..row[i + 1]` becomes `for j in row[i]..row[i + 1]`.
pub fn merge_starts(body: &mut Block) {
    let mut reads: FxHashMap<VarId, usize> = FxHashMap::default();
    walk_exprs(body, &mut |expr| {
        expr.as_var().into_iter().for_each(|var| *reads.entry(var).or_default() += 1)
    });
    walk_stmts(body, &mut |stmt| {
        if let StmtKind::Assign(var, _) = stmt.kind {
            reads.remove(&var);
        }
    });
    merge_starts_in(body, &reads);
}

fn merge_starts_in(block: &mut Block, reads: &FxHashMap<VarId, usize>) {
    for mut stmt in std::mem::take(block) {
        stmt.blocks_mut().for_each(|inner| merge_starts_in(inner, reads));
        if let (StmtKind::For(repeat), Some(Stmt { kind: StmtKind::Let(var, value), span })) =
            (&mut stmt.kind, block.last())
            && reads.get(var) == Some(&1)
            && (stmt.span.range().contains(&(span.start as usize)) && repeat.start.reads_var(*var))
        {
            build::rewrite(&mut repeat.start, &mut |part| {
                (part.as_var() == Some(*var)).then(|| value.clone())
            });
            block.pop();
        }
        block.push(stmt);
    }
}

/// `m = fmax(m, x)` tests whether `m` is NaN, which it never is if it does not start as one. Without
/// that test it is a reduction.
pub fn drop_nan_tests(body: &mut Block) {
    let (mut numbers, mut doubtful) = (FxHashSet::default(), FxHashSet::default());
    walk_stmts(body, &mut |stmt| match &stmt.kind {
        StmtKind::Let(var, value) if value.as_const().is_some_and(|start| !start.is_nan()) => {
            drop(numbers.insert(*var))
        }
        StmtKind::Assign(var, value)
            if guarded_extremum(value).is_none_or(|(old, _)| old != *var) =>
        {
            drop(doubtful.insert(*var))
        }
        _ => {}
    });
    walk_exprs_mut(body, &mut |expr| {
        if let Some((var, extremum)) = guarded_extremum(expr)
            && numbers.contains(&var)
            && !doubtful.contains(&var)
        {
            *expr = extremum.clone().at(expr.span);
        }
    });
}

/// The variable and the `max` of `if var != var { … } else { max(var, …) }`, and likewise for `min`.
fn guarded_extremum(expr: &Expr) -> Option<(VarId, &Expr)> {
    let ExprKind::Select(parts) = &expr.kind else { return None };
    match (&parts[0].kind, &parts[2].kind) {
        (
            ExprKind::Compare(CmpOp::Ne, a, b),
            ExprKind::Binary(BinOp::Min | BinOp::Max, first, _),
        ) if a == b && a == first => Some((a.as_var()?, &parts[2])),
        _ => None,
    }
}

/// Begins with `let n = n as i64;` for each input that is used in no other way, and that would
/// otherwise be converted in the middle of an expression. A whole bound or subscript needs no `as`.
pub fn widen_inputs_once(kernel: &mut Kernel, body: &mut Block) {
    let widened = |expr: &Expr| match &expr.kind {
        ExprKind::Cast(a) if expr.ty == Scalar::I64 && a.ty.is_integer() => a.as_var(),
        _ => None,
    };
    let mut other_uses: FxHashMap<VarId, isize> = FxHashMap::default();
    let mut embedded = FxHashSet::default();
    walk_exprs(body, &mut |expr| {
        expr.as_var().into_iter().for_each(|var| *other_uses.entry(var).or_default() += 1);
        widened(expr).into_iter().for_each(|var| *other_uses.entry(var).or_default() -= 1);
        if !matches!(expr.kind, ExprKind::Load(_)) {
            expr.for_each_operand(|operand| embedded.extend(widened(operand)));
        }
    });

    let mut lets = Block::new();
    let mut copies = FxHashMap::default();
    let inputs: Vec<VarId> = kernel.scalar_inputs().collect();
    for input in
        inputs.into_iter().filter(|input| embedded.contains(input) && other_uses[input] == 0)
    {
        let (name, span) = (kernel.vars[input].name.clone(), kernel.vars[input].span);
        let copy = kernel.new_var(&name, Scalar::I64, false, span);
        lets.push(Stmt::new(StmtKind::Let(copy, kernel.read(input).cast(Scalar::I64)), span));
        copies.insert(input, copy);
    }
    walk_exprs_mut(body, &mut |expr| {
        if let Some(&copy) = widened(expr).and_then(|input| copies.get(&input)) {
            expr.kind = ExprKind::Var(copy);
        }
    });
    body.splice(..0, lets);
}
