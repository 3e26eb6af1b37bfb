//! Shifts, rotations and counting bits. Most recipes are from Warren, "Hacker's Delight", 2012.

use stripmine_ir::Scalar::{self, F32, I16, I32, U8, U16, U32, U64};
use stripmine_ir::target::InstructionSet;
use stripmine_ir::vector::{Op, Val};
use stripmine_ir::{BinOp, CmpOp, UnOp};

use super::emitter::{Emitter, doubled};

impl Emitter<'_> {
    /// `Shl` or `Shr`. The count of a vector may be a scalar.
    pub fn shift(&mut self, op: BinOp, x: Val, count: Val) -> Val {
        let ty = self.ty(x);
        let (lane, bits) = (ty.scalar, ty.scalar.bits());
        if !ty.is_vector() && bits >= 32 {
            return self.b.binary(op, x, count);
        }
        let count = self.uniform(count).unwrap_or(count);
        let count = self.modulo_width(count);
        if !ty.is_vector() {
            let wide = Scalar::integer(32, lane.is_signed());
            let (x, count) = (self.b.cast(x, wide), self.b.cast(count, wide));
            let shifted = self.b.binary(op, x, count);
            return self.b.cast(shifted, lane);
        }
        let (by_lane, constant) = (self.ty(count).is_vector(), self.b.as_const(count));
        // A count that is not constant is cheapest in a vector, where it can stay during a loop.
        if constant.is_none() && self.set.has_shift(op, lane, true) {
            let count = if by_lane { count } else { self.b.splat(count, ty.lanes) };
            return self.b.binary(op, x, count);
        }
        if self.set.has_shift(op, lane, by_lane) {
            return self.b.binary(op, x, count);
        }
        let logical_is_easier = !by_lane || self.set.has_shift(op, lane.unsigned(), true);
        match op {
            _ if self.is_const(count, 0) => x,
            BinOp::Shl if self.is_const(count, 1) => self.binary(BinOp::Add, x, x),
            BinOp::Shr if lane.is_signed() && logical_is_easier => self.shift_arithmetic(x, count),
            _ if !by_lane => self.shift_bytes(op, x, count),
            _ => self.shift_by_lane(op, x, count),
        }
    }

    fn modulo_width(&mut self, count: Val) -> Val {
        let last = self.ty(count).scalar.bits() - 1;
        match self.range(count).within(0, last.into()) {
            true => count,
            false => self.binary_with(BinOp::And, count, last),
        }
    }

    /// Shifts logically, then extends the sign from the place that it has moved to.
    fn shift_arithmetic(&mut self, x: Val, count: Val) -> Val {
        let ty = self.ty(x);
        let (unsigned, top) = (ty.scalar.unsigned(), ty.scalar.bits() - 1);
        if self.is_const(count, top.into()) && !self.set.has_mask_registers() {
            return self.compare_with(CmpOp::Lt, x, 0);
        }
        let shifted = self.binary_as(unsigned, BinOp::Shr, x, count);
        if self.range(x).least >= 0 {
            return shifted;
        }
        let sign = self.int_like(count, 1i128 << top);
        let mut sign = self.binary_as(unsigned, BinOp::Shr, sign, count);
        if !self.ty(sign).is_vector() {
            sign = self.b.splat(sign, ty.lanes);
        }
        self.negate_where(sign, shifted)
    }

    /// Shifts pairs of bytes by a scalar, and clears the bits that crossed from one to the other.
    fn shift_bytes(&mut self, op: BinOp, x: Val, count: Val) -> Val {
        let (pairs, pair_count) = (self.bitcast(x, U16), self.b.cast(count, U16));
        let shifted = self.shift(op, pairs, pair_count);
        let shifted = self.bitcast_like(shifted, x);
        let all = self.int_like(count, -1);
        let kept = self.binary(op, all, count);
        let kept = self.b.splat(kept, self.ty(x).lanes);
        self.binary(BinOp::And, shifted, kept)
    }

    fn shift_by_lane(&mut self, op: BinOp, x: Val, count: Val) -> Val {
        let ty = self.ty(x);
        let bits = ty.scalar.bits();
        if let (BinOp::Shl, Op::ConstLanes(counts)) = (op, self.b.op(count).clone()) {
            let factors = self.b.integers(ty, |lane| 1 << counts[lane as usize]);
            return self.binary(BinOp::Mul, x, factors);
        }
        if bits >= 32 {
            return self.scalarize([x, count], |e, [x, count]| e.shift(op, x, count));
        }
        if self.set.has_shift(op, doubled(ty.scalar), true) {
            return self.in_double_lanes(x, count, |e, x, count| e.b.binary(op, x, count));
        }
        // A barrel shifter: each bit of the count decides on a shift by its weight.
        (0..bits.ilog2()).map(|bit| 1 << bit).fold(x, |x, weight: u32| {
            let bit = self.binary_with(BinOp::And, count, weight);
            let stays = self.compare_with(CmpOp::Eq, bit, 0);
            let shifted = self.binary_with(op, x, weight);
            self.select(stays, x, shifted)
        })
    }

    /// Applies `operation` to the even lanes and to the odd ones, each extended in place to twice
    /// the width, and truncates the results.
    pub fn in_double_lanes(
        &mut self,
        x: Val,
        y: Val,
        operation: impl Fn(&mut Self, Val, Val) -> Val,
    ) -> Val {
        let lane = self.ty(x).scalar;
        let (bits, operands) = (lane.bits(), [x, y].map(|v| self.bitcast(v, doubled(lane))));
        let [even_x, even_y] = operands.map(|pairs| match lane.is_signed() {
            true => {
                let raised = self.binary_with(BinOp::Shl, pairs, bits);
                self.binary_with(BinOp::Shr, raised, bits)
            }
            false => self.binary_with(BinOp::And, pairs, lane.mask()),
        });
        let [odd_x, odd_y] = operands.map(|pairs| self.binary_with(BinOp::Shr, pairs, bits));
        let (even, odd) = (operation(self, even_x, even_y), operation(self, odd_x, odd_y));
        let even = self.binary_with(BinOp::And, even, lane.mask());
        let odd = self.binary_with(BinOp::Shl, odd, bits);
        let both = self.binary(BinOp::Or, even, odd);
        self.bitcast(both, lane)
    }

    pub fn rotate(&mut self, op: BinOp, x: Val, count: Val) -> Val {
        let ty = self.ty(x);
        let count = match self.ty(count) == ty {
            true => count,
            false => self.b.splat(count, ty.lanes),
        };
        if self.set.has(self.b.function(), &Op::Binary(op, x, count), ty) {
            let count = if ty.is_vector() { self.modulo_width(count) } else { count };
            return self.b.binary(op, x, count);
        }
        let count = self.uniform(count).unwrap_or(count);
        let rest = self.unary(UnOp::Neg, count);
        let (left, right) = if op == BinOp::Rotl { (count, rest) } else { (rest, count) };
        let whole_bytes = self.b.as_const(right).filter(|right| right.bits() % 8 == 0);
        if let Some(right) = whole_bytes
            && ty.is_vector()
            && self.set != InstructionSet::Sse2
        {
            let (size, down) = (ty.scalar.bytes(), (right.bits() / 8 % 8) as u32);
            let bytes = self.bitcast(x, U8);
            let rotated = self.permute(&[bytes], |k| k / size * size + (k + down) % size);
            return self.bitcast_like(rotated, x);
        }
        let high = self.shift(BinOp::Shl, x, left);
        let low = self.binary_as(ty.scalar.unsigned(), BinOp::Shr, x, right);
        self.binary(BinOp::Or, high, low)
    }

    /// `Popcount`, `Clz` or `Ctz`, where there is no instruction.
    pub fn count_bits(&mut self, op: UnOp, value: Val) -> Val {
        let (x, ty) = (self.unsigned(value), self.ty(value));
        let count = match op {
            _ if !ty.is_vector() => self.count_narrow_scalar(op, x),
            UnOp::Popcount => self.popcount(x),
            UnOp::Clz => self.leading_zeros(x),
            _ => {
                let (below, clear) = (self.binary_with(BinOp::Add, x, -1), self.not(x));
                let trailing = self.binary(BinOp::And, below, clear);
                if self.set.has_unary(UnOp::Popcount, ty) || !self.set.has_unary(UnOp::Clz, ty) {
                    self.unary(UnOp::Popcount, trailing)
                } else {
                    let (width, rest) =
                        (self.int_like(x, ty.scalar.bits()), self.unary(UnOp::Clz, trailing));
                    self.binary(BinOp::Sub, width, rest)
                }
            }
        };
        self.bitcast_like(count, value)
    }

    /// Looks the count up in a constant. AArch64 counts bits only in vector registers.
    pub fn count_four_bits(&mut self, x: Val) -> Val {
        let (counts, place) =
            (self.int_like(x, 0x4332_3221_3221_2110_i64), self.binary_with(BinOp::Shl, x, 2));
        let count = self.binary(BinOp::Shr, counts, place);
        self.binary_with(BinOp::And, count, 7)
    }

    fn count_narrow_scalar(&mut self, op: UnOp, x: Val) -> Val {
        let lane = self.ty(x).scalar;
        let mut wide = self.b.cast(x, U32);
        if op == UnOp::Ctz {
            wide = self.binary_with(BinOp::Or, wide, 1 << lane.bits());
        }
        let mut count = self.unary(op, wide);
        if op == UnOp::Clz {
            count = self.binary_with(BinOp::Sub, count, 32 - lane.bits());
        }
        self.b.cast(count, lane)
    }

    /// Looks up each half of each byte (Muła, Kurz and Lemire, "Faster population counts using AVX2
    /// instructions", 2018), then adds up the bytes of each lane.
    fn popcount(&mut self, x: Val) -> Val {
        let (ty, bytes) = (self.ty(x), self.bitcast(x, U8));
        if ty.scalar == U8 {
            let table = self.b.integers(ty, |k| (k % 16).count_ones().into());
            let halves = [self.binary_with(BinOp::And, x, 15), self.binary_with(BinOp::Shr, x, 4)];
            let [low, high] =
                halves.map(|indices| self.b.emit(Op::LookupBytes { table, indices }, ty));
            return self.binary(BinOp::Add, low, high);
        }
        let counts = self.unary(UnOp::Popcount, bytes);
        self.add_bytes(counts, ty.scalar)
    }

    /// The sum of the `u8`s in each lane of the wider unsigned type `lane`.
    fn add_bytes(&mut self, bytes: Val, lane: Scalar) -> Val {
        let lanes = self.bitcast(bytes, lane);
        let (ty, zero) = (self.ty(lanes), self.zero(self.ty(bytes)));
        let halves = match lane {
            U64 if self.set.is_wide() => return self.b.emit(Op::SumAbsDiff(bytes, zero), ty),
            U32 if self.set.is_neon() => self.add_bytes(bytes, U16),
            U32 => {
                let halves = self.add_bytes(bytes, U16);
                let halves = self.bitcast(halves, I16);
                let ones = self.int_like(halves, 1);
                let sums = self.b.emit(Op::MulAddPairs(halves, ones), ty.with_scalar(I32));
                return self.unsigned(sums);
            }
            U64 => self.add_bytes(bytes, U32),
            _ => bytes,
        };
        let (pairs, half) = (self.bitcast(halves, lane), self.ty(halves).scalar);
        let low = self.binary_with(BinOp::And, pairs, half.mask());
        let high = self.binary_with(BinOp::Shr, pairs, half.bits());
        self.binary(BinOp::Add, low, high)
    }

    pub fn sum_abs_diff(&mut self, x: Val, y: Val) -> Val {
        let ty = self.ty(x);
        if self.set.is_wide() {
            return self.b.emit(Op::SumAbsDiff(x, y), ty.with_scalar(U64).with_lanes(ty.lanes / 8));
        }
        if self.is_const(y, 0) {
            return self.add_bytes(x, U64);
        }
        let (larger, smaller) = (self.binary(BinOp::Max, x, y), self.binary(BinOp::Min, x, y));
        let distance = self.binary(BinOp::Sub, larger, smaller);
        self.add_bytes(distance, U64)
    }

    fn leading_zeros(&mut self, x: Val) -> Val {
        let ty = self.ty(x);
        match ty.scalar {
            // The exponent of the nearest float. A cleared bit below the top one stops the rounding
            // from carrying, and a set top bit becomes a sign that saturates the subtraction.
            U32 => {
                let echo = self.binary_with(BinOp::Shr, x, 8);
                let echo = self.not(echo);
                let top = self.binary(BinOp::And, x, echo);
                let top = self.signed(top);
                let float = self.b.cast(top, F32);
                let exponent = self.shift_as(U32, BinOp::Shr, float, 23);
                let [bias, exponent] =
                    [self.int_like(x, 127 + 31), exponent].map(|v| self.bitcast(v, U16));
                let count = self.b.emit(Op::Saturating(BinOp::Sub, bias, exponent), self.ty(bias));
                let (count, width) = (self.bitcast(count, U32), self.int_like(x, 32));
                self.binary_as(I16, BinOp::Min, count, width)
            }
            U64 => {
                let halves = self.bitcast(x, U32);
                let counts = self.unary(UnOp::Clz, halves);
                let counts = self.bitcast(counts, U64);
                let high = self.binary_with(BinOp::Shr, counts, 32);
                let low = self.binary_with(BinOp::And, counts, u32::MAX);
                let (is_empty, both) =
                    (self.compare_with(CmpOp::Eq, high, 32), self.binary(BinOp::Add, high, low));
                self.select(is_empty, both, high)
            }
            _ => {
                let smeared = (0..ty.scalar.bits().ilog2()).fold(x, |x, step| {
                    let lower = self.binary_with(BinOp::Shr, x, 1 << step);
                    self.binary(BinOp::Or, x, lower)
                });
                let leading = self.not(smeared);
                self.unary(UnOp::Popcount, leading)
            }
        }
    }
}
