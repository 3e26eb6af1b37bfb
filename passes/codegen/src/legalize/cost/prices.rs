//! What each legal instruction takes from the resources of a core, and how long it takes.

use stripmine_ir::target::{InstructionSet, Processor, Resize};
use stripmine_ir::vector::{Function, Op, Type, Val};
use stripmine_ir::{BinOp, Scalar, UnOp};

use super::Pressure;

#[derive(Clone, Copy)]
enum Unit {
    Scalar,
    Load,
    Store,
    VectorLoad,
    VectorStore,
    /// Any vector pipe. The next three are counted here too.
    Vector,
    Multiplier,
    Adder,
    Shuffler,
    /// The cycles of the units that take one thing at a time, such as the dividers.
    Serial,
}

/// The turns taken on each [`Unit`], and the instructions that pass the front end.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    turns: [f32; Unit::Serial as usize + 1],
    pub instructions: f32,
    pub branches: f32,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Price {
    pub usage: Usage,
    pub latency: f32,
}

impl Usage {
    pub fn add(&mut self, other: &Usage, share: f32) {
        self.turns.iter_mut().zip(other.turns).for_each(|(own, more)| *own += more * share);
        self.instructions += other.instructions * share;
    }

    /// Adds the accesses to what does not fit the registers. A value that the loop does not change
    /// is only loaded, and a scalar constant is part of its instruction.
    pub fn spill(&mut self, pressure: Pressure, registers: u32, vectors: bool) {
        let unchanged = pressure.invariant + if vectors { pressure.constants } else { 0 };
        let loads = (pressure.varying + unchanged).saturating_sub(registers) as f32;
        let stores = pressure.varying.saturating_sub(registers) as f32;
        self.add(&access(vectors, false).usage, 1.5 * loads);
        self.add(&access(vectors, true).usage, 1.5 * stores);
    }

    /// The cycles that the busiest resource needs.
    pub fn cycles(&self, core: &Processor) -> f32 {
        let rates = [
            core.scalar_operations,
            core.loads,
            core.stores,
            core.vector_loads,
            core.vector_stores,
            core.vector_operations,
            core.multiplications,
            core.additions,
            core.shuffles,
            1.0,
        ];
        // A branch fuses with its comparison. A loop takes a cycle even if it does nothing.
        let front_end = (self.instructions / core.instructions).max(self.branches / 2.0).max(1.0);
        self.turns.iter().zip(rates).map(|(turns, rate)| turns / rate).fold(front_end, f32::max)
    }
}

impl Price {
    const FREE: Price = Price {
        usage: Usage { turns: [0.0; Unit::Serial as usize + 1], instructions: 0.0, branches: 0.0 },
        latency: 0.0,
    };

    /// One instruction.
    fn of(unit: Unit, latency: f32) -> Price {
        let mut price = Price { latency, ..Price::FREE }.and(unit, 1.0);
        price.usage.instructions = 1.0;
        match unit {
            Unit::Multiplier | Unit::Adder | Unit::Shuffler => price.and(Unit::Vector, 1.0),
            _ => price,
        }
    }

    /// With more turns on a unit.
    fn and(mut self, unit: Unit, turns: f32) -> Price {
        self.usage.turns[unit as usize] += turns;
        self
    }

    /// A chain of `count` of them.
    fn times(self, count: f32) -> Price {
        let mut all = Price { latency: self.latency * count, ..Price::FREE };
        all.usage.add(&self.usage, count);
        all
    }
}

/// Whether a value lives in a vector register or a scalar one. Masks and flags are not counted.
pub(super) fn register_class(ty: Type) -> Option<bool> {
    (ty.scalar != Scalar::Bool).then_some(ty.is_vector() || ty.scalar.is_float())
}

fn access(vector: bool, stores: bool) -> Price {
    let mut price = match (stores, vector) {
        (false, false) => Price::of(Unit::Load, 4.0),
        (false, true) => Price::of(Unit::Load, 7.0).and(Unit::VectorLoad, 1.0),
        (true, false) => Price::of(Unit::Store, 0.0),
        (true, true) => Price::of(Unit::Store, 0.0).and(Unit::VectorStore, 1.0),
    };
    // About half of all loads become an operand of another instruction.
    price.usage.instructions = if stores { 1.0 } else { 0.5 };
    price
}

pub(super) fn price(
    function: &Function,
    value: Val,
    set: InstructionSet,
    core: &Processor,
) -> Price {
    let (op, ty) = (function.op(value), function.ty(value));
    let in_vector = register_class(ty) == Some(true);
    let (float, lanes) = (ty.scalar.is_float(), ty.lanes as f32);
    let is_loaded = |x: Val| matches!(function.op(x), Op::Load { .. } | Op::LoadLow { .. });
    let simple =
        Price::of(if in_vector || ty.is_vector() { Unit::Vector } else { Unit::Scalar }, 1.0);
    let shuffle = Price::of(Unit::Shuffler, 1.0);
    let across = Price::of(Unit::Shuffler, 3.0).and(Unit::Shuffler, core.turns_across_blocks - 1.0);
    let conversion = Price::of(Unit::Adder, 4.0);
    // Narrow operands do not make the divider any faster, but short floats do.
    let divider = |latency: f32| {
        let bytes = ty.bytes().max(24) as f32 * if ty.scalar == Scalar::F64 { 1.3 } else { 1.0 };
        Price::of(Unit::Vector, latency)
            .and(Unit::Serial, bytes / core.divided_bytes * latency / 12.0)
    };
    match *op {
        Op::Param
        | Op::Const(_)
        | Op::ConstLanes(_)
        | Op::TableAddress(_)
        | Op::SlotAddress(_)
        | Op::FunctionAddress(_) => Price::FREE,
        Op::Bitcast(x) if register_class(function.ty(x)) == Some(in_vector) => Price::FREE,
        Op::Bitcast(_) | Op::MaskToBits(_) | Op::MaskFromBits(_) | Op::Any(_) => {
            Price::of(Unit::Vector, 3.0).and(Unit::Serial, 1.0)
        }
        Op::Call(..) => Price::of(Unit::Scalar, 1.0).times(40.0),

        Op::Unary(UnOp::Sqrt, _) => divider(18.0),
        Op::Unary(UnOp::Floor | UnOp::Ceil | UnOp::Trunc | UnOp::Round, _) => conversion,
        Op::Binary(BinOp::Div, ..) => divider(12.0),
        Op::Divide(..) => Price::of(Unit::Scalar, 14.0).and(Unit::Serial, 7.0),
        Op::Fma(..) if !set.has_fma() => Price::of(Unit::Scalar, 1.0).times(40.0),
        Op::Fma(..) => Price::of(Unit::Multiplier, 4.0),
        Op::Binary(BinOp::Mul | BinOp::MulHi, ..) if !in_vector => {
            Price::of(Unit::Scalar, 3.0).and(Unit::Serial, 1.0)
        }
        Op::Binary(BinOp::Mul, ..) if !float && ty.scalar.bits() == 64 => {
            Price::of(Unit::Multiplier, 3.0).times(4.0)
        }
        Op::Binary(BinOp::Mul | BinOp::MulHi, ..)
        | Op::MulAddPairs(..)
        | Op::MulAddQuads(..)
        | Op::MulLowHalves(..)
        | Op::SumAbsDiff(..) => Price::of(Unit::Multiplier, 3.0),
        Op::Binary(BinOp::Add | BinOp::Sub, ..) if float => Price::of(Unit::Adder, 3.0),
        Op::Binary(BinOp::Min | BinOp::Max, ..) if float => Price::of(Unit::Multiplier, 2.0),
        Op::Binary(BinOp::Min | BinOp::Max, ..) if !in_vector => simple.times(2.0),
        Op::Binary(op, ..) if op.is_shift() && in_vector => shuffle,
        Op::Compare(_, x, _) if function.ty(x).scalar.is_float() => {
            Price::of(Unit::Multiplier, 2.0)
        }
        Op::Select(..) if float && !ty.is_vector() => simple.times(2.0),
        Op::Select(..) if set.has_mask_registers() && in_vector => simple.times(0.5),
        Op::Select(..) if in_vector => Price::of(Unit::Multiplier, 1.0),

        Op::Cast(x) | Op::Truncate(x) => match function.ty(x) {
            from if (from.scalar.is_float() || float)
                && from.scalar.bits() == ty.scalar.bits()
                && ty.is_vector() =>
            {
                conversion
            }
            from if from.scalar.is_float() || float => conversion.times(2.0),
            from if !ty.is_vector()
                && (from.bits() >= ty.bits() || is_loaded(x))
                && from.scalar != Scalar::Bool =>
            {
                Price::FREE
            }
            _ if !ty.is_vector() => simple,
            _ if ty.bytes() > 16 && !is_loaded(x) => across,
            _ => shuffle,
        },
        Op::Splat(x) if is_loaded(x) => Price::FREE,
        Op::Insert(_, _, x) if is_loaded(x) => shuffle,
        Op::Splat(_) | Op::Insert(..) | Op::Extract(..) if float => shuffle,
        Op::Splat(_) | Op::Insert(..) | Op::Extract(..) => {
            Price::of(Unit::Shuffler, 4.0).and(Unit::Serial, 1.75)
        }
        Op::Pack(..) | Op::LookupBytes { .. } => shuffle,
        Op::Lookup { .. } => across,
        Op::Compress { .. } | Op::Expand { .. } => across.times(2.0),
        Op::Shuffle(ref sources, ref pattern) => {
            let from = function.ty(sources[0]);
            match Resize::of(sources.len(), from.lanes, pattern) {
                Some(Resize::Grow | Resize::Piece(0)) => Price::FREE,
                Some(Resize::Join) if is_loaded(sources[1]) => simple,
                Some(_) => across,
                None => match Movement::of(ty, sources.len(), pattern) {
                    Movement::Blend => simple,
                    Movement::Bytes if set == InstructionSet::Sse2 => shuffle.times(2.0 * lanes),
                    Movement::Bytes if sources.len() == 2 && set != InstructionSet::Neon => {
                        shuffle.times(2.5)
                    }
                    Movement::InBlocks | Movement::Bytes => shuffle,
                    Movement::Blocks => across,
                    Movement::Any if set.has_mask_registers() && set.has_lookup(ty) => across,
                    Movement::Any => across.times(
                        sources.len() as f32 * if ty.scalar.bits() < 32 { 1.5 } else { 1.0 },
                    ),
                },
            }
        }

        Op::Load { .. } | Op::LoadLow { .. } => access(in_vector, false),
        Op::Store { mask: Some(_), .. } => {
            access(true, true).and(Unit::Serial, lanes * core.masked_store_lane)
        }
        Op::Store { .. } | Op::StoreLow { .. } => access(in_vector, true),
        Op::Gather { .. } => Price { latency: 22.0, ..access(true, false).times(lanes) }
            .and(Unit::Serial, lanes * core.gathered_lane),
        Op::Scatter { .. } => access(true, true).times(lanes).and(Unit::Serial, lanes),
        _ => simple,
    }
}

/// How far a shuffle moves its lanes, from the cheapest to the dearest.
enum Movement {
    Blend,
    /// What has an instruction of its own: zips, rotations, and any order of 32-bit lanes.
    InBlocks,
    /// Any other order of narrow lanes within blocks.
    Bytes,
    /// Whole blocks.
    Blocks,
    Any,
}

impl Movement {
    fn of(ty: Type, sources: usize, pattern: &[u32]) -> Movement {
        let block = 16 / ty.scalar.bytes();
        let moves =
            || (0u32..).zip(pattern.iter().copied()).filter(|&(_, from)| from != Op::ANY_LANE);
        let all =
            |holds: &dyn Fn(u32, u32) -> bool| moves().all(|(to, from)| holds(to, from % ty.lanes));
        let (first_to, first_from) = moves().next().unwrap_or_default();
        let is_zip = |start: u32| all(&|to, from| from % block == start + to % block / 2);
        let is_rotation =
            || all(&|to, from| (from + first_to) % block == (to + first_from) % block);
        if all(&|to, from| to == from) {
            Movement::Blend
        } else if !all(&|to, from| to / block == from / block) {
            if all(&|to, from| to % block == from % block) {
                Movement::Blocks
            } else {
                Movement::Any
            }
        } else if block <= 4 || is_rotation() || sources == 2 && (is_zip(0) || is_zip(block / 2)) {
            Movement::InBlocks
        } else {
            Movement::Bytes
        }
    }
}
