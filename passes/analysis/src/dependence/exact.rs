//! The exact test: the pairs of executions that meet, as an integer set.

use super::encode::{Encoder, Piecewise};
use super::equation::{Equations, Question};
use super::quick::Finding;
use super::{Component, Test};
use crate::Term;
use crate::sets::{Answer, Linear, Set};

/// The loops along which one dependence is measured. Along any further ones it may go any way.
const MAX_MEASURED: usize = 6;

/// The pairs of executions that have a dependence, and maybe more.
pub struct Meeting<'r, 'a> {
    pub encoder: Encoder<'r, 'a>,
    /// Whether the subscripts depend on nothing but loop variables and sizes.
    pub is_exact: bool,
    /// How far each common loop moves, in its own direction.
    moves: Vec<Linear>,
}

impl Meeting<'_, '_> {
    /// A lower bound of `expr`, or `None` for some negative one. It has the sign of the least value,
    /// and is exact if `point` has that. A direction needs no more, and this takes three questions
    /// at most where the least value takes dozens.
    fn floor(&self, expr: &Linear, point: &[i64]) -> Answer<Option<i64>> {
        let mut bound = expr.at(point)?;
        loop {
            let mut below = self.encoder.clone();
            below.require(Set::not_negative(expr.scaled(-1, bound)?.scaled(1, -1)?))?;
            let Some(point) = below.sample()? else { return Ok(Some(bound)) };
            bound = expr.at(&point)?.min(1);
            if bound < 0 {
                return Ok(None);
            }
        }
    }
}

impl<'r, 'a> Question<'r, 'a> {
    pub fn meeting(&self, equations: &Equations) -> Answer<Meeting<'r, 'a>> {
        let region = self.region;
        let mut encoder = Encoder::new(region, self.carrier());
        for equation in &equations.list {
            let first = encoder.form(&equation.varying[0], 0)?;
            let sum = first.combine(1, &encoder.form(&equation.fixed, 0)?, 1)?;
            let difference = sum.minus(&encoder.form(&equation.varying[1], 1)?)?;
            encoder.require(Set::zero(difference))?;
        }
        let is_index = |term: &Term| matches!(term, Term::Var(var) if region.is_index(*var));
        let is_exact = !equations.incomplete
            && !encoder.skipped_condition
            && encoder.unknowns.iter().all(|(term, _)| is_index(term));
        for (side, reference) in self.references().into_iter().enumerate() {
            encoder.enter(reference.scope, side)?;
        }
        let mut moves = Vec::new();
        for &id in self.common {
            let sign = region.loops[id].sign();
            moves.push(encoder.counter(id, 1)?.combine(sign, &encoder.counter(id, 0)?, -sign)?);
        }
        if let Some(depth) = self.level.checked_sub(1) {
            encoder.require(Set::not_negative(moves[depth].scaled(1, -1)?))?;
        }
        Ok(Meeting { encoder, is_exact, moves })
    }

    /// Sharpens what the quick tests found. Gives `None` if there is no dependence.
    pub fn test_exactly(&self, equations: &Equations, quick: &Finding) -> Answer<Option<Finding>> {
        let meeting = self.meeting(equations)?;
        let Some(point) = meeting.encoder.sample()? else { return Ok(None) };
        let mut finding = quick.clone();
        let open =
            (0..self.common.len()).filter(|&depth| quick.components[depth].distance.is_none());
        for depth in open.take(MAX_MEASURED) {
            let floor = |sign| meeting.floor(&meeting.moves[depth].scaled(sign, 0)?, &point);
            let (Ok(least), Ok(negated)) = (floor(1), floor(-1)) else { break };
            let step = self.region.loops[self.common[depth]].step();
            finding.components[depth] =
                Component::moving(least, negated.and_then(i64::checked_neg), step);
        }
        if finding.test == Test::Undecided && meeting.is_exact {
            (finding.test, finding.proven) = (Test::Omega, true);
        }
        Ok(Some(finding))
    }

    /// Whether the sets could make anything of the subscripts, as they cannot of `idx[i]`.
    pub fn is_piecewise_affine(&self, equations: &Equations) -> bool {
        let mut parts = equations.list.iter().flat_map(|e| e.varying.iter().enumerate());
        parts.all(|(side, form)| {
            form.terms().all(|(term, _)| match term {
                Term::Var(var) => self.depth_of(*var, side).is_some(),
                Term::Opaque(_) => Piecewise::of(self.region, term).is_some(),
            })
        })
    }
}
