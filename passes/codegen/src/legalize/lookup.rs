//! Looking lanes up in a table that is held in registers.

use stripmine_ir::Scalar::{self, I32, U8, U32};
use stripmine_ir::target::InstructionSet;
use stripmine_ir::vector::{Op, Val};
use stripmine_ir::{BinOp, CmpOp};

use super::emitter::Emitter;
use super::gather::Places;
use super::range::Range;
use super::vector::{Parts, Vector};

/// The most registers to search. A larger table is read from memory.
const MAX_PIECES: u32 = 16;

impl Emitter<'_> {
    pub fn lookup(&mut self, table: &Vector, indices: &Vector) -> Vector {
        let lane = table.ty.scalar;
        let register = self.register(indices.ty);
        let (per_register, per_block) = (register.bytes(), 16);
        let fits = |piece: u32| indices.ty.is_vector() && table.ty.bytes() <= MAX_PIECES * piece;
        if self.set.has_lookup(register) && fits(per_register) {
            let pieces = self.recut(table, table.ty.lanes.min(register.lanes)).parts;
            let pieces: Parts =
                pieces.into_iter().map(|piece| self.resize(piece, register.lanes)).collect();
            let at_once = if self.set.has_mask_registers() { pieces.len().min(2) } else { 1 };
            let pieces: Vec<&[Val]> = pieces.chunks(at_once).collect();
            return self.map(indices, |e, indices| {
                let look = |e: &mut Self, piece: &[Val]| {
                    let op = match *piece {
                        [first, second] => Op::LookupPair { tables: [first, second], indices },
                        _ => Op::Lookup { table: piece[0], indices },
                    };
                    e.b.emit(op, e.ty(piece[0]))
                };
                e.search(&pieces, indices, register.lanes * at_once as u32, &look)
            });
        }
        let words = register.with_scalar(U32).with_lanes(register.bytes() / 4);
        match lane.bits() {
            64 if self.set.has_lookup(words) && fits(per_register) => {
                self.lookup_as(U32, table, indices)
            }
            _ if self.set == InstructionSet::Sse2 || !fits(per_block) => {
                self.lookup_in_memory(table, indices)
            }
            8 => {
                let bytes = self.reinterpret(table, U8);
                let blocks = self.recut(&bytes, table.ty.lanes.min(16)).parts;
                let blocks: Parts =
                    blocks.into_iter().map(|block| self.repeat(block, register.lanes)).collect();
                let found = self.map(indices, |e, indices| e.lookup_bytes(&blocks, indices));
                self.reinterpret(&found, lane)
            }
            _ => self.lookup_as(U8, table, indices),
        }
    }

    /// Looks in every piece of a table, each of `length` lanes, and picks by the high index bits.
    fn search<T: Copy>(
        &mut self,
        pieces: &[T],
        indices: Val,
        length: u32,
        look: &dyn Fn(&mut Self, T) -> Val,
    ) -> Val {
        if let [only] = *pieces {
            return look(self, only);
        }
        let (low, high) = pieces.split_at(pieces.len() / 2);
        let bit = self.binary_with(BinOp::And, indices, length * low.len() as u32);
        let is_low = self.compare_with(CmpOp::Eq, bit, 0);
        let [low, high] = [low, high].map(|half| self.search(half, indices, length, look));
        self.select(is_low, low, high)
    }

    /// A 128-bit block in every block of a register.
    fn repeat(&mut self, block: Val, lanes: u32) -> Val {
        match self.ty(block).lanes {
            held if held == lanes => block,
            held => {
                let doubled = self.join(block, block, held);
                self.repeat(doubled, lanes)
            }
        }
    }

    fn lookup_bytes(&mut self, blocks: &[Val], indices: Val) -> Val {
        let ty = self.ty(indices);
        if !self.set.is_wide() || blocks.len() > 8 {
            let low =
                if blocks.len() > 1 { self.binary_with(BinOp::And, indices, 15) } else { indices };
            let look = |e: &mut Self, table| e.b.emit(Op::LookupBytes { table, indices: low }, ty);
            return self.search(blocks, indices, 16, &look);
        }
        // An index that has gone negative finds zero, so an index into block `n` finds something in
        // blocks 0 to `n`. Each holds its difference from the one before, and the rest cancels.
        let (mut found, mut previous) = (self.zero(ty), self.zero(ty));
        for (start, &block) in (0..).step_by(16).zip(blocks) {
            let table = self.binary(BinOp::Xor, block, previous);
            let indices = self.binary_with(BinOp::Sub, indices, start);
            let difference = self.b.emit(Op::LookupBytes { table, indices }, ty);
            (found, previous) = (self.binary(BinOp::Xor, found, difference), block);
        }
        found
    }

    /// Looks each lane up as several narrower ones: index 3 of a `u16` is bytes 6 and 7.
    fn lookup_as(&mut self, narrow: Scalar, table: &Vector, indices: &Vector) -> Vector {
        let ratio = table.ty.scalar.bytes() / narrow.bytes();
        let indices = self.map(indices, |e, part| {
            let first = e.binary_with(BinOp::Mul, part, ratio);
            let first = e.bitcast(first, narrow);
            let copies = e.permute(&[first], |k| k / ratio * ratio);
            let offsets = e.b.integers(e.ty(copies), |k| (k % ratio).into());
            let all = e.binary(BinOp::Add, copies, offsets);
            e.bitcast_like(all, part)
        });
        let (pieces, indices) =
            (self.reinterpret(table, narrow), self.reinterpret(&indices, narrow));
        let found = self.lookup(&pieces, &indices);
        self.reinterpret(&found, table.ty.scalar)
    }

    fn lookup_in_memory(&mut self, table: &Vector, indices: &Vector) -> Vector {
        let copy = self.scratch(table.ty.bytes());
        self.store(copy, table);
        let last = i128::from(table.ty.lanes - 1).min(indices.ty.scalar.range().1);
        let within = self.map(indices, |e, part| e.binary_with(BinOp::And, part, last));
        let indices = self.cast(&within, I32, Range::new(0, last));
        let (ty, scale) = (indices.ty.with_scalar(table.ty.scalar), table.ty.scalar.bytes() as u8);
        self.gather(
            ty,
            &Places { base: copy.base, indices, scale, mask: None, origin: None, factor: 1 },
        )
    }
}
