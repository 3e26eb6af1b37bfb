//! Straight-line (SLP) vectorizing: lanes from neighbouring statements, after Larsen and Amarasinghe,
//! "Exploiting superword level parallelism with multimedia instruction sets" (2000).
//!
//! ```text
//! y[0] = a * x[0] + p;
//! y[1] = a * x[1] + q;      becomes      y[0..2] = [a a] * x[0..2] + [p q];
//! ```
//!
//! It starts from *seeds*, which are stores to neighbouring addresses, the values that a loop carries, or
//! the terms of an integer sum. It follows their operands for as long as all lanes do the same. Short
//! vectors are packed like scalars, which puts several rows of a small block into one register.
//!
//! | File | Its job |
//! |---|---|
//! | `memory` | Which accesses are neighbours that can be made at once |
//! | `graph` | Grows bundles from the seeds |
//! | `rewrite` | Makes a vector of each bundle, and puts each block in order again |
//! | `profit` | Whether that is cheaper |

mod graph;
mod memory;
mod profit;
mod rewrite;

use super::sink::sink;
use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use stripmine_ir::Span;
use stripmine_ir::target::Target;
use stripmine_ir::vector::Function;

use self::graph::Graph;
use self::memory::Memory;
use super::{Aliases, Hints, hot_blocks};

/// Each attempt takes time in proportion to the whole function.
const MOST_ATTEMPTS: usize = 12;
/// Ordering a block takes time in proportion to the square of its accesses.
const BLOCK_SIZES: std::ops::Range<usize> = 4..4000;

/// Packs wherever that pays, in the deepest loops first. Gives the lanes for each origin that got some.
pub(super) fn vectorize(
    function: &mut Function,
    aliases: Aliases,
    hints: &Hints,
    target: &Target,
) -> FxHashMap<Span, u32> {
    let mut blocks = hot_blocks(function);
    let size = |block| function.blocks[block].insts.len();
    blocks.retain(|&block| hints.packable.contains(&block) && BLOCK_SIZES.contains(&size(block)));
    blocks.sort_by_key(|&block| Reverse((function.blocks[block].depth, size(block))));

    // What a loop carries is best reached from the stores, which tell the order of the lanes.
    let seeds = [graph::seed_stores, graph::seed_trees, graph::seed_parameters];
    let blocks = blocks.into_iter().take(MOST_ATTEMPTS);
    let mut attempts = blocks.flat_map(|block| seeds.map(|seed| (block, seed))).peekable();
    let mut packed = FxHashMap::default();
    while attempts.peek().is_some() {
        let memory = Memory::new(function, aliases);
        let better = attempts.find_map(|(block, seed)| {
            let mut graph = Graph::new(&memory, hints, target.vector_bits / 8);
            seed(&mut graph, block);
            graph.grow();
            let mut new = rewrite::rewrite(graph.is_promising().then_some(&graph)?)?;
            sink(&mut new);
            profit::pays(function, &new, target).then(|| {
                packed.extend(graph.origins());
                new
            })
        });
        better.into_iter().for_each(|better| *function = better);
    }
    packed
}
