//! Lets a loop carry its counter in a vector too, where it would broadcast the scalar in each step.

use stripmine_ir::vector::{BlockId, Function, Inst, Op, Val};
use stripmine_ir::{BinOp, Value};

/// A broadcast in the header of a loop, of one of its parameters or of the low bits of that.
#[derive(Clone, Copy)]
struct Counter {
    splat: Val,
    position: usize,
}

pub(super) fn carry_in_vectors(function: &mut Function) {
    for index in 1..function.order.len() {
        // Such a loop is entered from the block before it, and is one block long.
        let (entry, header) = (function.order[index - 1], function.order[index]);
        let leads_to_header = |block: BlockId| {
            let edges = function.blocks[block].terminator.edges();
            edges.iter().filter(|edge| edge.target == header).count()
        };
        if leads_to_header(header) != 1 || leads_to_header(entry) != 1 {
            continue;
        }
        let counters: Vec<Counter> = function.blocks[header]
            .insts
            .iter()
            .filter_map(|&it| counter(function, header, it))
            .collect();
        let has_two_edges =
            || function.order.iter().map(|&it| leads_to_header(it)).sum::<usize>() == 2;
        if !counters.is_empty() && has_two_edges() {
            counters.into_iter().for_each(|counter| _ = carry(function, entry, header, counter));
        }
    }
}

fn counter(function: &Function, header: BlockId, splat: Val) -> Option<Counter> {
    let &Op::Splat(mut scalar) = function.op(splat) else { return None };
    let lane = function.ty(splat).scalar;
    if let &Op::Cast(wide) = function.op(scalar) {
        scalar = wide;
    }
    let position = function.blocks[header].params.iter().position(|&param| param == scalar)?;
    let own = function.ty(scalar).scalar;
    (lane.is_integer() && own.is_integer() && lane.bits() <= own.bits())
        .then_some(Counter { splat, position })
}

/// Makes the broadcast itself a parameter, so that its users stay as they are.
fn carry(function: &mut Function, entry: BlockId, header: BlockId, counter: Counter) -> Option<()> {
    let Counter { splat, position } = counter;
    let argument = |block: BlockId| {
        let mut edges = function.blocks[block].terminator.edges().iter();
        edges.find(|edge| edge.target == header).map(|edge| edge.args[position])
    };
    let (ty, mut first) = (function.ty(splat), argument(entry)?);
    let &Op::Binary(BinOp::Add, old, step) = function.op(argument(header)?) else { return None };
    let step =
        function.constant(step).filter(|_| old == function.blocks[header].params[position])?;

    function.blocks[header].insts.retain(|&value| value != splat);
    function.blocks[header].params.push(splat);
    function.insts[splat].op = Op::Param;
    let mut append = |block: BlockId, op: Op, ty| {
        let value = function.insts.push(Inst { op, ty });
        function.blocks[block].insts.push(value);
        value
    };
    if step.ty() != ty.scalar {
        first = append(entry, Op::Cast(first), ty.scalar.into());
    }
    let first = append(entry, Op::Splat(first), ty);
    let step = append(entry, Op::Const(Value::cast(step, ty.scalar).bits()), ty);
    let next = append(header, Op::Binary(BinOp::Add, splat, step), ty);
    for (block, value) in [(entry, first), (header, next)] {
        let edges = function.blocks[block].terminator.edges_mut().iter_mut();
        edges.filter(|edge| edge.target == header).for_each(|edge| edge.args.push(value));
    }
    Some(())
}
