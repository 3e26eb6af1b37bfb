//! Schedules that let a piece of a grid take several sweeps while it is in the cache: those of many
//! steps in time, or those of a producer and its consumers.

use stripmine_analysis::{Effects, access};
use stripmine_ir::loops::{ArrayId, Block, Expr, ExprKind, Place, Stmt, StmtKind, VarId, walk};
use stripmine_ir::{BinOp, CmpOp};

use super::schedule::{
    self, Distances, Grain, Model, Proposal, Row, Run, Schedule, Scop, Statement, explain,
};
use super::stride::{self, Stride};
use super::{band, parallel, wavefront};
use crate::Obstacle::{Illegal, Unprofitable};
use crate::rewriter::Rewriter;

const MAX_AXES: usize = 3;

/// The most nests that are fused.
const MAX_STAGES: usize = 8;

/// The bytes of one row of a tile, which is long enough for a vector loop to get going.
const ROW_BYTES: i64 = 4096;

/// The steps of a tile with one, two and three axes, and its size along all axes but the last.
const STEPS: [i64; MAX_AXES] = [64, 16, 4];
const ROWS: i64 = 8;

/// The array that the deepest statement sweeps over.
struct Grid {
    array: ArrayId,
    bytes: i64,
    /// For each loop of the sweep, whether it walks along memory.
    is_contiguous: Vec<bool>,
}

/// Tiles a loop over time together with the sweeps inside it.
pub fn tile_in_time(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let (block, is_eager) = (std::slice::from_ref(stmt), rewriter.is_eager());
    access::revisits_an_array(block).then_some(())?;
    let (model, grid) = sweeps(rewriter, block, 1)?;
    let (all, depth) = (model.all(), grid.is_contiguous.len());
    let has_steps = model.statements[0].axes.first()?.range.has_at_least(2);
    let graph = schedule::graph(rewriter, block)?;
    let scop = Scop::new(model, &graph).reassociated(rewriter.kernel);
    let distances = Distances::new(&scop, &graph);
    // A recurrence waits for its own results rather than for memory.
    let recurs = scop.edges.iter().any(|edge| wavefront::is_short_recurrence(edge, depth));
    if !is_eager && recurs && grid.is_contiguous.contains(&true) {
        let why = "a recurrence limits it rather than memory, so tiles in time would not help";
        return rewriter.decline(stmt, "skew", Unprofitable(why));
    }

    let mut rows: Vec<Row> = Vec::new();
    while rows.len() <= depth.min(MAX_AXES)
        && let Ok(row) = Row::aligned(&distances, &all, rows.len())
        && let Some(row) = row.skewed(&scop, &rows)
    {
        rows.push(row);
    }
    if rows.len() <= 1 {
        let why = "its dependences have no bounded distances, so no skew makes tiles in time legal";
        return rewriter.decline(stmt, "skew", Illegal(why));
    }
    // Without a slope nothing is a stencil, and each step reads much that the others do not.
    (is_eager || rows.iter().any(|row| row.is_skewed)).then_some(())?;
    let dimensions = if grid.is_contiguous.contains(&true) { depth } else { depth + 1 };
    let steps = if is_eager { 2 } else { STEPS[dimensions.min(MAX_AXES) - 1] };
    let sizes = (0..depth).map(|axis| grid.tile_size(rewriter, axis));
    let mut band: Vec<(Row, i64)> =
        rows.into_iter().zip([steps].into_iter().chain(sizes)).collect();
    // Tiles that follow each other then share whole rows.
    band[1..].reverse();
    let is_shared = suits_threads(rewriter, &scop.model)
        && band.len() > 2
        && band[1..].iter().all(|(row, _)| row.is_skewed);
    let mut inside = Schedule::Written;
    if is_shared {
        inside = Schedule::Waves(Box::new(inside.in_tiles(band.split_off(band.len() - 2))));
    }
    let summary =
        format!("{steps} steps run on each tile of space, unless the grid fits the cache");
    let cache = if is_shared { 2 } else { usize::from(dimensions > 1) };
    let is_large = has_steps.and(grid.outgrows(rewriter, cache));
    let tiled = replace(rewriter, &scop, inside.in_tiles(band), is_large, &summary)?;
    if is_shared {
        let text = "threads share each anti-diagonal of tiles, unless the grid is small".to_owned();
        rewriter.remark(stmt.span, "parallelize", text);
    }
    Some(tiled)
}

/// Whether tiles that have no dependence between them may run at once. They may not if they fold into
/// one variable. Nor may they if a tile could store the old value of an element that is another's: a
/// pass may do that where a store has a condition, or stays in place while a loop goes round.
fn suits_threads(rewriter: &Rewriter, model: &Model) -> bool {
    let effects = Effects::of(rewriter.kernel, model.block);
    let decides = |it: &Stmt| matches!(it.kind, StmtKind::If { .. });
    let stores_move = |statement: &Statement| {
        let moves = |place: &Place| {
            let innermost = statement.axes.last();
            innermost.is_some_and(|axis| place.indices().any(|index| index.reads_var(axis.var)))
        };
        stride::accesses(rewriter, &statement.body).iter().all(|it| !it.stores || moves(it.place))
    };
    parallel::is_on(rewriter.context.options)
        && effects.vars_assigned.is_subset(&effects.vars_declared)
        && !walk::any_stmt(model.block, &decides)
        && model.statements.iter().all(stores_move)
}

/// Fuses the nests of `block` that hand an array from one to the next, a few rows at a time.
pub fn fuse_stages(rewriter: &mut Rewriter, block: &mut Block) {
    let mut rest = std::mem::take(block);
    while !rest.is_empty() {
        let fused = (2..=stages(rewriter, &rest)).rev().find_map(|count| {
            let replacement = fuse(rewriter, &rest[..count])?;
            Some((count, rewriter.kernel.duplicate(&replacement)))
        });
        let (count, replacement) = fused.unzip();
        let first = rest.drain(..count.unwrap_or(1)).next().expect("there is a statement");
        rewriter.emit(block, first, replacement);
    }
}

/// The number of nests at the start of `block` of which each reads what an earlier one writes.
fn stages(rewriter: &Rewriter, block: &[Stmt]) -> usize {
    let mut written = Vec::new();
    let continues = |stmt: &&Stmt| {
        super::is_open(stmt) && {
            let effects = Effects::of_stmt(rewriter.kernel, stmt);
            let reads = written.iter().any(|array| effects.arrays_read.contains(array));
            let continues = written.is_empty() || reads;
            written.extend(effects.arrays_written);
            continues
        }
    };
    block.iter().take(MAX_STAGES).take_while(continues).count()
}

fn fuse(rewriter: &mut Rewriter, block: &[Stmt]) -> Option<Block> {
    let (model, grid) = sweeps(rewriter, block, 0)?;
    model.statements.iter().all(|it| !it.axes.is_empty()).then_some(())?;
    let graph = schedule::graph(rewriter, block)?;
    let scop = Scop::new(model, &graph).reassociated(rewriter.kernel);
    let row = Row::aligned(&Distances::new(&scop, &graph), &scop.model.all(), 0).ok()?;
    let row = row.shifted(&scop).ok()?;
    let size = if rewriter.is_eager() || grid.is_contiguous.len() < 3 { 2 } else { 1 };
    let summary =
        "shifted and fused with the nests that read its results, unless those fit the cache";
    let is_large = grid.outgrows(rewriter, 1);
    replace(rewriter, &scop, Schedule::Written.in_tiles([(row, size)]), is_large, summary)
}

/// The model of `block`, if below its `outer` loops it holds nothing but sweeps along memory.
fn sweeps<'a>(rewriter: &Rewriter, block: &'a [Stmt], outer: usize) -> Option<(Model<'a>, Grid)> {
    band::runs_through(block).then_some(())?;
    let model = Model::of(rewriter, block, Grain::Sweeps)?;
    let lead = &model.statements[model.lead(&model.all())];
    let grid = Grid::of(rewriter, lead, outer)?;
    let mut deep = model.statements.iter().filter(|it| it.axes.len() == lead.axes.len());
    let suits = |it: &Statement| {
        it.effects.arrays_written.is_empty() || Grid::of(rewriter, it, outer).is_some()
    };
    deep.all(suits).then_some((model, grid))
}

/// The `tiles` where they pay, and else the nest as it is.
fn replace(
    rewriter: &mut Rewriter,
    scop: &Scop,
    tiles: Schedule,
    is_large: Expr,
    summary: &str,
) -> Option<Block> {
    let (schedule, pays) = (tiles.marked(Run::Scalar), (!rewriter.is_eager()).then_some(&is_large));
    let block =
        scop.commit(rewriter, Proposal { pays, ..Proposal::new("skew", &schedule) }).ok()?;
    explain::tiles(rewriter, scop, &schedule, "skew", summary);
    Some(block)
}

/// Whether a subscript comes back to its values as `time` goes on, as `t % 2` does.
fn returns(index: &Expr, time: VarId) -> bool {
    match &index.kind {
        ExprKind::Binary(BinOp::Rem | BinOp::And, _, period) if period.as_int().is_some() => true,
        _ => {
            let mut all = index.as_var() != Some(time);
            index.for_each_operand(|operand| all &= returns(operand, time));
            all
        }
    }
}

impl Grid {
    /// That of a statement whose stores move with all of its loops but the `outer` ones.
    fn of(rewriter: &Rewriter, statement: &Statement, outer: usize) -> Option<Grid> {
        let (time, space) = statement.axes.split_at_checked(outer)?;
        let mut stores = stride::accesses(rewriter, &statement.body);
        stores.retain(|access| access.stores);
        let first = stores.first()?;
        let is_near = |axis: &band::Axis| first.stride(rewriter, axis.var) != Stride::Far;
        let is_sweep = stores.iter().all(|store| {
            time.iter().all(|axis| store.place.indices().all(|index| returns(index, axis.var)))
                && space.iter().all(|axis| store.moves_with(axis.var))
        });
        (is_sweep && (is_near(space.last()?) || statement.effects.has_loops)).then(|| Grid {
            array: first.place.array,
            bytes: first.bytes,
            is_contiguous: space.iter().map(is_near).collect(),
        })
    }

    fn tile_size(&self, rewriter: &Rewriter, axis: usize) -> i64 {
        match rewriter.is_eager() {
            true => 3,
            false if self.is_contiguous[axis] => ROW_BYTES / self.bytes,
            false => ROWS,
        }
    }

    /// The condition that it does not fit one of the caches, of which the first is 0.
    fn outgrows(&self, rewriter: &Rewriter, cache: usize) -> Expr {
        let array = &rewriter.kernel.arrays[self.array];
        let bytes = rewriter.context.options.target.caches[cache].min(1 << 21) as i64;
        let limit = Expr::int(bytes / (array.element.size() as i64).max(1));
        let clamped = |count: Expr| Expr::binary(BinOp::Min, count, limit.clone());
        let extents = array.shape.iter().cloned();
        let count = extents.reduce(|a, b| Expr::binary(BinOp::Mul, clamped(a), clamped(b)));
        Expr::compare(CmpOp::Ge, count.unwrap_or(Expr::int(1)), limit)
    }
}
