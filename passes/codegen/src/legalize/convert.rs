//! `as`, from any number to any other. `narrow` and `truncate` have two of the cases.

use stripmine_ir::Scalar::{self, F32, F64, I32, I64, U32, U64};
use stripmine_ir::target::InstructionSet;
use stripmine_ir::vector::{Op, Type, Val};
use stripmine_ir::{BinOp, CmpOp, UnOp};

use super::emitter::{Emitter, doubled};
use super::range::Range;
use super::vector::{Parts, Vector};

/// The least `f64` whose last bit is worth 1. Its low bits can be read or written as an integer.
pub(super) const TWO_52: f64 = (1u64 << 52) as f64;
pub(super) const TWO_32: f64 = (1u64 << 32) as f64;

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
                let scale = e.float_like(high, 65536.0);
                if e.set.has_fma() {
                    return e.fma(high, scale, low);
                }
                let high = e.binary(BinOp::Mul, high, scale);
                e.binary(BinOp::Add, high, low)
            }),
            (_, F64) => self.map(x, |e, part| e.long_to_double(part, range)),
            _ => {
                let short = self.map(x, |e, part| e.round_to_odd(part, range));
                self.cast_by_way_of(F64, &short, F32, range)
            }
        }
    }

    pub fn float_with(&mut self, op: BinOp, x: Val, y: f64) -> Val {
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
}
