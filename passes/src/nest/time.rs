//! Tiles a loop over time together with the sweeps inside it, so that a piece of the grid takes
//! many steps while it is in the cache.
//!
//! Along each axis of space, sweep `s` of step `t` at `x` is given the position
//! `x + slope·t + shift[s]`, with the least slope and shifts that make no dependence run backwards.
//! Time and those positions then form a permutable band, as in Bondhugula et al., "A practical
//! automatic polyhedral parallelizer and locality optimizer" (2008), and its tiles run in order.

use stripmine_ir::loops::{Block, Expr, Stmt, StmtKind, print};
use stripmine_ir::{BinOp, CmpOp};

use super::band::{self, Axis, Band, nest};
use super::domain::Range;
use super::order::{self, Order};
use super::stride::{self, Stride};
use super::wavefront;
use crate::analysis::{Affine, DependenceGraph, Term};
use crate::transform::edit;
use crate::transform::rewriter::Rewriter;

const MAX_SWEEPS: usize = 6;
const MAX_AXES: usize = 3;
const MAX_SLOPE: i64 = 16;

/// The bytes of one row of a tile, which is long enough for a vector loop to get going.
const ROW_BYTES: i64 = 4096;

/// The steps of a tile with one, two and three axes, and its size along all axes but the last.
const STEPS: [i64; MAX_AXES] = [64, 16, 4];
const ROWS: i64 = 8;

/// The schedule along one axis of space.
struct Skew {
    slope: i64,
    shifts: Vec<i64>,
}

/// A dependence between two sweeps, and the least by which it moves along an axis.
struct Move {
    sweeps: [usize; 2],
    crosses_steps: bool,
    least: i64,
}

pub fn tile(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let (time, sweeps) = take_apart(rewriter, stmt)?;
    let depth = sweeps[0].axes.len();
    let bodies = sweeps.iter().map(|sweep| sweep.to_stmt(rewriter.kernel)).collect();
    let whole = time.around(rewriter.kernel, bodies);
    let graph = order::graph(rewriter, &whole)?;
    let order = Order::from_graph(&graph, |_| true);
    // A recurrence waits for its own results rather than for memory.
    let recurs = order.edges.iter().any(|edge| wavefront::is_short_recurrence(edge, depth));
    (rewriter.is_eager() || !recurs).then_some(())?;
    let skews: Vec<Skew> = (0..depth).map_while(|axis| skew(&graph, &sweeps, axis)).collect();
    skews.first()?;
    // Without a slope nothing is a stencil, and each step reads much that the others do not.
    (rewriter.is_eager() || skews.iter().any(|skew| skew.slope > 0)).then_some(())?;
    let axes = sweeps.iter().flat_map(|sweep| &sweep.axes).chain([&time]);
    band::ensure_safe_bounds(rewriter, &axes.cloned().collect::<Vec<_>>())?;
    order.rely_on(rewriter, &whole);

    let bytes = stride::accesses(rewriter, &sweeps[0].body).iter().map(|it| it.bytes).max()?;
    let size = |axis: usize| match rewriter.is_eager() {
        true => 3,
        false if axis + 1 == depth => ROW_BYTES / bytes,
        false => ROWS,
    };
    let sizes: Vec<i64> = (0..skews.len()).map(size).collect();
    let steps = if rewriter.is_eager() { 2 } else { STEPS[depth - 1] };
    explain(rewriter, &time, &sweeps, &skews, steps, &sizes);
    let then = emit(rewriter, &time, &sweeps, &skews, steps, &sizes);
    if rewriter.is_eager() {
        return Some(then);
    }
    let condition = time.range.has_at_least(2).and(outgrows_cache(rewriter, &sweeps[0], bytes));
    Some(vec![Stmt::new(StmtKind::If { condition, then, otherwise: vec![whole] }, stmt.span)])
}

/// A loop whose body is sweeps of one depth over boxes, each storing to the same places every time.
fn take_apart(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<(Axis, Vec<Band>)> {
    let for_loop = stmt.as_for()?;
    let body = &for_loop.body;
    (body.len() <= MAX_SWEEPS && body.iter().all(|it| it.as_for().is_some())).then_some(())?;
    let mut repeats = edit::revisits_an_array(body);
    edit::walk_places(body, &mut |place, stores| {
        repeats &= !stores || !place.indices().any(|index| index.reads_var(for_loop.var))
    });
    repeats.then_some(())?;
    let time = band::headers(rewriter, &[stmt])?.pop()?;
    let sweeps: Vec<Band> = rewriter.within(for_loop, |rewriter| {
        body.iter().map(|it| Band::of(rewriter.kernel, &rewriter.facts, it)).collect::<Option<_>>()
    })?;
    let depth = sweeps[0].axes.len();
    let suits = |sweep: &Band| {
        let vars = || sweep.axes.iter().chain([&time]).map(|axis| axis.var);
        let is_box = sweep.axes.iter().all(|axis| !vars().any(|var| axis.range.reads(var)));
        let accesses = stride::accesses(rewriter, &sweep.body);
        let is_dense = accesses.iter().filter(|it| it.stores).all(|store| {
            sweep.axes.iter().all(|axis| store.moves_with(axis.var))
                && sweep
                    .axes
                    .last()
                    .is_some_and(|last| store.stride(rewriter, last.var) != Stride::Far)
        });
        sweep.axes.len() == depth && is_box && is_dense && !edit::has_loops(&sweep.body)
    };
    let stores = stride::accesses(rewriter, &sweeps[0].body).iter().any(|access| access.stores);
    (stores && depth <= MAX_AXES && sweeps.iter().all(suits)).then_some((time, sweeps))
}

fn skew(graph: &DependenceGraph, sweeps: &[Band], axis: usize) -> Option<Skew> {
    let time = graph.region.loops.values().next()?.header;
    let mut moves = Vec::new();
    for dependence in graph.dependences() {
        let ends = graph.statements_of(dependence);
        let [from, to] = ends.map(|end| graph.region.position_in(Some(time), end));
        let (from, to) = from.zip(to)?;
        let least = match dependence.components.get(axis + 1).and_then(|it| it.distance) {
            Some(distance) => distance,
            None => {
                let [here, there] = [from, to].map(|at| Affine::var(sweeps[at].axes[axis].var));
                match graph.pairs(dependence).ok()?.bounds(&[-here, there]).ok()? {
                    Some(bounds) => bounds.least?,
                    None => continue,
                }
            }
        };
        (least >= -MAX_SLOPE).then_some(())?;
        moves.push(Move {
            sweeps: [from, to],
            crosses_steps: dependence.level == 1,
            least: least.min(MAX_SLOPE),
        });
    }
    // Within a step, dependences lead to the same sweep or to a later one.
    moves.sort_by_key(|each| each.sweeps[1]);
    let mut shifts = vec![0; sweeps.len()];
    for &Move { sweeps: [from, to], least, .. } in moves.iter().filter(|it| !it.crosses_steps) {
        (from != to || least >= 0).then_some(())?;
        shifts[to] = shifts[to].max(shifts[from] - least);
    }
    let needed = |each: &Move| shifts[each.sweeps[0]] - shifts[each.sweeps[1]] - each.least;
    let slope = moves.iter().filter(|it| it.crosses_steps).map(needed).fold(0, i64::max);
    (slope <= MAX_SLOPE).then_some(Skew { slope, shifts })
}

fn emit(
    rewriter: &mut Rewriter,
    time: &Axis,
    sweeps: &[Band],
    skews: &[Skew],
    steps: i64,
    sizes: &[i64],
) -> Block {
    let kernel = &mut *rewriter.kernel;
    let time_tiles = time.tiles(kernel, steps);
    let elapsed = Affine::var(time.var) - &Affine::var(time_tiles.var);
    let (mut loops, mut sweeps) = (Vec::new(), sweeps.to_vec());
    for (axis, (Skew { slope, shifts }, &size)) in skews.iter().zip(sizes).enumerate() {
        let hull = |op, bound: fn(&Range) -> Expr| {
            let bounds = sweeps.iter().map(|sweep| bound(&sweep.axes[axis].range));
            let bound = bounds.reduce(|a, b| if a == b { a } else { Expr::binary(op, a, b) });
            Affine::term(Term::new(bound.expect("there is a sweep")))
        };
        let reach = slope * (steps - 1) + shifts.iter().max().unwrap_or(&0);
        let positions =
            Range::new(hull(BinOp::Min, Range::start), hull(BinOp::Max, Range::end) + reach);
        let tiles = sweeps[0].axes[axis].over(positions).tiles(kernel, size);
        for (sweep, shift) in sweeps.iter_mut().zip(shifts) {
            let start = Affine::var(tiles.var) - &(elapsed.clone() * *slope) - *shift;
            let range = &mut sweep.axes[axis].range;
            *range = range.intersect(&Range::new(start.clone(), start + size));
        }
        loops.push(tiles);
    }
    // Tiles that follow each other then share whole rows.
    loops.reverse();
    loops.insert(0, time_tiles.clone());
    loops.push(time.within(&time_tiles));
    let body = sweeps.iter().map(|sweep| sweep.to_stmt(kernel)).collect();
    nest(kernel, &loops, body)
}

/// The condition that what one sweep stores does not fit the second cache.
fn outgrows_cache(rewriter: &Rewriter, sweep: &Band, bytes: i64) -> Expr {
    let [first, second, _] =
        rewriter.context.options.target.caches.map(|it| it.min(1 << 21) as i64);
    let points = if sweep.axes.len() == 1 { first } else { second } / bytes;
    let clamped = |axis: &Axis| {
        let trips = Expr::binary(BinOp::Max, axis.range.trips(), Expr::int(0));
        Expr::binary(BinOp::Min, trips, Expr::int(points))
    };
    let product = sweep.axes.iter().map(clamped).reduce(|a, b| Expr::binary(BinOp::Mul, a, b));
    Expr::compare(CmpOp::Ge, product.expect("a band has a loop"), Expr::int(points))
}

fn explain(
    rewriter: &mut Rewriter,
    time: &Axis,
    sweeps: &[Band],
    skews: &[Skew],
    steps: i64,
    sizes: &[i64],
) {
    let text = format!("{steps} steps run on each tile of space, unless the grid fits the cache");
    rewriter.remark(time.origin, "skew", text);
    for (at, sweep) in sweeps.iter().enumerate() {
        for ((axis, skew), size) in sweep.axes.iter().zip(skews).zip(sizes) {
            let position =
                Affine::var(axis.var) + &(Affine::var(time.var) * skew.slope) + skew.shifts[at];
            let position = print::expr(rewriter.kernel, &position.to_expr());
            let text = format!(
                "scheduled at `{position}`, along which no distance is negative, and tiled by {size}"
            );
            rewriter.remark(axis.origin, "skew", text);
        }
    }
}
