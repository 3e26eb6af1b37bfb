//! Encodes each block with the registers that it was given. The jumps between blocks come later.

use std::ops::Range;

use regalloc2::{Allocation, Edit, InstOrEdit, Output};

use super::frame::Frame;
use super::machine::{Action, Function, GENERAL, Label, VECTOR};
use super::x86::opcodes as op;
use super::x86::{Assembler, Base, Instruction, Memory, Place};
use crate::unwind::Prologue;

/// The instructions of all the blocks, which bytes belong to each, and what the first ones do.
pub fn encode_blocks(
    function: &Function,
    output: &Output,
) -> (Assembler, Vec<Range<usize>>, Prologue) {
    let frame = Frame::new(function, output);
    let mut emitter = Emitter { function, frame, code: Assembler::default() };
    let prologue = emitter.frame.enter(&mut emitter.code);
    let mut start = 0;
    let bodies = (0..function.blocks.len()).map(|block| {
        for item in output.block_insts_and_edits(function, Label::new(block)) {
            match item {
                InstOrEdit::Inst(id) => emitter.action(function.action(id), output.inst_allocs(id)),
                InstOrEdit::Edit(&Edit::Move { from, to }) => emitter.copy(from, to),
            }
        }
        let end = emitter.code.bytes.len();
        std::mem::replace(&mut start, end)..end
    });
    let bodies = bodies.collect();
    (emitter.code, bodies, prologue)
}

struct Emitter<'a> {
    function: &'a Function,
    frame: Frame,
    code: Assembler,
}

/// The number of a register. A spill slot has none, and stands as 0 until it is replaced.
fn number(allocation: Allocation) -> u8 {
    allocation.as_reg().map_or(0, |register| register.hw_enc() as u8)
}

impl Emitter<'_> {
    fn action(&mut self, action: &Action, places: &[Allocation]) {
        match *action {
            Action::One(ref instruction) => self.instruction(instruction, places),
            Action::Several(ref all) => all.iter().for_each(|one| self.instruction(one, places)),
            Action::Integer(value) => self.code.move_immediate(number(places[0]), value),
            Action::Call(target) => {
                self.code.put(op::VZEROUPPER.sized(16));
                self.code.put(op::CALL.sized(4).memory(Memory::at(Base::Constant(target), 0)));
            }
            Action::TailCall(target) => {
                self.leave();
                self.code.put(op::JMP.sized(4).memory(Memory::at(Base::Constant(target), 0)));
            }
            Action::Return => {
                self.leave();
                self.code.put(op::RET.sized(4));
            }
            Action::Parameters | Action::Jump | Action::Branch(_) => {}
        }
    }

    fn leave(&mut self) {
        // SSE code runs slowly while the upper halves of the vector registers are in use.
        self.code.put(op::VZEROUPPER.sized(16));
        self.frame.leave(&mut self.code);
    }

    fn place(&self, allocation: Allocation) -> Place<u8> {
        match allocation.as_stack() {
            Some(slot) => Place::Memory(self.frame.spill(slot)),
            None => Place::Register(number(allocation)),
        }
    }

    fn instruction(&mut self, instruction: &Instruction<u8>, places: &[Allocation]) {
        let mut placed = instruction.map(|operand| number(places[usize::from(operand)]));
        match (instruction.rm, &mut placed.rm) {
            (Some(Place::Register(operand)), Some(rm)) => {
                *rm = self.place(places[usize::from(operand)])
            }
            (_, Some(Place::Memory(memory @ Memory { base: Base::Slots, .. }))) => {
                memory.base = Base::StackPointer;
                memory.offset += self.frame.slots as i32;
            }
            _ => {}
        }
        self.code.put(placed);
    }

    /// A move, a spill or a reload. None of them changes the flags.
    fn copy(&mut self, from: Allocation, to: Allocation) {
        let (register, other) = if to.is_reg() { (to, from) } else { (from, to) };
        let class = register.as_reg().expect("a move has a register on one side").class();
        let (load, store, size) = match class {
            GENERAL => (op::MOV, op::MOV_STORE, 8),
            VECTOR => (op::VMOVAPS, op::VMOVAPS_STORE, self.function.vector_bytes),
            _ => (op::KMOVQ, op::KMOVQ_STORE, 16),
        };
        let opcode = if to.is_reg() { load } else { store };
        self.code.put(opcode.sized(size).reg(number(register)).rm(self.place(other)));
    }
}
