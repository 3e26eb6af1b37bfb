//! Shortens the recurrences of a loop by reassociating integer operations.
//!
//! In `best = max(max(best - 1, a), b)`, the next iteration waits for two maxima. In
//! `max(max(a, b), best - 1)` it waits for one.

use stripmine_ir::vector::{BlockId, Function, Op, Val};
use stripmine_ir::{Arena, BinOp};

use super::trees::{Tree, trees};

pub(super) fn shorten_recurrences(function: &mut Function) {
    let (loops, mut uses) = (function.loops(), None);
    // For each value, the operations between it and the top of an iteration, if a recurrence leads to it.
    let mut delays = function.insts.side_table(0u32);
    for (at, each) in loops.iter().enumerate() {
        let has_inner = loops.get(at + 1).is_some_and(|next| each.span().contains(&next.header));
        let blocks = function.order[each.span()].to_vec();
        let recurrences = recurrences(function, blocks[0], blocks[blocks.len() - 1]);
        if has_inner || recurrences.is_empty() {
            continue;
        }
        recurrences.into_iter().for_each(|param| delays[param] = 1);
        let uses = uses.get_or_insert_with(|| function.use_counts());
        for block in blocks {
            for &value in &function.blocks[block].insts {
                let mut latest = 0;
                function.op(value).for_each_operand(|operand| latest = latest.max(delays[operand]));
                delays[value] = latest + u32::from(latest > 0);
            }
            for tree in trees(function, uses, block) {
                combine_latest_last(function, block, &tree, &delays);
            }
        }
    }
}

/// The parameters of `header` that an iteration has to wait for. The core computes counters far ahead.
pub(super) fn recurrences(function: &Function, header: BlockId, latch: BlockId) -> Vec<Val> {
    let edges = function.blocks[latch].terminator.edges().iter();
    let next = edges.filter(|edge| edge.target == header).take(1).flat_map(|edge| &edge.args);
    let is_early = |param: Val, next: Val| match *function.op(next) {
        Op::Binary(BinOp::Add, old, step) => old == param && function.constant(step).is_some(),
        // It only passes on what an earlier iteration computed.
        Op::Param => true,
        _ => false,
    };
    let params = function.blocks[header].params.iter().zip(next);
    params.filter(|&(&param, &next)| !is_early(param, next)).map(|(&param, _)| param).collect()
}

/// Takes the latest leaf out of the tree, and combines it with the result of all the others.
fn combine_latest_last(
    function: &mut Function,
    block: BlockId,
    tree: &Tree,
    delays: &Arena<Val, u32>,
) {
    let mut leaves = tree.leaves.clone();
    leaves.sort_by_key(|leaf| delays[leaf.0]);
    let [.., (runner_up, _), (latest, parent)] = leaves[..] else { return };
    if delays[latest] == delays[runner_up] || parent == tree.root {
        return;
    }
    // Its parent becomes a name for its sibling, and then takes the place of the root.
    let Op::Binary(_, a, b) = *function.op(parent) else { unreachable!("it is a node") };
    let sibling = if a == latest { b } else { a };
    let insts = &mut function.blocks[block].insts;
    insts.retain(|&it| it != parent);
    let at = insts.iter().position(|&it| it == tree.root).expect("the root is in its block");
    for &inst in &insts[..=at] {
        let op = &mut function.insts[inst].op;
        op.for_each_operand_mut(|it| *it = if *it == parent { sibling } else { *it });
    }
    insts.insert(at, parent);
    let last = Op::Binary(tree.op, parent, latest);
    function.insts[parent].op = std::mem::replace(&mut function.insts[tree.root].op, last);
}
