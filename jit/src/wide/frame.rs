//! The stack frame, and the code that sets it up and takes it down.
//!
//! ```text
//!         the arguments that the caller put on the stack
//!         the return address
//! rbp ──▶ the caller's rbp
//!         callee-saved general registers
//!         callee-saved vector registers
//!         padding, which aligns the rest for spilling vectors
//!         stack slots
//!         spilled registers
//! rsp ──▶ the arguments of calls
//! ```
//!
//! Every function has a frame pointer, so that a profiler can walk the stack without tables. The
//! prologue and the epilogue have the forms that the unwinder of Windows requires, on every system.

use regalloc2::{Allocation, Edit, Output, PRegSet, SpillSlot};

use super::machine::{Function, GENERAL, VECTOR, physical};
use super::x86::opcodes::{self as op, Arithmetic};
use super::x86::{Assembler, Base, Condition, Memory, R10, RBP, RSP};
use crate::unwind::{Prologue, Step};

/// The size of the caller's `rbp` and the return address, which `rbp` points to.
pub const FRAME_RECORD: u32 = 16;
const PAGE: u32 = 4096;

pub struct Frame {
    saved: Vec<u8>,
    saved_vectors: Vec<u8>,
    /// The distance from the lowest saved register to `rbp`.
    saved_bytes: u32,
    spills: u32,
    pub slots: u32,
    /// How far the stack pointer moves below the saved registers.
    size: u32,
    /// The alignment, if the caller's is too little.
    realigned: Option<u32>,
}

fn stack(offset: u32) -> Memory<u8> {
    Memory::at(Base::StackPointer, offset as i32)
}

fn below_frame_pointer(distance: u32) -> Memory<u8> {
    Memory::at(Base::FramePointer, -(distance as i32))
}

impl Frame {
    pub fn new(function: &Function, output: &Output) -> Frame {
        let moves = || output.edits.iter().map(|&(_, Edit::Move { from, to })| (from, to));
        let places = output.allocs.iter().copied().chain(moves().map(|(_, to)| to));
        let used: PRegSet = places.filter_map(Allocation::as_reg).collect();
        let (mut saved, mut saved_vectors) = (
            function.abi.callee_saved.to_vec(),
            Vec::from_iter(function.abi.callee_saved_vectors.clone()),
        );
        saved.retain(|&number| used.contains(physical(GENERAL, number)));
        saved_vectors.retain(|&number| used.contains(physical(VECTOR, number)));
        let saved_bytes = (8 * saved.len() + 16 * saved_vectors.len()).next_multiple_of(16) as u32;

        let spills_vectors = moves()
            .any(|(from, to)| to.is_stack() && from.as_reg().is_some_and(|r| r.class() == VECTOR));
        let realigned = spills_vectors.then_some(function.vector_bytes);
        let spills = function.outgoing_bytes.next_multiple_of(realigned.unwrap_or(16));
        let slots = (spills + 8 * output.num_spillslots as u32).next_multiple_of(16);
        let end = slots + function.slot_bytes;
        let size = if end > PAGE / 2 { end.next_multiple_of(PAGE) } else { end };
        Frame { saved, saved_vectors, saved_bytes, spills, slots, size, realigned }
    }

    pub fn spill(&self, slot: SpillSlot) -> Memory<u8> {
        stack(self.spills + 8 * slot.index() as u32)
    }

    fn pushed_bytes(&self) -> u32 {
        8 * self.saved.len() as u32
    }

    pub fn enter(&self, code: &mut Assembler) -> Prologue {
        let prologue = self.save_registers(code);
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
        if let Some(alignment) = self.realigned {
            code.put(Arithmetic::And.immediate(8, -(alignment as i32)).rm(RSP));
        }
        prologue
    }

    fn save_registers(&self, code: &mut Assembler) -> Prologue {
        let mut prologue = Prologue::default();
        for &register in [RBP].iter().chain(&self.saved) {
            code.push(register);
            prologue.record(code.bytes.len(), Step::Push(physical(GENERAL, register)));
        }
        if let room @ 1.. = self.saved_bytes - self.pushed_bytes() {
            code.put(Arithmetic::Sub.immediate(8, room as i32).rm(RSP));
            prologue.record(code.bytes.len(), Step::Allocate(room));
        }
        code.put(match self.saved_bytes {
            0 => op::MOV.sized(8).reg(RBP).rm(RSP),
            distance => op::LEA.sized(8).reg(RBP).memory(stack(distance)),
        });
        prologue.record(code.bytes.len(), Step::SetFramePointer(self.saved_bytes));
        for (offset, &register) in (0..).step_by(16).zip(&self.saved_vectors) {
            code.put(op::VMOVAPS_STORE.sized(16).reg(register).memory(stack(offset)));
            prologue.record(code.bytes.len(), Step::Save(physical(VECTOR, register), offset));
        }
        prologue
    }

    pub fn leave(&self, code: &mut Assembler) {
        for (offset, &register) in (0..).step_by(16).zip(&self.saved_vectors) {
            let place = below_frame_pointer(self.saved_bytes - offset);
            code.put(op::VMOVAPS.sized(16).reg(register).memory(place));
        }
        if self.size > 0 || self.saved_bytes > self.pushed_bytes() {
            code.put(op::LEA.sized(8).reg(RSP).memory(below_frame_pointer(self.pushed_bytes())));
        }
        self.saved.iter().rev().chain(&[RBP]).for_each(|&register| code.pop(register));
    }
}
