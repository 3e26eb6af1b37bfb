//! The extents of parameters: their values, and the sizes that give a wanted value.

use stripmine_ir::loops::{Expr, ExprKind, Kernel, MAX_EXTENT, VarId, interpret};
use stripmine_ir::{BinOp, UnOp, Value};

/// The value of `expr`, unless it fails or needs a variable that `read` does not know. Arithmetic
/// is done here, without allocating, and anything rarer by the interpreter.
pub(super) fn evaluate(
    kernel: &Kernel,
    expr: &Expr,
    read: &impl Fn(VarId) -> Option<Value>,
) -> Option<Value> {
    let value = |operand| evaluate(kernel, operand, read);
    match &expr.kind {
        ExprKind::Const(constant) => Some(*constant),
        ExprKind::Var(var) => read(*var),
        ExprKind::Binary(op, a, b) => op.eval(value(a)?, value(b)?),
        ExprKind::Cast(a) => Some(value(a)?.cast(expr.ty)),
        _ => {
            let known = kernel.scalar_inputs().filter_map(|var| Some((var, read(var)?)));
            interpret::evaluate(kernel, expr, &known.collect::<Vec<_>>())?.ok()
        }
    }
}

/// Whether `expr` is a polynomial in `size`. Division, `min` and the like give one extent for many
/// sizes, so they determine none.
pub(super) fn is_polynomial(expr: &Expr, size: VarId) -> bool {
    !expr.any(&mut |part| match &part.kind {
        ExprKind::Var(_) | ExprKind::Unary(UnOp::Neg, _) => false,
        ExprKind::Binary(BinOp::Add | BinOp::Sub | BinOp::Mul, ..) => false,
        ExprKind::Binary(BinOp::Shl, _, count) => count.reads_var(size),
        _ => part.reads_var(size),
    })
}

/// The size at which the polynomial `extent` is `wanted`. If there is none, it is a size that comes
/// close, so that the error can speak of a shape. Gives `None` if the size makes no difference.
pub(super) fn solve(extent: impl Fn(i64) -> Option<i64>, wanted: i64) -> Option<i64> {
    let at_zero = extent(0)?;
    let slope = extent(1)?.checked_sub(at_zero)?;
    let on_the_line = wanted.checked_sub(at_zero)?.checked_div(slope);
    if let Some(size) = on_the_line.map(|size| size.clamp(0, MAX_EXTENT))
        && (slope < 0 || extent(size)? == wanted)
    {
        return Some(size);
    }
    if slope == 0 && extent(2)? == at_zero {
        return None;
    }
    // A curve such as `n * n`. Doubling finds an upper bound before the arithmetic can wrap.
    let (mut low, mut high) = (0, 1);
    while high < MAX_EXTENT && extent(high)? < wanted {
        (low, high) = (high, high * 2);
    }
    while low < high {
        let middle = low.midpoint(high);
        if extent(middle)? < wanted { low = middle + 1 } else { high = middle }
    }
    Some(low)
}

#[cfg(test)]
mod tests {
    use super::solve;

    #[test]
    fn solves_lines_and_curves() {
        assert_eq!(solve(|n| Some(n + 2), 2), Some(0));
        assert_eq!(solve(|n| Some(3 * n), 3_000_000), Some(1_000_000));
        assert_eq!(solve(|n| Some(10 - n), 4), Some(6));
        assert_eq!(solve(|n| Some(n.wrapping_mul(n)), 1 << 40), Some(1 << 20));
        assert_eq!(solve(|n| Some(n * (n - 1)), 20), Some(5));
    }

    #[test]
    fn a_size_that_is_multiplied_by_zero_stays_unknown() {
        assert_eq!(solve(|_| Some(0), 0), None);
    }
}
