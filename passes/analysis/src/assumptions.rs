//! What the fast version of a kernel takes for granted.
//!
//! Passes reason as if different parameters never overlapped and sizes were as they need them, and
//! record here what they relied on. One guard at the entry tests it all, and runs the checked
//! version, which is the kernel as written, if anything fails.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use stripmine_ir::loops::{ArrayId, Expr, Kernel, Place, Relation};
use stripmine_ir::{CmpOp, Span};

use crate::Facts;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Assumption {
    /// The two parameters share no byte.
    Disjoint(ArrayId, ArrayId),
    /// They share no byte or, being of one type and rank, coincide element for element.
    DisjointOrIdentical(ArrayId, ArrayId),
    /// A condition on the sizes and scalar parameters, which cannot fail.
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

    /// The test that the guard makes.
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

/// What is known on entry to the fast version.
pub fn entry_facts(kernel: &Kernel, assumptions: &Assumptions) -> Facts {
    let mut facts = Facts::new(kernel);
    for assumption in assumptions.iter() {
        if let Assumption::Holds(condition) = assumption {
            facts.assume(condition, true);
        }
    }
    facts
}
