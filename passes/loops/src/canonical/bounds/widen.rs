//! Moves index arithmetic from narrow and unsigned types to `i64`, where it is affine.
//!
//! Nothing can tell where `a[(i as u32 * n + j as u32) as i64]` goes, because it may wrap. It equals
//! `a[i * n as i64 + j]` modulo 2^32, and so is that subscript if the latter stays within a `u32`. This
//! no-wrap condition is proven, or else left to the guard if ordinary calls meet it. A hash such as
//! `i * 2654435761` does not, and stays as it is.

use stripmine_analysis::{Facts, Interval};
use stripmine_ir::loops::{Expr, ExprKind};
use stripmine_ir::{BinOp, Scalar, UnOp};

use super::domain::Domain;

/// How far a `u64` may go to count as an `i64`, with room for the sums of a guard.
const GREATEST_UNSIGNED: i64 = 1 << 55;

pub struct Widener<'a> {
    facts: &'a Facts,
    domain: &'a Domain<'a>,
    /// Those that the widened expressions rely on.
    pub conditions: Vec<Expr>,
}

/// Whether `expr` widens or compares an integer that is computed in another type than `i64`.
pub fn is_candidate(expr: &Expr) -> bool {
    let is_narrow = |it: &Expr| it.ty.is_integer() && it.ty != Scalar::I64 && it.ty.bits() >= 32;
    match &expr.kind {
        ExprKind::Cast(a) => expr.ty == Scalar::I64 && is_narrow(a) && !a.reads_memory(),
        ExprKind::Compare(_, a, b) => is_narrow(a) && !a.reads_memory() && !b.reads_memory(),
        _ => false,
    }
}

impl<'a> Widener<'a> {
    pub fn new(facts: &'a Facts, domain: &'a Domain) -> Widener<'a> {
        Widener { facts, domain, conditions: Vec::new() }
    }

    /// The same number or comparison, computed in `i64`. `expr` is a [candidate](is_candidate).
    pub fn widen(&mut self, expr: &Expr) -> Option<Expr> {
        let inlined = self.domain.inline(expr);
        let wide = match &inlined.kind {
            ExprKind::Cast(a) if a.ty == Scalar::U64 => self.modular(a),
            ExprKind::Cast(a) => self.exact(a)?,
            ExprKind::Compare(op, a, b) if self.domain.follows_a_loop(&inlined) => {
                Expr::compare(*op, self.exact(a)?, self.exact(b)?)
            }
            _ => return None,
        };
        (wide != inlined && wide != *expr).then(|| wide.at(expr.span))
    }

    /// An `i64` that equals `expr` modulo 2 to the width of its type.
    pub fn modular(&mut self, expr: &Expr) -> Expr {
        let wide = match &expr.kind {
            ExprKind::Const(value) => Some(Expr::int(value.cast(expr.ty.signed()).as_i64())),
            ExprKind::Cast(a) if a.ty == Scalar::I64 => Some(Expr::clone(a)),
            ExprKind::Cast(a) if a.ty.is_integer() && a.ty.bits() >= expr.ty.bits() => {
                Some(self.modular(a))
            }
            ExprKind::Cast(a) if a.ty.is_integer() => {
                Some(self.exact(a).unwrap_or_else(|| Expr::clone(a).cast(Scalar::I64)))
            }
            ExprKind::Unary(UnOp::Neg, a) => Some(Expr::unary(UnOp::Neg, self.modular(a))),
            ExprKind::Binary(op @ (BinOp::Add | BinOp::Sub | BinOp::Mul), a, b) => {
                Some(Expr::binary(*op, self.modular(a), self.modular(b)))
            }
            ExprKind::Binary(BinOp::Shl, a, b) if let Some(count @ 0..31) = b.as_shift_count() => {
                Some(Expr::binary(BinOp::Mul, Expr::int(1 << count), self.modular(a)))
            }
            ExprKind::Select(parts) if self.domain.is_geometric(expr) => {
                let [then, otherwise] = [1, 2].map(|arm| self.modular(&parts[arm]));
                Some(Expr::select(self.test(&parts[0]), then, otherwise))
            }
            _ => self.on_true_values(expr),
        };
        wide.unwrap_or_else(|| expr.clone().cast(Scalar::I64))
    }

    /// An operation that does not commute with wrapping, on operands that are widened exactly.
    fn on_true_values(&mut self, expr: &Expr) -> Option<Expr> {
        use BinOp::*;
        self.attempt(|this| match &expr.kind {
            _ if !this.domain.is_geometric(expr) => None,
            ExprKind::Binary(op @ (Div | Rem | FloorDiv | FloorRem | Min | Max), a, b) => {
                Some(Expr::binary(*op, this.exact(a)?, this.exact(b)?))
            }
            ExprKind::Binary(Shr, a, b) if let Some(count @ 0..31) = b.as_shift_count() => {
                Some(Expr::binary(Shr, this.exact(a)?, Expr::int(count.into())))
            }
            ExprKind::Select(parts) => Some(Expr::select(
                this.test(&parts[0]),
                this.exact(&parts[1])?,
                this.exact(&parts[2])?,
            )),
            _ => None,
        })
    }

    fn test(&mut self, condition: &Expr) -> Expr {
        let wide = self.attempt(|this| is_candidate(condition).then(|| this.widen(condition))?);
        wide.unwrap_or(condition.clone())
    }

    /// An `i64` that has the very value of `expr`.
    fn exact(&mut self, expr: &Expr) -> Option<Expr> {
        let range = match expr.ty {
            Scalar::U64 => Interval::new(0, GREATEST_UNSIGNED),
            ty => Interval::of(ty),
        };
        if let Some(value) = expr.as_const() {
            return range.contains(value.as_i128()).then(|| Expr::int(value.as_i64()));
        }
        self.attempt(|this| {
            if expr.ty == Scalar::I64 {
                return Some(expr.clone());
            }
            this.domain.is_geometric(expr).then_some(())?;
            // Of these operations only `MIN / -1` can wrap.
            let may_wrap = matches!(&expr.kind, ExprKind::Binary(BinOp::Div | BinOp::FloorDiv, _, b)
                if this.facts.range(b).contains(-1));
            if !may_wrap && let Some(wide) = this.on_true_values(expr) {
                return Some(wide);
            }
            let wide = this.modular(expr);
            let is_plain = wide == expr.clone().cast(Scalar::I64) && expr.ty != Scalar::U64;
            if !is_plain && !this.facts.proves_within(&this.facts.affine(&wide), range) {
                // A large `u64` input may well stand for "no limit".
                (expr.ty != Scalar::U64 || expr.as_var().is_none()).then_some(())?;
                this.conditions.extend(this.domain.conditions_against_wrapping(&wide, range)?);
            }
            Some(wide)
        })
    }

    /// Takes back the conditions of a `step` that fails.
    fn attempt(&mut self, step: impl FnOnce(&mut Self) -> Option<Expr>) -> Option<Expr> {
        let before = self.conditions.len();
        let outcome = step(self);
        self.conditions.truncate(if outcome.is_some() { usize::MAX } else { before });
        outcome
    }
}
