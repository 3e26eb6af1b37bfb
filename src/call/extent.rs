//! The extents of parameters: their values, and the sizes that give a wanted value.

use stripmine_ir::loops::{Expr, ExprKind, Kernel, MAX_EXTENT, VarId, interpret};
use stripmine_ir::{BinOp, UnOp, Value};

use super::Signature;

/// An extent, with the usual cases ready to be used without walking an expression.
#[derive(Debug)]
pub(super) enum Extent {
    Constant(i64),
    /// `scale * size + offset`, with the size in `slot`.
    Linear {
        slot: usize,
        scale: i64,
        offset: i64,
    },
    Formula(Expr),
}

impl Extent {
    pub(super) fn new(kernel: &Kernel, expr: &Expr) -> Extent {
        let linear = kernel.sizes.iter().zip(kernel.params.len()..).find_map(|(&size, slot)| {
            let (scale, offset) = linear(expr, size).filter(|&(scale, _)| scale > 0)?;
            Some(Extent::Linear { slot, scale, offset })
        });
        linear
            .or(expr.as_int().map(Extent::Constant))
            .unwrap_or_else(|| Extent::Formula(expr.clone()))
    }

    /// Its value once all sizes and scalars are known. It wraps, as it does in the kernel.
    #[inline]
    pub(super) fn value(&self, signature: &Signature, slots: &[u64]) -> Option<i64> {
        match *self {
            Extent::Constant(constant) => Some(constant),
            Extent::Linear { slot, scale, offset } => {
                Some((slots[slot] as i64).wrapping_mul(scale).wrapping_add(offset))
            }
            Extent::Formula(ref expr) => {
                evaluate(&signature.kernel, expr, &|var| signature.read(slots, var))
                    .map(Value::as_i64)
            }
        }
    }

    /// The slot of its size, and the value of that at which it is exactly `found`.
    #[inline]
    pub(super) fn size_for(&self, found: u64) -> Option<(usize, u64)> {
        let Extent::Linear { slot, scale, offset } = *self else { return None };
        let scaled = (found as i64)
            .checked_sub(offset)
            .filter(|scaled| (0..=MAX_EXTENT).contains(scaled))?;
        let size = if scale == 1 { scaled } else { scaled / scale };
        (size * scale == scaled).then_some((slot, size as u64))
    }
}

/// The `scale` and `offset` for which `expr` is `scale * size + offset`.
fn linear(expr: &Expr, size: VarId) -> Option<(i64, i64)> {
    match &expr.kind {
        ExprKind::Var(var) => (*var == size).then_some((1, 0)),
        ExprKind::Binary(op, a, b) => match (op, linear(a, size)?, linear(b, size)?) {
            (BinOp::Add, a, b) => Some((a.0.checked_add(b.0)?, a.1.checked_add(b.1)?)),
            (BinOp::Sub, a, b) => Some((a.0.checked_sub(b.0)?, a.1.checked_sub(b.1)?)),
            (BinOp::Mul, (0, k), line) | (BinOp::Mul, line, (0, k)) => {
                Some((line.0.checked_mul(k)?, line.1.checked_mul(k)?))
            }
            _ => None,
        },
        _ => Some((0, expr.as_int()?)),
    }
}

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
    use super::*;

    #[test]
    fn a_linear_extent_gives_only_exact_sizes() {
        let extent = Extent::Linear { slot: 7, scale: 3, offset: 2 };
        let sizes = [0, 2, 3, 11].map(|found| extent.size_for(found));
        assert_eq!(sizes, [None, Some((7, 0)), None, Some((7, 3))]);
    }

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
