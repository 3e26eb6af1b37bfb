//! Loop-invariant code motion for loads, and for what is computed from them.

use rustc_hash::FxHashSet;
use stripmine_ir::vector::{Function, Op, Val};

use super::Aliases;

/// Each load is compared with each store, so a loop with more keeps its loads.
const MOST_STORES: usize = 64;
/// What is hoisted out of a longer loop would only be spilled.
const MOST_BLOCKS: usize = 256;

pub(super) fn hoist(function: &mut Function, aliases: Aliases, speculable: &FxHashSet<Val>) {
    let (mut homes, mut has_moved) = (function.homes(), function.insts.side_table(false));
    for each in function.loops().into_iter().rev().filter(|it| it.span().count() <= MOST_BLOCKS) {
        let Some(preheader) = each.preheader(function) else { continue };
        let blocks = each.blocks(function);
        let insts = blocks.iter().flat_map(|&block| &function.blocks[block].insts);
        let stores: Vec<Val> = insts.copied().filter(|&it| function.op(it).has_effect()).collect();
        let (header, depth) = (blocks[0], function.blocks[blocks[0]].depth);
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
                let moves = is_invariant
                    && match op {
                        // A comparison is best beside its branch.
                        Op::Compare(..) if !function.ty(value).is_vector() => false,
                        _ if op.is_pure() => follows,
                        _ if op.has_effect() => false,
                        _ if speculable.contains(&value) && !has_moved[value] => true,
                        // Whatever is in the header runs if the preheader does.
                        _ => {
                            block == header
                                && stores.len() <= MOST_STORES
                                && aliases.can_pass(function, value, &stores)
                        }
                    };
                if moves {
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
