//! Integer division.
//!
//! A divisor that is constant, or the same for many dividends, becomes a multiplication by its
//! scaled reciprocal (Granlund and Montgomery, "Division by invariant integers using
//! multiplication", 1994). For a `u32`, `n / 5` is `mulhi(n, 0xcccccccd) >> 2`, because 0xcccccccd
//! is 2^34 / 5 rounded up, and the error stays below 1/5 for every `n`.

use super::vector::Vector;
use stripmine_ir::Scalar::{self, F32, F64, I32, U64};
use stripmine_ir::vector::{Op, Val};
use stripmine_ir::{BinOp, CmpOp, UnOp};

use super::emitter::Emitter;
use super::range::Range;

impl Emitter<'_> {
    /// `Div`, `Rem`, `FloorDiv` or `FloorRem`. Any divisor is safe, and zero gives any value.
    pub fn divide(&mut self, op: BinOp, n: Val, d: Val) -> Val {
        let lane = self.ty(n).scalar;
        let wants_quotient = matches!(op, BinOp::Div | BinOp::FloorDiv);
        let floors = matches!(op, BinOp::FloorDiv | BinOp::FloorRem);
        let constant = self.b.as_const(d).map(|d| d.as_i128());
        if constant == Some(0) {
            return n;
        }
        if lane.is_signed() && self.range(n).least >= 0 && self.range(d).least >= 0 {
            return self.binary_as(lane.unsigned(), op, n, d);
        }
        if let Some(power) = constant.filter(|&d| d > 0 && d.count_ones() == 1)
            && (floors || !lane.is_signed())
        {
            return match wants_quotient {
                true => self.binary_with(BinOp::Shr, n, power.ilog2()),
                false => self.binary_with(BinOp::And, n, power - 1),
            };
        }
        let (quotient, remainder) = self.quotient_and_remainder(n, d);
        if !floors || !lane.is_signed() {
            return if wants_quotient { quotient } else { remainder };
        }
        // Truncation rounded up if there is a remainder, and its sign is not that of the divisor.
        let mut rounded_up = remainder;
        if self.range(d).least < 0 {
            let signs = self.binary(BinOp::Xor, remainder, d);
            let exact = self.compare_with(CmpOp::Eq, remainder, 0);
            let zero = self.int_like(n, 0);
            rounded_up = self.select(exact, zero, signs);
        }
        let rounded_up = self.sign_fill(rounded_up);
        if wants_quotient {
            return self.binary(BinOp::Add, quotient, rounded_up);
        }
        let correction = self.binary(BinOp::And, d, rounded_up);
        self.binary(BinOp::Add, remainder, correction)
    }

    /// Whichever of the two is not used is removed as dead code.
    fn quotient_and_remainder(&mut self, n: Val, d: Val) -> (Val, Val) {
        let ty = self.ty(n);
        let is_short = ty.scalar.bits() < 64;
        let is_reused = ty.is_vector() || self.b.depth(d) < self.hot_loops;
        let quotient = match (self.b.as_const(d), self.uniform(d)) {
            (Some(d), _) if let Some(quotient) = self.by_float_reciprocal(n, d.as_i128()) => {
                quotient
            }
            (Some(d), _) if ty.scalar.is_signed() => self.by_signed_constant(n, d.as_i128()),
            (Some(d), _) => self.by_unsigned_constant(n, d.bits().into()),
            (None, Some(d)) if is_short && is_reused => self.by_invariant(n, d),
            (None, Some(divisor)) if ty.scalar == U64 && self.b.depth(d) < self.hot_loops => {
                return self.by_barrett(n, d, divisor);
            }
            _ if !ty.is_vector() => return self.by_instruction(n, d),
            _ if is_short => self.in_floating_point(n, d),
            _ if self.set.is_wide() => self.long_quotient(n, d),
            _ => {
                let quotient = self.scalarize([n, d], |e, [n, d]| e.by_instruction(n, d).0);
                return (quotient, self.scalarize([n, d], |e, [n, d]| e.by_instruction(n, d).1));
            }
        };
        let product = self.binary(BinOp::Mul, quotient, d);
        (quotient, self.binary(BinOp::Sub, n, product))
    }

    /// Barrett's reduction, for a `u64` by the scalar `divisor` that `d` holds in each lane. The reciprocal is
    /// rounded down, so the first quotient is right or one too small.
    fn by_barrett(&mut self, n: Val, d: Val, divisor: Val) -> (Val, Val) {
        let all_ones = self.int_like(divisor, u64::MAX);
        let reciprocal = self.by_instruction(all_ones, divisor).0;
        let reciprocal = self.b.splat(reciprocal, self.ty(n).lanes);
        let quotient = self.binary(BinOp::MulHi, n, reciprocal);
        let product = self.binary(BinOp::Mul, quotient, d);
        let remainder = self.binary(BinOp::Sub, n, product);
        let is_short = self.compare(CmpOp::Ge, remainder, d);
        let (more, less) =
            (self.binary_with(BinOp::Add, quotient, 1), self.binary(BinOp::Sub, remainder, d));
        (self.select(is_short, more, quotient), self.select(is_short, less, remainder))
    }

    /// Most 64-bit integers are small, and then divide in floating point like 32-bit ones.
    fn long_quotient(&mut self, n: Val, d: Val) -> Val {
        let lane = self.ty(n).scalar;
        let bias = if lane.is_signed() { 1 << 30 } else { 0 };
        let [raised_n, raised_d] = [n, d].map(|value| self.binary_with(BinOp::Add, value, bias));
        let both = self.binary(BinOp::Or, raised_n, raised_d);
        let excess = self.shift_as(U64, BinOp::Shr, both, 31);
        let is_large = self.compare_with(CmpOp::Ne, excess, 0);
        let is_large =
            Vector::new(self.ty(n).with_scalar(lane.signed()), [is_large].into_iter().collect());
        let any_is_large = self.reduce_mask(BinOp::Or, &is_large);
        let [dividend, divisor] = [n, d].map(|value| {
            let short = self.cast(&self.single(value), I32, Range::full(lane));
            self.cast(&short, F64, Range::full(I32))
        });
        let ratio = self.zip(&dividend, &divisor, |e, n, d| e.binary(BinOp::Div, n, d));
        let quotient = self.truncate(&ratio, I32);
        let usual = self.cast(&quotient, lane, Range::full(I32));
        let each = |e: &mut Self| {
            let quotient = e.scalarize([n, d], |e, [n, d]| e.by_instruction(n, d).0);
            e.single(quotient)
        };
        self.unless(any_is_large, &usual, each).parts[0]
    }

    /// Divides by 1 where the machine would trap.
    fn by_instruction(&mut self, n: Val, d: Val) -> (Val, Val) {
        let lane = self.ty(n).scalar;
        let wide = Scalar::integer(lane.bits().max(32), lane.is_signed());
        let (n, mut d) = (self.b.cast(n, wide), self.b.cast(d, wide));
        let (range, one) = (self.range(d), self.int_like(d, 1));
        let mut by_minus_one = None;
        if range.least < 0 {
            let next = self.binary(BinOp::Add, d, one);
            let next = self.unsigned(next);
            let traps = self.compare_with(CmpOp::Le, next, 1);
            (d, by_minus_one) = (self.select(traps, one, d), Some(traps));
        } else if range.least == 0 {
            d = self.binary(BinOp::Max, d, one);
        }
        let [mut quotient, remainder] =
            [BinOp::Div, BinOp::Rem].map(|op| self.b.emit(Op::Divide(op, n, d), wide.into()));
        if let Some(by_minus_one) = by_minus_one {
            let negated = self.unary(UnOp::Neg, n);
            quotient = self.select(by_minus_one, negated, quotient);
        }
        (self.b.cast(quotient, lane), self.b.cast(remainder, lane))
    }

    /// A quotient of integers that a float holds exactly never rounds up to the next integer.
    fn in_floating_point(&mut self, n: Val, d: Val) -> Val {
        let lane = self.ty(n).scalar;
        let (float, integer) = if lane.bits() == 32 { (F64, lane) } else { (F32, I32) };
        let [dividend, divisor] = [n, d].map(|value| {
            let (lanes, range) = (self.single(value), self.range(value));
            self.cast(&lanes, float, range)
        });
        let ratio = self.zip(&dividend, &divisor, |e, n, d| e.binary(BinOp::Div, n, d));
        let quotient = self.truncate(&ratio, integer);
        let quotient = self.cast(&quotient, lane, Range::full(integer));
        let quotient = self.standard(&quotient).parts[0];
        if lane != I32 || self.set.is_wide() {
            return quotient;
        }
        // `MIN / -1` is out of range, and this conversion does not give `MIN` for it.
        let (by_minus_one, negated) =
            (self.compare_with(CmpOp::Eq, d, -1), self.unary(UnOp::Neg, n));
        self.select(by_minus_one, negated, quotient)
    }

    /// x86 has no high half for 32-bit lanes. With a reciprocal that is rounded up, the product of
    /// floats is never below the quotient, and for `|n|` up to 2^20 it errs by less than `1 / d`.
    fn by_float_reciprocal(&mut self, n: Val, d: i128) -> Option<Val> {
        const SMALL: i128 = 1 << 20;
        let ty = self.ty(n);
        let suits = ty.is_vector() && ty.scalar.bits() == 32 && self.set.is_wide();
        let is_plain = (3..SMALL).contains(&d) && d.count_ones() > 1;
        (suits && is_plain && self.range(n).within(-SMALL, SMALL)).then(|| {
            let signed = self.signed(n);
            let float = self.b.cast(signed, F32);
            let ratio = self.float_with(BinOp::Mul, float, (1.0 / d as f32).next_up().into());
            let quotient = self.b.emit(Op::Truncate(ratio), ty.with_scalar(I32));
            self.bitcast_like(quotient, n)
        })
    }

    /// For a divisor that is not a power of two.
    fn by_unsigned_constant(&mut self, n: Val, d: u128) -> Val {
        let (bits, greatest) = (self.ty(n).scalar.bits(), self.range(n).greatest as u128);
        for shift in [0, d.ilog2()] {
            let (multiplier, excess) = reciprocal(bits + shift, d);
            if (excess * greatest) >> (bits + shift) == 0 {
                let high = self.binary_with(BinOp::MulHi, n, multiplier as i128);
                return self.binary_with(BinOp::Shr, high, shift);
            }
        }
        let log = d.ilog2() + 1;
        let multiplier = (((1 << log) - d) << bits) / d + 1;
        let constants =
            [multiplier as i128, 1, (log - 1).into()].map(|value| self.int_like(n, value));
        self.unsigned_quotient(n, constants)
    }

    fn by_signed_constant(&mut self, n: Val, d: i128) -> Val {
        let (lane, size) = (self.ty(n).scalar, d.unsigned_abs());
        let (bits, log) = (lane.bits(), size.ilog2());
        let quotient = if size == 1 {
            n
        } else if size.is_power_of_two() {
            // Adding `size - 1` to a negative dividend makes the shift round towards zero.
            let sign = if log == 1 { n } else { self.sign_fill(n) };
            let bias = self.shift_as(lane.unsigned(), BinOp::Shr, sign, bits - log);
            let biased = self.binary(BinOp::Add, n, bias);
            self.binary_with(BinOp::Shr, biased, log)
        } else {
            let is_exact = |&shift: &u32| reciprocal(bits + shift, size).1 < 2 << shift;
            let shift = [0, log - 1].into_iter().find(is_exact).unwrap_or(log);
            let multiplier = reciprocal(bits + shift, size).0 as i128;
            let constants = [multiplier, shift.into()].map(|value| self.int_like(n, value));
            self.signed_quotient(n, constants, shift == log)
        };
        if d < 0 { self.unary(UnOp::Neg, quotient) } else { quotient }
    }

    /// Computes the reciprocal of a scalar of up to 32 bits, which the builder hoists.
    fn by_invariant(&mut self, n: Val, d: Val) -> Val {
        let ty = self.ty(n);
        let (bits, signed) = (ty.scalar.bits(), ty.scalar.is_signed());
        let size = self.b.cast(d, Scalar::integer(64, signed));
        let size = self.unary(UnOp::Abs, size);
        let size = self.unsigned(size);
        let size = self.binary_with(BinOp::Max, size, 1);
        // `log` is the logarithm rounded up, and `shift` one less unless that is negative.
        let below = self.binary_with(BinOp::Add, size, -1);
        let (width, zeros) = (self.int_like(size, 64), self.unary(UnOp::Clz, below));
        let log = self.binary(BinOp::Sub, width, zeros);
        let halving = self.binary_with(BinOp::Min, log, 1);
        let shift = self.binary(BinOp::Sub, log, halving);

        let one = self.int_like(size, 1);
        let mut scale = self.binary(BinOp::Shl, one, if signed { shift } else { log });
        if !signed {
            scale = self.binary(BinOp::Sub, scale, size);
        }
        let scale = self.binary_with(BinOp::Shl, scale, bits);
        let multiplier = self.b.emit(Op::Divide(BinOp::Div, scale, size), U64.into());
        let multiplier = self.binary(BinOp::Add, multiplier, one);

        let sign = self.sign_fill(d);
        let [multiplier, halving, shift, sign] = [multiplier, halving, shift, sign].map(|value| {
            let lane = self.b.cast(value, ty.scalar);
            self.b.splat(lane, ty.lanes)
        });
        if !signed {
            return self.unsigned_quotient(n, [multiplier, halving, shift]);
        }
        let quotient = self.signed_quotient(n, [multiplier, shift], true);
        self.negate_where(sign, quotient)
    }

    /// The multiplier lacks its top bit, for which `n` is added, by halves so as not to overflow.
    fn unsigned_quotient(&mut self, n: Val, [multiplier, halving, shift]: [Val; 3]) -> Val {
        let high = self.binary(BinOp::MulHi, n, multiplier);
        let rest = self.binary(BinOp::Sub, n, high);
        let rest = self.binary(BinOp::Shr, rest, halving);
        let sum = self.binary(BinOp::Add, high, rest);
        self.binary(BinOp::Shr, sum, shift)
    }

    /// If the multiplier has `wrapped` past the greatest signed value, adding `n` makes up for it.
    fn signed_quotient(&mut self, n: Val, [multiplier, shift]: [Val; 2], wrapped: bool) -> Val {
        let mut high = self.binary(BinOp::MulHi, n, multiplier);
        if wrapped {
            high = self.binary(BinOp::Add, high, n);
        }
        let (floor, sign) = (self.binary(BinOp::Shr, high, shift), self.sign_fill(n));
        self.binary(BinOp::Sub, floor, sign)
    }
}

/// `2^precision / d` rounded up, and by how much `d` times that exceeds `2^precision`.
fn reciprocal(precision: u32, d: u128) -> (u128, u128) {
    let multiplier = (1u128 << precision).div_ceil(d);
    (multiplier, multiplier * d - (1 << precision))
}
