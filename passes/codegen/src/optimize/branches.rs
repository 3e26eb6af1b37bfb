//! Removes the checks that cannot fail, and joins the blocks that always run together.

use rustc_hash::FxHashMap;
use stripmine_ir::vector::{BlockId, Function, Op, Terminator, Val};

use super::inequalities::{Inequality, Prover};

/// Lowering has decided all that it could, but did not know yet what a loop carries. In a binary search, a
/// heap or a hash table with `slot = (slot + 1) & 255`, no subscript needs a check.
pub(super) fn simplify(function: &mut Function, bounds: &[(BlockId, Inequality)]) {
    let is_in_loop = |&at: &usize| {
        let block = &function.blocks[function.order[at]];
        block.depth > 0 && !block.cold
    };
    let looping = (0..function.order.len()).filter(is_in_loop);
    let mut checks: Vec<_> = looping.clone().filter_map(|at| check(function, at)).collect();
    let mut divisions: Vec<_> = looping.flat_map(|at| signed_divisions(function, at)).collect();
    if !checks.is_empty() || !divisions.is_empty() {
        let mut prover = Prover::new(function, bounds);
        checks.retain(|&(at, fails)| prover.decides(fails, false, at));
        divisions.retain(|&(at, _, operands)| operands.iter().all(|&it| prover.is_natural(it, at)));
        divisions.into_iter().for_each(|(at, division, _)| divide_unsigned(function, at, division));
        for (at, _) in checks {
            let terminator = &mut function.blocks[function.order[at]].terminator;
            *terminator = Terminator::Jump(terminator.edges()[1].clone());
        }
        remove_unreached(function);
    }
    join_blocks(function);
}

/// The condition of `if condition { fail }` at the end of the block at a position.
fn check(function: &Function, at: usize) -> Option<(usize, Val)> {
    match &function.blocks[function.order[at]].terminator {
        Terminator::Branch(fails, [failure, _]) if function.blocks[failure.target].cold => {
            Some((at, *fails))
        }
        _ => None,
    }
}

/// Those of scalars in the block at a position, each with its operands.
fn signed_divisions(
    function: &Function,
    at: usize,
) -> impl Iterator<Item = (usize, Val, [Val; 2])> {
    function.blocks[function.order[at]].insts.iter().filter_map(move |&value| {
        let (&Op::Binary(op, x, y), ty) = (function.op(value), function.ty(value)) else {
            return None;
        };
        let is_signed = op.divides_integers(ty.scalar) && ty.scalar.is_signed();
        (is_signed && !ty.is_vector()).then_some((at, value, [x, y]))
    })
}

/// Rounding towards zero takes more instructions, unless the types say that nothing is negative.
fn divide_unsigned(function: &mut Function, at: usize, division: Val) {
    let Op::Binary(op, x, y) = *function.op(division) else { return };
    let (block, ty) = (function.order[at], function.ty(division).scalar.unsigned().into());
    let insts = &mut function.blocks[block].insts;
    let later = insts.split_off(insts.iter().position(|&it| it == division).expect("it is there"));
    let [x, y] = [x, y].map(|operand| function.append(block, Op::Cast(operand), ty));
    function.insts[division].op = Op::Cast(function.append(block, Op::Binary(op, x, y), ty));
    function.blocks[block].insts.extend(later);
}

fn remove_unreached(function: &mut Function) {
    let mut is_reached = function.blocks.side_table(false);
    is_reached[function.order[0]] = true;
    function.order.retain(|&block| {
        let edges = function.blocks[block].terminator.edges().iter();
        edges.for_each(|edge| is_reached[edge.target] |= is_reached[block]);
        is_reached[block]
    });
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
