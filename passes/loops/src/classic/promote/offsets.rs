//! Loads a stride or an offset before the loop, so that the subscripts that use it are affine.
//!
//! ```text
//! for x in 0..w {                         if 0 < w {
//!     p[y * image.stride + x] = 0;            let stride = image.stride;
//! }                                           for x in 0..w { p[y * stride + x] = 0; }
//!                                         }
//! ```

use stripmine_analysis::Effects;
use stripmine_analysis::range::Counted;
use stripmine_ir::loops::{Block, Expr, ExprKind, For, Place, Stmt, build, edit, walk};

use super::cell::first_load;
use crate::rewriter::Rewriter;

/// More than this would not stay in registers.
const MAX_OFFSETS: usize = 16;

pub fn promote(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let original = stmt.as_for().filter(|each| !walk::has_loops(&each.body))?;
    let mut offsets: Vec<&Place> = Vec::new();
    walk::walk_places(&original.body, &mut |place, _| {
        place.indices().for_each(|index| collect(index, original, &mut offsets));
    });
    offsets.first()?;
    let runs = Counted::of(&rewriter.facts, original)?.runs();
    let effects = Effects::of_stmt(rewriter.kernel, stmt);

    let (mut block, mut looped) = (Vec::new(), vec![stmt.clone()]);
    for offset in offsets {
        let load = first_load(rewriter, &original.body, offset);
        let Some(load) = load.filter(|load| effects.is_invariant(load)) else { continue };
        for array in walk::arrays_read(&load) {
            rewriter.assume_unwritten(array, &effects);
        }
        let name = rewriter.quote(offset);
        rewriter.remark(stmt.span, "promote", format!("`{name}` is loaded once, before the loop"));
        let var = build::declare(rewriter.kernel, &mut block, &name, false, load);
        edit::keep_in_variable(rewriter.kernel, &mut looped, offset, var);
    }
    block.first()?;
    block.extend(looped);
    Some(vec![build::if_then(runs, block, stmt.span)])
}

/// The outermost loads in `index` that do not move with the counter.
fn collect<'a>(index: &'a Expr, for_loop: &For, offsets: &mut Vec<&'a Place>) {
    match &index.kind {
        ExprKind::Load(place) => {
            let is_new = offsets.len() < MAX_OFFSETS && !offsets.contains(&&**place);
            if is_new && !index.reads_var(for_loop.var) {
                offsets.push(place);
            }
        }
        _ => index.for_each_operand(|operand| collect(operand, for_loop, offsets)),
    }
}
