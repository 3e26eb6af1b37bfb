//! Keeps the values that live long in a huge function in memory.
//!
//! Allocating registers takes time for each value in each block that it lives through, so ten
//! thousand variables in a loop of ten thousand blocks would take minutes. Few of them could get a
//! register anyway. Each is stored where it is defined instead, and loaded where it is used.

use rustc_hash::FxHashMap;

use super::{Address, BlockId, Function, Inst, Op, Terminator, Type, Val};
use crate::{Arena, Scalar};

/// A value lives long if it lives through more blocks than this.
pub(super) const REACH: u32 = 256;

/// The long-lived values, times the blocks, that are left to the register allocator.
const MOST_LIVE_RANGES: usize = 400_000;

/// Changes nothing in a function of ordinary size. The function must be in the abstract form.
pub fn spill_long_lived(function: &mut Function) {
    if function.order.len() <= REACH as usize {
        return;
    }
    let (offsets, bytes) = assign_offsets(function);
    if offsets.len() * function.order.len() <= MOST_LIVE_RANGES {
        return;
    }
    let op = Op::SlotAddress(function.slots.push(bytes));
    let memory = Address::new(function.insts.push(Inst { op, ty: Type::I64 }));
    let addresses = offsets.into_iter().map(|(value, at)| (value, memory.advanced(at))).collect();
    for block in function.order.clone() {
        rewrite(function, block, &addresses);
    }
    function.blocks[function.order[0]].insts.insert(0, memory.base);
}

/// A place in memory for each long-lived value but the masks, and the bytes that all take.
fn assign_offsets(function: &Function) -> (FxHashMap<Val, i32>, u32) {
    let long_loops = long_loops_around(function);
    let mut homes = function.insts.side_table((0, 0));
    let (mut offsets, mut bytes) = (FxHashMap::default(), 0);
    for (position, &id) in (0..).zip(&function.order) {
        let block = &function.blocks[id];
        for &value in block.params.iter().chain(&block.insts) {
            homes[value] = (position, block.depth);
        }
        let mut note_use = |value: Val| {
            let ((home, depth), ty) = (homes[value], function.ty(value));
            // What a loop takes from outside lives through all of it.
            if (position - home > REACH || depth < long_loops[id]) && ty.scalar != Scalar::Bool {
                offsets.entry(value).or_insert_with(|| {
                    bytes += ty.bytes();
                    (bytes - ty.bytes()) as i32
                });
            }
        };
        block.insts.iter().for_each(|&inst| function.op(inst).for_each_operand(&mut note_use));
        let arguments = block.terminator.edges().iter().flat_map(|edge| edge.args.iter().copied());
        arguments.chain(block.terminator.operand()).for_each(note_use);
    }
    (offsets, bytes.next_multiple_of(16))
}

/// For each block, how many of the loops around it have more than [`REACH`] blocks.
fn long_loops_around(function: &Function) -> Arena<BlockId, u32> {
    let mut counts = function.blocks.side_table(0);
    let depth = |block: &BlockId| function.blocks[*block].depth;
    for level in 1..=function.order.iter().map(depth).max().unwrap_or(0) {
        let runs = function.order.chunk_by(|a, b| depth(a) >= level && depth(b) >= level);
        runs.filter(|run| run.len() > REACH as usize).flatten().for_each(|&id| counts[id] += 1);
    }
    counts
}

fn rewrite(function: &mut Function, id: BlockId, addresses: &FxHashMap<Val, Address>) {
    let Function { insts, blocks, .. } = function;
    let block = &mut blocks[id];
    let old = std::mem::take(&mut block.insts);
    let mut rewriter = Rewriter { insts, addresses, list: &mut block.insts };
    block.params.iter().for_each(|&param| rewriter.store(param));
    for inst in old {
        let mut op = rewriter.insts[inst].op.clone();
        op.for_each_operand_mut(|operand| rewriter.load(operand));
        rewriter.insts[inst].op = op;
        rewriter.list.push(inst);
        rewriter.store(inst);
    }
    if let Terminator::Branch(value, _) | Terminator::Return(value) = &mut block.terminator {
        rewriter.load(value);
    }
    let arguments = block.terminator.edges_mut().iter_mut().flat_map(|edge| &mut edge.args);
    arguments.for_each(|argument| rewriter.load(argument));
}

/// Builds the new list of instructions of one block.
struct Rewriter<'a> {
    insts: &'a mut Arena<Val, Inst>,
    addresses: &'a FxHashMap<Val, Address>,
    list: &'a mut Vec<Val>,
}

impl Rewriter<'_> {
    fn store(&mut self, value: Val) {
        if let Some(&address) = self.addresses.get(&value).filter(|_| !self.is_constant(value)) {
            self.append(Op::Store { address, value, mask: None }, value);
        }
    }

    /// A constant is made again instead, since some operations need to see it.
    fn load(&mut self, value: &mut Val) {
        if let Some(&address) = self.addresses.get(value) {
            let op = match self.is_constant(*value) {
                true => self.insts[*value].op.clone(),
                false => Op::Load { address, mask: None },
            };
            *value = self.append(op, *value);
        }
    }

    fn is_constant(&self, value: Val) -> bool {
        matches!(self.insts[value].op, Op::Const(_) | Op::ConstLanes(_))
    }

    fn append(&mut self, op: Op, typed_as: Val) -> Val {
        let new = self.insts.push(Inst { op, ty: self.insts[typed_as].ty });
        self.list.push(new);
        new
    }
}
