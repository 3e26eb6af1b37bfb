//! The selections between vectors that one operation makes, each under the identity that it uses.
//!
//! Unlike a `select`, those operations have a range, and so can be [narrowed](super::narrow).

use stripmine_ir::vector::{Op, Type, Val};
use stripmine_ir::{BinOp, CmpOp, UnOp, Value};

use super::Lowerer;

impl Lowerer<'_> {
    pub(super) fn as_one_operation(&mut self, mask: Val, then: Val, otherwise: Val) -> Option<Val> {
        if let Op::Unary(UnOp::Not, opposite) = *self.b.op(mask) {
            return self.as_one_operation(opposite, otherwise, then);
        }
        let (order, a, b) = match *self.b.op(mask) {
            _ if let Some(&wide @ (_, a, b)) = self.ranges.compared.get(&mask)
                && self.b.is_available(a)
                && self.b.is_available(b) =>
            {
                wide
            }
            Op::Compare(order, a, b) => (order, a, b),
            _ => return None,
        };
        let (ty, own) = (self.b.ty(a), self.b.ty(then));
        if ty != own {
            // A conversion of both arms may as well come after the choice.
            let [then, otherwise] = [then, otherwise].map(|arm| self.before_conversion(arm, ty));
            let choice = self.as_one_operation(mask, then?, otherwise?)?;
            return Some(self.cast(choice, own.scalar));
        }
        let (low, high, is_strict) = match order {
            CmpOp::Lt | CmpOp::Le => (a, b, order == CmpOp::Lt),
            CmpOp::Gt | CmpOp::Ge => (b, a, order == CmpOp::Gt),
            CmpOp::Eq | CmpOp::Ne => return None,
        };
        if ty.scalar.is_float() {
            // These are the definitions of `min` and `max`, NaNs and zeros included.
            return match [then, otherwise] {
                arms if is_strict && arms == [low, high] => {
                    Some(self.b.binary(BinOp::Min, high, low))
                }
                arms if is_strict && arms == [high, low] => {
                    Some(self.b.binary(BinOp::Max, low, high))
                }
                _ => None,
            };
        }
        ty.scalar.is_integer().then_some(())?;
        // For integers, `a < b` fails just where `b <= a` holds.
        self.choice_if_below(low, high, is_strict, then, otherwise)
            .or_else(|| self.choice_if_below(high, low, !is_strict, otherwise, then))
    }

    /// `if low < high { then } else { otherwise }`, or the same with `<=` unless it `is_strict`.
    fn choice_if_below(
        &mut self,
        low: Val,
        high: Val,
        is_strict: bool,
        then: Val,
        otherwise: Val,
    ) -> Option<Val> {
        let known = |value| self.b.as_const(value).map(Value::as_i128);
        let is_difference = |value, x, y| *self.b.op(value) == Op::Binary(BinOp::Sub, x, y);
        // `x < 256` is `x <= 255`, and at the limit itself both arms agree.
        let is_limit = |arm, limit, inwards: i128| {
            let gap = known(arm).zip(known(limit)).map(|(arm, limit)| (arm - limit) * inwards);
            arm == limit || gap == Some(if is_strict { 1 } else { -1 })
        };
        let clamps = |value, op, x, limit, order: CmpOp| match *self.b.op(value) {
            Op::Binary(own, operand, other) if own == op && operand == x => self
                .b
                .as_const(limit)
                .zip(self.b.as_const(other))
                .is_some_and(|(a, b)| order.eval(a, b)),
            _ => false,
        };
        Some(match () {
            _ if then == low && is_limit(otherwise, high, -1) => {
                self.b.binary(BinOp::Min, low, otherwise)
            }
            _ if then == high && is_limit(otherwise, low, 1) => {
                self.b.binary(BinOp::Max, high, otherwise)
            }
            // `if x < 0 { 0 } else { min(x, 255) }`, and the same from above.
            _ if is_limit(then, high, -1)
                && clamps(otherwise, BinOp::Min, low, then, CmpOp::Le) =>
            {
                self.b.binary(BinOp::Max, otherwise, then)
            }
            _ if is_limit(then, low, 1) && clamps(otherwise, BinOp::Max, high, then, CmpOp::Ge) => {
                self.b.binary(BinOp::Min, otherwise, then)
            }
            _ if known(high) == Some(0)
                && otherwise == low
                && (*self.b.op(then) == Op::Unary(UnOp::Neg, low)
                    || is_difference(then, high, low))
                && self.b.ty(low).scalar.is_signed() =>
            {
                self.b.unary(UnOp::Abs, low)
            }
            // `if a < b { b - a } else { 0 }` is `max(a, b) - a`.
            _ if is_difference(then, high, low) && known(otherwise) == Some(0) => {
                self.excess(high, low)
            }
            // `if a < b { b - a } else { a - b }` is `max(a, b) - min(a, b)`.
            _ if is_difference(then, high, low) && is_difference(otherwise, low, high) => {
                let [most, least] = [BinOp::Max, BinOp::Min].map(|op| self.b.binary(op, low, high));
                self.b.binary(BinOp::Sub, most, least)
            }
            _ => return None,
        })
    }

    /// Integers of type `ty` that `value` is a conversion of.
    fn before_conversion(&mut self, value: Val, ty: Type) -> Option<Val> {
        let own = self.b.ty(value).scalar;
        (own.is_integer() && ty.scalar.is_integer()).then_some(())?;
        let source = match *self.b.op(value) {
            _ if let Some(known) = self.b.as_const(value) => {
                let converted = Some(known.cast(ty.scalar)).filter(|it| it.cast(own) == known)?;
                self.b.constant(converted, ty.lanes)
            }
            _ if let Some(&wide) = self.ranges.truncated.get(&value) => wide,
            Op::Cast(source) => source,
            _ => return None,
        };
        (self.b.ty(source) == ty && self.b.is_available(source)).then_some(source)
    }

    fn excess(&mut self, value: Val, limit: Val) -> Val {
        let ty = self.b.ty(value);
        if !ty.scalar.is_signed() && ty.scalar.bits() <= 16 {
            return self.b.emit(Op::Saturating(BinOp::Sub, value, limit), ty);
        }
        let most = self.b.binary(BinOp::Max, value, limit);
        self.b.binary(BinOp::Sub, most, limit)
    }
}
