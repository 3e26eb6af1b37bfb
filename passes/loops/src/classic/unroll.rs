//! Unrolls loops: short constant ones completely, and others by a factor, with a remainder.

use stripmine_analysis::range::Counted;
use stripmine_ir::loops::build::{self, plus};
use stripmine_ir::loops::{
    Block, Expr, For, Hints, Kernel, Stmt, StmtKind, Vectorize, While, edit, walk,
};
use stripmine_ir::target::WIDEST_INTERLEAVING;
use stripmine_ir::{BinOp, Span};

use crate::Context;
use crate::Obstacle::{Unprofitable, Unsupported};
use crate::rewriter::{Rewriter, rewrite_loops};

/// The factor of the pass when it is asked for by name, for a loop without `@unroll`.
const USUAL_FACTOR: u32 = 4;

/// The most iterations, and the most nodes, of a loop that is unrolled completely unasked.
const MAX_TRIPS: u64 = 32;
const MAX_NODES: usize = 800;

/// Removes short inner loops, so that the loop around them can be vectorized.
pub fn completely(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite_loops(kernel, context, |rewriter, stmt| {
        let for_loop = stmt.as_for()?;
        let range = Counted::of(&rewriter.facts, for_loop)?;
        let trips = range.constant_trips(&rewriter.facts)?;
        let nodes = walk::size(&for_loop.body).checked_mul(trips.try_into().ok()?)?;
        let wanted = match &for_loop.hints {
            Hints { vectorize: Vectorize::Always { .. } | Vectorize::Preferred { .. }, .. }
            | Hints { unroll: Some(1), .. } => false,
            Hints { tile, .. } if !tile.is_empty() => false,
            Hints { unroll: Some(factor), .. } => trips <= u64::from(*factor),
            _ if trips > MAX_TRIPS => false,
            _ if nodes > MAX_NODES => {
                let why = "its iterations would make too much code if they were written out";
                return rewriter.decline(stmt, "unroll", Unprofitable(why));
            }
            _ if rewriter.is_eager() || helps_outer_loop(rewriter, for_loop, trips) => true,
            _ => {
                let why =
                    "writing out its iterations would not give a loop around it better vectors";
                return rewriter.decline(stmt, "unroll", Unprofitable(why));
            }
        };
        wanted.then_some(())?;
        rewriter.afford_for(stmt.span, "unroll", nodes)?;

        let mut for_loop = for_loop.clone();
        let exit = edit::redirect_breaks(rewriter.kernel, &mut for_loop.body, for_loop.label);
        let values = (0..trips as i64).map(|trip| plus(range.first.clone(), trip * range.step));
        let body = iterations(rewriter.kernel, &for_loop, values, stmt.span);
        let text = match trips {
            1 => "its one iteration was written out".to_owned(),
            _ => format!("its {trips} iterations were written out"),
        };
        rewriter.remark(stmt.span, "unroll", text);
        Some(build::labelled(exit, body, stmt.span))
    })
}

/// Whether the lanes are better spent on the loop around this one.
fn helps_outer_loop(rewriter: &Rewriter, for_loop: &For, trips: u64) -> bool {
    let facts = &rewriter.facts;
    let Some(outer) = facts.loops().last().filter(|_| !walk::has_loops(&for_loop.body)) else {
        return trips <= 1 || (trips <= 4 && !walk::has_loops(&for_loop.body));
    };
    // A row that is contiguous in this loop would be an interleaved group in the outer one.
    let (mut row_bytes, mut stored_bytes, mut is_far) = (0, 0, false);
    walk::walk_places(&for_loop.body, &mut |place, is_store| {
        let Some(last) = place.indices().last().map(|index| facts.affine(index)) else { return };
        let slides =
            last.coefficient(outer.var).abs() == 1 && outer.step.is_some_and(|s| s.abs() == 1);
        let moves = place.indices().any(|index| index.reads_var(outer.var));
        if last.coefficient(for_loop.var).abs() == 1 && moves && !slides {
            let layout = rewriter.kernel.layout(place);
            let (size, mut subscripts) =
                (layout.element.size(), place.indices().zip(&layout.dimensions));
            is_far |= subscripts.any(|(index, dimension)| {
                let stride = dimension.stride.as_int().map_or(u64::MAX, i64::unsigned_abs);
                let rows = facts.affine(index).coefficient(outer.var).unsigned_abs();
                stride.saturating_mul(rows) > WIDEST_INTERLEAVING as u64 * size
            });
            let bytes = trips * size;
            row_bytes = row_bytes.max(bytes);
            stored_bytes = stored_bytes.max(if is_store { bytes } else { 0 });
        }
    });
    // In a small block, such as a 4 × 4 matrix, the outer loop has no more lanes to offer.
    // Nor has one whose rows are too far apart for a group.
    let outer_range = facts.range(&rewriter.kernel.read(outer.var));
    let is_block = outer_range.greatest - outer_range.least < i128::from(trips).max(8);
    match trips {
        4 if (is_block || is_far) && stored_bytes >= 4 => false,
        ..8 => true,
        ..=16 if has_strict_float_recurrence(&for_loop.body) => true,
        _ => row_bytes == 0 || (row_bytes <= 8 && !is_block),
    }
}

/// Whether a float is updated in a way that must keep its order, and so rules out lanes for this loop.
fn has_strict_float_recurrence(body: &[Stmt]) -> bool {
    body.iter().any(|stmt| match &stmt.kind {
        StmtKind::Assign(var, value) if value.ty.is_float() && !value.fast => {
            walk::as_increment(*var, value).is_some()
                && walk::outer_assigned_vars(body).contains(var)
        }
        _ => false,
    })
}

/// Obeys `@unroll` on the loops that the vectorizer will not unroll itself.
pub fn by_factor(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite_loops(kernel, context, |rewriter, stmt| {
        let (hints, body) = match &stmt.kind {
            StmtKind::For(each) => (&each.hints, &each.body),
            StmtKind::While(each) => (&each.hints, &each.body),
            _ => return None,
        };
        let is_innermost = !walk::has_loops(body);
        let in_lanes = stmt.as_for().is_some_and(|each| {
            rewriter.may_vectorize(each) && (is_innermost || hints.vectorize != Vectorize::Auto)
        });
        let usual = (rewriter.is_eager() && is_innermost).then_some(USUAL_FACTOR);
        let factor = hints.unroll.or(usual).filter(|&factor| factor > 1 && !in_lanes)?;
        let nodes = walk::size(body).checked_mul(factor as usize)?;
        rewriter.afford_for(stmt.span, "unroll", nodes)?;
        let unrolled = match &stmt.kind {
            StmtKind::While(each) => unroll_while(rewriter.kernel, each, factor, stmt.span),
            _ => unroll_for(rewriter, stmt.as_for()?, factor.into(), stmt.span).or_else(|| {
                let why = "its step is not a constant, or its bounds might wrap";
                rewriter.decline(stmt, "unroll", Unsupported(why))
            })?,
        };
        rewriter.remark(stmt.span, "unroll", format!("unrolled by {factor}"));
        Some(unrolled)
    })
}

fn unroll_for(rewriter: &mut Rewriter, for_loop: &For, factor: i64, origin: Span) -> Option<Block> {
    let range = Counted::of(&rewriter.facts, for_loop)?;
    rewriter.ensure_bounds_cannot_wrap(&range).then_some(())?;
    let kernel = &mut *rewriter.kernel;
    let mut remainder = for_loop.clone();
    remainder.hints.unroll = Some(1);
    let exit = edit::redirect_breaks(kernel, &mut remainder.body, for_loop.label);

    let groups = Expr::binary(BinOp::Div, range.trips(&rewriter.facts), Expr::int(factor));
    let middle = range.after(Expr::binary(BinOp::Mul, Expr::int(factor), groups));
    let var = kernel.vars.push(kernel.vars[for_loop.var].clone());
    let first = kernel.read(var);
    let values = (0..factor).map(|copy| plus(first.clone(), copy * range.step));
    let body = iterations(kernel, &remainder, values, origin);
    let mut main = For::new(kernel.new_label(), var, range.first.clone(), middle.clone(), body);
    main.step = Expr::int(range.step * factor);
    // What pointed forwards from one iteration to another may point backwards between the copies.
    main.hints = Hints { ivdep: false, ..remainder.hints.clone() };
    remainder.start = middle;
    let loops = [main, remainder].map(|each| build::for_stmt(each, origin));
    Some(build::labelled(exit, loops.into(), origin))
}

/// The condition is tested before each copy.
fn unroll_while(kernel: &mut Kernel, while_loop: &While, factor: u32, origin: Span) -> Block {
    let While { label, condition, .. } = while_loop;
    let once = edit::single_iteration(kernel, while_loop.body.clone(), *label, origin);
    let leave = vec![Stmt::new(StmtKind::Break(*label), origin)];
    let test = build::if_then(build::not(condition.clone()), leave, origin);
    let mut body = kernel.duplicate(&once);
    for _ in 1..factor {
        body.push(test.clone());
        body.extend(kernel.duplicate(&once));
    }
    let hints = Hints { unroll: Some(1), ..while_loop.hints.clone() };
    let unrolled = While { label: *label, condition: condition.clone(), hints, body };
    vec![Stmt::new(StmtKind::While(Box::new(unrolled)), origin)]
}

/// A copy of the body for each value of the variable. Its `break`s must have been redirected.
pub fn iterations(
    kernel: &mut Kernel,
    for_loop: &For,
    values: impl Iterator<Item = Expr>,
    origin: Span,
) -> Block {
    let mut once = vec![Stmt::new(StmtKind::Let(for_loop.var, Expr::int(0)), origin)];
    once.extend(edit::single_iteration(kernel, for_loop.body.clone(), for_loop.label, origin));
    let copies = values.flat_map(|value| {
        once[0].kind = StmtKind::Let(for_loop.var, value);
        kernel.duplicate(&once)
    });
    copies.collect()
}
