//! What a version of a kernel or of a nest takes for granted.
//!
//! Passes reason as if different parameters never overlapped and sizes were as they need them, and
//! record here what they relied on. A guard tests it all, and runs another version if anything fails.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use stripmine_ir::loops::{ArrayId, Expr, ExprKind, Kernel, Place, Relation, Stmt, build};
use stripmine_ir::{BinOp, CmpOp, Scalar, Span};

use crate::{Facts, TouchedRanges, solve};

/// With more pairs of arrays, tests of their ranges would take longer to compile than the loops.
const MOST_RANGE_TESTS: usize = 12;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Assumption {
    /// The two parameters share no byte.
    Disjoint(ArrayId, ArrayId),
    /// They share no byte or, being of one type and rank, coincide element for element.
    DisjointOrIdentical(ArrayId, ArrayId),
    /// A condition on the inputs, which cannot fail.
    Holds(Expr),
}

/// A set of assumptions, without those that others imply.
#[derive(Clone, Debug, Default)]
pub struct Assumptions {
    list: Vec<Assumption>,
    /// The position of each in the list, by the strongest assumption that implies it.
    positions: FxHashMap<Assumption, usize>,
    /// For each condition that stands in for the check of a subscript, the reference that has it.
    references: FxHashMap<Expr, Span>,
    /// For some pairs of arrays, a weaker condition that serves as well as their being disjoint.
    ranges_apart: FxHashMap<(ArrayId, ArrayId), Expr>,
    /// Whether a bounds condition may be false for a call that stays in bounds.
    pub has_guesses: bool,
}

impl Assumptions {
    pub fn add(&mut self, assumption: Assumption) {
        use Assumption::{Disjoint, DisjointOrIdentical};
        let (assumption, strongest) = match assumption {
            Disjoint(a, b) => (Disjoint(a.min(b), a.max(b)), Disjoint(a.min(b), a.max(b))),
            DisjointOrIdentical(a, b) => {
                (DisjointOrIdentical(a.min(b), a.max(b)), Disjoint(a.min(b), a.max(b)))
            }
            condition => (condition.clone(), condition),
        };
        match self.positions.entry(strongest) {
            Entry::Occupied(known) if *known.key() == assumption => {
                self.list[*known.get()] = assumption
            }
            Entry::Occupied(_) => {}
            Entry::Vacant(new) => {
                new.insert(self.list.len());
                self.list.push(assumption);
            }
        }
    }

    /// Assumes a condition that keeps the reference at `origin` in bounds.
    pub fn add_for_bounds(&mut self, condition: Expr, origin: Span) {
        self.references.entry(condition.clone()).or_insert(origin);
        self.add(Assumption::Holds(condition));
    }

    /// The reference that `condition` was assumed to keep in bounds, if that is its purpose.
    pub fn kept_in_bounds(&self, condition: &Expr) -> Option<Span> {
        self.references.get(condition).copied()
    }

    /// Whether the two parameters are assumed to share no byte.
    pub fn separate(&self, a: ArrayId, b: ArrayId) -> bool {
        let disjoint = Assumption::Disjoint(a.min(b), a.max(b));
        self.positions.get(&disjoint).is_some_and(|&at| self.list[at] == disjoint)
    }

    pub fn contains(&self, assumption: &Assumption) -> bool {
        self.list.contains(assumption)
    }

    /// Adds those of `other` that are `wanted`.
    pub fn extend(&mut self, other: &Assumptions, wanted: impl Fn(&Assumption) -> bool) {
        other.iter().filter(|it| wanted(it)).for_each(|it| self.add(it.clone()));
        self.references.extend(other.references.clone());
    }

    /// Lets two arrays overlap outside the parts of them that `block` touches.
    pub fn compare_ranges(&mut self, kernel: &Kernel, facts: &Facts, block: &[Stmt]) {
        let pairs: Vec<_> = self.list.iter().filter_map(Assumption::pair).collect();
        if (1..=MOST_RANGE_TESTS).contains(&pairs.len()) {
            let touched = TouchedRanges::of(kernel, facts, block);
            let test = |(a, b)| Some(((a, b), touched.apart(a, b)?));
            self.ranges_apart = pairs.into_iter().filter_map(test).collect();
        }
    }

    /// The test that the guard makes of one assumption.
    pub fn test(&self, kernel: &Kernel, assumption: &Assumption) -> Expr {
        let weaker = assumption.pair().and_then(|pair| self.ranges_apart.get(&pair));
        weaker.into_iter().cloned().fold(assumption.condition(kernel), Expr::or)
    }

    /// Those that a guard must test. Of bounds that differ by a constant, as those of `x[i * w]` and
    /// `x[i * w + 1]` do, the tightest implies the others. A looser one could overflow where it does not,
    /// but only for a subscript that the bound on its other side refuses.
    pub fn essential(&self) -> impl Iterator<Item = &Assumption> {
        let bounds: Vec<Option<(Expr, i128)>> = self.iter().map(Assumption::as_bound).collect();
        let mut tightest: FxHashMap<Expr, i128> = FxHashMap::default();
        for (shape, slack) in bounds.iter().flatten() {
            tightest.entry(shape.clone()).and_modify(|it| *it = *slack.min(it)).or_insert(*slack);
        }
        let is_tightest =
            move |bound: Option<(Expr, i128)>| bound.is_none_or(|it| tightest[&it.0] == it.1);
        self.iter().zip(bounds.into_iter().map(is_tightest)).filter(|it| it.1).map(|it| it.0)
    }

    /// Tests that all hold just when the entry `checks` and the guard do, and take less time. The second
    /// ones may rely on the checks.
    pub fn quick_tests(&self, kernel: &Kernel, checks: &[Expr]) -> [Vec<Expr>; 2] {
        solve::merged(checks, &self.essential().map(|it| self.test(kernel, it)).collect::<Vec<_>>())
    }

    /// All the tests, unless there are none.
    pub fn guard(&self, kernel: &Kernel) -> Option<Expr> {
        build::conjunction(self.essential().map(|it| self.test(kernel, it)).collect())
    }

    /// `facts`, and what follows from the guard having passed.
    pub fn added_to(&self, mut facts: Facts) -> Facts {
        for assumption in self.iter() {
            if let Assumption::Holds(condition) = assumption {
                facts.assume(condition, true);
            }
        }
        facts
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Assumption> {
        self.list.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }
}

impl Assumption {
    /// The pairs of arrays that one loop may have each call test. They grow as the square of arrays.
    pub const MOST_PAIRS: usize = 2048;

    fn pair(&self) -> Option<(ArrayId, ArrayId)> {
        match *self {
            Assumption::Disjoint(a, b) | Assumption::DisjointOrIdentical(a, b) => Some((a, b)),
            Assumption::Holds(_) => None,
        }
    }

    /// `exact(a <= b + slack) || others` as `exact(a <= b) || others`, and the slack.
    fn as_bound(&self) -> Option<(Expr, i128)> {
        fn split(condition: &Expr) -> Option<(Expr, i128)> {
            if let Some((first, others)) = condition.as_or() {
                return split(first).map(|(shape, slack)| (shape.or(others.clone()), slack));
            }
            let ExprKind::Exact(test) = &condition.kind else { return None };
            let ExprKind::Compare(op @ (CmpOp::Le | CmpOp::Lt), a, b) = &test.kind else {
                return None;
            };
            (a.ty == Scalar::I64).then_some(())?;
            let ((a, added), (b, allowed)) = (without_constant(a), without_constant(b));
            Some((Expr::compare(CmpOp::Le, a, b), allowed - added - i128::from(*op == CmpOp::Lt)))
        }
        if let Assumption::Holds(condition) = self { split(condition) } else { None }
    }

    /// What it says, for whole arrays.
    pub fn condition(&self, kernel: &Kernel) -> Expr {
        let test = |relation, arrays: [ArrayId; 2]| {
            let [a, b] = arrays.map(|array| Place::new(array, [], kernel.arrays[array].span));
            Expr::relation(relation, a, b)
        };
        match *self {
            Assumption::Holds(ref condition) => condition.clone(),
            Assumption::Disjoint(a, b) => test(Relation::Disjoint, [a, b]),
            Assumption::DisjointOrIdentical(a, b) => {
                let is_dense = [a, b].iter().all(|&array| kernel.arrays[array].strides.is_none());
                // What must agree for equal subscripts to reach one element.
                let spacing = |array| match is_dense {
                    true => kernel.arrays[array].shape.iter().skip(1).cloned().collect(),
                    false => kernel.strides(array),
                };
                let identical = std::iter::zip(spacing(a), spacing(b))
                    .filter(|(a, b)| a != b)
                    .map(|(a, b)| Expr::compare(CmpOp::Eq, a, b))
                    .fold(test(Relation::Identical, [a, b]), Expr::and);
                test(Relation::Disjoint, [a, b]).or(identical)
            }
        }
    }
}

/// A sum without its last term if that is a constant, and the constant.
fn without_constant(sum: &Expr) -> (Expr, i128) {
    match &sum.kind {
        _ if let Some(constant) = sum.as_int() => (Expr::int(0), constant.into()),
        ExprKind::Binary(BinOp::Add, a, b) => match without_constant(b) {
            (rest, constant) if rest.as_int() == Some(0) => (Expr::clone(a), constant),
            (rest, constant) => (Expr::binary(BinOp::Add, Expr::clone(a), rest), constant),
        },
        _ => (sum.clone(), 0),
    }
}
