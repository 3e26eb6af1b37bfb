//! The calls for which tiles are safe and few.
//!
//! A loop over tiles covers the ranges of all its statements, and the gaps between them. An empty
//! loop over `k..k` costs the source nothing, but would add tiles all the way to `k`. So the tiles
//! run only where such bounds are near the arrays, and the nest runs as written for other calls.

use stripmine_analysis::{Affine, Effects, Term};
use stripmine_ir::loops::{Block, Expr, MAX_EXTENT, Stmt, StmtKind};
use stripmine_ir::{CmpOp, Span};

use super::Schedule;
use super::model::Model;
use crate::nest::band::Axis;
use crate::rewriter::Rewriter;

/// How far a bound may lie beyond twice the extents of the arrays.
const SLACK: i64 = 1024;

/// The tests that no tile of `schedule` is far from the arrays, unless the source goes there too.
pub fn is_near(rewriter: &Rewriter, model: &Model, schedule: &Schedule) -> Vec<Expr> {
    let effects = Effects::of(rewriter.kernel, model.block);
    let touched = effects.arrays_read.union(&effects.arrays_written).copied();
    let arrays = rewriter.kernel.array_params().chain(touched);
    let mut extents = Vec::new();
    for extent in arrays.flat_map(|array| &rewriter.kernel.arrays[array].shape) {
        if effects.is_invariant(extent) && rewriter.facts.is_stable(extent) && !extent.can_fail() {
            let extent = rewriter.facts.exact(extent);
            extents.extend((!extents.contains(&extent)).then_some(extent));
        }
    }
    let reach = extents.iter().fold(Affine::default(), |sum, extent| sum + extent) * 2 + SLACK;
    within(rewriter, model, loose_axes(model, schedule, 0), &reach)
}

/// The tests that arithmetic on the bounds cannot wrap, for those that no assumption can vouch for.
pub fn cannot_wrap(rewriter: &Rewriter, model: &Model) -> Vec<Expr> {
    let axes = model.statements.iter().flat_map(|statement| &statement.axes);
    within(rewriter, model, axes.collect(), &Affine::constant(MAX_EXTENT))
}

/// `tiled` where all of `tests` hold, and else `plain`.
pub fn choose(tests: Vec<Expr>, tiled: Block, plain: Block, span: Span) -> Block {
    match tests.into_iter().reduce(Expr::and) {
        Some(condition) => {
            vec![Stmt::new(StmtKind::If { condition, then: tiled, otherwise: plain }, span)]
        }
        None => tiled,
    }
}

/// The loops that share their tiles with another range, or whose tiles have moved out of a loop that
/// may be empty. `depth` rows are around `schedule`.
fn loose_axes<'a>(model: &'a Model, schedule: &Schedule, depth: usize) -> Vec<&'a Axis> {
    match schedule {
        Schedule::Written(_) => Vec::new(),
        Schedule::Waves(inside) => loose_axes(model, inside, depth),
        Schedule::Sequence(parts) => {
            parts.iter().flat_map(|part| loose_axes(model, part, depth)).collect()
        }
        Schedule::Tiles { row, inside, .. } => {
            let (group, mut loose) = (inside.statements(), loose_axes(model, inside, depth + 1));
            let is_shared = group.iter().any(|&at| row.bases[at] != row.bases[group[0]]);
            for at in group {
                let axes = &model.statements[at].axes;
                let followed = axes.iter().position(|axis| axis.position() == row.bases[at]);
                loose
                    .extend(followed.filter(|&own| is_shared || own > depth).map(|own| &axes[own]));
            }
            loose
        }
    }
}

/// The tests that the fixed parts of the bounds of `axes` lie in `-limit..=limit`.
fn within(rewriter: &Rewriter, model: &Model, axes: Vec<&Axis>, limit: &Affine) -> Vec<Expr> {
    let moves = |term: &Term| matches!(term, Term::Var(var) if model.has_loop(*var));
    let mut tests = Vec::new();
    for form in axes.into_iter().flat_map(|axis| axis.range.forms()) {
        let (fixed, _) = form.partition(|term| !moves(term));
        for (op, sign) in [(CmpOp::Ge, -1), (CmpOp::Le, 1)] {
            let room = limit.clone().checked_add_scaled(&fixed, -sign);
            let test = Expr::compare(op, fixed.to_expr(), (limit.clone() * sign).to_expr());
            if !room.is_some_and(|room| rewriter.facts.proves(&room)) && !tests.contains(&test) {
                tests.push(test);
            }
        }
    }
    tests
}
