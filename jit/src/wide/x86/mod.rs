//! The instructions of x86-64: what they are made of, their opcodes and their bytes.
//!
//! The encoder is our own because a general one, such as that of iced-x86, builds tables for five
//! thousand instructions on first use, which takes longer than compiling a kernel. The tests decode
//! its output with iced-x86.

mod encode;
mod opcode;
pub mod opcodes;
pub mod tables;

pub use encode::{Assembler, Reference};
pub use opcode::{Field, Opcode};

use super::pool::ConstantId;

// The numbers of the general registers that have a special purpose.
pub const RAX: u8 = 0;
pub const RDX: u8 = 2;
pub const RSP: u8 = 4;
pub const RBP: u8 = 5;
pub const R10: u8 = 10;

/// An opcode with its operands, which are named after the fields that encode them. `R` is a
/// virtual register at first, and a register's number in the end.
#[derive(Clone, Copy, Debug)]
pub struct Instruction<R> {
    pub opcode: Opcode,
    /// The operand size or the vector length, in bytes.
    pub size: u32,
    pub reg: Option<R>,
    pub vvvv: Option<R>,
    pub rm: Option<Place<R>>,
    /// The register that AVX2's variable blends name in their immediate.
    pub selector: Option<R>,
    pub mask: Option<R>,
    /// Whether lanes outside the mask become zero, rather than keep their value.
    pub zeroing: bool,
    pub immediate: Immediate,
}

#[derive(Clone, Copy, Debug)]
pub enum Place<R> {
    Register(R),
    Memory(Memory<R>),
}

#[derive(Clone, Copy, Debug)]
pub struct Memory<R> {
    pub base: Base<R>,
    /// A register and its scale.
    pub index: Option<(R, u8)>,
    pub offset: i32,
    /// Whether one element is read for all the lanes.
    pub broadcast: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Base<R> {
    None,
    Register(R),
    StackPointer,
    FramePointer,
    /// The function's stack slots, whose place is known once the frame is laid out.
    Slots,
    Constant(ConstantId),
}

#[derive(Clone, Copy, Debug)]
pub enum Immediate {
    None,
    Byte(u8),
    /// As wide as the operands, or sign-extended to them from 32 bits.
    Full(i32),
}

/// A test of the flags, numbered as in the opcodes that make one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition(pub u8);

impl Condition {
    pub const BELOW: Condition = Condition(0x2);
    pub const EQUAL: Condition = Condition(0x4);
    pub const ABOVE: Condition = Condition(0x7);
    pub const LESS: Condition = Condition(0xc);
    pub const GREATER: Condition = Condition(0xf);
}

impl std::ops::Not for Condition {
    type Output = Condition;

    fn not(self) -> Condition {
        Condition(self.0 ^ 1)
    }
}

impl<R> Memory<R> {
    pub fn at(base: Base<R>, offset: i32) -> Memory<R> {
        Memory { base, index: None, offset, broadcast: false }
    }
}

impl<R> From<R> for Place<R> {
    fn from(register: R) -> Place<R> {
        Place::Register(register)
    }
}

impl Opcode {
    /// An instruction that has no operands yet.
    pub fn sized<R>(self, size: u32) -> Instruction<R> {
        Instruction {
            opcode: self,
            size,
            reg: None,
            vvvv: None,
            rm: None,
            selector: None,
            mask: None,
            zeroing: false,
            immediate: Immediate::None,
        }
    }
}

impl<R: Copy> Instruction<R> {
    pub fn reg(self, register: R) -> Self {
        Instruction { reg: Some(register), ..self }
    }

    pub fn vvvv(self, register: R) -> Self {
        Instruction { vvvv: Some(register), ..self }
    }

    pub fn rm(self, place: impl Into<Place<R>>) -> Self {
        Instruction { rm: Some(place.into()), ..self }
    }

    pub fn memory(self, memory: Memory<R>) -> Self {
        Instruction { rm: Some(Place::Memory(memory)), ..self }
    }

    pub fn byte(self, byte: u8) -> Self {
        Instruction { immediate: Immediate::Byte(byte), ..self }
    }

    pub fn full(self, immediate: i32) -> Self {
        Instruction { immediate: Immediate::Full(immediate), ..self }
    }

    /// Puts `register` in the field that names the result.
    pub fn result(self, register: R) -> Self {
        match self.opcode.result_field {
            Field::Reg => self.reg(register),
            Field::Vvvv => self.vvvv(register),
            Field::Rm => self.rm(register),
        }
    }

    /// How many bytes a memory operand covers, unless it is broadcast.
    pub fn memory_bytes(&self) -> u32 {
        self.opcode.memory_bytes(self.size)
    }

    /// The same instruction with other registers.
    pub fn map<S>(&self, mut rename: impl FnMut(R) -> S) -> Instruction<S> {
        let rm = self.rm.map(|place| match place {
            Place::Register(register) => Place::Register(rename(register)),
            Place::Memory(Memory { base, index, offset, broadcast }) => {
                let base = match base {
                    Base::None => Base::None,
                    Base::Register(register) => Base::Register(rename(register)),
                    Base::StackPointer => Base::StackPointer,
                    Base::FramePointer => Base::FramePointer,
                    Base::Slots => Base::Slots,
                    Base::Constant(id) => Base::Constant(id),
                };
                let index = index.map(|(register, scale)| (rename(register), scale));
                Place::Memory(Memory { base, index, offset, broadcast })
            }
        });
        Instruction {
            opcode: self.opcode,
            size: self.size,
            reg: self.reg.map(&mut rename),
            vvvv: self.vvvv.map(&mut rename),
            rm,
            selector: self.selector.map(&mut rename),
            mask: self.mask.map(&mut rename),
            zeroing: self.zeroing,
            immediate: self.immediate,
        }
    }
}
