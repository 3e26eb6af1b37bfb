//! What passes ask of a finished function: its loops, and where values are defined and used.

use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{BlockId, Edge, Function, Inst, Op, Terminator, Type, Val};
use crate::Arena;

/// A natural loop. Its blocks are named by their positions in the order of the function.
#[derive(Clone, Debug)]
pub struct Loop {
    pub header: usize,
    /// The blocks before it that lead to the header.
    pub entries: Vec<usize>,
    /// The blocks that lead back to the header. There is at least one.
    pub latches: Vec<usize>,
}

impl Loop {
    /// From the header to the last latch, which may take in blocks that leave the loop.
    pub fn span(&self) -> RangeInclusive<usize> {
        self.header..=self.latches[self.latches.len() - 1]
    }

    /// The one block that enters the loop, if it goes nowhere else.
    pub fn preheader(&self, function: &Function) -> Option<BlockId> {
        let [entry] = self.entries[..] else { return None };
        let block = function.order[entry];
        matches!(function.blocks[block].terminator, Terminator::Jump(_)).then_some(block)
    }

    /// Whether each iteration that goes round runs the same blocks, once each.
    pub fn has_one_path(&self, function: &Function) -> bool {
        let blocks = self.blocks(function);
        blocks.iter().all(|&block| {
            let edges = function.blocks[block].terminator.edges().iter();
            edges.filter(|edge| blocks.contains(&edge.target)).count() == 1
        })
    }

    /// The blocks that lead back to the header, in order, with those of inner loops.
    pub fn blocks(&self, function: &Function) -> Vec<BlockId> {
        let span = &function.order[self.span()];
        let mut inside = FxHashSet::from_iter([span[0]]);
        // A block that leads on only through the header of an inner loop is found a sweep later.
        let mut known = 0;
        while std::mem::replace(&mut known, inside.len()) < inside.len() {
            for &block in span.iter().rev() {
                let edges = function.blocks[block].terminator.edges();
                if edges.iter().any(|edge| inside.contains(&edge.target)) {
                    inside.insert(block);
                }
            }
        }
        span.iter().copied().filter(|block| inside.contains(block)).collect()
    }
}

impl Function {
    /// In the order of their headers, so each comes before the loops inside it.
    pub fn loops(&self) -> Vec<Loop> {
        let loops =
            self.predecessors().into_iter().enumerate().filter_map(|(header, mut entries)| {
                let latches = entries.split_off(entries.partition_point(|&from| from < header));
                (!latches.is_empty()).then_some(Loop { header, entries, latches })
            });
        loops.collect()
    }

    /// For each position in the order, the position of the source of each edge to it.
    pub fn predecessors(&self) -> Vec<Vec<usize>> {
        let mut positions = self.blocks.side_table(0);
        (0..).zip(&self.order).for_each(|(position, &block)| positions[block] = position);
        let mut predecessors = vec![Vec::new(); self.order.len()];
        for (position, &block) in self.order.iter().enumerate() {
            for edge in self.blocks[block].terminator.edges() {
                predecessors[positions[edge.target]].push(position);
            }
        }
        predecessors
    }

    /// The position of the block that defines each value.
    pub fn homes(&self) -> Arena<Val, usize> {
        let mut homes = self.insts.side_table(0);
        for (position, &block) in self.order.iter().enumerate() {
            let block = &self.blocks[block];
            block.params.iter().chain(&block.insts).for_each(|&value| homes[value] = position);
        }
        homes
    }

    /// Visits each operand of the instructions and the terminator of `block`.
    pub fn for_each_use_in(&self, block: BlockId, mut visit: impl FnMut(Val)) {
        let block = &self.blocks[block];
        block.insts.iter().for_each(|&value| self.op(value).for_each_operand(&mut visit));
        let arguments = block.terminator.edges().iter().flat_map(|edge| edge.args.iter().copied());
        arguments.chain(block.terminator.operand()).for_each(visit);
    }

    pub fn use_counts(&self) -> Arena<Val, u32> {
        let mut counts = self.insts.side_table(0);
        self.order.iter().for_each(|&block| self.for_each_use_in(block, |it| counts[it] += 1));
        counts
    }

    /// A new instruction that is in no block yet.
    pub fn add(&mut self, op: Op, ty: Type) -> Val {
        self.insts.push(Inst { op, ty })
    }

    /// A new instruction at the end of `block`.
    pub fn append(&mut self, block: BlockId, op: Op, ty: Type) -> Val {
        let value = self.add(op, ty);
        self.blocks[block].insts.push(value);
        value
    }

    /// The first edge between two blocks, which must exist.
    pub fn edge_mut(&mut self, from: BlockId, to: BlockId) -> &mut Edge {
        let mut edges = self.blocks[from].terminator.edges_mut().iter_mut();
        edges.find(|edge| edge.target == to).expect("the blocks are joined")
    }

    /// Makes each use of a key a use of its value, which may be a key itself.
    pub fn replace_uses(&mut self, replacements: &FxHashMap<Val, Val>) {
        let replace = |value: &mut Val| {
            while let Some(&new) = replacements.get(value) {
                *value = new;
            }
        };
        for &block in self.order.iter().filter(|_| !replacements.is_empty()) {
            let block = &mut self.blocks[block];
            block.insts.iter().for_each(|&it| self.insts[it].op.for_each_operand_mut(replace));
            if let Terminator::Branch(value, _) | Terminator::Return(value) = &mut block.terminator
            {
                replace(value);
            }
            block
                .terminator
                .edges_mut()
                .iter_mut()
                .flat_map(|edge| &mut edge.args)
                .for_each(replace);
        }
    }
}
