//! Masks, and selecting lanes by them.
//!
//! The bits of a mask register past its lanes are unspecified, so each instruction here must be
//! indifferent to them.

use regalloc2::{Operand, VReg};
use stripmine_ir::target::Resize;
use stripmine_ir::vector::{Op, Val};
use stripmine_ir::{BinOp, CmpOp};

use super::{Input, Instruction, Selector, size_of};
use crate::wide::x86::opcodes::{self as op, Arithmetic, MaskOp};
use crate::wide::x86::tables;

impl Selector<'_> {
    /// Computes a value that lives in a mask register.
    pub(super) fn mask_value(&mut self, value: Val) -> VReg {
        let lanes = self.ty(value).lanes;
        let (form, a, b) = match *self.op(value) {
            Op::Compare(op, a, b) => {
                let comparison = self.comparing_lanes(op, a, b);
                return self.define(comparison);
            }
            Op::MaskFromBits(bits) => {
                return self.unary_of_register(op::kmov_from_general(lanes), bits);
            }
            Op::Unary(_, a) => return self.unary_of_register(MaskOp::Not.of_lanes(lanes), a),
            Op::Binary(BinOp::And, a, b) => {
                match self.masked_comparison(a, b).or_else(|| self.masked_comparison(b, a)) {
                    Some(both) => return both,
                    None => (MaskOp::And.of_lanes(lanes), a, b),
                }
            }
            Op::Binary(BinOp::Or, a, b) => (MaskOp::Or.of_lanes(lanes), a, b),
            Op::Binary(BinOp::Xor, a, b) => (MaskOp::Xor.of_lanes(lanes), a, b),
            Op::AndNot(a, b) => (MaskOp::AndNot.of_lanes(lanes), b, a),
            Op::Shuffle(ref sources, ref pattern) => {
                let source_lanes = self.ty(sources[0]).lanes;
                match Resize::of(sources.len(), source_lanes, pattern) {
                    Some(Resize::Join) => (op::kunpck(lanes), sources[1], sources[0]),
                    Some(Resize::Piece(piece @ 1..)) => {
                        let shift = op::kshiftr(source_lanes).byte((piece * lanes) as u8);
                        return self.unary_of_register(shift, sources[0]);
                    }
                    _ => return self.reg(sources[0]),
                }
            }
            ref op => unreachable!("{op:?} of a mask is not legal"),
        };
        let instruction = form.vvvv(self.read(a)).rm(self.read(b));
        self.define(instruction)
    }

    /// `mask & comparison` as one instruction.
    fn masked_comparison(&mut self, mask: Val, comparison: Val) -> Option<VReg> {
        let Op::Compare(op, a, b) = *self.op(comparison) else { return None };
        self.is_private(comparison).then(|| {
            let mask = Some(self.read(mask));
            let instruction = Instruction { mask, ..self.comparing_lanes(op, a, b) };
            self.define(instruction)
        })
    }

    pub(super) fn mask_to_bits(&mut self, mask: Val) -> VReg {
        let ty = self.ty(mask);
        if !self.set.has_mask_registers() {
            return self.unary_of_register(op::vmovmsk(ty.scalar.bytes()).sized(ty.bytes()), mask);
        }
        let bits = self.unary_of_register(op::kmov_to_general(ty.lanes), mask);
        match ty.lanes {
            8.. => bits,
            lanes => self.update(bits, Arithmetic::And.immediate(4, (1 << lanes) - 1)),
        }
    }

    /// Selects between vectors or between scalar floats.
    pub(super) fn select_lanes(&mut self, mask: Val, then: Val, otherwise: Val) -> VReg {
        let ty = self.ty(then);
        if let Some(extreme) = self.float_extreme(mask, then, otherwise) {
            return self.binary(tables::binary(extreme, ty).sized(size_of(ty)), then, otherwise);
        }
        let mask = if ty.is_vector() { self.reg(mask) } else { self.first_lane_mask(mask, then) };
        match self.set.has_mask_registers() {
            true => self.select_by_mask_register(Operand::reg_use(mask), then, otherwise),
            false => self.select_by_vector(mask, then, otherwise),
        }
    }

    /// Recognises `if a < b { a } else { b }`, which is exactly x86's minimum, and its maximum.
    fn float_extreme(&self, mask: Val, then: Val, otherwise: Val) -> Option<BinOp> {
        let Op::Compare(op, a, b) = *self.op(mask) else { return None };
        let op = match self.ty(then).scalar.is_float() {
            true if (a, b) == (then, otherwise) => op,
            true if (b, a) == (then, otherwise) => op.swapped(),
            _ => return None,
        };
        match op {
            CmpOp::Lt => Some(BinOp::Min),
            CmpOp::Gt => Some(BinOp::Max),
            _ => None,
        }
    }

    /// A scalar `bool` as a mask for the lane that holds `float`.
    fn first_lane_mask(&mut self, condition: Val, float: Val) -> VReg {
        let has_registers = self.set.has_mask_registers();
        if let Op::Compare(op, a, b) = *self.op(condition)
            && self.ty(a).scalar.is_float()
            && (has_registers || self.ty(a).bytes() >= self.ty(float).bytes())
        {
            let comparison = self.comparing_lanes(op, a, b);
            return self.define(comparison);
        }
        if has_registers {
            return self.unary_of_register(op::kmov_from_general(1), condition);
        }
        let bit = self.extended(condition, 8);
        let all_bits = self.update(bit, op::NEG.sized(8));
        self.unary(op::vmov_to_vector(8).sized(16), all_bits)
    }

    fn select_by_vector(&mut self, mask: VReg, then: Val, otherwise: Val) -> VReg {
        let ty = self.ty(then);
        let size = size_of(ty);
        if self.is_zero(otherwise) {
            self.binary(tables::binary(BinOp::And, ty).sized(size), mask, then)
        } else if self.is_zero(then) {
            self.binary(tables::and_not(ty.scalar).sized(size), mask, otherwise)
        } else {
            let blend = op::vblendv(ty.scalar.bytes(), ty.scalar.is_float()).sized(size);
            let selector = Some(Operand::reg_use(mask));
            self.binary(Instruction { selector, ..blend }, otherwise, then)
        }
    }

    /// Where it can, this masks the instruction that computes `then`.
    fn select_by_mask_register(&mut self, mask: Operand, then: Val, otherwise: Val) -> VReg {
        let ty = self.ty(then);
        let (bytes, size) = (ty.scalar.bytes(), size_of(ty));
        let zeroing = self.is_zero(otherwise);
        let masked = |instruction| Instruction { mask: Some(mask), zeroing, ..instruction };
        let is_coverable = ty.is_vector() && self.is_private(then);
        let (kept, instruction): (Option<Input>, _) = match *self.op(then) {
            Op::Fma(a, b, c) if is_coverable && (zeroing || [a, b, c].contains(&otherwise)) => {
                let kept = Some(otherwise).filter(|_| !zeroing);
                let (overwritten, instruction) = self.fusing([a, b, c], kept);
                (Some(overwritten), instruction)
            }
            _ if is_coverable && self.takes_write_mask(then) => {
                (Some(otherwise.into()).filter(|_| !zeroing), self.lanewise(then))
            }
            _ if zeroing => (None, self.with_source(op::vmovdqu(bytes, false).sized(size), then)),
            _ => {
                let blend = op::vblendm(bytes, ty.scalar.is_float()).sized(size);
                (None, self.with_sources(blend, otherwise, then))
            }
        };
        match kept {
            Some(kept) => self.update(kept, masked(instruction)),
            None => self.define(masked(instruction)),
        }
    }
}
