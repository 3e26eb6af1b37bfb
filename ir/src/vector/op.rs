//! The operations.

use std::sync::Arc;

use super::{FuncId, SlotId, TableId, Val};
use crate::{BinOp, CmpOp, UnOp};

/// An operation works lane by lane unless it says otherwise, and only memory accesses can trap.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A parameter of the block that lists it.
    Param,
    /// These bits in every lane.
    Const(u64),
    /// The bits of each lane.
    ConstLanes(Arc<[u64]>),
    TableAddress(TableId),
    SlotAddress(SlotId),
    /// Only for [`Callee::Parallel`].
    FunctionAddress(FuncId),

    Unary(UnOp, Val),
    /// An integer division by zero gives an unspecified value, so it may run before its check. The
    /// count of a vector shift may be a scalar of the lanes' type, which then applies to them all.
    Binary(BinOp, Val, Val),
    /// Gives a mask: `bool`s or, in the legal form for a target without mask registers, signed
    /// integers as wide as the operands that are 0 or -1.
    Compare(CmpOp, Val, Val),
    Fma(Val, Val, Val),
    /// A mask with as many lanes as the result, the value where it is set, and the value elsewhere.
    Select(Val, Val, Val),
    /// `as`, to the type of the result. In the legal form the operand and the result may differ in
    /// their number of lanes: the low ones are converted, and any others are unspecified.
    Cast(Val),
    /// The same bytes as another type of the same size, vector for vector or scalar for scalar.
    Bitcast(Val),

    /// `Add` or `Sub` of 8- or 16-bit lanes, clamped to their range.
    Saturating(BinOp, Val, Val),
    /// Integers clamped to the range of the narrower result.
    SaturatingCast(Val),
    /// `(a + b + 1) >> 1` of `u8` or `u16` lanes, without overflow.
    Average(Val, Val),
    /// Multiplies `i16` lanes and adds each pair of neighbours, giving half as many `i32` lanes.
    MulAddPairs(Val, Val),
    /// Multiplies `u8` lanes by `i8` lanes and adds each four neighbours, giving `i32` lanes. Even
    /// the abstract form is only for targets with dot products, and takes whole registers. For NEON
    /// the first lanes may be `i8` too.
    MulAddQuads(Val, Val),
    /// Adds the absolute differences of each eight `u8` lanes into one `u64` lane. It has at least
    /// two of those.
    SumAbsDiff(Val, Val),

    Splat(Val),
    Extract(Val, u32),
    /// A vector, the lane to replace, and the scalar to put there.
    Insert(Val, u32, Val),
    /// Lane `k` of the result is lane `pattern[k]` of the sources laid end to end. They have one
    /// type, and the result may have any number of lanes. [`Op::ANY_LANE`] leaves one unspecified.
    Shuffle(Arc<[Val]>, Arc<[u32]>),
    /// Lane `k` is lane `indices[k]` of the table, and unspecified if there is none. The indices are
    /// unsigned integers as wide as the lanes of the table.
    Lookup {
        table: Val,
        indices: Val,
    },
    /// The lanes where the mask is set, moved to the front. The others are unspecified.
    Compress {
        value: Val,
        mask: Val,
    },
    /// The front lanes, moved to where the mask is set. The others are unspecified.
    Expand {
        value: Val,
        mask: Val,
    },
    /// Combines the lanes into a scalar, in an order that depends on nothing but the type and the
    /// target. On a mask, `Or` is "any" and `And` is "all".
    Reduce(BinOp, Val),
    /// A `u64` with bit `k` set where lane `k` of the mask is. There are at most 64 lanes.
    MaskToBits(Val),
    /// The mask that has lane `k` set where bit `k` of a `u64` is.
    MaskFromBits(Val),

    /// Consecutive lanes. Those where the mask is clear touch no memory and are zero. Memory holds
    /// no `bool`s: lowering loads and stores them as `u8`s.
    Load {
        address: Address,
        mask: Option<Val>,
    },
    /// Lanes where the mask is clear touch no memory.
    Store {
        address: Address,
        value: Val,
        mask: Option<Val>,
    },
    /// Lane `k` comes from `base + indices[k] * scale`; masked lanes are as for `Load`. The indices
    /// are `i32` or `i64`, and the scale is 1, 2, 4 or 8.
    Gather {
        base: Val,
        indices: Val,
        scale: u8,
        mask: Option<Val>,
    },
    /// Stores the lanes in order, so that the last one to an address wins.
    Scatter {
        base: Val,
        indices: Val,
        scale: u8,
        value: Val,
        mask: Option<Val>,
    },
    /// Orders the streaming stores before it with all later stores, as other threads see them.
    Fence,
    /// Takes and gives scalars.
    Call(Callee, Arc<[Val]>),

    // The rest exist only in the legal form.
    /// `a & !b`, of integer vectors or of masks.
    AndNot(Val, Val),
    /// `Div` or `Rem` of scalar integers as the machine does it. It would trap on a zero divisor and
    /// on `MIN / -1`, so the operands are computed in a way that rules out both on every path.
    Divide(BinOp, Val, Val),
    /// Floats to integers as x86 does it: towards zero, and NaN or a value out of range gives `MIN`
    /// if the result is signed and `MAX` if not. The lanes correspond as for a legal `Cast`.
    Truncate(Val),
    /// Adds each two neighbouring `u8` or `u16` lanes into one that is twice as wide.
    AddPairs(Val),
    /// The full product of the low halves of 64-bit lanes, which are signed if the lanes are.
    MulLowHalves(Val, Val),
    /// Clamps signed lanes to the range of the result's, which are half as wide. Each 128-bit block
    /// of the result has the lanes of that block of the first operand, then those of the second.
    Pack(Val, Val),
    /// A `Lookup` in two registers that are laid end to end.
    LookupPair {
        tables: [Val; 2],
        indices: Val,
    },
    /// A `Lookup` of `u8`s within each 128-bit block. An index of 128 or more gives zero. One from
    /// 16 to 127 is taken modulo 16 by the wide back end, and gives anything with Cranelift.
    LookupBytes {
        table: Val,
        indices: Val,
    },
    /// Whether any lane of an integer mask is set, as a scalar `bool`.
    Any(Val),
    /// Reads 2, 4 or 8 bytes into the start of a 128-bit vector, and clears the rest.
    LoadLow {
        address: Address,
        bytes: u8,
    },
    /// Writes the first 2, 4 or 8 bytes of a 128-bit vector.
    StoreLow {
        address: Address,
        value: Val,
        bytes: u8,
    },
}

/// `base + index * scale + offset`, wrapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub base: Val,
    /// An `i64`, and a scale of 1, 2, 4 or 8.
    pub index: Option<(Val, u8)>,
    pub offset: i32,
    /// A power of two that is proven to divide the address.
    pub align: u32,
    /// A hint that a store here should bypass the caches. An [`Op::Fence`] must follow such stores.
    pub streams: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Callee {
    Function(FuncId),
    /// `calloc(i64, i64) -> i64`
    Calloc,
    /// `malloc(i64) -> i64`
    Malloc,
    /// `free(i64)`
    Free,
    /// `parallel(piece, closure, count, threads, fault) -> i32`, all `i64`s. Calls the function at
    /// `piece` as `piece(closure, number, fault)` for each number below `count`, in any order or at
    /// once. If any gives a status other than 0, it gives one such, with the 16 bytes which that
    /// call left at its own `fault`. Other calls may then be left out.
    Parallel,
    /// `host(function, a, b, c) -> i64`, all `i64`s. Calls the C function at `function` with the rest.
    Host,
}

impl Address {
    pub fn new(base: Val) -> Address {
        Address { base, index: None, offset: 0, align: 1, streams: false }
    }

    /// The address `bytes` further on.
    pub fn advanced(self, bytes: i32) -> Address {
        let align = self.align.min(1 << bytes.trailing_zeros().min(31));
        Address { offset: self.offset + bytes, align, ..self }
    }

    /// The bytes from here to `other`, if only their offsets differ.
    pub fn distance_to(self, other: Address) -> Option<i64> {
        let is_comparable = self.base == other.base && self.index == other.index;
        is_comparable.then(|| i64::from(other.offset) - i64::from(self.offset))
    }

    fn for_each_operand_mut(&mut self, visit: &mut impl FnMut(&mut Val)) {
        visit(&mut self.base);
        self.index.iter_mut().for_each(|(index, _)| visit(index));
    }
}

impl Op {
    /// In the pattern of a shuffle, a lane that nothing reads.
    pub const ANY_LANE: u32 = u32::MAX / 2;

    /// Whether the result depends on the operands alone, so that it can be shared and moved.
    pub fn is_pure(&self) -> bool {
        !self.has_effect()
            && !matches!(self, Op::Param | Op::Load { .. } | Op::LoadLow { .. } | Op::Gather { .. })
    }

    /// Whether it must run even if nothing uses its result.
    pub fn has_effect(&self) -> bool {
        matches!(self, Op::Store { .. } | Op::StoreLow { .. } | Op::Scatter { .. })
            || matches!(self, Op::Fence | Op::Call(..))
    }

    /// Whether only the legal form has it.
    pub fn is_legal_only(&self) -> bool {
        use Op::*;
        matches!(self, AndNot(..) | Divide(..) | Truncate(_) | MulLowHalves(..) | Pack(..) | Any(_))
            || matches!(self, LookupPair { .. } | LookupBytes { .. })
            || matches!(self, AddPairs(_) | LoadLow { .. } | StoreLow { .. })
    }

    pub fn for_each_operand(&self, mut visit: impl FnMut(Val)) {
        match self {
            Op::Shuffle(operands, _) | Op::Call(_, operands) => {
                operands.iter().copied().for_each(visit)
            }
            _ => self.clone().for_each_operand_mut(|operand| visit(*operand)),
        }
    }

    pub fn for_each_operand_mut(&mut self, mut visit: impl FnMut(&mut Val)) {
        match self {
            Op::Param
            | Op::Fence
            | Op::Const(_)
            | Op::ConstLanes(_)
            | Op::TableAddress(_)
            | Op::SlotAddress(_)
            | Op::FunctionAddress(_) => {}
            Op::Unary(_, a)
            | Op::Cast(a)
            | Op::Bitcast(a)
            | Op::SaturatingCast(a)
            | Op::Splat(a)
            | Op::Extract(a, _)
            | Op::Reduce(_, a)
            | Op::Truncate(a)
            | Op::AddPairs(a)
            | Op::Any(a)
            | Op::MaskToBits(a)
            | Op::MaskFromBits(a) => visit(a),
            Op::Binary(_, a, b)
            | Op::Compare(_, a, b)
            | Op::Saturating(_, a, b)
            | Op::Average(a, b)
            | Op::MulAddPairs(a, b)
            | Op::MulAddQuads(a, b)
            | Op::SumAbsDiff(a, b)
            | Op::AndNot(a, b)
            | Op::Divide(_, a, b)
            | Op::MulLowHalves(a, b)
            | Op::Pack(a, b)
            | Op::LookupBytes { table: a, indices: b }
            | Op::Insert(a, _, b)
            | Op::Lookup { table: a, indices: b }
            | Op::Compress { value: a, mask: b }
            | Op::Expand { value: a, mask: b } => [a, b].into_iter().for_each(visit),
            Op::Fma(a, b, c)
            | Op::Select(a, b, c)
            | Op::LookupPair { tables: [a, b], indices: c } => {
                [a, b, c].into_iter().for_each(visit)
            }
            Op::Shuffle(operands, _) | Op::Call(_, operands) => {
                Arc::make_mut(operands).iter_mut().for_each(visit)
            }
            Op::Load { address, mask } => {
                address.for_each_operand_mut(&mut visit);
                mask.iter_mut().for_each(visit);
            }
            Op::Store { address, value, mask } => {
                address.for_each_operand_mut(&mut visit);
                [value].into_iter().chain(mask).for_each(visit);
            }
            Op::LoadLow { address, .. } => address.for_each_operand_mut(&mut visit),
            Op::StoreLow { address, value, .. } => {
                address.for_each_operand_mut(&mut visit);
                visit(value);
            }
            Op::Gather { base, indices, mask, .. } => {
                [base, indices].into_iter().chain(mask).for_each(visit)
            }
            Op::Scatter { base, indices, value, mask, .. } => {
                [base, indices, value].into_iter().chain(mask).for_each(visit)
            }
        }
    }
}
