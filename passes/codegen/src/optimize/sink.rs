//! Moves what a loop computes only for the code after it out of the loop.

use stripmine_ir::vector::{BlockId, Function, Loop, Terminator};

pub(super) fn sink(function: &mut Function) {
    let (loops, mut is_needed) = (function.loops(), function.insts.side_table(false));
    let predecessors = function.predecessors();
    for each in &loops {
        let Some(exit) = only_exit(function, &predecessors, each) else { continue };
        let (header, mut sunk) = (function.order[each.header], Vec::new());
        let mut insts = std::mem::take(&mut function.blocks[header].insts);
        insts.iter().for_each(|&value| is_needed[value] = !function.op(value).is_pure());
        function.for_each_use_in(header, |value| is_needed[value] = true);
        for &value in insts.iter().rev() {
            match is_needed[value] {
                true => function.op(value).for_each_operand(|operand| is_needed[operand] = true),
                false => sunk.push(value),
            }
        }
        insts.retain(|&value| is_needed[value]);
        function.blocks[header].insts = insts;
        function.blocks[exit].insts.splice(..0, sunk.into_iter().rev());
    }
}

/// The block after a loop of one block, if nothing else leads to it.
pub(super) fn only_exit(
    function: &Function,
    predecessors: &[Vec<usize>],
    each: &Loop,
) -> Option<BlockId> {
    let (header, &after) = (function.order[each.header], function.order.get(each.header + 1)?);
    let Terminator::Branch(_, [back, out]) = &function.blocks[header].terminator else {
        return None;
    };
    let is_simple = each.latches == [each.header] && back.target == header && out.target == after;
    (is_simple && predecessors[each.header + 1] == [each.header]).then_some(after)
}
