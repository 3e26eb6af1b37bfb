//! Checks the invariants of the vector IR:
//!
//! - every block in the order has a terminator, and an earlier block that leads to it;
//! - a backward edge goes to a block that dominates it, and only that block starts a deeper loop;
//! - every value is defined once, at a place that dominates its uses;
//! - edges pass values of the types of their targets' parameters, and so do calls;
//! - lanes come in powers of two, and every operation has operands of the types that it describes;
//! - the abstract form has no operation of the legal form alone, and the legal form has only what
//!   [`InstructionSet::has`] accepts.

use super::{
    Address, BlockId, Callee, Dominators, Function, Module, Op, Terminator, Type, Val, print,
};
use crate::Scalar::{self, Bool, I16, I32, I64, U8, U16, U64};
use crate::target::{InstructionSet, Target};
use crate::{Arena, BinOp, Id};

/// Checks the legal form for `target` if there is one, and else the abstract form.
pub fn verify(module: &Module, target: Option<&Target>) -> Result<(), String> {
    module.functions.values().try_for_each(|function| {
        let set = target.map(|target| target.instruction_set(function.backend));
        let verifier = Verifier { module, function, set };
        verifier.check().map_err(|problem| format!("in `{}`: {problem}", function.name))
    })
}

struct Verifier<'a> {
    module: &'a Module,
    function: &'a Function,
    set: Option<InstructionSet>,
}

fn require(holds: bool, problem: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(problem()) }
}

impl Verifier<'_> {
    fn check(&self) -> Result<(), String> {
        let function = self.function;
        let tree = Dominators::new(function);
        let mut homes: Arena<Val, Option<usize>> = function.insts.side_table(None);
        for (position, &id) in function.order.iter().enumerate() {
            let block = &function.blocks[id];
            require(position == 0 || tree.parents[position].is_some(), || {
                format!("no earlier block leads to {id}")
            })?;
            let reaches = |homes: &Arena<Val, Option<usize>>, value: Val| {
                homes[value].is_some_and(|home| tree.dominates(home, position))
            };
            for (index, &value) in block.params.iter().chain(&block.insts).enumerate() {
                let mut defined = true;
                function.op(value).for_each_operand(|operand| defined &= reaches(&homes, operand));
                let problem = match homes[value].replace(position) {
                    Some(_) => Some("is defined twice"),
                    None if !defined => Some("has an operand that does not dominate it"),
                    None if (index < block.params.len()) != (*function.op(value) == Op::Param) => {
                        Some("is out of place")
                    }
                    None => self.problem(function.op(value), function.ty(value)),
                };
                if let Some(problem) = problem {
                    return Err(format!("`{}` {problem}", print::instruction(function, value)));
                }
            }
            let end = &block.terminator;
            let mut operands =
                end.edges().iter().flat_map(|edge| edge.args.clone()).chain(end.operand());
            require(operands.all(|value| reaches(&homes, value)), || {
                format!("`{end}` has an operand that does not dominate it")
            })?;
            require(self.is_well_typed(end), || format!("`{end}` in {id} has the wrong types"))?;
            for edge in end.edges() {
                let (from, to) = (block.depth, function.blocks[edge.target].depth);
                let nests =
                    tree.positions[edge.target].is_some_and(|target| match target > position {
                        true => to <= from + 1,
                        false => tree.dominates(target, position) && (1..=from).contains(&to),
                    });
                require(nests, || {
                    format!("`{end}` in {id} does not follow the nesting of the loops")
                })?;
            }
        }
        Ok(())
    }

    fn types<'a>(&'a self, values: &'a [Val]) -> impl Iterator<Item = Type> {
        values.iter().map(|&value| self.function.ty(value))
    }

    fn is_well_typed(&self, end: &Terminator) -> bool {
        let operand = match *end {
            Terminator::Open => false,
            Terminator::Jump(_) => true,
            Terminator::Branch(condition, _) => self.function.ty(condition) == Type::BOOL,
            Terminator::Return(status) => self.function.ty(status) == Function::RESULT.into(),
        };
        let params = |block: BlockId| self.types(&self.function.blocks[block].params);
        operand && end.edges().iter().all(|edge| self.types(&edge.args).eq(params(edge.target)))
    }

    fn problem(&self, op: &Op, ty: Type) -> Option<&'static str> {
        let typed = ty.lanes.is_power_of_two() && self.fits_operands(op, ty);
        match self.set {
            _ if !typed => Some("has the wrong types"),
            Some(set) if !set.has(self.function, op, ty) => Some("is not legal"),
            None if op.is_legal_only() => Some("belongs to the legal form"),
            _ => None,
        }
    }

    fn is_mask_for(&self, mask: Type, ty: Type) -> bool {
        mask == self.set.map_or(ty.with_scalar(Bool), |set| set.mask_type(ty))
    }

    fn fits_operands(&self, op: &Op, ty: Type) -> bool {
        let of = |value: Val| self.function.ty(value);
        let same = |values: &[Val]| values.iter().all(|&value| of(value) == ty);
        let (lane, is_legal) = (ty.scalar, self.set.is_some());
        let is_mask = |value: Val| self.is_mask_for(of(value), of(value));
        let governs = |mask: Option<Val>| mask.is_none_or(|mask| self.is_mask_for(of(mask), ty));
        let is_place = |address: Address| {
            let index = |(index, scale): (Val, u8)| of(index) == Type::I64 && is_scale(scale);
            let parts = of(address.base) == Type::I64 && address.index.is_none_or(index);
            parts && address.align.is_power_of_two() && lane != Bool
        };
        let are_places = |base: Val, indices: Val, scale: u8| {
            let indices = [I32, I64].map(|index| ty.with_scalar(index)).contains(&of(indices));
            is_place(Address::new(base)) && indices && is_scale(scale)
        };
        let is_low = |bytes: u8| [2, 4, 8].contains(&bytes);
        let pairs_up = |a: Val, b: Val, from: Scalar| {
            of(a) == of(b) && of(a).scalar == from && of(a).bytes() == ty.bytes()
        };
        match *op {
            Op::Param => true,
            Op::Const(bits) => bits & !lane.mask() == 0,
            Op::ConstLanes(ref lanes) => {
                lanes.len() == ty.lanes as usize
                    && lanes.iter().all(|bits| bits & !lane.mask() == 0)
            }
            Op::TableAddress(table) => ty == Type::I64 && table.index() < self.module.tables.len(),
            Op::FunctionAddress(id) => ty == Type::I64 && id.index() < self.module.functions.len(),
            Op::SlotAddress(slot) => ty == Type::I64 && slot.index() < self.function.slots.len(),

            Op::Unary(op, a) => op.accepts(lane) && same(&[a]),
            Op::Binary(op, a, b) => {
                op.accepts(lane)
                    && same(&[a])
                    && (same(&[b]) || op.is_shift() && of(b) == lane.into())
            }
            Op::Compare(_, a, b) => of(a) == of(b) && self.is_mask_for(ty, of(a)),
            Op::Fma(a, b, c) => lane.is_float() && same(&[a, b, c]),
            Op::Select(mask, a, b) => governs(Some(mask)) && same(&[a, b]),
            Op::Cast(a) | Op::Truncate(a) => {
                let lanes =
                    of(a).lanes == ty.lanes || is_legal && of(a).is_vector() && ty.is_vector();
                lanes && lane != Bool
            }
            Op::Bitcast(a) => {
                let numbers = of(a).scalar != Bool && lane != Bool;
                numbers && of(a).bytes() == ty.bytes() && of(a).is_vector() == ty.is_vector()
            }
            Op::Saturating(op, a, b) => {
                matches!(op, BinOp::Add | BinOp::Sub)
                    && lane.is_integer()
                    && lane.bits() <= 16
                    && same(&[a, b])
            }
            Op::SaturatingCast(a) => {
                let narrows = of(a).lanes == ty.lanes && of(a).bits() > ty.bits();
                narrows && of(a).scalar.is_integer() && lane.is_integer()
            }
            Op::Average(a, b) => matches!(lane, U8 | U16) && same(&[a, b]),
            Op::MulAddPairs(a, b) => lane == I32 && pairs_up(a, b, I16),
            Op::MulAddQuads(a, b) => {
                lane == I32
                    && (pairs_up(a, a, U8) || pairs_up(a, a, Scalar::I8))
                    && pairs_up(b, b, Scalar::I8)
            }
            Op::SumAbsDiff(a, b) => lane == U64 && ty.is_vector() && pairs_up(a, b, U8),

            Op::Splat(a) => of(a) == lane.into(),
            Op::Extract(a, index) => ty == of(a).scalar.into() && index < of(a).lanes,
            Op::Insert(a, index, b) => {
                ty.is_vector() && same(&[a]) && of(b) == lane.into() && index < ty.lanes
            }
            Op::Shuffle(ref sources, ref pattern) => sources.first().is_some_and(|&first| {
                let total = of(first).lanes * sources.len() as u32;
                self.types(sources).all(|source| source == ty.with_lanes(of(first).lanes))
                    && pattern.len() == ty.lanes as usize
                    && pattern.iter().all(|&index| index < total || index == Op::ANY_LANE)
            }),
            Op::Lookup { table, indices } => {
                let vectors = ty.is_vector() && of(table).is_vector() && lane != Bool;
                vectors
                    && of(table).scalar == lane
                    && of(indices) == ty.with_scalar(lane.unsigned())
            }
            Op::Compress { value, mask } | Op::Expand { value, mask } => {
                ty.is_vector() && same(&[value]) && governs(Some(mask))
            }
            Op::Reduce(op, a) => {
                ty == of(a).scalar.into() && op.accepts(lane) && op.identity(lane).is_some()
            }
            Op::MaskToBits(mask) => ty == U64.into() && is_mask(mask) && of(mask).lanes <= 64,
            Op::MaskFromBits(bits) => of(bits) == U64.into() && lane == Bool && ty.lanes <= 64,

            Op::Load { address, mask } => is_place(address) && governs(mask),
            Op::Store { address, value, mask } => {
                is_place(address) && same(&[value]) && governs(mask)
            }
            Op::Gather { base, indices, scale, mask } => {
                are_places(base, indices, scale) && governs(mask)
            }
            Op::Scatter { base, indices, scale, value, mask } => {
                are_places(base, indices, scale) && same(&[value]) && governs(mask)
            }
            Op::Call(callee, ref args) => self.fits_callee(callee, args, ty),

            Op::AndNot(a, b) => !lane.is_float() && same(&[a, b]),
            Op::Divide(op, a, b) => {
                matches!(op, BinOp::Div | BinOp::Rem) && lane.is_integer() && same(&[a, b])
            }
            Op::AddPairs(a) => {
                matches!(lane, Scalar::U16 | Scalar::U32)
                    && pairs_up(a, a, Scalar::integer(lane.bits() / 2, false))
            }
            Op::MulLowHalves(a, b) => matches!(lane, I64 | U64) && same(&[a, b]),
            Op::Pack(a, b) => {
                lane.is_integer()
                    && lane.bits() <= 16
                    && pairs_up(a, b, Scalar::integer(2 * lane.bits(), true))
            }
            Op::LookupPair { tables, indices } => {
                same(&tables) && of(indices) == ty.with_scalar(lane.unsigned())
            }
            Op::LookupBytes { table, indices } => lane == U8 && same(&[table, indices]),
            Op::Any(mask) => ty == Type::BOOL && of(mask).is_vector() && is_mask(mask),
            Op::LoadLow { address, bytes } => is_place(address) && is_low(bytes),
            Op::Fence => true,
            Op::StoreLow { address, value, bytes } => {
                is_place(address) && same(&[value]) && is_low(bytes)
            }
        }
    }

    fn fits_callee(&self, callee: Callee, args: &[Val], ty: Type) -> bool {
        let takes = |count: usize| self.types(args).eq(vec![Type::I64; count]);
        match callee {
            Callee::Calloc => takes(2) && ty == Type::I64,
            Callee::Malloc => takes(1) && ty == Type::I64,
            Callee::Free => takes(1) && ty == Function::RESULT.into(),
            Callee::Parallel => takes(5) && ty == Function::RESULT.into(),
            Callee::Host => takes(4) && ty == Type::I64,
            Callee::Function(id) => {
                self.module.functions.values().nth(id.index()).is_some_and(|callee| {
                    let params = callee.params().iter().map(|&param| callee.ty(param));
                    self.types(args).eq(params) && ty == Function::RESULT.into()
                })
            }
        }
    }
}

fn is_scale(scale: u8) -> bool {
    [1, 2, 4, 8].contains(&scale)
}
