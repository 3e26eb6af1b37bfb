//! The dominator tree.

use super::{BlockId, Function};
use crate::Arena;

/// Blocks by their positions in the order, which puts each after its dominator.
pub struct Dominators {
    pub(super) positions: Arena<BlockId, Option<usize>>,
    pub(super) parents: Vec<Option<usize>>,
}

impl Dominators {
    pub fn new(function: &Function) -> Dominators {
        let mut positions = function.blocks.side_table(None);
        for (position, &block) in function.order.iter().enumerate() {
            positions[block] = Some(position);
        }
        let mut tree = Dominators { positions, parents: vec![None; function.order.len()] };
        for (from, &block) in function.order.iter().enumerate() {
            for edge in function.blocks[block].terminator.edges() {
                if let Some(to) = tree.positions[edge.target].filter(|&to| to > from) {
                    tree.parents[to] = Some(tree.meet(from, tree.parents[to].unwrap_or(from)));
                }
            }
        }
        tree
    }

    /// Unless the block is not in the order.
    pub fn position(&self, block: BlockId) -> Option<usize> {
        self.positions[block]
    }

    fn meet(&self, mut a: usize, mut b: usize) -> usize {
        while a != b {
            (a, b) = (a.min(b), self.parents[a.max(b)].unwrap_or(0));
        }
        a
    }

    /// Whether every path to `b` goes through `a`. A block dominates itself.
    pub fn dominates(&self, a: usize, mut b: usize) -> bool {
        while b > a {
            b = self.parents[b].unwrap_or(0);
        }
        a == b
    }
}
