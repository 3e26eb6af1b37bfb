//! From expressions to affine forms.
//!
//! Addition and multiplication commute with wrapping, so an expression of `w` bits always equals
//! its form modulo 2^w, whatever its parts did on the way. Ranges are needed only where the true
//! value matters: to widen, to compare and to bound.

use stripmine_ir::loops::{Expr, ExprKind, MAX_EXTENT};
use stripmine_ir::{BinOp, Scalar, UnOp, Value};

use crate::{Affine, Facts, Interval, Term};

/// Larger numbers stay inside opaque terms, which leaves room to add forms without overflow.
const MAX_NUMBER: u64 = 1 << 56;

/// A longer sum is an opaque term.
const MAX_TERMS: usize = 16;

impl Facts {
    /// A form that equals `expr as i64` modulo 2^64, as addresses need it. Whatever is not affine
    /// becomes an opaque term, which may vary and may fail; terms that cancel are dropped.
    pub fn affine(&self, expr: &Expr) -> Affine {
        if expr.ty.bits() == 64 { self.modular(expr) } else { self.exact(expr) }
    }

    /// A form that equals `expr as i64` as a true integer, as comparisons need it. What might wrap
    /// becomes one opaque term.
    pub fn exact(&self, expr: &Expr) -> Affine {
        let form = self.modular(expr);
        let ty = if expr.ty == Scalar::U64 { Scalar::I64 } else { expr.ty };
        if self.proves_within(&form, Interval::of(ty)) { form } else { self.opaque(expr) }
    }

    /// A form that equals `index` as a true integer whenever that is in `0..=MAX_EXTENT`. It asks
    /// less than [`Facts::exact`], since to land there a value must wrap by almost 2^64.
    pub fn valid_index(&self, index: &Expr) -> Option<Affine> {
        let form = self.affine(index);
        let reach = Interval::new(i128::from(MAX_EXTENT) + 1 - (1 << 64), u64::MAX);
        self.proves_within(&form, reach).then_some(form)
    }

    /// `a - b` as a true integer, if they are integers that `i64` can hold.
    pub fn difference(&self, a: &Expr, b: &Expr) -> Option<Affine> {
        Some(self.true_value(a)? - &self.true_value(b)?)
    }

    /// A form that equals `expr` as a true integer, if it is an integer that `i64` can hold.
    pub fn true_value(&self, expr: &Expr) -> Option<Affine> {
        let form = expr.ty.is_integer().then(|| self.exact(expr))?;
        (expr.ty != Scalar::U64 || self.range(expr).fits(Scalar::I64) || self.proves(&form))
            .then_some(form)
    }

    /// A form that equals `expr` modulo 2 to the width of its type.
    pub fn modular(&self, expr: &Expr) -> Affine {
        let is_small = |form: &Affine| {
            form.terms().len() <= MAX_TERMS
                && form.constant.unsigned_abs() <= MAX_NUMBER
                && form.terms().all(|(_, coefficient)| coefficient.unsigned_abs() <= MAX_NUMBER)
        };
        self.decompose(expr).filter(is_small).unwrap_or_else(|| self.opaque(expr))
    }

    fn decompose(&self, expr: &Expr) -> Option<Affine> {
        if !expr.ty.is_integer() {
            return None;
        }
        Some(match &expr.kind {
            ExprKind::Const(value) => Affine::constant(value.as_i64()),
            ExprKind::Var(var) => self.modular(self.value(*var)?),
            ExprKind::Cast(a) if !a.ty.is_integer() => return None,
            ExprKind::Cast(a) if a.ty.bits() >= expr.ty.bits() => self.modular(a),
            ExprKind::Cast(a) => self.exact(a),
            ExprKind::Unary(UnOp::Neg, a) => -self.modular(a),
            ExprKind::Unary(UnOp::Not, a) => -self.modular(a) - 1,
            ExprKind::Binary(op, a, b) => {
                let (a, b, ty) = (self.modular(a), self.modular(b), expr.ty);
                match (op, a.as_constant(), b.as_constant()) {
                    (BinOp::Add, ..) => a + &b,
                    (BinOp::Sub, ..) => a - &b,
                    (BinOp::Mul, Some(factor), _) => b * factor,
                    (BinOp::Mul, _, Some(factor)) => a * factor,
                    (BinOp::Shl, _, Some(count)) => a * (1 << (count as u32 % ty.bits())),
                    (_, Some(a), Some(b)) => {
                        let [a, b] = [a, b].map(|n| Value::integer(ty, n.into()));
                        Affine::constant(op.eval(a, b)?.as_i64())
                    }
                    _ => return None,
                }
            }
            _ => return None,
        })
    }

    fn opaque(&self, expr: &Expr) -> Affine {
        Affine::term(Term::new(self.inline(expr)))
    }
}
