//! Runs a nest that sweeps whole rows as one long loop, since the rows lie end to end in memory.
//!
//! ```text
//! for i in 0..n {                    for j in 0..n * m {
//!     for j in 0..m {                    y[0, j] = x[0, j];
//!         y[i, j] = x[i, j];         }
//!     }
//! }
//! ```
//!
//! The iterations keep their order. The long loop runs on past the end of its row, which the language
//! cannot say, so it exists only in the plan. Its dependence graph takes different rows to be apart,
//! and is right only because all the references that could meet are in the same row.

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::loops::{Expr, For, Hints, Kernel, Place, Stmt, walk_exprs};
use stripmine_ir::{BinOp, Span};

use crate::analysis::{Effects, Facts};
use crate::transform::counted::Counted;
use crate::transform::edit::{self, walk_places};

/// A nest as one loop, which has the label and the origin of the innermost.
pub(super) struct Coalesced {
    pub long: Stmt,
    /// The places that exist in every iteration, which only the nest as it was can show.
    pub speculable: FxHashSet<Place>,
    /// The origins of the loops that are gone.
    pub absorbed: Vec<Span>,
}

/// Applies if `stmt` and all the loops inside it can be made one.
pub(super) fn coalesce(kernel: &Kernel, outside: &Facts, stmt: &Stmt) -> Option<Coalesced> {
    let chain = perfect_nest(stmt)?;
    let loops: Vec<&For> = chain.iter().filter_map(|stmt| stmt.as_for()).collect();
    let (outer, inner) = (loops[0], loops[loops.len() - 1]);
    let effects = Effects::of(kernel, &inner.body);
    let stays = effects.breaks.is_empty() && effects.continues.iter().all(|&it| it == inner.label);
    (stays && !effects.has_loops).then_some(())?;

    let rows = Counted::of(outside, outer).filter(|rows| !rows.can_fail())?;
    let mut trips = rows.trips(outside);
    for each in &loops[1..] {
        let is_fixed = outside.is_stable(&each.end) && !each.end.can_fail();
        let is_whole = each.start.as_int() == Some(0) && !each.inclusive;
        (is_fixed && is_whole && !loops.iter().any(|it| each.end.reads_var(it.var)))
            .then_some(())?;
        trips = Expr::binary(BinOp::Mul, trips, each.end.clone());
    }
    let mut facts = outside.clone();
    loops.iter().for_each(|each| _ = facts.enter_loop(each));
    sweeps_in_step(kernel, outside, &facts, &loops).then_some(())?;

    let mut long = inner.clone();
    let counts = outside.range(&trips);
    long.end = if counts.least == counts.greatest { Expr::int(counts.least as i64) } else { trips };
    for each in &loops[..loops.len() - 1] {
        edit::substitute(&mut long.body, each.var, &each.start);
    }
    let [before, after] = [&inner.body, &long.body].map(|body| places(body));
    let exists = |place: &Place| {
        let mut subscripts = place.indices().zip(edit::extents(kernel, place));
        subscripts
            .all(|(index, extent)| facts.is_stable(index) && facts.proves_in_bounds(index, &extent))
    };
    let pairs = before.into_iter().zip(after);
    let speculable = pairs.filter(|(old, _)| exists(old)).map(|(_, new)| new.clone()).collect();
    let mut absorbed: Vec<Span> = chain.iter().map(|stmt| stmt.span).collect();
    let long = edit::for_stmt(long, absorbed.pop()?);
    Some(Coalesced { long, speculable, absorbed })
}

fn places(body: &[Stmt]) -> Vec<&Place> {
    let mut places = Vec::new();
    walk_places(body, &mut |place, _| places.push(place));
    places
}

/// Two or more loops that count up by one under no directive, each the whole body of the one before.
fn perfect_nest(stmt: &Stmt) -> Option<Vec<&Stmt>> {
    let mut chain = vec![stmt];
    loop {
        let each = chain[chain.len() - 1].as_for()?;
        (each.step.as_int() == Some(1) && each.hints == Hints::default()).then_some(())?;
        match &each.body[..] {
            [inner] if inner.is_loop() => chain.push(inner),
            _ => return (chain.len() > 1).then_some(chain),
        }
    }
}

/// Whether the variables of `loops` serve only to sweep arrays, all in the same row at the same time.
fn sweeps_in_step(kernel: &Kernel, outside: &Facts, facts: &Facts, loops: &[&For]) -> bool {
    let body = &loops[loops.len() - 1].body;
    let mut reads = 0;
    walk_exprs(body, &mut |expr| {
        reads += loops.iter().filter(|each| expr.as_var() == Some(each.var)).count()
    });
    // A caller may pass one array for two of the same rank.
    let mut written_ranks = FxHashSet::default();
    let mut positions: FxHashMap<usize, FxHashSet<Option<usize>>> = FxHashMap::default();
    let (mut sweeps, mut is_bounded) = (0, false);
    walk_places(body, &mut |place, stores| {
        let rank = kernel.arrays[place.array].shape.len();
        let position = swept_from(kernel, outside, facts, loops, place);
        sweeps += usize::from(position.is_some());
        is_bounded |= position.is_some_and(|at| bounds_the_count(kernel, facts, loops, place, at));
        positions.entry(rank).or_default().insert(position);
        written_ranks.extend(stores.then_some(rank));
    });
    is_bounded
        && reads == sweeps * loops.len()
        && written_ranks.iter().all(|rank| positions[rank].len() == 1)
}

/// The first of the subscripts that are the variables of `loops` in turn, if the outer one stays in
/// bounds and the others cover their extents.
fn swept_from(
    kernel: &Kernel,
    outside: &Facts,
    facts: &Facts,
    loops: &[&For],
    place: &Place,
) -> Option<usize> {
    let first = place.indices().position(|index| index.as_var() == Some(loops[0].var))?;
    let swept = first..first + loops.len();
    (swept.end <= kernel.arrays[place.array].shape.len()).then_some(())?;
    let extents = edit::extents(kernel, place);
    let subscripts = place.subscripts.get(swept.clone())?;
    // This must hold for a loop that does not run too, or two negative counts could multiply.
    let covers = (1..loops.len()).all(|at| {
        subscripts[at].index.as_var() == Some(loops[at].var)
            && outside.affine(&loops[at].end) == outside.affine(&extents[first + at])
    });
    let is_inside = subscripts.iter().all(|subscript| subscript.in_bounds)
        && (is_always_touched(loops, place)
            || facts.proves_in_bounds(&subscripts[0].index, &extents[first]));
    (covers && is_inside).then_some(first)
}

/// Whether each iteration has an element of its own in memory, so that their number cannot wrap.
/// An array that is empty along another axis can have any number of rows.
fn bounds_the_count(
    kernel: &Kernel,
    facts: &Facts,
    loops: &[&For],
    place: &Place,
    first: usize,
) -> bool {
    let mut others = edit::extents(kernel, place);
    others.drain(first..first + loops.len());
    is_always_touched(loops, place)
        || others.iter().all(|extent| facts.proves(&(facts.exact(extent) - 1)))
}

fn is_always_touched(loops: &[&For], place: &Place) -> bool {
    edit::certain_access(&loops[loops.len() - 1].body, place).is_some_and(Place::is_in_bounds)
}
