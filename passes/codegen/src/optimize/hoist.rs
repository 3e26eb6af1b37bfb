//! Loop-invariant code motion for loads, and for what is computed from them.

use rustc_hash::FxHashSet;
use stripmine_ir::Arena;
use stripmine_ir::vector::{BlockId, Function, Op, Val};

use super::Aliases;

/// Each load is compared with each store, so a loop with more keeps its loads.
const MOST_STORES: usize = 64;
/// What is hoisted out of a longer loop would only be spilled.
const MOST_BLOCKS: usize = 256;

/// The registers for integers that a loop can keep its values in, beside a few for working.
const GENERAL_REGISTERS: usize = 11;

pub(super) fn hoist(function: &mut Function, aliases: Aliases, speculable: &FxHashSet<Val>) {
    let (mut homes, mut has_moved) = (function.homes(), function.insts.side_table(false));
    for each in function.loops().into_iter().rev().filter(|it| it.span().count() <= MOST_BLOCKS) {
        let Some(preheader) = each.preheader(function) else { continue };
        let blocks = each.blocks(function);
        let insts = blocks.iter().flat_map(|&block| &function.blocks[block].insts);
        let stores: Vec<Val> = insts.copied().filter(|&it| function.op(it).has_effect()).collect();
        let mut spare =
            GENERAL_REGISTERS.saturating_sub(integers_held(function, &blocks, &homes, each.header));
        let (header, depth) = (blocks[0], function.blocks[blocks[0]].depth);
        // Whatever is in the header runs if the preheader does.
        let can_run_first = |function: &Function, block: BlockId, load: Val| {
            block == header
                && !function.op(load).has_effect()
                && stores.len() <= MOST_STORES
                && aliases.can_pass(function, load, &stores)
        };
        for block in blocks {
            if function.blocks[block].depth != depth || function.blocks[block].cold {
                continue;
            }
            let mut insts = std::mem::take(&mut function.blocks[block].insts);
            let invariants = insts.extract_if(.., |&mut value| {
                let (op, mut is_invariant, mut follows) = (function.op(value), true, false);
                op.for_each_operand(|operand| {
                    is_invariant &= homes[operand] < each.header;
                    follows |= has_moved[operand];
                });
                let takes_register = !op.is_pure() && is_integer(function, value);
                let moves = is_invariant
                    && if op.is_pure() {
                        // The builder has hoisted the others. A comparison is best beside its branch.
                        follows
                            && (function.ty(value).is_vector() || !matches!(op, Op::Compare(..)))
                    } else if speculable.contains(&value) {
                        !has_moved[value] || can_run_first(function, block, value)
                    } else {
                        (spare > 0 || !takes_register) && can_run_first(function, block, value)
                    };
                if moves {
                    spare = spare.saturating_sub(usize::from(takes_register));
                    (homes[value], has_moved[value]) = (each.entries[0], true);
                }
                moves
            });
            let invariants: Vec<Val> = invariants.collect();
            function.blocks[preheader].insts.extend(invariants);
            function.blocks[block].insts = insts;
        }
    }
}

fn is_integer(function: &Function, value: Val) -> bool {
    !function.ty(value).is_vector() && !function.ty(value).scalar.is_float()
}

/// The integers that the loop of these `blocks` carries, or takes from before the position of its `header`.
fn integers_held(
    function: &Function,
    blocks: &[BlockId],
    homes: &Arena<Val, usize>,
    header: usize,
) -> usize {
    let mut held: FxHashSet<Val> = function.blocks[blocks[0]].params.iter().copied().collect();
    for &block in blocks {
        function.for_each_use_in(block, |it| held.extend((homes[it] < header).then_some(it)));
    }
    held.into_iter()
        .filter(|&it| is_integer(function, it) && function.constant(it).is_none())
        .count()
}
