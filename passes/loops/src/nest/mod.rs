//! The passes that restructure whole nests of loops.
//!
//! Each is a *strategy*: it proposes a [`schedule`] for a nest, or says why it has none. None changes
//! the order of the operations that lead to any one value, except in a sum that has none, because it
//! is of integers or `@fast`.
//!
//! | File | Its job |
//! |---|---|
//! | `band`, `domain` | Perfectly nested loops; their iterations as constraints, and back to bounds |
//! | `stride`, `jam`, `scratch` | How accesses move through memory; unroll-and-jam; scratch arrays |
//! | `schedule` | The schedule tree, its legality check and its loop generator |
//! | `normalize` | Undoes tiles, reversals and scratch rows that were made by hand |
//! | `directive` | `@tile` |
//! | `trailing`, `substitution` | Block solvers, so that most of their work becomes a contraction |
//! | `fission`, `folds`, `slants` | Distribute a nest, and make rectangles of triangles, to the same end |
//! | `contraction`, `registers`, `blocking`, `slant` | Finds sums over parallel loops, sizes their tiles, emits them |
//! | `transpose`, `unit_stride` | Permutations, with strides known early or late |
//! | `interchange` | Moves the best loop innermost |
//! | `stencils` | Tiles in time, and fuses producers with their consumers |
//! | `stencil_rows`, `mirror` | Jams the rows of a stencil; reads columns from a transposed copy |
//! | `wavefront`, `diagonals` | Skewing for recurrences |
//! | `parallel` | Shares loops, reductions and wavefronts of tiles among threads |

mod band;
mod blocking;
mod contraction;
mod diagonals;
mod directive;
mod domain;
mod fission;
mod folds;
mod interchange;
mod jam;
mod mirror;
mod normalize;
mod parallel;
mod registers;
mod schedule;
mod scratch;
mod slant;
mod slants;
mod stencil_rows;
mod stencils;
mod stride;
mod substitution;
mod trailing;
mod transpose;
mod unit_stride;
mod wavefront;

use stripmine_ir::loops::{Block, Hints, Kernel, Stmt, Vectorize, walk};

use crate::Context;
use crate::rewriter::{Rewriter, Rule, rewrite};

pub use directive::is_directed;
pub use normalize::run as normalize;
pub use parallel::{share_nests, share_sweeps};
pub use schedule::{TiledPoint, TiledSpace};

/// A nest of more nodes is left as it is.
const MAX_NODES: usize = 1200;

pub fn tile_as_directed(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite(kernel, context, |rewriter, body| rewriter.outside_in(body, directive::tile))
}

pub fn version_strides(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite(kernel, context, |rewriter, body| {
        rewriter.outside_in(body, |rewriter, stmt| {
            let versions = is_unsettled(stmt).then(|| unit_stride::version(rewriter, stmt))??;
            Some(rewriter.kernel.duplicate(&versions))
        })
    })
}

pub fn block_solvers(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite_nests(kernel, context, |rewriter, stmt| {
        trailing::postpone(rewriter, stmt).or_else(|| substitution::advance(rewriter, stmt))
    })
}

pub fn tile(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite_nests(kernel, context, |rewriter, stmt| {
        folds::with_sums_reassociated(rewriter, stmt, tile_bands)
    })
}

fn tile_bands(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    fission::whole_or_in_parts(rewriter, stmt, "tile", |rewriter, stmt| {
        blocking::tile(rewriter, stmt).or_else(|| transpose::tile(rewriter, stmt))
    })
}

pub fn fuse_stages(kernel: &mut Kernel, context: &mut Context) -> bool {
    kernel.body.iter().filter(|stmt| is_nest(stmt)).count() > 1
        && rewrite(kernel, context, stencils::fuse_stages)
}

pub fn interchange(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite_nests(kernel, context, |rewriter, stmt| {
        fission::whole_or_in_parts(rewriter, stmt, "interchange", interchange::permute)
    })
}

pub fn skew(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite_nests(kernel, context, |rewriter, stmt| {
        stencils::tile_in_time(rewriter, stmt).or_else(|| wavefront::jam(rewriter, stmt))
    })
}

pub fn jam_rows(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite_nests(kernel, context, stencil_rows::jam)
}

pub fn mirror_columns(kernel: &mut Kernel, context: &mut Context) -> bool {
    walk::any_stmt(&kernel.body, &is_nest)
        && rewrite(kernel, context, |rewriter, body| rewriter.outside_in(body, mirror::mirror))
}

/// Offers each nest to `rule`, from the outside in.
fn rewrite_nests(kernel: &mut Kernel, context: &mut Context, rule: Rule) -> bool {
    walk::any_stmt(&kernel.body, &is_nest)
        && rewrite(kernel, context, |rewriter, body| offer(rewriter, body, rule))
}

fn offer(rewriter: &mut Rewriter, block: &mut Block, rule: Rule) {
    for mut stmt in std::mem::take(block) {
        let replacement = is_open(&stmt).then(|| rule(rewriter, &stmt));
        // A rule may use a variable for several loops, as the copy gives each its own.
        let replacement = replacement.flatten().map(|block| rewriter.kernel.duplicate(&block));
        if replacement.is_none() && !is_settled(&stmt) {
            rewriter.descend(&mut stmt, |rewriter, inner| offer(rewriter, inner, rule));
        }
        rewriter.emit(block, stmt, replacement);
    }
}

/// Whether this is a nest that may be restructured.
fn is_open(stmt: &Stmt) -> bool {
    is_nest(stmt) && is_unsettled(stmt)
}

fn is_unsettled(stmt: &Stmt) -> bool {
    let whole = std::slice::from_ref(stmt);
    let is_fixed = |it: &Stmt| is_settled(it) || parallel::is_parallel(it);
    !walk::any_stmt(whole, &is_fixed) && walk::size(whole) <= MAX_NODES
}

pub fn is_nest(stmt: &Stmt) -> bool {
    stmt.as_for().is_some_and(|for_loop| walk::has_loops(&for_loop.body))
}

/// Whether the author or an earlier pass has said how this loop is to run.
fn is_settled(stmt: &Stmt) -> bool {
    stmt.as_for().is_some_and(|for_loop| {
        let Hints { ivdep, vectorize, unroll, tile, is_kept_small, .. } = &for_loop.hints;
        let is_plain = *is_kept_small || (*vectorize == Vectorize::Auto && unroll.is_none());
        *ivdep || !tile.is_empty() || !is_plain
    })
}
