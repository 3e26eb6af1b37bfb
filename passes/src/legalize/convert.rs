//! `as`, from any number to any other.

use stripmine_ir::Scalar::{F32, F64, I32, I64, U32, U64};
use stripmine_ir::target::InstructionSet;
use stripmine_ir::vector::{Op, Type, Val};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp};

use super::emitter::{Emitter, doubled};
use super::range::Range;
use super::vector::{Parts, Vector};

/// The least `f64` whose last bit is worth 1. Its low bits can be read or written as an integer.
const TWO_52: f64 = (1u64 << 52) as f64;
const TWO_32: f64 = (1u64 << 32) as f64;

impl Emitter<'_> {
    pub fn has_cast(&self, from: Type, to: Scalar) -> bool {
        match from.is_vector() {
            true => self.set.has_vector_cast(from.scalar, to),
            false => self.set.has_scalar_cast(from.scalar, to),
        }
    }

    /// The lanes that one instruction converts.
    pub fn conversion_step(&self, from: Type, to: Scalar) -> u32 {
        self.standard_step(from).min(self.standard_step(from.with_scalar(to)))
    }

    /// Applies a conversion that is one instruction.
    pub fn convert(&mut self, x: &Vector, to: Scalar, op: fn(Val) -> Op) -> Vector {
        let step = self.conversion_step(x.ty, to);
        let (pieces, register) = (self.recut(x, step), self.register(Type::new(to, step)));
        let parts = pieces.parts.iter().map(|&piece| self.b.emit(op(piece), register)).collect();
        Vector::new(x.ty.with_scalar(to), parts)
    }

    /// Converts numbers, which lie in `range` if they are integers.
    pub fn cast(&mut self, x: &Vector, to: Scalar, range: Range) -> Vector {
        let from = x.ty.scalar;
        let integers = from.is_integer() && to.is_integer() && x.ty.is_vector();
        match (from.is_float(), to.is_float()) {
            _ if from == to => x.clone(),
            _ if integers && from.bits() == to.bits() => self.reinterpret(x, to),
            _ if integers && from.bits() > to.bits() => self.narrow(x, to, range),
            _ if integers && self.widens_by_zipping(x, to, range) => {
                self.widen_by_zipping(x, to, range)
            }
            _ if self.has_cast(x.ty, to) => self.convert(x, to, Op::Cast),
            (true, _) => self.float_to_integer(x, to),
            (false, true) => self.integer_to_float(x, to, range),
            (false, false) => self.cast_by_way_of(doubled(from), x, to, range),
        }
    }

    /// Whether whole AVX2 registers are extended with zeros or, being masks, with themselves.
    fn widens_by_zipping(&self, x: &Vector, to: Scalar, range: Range) -> bool {
        let whole = self.set == InstructionSet::Avx2 && x.step * x.ty.scalar.bytes() == 32;
        match to.bits() / x.ty.scalar.bits() {
            2 => whole && (range.least >= 0 || range.within(-1, 0)),
            4 => whole && range.least >= 0,
            _ => false,
        }
    }

    /// Takes fewer shuffles across blocks than extending each piece does. They come last, so they
    /// may well be put off.
    fn widen_by_zipping(&mut self, x: &Vector, to: Scalar, range: Range) -> Vector {
        let mut parts = Parts::new();
        for &part in &x.parts {
            let mut zipped = vec![part];
            while self.ty(zipped[0]).scalar.bits() < to.bits() {
                let ty = self.ty(zipped[0]);
                let halves = zipped.iter().flat_map(|&low| [(low, 0), (low, ty.lanes / 4)]);
                let zip = |(low, first): (Val, u32)| {
                    let high = if range.least < 0 { low } else { self.zero(ty) };
                    let pairs = self.zip_lanes([low, high], first, ty.lanes / 2);
                    let lane = doubled(ty.scalar);
                    self.bitcast(pairs, if lane.bits() == to.bits() { to } else { lane })
                };
                zipped = halves.map(zip).collect();
            }
            // The low blocks of all these come first, and then the high ones.
            let block = self.ty(zipped[0]).lanes / 2;
            for first in [0, block] {
                let join = |pair: &[Val]| {
                    self.permute(pair, |k| k / block * 2 * block + first + k % block)
                };
                parts.extend(zipped.chunks(2).map(join));
            }
        }
        Vector::new(x.ty.with_scalar(to), parts)
    }

    fn cast_by_way_of(&mut self, middle: Scalar, x: &Vector, to: Scalar, range: Range) -> Vector {
        let halfway = self.cast(x, middle, range);
        self.cast(&halfway, to, range)
    }

    fn integer_to_float(&mut self, x: &Vector, to: Scalar, range: Range) -> Vector {
        let from = x.ty.scalar;
        match (from, to) {
            _ if range.fits(I32)
                && self.has_cast(x.ty.with_scalar(I32), to)
                && from.bits() < 64 =>
            {
                self.cast_by_way_of(I32, x, to, range)
            }
            (U32 | U64, _) if range.fits(I64) && !x.ty.is_vector() => {
                self.cast_by_way_of(I64, x, to, range)
            }
            (I64 | U64, F32) if range.fits(I32) => self.cast_by_way_of(I32, x, to, range),
            (U32, F64) => self.cast_by_way_of(U64, x, to, range),
            // Both halves convert exactly, so only their sum rounds.
            (U32, _) => self.map(x, |e, part| {
                let halves =
                    [e.binary_with(BinOp::Shr, part, 16), e.binary_with(BinOp::And, part, 0xffff)];
                let [high, low] = halves.map(|half| {
                    let half = e.signed(half);
                    e.b.cast(half, F32)
                });
                let high = e.float_with(BinOp::Mul, high, 65536.0);
                e.binary(BinOp::Add, high, low)
            }),
            (_, F64) => self.map(x, |e, part| e.long_to_double(part, range)),
            _ => {
                let short = self.map(x, |e, part| e.round_to_odd(part, range));
                self.cast_by_way_of(F64, &short, F32, range)
            }
        }
    }

    fn float_with(&mut self, op: BinOp, x: Val, y: f64) -> Val {
        let y = self.float_like(x, y);
        self.binary(op, x, y)
    }

    /// Writes each half into the fraction of a large float. Removing the large parts is exact, and
    /// only the sum of the halves rounds.
    fn long_to_double(&mut self, x: Val, range: Range) -> Val {
        let as_fraction = |e: &mut Self, op: BinOp, bits: Val, large: f64| {
            let float = e.binary_with(op, bits, large.to_bits());
            e.bitcast(float, F64)
        };
        if range.within(-(1 << 51), (1 << 51) - 1) {
            let offset = as_fraction(self, BinOp::Add, x, 1.5 * TWO_52);
            return self.float_with(BinOp::Sub, offset, 1.5 * TWO_52);
        }
        let bias = if self.ty(x).scalar.is_signed() { 2f64.powi(63) } else { 0.0 };
        let large = TWO_52 * TWO_32 + bias;
        let low = self.binary_with(BinOp::And, x, u32::MAX);
        let high = self.shift_as(U64, BinOp::Shr, x, 32);
        let low = as_fraction(self, BinOp::Or, low, TWO_52);
        let high = as_fraction(self, BinOp::Xor, high, large);
        let high = self.float_with(BinOp::Sub, high, large + TWO_52);
        self.binary(BinOp::Add, high, low)
    }

    /// Shortens a 64-bit integer to what an `f64` holds exactly. The last bit that is kept records
    /// whether any were lost, so that rounding to `f32` gives what it would have given at once.
    fn round_to_odd(&mut self, x: Val, range: Range) -> Val {
        const LOST: i128 = (1 << 11) - 1;
        if range.within(-(1 << 53), 1 << 53) {
            return x;
        }
        let lost = self.binary_with(BinOp::And, x, LOST);
        let carry = self.binary_with(BinOp::Add, lost, LOST);
        let sticky = self.binary(BinOp::Or, x, carry);
        let shortened = self.binary_with(BinOp::And, sticky, !LOST);
        let size = self.unary(UnOp::Abs, x);
        let excess = self.shift_as(U64, BinOp::Shr, size, 53);
        let is_exact = self.compare_with(CmpOp::Eq, excess, 0);
        self.select(is_exact, x, shortened)
    }

    fn float_to_integer(&mut self, x: &Vector, to: Scalar) -> Vector {
        let (from, (least, greatest)) = (x.ty.scalar, to.range());
        if from.bits() < to.bits() {
            return self.cast_by_way_of(F64, x, to, Range::full(from));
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
