//! Chooses instructions for a legal function.
//!
//! It works backwards, from the last instruction to the first. An instruction either asks for an
//! operand in a register, or covers the operand's own operation too, as `vaddps` does a load. What
//! nobody has asked for by the time it is reached is left out.

mod code;
mod condition;
mod control;
mod facts;
mod graph;
mod lanes;
mod logic;
mod mask;
mod memory;
mod operands;
mod pattern;
mod scalar;
mod schedule;
mod shuffle;
mod vector;

use regalloc2::{Operand, VReg};
use rustc_hash::FxHashMap;
use stripmine_ir::target::{InstructionSet, Target, X86Abi};
use stripmine_ir::vector::{Backend, BlockId, Callee, Function, Op, SlotId, Type, Val};
use stripmine_ir::{Arena, Scalar};

use self::facts::{Facts, Point};
use self::graph::Graph;
use self::operands::{Hoisted, Input};
use super::machine::{self, Class, GENERAL, Inst, MASK, VECTOR};
use super::pool::Pool;
use super::x86::{self, opcodes as op};
use super::{Error, Symbol};

type Instruction = x86::Instruction<Operand>;
type Memory = x86::Memory<Operand>;
type Place = x86::Place<Operand>;

struct Selector<'a> {
    function: &'a Function,
    set: InstructionSet,
    abi: &'static X86Abi,
    facts: Facts,
    /// Where the instruction that is being selected is.
    here: Point,
    /// The register of each value that has been asked for.
    registers: Arena<Val, Option<VReg>>,
    /// The instructions chosen for the current operation, in order.
    code: Vec<Inst>,
    graph: Graph,
    pool: Pool,
    /// What has been put in front of each loop, by its header.
    hoisted: FxHashMap<(BlockId, Input, Class), VReg>,
    preheaders: FxHashMap<BlockId, Hoisted>,
    slot_offsets: Arena<SlotId, u32>,
    outgoing_bytes: u32,
}

pub fn select(function: &Function, target: &Target) -> Result<machine::Function, Error> {
    let facts = Facts::new(function);
    let reordered = schedule::delay_updates(function, &facts);
    let (function, facts) =
        reordered.as_ref().map_or((function, facts), |new| (new, Facts::new(new)));
    let mut slot_bytes = 0;
    let slot_offsets = function.slots.values().map(|bytes| {
        slot_bytes += bytes.next_multiple_of(16);
        slot_bytes - bytes.next_multiple_of(16)
    });
    let mut selector = Selector {
        function,
        set: target.instruction_set(Backend::Wide),
        abi: target.x86_abi(),
        here: facts.blocks[function.order[0]].end,
        facts,
        registers: function.insts.side_table(None),
        code: Vec::new(),
        graph: Graph::new(function.blocks.len()),
        pool: Pool::default(),
        hoisted: FxHashMap::default(),
        preheaders: FxHashMap::default(),
        slot_offsets: slot_offsets.collect(),
        outgoing_bytes: 0,
    };
    for value in function.live_insts() {
        let (op, ty) = (function.op(value), function.ty(value));
        if !selector.set.is_wide() || !selector.set.has(function, op, ty) {
            return Err(Error::Illegal(format!("{op:?} of {ty} in {:?}", selector.set)));
        }
    }
    function.order.iter().rev().for_each(|&block| selector.block(block));
    let Selector { graph, pool, set, abi, outgoing_bytes, .. } = selector;
    Ok(graph.finish(pool, set.vector_bytes(), slot_bytes, outgoing_bytes, abi))
}

fn class_of(ty: Type) -> Class {
    match (ty.scalar, ty.is_vector()) {
        (Scalar::Bool, true) => MASK,
        (scalar, false) if !scalar.is_float() => GENERAL,
        _ => VECTOR,
    }
}

/// The size of the instructions that work on a vector or a float.
fn size_of(ty: Type) -> u32 {
    ty.bytes().max(16)
}

impl<'a> Selector<'a> {
    fn op(&self, value: Val) -> &'a Op {
        self.function.op(value)
    }

    fn ty(&self, value: Val) -> Type {
        self.function.ty(value)
    }

    fn block(&mut self, id: BlockId) {
        let block = &self.function.blocks[id];
        self.here = self.facts.blocks[id].end;
        let (mut draft, remaining) = self.terminator(block);
        draft.insts.reverse();
        let hoisted = self.preheaders.remove(&id).unwrap_or_default();
        draft.insts.extend(hoisted.code.into_iter().rev());
        for &value in remaining.iter().rev() {
            self.here = self.facts.values[value].definition;
            if self.op(value).has_effect() {
                self.effect(value);
            } else if let Some(asked) = self.registers[value] {
                let result = self.value(value);
                self.graph.alias(asked, result);
            }
            draft.insts.extend(self.code.drain(..).rev());
        }
        if id == self.function.order[0] {
            self.parameters();
            draft.insts.extend(self.code.drain(..).rev());
        } else {
            draft.params = block.params.iter().map(|&param| self.reg(param)).collect();
        }
        draft.insts.reverse();
        self.graph.place(id.into(), draft);
    }

    fn effect(&mut self, value: Val) {
        match *self.op(value) {
            Op::Store { address, value, mask: None } => self.store(address, value),
            Op::Store { address, value, mask: Some(mask) } => {
                self.masked_store(address, value, mask)
            }
            Op::StoreLow { address, value, bytes } => {
                self.store_lane(address, value, bytes.into(), 0)
            }
            Op::Scatter { base, indices, scale, value, mask } => {
                self.scatter(base, (indices, scale), value, mask)
            }
            Op::Fence => self.emit(op::sfence()),
            Op::Call(callee, ref args) => self.call(value, callee, args),
            ref op => unreachable!("{op:?} has no effect"),
        }
    }

    fn symbol_address(&mut self, symbol: Symbol) -> VReg {
        let slot = x86::Base::Constant(self.pool.address_of(symbol));
        self.define(op::MOV.sized(8).memory(Memory::at(slot, 0)))
    }

    /// Computes a value, and gives the register that it ends up in.
    fn value(&mut self, value: Val) -> VReg {
        let ty = self.ty(value);
        match *self.op(value) {
            Op::TableAddress(table) => self.symbol_address(Symbol::Table(table)),
            Op::FunctionAddress(id) => self.symbol_address(Symbol::Callee(Callee::Function(id))),
            Op::Load { address, mask: None } => self.load(address, ty),
            Op::Load { address, mask: Some(mask) } => self.masked_load(address, ty, mask),
            Op::LoadLow { address, bytes } => self.load_low(address, bytes.into()),
            Op::Gather { base, indices, scale, mask } => {
                self.gather(base, (indices, scale), ty, mask)
            }
            Op::Bitcast(a) => self.bitcast(a, ty),
            Op::Cast(a) | Op::Truncate(a) => self.convert(a, ty),
            Op::Splat(scalar) => self.splat(scalar, ty),
            Op::Extract(vector, lane) => self.extract(vector, lane),
            Op::Insert(vector, lane, scalar) => self.insert(vector, lane, scalar),
            Op::MaskToBits(mask) => self.mask_to_bits(mask),
            _ if class_of(ty) == MASK => self.mask_value(value),
            _ if class_of(ty) == GENERAL => self.integer_value(value),
            Op::Shuffle(ref sources, ref pattern) => self.shuffle(sources, pattern, ty),
            _ => self.vector_value(value),
        }
    }
}
