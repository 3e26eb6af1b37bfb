//! The paths through an iteration, as a decision tree over its conditions.

use stripmine_analysis::values::{Def, Premise, ValueId, Values};
use stripmine_analysis::{ScalarEvolution, Widened};
use stripmine_ir::{BinOp, UnOp};

const MOST_PATHS: usize = 32;

/// What has been found out on each path.
pub(super) enum Paths<T> {
    Leaf(T),
    /// A condition, the paths on which it holds, and the others.
    Branch(ValueId, Box<[Paths<T>; 2]>),
}

/// One path so far, to ask questions of.
pub(super) struct Path<'e, 'a> {
    pub evolution: &'e mut ScalarEvolution<'a>,
    premise: Premise,
}

/// Why a question has no answer.
pub(super) enum Unknown {
    /// It has one on either side of this condition.
    Until(ValueId),
    Ever,
}

impl<T> Paths<T> {
    /// Splits the iterations in which `known` holds until `question` has an answer on each path.
    pub fn of(
        evolution: &mut ScalarEvolution,
        known: ValueId,
        question: &mut impl FnMut(&mut Path) -> Result<T, Unknown>,
    ) -> Option<Paths<T>> {
        Paths::split(evolution, known, question, &mut { MOST_PATHS - 1 })
    }

    fn split(
        evolution: &mut ScalarEvolution,
        known: ValueId,
        question: &mut impl FnMut(&mut Path) -> Result<T, Unknown>,
        budget: &mut usize,
    ) -> Option<Paths<T>> {
        let premise = evolution.iteration.values.premise(known);
        let condition = match question(&mut Path { evolution, premise }) {
            Ok(answer) => return Some(Paths::Leaf(answer)),
            Err(Unknown::Until(condition)) => first_atom(evolution.values(), condition),
            Err(Unknown::Ever) => return None,
        };
        *budget = budget.checked_sub(1)?;
        let values = &mut evolution.iteration.values;
        let [holds, fails] = [condition, values.not(condition)].map(|it| values.and(known, it));
        let then = Paths::split(evolution, holds, question, budget)?;
        let otherwise = Paths::split(evolution, fails, question, budget)?;
        Some(Paths::Branch(condition, Box::new([then, otherwise])))
    }

    pub fn leaves(&self) -> Vec<&T> {
        match self {
            Paths::Leaf(answer) => vec![answer],
            Paths::Branch(_, sides) => sides.iter().flat_map(Paths::leaves).collect(),
        }
    }

    /// A value that is what `choice` gives on each path. Where that gives none, any will do.
    pub fn choose(
        &self,
        values: &mut Values,
        choice: &impl Fn(&T) -> Option<ValueId>,
    ) -> Option<ValueId> {
        match self {
            Paths::Leaf(answer) => choice(answer),
            Paths::Branch(condition, sides) => match sides
                .each_ref()
                .map(|it| it.choose(values, choice))
            {
                [Some(then), Some(otherwise)] => Some(values.select(*condition, then, otherwise)),
                [then, otherwise] => then.or(otherwise),
            },
        }
    }
}

impl Path<'_, '_> {
    pub fn holds(&mut self, condition: ValueId) -> Result<bool, Unknown> {
        let condition = self.evolution.iteration.values.given(condition, &mut self.premise);
        let known = self.evolution.values().as_const(condition);
        known.map(|it| it.is_true()).ok_or(Unknown::Until(condition))
    }

    /// The integer `value` as a sum, in which no term is a choice that varies.
    pub fn sum(&mut self, value: ValueId) -> Result<Widened, Unknown> {
        let value = self.evolution.iteration.values.given(value, &mut self.premise);
        let sum = self.evolution.widened(value);
        let values = &mut self.evolution.iteration.values;
        let varying: Vec<ValueId> =
            sum.form.terms().map(|it| *it.0).filter(|&term| !values.is_invariant(term)).collect();
        match varying.into_iter().find_map(|term| values.as_choice(term)) {
            Some([condition, ..]) => Err(Unknown::Until(condition)),
            None => Ok(sum),
        }
    }
}

/// The part of `condition` that is evaluated first, and is not made of others.
fn first_atom(values: &Values, condition: ValueId) -> ValueId {
    match *values.def(condition) {
        Def::Unary(UnOp::Not, first)
        | Def::Binary(BinOp::And, [first, _], _)
        | Def::Select([first, ..]) => first_atom(values, first),
        _ => condition,
    }
}
