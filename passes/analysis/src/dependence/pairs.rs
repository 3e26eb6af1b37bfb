//! The pairs of executions behind a dependence, for questions that its components cannot answer.

use super::encode::Encoder;
use super::equation::Question;
use super::{Dependence, DependenceGraph};
use crate::Affine;
use crate::sets::{Answer, Bounds, Linear, Set};

/// At least all the pairs of executions that have one dependence.
///
/// A question is about a sum of two forms. The first is evaluated at the earlier execution and the
/// second at the later one, so `[-i, j]` is how far `j` there lies beyond `i` here.
pub struct Pairs<'r, 'a>(Encoder<'r, 'a>);

impl<'a> DependenceGraph<'a> {
    pub fn pairs(&self, dependence: &Dependence) -> Answer<Pairs<'_, 'a>> {
        let ends = [dependence.from, dependence.to];
        let question = Question::new(&self.region, ends, dependence.level);
        let equations = question.equations(!self.guards.is_empty());
        Ok(Pairs(question.meeting(&equations)?.encoder))
    }
}

impl Pairs<'_, '_> {
    /// The bounds of a sum, or `None` if there is no pair.
    pub fn bounds(&mut self, sum: &[Affine; 2]) -> Answer<Option<Bounds>> {
        let sum = self.encode(sum)?;
        self.0.set()?.bounds(&sum)
    }

    /// Whether there may be a pair for which none of the sums is negative.
    pub fn any(&self, sums: &[[Affine; 2]]) -> Answer<bool> {
        let mut some = Pairs(self.0.clone());
        for sum in sums {
            let sum = some.encode(sum)?;
            some.0.require(Set::not_negative(sum))?;
        }
        Ok(some.0.sample()?.is_some())
    }

    fn encode(&mut self, [earlier, later]: &[Affine; 2]) -> Answer<Linear> {
        self.0.form(earlier, 0)?.combine(1, &self.0.form(later, 1)?, 1)
    }
}
