//! Finds the cheapest way to supply an operand: a register, memory, or an immediate.
//!
//! Constants are made where they are used, so that none holds a register for long. The exception is
//! an innermost loop with registers to spare, whose vector constants are loaded just before it.

use regalloc2::{Operand, VReg};
use stripmine_ir::vector::{Address, BlockId, Op, Type, Val};
use stripmine_ir::{BinOp, Scalar, Value};

use super::{Instruction, Memory, Place, Selector, class_of};
use crate::wide::machine::{Action, Class, GENERAL, Inst, MASK, VECTOR};
use crate::wide::pool::ConstantId;
use crate::wide::x86::opcodes::{self as op, Arithmetic};
use crate::wide::x86::{Base, tables};

/// A nest that holds up to this many integers has registers for them all, and for its work.
const ROOMY_NEST: u32 = 9;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Input {
    Value(Val),
    Register(VReg),
    /// A vector that repeats this constant.
    Constant(ConstantId),
}

impl From<Val> for Input {
    fn from(value: Val) -> Input {
        Input::Value(value)
    }
}

impl From<VReg> for Input {
    fn from(register: VReg) -> Input {
        Input::Register(register)
    }
}

impl From<ConstantId> for Input {
    fn from(constant: ConstantId) -> Input {
        Input::Constant(constant)
    }
}

/// What is computed at the end of a preheader for the sake of its loop.
#[derive(Default)]
pub struct Hoisted {
    pub code: Vec<Inst>,
    vectors: u32,
    masks: u32,
    addresses: u32,
}

impl Selector<'_> {
    pub(super) fn read(&mut self, input: impl Into<Input>) -> Operand {
        Operand::reg_use(self.reg(input))
    }

    /// The input in a register. This may append instructions that change the flags.
    pub(super) fn reg(&mut self, input: impl Into<Input>) -> VReg {
        let value = match self.resolve(input.into()) {
            Input::Value(value) => value,
            Input::Register(register) => return register,
            Input::Constant(id) => {
                return self.hoisted_constant(id).unwrap_or_else(|| self.load_constant(id));
            }
        };
        let ty = self.ty(value);
        match *self.op(value) {
            Op::Const(bits) if !ty.is_vector() => self.integer(bits),
            Op::Const(bits) => self.mask_constant(bits.wrapping_neg()),
            Op::ConstLanes(ref lanes) => {
                self.mask_constant(lanes.iter().rev().fold(0, |bits, lane| bits << 1 | lane))
            }
            Op::SlotAddress(_) => {
                let slot = self.address(Address::new(value));
                self.define(op::LEA.sized(8).memory(slot))
            }
            _ => {
                *self.registers[value].get_or_insert_with(|| self.graph.new_register(class_of(ty)))
            }
        }
    }

    /// The input as the `rm` operand of `form`, which must allow memory there.
    pub(super) fn source(&mut self, input: impl Into<Input>, form: &Instruction) -> Place {
        let bytes = form.memory_bytes();
        let element = form.opcode.broadcast_bytes().filter(|_| self.set.has_mask_registers());
        match self.resolve(input.into()) {
            Input::Value(value) => {
                if let Some(address) = self.foldable_load(value, bytes) {
                    return Place::Memory(self.address(address));
                }
                if let Op::Splat(scalar) = *self.op(value)
                    && element == Some(self.ty(scalar).bytes())
                    && self.is_private(value)
                    && let Some(address) = self.foldable_load(scalar, 0)
                {
                    return Place::Memory(Memory { broadcast: true, ..self.address(address) });
                }
                Operand::any_use(self.nearby(value)).into()
            }
            Input::Register(register) => Operand::any_use(register).into(),
            Input::Constant(id) => match self.hoisted_constant(id) {
                Some(register) => Operand::any_use(register).into(),
                None if self.is_zero(id) => Operand::reg_use(self.load_constant(id)).into(),
                None => {
                    let element = element.filter(|&n| self.pool.bytes(id).len() <= n as usize);
                    let base = Base::Constant(self.pool.repeated(id, element.unwrap_or(bytes)));
                    Place::Memory(Memory { broadcast: element.is_some(), ..Memory::at(base, 0) })
                }
            },
        }
    }

    /// An integer that comes from far outside the current loop gets a copy just before it. The
    /// allocator splits a long range only twice, and would then load it again for every use.
    pub(super) fn nearby(&mut self, value: Val) -> VReg {
        let preheader = self.current_loop().and_then(|header| self.facts.blocks[header].preheader);
        let around = preheader.and_then(|block| self.facts.blocks[block].header);
        let is_far =
            around.is_some() && ![around, self.current_loop()].contains(&self.facts.loop_of(value));
        let copy = |selector: &mut Self| {
            let original = Operand::any_use(selector.reg(value));
            selector.define(op::MOV.sized(8).rm(original))
        };
        let is_crowded =
            preheader.is_some_and(|it| self.facts.blocks[it].integers_in_nest > ROOMY_NEST);
        let is_wanted = is_far && is_crowded && self.ty(value) == Type::I64;
        let copy = is_wanted.then(|| self.hoist(value.into(), GENERAL, copy)).flatten();
        copy.unwrap_or_else(|| self.reg(value))
    }

    /// Turns a constant that belongs in a vector register into its bytes.
    fn resolve(&mut self, input: Input) -> Input {
        let Input::Value(value) = input else { return input };
        let ty = self.ty(value);
        match self.op(value) {
            _ if class_of(ty) != VECTOR => input,
            Op::Const(bits) => self.constant(ty.scalar.bytes(), [*bits]).into(),
            Op::ConstLanes(lanes) => self.constant(ty.scalar.bytes(), lanes.iter().copied()).into(),
            &Op::Bitcast(original) if ty.is_vector() => match self.resolve(original.into()) {
                constant @ Input::Constant(_) => constant,
                _ => input,
            },
            _ => input,
        }
    }

    /// A vector that repeats these lanes, each of `lane_bytes`.
    pub(super) fn constant(
        &mut self,
        lane_bytes: u32,
        lanes: impl IntoIterator<Item = u64>,
    ) -> ConstantId {
        let bytes_of = |lane: u64| lane.to_le_bytes().into_iter().take(lane_bytes as usize);
        self.pool.period_of(&lanes.into_iter().flat_map(bytes_of).collect::<Vec<u8>>())
    }

    pub(super) fn is_zero(&mut self, input: impl Into<Input>) -> bool {
        matches!(self.resolve(input.into()), Input::Constant(id) if self.pool.bytes(id) == [0; 4])
    }

    pub(super) fn integer(&mut self, bits: u64) -> VReg {
        let result = self.new_register(GENERAL);
        let def = Operand::reg_def(result);
        match bits {
            0 => self.emit(Arithmetic::Xor.opcode().sized(4).reg(def).rm(def)),
            _ => self.push(Action::Integer(bits), [def]),
        }
        result
    }

    /// An integer constant as an immediate of an instruction at least as wide.
    pub(super) fn immediate(&self, value: Val) -> Option<i32> {
        let constant =
            self.function.constant(value).filter(|constant| !constant.ty().is_float())?;
        i32::try_from(Value::from_bits(constant.ty().signed(), constant.bits()).as_i64()).ok()
    }

    /// The instruction that clears the vector register `target`.
    pub(super) fn clearing(target: Operand) -> Instruction {
        let xor = tables::binary(BinOp::Xor, Scalar::F32.into());
        xor.sized(16).reg(target).vvvv(target).rm(target)
    }

    fn load_constant(&mut self, id: ConstantId) -> VReg {
        if self.is_zero(id) {
            let result = self.new_register(VECTOR);
            self.emit(Self::clearing(Operand::reg_def(result)));
            return result;
        }
        let (period, size) = (self.pool.bytes(id).len() as u32, self.set.vector_bytes());
        let load = if period == size {
            op::VMOVAPS.sized(size)
        } else {
            op::vbroadcast(period, true, size)
        };
        self.define(load.memory(Memory::at(Base::Constant(id), 0)))
    }

    fn hoisted_constant(&mut self, id: ConstantId) -> Option<VReg> {
        self.hoist(id.into(), VECTOR, |selector| selector.load_constant(id))
    }

    pub(super) fn mask_constant(&mut self, bits: u64) -> VReg {
        let id = self.constant(8, [bits]);
        let bytes = Memory::at(Base::Constant(self.pool.repeated(id, 8)), 0);
        let load = |selector: &mut Self| selector.define(op::KMOVQ.sized(16).memory(bytes));
        self.hoist(id.into(), MASK, load).unwrap_or_else(|| load(self))
    }

    /// Runs `make` before the current loop, if there is one and it has a register of `class` to
    /// spare. Whatever is made from `key` for that class is made once.
    pub(super) fn hoist(
        &mut self,
        key: Input,
        class: Class,
        make: impl FnOnce(&mut Self) -> VReg,
    ) -> Option<VReg> {
        const SPARE_MASKS: u32 = 3;
        const SPARE_ADDRESSES: u32 = 10;
        let header = self.current_loop().filter(|_| !self.function.blocks[self.here.block].cold)?;
        if let Some(&register) = self.hoisted.get(&(header, key, class)) {
            return Some(register);
        }
        let facts = self.facts.blocks[header];
        let preheader = facts.preheader?;
        let hoisted = self.preheaders.entry(preheader).or_default();
        let registers: u32 = if self.set.has_mask_registers() { 32 } else { 16 };
        // One register stays free for the constants that are left in memory.
        let (taken, spare) = match class {
            MASK => (&mut hoisted.masks, SPARE_MASKS),
            GENERAL => (&mut hoisted.addresses, SPARE_ADDRESSES),
            _ => (&mut hoisted.vectors, registers.saturating_sub(facts.pressure + 1)),
        };
        if *taken >= spare {
            return None;
        }
        *taken += 1;
        let start = self.code.len();
        let register = make(self);
        self.preheaders.entry(preheader).or_default().code.extend(self.code.drain(start..));
        self.hoisted.insert((header, key, class), register);
        Some(register)
    }

    pub(super) fn current_loop(&self) -> Option<BlockId> {
        self.facts.blocks[self.here.block].header
    }

    /// Whether covering `value` with the current instruction saves computing it on its own.
    pub(super) fn is_private(&self, value: Val) -> bool {
        let facts = self.facts.values[value];
        facts.uses == 1 && facts.definition.block == self.here.block
    }

    /// The address of `value`, if it is a load of at least `bytes` that may as well happen here.
    pub(super) fn foldable_load(&self, value: Val, bytes: u32) -> Option<Address> {
        let facts = self.facts.values[value];
        if facts.uses != 1 || facts.definition.epoch != self.here.epoch {
            return None;
        }
        match *self.op(value) {
            Op::Load { address, mask: None } if self.ty(value).bytes() >= bytes => Some(address),
            Op::LoadLow { address, bytes: loaded } if u32::from(loaded) >= bytes => Some(address),
            Op::Bitcast(original) => self.foldable_load(original, bytes),
            _ => None,
        }
    }

    /// How much is gained by making `value` the operand that may be in memory.
    pub(super) fn suits_memory(&self, value: Val) -> u8 {
        match *self.op(value) {
            Op::Const(_) | Op::ConstLanes(_) => 2,
            Op::Splat(scalar) if self.set.has_mask_registers() && self.is_private(value) => {
                self.suits_memory(scalar)
            }
            _ if self.foldable_load(value, 0).is_some() => 3,
            // It is the likelier to have been spilled.
            _ => u8::from(self.facts.loop_of(value) != self.current_loop()),
        }
    }

    /// How much is gained by making `value` the operand that the result overwrites. With 0 it has
    /// to be copied first.
    pub(super) fn suits_overwriting(&self, value: Val) -> u8 {
        let holder = self.facts.holder(value);
        let dies = self.facts.values[holder].last_use <= self.here.position
            && self.facts.loop_of(holder) == self.current_loop();
        match self.op(holder) {
            Op::Const(_) | Op::ConstLanes(_) => 0,
            _ if !dies => 0,
            _ if self.foldable_load(value, 0).is_some() => 1,
            // The result probably goes round the loop in its place.
            Op::Param => 3,
            _ => 2,
        }
    }

    /// The operands of a commutative operation, with the one that suits memory second.
    pub(super) fn commuted(&self, a: Val, b: Val) -> (Val, Val) {
        if self.suits_memory(a) > self.suits_memory(b) { (b, a) } else { (a, b) }
    }
}
