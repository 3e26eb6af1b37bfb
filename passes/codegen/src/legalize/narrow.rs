//! Integers to narrower integers.

use stripmine_ir::BinOp;
use stripmine_ir::Scalar::{self, I32, I64};
use stripmine_ir::vector::{Op, Val};

use super::emitter::Emitter;
use super::range::Range;
use super::vector::{Parts, Vector};

/// What becomes of a lane that does not fit the narrower type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Excess {
    /// It keeps its low bits.
    Wraps,
    /// Its low 32 bits or fewer, as a signed number, are clamped.
    Saturates,
}

impl Emitter<'_> {
    /// Keeps the low bits of lanes that lie in `range`.
    pub fn narrow(&mut self, x: &Vector, to: Scalar, range: Range) -> Vector {
        let in_one_register = x.ty.lanes == self.standard_step(x.ty);
        if in_one_register && self.set.has_vector_cast(x.ty.scalar, to) {
            return self.convert(x, to, Op::Cast);
        }
        // One shuffle of bytes does the work of a mask and several packs.
        let ratio = x.ty.scalar.bytes() / to.bytes();
        if x.ty.is_vector() && x.ty.bytes() <= 16 && self.set.is_wide() && ratio > 2 {
            let pieces = self.standard(x).parts[0];
            let pieces = self.bitcast(pieces, to);
            let low =
                self.permute(&[pieces], |k| if k < x.ty.lanes { k * ratio } else { Op::ANY_LANE });
            return Vector::new(x.ty.with_scalar(to), [low].into_iter().collect());
        }
        // AVX-512 picks the low halves of two registers with one instruction.
        let (whole, halves) = (self.standard(x), self.register(x.ty.with_scalar(to)));
        if ratio == 2
            && whole.parts.len() > 1
            && self.set.has_mask_registers()
            && self.set.has_lookup(halves)
        {
            let low_halves = |pair: &[Val]| {
                let pair = [pair[0], pair[1]].map(|part| self.bitcast(part, to));
                self.permute(&pair, |k| 2 * k)
            };
            return Vector::new(
                x.ty.with_scalar(to),
                whole.parts.chunks(2).map(low_halves).collect(),
            );
        }
        let packed = match [to.signed(), to.unsigned()].into_iter().find(|&ty| range.fits(ty)) {
            Some(roomy) => self.pack(x, roomy, Excess::Saturates),
            None => self.pack(x, to.unsigned(), Excess::Wraps),
        };
        self.reinterpret(&packed, to)
    }

    /// Clamps lanes that lie in `range` to the range of `to`.
    pub fn saturate(&mut self, x: &Vector, to: Scalar, range: Range) -> Vector {
        let from = x.ty.scalar;
        if x.ty.is_vector()
            && from.bits() <= 32
            && to.bits() < from.bits()
            && range.fits(from.signed())
        {
            return self.pack(x, to, Excess::Saturates);
        }
        let (least, greatest) = to.range();
        let clamped = self.map(x, |e, mut part| {
            if range.least < least {
                part = e.binary_with(BinOp::Max, part, least);
            }
            if range.greatest > greatest {
                part = e.binary_with(BinOp::Min, part, greatest);
            }
            part
        });
        self.cast(&clamped, to, Range::full(to))
    }

    /// Halves the width of the lanes, two registers into one, as often as needed.
    ///
    /// x86 packs within 128-bit blocks, which scrambles longer registers: `abcd` and `efgh` become
    /// `abefcdgh`. One shuffle at the end undoes what all the rounds have done.
    pub fn pack(&mut self, x: &Vector, to: Scalar, mut excess: Excess) -> Vector {
        let mut parts = self.standard(x).parts;
        // For each lane of a part, the lane that belongs there when the part is in order.
        let mut order: Vec<u32> = (0..self.ty(parts[0]).lanes).collect();
        loop {
            let ty = self.ty(parts[0]);
            if ty.scalar.bits() == to.bits() {
                break;
            }
            let mut second: Vec<u32> = order.iter().map(|lane| lane + ty.lanes).collect();
            match parts[..] {
                [only] if ty.bytes() > 16 => {
                    parts =
                        (0..2).map(|half| self.aligned_piece(only, half, ty.lanes / 2)).collect();
                    second = order.split_off(order.len() / 2);
                }
                [only] => parts.push(only),
                _ => {}
            }
            let block = (16 / ty.scalar.bytes()) as usize;
            let blocks = order.chunks(block).zip(second.chunks(block));
            order = blocks.flat_map(|(a, b)| a.iter().chain(b)).copied().collect();

            if excess == Excess::Wraps && ty.scalar.bits() <= 32 && !self.set.is_neon() {
                parts = parts
                    .iter()
                    .map(|&part| self.binary_with(BinOp::And, part, to.mask()))
                    .collect();
                excess = Excess::Saturates;
            }
            let bits = ty.scalar.bits() / 2;
            let half = if bits == to.bits() { to } else { Scalar::integer(bits, true) };
            parts = parts
                .chunks(2)
                .map(|pair| self.pack_pair([pair[0], pair[1]], half, excess))
                .collect();
        }
        let mut places = vec![0; order.len()];
        (0..).zip(order).for_each(|(place, lane)| places[lane as usize] = place);
        let in_order = |part| self.permute(&[part], |k| places[k as usize]);
        let parts: Parts = parts.into_iter().map(in_order).collect();
        Vector::new(x.ty.with_scalar(to), parts)
    }

    fn pack_pair(&mut self, pair: [Val; 2], half: Scalar, excess: Excess) -> Val {
        let [low, high] = pair.map(|part| self.signed(part));
        let ty = self.ty(low).with_scalar(half).with_lanes(2 * self.ty(low).lanes);
        if excess == Excess::Saturates && self.ty(low).scalar != I64 {
            return self.b.emit(Op::Pack(low, high), ty);
        }
        debug_assert!(half.signed() == I32 || self.set.is_neon());
        let halves = pair.map(|part| self.bitcast(part, half));
        self.unzip(halves, 0, 16 / half.bytes())
    }
}
