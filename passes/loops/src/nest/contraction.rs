//! Finds contractions: nests in which parallel loops pick an element, and other loops fold values
//! into it. Products over any semiring, convolutions and sums of columns are all of this shape:
//!
//! ```text
//! for outer… { for row { for column {
//!     before;
//!     for inner… { core; }
//!     after;
//! } } }
//! ```
//!
//! The loops of the source may come in any order. Those that are not parallel keep theirs, so each
//! element sees the same operations in the same order.

use stripmine_analysis::{Affine, Effects, Facts, access};
use stripmine_ir::Scalar;
use stripmine_ir::loops::{Block, Expr, For, Kernel, Place, Stmt, StmtKind, VarId, edit, walk};

use super::band::{self, Axis, Band, IRREGULAR};
use super::domain::Range;
use super::schedule::Scop;
use super::slant::Slant;
use crate::Obstacle::{Illegal, Unprofitable, Unsupported};
use crate::rewriter::Rewriter;

pub struct Contraction<'a> {
    pub band: Band,
    pub scop: Scop<'a>,
    /// The positions in the band of the loops that go inside the tile, if its body has no loop.
    sunk: Vec<usize>,
    /// Otherwise, the loops of its body.
    nested: Vec<Axis>,
    pub before: Block,
    /// Has no loop and no store.
    pub core: Block,
    pub after: Block,
    /// The elements that the source's core stores to, and the variables that stand for them.
    pub cells: Vec<(Place, VarId)>,
    /// The variables of `before` that the core assigns.
    pub carried: Vec<VarId>,
}

/// The loops of a contraction, once its row and its column are chosen.
pub struct Loops {
    /// The positions in the band of the loops around the tile, of its row and column, and of the rest.
    pub positions: [Vec<usize>; 3],
    pub row: Option<Axis>,
    pub column: Axis,
    /// The columns of all rows together, and no others, since their operands may be copied. That
    /// holds only where [`Loops::windows`] are not empty.
    pub all_columns: Range,
    /// Their bounds depend on neither the row nor the column.
    pub inner: Vec<Axis>,
    /// Present if each row takes only a part of the one inner loop.
    pub slant: Option<Slant>,
}

impl Loops {
    /// The widths to which the columns of every row are limited, although they move with it. For
    /// `j in i..i + w` that is `w`.
    pub fn windows(&self) -> impl Iterator<Item = Affine> {
        self.column.range.spans().filter(|span| {
            self.row.as_ref().is_some_and(|row| !span.reads_var(row.var))
                && self.all_columns.spans().all(|whole| whole != *span)
        })
    }
}

impl<'a> Contraction<'a> {
    pub fn of(rewriter: &mut Rewriter, stmt: &'a Stmt) -> Option<Contraction<'a>> {
        let Some(band) = Band::of(rewriter.kernel, &rewriter.facts, stmt) else {
            return rewriter.decline(stmt, "tile", IRREGULAR);
        };
        if !band::runs_through(&band.body) {
            return rewriter.decline(
                stmt,
                "tile",
                Unsupported("its body has a jump, or a loop that is not counted"),
            );
        }
        let Some((before, nested, mut core, after)) = take_apart(rewriter, &band) else {
            let why = "as the earlier passes left it, it holds several loops in a row or one with irregular bounds";
            return rewriter.decline(stmt, "tile", Unsupported(why));
        };
        let mut stored: Vec<Place> = Vec::new();
        walk::walk_places(&core, &mut |place, stores| {
            stored.extend((stores && !stored.contains(place)).then(|| place.clone()))
        });
        let picks =
            |axis: &Axis| stored.iter().any(|it| it.indices().any(|i| i.reads_var(axis.var)));
        let folds = |&at: &usize| nested.is_empty() && !picks(&band.axes[at]);
        let sunk: Vec<usize> = (0..band.axes.len()).filter(folds).collect();
        let has_both = !nested.is_empty() || (1..band.axes.len()).contains(&sunk.len());
        if !has_both || nested.iter().any(picks) {
            let why =
                "none of its loops only accumulates into an element, so a tile would reuse little";
            return rewriter.decline(stmt, "tile", Unprofitable(why));
        }

        let scop = Scop::of_band(rewriter, stmt, &band, &[])?;
        // A loop may sink only past parallel ones.
        let passed = sunk.first().map_or(0..0, |&first| first..band.axes.len());
        if !passed.filter(|at| !sunk.contains(at)).all(|at| scop.is_parallel(at)) {
            let why = "a loop that would have to move outwards carries a dependence";
            return rewriter.decline(stmt, "tile", Illegal(why));
        }
        let effects = Effects::of(rewriter.kernel, &core);
        let carried = effects.outer_vars_assigned().collect();
        let cell = |place| keep_in_variable(rewriter.kernel, &mut core, &effects, &scop, place);
        let Some(cells) = stored.iter().map(cell).collect::<Option<_>>() else {
            let why = "another access may reach the element that it accumulates into";
            return rewriter.decline(stmt, "tile", Illegal(why));
        };
        Some(Contraction { band, scop, sunk, nested, before, core, after, cells, carried })
    }

    /// The positions of the loops that may be the row or the column.
    pub fn parallel_loops(&self) -> Vec<usize> {
        let is_free = |at: &usize| !self.sunk.contains(at) && self.scop.is_parallel(*at);
        (0..self.band.axes.len()).filter(is_free).collect()
    }

    fn inner_axes(&self) -> impl Iterator<Item = &Axis> {
        self.sunk.iter().map(|&at| &self.band.axes[at]).chain(&self.nested)
    }

    /// The variables of the inner loops, outermost first.
    pub fn inner_vars(&self) -> Vec<VarId> {
        self.inner_axes().map(|axis| axis.var).collect()
    }

    /// Whether there is one inner loop, with fewer iterations than `count`.
    pub fn has_few_terms(&self, facts: &Facts, count: i64) -> bool {
        self.inner_axes().count() == 1
            && self.inner_axes().all(|it| it.range.is_below(facts, count))
    }

    pub fn accumulators(&self) -> impl Iterator<Item = VarId> {
        self.cells.iter().map(|(_, var)| *var).chain(self.carried.iter().copied())
    }

    pub fn loops(&self, row: Option<usize>, column: usize) -> Option<Loops> {
        let is_outer = |at: &usize| Some(*at) != row && *at != column && !self.sunk.contains(at);
        let outer: Vec<usize> = (0..self.band.axes.len()).filter(is_outer).collect();
        let (tile, depth) = (row.into_iter().chain([column]).collect::<Vec<_>>(), outer.len());
        let written = band::permuted(&self.band.axes, 0, &band::vars(&self.band.axes, &outer))?;
        let mut vars = band::vars(&self.band.axes, &tile);
        let mut axes = band::permuted(&written, depth, &vars)?;
        vars.reverse();
        let is_slanted = |it: &Axis| vars.get(1) == Some(&it.var) && it.range.reads(vars[0]);
        let by_columns = match written.iter().any(is_slanted) {
            true => band::scanned(&written, depth, &vars),
            false => band::permuted(&written, depth, &vars),
        };
        let all_columns = by_columns?.swap_remove(depth).range;
        let mut inner = axes.split_off(depth + tile.len());
        inner.extend(self.nested.iter().cloned());
        let mut varying: Vec<VarId> = axes[depth..].iter().chain(&inner).map(|it| it.var).collect();
        varying.extend(self.before.iter().filter_map(Stmt::declared_var));
        let slant = match (&mut inner[..], &axes[depth..]) {
            ([inner], [row, column]) if !column.range.reads(row.var) => {
                Slant::take_from(&mut inner.range, row, self.cells.is_empty())
            }
            _ => None,
        };
        let is_fixed = |axis: &Axis| !varying.iter().any(|&var| axis.range.reads(var));
        inner.iter().all(is_fixed).then_some(())?;

        let (column, row) = (axes.pop()?, row.and_then(|_| axes.pop()));
        let positions = [outer, tile, self.sunk.clone()];
        Some(Loops { positions, row, column, all_columns, inner, slant })
    }

    /// Whether the outermost inner loop may be cut into pieces, between which other elements run.
    /// Each piece then evaluates the `let`s of `before` again.
    pub fn can_pause(&self, kernel: &Kernel) -> bool {
        let mut written = Effects::of(kernel, &self.before).arrays_written;
        written.extend(self.cells.iter().map(|(place, _)| place.array));
        let repeats = |stmt: &Stmt| match &stmt.kind {
            StmtKind::Let(_, value) => {
                !walk::arrays_read(value).iter().any(|it| written.contains(it))
            }
            StmtKind::Store(..) => true,
            _ => false,
        };
        self.before.iter().all(repeats)
            && self.carried.iter().all(|&var| kernel.vars[var].ty != Scalar::Bool)
    }
}

/// What comes before the loops in the body of `band`, those loops, their body, and the rest.
fn take_apart(rewriter: &Rewriter, band: &Band) -> Option<(Block, Vec<Axis>, Block, Block)> {
    let Some(at) = band.body.iter().position(Stmt::is_loop) else {
        let is_flat = !walk::has_loops(&band.body);
        return is_flat.then(|| (Vec::new(), Vec::new(), band.body.clone(), Vec::new()));
    };
    let (before, after) = (&band.body[..at], &band.body[at + 1..]);
    let mut facts = rewriter.facts.clone();
    for axis in &band.axes {
        let (start, end) = (axis.range.start(), axis.range.end());
        let label = band.body[at].label()?;
        facts.enter_loop(&For::new(label, axis.var, start, end, Vec::new()));
    }
    let Band { axes, body } = Band::of(rewriter.kernel, &facts, &band.body[at])?;
    let is_flat = ![before, &body, after].into_iter().any(walk::has_loops);
    is_flat.then(|| (before.to_vec(), axes, body, after.to_vec()))
}

/// Makes `core` use a new variable for `cell`, which it must reach always and by no other name.
fn keep_in_variable(
    kernel: &mut Kernel,
    core: &mut Block,
    effects: &Effects,
    scop: &Scop,
    cell: &Place,
) -> Option<(Place, VarId)> {
    let ty = kernel.layout(cell).element.as_scalar().filter(|&ty| ty != Scalar::Bool)?;
    let is_fixed = |index: &Expr| walk::reads_only(index, |var| !effects.changes_var(var));
    let is_alone = scop.touching(cell).all(|[from, to]| from == to);
    let certain = access::certain_access(core, cell)?.clone();
    let is_apart = |other: &Place| other == cell || walk::are_apart(other, cell);
    let mut is_only_store = true;
    walk::walk_places(core, &mut |place, stores| is_only_store &= !stores || is_apart(place));
    (is_alone && is_only_store && cell.indices().all(is_fixed)).then_some(())?;
    let name = kernel.arrays[cell.array].name.clone();
    let var = kernel.new_var(&name, ty, true, cell.span);
    edit::keep_in_variable(kernel, core, cell, var);
    Some((certain, var))
}
