//! Arithmetic in vector registers, on vectors and on scalar floats.

use regalloc2::{Operand, VReg};
use stripmine_ir::vector::{Op, Val};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp};

use super::{Input, Instruction, Selector, size_of};
use crate::wide::machine::VECTOR;
use crate::wide::x86::tables::{self, FmaForm};
use crate::wide::x86::{Opcode, opcodes as op};

fn with_immediate((opcode, immediate): (Opcode, Option<u8>), size: u32) -> Instruction {
    immediate.map_or(opcode.sized(size), |byte| opcode.sized(size).byte(byte))
}

impl Selector<'_> {
    pub(super) fn vector_value(&mut self, value: Val) -> VReg {
        let ty = self.ty(value);
        let (lane, size) = (ty.scalar, size_of(ty));
        let instruction = match *self.op(value) {
            Op::Select(mask, then, otherwise) => return self.select_lanes(mask, then, otherwise),
            _ if let Some(result) = self.ternary_logic(value) => return result,
            _ if let Some((x, sources)) = self.as_moved_bytes(value) => {
                let within = |k: u32| k % 16 / lane.bytes() * lane.bytes();
                let byte =
                    |k: u32| sources[(k % lane.bytes()) as usize].map_or(0x80, |it| within(k) + it);
                let pattern = self.constant(1, (0..size).map(|k| byte(k).into()));
                self.with_sources(op::VPSHUFB.sized(size), x, pattern)
            }
            Op::Fma(a, b, c) => {
                let (overwritten, instruction) = self.fusing([a, b, c], None);
                return self.update(overwritten, instruction);
            }
            Op::Compress { value, mask } => return self.compress_or_expand(value, mask, true),
            Op::Expand { value, mask } => return self.compress_or_expand(value, mask, false),
            Op::Compare(op, a, b) => self.comparing_lanes(op, a, b),
            Op::AndNot(a, b) => self.with_sources(tables::and_not(lane).sized(size), b, a),
            Op::MulAddPairs(a, b) => self.commuting(tables::MUL_ADD_PAIRS.sized(size), a, b),
            Op::MulAddQuads(a, b) => {
                let instruction = self.with_sources(tables::MUL_ADD_QUADS.sized(size), a, b);
                let zero = self.constant(4, [0]);
                return self.update(zero, instruction);
            }
            Op::SumAbsDiff(a, b) => self.commuting(tables::SUM_ABS_DIFF.sized(size), a, b),
            Op::MulLowHalves(a, b) => {
                self.commuting(tables::mul_low_halves(lane).sized(size), a, b)
            }
            Op::Pack(a, b) => self.with_sources(tables::pack(lane).sized(size), a, b),
            Op::Lookup { table, indices } => {
                let form = op::vperm(lane.bytes(), lane.is_float()).sized(size);
                self.with_sources(form, indices, table)
            }
            Op::LookupPair { tables: [first, second], indices } => {
                let form = op::vpermt2(lane.bytes(), lane.is_float()).sized(size);
                let instruction = self.with_sources(form, indices, second);
                return self.update(first, instruction);
            }
            Op::LookupBytes { table, indices } => {
                self.with_sources(op::VPSHUFB.sized(size), table, indices)
            }
            _ => self.lanewise(value),
        };
        self.define(instruction)
    }

    /// If `value` is a shift and a mask, in either order, that move whole bytes: their operand, and for each byte
    /// of a lane the one that it comes from, unless it is zero. One byte shuffle does both.
    fn as_moved_bytes(&self, value: Val) -> Option<(Val, Vec<Option<u32>>)> {
        let with_constant = |value: Val| match *self.op(value) {
            Op::Binary(op, x, by) => Some((op, x, self.function.constant(by)?.bits())),
            _ => None,
        };
        let ((last, inner, last_by), lane) = (with_constant(value)?, self.ty(value).scalar);
        let (first, x, first_by) = with_constant(inner).filter(|_| self.is_private(inner))?;
        ((first == BinOp::And) != (last == BinOp::And) && lane.bits() >= 16).then_some(())?;
        let mut sources = Vec::new();
        for byte in 0..lane.bytes() {
            sources.push(match byte_source(last, last_by, lane, byte)? {
                Some(between) => byte_source(first, first_by, lane, between)?,
                None => None,
            });
        }
        Some((x, sources))
    }

    /// Whether `lanewise` gives an instruction whose write mask has one bit for each lane.
    pub(super) fn takes_write_mask(&self, value: Val) -> bool {
        match self.op(value) {
            Op::Unary(UnOp::Not, _) | Op::Binary(BinOp::And | BinOp::Or | BinOp::Xor, ..) => {
                self.ty(value).scalar.bytes() >= 4
            }
            op => {
                matches!(op, Op::Unary(..) | Op::Binary(..) | Op::Saturating(..) | Op::Average(..))
            }
        }
    }

    /// The instruction for a plain operation on each lane, without its result.
    pub(super) fn lanewise(&mut self, value: Val) -> Instruction {
        let ty = self.ty(value);
        let (lane, size) = (ty.scalar, size_of(ty));
        match *self.op(value) {
            Op::Unary(op, a) => self.unary_lanes(op, a),
            Op::Binary(op, a, count) if op.is_shift() => self.shifting(op, a, count),
            Op::Binary(op, a, b) => {
                let form = tables::binary(op, ty).sized(size);
                match op {
                    _ if op.is_commutative(lane) => self.commuting(form, a, b),
                    BinOp::Min | BinOp::Max => self.with_sources(form, b, a),
                    _ => self.with_sources(form, a, b),
                }
            }
            Op::Saturating(op, a, b) => {
                let (a, b) = if op == BinOp::Add { self.commuted(a, b) } else { (a, b) };
                self.with_sources(tables::saturating(op, lane).sized(size), a, b)
            }
            Op::Average(a, b) => self.commuting(tables::average(lane).sized(size), a, b),
            ref op => unreachable!("{op:?} of {ty} is not legal"),
        }
    }

    fn commuting(&mut self, form: Instruction, a: Val, b: Val) -> Instruction {
        let (a, b) = self.commuted(a, b);
        self.with_sources(form, a, b)
    }

    fn unary_lanes(&mut self, op: UnOp, a: Val) -> Instruction {
        let ty = self.ty(a);
        let sign = 1 << (ty.scalar.bits() - 1);
        let (bitwise, bits) = match op {
            UnOp::Not => (BinOp::Xor, u64::MAX),
            UnOp::Neg => (BinOp::Xor, sign),
            UnOp::Abs if ty.scalar.is_float() => (BinOp::And, !sign),
            _ => {
                return self
                    .with_only_source(with_immediate(tables::unary(op, ty), size_of(ty)), a);
            }
        };
        let bits = self.constant(ty.scalar.bytes(), [bits]);
        self.with_sources(tables::binary(bitwise, ty).sized(size_of(ty)), a, bits)
    }

    /// A scalar instruction copies its other lanes from `vvvv`. Naming the source there too keeps it
    /// from waiting for anything else.
    pub(super) fn with_only_source(&mut self, form: Instruction, a: Val) -> Instruction {
        if self.ty(a).is_vector() {
            return self.with_source(form, a);
        }
        let source = self.read(a);
        form.vvvv(source).rm(source)
    }

    fn shifting(&mut self, op: BinOp, a: Val, count: Val) -> Instruction {
        let (lane, size) = (self.ty(a).scalar, self.ty(a).bytes());
        if let Some(count) = self.function.constant(count) {
            let count = count.bits() % u64::from(lane.bits());
            let form = tables::shift_by_immediate(op, lane).sized(size).byte(count as u8);
            return form.rm(self.read(a));
        }
        if self.ty(count).is_vector() {
            return self.with_sources(tables::binary(op, self.ty(a)).sized(size), a, count);
        }
        let to_vector = |selector: &mut Self| {
            let count = selector.extended(count, 4);
            selector.unary(op::vmov_to_vector(4).sized(16), count)
        };
        let is_invariant = self.is_invariant(count);
        let hoisted = is_invariant.then(|| self.hoist(count.into(), VECTOR, to_vector)).flatten();
        let count = hoisted.unwrap_or_else(|| to_vector(self));
        self.with_sources(tables::shift_by_count(op, lane).sized(size), a, count)
    }

    /// Whether `value` is defined before the current loop.
    fn is_invariant(&self, value: Val) -> bool {
        let preheader = self.current_loop().and_then(|header| self.facts.blocks[header].preheader);
        let position = self.facts.values[value].definition.position;
        preheader.is_some_and(|block| position < self.facts.blocks[block].end.position)
    }

    /// The instruction that compares vectors or floats into a mask.
    pub(super) fn comparing_lanes(&mut self, op: CmpOp, a: Val, b: Val) -> Instruction {
        let (ty, to_mask_register) = (self.ty(a), self.set.has_mask_registers());
        let has_swapped = to_mask_register || ty.scalar.is_float() || op == CmpOp::Eq;
        let swaps = has_swapped && self.commuted(a, b) != (a, b);
        let (op, a, b) = if swaps { (op.swapped(), b, a) } else { (op, a, b) };
        let form = with_immediate(tables::compare(op, ty, to_mask_register), size_of(ty));
        self.with_sources(form, a, b)
    }

    /// The instruction for `a * b + c`, and the operand that it overwrites: `kept` if that is given.
    pub(super) fn fusing(&mut self, operands: [Val; 3], kept: Option<Val>) -> (Input, Instruction) {
        let ty = self.ty(operands[0]);
        let [(a, negates_a), (b, negates_b), (c, negates_c)] =
            operands.map(|operand| match *self.op(operand) {
                Op::Unary(UnOp::Neg, positive) if Some(operand) != kept => (positive, true),
                _ => (operand, false),
            });
        let rank = |value| (Some(value) == kept, self.suits_overwriting(value));
        let (a, b) = if rank(b) > rank(a) { (b, a) } else { (a, b) };
        let (form, overwritten, (first, second)) = if rank(c) >= rank(a) {
            (FmaForm::F231, c, self.commuted(a, b))
        } else if self.suits_memory(c) > self.suits_memory(b) {
            (FmaForm::F213, a, (b, c))
        } else {
            (FmaForm::F132, a, (c, b))
        };
        let form = tables::fma(form, negates_a != negates_b, negates_c, ty).sized(size_of(ty));
        (overwritten.into(), self.with_sources(form, first, second))
    }

    /// The lanes that these leave unspecified keep the source's, so they wait for no other register.
    fn compress_or_expand(&mut self, value: Val, mask: Val, compresses: bool) -> VReg {
        let (bytes, size) = (self.ty(value).scalar.bytes(), self.ty(value).bytes());
        let source = self.reg(value);
        let instruction = match compresses {
            true => op::vpcompress(bytes).sized(size).reg(Operand::reg_use(source)),
            false => op::vpexpand(bytes).sized(size).rm(Operand::reg_use(source)),
        };
        let mask = Some(self.read(mask));
        self.update(source, Instruction { mask, ..instruction })
    }
}

/// The byte of `x` that `byte` of `x op by` is a copy of, or `Some(None)` if it is zero, or `None` if it is neither.
fn byte_source(op: BinOp, by: u64, lane: Scalar, byte: u32) -> Option<Option<u32>> {
    let count = by.is_multiple_of(8).then_some(by as u32 / 8);
    match op {
        BinOp::And => match (by >> (8 * byte)) as u8 {
            0 => Some(None),
            u8::MAX => Some(Some(byte)),
            _ => None,
        },
        BinOp::Shl => Some(byte.checked_sub(count?)),
        BinOp::Shr if byte + count? < lane.bytes() => Some(Some(byte + count?)),
        BinOp::Shr => (!lane.is_signed()).then_some(None),
        _ => None,
    }
}
