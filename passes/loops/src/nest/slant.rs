//! An inner loop whose length changes with the row, as in the product with a triangular matrix.
//!
//! The rows of a register tile run jammed where they all have iterations, and each on its own
//! along the diagonal. Every sum keeps its order.
//!
//! ```text
//! row 0   j j j j
//! row 1   j j j j 1
//! row 2   j j j j 2 2
//! ```

use stripmine_analysis::{Affine, Term};
use stripmine_ir::loops::VarId;

use super::band::Axis;
use super::domain::Range;

/// The one bound of the inner loop that moves, by one with each row.
pub struct Slant {
    bound: Affine,
    is_end: bool,
    row: VarId,
}

impl Slant {
    /// Widens `range` to that of the longest row, and gives the bound that it had. Unless a row
    /// `may_be_empty`, the shortest must certainly have an iteration.
    pub fn take_from(range: &mut Range, row: &Axis, may_be_empty: bool) -> Option<Slant> {
        let (Range { starts, ends }, own) = (&row.range, &*range);
        let ([first], [after], [start], [end]) =
            (&starts[..], &ends[..], &own.starts[..], &own.ends[..])
        else {
            return None;
        };
        let is_end = end.reads_var(row.var);
        let (bound, other) = if is_end { (end, start) } else { (start, end) };
        let (slope, rest) = bound.split(row.var)?;
        (slope.abs() == 1 && !rest.reads_var(row.var) && !other.reads_var(row.var)).then_some(())?;
        let slant = Slant { bound: bound.clone(), is_end, row: row.var };
        let [shortest, longest] = slant.extremes(first, &(after.clone() - 1));
        let least = if is_end { shortest - other } else { other.clone() - &shortest };
        (may_be_empty || least.as_constant().is_some_and(|trips| trips > 0)).then_some(())?;
        *range = if is_end {
            Range::new(other.clone(), longest)
        } else {
            Range::new(longest, other.clone())
        };
        Some(slant)
    }

    /// The iterations of `range` that one row has, in two parts. One of them is the same for all the
    /// rows of the register tile that starts in the current iteration of `first`.
    pub fn parts(&self, range: &Range, first: &Axis) -> [Range; 2] {
        let top = Affine::var(first.var);
        let [common, _] = self.extremes(&top, &(top.clone() + (first.step - 1)));
        let (mut early, mut late) = (range.clone(), range.clone());
        early.ends.push(common.clone());
        late.starts.push(common);
        if self.is_end { &mut late.ends } else { &mut early.starts }.push(self.bound.clone());
        [early, late]
    }

    /// The bound of the shortest and of the longest of the rows from `top` to `bottom`.
    fn extremes(&self, top: &Affine, bottom: &Affine) -> [Affine; 2] {
        let slope = self.bound.coefficient(self.row);
        let rows = if (slope > 0) == self.is_end { [top, bottom] } else { [bottom, top] };
        rows.map(|row| self.bound.without(&Term::Var(self.row)) + &(row.clone() * slope))
    }
}
