//! Moving the lanes that a mask selects to the front of a vector, and back.
//!
//! Without the instructions of AVX-512, the bits of up to eight lanes of the mask pick a permutation
//! from a table. A longer vector is done in pieces, which meet in memory.

use std::sync::Arc;

use stripmine_ir::Scalar::{self, I32, U8, U32, U64};
use stripmine_ir::vector::{Address, Op, Type, Val};
use stripmine_ir::{BinOp, UnOp};

use super::emitter::Emitter;
use super::range::Range;
use super::vector::{Parts, Vector};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Direction {
    Compress,
    Expand,
}

/// A table with a row for every mask of `lanes` bits, which says where each of the `units` of each
/// lane comes from. The places that do not matter name the first lane that is set.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Permutations {
    direction: Direction,
    lanes: u32,
    units: u32,
}

impl Emitter<'_> {
    pub fn compress(&mut self, x: &Vector, mask: &Vector) -> Vector {
        if self.piece_lanes(x.ty) == x.ty.lanes {
            return self.move_lanes(Direction::Compress, x, mask, 0);
        }
        let buffer = self.scratch(x.ty.bytes());
        self.store_compressed(buffer, x, mask);
        self.load(x.ty, buffer, self.standard_step(x.ty))
    }

    /// Writes the selected lanes, and anything to the rest of the memory that `x` would fill.
    pub fn store_compressed(&mut self, address: Address, x: &Vector, mask: &Vector) {
        let step = self.piece_lanes(x.ty);
        let mut filled = self.zero(U64.into());
        for (first, part) in (0..).step_by(step as usize).zip(self.recut(x, step).parts) {
            let piece = Vector::new(x.ty.with_lanes(step), [part][..].into());
            let packed = self.move_lanes(Direction::Compress, &piece, mask, first);
            let place =
                if first == 0 { address } else { self.indexed(address, filled, x.ty.scalar) };
            self.store(place, &packed);
            filled = self.add_count(filled, mask, first, step);
        }
    }

    pub fn expand(&mut self, x: &Vector, mask: &Vector) -> Vector {
        let step = self.piece_lanes(x.ty);
        if step == x.ty.lanes {
            return self.move_lanes(Direction::Expand, x, mask, 0);
        }
        let buffer = self.scratch(x.ty.bytes());
        self.store(buffer, x);
        let (mut taken, mut parts) = (self.zero(U64.into()), Parts::new());
        for first in (0..x.ty.lanes).step_by(step as usize) {
            let place = self.indexed(buffer, taken, x.ty.scalar);
            let piece = self.load(x.ty.with_lanes(step), place, step);
            parts.extend(self.move_lanes(Direction::Expand, &piece, mask, first).parts);
            taken = self.add_count(taken, mask, first, step);
        }
        Vector::new(x.ty, parts)
    }

    fn piece_lanes(&self, ty: Type) -> u32 {
        let limit = if self.set.has_compress(ty.scalar) { u32::MAX } else { 8 };
        self.standard_step(ty).min(limit)
    }

    /// The bits of `count` lanes of a mask that are all in one part.
    fn piece_bits(&mut self, mask: &Vector, first: u32, count: u32) -> Val {
        let bits = self.mask_to_bits(&self.slice(mask, first / mask.step * mask.step, mask.step));
        if count == mask.step {
            return bits;
        }
        let shifted = self.binary_with(BinOp::Shr, bits, first % mask.step);
        self.binary_with(BinOp::And, shifted, (1 << count) - 1)
    }

    fn add_count(&mut self, total: Val, mask: &Vector, first: u32, count: u32) -> Val {
        let bits = self.piece_bits(mask, first, count);
        let count = self.unary(UnOp::Popcount, bits);
        self.binary(BinOp::Add, total, count)
    }

    /// Permutes one piece, by the lanes of the mask from `first` on.
    fn move_lanes(
        &mut self,
        direction: Direction,
        piece: &Vector,
        mask: &Vector,
        first: u32,
    ) -> Vector {
        let ty = piece.ty;
        if self.set.has_compress(ty.scalar) {
            let mask = mask.parts[(first / mask.step) as usize];
            return self.map(piece, |e, value| match direction {
                Direction::Compress => e.b.emit(Op::Compress { value, mask }, e.ty(value)),
                Direction::Expand => e.b.emit(Op::Expand { value, mask }, e.ty(value)),
            });
        }
        // A 256-bit register is permuted as words, and a shorter one as bytes.
        let unit = if ty.bytes() > 16 { U32 } else { U8 };
        let units = self.reinterpret(piece, unit);
        let table = Permutations { direction, lanes: ty.lanes, units: units.ty.lanes / ty.lanes };
        let bits = self.piece_bits(mask, first, ty.lanes);
        let address = self.permutation(table, bits);
        let indices = self.load(units.ty.with_scalar(U8), address, units.ty.lanes);
        let indices = self.cast(&indices, unit, Range::full(I32));
        let moved = self.lookup(&units, &indices);
        let moved = self.standard(&moved);
        self.reinterpret(&moved, ty.scalar)
    }

    /// The address of the row of a table for these bits.
    pub fn permutation(&mut self, table: Permutations, bits: Val) -> Address {
        let id = *self.permutations.entry(table).or_insert_with(|| {
            let bytes = table.bytes();
            let existing = self.tables.iter().find(|(_, known)| **known == bytes).map(|(id, _)| id);
            existing.unwrap_or_else(|| self.tables.push(bytes))
        });
        let (start, length) =
            (self.b.emit(Op::TableAddress(id), Type::I64), table.lanes * table.units);
        let words = self.binary_with(BinOp::Mul, bits, length.div_ceil(8));
        self.indexed(Address::new(start), words, Scalar::integer(8 * length.min(8), false))
    }
}

impl Permutations {
    /// The table whose rows list the lanes that are set.
    pub fn of_set_lanes(lanes: u32) -> Permutations {
        Permutations { direction: Direction::Compress, lanes, units: 1 }
    }

    fn bytes(self) -> Arc<[u8]> {
        let Permutations { direction, lanes, units } = self;
        let length = (lanes * units) as usize;
        let mut table = vec![0; length << lanes];
        for (bits, row) in (0u32..).zip(table.chunks_mut(length)) {
            row.fill((bits.trailing_zeros() % lanes * units) as u8);
            for (rank, lane) in (0..).zip((0..lanes).filter(|lane| bits >> lane & 1 == 1)) {
                let (to, from) =
                    if direction == Direction::Compress { (rank, lane) } else { (lane, rank) };
                (0..units).for_each(|unit| {
                    row[(to * units + unit) as usize] = (from * units + unit) as u8
                });
            }
        }
        table.into()
    }
}
