//! A prologue as DWARF call frame information, in the `.eh_frame` format of Linux and macOS.

use cranelift_codegen::gimli::write::{
    Address, CallFrameInstruction, CommonInformationEntry, EhFrame, EndianVec,
    FrameDescriptionEntry, FrameTable,
};
use cranelift_codegen::gimli::{AArch64, DwEhPe, Encoding, Format, LittleEndian, Register, X86_64};
use regalloc2::{PReg, RegClass};
use stripmine_ir::target::Arch;

use super::{Prologue, Step};

/// A common information entry, then the frame description entry of one function.
pub(super) struct Entries {
    pub bytes: Vec<u8>,
    /// The offset of the second.
    pub description: usize,
}

struct Registers {
    stack_pointer: Register,
    frame_pointer: Register,
    return_address: Register,
    /// What a call pushes.
    call_bytes: i32,
    number: fn(PReg) -> Register,
}

const X86_64_REGISTERS: Registers = Registers {
    stack_pointer: X86_64::RSP,
    frame_pointer: X86_64::RBP,
    return_address: X86_64::RA,
    call_bytes: 8,
    // DWARF has the first eight in another order. System V preserves no vector register.
    number: |register| {
        let first = [0, 2, 1, 3, 7, 6, 4, 5].get(register.hw_enc()).copied();
        Register(first.unwrap_or(register.hw_enc() as u16))
    },
};

const AARCH64_REGISTERS: Registers = Registers {
    stack_pointer: AArch64::SP,
    frame_pointer: AArch64::X29,
    return_address: AArch64::X30,
    call_bytes: 0,
    number: |register| {
        let first = if register.class() == RegClass::Int { AArch64::X0 } else { AArch64::V0 };
        Register(first.0 + register.hw_enc() as u16)
    },
};

impl Entries {
    /// Describes a function of `length` bytes, whose address has this encoding and is yet to be
    /// written at [`Entries::address_field`].
    pub fn new(arch: Arch, prologue: &Prologue, length: usize, address: DwEhPe) -> Entries {
        let registers = if arch == Arch::X86_64 { &X86_64_REGISTERS } else { &AARCH64_REGISTERS };
        let encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 1 };
        let mut common = CommonInformationEntry::new(encoding, 1, -8, registers.return_address);
        common.fde_address_encoding = address;
        let on_entry = CallFrameInstruction::Cfa(registers.stack_pointer, registers.call_bytes);
        common.add_instruction(on_entry);
        if registers.call_bytes > 0 {
            let pushed = CallFrameInstruction::Offset(registers.return_address, -8);
            common.add_instruction(pushed);
        }

        let mut table = FrameTable::default();
        let common = table.add_cie(common);
        table.add_fde(common, describe(registers, prologue, length));
        let mut section = EhFrame(EndianVec::new(LittleEndian));
        table.write_eh_frame(&mut section).expect("the offsets of a prologue can be encoded");
        let bytes = section.0.into_vec();
        let common_length = bytes.first_chunk().expect("an entry starts with its length");
        Entries { description: 4 + u32::from_le_bytes(*common_length) as usize, bytes }
    }

    /// It follows the entry's length and the link to the common entry.
    pub fn address_field(&self) -> usize {
        self.description + 8
    }

    /// Overwrites the first bytes of the address.
    pub fn set_address(&mut self, address: &[u8]) {
        let field = self.address_field();
        self.bytes[field..field + address.len()].copy_from_slice(address);
    }
}

fn describe(registers: &Registers, prologue: &Prologue, length: usize) -> FrameDescriptionEntry {
    use CallFrameInstruction::{Cfa, CfaOffset, Offset};
    let mut entry = FrameDescriptionEntry::new(Address::Constant(0), length as u32);
    // How far the stack pointer is below the caller's, which is the canonical frame address.
    let mut depth = registers.call_bytes;
    for &(end, step) in &prologue.steps {
        let mut add = |instruction| entry.add_instruction(end, instruction);
        match step {
            Step::Push(register) => {
                depth += 8;
                add(CfaOffset(depth));
                add(Offset((registers.number)(register), -depth));
            }
            Step::Allocate(bytes) => {
                depth += bytes as i32;
                add(CfaOffset(depth));
            }
            Step::SetFramePointer(above) => add(Cfa(registers.frame_pointer, depth - above as i32)),
            Step::Save(register, above) => {
                add(Offset((registers.number)(register), above as i32 - depth))
            }
        }
    }
    entry
}
