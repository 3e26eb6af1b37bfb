//! Quick proofs about affine forms.
//!
//! To show that a form is not negative, its innermost term is replaced by one of its bounds, and so
//! on outwards, as in Blume and Eigenmann's "Symbolic range propagation" (1995). Under `0 <= i < n`
//! and `0 <= j <= i`, the form `n - 1 - j` becomes `n - 1 - i`, and then `0`. The search has a
//! little fuel, and a failure means nothing; [`crate::sets`] is for exact answers.

use stripmine_ir::loops::{Expr, ExprKind};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp};

use crate::{Affine, Facts, Interval, LoopFacts, Term};

/// The number of substitutions that one proof may try.
const FUEL: u32 = 96;

/// What is known of a term in one direction, each as a form that is not negative.
enum Bounds {
    /// All of them hold.
    All(Vec<Affine>),
    /// At least one holds, as the result of `max` is at most one of its operands.
    Either([Affine; 2]),
}

impl Facts {
    /// Whether `form >= 0` certainly holds here.
    pub fn proves(&self, form: &Affine) -> bool {
        self.proves_at_least(form, 0)
    }

    /// Whether `form` certainly lies in `range`.
    pub fn proves_within(&self, form: &Affine, range: Interval) -> bool {
        let rough = self.form_range(form);
        let negated = || Affine::default().checked_add_scaled(form, -1);
        (rough.least >= range.least || self.proves_at_least(form, range.least))
            && (rough.greatest <= range.greatest
                || negated().is_some_and(|form| self.proves_at_least(&form, -range.greatest)))
    }

    /// Whether `0 <= index < extent` certainly holds here.
    pub fn proves_in_bounds(&self, index: &Expr, extent: &Expr) -> bool {
        let index = self.affine(index);
        self.proves(&index) && self.proves(&(self.exact(extent) - &index - 1))
    }

    /// The value that `condition` has here, if that is certain and evaluating it does not fail.
    pub fn decide(&self, condition: &Expr) -> Option<bool> {
        match &condition.kind {
            ExprKind::Const(value) => Some(value.is_true()),
            ExprKind::Var(var) => self.decide(self.value(*var)?),
            ExprKind::Unary(UnOp::Not, inner) => self.decide(inner).map(|holds| !holds),
            ExprKind::Select(parts) => match self.decide(&parts[0]) {
                Some(holds) => self.decide(&parts[if holds { 1 } else { 2 }]),
                None => self.decide(&parts[1]).filter(|&v| self.decide(&parts[2]) == Some(v)),
            },
            ExprKind::Compare(op, a, b) => self.decide_sign(*op, self.difference(a, b)?),
            _ => None,
        }
    }

    /// A lower bound of `form` over all iterations of the enclosing loops from `depth` inwards,
    /// which is stable outside them. With a `depth` of 0 it is known before the outermost loop.
    pub fn least(&self, form: &Affine, depth: usize) -> Option<Affine> {
        self.extreme(form, depth, false)
    }

    /// The upper bound that matches [`Facts::least`].
    pub fn greatest(&self, form: &Affine, depth: usize) -> Option<Affine> {
        self.extreme(form, depth, true)
    }

    /// Decides `form op 0`.
    fn decide_sign(&self, op: CmpOp, form: Affine) -> Option<bool> {
        match op {
            CmpOp::Ge if self.proves(&form) => Some(true),
            CmpOp::Ge => self.proves(&(-form - 1)).then_some(false),
            CmpOp::Gt => self.decide_sign(CmpOp::Ge, form - 1),
            CmpOp::Le | CmpOp::Lt => self.decide_sign(op.swapped(), -form),
            CmpOp::Eq => {
                match [CmpOp::Ge, CmpOp::Le].map(|op| self.decide_sign(op, form.clone())) {
                    [Some(true), Some(true)] => Some(true),
                    [Some(false), _] | [_, Some(false)] => Some(false),
                    _ => None,
                }
            }
            CmpOp::Ne => self.decide_sign(CmpOp::Eq, form).map(|equal| !equal),
        }
    }

    fn proves_at_least(&self, form: &Affine, least: i128) -> bool {
        let nested = self.proving.replace(true);
        let mut search = Search { facts: self, fuel: if nested { 0 } else { FUEL } };
        let proven = search.at_least(form, least, 0);
        self.proving.set(nested);
        proven
    }

    /// What the operation in an opaque term says about its upper or its lower bound.
    fn bounds(&self, term: &Term, upper: bool) -> Option<Bounds> {
        let Term::Opaque(expr) = term else { return None };
        if expr.ty == Scalar::U64 || !expr.ty.is_integer() {
            return None;
        }
        // `factor × term` is bounded by `bound`.
        let by = |factor: i64, bound: Affine| {
            let excess = Affine::term(term.clone()) * factor - &bound;
            if upper { -excess } else { excess }
        };
        let (op, a, b) = match &expr.kind {
            ExprKind::Select(parts) => {
                return Some(Bounds::Either([1, 2].map(|arm| by(1, self.exact(&parts[arm])))));
            }
            ExprKind::Binary(op, a, b) => (*op, a, b),
            _ => return None,
        };
        let is_natural = |expr: &Expr| self.range(expr).least >= 0;
        let bounds = match op {
            BinOp::Min | BinOp::Max => {
                let both = [a, b].map(|operand| by(1, self.exact(operand)));
                if upper == (op == BinOp::Max) {
                    return Some(Bounds::Either(both));
                }
                both.to_vec()
            }
            BinOp::Rem | BinOp::FloorRem if upper && is_natural(b) => {
                vec![by(1, self.exact(b) - 1)]
            }
            BinOp::And if upper => {
                [a, b].iter().filter(|e| is_natural(e)).map(|e| by(1, self.exact(e))).collect()
            }
            _ => {
                let divisor = constant_divisor(op, b)?;
                let truncates = op == BinOp::Div && !is_natural(a);
                let slack = if upper { i64::from(truncates) * (divisor - 1) } else { 1 - divisor };
                vec![by(divisor, self.exact(a) + slack)]
            }
        };
        Some(Bounds::All(bounds))
    }

    fn extreme(&self, form: &Affine, depth: usize, upper: bool) -> Option<Affine> {
        let mut form = form.clone();
        while let Some((term, coefficient)) = self.innermost(&form) {
            let term_depth = self.term_depth(term);
            if term_depth.is_some_and(|own| own <= depth) {
                break;
            }
            let upper = upper == (coefficient > 0);
            let bound = match term {
                Term::Var(var) => {
                    self.last_or_first(self.loops().iter().find(|l| l.var == *var)?, upper)?
                }
                Term::Opaque(expr) => self.monotonic_extreme(expr, depth, upper)?,
            };
            form = form.substitute(term, &bound)?;
        }
        Some(form)
    }

    /// The greatest or the least value of the variable of a loop that runs.
    fn last_or_first(&self, of: &LoopFacts, upper: bool) -> Option<Affine> {
        if upper == of.step.is_some_and(|step| step < 0) {
            return of.first.clone();
        }
        let limit = of.limit.as_ref()?;
        let last = || {
            let (first, step) = (of.first.as_ref()?, of.step.filter(|s| s.unsigned_abs() > 1)?);
            let span = limit.clone() - first;
            self.form_range(&span).fits(Scalar::I64).then_some(())?;
            let steps = Expr::binary(BinOp::FloorDiv, span.to_expr(), Expr::int(step));
            first.clone().checked_add_scaled(&self.exact(&steps), step)
        };
        last().or_else(|| Some(limit.clone()))
    }

    /// Bounds an operation that never falls as its operands rise, by bounding those.
    fn monotonic_extreme(&self, expr: &Expr, depth: usize, upper: bool) -> Option<Affine> {
        let ExprKind::Binary(op, a, b) = &expr.kind else { return None };
        let bound = |operand: &Expr| {
            let bound = self.extreme(&self.exact(operand), depth, upper)?;
            self.form_range(&bound).fits(Scalar::I64).then(|| bound.to_expr())
        };
        let second = match op {
            _ if expr.ty == Scalar::U64 => return None,
            BinOp::Min | BinOp::Max => bound(b)?,
            // The bound is an `i64`, whose shifts take their counts modulo another width.
            BinOp::Shr => Expr::int(constant_divisor(*op, b)?.ilog2().into()),
            _ => Expr::int(constant_divisor(*op, b)?),
        };
        Some(self.exact(&Expr::binary(*op, bound(a)?, second)))
    }

    /// The term to eliminate first: an unstable one, or the deepest, and an operation before a
    /// variable that it may read.
    fn innermost<'a>(&self, form: &'a Affine) -> Option<(&'a Term, i64)> {
        form.terms().max_by_key(|(term, _)| {
            (self.term_depth(term).unwrap_or(usize::MAX), matches!(term, Term::Opaque(_)))
        })
    }
}

/// The positive constant by which `op` divides its first operand, if that is what it does.
pub(super) fn constant_divisor(op: BinOp, second: &Expr) -> Option<i64> {
    let divisor = match op {
        BinOp::Div | BinOp::FloorDiv => second.as_int()?,
        BinOp::Shr => 1 << second.as_shift_count()?,
        _ => return None,
    };
    (1..=1 << 32).contains(&divisor).then_some(divisor)
}

struct Search<'a> {
    facts: &'a Facts,
    fuel: u32,
}

impl Search<'_> {
    /// `used` has a bit for each constraint on the path to here, since none helps twice.
    fn at_least(&mut self, form: &Affine, least: i128, used: u128) -> bool {
        let facts = self.facts;
        let range = facts.form_range(form);
        if range.least >= least || range.greatest < least || self.fuel == 0 {
            return range.least >= least;
        }
        self.fuel -= 1;
        let Some((term, coefficient)) = facts.innermost(form) else { return false };
        let eliminate = |search: &mut Self, bound: &Affine, used: u128| {
            let scale = bound.coefficient_of(term);
            if scale.signum() != coefficient.signum() {
                return false;
            }
            // Among integers `form >= least` follows from `scale × form > scale × (least - 1)`.
            let weaker = || {
                let scale = scale.checked_abs()?;
                let scaled = Affine::default().checked_add_scaled(form, scale)?;
                let rest = scaled.checked_add_scaled(bound, -coefficient.checked_abs()?)?;
                Some((rest, (least - 1).checked_mul(scale.into())? + 1))
            };
            weaker().is_some_and(|(rest, least)| search.at_least(&rest, least, used))
        };
        let mut unused = facts.constraints.iter().enumerate().filter(|(at, _)| used >> at & 1 == 0);
        if unused.any(|(at, constraint)| eliminate(self, constraint, used | 1 << at)) {
            return true;
        }
        let by_operation = match facts.bounds(term, coefficient < 0) {
            Some(Bounds::All(all)) => all.iter().any(|bound| eliminate(self, bound, used)),
            Some(Bounds::Either(both)) => both.iter().all(|bound| eliminate(self, bound, used)),
            None => false,
        };
        let smallest = facts.term_range(term).times(Interval::point(coefficient)).least;
        by_operation
            || least
                .checked_sub(smallest)
                .is_some_and(|least| self.at_least(&form.without(term), least, used))
    }
}
