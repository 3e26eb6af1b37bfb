//! What a guard can test, and when a sum of indices is too small to wrap.

use stripmine_ir::loops::walk::reads_only;
use stripmine_ir::loops::{Expr, Kernel, MAX_EXTENT, VarId};
use stripmine_ir::{CmpOp, Value};

use crate::{Affine, Facts, Interval};

/// A few values of this range can be added without wrapping.
pub const RANGE: Interval = Interval { least: -(1 << 60), greatest: 1 << 60 };

pub fn cannot_wrap(facts: &Facts, form: &Affine) -> bool {
    facts.form_range(form).is_within(RANGE)
}

pub fn is_input(kernel: &Kernel, var: VarId) -> bool {
    kernel.scalar_inputs().any(|input| input == var)
}

pub fn reads_only_inputs(kernel: &Kernel, expr: &Expr) -> bool {
    reads_only(expr, |var| is_input(kernel, var))
}

/// Whether `expr` depends only on the inputs and on the variables of the loops around it.
pub fn is_geometric(kernel: &Kernel, facts: &Facts, expr: &Expr) -> bool {
    reads_only(expr, |var| is_input(kernel, var) || facts.is_loop_var(var))
}

/// Whether `expr` is geometric, and changes from one iteration to another.
pub fn follows_a_loop(kernel: &Kernel, facts: &Facts, expr: &Expr) -> bool {
    is_geometric(kernel, facts, expr) && !reads_only_inputs(kernel, expr)
}

/// The test that a 64-bit number is no larger than an extent can be.
pub fn is_small(number: Expr) -> Expr {
    let limit = |limit: i64| Expr::constant(Value::integer(number.ty, limit.into()));
    let at_most = Expr::compare(CmpOp::Le, number.clone(), limit(MAX_EXTENT));
    match number.ty.is_signed() {
        true => Expr::compare(CmpOp::Ge, number.clone(), limit(-MAX_EXTENT)).and(at_most),
        false => at_most,
    }
}
