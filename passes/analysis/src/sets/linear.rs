//! Affine expressions over numbered variables.

use super::{Answer, Unknown};

/// `constant + Σ coefficient(v) × v`
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Linear {
    pub constant: i64,
    /// Without zeros at the end.
    pub(super) coefficients: Vec<i64>,
}

impl Linear {
    pub fn new(constant: i64, coefficients: impl Into<Vec<i64>>) -> Linear {
        let mut coefficients = coefficients.into();
        while coefficients.last() == Some(&0) {
            coefficients.pop();
        }
        Linear { constant, coefficients }
    }

    pub fn constant(constant: i64) -> Linear {
        Linear { constant, coefficients: Vec::new() }
    }

    pub fn variable(variable: usize) -> Linear {
        let mut coefficients = vec![0; variable + 1];
        coefficients[variable] = 1;
        Linear { constant: 0, coefficients }
    }

    pub fn coefficient(&self, variable: usize) -> i64 {
        self.coefficients.get(variable).copied().unwrap_or(0)
    }

    /// The variables that occur, each with its coefficient.
    pub fn terms(&self) -> impl Iterator<Item = (usize, i64)> {
        self.coefficients.iter().copied().enumerate().filter(|&(_, coefficient)| coefficient != 0)
    }

    /// `a × self + b × other`
    pub fn combine(&self, a: i64, other: &Linear, b: i64) -> Answer<Linear> {
        let add = |sum: i64, x: i64, factor: i64| match x.checked_mul(factor) {
            Some(product) => sum.checked_add(product).ok_or(Unknown),
            None => Err(Unknown),
        };
        let mut coefficients = vec![0; self.coefficients.len().max(other.coefficients.len())];
        for (part, factor) in [(self, a), (other, b)] {
            for (sum, &x) in coefficients.iter_mut().zip(&part.coefficients) {
                if x != 0 {
                    *sum = add(*sum, x, factor)?;
                }
            }
        }
        Ok(Linear::new(add(add(0, self.constant, a)?, other.constant, b)?, coefficients))
    }

    pub fn minus(&self, other: &Linear) -> Answer<Linear> {
        self.combine(1, other, -1)
    }

    /// `factor × self + offset`
    pub fn scaled(&self, factor: i64, offset: i64) -> Answer<Linear> {
        self.combine(factor, &Linear::constant(offset), 1)
    }

    /// The value at a point, whose missing coordinates are zero.
    pub fn at(&self, point: &[i64]) -> Answer<i64> {
        let mut products = self.coefficients.iter().zip(point).map(|(c, x)| c.checked_mul(*x));
        products.try_fold(self.constant, |sum, product| sum.checked_add(product?)).ok_or(Unknown)
    }

    /// The same expression after `count` new variables were put in before the one at `position`.
    pub(super) fn with_gap(&self, position: usize, count: usize) -> Linear {
        let mut shifted = self.clone();
        if count > 0 && position < self.coefficients.len() {
            shifted.coefficients.splice(position..position, std::iter::repeat_n(0, count));
        }
        shifted
    }
}

pub fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
