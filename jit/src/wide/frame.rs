//! The stack frame, and the code that sets it up and takes it down.
//!
//! From the stack pointer upwards it holds the arguments of calls, spilled registers, the stack
//! slots, and the callee-saved registers. There is no frame pointer: a frame that is aligned for
//! spilling vectors keeps the former stack pointer in memory.

use regalloc2::{Allocation, Edit, Output, SpillSlot};

use super::machine::{CALLEE_SAVED, Function, GENERAL, VECTOR, physical};
use super::x86::opcodes::{self as op, Arithmetic};
use super::x86::{Assembler, Base, Condition, Memory, R10, R11, RSP};

const PAGE: u32 = 4096;

pub struct Frame {
    saved: Vec<u8>,
    spills: u32,
    pub slots: u32,
    /// How far the stack pointer moves below the saved registers.
    size: u32,
    /// The alignment, if the caller's is too little, and where the former stack pointer is kept.
    realigned: Option<(u32, u32)>,
}

fn stack(offset: u32) -> Memory<u8> {
    Memory::at(Base::StackPointer, offset as i32)
}

impl Frame {
    pub fn new(function: &Function, output: &Output) -> Frame {
        let moves = || output.edits.iter().map(|&(_, Edit::Move { from, to })| (from, to));
        let places = output.allocs.iter().copied().chain(moves().map(|(_, to)| to));
        let used: regalloc2::PRegSet = places.filter_map(Allocation::as_reg).collect();
        let saved: Vec<u8> =
            CALLEE_SAVED.into_iter().filter(|&r| used.contains(physical(GENERAL, r))).collect();
        let spills_vectors = moves()
            .any(|(from, to)| to.is_stack() && from.as_reg().is_some_and(|r| r.class() == VECTOR));
        let alignment = if spills_vectors { function.vector_bytes } else { 16 };

        let spills = function.outgoing_bytes.unwrap_or(0).next_multiple_of(alignment);
        let slots = (spills + 8 * output.num_spillslots as u32).next_multiple_of(16);
        let end = slots + function.slot_bytes;
        let realigned = spills_vectors.then_some((alignment, end));
        let mut size = if spills_vectors { end + 16 } else { end };
        if size > PAGE / 2 {
            size = size.next_multiple_of(PAGE);
        }
        // The return address and the saved registers leave the stack 8 bytes off, or aligned.
        if (size > 0 || function.outgoing_bytes.is_some()) && saved.len().is_multiple_of(2) {
            size += 8;
        }
        Frame { saved, spills, slots, size, realigned }
    }

    pub fn spill(&self, slot: SpillSlot) -> Memory<u8> {
        stack(self.spills + 8 * slot.index() as u32)
    }

    pub fn enter(&self, code: &mut Assembler) {
        self.saved.iter().for_each(|&register| code.push(register));
        if self.realigned.is_some() {
            code.put(op::MOV.sized(8).reg(R11).rm(RSP));
        }
        let (pages, rest) = (self.size / PAGE, self.size % PAGE);
        if pages > 0 {
            // Touching each page in turn finds the stack's guard page instead of jumping over it.
            code.move_immediate(R10, pages.into());
            let next_page = code.bytes.len();
            code.put(Arithmetic::Sub.immediate(8, PAGE as i32).rm(RSP));
            code.put(op::TEST.sized(4).reg(R10).memory(stack(0)));
            code.put(Arithmetic::Sub.immediate(4, 1).rm(R10));
            code.jump(Some(!Condition::EQUAL), false, next_page);
        }
        if rest > 0 {
            code.put(Arithmetic::Sub.immediate(8, rest as i32).rm(RSP));
        }
        if let Some((alignment, former)) = self.realigned {
            code.put(Arithmetic::And.immediate(8, -(alignment as i32)).rm(RSP));
            code.put(op::MOV_STORE.sized(8).reg(R11).memory(stack(former)));
        }
    }

    pub fn leave(&self, code: &mut Assembler) {
        if let Some((_, former)) = self.realigned {
            code.put(op::MOV.sized(8).reg(RSP).memory(stack(former)));
        } else if self.size > 0 {
            code.put(Arithmetic::Add.immediate(8, self.size as i32).rm(RSP));
        }
        self.saved.iter().rev().for_each(|&register| code.pop(register));
    }

    /// Puts the address of the parameters that arrive on the stack in `register`.
    pub fn find_parameters(&self, register: u8, code: &mut Assembler) {
        let pushed = 8 * (self.saved.len() as u32 + 1);
        if let Some((_, former)) = self.realigned {
            code.put(op::MOV.sized(8).reg(register).memory(stack(former)));
            code.put(Arithmetic::Add.immediate(8, pushed as i32).rm(register));
        } else {
            code.put(op::LEA.sized(8).reg(register).memory(stack(self.size + pushed)));
        }
    }
}
