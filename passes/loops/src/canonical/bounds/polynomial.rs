//! Forms that are affine in the loop variables, with coefficients that depend on the inputs.

use stripmine_analysis::{Affine, Facts, Term, magnitude};
use stripmine_ir::loops::{Expr, ExprKind};
use stripmine_ir::{BinOp, CmpOp, Scalar};

/// `affine + Σ factor × form` over the true integers, as `i * n + j` is.
#[derive(Clone)]
pub struct Polynomial {
    affine: Affine,
    /// Each factor depends only on the inputs.
    products: Vec<(Expr, Affine)>,
}

impl From<Affine> for Polynomial {
    fn from(affine: Affine) -> Polynomial {
        Polynomial { affine, products: Vec::new() }
    }
}

impl Polynomial {
    /// Opens up the products in `form`. The result equals it modulo 2^64.
    pub fn expand(facts: &Facts, form: &Affine, is_input: &impl Fn(&Expr) -> bool) -> Polynomial {
        let mut sum = Polynomial::from(form.clone());
        for (term, coefficient) in form.terms() {
            let Term::Opaque(expr) = term else { continue };
            let ExprKind::Binary(BinOp::Mul, a, b) = &expr.kind else { continue };
            let (factor, varying) = if is_input(a) { (a, b) } else { (b, a) };
            // Only a product that can be negated opens up, so that `-form` gives the opposite result.
            let scaled = |by: i64| Affine::default().checked_add_scaled(&facts.affine(varying), by);
            if expr.ty == Scalar::I64
                && is_input(factor)
                && !is_input(varying)
                && let Some((scaled, _)) = scaled(coefficient).zip(scaled(-coefficient))
            {
                let inner = Self::expand(facts, &scaled, is_input);
                sum.affine = sum.affine.without(term);
                sum.products.push((Expr::clone(factor), inner.affine));
                for (other, form) in inner.products {
                    sum.products.push((Expr::binary(BinOp::Mul, Expr::clone(factor), other), form));
                }
            }
        }
        sum
    }

    pub fn as_affine(&self) -> Option<&Affine> {
        self.products.is_empty().then_some(&self.affine)
    }

    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        let forms = self.products.iter().map(|(_, form)| form).chain([&self.affine]);
        forms.flat_map(|form| form.terms().map(|(term, _)| term))
    }

    /// The coefficient of `term`.
    pub fn slope(&self, term: &Term) -> Expr {
        let products =
            self.products.iter().filter_map(|(factor, form)| match form.coefficient_of(term) {
                0 => None,
                1 => Some(factor.clone()),
                n => Some(Expr::binary(BinOp::Mul, Expr::int(n), factor.clone())),
            });
        let constant = Some(self.affine.coefficient_of(term)).filter(|&n| n != 0).map(Expr::int);
        products
            .chain(constant)
            .reduce(|a, b| Expr::binary(BinOp::Add, a, b))
            .unwrap_or(Expr::int(0))
    }

    pub fn substitute(&self, term: &Term, value: &Affine) -> Option<Polynomial> {
        let mut products = Vec::new();
        for (factor, form) in &self.products {
            let form = form.substitute(term, value)?;
            products.extend((form.as_constant() != Some(0)).then(|| (factor.clone(), form)));
        }
        Some(Polynomial { affine: self.affine.substitute(term, value)?, products })
    }

    /// The test `self < 0`, with what is subtracted on the other side.
    pub fn is_negative(&self, facts: &Facts) -> Expr {
        let affine = with_constants_cancelled(facts, &self.affine);
        let (mut left, mut right) = (Affine::default(), Affine::default());
        for (term, coefficient) in affine.terms() {
            let side = if coefficient > 0 { &mut left } else { &mut right };
            *side = Affine::term(term.clone()) * coefficient.wrapping_abs() + &*side;
        }
        let (op, constant) = match affine.constant {
            constant @ ..0 => (CmpOp::Le, constant + 1),
            constant => (CmpOp::Lt, constant),
        };
        match constant < 0 {
            true => right.constant = -constant,
            false => left.constant = constant,
        }
        let fits = |side: &Affine| facts.form_range(side).fits(Scalar::I64);
        // An overflow of the greater side would fail a test that holds, so `a <= k + n` is `a - n <= k`.
        if self.products.is_empty() && !fits(&right) {
            let (small, large) =
                right.partition(|term| magnitude::cannot_wrap(facts, &Affine::term(term.clone())));
            let lowered = left.clone() - &small;
            if fits(&lowered) && fits(&large) {
                (left, right) = (lowered, large);
            }
        }
        let is_exact = self.products.is_empty() && fits(&left) && fits(&right);
        let products = self.products.iter();
        let products =
            products.map(|(by, form)| Expr::binary(BinOp::Mul, form.to_expr(), by.clone()));
        let rest = (left.as_constant() != Some(0)).then(|| left.to_expr());
        let sum = products.chain(rest).reduce(|a, b| Expr::binary(BinOp::Add, a, b));
        let (left, right) = (sum.unwrap_or(Expr::int(0)), right.to_expr());
        let test = match left.as_const() {
            Some(_) => Expr::compare(op.swapped(), right, left),
            None => Expr::compare(op, left, right),
        };
        if is_exact { test } else { Expr::exact(test) }
    }
}

/// Constants near the ends of `i64` are terms of their own. This adds them up, if little is left of them.
fn with_constants_cancelled(facts: &Facts, form: &Affine) -> Affine {
    let (constants, rest) = form.partition(|term| term.as_written().as_const().is_some());
    match magnitude::cannot_wrap(facts, &constants) {
        true => rest + facts.form_range(&constants).least as i64,
        false => form.clone(),
    }
}
