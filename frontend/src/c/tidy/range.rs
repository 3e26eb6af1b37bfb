//! The values that a variable takes while a loop's test holds, if it counts.
//!
//! This takes it that a counter of 32 or 64 bits reaches its bound without wrapping around. The
//! forms that are written in order to wrap are recognised, and stay `while` loops.

use stripmine_ir::loops::{Expr, ExprKind};
use stripmine_ir::{BinOp, CmpOp, Scalar};

use super::inductions::{Induction, Shifted, Summary};
use super::propagate::Known;
use super::{Role, Tidy};
use crate::c::build::{self, add, convert, subtract};
use crate::c::linear::Linear;

/// All are `i64`s, in terms of the variables on entry.
pub struct Range {
    pub start: Expr,
    pub end: Expr,
    pub inclusive: bool,
    pub stride: Expr,
    /// Whether C would not enter the loop if the start, taken as signed, were negative.
    pub needs_sign_test: bool,
    /// Whether the counter is an unsigned 64-bit number that may stand for "no limit".
    pub may_be_huge: bool,
}

impl Range {
    pub fn counts_down(&self) -> bool {
        self.stride.as_int().is_some_and(|stride| stride < 0)
    }

    fn direction(&self) -> Expr {
        Expr::int(if self.counts_down() { -1 } else { 1 })
    }

    /// The number of iterations, or something less than 1 if there are none.
    pub fn count(&self) -> Expr {
        let (low, high, stride) = match self.stride.as_int().filter(|_| self.counts_down()) {
            Some(stride) => (&self.end, &self.start, Expr::int(stride.wrapping_neg())),
            None => (&self.start, &self.end, self.stride.clone()),
        };
        let distance = add(subtract(high.clone(), low.clone()), Expr::int(self.inclusive.into()));
        let whole =
            stride.as_int().and_then(|n| Some(Linear::of(&distance)?.divided(n)?.to_expr()));
        whole.unwrap_or_else(|| {
            let rounded_up = add(distance, subtract(stride.clone(), Expr::int(1)));
            build::binary(BinOp::Div, rounded_up, stride)
        })
    }

    fn exclusive_end(&self) -> Expr {
        if self.inclusive { add(self.end.clone(), self.direction()) } else { self.end.clone() }
    }

    /// Ends the range where either it or `other` does.
    pub fn intersect(&mut self, other: &Range) {
        let nearer = if self.counts_down() { BinOp::Max } else { BinOp::Min };
        self.end = build::binary(nearer, self.exclusive_end(), other.exclusive_end());
        self.inclusive = false;
        self.needs_sign_test |= other.needs_sign_test;
    }

    /// Makes the range hold at least its start.
    pub fn keep_start(&mut self) {
        let further = if self.counts_down() { BinOp::Min } else { BinOp::Max };
        self.end =
            build::binary(further, self.exclusive_end(), add(self.start.clone(), self.direction()));
        self.inclusive = false;
    }
}

impl Tidy<'_> {
    /// `runs_once` says that the test follows the body.
    pub(super) fn range(
        &self,
        test: &Expr,
        counter: &Induction,
        runs_once: bool,
        summary: &Summary,
        known: &Known,
    ) -> Option<Range> {
        let (var, ty) = (counter.var, self.kernel.vars[counter.var].ty);
        let ExprKind::Compare(op, a, b) = &test.kind else { return None };
        let (op, side, bound) = if a.reads_var(var) { (*op, a, b) } else { (op.swapped(), b, a) };
        let shift = Shifted::of(side, var, ty)?;
        let op = if shift.negated { op.swapped() } else { op };
        if !summary.is_invariant(bound) || !summary.is_invariant(&shift.rest) {
            return None;
        }

        let start = convert(known.initial(self.kernel, var), Scalar::I64);
        let (is_unsigned, may_be_huge) =
            (!side.ty.is_signed(), side.ty == Scalar::U64 && summary.leaves_early);
        let limit = convert(
            if may_be_huge { clamped((**bound).clone()) } else { (**bound).clone() },
            Scalar::I64,
        );
        if is_unsigned && [&start, &limit].iter().any(|it| it.as_int().is_some_and(|n| n < 0)) {
            return None;
        }
        let mut end =
            if shift.negated { subtract(shift.rest, limit) } else { subtract(limit, shift.rest) };
        known.substitute(&mut end);

        let stride = counter.stride();
        let step = stride.as_int();
        let (is_unit, up) =
            (step.is_some_and(|step| step.unsigned_abs() == 1), step.is_none_or(|step| step > 0));
        let is_pointer = self.roles[&var] == Role::Position;
        let arrives = match (op, up) {
            (CmpOp::Lt | CmpOp::Le, true) => step.is_some() || is_pointer || !summary.leaves_early,
            (CmpOp::Gt, false) => true,
            (CmpOp::Ge, false) => !is_unsigned || end.as_int() != Some(0),
            (CmpOp::Ne, _) if is_pointer => step.is_some(),
            // An unsigned counter may well wrap around on its way, as the head of a ring buffer
            // does.
            (CmpOp::Ne, _) if is_unsigned => {
                is_unit && matches!(if up { &start } else { &end }.as_int(), Some(0 | 1))
            }
            (CmpOp::Ne, _) => is_unit && !summary.leaves_early,
            _ => false,
        };
        let may_underflow = is_unsigned && shift.subtracts && op != CmpOp::Ne;
        // A narrow counter does wrap, unless it stops within its range.
        let stays_in_range = ty.bits() >= 32 || {
            let (least, greatest) = ty.range();
            let is_strict = matches!(op, CmpOp::Lt | CmpOp::Gt);
            let is_inside = end.as_int().is_some_and(|n| (least + 1..greatest).contains(&n.into()));
            let is_own_type = is_strict && side.as_var().is_some();
            is_unit && !runs_once && op != CmpOp::Ne && (is_inside || is_own_type)
        };
        let may_start_negative = start.as_const().is_none()
            && (shift.is_converted || (ty == Scalar::U64 && up && known.may_be_difference(&start)));
        let changes_sign = shift.is_converted && (!up || !ty.is_signed());
        let is_regular = step != Some(0) && arrives && stays_in_range;
        let may_wrap = may_underflow || changes_sign || (may_start_negative && runs_once);
        (is_regular && !may_wrap).then(|| {
            let inclusive = matches!(op, CmpOp::Le | CmpOp::Ge);
            Range {
                start,
                end,
                inclusive,
                stride,
                needs_sign_test: may_start_negative,
                may_be_huge,
            }
        })
    }
}

/// A `u64`, limited to what an `i64` holds.
pub fn clamped(count: Expr) -> Expr {
    match &count.kind {
        ExprKind::Cast(narrow) if !narrow.ty.is_signed() && narrow.ty.bits() < 64 => count,
        _ => build::binary(BinOp::Min, count, Expr::constant(i64::MAX as u64)),
    }
}
