//! Makes rectangles of a fold whose bounds move with a tiled loop, so that rows can run side by side.
//!
//! ```text
//! a triangle is split      a window is skewed
//!   ####|#                   ####          ####
//!   ####|##                   ####    →    ####
//!   ####|###                   ####        ####
//! ```

use stripmine_analysis::{Affine, Term};
use stripmine_ir::BinOp;
use stripmine_ir::loops::{Block, Expr, Stmt, StmtKind, VarId, edit};

use super::band::{self, Axis, Band};
use super::domain::Range;
use super::schedule::{Schedule, Scop};
use crate::rewriter::{Rewriter, Rule};

/// One tile of a band, in which the range of one loop moves with the variable `row`.
struct Slant<'a> {
    band: Band,
    row: VarId,
    tiles: &'a Axis,
    /// The position of that loop.
    at: usize,
}

/// Offers `rule` the rectangles of `part`, whose loop at `depth` lies within one of `tiles`.
pub fn straighten(
    rewriter: &mut Rewriter,
    part: &Stmt,
    depth: usize,
    tiles: &Axis,
    rule: Rule,
) -> Option<Block> {
    let band = Band::of(rewriter.kernel, &rewriter.facts, part)?;
    let Axis { var: row, range, .. } = band.axes.get(depth)?;
    let (row, tile) = (*row, Range::tile(tiles.var, tiles.step));
    // The rows of a statement that was shifted are not those of the tile.
    range.is_within(&rewriter.facts, &tile).then_some(())?;
    let at = band.axes.iter().rposition(|axis| axis.range.reads(row))?;
    let reads_another = |axis: &Axis| axis.var != row && band.axes[at].range.reads(axis.var);
    (!band.axes.iter().any(reads_another)).then_some(())?;
    let scop = Scop::of_band(rewriter, part, &band, &[])?;
    let slant = Slant { band, row, tiles, at };
    // Otherwise the pieces would take the terms of one sum out of their order.
    let any_order = Schedule::Written.parallel_in(Vec::from_iter(0..at));
    let split = scop.justify(rewriter, &any_order).and_then(|()| slant.split(rewriter, rule));
    let Some((condition, then)) = slant.skew(rewriter, rule) else { return split };
    let otherwise = split.unwrap_or_else(|| vec![part.clone()]);
    Some(vec![Stmt::new(StmtKind::If { condition, then, otherwise }, part.span)])
}

/// The start and the end of `range` that move with `row`, if they keep one distance.
pub fn window(range: &Range, row: VarId) -> Option<[&Affine; 2]> {
    let [start, end] = [&range.starts, &range.ends].map(|side| {
        let mut moving = side.iter().filter(|form| form.reads_var(row));
        moving.next().filter(|_| moving.next().is_none())
    });
    Some([start?, end?]).filter(|[start, end]| start.coefficient(row) == end.coefficient(row))
}

impl Slant<'_> {
    /// Index set splitting: the range that all the rows share, between the two triangles that remain.
    fn split(&self, rewriter: &mut Rewriter, rule: Rule) -> Option<Block> {
        let Axis { range, origin, .. } = &self.band.axes[self.at];
        let starts = range.starts.iter().map(|start| self.extreme(start, 1)).collect();
        let ends = range.ends.iter().map(|end| self.extreme(end, -1)).collect();
        let shared = Range { starts, ends };
        let first = Affine::term(Term::new(shared.start()));
        let last = Affine::term(Term::new(Expr::binary(BinOp::Max, shared.start(), shared.end())));
        let head =
            Range { starts: range.starts.clone(), ends: [&range.ends[..], &[first]].concat() };
        let tail = Range { starts: vec![last], ends: range.ends.clone() };
        let [head, middle, tail] = [head, shared, tail].map(|range| {
            let mut piece = self.band.clone();
            piece.axes[self.at].range = range;
            copy(rewriter, &piece)
        });
        let middle = rule(rewriter, &middle)?;
        let text = "the range that all the rows of a tile share is split off".to_owned();
        rewriter.remark(*origin, "tile", text);
        let moves = |side: &[Affine]| side.iter().any(|form| form.reads_var(self.row));
        let (head, tail) =
            (moves(&range.starts).then_some(head), moves(&range.ends).then_some(tail));
        Some(head.into_iter().chain(middle).chain(tail).collect())
    }

    /// The tile with a loop over the offsets in its window, and the condition that no border cuts that.
    fn skew(&self, rewriter: &mut Rewriter, rule: Rule) -> Option<(Expr, Block)> {
        let axis = &self.band.axes[self.at];
        let [start, end] = window(&axis.range, self.row)?;
        (!self.band.axes.iter().any(|inner| inner.range.reads(axis.var))).then_some(())?;
        let borders = |side: &[Affine]| -> Vec<Affine> {
            side.iter().filter(|form| !form.reads_var(self.row)).cloned().collect()
        };
        let before =
            borders(&axis.range.starts).into_iter().map(|it| self.extreme(start, -1) - &it);
        let after = borders(&axis.range.ends).into_iter().map(|it| it - &self.extreme(end, 1));
        let tests = before.chain(after).map(|room| room.is_not_negative());
        let condition = tests.reduce(Expr::and).unwrap_or(Expr::constant(true));

        let range = Range::new(Affine::constant(0), end.clone() - start);
        let offsets =
            Axis { origin: axis.origin, ..axis.helper(rewriter.kernel, "offset", range, 1) };
        let mut skewed = self.band.clone();
        let value = (Affine::var(offsets.var) + start).to_expr();
        edit::substitute(&mut skewed.body, axis.var, &value);
        skewed.axes[self.at] = offsets;
        let piece = copy(rewriter, &skewed);
        let block = rule(rewriter, &piece)?;
        let [old, new] = [&self.band, &skewed].map(|it| band::names(rewriter.kernel, &it.axes));
        let text =
            format!("away from the borders it counts from the start of its window: {old} → {new}");
        rewriter.remark(axis.origin, "tile", text);
        Some((condition, block))
    }

    /// The greatest (1) or the least (-1) that a bound is for any row of the tile.
    fn extreme(&self, bound: &Affine, sign: i64) -> Affine {
        let slope = bound.coefficient(self.row);
        let last = if slope * sign > 0 { self.tiles.step - 1 } else { 0 };
        bound.without(&Term::Var(self.row)) + &((Affine::var(self.tiles.var) + last) * slope)
    }
}

/// The loops of `band`, with variables of their own.
fn copy(rewriter: &mut Rewriter, band: &Band) -> Stmt {
    let loops = band.to_stmt(rewriter.kernel);
    rewriter.kernel.duplicate(&[loops]).remove(0)
}
