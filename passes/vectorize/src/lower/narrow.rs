//! Does vector arithmetic in the narrowest lanes that give the same result.
//!
//! Sources widen to stay clear of overflow: `(a[i] as i32 + b[i] as i32 + 1) >> 1`. Narrower lanes
//! are more lanes per instruction, so where a value is narrowed or compared, the operations behind
//! it are built again in a narrower type. The wide ones are then dead, unless something else needs
//! them. Two facts allow this: the low bits of `+ - * & | ^ <<` depend only on the low bits of their
//! operands, and any other operation can be done in a type that holds its operands whole.

use stripmine_ir::vector::{Op, Val};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp, Value};

use super::range::{LOOK_BACK, Range, fits, narrowest, union};
use super::{Lowerer, range};

/// How many operations are searched for the lanes that a value comes from.
const MOST_ANCESTORS: usize = 96;

impl Lowerer<'_> {
    /// `value as to`
    pub(super) fn cast(&mut self, value: Val, to: Scalar) -> Val {
        let from = self.b.ty(value);
        if !from.is_vector() || !from.scalar.is_integer() {
            return self.b.cast(value, to);
        }
        if let Some(extended) = self.extended_in_place(value, to) {
            return extended;
        }
        if to.is_integer() {
            let converted = self.low_bits(value, to, LOOK_BACK);
            if to.bits() < from.scalar.bits() {
                self.ranges.truncated.insert(converted, value);
            }
            return converted;
        }
        if let Some(whole) = self.as_whole_float(value, to) {
            return whole;
        }
        // Machines convert `i32`s to floats best.
        let value = match self.fits(value, Scalar::I32) {
            true => self.low_bits(value, Scalar::I32, LOOK_BACK),
            false => value,
        };
        self.b.cast(value, to)
    }

    /// `word as i8 as i32` by shifts or a mask, if the word cannot be had in narrow lanes.
    fn extended_in_place(&mut self, narrow: Val, to: Scalar) -> Option<Val> {
        let (&wide, from) = (self.ranges.truncated.get(&narrow)?, self.b.ty(narrow).scalar);
        let widens = to.is_integer()
            && (from.bits() + 1..=self.b.ty(wide).scalar.bits()).contains(&to.bits());
        let data = self.group.as_ref()?.body.widths.0;
        (widens && data.bits() >= to.bits() && self.b.is_available(wide)).then_some(())?;
        let word = self.cast(wide, to.signed());
        let extended = if from.is_signed() {
            let raised = self.b.binary_with(BinOp::Shl, word, to.bits() - from.bits());
            self.b.binary_with(BinOp::Shr, raised, to.bits() - from.bits())
        } else {
            self.b.binary_with(BinOp::And, word, from.mask())
        };
        Some(self.b.cast(extended, to))
    }

    /// `x as i64 as f32` without the integers, which few targets convert. The greatest `i64` rounds
    /// to 2^63, and adding zero makes a negative zero positive.
    fn as_whole_float(&mut self, integer: Val, to: Scalar) -> Option<Val> {
        let &Op::Cast(x) = self.b.op(integer) else { return None };
        let ty = self.b.ty(x);
        if ty.scalar != to || !to.is_float() || self.b.ty(integer).scalar != Scalar::I64 {
            return None;
        }
        let limit = 2f64.powi(63);
        let [least, zero, greatest] =
            [-limit, 0.0, limit].map(|it| self.b.constant(Value::float(to, it), ty.lanes));
        let whole = self.b.unary(UnOp::Trunc, x);
        let raised = self.b.binary(BinOp::Max, whole, least);
        let clamped = self.b.binary(BinOp::Min, raised, greatest);
        let positive = self.b.binary(BinOp::Add, clamped, zero);
        let is_number = self.b.compare(CmpOp::Eq, x, x);
        Some(self.b.select(is_number, positive, zero))
    }

    /// `a op b` on vectors, in narrower lanes where those are quicker.
    pub(super) fn narrowed_binary(&mut self, op: BinOp, a: Val, b: Val) -> Val {
        let wide = self.b.binary(op, a, b);
        if matches!(op, BinOp::Or | BinOp::Rotl | BinOp::Rotr)
            && let Some(shuffled) = self.as_byte_shuffle(wide)
        {
            return shuffled;
        }
        let ty = self.b.ty(wide).scalar;
        let slow = op == BinOp::Mul || op.divides_integers(ty);
        if !slow || !ty.is_integer() || ty.bits() < 64 || !self.fits(wide, Scalar::I32) {
            return wide;
        }
        let narrow = self.low_bits(wide, Scalar::I32, LOOK_BACK);
        self.b.cast(narrow, ty)
    }

    /// `a op b` on vectors.
    pub(super) fn narrowed_compare(&mut self, op: CmpOp, a: Val, b: Val) -> Val {
        let ty = self.b.ty(a).scalar;
        if !ty.is_integer() {
            return self.b.compare(op, a, b);
        }
        if let Some(test) = self.bit_test(op, a, b) {
            return test;
        }
        // `x + c == d` is `x == d - c`.
        if let (CmpOp::Eq | CmpOp::Ne, &Op::Binary(BinOp::Add, x, c)) = (op, self.b.op(a))
            && [c, b].iter().all(|&it| self.b.as_const(it).is_some())
        {
            let moved = self.b.binary(BinOp::Sub, b, c);
            return self.narrowed_compare(op, x, moved);
        }
        let wide = (op, a, b);
        let (a, b) = (self.clamped_near(a, b), self.clamped_near(b, a));
        let both = union(self.range(a), self.range(b));
        let narrow = self.cheapest_holder(both, &[a, b], Scalar::ALL);
        let (a, b) = (self.cast(a, narrow), self.cast(b, narrow));
        let mask = self.b.compare(op, a, b);
        if self.b.as_const(mask).is_none() {
            self.ranges.compared.insert(mask, wide);
        }
        mask
    }

    /// The narrowest of `types` that holds `range` and in which `values` can be computed from the
    /// start, or else their own type. Narrowing what is wide anyway would only add work.
    pub(super) fn cheapest_holder(
        &self,
        range: Range,
        values: &[Val],
        types: impl IntoIterator<Item = Scalar>,
    ) -> Scalar {
        let own = self.b.ty(values[0]).scalar;
        let data = self.group.as_ref().map_or(own, |group| group.body.widths.0);
        let serves = |&ty: &Scalar| {
            ty.is_integer()
                && (data.bits().min(32)..own.bits()).contains(&ty.bits())
                && fits(range, ty)
                && values.iter().all(|&value| self.is_born_within(value, ty))
        };
        types.into_iter().filter(serves).min_by_key(|ty| ty.bits()).unwrap_or(own)
    }

    /// Whether `value` is computed from nothing but uniform values and lanes no wider than `ty`.
    pub(super) fn is_born_within(&self, value: Val, ty: Scalar) -> bool {
        let mut pending = vec![value];
        for _ in 0..MOST_ANCESTORS {
            let Some(value) = pending.pop() else { return true };
            let own = self.b.ty(value).scalar;
            match *self.b.op(value) {
                _ if own.bits() <= ty.bits() && own.is_float() => return false,
                _ if own.bits() <= ty.bits() => {}
                Op::Const(_) | Op::ConstLanes(_) | Op::Splat(_) => {}
                Op::Cast(a) | Op::Unary(_, a) => pending.push(a),
                Op::Binary(_, a, b) | Op::Select(_, a, b) => pending.extend([a, b]),
                _ => return false,
            }
        }
        false
    }

    /// A uniform `i64` compares with `other` as it does when it is clamped to just beyond the range
    /// of `other`, and then it may fit narrow lanes too.
    fn clamped_near(&mut self, value: Val, other: Val) -> Val {
        let (&Op::Splat(scalar), ty) = (self.b.op(value), self.b.ty(value)) else { return value };
        let (least, greatest) = self.range(other);
        let near = (least - 1, greatest + 1);
        if ty.scalar != Scalar::I64 || !fits(near, Scalar::I32) || self.fits(value, Scalar::I32) {
            return value;
        }
        let raised = self.b.binary_with(BinOp::Max, scalar, near.0);
        let clamped = self.b.binary_with(BinOp::Min, raised, near.1);
        self.b.splat(clamped, ty.lanes)
    }

    /// `(x >> count) & 1` compared with 0 or 1, as a test of `x & (1 << count)`. Where the counts are
    /// constants, as they are when a bitmap is read, that needs no shift.
    fn bit_test(&mut self, op: CmpOp, bit: Val, expected: Val) -> Option<Val> {
        let expected = self.b.as_const(expected)?.bits();
        let &Op::Binary(BinOp::And, shifted, one) = self.b.op(bit) else { return None };
        let &Op::Binary(BinOp::Shr, word, counts) = self.b.op(shifted) else { return None };
        let is_test = matches!(op, CmpOp::Eq | CmpOp::Ne) && expected <= 1;
        let Op::ConstLanes(counts) = self.b.op(counts).clone() else { return None };
        if !is_test || self.b.as_const(one)?.bits() != 1 {
            return None;
        }
        let ty = self.b.ty(word);
        let bits = u64::from(ty.scalar.bits());
        let chosen = self.b.integers(ty, |lane| 1 << (counts[lane as usize] % bits));
        let isolated = self.b.binary(BinOp::And, word, chosen);
        let op = if (op == CmpOp::Eq) == (expected == 1) { CmpOp::Eq } else { CmpOp::Ne };
        Some(self.b.compare(op, isolated, chosen))
    }

    /// An integer vector converted to the integer type `to`.
    fn low_bits(&mut self, value: Val, to: Scalar, depth: u32) -> Val {
        if depth == 0 || to.bits() >= self.b.ty(value).scalar.bits() {
            return self.b.cast(value, to);
        }
        if let Some(&narrow) = self.ranges.narrowed.get(&(value, to))
            && self.b.is_available(narrow)
        {
            return narrow;
        }
        let rebuilt = self.rebuilt(value, to, depth - 1).unwrap_or(value);
        let narrow = self.b.cast(rebuilt, to);
        self.ranges.narrowed.insert((value, to), narrow);
        narrow
    }

    /// A value of a narrower type than `value`, with the same low bits as far as `to` goes.
    fn rebuilt(&mut self, value: Val, to: Scalar, depth: u32) -> Option<Val> {
        use BinOp::*;
        let ty = self.b.ty(value);
        Some(match *self.b.op(value) {
            Op::Cast(a) if self.b.ty(a).scalar.is_float() => return None,
            Op::Cast(a) => self.low_bits(a, to, depth),
            Op::Splat(scalar) => {
                let scalar = self.b.cast(scalar, to);
                self.b.splat(scalar, ty.lanes)
            }
            Op::ConstLanes(ref lanes) => {
                let lanes = lanes.clone();
                self.b.integers(ty.with_scalar(to), |lane| lanes[lane as usize].into())
            }
            Op::Select(mask, a, b) => {
                let [a, b] = [a, b].map(|arm| self.low_bits(arm, to, depth));
                self.b.select(mask, a, b)
            }
            Op::Unary(op @ (UnOp::Neg | UnOp::Not), a) => {
                let a = self.low_bits(a, to, depth);
                self.b.unary(op, a)
            }
            Op::Unary(UnOp::Abs, a) => self.narrow_abs(a, to, depth)?,
            Op::Binary(op @ (Add | Sub | Mul | And | Or | Xor), a, b) => {
                let [a, b] = [a, b].map(|operand| self.low_bits(operand, to, depth));
                self.b.binary(op, a, b)
            }
            Op::Binary(Shl, a, count) => match self.constant_count(count)? {
                count if count >= to.bits() => self.b.constant(Value::zero(to), ty.lanes),
                count => {
                    let a = self.low_bits(a, to, depth);
                    self.b.binary_with(Shl, a, count)
                }
            },
            Op::Binary(Shr, a, count) => {
                let count = self.constant_count(count)?;
                self.narrow_shift(a, count, to, depth)?
            }
            Op::Binary(op @ (Min | Max | Div | Rem | FloorDiv | FloorRem), a, b) => {
                if let Some(saturated) = self.saturated(value, to, depth) {
                    return Some(saturated);
                }
                let all = [a, b, value].map(|part| self.range(part)).into_iter().reduce(union)?;
                let whole = self.holder(all, value, to)?;
                let [a, b] = [a, b].map(|operand| self.low_bits(operand, whole, depth));
                self.b.binary(op, a, b)
            }
            _ => return None,
        })
    }

    /// The narrowest type, from `to` up, that holds `range` and is narrower than `value`.
    fn holder(&self, range: Range, value: Val, to: Scalar) -> Option<Scalar> {
        let least = narrowest(range)?;
        let holder = if least.bits() < to.bits() { to.signed() } else { least };
        (holder.bits() < self.b.ty(value).scalar.bits()).then_some(holder)
    }

    fn constant_count(&self, count: Val) -> Option<u32> {
        self.b.as_const(count).map(|count| count.bits() as u32 % count.ty().bits())
    }

    /// The type of 8 or 16 bits that holds both, the one of `to` if that does.
    fn small_holder(&mut self, a: Val, b: Val, to: Scalar) -> Option<Scalar> {
        let both = union(self.range(a), self.range(b));
        let narrow = if fits(both, to) { Some(to) } else { narrowest(both) };
        narrow.filter(|narrow| narrow.bits() <= 16 && narrow.bits() < self.b.ty(a).scalar.bits())
    }

    fn narrow_abs(&mut self, a: Val, to: Scalar, depth: u32) -> Option<Val> {
        if let Some((x, y, ty)) = self.as_difference(a, to) {
            let [x, y] = [x, y].map(|operand| self.low_bits(operand, ty, depth));
            let [larger, smaller] = [BinOp::Max, BinOp::Min].map(|op| self.b.binary(op, x, y));
            let distance = self.b.binary(BinOp::Sub, larger, smaller);
            return Some(self.b.cast(distance, ty.unsigned()));
        }
        let (least, greatest) = self.range(a);
        let whole = self.holder((least.min(-greatest), greatest.max(-least)), a, to)?;
        let a = self.low_bits(a, whole, depth);
        Some(self.b.unary(UnOp::Abs, a))
    }

    /// The two sides of a signed `x - y` that cannot wrap, and the small type that holds them.
    pub(super) fn as_difference(&mut self, value: Val, to: Scalar) -> Option<(Val, Val, Scalar)> {
        let &Op::Binary(BinOp::Sub, x, y) = self.b.op(value) else { return None };
        let ty = self.small_holder(x, y, to)?;
        self.b.ty(value).scalar.is_signed().then_some((x, y, ty))
    }

    /// `a >> count`: an average, the high half of a product, or a shift of fewer bits.
    fn narrow_shift(&mut self, a: Val, count: u32, to: Scalar, depth: u32) -> Option<Val> {
        let wide = self.b.ty(a);
        if count == 1
            && let Some((x, y)) = self.as_sum_plus_one(a)
            && let Some(ty) = self.small_holder(x, y, to.unsigned()).filter(|ty| !ty.is_signed())
        {
            let [x, y] = [x, y].map(|operand| self.low_bits(operand, ty, depth));
            return Some(self.b.emit(Op::Average(x, y), wide.with_scalar(ty)));
        }
        if let Op::Binary(BinOp::Mul, x, y) = *self.b.op(a)
            && (16..32).contains(&count)
            && let Some(ty) = self.small_holder(x, y, to).filter(|ty| ty.bits() == 16)
            && range::binary(BinOp::Mul, self.range(x), self.range(y), ty)
                .is_some_and(|product| fits(product, wide.scalar))
        {
            let [x, y] = [x, y].map(|operand| self.low_bits(operand, ty, depth));
            let high = self.b.binary(BinOp::MulHi, x, y);
            return Some(self.b.binary_with(BinOp::Shr, high, count - 16));
        }
        if let Some(fields) = self.shifted_fields(a, count, to, depth) {
            return Some(fields);
        }
        let range = self.range(a);
        let needed = (to.bits() + count).next_power_of_two();
        let whole = self.holder(range, a, to).filter(|whole| count < whole.bits());
        let enough = (needed < wide.scalar.bits()).then(|| Scalar::integer(needed, false));
        let narrow = whole.into_iter().chain(enough).min_by_key(|ty| ty.bits())?;
        let a = self.low_bits(a, narrow, depth);
        Some(self.b.binary_with(BinOp::Shr, a, count))
    }

    /// `a >> count` of a word that was put together from narrow fields, as in `x << 8 | y`, by
    /// shifting each field. The word itself is then never made.
    fn shifted_fields(&mut self, a: Val, count: u32, to: Scalar, depth: u32) -> Option<Val> {
        let (ty, (least, greatest)) = (self.b.ty(a), self.range(a));
        if least >= 0 && greatest >> count == 0 {
            return Some(self.b.integer(ty.with_scalar(to), 0));
        }
        if self.fits(a, to.unsigned()) || !self.is_born_within(a, to) {
            return None;
        }
        match *self.b.op(a) {
            Op::Binary(BinOp::Or, x, y) => {
                let [x, y] = [x, y].map(|field| {
                    let shifted = self.b.binary_with(BinOp::Shr, field, count);
                    self.low_bits(shifted, to, depth)
                });
                Some(self.b.binary(BinOp::Or, x, y))
            }
            Op::Binary(BinOp::Shl, field, up) => {
                let exact =
                    range::binary(BinOp::Shl, self.range(field), self.range(up), ty.scalar)?;
                let up = self.constant_count(up).filter(|_| fits(exact, ty.scalar))?;
                let op = if up < count { BinOp::Shr } else { BinOp::Shl };
                let moved = self.b.binary_with(op, field, up.abs_diff(count));
                Some(self.low_bits(moved, to, depth))
            }
            _ => None,
        }
    }

    fn as_sum_plus_one(&self, value: Val) -> Option<(Val, Val)> {
        let &Op::Binary(BinOp::Add, sum, one) = self.b.op(value) else { return None };
        let &Op::Binary(BinOp::Add, x, y) = self.b.op(sum) else { return None };
        (self.b.as_const(one)?.bits() == 1).then_some((x, y))
    }

    /// A value that `min` and `max` clamp to the range of a narrow type, by saturating operations.
    fn saturated(&mut self, value: Val, to: Scalar, depth: u32) -> Option<Val> {
        let (mut inner, mut limits) = (value, Vec::new());
        while let Op::Binary(op @ (BinOp::Min | BinOp::Max), operand, limit) = *self.b.op(inner)
            && let Some(limit) = self.b.as_const(limit).map(Value::as_i128)
        {
            limits.push((op, (limit, limit)));
            inner = operand;
        }
        // The known range of `value` may be wider than this, which would hide one of the limits.
        let (unclamped, wide) = (self.range(inner), self.b.ty(value).scalar);
        let clamp = |so_far, (op, limit)| range::binary(op, so_far, limit, wide);
        let clamped = limits.into_iter().rev().try_fold(unclamped, clamp)?;
        let types = [to, to.signed(), to.unsigned()];
        let saturates_to =
            |ty: &Scalar| (unclamped.0.max(ty.range().0), unclamped.1.min(ty.range().1));
        let exact = types.into_iter().find(|ty| saturates_to(ty) == clamped);
        let ty =
            exact.or(types.into_iter().find(|&ty| fits(clamped, ty) && !fits(unclamped, ty)))?;
        let result = self.b.ty(value).with_scalar(ty);
        if inner == value || clamped.0 >= clamped.1 || ty.bits() > 16 {
            return None;
        }
        let saturated = if let Op::Binary(op @ (BinOp::Add | BinOp::Sub), x, y) = *self.b.op(inner)
            && self.small_holder(x, y, ty) == Some(ty)
            && range::binary(op, self.range(x), self.range(y), ty) == Some(unclamped)
        {
            let [x, y] = [x, y].map(|operand| self.low_bits(operand, ty, depth));
            self.b.emit(Op::Saturating(op, x, y), result)
        } else {
            let mut wider =
                [Scalar::I16, Scalar::I32].into_iter().filter(|it| it.bits() > ty.bits());
            let source = wider.find(|&source| fits(unclamped, source))?;
            let inner = self.low_bits(inner, source, depth);
            self.b.emit(Op::SaturatingCast(inner), result)
        };
        // Narrower limits take fewer registers afterwards.
        Some(exact.map_or_else(
            || {
                let raised = self.b.binary_with(BinOp::Max, saturated, clamped.0);
                self.b.binary_with(BinOp::Min, raised, clamped.1)
            },
            |_| saturated,
        ))
    }
}
