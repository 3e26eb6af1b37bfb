//! Scalar conditions, as flags and as `bool`s.
//!
//! The flags are no register to the allocator. They are set right before they are read, and only its
//! moves, which keep them, can come between.

use regalloc2::{Operand, VReg};
use stripmine_ir::vector::{Op, Val};
use stripmine_ir::{BinOp, CmpOp, UnOp};

use super::{Instruction, Selector};
use crate::wide::x86::opcodes::{self as op, Arithmetic, MaskOp};
use crate::wide::x86::{Condition, tables};

impl Selector<'_> {
    /// Sets the flags so that the condition that it gives holds if `value` is true.
    pub(super) fn flags(&mut self, value: Val) -> Condition {
        let is_near = self.facts.loop_of(value) == self.current_loop();
        match *self.op(value) {
            Op::Unary(UnOp::Not, opposite) => !self.flags(opposite),
            Op::Compare(op, a, b) if is_near && self.has_flags(op, a) => self.compare(op, a, b),
            _ => {
                let comparison = self.with_source(Arithmetic::Cmp.immediate(1, 0), value);
                self.emit(comparison);
                !Condition::EQUAL
            }
        }
    }

    /// Whether one condition tells the outcome. The equality of floats takes two.
    fn has_flags(&self, op: CmpOp, operand: Val) -> bool {
        !self.ty(operand).scalar.is_float() || !matches!(op, CmpOp::Eq | CmpOp::Ne)
    }

    /// A comparison as 0 or 1 in a whole register.
    pub(super) fn compare_to_bool(&mut self, op: CmpOp, a: Val, b: Val) -> VReg {
        if self.has_flags(op, a) {
            let zero = self.integer(0);
            let holds = self.compare(op, a, b);
            return self.update(zero, op::set(holds).sized(1));
        }
        let comparison = self.comparing_lanes(op, a, b);
        let mask = self.define(comparison);
        let bits = match self.set.has_mask_registers() {
            true => self.unary_of_register(op::kmov_to_general(1), mask),
            false => self.unary_of_register(op::vmov_from_vector(4).sized(16), mask),
        };
        self.update(bits, Arithmetic::And.immediate(4, 1))
    }

    fn compare(&mut self, op: CmpOp, a: Val, b: Val) -> Condition {
        let scalar = self.ty(a).scalar;
        let is_constant = |value| self.function.constant(value).is_some();
        let swaps = match scalar.is_float() {
            true => matches!(op, CmpOp::Lt | CmpOp::Le),
            false => !is_constant(b) && self.commuted(a, b) != (a, b),
        };
        let (op, a, b) = if swaps { (op.swapped(), b, a) } else { (op, a, b) };
        let size = scalar.bytes();
        let comparison = match self.immediate(b) {
            _ if scalar.is_float() => {
                let form = tables::compare_floats_to_flags(scalar).sized(16).reg(self.read(a));
                self.with_source(form, b)
            }
            _ if let Some(holds) = self.test_mask(op, a, b) => return holds,
            Some(0) if self.foldable_load(a, size).is_none() => self.testing(a),
            Some(immediate) => self.with_source(Arithmetic::Cmp.immediate(size, immediate), a),
            None => {
                let form = Arithmetic::Cmp.opcode().sized(size).reg(self.read(a));
                self.with_source(form, b)
            }
        };
        self.emit(comparison);
        let (less, greater) = match scalar.is_signed() {
            true => (Condition::LESS, Condition::GREATER),
            false => (Condition::BELOW, Condition::ABOVE),
        };
        match op {
            CmpOp::Eq => Condition::EQUAL,
            CmpOp::Ne => !Condition::EQUAL,
            CmpOp::Lt => less,
            CmpOp::Ge => !less,
            CmpOp::Gt => greater,
            CmpOp::Le => !greater,
        }
    }

    /// The instruction that compares `value` with zero.
    fn testing(&mut self, value: Val) -> Instruction {
        let size = self.ty(value).bytes();
        let (a, b) = match *self.op(value) {
            Op::Binary(BinOp::And, a, b) if self.is_private(value) => (a, b),
            _ => (value, value),
        };
        match self.immediate(b) {
            Some(bits) => self.with_source(op::TEST_IMMEDIATE.sized(size).full(bits), a),
            None => op::TEST.sized(size).reg(self.read(a)).rm(self.read(b)),
        }
    }

    /// Tests whether none or all of the lanes of a mask register are set, if that is what is asked.
    fn test_mask(&mut self, op: CmpOp, bits: Val, expected: Val) -> Option<Condition> {
        let Op::MaskToBits(mask) = *self.op(bits) else { return None };
        let lanes = self.ty(mask).lanes;
        if !self.set.has_mask_registers() || lanes < 8 || !matches!(op, CmpOp::Eq | CmpOp::Ne) {
            return None;
        }
        let equal = match self.function.constant(expected)?.bits() {
            0 => Condition::EQUAL,
            all if all == u64::MAX >> (64 - lanes) => Condition::BELOW,
            _ => return None,
        };
        let (a, b) = match *self.op(mask) {
            Op::Binary(BinOp::Or, a, b) if self.is_private(mask) => (a, b),
            _ => (mask, mask),
        };
        let test = MaskOp::OrTest.of_lanes(lanes).reg(self.read(a)).rm(self.read(b));
        self.emit(test);
        Some(if op == CmpOp::Eq { equal } else { !equal })
    }

    /// `a && b` as two conditional moves, which is quicker than turning both into `bool`s.
    fn select_twice(&mut self, condition: Val, then: Val, otherwise: Val) -> Option<VReg> {
        let Op::Binary(op @ (BinOp::And | BinOp::Or), first, second) = *self.op(condition) else {
            return None;
        };
        let is_test = |it: Val| matches!(self.op(it), Op::Compare(..)) && self.is_private(it);
        (self.is_private(condition) && is_test(first) && is_test(second)).then_some(())?;
        let (all, other) = if op == BinOp::And { (then, otherwise) } else { (otherwise, then) };
        let (size, mut result, other) =
            (self.ty(then).bytes().max(4), self.reg(all), self.reg(other));
        for test in [first, second] {
            let holds = self.flags(test);
            let settles = if op == BinOp::And { !holds } else { holds };
            result = self.update(result, op::cmov(settles).sized(size).rm(Operand::reg_use(other)));
        }
        Some(result)
    }

    pub(super) fn select_integer(&mut self, condition: Val, then: Val, otherwise: Val) -> VReg {
        if let Some(result) = self.select_twice(condition, then, otherwise) {
            return result;
        }
        let swaps = self.suits_overwriting(then) > self.suits_overwriting(otherwise);
        let (kept, moved) = if swaps { (then, otherwise) } else { (otherwise, then) };
        let size = self.ty(then).bytes().max(4);
        let kept = self.reg(kept);
        let moved = self.source(moved, &op::MOV.sized(size));
        let holds = self.flags(condition);
        self.update(kept, op::cmov(if swaps { !holds } else { holds }).sized(size).rm(moved))
    }
}
