//! Integer multiplication.

use stripmine_ir::Scalar::{self, I16, I32, I64, U16, U32, U64};
use stripmine_ir::vector::{Op, Type, Val};
use stripmine_ir::{BinOp, UnOp};

use super::emitter::{Emitter, doubled};
use super::range::Range;

impl Emitter<'_> {
    pub fn multiply(&mut self, x: Val, y: Val) -> Val {
        let (x, y) = if self.b.as_const(x).is_some() { (y, x) } else { (x, y) };
        let ty = self.ty(x);
        let native = self.set.has_binary(BinOp::Mul, ty);
        if let Some(product) = self.multiply_by_shifts(x, y, native) {
            return product;
        }
        match ty.scalar.bits() {
            64 if ty.is_vector() && self.set.is_wide() => self.multiply_long(x, y, native),
            64 if ty.is_vector() && self.set.is_neon() && !self.are_widened(x, y) => {
                self.multiply_long(x, y, native)
            }
            _ if native => self.b.binary(BinOp::Mul, x, y),
            _ => self.multiply_bytes(x, y),
        }
    }

    /// By a constant that is a power of two or, for want of an instruction, next to one.
    fn multiply_by_shifts(&mut self, x: Val, y: Val, native: bool) -> Option<Val> {
        let factor = self.b.as_const(y)?.bits();
        let (op, power) = match factor {
            0 => return Some(y),
            _ if self.is_const(y, -1) => return Some(self.unary(UnOp::Neg, x)),
            _ if factor.is_power_of_two() => {
                return Some(self.binary_with(BinOp::Shl, x, factor.ilog2()));
            }
            _ if native => return None,
            _ if (factor - 1).is_power_of_two() => (BinOp::Add, factor - 1),
            _ if (factor + 1).is_power_of_two() => (BinOp::Sub, factor + 1),
            _ => return None,
        };
        let shifted = self.binary_with(BinOp::Shl, x, power.ilog2());
        Some(self.binary(op, shifted, x))
    }

    /// The low byte of a product of pairs of bytes is that of the even ones, and the odd ones are
    /// multiplied in place.
    fn multiply_bytes(&mut self, x: Val, y: Val) -> Val {
        let (left, right) = (self.bitcast(x, U16), self.bitcast(y, U16));
        let even = self.binary(BinOp::Mul, left, right);
        let even = self.binary_with(BinOp::And, even, 0xff);
        let odd_left = self.binary_with(BinOp::And, left, 0xff00);
        let odd_right = self.binary_with(BinOp::Shr, right, 8);
        let odd = self.binary(BinOp::Mul, odd_left, odd_right);
        let both = self.binary(BinOp::Or, even, odd);
        self.bitcast_like(both, x)
    }

    /// 64-bit lanes by long multiplication of their halves, leaving out those known to be empty.
    fn multiply_long(&mut self, x: Val, y: Val, native: bool) -> Val {
        let (x_range, y_range) = (self.range(x), self.range(y));
        for (half, whole) in [(U32, U64), (I32, I64)] {
            if x_range.fits(half) && y_range.fits(half) {
                let product = self.multiply_low_halves(whole, x, y);
                return self.bitcast_like(product, x);
            }
        }
        if native {
            return self.b.binary(BinOp::Mul, x, y);
        }
        let low = self.multiply_low_halves(U64, x, y);
        let mut cross = self.int_like(low, 0);
        for (a, b, range) in [(x, y, x_range), (y, x, y_range)] {
            if !range.fits(U32) {
                let high = self.shift_as(U64, BinOp::Shr, a, 32);
                let term = self.multiply_low_halves(U64, high, b);
                cross = self.binary(BinOp::Add, cross, term);
            }
        }
        let cross = self.binary_with(BinOp::Shl, cross, 32);
        let product = self.binary(BinOp::Add, low, cross);
        self.bitcast_like(product, x)
    }

    /// Whether NEON multiplies them as it widens them, which spares narrowing them again.
    fn are_widened(&self, x: Val, y: Val) -> bool {
        let is_widened = |value: Val| matches!(self.b.op(value), Op::Cast(_));
        is_widened(x) && (is_widened(y) || self.b.as_const(y).is_some())
    }

    /// [`Op::MulAddQuads`]. Where both factors must be signed, `x` is `(x - 128) + 128`.
    pub fn dot_product(&mut self, x: Val, y: Val) -> Val {
        let ty = Type::new(I32, self.ty(x).lanes / 4);
        if self.set.has(self.b.function(), &Op::MulAddQuads(x, y), ty) {
            return self.b.emit(Op::MulAddQuads(x, y), ty);
        }
        let (lowered, ones) = (self.binary_with(BinOp::Xor, x, 128), self.int_like(y, 1));
        let [most, sums] =
            [self.signed(lowered), ones].map(|x| self.b.emit(Op::MulAddQuads(x, y), ty));
        let rest = self.binary_with(BinOp::Shl, sums, 7);
        self.binary(BinOp::Add, rest, most)
    }

    fn multiply_low_halves(&mut self, lane: Scalar, x: Val, y: Val) -> Val {
        let (x, y) = (self.bitcast(x, lane), self.bitcast(y, lane));
        self.b.emit(Op::MulLowHalves(x, y), self.ty(x))
    }

    pub fn multiply_high(&mut self, x: Val, y: Val) -> Val {
        let ty = self.ty(x);
        let (lane, bits) = (ty.scalar, ty.scalar.bits());
        if bits == 64 {
            return self.scalarize([x, y], |e, [x, y]| e.binary(BinOp::MulHi, x, y));
        }
        let high_half = |e: &mut Self, x, y| {
            let product = e.binary(BinOp::Mul, x, y);
            e.binary_with(BinOp::Shr, product, bits)
        };
        match lane {
            I32 | U32 if ty.is_vector() && self.set.is_wide() => {
                let even = self.multiply_low_halves(doubled(lane), x, y);
                let [x, y] = [x, y].map(|value| match self.uniform(value) {
                    Some(_) => value,
                    None => self.shift_as(U64, BinOp::Shr, value, 32),
                });
                let odd = self.multiply_low_halves(doubled(lane), x, y);
                let even = self.shift_as(U64, BinOp::Shr, even, 32);
                let products = [even, odd].map(|product| self.bitcast(product, lane));
                self.blend(products, |k| Some(k % 2 == 1))
            }
            I16 | U16 | I32 | U32 => {
                let [x, y] = [x, y].map(|value| {
                    let narrow = self.single(value);
                    self.cast(&narrow, doubled(lane), Range::full(lane))
                });
                let high = self.zip(&x, &y, |e, x, y| {
                    // Only the bits that are kept matter, and a logical shift is never dearer.
                    let product = e.binary(BinOp::Mul, x, y);
                    e.shift_as(doubled(lane).unsigned(), BinOp::Shr, product, bits)
                });
                let narrow = self.cast(&high, lane, Range::full(lane.unsigned()));
                self.standard(&narrow).parts[0]
            }
            _ if ty.is_vector() => self.in_double_lanes(x, y, high_half),
            _ => {
                let (x, y) = (self.b.cast(x, I32), self.b.cast(y, I32));
                let high = high_half(self, x, y);
                self.b.cast(high, lane)
            }
        }
    }
}
