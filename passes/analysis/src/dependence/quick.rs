//! The quick tests of Goff, Kennedy and Tseng, "Practical dependence testing" (1991), which look at
//! one pair of subscripts at a time.
//!
//! | Test | Subscripts | Finding |
//! |---|---|---|
//! | ZIV | `a[3]`, `a[4]` | They never meet |
//! | Strong SIV | `a[i]`, `a[i - 16]` | They meet at a distance of 16 |
//! | GCD | `a[2 * i]`, `a[4 * j + 1]` | One is even and the other odd |
//! | Banerjee | `a[i]`, `a[i + n]` with `0 <= i < n` | Their ranges are apart |

use super::equation::{Equation, Equations, Question};
use super::{Component, Test};
use crate::sets::gcd;
use crate::{Affine, Term};

/// What is known of a dependence that may exist.
#[derive(Clone, Debug)]
pub struct Finding {
    pub components: Vec<Component>,
    pub symbolic_distance: Option<Affine>,
    pub proven: bool,
    /// [`Test::Undecided`] if the subscripts have more to say.
    pub test: Test,
}

impl Question<'_, '_> {
    /// Gives `None` if there is no dependence.
    pub fn test_quickly(&self, equations: &Equations) -> Option<Finding> {
        // How far the variable of each common loop moves, in the direction of that loop.
        let mut moves: Vec<Option<i64>> = vec![None; self.common.len()];
        moves[..self.still()].fill(Some(0));
        let (mut decided, mut symbolic_distance) = (!equations.incomplete, None);
        for equation in &equations.list {
            if !has_integer_solution(equation) {
                return None;
            }
            let strong = self.strong_siv(equation);
            match strong.as_ref().and_then(|(depth, by)| Some((*depth, by.as_constant()?))) {
                Some((depth, by)) if *moves[depth].get_or_insert(by) != by => return None,
                Some((depth, by)) if depth + 1 == self.level && !self.can_move(by) => return None,
                Some(_) => {}
                None if equation.is_trivial() => {}
                None if self.ranges_are_apart(equation) => return None,
                None => {
                    decided = false;
                    let at_level = strong.filter(|(depth, _)| depth + 1 == self.level);
                    let iterations = |(_, by): (usize, Affine)| {
                        by.divided_exactly(self.carrier()?.step()?.checked_abs()?)
                    };
                    symbolic_distance = symbolic_distance.or(at_level.and_then(iterations));
                }
            }
        }

        let steps = self.common.iter().map(|&id| self.region.loops[id].step());
        let by_unknown_step = steps.clone().zip(&moves).any(|m| matches!(m, (None, Some(1..))));
        let component = |(depth, (step, &by)): (usize, (Option<i64>, &Option<i64>))| match by {
            Some(_) => Component::moving(by, by, step),
            None if depth + 1 == self.level => Component::LATER,
            None => Component::ANY,
        };
        let components = steps.zip(&moves).enumerate().map(component).collect();
        let test = if decided { self.deciding_test() } else { Test::Undecided };
        Some(Finding { components, symbolic_distance, proven: decided && !by_unknown_step, test })
    }

    fn deciding_test(&self) -> Test {
        let [from, _] = self.references();
        let mut terms = from.subscripts.iter().flat_map(|subscript| subscript.form.terms());
        let vars = || self.common.iter().filter_map(|&id| self.region.loops[id].var());
        match from.accessed.array() {
            None => Test::Scalar,
            Some(_) if terms.any(|(term, _)| vars().any(|v| term.reads_var(v))) => Test::StrongSiv,
            Some(_) => Test::Ziv,
        }
    }

    /// For `c × i + fixed == c × i'`, the depth of the loop of `i` and how far it must move.
    fn strong_siv(&self, equation: &Equation) -> Option<(usize, Affine)> {
        let [first, second] = &equation.varying;
        let (Term::Var(var), coefficient) = first.terms().next()? else { return None };
        if first.terms().len() > 1 || first != second {
            return None;
        }
        let depth = self.depth_of(*var, 0).filter(|&depth| depth < self.common.len())?;
        let sign = self.region.loops[self.common[depth]].sign();
        Some((depth, equation.fixed.divided_exactly(coefficient * sign)?))
    }

    /// Whether the variable of the carrying loop can move on by exactly `by`.
    fn can_move(&self, by: i64) -> bool {
        let carrier = self.carrier().expect("a loop moves");
        let too_far = |[first, limit]: &[Affine; 2]| {
            let span = (limit.clone() - first) * carrier.sign();
            [first, limit].iter().all(|bound| carrier.effects.is_invariant_form(bound))
                && self.region.facts.proves(&(Affine::constant(by - 1) - &span))
        };
        by > 0
            && carrier.step().is_none_or(|step| by % step == 0)
            && !carrier.bounds.as_ref().is_some_and(too_far)
    }

    /// Banerjee's test: one side exceeds the other at every corner of the iteration space.
    fn ranges_are_apart(&self, equation: &Equation) -> bool {
        [1, -1].into_iter().any(|sign| self.always_exceeds(equation, sign) == Some(true))
    }

    /// Whether `sign × (fixed + varying[0] - varying[1])` is always positive.
    fn always_exceeds(&self, equation: &Equation, sign: i64) -> Option<bool> {
        let first = self.least_inside(&(equation.varying[0].clone() * sign), 0)?;
        let second = self.least_inside(&(equation.varying[1].clone() * -sign), 1)?;
        let is_positive = |first: &Affine, second: &Affine| {
            let sum = first.clone().checked_add_scaled(second, 1)?;
            let all_fixed = sum.terms().all(|(term, _)| self.is_fixed(term));
            let sum = sum.checked_add_scaled(&(equation.fixed.clone() - sign), sign)?;
            Some(all_fixed && self.region.facts.proves(&sum))
        };
        // What varies must not cancel: it has another value at the other end.
        let var = self.carrier().and_then(|carrier| carrier.var()).map(Term::Var);
        let mut terms = first.terms().chain(second.terms()).map(|(term, _)| term);
        terms.all(|term| self.is_fixed(term) || Some(term) == var.as_ref()).then_some(())?;
        let Some(var) = var.filter(|v| first.coefficient_of(v) | second.coefficient_of(v) != 0)
        else {
            return is_positive(&first, &second);
        };
        // The pairs of an earlier and a later iteration form a triangle.
        let carrier = self.carrier()?;
        let ([start, limit], next) = (carrier.bounds.as_ref()?, carrier.sign());
        let (after_start, before_limit) = (start.clone() + next, limit.clone() - next);
        [start, limit].iter().all(|bound| carrier.effects.is_invariant_form(bound)).then_some(())?;
        for (earlier, later) in [(start, &after_start), (start, limit), (&before_limit, limit)] {
            if !is_positive(&first.substitute(&var, earlier)?, &second.substitute(&var, later)?)? {
                return Some(false);
            }
        }
        Some(true)
    }

    /// A lower bound of `form` over the loops around one end that are inside the carrying one.
    fn least_inside(&self, form: &Affine, side: usize) -> Option<Affine> {
        let outside = if self.level > 0 { self.level } else { self.common.len() };
        let mut form = form.clone();
        for &id in self.region.loops_around(self.ends[side])[outside..].iter().rev() {
            let inner = &self.region.loops[id];
            if let (Some(var), Some(bounds)) = (inner.var(), &inner.bounds) {
                let at_limit = form.coefficient(var).signum() != inner.sign();
                form = form.substitute(&Term::Var(var), &bounds[usize::from(at_limit)])?;
            }
        }
        Some(form)
    }
}

impl Equation {
    pub fn is_trivial(&self) -> bool {
        [&self.fixed, &self.varying[0], &self.varying[1]].iter().all(|p| p.as_constant() == Some(0))
    }
}

/// The GCD test, which is also the ZIV test when there are no terms.
fn has_integer_solution(equation: &Equation) -> bool {
    let terms = equation.varying.iter().chain([&equation.fixed]).flat_map(Affine::terms);
    let divisor = terms.fold(0, |divisor, (_, c)| gcd(divisor, c.unsigned_abs()));
    equation.fixed.constant.unsigned_abs().is_multiple_of(divisor)
}
