//! Operations on one register or one scalar: the dispatch, and the short expansions.

use stripmine_ir::vector::{Op, Val};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp, Value};

use super::emitter::Emitter;

impl Emitter<'_> {
    pub fn unary(&mut self, op: UnOp, x: Val) -> Val {
        let ty = self.ty(x);
        if op == UnOp::Popcount
            && self.set.is_neon()
            && !ty.is_vector()
            && ty.bits() == 64
            && self.range(x).within(0, 15)
        {
            return self.count_four_bits(x);
        }
        if self.set.has_unary(op, ty) || self.b.as_const(x).is_some() {
            return self.b.unary(op, x);
        }
        match op {
            UnOp::Neg => {
                let zero = self.zero(ty);
                self.binary(BinOp::Sub, zero, x)
            }
            UnOp::Abs if self.range(x).least >= 0 => x,
            UnOp::Abs => {
                let sign = self.sign_fill(x);
                self.negate_where(sign, x)
            }
            UnOp::Popcount | UnOp::Clz | UnOp::Ctz => self.count_bits(op, x),
            _ => self.round(op, x),
        }
    }

    pub fn not(&mut self, x: Val) -> Val {
        self.b.unary(UnOp::Not, x)
    }

    /// The value of which `x` is the complement, if that is how it is computed.
    pub fn complemented(&self, x: Val) -> Option<Val> {
        let &Op::Unary(UnOp::Not, original) = self.b.op(x) else { return None };
        Some(original)
    }

    /// `-x` where `sign` is -1, and `x` where it is 0.
    pub fn negate_where(&mut self, sign: Val, x: Val) -> Val {
        let flipped = self.binary(BinOp::Xor, x, sign);
        self.binary(BinOp::Sub, flipped, sign)
    }

    /// Rounds without an instruction for it. Adding 2^52 to an `f64` leaves no room for a fraction,
    /// so the addition rounds it to the nearest integer.
    fn round(&mut self, op: UnOp, x: Val) -> Val {
        let fraction_bits = if self.ty(x).scalar == Scalar::F32 { 23 } else { 52 };
        let limit = self.float_like(x, 2f64.powi(fraction_bits));
        let size = self.unary(UnOp::Abs, x);
        let shifted = self.binary(BinOp::Add, size, limit);
        let mut nearest = self.binary(BinOp::Sub, shifted, limit);
        if op != UnOp::Round {
            let exact = if op == UnOp::Trunc { size } else { x };
            if op != UnOp::Trunc {
                nearest = self.binary(BinOp::CopySign, nearest, x);
            }
            let (past, back) = if op == UnOp::Ceil { (CmpOp::Lt, 1.0) } else { (CmpOp::Gt, -1.0) };
            let overshot = self.compare(past, nearest, exact);
            let (back, stay) = (self.float_like(x, back), self.float_like(x, 0.0));
            let correction = self.select(overshot, back, stay);
            nearest = self.binary(BinOp::Add, nearest, correction);
        }
        let rounded = self.binary(BinOp::CopySign, nearest, x);
        let has_fraction = self.compare(CmpOp::Lt, size, limit);
        self.select(has_fraction, rounded, x)
    }

    pub fn binary(&mut self, op: BinOp, x: Val, y: Val) -> Val {
        let ty = self.ty(x);
        if let (Some(a), Some(b)) = (self.b.as_const(x), self.b.as_const(y)) {
            return self.b.constant(op.eval(a, b).unwrap_or(a), ty.lanes);
        }
        match op {
            BinOp::Shl | BinOp::Shr => self.shift(op, x, y),
            BinOp::Rotl | BinOp::Rotr => self.rotate(op, x, y),
            BinOp::Mul if ty.scalar.is_integer() => self.multiply(x, y),
            BinOp::Div if let Some(factor) = self.b.as_const(y).and_then(exact_reciprocal) => {
                let factor = self.b.constant(factor, ty.lanes);
                self.b.binary(BinOp::Mul, x, factor)
            }
            BinOp::And | BinOp::Or if ty.is_vector() => self.logic(op, x, y),
            BinOp::Add if ty.is_vector() && ty.scalar.is_integer() => self.add(x, y),
            _ if self.set.has_binary(op, ty) => self.b.binary(op, x, y),
            BinOp::Min | BinOp::Max => {
                let better =
                    self.compare(if op == BinOp::Min { CmpOp::Lt } else { CmpOp::Gt }, y, x);
                self.select(better, y, x)
            }
            BinOp::MulHi => self.multiply_high(x, y),
            BinOp::CopySign => {
                let (size, sign) = (self.signed(x), self.signed(y));
                let (least, greatest) = ty.scalar.signed().range();
                let size = self.binary_with(BinOp::And, size, greatest);
                let sign = self.binary_with(BinOp::And, sign, least);
                let both = self.binary(BinOp::Or, size, sign);
                self.bitcast_like(both, x)
            }
            _ => self.divide(op, x, y),
        }
    }

    /// A negation is absorbed, or moved to the result. Counting the lanes of masks leads to many.
    fn add(&mut self, x: Val, y: Val) -> Val {
        let negated = |value: Val| match *self.b.op(value) {
            Op::Binary(BinOp::Sub, zero, original) if self.is_const(zero, 0) => Some(original),
            _ => None,
        };
        match (negated(x), negated(y)) {
            (Some(x), Some(y)) => {
                let sum = self.add(x, y);
                self.unary(UnOp::Neg, sum)
            }
            (None, Some(y)) => self.binary(BinOp::Sub, x, y),
            (Some(x), None) => self.binary(BinOp::Sub, y, x),
            (None, None) => self.add_pairs(x, y).unwrap_or_else(|| self.b.binary(BinOp::Add, x, y)),
        }
    }

    /// NEON's one instruction for `low + high`, if those are the two halves of each lane of one value.
    fn add_pairs(&mut self, low: Val, high: Val) -> Option<Val> {
        let ty = self.ty(low);
        let half = Scalar::integer((ty.scalar.bits() / 2).max(8), false);
        let (&Op::Binary(BinOp::And, whole, mask), &Op::Binary(BinOp::Shr, same, count)) =
            (self.b.op(low), self.b.op(high))
        else {
            return None;
        };
        let exists = self.set.is_neon() && matches!(ty.scalar, Scalar::U16 | Scalar::U32);
        let are_halves =
            self.is_const(mask, half.mask() as i64) && self.is_const(count, half.bits().into());
        (exists && whole == same && are_halves).then(|| {
            let halves = self.bitcast(whole, half);
            self.b.emit(Op::AddPairs(halves), ty)
        })
    }

    /// `And` or `Or`. A complement is absorbed, or moved to the result where its user may absorb it.
    fn logic(&mut self, op: BinOp, x: Val, y: Val) -> Val {
        let ty = self.ty(x);
        let known = self.b.as_const(x).or(self.b.as_const(y));
        let folds = known.is_some_and(|known| [0, ty.scalar.mask()].contains(&known.bits()));
        match (op, self.complemented(x), self.complemented(y)) {
            (_, Some(x), Some(y)) => {
                let dual =
                    self.b.binary(if op == BinOp::And { BinOp::Or } else { BinOp::And }, x, y);
                self.not(dual)
            }
            (BinOp::And, None, Some(y)) if !folds => self.b.emit(Op::AndNot(x, y), ty),
            (BinOp::And, Some(x), None) if !folds => self.b.emit(Op::AndNot(y, x), ty),
            _ => self.b.binary(op, x, y),
        }
    }

    pub fn fma(&mut self, x: Val, y: Val, z: Val) -> Val {
        let (op, ty) = (Op::Fma(x, y, z), self.ty(x));
        match self.set.has(self.b.function(), &op, ty) {
            true => self.b.emit(op, ty),
            false => self.scalarize([x, y, z], |e, [x, y, z]| e.fma(x, y, z)),
        }
    }

    /// Gives a mask for the type of the operands. x86 before AVX-512 has only `==` and signed `>`.
    pub fn compare(&mut self, op: CmpOp, x: Val, y: Val) -> Val {
        let ty = self.ty(x);
        if self.set.has_comparison(op, ty) {
            return self.b.emit(Op::Compare(op, x, y), self.set.mask_type(ty));
        }
        let (least, greatest) = ty.scalar.range();
        let constant = self.b.as_const(y).map(|value| value.as_i128());
        let (signed, fits_signed) = (ty.scalar.is_signed(), ty.scalar.signed());
        match (op, constant) {
            _ if !signed && self.range(x).fits(fits_signed) && self.range(y).fits(fits_signed) => {
                let (x, y) = (self.signed(x), self.signed(y));
                self.compare(op, x, y)
            }
            (CmpOp::Lt, _) => self.compare(CmpOp::Gt, y, x),
            (CmpOp::Gt, _) => {
                let [x, y] = [x, y].map(|value| {
                    let value = self.signed(value);
                    self.binary_with(BinOp::Xor, value, fits_signed.range().0)
                });
                self.compare(CmpOp::Gt, x, y)
            }
            (CmpOp::Le | CmpOp::Ge, _) if !signed && self.set.has_binary(BinOp::Min, ty) => {
                let bound =
                    self.binary(if op == CmpOp::Le { BinOp::Min } else { BinOp::Max }, x, y);
                self.compare(CmpOp::Eq, bound, x)
            }
            (CmpOp::Le, Some(y)) if y < greatest => self.compare_with(CmpOp::Lt, x, y + 1),
            (CmpOp::Ge, Some(y)) if y > least => self.compare_with(CmpOp::Gt, x, y - 1),
            _ => {
                let opposite = op.negated(ty.scalar).expect("integers are totally ordered");
                let opposite = self.compare(opposite, x, y);
                self.not(opposite)
            }
        }
    }

    pub fn select(&mut self, mask: Val, then: Val, otherwise: Val) -> Val {
        let (ty, lane) = (self.ty(then), self.ty(mask).scalar);
        if let Some(opposite) = self.complemented(mask) {
            return self.select(opposite, otherwise, then);
        }
        if lane == Scalar::Bool || self.b.as_const(mask).is_some() {
            return self.b.select(mask, then, otherwise);
        }
        // A blend is dearer than logic, which a mask of integers allows.
        if self.is_const(otherwise, 0) && self.is_const(then, 1) && ty.scalar.is_integer() {
            let minus_one = self.bitcast_like(mask, then);
            return self.unary(UnOp::Neg, minus_one);
        }
        if self.is_const(otherwise, 0) {
            return self.binary_as(lane, BinOp::And, then, mask);
        }
        if self.is_const(then, 0) {
            let clear = self.not(mask);
            return self.binary_as(lane, BinOp::And, otherwise, clear);
        }
        if self.is_const(then, -1) {
            return self.binary_as(lane, BinOp::Or, otherwise, mask);
        }
        match *self.b.op(then) {
            Op::Binary(op @ (BinOp::Add | BinOp::Sub | BinOp::Or | BinOp::Xor), old, change)
                if old == otherwise && ty.scalar.is_integer() =>
            {
                let zero = self.zero(ty);
                let change = self.select(mask, change, zero);
                self.binary(op, old, change)
            }
            _ => self.b.select(mask, then, otherwise),
        }
    }
}

/// The reciprocal of a float that is a power of two, if its type holds that too.
fn exact_reciprocal(divisor: Value) -> Option<Value> {
    let float = Some(divisor).filter(|divisor| divisor.ty().is_float())?.as_f64();
    let reciprocal = Value::float(divisor.ty(), 1.0 / float);
    let is_power_of_two = float.is_normal() && float.to_bits() << 12 == 0;
    (is_power_of_two && reciprocal.as_f64() * float == 1.0).then_some(reciprocal)
}
