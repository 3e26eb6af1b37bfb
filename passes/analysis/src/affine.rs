//! Affine forms: a constant plus multiples of terms.

use std::ops::{Add, Mul, Neg, Sub};
use std::sync::Arc;

use stripmine_ir::loops::{Expr, ExprKind, VarId};
use stripmine_ir::{BinOp, CmpOp, Scalar, Span, UnOp};

/// An unknown of an affine form. Its value is that of its expression, converted as by `as i64`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    /// A variable of type `i64`.
    Var(VarId),
    /// Anything else, such as `n / 2`, `i * k`, `idx[i]` or a narrower variable.
    Opaque(Arc<Expr>),
}

impl Term {
    pub fn new(expr: Expr) -> Term {
        match expr.kind {
            ExprKind::Var(var) if expr.ty == Scalar::I64 => Term::Var(var),
            _ => Term::Opaque(Arc::new(expr)),
        }
    }

    /// As an `i64` expression.
    pub fn to_expr(&self) -> Expr {
        match self {
            Term::Var(var) => Expr::new(ExprKind::Var(*var), Scalar::I64, Span::default()),
            Term::Opaque(expr) => Expr::clone(expr).cast(Scalar::I64),
        }
    }

    /// In its own type.
    pub fn as_written(&self) -> Expr {
        if let Term::Opaque(expr) = self { Expr::clone(expr) } else { self.to_expr() }
    }

    /// The variable that it is, of whatever type.
    pub fn as_var(&self) -> Option<VarId> {
        match self {
            Term::Var(var) => Some(*var),
            Term::Opaque(expr) => expr.as_var(),
        }
    }

    pub fn reads_var(&self, var: VarId) -> bool {
        match self {
            Term::Var(own) => *own == var,
            Term::Opaque(expr) => expr.reads_var(var),
        }
    }
}

/// `constant + Σ coefficient × term`, over the true integers.
///
/// The operators wrap, as `i64` arithmetic does, so they are always right modulo 2^64. The forms
/// that [`Facts`](super::Facts) makes are small enough that the sum of a few is exact;
/// [`Affine::checked_add_scaled`] is for everything else.
#[derive(Clone, Debug)]
pub struct Form<T> {
    pub constant: i64,
    /// Each term once, with a coefficient that is not zero.
    terms: Vec<(T, i64)>,
}

/// A form whose terms are expressions.
pub type Affine = Form<Term>;

impl<T: Clone + PartialEq> Form<T> {
    pub fn constant(constant: i64) -> Form<T> {
        Form { constant, terms: Vec::new() }
    }

    pub fn term(term: T) -> Form<T> {
        Form { constant: 0, terms: vec![(term, 1)] }
    }

    pub fn terms(&self) -> impl ExactSizeIterator<Item = (&T, i64)> {
        self.terms.iter().map(|(term, coefficient)| (term, *coefficient))
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn coefficient_of(&self, term: &T) -> i64 {
        self.terms().find(|(own, _)| *own == term).map_or(0, |(_, coefficient)| coefficient)
    }

    pub fn without(&self, term: &T) -> Form<T> {
        let terms = self.terms.iter().filter(|(own, _)| own != term).cloned().collect();
        Form { constant: self.constant, terms }
    }

    /// The constant and the terms that pass `test`, and then the other terms.
    pub fn partition(&self, mut test: impl FnMut(&T) -> bool) -> (Form<T>, Form<T>) {
        let (passed, others) = self.terms.iter().cloned().partition(|(term, _)| test(term));
        (Form { constant: self.constant, terms: passed }, Form { constant: 0, terms: others })
    }

    /// Puts `value` in the place of `term`, but not inside opaque terms. Gives `None` on overflow.
    pub fn substitute(&self, term: &T, value: &Form<T>) -> Option<Form<T>> {
        self.without(term).checked_add_scaled(value, self.coefficient_of(term))
    }

    /// `self + factor × other`, unless a coefficient overflows.
    pub fn checked_add_scaled(mut self, other: &Form<T>, factor: i64) -> Option<Form<T>> {
        (!self.add_scaled(other, factor)).then_some(self)
    }

    /// `self / divisor`, if that divides every coefficient and the constant.
    pub fn divided_exactly(&self, divisor: i64) -> Option<Form<T>> {
        let divide = |n: i64| (n.checked_rem(divisor)? == 0).then(|| n / divisor);
        let terms = self.terms().map(|(term, c)| Some((term.clone(), divide(c)?)));
        Some(Form { constant: divide(self.constant)?, terms: terms.collect::<Option<_>>()? })
    }

    /// Adds `factor × other` with wrapping, and tells whether anything wrapped.
    fn add_scaled(&mut self, other: &Form<T>, factor: i64) -> bool {
        let mut wrapped = false;
        let mut accumulate = |sum: &mut i64, n: i64| {
            let exact = i128::from(*sum) + i128::from(n) * i128::from(factor);
            *sum = exact as i64;
            wrapped |= i128::from(*sum) != exact;
        };
        accumulate(&mut self.constant, other.constant);
        for (term, coefficient) in other.terms() {
            let at = self.terms.iter().position(|(own, _)| own == term).unwrap_or_else(|| {
                self.terms.push((term.clone(), 0));
                self.terms.len() - 1
            });
            accumulate(&mut self.terms[at].1, coefficient);
        }
        self.terms.retain(|&(_, coefficient)| coefficient != 0);
        wrapped
    }
}

impl Affine {
    /// A variable of type `i64`.
    pub fn var(var: VarId) -> Affine {
        Affine::term(Term::Var(var))
    }

    /// The coefficient of `var` itself. An opaque term may read it too: see [`Affine::split`].
    pub fn coefficient(&self, var: VarId) -> i64 {
        self.coefficient_of(&Term::Var(var))
    }

    pub fn reads_var(&self, var: VarId) -> bool {
        self.terms().any(|(term, _)| term.reads_var(var))
    }

    /// The `c` and `rest` of `c × var + rest`, if `rest` does not read `var`.
    pub fn split(&self, var: VarId) -> Option<(i64, Affine)> {
        let rest = self.without(&Term::Var(var));
        (!rest.reads_var(var)).then(|| (self.coefficient(var), rest))
    }

    /// An `i64` expression that equals this form modulo 2^64, written as a person would.
    pub fn to_expr(&self) -> Expr {
        let multiple = |term: &Term, factor: i64| match factor {
            1 => term.to_expr(),
            _ => Expr::binary(BinOp::Mul, Expr::int(factor), term.to_expr()),
        };
        let subtracts = |n: i64| n < 0 && n != i64::MIN;
        let added = self.terms().filter(|&(_, c)| !subtracts(c)).map(|(term, c)| multiple(term, c));
        let mut sum = added.reduce(|sum, next| Expr::binary(BinOp::Add, sum, next));
        let mut constant = self.constant;
        if sum.is_none() && (constant > 0 || self.terms.is_empty()) {
            sum = Some(Expr::int(std::mem::take(&mut constant)));
        }
        for (term, c) in self.terms().filter(|&(_, c)| subtracts(c)) {
            sum = Some(match sum {
                Some(sum) => Expr::binary(BinOp::Sub, sum, multiple(term, -c)),
                None if c == -1 => Expr::unary(UnOp::Neg, term.to_expr()),
                None => multiple(term, c),
            });
        }
        let sum = sum.expect("a form has a term or a constant");
        match constant {
            0 => sum,
            _ if subtracts(constant) => Expr::binary(BinOp::Sub, sum, Expr::int(-constant)),
            _ => Expr::binary(BinOp::Add, sum, Expr::int(constant)),
        }
    }

    /// The condition `self >= 0`, with each term on the side where it is positive. It is that only
    /// while neither side wraps.
    pub fn is_not_negative(&self) -> Expr {
        let (left, right) = self.partition(|term| self.coefficient_of(term) > 0);
        let right = -right - left.constant;
        let left = Affine { constant: 0, ..left };
        match (left.terms.is_empty(), right.constant) {
            (true, _) => {
                let limit = Expr::int(right.constant.wrapping_neg());
                Expr::compare(CmpOp::Le, Affine { constant: 0, ..right }.to_expr(), limit)
            }
            (false, 1) => Expr::compare(CmpOp::Gt, left.to_expr(), (right - 1).to_expr()),
            (false, _) => Expr::compare(CmpOp::Ge, left.to_expr(), right.to_expr()),
        }
    }
}

/// Fourier-Motzkin elimination, on forms that are not negative: replaces the constraints on `var` by
/// their rational shadow, and returns them. It gives up if more than `most` would remain.
pub fn eliminate(constraints: &mut Vec<Affine>, var: VarId, most: usize) -> Option<Vec<Affine>> {
    let own: Vec<Affine> = constraints.extract_if(.., |form| form.reads_var(var)).collect();
    for lower in own.iter().filter(|form| form.coefficient(var) > 0) {
        for upper in own.iter().filter(|form| form.coefficient(var) < 0) {
            let shadow = Affine::default()
                .checked_add_scaled(lower, -upper.coefficient(var))?
                .checked_add_scaled(upper, lower.coefficient(var))?;
            constraints.extend((!constraints.contains(&shadow)).then_some(shadow));
        }
    }
    (constraints.len() <= most).then_some(own)
}

impl<T> Default for Form<T> {
    fn default() -> Form<T> {
        Form { constant: 0, terms: Vec::new() }
    }
}

impl<T: Clone + PartialEq> PartialEq for Form<T> {
    fn eq(&self, other: &Form<T>) -> bool {
        self.constant == other.constant
            && self.terms.len() == other.terms.len()
            && self.terms().all(|(term, coefficient)| other.coefficient_of(term) == coefficient)
    }
}

impl<T: Clone + Eq> Eq for Form<T> {}

impl<T: Clone + PartialEq> Add<&Form<T>> for Form<T> {
    type Output = Form<T>;

    fn add(mut self, other: &Form<T>) -> Form<T> {
        self.add_scaled(other, 1);
        self
    }
}

impl<T: Clone + PartialEq> Sub<&Form<T>> for Form<T> {
    type Output = Form<T>;

    fn sub(mut self, other: &Form<T>) -> Form<T> {
        self.add_scaled(other, -1);
        self
    }
}

impl<T: Clone + PartialEq> Add<i64> for Form<T> {
    type Output = Form<T>;

    fn add(self, constant: i64) -> Form<T> {
        self + &Form::constant(constant)
    }
}

impl<T: Clone + PartialEq> Sub<i64> for Form<T> {
    type Output = Form<T>;

    fn sub(self, constant: i64) -> Form<T> {
        self - &Form::constant(constant)
    }
}

impl<T: Clone + PartialEq> Mul<i64> for Form<T> {
    type Output = Form<T>;

    fn mul(self, factor: i64) -> Form<T> {
        let mut product = Form::default();
        product.add_scaled(&self, factor);
        product
    }
}

impl<T: Clone + PartialEq> Neg for Form<T> {
    type Output = Form<T>;

    fn neg(self) -> Form<T> {
        self * -1
    }
}
