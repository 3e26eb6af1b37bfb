//! The algebra that the builder applies to each new operation.
//!
//! Every rule is exact, and gives an operand, a constant, or operations on the same types that are
//! legal wherever the old ones are. Folding therefore never turns legal code into illegal code.

use std::cmp::Ordering;

use super::{Builder, Op, Type, Val};
use crate::{BinOp, CmpOp, Scalar, UnOp, Value};

/// A value that equals `op`, if there is a simpler one.
pub(super) fn simplify(b: &mut Builder, op: &Op, ty: Type) -> Option<Val> {
    if let Some(value) = evaluate(b, op, ty) {
        return Some(b.constant(value, ty.lanes));
    }
    match *op {
        Op::Unary(op, a) => unary(b, op, a),
        Op::Binary(op, x, y) => binary(b, op, x, y),
        Op::Select(mask, then, otherwise) => select(b, mask, then, otherwise),
        Op::Cast(a) | Op::Bitcast(a) | Op::Splat(a) | Op::Extract(a, _) | Op::Reduce(_, a)
            if b.ty(a) == ty =>
        {
            Some(a)
        }
        Op::Cast(a) => cast(b, a, ty),
        Op::Bitcast(a) => match *b.op(a) {
            Op::Bitcast(original) => Some(b.emit(Op::Bitcast(original), ty)),
            _ => None,
        },
        Op::Extract(vector, lane) => match *b.op(vector) {
            Op::Splat(scalar) if b.ty(scalar) == ty => Some(scalar),
            Op::ConstLanes(ref lanes) => Some(b.emit(Op::Const(lanes[lane as usize]), ty)),
            _ => None,
        },
        Op::Shuffle(ref sources, ref pattern) => shuffle(b, sources, pattern),
        _ => None,
    }
}

fn shuffle(b: &mut Builder, sources: &[Val], pattern: &[u32]) -> Option<Val> {
    let whole = whole_source(b, sources, pattern).or_else(|| {
        // A piece of vectors that were laid end to end.
        let Op::Shuffle(parts, inner) = b.op(sources[0]) else { return None };
        let lanes = pattern.iter().map(|&lane| inner.get(lane as usize).copied());
        whole_source(b, parts, &lanes.collect::<Option<Vec<_>>>()?)
    });
    whole.or_else(|| {
        // Several vectors are negated as one.
        let opposite = |&source: &Val| match *b.op(source) {
            Op::Unary(UnOp::Not, opposite) if sources.len() > 1 => Some(opposite),
            _ => None,
        };
        let opposites: Vec<Val> = sources.iter().map(opposite).collect::<Option<_>>()?;
        let joined = b.shuffle(&opposites, pattern.iter().copied());
        Some(b.unary(UnOp::Not, joined))
    })
}

/// The source that a shuffle takes all of, in order, if it takes nothing else.
fn whole_source(b: &Builder, sources: &[Val], pattern: &[u32]) -> Option<Val> {
    let (first, lanes) = (pattern[0], b.ty(sources[0]).lanes);
    let is_whole = first % lanes == 0 && pattern.iter().copied().eq(first..first + lanes);
    sources.get((first / lanes) as usize).copied().filter(|_| is_whole)
}

/// The constant in every lane of the result, if the operands settle it.
fn evaluate(b: &Builder, op: &Op, ty: Type) -> Option<Value> {
    let known = |value| b.as_const(value);
    Some(match *op {
        Op::ConstLanes(ref lanes) if lanes.iter().all(|&lane| lane == lanes[0]) => {
            Value::from_bits(ty.scalar, lanes[0])
        }
        Op::Unary(op, a) => op.eval(known(a)?),
        Op::Binary(op, x, y) => op.eval(known(x)?, known(y)?)?,
        Op::Compare(op, x, y) => Value::integer(ty.scalar, -i128::from(compare(b, op, x, y)?)),
        Op::Fma(x, y, z) => crate::fma(known(x)?, known(y)?, known(z)?),
        Op::Cast(a) => known(a)?.cast(ty.scalar),
        Op::Bitcast(a) if b.ty(a).lanes == ty.lanes => known(a)?.bitcast(ty.scalar),
        Op::Splat(a) | Op::Extract(a, _) => known(a)?,
        Op::Shuffle(ref sources, _) if sources.iter().all(|&source| source == sources[0]) => {
            known(sources[0])?
        }
        Op::Reduce(BinOp::And | BinOp::Or | BinOp::Min | BinOp::Max, a) => known(a)?,
        _ => return None,
    })
}

fn compare(b: &Builder, op: CmpOp, x: Val, y: Val) -> Option<bool> {
    if x == y && !b.ty(x).scalar.is_float() {
        return Some(matches!(op, CmpOp::Eq | CmpOp::Le | CmpOp::Ge));
    }
    Some(op.eval(b.as_const(x)?, b.as_const(y)?))
}

fn unary(b: &mut Builder, op: UnOp, a: Val) -> Option<Val> {
    match (op, b.op(a)) {
        (UnOp::Not | UnOp::Neg, &Op::Unary(inner, original)) if inner == op => Some(original),
        _ => None,
    }
}

fn binary(b: &mut Builder, op: BinOp, x: Val, y: Val) -> Option<Val> {
    use BinOp::*;
    let ty = b.ty(x);
    if b.as_const(x).is_some() && b.as_const(y).is_none() && op.is_commutative(ty.scalar) {
        return Some(b.binary(op, y, x));
    }
    if ty.scalar.is_float() {
        let is_identity = matches!(op, Add | Mul) && op.identity(ty.scalar) == b.as_const(y);
        return is_identity.then_some(x);
    }
    match op {
        And | Or | Min | Max if x == y => return Some(x),
        Sub | Xor if x == y => return Some(b.integer(ty, 0)),
        _ => {}
    }
    if let (Add, &Op::Unary(UnOp::Neg, subtracted)) = (op, b.op(y)) {
        return Some(b.binary(Sub, x, subtracted));
    }
    // A running sum takes a term away to get its exclusive form, and the source adds it back.
    if let (Add, &Op::Binary(Sub, whole, part)) | (Xor, &Op::Binary(Xor, whole, part)) =
        (op, b.op(x))
        && part == y
    {
        return Some(whole);
    }
    if let (Add, &Op::Binary(Sub, whole, part)) = (op, b.op(y))
        && part == x
    {
        return Some(whole);
    }
    if let Some(count) = removed_multiples(b, op, x, y) {
        return Some(b.binary_with(And, x, (1i128 << count) - 1));
    }
    if matches!(op, Or | Xor | Add)
        && let Some(rotated) = rotation(b, x, y).or_else(|| rotation(b, y, x))
    {
        return Some(rotated);
    }
    let constant = b.as_const(y)?;
    match (op, constant.as_i128()) {
        _ if op.identity(ty.scalar) == Some(constant) => Some(x),
        (Shl | Shr | Rotl | Rotr, 0) | (Div | FloorDiv, 1) => Some(x),
        (Mul | And, 0) => Some(y),
        (Or, _) if constant.bits() == ty.scalar.mask() => Some(y),
        (Sub, amount) => Some(b.binary_with(Add, x, -amount)),
        (Mul, -1) if !ty.is_vector() => Some(b.unary(UnOp::Neg, x)),
        (Shl | Shr, _) if let Some(whole) = unmasked(b, op, x, constant) => {
            Some(b.binary(op, whole, y))
        }
        (Shl | Shr, _) if let Some(shifted) = across_sign_change(b, op, x, y) => Some(shifted),
        (Shl, _) => moved_field(b, x, y).or_else(|| shifted_twice(b, op, x, y)),
        (Shr, _) => shifted_twice(b, op, x, y),
        (Add | Mul | And | Or | Xor, _) => {
            let &Op::Binary(inner_op, inner, first) = b.op(x) else { return None };
            let both = op.eval(b.as_const(first).filter(|_| inner_op == op)?, constant)?;
            Some(b.binary_with(op, inner, both.as_i128()))
        }
        _ => None,
    }
}

/// The `k` of `x - (x >> k << k)`, or of `x + (x >> k) * -(1 << k)`.
fn removed_multiples(b: &Builder, op: BinOp, x: Val, y: Val) -> Option<u64> {
    let &Op::Binary(scaling, quotient, by) = b.op(y) else { return None };
    let &Op::Binary(BinOp::Shr, same, count) = b.op(quotient) else { return None };
    let (count, by, ty) = (b.as_const(count)?.bits(), b.as_const(by)?, b.ty(x).scalar);
    let undoes = match (op, scaling) {
        _ if same != x || count >= ty.bits().into() => false,
        (BinOp::Sub, BinOp::Shl) => by.bits() == count,
        (BinOp::Add, BinOp::Mul) => by == Value::integer(ty, -(1 << count)),
        _ => false,
    };
    undoes.then_some(count)
}

/// `x << count` joined with `x >> (bits - count)`, for the scalars that every target can rotate.
fn rotation(b: &mut Builder, high: Val, low: Val) -> Option<Val> {
    let (&Op::Binary(BinOp::Shl, x, up), &Op::Binary(BinOp::Shr, same, down)) =
        (b.op(high), b.op(low))
    else {
        return None;
    };
    let (ty, counts) = (b.ty(x), [b.as_const(up)?, b.as_const(down)?].map(Value::bits));
    let bits = u64::from(ty.bits());
    let is_rotation = x == same && (1..bits).contains(&counts[0]) && counts[1] == bits - counts[0];
    (is_rotation && !ty.is_vector() && matches!(ty.scalar, Scalar::U32 | Scalar::U64))
        .then(|| b.binary(BinOp::Rotr, x, down))
}

/// Two shifts in one direction as one.
fn shifted_twice(b: &mut Builder, op: BinOp, shifted: Val, second: Val) -> Option<Val> {
    let &Op::Binary(first_op, x, first) = b.op(shifted) else { return None };
    let total = b.as_const(first)?.bits().checked_add(b.as_const(second)?.bits())?;
    (first_op == op && total < b.ty(x).scalar.bits().into()).then(|| {
        let count = b.integer(b.ty(second), total.into());
        b.binary(op, x, count)
    })
}

/// [`unmasked`] and [`moved_field`] where the lanes have changed only their sign, which a shift to the left ignores.
fn across_sign_change(b: &mut Builder, shift: BinOp, changed: Val, count: Val) -> Option<Val> {
    let (&Op::Bitcast(x), ty) = (b.op(changed), b.ty(changed)) else { return None };
    let (own, amount) = (b.ty(x), b.as_const(count)?);
    (own.lanes == ty.lanes && own.scalar.is_integer()).then_some(())?;
    if let Some(whole) = unmasked(b, shift, x, amount) {
        let whole = b.emit(Op::Bitcast(whole), ty);
        return Some(b.binary(shift, whole, count));
    }
    (shift == BinOp::Shl && matches!(b.op(x), Op::Binary(BinOp::Shr, ..))).then_some(())?;
    let count = b.integer(b.ty(count).with_scalar(own.scalar), amount.as_i128());
    let moved = moved_field(b, x, count)?;
    Some(b.emit(Op::Bitcast(moved), ty))
}

/// The `x` of `x & mask`, if a shift by `count` drops all the bits that the mask clears.
fn unmasked(b: &Builder, shift: BinOp, masked: Val, count: Value) -> Option<Val> {
    let &Op::Binary(BinOp::And, x, mask) = b.op(masked) else { return None };
    let (ty, count) = (b.ty(x).scalar, count.bits());
    (count < ty.bits().into()).then_some(())?;
    let kept = if shift == BinOp::Shl { ty.mask() >> count } else { ty.mask() >> count << count };
    (b.as_const(mask)?.bits() & kept == kept).then_some(x)
}

/// `(x >> down & mask) << up` with one shift instead of two. A vector needs no mask for that, since logic
/// has more ports than shifts, and merges with other logic.
fn moved_field(b: &mut Builder, field: Val, left: Val) -> Option<Val> {
    let (shifted, mask) = match *b.op(field) {
        Op::Binary(BinOp::And, shifted, mask) => (shifted, Some(b.as_const(mask)?.bits())),
        _ => (field, None),
    };
    let &Op::Binary(BinOp::Shr, x, right) = b.op(shifted) else { return None };
    let [down, up] = [b.as_const(right)?, b.as_const(left)?].map(Value::bits);
    let ty = b.ty(x).scalar;
    // The mask must drop all the bits that the first shift brought in.
    (up.max(down) < ty.bits().into()).then_some(())?;
    let brings_zeros = b.ty(x).is_vector() && up != down && (!ty.is_signed() || up > down);
    let mask =
        mask.or(brings_zeros.then(|| ty.mask() >> down)).filter(|&it| it <= ty.mask() >> down)?;
    let (direction, like) = if up < down { (BinOp::Shr, right) } else { (BinOp::Shl, left) };
    let count = b.integer(b.ty(like), up.abs_diff(down).into());
    let moved = b.binary(direction, x, count);
    Some(b.binary_with(BinOp::And, moved, mask << up))
}

fn select(b: &mut Builder, mask: Val, then: Val, otherwise: Val) -> Option<Val> {
    if let Some(known) = b.as_const(mask) {
        return Some(if known.is_true() { then } else { otherwise });
    }
    match *b.op(mask) {
        _ if then == otherwise => Some(then),
        Op::Unary(UnOp::Not, opposite) => Some(b.select(opposite, otherwise, then)),
        _ => None,
    }
}

/// Two conversions of an integer as one, when the first lost nothing that the second keeps.
fn cast(b: &mut Builder, a: Val, ty: Type) -> Option<Val> {
    let &Op::Cast(original) = b.op(a) else { return None };
    let (from, via) = (b.ty(original).scalar, b.ty(a).scalar);
    [from, via, ty.scalar].iter().all(|it| it.is_integer()).then_some(())?;
    let keeps_value = via.range().0 <= from.range().0 && from.range().1 <= via.range().1;
    // A change of sign alone is free, and lets both share the widening.
    let is_direct = match via.bits().cmp(&ty.scalar.bits()) {
        Ordering::Less => keeps_value,
        Ordering::Equal => from.bits() >= via.bits(),
        Ordering::Greater => true,
    };
    (is_direct && (b.ty(original) == ty || !ty.is_vector())).then(|| b.emit(Op::Cast(original), ty))
}
