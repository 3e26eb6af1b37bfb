//! Jams two rows of a stencil, so that what both read is loaded once.
//!
//! ```text
//! for i in 1..h - 1 step 2 { for j in 0..w {
//!     v[i, j]     = u[i - 1, j] + u[i, j]     + u[i + 1, j];
//!     v[i + 1, j] = u[i, j]     + u[i + 1, j] + u[i + 2, j];
//! ```

use rustc_hash::FxHashSet;
use stripmine_ir::Value;
use stripmine_ir::loops::interpret::evaluate;
use stripmine_ir::loops::{ArrayId, Block, Hints, Place, Stmt, VarId, walk};

use super::band::{self, Band};
use super::jam;
use super::schedule::{Proposal, Schedule, Scop};
use super::stride::{self, Access, Stride};
use crate::rewriter::Rewriter;

const ROWS: i64 = 2;
/// A larger body would run out of registers.
const MAX_NODES: usize = 400;
/// Shorter loops are small blocks, which are written out.
const SHORT_LOOP: i64 = 32;
/// The least share of its loads that a row must have in common with the next.
const LEAST_SHARED: f64 = 0.35;

pub fn jam(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let band = Band::of(rewriter.kernel, &rewriter.facts, stmt)?;
    let [rows, columns] = &band.axes[..] else { return None };
    let is_long =
        |axis: &band::Axis| axis.step == 1 && !axis.range.is_below(&rewriter.facts, SHORT_LOOP);
    let nodes = walk::size(&band.body);
    let is_plain =
        band::is_flat(&band.body) && nodes <= MAX_NODES && !columns.range.reads(rows.var);
    (is_plain && is_long(rows) && is_long(columns)).then_some(())?;
    let accesses = stride::accesses(rewriter, &band.body);
    let moving: Vec<&Access> = accesses.iter().filter(|it| it.moves_with(columns.var)).collect();
    moving.iter().all(|it| it.stride(rewriter, columns.var) == Stride::Unit).then_some(())?;
    let loads =
        || moving.iter().filter(|it| !it.stores && it.moves_with(rows.var)).map(|it| it.place);
    let next: FxHashSet<_> = loads().filter_map(|it| sample(rewriter, it, rows.var, 1)).collect();
    let shared = loads()
        .filter_map(|it| sample(rewriter, it, rows.var, 0))
        .filter(|it| next.contains(it))
        .count();
    // The shared values wait in registers while the first row is computed.
    let most = rewriter.context.options.target.vector_registers() as usize / 2;
    ((2..=most).contains(&shared) && shared as f64 >= LEAST_SHARED * loads().count() as f64)
        .then_some(())?;

    let scop = Scop::of_band(rewriter, stmt, &band, &[])?;
    (scop.is_parallel(0) && scop.is_parallel(1) && rewriter.afford(nodes * ROWS as usize))
        .then_some(())?;
    let emit = |rewriter: &mut Rewriter| {
        let (kernel, [pairs, last]) = (&mut *rewriter.kernel, rows.groups(ROWS));
        let both = jam::jammed(kernel, &band.body, rows.var, rows.var, ROWS, false);
        let once = columns.with_hints(Hints { unroll: Some(1), ..Hints::default() });
        let nests = [
            ([pairs, columns.clone()], both),
            ([last.with_hints(jam::scalar()), once], band.body.clone()),
        ];
        nests.into_iter().flat_map(|(axes, body)| band::nest(kernel, &axes, body)).collect()
    };
    let schedule = Schedule::Microkernel(Box::new(Schedule::Written.parallel_in([0, 1])));
    let block = scop
        .commit(rewriter, Proposal { microkernel: Some(&emit), ..Proposal::new("tile", &schedule) })
        .ok()?;
    let text =
        format!("unrolled by {ROWS} and jammed, so that neighbouring rows share {shared} loads");
    rewriter.remark(rows.origin, "tile", text);
    Some(block)
}

/// The element of `place` at some unremarkable values of the variables, with `shift` added to that of `row`.
/// Two subscripts that agree there are most likely the same polynomial, however they are spelled.
fn sample(
    rewriter: &Rewriter,
    place: &Place,
    row: VarId,
    shift: i128,
) -> Option<(ArrayId, Vec<u64>)> {
    let kernel = &*rewriter.kernel;
    let subscripts = place.indices().map(|index| {
        let (index, mut known) = (rewriter.facts.inline(index), Vec::new());
        index.walk(&mut |part| {
            known.extend(part.as_var().filter(|_| part.ty.is_integer()).map(|var| {
                let value =
                    i128::from(var.0 % 97).pow(2) * 3 + 101 + if var == row { shift } else { 0 };
                (var, Value::integer(part.ty, value))
            }))
        });
        Some(evaluate(kernel, &index, &known)?.ok()?.bits())
    });
    Some((place.array, subscripts.collect::<Option<_>>()?))
}
