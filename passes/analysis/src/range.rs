//! The arithmetic of a loop whose step is a constant and whose bounds never change.

use stripmine_ir::loops::build::{divided_by_positive, plus};
use stripmine_ir::loops::{Expr, For};
use stripmine_ir::{BinOp, CmpOp, Scalar};

use crate::{Affine, Facts, magnitude};

/// A larger step is left alone, so that a small multiple of one cannot overflow.
pub const MAX_STEP: u64 = 1 << 32;

/// `first..end step step`
#[derive(Clone)]
pub struct Counted {
    pub first: Expr,
    pub end: Expr,
    pub step: i64,
}

impl Counted {
    pub fn of(facts: &Facts, for_loop: &For) -> Option<Counted> {
        let step = for_loop.step.as_int().filter(|step| step.unsigned_abs() <= MAX_STEP)?;
        let (first, end) = (&for_loop.start, &for_loop.end);
        (!for_loop.inclusive && facts.is_stable(first) && facts.is_stable(end)).then(|| Counted {
            first: first.clone(),
            end: end.clone(),
            step,
        })
    }

    pub fn direction(&self) -> i64 {
        self.step.signum()
    }

    /// How far the end lies beyond the first value, as a true integer.
    pub fn span(&self, facts: &Facts) -> Affine {
        (facts.exact(&self.end) - &facts.exact(&self.first)) * self.direction()
    }

    pub fn constant_trips(&self, facts: &Facts) -> Option<u64> {
        let span = self.span(facts).as_constant().filter(|_| !self.can_fail())?;
        Some(span.max(0).unsigned_abs().div_ceil(self.step.unsigned_abs()))
    }

    pub fn can_fail(&self) -> bool {
        self.first.can_fail() || self.end.can_fail()
    }

    /// The condition under which the body runs.
    pub fn runs(&self) -> Expr {
        let before = if self.step > 0 { CmpOp::Lt } else { CmpOp::Gt };
        Expr::compare(before, self.first.clone(), self.end.clone())
    }

    /// The number of iterations, modulo 2^64.
    pub fn trips(&self, facts: &Facts) -> Expr {
        if magnitude::cannot_wrap(facts, &self.span(facts)) {
            return Expr::binary(BinOp::Max, self.trips_or_less(), Expr::int(0));
        }
        let later = self.steps_in(plus(self.distance_to(self.end.clone()), -1));
        Expr::select(self.runs(), plus(later, 1), Expr::int(0))
    }

    /// The number of iterations if there are any, and else no more than zero. The span must not wrap.
    pub fn trips_or_less(&self) -> Expr {
        let rounded_up = plus(self.distance_to(self.end.clone()), self.step.abs() - 1);
        Expr::binary(BinOp::Div, rounded_up, Expr::int(self.step.abs()))
    }

    /// The number of iterations before the one in which the variable is `value`, modulo 2^64.
    pub fn trips_before(&self, facts: &Facts, value: Expr) -> Expr {
        let distance = self.distance_to(value);
        match magnitude::cannot_wrap(facts, &self.span(facts)) {
            true => Expr::binary(BinOp::Div, distance, Expr::int(self.step.abs())),
            false => self.steps_in(distance),
        }
    }

    /// The value of the variable after so many iterations, modulo 2^64.
    pub fn after(&self, trips: Expr) -> Expr {
        let advance = Expr::binary(BinOp::Mul, Expr::int(self.step), trips);
        Expr::binary(BinOp::Add, self.first.clone(), advance)
    }

    pub fn distance_to(&self, value: Expr) -> Expr {
        match self.step > 0 {
            true => Expr::binary(BinOp::Sub, value, self.first.clone()),
            false => Expr::binary(BinOp::Sub, self.first.clone(), value),
        }
    }

    /// Divides a distance that only a `u64` may be able to hold.
    fn steps_in(&self, distance: Expr) -> Expr {
        match self.step.unsigned_abs() {
            1 => distance,
            stride => Expr::binary(BinOp::Div, distance.cast(Scalar::U64), Expr::constant(stride))
                .cast(Scalar::I64),
        }
    }
}

/// The first value of the variable for which the body does not run, modulo 2^64. The loop has stable
/// bounds and an exclusive end.
pub fn stop(facts: &Facts, for_loop: &For) -> Expr {
    let For { start, end, step, .. } = for_loop;
    match (step.as_int(), Counted::of(facts, for_loop)) {
        (Some(1), _) => Expr::binary(BinOp::Max, start.clone(), end.clone()),
        (Some(-1), _) => Expr::binary(BinOp::Min, start.clone(), end.clone()),
        (_, Some(range)) => range.after(range.trips(facts)),
        _ => {
            let last = plus(Expr::binary(BinOp::Sub, end.clone(), start.clone()), -1);
            let steps = divided_by_positive(last.cast(Scalar::U64), step.clone().cast(Scalar::U64));
            let advance = Expr::binary(BinOp::Mul, plus(steps.cast(Scalar::I64), 1), step.clone());
            let runs = Expr::compare(CmpOp::Lt, start.clone(), end.clone());
            Expr::select(runs, Expr::binary(BinOp::Add, start.clone(), advance), start.clone())
        }
    }
}
