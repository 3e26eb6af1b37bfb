//! Loads and stores of consecutive lanes. None touches a byte that the abstract one would not.

use stripmine_ir::Scalar::{self, I64, U8};
use stripmine_ir::vector::{Address, BlockId, Edge, Op, Type, Val};
use stripmine_ir::{BinOp, CmpOp, UnOp};

use super::compress::Permutations;
use super::emitter::Emitter;
use super::masks::low_bits;
use super::vector::{Parts, Vector};

#[derive(Clone, Copy)]
enum Direction {
    Load,
    Store,
}

impl Emitter<'_> {
    /// Loads `step` lanes into each part.
    pub fn load(&mut self, ty: Type, address: Address, step: u32) -> Vector {
        let (register, bytes) = (self.register(ty.with_lanes(step)), step * ty.scalar.bytes());
        let load = |k: u32| {
            let address = address.advanced((k * bytes) as i32);
            match bytes == register.bytes() {
                true => self.b.load(register, address, None),
                false => self.b.emit(Op::LoadLow { address, bytes: bytes as u8 }, register),
            }
        };
        Vector::new(ty, (0..ty.lanes / step).map(load).collect())
    }

    pub fn store(&mut self, address: Address, x: &Vector) {
        let x = self.standard(x);
        let bytes = x.step * x.ty.scalar.bytes();
        for (k, &value) in (0..).zip(&x.parts) {
            let (address, ty) = (address.advanced((k * bytes) as i32), self.ty(value));
            if bytes == ty.bytes() {
                self.b.store(address, value, None);
            } else {
                self.b.emit(Op::StoreLow { address, value, bytes: bytes as u8 }, ty);
            }
        }
    }

    /// The address of new stack memory.
    pub fn scratch(&mut self, bytes: u32) -> Address {
        let slot = self.b.new_slot(bytes);
        Address::new(self.b.emit(Op::SlotAddress(slot), Type::I64))
    }

    /// The address `index` lanes further on.
    pub fn indexed(&mut self, address: Address, index: Val, lane: Scalar) -> Address {
        let (base, index) = (self.indexed_base(address), self.b.cast(index, I64));
        Address { base, index: Some((index, lane.bytes() as u8)), align: 1, ..address }
    }

    /// An address without its offset, as one value.
    fn indexed_base(&mut self, address: Address) -> Val {
        let Some((index, scale)) = address.index else { return address.base };
        let bytes = self.binary_with(BinOp::Mul, index, scale);
        self.binary(BinOp::Add, address.base, bytes)
    }

    pub fn masked_load(&mut self, ty: Type, address: Address, mask: &Vector) -> Vector {
        let size = ty.scalar.bytes();
        if ty.is_vector() && self.set.has_masked_access(ty.scalar) {
            let mask = self.exact_mask(mask);
            return self.generate(ty, |e, register, first| {
                let part = mask.parts[(first / mask.step) as usize];
                e.b.load(register, address.advanced((first * size) as i32), Some(part))
            });
        }
        let piece = ty.with_lanes(ty.lanes.min(64));
        let mut parts = Parts::new();
        for first in (0..ty.lanes).step_by(piece.lanes as usize) {
            let (address, step) =
                (address.advanced((first * size) as i32), self.standard_step(piece));
            let zeros = self.generate(piece, |e, register, _| e.zero(register));
            parts.extend(self.by_cases(
                &self.slice(mask, first, piece.lanes),
                &zeros.parts,
                |e| e.load(piece, address, step).parts,
                |e, bits| {
                    let buffer = e.scratch(piece.bytes());
                    e.store(buffer, &zeros);
                    e.copy_lanes(bits, piece, address, buffer, Direction::Load);
                    e.load(piece, buffer, step).parts
                },
            ));
        }
        Vector::new(ty, parts)
    }

    /// `x` is in the standard layout.
    pub fn masked_store(&mut self, address: Address, x: &Vector, mask: &Vector) {
        let size = x.ty.scalar.bytes();
        if x.ty.is_vector() && self.set.has_masked_access(x.ty.scalar) {
            return self.store_by_instruction(address, x, mask);
        }
        let lanes = x.ty.lanes.min(64);
        for first in (0..x.ty.lanes).step_by(lanes as usize) {
            let (address, piece) =
                (address.advanced((first * size) as i32), self.slice(x, first, lanes));
            self.by_cases(
                &self.slice(mask, first, lanes),
                &[],
                |e| {
                    e.store(address, &piece);
                    Parts::new()
                },
                |e, bits| {
                    let buffer = e.scratch(piece.ty.bytes());
                    e.store(buffer, &piece);
                    let done = e.b.new_block(&[]);
                    e.store_if_few(bits, piece.ty, address, buffer, done);
                    e.copy_lanes(bits, piece.ty, address, buffer, Direction::Store);
                    e.b.jump(done);
                    e.b.start(done);
                    Parts::new()
                },
            );
        }
    }

    /// If at most one lane in eight is set, and one is, copies each from the buffer and goes to `done`. The
    /// copies that are left over repeat the last, since a loop would end with a wrong prediction.
    fn store_if_few(
        &mut self,
        bits: Val,
        ty: Type,
        memory: Address,
        buffer: Address,
        done: BlockId,
    ) {
        let (few, lane) = (ty.lanes / 8, ty.scalar.unsigned());
        if few < 2 || !self.set.is_wide() {
            return;
        }
        let (count, many) = (self.unary(UnOp::Popcount, bits), self.b.new_block(&[]));
        let is_dense = self.compare_with(CmpOp::Gt, count, few);
        self.b.exit_if(is_dense, many);
        let zeros = self.unary(UnOp::Clz, bits);
        let top = self.int_like(bits, 1u64 << 63);
        let (last, mut left) = (self.binary(BinOp::Shr, top, zeros), bits);
        for _ in 0..few {
            let some = self.binary(BinOp::Or, left, last);
            let index = self.unary(UnOp::Ctz, some);
            let [to, from] = [memory, buffer].map(|start| self.indexed(start, index, lane));
            let value = self.b.load(lane.into(), from, None);
            self.b.store(to, value, None);
            let below = self.binary_with(BinOp::Sub, left, 1);
            left = self.binary(BinOp::And, left, below);
        }
        self.b.jump(done);
        self.b.start(many);
    }

    /// Without mask registers a masked store is slow even if it stores nothing, so it is skipped then. Where
    /// it is slow anyway, a full mask gets a plain store.
    fn store_by_instruction(&mut self, address: Address, x: &Vector, mask: &Vector) {
        let masked = |e: &mut Self| {
            let (mask, bytes) = (e.exact_mask(mask), x.step * x.ty.scalar.bytes());
            for (k, (&part, mask)) in (0..).zip(x.parts.iter().zip(mask.parts)) {
                e.b.store(address.advanced((k * bytes) as i32), part, Some(mask));
            }
            Parts::new()
        };
        if self.set.has_mask_registers() {
            masked(self);
        } else if self.slow_masked_stores && x.ty.lanes <= 64 && self.varies_in_loop(mask.parts[0])
        {
            let plain = |e: &mut Self| {
                e.store(address, x);
                Parts::new()
            };
            self.by_cases(mask, &[], plain, |e, _| masked(e));
        } else {
            let (any, done) = (self.reduce_mask(BinOp::Or, mask), self.b.new_block(&[]));
            let none = self.not(any);
            self.b.exit_if(none, done);
            masked(self);
            self.b.jump(done);
            self.b.start(done);
        }
    }

    /// Branches on whether no lanes of a mask are set, or all, or some. The last case gets the bits.
    pub fn by_cases(
        &mut self,
        mask: &Vector,
        if_none: &[Val],
        if_all: impl FnOnce(&mut Self) -> Parts,
        if_some: impl FnOnce(&mut Self, Val) -> Parts,
    ) -> Parts {
        let types: Vec<Type> = if_none.iter().map(|&value| self.ty(value)).collect();
        let (done, all) = (self.b.new_block(&types), self.b.new_block(&[]));
        if mask.ty.is_vector() {
            let (bits, some) = (self.mask_to_bits(mask), self.b.new_block(&[]));
            let is_empty = self.compare_with(CmpOp::Eq, bits, 0);
            self.b.exit_if(is_empty, Edge::new(done, if_none));
            let is_full = self.compare_with(CmpOp::Eq, bits, low_bits(mask.ty.lanes));
            self.b.branch(is_full, all, some);
            self.b.start(some);
            let results = if_some(self, bits);
            self.b.jump(Edge::new(done, &results[..]));
        } else {
            self.b.branch(mask.parts[0], all, Edge::new(done, if_none));
        }
        self.b.start(all);
        let results = if_all(self);
        self.b.jump(Edge::new(done, &results[..]));
        self.b.start(done);
        self.b.params(done).into()
    }

    /// Copies the lanes whose bits are set, which are some but not all, between memory and a buffer.
    ///
    /// A loop over the bits would end with a wrong prediction, so there is no branch. A table lists
    /// the set lanes among each eight, and repeats the first to fill the row. If there is none, the
    /// buffer is copied to itself.
    fn copy_lanes(
        &mut self,
        bits: Val,
        ty: Type,
        memory: Address,
        buffer: Address,
        direction: Direction,
    ) {
        let (lanes, lane) = (ty.lanes.min(8), ty.scalar.unsigned());
        let is_split = lanes < ty.lanes;
        let base = self.indexed_base(memory);
        let base = self.binary_with(BinOp::Add, base, memory.offset);
        for first in (0..ty.lanes).step_by(lanes as usize) {
            let (mut own, mut base) = (bits, base);
            if is_split {
                own = self.binary_with(BinOp::Shr, bits, first);
                own = self.binary_with(BinOp::And, own, low_bits(lanes));
                let is_empty = self.compare_with(CmpOp::Eq, own, 0);
                base = self.select(is_empty, buffer.base, base);
            }
            let row = self.permutation(Permutations::of_set_lanes(lanes), own);
            for k in 0..lanes - u32::from(!is_split) {
                let index = self.b.load(U8.into(), row.advanced(k as i32), None);
                let [memory, buffer] = [Address::new(base), buffer].map(|start| {
                    self.indexed(start.advanced((first * lane.bytes()) as i32), index, lane)
                });
                let (from, to) = match direction {
                    Direction::Load => (memory, buffer),
                    Direction::Store => (buffer, memory),
                };
                let value = self.b.load(lane.into(), from, None);
                self.b.store(to, value, None);
            }
        }
    }
}
