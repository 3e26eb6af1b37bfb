//! Whether running iterations in lockstep keeps the order of every dependence through memory.
//!
//! A group runs each statement for all its lanes before the next. A dependence that the loop carries
//! from one statement to a *later* one is therefore kept. One that points backwards is kept only if
//! it spans at least a whole group.

use rustc_hash::FxHashSet;
use stripmine_analysis::{
    Assumption, Dependence, DependenceGraph, DependenceKind, Direction, Facts, Query, Written,
};
use stripmine_ir::loops::walk::walk_places;
use stripmine_ir::loops::{ArrayId, Expr, Place, Stmt, StmtKind, Vectorize};
use stripmine_ir::{CmpOp, Span};

use super::delay::RecentStore;
use super::syntax::count_stmts;
use super::{Legal, Legality, MOST_LANES};
use crate::Overlap;
use crate::plan::{Refusal, Window};

/// A store is in the store buffer for about this many iterations of a small loop.
const RECENT_ITERATIONS: i64 = 64;
/// Each pair of arrays that may be used in place needs a dependence graph of its own.
const MOST_PAIRS_IN_PLACE: usize = 8;

/// The most dependences of one loop that are ruled out at run time.
const MOST_TESTS: usize = 8;

/// How lowering departs from the order of the statements.
struct Schedule<'a> {
    /// The origins of the loads that are also made ahead of the body.
    early_loads: FxHashSet<Span>,
    /// The stores that run lane after lane.
    serial: &'a FxHashSet<Place>,
    /// Whether lanes may be in different iterations of an inner loop.
    diverges: bool,
}

/// What the dependences leave possible.
#[derive(Default)]
struct Freedom {
    /// The lanes that the shortest backward dependence allows, and that dependence.
    shortest: Option<(u32, Dependence)>,
    distances: Vec<Expr>,
    /// The conditions under which other dependences do not exist.
    tests: Vec<Expr>,
    recent_stores: Vec<RecentStore>,
    /// Whether anything reads a stored element, or another iteration overwrites it.
    stores_matter: bool,
}

impl Legality<'_> {
    /// Takes the lanes and the assumptions from the dependence graph of `analysed`, which is the loop
    /// with the accesses that the lanes make.
    pub fn check_order(
        mut self,
        outside: &Facts,
        analysed: &Stmt,
        diverges: bool,
    ) -> Result<Legal, Refusal> {
        // The pass that prefers lanes has shown the iterations independent, and the arrays apart.
        let hasty = matches!(self.source.hints.vectorize, Vectorize::Preferred { .. });
        let graph_with = |identical| {
            let query = Query { identical, guards: true, obey_ivdep: true, thorough: false, hasty };
            DependenceGraph::new(self.kernel, outside, std::slice::from_ref(analysed), &query)
        };
        let graph = graph_with(None)
            .map_err(|_| Refusal::new("it has too many accesses to analyse within the budget"))?;
        let mut early_loads = FxHashSet::default();
        for slice in self.body.look_aheads() {
            walk_places(slice, &mut |place, _| _ = early_loads.insert(place.span));
        }
        let schedule = Schedule { early_loads, serial: &self.body.serial, diverges };
        let mut freedom =
            check(&graph, &schedule).map_err(|blocker| refuse(&graph, self.written, blocker))?;
        let most_lanes = freedom.lanes().min(self.most_lanes);
        let windows = self.find_windows(|place| self.can_wait(&graph, place));

        let guards = graph.guards.iter().map(|guard| guard.condition.clone());
        let (mut assumptions, mut tests) = (Vec::new(), std::mem::take(&mut freedom.tests));
        match self.overlap {
            Overlap::Assumed => assumptions.extend(guards.map(Assumption::Holds)),
            Overlap::Tested => tests.extend(guards),
        }
        let most = Assumption::MOST_PAIRS;
        let pairs = self.effects.overlapping_pairs(self.kernel, most).ok_or_else(|| {
            Refusal::new(format!("more than {most} pairs of its arrays could overlap"))
                .with_help("if they never do, mark those that it writes `restrict`")
        })?;
        for &(a, b) in pairs.iter().filter(|_| self.overlap == Overlap::Assumed) {
            // A delay line would not see the stores to the other array.
            let keeps_elements =
                freedom.recent_stores.iter().any(|recent| [a, b].contains(&recent.store.array))
                    && self.body.written.contains(&a)
                    && self.body.written.contains(&b);
            let is_candidate =
                !hasty && pairs.len() <= MOST_PAIRS_IN_PLACE && self.could_coincide(a, b);
            let merged = is_candidate.then(|| graph_with(Some((a, b))).ok()).flatten();
            let in_place = merged.filter(|merged| {
                let waits_safely = |(place, window): (&Place, &Window)| {
                    window.waiting_stores == 0 || self.can_wait(merged, place)
                };
                merged.guards.iter().all(|guard| graph.guards.contains(guard))
                    && windows.iter().all(waits_safely)
            });
            let in_place = in_place.and_then(|merged| check(&merged, &schedule).ok());
            assumptions.push(match in_place {
                Some(merged)
                    if merged.lanes() >= most_lanes
                        && merged.distances == freedom.distances
                        && merged.tests.iter().all(|it| tests.contains(it))
                        && !keeps_elements =>
                {
                    freedom.stores_matter |= merged.stores_matter;
                    Assumption::DisjointOrIdentical(a, b)
                }
                _ => Assumption::Disjoint(a, b),
            });
        }
        let asks_for_lanes = self.source.hints.vectorize != Vectorize::Auto;
        let limit = freedom
            .shortest
            .filter(|_| asks_for_lanes)
            .map(|(_, it)| refuse(&graph, self.written, &it));
        let independent = independent_stores(&graph, &self.body.stmts);
        (self.body.interleaved, self.body.distances) = (windows, freedom.distances);
        drop(graph);
        for assumption in &assumptions {
            if let Assumption::DisjointOrIdentical(a, b) = *assumption {
                self.body.coinciding.extend([a, b]);
            }
        }
        self.body.may_be_bypassed = !tests.is_empty();
        self.body.entry_tests.extend(tests);
        self.body.pairs = self.find_pairs();
        self.find_delays(freedom.recent_stores);
        if self.overlap == Overlap::Tested {
            self.test_overlaps(outside, analysed, &pairs)?;
        } else {
            self.body.independent = independent;
            self.body.independent.retain(|place| !self.body.coinciding.contains(&place.array));
        }
        self.body.columns = self.find_columns();
        self.body.repeatable =
            !freedom.stores_matter && !self.source.hints.ivdep && self.can_repeat();
        Ok(Legal { body: self.body, assumptions, most_lanes, limit, facts: self.facts })
    }

    /// Whether nothing depends on the store to `place` having been made. A load of the same place in
    /// the same iteration takes the value that waits, unless it is part of a serial store.
    fn can_wait(&self, graph: &DependenceGraph, place: &Place) -> bool {
        let is_place = |end| graph.region.references[end].accessed.place() == Some(place);
        graph.dependences().filter(|it| is_place(it.from)).all(|it| match it.kind {
            DependenceKind::War => true,
            DependenceKind::Raw => it.level == 0 && is_place(it.to) && self.body.serial.is_empty(),
            DependenceKind::Waw => false,
        })
    }

    /// Whether the graph can tell what happens when a caller passes one array for both.
    fn could_coincide(&self, a: ArrayId, b: ArrayId) -> bool {
        // The stores that several arms make to one place become one only if the arrays are apart.
        let (mut stored, mut merges_stores) = (FxHashSet::default(), false);
        for stmt in self.body.stmts.chunks(1).filter(|it| matches!(it[0].kind, StmtKind::If { .. }))
        {
            walk_places(stmt, &mut |place, is_store| {
                merges_stores |= is_store && [a, b].contains(&place.array) && !stored.insert(place);
            });
        }
        let [a, b] = [a, b].map(|array| &self.kernel.arrays[array]);
        self.body.has_all_accesses()
            && !merges_stores
            && a.element == b.element
            && a.shape.len() == b.shape.len()
    }

    /// Whether an iteration does nothing but store consecutive lanes, without condition.
    fn can_repeat(&self) -> bool {
        let body = &self.body;
        let is_plain = |stmt: &Stmt| match &stmt.kind {
            StmtKind::Store(place, _) => body.is_consecutive(self.kernel, self.source, place),
            _ => false,
        };
        let stores = count_stmts(&body.stmts, |stmt| matches!(stmt.kind, StmtKind::Store(..)));
        body.carried.is_empty()
            && body.exit.is_none()
            && body.distances.is_empty()
            && !self.has_inner_loops
            && stores == body.stmts.iter().filter(|stmt| is_plain(stmt)).count()
    }
}

impl Freedom {
    fn lanes(&self) -> u32 {
        self.shortest.as_ref().map_or(MOST_LANES, |(lanes, _)| *lanes)
    }
}

/// The places that `stmts` store to, where no RAW or WAW dependence starts. Unlike a window, a block of
/// columns cannot hand a waiting value to a load. Arrays that `stmts` also read are left out: a wide load would
/// stall behind the block, and records that change in place are quicker as straight-line vectors.
fn independent_stores(graph: &DependenceGraph, stmts: &[Stmt]) -> FxHashSet<Place> {
    let place_of = |end| graph.region.references[end].accessed.place();
    let mut stores = FxHashSet::default();
    walk_places(stmts, &mut |place, is_store| stores.extend(is_store.then(|| place.clone())));
    let known: FxHashSet<&Place> = graph.region.references.ids().filter_map(place_of).collect();
    stores.retain(|place| known.contains(place));
    walk_places(stmts, &mut |place, is_store| {
        stores.retain(|it| is_store || it.array != place.array)
    });
    for dependence in graph.dependences().filter(|it| it.kind != DependenceKind::War) {
        place_of(dependence.from).map(|place| stores.remove(place));
    }
    stores
}

/// Fails with a dependence that no number of lanes can keep.
fn check<'g>(graph: &'g DependenceGraph, schedule: &Schedule) -> Result<Freedom, &'g Dependence> {
    let mut freedom = Freedom::default();
    for dependence in graph.dependences() {
        let [from, to] = [dependence.from, dependence.to].map(|end| &graph.region.references[end]);
        let Some(place) = from.accessed.place() else { continue };
        let flows = dependence.kind == DependenceKind::Raw;
        let before = (freedom.stores_matter, freedom.recent_stores.len());
        freedom.stores_matter |=
            flows || (dependence.kind == DependenceKind::Waw && dependence.level > 0);
        let is_early = flows && schedule.early_loads.contains(&to.span);
        if dependence.level != 1 {
            if is_early {
                return Err(dependence);
            }
            continue;
        }
        let distance = dependence.distance();
        if let Some((distance @ ..RECENT_ITERATIONS, load)) = distance.zip(to.accessed.place())
            && flows
            && from.accessed.array() == to.accessed.array()
        {
            freedom.recent_stores.push(RecentStore {
                store: place.clone(),
                load: load.clone(),
                distance,
            });
        }
        let is_serial = from.statement == to.statement
            && schedule.serial.contains(place)
            && to.accessed.place() == Some(place);
        if !is_early && (is_serial || points_forwards(dependence, schedule)) {
            continue;
        }
        let symbolic = dependence.symbolic_distance.as_ref().map(|distance| distance.to_expr());
        match (
            distance,
            symbolic.filter(|distance| !distance.can_fail() && !distance.reads_memory()),
        ) {
            (Some(distance @ 2..), _) => {
                let lanes = 1 << distance.ilog2().min(16);
                if lanes < freedom.lanes() {
                    freedom.shortest = Some((lanes, dependence.clone()));
                }
            }
            (None, Some(distance)) if freedom.distances.contains(&distance) => {}
            (None, Some(distance)) => freedom.distances.push(distance),
            _ => {
                let test =
                    absent_if(graph, dependence).filter(|_| freedom.tests.len() < MOST_TESTS);
                let test = test.ok_or(dependence)?;
                freedom.stores_matter = before.0;
                freedom.recent_stores.truncate(before.1);
                freedom.tests.extend((!freedom.tests.contains(&test)).then_some(test));
            }
        }
    }
    Ok(freedom)
}

/// A test at the start of the loop which rules `dependence` out: that the two accesses are in
/// different rows, or else a condition on the inputs.
fn absent_if(graph: &DependenceGraph, dependence: &Dependence) -> Option<Expr> {
    let region = &graph.region;
    let [from, to] =
        [dependence.from, dependence.to].map(|end| region.references[end].accessed.place());
    let (from, to) =
        from.zip(to).filter(|(from, to)| from.array == to.array && !dependence.proven)?;
    let is_fixed = |index: &Expr| {
        region.effects.is_invariant(index) && !index.can_fail() && !index.reads_memory()
    };
    let mut rows = from.indices().zip(to.indices()).filter(|_| from.has_fields_of(to));
    match rows.find(|&(a, b)| a != b && is_fixed(a) && is_fixed(b)) {
        Some((a, b)) => Some(Expr::compare(CmpOp::Ne, a.clone(), b.clone())),
        None if from.indices().chain(to.indices()).any(Expr::reads_memory) => None,
        None => graph.vanishes_if(dependence).filter(is_fixed).map(Expr::exact),
    }
}

/// Whether the first access comes first when the loop's own iterations are all run at once.
fn points_forwards(dependence: &Dependence, schedule: &Schedule) -> bool {
    let inner = &dependence.components[1..];
    if schedule.diverges && !inner.is_empty() {
        return false;
    }
    for component in inner {
        match component.direction {
            Direction::Less => return true,
            Direction::Equal | Direction::LessOrEqual => {}
            _ => return false,
        }
    }
    // A store that depends on itself is made in the order of the lanes.
    dependence.from <= dependence.to
}

fn refuse(graph: &DependenceGraph, written: &Written, dependence: &Dependence) -> Refusal {
    let (region, ends) = (&graph.region, [dependence.from, dependence.to]);
    let quotes = ends.map(|end| match region.references[end].accessed.place() {
        Some(place) => written.quote(region.kernel, place),
        None => region.text(end),
    });
    // Where a pass has rewritten the subscripts, the source may have another distance. A report finds
    // that one, if it has the source.
    let has_source = region.kernel.source.is_some();
    let refusal = Refusal::new(match !has_source && quotes == ends.map(|end| region.text(end)) {
        true => graph.summarize(dependence),
        false => dependence.outline(&quotes),
    });
    match dependence.proven {
        true => refusal,
        false => refusal.with_help(
            "if no iteration touches an element that another writes, say so with `@ivdep`",
        ),
    }
}
