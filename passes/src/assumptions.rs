//! What the fast version of a kernel takes for granted.
//!
//! Passes reason as if different parameters never overlapped and sizes were as they need them, and
//! record here what they relied on. One guard at the entry tests it all, and runs the checked
//! version, which is the kernel as written, if anything fails.

use stripmine_ir::CmpOp;
use stripmine_ir::loops::{ArrayId, Expr, Kernel, Place, Relation};

#[derive(Clone, Debug, PartialEq, Eq)]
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
pub struct Assumptions(Vec<Assumption>);

impl Assumptions {
    pub fn add(&mut self, assumption: Assumption) {
        use Assumption::{Disjoint, DisjointOrIdentical};
        let assumption = match assumption {
            Disjoint(a, b) => Disjoint(a.min(b), a.max(b)),
            DisjointOrIdentical(a, b) => DisjointOrIdentical(a.min(b), a.max(b)),
            condition => condition,
        };
        if !self.0.iter().any(|known| known.implies(&assumption)) {
            self.0.retain(|known| !assumption.implies(known));
            self.0.push(assumption);
        }
    }

    /// Whether the two parameters are assumed to share no byte.
    pub fn separate(&self, a: ArrayId, b: ArrayId) -> bool {
        self.0.contains(&Assumption::Disjoint(a.min(b), a.max(b)))
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Assumption> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Assumption {
    fn implies(&self, other: &Assumption) -> bool {
        match (self, other) {
            (Assumption::Disjoint(a, b), Assumption::DisjointOrIdentical(c, d)) => (a, b) == (c, d),
            _ => self == other,
        }
    }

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
                let row_extents =
                    kernel.arrays[a].shape.iter().zip(&kernel.arrays[b].shape).skip(1);
                let identical = row_extents
                    .filter(|(a, b)| a != b)
                    .map(|(a, b)| Expr::compare(CmpOp::Eq, a.clone(), b.clone()))
                    .fold(test(Relation::Identical, [a, b]), Expr::and);
                test(Relation::Disjoint, [a, b]).or(identical)
            }
        }
    }
}
