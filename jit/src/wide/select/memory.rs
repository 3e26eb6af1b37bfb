//! Addresses, loads and stores.

use regalloc2::{Operand, VReg};
use stripmine_ir::target::Resize;
use stripmine_ir::vector::{Address, Op, Type, Val};
use stripmine_ir::{BinOp, CmpOp, Scalar};

use super::{Instruction, Memory, Selector, class_of};
use crate::wide::machine::{GENERAL, MASK, VECTOR, physical};
use crate::wide::x86::opcodes::{self as op, Arithmetic, MaskOp};
use crate::wide::x86::{Base, tables};

impl Selector<'_> {
    pub(super) fn address(&mut self, address: Address) -> Memory {
        // Slots lie a little above the stack pointer, so an offset must leave room to grow.
        let near = |offset: i64| i32::try_from(offset).ok().filter(|n| n.unsigned_abs() < 1 << 30);
        let Address { base, mut index, mut offset, .. } = address;
        if let Some((value, scale)) = index
            && let Some(known) = self.immediate(value)
            && let Some(sum) = near(i64::from(known) * i64::from(scale) + i64::from(offset))
        {
            (index, offset) = (None, sum);
        }
        let memory = match *self.op(base) {
            Op::SlotAddress(slot)
                if let Some(sum) = near(i64::from(self.slot_offsets[slot]) + i64::from(offset)) =>
            {
                Memory::at(Base::Slots, sum)
            }
            _ => Memory::at(Base::Register(Operand::reg_use(self.nearby(base))), offset),
        };
        Memory {
            index: index.map(|(value, scale)| (Operand::reg_use(self.nearby(value)), scale)),
            ..memory
        }
    }

    /// The instruction that loads a `ty` from a multiple of `align`. It extends integers with zeros.
    pub(super) fn loading(ty: Type, align: u32) -> Instruction {
        let bytes = ty.bytes();
        match class_of(ty) {
            GENERAL => op::extend(bytes, 8, false),
            _ if !ty.is_vector() => op::vmovs(bytes, false).sized(16),
            _ => if align >= bytes { op::VMOVAPS } else { op::VMOVUPS }.sized(bytes),
        }
    }

    pub(super) fn storing(ty: Type, align: u32) -> Instruction {
        let bytes = ty.bytes();
        match class_of(ty) {
            GENERAL => op::MOV_STORE.sized(bytes),
            _ if !ty.is_vector() => op::vmovs(bytes, true).sized(16),
            _ => if align >= bytes { op::VMOVAPS_STORE } else { op::VMOVUPS_STORE }.sized(bytes),
        }
    }

    pub(super) fn load(&mut self, address: Address, ty: Type) -> VReg {
        let memory = self.address(address);
        self.define(Self::loading(ty, address.align).memory(memory))
    }

    pub(super) fn load_low(&mut self, address: Address, bytes: u32) -> VReg {
        let form = op::vmov_to_vector(bytes).sized(16);
        if bytes == 2 {
            let word = self.load(address, Scalar::U16.into());
            return self.unary(form, word);
        }
        let memory = self.address(address);
        self.define(form.memory(memory))
    }

    pub(super) fn store(&mut self, address: Address, value: Val) {
        let ty = self.ty(value);
        let store = match *self.op(value) {
            Op::Const(_)
                if !ty.is_vector()
                    && let Some(bits) = self.immediate(value) =>
            {
                op::MOV_IMMEDIATE.sized(ty.bytes()).full(bits)
            }
            _ if let Some(addition) = self.adding_in_place(address, value) => addition,
            Op::Extract(vector, lane) if self.is_private(value) => {
                return self.store_lane(address, vector, ty.bytes(), lane);
            }
            Op::Shuffle(ref sources, ref pattern)
                if self.is_private(value)
                    && let whole = self.ty(sources[0])
                    && let Some(Resize::Piece(piece @ 1..)) =
                        Resize::of(sources.len(), whole.lanes, pattern) =>
            {
                let extract = op::vextract(ty.bytes(), ty.scalar.is_float()).sized(whole.bytes());
                extract.byte(piece as u8).reg(self.read(sources[0]))
            }
            _ if address.streams && ty.is_vector() && address.align >= ty.bytes() => {
                op::VMOVNTPS.sized(ty.bytes()).reg(self.read(value))
            }
            _ => Self::storing(ty, address.align).reg(self.read(value)),
        };
        self.emit_store(store, address);
    }

    /// The instruction for `*address += x`, if `sum` is that of an integer.
    fn adding_in_place(&mut self, address: Address, sum: Val) -> Option<Instruction> {
        let Op::Binary(BinOp::Add, a, b) = *self.op(sum) else { return None };
        let size = self.ty(sum).bytes();
        let is_old = |value| self.foldable_load(value, size) == Some(address);
        let (_, amount) = [(a, b), (b, a)].into_iter().find(|&(old, _)| is_old(old))?;
        (class_of(self.ty(sum)) == GENERAL && self.is_private(sum)).then(|| {
            match self.immediate(amount) {
                Some(amount) => Arithmetic::Add.immediate(size, amount),
                None => Arithmetic::Add.in_place().sized(size).reg(self.read(amount)),
            }
        })
    }

    fn emit_store(&mut self, store: Instruction, address: Address) {
        let memory = self.address(address);
        self.emit(store.memory(memory));
    }

    /// Stores one lane of `bytes` of a 128-bit vector.
    pub(super) fn store_lane(&mut self, address: Address, vector: Val, bytes: u32, lane: u32) {
        let form = match (bytes, lane) {
            (4 | 8, 0) => op::vmovs(bytes, true).sized(16),
            _ => op::vpextr(bytes).sized(16).byte(lane as u8),
        };
        let store = form.reg(self.read(vector));
        self.emit_store(store, address);
    }

    fn masked_access(&mut self, ty: Type, mask: Val, stores: bool) -> Instruction {
        let (bytes, mask) = (ty.scalar.bytes(), self.read(mask));
        if self.set.has_mask_registers() {
            let form = op::vmovdqu(bytes, stores).sized(ty.bytes());
            Instruction { mask: Some(mask), zeroing: !stores, ..form }
        } else {
            op::vmaskmov(bytes, stores).sized(ty.bytes()).vvvv(mask)
        }
    }

    pub(super) fn masked_load(&mut self, address: Address, ty: Type, mask: Val) -> VReg {
        let load = self.masked_access(ty, mask, false).memory(self.address(address));
        self.define(load)
    }

    pub(super) fn masked_store(&mut self, address: Address, value: Val, mask: Val) {
        let store = self.masked_access(self.ty(value), mask, true).reg(self.read(value));
        self.emit_store(store, address);
    }

    /// Gathers and scatters clear their mask as they go. This gives a register for them to clear,
    /// which is none of their others, and the instruction that fills it.
    fn scratch_mask(&mut self, ty: Type, mask: Option<Val>) -> (Operand, Instruction) {
        let has_registers = self.set.has_mask_registers();
        let scratch =
            Operand::reg_temp(self.new_register(if has_registers { MASK } else { VECTOR }));
        let all_ones = match has_registers {
            true => MaskOp::Xnor.of_lanes(16),
            false => tables::compare(CmpOp::Eq, Scalar::I32.into(), false).0.sized(ty.bytes()),
        };
        let fill = match mask {
            Some(mask) if has_registers => op::KMOVQ.sized(16).rm(self.read(mask)),
            Some(mask) => op::VMOVAPS.sized(ty.bytes()).rm(self.read(mask)),
            None if has_registers => {
                // Nothing writes `k0`, so reading it waits for nothing.
                let k0 = Operand::fixed_nonallocatable(physical(MASK, 0));
                all_ones.vvvv(k0).rm(k0)
            }
            None => all_ones.vvvv(scratch).rm(scratch),
        };
        (scratch, fill.reg(scratch))
    }

    fn lane_addresses(&mut self, base: Val, (indices, scale): (Val, u8)) -> Memory {
        Memory { index: Some((self.read(indices), scale)), ..self.address(Address::new(base)) }
    }

    pub(super) fn gather(
        &mut self,
        base: Val,
        index: (Val, u8),
        ty: Type,
        mask: Option<Val>,
    ) -> VReg {
        let indices = self.ty(index.0);
        let opcode = op::vgather(ty.scalar.bytes(), ty.scalar.is_float(), indices.scalar.bytes());
        let mut memory = self.lane_addresses(base, index);
        if !self.set.has_mask_registers() {
            // QEMU 7 takes an index in register 4 for no index at all.
            let indices = Operand::reg_fixed_use(self.reg(index.0), physical(VECTOR, 5));
            memory.index = Some((indices, index.1));
        }
        let (scratch, fill) = self.scratch_mask(ty, mask);
        let result = self.new_register(VECTOR);
        let target = Operand::reg_temp(result);
        let gather = opcode.sized(ty.bytes().max(indices.bytes())).reg(target).memory(memory);
        let gather = match self.set.has_mask_registers() {
            true => Instruction { mask: Some(scratch), ..gather },
            false => gather.vvvv(scratch),
        };
        self.emit_together(&[], &[Self::clearing(target), fill, gather]);
        result
    }

    pub(super) fn scatter(&mut self, base: Val, index: (Val, u8), value: Val, mask: Option<Val>) {
        let (ty, indices) = (self.ty(value), self.ty(index.0));
        let opcode = op::vscatter(ty.scalar.bytes(), ty.scalar.is_float(), indices.scalar.bytes());
        let memory = self.lane_addresses(base, index);
        let scatter = opcode.sized(ty.bytes().max(indices.bytes())).reg(self.read(value));
        let (scratch, fill) = self.scratch_mask(ty, mask);
        self.emit_together(
            &[],
            &[fill, Instruction { mask: Some(scratch), ..scatter.memory(memory) }],
        );
    }
}
