//! Removes the checks that value ranges decide, and joins the blocks that always run together.

use rustc_hash::FxHashMap;
use stripmine_ir::CmpOp;
use stripmine_ir::vector::{BlockId, Function, Op, Terminator, Val};

use crate::ranges::{Range, Ranges, union};

pub(super) fn simplify(function: &mut Function) {
    decide_checks(function);
    join_blocks(function);
}

/// Lowering has decided all that it could, but did not know yet what a loop carries. In a hash table
/// with `slot = (slot + 1) & 255`, no subscript needs a check.
fn decide_checks(function: &mut Function) {
    let checks: Vec<_> = function.order.iter().filter_map(|&it| check(function, it)).collect();
    if checks.is_empty() {
        return;
    }
    let ranges = ranges_with_parameters(function);
    for (block, index, limit) in checks {
        let terminator = &mut function.blocks[block].terminator.clone();
        if ranges.of(function, index).1 < limit {
            function.blocks[block].terminator = Terminator::Jump(terminator.edges()[1].clone());
        }
    }
    let mut is_reached = function.blocks.side_table(false);
    is_reached[function.order[0]] = true;
    function.order.retain(|&block| {
        let edges = function.blocks[block].terminator.edges().iter();
        edges.for_each(|edge| is_reached[edge.target] |= is_reached[block]);
        is_reached[block]
    });
}

/// The parts of `if index >= limit { fail }` at the end of a block in a loop.
fn check(function: &Function, id: BlockId) -> Option<(BlockId, Val, i128)> {
    let block = &function.blocks[id];
    let Terminator::Branch(condition, [failure, _]) = &block.terminator else { return None };
    let &Op::Compare(CmpOp::Ge, index, limit) = function.op(*condition) else { return None };
    let limit = function.constant(limit).filter(|limit| limit.ty().is_integer())?.as_i128();
    (block.depth > 0 && function.blocks[failure.target].cold).then_some((id, index, limit))
}

/// A parameter lies in the union of its arguments. Those that come round a loop are judged as if
/// nothing were known of any parameter, so one sweep is enough.
fn ranges_with_parameters(function: &Function) -> Ranges {
    let (rough, mut ranges) = (Ranges::default(), Ranges::default());
    for (position, sources) in function.predecessors().into_iter().enumerate().skip(1) {
        let block = function.order[position];
        for (at, &param) in function.blocks[block].params.iter().enumerate() {
            let ty = function.ty(param);
            if ty.is_vector() || !ty.scalar.is_integer() {
                continue;
            }
            let mut all: Option<Range> = None;
            for &source in &sources {
                let known = if source < position { &ranges } else { &rough };
                let edges = function.blocks[function.order[source]].terminator.edges();
                for edge in edges.iter().filter(|edge| edge.target == block) {
                    let range = known.of(function, edge.args[at]);
                    all = Some(all.map_or(range, |all| union(all, range)));
                }
            }
            all.into_iter().for_each(|all| ranges.assume(function, param, all));
        }
    }
    ranges
}

/// Appends a block to the one before it, if that jumps to it and nothing else does.
fn join_blocks(function: &mut Function) {
    let predecessors = function.predecessors();
    let (mut order, mut arguments) = (Vec::<BlockId>::new(), FxHashMap::default());
    for (position, id) in std::mem::take(&mut function.order).into_iter().enumerate() {
        let kind = |block: BlockId| (function.blocks[block].depth, function.blocks[block].cold);
        let follows = position > 0 && predecessors[position] == [position - 1];
        if let Some(&last) = order.last().filter(|&&last| follows && kind(last) == kind(id))
            && let Terminator::Jump(edge) = function.blocks[last].terminator.clone()
        {
            let block = std::mem::take(&mut function.blocks[id]);
            arguments.extend(block.params.into_iter().zip(edge.args));
            function.blocks[last].insts.extend(block.insts);
            function.blocks[last].terminator = block.terminator;
        } else {
            order.push(id);
        }
    }
    function.order = order;
    function.replace_uses(&arguments);
}
