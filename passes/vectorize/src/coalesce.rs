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
use stripmine_analysis::range::Counted;
use stripmine_analysis::{Effects, Facts, access};
use stripmine_ir::loops::walk::{self, walk_places};
use stripmine_ir::loops::{Expr, For, Hints, Kernel, Place, Stmt, build, edit};
use stripmine_ir::{BinOp, Span};

/// A nest as one loop, which has the label and the origin of the innermost.
pub(super) struct Coalesced {
    pub long: Stmt,
    /// The places that exist in every iteration, which only the nest as it was can show.
    pub speculable: FxHashSet<Place>,
}

struct Nest<'a> {
    kernel: &'a Kernel,
    /// Outermost first.
    loops: Vec<&'a For>,
    body: &'a [Stmt],
    /// What holds before the nest, and in its body.
    outside: &'a Facts,
    inside: Facts,
}

/// Applies if `stmt` and all the loops inside it can be made one.
pub(super) fn coalesce(kernel: &Kernel, outside: &Facts, stmt: &Stmt) -> Option<Coalesced> {
    let chain = perfect_nest(stmt)?;
    let loops: Vec<&For> = chain.iter().filter_map(|stmt| stmt.as_for()).collect();
    let inner = *loops.last()?;
    let effects = Effects::of(kernel, &inner.body);
    let stays = effects.breaks.is_empty() && effects.continues.iter().all(|&it| it == inner.label);
    (stays && !effects.has_loops).then_some(())?;
    let mut long = For { end: iterations(outside, &loops)?, ..inner.clone() };

    let mut inside = outside.clone();
    loops.iter().for_each(|each| _ = inside.enter_loop(each));
    let nest = Nest { kernel, loops, body: &inner.body, outside, inside };
    nest.sweeps_in_step().then_some(())?;
    for each in nest.loops.iter().filter(|each| each.var != inner.var) {
        edit::substitute(&mut long.body, each.var, &each.start);
    }
    let pairs = walk::references(&inner.body).into_iter().zip(walk::references(&long.body));
    let speculable =
        pairs.filter(|(old, _)| nest.exists(old.0)).map(|(_, new)| new.0.clone()).collect();
    Some(Coalesced { long: build::for_stmt(long, chain.last()?.span), speculable })
}

/// The origins of the loops that a coalesced nest does without, which are all but the innermost.
pub(super) fn absorbed(stmt: &Stmt) -> impl Iterator<Item = Span> {
    perfect_nest(stmt).into_iter().flatten().rev().skip(1).map(|stmt| stmt.span)
}

/// Two or more loops that count up by one under no directive, each the whole body of the one before.
fn perfect_nest(stmt: &Stmt) -> Option<Vec<&Stmt>> {
    let mut chain = vec![stmt];
    loop {
        let each = chain.last()?.as_for()?;
        (each.step.as_int() == Some(1) && each.hints == Hints::default()).then_some(())?;
        match &each.body[..] {
            [inner] if inner.is_loop() => chain.push(inner),
            _ => return (chain.len() > 1).then_some(chain),
        }
    }
}

/// The iterations of all `loops` together, if the inner ones count from zero to a fixed end.
fn iterations(outside: &Facts, loops: &[&For]) -> Option<Expr> {
    let mut trips = Counted::of(outside, loops[0]).filter(|rows| !rows.can_fail())?.trips(outside);
    for each in &loops[1..] {
        let is_fixed = outside.is_stable(&each.end) && !each.end.can_fail();
        let is_whole = each.start.as_int() == Some(0) && !each.inclusive;
        (is_fixed && is_whole && !loops.iter().any(|it| each.end.reads_var(it.var)))
            .then_some(())?;
        trips = Expr::binary(BinOp::Mul, trips, each.end.clone());
    }
    let counts = outside.range(&trips);
    Some(if counts.least == counts.greatest { Expr::int(counts.least as i64) } else { trips })
}

impl Nest<'_> {
    /// Whether the loop variables serve only to sweep arrays, all in the same row at the same time.
    fn sweeps_in_step(&self) -> bool {
        // A caller may pass one array for two of the same rank.
        let mut written_ranks = FxHashSet::default();
        let mut positions: FxHashMap<usize, FxHashSet<Option<usize>>> = FxHashMap::default();
        let (mut sweeps, mut is_bounded) = (0, false);
        walk_places(self.body, &mut |place, stores| {
            let (rank, position) = (self.rank(place), self.swept_from(place));
            sweeps += usize::from(position.is_some());
            is_bounded |= position.is_some_and(|first| self.bounds_the_count(place, first));
            positions.entry(rank).or_default().insert(position);
            written_ranks.extend(stores.then_some(rank));
        });
        is_bounded
            && self.loops.iter().all(|each| walk::uses_of(self.body, each.var).0 == sweeps)
            && written_ranks.iter().all(|rank| positions[rank].len() == 1)
    }

    /// The first of the subscripts that are the loop variables in turn, if the outer one stays in
    /// bounds and the others cover their extents.
    fn swept_from(&self, place: &Place) -> Option<usize> {
        let Nest { loops, outside, inside, .. } = self;
        let first = place.indices().position(|index| index.as_var() == Some(loops[0].var))?;
        let is_dense = self.kernel.arrays[place.array].strides.is_none();
        (is_dense && first + loops.len() <= self.rank(place)).then_some(())?;
        let extents = walk::extents(self.kernel, place);
        let subscripts = place.subscripts.get(first..first + loops.len())?;
        // This must hold for a loop that does not run too, or two negative counts could multiply.
        let covers = (1..loops.len()).all(|at| {
            subscripts[at].index.as_var() == Some(loops[at].var)
                && outside.affine(&loops[at].end) == outside.affine(&extents[first + at])
        });
        let is_inside = subscripts.iter().all(|subscript| subscript.is_in_bounds())
            && (self.always_touches(place)
                || inside.proves_in_bounds(&subscripts[0].index, &extents[first]));
        (covers && is_inside).then_some(first)
    }

    /// Whether each iteration has an element of its own in memory, so that their number cannot wrap.
    /// An array that is empty along another axis can have any number of rows.
    fn bounds_the_count(&self, place: &Place, first: usize) -> bool {
        let mut others = walk::extents(self.kernel, place);
        others.drain(first..first + self.loops.len());
        self.always_touches(place)
            || others.iter().all(|extent| self.inside.proves(&(self.inside.exact(extent) - 1)))
    }

    fn always_touches(&self, place: &Place) -> bool {
        access::certain_access(self.body, place).is_some_and(Place::is_in_bounds)
    }

    /// Whether `place` is in bounds in every iteration, even in one that does not get to it.
    fn exists(&self, place: &Place) -> bool {
        place.indices().all(|index| self.inside.is_stable(index))
            && access::is_proven(self.kernel, &self.inside, place)
    }

    fn rank(&self, place: &Place) -> usize {
        self.kernel.arrays[place.array].shape.len()
    }
}
