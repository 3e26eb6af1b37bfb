//! Makes a `bool` of an integer that is only ever 0 or 1, as the flags of C programs are.

use std::collections::BTreeSet;

use stripmine_ir::Scalar;
use stripmine_ir::loops::{
    Expr, ExprKind, Kernel, StmtKind, VarId, walk, walk_exprs, walk_exprs_mut, walk_stmts,
    walk_stmts_mut,
};

/// The `bool` that an integer stands for.
fn as_bool(value: &Expr) -> Option<Expr> {
    match &value.kind {
        ExprKind::Cast(test) if test.ty == Scalar::Bool => Some((**test).clone()),
        _ => value.as_int().filter(|bit| matches!(bit, 0 | 1)).map(|bit| Expr::constant(bit == 1)),
    }
}

pub fn retype(kernel: &mut Kernel) -> bool {
    let (mut flags, mut others) = (BTreeSet::<VarId>::new(), BTreeSet::new());
    walk_stmts(&kernel.body, &mut |stmt| match &stmt.kind {
        StmtKind::Let(var, value) | StmtKind::Assign(var, value) if kernel.vars[*var].mutable => {
            let is_flag = value.ty.is_integer() && as_bool(value).is_some();
            if is_flag { &mut flags } else { &mut others }.insert(*var);
        }
        _ => {}
    });
    others.extend(walk::outer_assigned_vars(&kernel.body));
    let candidates = &flags - &others;
    flags.clear();
    if !candidates.is_empty() {
        // One that is never tested is data, and is better left as it is.
        walk_exprs(&kernel.body, &mut |expr| match &expr.kind {
            ExprKind::Compare(_, a, b) if b.as_const().is_some() => {
                flags.extend(a.as_var().filter(|var| candidates.contains(var)))
            }
            _ => {}
        });
    }
    if flags.is_empty() {
        return false;
    }
    walk_stmts_mut(&mut kernel.body, &mut |stmt| match &mut stmt.kind {
        StmtKind::Let(var, value) | StmtKind::Assign(var, value) if flags.contains(var) => {
            *value = as_bool(value).expect("it was checked").at(value.span)
        }
        _ => {}
    });
    walk_exprs_mut(&mut kernel.body, &mut |expr| {
        if expr.as_var().is_some_and(|var| flags.contains(&var)) {
            *expr = Expr { ty: Scalar::Bool, ..expr.clone() }.cast(expr.ty);
        }
    });
    flags.into_iter().for_each(|flag| kernel.vars[flag].ty = Scalar::Bool);
    true
}
