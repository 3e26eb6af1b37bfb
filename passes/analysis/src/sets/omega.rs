//! Finds an integer point in a polyhedron, or shows that there is none.
//!
//! This is the test of Pugh, "The Omega test: a fast and practical integer programming algorithm
//! for dependence analysis" (1991), which removes one variable at a time:
//!
//! 1. An equality is brought to a coefficient of 1 by Euclid's algorithm, and solved.
//! 2. Otherwise each lower bound of a variable is paired with each upper bound. From `2x >= y` and
//!    `3x <= z` come the *real shadow* `3y <= 2z`, without which there is no `x`, and the *dark
//!    shadow* `3y + 2 <= 2z`, with which there is an integer one.
//! 3. A solution between the two lies close to a lower bound, here on `2x = y`. Each such *splinter*
//!    is tried as an equality.
//!
//! On the way back each variable gets the value nearest to zero that its bounds allow, so the points
//! are small enough to show to people.

use super::polyhedron::{Polyhedron, Shadow};
use super::{Answer, Linear, Unknown};

/// The number of rows that one question may look at.
const BUDGET: usize = 50_000;

pub fn solve(polyhedron: Polyhedron) -> Answer<Option<Vec<i64>>> {
    Solver { width: polyhedron.width(), budget: BUDGET }.solve(polyhedron)
}

struct Solver {
    width: usize,
    budget: usize,
}

type Solution = Answer<Option<Vec<i64>>>;

impl Solver {
    fn solve(&mut self, mut problem: Polyhedron) -> Solution {
        self.budget = self.budget.checked_sub(problem.rows().count() + 1).ok_or(Unknown)?;
        if !problem.normalize()? {
            return Ok(None);
        }
        if !problem.equalities.is_empty() {
            return self.solve_equality(problem);
        }
        match self.cheapest(&problem) {
            Some(variable) => self.eliminate(&problem, variable),
            None => Ok(Some(vec![0; self.width])),
        }
    }

    /// Of the variables that occur, one whose shadow is exact if possible, and has few rows.
    fn cheapest(&self, problem: &Polyhedron) -> Option<usize> {
        // For the lower and for the upper bounds: how many, and whether one has a factor.
        let mut sides = vec![[(0_usize, false); 2]; self.width];
        for row in &problem.inequalities {
            for (variable, coefficient) in row.terms() {
                let (count, steep) = &mut sides[variable][usize::from(coefficient < 0)];
                (*count, *steep) = (*count + 1, *steep || coefficient.abs() > 1);
            }
        }
        let occurring =
            sides.iter().enumerate().filter(|(_, [lower, upper])| lower.0 + upper.0 > 0);
        let cheapest = occurring.rev().min_by_key(|(_, [a, b])| (a.1 && b.1, a.0 * b.0));
        cheapest.map(|(variable, _)| variable)
    }

    fn solve_equality(&mut self, mut problem: Polyhedron) -> Solution {
        let terms = problem.equalities.iter().flat_map(|row| row.terms().map(move |t| (row, t)));
        let (row, (variable, pivot)) = terms
            .min_by_key(|(_, (_, coefficient))| coefficient.abs())
            .expect("rows are not empty");
        let change = if pivot.abs() == 1 {
            row.scaled(-pivot, 0)?
        } else {
            // This leaves each other coefficient of the row at its remainder by the pivot.
            let mut quotients: Vec<i64> = row.coefficients.iter().map(|c| -(c / pivot)).collect();
            quotients[variable] = 0;
            Linear::new(-(row.constant / pivot), quotients)
        };
        problem.shift(variable, &change)?;
        let Some(mut point) = self.solve(problem)? else { return Ok(None) };
        point[variable] = point[variable].checked_add(change.at(&point)?).ok_or(Unknown)?;
        Ok(Some(point))
    }

    fn eliminate(&mut self, problem: &Polyhedron, variable: usize) -> Solution {
        if let Some(mut point) = self.solve(problem.shadow(variable, Shadow::Dark)?)? {
            point[variable] = nearest_to_zero(problem, variable, &point)?;
            return Ok(Some(point));
        }
        if problem.casts_exact_shadow(variable)
            || self.solve(problem.shadow(variable, Shadow::Real)?)?.is_none()
        {
            return Ok(None);
        }
        let uppers = problem.bounds(variable, -1).map(|upper| -upper.coefficient(variable));
        let steepest = i128::from(uppers.max().expect("an inexact shadow has both sides"));
        for lower in problem.bounds(variable, 1) {
            let slope = i128::from(lower.coefficient(variable));
            for gap in 0..=(steepest * slope - steepest - slope).div_euclid(steepest) {
                let mut splinter = problem.clone();
                splinter.equalities.push(lower.scaled(1, -gap as i64)?);
                if let Some(point) = self.solve(splinter)? {
                    return Ok(Some(point));
                }
            }
        }
        Ok(None)
    }
}

/// A value for `variable`, which is still zero in `point`.
fn nearest_to_zero(problem: &Polyhedron, variable: usize, point: &[i64]) -> Answer<i64> {
    let mut value = 0;
    for side in [1, -1] {
        for row in problem.bounds(variable, side) {
            let room = row.at(point)?.div_euclid(row.coefficient(variable).abs());
            if room < 0 {
                let bound = room.checked_mul(-side).ok_or(Unknown)?;
                value = if side > 0 { bound.max(value) } else { bound.min(value) };
            }
        }
    }
    Ok(value)
}
