//! Integer sums with like terms collected.

use stripmine_ir::loops::{Expr, ExprKind};
use stripmine_ir::{BinOp, Scalar, UnOp, Value};

/// A longer sum is left as it is written.
const MOST_SUMMANDS: usize = 12;

/// `Σ coefficient × term + constant`, wrapping as its type does.
pub struct Linear<'a> {
    ty: Scalar,
    terms: Vec<(&'a Expr, i64)>,
    constant: i64,
    /// The number of terms and constants that the expression had.
    summands: usize,
}

impl<'a> Linear<'a> {
    pub fn of(expr: &'a Expr) -> Option<Linear<'a>> {
        let mut sum = Linear { ty: expr.ty, terms: Vec::new(), constant: 0, summands: 0 };
        sum.add(expr, 1)?;
        sum.terms.retain(|&(_, coefficient)| coefficient != 0);
        Some(sum)
    }

    fn add(&mut self, expr: &'a Expr, factor: i64) -> Option<()> {
        let negated = factor.wrapping_neg();
        match &expr.kind {
            ExprKind::Binary(op @ (BinOp::Add | BinOp::Sub), a, b) => {
                self.add(a, factor)?;
                return self.add(b, if *op == BinOp::Add { factor } else { negated });
            }
            ExprKind::Unary(UnOp::Neg, a) => self.add(a, negated)?,
            ExprKind::Binary(BinOp::Mul, a, b) if let Some(n) = a.as_int() => {
                return self.add(b, factor.wrapping_mul(n));
            }
            ExprKind::Binary(BinOp::Mul, a, b) if let Some(n) = b.as_int() => {
                return self.add(a, factor.wrapping_mul(n));
            }
            ExprKind::Const(n) => {
                self.constant = self.constant.wrapping_add(factor.wrapping_mul(n.as_i64()))
            }
            _ => match self.terms.iter_mut().find(|(term, _)| *term == expr) {
                Some((_, coefficient)) => *coefficient = coefficient.wrapping_add(factor),
                None => self.terms.push((expr, factor)),
            },
        }
        self.summands += 1;
        (self.summands <= MOST_SUMMANDS).then_some(())
    }

    /// Whether collecting has removed anything.
    pub fn is_shorter(&self) -> bool {
        (self.terms.len() + usize::from(self.constant != 0)).max(1) < self.summands
    }

    /// Whether it is a sum of small multiples of 32-bit numbers, and so far from wrapping in 64 bits.
    pub fn is_small(&self) -> bool {
        let is_narrow = |term: &Expr| match &term.kind {
            ExprKind::Cast(inner) => !inner.ty.is_float() && inner.ty.bits() <= 32,
            _ => false,
        };
        self.constant.unsigned_abs() <= 1 << 40
            && self.terms.iter().all(|(term, n)| is_narrow(term) && n.unsigned_abs() <= 1 << 8)
    }

    /// The quotient, if `divisor` divides every coefficient and the constant.
    pub fn divided(mut self, divisor: i64) -> Option<Linear<'a>> {
        let numbers = self.terms.iter_mut().map(|(_, coefficient)| coefficient);
        for number in numbers.chain([&mut self.constant]) {
            *number = (number.checked_rem(divisor)? == 0).then(|| *number / divisor)?;
        }
        Some(self)
    }

    /// What is added comes first, so that the sum need not begin with a minus sign.
    pub fn to_expr(&self) -> Expr {
        let signed = |n: i64| Value::integer(self.ty.signed(), n.into()).as_i128();
        let constant = (self.constant != 0).then_some((None, self.constant));
        let parts = self.terms.iter().map(|&(term, n)| (Some(term), n)).chain(constant);
        let mut parts: Vec<(Option<&Expr>, i128)> =
            parts.map(|(term, n)| (term, signed(n))).collect();
        if let Some(first) = parts.iter().position(|&(_, n)| n > 0) {
            parts[..=first].rotate_right(1);
        }
        let number = |n: i128| Expr::constant(Value::integer(self.ty, n));
        let multiple = |term: Option<&Expr>, n: i128| match (term, n) {
            (None, _) => number(n),
            (Some(term), 1) => term.clone(),
            (Some(term), -1) => Expr::unary(UnOp::Neg, term.clone()),
            (Some(term), _) => Expr::binary(BinOp::Mul, number(n), term.clone()),
        };
        let Some((&(term, n), rest)) = parts.split_first() else { return number(0) };
        rest.iter().fold(multiple(term, n), |sum, &(term, n)| {
            Expr::binary(if n < 0 { BinOp::Sub } else { BinOp::Add }, sum, multiple(term, n.abs()))
        })
    }
}
