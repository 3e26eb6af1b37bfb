//! Compares a function with its packed form, by legalizing and pricing the blocks that differ.

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::target::Target;
use stripmine_ir::vector::{Address, BlockId, Builder, Edge, Function, Op, Type, Val};
use stripmine_ir::{Arena, BinOp, CmpOp, Scalar};

use crate::legalize::{FORWARDING_STALL, cost, legalize};
use crate::optimize::aliases::{address, distance};

/// How often a loop is taken to go round.
const ROUNDS: f32 = 16.0;
/// The packed blocks may cost this much of what they did.
const MARGIN: f32 = 0.95;

pub(super) fn pays(old: &Function, new: &Function, target: &Target) -> bool {
    let differs = |&&block: &&BlockId| old.blocks[block].insts != new.blocks[block].insts;
    let changed = old.order.iter().filter(|&&block| !old.blocks[block].cold).filter(differs);
    let changed: Vec<BlockId> = changed.copied().collect();
    let [before, after] = [old, new].map(|function| {
        let (homes, uses) = (function.homes(), function.use_counts());
        let price = |&block: &BlockId| {
            let legal =
                legalize(&excerpt(function, block, &homes, &uses), target, &mut Arena::default());
            let own = &cost(&legal, target)[0];
            // Where both wait for one chain, fewer instructions leave the core more room.
            (own.cycles + own.throughput / 4.0 + FORWARDING_STALL * stalls(function, block) as f32)
                * ROUNDS.powi(function.blocks[block].depth.min(6) as i32)
        };
        changed.iter().map(price).sum::<f32>()
    });
    after < MARGIN * before
}

/// The vector loads of `block` that may need parts of several stores which it has just made, in this
/// iteration or a recent one.
fn stalls(function: &Function, block: BlockId) -> usize {
    const RECENT_BYTES: i64 = 256;
    let (insts, bytes) = (&function.blocks[block].insts, |it| i64::from(function.ty(it).bytes()));
    let stores = (0..).zip(insts).filter(|(_, it)| matches!(function.op(**it), Op::Store { .. }));
    let stores: Vec<(usize, &Val)> = stores.collect();
    let stalls = |&(at, &load): &(usize, &Val)| {
        let is_in_the_way = |&(stored_at, &store): &(usize, &Val)| {
            let Some(gap) = distance(function, load, store) else { return false };
            let overlaps = |gap: i64| gap < bytes(load) && -gap < bytes(store);
            let lacks_some = |gap: i64| gap > 0 || gap + bytes(store) < bytes(load);
            match address(function, load).and_then(|it| stride(function, block, it)) {
                _ if overlaps(gap) => stored_at < at && lacks_some(gap),
                _ if function.blocks[block].depth == 0 || gap.abs() > RECENT_BYTES => false,
                Some(stride) if stride != 0 => (1..=RECENT_BYTES / stride.abs() + 1)
                    .map(|rounds| gap - rounds * stride)
                    .any(|gap| overlaps(gap) && lacks_some(gap)),
                // It may come back to any row, but rows that are long enough keep their fields apart.
                _ if let Some(row) = row_bytes(function, load).filter(|&it| it >= bytes(load)) => {
                    let near = gap.rem_euclid(row);
                    [near, near - row].into_iter().any(|gap| overlaps(gap) && lacks_some(gap))
                }
                _ => gap % bytes(load) != 0 || bytes(store) < bytes(load),
            }
        };
        matches!(function.op(load), Op::Load { .. })
            && function.ty(load).is_vector()
            && stores.iter().any(is_in_the_way)
    };
    (0..).zip(insts).filter(stalls).count()
}

/// The constant by which the index of `access` is multiplied, in bytes.
fn row_bytes(function: &Function, access: Val) -> Option<i64> {
    let (index, scale) = address(function, access)?.index?;
    let Op::Binary(BinOp::Mul, _, factor) = *function.op(index) else { return Some(scale.into()) };
    function.constant(factor)?.as_i64().checked_mul(scale.into())
}

/// The bytes by which `address` moves in each iteration of a loop of one block, if that is a constant.
fn stride(function: &Function, block: BlockId, address: Address) -> Option<i64> {
    let (index, scale) = address.index.unwrap_or((address.base, 0));
    let [base, index] = [address.base, index].map(|it| step(function, block, it, 4));
    Some((i32::try_from(base?).ok()?, i32::try_from(index?).ok()?))
        .map(|(base, index)| i64::from(base) + i64::from(index) * i64::from(scale))
}

fn step(function: &Function, block: BlockId, value: Val, depth: u32) -> Option<i64> {
    let own = &function.blocks[block];
    let back = own.terminator.edges().iter().find(|edge| edge.target == block)?;
    let (of, number) = (
        |operand| step(function, block, operand, depth.checked_sub(1)?),
        |operand| function.constant(operand).map(|it| it.as_i64()),
    );
    if let Some(at) = own.params.iter().position(|&param| param == value) {
        return function.increment(value, back.args[at]).map(|it| it.as_i64());
    }
    match *function.op(value) {
        _ if !own.insts.contains(&value) || is_constant(function.op(value)) => Some(0),
        Op::Binary(BinOp::Add, x, y) => of(x)?.checked_add(of(y)?),
        Op::Binary(BinOp::Mul, x, y) => of(x)?.checked_mul(number(y)?),
        _ => None,
    }
}

/// A function that runs `id` in a loop. Its inputs come from memory, and its results go there.
fn excerpt(
    function: &Function,
    id: BlockId,
    homes: &Arena<Val, usize>,
    uses: &Arena<Val, u32>,
) -> Function {
    let block = &function.blocks[id];
    let own: FxHashSet<Val> = block.params.iter().chain(&block.insts).copied().collect();
    let (mut inputs, mut uses_inside) = (block.params.clone(), FxHashMap::<Val, u32>::default());
    for &inst in &block.insts {
        function.op(inst).for_each_operand(|operand| {
            let count = uses_inside.entry(operand).or_default();
            inputs.extend((*count == 0 && !own.contains(&operand)).then_some(operand));
            *count += 1;
        });
    }

    let mut b = Builder::new(String::new(), &[Type::I64, Type::BOOL]);
    let [memory, again] = [0, 1].map(|at| b.function().params()[at]);
    let mut copies: FxHashMap<Val, Val> = FxHashMap::default();
    for &input in &inputs {
        copies.insert(input, stand_in(&mut b, function, input, Address::new(memory)));
    }
    // What the loop around the block may change must not be hoisted.
    let depth = |value: Val| function.blocks[function.order[homes[value]]].depth;
    inputs.retain(|&it| depth(it) >= block.depth && !is_constant(function.op(it)));
    let header = b.start_loop(&inputs.iter().map(|it| copies[it]).collect::<Vec<_>>());
    copies.extend(inputs.iter().copied().zip(b.params(header).to_vec()));
    for &inst in &block.insts {
        let mut op = function.op(inst).clone();
        op.for_each_operand_mut(|operand| *operand = copies[operand]);
        copies.insert(inst, b.emit(op, function.ty(inst)));
    }
    let back = block.terminator.edges().iter().find(|edge| edge.target == id);
    let next = |(at, input): (usize, &Val)| {
        back.and_then(|edge| copies.get(edge.args.get(at)?)).copied().unwrap_or(copies[input])
    };
    let after = b.new_block(&[]);
    b.branch(
        again,
        Edge::new(header, inputs.iter().enumerate().map(next).collect::<Vec<_>>()),
        after,
    );
    b.end_loop();
    b.start(after);
    let is_result = |value: &&Val| uses[**value] > uses_inside.get(value).copied().unwrap_or(0);
    for result in block.insts.iter().filter(is_result) {
        let value = b.cast(copies[result], stored(function.ty(*result)).scalar);
        b.store(Address::new(memory), value, None);
    }
    let status = b.constant(0i32, 1);
    b.ret(status);
    b.finish()
}

fn is_constant(op: &Op) -> bool {
    matches!(op, Op::Const(_) | Op::ConstLanes(_))
}

fn stored(ty: Type) -> Type {
    if ty.scalar == Scalar::Bool { ty.with_scalar(Scalar::U8) } else { ty }
}

/// A value of which as much is known as of `input`.
fn stand_in(b: &mut Builder, function: &Function, input: Val, memory: Address) -> Val {
    let (op, ty) = (function.op(input), function.ty(input));
    if is_constant(op) {
        return b.emit(op.clone(), ty);
    }
    let value = b.load(stored(ty), memory, None);
    if ty.scalar == Scalar::Bool { b.compare_with(CmpOp::Ne, value, 0) } else { value }
}
