//! Moves the work between a run of checks below the last of them, where it is one block.
//!
//! Each checked subscript ends a block, which would hide neighbouring gathers and statements from each
//! other. Stores stay where they are, and so does everything before them.

use stripmine_ir::vector::{Function, Terminator};

/// Work may move past each check of a run, which takes quadratic time.
const LONGEST_RUN: usize = 24;

pub(super) fn run_first(function: &mut Function) {
    let (predecessors, mut run) = (function.predecessors(), 0);
    let mut is_needed = function.insts.side_table(false);
    for (position, blocks) in function.order.clone().windows(3).enumerate() {
        let (before, failure, after) = (blocks[0], blocks[1], blocks[2]);
        let block = |id| &function.blocks[id];
        let Terminator::Branch(_, edges) = &block(before).terminator else { continue };
        let is_check = edges
            .iter()
            .all(|edge| edge.args.is_empty() && [failure, after].contains(&edge.target))
            && block(failure).cold
            && matches!(block(failure).terminator, Terminator::Return(_))
            && predecessors[position + 2] == [position]
            && (block(after).depth, block(after).cold) == (block(before).depth, false)
            && block(before).depth > 0;
        run = if is_check && run < LONGEST_RUN { run + 1 } else { 0 };
        if run == 0 {
            continue;
        }
        let insts = &block(before).insts;
        let fixed =
            insts.iter().rposition(|&it| function.op(it).has_effect()).map_or(0, |at| at + 1);
        let mut movable = function.blocks[before].insts.split_off(fixed);
        movable.iter().for_each(|&value| is_needed[value] = false);
        function.for_each_use_in(failure, |value| is_needed[value] = true);
        function.blocks[before]
            .terminator
            .operand()
            .into_iter()
            .for_each(|it| is_needed[it] = true);
        for &value in movable.iter().rev() {
            if is_needed[value] {
                function.op(value).for_each_operand(|operand| is_needed[operand] = true);
            }
        }
        function.blocks[before].insts.extend(movable.extract_if(.., |&mut it| is_needed[it]));
        function.blocks[after].insts.splice(..0, movable);
    }
}
