//! Which row of a core's table each legal instruction is priced by.

use stripmine_ir::target::{InstructionSet, Resize};
use stripmine_ir::vector::{Function, Op, Type, Val};
use stripmine_ir::{BinOp, Scalar, UnOp};

use super::cores::Table;
use super::usage::{Price, Unit};

const SCALAR: Price = Price::of(Unit::Scalar, 1.0);
const CALL: Price = SCALAR.times(40.0);

/// Whether a value lives in a vector register or a scalar one. Masks and flags are not counted.
pub(super) fn register_class(ty: Type) -> Option<bool> {
    (ty.scalar != Scalar::Bool).then_some(ty.is_vector() || ty.scalar.is_float())
}

pub(super) fn access(core: &Table, vector: bool, stores: bool) -> Price {
    match (stores, vector) {
        (false, false) => core.load,
        (false, true) => core.vector_load,
        (true, false) => core.store,
        (true, true) => core.vector_store,
    }
}

pub(super) fn price(function: &Function, value: Val, set: InstructionSet, core: &Table) -> Price {
    let (price, ty) = (row(function, value, set, core), function.ty(value));
    let writes_mask = ty.is_vector() && ty.scalar == Scalar::Bool && price.usage.instructions > 0.0;
    price.and(Unit::Special, if writes_mask { core.mask_written } else { 0.0 })
}

fn row(function: &Function, value: Val, set: InstructionSet, core: &Table) -> Price {
    let (op, ty) = (function.op(value), function.ty(value));
    let in_vector = register_class(ty) == Some(true);
    let (float, lanes) = (ty.scalar.is_float(), ty.lanes as f32);
    let is_loaded = |x: Val| matches!(function.op(x), Op::Load { .. } | Op::LoadLow { .. });
    let simple = if in_vector || ty.is_vector() { core.simple } else { SCALAR };
    let (shuffle, across) = (core.shuffle, core.shuffle_across);
    // Narrow operands do not make the divider any faster, but short floats do.
    let divider = |latency: f32| {
        let bytes = (ty.bytes() as f32).max(core.least_divided_bytes);
        let cycles = bytes * if ty.scalar == Scalar::F64 { 1.3 } else { 1.0 } / core.divided_bytes;
        Price::of(Unit::Vector, latency).and(Unit::Serial, cycles * latency / core.divide_latency)
    };
    match *op {
        Op::Param
        | Op::Const(_)
        | Op::ConstLanes(_)
        | Op::TableAddress(_)
        | Op::SlotAddress(_)
        | Op::FunctionAddress(_) => Price::FREE,
        Op::Bitcast(x) if register_class(function.ty(x)) == Some(in_vector) => Price::FREE,
        Op::Bitcast(_) | Op::MaskToBits(_) | Op::MaskFromBits(_) | Op::Any(_) => core.move_mask,
        Op::Call(..) => CALL,

        Op::Unary(UnOp::Sqrt, _) => divider(core.sqrt_latency),
        Op::Unary(UnOp::Floor | UnOp::Ceil | UnOp::Trunc | UnOp::Round, _) => core.convert,
        Op::Unary(UnOp::Popcount, _) if !in_vector => core.scalar_popcount,
        Op::Binary(BinOp::Div, ..) => divider(core.divide_latency),
        Op::Divide(..) => core.scalar_divide,
        Op::Fma(..) if !set.has_fma() => CALL,
        Op::Fma(..) => core.fma,
        Op::Binary(BinOp::Mul | BinOp::MulHi, ..) if !in_vector => core.scalar_multiply,
        Op::Binary(BinOp::Mul, ..) if float => core.float_multiply,
        Op::Binary(BinOp::Mul, ..) if ty.scalar.bits() == 64 => core.long_multiply,
        // Two instructions beside the multiplication sort the lanes.
        Op::MulAddPairs(..) | Op::MulLowHalves(..) if set.is_neon() => {
            core.multiply.and(Unit::Vector, 2.0).instructions(3.0)
        }
        Op::Binary(BinOp::Mul | BinOp::MulHi, ..)
        | Op::MulAddPairs(..)
        | Op::MulAddQuads(..)
        | Op::MulLowHalves(..)
        | Op::SumAbsDiff(..) => core.multiply,
        Op::Binary(BinOp::Add | BinOp::Sub, ..) if float => core.float_add,
        Op::Binary(BinOp::Min | BinOp::Max, ..) if float => core.float_extreme,
        Op::Binary(BinOp::Min | BinOp::Max, ..) if !in_vector => simple.times(2.0),
        Op::Binary(op, ..) if op.is_shift() && in_vector => core.shift,
        Op::Compare(_, x, _) if function.ty(x).scalar.is_float() => core.float_compare,
        Op::Select(..) if float && !ty.is_vector() => simple.times(2.0),
        Op::Select(..) if in_vector => core.select,

        Op::Cast(x) | Op::Truncate(x) => match function.ty(x) {
            from if (from.scalar.is_float() || float)
                && from.scalar.bits() == ty.scalar.bits()
                && ty.is_vector() =>
            {
                core.convert
            }
            from if from.scalar.is_float() || float => core.convert.times(2.0),
            from if from.scalar == Scalar::Bool && !ty.is_vector() => simple,
            from if !ty.is_vector() && from.bits() >= ty.bits() => Price::FREE,
            // The load extends it, and so cannot become the operand of another instruction.
            _ if !ty.is_vector() && is_loaded(x) => {
                Price::FREE.instructions(1.0 - core.load.usage.instructions)
            }
            _ if !ty.is_vector() => simple,
            _ if ty.bytes() > 16 && !is_loaded(x) => across,
            _ => shuffle,
        },
        Op::Splat(x) if is_loaded(x) => Price::FREE,
        Op::Insert(_, _, x) if is_loaded(x) => shuffle,
        Op::Splat(_) | Op::Insert(..) | Op::Extract(..) if float => shuffle,
        Op::Splat(_) | Op::Insert(..) | Op::Extract(..) => core.move_lane,
        Op::Pack(..) | Op::LookupBytes { .. } => shuffle,
        Op::Lookup { .. } | Op::LookupPair { .. } => across,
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
                    Movement::Bytes if sources.len() == 2 => core.shuffle_byte_pair,
                    Movement::InBlocks | Movement::Bytes => shuffle,
                    Movement::Blocks => across,
                    Movement::Any if set.has_mask_registers() && set.has_lookup(ty) => across,
                    Movement::Any => across.times(
                        sources.len() as f32 * if ty.scalar.bits() < 32 { 1.5 } else { 1.0 },
                    ),
                },
            }
        }

        Op::Load { .. } | Op::LoadLow { .. } => access(core, in_vector, false),
        Op::Store { mask: Some(_), .. } => {
            core.vector_store.and(Unit::Serial, lanes * core.masked_store_lane)
        }
        Op::Store { value, .. } if float && matches!(function.op(value), Op::Extract(..)) => {
            core.vector_store.and(Unit::Serial, core.stored_lane)
        }
        Op::Store { .. } | Op::StoreLow { .. } => access(core, in_vector, true),
        Op::Gather { .. } => core
            .vector_load
            .times(lanes)
            .latency(22.0)
            .and(Unit::Serial, lanes * core.gathered_lane),
        Op::Scatter { .. } => {
            core.vector_store.times(lanes).and(Unit::Serial, lanes * core.scattered_lane)
        }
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
