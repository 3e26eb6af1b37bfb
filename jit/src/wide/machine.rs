//! A function of x86 instructions over virtual registers, in the form that regalloc2 takes.

use std::ops::Range;

use regalloc2::{
    Algorithm, InstRange, MachineEnv, Operand, Output, PReg, PRegSet, RegallocOptions, VReg,
};
use stripmine_ir::target::{Target, X86Abi};

use super::Error;
use super::pool::{ConstantId, Pool};
use super::x86::{Condition, Instruction, RAX, RBP, RSP};

pub use regalloc2::{Block as Label, RegClass as Class};

pub const GENERAL: Class = Class::Int;
/// Vectors and scalar floats.
pub const VECTOR: Class = Class::Float;
/// The mask registers of AVX-512.
pub const MASK: Class = Class::Vector;

pub struct Function {
    /// The entry comes first, and only the edges that close a loop go backwards.
    pub blocks: Vec<Block>,
    pub insts: Vec<Inst>,
    pub operands: Vec<Operand>,
    pub registers: usize,
    pub pool: Pool,
    /// The size of the widest vector, which is what a move or a spill copies.
    pub vector_bytes: u32,
    pub slot_bytes: u32,
    /// The room that calls need for their arguments.
    pub outgoing_bytes: u32,
    pub abi: &'static X86Abi,
}

#[derive(Default)]
pub struct Block {
    pub params: Vec<VReg>,
    pub insts: Range<usize>,
    pub predecessors: Vec<Label>,
    pub successors: Vec<Label>,
    /// What a jump passes to its target. A branch passes nothing.
    pub args: Vec<VReg>,
    pub cold: bool,
    /// Whether the block exists only to hold the moves on one edge of a branch.
    pub is_edge: bool,
}

pub struct Inst {
    pub action: Action,
    pub operands: Range<usize>,
}

/// Its instructions name registers by their position among the operands.
pub enum Action {
    One(Instruction<u8>),
    /// Instructions that no move may come between.
    Several(Vec<Instruction<u8>>),
    /// Defines the parameters that arrive in registers.
    Parameters,
    Integer(u64),
    /// Calls the address in the constant.
    Call(ConstantId),
    TailCall(ConstantId),
    Return,
    Jump,
    /// Goes to the first successor if the condition holds.
    Branch(Condition),
}

pub fn physical(class: Class, number: u8) -> PReg {
    PReg::new(number.into(), class)
}

fn set(class: Class, numbers: impl IntoIterator<Item = u8>) -> PRegSet {
    numbers.into_iter().map(|number| physical(class, number)).collect()
}

impl Function {
    /// The general registers that a call may change.
    fn caller_saved(&self) -> impl Iterator<Item = u8> {
        (0..16).filter(|number| {
            ![RSP, RBP].contains(number) && !self.abi.callee_saved.contains(number)
        })
    }

    pub fn allocate_registers(&self, target: &Target) -> Result<Output, Error> {
        // `k0` cannot mask an operation, and registers from 16 up make instructions longer.
        let is_free = |number: &u8| *number < 16 && !self.abi.callee_saved_vectors.contains(number);
        let vectors = || 0..target.vector_registers() as u8;
        let env = MachineEnv {
            preferred_regs_by_class: [
                set(GENERAL, self.caller_saved()),
                set(VECTOR, vectors().filter(is_free)),
                set(MASK, 1..8),
            ],
            non_preferred_regs_by_class: [
                set(GENERAL, self.abi.callee_saved.iter().copied()),
                set(VECTOR, vectors().filter(|number| !is_free(number))),
                PRegSet::empty(),
            ],
            scratch_by_class: [None; 3],
            fixed_stack_slots: Vec::new(),
        };
        let options = RegallocOptions {
            verbose_log: false,
            validate_ssa: cfg!(debug_assertions),
            algorithm: Algorithm::Ion,
        };
        regalloc2::run(self, &env, &options).map_err(|error| Error::Registers(error.to_string()))
    }

    pub fn action(&self, inst: regalloc2::Inst) -> &Action {
        &self.insts[inst.index()].action
    }
}

impl regalloc2::Function for Function {
    fn num_insts(&self) -> usize {
        self.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn num_vregs(&self) -> usize {
        self.registers
    }

    fn entry_block(&self) -> Label {
        Label::new(0)
    }

    fn block_insns(&self, block: Label) -> InstRange {
        let Range { start, end } = self.blocks[block.index()].insts;
        InstRange::new(regalloc2::Inst::new(start), regalloc2::Inst::new(end))
    }

    fn block_succs(&self, block: Label) -> &[Label] {
        &self.blocks[block.index()].successors
    }

    fn block_preds(&self, block: Label) -> &[Label] {
        &self.blocks[block.index()].predecessors
    }

    fn block_params(&self, block: Label) -> &[VReg] {
        &self.blocks[block.index()].params
    }

    fn branch_blockparams(&self, block: Label, _: regalloc2::Inst, _: usize) -> &[VReg] {
        &self.blocks[block.index()].args
    }

    fn is_block_cold(&self, block: Label) -> bool {
        self.blocks[block.index()].cold
    }

    fn is_ret(&self, inst: regalloc2::Inst) -> bool {
        matches!(self.action(inst), Action::Return | Action::TailCall(_))
    }

    fn is_branch(&self, inst: regalloc2::Inst) -> bool {
        matches!(self.action(inst), Action::Jump | Action::Branch(_))
    }

    fn inst_operands(&self, inst: regalloc2::Inst) -> &[Operand] {
        &self.operands[self.insts[inst.index()].operands.clone()]
    }

    fn inst_clobbers(&self, inst: regalloc2::Inst) -> PRegSet {
        let Action::Call(_) = self.action(inst) else { return PRegSet::empty() };
        // The call defines `rax`. No convention preserves the whole of a vector register.
        let general = self.caller_saved().filter(|&number| number != RAX);
        set(GENERAL, general) | set(VECTOR, 0..32) | set(MASK, 1..8)
    }

    /// In units of eight bytes.
    fn spillslot_size(&self, class: Class) -> usize {
        if class == VECTOR { self.vector_bytes as usize / 8 } else { 1 }
    }
}
