//! Shares loops among threads.
//!
//! A loop with [`Hints::parallel`] has independent iterations, each of which is worth a thread.
//! Lowering makes its body a function for the threads to call. To everything else it is a plain
//! loop, so the interpreter checks what is made here, and the passes that follow give each piece
//! its own tiles and its own scratch memory.
//!
//! ```text
//! if the work is large && the arrays are disjoint {
//!     parallel for from in 0..n step length {
//!         for i in from..min(from + length, n) { … }
//!     }
//! } else {
//!     for i in 0..n { … }
//! }
//! ```
//!
//! | File | Its job |
//! |---|---|
//! | `pieces` | Cuts a loop whose iterations are independent |
//! | `partials` | Gives each piece its own sums and extrema, and merges them in order |
//! | `waves` | Runs the tiles of a recurrence by anti-diagonals |
//! | `work` | Estimates the operations of a nest |

mod partials;
mod pieces;
mod waves;
mod work;

use stripmine_analysis::range::Counted;
use stripmine_analysis::{Assumption, DependenceGraph, Effects, Options, Query, access, endless};
use stripmine_ir::loops::build::{self, conjunction};
use stripmine_ir::loops::{
    Block, Expr, For, Hints, Kernel, Label, Stmt, StmtKind, VarId, Vectorize, walk, walk_stmts_mut,
};
use stripmine_ir::{BinOp, CmpOp, Scalar, Span};

use self::partials::Partials;
use self::work::Work;
use super::band::{Band, runs_to_its_end};
use super::contraction::Contraction;
use super::jam;
use super::schedule::{Model, Scop};
use crate::Context;
use crate::rewriter::{Rewriter, rewrite};

/// Fewer scalar operations than this take less time than it does to wake a thread.
const PIECE_WORK: f64 = 1_000_000.0;

/// A loop of more nodes would take too long to compile twice.
const MAX_NODES: usize = 20_000;

/// More threads than this are never started, whatever was asked for.
const MAX_THREADS: usize = 1024;

const UNCOUNTED: &str = "it does not count up by a constant step, between bounds that are known";

pub fn is_on(options: &Options) -> bool {
    options.threads > 1 && options.enables("parallelize")
}

/// The hints for a loop whose iterations the threads are to share.
pub fn hints(options: &Options) -> Hints {
    Hints { parallel: Some(threads(options) as u32), ..jam::scalar() }
}

pub fn is_parallel(stmt: &Stmt) -> bool {
    stmt.hints().is_some_and(|hints| hints.parallel.is_some())
}

/// Shares all loops but the sweeps inside a sequential loop, which may yet be tiled in time.
pub fn share_nests(kernel: &mut Kernel, context: &mut Context) -> bool {
    share_loops(kernel, context, |rewriter, nest| {
        let is_sweep = !nest.free.is_empty()
            && !rewriter.facts.loops().is_empty()
            && Contraction::of(rewriter, nest.stmt).is_none();
        !is_sweep
    })
}

/// Shares the sweeps that are still loops of their own.
pub fn share_sweeps(kernel: &mut Kernel, context: &mut Context) -> bool {
    share_loops(kernel, context, |rewriter, nest| {
        !nest.free.is_empty() && !rewriter.facts.loops().is_empty()
    })
}

/// Tells whether a pass is to share a nest that could be shared.
type Filter = fn(&mut Rewriter, &Nest) -> bool;

fn share_loops(kernel: &mut Kernel, context: &mut Context, filter: Filter) -> bool {
    is_on(context.options)
        && rewrite(kernel, context, |rewriter, body| visit(rewriter, body, filter))
}

fn visit(rewriter: &mut Rewriter, block: &mut Block, filter: Filter) {
    for mut stmt in std::mem::take(block) {
        if is_scheduled(&stmt) {
            block.push(stmt);
            continue;
        }
        let (replacement, descends) = match stmt.is_loop() {
            true => offer(rewriter, &stmt, filter),
            false => (None, true),
        };
        if descends && !is_closed(&stmt) {
            rewriter.descend(&mut stmt, |rewriter, inner| visit(rewriter, inner, filter));
        }
        rewriter.emit(block, stmt, replacement);
    }
}

/// What replaces a loop if it is shared, and whether to try the loops inside it instead.
fn offer(rewriter: &mut Rewriter, stmt: &Stmt, filter: Filter) -> (Option<Block>, bool) {
    let nest = Nest::of(rewriter, stmt);
    let reason = nest.as_ref().map_or_else(|&it| it.into(), |it| it.obstacle(rewriter.kernel));
    // It is shown only if the loop ends up on one thread.
    rewriter.context.unshared.push((stmt.span, reason));
    match nest {
        Ok(nest) if filter(rewriter, &nest) => {
            let replacement = nest.share(rewriter);
            let descends = replacement.is_none();
            (replacement, descends)
        }
        Ok(nest) => (None, nest.free.is_empty()),
        Err(_) => (None, true),
    }
}

/// Whether this is a loop over tiles that a pass has told to run in turn. Its bounds are slow to analyse.
fn is_scheduled(stmt: &Stmt) -> bool {
    stmt.span == Span::default()
        && stmt.hints().is_some_and(|hints| hints.is_kept_small)
        && !is_parallel(stmt)
}

/// Whether the loops inside `stmt` run on threads or in lanes already, or are the small version of
/// some that do.
fn is_closed(stmt: &Stmt) -> bool {
    match &stmt.kind {
        StmtKind::If { then, .. } => walk::any_stmt(then, &is_parallel),
        _ => stmt.hints().is_some_and(|hints| {
            let has_lanes = !matches!(hints.vectorize, Vectorize::Auto | Vectorize::Never);
            has_lanes || hints.parallel.is_some()
        }),
    }
}

fn threads(options: &Options) -> i64 {
    options.threads.min(MAX_THREADS) as i64
}

/// A loop that may be large enough for threads, and what its dependences allow.
struct Nest<'a> {
    stmt: &'a Stmt,
    /// It, and the loops that are all of its body but for `let`s, from the outside in.
    chain: Vec<&'a For>,
    /// For each of those, its range, if that counts up and is known before them all.
    ranges: Vec<Option<Counted>>,
    /// Its dependences through memory.
    scop: Scop<'a>,
    /// One of those that cross the iterations of the outermost loop, in words.
    crossing: Option<String>,
    /// The positions of those with a range and with no dependence across their iterations.
    free: Vec<usize>,
    effects: Effects,
    work: Work,
}

/// The statements that run a nest on threads.
struct Shared {
    /// The condition that there is enough to share.
    is_worthwhile: Expr,
    block: Block,
    /// For each loop that is cut, its position in the chain and what to say of it.
    remarks: Vec<(usize, String)>,
}

impl<'a> Nest<'a> {
    /// Fails with the reason why neither the loop nor its chain can be shared.
    fn of(rewriter: &mut Rewriter, stmt: &'a Stmt) -> Result<Nest<'a>, &'static str> {
        let (outermost, whole) = (stmt.as_for().ok_or(UNCOUNTED)?, std::slice::from_ref(stmt));
        if walk::any_stmt(whole, &is_parallel) {
            return Err("a loop inside it is shared instead");
        }
        if walk::size(whole) > MAX_NODES {
            return Err("its body would take too long to compile twice");
        }
        if !runs_to_its_end(rewriter.kernel, outermost) {
            return Err("it may be left early");
        }
        let work = Work::of(&mut rewriter.facts, whole);
        if !rewriter.is_eager() && work.most < 2.0 * PIECE_WORK {
            return Err("it has too little work to repay waking a thread");
        }
        if endless::may_hide_fault(rewriter.kernel, &outermost.body) {
            return Err("one iteration may fail, and a loop in a later one might then never end");
        }

        let effects = Effects::of(rewriter.kernel, whole);
        let inner = |outer: &&'a For| {
            let (last, before) = outer.body.split_last()?;
            let is_constant = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Let(var, _) if !rewriter.kernel.vars[var].mutable);
            last.as_for()
                .filter(|it| before.iter().all(is_constant) && runs_to_its_end(rewriter.kernel, it))
        };
        let chain: Vec<&For> = std::iter::successors(Some(outermost), inner).collect();
        let range = |for_loop: &&For| {
            let range = Counted::of(&rewriter.facts, for_loop)?;
            let is_known = effects.is_invariant(&range.first) && effects.is_invariant(&range.end);
            (range.step > 0 && is_known && !range.can_fail()).then_some(range)
        };
        let ranges: Vec<Option<Counted>> = chain.iter().map(range).collect();
        ranges.iter().flatten().next().ok_or(UNCOUNTED)?;

        // The quick tests do not rely on an iteration leaving an element alone.
        let hasty = walk::any_stmt(whole, &may_store_again);
        let query = Query { guards: true, hasty, ..Query::default() };
        let graph = DependenceGraph::new(rewriter.kernel, &rewriter.facts, whole, &query)
            .map_err(|_| "it has too many accesses to analyse")?;
        // The loops may have any steps, so they are all inside the one statement.
        let band = Band { axes: Vec::new(), body: whole.to_vec() };
        let mut scop =
            Scop::new(Model::of_band(rewriter.kernel, stmt, &band, &[]).ok_or(UNCOUNTED)?, &graph);
        scop.edges.retain(|edge| edge.var.is_none());
        let crossing = scop.edges.iter().map(|edge| &edge.dependence).filter(|it| it.level == 1);
        let crossing = crossing.min_by_key(|it| it.kind).map(|it| graph.summarize(it));
        let free =
            (0..chain.len()).filter(|&at| ranges[at].is_some() && scop.is_parallel(at)).collect();
        Ok(Nest { stmt, chain, ranges, scop, crossing, free, effects, work })
    }

    /// What keeps the outermost loop on one thread, if it is not shared.
    fn obstacle(&self, kernel: &Kernel) -> String {
        if self.ranges[0].is_none() {
            return UNCOUNTED.into();
        }
        self.crossing.clone().unwrap_or_else(|| match Partials::of(kernel, self) {
            Err(var) => {
                format!("each iteration needs what the last left in `{}`", kernel.vars[var].name)
            }
            Ok(_) if self.effects.overlapping_pairs(kernel, Assumption::MOST_PAIRS).is_none() => {
                "it has too many arrays that may overlap".into()
            }
            Ok(_) => "it has too few iterations, or bounds that may be too large to add to".into(),
        })
    }

    fn share(&self, rewriter: &mut Rewriter) -> Option<Block> {
        let pairs = self.effects.overlapping_pairs(rewriter.kernel, Assumption::MOST_PAIRS)?;
        let Shared { is_worthwhile, block, remarks } =
            pieces::cut(rewriter, self).or_else(|| waves::cut(rewriter, self))?;
        for (position, text) in remarks {
            rewriter.remark(self.origin(position), "parallelize", text);
        }
        // A call that fails these still gets the fast version for one thread.
        let apart =
            pairs.into_iter().map(|(a, b)| Assumption::Disjoint(a, b).condition(rewriter.kernel));
        let tests =
            [is_worthwhile].into_iter().chain(self.scop.guards.iter().cloned()).chain(apart);
        let condition = conjunction(tests.collect())?;
        let (then, otherwise) = (rewriter.kernel.duplicate(&block), vec![self.stmt.clone()]);
        Some(vec![Stmt::new(StmtKind::If { condition, then, otherwise }, self.stmt.span)])
    }

    /// The loop at `position` of the chain.
    fn origin(&self, position: usize) -> Span {
        let outer = position.checked_sub(1).and_then(|at| self.chain[at].body.last());
        outer.unwrap_or(self.stmt).span
    }

    /// The range of the loop at `position`, if its bounds cannot wrap and an `f64` holds its length.
    fn safe_range(&self, rewriter: &mut Rewriter, position: usize) -> Option<&Counted> {
        let range = self.ranges.get(position)?.as_ref()?;
        rewriter.ensure_bounds_cannot_wrap(range).then_some(())?;
        let span = rewriter.facts.form_range(&range.span(&rewriter.facts));
        (span.greatest < 1 << f64::MANTISSA_DIGITS).then_some(range)
    }

    /// The variables that outlive an iteration.
    fn carried(&self) -> Vec<VarId> {
        self.effects.outer_vars_assigned().collect()
    }
}

/// Whether a later pass may store the old value of an element that `stmt` leaves alone, which would
/// race with a thread that changes it. That happens where a condition, or an inner loop that may be
/// empty, decides whether the element is stored.
fn may_store_again(stmt: &Stmt) -> bool {
    let Some(outer) = stmt.as_for() else {
        return matches!(stmt.kind, StmtKind::If { .. }) || access::may_stop(stmt);
    };
    let stores_in_place = |inner: &Stmt| {
        let Some(inner) = inner.as_for() else { return false };
        let moves = |index: &Expr| index.reads_var(outer.var) || index.reads_var(inner.var);
        let stays = |it: &Stmt| matches!(&it.kind, StmtKind::Store(place, _) if !place.indices().any(moves));
        inner.body.iter().any(stays)
    };
    walk::any_stmt(&outer.body, &stores_in_place)
}

/// Makes the loop with this `label` in `block` run over `start..end`.
fn restrict(block: &mut [Stmt], label: Label, start: &Expr, end: &Expr) {
    walk_stmts_mut(block, &mut |stmt| match &mut stmt.kind {
        StmtKind::For(own) if own.label == label => {
            (own.start, own.end) = (start.clone(), end.clone())
        }
        _ => {}
    });
}

/// The least positive multiple of `grain` of which `pieces` cover `range`.
fn piece_length(range: &Counted, pieces: Expr, grain: i64) -> Expr {
    let last = build::plus(range.distance_to(range.end.clone()), -1);
    let last = Expr::binary(BinOp::Max, last, Expr::int(0));
    // A division of floats cannot fail, so the loops that it bounds may still be restructured.
    let share = Expr::binary(BinOp::Div, last.clone().cast(Scalar::F64), pieces.cast(Scalar::F64));
    let share = Expr::binary(BinOp::Max, share.cast(Scalar::I64), Expr::int(0));
    let grains = Expr::binary(BinOp::Div, Expr::binary(BinOp::Min, share, last), Expr::int(grain));
    Expr::binary(BinOp::Mul, build::plus(grains, 1), Expr::int(grain))
}

fn at_least(value: Expr, least: i64) -> Expr {
    Expr::compare(CmpOp::Ge, value, Expr::int(least))
}
