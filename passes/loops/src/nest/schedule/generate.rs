//! From a schedule back to loops.
//!
//! A loop over tiles runs over the positions that its statements take, which are found by
//! projecting their domains. It adds two constraints to each statement: its position is in the
//! tile. Each constraint then becomes a bound of the innermost loop that it reads, or else an `if`
//! as far out as it can go. So a statement that follows its innermost loop has no `if` inside that.
//! Loops that change places get their new bounds from [`domain`].

use stripmine_analysis::{Affine, Term};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, For, Place, Stmt, StmtKind, VarId, build, walk_exprs_mut, walk_stmts_mut,
};
use stripmine_ir::{BinOp, Scalar, Span};

use super::{Model, Proposal, Row, Run, Schedule, Split, Statement};
use crate::Obstacle::{self, Unprofitable, Unsupported};
use crate::nest::band::{self, Axis};
use crate::nest::domain::{self, Range};
use crate::nest::{jam, parallel, scratch};
use crate::rewriter::Rewriter;

/// The most copies of one variable.
const MAX_COPIES: i64 = 1 << 16;

/// The tiles that a thread takes at once, which repays waking it.
const TILES_PER_TASK: i64 = 4;

pub fn generate(
    rewriter: &mut Rewriter,
    model: &Model,
    proposal: Proposal,
) -> Result<Block, Obstacle> {
    let mut generator = Generator {
        model,
        proposal,
        has_helped: proposal.finish.is_none(),
        run: None,
        rows: Vec::new(),
        tiles: Vec::new(),
        shared: model.shared.clone(),
        slots: Vec::new(),
        scratch: Vec::new(),
    };
    let piece = |at: usize| {
        let Statement { axes, body, .. } = &model.statements[at];
        Piece { at, axes: axes.clone(), body, pending: Vec::new(), excluded: Vec::new() }
    };
    let pieces = model.all().into_iter().map(piece).collect();
    match generator.emit(rewriter, proposal.schedule, pieces, 0) {
        Some(loops) if generator.has_helped => Ok([generator.scratch, loops].concat()),
        Some(_) => Err(Unprofitable("no part of it would gain from having its loops to itself")),
        None => Err(Unsupported("its bounds would need a division, or a variable too many copies")),
    }
}

struct Generator<'a> {
    model: &'a Model<'a>,
    proposal: Proposal<'a>,
    has_helped: bool,
    /// The mark for the next loop.
    run: Option<Run>,
    /// The rows around the point that has been reached, and the loops over their tiles.
    rows: Vec<&'a Row>,
    tiles: Vec<Axis>,
    /// The variables that need expanding, where each is kept, and the declarations of those arrays.
    shared: Vec<(VarId, usize)>,
    slots: Vec<(VarId, Place)>,
    scratch: Block,
}

/// Some iterations of a statement.
#[derive(Clone)]
struct Piece<'p> {
    at: usize,
    /// Its loops, in their present order.
    axes: Vec<Axis>,
    body: &'p [Stmt],
    /// The constraints on it that no loop or `if` enforces yet.
    pending: Vec<Affine>,
    /// If there are any, it lacks the iterations that meet them all.
    excluded: Vec<Affine>,
}

impl<'a> Generator<'a> {
    /// The first `depth` loops of each piece are open.
    fn emit(
        &mut self,
        rewriter: &mut Rewriter,
        schedule: &'a Schedule,
        mut pieces: Vec<Piece>,
        depth: usize,
    ) -> Option<Block> {
        let (model, group) = (self.model, pieces.iter().map(|it| it.at).collect::<Vec<_>>());
        match schedule {
            Schedule::Written => {
                let mut block = self.open(rewriter, pieces, depth, None)?;
                if let Some(finish) = self.proposal.finish {
                    block = rewriter.kernel.duplicate(&block);
                    self.has_helped |= finish(rewriter, &group, &self.tiles, &mut block);
                }
                Some(block)
            }
            Schedule::Sequence(parts) => {
                let parts = parts.iter().map(|(group, part)| {
                    let own = pieces.extract_if(.., |it| group.contains(&it.at)).collect();
                    self.emit(rewriter, part, own, depth)
                });
                Some(parts.collect::<Option<Vec<Block>>>()?.concat())
            }
            Schedule::Loops(loops, inside) => {
                for piece in &mut pieces {
                    let vars = band::vars(&model.statements[piece.at].axes, loops);
                    piece.axes = band::permuted(&piece.axes, depth, &vars)?;
                }
                self.open(rewriter, pieces, depth, Some((depth + loops.len(), inside)))
            }
            Schedule::Tiles { row, size, inside } => {
                let tiles = self.tiles_of(rewriter, row, *size, &pieces, depth)?;
                self.rows.push(row);
                self.tiles.push(tiles.clone());
                pieces.iter_mut().for_each(|it| it.pending.extend(in_tile(it.at, row, &tiles)));
                if let Schedule::Split(split) = &**inside {
                    let waits = |at: &&usize| split.waits[**at].is_some();
                    let late = || group.iter().filter(waits).map(|&at| &model.statements[at]);
                    self.shared.retain(|&(var, _)| late().any(|it| it.uses(var)));
                }
                let block = self.around(rewriter, tiles, |this, rewriter| {
                    this.expand(rewriter, &group)?;
                    this.emit(rewriter, inside, pieces, depth)
                });
                self.rows.pop().and(self.tiles.pop()).and(block)
            }
            Schedule::Waves(inside) => {
                let tiles = self.emit(rewriter, inside, pieces, depth)?.pop()?;
                in_waves(rewriter, tiles).map(|waves| vec![waves])
            }
            Schedule::Split(split) => self.split(rewriter, split, pieces),
            Schedule::Parallel(_, inside) => self.emit(rewriter, inside, pieces, depth),
            Schedule::Mark(run, inside) => {
                self.run = Some(*run);
                self.emit(rewriter, inside, pieces, depth)
            }
            Schedule::Choice(condition, both) => {
                let then = self.emit(rewriter, &both[0], pieces.clone(), depth)?;
                let otherwise = self.emit(rewriter, &both[1], pieces, depth)?;
                let choice = StmtKind::If { condition: condition.clone(), then, otherwise };
                Some(vec![Stmt::new(choice, model.block[0].span)])
            }
            Schedule::Microkernel(_) => self.proposal.microkernel.map(|emit| emit(rewriter)),
        }
    }

    /// The two parts of a tile of the outermost loop.
    fn split(
        &mut self,
        rewriter: &mut Rewriter,
        split: &'a Split,
        pieces: Vec<Piece>,
    ) -> Option<Block> {
        let start = Affine::var(self.tiles.last()?.var);
        // A variable waits in its slot only from the end of one part to the start of the other.
        let (mut saves, mut restores) = (Vec::new(), Vec::new());
        for (var, _) in std::mem::take(&mut self.shared) {
            let (slot, value) = (self.slot(var)?, rewriter.kernel.read(var));
            let load = Expr::load(slot.clone(), value.ty);
            restores.push(Stmt::new(StmtKind::Let(var, load), value.span));
            saves.push(scratch::store(slot, value));
        }
        let outermost = Piece { axes: pieces[0].axes[..1].to_vec(), ..pieces[0].clone() };
        let mut late = vec![Piece { body: &restores, ..outermost.clone() }];
        let mut pieces = pieces;
        pieces.retain_mut(|piece| {
            let Some(forms) = &split.waits[piece.at] else { return true };
            let forms: Vec<Affine> = forms.iter().map(|it| it.clone() - &start).collect();
            late.push(Piece { pending: [&piece.pending[..], &forms].concat(), ..piece.clone() });
            piece.excluded = forms;
            !piece.excluded.is_empty()
        });
        pieces.push(Piece { body: &saves, ..outermost });
        let early = self.open(rewriter, pieces, 0, None)?;
        Some([early, self.emit(rewriter, &split.late, late, 0)?].concat())
    }

    /// The loop of `axis`, as the last mark wants it, around what `body` makes inside it.
    fn around(
        &mut self,
        rewriter: &mut Rewriter,
        mut axis: Axis,
        body: impl FnOnce(&mut Self, &mut Rewriter) -> Option<Block>,
    ) -> Option<Block> {
        let (run, header) = (self.run.take(), axis.around(rewriter.kernel, Vec::new()));
        let body = rewriter.within(header.as_for()?, |rewriter| body(self, rewriter))?;
        match run {
            Some(Run::Unrolled(by)) => {
                return Some(jam::unrolled(rewriter.kernel, &axis, by, body));
            }
            Some(Run::Lanes(lanes)) => axis.hints = jam::in_lanes(rewriter, lanes, 1),
            Some(Run::Scalar) => axis.hints = jam::scalar(),
            None => {}
        }
        Some(vec![axis.around(rewriter.kernel, body)])
    }

    /// The loop over the tiles that hold the positions of `pieces` along `row`.
    fn tiles_of(
        &self,
        rewriter: &mut Rewriter,
        row: &Row,
        size: i64,
        pieces: &[Piece],
        depth: usize,
    ) -> Option<Axis> {
        let lead = pieces.iter().rev().max_by_key(|piece| piece.axes.len())?;
        let followed = lead.axes.iter().find(|axis| axis.position() == row.bases[lead.at])?;
        let mut tiles = followed.tiles(rewriter.kernel, size);
        let range = |Piece { at, axes, .. }: &Piece| {
            let offset = row.positions[*at].clone() - &Affine::var(tiles.var);
            let mut constraints = band::constraints(&axes[depth..]);
            // The tiles of skewed rows would add many bounds, and seldom a tighter one.
            let outer = self.rows.iter().zip(&self.tiles).filter(|(row, _)| !row.is_skewed);
            constraints.extend(outer.flat_map(|(row, tiles)| in_tile(*at, row, tiles)));
            constraints.extend([offset.clone(), -offset]);
            let hidden: Vec<VarId> = axes[depth..].iter().map(|axis| axis.var).collect();
            Some(domain::project(constraints, &hidden, tiles.var)?.pruned(&rewriter.facts))
        };
        let ranges: Vec<Range> = pieces.iter().map(range).collect::<Option<_>>()?;
        let starts = hull(ranges.iter().map(|it| &it.starts[..]), BinOp::Min, BinOp::Max);
        let ends = hull(ranges.iter().map(|it| &it.ends[..]), BinOp::Max, BinOp::Min);
        tiles.range = Range { starts, ends };
        Some(tiles)
    }

    /// Scalar expansion: finds room for the variables whose loops have just got their last tiles.
    fn expand(&mut self, rewriter: &mut Rewriter, group: &[usize]) -> Option<()> {
        let statements = &self.model.statements;
        for &(var, depth) in self.shared.iter().filter(|it| it.1 == self.rows.len()) {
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

    /// The loops of `pieces` from `depth` inwards, or only `until` a depth at which a schedule goes on.
    fn open(
        &mut self,
        rewriter: &mut Rewriter,
        pieces: Vec<Piece>,
        depth: usize,
        until: Option<(usize, &'a Schedule)>,
    ) -> Option<Block> {
        if let Some((_, inside)) = until.filter(|it| it.0 == depth) {
            return self.emit(rewriter, inside, pieces, depth);
        }
        let share_a_loop = |a: &Piece, b: &Piece| {
            a.axes.get(depth).zip(b.axes.get(depth)).is_some_and(|(a, b)| a.var == b.var)
        };
        let mut block = Vec::new();
        for run in pieces.chunk_by(share_a_loop) {
            let mut run = run.to_vec();
            let tests = enforce(&mut run, |piece, form| piece.knows(form, depth));
            let inner = match run[0].axes.get(depth).cloned() {
                None => self.body(&run[0])?,
                Some(axis) => {
                    let bounds = enforce(&mut run, |piece, form| {
                        form.coefficient(axis.var).abs() == 1 && piece.knows(form, depth + 1)
                    });
                    let mut range = axis.range.intersect(&Range::of(axis.var, &bounds));
                    if let [only] = &mut run[..] {
                        only.exclude(&mut range, depth);
                    }
                    let axis = axis.over(range.pruned(&rewriter.facts));
                    self.around(rewriter, axis, |this, it| this.open(it, run, depth + 1, until))?
                }
            };
            match tests.iter().map(Affine::is_not_negative).reduce(Expr::and) {
                Some(condition) => block.push(build::if_then(condition, inner, Span::default())),
                None => block.extend(inner),
            }
        }
        Some(block)
    }

    fn slot(&self, var: VarId) -> Option<Place> {
        self.slots.iter().find(|(own, _)| *own == var).map(|(_, slot)| slot.clone())
    }

    /// A statement, with each shared variable in its slot.
    fn body(&self, piece: &Piece) -> Option<Block> {
        let statement = &self.model.statements[piece.at];
        let mut body = piece.excluded.is_empty().then(|| piece.body.to_vec())?;
        for (var, _) in self.shared.iter().filter(|(var, _)| statement.uses(*var)) {
            let slot = self.slot(*var)?;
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

impl Piece<'_> {
    /// Whether `form` has its value once the first `depth` loops are open.
    fn knows(&self, form: &Affine, depth: usize) -> bool {
        self.axes.iter().skip(depth).all(|axis| !form.reads_var(axis.var))
    }

    /// Ends the `range` of the loop at `depth` before the excluded iterations, if they are its last.
    fn exclude(&mut self, range: &mut Range, depth: usize) {
        let var = self.axes[depth].var;
        if let Some((own, outer)) = self.excluded.split_last()
            && own.coefficient(var) == 1
            && self.knows(own, depth + 1)
            && outer.iter().all(|form| self.knows(form, depth))
        {
            let whole = range.end();
            range.ends.push(Affine::var(var) - own);
            let escapes = outer.iter().map(|form| (-form.clone() - 1).is_not_negative());
            if let Some(escapes) = escapes.reduce(Expr::or) {
                range.ends =
                    vec![Affine::term(Term::new(Expr::select(escapes, whole, range.end())))];
            }
            self.excluded.clear();
        }
    }
}

/// The constraints that keep a statement in the current one of the `tiles` of `row`.
fn in_tile(statement: usize, row: &Row, tiles: &Axis) -> [Affine; 2] {
    let offset = row.positions[statement].clone() - &Affine::var(tiles.var);
    [offset.clone(), -offset + (tiles.step - 1)]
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
fn enforce(run: &mut [Piece], suits: impl Fn(&Piece, &Affine) -> bool) -> Vec<Affine> {
    let loosest = |form: &Affine| {
        let slack = |piece: &Piece| piece.pending.iter().filter_map(|it| excess(it, form)).min();
        let slacks: Vec<i64> = run.iter().map(slack).collect::<Option<_>>()?;
        Some(form.clone() + slacks.into_iter().max()?)
    };
    let common: Vec<Affine> =
        run[0].pending.iter().filter(|form| suits(&run[0], form)).filter_map(loosest).collect();
    let follows =
        |form: &Affine| common.iter().any(|it| excess(form, it).is_some_and(|by| by >= 0));
    run.iter_mut().for_each(|piece| piece.pending.retain(|form| !follows(form)));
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
