//! Puts off combining the lanes of integer vectors, so that it is done once for many.
//!
//! The rows of a small block are vectors of their own. `reduce(a) + reduce(b)` is `reduce(a + b)`, and a
//! loop that adds `reduce(row)` to a scalar can carry a vector instead.

use super::sink::only_exit;
use stripmine_ir::BinOp;
use stripmine_ir::vector::{Block, BlockId, Function, Loop, Op, Val};

use super::hot_blocks;
use super::trees::{Tree, trees};

pub(super) fn merge(function: &mut Function) {
    let is_reduction = |function: &Function, value: Val| {
        matches!(function.op(value), Op::Reduce(..)) && function.ty(value).scalar.is_integer()
    };
    for block in hot_blocks(function) {
        let insts = function.blocks[block].insts.iter();
        if insts.filter(|&&it| is_reduction(function, it)).nth(1).is_some() {
            for tree in trees(function, &function.use_counts(), block) {
                merge_in(function, block, &tree);
            }
            function.remove_dead_code();
        }
    }
    for each in function.loops() {
        let header = function.order[each.header];
        if function.blocks[header].insts.iter().any(|&it| is_reduction(function, it)) {
            (0..function.blocks[header].params.len()).for_each(|at| _ = carry(function, &each, at));
        }
    }
    for value in function.live_insts().filter(|&it| is_reduction(function, it)).collect::<Vec<_>>()
    {
        if let Op::Reduce(op, _) = *function.op(value)
            && let Some(vector) =
                reduced(function, value, op).filter(|&it| function.ty(it).is_vector())
        {
            function.insts[value].op = Op::Reduce(op, vector);
        }
    }
}

/// The vector that `value` reduces by `op`, without any padding.
fn reduced(function: &Function, value: Val, op: BinOp) -> Option<Val> {
    let &Op::Reduce(own, mut vector) = function.op(value) else { return None };
    while let Op::Shuffle(sources, pattern) = function.op(vector)
        && pattern.iter().copied().eq(0..function.ty(sources[0]).lanes * sources.len() as u32)
        && sources[1..]
            .iter()
            .all(|&it| function.constant(it) == op.identity(function.ty(it).scalar))
    {
        vector = sources[0];
    }
    (own == op).then_some(vector)
}

fn merge_in(function: &mut Function, block: BlockId, tree: &Tree) {
    let (op, mut operands) = (tree.op, tree.operands().collect::<Vec<_>>());
    let Some(first) = operands.iter().find_map(|&it| reduced(function, it, op)) else { return };
    let ty = function.ty(first);
    let vector = |leaf| reduced(function, leaf, op).filter(|&it| function.ty(it) == ty);
    let vectors: Vec<Val> = operands.iter().filter_map(|&leaf| vector(leaf)).collect();
    operands.retain(|&leaf| vector(leaf).is_none());
    if vectors.len() > 1 {
        tree.rebuild(function, block, |function| {
            let combine = |a, &b| function.append(block, Op::Binary(op, a, b), ty);
            let all = vectors[1..].iter().fold(first, combine);
            operands.push(function.append(block, Op::Reduce(op, all), ty.scalar.into()));
            operands
        });
    }
}

/// Makes a vector of parameter number `at` of a loop of one block, if it only gathers reductions.
fn carry(function: &mut Function, each: &Loop, at: usize) -> Option<()> {
    let (header, preheader) = (function.order[each.header], each.preheader(function)?);
    let after = only_exit(function, &function.predecessors(), each)?;
    let Block { params, terminator, .. } = &function.blocks[header];
    let (param, next) = (params[at], terminator.edges()[0].args[at]);
    let (&Op::Binary(op, old, term), scalar) = (function.op(next), function.ty(param)) else {
        return None;
    };
    let identity = op.identity(scalar.scalar).filter(|_| scalar.scalar.is_integer())?;
    let vector = reduced(function, term, op).filter(|_| old == param)?;
    let mut uses_inside = 0;
    function.for_each_use_in(header, |it| uses_inside += u32::from(it == next));
    let is_private = uses_inside == 1 && function.use_counts()[param] == 1;
    is_private.then_some(())?;

    let ty = function.ty(vector);
    let start = function.append(preheader, Op::Const(identity.bits()), ty);
    let initial = &mut function.blocks[preheader].terminator.edges_mut()[0].args[at];
    let initial = std::mem::replace(initial, start);
    let so_far = function.add(Op::Param, ty);
    function.blocks[header].params[at] = so_far;
    function.blocks[header].insts.retain(|&it| it != next);
    let all = function.append(header, Op::Binary(op, so_far, vector), ty);
    function.blocks[header].terminator.edges_mut()[0].args[at] = all;
    let total = function.add(Op::Reduce(op, all), scalar);
    function.insts[next].op = Op::Binary(op, initial, total);
    function.blocks[after].insts.splice(..0, [total, next]);
    Some(())
}
