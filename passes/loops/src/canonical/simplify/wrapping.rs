//! Lets a variable that wraps at a power of two run free, and masks it where it is read.
//!
//! After `j = (j + 1) & 3` has become `j += 1`, it is a counter or a sum like any other.

use std::collections::BTreeMap;

use stripmine_ir::loops::walk::{self, as_increment};
use stripmine_ir::loops::{
    Expr, ExprKind, Kernel, StmtKind, VarId, walk_exprs_mut, walk_stmts, walk_stmts_mut,
};
use stripmine_ir::{BinOp, Value};

use super::Division;

/// The mask of `(var + term) & mask`, however the remainder is spelled.
fn mask_of(var: VarId, value: &Expr) -> Option<i64> {
    let ExprKind::Binary(op, sum, divisor) = &value.kind else { return None };
    let division = Division::of(*op, divisor).filter(|it| it.gives_remainder)?;
    let modulus = division.divisor.filter(|it| it.count_ones() == 1)?;
    let (op, term) = as_increment(var, sum).filter(|(_, term)| !term.reads_var(var))?;
    let is_natural = !value.ty.is_signed()
        || (op == BinOp::Add && term.as_int().is_some_and(|it| (0..=modulus).contains(&it)));
    (is_natural || !division.truncates).then_some(modulus - 1)
}

pub fn unmask(kernel: &mut Kernel) -> bool {
    let mut masks = BTreeMap::new();
    walk_stmts(&kernel.body, &mut |stmt| {
        if let StmtKind::Assign(var, value) = &stmt.kind {
            masks.extend(mask_of(*var, value).map(|mask| (*var, mask)));
        }
    });
    if masks.is_empty() {
        return false;
    }
    walk::outer_assigned_vars(&kernel.body).iter().for_each(|var| _ = masks.remove(var));
    walk_stmts(&kernel.body, &mut |stmt| {
        if let StmtKind::Let(var, value) | StmtKind::Assign(var, value) = &stmt.kind
            && let Some(&mask) = masks.get(var)
            && !value.as_int().is_some_and(|it| (0..=mask).contains(&it))
            && mask_of(*var, value) != Some(mask)
        {
            masks.remove(var);
        }
    });
    walk_exprs_mut(&mut kernel.body, &mut |expr| {
        if let Some(&mask) = expr.as_var().and_then(|var| masks.get(&var)) {
            let mask = Expr::constant(Value::integer(expr.ty, mask.into()));
            *expr = Expr::binary(BinOp::And, expr.clone(), mask);
        }
    });
    // Every read is masked now, that in the update too.
    walk_stmts_mut(&mut kernel.body, &mut |stmt| {
        if let StmtKind::Assign(var, value) = &mut stmt.kind
            && masks.contains_key(var)
            && let ExprKind::Binary(_, sum, _) = &value.kind
        {
            let (own, mut sum) =
                (Expr::new(ExprKind::Var(*var), sum.ty, sum.span), (**sum).clone());
            sum.for_each_operand_mut(|operand| {
                if operand.reads_var(*var) {
                    *operand = own.clone();
                }
            });
            *value = sum;
        }
    });
    !masks.is_empty()
}
