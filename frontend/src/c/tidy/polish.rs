//! The last touches to a kernel whose variables are declared.

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, Kernel, MAX_EXPR_DEPTH, Stmt, StmtKind, VarId, walk_exprs,
    walk_exprs_mut, walk_stmts,
};
use stripmine_ir::{BinOp, CmpOp, Scalar};

use super::{Role, Roles};
use crate::c::build;

/// How far back a statement looks for the values that it alone uses.
const REACH: usize = 16;

/// Moves a value that is used once to its use, if it had no name in C or is only another's name, or
/// if it is where a loop starts: `let j = row[i]; for j in j..m` becomes `for j in row[i]..m`.
pub fn inline_temporaries(roles: &Roles, body: &mut Block) {
    let mut reads: FxHashMap<VarId, usize> = FxHashMap::default();
    walk_exprs(body, &mut |expr| {
        expr.as_var().into_iter().for_each(|var| *reads.entry(var).or_default() += 1)
    });
    walk_stmts(body, &mut |stmt| match stmt.kind {
        StmtKind::Assign(var, _) => _ = reads.remove(&var),
        // An extent may read any variable.
        StmtKind::Alloc { .. } => reads.retain(|var, _| roles.get(var) != Some(&Role::Position)),
        _ => {}
    });
    reads.retain(|var, count| {
        *count == 1 && roles.get(var).is_some_and(|&role| role != Role::Library)
    });
    inline_in(roles, &reads, body);
}

fn inline_in(roles: &Roles, read_once: &FxHashMap<VarId, usize>, block: &mut Block) {
    for mut stmt in std::mem::take(block) {
        stmt.blocks_mut().for_each(|inner| inline_in(roles, read_once, inner));
        for at in (block.len().saturating_sub(REACH)..block.len()).rev() {
            let Stmt { kind: StmtKind::Let(var, value), span } = &block[at] else { continue };
            let is_start =
                stmt.as_for().is_some() && stmt.span.range().contains(&(span.start as usize));
            let is_nameless =
                roles.get(var) != Some(&Role::User) || value.as_var().is_some() || is_start;
            let mut is_used = false;
            stmt.for_each_expr(|expr| {
                is_used |= expr.reads_var(*var)
                    && build::depth(expr) + build::depth(value) <= MAX_EXPR_DEPTH / 2;
            });
            let keeps_value = |between: &Stmt| match &between.kind {
                StmtKind::Let(..) => true,
                StmtKind::Assign(other, _) => !value.reads_var(*other),
                StmtKind::Store(..) => !value.reads_memory(),
                _ => false,
            };
            let runs_once = !matches!(stmt.kind, StmtKind::While(_));
            if read_once.contains_key(var)
                && is_nameless
                && is_used
                && runs_once
                && block[at + 1..].iter().all(keeps_value)
            {
                stmt.for_each_expr_mut(|expr| {
                    build::rewrite(expr, &mut |part| {
                        (part.as_var() == Some(*var)).then(|| value.clone())
                    });
                });
                block.remove(at);
            }
        }
        block.push(stmt);
    }
}

/// `m = fmax(m, x)` tests whether `m` is NaN, which it never is if it does not start as one.
/// Without that test it is a reduction.
pub fn drop_nan_tests(body: &mut Block) {
    let (mut numbers, mut doubtful) = (FxHashSet::default(), FxHashSet::default());
    walk_stmts(body, &mut |stmt| match &stmt.kind {
        StmtKind::Let(var, value) if value.as_const().is_some_and(|start| !start.is_nan()) => {
            numbers.insert(*var);
        }
        StmtKind::Assign(var, value)
            if guarded_extremum(value).is_none_or(|(old, _)| old != *var) =>
        {
            doubtful.insert(*var);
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

/// The variable and the `max` of `if var != var { … } else { max(var, …) }`, and likewise for
/// `min`.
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
    let mut use_copy = |expr: &mut Expr| {
        if let Some(&copy) = widened(expr).and_then(|input| copies.get(&input)) {
            expr.kind = ExprKind::Var(copy);
        }
    };
    walk_exprs_mut(body, &mut use_copy);
    let locals = kernel.arrays.values_mut().filter(|array| !array.is_param());
    locals.flat_map(|array| &mut array.shape).for_each(|extent| extent.walk_mut(&mut use_copy));
    body.splice(..0, lets);
}
