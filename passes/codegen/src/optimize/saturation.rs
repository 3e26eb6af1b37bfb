//! Turns a clamp on a recurrence into a branch.
//!
//! In `level = min(level + x[i], 32767)` the next iteration waits for a comparison and a conditional move. A
//! limit so far from zero is seldom reached, so a branch is predicted, and takes both off the chain.

use stripmine_ir::vector::{Block, BlockId, Edge, Function, Op, Terminator, Type, Val};
use stripmine_ir::{BinOp, CmpOp};

use super::reassociate::recurrences;

/// A limit that is nearer to zero may well be reached half of the time.
const LEAST_LIMIT: i128 = 64;

pub(super) fn branch_on_clamps(function: &mut Function) {
    if !function.live_insts().any(|it| as_clamp(function, it).is_some()) {
        return;
    }
    let mut clamps = Vec::new();
    for each in function.loops() {
        let blocks = &function.order[each.span()];
        let depth = function.blocks[blocks[0]].depth;
        if blocks.iter().all(|&block| function.blocks[block].depth <= depth) {
            clamps.extend(on_recurrences(function, blocks));
        }
    }
    // From the last, so that those before it stay in their blocks.
    clamps.into_iter().rev().for_each(|(block, clamp)| split_at(function, block, clamp));
}

/// The `x`, the test for it being beyond the limit, and the limit, if `value` clamps an integer from afar.
fn as_clamp(function: &Function, value: Val) -> Option<(Val, CmpOp, Val)> {
    let (x, beyond, limit) = match *function.op(value) {
        Op::Binary(BinOp::Min, x, limit) => (x, CmpOp::Gt, limit),
        Op::Binary(BinOp::Max, x, limit) => (x, CmpOp::Lt, limit),
        Op::Select(test, limit, x) => match *function.op(test) {
            Op::Compare(op, a, b) if (a, b) == (x, limit) => (x, op, limit),
            _ => return None,
        },
        _ => return None,
    };
    let ty = function.ty(value);
    let bound = function.constant(limit).filter(|_| ty.scalar.is_integer() && !ty.is_vector())?;
    let is_far = match beyond {
        CmpOp::Gt | CmpOp::Ge => bound.as_i128() >= LEAST_LIMIT,
        CmpOp::Lt | CmpOp::Le => bound.as_i128() <= -LEAST_LIMIT,
        CmpOp::Eq | CmpOp::Ne => false,
    };
    is_far.then_some((x, beyond, limit))
}

/// The clamps in the loop of these `blocks` that lie between a recurrence and its next value.
fn on_recurrences(function: &Function, blocks: &[BlockId]) -> Vec<(BlockId, Val)> {
    let insts =
        || blocks.iter().flat_map(|&at| function.blocks[at].insts.iter().map(move |&it| (at, it)));
    let mut clamps: Vec<_> = insts().filter(|it| as_clamp(function, it.1).is_some()).collect();
    if clamps.is_empty() {
        return clamps;
    }
    let (mut follows, mut leads) =
        (function.insts.side_table(false), function.insts.side_table(false));
    let params = recurrences(function, blocks[0], blocks[blocks.len() - 1]);
    params.into_iter().for_each(|param| follows[param] = true);
    for (_, value) in insts() {
        function.op(value).for_each_operand(|operand| follows[value] |= follows[operand]);
    }
    let edges = blocks.iter().flat_map(|&block| function.blocks[block].terminator.edges());
    edges
        .filter(|edge| blocks.contains(&edge.target))
        .flat_map(|edge| &edge.args)
        .for_each(|&it| leads[it] = true);
    for (_, value) in insts().rev() {
        function.op(value).for_each_operand(|operand| leads[operand] |= leads[value]);
    }
    clamps.retain(|&(_, clamp)| follows[clamp] && leads[clamp]);
    clamps
}

/// Makes `clamp` the parameter of a new block, which has all that came after it in `block`.
fn split_at(function: &mut Function, block: BlockId, clamp: Val) {
    let (x, beyond, limit) = as_clamp(function, clamp).expect("it was found to be one");
    let Block { insts, terminator, depth, cold, .. } = &mut function.blocks[block];
    let at = insts.iter().position(|&it| it == clamp).expect("it is in its block");
    let (later, terminator) = (insts.split_off(at).split_off(1), std::mem::take(terminator));
    let (depth, cold) = (*depth, *cold);
    let after =
        function.blocks.push(Block { params: vec![clamp], insts: later, terminator, depth, cold });
    let terminator = Terminator::Jump(Edge::new(after, [limit]));
    let clamped = function.blocks.push(Block { terminator, depth, cold: true, ..Block::default() });
    let test = function.append(block, Op::Compare(beyond, x, limit), Type::BOOL);
    function.blocks[block].terminator =
        Terminator::Branch(test, [clamped.into(), Edge::new(after, [x])]);
    function.insts[clamp].op = Op::Param;
    let next = function.order.iter().position(|&it| it == block).expect("it is live") + 1;
    function.order.splice(next..next, [clamped, after]);
}
