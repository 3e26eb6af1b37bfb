//! Proves that the `@fast` arithmetic of a run is exact however it is regrouped.
//!
//! A `@fast` value is a polynomial in *leaves*, the values that other operations and the arguments
//! supply. Take each leaf to be at least 1 in size and a multiple of at most 1. Then any sum of
//! products of its leaves, which is all that reassociating, distributing and fusing can form on the
//! way, is no larger than the polynomial of those sizes, and a multiple of the product of those
//! units. If that many units fit the digits of the type, nothing rounds or overflows.
//!
//! So `3 * 0 * 2.5` is at most 3 * 1 * 2.5 in halves, which is exact. A product of 100 threes and
//! one zero is not, although the interpreter may meet the zero first: another order overflows.

use std::collections::HashMap;

use stripmine_ir::loops::interpret::{Event, Location};
use stripmine_ir::loops::{Expr, ExprKind};
use stripmine_ir::{BinOp, Scalar, UnOp, Value};

/// Holds for all that may be computed on the way to one value.
#[derive(Clone, Copy)]
struct Bound {
    size: f64,
    unit: f64,
}

impl Bound {
    fn leaf(value: Value) -> Bound {
        let number = if value.ty().is_float() { value.as_f64() } else { 0.0 };
        if number.is_nan() || number.fract() == 0.0 {
            return Bound { size: number.abs().max(1.0), unit: 1.0 };
        }
        let lowest_digit_cleared = f64::from_bits(number.to_bits() & (number.to_bits() - 1));
        let is_power_of_two = number.to_bits().trailing_zeros() >= 52;
        let unit = if is_power_of_two { number } else { number - lowest_digit_cleared };
        Bound { size: number.abs().max(1.0), unit: unit.abs().min(1.0) }
    }

    fn is_exact(self, ty: Scalar) -> bool {
        let digits = if ty == Scalar::F32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS };
        self.size < self.unit * (1u64 << digits) as f64
    }
}

/// Follows each value through variables and memory with its bound.
#[derive(Default)]
pub struct Regrouping {
    pub may_round: bool,
    /// Those of the expressions that have been evaluated and not yet used.
    operands: Vec<Bound>,
    stored: HashMap<Location, (Value, Bound)>,
    just_read: Option<Bound>,
}

impl Regrouping {
    pub fn next_statement(&mut self) {
        self.operands.clear();
    }

    pub fn access(&mut self, event: &Event) {
        if !event.value.ty().is_float() {
            self.just_read = None;
        } else if event.write {
            // A statement evaluates the value before the subscripts.
            self.stored.insert(event.location, (event.value, self.operands[0]));
        } else {
            let stored = self.stored.get(&event.location).filter(|it| it.0 == event.value);
            self.just_read = stored.map(|&(_, bound)| bound);
        }
    }

    pub fn evaluated(&mut self, expr: &Expr, value: Value) {
        let mut count = 0;
        match expr.kind {
            ExprKind::Select(_) => count = 2,
            _ => expr.for_each_operand(|_| count += 1),
        }
        let first = self.operands.len() - count;
        let bound = match (&expr.kind, &self.operands[first..]) {
            (&ExprKind::Binary(op, ..), &[a, b]) if expr.fast => {
                let bound = match op {
                    BinOp::Mul => Bound { size: a.size * b.size, unit: a.unit * b.unit },
                    _ => Bound { size: a.size + b.size, unit: a.unit.min(b.unit) },
                };
                self.may_round |= !bound.is_exact(expr.ty);
                Some(bound)
            }
            (ExprKind::Select(_) | ExprKind::Unary(UnOp::Neg, _), &[.., last]) => Some(last),
            (ExprKind::Var(_) | ExprKind::Load(_), _) => self.just_read,
            _ => None,
        };
        self.operands.truncate(first);
        self.operands.push(bound.unwrap_or_else(|| Bound::leaf(value)));
    }
}
