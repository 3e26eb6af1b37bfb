//! Arithmetic on scalars, with the meaning that `stripmine_ir` gives it: nothing traps.
//!
//! Where Cranelift has one instruction for scalars and vectors alike, vectors come here too.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{InstBuilder, Value, types};
use stripmine_ir::vector::{Op, Val};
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
            Op::Binary(op, a, b) if op.divides_integers(ty) => self.divide(op, ty, a, b),
            Op::Binary(BinOp::MulHi, a, b) => self.high_product(ty, self.values[a], self.values[b]),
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

    /// Gives `None` for integer divisions and high products.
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
            (BinOp::Div | BinOp::Rem | BinOp::FloorDiv | BinOp::FloorRem | BinOp::MulHi, ..) => {
                return None;
            }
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

    /// The hardware traps on a divisor of 0, and on `MIN / -1`. Both divide by 1 instead.
    fn divide(&mut self, op: BinOp, ty: Scalar, dividend: Val, divisor: Val) -> Value {
        let (a, b) = (self.values[dividend], self.values[divisor]);
        let wants_quotient = matches!(op, BinOp::Div | BinOp::FloorDiv);
        let harmless =
            self.function.constant(divisor).is_some_and(|b| !matches!(b.as_i128(), -1 | 0));
        let one = self.constant(ty.into(), 1);
        if !ty.is_signed() {
            let b = if harmless { b } else { self.ins().umax(b, one) };
            return if wants_quotient { self.ins().udiv(a, b) } else { self.ins().urem(a, b) };
        }

        let (a, b) = match harmless {
            true => (a, b),
            false => {
                let next = self.ins().iadd(b, one);
                let traps = self.ins().icmp(IntCC::UnsignedLessThanOrEqual, next, one);
                let negated = self.ins().ineg(a);
                (self.ins().select(traps, negated, a), self.ins().select(traps, one, b))
            }
        };
        match op {
            BinOp::Div => return self.ins().sdiv(a, b),
            BinOp::Rem => return self.ins().srem(a, b),
            _ => {}
        }

        // Truncating rounded up if it left a remainder whose sign is not the divisor's.
        let quotient = self.ins().sdiv(a, b);
        let multiple = self.ins().imul(quotient, b);
        let remainder = self.ins().isub(a, multiple);
        let signs = self.ins().bxor(remainder, b);
        let opposite = self.ins().sshr_imm_u(signs, i64::from(ty.bits() - 1));
        let rounded_up = self.ins().select(remainder, opposite, remainder);
        if wants_quotient {
            return self.ins().iadd(quotient, rounded_up);
        }
        let correction = self.ins().band(b, rounded_up);
        self.ins().iadd(remainder, correction)
    }

    fn high_product(&mut self, ty: Scalar, a: Value, b: Value) -> Value {
        match ty {
            Scalar::I64 => self.ins().smulhi(a, b),
            Scalar::U64 => self.ins().umulhi(a, b),
            _ => {
                let [a, b] = [a, b].map(|factor| self.cast(factor, ty, Scalar::I64));
                let product = self.ins().imul(a, b);
                let high = self.ins().ushr_imm_u(product, i64::from(ty.bits()));
                self.ins().ireduce(lane_type(ty), high)
            }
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
            (false, true) if from == Scalar::U64 => self.ins().fcvt_from_uint(result, a),
            (false, true) => {
                let holds_all =
                    if from.range().1 <= i32::MAX.into() { Scalar::I32 } else { Scalar::I64 };
                let a = self.cast(a, from, holds_all);
                self.ins().fcvt_from_sint(result, a)
            }
            (true, false) if to.bits() < 32 => {
                let wide = self.ins().fcvt_to_sint_sat(types::I32, a);
                let (least, greatest) = to.range();
                let [least, greatest] =
                    [least, greatest].map(|bound| self.constant(Scalar::I32.into(), bound as u64));
                let raised = self.ins().smax(wide, least);
                let clamped = self.ins().smin(raised, greatest);
                self.ins().ireduce(result, clamped)
            }
            (true, false) if to.is_signed() => self.ins().fcvt_to_sint_sat(result, a),
            (true, false) => self.ins().fcvt_to_uint_sat(result, a),
        }
    }
}
