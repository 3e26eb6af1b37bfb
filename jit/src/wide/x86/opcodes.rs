//! Opcodes by their mnemonics. A function stands for a family, such as `vpextrb` to `vpextrq`.
//!
//! Where a family has both, `float` picks the member for floats over the one for integers. They do
//! the same, but a value that crosses between the two kinds of unit arrives a cycle late.

use super::{Condition, Instruction, Opcode};

// General registers. The size of the instruction is that of its operands.

pub const MOV: Opcode = Opcode::legacy(0x8b);
pub const MOV_STORE: Opcode = Opcode::legacy(0x89);
pub const MOV_IMMEDIATE: Opcode = Opcode::legacy(0xc7).digit(0);
pub const LEA: Opcode = Opcode::legacy(0x8d);
pub const TEST: Opcode = Opcode::legacy(0x85);
pub const TEST_IMMEDIATE: Opcode = Opcode::legacy(0xf7).digit(0);
pub const NOT: Opcode = Opcode::legacy(0xf7).digit(2);
pub const NEG: Opcode = Opcode::legacy(0xf7).digit(3);
pub const MUL_WIDE: Opcode = Opcode::legacy(0xf7).digit(4);
pub const IMUL_WIDE: Opcode = Opcode::legacy(0xf7).digit(5);
pub const DIV: Opcode = Opcode::legacy(0xf7).digit(6);
pub const IDIV: Opcode = Opcode::legacy(0xf7).digit(7);
pub const IMUL: Opcode = Opcode::legacy(0x0f_af);
pub const IMUL_IMMEDIATE: Opcode = Opcode::legacy(0x69);
pub const CDQ: Opcode = Opcode::legacy(0x99);
pub const SHL: Opcode = Opcode::legacy(0xc1).digit(4);
pub const SHR: Opcode = Opcode::legacy(0xc1).digit(5);
pub const SAR: Opcode = Opcode::legacy(0xc1).digit(7);
pub const POPCNT: Opcode = Opcode::legacy(0xf3_0f_b8);
pub const TZCNT: Opcode = Opcode::legacy(0xf3_0f_bc);
pub const LZCNT: Opcode = Opcode::legacy(0xf3_0f_bd);
pub const CALL: Opcode = Opcode::legacy(0xff).digit(2);
pub const JMP: Opcode = Opcode::legacy(0xff).digit(4);
pub const RET: Opcode = Opcode::legacy(0xc3);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    Add = 0,
    Or = 1,
    And = 4,
    Sub = 5,
    Xor = 6,
    Cmp = 7,
}

impl Arithmetic {
    pub fn opcode(self) -> Opcode {
        Opcode::legacy(8 * self as u32 + 3)
    }

    /// The form that leaves its result in `rm`.
    pub fn in_place(self) -> Opcode {
        Opcode::legacy(8 * self as u32 + 1)
    }

    pub fn immediate<R: Copy>(self, size: u32, value: i32) -> Instruction<R> {
        match i8::try_from(value) {
            Ok(small) if size > 1 => {
                Opcode::legacy(0x83).digit(self as u8).sized(size).byte(small as u8)
            }
            _ => Opcode::legacy(0x81).digit(self as u8).sized(size).full(value),
        }
    }
}

/// Extends `from` bytes to at least `to`.
pub fn extend<R>(from: u32, to: u32, signed: bool) -> Instruction<R> {
    match (from, signed) {
        (1 | 2, false) => Opcode::legacy(0x0f_b5 + from).memory_of(from).sized(4),
        (1 | 2, true) => Opcode::legacy(0x0f_bd + from).memory_of(from).sized(to.max(4)),
        (4, true) => Opcode::legacy(0x63).memory_of(4).sized(8),
        _ => MOV.sized(from),
    }
}

pub fn cmov(Condition(code): Condition) -> Opcode {
    Opcode::legacy(0x0f_40 + u32::from(code))
}

pub fn set(Condition(code): Condition) -> Opcode {
    Opcode::legacy(0x0f_90 + u32::from(code)).digit(0)
}

/// `!vvvv & rm`
pub fn andn<R>(size: u32) -> Instruction<R> {
    Opcode::vex(0x0f_38_f2).w(size == 8).gives_general().sized(size)
}

/// `blsi`, which keeps only the lowest set bit, or `blsr`, which clears it.
pub fn lowest_bit<R>(keeps: bool, size: u32) -> Instruction<R> {
    Opcode::vex(0x0f_38_f3)
        .digit(if keeps { 3 } else { 1 })
        .w(size == 8)
        .gives_general()
        .sized(size)
}

/// `shlx`, `shrx` or `sarx`, which take their count in `vvvv`.
pub fn shift_by_register<R>(left: bool, signed: bool, size: u32) -> Instruction<R> {
    let right = if signed { 0xf3_0f_38_f7 } else { 0xf2_0f_38_f7 };
    Opcode::vex(if left { 0x66_0f_38_f7 } else { right }).w(size == 8).gives_general().sized(size)
}

pub fn rorx<R>(size: u32) -> Instruction<R> {
    Opcode::vex(0xf2_0f_3a_f0).w(size == 8).gives_general().sized(size)
}

/// Its last byte is a ModRM that names nothing.
pub fn sfence<R: Copy>() -> Instruction<R> {
    Opcode::legacy(0x0f_ae).sized(4).byte(0xf8)
}

// Moves of vectors and of their lanes. `bytes` is the size of a lane.

pub const VZEROUPPER: Opcode = Opcode::vex(0x0f_77);
pub const VMOVUPS: Opcode = Opcode::either(0x0f_10);
pub const VMOVUPS_STORE: Opcode = Opcode::either(0x0f_11);
pub const VMOVAPS: Opcode = Opcode::either(0x0f_28);
pub const VMOVNTPS: Opcode = Opcode::either(0x0f_2b);
pub const VMOVAPS_STORE: Opcode = Opcode::either(0x0f_29);
pub const VINSERTPS: Opcode = Opcode::either(0x66_0f_3a_21).memory_of(4);

/// `vmovss` or `vmovsd`, to or from memory.
pub fn vmovs(bytes: u32, stores: bool) -> Opcode {
    let load = if bytes == 4 { 0xf3_0f_10 } else { 0xf2_0f_10 };
    Opcode::either(load + u32::from(stores)).evex_w(bytes == 8).memory_of(bytes)
}

/// `vmovd` or `vmovq`, which also carry anything narrower than four bytes.
pub fn vmov_to_vector(bytes: u32) -> Opcode {
    Opcode::either(0x66_0f_6e).w(bytes == 8).memory_of(bytes.max(4))
}

pub fn vmov_from_vector(bytes: u32) -> Opcode {
    Opcode::either(0x66_0f_7e).w(bytes == 8).memory_of(bytes.max(4)).writes_rm().gives_general()
}

pub fn vpextr(bytes: u32) -> Opcode {
    let opcode = Opcode::either(0x66_0f_3a_14 + bytes.ilog2().min(2));
    opcode.w(bytes == 8).memory_of(bytes).writes_rm().gives_general()
}

pub fn vpinsr(bytes: u32) -> Opcode {
    let opcode = [0x66_0f_3a_20, 0x66_0f_c4, 0x66_0f_3a_22, 0x66_0f_3a_22][bytes.ilog2() as usize];
    Opcode::either(opcode).w(bytes == 8).memory_of(bytes)
}

/// Repeats the first `bytes`. More than eight can come only from memory.
pub fn vbroadcast<R>(bytes: u32, float: bool, size: u32) -> Instruction<R> {
    let opcode = match bytes {
        1 | 2 => Opcode::either(0x66_0f_38_77 + bytes),
        4 => Opcode::either(if float { 0x66_0f_38_18 } else { 0x66_0f_38_58 }),
        8 => Opcode::either(if float && size > 16 { 0x66_0f_38_19 } else { 0x66_0f_38_59 }),
        16 => Opcode::either(0x66_0f_38_1a),
        _ => Opcode::evex(0x66_0f_38_1b),
    };
    opcode.evex_w(bytes == 8).memory_of(bytes).sized(size)
}

pub fn vpbroadcast_general(bytes: u32) -> Opcode {
    Opcode::evex(0x66_0f_38_7a + bytes.ilog2().min(2)).w(bytes == 8)
}

/// AVX2's `vmaskmovps` or `vmaskmovpd`, which take their mask in `vvvv`.
pub fn vmaskmov(bytes: u32, stores: bool) -> Opcode {
    Opcode::vex(0x66_0f_38_2c + u32::from(bytes == 8) + 2 * u32::from(stores))
}

/// `vmovdqu8` to `vmovdqu64`.
pub fn vmovdqu(bytes: u32, stores: bool) -> Opcode {
    let load = if bytes <= 2 { 0xf2_0f_6f } else { 0xf3_0f_6f };
    Opcode::evex(load + 0x10 * u32::from(stores)).w(matches!(bytes, 2 | 8))
}

pub fn vgather(bytes: u32, float: bool, index_bytes: u32) -> Opcode {
    let variant = 2 * u32::from(float) + u32::from(index_bytes == 8);
    Opcode::either(0x66_0f_38_90 + variant).w(bytes == 8).memory_of(bytes)
}

pub fn vscatter(bytes: u32, float: bool, index_bytes: u32) -> Opcode {
    let variant = 2 * u32::from(float) + u32::from(index_bytes == 8);
    Opcode::evex(0x66_0f_38_a0 + variant).w(bytes == 8).memory_of(bytes)
}

// Blends take the lanes of `rm` where the selector is set, and those of `vvvv` elsewhere.

pub const VPBLENDW: Opcode = Opcode::vex(0x66_0f_3a_0e);

pub fn vblend_dwords(float: bool) -> Opcode {
    Opcode::vex(if float { 0x66_0f_3a_0c } else { 0x66_0f_3a_02 })
}

/// By the sign of each float, or of each byte of integers.
pub fn vblendv(bytes: u32, float: bool) -> Opcode {
    Opcode::vex(if float { 0x66_0f_3a_4a + u32::from(bytes == 8) } else { 0x66_0f_3a_4c })
}

pub fn vblendm(bytes: u32, float: bool) -> Opcode {
    let opcode = if bytes <= 2 { 0x66_0f_38_66 } else { 0x66_0f_38_65 - u32::from(!float) };
    Opcode::evex(opcode).w(bytes == 2).lanes_of(bytes)
}

// Shuffles within each block of 128 bits.

pub const VPSHUFB: Opcode = Opcode::either(0x66_0f_38_00);
pub const VPALIGNR: Opcode = Opcode::either(0x66_0f_3a_0f);
pub const VSHUFPS: Opcode = Opcode::either(0x0f_c6);
pub const VSHUFPD: Opcode = Opcode::either(0x66_0f_c6).evex_w(true);
pub const VPSRLDQ: Opcode = Opcode::either(0x66_0f_73).digit(3);
pub const VPSLLDQ: Opcode = Opcode::either(0x66_0f_73).digit(7);
pub const VPSHUFD: Opcode = Opcode::either(0x66_0f_70);

pub fn vunpack(bytes: u32, float: bool, high: bool) -> Opcode {
    let (low, to_high) = match (bytes, float) {
        (4, true) => (0x0f_14, 1),
        (8, true) => (0x66_0f_14, 1),
        (8, false) => (0x66_0f_6c, 1),
        _ => (0x66_0f_60 + bytes.ilog2(), 8),
    };
    Opcode::either(low + to_high * u32::from(high)).lanes_of(bytes)
}

// Shuffles across the blocks.

pub const VALIGND: Opcode = Opcode::evex(0x66_0f_3a_03);
pub const VSHUFI32X4: Opcode = Opcode::evex(0x66_0f_3a_43);

pub fn vperm2x128(float: bool) -> Opcode {
    Opcode::vex(if float { 0x66_0f_3a_06 } else { 0x66_0f_3a_46 })
}

/// `vpermq` or `vpermpd` by an immediate.
pub fn vperm_qwords(float: bool) -> Opcode {
    Opcode::either(0x66_0f_3a_00 + u32::from(float)).w(true)
}

/// Permutes `rm` by the indices in `vvvv`.
pub fn vperm(bytes: u32, float: bool) -> Opcode {
    let long_lanes = if float { 0x66_0f_38_16 } else { 0x66_0f_38_36 };
    match bytes {
        1 | 2 => Opcode::evex(0x66_0f_38_8d).w(bytes == 2),
        4 => Opcode::either(long_lanes),
        _ => Opcode::evex(long_lanes).w(true),
    }
}

/// Permutes the result's register and `rm` by the indices in `vvvv`.
pub fn vpermt2(bytes: u32, float: bool) -> Opcode {
    let opcode = if bytes <= 2 { 0x66_0f_38_7d } else { 0x66_0f_38_7e + u32::from(float) };
    Opcode::evex(opcode).w(matches!(bytes, 2 | 8))
}

/// Replaces a piece of 16 or 32 bytes.
pub fn vinsert(bytes: u32, float: bool) -> Opcode {
    let opcode = if float { 0x66_0f_3a_18 } else { 0x66_0f_3a_38 };
    if bytes == 16 { Opcode::either(opcode) } else { Opcode::evex(opcode + 2) }.memory_of(bytes)
}

pub fn vextract(bytes: u32, float: bool) -> Opcode {
    let insert = vinsert(bytes, float);
    Opcode { byte: insert.byte + 1, ..insert }.writes_rm()
}

pub fn vpcompress(bytes: u32) -> Opcode {
    let opcode = Opcode::evex(if bytes <= 2 { 0x66_0f_38_63 } else { 0x66_0f_38_8b });
    opcode.w(matches!(bytes, 2 | 8)).memory_of(bytes).writes_rm()
}

pub fn vpexpand(bytes: u32) -> Opcode {
    let opcode = Opcode::evex(if bytes <= 2 { 0x66_0f_38_62 } else { 0x66_0f_38_89 });
    opcode.w(matches!(bytes, 2 | 8)).memory_of(bytes)
}

/// The signs of lanes of 1, 4 or 8 bytes.
pub fn vmovmsk(bytes: u32) -> Opcode {
    let opcode = match bytes {
        4 => 0x0f_50,
        8 => 0x66_0f_50,
        _ => 0x66_0f_d7,
    };
    Opcode::vex(opcode).gives_general()
}

// Mask registers. Each instruction has a form for 8, 16, 32 and 64 lanes, and VEX.L is set for those
// with two sources.

pub const KMOVQ: Opcode = Opcode::vex(0x0f_90).w(true).memory_of(8).gives_mask();
pub const KMOVQ_STORE: Opcode = Opcode::vex(0x0f_91).w(true).memory_of(8);

#[derive(Clone, Copy)]
pub enum MaskOp {
    And = 0x41,
    /// `!vvvv & rm`
    AndNot = 0x42,
    Not = 0x44,
    Or = 0x45,
    Xnor = 0x46,
    Xor = 0x47,
    OrTest = 0x98,
}

impl MaskOp {
    pub fn of_lanes<R>(self, lanes: u32) -> Instruction<R> {
        let escape = if matches!(lanes, 16 | 64) { 0x0f_00 } else { 0x66_0f_00 };
        let size = if matches!(self, MaskOp::Not | MaskOp::OrTest) { 16 } else { 32 };
        Opcode::vex(escape + self as u32).w(lanes >= 32).gives_mask().sized(size)
    }
}

pub fn kmov_from_general<R>(lanes: u32) -> Instruction<R> {
    kmov(0x92, lanes).gives_mask().sized(16)
}

pub fn kmov_to_general<R>(lanes: u32) -> Instruction<R> {
    kmov(0x93, lanes).gives_general().sized(16)
}

fn kmov(opcode: u32, lanes: u32) -> Opcode {
    let escape = match lanes {
        ..=8 => 0x66_0f_00,
        16 => 0x0f_00,
        _ => 0xf2_0f_00,
    };
    Opcode::vex(escape + opcode).w(lanes == 64)
}

pub fn kshiftr<R>(lanes: u32) -> Instruction<R> {
    let opcode = Opcode::vex(0x66_0f_3a_30 + u32::from(lanes >= 32));
    opcode.w(matches!(lanes, 16 | 64)).gives_mask().sized(16)
}

/// Gives `lanes` lanes: the low half from `rm` and the high half from `vvvv`.
pub fn kunpck<R>(lanes: u32) -> Instruction<R> {
    let opcode = Opcode::vex(if lanes == 16 { 0x66_0f_4b } else { 0x0f_4b });
    opcode.w(lanes == 64).gives_mask().sized(32)
}
