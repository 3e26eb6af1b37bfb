//! Makes a variable of a local row in which each iteration of a loop gathers its results.
//!
//! ```text
//! for i in 0..m {                                            for i in 0..m {
//!     let mut row: f64[n];                                       for j in 0..n {
//!     for k in 0..p { for j in 0..n { row[j] += …; } }               let mut row = 0.0;
//!     for j in 0..n { c[i, j] = row[j]; }                            for k in 0..p { row += …; }
//! }                                                                  c[i, j] = row;
//! ```
//!
//! The row may also be declared before the loop, if each iteration fills it first. A row that is only
//! a copy of some operands is read where it came from.

use crate::classic::fuse::only_place;
use stripmine_analysis::{Effects, Interval};
use stripmine_ir::Value;
use stripmine_ir::loops::{
    ArrayId, Block, Expr, ExprKind, For, MAX_EXTENT, Place, Stmt, StmtKind, build, edit, walk,
    walk_exprs_mut,
};

use super::{is_tileable, tidied};
use crate::nest::band::{self, Axis, Band};
use crate::nest::schedule::{Schedule, Scop};
use crate::nest::{is_open, is_settled};
use crate::rewriter::Rewriter;

pub fn contract(rewriter: &mut Rewriter, block: &mut Block) {
    for at in 0..block.len() {
        if is_open(&block[at])
            && let Some(nest) = rows(block, at).into_iter().find_map(|row| {
                without_results(rewriter, &block[at], row)
                    .or_else(|| without_copy(rewriter, &block[at], row))
            })
        {
            (block[at], rewriter.changed) = (nest, true);
        } else if !is_settled(&block[at]) {
            rewriter.descend(&mut block[at], contract);
        }
        rewriter.facts.pass(rewriter.kernel, &block[at]);
    }
}

/// The local arrays that only the loop at `at` can see or touch.
fn rows(block: &[Stmt], at: usize) -> Vec<ArrayId> {
    let declared = block[..at].iter().chain(block[at].blocks().flatten());
    let arrays = declared.filter_map(|stmt| match stmt.kind {
        StmtKind::Alloc { array, .. } => Some(array),
        _ => None,
    });
    let touches =
        |part: &[Stmt], array| walk::references(part).iter().any(|it| it.0.array == array);
    let is_private = |&array: &ArrayId| {
        !touches(&block[..at], array)
            && !touches(&block[at + 1..], array)
            && !walk::is_related(block, array)
    };
    arrays.filter(is_private).collect()
}

/// Whether the body of `outer` declares `row`, and the loops that it has beside that.
fn parts<'a>(rewriter: &Rewriter, outer: &'a For, row: ArrayId) -> Option<(bool, &'a [Stmt])> {
    let (is_fresh, parts) = match outer.body.split_first()? {
        (Stmt { kind: StmtKind::Alloc { array, .. }, .. }, rest) if *array == row => (true, rest),
        _ => (false, &outer.body[..]),
    };
    // With a valid extent, the declaration has no other effect than to make room.
    let [extent] = &rewriter.kernel.arrays[row].shape[..] else { return None };
    let is_valid =
        !is_fresh || rewriter.facts.range(extent).is_within(Interval::new(0, MAX_EXTENT));
    let is_plain = band::runs_through(parts);
    (is_valid && parts.len() > 1 && is_plain).then_some((is_fresh, parts))
}

fn without_copy(rewriter: &mut Rewriter, stmt: &Stmt, row: ArrayId) -> Option<Stmt> {
    let outer = stmt.as_for()?;
    let (copy, rest) = parts(rewriter, outer, row)?.1.split_first()?;
    let For { var, start, end, step, body, inclusive: false, .. } = copy.as_for()? else {
        return None;
    };
    let [Stmt { kind: StmtKind::Store(cell, source), .. }] = &body[..] else { return None };
    let (kernel, effects) = (&*rewriter.kernel, Effects::of(rewriter.kernel, rest));
    let fills = (start.as_int(), step.as_int()) == (Some(0), Some(1))
        && *end == kernel.arrays[row].shape[0]
        && *cell == Place::new(row, [kernel.read(*var)], cell.span);
    let ExprKind::Load(from) = &source.kind else { return None };
    let stays = !source.can_fail()
        && effects.is_invariant(source)
        && !effects.arrays_written.contains(&row);
    // The copy may use a subscript many times, or not at all.
    let can_copy = |index: &Expr| !index.can_fail() && !walk::arrays_read(index).contains(&row);
    let only_reads = walk::references(rest)
        .iter()
        .all(|it| it.0.array != row || (it.0.is_in_bounds() && it.0.indices().all(can_copy)));
    (fills && stays && only_reads && !walk::arrays_read(source).contains(&row)).then_some(())?;

    let mut body = rest.to_vec();
    walk_exprs_mut(&mut body, &mut |expr| match &expr.kind {
        ExprKind::Load(place) if place.array == row => {
            *expr = edit::substituted(source, *var, &place.subscripts[0].index)
        }
        _ => {}
    });
    let nest = tidied(rewriter, build::for_stmt(build::with_body(outer, body), stmt.span))?;
    is_tileable(rewriter, &nest).then_some(())?;
    walk::arrays_read(source)
        .into_iter()
        .for_each(|array| rewriter.assume_unwritten(array, &effects));
    let [name, from] = [row, from.array].map(|array| &rewriter.kernel.arrays[array].name);
    let text = format!("`{from}` is read in the place of its copy `{name}`");
    rewriter.remark(stmt.span, "normalize", text);
    Some(nest)
}

fn without_results(rewriter: &mut Rewriter, stmt: &Stmt, row: ArrayId) -> Option<Stmt> {
    let (outer, array) = (stmt.as_for()?, &rewriter.kernel.arrays[row]);
    let (ty, name, span) = (array.element.as_scalar()?, array.name.clone(), array.span);
    let (is_fresh, parts) = parts(rewriter, outer, row)?;

    let element = rewriter.kernel.new_var(&name, ty, true, span);
    let mut body = vec![Stmt::new(StmtKind::Let(element, Expr::constant(Value::zero(ty))), span)];
    let mut column: Option<Axis> = None;
    for (number, part) in parts.iter().enumerate() {
        let Band { mut axes, body: mut inner } =
            rewriter.within(outer, |rewriter| Band::of(rewriter.kernel, &rewriter.facts, part))?;
        let cell = only_place(&inner, row)?;
        let own = axes
            .remove(axes.iter().position(|it| cell.indices().eq([&rewriter.kernel.read(it.var)]))?);
        let column = column.get_or_insert(own.clone());
        let is_apart = |other: &Axis| !other.range.reads(own.var) && !own.range.reads(other.var);
        let starts_afresh =
            is_fresh || number > 0 || (axes.is_empty() && only_writes(&inner, &cell));
        (own.range == column.range && axes.iter().all(is_apart) && starts_afresh).then_some(())?;
        edit::keep_in_variable(rewriter.kernel, &mut inner, &cell, element);
        edit::substitute(&mut inner, own.var, &rewriter.kernel.read(column.var));
        body.extend(band::nest(rewriter.kernel, &axes, inner));
    }
    let columns = column?.around(rewriter.kernel, body);
    let nest =
        tidied(rewriter, build::for_stmt(build::with_body(outer, vec![columns]), stmt.span))?;
    let band = Band::of(rewriter.kernel, &rewriter.facts, &nest)?;
    (band.axes.len() > 1 && is_tileable(rewriter, &nest)).then_some(())?;
    let scop = Scop::of_band(rewriter, &nest, &band, &[])?;
    scop.justify(rewriter, &Schedule::Written.parallel_in([1]))?;
    rewriter.remark(stmt.span, "normalize", format!("the row `{name}` became a variable"));
    Some(nest)
}

fn only_writes(block: &[Stmt], cell: &Place) -> bool {
    walk::always_stores(block, cell)
        && walk::references(block).iter().all(|&(place, stores)| stores || place != cell)
}
