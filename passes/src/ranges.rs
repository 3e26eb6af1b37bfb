//! Interval arithmetic on the operations, for lowering and legalizing.

use stripmine_ir::{BinOp, Scalar, UnOp};

/// The least and the greatest value.
pub(crate) type Range = (i128, i128);

pub(crate) fn fits((least, greatest): Range, ty: Scalar) -> bool {
    ty.range().0 <= least && greatest <= ty.range().1
}

pub(crate) fn union(a: Range, b: Range) -> Range {
    (a.0.min(b.0), a.1.max(b.1))
}

pub(crate) fn unary(op: UnOp, (least, greatest): Range, ty: Scalar) -> Option<Range> {
    match op {
        UnOp::Neg => Some((-greatest, -least)),
        UnOp::Abs => Some((least.max(-greatest).max(0), greatest.max(-least))),
        UnOp::Popcount | UnOp::Clz | UnOp::Ctz => Some((0, ty.bits().into())),
        _ => None,
    }
}

/// The range of `a op b` before it wraps.
pub(crate) fn binary(op: BinOp, a: Range, b: Range, ty: Scalar) -> Option<Range> {
    let corners = |function: fn(i128, i128) -> Option<i128>| {
        let pairs = [(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)];
        let results = pairs.map(|(x, y)| function(x, y).map(|result| (result, result)));
        results.into_iter().try_fold(results[0]?, |all, result| Some(union(all, result?)))
    };
    let is_count = 0 <= b.0 && b.1 < ty.bits().into();
    match op {
        BinOp::Add => corners(i128::checked_add),
        BinOp::Sub => corners(i128::checked_sub),
        BinOp::Mul => corners(i128::checked_mul),
        BinOp::Min => Some((a.0.min(b.0), a.1.min(b.1))),
        BinOp::Max => Some((a.0.max(b.0), a.1.max(b.1))),
        BinOp::Shl if is_count => corners(|x, count| x.checked_mul(1 << count)),
        BinOp::Shr if is_count => corners(|x, count| Some(x >> count)),
        BinOp::Shr => Some(union(a, (0, 0))),
        BinOp::Div if b.0 > 0 => corners(i128::checked_div),
        BinOp::FloorDiv if b.0 > 0 => corners(i128::checked_div_euclid),
        BinOp::Rem if b.0 > 0 => Some((a.0.clamp(1 - b.1, 0), a.1.clamp(0, b.1 - 1))),
        BinOp::FloorRem if b.0 > 0 => Some((0, b.1 - 1)),
        BinOp::And => {
            [a, b].into_iter().filter(|range| range.0 >= 0).map(|range| (0, range.1)).min()
        }
        BinOp::Or | BinOp::Xor if a.0 >= 0 && b.0 >= 0 => {
            Some((0, (a.1.max(b.1) as u128 + 1).next_power_of_two() as i128 - 1))
        }
        _ => None,
    }
}
