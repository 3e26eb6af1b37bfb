//! Arithmetic in general registers. The bits above an integer are unspecified, so whatever is
//! narrower than 32 bits is computed in 32.

use regalloc2::{Operand, VReg};
use stripmine_ir::vector::{Op, Val};
use stripmine_ir::{BinOp, Scalar, UnOp};

use super::{Memory, Selector};
use crate::wide::machine::{GENERAL, physical};
use crate::wide::x86::opcodes::{self as op, Arithmetic};
use crate::wide::x86::{Base, RAX, RDX};

impl Selector<'_> {
    pub(super) fn integer_value(&mut self, value: Val) -> VReg {
        let scalar = self.ty(value).scalar;
        let size = scalar.bytes().max(4);
        match *self.op(value) {
            Op::Unary(UnOp::Not, a) if scalar == Scalar::Bool => {
                self.update(a, Arithmetic::Xor.immediate(4, 1))
            }
            Op::Unary(UnOp::Not, a) => self.update(a, op::NOT.sized(size)),
            Op::Unary(UnOp::Neg, a) => self.update(a, op::NEG.sized(size)),
            Op::Unary(count, a) => {
                let opcode = match count {
                    UnOp::Popcount => op::POPCNT,
                    UnOp::Clz => op::LZCNT,
                    _ => op::TZCNT,
                };
                // Some CPUs wait for the old value of the result's register, so let it be the source.
                let source = self.reg(a);
                self.update(source, opcode.sized(size).rm(Operand::reg_use(source)))
            }
            Op::Binary(BinOp::Add, a, b) => self.add(a, b, size),
            Op::Binary(BinOp::Sub, a, b) => self.arithmetic(Arithmetic::Sub, a, b, size),
            Op::Binary(BinOp::And, a, b) if let Some([cleared, kept]) = self.as_and_not(a, b) => {
                self.binary(op::andn(size), cleared, kept)
            }
            Op::Binary(BinOp::And, a, b) if let Some((x, keeps)) = self.as_lowest_bit(a, b) => {
                self.unary_of_register(op::lowest_bit(keeps, size), x)
            }
            Op::Binary(BinOp::And, a, b) => self.arithmetic(Arithmetic::And, a, b, size),
            Op::Binary(BinOp::Or, a, b) => self.arithmetic(Arithmetic::Or, a, b, size),
            Op::Binary(BinOp::Xor, a, b) => self.arithmetic(Arithmetic::Xor, a, b, size),
            Op::Binary(BinOp::Mul, a, b) => self.multiply(a, b, size),
            Op::Binary(op @ BinOp::MulHi, a, b) | Op::Divide(op, a, b) => {
                self.double_width(op, a, b)
            }
            Op::Binary(op, a, count) => self.shift(op, a, count),
            Op::Compare(op, a, b) => self.compare_to_bool(op, a, b),
            Op::Select(condition, then, otherwise) => {
                self.select_integer(condition, then, otherwise)
            }
            ref op => unreachable!("{op:?} of {scalar} is not legal"),
        }
    }

    /// The `x` and `y` of `!x & y`, for integers that fill a register.
    fn as_and_not(&self, a: Val, b: Val) -> Option<[Val; 2]> {
        [(a, b), (b, a)].into_iter().find_map(|(opposite, kept)| {
            let Op::Unary(UnOp::Not, cleared) = *self.op(opposite) else { return None };
            let suits = self.ty(kept).bytes() >= 4 && self.immediate(kept).is_none();
            (suits && self.is_private(opposite)).then_some([cleared, kept])
        })
    }

    /// The `x` of `x & -x`, which keeps its lowest set bit, or of `x & (x - 1)`, which does not.
    fn as_lowest_bit(&self, a: Val, b: Val) -> Option<(Val, bool)> {
        [(a, b), (b, a)].into_iter().find_map(|(x, other)| match *self.op(other) {
            Op::Unary(UnOp::Neg, same) if same == x => Some((x, true)),
            Op::Binary(BinOp::Add, same, step) if same == x && self.immediate(step) == Some(-1) => {
                Some((x, false))
            }
            _ => None,
        })
    }

    /// The operands of a commutative operation, with the one to overwrite first.
    fn commuted_in_place(&self, a: Val, b: Val) -> (Val, Val) {
        let swaps =
            self.immediate(b).is_none() && self.suits_overwriting(b) > self.suits_overwriting(a);
        if swaps { (b, a) } else { (a, b) }
    }

    fn arithmetic(&mut self, op: Arithmetic, a: Val, b: Val, size: u32) -> VReg {
        let (a, b) = if op == Arithmetic::Sub { (a, b) } else { self.commuted_in_place(a, b) };
        let instruction = match self.immediate(b) {
            Some(immediate) => op.immediate(size, immediate),
            None => self.with_source(op.opcode().sized(size), b),
        };
        self.update(a, instruction)
    }

    fn add(&mut self, a: Val, b: Val, size: u32) -> VReg {
        let (a, b) = self.commuted_in_place(a, b);
        let scaled = |value| self.scaled(value).filter(|_| self.is_private(value));
        let (base, index, offset) = match (scaled(a), scaled(b), self.immediate(b)) {
            (Some(index), _, Some(offset)) => (None, Some(index), offset),
            (Some(index), ..) => (Some(b), Some(index), 0),
            (_, Some(index), _) => (Some(a), Some(index), 0),
            _ if self.suits_overwriting(a) > 0 => {
                return self.arithmetic(Arithmetic::Add, a, b, size);
            }
            (.., Some(offset)) => (Some(a), None, offset),
            _ => (Some(a), Some((b, 1)), 0),
        };
        self.lea(base, index, offset, size)
    }

    fn lea(&mut self, base: Option<Val>, index: Option<(Val, u8)>, offset: i32, size: u32) -> VReg {
        let base = base.map_or(Base::None, |base| Base::Register(self.read(base)));
        let index = index.map(|(index, scale)| (self.read(index), scale));
        self.define(op::LEA.sized(size).memory(Memory { index, ..Memory::at(base, offset) }))
    }

    /// The value as another times 2, 4 or 8.
    fn scaled(&self, value: Val) -> Option<(Val, u8)> {
        let Op::Binary(op, a, b) = *self.op(value) else { return None };
        match (op, self.immediate(b)?) {
            (BinOp::Mul, factor @ (2 | 4 | 8)) => Some((a, factor as u8)),
            (BinOp::Shl, count @ 1..=3) => Some((a, 1 << count)),
            _ => None,
        }
    }

    fn multiply(&mut self, a: Val, b: Val, size: u32) -> VReg {
        let (a, b) = self.commuted_in_place(a, b);
        match self.immediate(b) {
            Some(factor @ (3 | 5 | 9)) => self.lea(Some(a), Some((a, factor as u8 - 1)), 0, size),
            Some(factor @ 1..) if factor.count_ones() == 1 => {
                self.shift_left(a, factor.ilog2() as u8, size)
            }
            Some(factor) => self.unary(op::IMUL_IMMEDIATE.sized(size).full(factor), a),
            None => {
                let instruction = self.with_source(op::IMUL.sized(size), b);
                self.update(a, instruction)
            }
        }
    }

    fn shift_left(&mut self, a: Val, count: u8, size: u32) -> VReg {
        match count {
            1 => self.lea(Some(a), Some((a, 1)), 0, size),
            2 | 3 if self.suits_overwriting(a) == 0 => {
                self.lea(None, Some((a, 1 << count)), 0, size)
            }
            _ => self.update(a, op::SHL.sized(size).byte(count)),
        }
    }

    fn shift(&mut self, op: BinOp, a: Val, count: Val) -> VReg {
        let scalar = self.ty(a).scalar;
        let (size, bits) = (scalar.bytes(), scalar.bits() as u8);
        let Some(count) = self.function.constant(count).map(|count| count.bits() as u8 % bits)
        else {
            let form = op::shift_by_register(op == BinOp::Shl, scalar.is_signed(), size);
            return self.binary(form, count, a);
        };
        match op {
            BinOp::Shl => self.shift_left(a, count, size),
            BinOp::Shr if scalar.is_signed() => self.update(a, op::SAR.sized(size).byte(count)),
            BinOp::Shr => self.update(a, op::SHR.sized(size).byte(count)),
            BinOp::Rotr => self.unary(op::rorx(size).byte(count), a),
            _ => self.unary(op::rorx(size).byte((bits - count) % bits), a),
        }
    }

    /// `MulHi`, `Div` and `Rem`, which work on the pair of `rdx` and `rax`.
    fn double_width(&mut self, op: BinOp, a: Val, b: Val) -> VReg {
        let (size, signed) = (self.ty(a).bytes(), self.ty(a).scalar.is_signed());
        let (rax, rdx) = (physical(GENERAL, RAX), physical(GENERAL, RDX));
        let (low, high) = (self.new_register(GENERAL), self.new_register(GENERAL));
        let high_half = Operand::reg_fixed_def(high, rdx);
        let first = Operand::reg_fixed_use(self.reg(a), rax);
        let implicit = [first, Operand::reg_fixed_def(low, rax), high_half];
        // Being in use to the end keeps it out of `rdx`, which a division writes first.
        let second = Operand::reg_use_at_end(self.reg(b));
        let clear_high = Arithmetic::Xor.opcode().sized(4).reg(high_half).rm(high_half);
        let instructions: &[_] = match (op, signed) {
            (BinOp::MulHi, true) => &[op::IMUL_WIDE.sized(size).rm(second)],
            (BinOp::MulHi, false) => &[op::MUL_WIDE.sized(size).rm(second)],
            (_, true) => &[op::CDQ.sized(size), op::IDIV.sized(size).rm(second)],
            (_, false) => &[clear_high, op::DIV.sized(size).rm(second)],
        };
        self.emit_together(&implicit, instructions);
        if op == BinOp::Div { low } else { high }
    }

    /// An integer or a `bool`, extended by its sign to at least `bytes`.
    pub(super) fn extended(&mut self, value: Val, bytes: u32) -> VReg {
        let from = self.ty(value).scalar;
        let is_zero_extended = self.facts.values[value].is_zero_extended;
        if bytes <= from.bytes() || (is_zero_extended && !from.is_signed()) {
            return self.reg(value);
        }
        self.unary(op::extend(from.bytes(), bytes, from.is_signed()), value)
    }
}
