//! Subscripts as affine forms, and the recovery of the dimensions of flattened ones.
//!
//! `i * n + j` is not affine, but while `0 <= j < n` two such subscripts are equal exactly when
//! their `i`s and their `j`s are. This follows Grosser et al., "Optimistic delinearization of
//! parametrically sized arrays" (2015): guess the row length from the products, and prove that the
//! rest stays within a row, or else ask for a guard.

use stripmine_ir::loops::{Expr, ExprKind, Kernel};
use stripmine_ir::{BinOp, CmpOp, Scalar, Value};

use super::Guard;
use crate::sets::gcd;
use crate::{Affine, Facts, Interval, Term};

/// Two forms of at most this magnitude that are equal modulo 2^64 are equal.
const SAFE_MAGNITUDE: i64 = 1 << 61;

#[derive(Clone, Debug)]
pub struct Subscript {
    /// Equal to the subscript modulo 2^64.
    pub form: Affine,
    /// The guards under which the form does not wrap, if there are such. Mostly it takes none.
    pub unwrapped: Option<Vec<Guard>>,
    pub recovered: Option<Box<Recovered>>,
    pub strided: Option<Box<Strided>>,
}

/// `base + stride × count`. Under the guards the product does not wrap and the stride is not zero,
/// so two of these with one base and one stride are equal only where their counts are.
#[derive(Clone, Debug)]
pub struct Strided {
    pub base: Affine,
    pub stride: Affine,
    pub count: Affine,
    pub guards: Vec<Guard>,
}

/// `parts[0] + strides[0] × (parts[1] + strides[1] × (…))`, with `0 <= parts[k] < strides[k]`.
#[derive(Clone, Debug, Default)]
pub struct Recovered {
    pub parts: Vec<Affine>,
    pub strides: Vec<Affine>,
    pub guards: Vec<Guard>,
}

impl Subscript {
    pub fn new(kernel: &Kernel, facts: &Facts, index: &Expr) -> Subscript {
        let site = Site { kernel, facts };
        let (form, unwrapped) = match facts.valid_index(index) {
            Some(form) => (form, Some(Vec::new())),
            None => {
                let form = facts.affine(index);
                let guards = site.against_overflow(&form, &[]);
                (form, guards)
            }
        };
        let recovered = site.recover(&form).map(Box::new);
        let strided = recovered.is_none().then(|| site.strided(&form)).flatten().map(Box::new);
        Subscript { form, unwrapped, recovered, strided }
    }

    /// Whether its form says all that there is to say.
    pub fn is_plain(&self) -> bool {
        self.recovered.is_none() && self.unwrapped.as_ref().is_some_and(Vec::is_empty)
    }
}

/// The factors of a term that is a product of `i64`s.
pub fn factors(term: &Term) -> Option<Vec<&Expr>> {
    fn collect<'e>(expr: &'e Expr, factors: &mut Vec<&'e Expr>) {
        match &expr.kind {
            ExprKind::Binary(BinOp::Mul, a, b) => [a, b].iter().for_each(|e| collect(e, factors)),
            _ => factors.push(expr),
        }
    }
    let Term::Opaque(expr) = term else { return None };
    (expr.ty == Scalar::I64 && matches!(expr.kind, ExprKind::Binary(BinOp::Mul, ..))).then(|| {
        let mut factors = Vec::new();
        collect(expr, &mut factors);
        factors
    })
}

/// The point at which a subscript is evaluated.
struct Site<'a> {
    kernel: &'a Kernel,
    facts: &'a Facts,
}

impl Site<'_> {
    fn recover(&self, form: &Affine) -> Option<Recovered> {
        let mut recovered = Recovered::default();
        let mut rows = form.clone();
        while let Some((quotient, stride)) = self.split_row(&rows, &mut recovered) {
            recovered.strides.push(stride);
            rows = quotient;
        }
        if recovered.strides.is_empty() {
            return None;
        }
        recovered.guards.extend(self.against_overflow(&rows, &recovered.strides)?);
        recovered.parts.push(rows);
        Some(recovered)
    }

    /// Takes the stride from the product that varies with the innermost loop.
    fn strided(&self, form: &Affine) -> Option<Strided> {
        let facts = self.facts;
        let (term, product) = self.products(form).max_by_key(|(term, _)| facts.term_depth(term))?;
        let factor = product
            .into_iter()
            .rfind(|factor| factor.as_const().is_none() && self.reads_only_inputs(factor))?;
        let moving = Affine::term(term.clone()) * form.coefficient_of(term);
        let (stride, (count, _)) = (facts.affine(factor), self.divide(&moving, factor)?);
        let mut guards = Vec::new();
        let condition = Expr::compare(CmpOp::Ne, factor.clone(), Expr::int(0));
        match facts.decide(&condition) {
            Some(holds) => holds.then_some(())?,
            None => guards.push(Guard { condition, against_overflow: false }),
        }
        for magnitude in [stride.clone(), -stride.clone()] {
            if !facts.proves(&-magnitude.clone()) {
                guards.extend(self.against_overflow(&count, &[magnitude])?);
            }
        }
        Some(Strided { base: form.clone().without(term), stride, count, guards })
    }

    /// Adds the position within a row to `recovered`, and returns the row and its length.
    fn split_row(&self, form: &Affine, recovered: &mut Recovered) -> Option<(Affine, Affine)> {
        let facts = self.facts;
        let (_, product) = self.products(form).next()?;
        let mut lengths = product
            .into_iter()
            .rev()
            .filter(|factor| factor.as_const().is_none() && self.reads_only_inputs(factor));
        let (length, (quotient, rest)) =
            lengths.find_map(|length| Some((facts.affine(length), self.divide(form, length)?)))?;

        // In `3 * w * y + 3 * x + c` a row is `3 * w` long, and `i * n + n + j` is in row `i + 1`.
        let common = quotient.terms().fold(0, |g, (_, c)| gcd(g, c.unsigned_abs())).max(1) as i64;
        let scales = [1, common].into_iter().take(if common > 1 { 2 } else { 1 });
        let shifts = scales.flat_map(|scale| [0, 1, -1, 2, -2].map(|shift| (scale, shift)));
        let candidates = shifts.filter_map(|(scale, shift): (i64, i64)| {
            let moved = quotient.constant.rem_euclid(scale) - shift * scale;
            let row = (quotient.clone() - moved).divided_exactly(scale)?;
            let stride = Affine::default().checked_add_scaled(&length, scale)?;
            Some((row, stride, rest.clone().checked_add_scaled(&length, moved)?))
        });
        let mut guarded = None;
        for (row, stride, within) in candidates {
            let margins = [within.clone(), stride.clone().checked_add_scaled(&within, -1)? - 1];
            let unproven: Vec<&Affine> = margins.iter().filter(|m| !facts.proves(m)).collect();
            if unproven.is_empty() {
                recovered.parts.push(within);
                return Some((row, stride));
            }
            // A bare `i * k` is a stride and not a row.
            let walks_a_row = within.terms().any(|(term, _)| facts.term_depth(term) != Some(0));
            if guarded.is_none() && walks_a_row {
                let guards: Option<Vec<Guard>> = unproven.iter().map(|m| self.guard(m)).collect();
                guarded = guards.map(|guards| (row, stride, within, guards));
            }
        }
        let (row, stride, within, guards) = guarded?;
        recovered.parts.push(within);
        recovered.guards.extend(guards);
        Some((row, stride))
    }

    /// The products in `form` that vary with some loop.
    fn products<'f>(&self, form: &'f Affine) -> impl Iterator<Item = (&'f Term, Vec<&'f Expr>)> {
        let products = form.terms().filter_map(|(term, _)| Some((term, factors(term)?)));
        products.filter(|(term, _)| self.facts.term_depth(term) != Some(0))
    }

    /// The `quotient` and `rest` of `length × quotient + rest`, if each product has that factor.
    fn divide(&self, form: &Affine, length: &Expr) -> Option<(Affine, Affine)> {
        let (mut quotient, mut rest) = (Affine::default(), form.clone());
        for (term, mut factors) in self.products(form) {
            factors.remove(factors.iter().position(|&factor| factor == length)?);
            let others = factors.into_iter().cloned().reduce(|a, b| Expr::binary(BinOp::Mul, a, b));
            let others = self.facts.affine(&others?);
            quotient = quotient.checked_add_scaled(&others, form.coefficient_of(term))?;
            rest = rest.without(term);
        }
        Some((quotient, rest))
    }

    /// A guard under which `margin >= 0` in every iteration, unless it could never hold.
    fn guard(&self, margin: &Affine) -> Option<Guard> {
        let least = self.facts.least(margin, 0)?;
        let condition = least.is_not_negative();
        (self.reads_only_inputs(&condition) && !self.facts.proves(&(-least - 1)))
            .then(|| Guard { condition: Expr::exact(condition), against_overflow: false })
    }

    /// The guards under which `form`, times all `strides`, is of a safe magnitude.
    fn against_overflow(&self, form: &Affine, strides: &[Affine]) -> Option<Vec<Guard>> {
        let facts = self.facts;
        let mut guards = Vec::new();
        // One more row holds whatever is added within the last.
        let limits = [(CmpOp::Ge, -SAFE_MAGNITUDE, 0), (CmpOp::Le, SAFE_MAGNITUDE, 1)];
        for (op, limit, extra) in limits {
            let rows = facts.form_range(form).plus(Interval::point(extra));
            let range = strides.iter().fold(rows, |range, s| range.times(facts.form_range(s)));
            let end = if op == CmpOp::Ge { -range.least.max(-i128::MAX) } else { range.greatest };
            if end <= SAFE_MAGNITUDE.into() {
                continue;
            }
            let bound =
                if op == CmpOp::Ge { facts.least(form, 0) } else { facts.greatest(form, 0) };
            let rows = bound? + extra;
            if rows.as_constant() == Some(0) {
                continue;
            }
            let factors = [&rows].into_iter().chain(strides).filter(|f| f.as_constant() != Some(1));
            let Some(product) =
                factors.map(Affine::to_expr).reduce(|a, b| Expr::binary(BinOp::Mul, a, b))
            else {
                continue;
            };
            let mut condition = Expr::exact(Expr::compare(op, product, Expr::int(limit)));
            self.is_over_inputs(&condition).then_some(())?;
            condition.walk_mut(&mut avoid_zero_divisor);
            guards.push(Guard { condition, against_overflow: true });
        }
        Some(guards)
    }

    fn reads_only_inputs(&self, expr: &Expr) -> bool {
        !expr.can_fail() && self.is_over_inputs(expr)
    }

    /// Unlike [`Site::reads_only_inputs`], this lets `expr` divide.
    fn is_over_inputs(&self, expr: &Expr) -> bool {
        let is_local = |var| self.kernel.scalar_inputs().all(|input| input != var);
        !expr.reads_memory() && !expr.any(&mut |part| part.as_var().is_some_and(is_local))
    }
}

/// A guard must not fail. Where the divisor is zero the kernel will, before the value matters.
pub fn avoid_zero_divisor(expr: &mut Expr) {
    if let ExprKind::Binary(op, _, divisor) = &mut expr.kind
        && op.divides_integers(expr.ty)
        && divisor.as_int().is_none_or(|divisor| divisor == 0)
    {
        let [zero, one] = [0, 1].map(|n| Expr::constant(Value::integer(expr.ty, n)));
        let is_zero = Expr::compare(CmpOp::Eq, Expr::clone(divisor), zero);
        **divisor = Expr::select(is_zero, one, Expr::clone(divisor));
    }
}
