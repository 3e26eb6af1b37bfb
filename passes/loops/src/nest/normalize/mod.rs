//! Undoes what people do to nests by hand, where that hides them from the other passes.
//!
//! Each step proposes a plainer nest, and asks the dependences of *that* whether the source is a legal
//! schedule of it. The two then mean the same. A hand-made schedule is given up only for a nest that
//! the other passes have a use for.
//!
//! | File | Sees through |
//! |---|---|
//! | `tiles` | Tiles and strips |
//! | `reversal` | Loops that count down, and subscripts that do |
//! | `scratch_rows` | A row of partial results |

mod reversal;
mod scratch_rows;
mod tiles;

use stripmine_ir::loops::{Block, Kernel, Stmt, walk};

use super::contraction::Contraction;
use super::{is_nest, jam, registers, rewrite_nests, transpose};
use crate::Context;
use crate::canonical::simplify;
use crate::rewriter::{Rewriter, rewrite};

pub fn run(kernel: &mut Kernel, context: &mut Context) -> bool {
    let untiled = rewrite_nests(kernel, context, tiles::merge);
    let reversed = rewrite_nests(kernel, context, reversal::count_up);
    let contracted =
        walk::any_stmt(&kernel.body, &is_nest) && rewrite(kernel, context, scratch_rows::contract);
    untiled | reversed | contracted
}

/// A proposed nest in the form that the analyses expect, unless that is no longer one loop.
fn tidied(rewriter: &mut Rewriter, nest: Stmt) -> Option<Stmt> {
    let (mut block, changed): (Block, _) = (rewriter.kernel.duplicate(&[nest]), rewriter.changed);
    simplify::block(rewriter, &mut block);
    simplify::remove_dead_code(rewriter.kernel, &mut block);
    rewriter.changed = changed;
    block.pop().filter(|nest| block.is_empty() && is_nest(nest))
}

/// Whether `nest` would get tiles of our own.
fn is_tileable(rewriter: &mut Rewriter, nest: &Stmt) -> bool {
    let has_register_tile = |rewriter: &mut Rewriter| {
        Contraction::of(rewriter, nest).is_some_and(|it| registers::choose(rewriter, &it).is_some())
    };
    rewriter.is_eager()
        || (rewriter.context.options.enables("tile")
            && jam::has_vectors(rewriter)
            && (transpose::tiled_size(rewriter, nest).is_some() || has_register_tile(rewriter)))
}
