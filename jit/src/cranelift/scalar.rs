//! Arithmetic on scalars.
//!
//! Where Cranelift has one instruction for scalars and vectors alike, vectors come here too.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{InstBuilder, Value};
use stripmine_ir::vector::Op;
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp};

use super::translate::{Translator, lane_type};

impl Translator<'_> {
    /// Gives `None` for an operation that only vectors have.
    pub fn scalar_op(&mut self, op: &Op, ty: Scalar) -> Option<Value> {
        Some(match *op {
            Op::Unary(UnOp::Not, a) if ty == Scalar::Bool => {
                self.at.ins().bxor_imm_u(self.values[a], 1)
            }
            Op::Unary(op, a) => self.unary(op, ty, self.values[a]),
            Op::Binary(op, a, b) => self.binary(op, ty, self.values[a], self.values[b])?,
            Op::Divide(op, a, b) => match (op == BinOp::Div, ty.is_signed()) {
                (true, true) => self.at.ins().sdiv(self.values[a], self.values[b]),
                (true, false) => self.at.ins().udiv(self.values[a], self.values[b]),
                (false, true) => self.at.ins().srem(self.values[a], self.values[b]),
                (false, false) => self.at.ins().urem(self.values[a], self.values[b]),
            },
            Op::Compare(op, a, b) => {
                self.compare(op, self.function.ty(a).scalar, self.values[a], self.values[b])
            }
            Op::Fma(a, b, c) => self.at.ins().fma(self.values[a], self.values[b], self.values[c]),
            Op::Select(condition, a, b) => {
                self.at.ins().select(self.values[condition], self.values[a], self.values[b])
            }
            Op::Cast(a) => self.cast(self.values[a], self.function.ty(a).scalar, ty),
            _ => return None,
        })
    }

    pub fn unary(&mut self, op: UnOp, ty: Scalar, a: Value) -> Value {
        let ins = self.at.ins();
        match op {
            UnOp::Neg if ty.is_float() => ins.fneg(a),
            UnOp::Neg => ins.ineg(a),
            UnOp::Not => ins.bnot(a),
            UnOp::Abs if ty.is_float() => ins.fabs(a),
            UnOp::Abs if ty.is_signed() => ins.iabs(a),
            UnOp::Abs => a,
            UnOp::Sqrt => ins.sqrt(a),
            UnOp::Floor => ins.floor(a),
            UnOp::Ceil => ins.ceil(a),
            UnOp::Trunc => ins.trunc(a),
            UnOp::Round => ins.nearest(a),
            UnOp::Popcount => ins.popcnt(a),
            UnOp::Clz => ins.clz(a),
            UnOp::Ctz => ins.ctz(a),
        }
    }

    /// Gives `None` for an integer division, whose legal form is [`Op::Divide`].
    pub fn binary(&mut self, op: BinOp, ty: Scalar, a: Value, b: Value) -> Option<Value> {
        let ins = self.at.ins();
        Some(match (op, ty.is_float(), ty.is_signed()) {
            (BinOp::Add, true, _) => ins.fadd(a, b),
            (BinOp::Sub, true, _) => ins.fsub(a, b),
            (BinOp::Mul, true, _) => ins.fmul(a, b),
            (BinOp::Div, true, _) => ins.fdiv(a, b),
            (BinOp::CopySign, ..) => ins.fcopysign(a, b),
            (BinOp::Min, true, _) => self.second_if_less(b, a, [a, b]),
            (BinOp::Max, true, _) => self.second_if_less(a, b, [a, b]),
            (BinOp::Add, ..) => ins.iadd(a, b),
            (BinOp::Sub, ..) => ins.isub(a, b),
            (BinOp::Mul, ..) => ins.imul(a, b),
            (BinOp::Min, _, true) => ins.smin(a, b),
            (BinOp::Min, _, false) => ins.umin(a, b),
            (BinOp::Max, _, true) => ins.smax(a, b),
            (BinOp::Max, _, false) => ins.umax(a, b),
            (BinOp::And, ..) => ins.band(a, b),
            (BinOp::Or, ..) => ins.bor(a, b),
            (BinOp::Xor, ..) => ins.bxor(a, b),
            (BinOp::Shl, ..) => ins.ishl(a, b),
            (BinOp::Shr, _, true) => ins.sshr(a, b),
            (BinOp::Shr, _, false) => ins.ushr(a, b),
            (BinOp::Rotl, ..) => ins.rotl(a, b),
            (BinOp::Rotr, ..) => ins.rotr(a, b),
            (BinOp::MulHi, _, true) => ins.smulhi(a, b),
            (BinOp::MulHi, _, false) => ins.umulhi(a, b),
            (BinOp::Div | BinOp::Rem | BinOp::FloorDiv | BinOp::FloorRem, ..) => return None,
        })
    }

    /// Float `min` and `max`, in the shape that Cranelift turns into x86's instructions. Its own
    /// `fmin` and `fmax` treat NaN and the sign of zero differently.
    fn second_if_less(&mut self, left: Value, right: Value, [first, second]: [Value; 2]) -> Value {
        let less = self.ins().fcmp(FloatCC::LessThan, left, right);
        let ty = self.type_of(first);
        if !ty.is_vector() {
            return self.ins().select(less, second, first);
        }
        let mask = self.bitcast(less, ty);
        self.ins().bitselect(mask, second, first)
    }

    pub fn compare(&mut self, op: CmpOp, ty: Scalar, a: Value, b: Value) -> Value {
        let (float, signed) = match op {
            CmpOp::Eq => (FloatCC::Equal, IntCC::Equal),
            CmpOp::Ne => (FloatCC::NotEqual, IntCC::NotEqual),
            CmpOp::Lt => (FloatCC::LessThan, IntCC::SignedLessThan),
            CmpOp::Le => (FloatCC::LessThanOrEqual, IntCC::SignedLessThanOrEqual),
            CmpOp::Gt => (FloatCC::GreaterThan, IntCC::SignedGreaterThan),
            CmpOp::Ge => (FloatCC::GreaterThanOrEqual, IntCC::SignedGreaterThanOrEqual),
        };
        match ty.is_float() {
            true => self.ins().fcmp(float, a, b),
            false => self.ins().icmp(if ty.is_signed() { signed } else { signed.unsigned() }, a, b),
        }
    }

    pub fn cast(&mut self, a: Value, from: Scalar, to: Scalar) -> Value {
        let result = lane_type(to);
        match (from.is_float(), to.is_float()) {
            _ if lane_type(from) == result => a,
            (true, true) if to == Scalar::F64 => self.ins().fpromote(result, a),
            (true, true) => self.ins().fdemote(result, a),
            (false, false) if to.bits() < from.bits() => self.ins().ireduce(result, a),
            (false, false) if from.is_signed() => self.ins().sextend(result, a),
            (false, false) => self.ins().uextend(result, a),
            (false, true) if from.is_signed() => self.ins().fcvt_from_sint(result, a),
            (false, true) => self.ins().fcvt_from_uint(result, a),
            (true, false) if to.is_signed() => self.ins().fcvt_to_sint_sat(result, a),
            (true, false) => self.ins().fcvt_to_uint_sat(result, a),
        }
    }
}
