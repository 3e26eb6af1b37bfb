//! Blocks a nest whose stores are contiguous along one loop and whose loads are along another.
//!
//! ```text
//! for each tile of the loop of the stores {
//!     for each cache line of the loop of the loads {
//!         for i in the tile {                          in lanes
//!             for j in the line step 4 { b[j, i] = a[i, j]; … b[j + 3, i] = a[i, j + 3]; }
//! ```
//!
//! Lowering then loads the four columns of each lane at once, and transposes them in registers.

use stripmine_ir::loops::{Block, Stmt, walk};

use super::band::Band;
use super::schedule::{Proposal, Row, Run, Schedule, Scop};
use super::stride::{Access, Stride};
use super::{band, jam, stride};
use crate::rewriter::Rewriter;

const LINE_BYTES: i64 = 64;

/// The lanes of a tile. Each reads a row of its own, and so a page of its own in a large array.
const TILE_ROWS: i64 = 256;

/// The most nodes of the body, once it is unrolled.
const MAX_NODES: usize = 600;

/// The copies of the body that edges and small sizes take.
const EDGE_COPIES: usize = 3;

/// The columns of a block, which fill the 128 bits within which shuffles are cheap.
pub fn block_columns(element_bytes: i64) -> i64 {
    16 / element_bytes
}

/// The positions in a band of the loops along which its stores and its loads are contiguous.
struct Crossing {
    across: usize,
    down: usize,
    /// The size of the narrowest element that is loaded.
    bytes: i64,
}

/// About the nodes that tiling makes of a nest, if it has the strides of a transposition and the
/// options let it be tiled.
pub fn tiled_size(rewriter: &Rewriter, stmt: &Stmt) -> Option<usize> {
    rewriter.context.options.enables("tile").then_some(())?;
    let band = Band::of(rewriter.kernel, &rewriter.facts, stmt)?;
    let columns = block_columns(crossing(rewriter, &band)?.bytes);
    Some(walk::size(&band.body) * (columns as usize + EDGE_COPIES))
}

fn crossing(rewriter: &Rewriter, band: &Band) -> Option<Crossing> {
    (band.axes.len() > 1 && band::is_flat(&band.body)).then_some(())?;
    let accesses = stride::accesses(rewriter, &band.body);
    let along = |access: &Access| {
        band.axes.iter().position(|axis| access.stride(rewriter, axis.var) == Stride::Unit)
    };
    let across = along(accesses.iter().find(|access| access.stores)?)?;
    let is_strided = |it: &&Access| it.stride(rewriter, band.axes[across].var) == Stride::Far;
    let strided: Vec<&Access> = accesses.iter().filter(is_strided).collect();
    let down = along(strided.first()?)?;
    strided.iter().all(|access| !access.stores && along(access) == Some(down)).then_some(())?;
    let bytes = strided.iter().map(|access| access.bytes).min()?;
    let columns = block_columns(bytes);
    let is_short = |at: usize| band.axes[at].range.is_below(&rewriter.facts, columns);
    let is_small = walk::size(&band.body) * columns as usize <= MAX_NODES;
    (is_small && !is_short(across) && !is_short(down)).then_some(Crossing { across, down, bytes })
}

pub fn tile(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let band = Band::of(rewriter.kernel, &rewriter.facts, stmt)?;
    let Crossing { across, down, bytes } = crossing(rewriter, &band)?;
    let (mut lanes, columns) = (jam::lanes(rewriter, bytes), block_columns(bytes));
    let others: Vec<usize> =
        (0..band.axes.len()).filter(|&at| at != across && at != down).collect();
    let outer = band::permuted(&band.axes, 0, &band::vars(&band.axes, &others))?;
    let mut outer = band::permuted(&outer, others.len(), &[band.axes[across].var])?;
    let (column, lane) = (outer.pop()?, outer.pop()?);
    (!column.range.reads(lane.var)).then_some(())?;
    let scop = Scop::of_band(rewriter, stmt, &band, &[])?;
    // Lanes that the loop cannot fill would be masked, and then loaded one by one.
    while lanes > columns && lane.range.is_below(&rewriter.facts, lanes) {
        lanes /= 2;
    }

    let (lanes, height, width) = match rewriter.is_eager() {
        true => (columns, 2 * columns + 1, columns + 1),
        false => (lanes, TILE_ROWS, LINE_BYTES / bytes),
    };
    let rows = [(across, &lane, height), (down, &column, width)].into_iter();
    let rows = rows.filter(|(_, axis, size)| !axis.range.is_below(&rewriter.facts, size + 1));
    let rows: Vec<_> = rows.map(|(at, _, size)| (Row::of_loop(&scop, at), size)).collect();
    let blocks = Schedule::Written.marked(Run::Unrolled(columns)).in_loops([across]);
    let tiles = blocks.marked(Run::Lanes(lanes)).in_tiles(rows);
    let plain = Schedule::Written.marked(Run::Scalar).in_loops([down]).marked(Run::Scalar);
    let is_large = lane.range.has_at_least(columns).and(column.range.has_at_least(columns));
    let choice = Schedule::Choice(is_large, Box::new([tiles, plain]));
    let schedule = choice.in_loops(others).parallel_in([across, down]);
    let block = scop.commit(rewriter, Proposal::new("tile", &schedule)).ok()?;

    let kernel = &*rewriter.kernel;
    let before = band::names(kernel, &band.axes);
    let name = |axis: &band::Axis| kernel.axis_name(axis.var);
    let tiles = [format!("{} / {height}", name(&lane)), format!("{} / {width}", name(&column))];
    let after: Vec<_> =
        outer.iter().map(name).chain(tiles).chain([&lane, &column].map(name)).collect();
    let after = format!("({})", after.join(", "));
    rewriter.remark(lane.origin, "tile", format!("tiled by {height}; schedule {before} → {after}"));
    let text = format!(
        "tiled by {width} and unrolled by {columns}, so that blocks are transposed in registers"
    );
    rewriter.remark(column.origin, "tile", text);
    Some(block)
}
