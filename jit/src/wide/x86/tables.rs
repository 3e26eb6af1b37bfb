//! The opcode for each arithmetic operation on lanes of each type.
//!
//! The tables take legal operations only. Whether the CPU has the instruction is settled there.

use stripmine_ir::Scalar::{self, *};
use stripmine_ir::vector::Type;
use stripmine_ir::{BinOp, CmpOp, UnOp};

use super::Opcode;

/// The member of a family for lanes of 1, 2, 4 and 8 bytes.
fn by_size(lane: Scalar, opcodes: [u32; 4]) -> u32 {
    opcodes[lane.bytes().ilog2() as usize]
}

fn integer(lane: Scalar, opcode: u32) -> Opcode {
    Opcode::either(opcode).lanes_of(lane.bytes())
}

/// An instruction that only AVX-512 has for 64-bit lanes.
fn integer_or_evex(lane: Scalar, opcode: u32) -> Opcode {
    let opcode = if lane.bytes() == 8 { Opcode::evex(opcode) } else { Opcode::either(opcode) };
    opcode.lanes_of(lane.bytes())
}

/// The `ss`, `sd`, `ps` or `pd` form.
fn float(ty: Type, byte: u32) -> Opcode {
    match (ty.scalar, ty.is_vector()) {
        (F32, true) => Opcode::either(0x0f_00 + byte).lanes_of(4),
        (_, true) => Opcode::either(0x66_0f_00 + byte).lanes_of(8),
        (F32, false) => Opcode::either(0xf3_0f_00 + byte).memory_of(4),
        (_, false) => Opcode::either(0xf2_0f_00 + byte).evex_w(true).memory_of(8),
    }
}

/// For a float instruction whose prefix is the same for all types.
fn floats_of(ty: Type, opcode: Opcode) -> Opcode {
    let bytes = ty.scalar.bytes();
    if ty.is_vector() { opcode.lanes_of(bytes) } else { opcode.evex_w(bytes == 8).memory_of(bytes) }
}

/// Bitwise operations have no forms for narrow lanes, and none for scalars.
fn bitwise(lane: Scalar, of_floats: u32, of_integers: u32) -> Opcode {
    match lane.is_float() {
        true => float(Type::new(lane, 2), of_floats),
        false => Opcode::either(of_integers).lanes_of(lane.bytes().max(4)),
    }
}

/// `!vvvv & rm`
pub fn and_not(lane: Scalar) -> Opcode {
    bitwise(lane, 0x55, 0x66_0f_df)
}

pub fn ternary_logic(lane: Scalar) -> Opcode {
    Opcode::evex(0x66_0f_3a_25).lanes_of(lane.bytes().max(4))
}

/// The float `Min` and `Max` of x86 prefer their second operand, where ours prefer the first.
pub fn binary(op: BinOp, ty: Type) -> Opcode {
    use BinOp::*;
    let lane = ty.scalar;
    let newer = |opcodes| integer_or_evex(lane, by_size(lane, opcodes));
    match (op, lane.is_float(), lane.is_signed()) {
        (And, ..) => bitwise(lane, 0x54, 0x66_0f_db),
        (Or, ..) => bitwise(lane, 0x56, 0x66_0f_eb),
        (Xor, ..) => bitwise(lane, 0x57, 0x66_0f_ef),
        (Add, true, _) => float(ty, 0x58),
        (Mul, true, _) => float(ty, 0x59),
        (Sub, true, _) => float(ty, 0x5c),
        (Min, true, _) => float(ty, 0x5d),
        (Div, true, _) => float(ty, 0x5e),
        (Max, true, _) => float(ty, 0x5f),
        (Add, ..) => integer(lane, 0x66_0f_00 + by_size(lane, [0xfc, 0xfd, 0xfe, 0xd4])),
        (Sub, ..) => integer(lane, 0x66_0f_f8 + lane.bytes().ilog2()),
        (Mul, ..) if lane.bytes() == 2 => integer(lane, 0x66_0f_d5),
        (Mul, ..) => integer_or_evex(lane, 0x66_0f_38_40),
        (MulHi, _, signed) => integer(lane, 0x66_0f_e4 + u32::from(signed)),
        (Min, _, true) => newer([0x66_0f_38_38, 0x66_0f_ea, 0x66_0f_38_39, 0x66_0f_38_39]),
        (Min, _, false) => newer([0x66_0f_da, 0x66_0f_38_3a, 0x66_0f_38_3b, 0x66_0f_38_3b]),
        (Max, _, true) => newer([0x66_0f_38_3c, 0x66_0f_ee, 0x66_0f_38_3d, 0x66_0f_38_3d]),
        (Max, _, false) => newer([0x66_0f_de, 0x66_0f_38_3e, 0x66_0f_38_3f, 0x66_0f_38_3f]),
        (Shl | Shr | Rotl | Rotr, ..) => shift_by_lane(op, lane),
        _ => unreachable!("{op:?} of {ty} is not legal"),
    }
}

fn shift_by_lane(op: BinOp, lane: Scalar) -> Opcode {
    let (of_words, of_longer) = match op {
        BinOp::Rotl => return Opcode::evex(0x66_0f_38_15).lanes_of(lane.bytes()),
        BinOp::Rotr => return Opcode::evex(0x66_0f_38_14).lanes_of(lane.bytes()),
        BinOp::Shr if lane == I64 => return integer_or_evex(lane, 0x66_0f_38_46),
        BinOp::Shr if lane.is_signed() => (0x66_0f_38_11, 0x66_0f_38_46),
        BinOp::Shr => (0x66_0f_38_10, 0x66_0f_38_45),
        _ => (0x66_0f_38_12, 0x66_0f_38_47),
    };
    match lane.bytes() {
        2 => Opcode::evex(of_words).w(true),
        bytes => integer(lane, of_longer).w(bytes == 8),
    }
}

/// The source goes in `rm`, which VEX does not let be memory.
pub fn shift_by_immediate(op: BinOp, lane: Scalar) -> Opcode {
    let opcode = 0x66_0f_70 + lane.bytes().ilog2();
    match op {
        BinOp::Rotr => Opcode::evex(0x66_0f_72).lanes_of(lane.bytes()).digit(0),
        BinOp::Rotl => Opcode::evex(0x66_0f_72).lanes_of(lane.bytes()).digit(1),
        BinOp::Shr if lane.is_signed() => integer_or_evex(lane, opcode.min(0x66_0f_72)).digit(4),
        BinOp::Shr => integer(lane, opcode).digit(2),
        _ => integer(lane, opcode).digit(6),
    }
}

/// The count is the low 64 bits of a vector.
pub fn shift_by_count(op: BinOp, lane: Scalar) -> Opcode {
    let size = lane.bytes().ilog2();
    let opcode = match op {
        BinOp::Shr if lane == I64 => Opcode::evex(0x66_0f_e2),
        BinOp::Shr if lane.is_signed() => Opcode::either(0x66_0f_e0 + size),
        BinOp::Shr => Opcode::either(0x66_0f_d0 + size),
        _ => Opcode::either(0x66_0f_f0 + size),
    };
    opcode.evex_w(lane.bytes() == 8).memory_of(16)
}

/// The opcode and its immediate, for all but the operations that are bitwise.
pub fn unary(op: UnOp, ty: Type) -> (Opcode, Option<u8>) {
    const NO_EXCEPTION: u8 = 8;
    let (lane, bytes) = (ty.scalar, ty.scalar.bytes());
    let round = |mode: u8| {
        let variant = u32::from(lane == F64) + 2 * u32::from(!ty.is_vector());
        (floats_of(ty, Opcode::either(0x66_0f_3a_08 + variant)), Some(NO_EXCEPTION | mode))
    };
    match op {
        UnOp::Sqrt => (float(ty, 0x51), None),
        UnOp::Round => round(0),
        UnOp::Floor => round(1),
        UnOp::Ceil => round(2),
        UnOp::Trunc => round(3),
        UnOp::Abs => (integer_or_evex(lane, 0x66_0f_38_1c + bytes.ilog2()), None),
        UnOp::Clz => (Opcode::evex(0x66_0f_38_44).lanes_of(bytes), None),
        UnOp::Popcount => {
            let opcode = Opcode::evex(0x66_0f_38_54 + u32::from(bytes >= 4));
            (opcode.w(bytes == 2).lanes_of(bytes), None)
        }
        UnOp::Neg | UnOp::Not | UnOp::Ctz => unreachable!("{op:?} of {ty} has no opcode"),
    }
}

pub fn saturating(op: BinOp, lane: Scalar) -> Opcode {
    let unsigned_bytes = if op == BinOp::Add { 0x66_0f_dc } else { 0x66_0f_d8 };
    integer(lane, unsigned_bytes + 0x10 * u32::from(lane.is_signed()) + lane.bytes().ilog2())
}

pub fn average(lane: Scalar) -> Opcode {
    integer(lane, if lane == U8 { 0x66_0f_e0 } else { 0x66_0f_e3 })
}

/// It adds to its result.
pub const MUL_ADD_QUADS: Opcode = Opcode::evex(0x66_0f_38_50);
pub const MUL_ADD_PAIRS: Opcode = Opcode::either(0x66_0f_f5);
pub const SUM_ABS_DIFF: Opcode = Opcode::either(0x66_0f_f6);

pub fn mul_low_halves(lane: Scalar) -> Opcode {
    integer(lane, if lane.is_signed() { 0x66_0f_38_28 } else { 0x66_0f_f4 })
}

pub fn pack(to: Scalar) -> Opcode {
    Opcode::either(match to {
        I8 => 0x66_0f_63,
        U8 => 0x66_0f_67,
        I16 => 0x66_0f_6b,
        _ => 0x66_0f_38_2b,
    })
}

/// Which operands of a fused multiply-add are multiplied, and which is added.
#[derive(Clone, Copy)]
pub enum FmaForm {
    /// `result * rm + vvvv`
    F132 = 0x98,
    /// `vvvv * result + rm`
    F213 = 0xa8,
    /// `vvvv * rm + result`
    F231 = 0xb8,
}

pub fn fma(form: FmaForm, negates_product: bool, negates_addend: bool, ty: Type) -> Opcode {
    let variant = 4 * u32::from(negates_product) + 2 * u32::from(negates_addend);
    let opcode = Opcode::either(0x66_0f_38_00 + form as u32 + variant + u32::from(!ty.is_vector()));
    floats_of(ty, opcode.w(ty.scalar == F64))
}

/// The opcode and its predicate, for a result in a mask register or else in the lanes.
pub fn compare(op: CmpOp, operands: Type, to_mask_register: bool) -> (Opcode, Option<u8>) {
    let (lane, bytes) = (operands.scalar, operands.scalar.bytes());
    if lane.is_float() {
        let opcode = float(operands, 0xc2);
        let predicate = [0x00, 0x04, 0x11, 0x12, 0x1e, 0x1d][op as usize];
        let opcode = if to_mask_register { opcode.evex_only().gives_mask() } else { opcode };
        (opcode, Some(predicate))
    } else if to_mask_register {
        let unsigned = if bytes <= 2 { 0x66_0f_3a_3e } else { 0x66_0f_3a_1e };
        let opcode = Opcode::evex(unsigned + u32::from(lane.is_signed())).w(bytes == 2);
        (opcode.lanes_of(bytes).gives_mask(), Some([0, 4, 1, 2, 6, 5][op as usize]))
    } else if op == CmpOp::Eq {
        (
            Opcode::vex(if bytes == 8 { 0x66_0f_38_29 } else { 0x66_0f_00 + 0x74 + bytes.ilog2() }),
            None,
        )
    } else {
        (
            Opcode::vex(if bytes == 8 { 0x66_0f_38_37 } else { 0x66_0f_00 + 0x64 + bytes.ilog2() }),
            None,
        )
    }
}

/// Sets the flags as an unsigned comparison would, and to "below" for a NaN.
pub fn compare_floats_to_flags(lane: Scalar) -> Opcode {
    floats_of(lane.into(), Opcode::either(if lane == F32 { 0x0f_2e } else { 0x66_0f_2e }))
}

/// Floats become integers by truncation. The size of the instruction is that of the longer side.
pub fn convert_lanes(from: Scalar, to: Scalar) -> Opcode {
    let opcode = match (from, to) {
        (F32, F64) => Opcode::either(0x0f_5a),
        (F64, F32) => Opcode::either(0x66_0f_5a),
        (I32, F32) => Opcode::either(0x0f_5b),
        (I32, F64) => Opcode::either(0xf3_0f_e6),
        (I64, F32) => Opcode::evex(0x0f_5b),
        (I64, F64) => Opcode::evex(0xf3_0f_e6),
        (U32 | U64, F32) => Opcode::evex(0xf2_0f_7a),
        (U32 | U64, F64) => Opcode::evex(0xf3_0f_7a),
        (F32, I32) => Opcode::either(0xf3_0f_5b),
        (F64, I32) => Opcode::either(0x66_0f_e6),
        (F32 | F64, U32) => Opcode::evex(0x0f_78),
        (F32 | F64, I64) => Opcode::evex(0x66_0f_7a),
        (F32 | F64, U64) => Opcode::evex(0x66_0f_78),
        _ => return resize_integers(from, to),
    };
    opcode.lanes_of(from.bytes()).memory_over((to.bytes() / from.bytes()).max(1))
}

/// `f32` lanes to the nearest `i32`s.
pub fn nearest_i32() -> Opcode {
    Opcode::either(0x66_0f_5b).lanes_of(4)
}

fn resize_integers(from: Scalar, to: Scalar) -> Opcode {
    let (short, long) = (from.bytes().min(to.bytes()), from.bytes().max(to.bytes()));
    let pair = match (short, long) {
        (1, _) => long.ilog2() - 1,
        (2, _) => long.ilog2() + 1,
        _ => 5,
    };
    let opcode = match (to.bytes() == short, from.is_signed()) {
        (true, _) => Opcode::evex(0xf3_0f_38_30 + pair).writes_rm(),
        (false, true) => Opcode::either(0x66_0f_38_20 + pair),
        (false, false) => Opcode::either(0x66_0f_38_30 + pair),
    };
    opcode.memory_over(long / short)
}

/// One side is a float, and floats become integers by truncation.
pub fn convert_scalar(from: Scalar, to: Scalar) -> Opcode {
    match (from.is_float(), to.is_float()) {
        (true, true) => float(from.into(), 0x5a),
        (true, false) => float(from.into(), 0x2c).w(to.bytes() == 8).gives_general(),
        _ => float(to.into(), 0x2a).w(from.bytes() == 8).memory_of(from.bytes()),
    }
}
