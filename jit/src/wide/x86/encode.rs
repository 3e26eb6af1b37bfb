//! Turns instructions into bytes, following chapter 2 of volume 2 of Intel's manual.

use super::opcode::Encoding;
use super::{Base, Condition, Immediate, Instruction, Memory, Place, RBP, RSP};
use crate::wide::pool::ConstantId;

#[derive(Default)]
pub struct Assembler {
    pub bytes: Vec<u8>,
    pub references: Vec<Reference>,
}

/// A displacement from the end of an instruction to a constant, which is yet to be placed.
#[derive(Clone, Copy)]
pub struct Reference {
    pub constant: ConstantId,
    pub field: usize,
    pub instruction_end: usize,
}

/// The numbers of an instruction's registers. Those that it lacks are 0.
struct Numbers {
    reg: u8,
    vvvv: u8,
    /// The register in the `rm` field, or the base of the address.
    base: u8,
    index: u8,
}

fn bit(number: u8, bit: u8) -> u8 {
    number >> bit & 1
}

impl Numbers {
    fn of(instruction: &Instruction<u8>) -> Numbers {
        let (base, index) = match instruction.rm {
            Some(Place::Register(register)) => (register, 0),
            Some(Place::Memory(Memory { base, index, .. })) => (
                if let Base::Register(register) = base { register } else { 0 },
                index.map_or(0, |(register, _)| register),
            ),
            None => (0, 0),
        };
        let reg = instruction.reg.unwrap_or(instruction.opcode.digit);
        Numbers { reg, vvvv: instruction.vvvv.unwrap_or(0), base, index }
    }

    /// The fourth bits of the three numbers that have only three in ModRM and SIB.
    fn rxb(&self) -> u8 {
        bit(self.reg, 3) << 2 | bit(self.index, 3) << 1 | bit(self.base, 3)
    }
}

impl Assembler {
    pub fn put(&mut self, instruction: Instruction<u8>) {
        let numbers = Numbers::of(&instruction);
        let broadcast = matches!(instruction.rm, Some(Place::Memory(memory)) if memory.broadcast);
        let needs_evex = instruction.size == 64
            || instruction.mask.is_some()
            || broadcast
            || (numbers.reg | numbers.vvvv | numbers.base | numbers.index) >= 16;
        // EVEX counts a one-byte displacement in units of the memory operand.
        let mut unit = 1;
        match (instruction.opcode.encoding, needs_evex) {
            (Encoding::Legacy, false) => self.legacy_opcode(&instruction, &numbers),
            (Encoding::Vex | Encoding::Either, false) => self.vex_opcode(&instruction, &numbers),
            (Encoding::Evex, _) | (Encoding::Either, true) => {
                self.evex_opcode(&instruction, &numbers, broadcast);
                let element = instruction.opcode.broadcast_bytes().filter(|_| broadcast);
                unit = element.unwrap_or(instruction.memory_bytes()) as i32;
            }
            _ => unreachable!("{instruction:?} has no EVEX form"),
        }
        let reg = (numbers.reg & 7) << 3;
        match instruction.rm {
            Some(Place::Register(register)) => self.bytes.push(0xc0 | reg | register & 7),
            Some(Place::Memory(memory)) => self.address(reg, memory, unit),
            None => {}
        }
        let end_of_address = self.bytes.len();
        self.bytes.extend(instruction.selector.map(|register| register << 4));
        match instruction.immediate {
            Immediate::None => {}
            Immediate::Byte(byte) => self.bytes.push(byte),
            Immediate::Full(value) => {
                self.bytes.extend(&value.to_le_bytes()[..instruction.size.min(4) as usize])
            }
        }
        if let Some(Place::Memory(Memory { base: Base::Constant(constant), .. })) = instruction.rm {
            let (field, instruction_end) = (end_of_address - 4, self.bytes.len());
            self.references.push(Reference { constant, field, instruction_end });
        }
    }

    fn legacy_opcode(&mut self, instruction: &Instruction<u8>, numbers: &Numbers) {
        let Instruction { opcode, size, .. } = *instruction;
        self.bytes.extend((size == 2).then_some(0x66));
        self.bytes.extend((opcode.prefix != 0).then_some(opcode.prefix));
        // Without a REX prefix, byte registers 4 to 7 are `ah` to `bh`.
        let is_high = |register| (4..8).contains(&register);
        let names_new_byte = size == 1 && instruction.reg.is_some_and(is_high)
            || instruction.memory_bytes() == 1
                && matches!(instruction.rm, Some(Place::Register(register)) if is_high(register));
        let rex = u8::from(size == 8) << 3 | numbers.rxb();
        self.bytes.extend((rex != 0 || names_new_byte).then_some(0x40 | rex));
        self.bytes.extend((opcode.map == 1).then_some(0x0f));
        // In the one-byte map, the lowest bit of an opcode is clear for its form on bytes.
        self.bytes.push(if size == 1 && opcode.map == 0 { opcode.byte & !1 } else { opcode.byte });
    }

    /// The last seven bits of a VEX prefix, which EVEX has too.
    fn vvvv_and_prefix(instruction: &Instruction<u8>, numbers: &Numbers, l: bool) -> u8 {
        let prefix = match instruction.opcode.prefix {
            0x66 => 1,
            0xf3 => 2,
            0xf2 => 3,
            _ => 0,
        };
        (!numbers.vvvv & 15) << 3 | u8::from(l) << 2 | prefix
    }

    fn vex_opcode(&mut self, instruction: &Instruction<u8>, numbers: &Numbers) {
        let opcode = instruction.opcode;
        let last = Self::vvvv_and_prefix(instruction, numbers, instruction.size == 32);
        let inverted = !numbers.rxb() << 5;
        if opcode.map == 1 && !opcode.vex_w && numbers.rxb() & 3 == 0 {
            self.bytes.extend([0xc5, inverted & 0x80 | last]);
        } else {
            self.bytes.extend([0xc4, inverted | opcode.map, u8::from(opcode.vex_w) << 7 | last]);
        }
        self.bytes.push(opcode.byte);
    }

    fn evex_opcode(&mut self, instruction: &Instruction<u8>, numbers: &Numbers, broadcast: bool) {
        let opcode = instruction.opcode;
        // The fifth bit of a register in `rm` goes in X, and that of a vector index in V'.
        let rxb = numbers.rxb() | bit(numbers.base, 4) << 1;
        let high_v = bit(numbers.vvvv | numbers.index, 4);
        let length = (instruction.size / 32) as u8;
        self.bytes.extend([
            0x62,
            !(rxb << 1 | bit(numbers.reg, 4)) << 4 | opcode.map,
            u8::from(opcode.evex_w) << 7 | Self::vvvv_and_prefix(instruction, numbers, true),
            u8::from(instruction.zeroing) << 7
                | length << 5
                | u8::from(broadcast) << 4
                | (high_v ^ 1) << 3
                | instruction.mask.unwrap_or(0),
            opcode.byte,
        ]);
    }

    /// Writes ModRM, SIB and the displacement.
    fn address(&mut self, reg: u8, memory: Memory<u8>, unit: i32) {
        const HAS_SIB: u8 = 4;
        const NO_INDEX: u8 = 4;
        const NO_BASE: u8 = 5;
        let Memory { base, index, offset, .. } = memory;
        let scaled = index.map_or(NO_INDEX << 3, |(register, scale)| {
            (scale.ilog2() as u8) << 6 | (register & 7) << 3
        });
        let base = match base {
            Base::Register(register) => register & 7,
            Base::StackPointer => RSP,
            Base::FramePointer => RBP,
            Base::Constant(_) => return self.bytes.extend([reg | NO_BASE, 0, 0, 0, 0]),
            Base::None => {
                self.bytes.extend([reg | HAS_SIB, scaled | NO_BASE]);
                return self.bytes.extend(offset.to_le_bytes());
            }
            Base::Slots => unreachable!("the frame gives the slots their place"),
        };
        let short = i8::try_from(offset / unit).ok().filter(|_| offset % unit == 0);
        let (mode, displacement, length) = match short {
            Some(0) if base != NO_BASE => (0x00, 0, 0),
            Some(units) => (0x40, units.into(), 1),
            None => (0x80, offset, 4),
        };
        if index.is_some() || base == HAS_SIB {
            self.bytes.extend([mode | reg | HAS_SIB, scaled | base]);
        } else {
            self.bytes.push(mode | reg | base);
        }
        self.bytes.extend(&displacement.to_le_bytes()[..length]);
    }

    /// An opcode that has the number of its register added to it.
    fn with_register(&mut self, opcode: u8, register: u8, is_wide: bool) {
        let rex = u8::from(is_wide) << 3 | bit(register, 3);
        self.bytes.extend((rex != 0).then_some(0x40 | rex));
        self.bytes.push(opcode | register & 7);
    }

    pub fn push(&mut self, register: u8) {
        self.with_register(0x50, register, false);
    }

    pub fn pop(&mut self, register: u8) {
        self.with_register(0x58, register, false);
    }

    pub fn move_immediate(&mut self, register: u8, value: u64) {
        let is_wide = value > u32::MAX.into();
        match i32::try_from(value as i64) {
            Ok(negative) if is_wide => {
                self.put(super::opcodes::MOV_IMMEDIATE.sized(8).rm(register).full(negative))
            }
            _ => {
                self.with_register(0xb8, register, is_wide);
                self.bytes.extend(&value.to_le_bytes()[..if is_wide { 8 } else { 4 }]);
            }
        }
    }

    pub fn jump_length(condition: Option<Condition>, is_long: bool) -> usize {
        if is_long { 5 + usize::from(condition.is_some()) } else { 2 }
    }

    /// Jumps to the offset `target`, always or on a condition.
    pub fn jump(&mut self, condition: Option<Condition>, is_long: bool, target: usize) {
        let end = self.bytes.len() + Self::jump_length(condition, is_long);
        match (condition, is_long) {
            (None, false) => self.bytes.push(0xeb),
            (None, true) => self.bytes.push(0xe9),
            (Some(Condition(code)), false) => self.bytes.push(0x70 | code),
            (Some(Condition(code)), true) => self.bytes.extend([0x0f, 0x80 | code]),
        }
        let distance = (target.wrapping_sub(end) as i32).to_le_bytes();
        self.bytes.extend(&distance[..if is_long { 4 } else { 1 }]);
    }

    /// Fills `length` bytes with the fewest instructions that do nothing.
    pub fn pad(&mut self, mut length: usize) {
        const LONGEST_INSTRUCTION: usize = 15;
        const NOPS: [&[u8]; 10] = [
            &[0x90],
            &[0x66, 0x90],
            &[0x0f, 0x1f, 0x00],
            &[0x0f, 0x1f, 0x40, 0],
            &[0x0f, 0x1f, 0x44, 0, 0],
            &[0x66, 0x0f, 0x1f, 0x44, 0, 0],
            &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
            &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
            &[0x66, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
            &[0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
        ];
        while length > 0 {
            let part = length.min(LONGEST_INSTRUCTION);
            let nop = NOPS[part.min(NOPS.len()) - 1];
            self.bytes.extend(std::iter::repeat_n(0x66, part - nop.len()));
            self.bytes.extend(nop);
            length -= part;
        }
    }
}
