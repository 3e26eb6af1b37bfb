//! The iterations of a band as affine constraints, and the loops that visit them in any order.
//!
//! This follows Ancourt and Irigoin, "Scanning polyhedra with DO loops" (1991). The constraints on
//! the innermost variable are its bounds, and eliminating it leaves those of the loops around it.
//! For `0 <= j <= i < n` with `i` innermost, `i` runs over `j..n`, which leaves `0 <= j < n`.

use stripmine_analysis::sets::{Answer, Linear, Set};
use stripmine_analysis::{Affine, Facts, Term, eliminate};
use stripmine_ir::loops::{Expr, VarId};
use stripmine_ir::{BinOp, CmpOp};

/// A projection with more constraints than this is given up.
const MAX_CONSTRAINTS: usize = 64;

/// From the greatest of `starts` up to, but without, the least of `ends`. Neither is empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    pub starts: Vec<Affine>,
    pub ends: Vec<Affine>,
}

impl Range {
    pub fn new(start: Affine, end: Affine) -> Range {
        Range { starts: vec![start], ends: vec![end] }
    }

    /// The values of `var` for which none of `constraints` is negative. Those in which it has another
    /// factor than 1 or -1 are left out, so a side may be missing.
    pub fn of(var: VarId, constraints: &[Affine]) -> Range {
        let side = |sign: i64| constraints.iter().filter(move |form| form.coefficient(var) == sign);
        let starts = side(1).map(|form| Affine::var(var) - form).collect();
        Range { starts, ends: side(-1).map(|form| form.clone() + &Affine::var(var) + 1).collect() }
    }

    /// The `size` values from that of `first` on.
    pub fn tile(first: VarId, size: i64) -> Range {
        Range::new(Affine::var(first), Affine::var(first) + size)
    }

    pub fn start(&self) -> Expr {
        fold(BinOp::Max, &self.starts)
    }

    pub fn end(&self) -> Expr {
        fold(BinOp::Min, &self.ends)
    }

    /// Negative if the end lies before the start.
    pub fn trips(&self) -> Expr {
        fold(BinOp::Min, &self.spans().collect::<Vec<_>>())
    }

    /// The condition that the range holds `count` values or more.
    pub fn has_at_least(&self, count: i64) -> Expr {
        Expr::compare(CmpOp::Ge, self.trips(), Expr::int(count))
    }

    /// Whether the range certainly holds fewer than `count` values.
    pub fn is_below(&self, facts: &Facts, count: i64) -> bool {
        self.spans().any(|span| facts.proves(&(-span + (count - 1))))
    }

    /// Whether the range certainly holds no value that `other` lacks.
    pub fn is_within(&self, facts: &Facts, other: &Range) -> bool {
        let meets = |own: &[Affine], bound: &Affine, sign: i64| {
            own.iter().any(|form| facts.proves(&((form.clone() - bound) * sign)))
        };
        other.starts.iter().all(|start| meets(&self.starts, start, 1))
            && other.ends.iter().all(|end| meets(&self.ends, end, -1))
    }

    pub fn forms(&self) -> impl Iterator<Item = &Affine> {
        self.starts.iter().chain(&self.ends)
    }

    pub fn reads(&self, var: VarId) -> bool {
        self.forms().any(|form| form.reads_var(var))
    }

    pub fn intersect(&self, other: &Range) -> Range {
        let mut both = self.clone();
        both.starts.extend(other.starts.iter().filter(|form| !self.starts.contains(form)).cloned());
        both.ends.extend(other.ends.iter().filter(|form| !self.ends.contains(form)).cloned());
        both
    }

    /// Without the bounds that another one certainly meets.
    pub fn pruned(mut self, facts: &Facts) -> Range {
        for (side, sign) in [(&mut self.starts, 1), (&mut self.ends, -1)] {
            for at in (0..side.len()).rev() {
                let bound = side.remove(at);
                if !side.iter().any(|other| facts.proves(&((other.clone() - &bound) * sign))) {
                    side.insert(at, bound);
                }
            }
        }
        self
    }

    /// The part that lies in the tile from `first`, which is no less than the start.
    pub fn clip(&self, first: VarId, size: i64) -> Range {
        let mut tile = Range::tile(first, size);
        tile.ends.extend(self.ends.iter().cloned());
        tile
    }

    /// The forms that are not negative exactly when `var` is in the range.
    pub fn constraints(&self, var: VarId) -> impl Iterator<Item = Affine> {
        let above = self.starts.iter().map(move |start| Affine::var(var) - start);
        above.chain(self.ends.iter().map(move |end| end.clone() - &Affine::var(var) - 1))
    }

    /// The distance from each start to each end.
    pub fn spans(&self) -> impl Iterator<Item = Affine> {
        self.ends.iter().flat_map(|end| self.starts.iter().map(|start| end.clone() - start))
    }
}

pub fn fold(op: BinOp, forms: &[Affine]) -> Expr {
    let exprs = forms.iter().map(Affine::to_expr);
    exprs.reduce(|a, b| Expr::binary(op, a, b)).expect("a range is bounded")
}

/// The range of each variable of `order`, in terms of those before it, inside loops that have
/// `enforced` some constraints. Gives `None` if one would need a division.
pub fn scan(
    mut constraints: Vec<Affine>,
    order: &[VarId],
    mut enforced: Vec<Affine>,
) -> Option<Vec<Range>> {
    let mut levels = Vec::new();
    for &var in order.iter().rev() {
        let own = eliminate(&mut constraints, var, MAX_CONSTRAINTS)?;
        own.iter().all(|form| form.coefficient(var).abs() == 1).then_some(())?;
        levels.push(own);
    }
    let range = |(&var, mut own): (&VarId, Vec<Affine>)| {
        drop_redundant(&mut own, var, &enforced);
        let range = Range::of(var, &own);
        enforced.extend(own);
        range
    };
    Some(order.iter().zip(levels.into_iter().rev()).map(range).collect())
}

/// A range that holds each value that `var` takes for any values of the `hidden` variables.
pub fn project(constraints: Vec<Affine>, hidden: &[VarId], var: VarId) -> Option<Range> {
    let range = Range::of(var, &shadow(constraints, hidden)?);
    Some(range).filter(|it| !it.starts.is_empty() && !it.ends.is_empty())
}

/// What holds of the other terms if some values of the `hidden` variables meet the constraints.
pub fn shadow(mut constraints: Vec<Affine>, hidden: &[VarId]) -> Option<Vec<Affine>> {
    hidden
        .iter()
        .rev()
        .try_for_each(|&each| eliminate(&mut constraints, each, MAX_CONSTRAINTS).map(drop))?;
    Some(constraints)
}

/// Drops the bounds of `var` that follow from its others and from what outer loops enforce.
fn drop_redundant(bounds: &mut Vec<Affine>, var: VarId, enforced: &[Affine]) {
    for at in (0..bounds.len()).rev() {
        let bound = bounds.remove(at);
        let has_rival = bounds.iter().any(|other| other.coefficient(var) == bound.coefficient(var));
        let violated = -bound.clone() - 1;
        let follows =
            has_rival && contradict(enforced.iter().chain(&*bounds).chain([&violated])) == Ok(true);
        if !follows {
            bounds.insert(at, bound);
        }
    }
}

/// Whether no values of their terms keep all the forms from being negative.
fn contradict<'a>(forms: impl Iterator<Item = &'a Affine>) -> Answer<bool> {
    let (mut set, mut terms) = (Set::universe(), Vec::<&Term>::new());
    for form in forms {
        for (term, _) in form.terms() {
            terms.extend((!terms.contains(&term)).then_some(term));
        }
        let coefficients: Vec<i64> = terms.iter().map(|term| form.coefficient_of(term)).collect();
        set = set.intersect(&Set::not_negative(Linear::new(form.constant, coefficients)))?;
    }
    set.is_empty()
}
