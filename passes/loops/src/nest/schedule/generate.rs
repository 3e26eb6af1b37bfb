//! From a schedule back to loops.
//!
//! A loop over tiles runs over the positions that its statements take, which are found by
//! projecting their domains. It adds two constraints to each statement: its position is in the
//! tile. Each constraint then becomes a bound of the innermost loop that it reads, or else an `if`
//! as far out as it can go. So a statement that follows its innermost loop has no `if` inside that.

use stripmine_analysis::{Affine, Term};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, For, Place, Stmt, StmtKind, VarId, build, walk_exprs_mut, walk_stmts_mut,
};
use stripmine_ir::{BinOp, Scalar, Span};

use super::Schedule;
use super::model::Model;
use super::rows::Row;
use crate::nest::band::{self, Axis};
use crate::nest::domain::{self, Range};
use crate::nest::{parallel, scratch};
use crate::rewriter::Rewriter;

/// The most copies of one variable.
const MAX_COPIES: i64 = 1 << 16;

/// The tiles that a thread takes at once, which repays waking it.
const TILES_PER_TASK: i64 = 4;

/// Has the last word on the loops of one part, given its statements and the tiles around it.
pub type Finish<'a> = &'a mut dyn FnMut(&mut Rewriter, &[usize], &[Axis], Block) -> Block;

/// Gives `None` if a bound would need a division, or a variable more than a tile of copies.
pub fn generate(
    rewriter: &mut Rewriter,
    model: &Model,
    schedule: &Schedule,
    finish: Finish,
) -> Option<Block> {
    let (tiles, slots, scratch) = (Vec::new(), Vec::new(), Vec::new());
    let mut generator = Generator { model, finish, rows: Vec::new(), tiles, slots, scratch };
    let loops = generator.emit(rewriter, schedule)?;
    Some([generator.scratch, loops].concat())
}

struct Generator<'a, 'f> {
    model: &'a Model<'a>,
    finish: Finish<'f>,
    /// The rows around the point that has been reached, and the loops over their tiles.
    rows: Vec<&'a Row>,
    tiles: Vec<Axis>,
    /// Where each shared variable is kept, and the declarations of those arrays.
    slots: Vec<(VarId, Place)>,
    scratch: Block,
}

/// A statement, and the constraints on it that no loop or `if` enforces yet.
type Pending = (usize, Vec<Affine>);

impl<'a> Generator<'a, '_> {
    fn emit(&mut self, rewriter: &mut Rewriter, schedule: &'a Schedule) -> Option<Block> {
        match schedule {
            Schedule::Written(group) => {
                let in_tiles = |&at: &usize| (at, self.in_tiles(at, |_| true));
                let pending = group.iter().map(in_tiles).collect();
                let block = self.written(rewriter, pending, 0)?;
                let block = rewriter.kernel.duplicate(&block);
                Some((self.finish)(rewriter, group, &self.tiles, block))
            }
            Schedule::Sequence(parts) => {
                let parts = parts.iter().map(|part| self.emit(rewriter, part));
                Some(parts.collect::<Option<Vec<Block>>>()?.concat())
            }
            Schedule::Tiles { row, size, inside } => {
                let group = inside.statements();
                let tiles = self.tiles_of(rewriter, row, *size, &group)?;
                let header = tiles.around(rewriter.kernel, Vec::new());
                self.rows.push(row);
                self.tiles.push(tiles);
                let body = rewriter.within(header.as_for()?, |rewriter| {
                    self.expand(rewriter, &group)?;
                    self.emit(rewriter, inside)
                })?;
                self.rows.pop();
                Some(vec![self.tiles.pop()?.around(rewriter.kernel, body)])
            }
            Schedule::Waves(inside) => {
                let tiles = self.emit(rewriter, inside)?.pop()?;
                in_waves(rewriter, tiles).map(|waves| vec![waves])
            }
        }
    }

    /// The constraints that keep a statement in the current tiles of some of the rows.
    fn in_tiles(&self, statement: usize, wanted: impl Fn(&Row) -> bool) -> Vec<Affine> {
        let rows = self.rows.iter().zip(&self.tiles).filter(|(row, _)| wanted(row));
        let offsets = rows.map(|(row, tiles)| {
            (row.positions[statement].clone() - &Affine::var(tiles.var), tiles.step)
        });
        offsets.flat_map(|(offset, size)| [offset.clone(), -offset + (size - 1)]).collect()
    }

    /// The loop over the tiles that hold the positions of `group` along `row`.
    fn tiles_of(
        &self,
        rewriter: &mut Rewriter,
        row: &Row,
        size: i64,
        group: &[usize],
    ) -> Option<Axis> {
        let lead = self.model.lead(group);
        let axes = &self.model.statements[lead].axes;
        let followed = axes.iter().find(|axis| axis.position() == row.bases[lead])?;
        let mut tiles = followed.tiles(rewriter.kernel, size);
        let range = |&at: &usize| {
            let statement = &self.model.statements[at];
            let offset = row.positions[at].clone() - &Affine::var(tiles.var);
            // The tiles of skewed rows would add many bounds, and seldom a tighter one.
            let outer = self.in_tiles(at, |row| !row.is_skewed);
            let constraints =
                [band::constraints(&statement.axes), outer, vec![offset.clone(), -offset]].concat();
            let hidden: Vec<VarId> = statement.axes.iter().map(|axis| axis.var).collect();
            Some(domain::project(constraints, &hidden, tiles.var)?.pruned(&rewriter.facts))
        };
        let ranges: Vec<Range> = group.iter().map(range).collect::<Option<_>>()?;
        let starts = hull(ranges.iter().map(|it| &it.starts[..]), BinOp::Min, BinOp::Max);
        let ends = hull(ranges.iter().map(|it| &it.ends[..]), BinOp::Max, BinOp::Min);
        tiles.range = Range { starts, ends };
        Some(tiles)
    }

    /// Scalar expansion: finds room for the variables whose loops have just got their last tiles.
    fn expand(&mut self, rewriter: &mut Rewriter, group: &[usize]) -> Option<()> {
        let statements = &self.model.statements;
        for &(var, depth) in self.model.shared.iter().filter(|it| it.1 == self.rows.len()) {
            let users: Vec<usize> =
                group.iter().copied().filter(|&at| statements[at].uses(var)).collect();
            let Some(&first) = users.first() else { continue };
            let (mut dimensions, mut copies) = (Vec::new(), 1i64);
            for at in 0..depth {
                let (position, tiles) = (statements[first].axes[at].position(), &self.tiles[at]);
                let shift = self.rows[at].positions[first].clone() - &position;
                let shift = shift.as_constant()?;
                let agrees =
                    |&user: &usize| self.rows[at].positions[user] == position.clone() + shift;
                users.iter().all(agrees).then_some(())?;
                copies = copies.checked_mul(tiles.step).filter(|&it| it <= MAX_COPIES)?;
                dimensions.push((position + shift - &Affine::var(tiles.var), tiles.step));
            }
            let slot = scratch::for_variable(rewriter.kernel, &mut self.scratch, var, &dimensions);
            self.slots.push((var, slot));
        }
        Some(())
    }

    /// The loops of the source from `depth` inwards, around these statements alone.
    fn written(&self, rewriter: &mut Rewriter, group: Vec<Pending>, depth: usize) -> Option<Block> {
        let axis_of = |(at, _): &Pending| self.model.statements[*at].axes.get(depth);
        let share_a_loop = |a: &Pending, b: &Pending| {
            axis_of(a).zip(axis_of(b)).is_some_and(|(a, b)| a.var == b.var)
        };
        let mut block = Vec::new();
        for run in group.chunk_by(share_a_loop) {
            let mut run = run.to_vec();
            let is_known = |at: usize, form: &Affine, depth: usize| {
                let axes = &self.model.statements[at].axes;
                axes.iter().skip(depth).all(|axis| !form.reads_var(axis.var))
            };
            let tests = enforce(&mut run, |at, form| is_known(at, form, depth));
            let inner = match axis_of(&run[0]) {
                None => self.body(run[0].0)?,
                Some(axis) => {
                    let bounds = enforce(&mut run, |at, form| {
                        form.coefficient(axis.var).abs() == 1 && is_known(at, form, depth + 1)
                    });
                    let range = axis.range.intersect(&Range::of(axis.var, &bounds));
                    let range = range.pruned(&rewriter.facts);
                    let body = self.written(rewriter, run, depth + 1)?;
                    vec![axis.over(range).around(rewriter.kernel, body)]
                }
            };
            match tests.iter().map(Affine::is_not_negative).reduce(Expr::and) {
                Some(condition) => block.push(build::if_then(condition, inner, Span::default())),
                None => block.extend(inner),
            }
        }
        Some(block)
    }

    /// A statement, with each shared variable in its slot.
    fn body(&self, at: usize) -> Option<Block> {
        let statement = &self.model.statements[at];
        let mut body = statement.body();
        for (var, _) in self.model.shared.iter().filter(|(var, _)| statement.uses(*var)) {
            let (_, slot) = self.slots.iter().find(|(own, _)| own == var)?;
            walk_exprs_mut(&mut body, &mut |expr| {
                if expr.as_var() == Some(*var) {
                    expr.kind = ExprKind::Load(Box::new(slot.clone()));
                }
            });
            walk_stmts_mut(&mut body, &mut |stmt: &mut Stmt| match &stmt.kind {
                StmtKind::Let(own, value) | StmtKind::Assign(own, value) if own == var => {
                    stmt.kind = StmtKind::Store(slot.clone(), value.clone())
                }
                _ => {}
            });
        }
        Some(body)
    }
}

/// Two loops over the tiles of a permutable band, as a wavefront. In each wave, each tile of the outer
/// loop takes a few of the inner one, and is that far behind its neighbour.
fn in_waves(rewriter: &mut Rewriter, mut stmt: Stmt) -> Option<Stmt> {
    let StmtKind::For(outer) = &mut stmt.kind else { return None };
    let [Stmt { kind: StmtKind::For(inner), .. }] = &mut outer.body[..] else { return None };
    (!inner.start.reads_var(outer.var) && !inner.end.reads_var(outer.var)).then_some(())?;
    let length = inner.step.as_int()? * if rewriter.is_eager() { 1 } else { TILES_PER_TASK };
    let kernel = &mut *rewriter.kernel;
    let wave = kernel.new_var("wave", Scalar::I64, false, Span::default());
    let steps = |from: &Expr, to: Expr, step: Expr| {
        Expr::binary(BinOp::Div, Expr::binary(BinOp::Sub, to, from.clone()), step)
    };
    let last = Expr::binary(
        BinOp::Add,
        steps(&outer.start, outer.end.clone(), outer.step.clone()),
        steps(&inner.start, inner.end.clone(), Expr::int(length)),
    );
    let delay = steps(&outer.start, kernel.read(outer.var), outer.step.clone());
    let number = Expr::binary(BinOp::Sub, kernel.read(wave), delay);
    let offset = Expr::binary(BinOp::Mul, number, Expr::int(length));
    let from = Expr::binary(BinOp::Add, inner.start.clone(), offset);
    inner.start = Expr::binary(BinOp::Max, inner.start.clone(), from.clone());
    inner.end = Expr::binary(BinOp::Min, inner.end.clone(), build::plus(from, length));
    outer.hints = parallel::hints(rewriter.context.options);
    let waves = For::new(kernel.new_label(), wave, Expr::int(0), build::plus(last, 1), vec![stmt]);
    Some(build::for_stmt(waves, Span::default()))
}

/// The constraints that suit and that all of `run` have, which are then no longer pending. Where
/// they differ in their constants, the loosest is taken, and the tighter ones stay.
fn enforce(run: &mut [Pending], suits: impl Fn(usize, &Affine) -> bool) -> Vec<Affine> {
    let loosest = |form: &Affine| {
        let slack = |(_, own): &Pending| own.iter().filter_map(|it| excess(it, form)).min();
        let slacks: Vec<i64> = run.iter().map(slack).collect::<Option<_>>()?;
        Some(form.clone() + slacks.into_iter().max()?)
    };
    let (first, forms) = &run[0];
    let common: Vec<Affine> =
        forms.iter().filter(|form| suits(*first, form)).filter_map(loosest).collect();
    let follows =
        |form: &Affine| common.iter().any(|it| excess(form, it).is_some_and(|by| by >= 0));
    run.iter_mut().for_each(|(_, own)| own.retain(|form| !follows(form)));
    common
}

/// By how much `a` exceeds `b`, if that is a constant.
fn excess(a: &Affine, b: &Affine) -> Option<i64> {
    (a.clone() - b).as_constant()
}

/// One side of a range that holds several. Each of those is bounded by the `inner` of its forms.
fn hull<'a>(sides: impl Iterator<Item = &'a [Affine]>, outer: BinOp, inner: BinOp) -> Vec<Affine> {
    let mut distinct: Vec<Vec<Affine>> = Vec::new();
    for side in sides {
        let is_alike = |known: &&mut Vec<Affine>| {
            known.len() == side.len() && known.iter().zip(side).all(|(a, b)| excess(a, b).is_some())
        };
        let Some(known) = distinct.iter_mut().find(is_alike) else {
            distinct.push(side.to_vec());
            continue;
        };
        for (known, form) in known.iter_mut().zip(side) {
            let widest = if outer == BinOp::Min { i64::min } else { i64::max };
            known.constant = widest(known.constant, form.constant);
        }
    }
    if distinct.len() == 1 {
        return distinct.remove(0);
    }
    let bound = |side: &Vec<Affine>| Affine::term(Term::new(domain::fold(inner, side)));
    vec![Affine::term(Term::new(domain::fold(
        outer,
        &distinct.iter().map(bound).collect::<Vec<_>>(),
    )))]
}
