//! The calls for which the new loops are safe and short.
//!
//! A loop over tiles covers the ranges of all its statements, and the gaps between them. An empty
//! loop over `k..k` costs the source nothing, but would add tiles all the way to `k`. So the tiles
//! run only where such bounds are near the arrays, and the nest runs as written for other calls.

use stripmine_analysis::{Affine, Effects, Term};
use stripmine_ir::loops::{Block, Expr, MAX_EXTENT, VarId, build};
use stripmine_ir::{CmpOp, Span};

use super::Schedule;
use super::model::Model;
use crate::nest::band::{self, Axis};
use crate::nest::domain;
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
    within(rewriter, model, loose_axes(model, schedule, &model.all(), 0), &reach)
}

/// The tests that arithmetic on the bounds cannot wrap, for those that no assumption can vouch for.
pub fn cannot_wrap(rewriter: &Rewriter, model: &Model) -> Vec<Expr> {
    let axes = model.statements.iter().flat_map(|statement| &statement.axes);
    within(rewriter, model, axes.collect(), &Affine::constant(MAX_EXTENT))
}

/// `block`, which has the loops of `schedule`, for the calls that reach them in the source. A loop
/// that has moved out of an empty one would go round for nothing, and even an empty array may have a
/// huge extent.
pub fn unless_empty(
    rewriter: &Rewriter,
    model: &Model,
    schedule: &Schedule,
    block: Block,
) -> Block {
    let (axes, outer) = (&model.statements[0].axes, &loops(schedule));
    let has_moved = |depth: usize| (0..outer[depth]).any(|at| !outer[..depth].contains(&at));
    let moved = (0..outer.len()).filter(|&depth| has_moved(depth)).map(|depth| outer[depth]);
    let passed = &axes[..moved.max().unwrap_or(0)];
    let vars: Vec<VarId> = passed.iter().map(|axis| axis.var).collect();
    let forms = domain::shadow(band::constraints(passed), &vars).unwrap_or_default();
    let open = forms.iter().filter(|form| !rewriter.facts.proves(form));
    match open.map(Affine::is_not_negative).reduce(Expr::and) {
        Some(condition) => vec![build::if_then(condition, block, Span::default())],
        None => block,
    }
}

/// The loops of the source that come first in `schedule`, unless a test has passed.
fn loops(schedule: &Schedule) -> Vec<usize> {
    match schedule {
        Schedule::Loops(own, inside) => [own.clone(), loops(inside)].concat(),
        Schedule::Parallel(_, inside) | Schedule::Mark(_, inside) => loops(inside),
        Schedule::Choice(_, both) => loops(&both[1]),
        _ => Vec::new(),
    }
}

/// The loops of `group` that share their tiles with another range, or whose tiles have moved out of
/// a loop that may be empty. `depth` rows are around `schedule`.
fn loose_axes<'a>(
    model: &'a Model,
    schedule: &Schedule,
    group: &[usize],
    depth: usize,
) -> Vec<&'a Axis> {
    match schedule {
        Schedule::Waves(inside) | Schedule::Mark(_, inside) => {
            loose_axes(model, inside, group, depth)
        }
        Schedule::Sequence(parts) => {
            parts.iter().flat_map(|(group, part)| loose_axes(model, part, group, depth)).collect()
        }
        Schedule::Tiles { row, inside, .. } => {
            let mut loose = loose_axes(model, inside, group, depth + 1);
            let is_shared = group.iter().any(|&at| row.bases[at] != row.bases[group[0]]);
            for &at in group {
                let axes = &model.statements[at].axes;
                let followed = axes.iter().position(|axis| axis.position() == row.bases[at]);
                loose
                    .extend(followed.filter(|&own| is_shared || own > depth).map(|own| &axes[own]));
            }
            loose
        }
        _ => Vec::new(),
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
