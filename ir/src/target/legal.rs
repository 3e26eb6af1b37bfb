//! The legal form: which operation exists at which type, for each instruction set.
//!
//! A back end must handle all that [`InstructionSet::has`] accepts, and nothing else.
//!
//! - A vector fills a register of 128, 256 or 512 bits. A `Bitcast` of one costs nothing.
//! - With mask registers a mask is 2 to 64 `bool`s, at every vector width. The bits of the register
//!   past the lanes are unspecified, and `MaskToBits` clears them. Without mask registers there are
//!   no vectors of `bool`, and a mask is signed integers, 0 or -1, as wide as the lanes it governs.
//! - The bits of a register above a scalar are unspecified. Narrowing an integer costs nothing, and
//!   widening one always extends it. A scalar `bool` is a byte that holds 0 or 1.
//! - A scalar shift takes its count modulo the width, as the machines do. In the wide sets the count
//!   of a vector shift is already less than the width; it is a vector, or a scalar for all lanes.
//! - A `Lookup` or a `LookupPair` takes its indices modulo the length of the table.
//! - Integer division is `Divide`, whose operands never make it trap.
//! - Every `Shuffle` of one or two registers into one of the same type is legal, and so is every
//!   [`Resize`]. The back end picks the instructions. A lane that must be zero comes from a second
//!   source that is a constant zero.

use crate::Scalar::{self, *};
use crate::vector::{Backend, Function, Op, Type, Val};
use crate::{BinOp, CmpOp, UnOp};

/// The operations of one back end on one kind of CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum InstructionSet {
    // Cranelift, at 128 bits.
    Sse2,
    Sse4,
    Sse4Fma,
    Neon,
    NeonDot,
    NeonI8mm,
    // The wide back end.
    Avx2,
    Avx512,
    Avx512Bytes,
}

use InstructionSet::*;

/// A legal shuffle whose result is not as long as its sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resize {
    /// Piece number `n` of one longer source, cut into pieces as long as the result.
    Piece(u32),
    /// Two sources, end to end.
    Join,
    /// One shorter source, then unspecified lanes.
    Grow,
}

impl Resize {
    /// Recognises a shuffle of `sources` vectors of `lanes` lanes each.
    pub fn of(sources: usize, lanes: u32, pattern: &[u32]) -> Option<Resize> {
        let (length, first) = (pattern.len() as u32, pattern[0]);
        let is = |lane: &dyn Fn(u32) -> u32| pattern.iter().copied().eq((0..length).map(lane));
        match sources {
            1 if length < lanes && first % length == 0 && is(&|k| first + k) => {
                Some(Resize::Piece(first / length))
            }
            1 if length > lanes && is(&|k| if k < lanes { k } else { Op::ANY_LANE }) => {
                Some(Resize::Grow)
            }
            2 if length == 2 * lanes && is(&|k| k) => Some(Resize::Join),
            _ => None,
        }
    }
}

impl InstructionSet {
    pub const ALL: [InstructionSet; 9] =
        [Sse2, Sse4, Sse4Fma, Neon, NeonDot, NeonI8mm, Avx2, Avx512, Avx512Bytes];

    pub fn backend(self) -> Backend {
        if self.is_wide() { Backend::Wide } else { Backend::Cranelift }
    }

    pub fn is_wide(self) -> bool {
        self >= Avx2
    }

    pub fn is_neon(self) -> bool {
        matches!(self, Neon | NeonDot | NeonI8mm)
    }

    /// Whether an instruction multiplies bytes and adds each four products.
    pub fn has_dot_products(self) -> bool {
        matches!(self, NeonDot | NeonI8mm | Avx512Bytes)
    }

    pub fn has_mask_registers(self) -> bool {
        self >= Avx512
    }

    pub fn has_fma(self) -> bool {
        self >= Sse4Fma
    }

    /// The size of the longest vector.
    pub fn vector_bytes(self) -> u32 {
        match self {
            Sse2 | Sse4 | Sse4Fma | Neon | NeonDot | NeonI8mm => 16,
            Avx2 => 32,
            Avx512 | Avx512Bytes => 64,
        }
    }

    /// Whether a register holds a value of this type.
    pub fn has_type(self, ty: Type) -> bool {
        match ty.scalar {
            _ if !ty.is_vector() => true,
            Bool => self.has_mask_registers() && ty.lanes <= 64,
            _ => (16..=self.vector_bytes()).contains(&ty.bytes()),
        }
    }

    /// The type of the masks that govern vectors of type `ty`.
    pub fn mask_type(self, ty: Type) -> Type {
        let in_lanes = ty.is_vector() && !self.has_mask_registers();
        ty.with_scalar(if in_lanes { ty.scalar.signed() } else { Bool })
    }

    /// Whether `op` with a result of type `ty` is legal, given that its operands, which are values
    /// of `function`, have legal types.
    pub fn has(self, function: &Function, op: &Op, ty: Type) -> bool {
        let of = |value: Val| function.ty(value);
        let governs = |mask: Val, ty: Type| of(mask) == self.mask_type(ty);
        let in_lanes = ty.is_vector() && ty.scalar != Bool;
        let bits = ty.scalar.bits();
        let indexed = |indices: Val, mask: Option<Val>| {
            bits >= 32 && of(indices).lanes == ty.lanes && mask.is_none_or(|mask| governs(mask, ty))
        };
        self.has_type(ty)
            && match *op {
                Op::Param | Op::Const(_) | Op::ConstLanes(_) | Op::Call(..) => true,
                Op::TableAddress(_) | Op::SlotAddress(_) | Op::FunctionAddress(_) => true,
                Op::MulAddQuads(a, _) if of(a).scalar == I8 => matches!(self, NeonDot | NeonI8mm),
                Op::MulAddQuads(..) => matches!(self, NeonI8mm | Avx512Bytes),
                Op::Fence => self.is_wide(),
                Op::Unary(op, _) => self.has_unary(op, ty),
                Op::Binary(op, _, count) if op.is_shift() && ty.is_vector() => {
                    self.has_shift(op, ty.scalar, of(count).is_vector())
                }
                Op::Binary(BinOp::Rotl | BinOp::Rotr, _, count) if self.is_wide() => {
                    bits >= 32 && function.constant(count).is_some()
                }
                Op::Binary(op, ..) => self.has_binary(op, ty),
                Op::Compare(op, a, _) => {
                    self.has_comparison(op, of(a)) && ty == self.mask_type(of(a))
                }
                // Without the instruction, a scalar one is a call to the C library.
                Op::Fma(..) => !ty.is_vector() || self.has_fma(),
                Op::Select(mask, ..) => (in_lanes || !ty.is_vector()) && governs(mask, ty),
                Op::Cast(a) if !ty.is_vector() => self.has_scalar_cast(of(a).scalar, ty.scalar),
                Op::Cast(a) => self.has_vector_cast(of(a).scalar, ty.scalar) && fit(of(a), ty),
                Op::Truncate(a) => self.has_truncate(of(a).scalar, ty) && fit(of(a), ty),
                Op::Bitcast(a) => of(a).scalar != Bool && ty.scalar != Bool,
                Op::Divide(..) => !ty.is_vector() && bits >= 32,
                Op::AndNot(..) => ty.is_vector(),
                Op::Saturating(..) | Op::Average(..) | Op::MulAddPairs(..) | Op::Splat(_) => {
                    in_lanes
                }
                Op::Pack(..) => in_lanes && bits <= 16,
                Op::SumAbsDiff(..) => in_lanes && self.is_wide(),
                Op::MulLowHalves(..) => in_lanes && (self.is_wide() || self.is_neon()),
                Op::AddPairs(_) => in_lanes && self.is_neon(),
                Op::SaturatingCast(_) | Op::Reduce(..) => false,

                Op::Extract(a, _) | Op::Insert(a, ..) => of(a).bytes() == 16 && ty.scalar != Bool,
                Op::Shuffle(ref sources, _) if of(sources[0]) == ty => {
                    in_lanes && sources.len() <= 2
                }
                Op::Shuffle(ref sources, ref pattern) => {
                    let resize = Resize::of(sources.len(), of(sources[0]).lanes, pattern);
                    let too_short = ty.scalar == Bool && ty.lanes < 16;
                    ty.is_vector() && resize.is_some_and(|how| how != Resize::Join || !too_short)
                }
                Op::Lookup { table, .. } => of(table) == ty && self.has_lookup(ty),
                Op::LookupPair { .. } => self.has_mask_registers() && self.has_lookup(ty),
                Op::LookupBytes { .. } => self != Sse2,
                Op::Compress { .. } | Op::Expand { .. } => in_lanes && self.has_compress(ty.scalar),
                Op::Any(_) => !self.is_wide(),
                // Of integers it takes the sign bits, but NEON needs a mask.
                Op::MaskToBits(mask) if self.has_mask_registers() => {
                    of(mask).is_vector() && of(mask).scalar == Bool
                }
                Op::MaskToBits(mask) => {
                    of(mask).is_vector() && !(self.is_wide() && of(mask).scalar.bits() == 16)
                }
                Op::MaskFromBits(_) => ty.is_vector() && ty.scalar == Bool,

                Op::Load { mask, .. } | Op::Store { mask, .. } => mask.is_none_or(|mask| {
                    in_lanes && self.has_masked_access(ty.scalar) && governs(mask, ty)
                }),
                Op::LoadLow { .. } | Op::StoreLow { .. } => ty.bytes() == 16,
                Op::Gather { indices, mask, .. } => {
                    self.is_wide() && in_lanes && indexed(indices, mask)
                }
                Op::Scatter { indices, mask, .. } => {
                    self >= Avx512 && in_lanes && indexed(indices, mask)
                }
            }
    }

    pub fn has_unary(self, op: UnOp, ty: Type) -> bool {
        let (bits, float) = (ty.scalar.bits(), ty.scalar.is_float());
        match op {
            UnOp::Not | UnOp::Sqrt => true,
            UnOp::Floor | UnOp::Ceil | UnOp::Trunc | UnOp::Round => self != Sse2,
            UnOp::Neg => float || !ty.is_vector(),
            UnOp::Abs if float => true,
            UnOp::Abs if ty.is_vector() => ty.scalar.is_signed() && (bits < 64 || self != Avx2),
            UnOp::Abs => ty.scalar.is_signed() && bits >= 32 && !self.is_wide(),
            UnOp::Popcount | UnOp::Clz | UnOp::Ctz if !ty.is_vector() => bits >= 32,
            UnOp::Popcount => self == Avx512Bytes || (bits == 8 && !self.is_wide()),
            UnOp::Clz => self >= Avx512 && bits >= 32,
            UnOp::Ctz => false,
        }
    }

    /// For the shifts of vectors, see [`InstructionSet::has_shift`].
    pub fn has_binary(self, op: BinOp, ty: Type) -> bool {
        use BinOp::*;
        let bits = ty.scalar.bits();
        match (op, ty.is_vector()) {
            (CopySign, vector) => !vector && !self.is_wide(),
            _ if ty.scalar.is_float() => true,
            (Add | Sub | And | Or | Xor, _) | (Mul, false) => true,
            (Div | Rem | FloorDiv | FloorRem, _) | (Shl | Shr | Rotl | Rotr, true) => false,
            (Shl | Shr, false) => bits >= 32,
            (Rotl | Rotr | Min | Max, false) => bits >= 32 && !self.is_wide(),
            (MulHi, false) => bits == 64,
            (MulHi, true) => bits == 16 && self.is_wide(),
            (Mul, true) => bits > 8 && (bits < 64 || self != Avx2),
            (Min | Max, true) => bits < 64 || self >= Avx512,
        }
    }

    /// Whether vectors of `lane` shift by a count for each lane, or else by one scalar count.
    pub fn has_shift(self, op: BinOp, lane: Scalar, by_lane: bool) -> bool {
        let bits = lane.bits();
        match op {
            BinOp::Rotl | BinOp::Rotr => by_lane && bits >= 32 && self >= Avx512,
            _ if !self.is_wide() => !by_lane && (bits > 8 || self.is_neon()),
            BinOp::Shr if lane == I64 => self >= Avx512,
            _ => bits >= 32 || (bits == 16 && (!by_lane || self >= Avx512)),
        }
    }

    pub fn has_comparison(self, op: CmpOp, operands: Type) -> bool {
        match operands.scalar {
            _ if !operands.is_vector() => true,
            Bool => false,
            lane if lane.is_float() || self.is_neon() || self >= Avx512 => true,
            lane => op == CmpOp::Eq || (op == CmpOp::Gt && lane.is_signed()),
        }
    }

    pub fn has_scalar_cast(self, from: Scalar, to: Scalar) -> bool {
        match (from.is_float(), to.is_float()) {
            (false, false) | (true, true) => true,
            (false, true) => from.bits() >= 32 && (from.is_signed() || !self.is_wide()),
            (true, false) => to.bits() >= 32 && !self.is_wide(),
        }
    }

    /// Each of the operand and the result is the shortest register that holds the lanes converted.
    pub fn has_vector_cast(self, from: Scalar, to: Scalar) -> bool {
        match (from, to) {
            (Bool, _) | (_, Bool) => false,
            (F32, F64) | (F64, F32) | (I32, F32 | F64) => true,
            (U32 | I64 | U64, F32 | F64) if self >= Avx512 => true,
            (U32, F32) | (I64 | U64, F64) | (F32, U32) | (F64, I64 | U64) => self.is_neon(),
            (F32, I32) => !self.is_wide(),
            (F64, I32) => self <= Sse4Fma,
            _ if from.is_float() || to.is_float() => false,
            _ if to.bits() < from.bits() => self >= Avx512,
            _ => to.bits() == 2 * from.bits() || (to.bits() > from.bits() && self.is_wide()),
        }
    }

    pub fn has_truncate(self, from: Scalar, to: Type) -> bool {
        let exists = match to.is_vector() {
            true => to.scalar == I32 || (to.scalar.bits() >= 32 && self >= Avx512),
            false => matches!(to.scalar, I32 | I64),
        };
        exists && from.is_float() && self.is_wide()
    }

    /// Whether a vector of this type can be permuted by indices that are not constant.
    pub fn has_lookup(self, ty: Type) -> bool {
        match ty.scalar.bits() {
            8 => self == Avx512Bytes && ty.scalar != Bool,
            16 => self >= Avx512,
            32 => self.is_wide() && ty.bytes() >= 32,
            _ => self >= Avx512 && ty.bytes() >= 32,
        }
    }

    pub fn has_compress(self, lane: Scalar) -> bool {
        self == Avx512Bytes || (self == Avx512 && lane.bits() >= 32)
    }

    pub fn has_masked_access(self, lane: Scalar) -> bool {
        self >= Avx512 || (self == Avx2 && lane.bits() >= 32)
    }
}

/// Whether each side of a conversion is the shortest register that holds the lanes converted.
fn fit(from: Type, to: Type) -> bool {
    let longer = if from.lanes > to.lanes { from } else { to };
    from.lanes == to.lanes || longer.bytes() == 16
}
