//! Floats to integers, which saturates and turns NaN into zero.

use stripmine_ir::Scalar::{self, F32, F64, I32, I64, U32};
use stripmine_ir::target::InstructionSet;
use stripmine_ir::vector::{Op, Val};
use stripmine_ir::{BinOp, CmpOp, UnOp};

use super::convert::{TWO_32, TWO_52};
use super::emitter::Emitter;
use super::range;
use super::range::Range;
use super::vector::Vector;

impl Emitter<'_> {
    pub fn float_to_integer(&mut self, x: &Vector, to: Scalar) -> Vector {
        // NEON's conversion has the meaning of `as` already.
        if self.set.is_neon() && x.ty.is_vector() && x.ty.scalar == F32 && to.bits() < 32 {
            let integers = self.convert(x, I32, Op::Cast);
            return self.saturate(&integers, to, Range::full(I32));
        }
        if !x.ty.is_vector()
            && self.set.is_wide()
            && matches!(to, I32 | I64)
            && self.varies_in_loop(x.parts[0])
        {
            // The least integer stands for all the values that do not fit.
            let raw = self.b.emit(Op::Truncate(x.parts[0]), to.into());
            let failed = self.compare_with(CmpOp::Eq, raw, to.range().0);
            return self.unless(failed, &self.single(raw), |e| e.clamp_and_truncate(x, to));
        }
        if !x.ty.is_vector() || !self.set.is_wide() {
            return self.clamp_and_truncate(x, to);
        }
        let bounds = x.parts.iter().map(|&part| range::truncated(self.b.function(), part));
        let bounds = bounds.reduce(Range::union).expect("a vector has parts");
        if bounds.fits(to) && bounds.fits(I32) {
            return self.truncate_bounded(x, to, bounds);
        }
        if self.set == InstructionSet::Avx2 && to.is_signed() {
            return self.truncate_hopefully(x, to);
        }
        self.clamp_and_truncate(x, to)
    }

    /// Only NaN needs care. On x86 it becomes `i32::MIN`, whose low bits are zero already.
    fn truncate_bounded(&mut self, x: &Vector, to: Scalar, bounds: Range) -> Vector {
        if to.bits() < 32 {
            let integers = self.truncate(x, I32);
            return self.cast(&integers, to, Range::full(I32));
        }
        let numbers = self.map(x, |e, part| e.zero_if_nan(part, part));
        let integers = self.truncate(&numbers, I32);
        self.cast(&integers, to, bounds.union(Range::new(0, 0)))
    }

    /// Converts to `i32`, and starts again if a lane has the `i32::MIN` that stands for all the
    /// values which do not fit.
    fn truncate_hopefully(&mut self, x: &Vector, to: Scalar) -> Vector {
        let raw = self.truncate(x, I32);
        let raw = self.standard(&raw);
        let least = raw.parts.iter().copied().reduce(|a, b| self.binary(BinOp::Min, a, b));
        let failed = self.compare_with(CmpOp::Eq, least.expect("a vector has parts"), i32::MIN);
        let failed = Vector::new(raw.ty.with_lanes(raw.step), [failed].into_iter().collect());
        let failed = self.reduce_mask(BinOp::Or, &failed);
        let usual = match to.bits() < 32 {
            true => self.saturate(&raw, to, Range::full(I32)),
            false => self.cast(&raw, to, Range::full(I32)),
        };
        self.unless(failed, &usual, |e| e.clamp_and_truncate(x, to))
    }

    fn clamp_and_truncate(&mut self, x: &Vector, to: Scalar) -> Vector {
        let (from, (least, greatest)) = (x.ty.scalar, to.range());
        if from.bits() < to.bits() {
            let doubles = self.cast(x, F64, Range::full(from));
            return match self.has_cast(doubles.ty, to) {
                true => self.convert(&doubles, to, Op::Cast),
                false => self.clamp_and_truncate(&doubles, to),
            };
        }
        if from.bits() == to.bits() {
            return self.map(x, |e, part| e.saturate_float(part, to));
        }
        // The float holds both bounds exactly. On x86 whatever is too low or NaN becomes `i32::MIN`,
        // which packing raises to the lower bound.
        if x.ty.is_vector() && self.set.is_wide() && to != U32 {
            let capped = self.map(x, |e, part| {
                let part = if to.is_signed() { e.zero_if_nan(part, part) } else { part };
                e.float_with(BinOp::Min, part, greatest as f64)
            });
            let integers = self.truncate(&capped, I32);
            return self.saturate(&integers, to, Range::new(i32::MIN.into(), greatest));
        }
        let clamped = self.map(x, |e, part| {
            let part = e.at_least(part, least);
            e.float_with(BinOp::Min, part, greatest as f64)
        });
        let integers = self.truncate(&clamped, if to == U32 { U32 } else { I32 });
        self.cast(&integers, to, Range::full(to))
    }

    /// Raises `x` to `least`, and turns NaN into zero.
    fn at_least(&mut self, mut x: Val, least: i128) -> Val {
        if least != 0 {
            x = self.zero_if_nan(x, x);
        }
        let least = self.float_like(x, least as f64);
        self.binary(BinOp::Max, least, x)
    }

    fn zero_if_nan(&mut self, float: Val, value: Val) -> Val {
        let (is_number, zero) = (self.compare(CmpOp::Eq, float, float), self.zero(self.ty(value)));
        self.select(is_number, value, zero)
    }

    /// To an integer as wide as the float, whose greatest value the float therefore cannot hold.
    fn saturate_float(&mut self, x: Val, to: Scalar) -> Val {
        let (ty, (least, greatest)) = (self.ty(x).with_scalar(to), to.range());
        let is_native = self.set.has_truncate(self.ty(x).scalar, ty);
        let limit = self.float_like(x, (greatest + 1) as f64);
        let overflows = self.compare(CmpOp::Ge, x, limit);
        let greatest = self.b.integer(ty, greatest);
        if is_native && to.is_signed() {
            let raw = self.b.emit(Op::Truncate(x), ty);
            let clamped = match self.ty(overflows).scalar {
                Scalar::Bool => self.select(overflows, greatest, raw),
                _ => self.binary(BinOp::Xor, raw, overflows),
            };
            return self.zero_if_nan(x, clamped);
        }
        let raised = self.at_least(x, least);
        let raw = self.truncate(&self.single(raised), to).parts[0];
        if is_native { raw } else { self.select(overflows, greatest, raw) }
    }

    /// Floats to integers of 32 or 64 bits that are no wider. Those out of range give any value.
    pub fn truncate(&mut self, x: &Vector, to: Scalar) -> Vector {
        let from = x.ty.scalar;
        match (from, to) {
            _ if self.set.has_truncate(from, x.ty.with_scalar(to)) => {
                self.convert(x, to, Op::Truncate)
            }
            _ if self.has_cast(x.ty, to) => self.convert(x, to, Op::Cast),
            (F64, I32 | U32) => {
                let long = match x.ty.is_vector() && !self.has_cast(x.ty, I64) {
                    true => self.map(x, |e, part| {
                        let whole = e.unary(UnOp::Trunc, part);
                        e.low_bits(whole)
                    }),
                    false => self.truncate(x, I64),
                };
                self.cast(&long, to, Range::full(I64))
            }
            (F64, _) if x.ty.is_vector() => self.map(x, |e, part| e.double_to_long(part, to)),
            _ => self.map(x, |e, part| e.truncate_unsigned(part, to)),
        }
    }

    /// An `i64` whose low 51 bits are those of the small integer that an `f64` holds.
    fn low_bits(&mut self, x: Val) -> Val {
        let offset = self.float_with(BinOp::Add, x, 1.5 * TWO_52);
        self.bitcast(offset, I64)
    }

    /// Cuts the float into two 32-bit halves, which takes only exact operations.
    fn double_to_long(&mut self, x: Val, to: Scalar) -> Val {
        let whole = self.unary(UnOp::Trunc, x);
        let scaled = self.float_with(BinOp::Mul, whole, 1.0 / TWO_32);
        let high = self.unary(UnOp::Floor, scaled);
        let upper = self.float_with(BinOp::Mul, high, TWO_32);
        let low = self.binary(BinOp::Sub, whole, upper);
        let (high, low) = (self.low_bits(high), self.low_bits(low));
        let high = self.binary_with(BinOp::Shl, high, 32);
        let low = self.binary_with(BinOp::And, low, u32::MAX);
        let long = self.binary(BinOp::Or, high, low);
        self.bitcast(long, to)
    }

    /// By the signed conversion, of a value that has had its top bit taken off.
    fn truncate_unsigned(&mut self, x: Val, to: Scalar) -> Val {
        let top = 1i128 << (to.bits() - 1);
        let (half, zero) = (self.float_like(x, top as f64), self.float_like(x, 0.0));
        let is_large = self.compare(CmpOp::Ge, x, half);
        let excess = self.select(is_large, half, zero);
        let rest = self.binary(BinOp::Sub, x, excess);
        let rest = self.truncate(&self.single(rest), to.signed()).parts[0];
        let large = self.binary_with(BinOp::Xor, rest, top);
        let result = self.select(is_large, large, rest);
        self.bitcast(result, to)
    }
}
