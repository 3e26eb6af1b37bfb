//! The range of each array that a block touches, for a test of overlap that ignores the rest.
//!
//! `for i in 0..n { y[i] = x[i + n]; }` does no harm if `x` and `y` are the same array of `2 * n`
//! elements. A range is that of the first subscript over all iterations, whatever the conditions.

use rustc_hash::FxHashMap;
use stripmine_ir::loops::{ArrayId, Expr, ExprKind, Kernel, Place, Stmt, StmtKind, build, walk};
use stripmine_ir::{BinOp, CmpOp, Scalar};

use crate::{Affine, Facts, Term};

/// An array with more kinds of subscripts counts as touched everywhere.
const MAX_BOUNDS: usize = 3;
/// The limit for an unsized array, which has no extent to fall back on.
const MAX_UNSIZED_BOUNDS: usize = 16;

/// A term with no more values than this, such as a loaded byte, is taken to have them all.
const SMALL_RANGE: i128 = 1 << 16;

pub struct TouchedRanges<'a> {
    kernel: &'a Kernel,
    facts: Facts,
    /// The number of loops around the block.
    depth: usize,
    /// `None` stands for the whole array.
    ranges: FxHashMap<ArrayId, Option<[Vec<Affine>; 2]>>,
}

impl<'a> TouchedRanges<'a> {
    /// `facts` hold before `block`. The ranges read only the variables that they know.
    pub fn of(kernel: &'a Kernel, facts: &Facts, block: &[Stmt]) -> TouchedRanges<'a> {
        let (depth, ranges) = (facts.loops().len(), FxHashMap::default());
        let mut touched = TouchedRanges { kernel, facts: facts.clone(), depth, ranges };
        touched.add_block(block);
        for range in touched.ranges.values_mut() {
            let is_known =
                |bound: &Affine| facts.is_stable_form(bound) && !bound.to_expr().can_fail();
            range.take_if(|bounds| !bounds.iter().flatten().all(is_known));
        }
        touched
    }

    /// The condition that the touched parts of two parameters share no byte, unless both are whole.
    pub fn apart(&self, a: ArrayId, b: ArrayId) -> Option<Expr> {
        let arrays = [a, b].map(|array| &self.kernel.arrays[array]);
        let is_plain = arrays.iter().all(|array| array.is_param() && array.strides.is_none());
        (is_plain && [a, b].iter().any(|&it| self.part(it).is_some())).then_some(())?;
        let offset = self.kernel.bytes_between(a, b);
        let [a_start, a_end] = self.bytes(a);
        let [b_start, b_end] = self.bytes(b).map(|it| Expr::binary(BinOp::Add, offset.clone(), it));
        let in_order = |end, start| Expr::compare(CmpOp::Le, end, start);
        Some(Expr::exact(in_order(a_end, b_start).or(in_order(b_end, a_start))))
    }

    /// The least first subscript of `array` and the one past the greatest, if they are known.
    pub fn rows(&self, array: ArrayId) -> Option<[Expr; 2]> {
        self.ranges.get(&array).map_or(Some([0, 0].map(Expr::int)), |it| it.as_ref().map(hull))
    }

    /// The least and the greatest first subscripts, unless they are near the ends of the array.
    fn part(&self, array: ArrayId) -> Option<&[Vec<Affine>; 2]> {
        let bounds @ [least, greatest] = self.ranges.get(&array)?.as_ref()?;
        let extent = self.facts.exact(self.kernel.arrays[array].shape.first()?);
        let is_near = |a: &Affine, b: &Affine| {
            (a.clone() - b).as_constant().is_some_and(|it| it.unsigned_abs() <= 8)
        };
        let is_whole = least.iter().any(|it| is_near(it, &Affine::default()))
            && greatest.iter().any(|it| is_near(it, &extent));
        (!is_whole).then_some(bounds)
    }

    /// The start and the end of the range, from the start of the array.
    fn bytes(&self, array: ArrayId) -> [Expr; 2] {
        let span = self.kernel.arrays[array].span;
        let Some(bounds) = self.part(array) else {
            return [Expr::int(0), self.kernel.footprint(&Place::new(array, [], span)).bytes];
        };
        let row = self
            .kernel
            .layout(&Place::new(array, [Expr::int(0)], span))
            .dimensions
            .remove(0)
            .stride;
        hull(bounds).map(|rows| build::times(rows, row.clone()))
    }

    fn add_block(&mut self, block: &[Stmt]) {
        for stmt in block {
            walk::own_places(stmt, &mut |place, _, _| self.add_place(place));
            // Conditions stay out of the facts, as vector code may ignore them for a load or a store.
            let mark = stmt.as_for().map(|for_loop| self.facts.enter_loop(for_loop));
            stmt.blocks().for_each(|inner| self.add_block(inner));
            mark.into_iter().for_each(|mark| self.facts.rewind(mark));
            if matches!(stmt.kind, StmtKind::Let(..)) {
                self.facts.pass(self.kernel, stmt);
            }
        }
    }

    fn add_place(&mut self, place: &Place) {
        let has_rows = !self.kernel.arrays[place.array].shape.is_empty();
        let index = place.indices().next().filter(|_| has_rows).map(|it| self.facts.affine(it));
        let own = index.and_then(|it| Some([self.extreme(&it, false)?, self.extreme(&it, true)?]));
        let most = if self.kernel.is_sized(place.array) { MAX_BOUNDS } else { MAX_UNSIZED_BOUNDS };
        let range = self.ranges.entry(place.array).or_insert(Some(Default::default()));
        *range = range.take().zip(own).and_then(|([least, greatest], [low, high])| {
            let bounds = [widened(least, low, i64::min), widened(greatest, high, i64::max)];
            bounds.iter().all(|it| it.len() <= most).then_some(bounds)
        });
    }

    /// A bound of `form` over the loops of the block, which is right unless evaluating it wraps.
    fn extreme(&self, form: &Affine, upper: bool) -> Option<Affine> {
        let (plain, others) = form
            .partition(|term| self.bound_of_plain(&Affine::term(term.clone()), upper).is_some());
        let bound = self.bound_of_plain(&plain, upper)?;
        others.terms().try_fold(bound, |sum, (term, times)| {
            let Term::Opaque(expr) = term else { return None };
            let bound = self.extreme_of_operation(term, expr, upper == (times > 0))?;
            sum.checked_add_scaled(&Affine::term(Term::new(bound)), times)
        })
    }

    fn bound_of_plain(&self, form: &Affine, upper: bool) -> Option<Affine> {
        let bound = if upper { Facts::greatest } else { Facts::least };
        bound(&self.facts, form, self.depth)
    }

    /// For a term that the facts cannot bound.
    fn extreme_of_operation(&self, term: &Term, expr: &Expr, upper: bool) -> Option<Expr> {
        let op = if upper { BinOp::Max } else { BinOp::Min };
        let at = |it: &Expr, upper| Some(self.extreme(&self.facts.affine(it), upper)?.to_expr());
        if let Some((factor, varying)) = self.as_product(term) {
            let product = |upper| Some(build::times(at(varying, upper)?, factor.clone()));
            return Some(Expr::binary(op, product(false)?, product(true)?));
        }
        let range = self.facts.term_range(term);
        match &expr.kind {
            _ if range.greatest - range.least <= SMALL_RANGE => {
                Some(Expr::int(if upper { range.greatest } else { range.least } as i64))
            }
            ExprKind::Select(parts) if expr.ty == Scalar::I64 => {
                Some(Expr::binary(op, at(&parts[1], upper)?, at(&parts[2], upper)?))
            }
            _ => None,
        }
    }

    /// The factor that is fixed in the block, and the one that is not.
    fn as_product<'t>(&self, term: &'t Term) -> Option<(&'t Expr, &'t Expr)> {
        let Term::Opaque(expr) = term else { return None };
        let ExprKind::Binary(BinOp::Mul, a, b) = &expr.kind else { return None };
        let is_fixed = |it: &Expr| {
            self.facts.term_depth(&Term::new(it.clone())).is_some_and(|it| it <= self.depth)
        };
        let (factor, varying) = if is_fixed(a) { (a, b) } else { (b, a) };
        (expr.ty == Scalar::I64 && is_fixed(factor) && !is_fixed(varying))
            .then_some((factor, varying))
    }
}

/// The least of the lower bounds, and one more than the greatest of the upper ones.
fn hull([least, greatest]: &[Vec<Affine>; 2]) -> [Expr; 2] {
    [(least, BinOp::Min, 0), (greatest, BinOp::Max, 1)].map(|(bounds, op, beyond)| {
        let rows = bounds.iter().map(|it| (it.clone() + beyond).to_expr());
        rows.reduce(|a, b| Expr::binary(op, a, b)).expect("it is touched")
    })
}

/// `bounds` with one more. Of two that differ by a constant, only the `wider` stays.
fn widened(mut bounds: Vec<Affine>, new: Affine, wider: fn(i64, i64) -> i64) -> Vec<Affine> {
    match bounds.iter_mut().find(|known| (new.clone() - &**known).as_constant().is_some()) {
        Some(known) => known.constant = wider(known.constant, new.constant),
        None => bounds.push(new),
    }
    bounds
}
