//! Conjunctions of constraints, and the steps that remove a variable from one.

use std::cmp::Ordering;

use super::{Answer, Linear, Unknown, gcd};

/// A shadow with more rows than this is given up.
const MAX_ROWS: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Polyhedron {
    /// Each is zero.
    pub equalities: Vec<Linear>,
    /// None is negative.
    pub inequalities: Vec<Linear>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shadow {
    /// The points above which there is a rational one. It holds the projection.
    Real,
    /// The points above which there is room for an integer. The projection holds it.
    Dark,
}

impl Polyhedron {
    pub fn rows(&self) -> impl Iterator<Item = &Linear> {
        self.equalities.iter().chain(&self.inequalities)
    }

    pub fn map(&self, change: impl Fn(&Linear) -> Linear) -> Polyhedron {
        let equalities = self.equalities.iter().map(&change).collect();
        Polyhedron { equalities, inequalities: self.inequalities.iter().map(&change).collect() }
    }

    /// One more than the last variable that occurs.
    pub fn width(&self) -> usize {
        self.rows().map(|row| row.coefficients.len()).max().unwrap_or(0)
    }

    /// Divides each row by its common factor, keeps the tightest of parallel inequalities, and turns
    /// those that meet into an equality. Gives `false` on finding a contradiction.
    pub fn normalize(&mut self) -> Answer<bool> {
        for row in &mut self.equalities {
            let remainder = reduce(row)?;
            if remainder != 0 || (row.coefficients.is_empty() && row.constant != 0) {
                return Ok(false);
            }
        }
        for row in &mut self.inequalities {
            reduce(row)?;
            if row.coefficients.is_empty() && row.constant < 0 {
                return Ok(false);
            }
        }
        self.equalities.retain(|row| !row.coefficients.is_empty());
        self.inequalities.retain(|row| !row.coefficients.is_empty());
        self.inequalities.sort_unstable_by(|a, b| {
            by_axis(a, b).then_with(|| (sign(a), a.constant).cmp(&(sign(b), b.constant)))
        });
        self.inequalities.dedup_by(|looser, tighter| looser.coefficients == tighter.coefficients);
        for at in (1..self.inequalities.len()).rev() {
            let Some([a, b]) = self.inequalities.get(at - 1..=at) else { continue };
            if by_axis(a, b).is_eq() {
                match a.constant.cmp(&-b.constant) {
                    Ordering::Less => return Ok(false),
                    Ordering::Equal => {
                        self.equalities.extend(self.inequalities.drain(at - 1..=at).take(1))
                    }
                    Ordering::Greater => {}
                }
            }
        }
        Ok(true)
    }

    /// Adds `coefficient(variable) × change` to each row, which replaces `variable` by
    /// `variable + change`.
    pub fn shift(&mut self, variable: usize, change: &Linear) -> Answer<()> {
        for row in self.equalities.iter_mut().chain(&mut self.inequalities) {
            if row.coefficient(variable) != 0 {
                *row = row.combine(1, change, row.coefficient(variable))?;
            }
        }
        Ok(())
    }

    /// The inequalities that bound `variable` from below (`side` 1) or from above (-1).
    pub fn bounds(&self, variable: usize, side: i64) -> impl Iterator<Item = &Linear> + Clone {
        self.inequalities.iter().filter(move |row| row.coefficient(variable).signum() == side)
    }

    /// Whether both shadows along `variable` are the projection.
    pub fn casts_exact_shadow(&self, variable: usize) -> bool {
        let all_units = |side| self.bounds(variable, side).all(|r| r.coefficient(variable) == side);
        all_units(1) || all_units(-1)
    }

    /// Fourier-Motzkin elimination of a variable that is in no equality.
    pub fn shadow(&self, variable: usize, kind: Shadow) -> Answer<Polyhedron> {
        let mut inequalities: Vec<Linear> = self.bounds(variable, 0).cloned().collect();
        for lower in self.bounds(variable, 1) {
            for upper in self.bounds(variable, -1) {
                let (a, b) = (lower.coefficient(variable), -upper.coefficient(variable));
                let mut row = lower.combine(b, upper, a)?;
                if kind == Shadow::Dark {
                    let room = (a - 1).checked_mul(b - 1);
                    row.constant = room.and_then(|n| row.constant.checked_sub(n)).ok_or(Unknown)?;
                }
                inequalities.push(row);
            }
            if inequalities.len() > MAX_ROWS {
                return Err(Unknown);
            }
        }
        Ok(Polyhedron { equalities: self.equalities.clone(), inequalities })
    }

    /// The same points, with each equality as two inequalities.
    pub fn into_inequalities(self) -> Answer<Vec<Linear>> {
        let mut rows = self.inequalities;
        for row in self.equalities {
            rows.extend([row.scaled(-1, 0)?, row]);
        }
        Ok(rows)
    }
}

/// Divides by the common factor of the coefficients, and returns what that left of the constant.
/// It refuses `i64::MIN`, so that every number in a normal row can be negated.
fn reduce(row: &mut Linear) -> Answer<i64> {
    if row.constant == i64::MIN || row.coefficients.contains(&i64::MIN) {
        return Err(Unknown);
    }
    let mut factor = 0;
    for (_, coefficient) in row.terms() {
        factor = if coefficient.abs() == 1 { 1 } else { gcd(coefficient.unsigned_abs(), factor) };
        if factor == 1 {
            return Ok(0);
        }
    }
    let factor = factor.max(1) as i64;
    let remainder = row.constant.rem_euclid(factor);
    row.constant = row.constant.div_euclid(factor);
    row.coefficients.iter_mut().for_each(|coefficient| *coefficient /= factor);
    Ok(remainder)
}

fn sign(row: &Linear) -> i64 {
    row.coefficients.last().map_or(0, |last| last.signum())
}

/// An order in which parallel rows are equal, whichever way they face.
fn by_axis(a: &Linear, b: &Linear) -> Ordering {
    if a.coefficients.len() != b.coefficients.len() {
        return a.coefficients.len().cmp(&b.coefficients.len());
    }
    let (sign_a, sign_b) = (sign(a), sign(b));
    for (x, y) in a.coefficients.iter().zip(&b.coefficients) {
        if x * sign_a != y * sign_b {
            return (x * sign_a).cmp(&(y * sign_b));
        }
    }
    Ordering::Equal
}
