//! What selection needs to know about a function before it starts: its loops, and who uses what.

use rustc_hash::FxHashSet;
use stripmine_ir::Arena;
use stripmine_ir::vector::{BlockId, Function, Op, Terminator, Val};

use super::class_of;
use crate::wide::machine::{GENERAL, VECTOR};

pub struct Facts {
    pub values: Arena<Val, ValueFacts>,
    pub blocks: Arena<BlockId, BlockFacts>,
}

/// Where an instruction or a terminator is.
#[derive(Clone, Copy)]
pub struct Point {
    pub block: BlockId,
    /// Counts the instructions, in the order of the blocks.
    pub position: u32,
    /// Two points of one epoch are in one block, and nothing writes to memory between them.
    pub epoch: u32,
}

#[derive(Clone, Copy)]
pub struct ValueFacts {
    pub definition: Point,
    pub uses: u32,
    /// The value whose register this one shares, if it is a conversion that costs nothing.
    original: Option<Val>,
    /// The position of the last use, its own or that of a value that shares its register.
    pub last_use: u32,
    /// Whether the bits of its register above an integer are zero.
    pub is_zero_extended: bool,
}

#[derive(Clone, Copy)]
pub struct BlockFacts {
    pub end: Point,
    /// The header of the innermost loop that the block is part of.
    pub header: Option<BlockId>,
    /// For the header of an innermost loop, the one block outside that leads to it and nowhere else.
    pub preheader: Option<BlockId>,
    /// For a header, about how many vector registers the loop needs for other things than constants.
    pub pressure: u32,
    /// About how many integers the nest around the block carries or takes from outside.
    pub integers_in_nest: u32,
}

impl Facts {
    pub fn new(function: &Function) -> Facts {
        let start = Point { block: function.order[0], position: 0, epoch: 0 };
        let value = ValueFacts {
            definition: start,
            uses: 0,
            original: None,
            last_use: 0,
            is_zero_extended: false,
        };
        let block = BlockFacts {
            end: start,
            header: None,
            preheader: None,
            pressure: 0,
            integers_in_nest: 0,
        };
        let mut facts = Facts {
            values: function.insts.side_table(value),
            blocks: function.blocks.side_table(block),
        };
        facts.number(function, start);
        facts.find_zero_extended(function);
        facts.find_loops(function);
        facts.estimate_pressure(function);
        facts.count_integers(function);
        facts
    }

    /// The header of the innermost loop in which `value` is defined.
    pub fn loop_of(&self, value: Val) -> Option<BlockId> {
        self.blocks[self.values[value].definition.block].header
    }

    /// The value that owns the register in which `value` is.
    pub fn holder(&self, value: Val) -> Val {
        self.values[value].original.unwrap_or(value)
    }

    fn number(&mut self, function: &Function, mut point: Point) {
        for &id in &function.order {
            let block = &function.blocks[id];
            point = Point { block: id, position: point.position + 1, epoch: point.epoch + 1 };
            for &value in block.params.iter().chain(&block.insts) {
                self.values[value].definition = point;
                self.values[value].original = renamed(function, value).map(|a| self.holder(a));
                function.op(value).for_each_operand(|operand| self.record_use(operand, point));
                point.position += 1;
                point.epoch += u32::from(function.op(value).has_effect());
            }
            let args = block.terminator.edges().iter().flat_map(|edge| edge.args.iter().copied());
            args.chain(block.terminator.operand()).for_each(|value| self.record_use(value, point));
            self.blocks[id].end = point;
        }
    }

    fn record_use(&mut self, value: Val, point: Point) {
        self.values[value].uses += 1;
        let holder = self.holder(value);
        self.values[holder].last_use = point.position;
    }

    /// A parameter is so if all its arguments are, since the allocator moves whole registers.
    fn find_zero_extended(&mut self, function: &Function) {
        let clears = |value: Val| match function.op(value) {
            Op::Load { .. } | Op::Compare(..) => true,
            Op::Binary(..) => function.ty(value).bytes() == 4,
            _ => false,
        };
        function.live_insts().for_each(|value| self.values[value].is_zero_extended = clears(value));
        let blocks = function.order.iter().map(|&block| &function.blocks[block]);
        for &param in blocks.clone().skip(1).flat_map(|block| &block.params) {
            self.values[param].is_zero_extended = true;
        }
        for edge in blocks.flat_map(|block| block.terminator.edges()) {
            for (&param, &argument) in function.blocks[edge.target].params.iter().zip(&edge.args) {
                self.values[param].is_zero_extended &= clears(argument);
            }
        }
    }

    /// A loop is its header and all that reaches a backward edge to it without passing it.
    fn find_loops(&mut self, function: &Function) {
        let mut predecessors = function.blocks.side_table(Vec::new());
        for &id in &function.order {
            for edge in function.blocks[id].terminator.edges() {
                predecessors[edge.target].push(id);
            }
        }
        // Inner loops come later, and take their blocks from the outer ones.
        for &header in &function.order {
            let position = |block: BlockId| self.blocks[block].end.position;
            let sources = &predecessors[header];
            let (entries, latches) = sources
                .split_at(sources.partition_point(|&from| position(from) < position(header)));
            if latches.is_empty() {
                continue;
            }
            if let [entry] = *entries
                && let Terminator::Jump(_) = function.blocks[entry].terminator
            {
                self.blocks[header].preheader = Some(entry);
            }
            if let Some(outer) = self.blocks[header].header.replace(header) {
                self.blocks[outer].preheader = None;
            }
            let mut pending = latches.to_vec();
            while let Some(block) = pending.pop() {
                if self.blocks[block].header.replace(header) != Some(header) {
                    pending.extend(&predecessors[block]);
                }
            }
        }
    }

    fn count_integers(&mut self, function: &Function) {
        let is_nested = |block: &BlockId| function.blocks[*block].depth > 0;
        let nests = function.order.chunk_by(|a, b| is_nested(a) == is_nested(b));
        for nest in nests.filter(|nest| is_nested(&nest[0])) {
            let mut held: FxHashSet<Val> = FxHashSet::default();
            for &block in nest.iter().filter(|&&block| !function.blocks[block].cold) {
                if self.blocks[block].header == Some(block) {
                    held.extend(&function.blocks[block].params);
                }
                function.for_each_use_in(block, |value| {
                    let value = self.holder(value);
                    held.extend(Some(value).filter(|_| self.loop_of(value).is_none()));
                });
            }
            let is_integer = |&&value: &&Val| {
                class_of(function.ty(value)) == GENERAL && function.constant(value).is_none()
            };
            let count = held.iter().filter(is_integer).count() as u32;
            nest.iter().for_each(|&block| self.blocks[block].integers_in_nest = count);
        }
    }

    /// Walks each loop backwards. A value is live from its last use in the loop to its definition,
    /// and all the way round if that is outside.
    fn estimate_pressure(&mut self, function: &Function) {
        #[derive(Clone, Copy, Default)]
        struct Count {
            invariant: u32,
            live: u32,
            most_live: u32,
        }
        let mut counts = function.blocks.side_table(Count::default());
        let mut counted_in = function.insts.side_table(None);
        for &id in function.order.iter().rev() {
            let Some(header) = self.blocks[id].header else { continue };
            let (block, count) = (&function.blocks[id], &mut counts[header]);
            let mut visit = |value: Val, is_use: bool| {
                let value = if is_use { self.holder(value) } else { value };
                let is_constant = matches!(function.op(value), Op::Const(_) | Op::ConstLanes(_));
                let is_counted = counted_in[value] == Some(header);
                if is_constant || class_of(function.ty(value)) != VECTOR || is_use == is_counted {
                    return;
                }
                counted_in[value] = Some(header).filter(|_| is_use);
                match (is_use, self.loop_of(value) == Some(header)) {
                    (true, false) => count.invariant += 1,
                    (true, true) => count.live += 1,
                    (false, _) => count.live -= 1,
                }
                count.most_live = count.most_live.max(count.live);
            };
            for edge in block.terminator.edges() {
                edge.args.iter().for_each(|&arg| visit(arg, true));
            }
            for &value in block.params.iter().chain(&block.insts).rev() {
                visit(value, false);
                function.op(value).for_each_operand(|operand| visit(operand, true));
            }
        }
        for (block, count) in self.blocks.values_mut().zip(counts.values()) {
            block.pressure = count.invariant + count.most_live;
        }
    }
}

/// The operand of `value`, if that only gives it another type.
fn renamed(function: &Function, value: Val) -> Option<Val> {
    let (Op::Bitcast(a) | Op::Cast(a)) = *function.op(value) else { return None };
    let (from, to) = (function.ty(a), function.ty(value));
    let is_free = match function.op(value) {
        Op::Bitcast(_) => class_of(from) == class_of(to),
        _ => [from, to].map(class_of) == [GENERAL; 2] && to.bytes() <= from.bytes(),
    };
    is_free.then_some(a)
}
