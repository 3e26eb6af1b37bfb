//! Strength reduction: a loop carries what it would otherwise compute from its counter in each step.

use rustc_hash::FxHashMap;
use stripmine_ir::vector::{Address, BlockId, Edge, Function, Op, Type, Val};
use stripmine_ir::{BinOp, UnOp, Value};

/// More pointers than this would crowd AArch64's registers.
const MOST_POINTERS: usize = 16;

/// An innermost loop with one way in and one way round.
struct Loop<'a> {
    function: &'a mut Function,
    preheader: BlockId,
    /// From the header to the latch.
    blocks: Vec<BlockId>,
    has_one_path: bool,
}

/// Carries the counter in a vector too, where a loop would broadcast it in each step.
pub(super) fn carry_counters_in_vectors(function: &mut Function) {
    let mut changed = false;
    for_each_loop(function, |mut own| {
        let insts = own.blocks.iter().flat_map(|&block| &own.function.blocks[block].insts);
        let insts: Vec<Val> = if own.has_one_path { insts.copied().collect() } else { return };
        for inst in insts {
            changed |= own.carry_splat(inst).or_else(|| own.carry_lanes(inst)).is_some();
        }
    });
    if changed {
        function.remove_dead_code();
    }
}

/// Carries pointers in place of a base and an index. An address of AArch64 has an index or an offset but
/// not both, so an unrolled loop would spend an addition on each access.
pub(super) fn carry_pointers(function: &mut Function) {
    for_each_loop(function, |mut own| own.carry_pointers());
    function.remove_dead_code();
}

fn for_each_loop(function: &mut Function, mut visit: impl FnMut(Loop)) {
    for each in function.loops() {
        let ([preheader], [_]) = (&each.entries[..], &each.latches[..]) else { continue };
        let (preheader, blocks) =
            (function.order[*preheader], function.order[each.span()].to_vec());
        let depth = |&block: &BlockId| function.blocks[block].depth;
        if blocks.iter().all(|block| depth(block) <= depth(&blocks[0])) {
            let has_one_path = each.has_one_path(function);
            visit(Loop { function, preheader, blocks, has_one_path });
        }
    }
}

impl Loop<'_> {
    fn header(&self) -> BlockId {
        self.blocks[0]
    }

    fn latch(&self) -> BlockId {
        self.blocks[self.blocks.len() - 1]
    }

    fn edge_from(&mut self, block: BlockId) -> &mut Edge {
        self.function.edge_mut(block, self.blocks[0])
    }

    /// The first value of a parameter of the header, and the constant that each step adds to it.
    fn induction(&mut self, param: Val) -> Option<(Val, Value)> {
        let params = &self.function.blocks[self.header()].params;
        let position = params.iter().position(|&own| own == param)?;
        let [first, next] =
            [self.preheader, self.latch()].map(|it| self.edge_from(it).args[position]);
        Some((first, self.function.increment(param, next)?))
    }

    /// Makes `param` a parameter of the header that starts at `first` and grows by `step`.
    fn carry(&mut self, param: Val, first: Val, step: Value) {
        let (ty, header, latch) = (self.function.ty(param), self.header(), self.latch());
        self.function.insts[param].op = Op::Param;
        for &block in &self.blocks {
            self.function.blocks[block].insts.retain(|&value| value != param);
        }
        self.function.blocks[header].params.push(param);
        let step = self.function.append(self.preheader, Op::Const(step.cast(ty.scalar).bits()), ty);
        let next = self.function.append(latch, Op::Binary(BinOp::Add, param, step), ty);
        self.edge_from(self.preheader).args.push(first);
        self.edge_from(self.latch()).args.push(next);
    }

    /// If `splat` broadcasts a counter or its low bits, it becomes a parameter, so that its users stay as
    /// they are.
    fn carry_splat(&mut self, splat: Val) -> Option<()> {
        let &Op::Splat(mut counter) = self.function.op(splat) else { return None };
        if let &Op::Cast(wide) = self.function.op(counter) {
            counter = wide;
        }
        let (ty, (mut first, step)) = (self.function.ty(splat), self.induction(counter)?);
        if !ty.scalar.is_integer() || ty.scalar.bits() > step.ty().bits() {
            return None;
        }
        if step.ty() != ty.scalar {
            first = self.function.append(self.preheader, Op::Cast(first), ty.scalar.into());
        }
        let first = self.function.append(self.preheader, Op::Splat(first), ty);
        self.carry(splat, first, step);
        Some(())
    }

    /// The same for the sum of such a parameter and the numbers of the lanes.
    fn carry_lanes(&mut self, sum: Val) -> Option<()> {
        let &Op::Binary(BinOp::Add, counter, offsets) = self.function.op(sum) else { return None };
        let lanes @ Op::ConstLanes(_) = self.function.op(offsets).clone() else { return None };
        let (ty, (first, step)) = (self.function.ty(sum), self.induction(counter)?);
        let offsets = self.function.append(self.preheader, lanes, ty);
        let first =
            self.function.append(self.preheader, Op::Binary(BinOp::Add, first, offsets), ty);
        self.carry(sum, first, step);
        Some(())
    }

    fn carry_pointers(&mut self) {
        let blocks = self.blocks.iter().map(|&block| &self.function.blocks[block]);
        let values = blocks.flat_map(|block| block.params.iter().chain(&block.insts));
        let values: Vec<Val> = values.copied().collect();
        let (mut evolutions, mut pointers) = (Evolutions::default(), FxHashMap::default());
        for &value in &values {
            let evolution = self.evolution(value, &evolutions);
            evolutions.insert(value, evolution);
            let is_vector = self.function.ty(value).is_vector();
            if let Some(&mut Address { base, index: Some(index), offset, .. }) = self.address(value)
                && (is_vector || offset != 0)
                && pointers.len() < MOST_POINTERS
                && !pointers.contains_key(&(base, index))
                && let Some(pointer) = self.pointer(base, index, &evolutions)
            {
                pointers.insert((base, index), pointer);
            }
        }
        for value in values {
            if let Some(address) = self.address(value)
                && let Some(&base) = address.index.and_then(|it| pointers.get(&(address.base, it)))
            {
                (address.base, address.index) = (base, None);
            }
        }
    }

    fn address(&mut self, inst: Val) -> Option<&mut Address> {
        match &mut self.function.insts[inst].op {
            Op::Load { address, .. }
            | Op::Store { address, .. }
            | Op::LoadLow { address, .. }
            | Op::StoreLow { address, .. } => Some(address),
            _ => None,
        }
    }

    /// A new parameter that holds `base + index * scale`, if that moves by a constant.
    fn pointer(&mut self, base: Val, (index, scale): (Val, u8), known: &Evolutions) -> Option<Val> {
        let ((base, base_step), (index, index_step)) = (find(known, base)?, find(known, index)?);
        let step = base_step.wrapping_add(index_step.wrapping_mul(scale.into()));
        let scale = self.function.append(self.preheader, Op::Const(scale.into()), Type::I64);
        let distance =
            self.function.append(self.preheader, Op::Binary(BinOp::Mul, index, scale), Type::I64);
        let first =
            self.function.append(self.preheader, Op::Binary(BinOp::Add, base, distance), Type::I64);
        let pointer = self.function.add(Op::Param, Type::I64);
        self.carry(pointer, first, step.into());
        Some(pointer)
    }

    /// Given those of the values before it. The first value is computed in the preheader.
    fn evolution(&mut self, value: Val, known: &Evolutions) -> Option<Evolution> {
        if self.function.ty(value) != Type::I64 {
            return None;
        }
        let (op, step) = match *self.function.op(value) {
            Op::Param => return self.induction(value).map(|(first, step)| (first, step.as_i64())),
            Op::Const(bits) => (Op::Const(bits), 0),
            Op::Unary(UnOp::Neg, x) => {
                let (first, step) = find(known, x)?;
                (Op::Unary(UnOp::Neg, first), step.wrapping_neg())
            }
            Op::Binary(op, x, y) => {
                let ((x, x_step), (y, y_step)) = (find(known, x)?, find(known, y)?);
                let other = match op {
                    BinOp::Add | BinOp::Sub => y_step.into(),
                    BinOp::Mul | BinOp::Shl => self.function.constant(y).filter(|_| y_step == 0)?,
                    _ => return None,
                };
                (Op::Binary(op, x, y), op.eval(x_step.into(), other)?.as_i64())
            }
            _ => return None,
        };
        Some((self.function.append(self.preheader, op, Type::I64), step))
    }
}

/// What an `i64` is in the first iteration, and what each step adds to it. Like addresses, both wrap.
type Evolution = (Val, i64);
/// For each value that the loop defines.
type Evolutions = FxHashMap<Val, Option<Evolution>>;

fn find(known: &Evolutions, value: Val) -> Option<Evolution> {
    known.get(&value).copied().unwrap_or(Some((value, 0)))
}
