//! Chooses the row, the column and the size of a contraction's register tile together, by cost.
//!
//! A tile of `rows` by `vectors` keeps that many accumulators in registers. An operand that does not
//! move with the row is loaded once for all rows, and one that does not move with the column is
//! broadcast once for all vectors. The best tile is the one with the fewest cycles for each
//! accumulator that still fits the register file: for a matrix product with 16 registers, 6 by 2.

use stripmine_analysis::access;
use stripmine_analysis::recurrence;
use stripmine_ir::loops::{Place, Stmt, VarId, walk};
use stripmine_ir::target::Arch;

use super::contraction::{Contraction, Loops};
use super::stride::{Access, Stride};
use super::{jam, stride};
use crate::rewriter::Rewriter;

/// Each row needs addresses of its own, in scalar registers.
const MAX_ROWS: i64 = 6;

/// The lanes of a transposed operand have an address each, too.
const TRANSPOSED_ROWS: i64 = 8;

/// The most nodes of a body, times its rows.
const MAX_NODES: i64 = 800;

/// The cycles from one update of an accumulator to the next.
const LATENCY: f32 = 4.0;

/// What a strided access costs for each accumulator, inside the inner loops and outside them.
const STRIDED_OPERAND: f32 = 2.0;
const STRIDED_RESULT: f32 = 0.2;

/// Fewer updates of an accumulator do not repay storing it lane by lane.
const FEW_TERMS: i64 = 16;

/// What it costs for each accumulator that an operand comes from beyond the first cache.
const STREAMED_OPERAND: f32 = 0.5;

/// How the operands that move with the column reach the registers.
#[derive(Clone, Debug, PartialEq)]
pub enum Feed {
    /// From where they are.
    Direct,
    /// These, which all rows share, are first copied into contiguous panels.
    Packed(Vec<Place>),
    /// Each is read once, so a few of its rows at a time are read from end to end.
    Streamed,
    /// They are contiguous along the inner loop, and blocks of this many are transposed.
    Transposed(i64),
}

pub struct Tile {
    pub loops: Loops,
    pub rows: i64,
    pub vectors: i64,
    pub lanes: i64,
    /// The size of the widest accumulator.
    pub bytes: i64,
    pub feed: Feed,
    /// Whether the innermost loop could take the lanes instead, as it should if the columns are few.
    pub has_rival: bool,
    /// Whether the rows take turns, one update each, so that what they share is soon done with.
    pub takes_turns: bool,
}

impl Tile {
    /// Its columns.
    pub fn width(&self) -> i64 {
        self.lanes * self.vectors
    }

    /// Whether this is an outer loop in lanes and no more, for which the vectorizer finds the width.
    pub fn is_lone_row(&self) -> bool {
        self.rows == 1 && self.feed == Feed::Direct
    }
}

struct Candidate {
    row: Option<usize>,
    column: usize,
    rows: i64,
    vectors: i64,
    feed: Feed,
    cycles: f32,
}

struct Model<'a, 'k, 'o> {
    rewriter: &'a Rewriter<'k, 'o>,
    contraction: &'a Contraction<'a>,
    operands: Vec<Access<'a>>,
    /// The parts of the core that each row runs in one go.
    turns: Vec<&'a [Stmt]>,
    inner: Vec<VarId>,
    lanes: i64,
}

pub fn choose(rewriter: &Rewriter, contraction: &Contraction) -> Option<Tile> {
    let Contraction { core, band, .. } = contraction;
    let sizes = contraction.accumulators().map(|var| rewriter.kernel.vars[var].ty.bytes());
    let bytes = i64::from(sizes.max()?);
    let (operands, inner) = (stride::accesses(rewriter, core), contraction.inner_vars());
    let lanes = if rewriter.is_eager() { 2 } else { jam::lanes(rewriter, bytes) };

    // Lanes along the innermost loop need no shuffles, and narrow data gets more of them.
    let is_free = contraction
        .accumulators()
        .all(|var| recurrence::is_commutative(rewriter.kernel, core, var));
    let along = |it: &Access| it.stride(rewriter, inner[inner.len() - 1]) != Stride::Far;
    let has_rival = is_free && operands.iter().all(along) && !rewriter.is_eager();
    let is_widening = operands.iter().all(|operand| operand.bytes < bytes);
    // An operand of several updates would have to be kept for all rows.
    let reads = jam::updates(core).map(|update| stride::accesses(rewriter, update).len());
    let takes_turns =
        reads.clone().all(|count| count > 0) && reads.sum::<usize>() == operands.len();
    let turns = if takes_turns { jam::updates(core).collect() } else { vec![&core[..]] };
    let model = Model { rewriter, contraction, operands, turns, inner, lanes };
    let wins = |candidate: &Candidate| match candidate.feed {
        Feed::Transposed(_) => !has_rival,
        Feed::Packed(_) => !(has_rival && is_widening),
        Feed::Direct | Feed::Streamed => true,
    };

    let (parallel, mut candidates) = (contraction.parallel_loops(), Vec::new());
    let is_wide = |&&at: &&usize| !band.axes[at].range.is_below(&rewriter.facts, lanes);
    for &column in parallel.iter().filter(is_wide) {
        let rows = parallel.iter().filter(|&&row| row != column).map(|&row| Some(row));
        candidates
            .extend(rows.chain([None]).filter_map(|row| model.best(row, column)).filter(wins));
    }
    // Of equals, the innermost loops of the source win.
    candidates.reverse();
    candidates.sort_by(|a, b| a.cycles.total_cmp(&b.cycles));
    candidates.into_iter().find_map(|Candidate { row, column, rows, vectors, feed, .. }| {
        let loops = contraction.loops(row, column)?;
        Some(Tile { loops, rows, vectors, lanes, bytes, feed, has_rival, takes_turns })
    })
}

impl Model<'_, '_, '_> {
    fn best(&self, row: Option<usize>, column: usize) -> Option<Candidate> {
        let Contraction { band, before, core, after, .. } = self.contraction;
        let (row_var, column_var) = (row.map(|at| band.axes[at].var), band.axes[column].var);
        let feed = self.feed(row_var, column_var)?;
        let nodes: usize = [before, core, after].into_iter().map(|part| walk::size(part)).sum();
        let most_rows = MAX_ROWS.min(MAX_NODES / nodes as i64);
        let (rows, most_vectors) = match (row, &feed) {
            (Some(_), _) if self.rewriter.is_eager() => (2..=2, 2),
            (Some(_), _) => (2..=most_rows, 4),
            (None, Feed::Transposed(_)) => (1..=1, (TRANSPOSED_ROWS / self.lanes).max(1)),
            (None, _) => (1..=1, 4),
        };
        let fits = |at: usize, count| !band.axes[at].range.is_below(&self.rewriter.facts, count);
        let rows = rows.filter(|&rows| row.is_none_or(|row| fits(row, rows)));
        let vectors = [1, 2, 4, 8].into_iter().filter(|&count| count <= most_vectors);
        let vectors = vectors.filter(|&count| fits(column, count * self.lanes));
        let shapes = rows.flat_map(|rows| vectors.clone().map(move |vectors| (rows, vectors)));
        let priced = shapes.filter_map(|(rows, vectors)| {
            Some((self.cycles(row_var, column_var, rows, vectors)?, rows, vectors))
        });
        let (mut cycles, rows, vectors) = priced.min_by(|a, b| a.0.total_cmp(&b.0))?;
        let results = stride::accesses(self.rewriter, &band.body);
        let is_strided =
            |it: &&Access| it.stores && it.stride(self.rewriter, column_var) != Stride::Unit;
        let strided = results.iter().filter(is_strided).count();
        (strided == 0 || !self.contraction.has_few_terms(&self.rewriter.facts, FEW_TERMS))
            .then_some(())?;
        cycles += STRIDED_RESULT * strided as f32;
        cycles += match feed {
            Feed::Transposed(_) => STRIDED_OPERAND,
            Feed::Streamed => STREAMED_OPERAND,
            Feed::Direct | Feed::Packed(_) => 0.0,
        };
        Some(Candidate { row, column, rows, vectors, feed, cycles })
    }

    fn feed(&self, row: Option<VarId>, column: VarId) -> Option<Feed> {
        let (rewriter, contraction) = (self.rewriter, self.contraction);
        let (first, last) = (self.inner[0], self.inner[self.inner.len() - 1]);
        let changes = |it: &&Access| self.inner.iter().any(|&var| it.moves_with(var));
        let moving = || self.operands.iter().filter(changes).filter(|it| it.moves_with(column));
        let is_strided = |it: &&Access| it.stride(rewriter, column) == Stride::Far;
        let can_pause = contraction.can_pause(rewriter.kernel);
        if let Some(row) = row {
            let can_pack = |it: &&Access| can_pause && self.can_pack(it, row, column);
            let is_shared = self.operands.iter().filter(changes).any(|it| !it.moves_with(row));
            (is_shared && moving().filter(is_strided).all(|it| can_pack(&it))).then_some(())?;
            let packed: Vec<Place> = moving().filter(can_pack).map(|it| it.place.clone()).collect();
            return Some(if packed.is_empty() { Feed::Direct } else { Feed::Packed(packed) });
        }
        if let Some(narrowest) = moving().filter(is_strided).map(|it| it.bytes).min() {
            let transposes =
                moving().filter(is_strided).all(|it| it.stride(rewriter, last) == Stride::Unit);
            return transposes
                .then_some(Feed::Transposed(super::transpose::block_columns(narrowest)));
        }
        let is_streamed =
            self.inner.len() == 1 && moving().any(|it| it.stride(rewriter, first) == Stride::Far);
        // Without pauses, the tile would walk down the columns.
        if is_streamed { can_pause.then_some(Feed::Streamed) } else { Some(Feed::Direct) }
    }

    /// Whether an operand is always read, is written by nothing, and is the same for all rows.
    fn can_pack(&self, operand: &Access, row: VarId, column: VarId) -> bool {
        let Contraction { core, scop, before, .. } = self.contraction;
        // An operand that slides along both loops is compact already, and so is one of the shifted
        // operands that unrolling such a loop leaves.
        let is_far = |var| operand.stride(self.rewriter, var) == Stride::Far;
        let is_sibling = |it: &Access| {
            it.place != operand.place
                && it.place.array == operand.place.array
                && !it.moves_with(row)
        };
        let is_shifted = operand.stride(self.rewriter, column) == Stride::Unit
            && self.operands.iter().any(is_sibling);
        let mut private = before.iter().filter_map(|stmt| stmt.declared_var());
        self.inner.len() == 1
            && !operand.moves_with(row)
            && !private.any(|var| operand.moves_with(var))
            && (is_far(column) || is_far(self.inner[0]) && !is_shifted)
            && scop.touching(operand.place).next().is_none()
            && access::certain_access(core, operand.place).is_some()
    }

    /// The cycles for each accumulator in one iteration, if the tile fits the registers.
    fn cycles(&self, row: Option<VarId>, column: VarId, rows: i64, vectors: i64) -> Option<f32> {
        let (mut loads, mut operations, mut transient) = (0, 0, 0);
        for turn in &self.turns {
            let mut shared = 0;
            for operand in stride::accesses(self.rewriter, turn) {
                let in_lanes = if operand.moves_with(column) { vectors } else { 1 };
                let is_shared = row.is_some_and(|row| !operand.moves_with(row));
                loads += if is_shared { in_lanes } else { in_lanes * rows };
                shared += if is_shared { in_lanes } else { 0 };
            }
            let mut own = access::block_weight(turn) as i64;
            walk::walk_places(turn, &mut |_, _| own -= 1);
            operations += own.max(1);
            transient = transient.max(shared + 1 + (own / 2).clamp(0, 4));
        }
        let accumulators = rows * vectors * self.contraction.accumulators().count() as i64;
        let target = &self.rewriter.context.options.target;
        // Cranelift puts all the loads of an iteration first, and no NEON instruction has a memory operand.
        transient = transient.max(if target.arch == Arch::Aarch64 { loads + 1 } else { 0 });
        let registers = i64::from(target.vector_registers());
        let fits = accumulators + transient <= registers || rows * vectors == 1;
        let arithmetic = LATENCY.max((operations * rows * vectors) as f32 / 4.0);
        fits.then(|| (arithmetic + loads as f32 / 2.0) / (rows * vectors) as f32)
    }
}
