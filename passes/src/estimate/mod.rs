//! Where the time of a call goes, in the terms of the source.
//!
//! The passes leave many copies of a statement: in tiles, at borders, in epilogues, for small sizes.
//! A [`profile`] of the optimized kernel tells which copy runs most, and that copy's loop is the
//! statement's *home*. The statements with one home are a [`Part`], which is charged the [`prices`] of
//! all the loops that hold a copy of them.

mod copies;
mod memory;
mod prices;
mod profile;
mod tree;
mod workload;

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_analysis::magnitude::reads_only_inputs;
use stripmine_codegen::legalize::Bottleneck;
use stripmine_ir::Span;
use stripmine_ir::loops::{Expr, Stmt, StmtKind, Storage, walk};
use stripmine_vectorize::lower::Job;
use stripmine_vectorize::plan::{Plans, VectorPlan};
use stripmine_vectorize::{packed_lanes, work_by_lane};

use self::copies::Copies;
use self::prices::{Time, vector_loop};
use self::tree::{Node, Tree};
pub use self::workload::Workload;
pub(crate) use self::workload::strides;
use crate::{Optimized, counted_as_usual};

/// Statements between the loops of a nest get a part of their own only if they take this share of its time.
const NOTABLE_SHARE: f64 = 0.25;

/// An outermost loop of the source, or several that were fused.
#[derive(Clone, Debug)]
pub struct NestEstimate {
    pub roots: Vec<Span>,
    /// In the order of the source. There are none if no loop is left of it.
    pub parts: Vec<Part>,
}

/// Statements of the source that run in one loop.
#[derive(Clone, Debug)]
pub struct Part {
    /// The source loops around them, each with its depth, in the order of the source.
    pub loops: Vec<(Span, usize)>,
    /// The assignments and stores. A loop that only searches has none.
    pub statements: Vec<Span>,
    /// The source loop whose iterations are counted.
    pub unit: Span,
    /// How often that runs its body, unless it never does in this call.
    pub iterations: Option<f64>,
    /// In the whole call.
    pub cycles: f64,
    pub bottleneck: Bottleneck,
    pub form: Form,
}

/// What the loops that do the work of a [`Part`] look like.
#[derive(Clone, Debug, Default)]
pub struct Form {
    /// The origin of the loop that runs in lanes, and their number.
    pub vector: Option<(Span, u32)>,
    /// The origins of the loops from the outside in, if that is not the order of the source.
    pub order: Vec<Span>,
    pub is_tiled: bool,
    pub is_wavefront: bool,
    pub is_threaded: bool,
    /// The copies of each statement in the innermost loop.
    pub copies: usize,
    /// The origins of the accesses and operations that go lane by lane.
    pub by_lane: Vec<Span>,
    /// If no loop has the lanes, those that neighbouring statements are packed into.
    pub packed: Option<u32>,
    /// Whether it is scalar, but has handed some of its work to a vector loop.
    pub has_vector_prepass: bool,
    /// If it is scalar, a condition under which a vector version would run.
    pub vector_if: Option<Expr>,
    /// If it is a vector loop, the tests at its start that an ordinary call might fail.
    pub tests: Vec<Bypass>,
    /// If it is scalar only because the call fails such a test, that test.
    pub bypass: Option<Bypass>,
}

/// A test at the start of a vector loop, which leaves the iterations to scalar code if it fails.
#[derive(Clone, Copy, Debug)]
pub enum Bypass<E = Expr> {
    /// That a condition holds.
    Test(E),
    /// That the distance of a dependence is not too short for the lanes. With a value that is.
    Distance(E, i64),
}

impl Bypass<&Expr> {
    fn cloned(self) -> Bypass {
        match self {
            Bypass::Test(test) => Bypass::Test(test.clone()),
            Bypass::Distance(distance, value) => Bypass::Distance(distance.clone(), value),
        }
    }
}

impl NestEstimate {
    pub fn cycles(&self) -> f64 {
        self.parts.iter().map(|part| part.cycles).sum()
    }

    pub fn is_priced(&self) -> bool {
        self.parts.iter().all(Part::is_priced)
    }
}

impl Part {
    /// A loop that fails its tests has a recurrence that only its arguments show, so the prices miss it.
    pub fn is_priced(&self) -> bool {
        self.form.bypass.is_none()
    }
}

impl Optimized {
    /// A call with long loops, in which all of them run if possible.
    pub fn typical_workload(&self) -> Workload {
        let (source, unplanned) = (counted_as_usual(&self.checked), Plans::default());
        let idle_loops = |workload: &Workload| {
            Tree::new(&source, &unplanned, workload)
                .nodes
                .iter()
                .filter(|it| !it.count.runs())
                .count()
        };
        let candidates = [1, 4].map(|shrinking| Workload::typical(&source, shrinking));
        let mut workload = candidates.into_iter().min_by_key(idle_loops).expect("there are two");
        workload.cover(&self.fast);
        workload
    }

    /// The vector loops that a call leaves to scalar code, by their origins.
    pub fn bypassed_loops(&self, workload: &Workload) -> Vec<(Span, Bypass)> {
        if self.plans.vector.values().all(|plan| tests(plan).is_empty()) {
            return Vec::new();
        }
        let tree = Tree::new(&self.fast, &self.plans, workload);
        let bypass = |node: &Node| Some((node.stmt.span, node.count.bypass()?.cloned()));
        tree.nodes.iter().filter(|it| it.stmt.span != Span::default()).filter_map(bypass).collect()
    }

    /// The nests of the source in order, as this version runs them on one thread.
    pub fn estimate(&self, workload: &Workload) -> Vec<NestEstimate> {
        let (written, unplanned) = (counted_as_usual(&self.checked), Plans::default());
        let source = Tree::new(&written, &unplanned, workload);
        let fast = Tree::new(&self.fast, &self.plans, workload);
        let plans = prices::followed_plans(&self.plans, &fast);
        let job = Job { plans: &plans, ..self.job() };
        let (times, copies) = (prices::times(job, &fast), Copies::new(&source, &fast));
        let estimator =
            Estimator { optimized: self, job, source: &source, fast: &fast, times, copies };
        let mut nests = estimator.nests();
        for nest in nests.iter_mut().filter(|_| workload.is_real) {
            let waiting = memory::cycles(&written, &source, &nest.roots, workload, job.target);
            let slowdown = waiting / nest.cycles();
            for part in nest.parts.iter_mut().filter(|_| slowdown > 1.0 && slowdown.is_finite()) {
                (part.cycles, part.bottleneck) = (part.cycles * slowdown, Bottleneck::Memory);
            }
        }
        nests
    }

    /// The variable of the source loop at `origin`, if it has one once it is counted.
    pub fn counter(&self, origin: Span) -> Option<&str> {
        self.counters.get(&origin).map(String::as_str)
    }

    /// Why the vectorizer left a copy of the loop at `origin` scalar.
    pub fn refusal(&self, origin: Span) -> Option<&str> {
        self.plans.refusals.iter().find(|it| it.0 == origin).map(|it| it.1.reason.as_str())
    }
}

struct Estimator<'t, 'a> {
    optimized: &'a Optimized,
    job: Job<'a>,
    source: &'t Tree<'a>,
    fast: &'t Tree<'a>,
    times: Vec<Time>,
    copies: Copies,
}

/// A part in the making.
struct Group {
    home: usize,
    /// Statements, or a loop that has none, each with the source loop that it is in.
    members: Vec<(Span, usize)>,
    /// The fast loops that it pays for.
    loops: Vec<usize>,
}

impl Estimator<'_, '_> {
    fn nests(&self) -> Vec<NestEstimate> {
        let mut groups = self.groups();
        self.absorb_minor(&mut groups);
        self.charge_other_loops(&mut groups);
        let mut nests: Vec<NestEstimate> = Vec::new();
        for root in self.source.nodes.iter().filter(|node| node.parent.is_none()) {
            // Inlining can put one loop of the source in several places.
            if nests.iter().all(|nest| !nest.roots.contains(&root.stmt.span)) {
                nests.push(NestEstimate { roots: vec![root.stmt.span], parts: Vec::new() });
            }
        }
        for part in groups.iter().map(|group| self.part(group)) {
            let is_root = |root: &Span| part.loops.contains(&(*root, 0));
            let first = nests.iter().position(|nest| nest.roots.iter().any(is_root));
            let first = first.expect("every statement is in a nest");
            let fused: Vec<_> =
                nests.extract_if(first + 1.., |it| it.roots.iter().any(is_root)).collect();
            for other in fused {
                nests[first].roots.extend(other.roots);
                nests[first].parts.extend(other.parts);
            }
            nests[first].parts.push(part);
        }
        nests
    }

    /// The statements by their homes.
    fn groups(&self) -> Vec<Group> {
        let mut groups: Vec<Group> = Vec::new();
        let mut is_charged = vec![false; self.fast.nodes.len()];
        let mut seen = FxHashSet::default();
        // The innermost loops come first, as a loop that holds one is rarely where its time goes.
        let (inner, outer): (Vec<_>, Vec<_>) =
            self.source.nodes.iter().partition(|it| it.is_innermost);
        for node in inner.into_iter().chain(outer) {
            let copies = |origin| self.copies.of(self.source, node, origin);
            let mut members: Vec<Span> =
                node.writes().filter(|&it| !copies(it).is_empty()).collect();
            if members.is_empty() && node.is_innermost {
                members.push(node.stmt.span);
            }
            let nest = self.source.root(node).stmt.span;
            for member in members.into_iter().filter(|&member| seen.insert((nest, member))) {
                let Some(home) = self.home(copies(member)) else { continue };
                let at = groups.iter().position(|group| group.home == home).unwrap_or_else(|| {
                    groups.push(Group { home, members: Vec::new(), loops: Vec::new() });
                    groups.len() - 1
                });
                groups[at].members.push((member, node.index));
                let unpaid = copies(member)
                    .iter()
                    .filter(|&&it| !std::mem::replace(&mut is_charged[it], true));
                groups[at].loops.extend(unpaid);
            }
        }
        groups.sort_by_key(|group| group.members.iter().map(|&(span, node)| (node, span)).min());
        groups
    }

    /// The fast loop in which most executions of a statement are, of those with `copies` of it.
    fn home(&self, copies: &[usize]) -> Option<usize> {
        let executions =
            |run: &&[usize]| self.fast.nodes[run[0]].count.iterations * run.len() as f64;
        let runs = copies.chunk_by(usize::eq).rev();
        runs.max_by(|a, b| executions(a).total_cmp(&executions(b))).map(|run| run[0])
    }

    fn cycles(&self, group: &Group) -> f64 {
        group.loops.iter().map(|&at| self.times[at].cycles).sum()
    }

    fn source_root(&self, group: &Group) -> usize {
        self.source.root(&self.source.nodes[group.members[0].1]).index
    }

    /// Drops the groups of the statements between loops, unless they have a dear loop to themselves.
    /// Another group of the nest pays for their loops, so there must be one.
    fn absorb_minor(&self, groups: &mut Vec<Group>) {
        let mut totals: FxHashMap<usize, f64> = FxHashMap::default();
        for group in groups.iter() {
            *totals.entry(self.source_root(group)).or_default() += self.cycles(group);
        }
        let is_major = |group: &Group| {
            let is_dear = self.cycles(group) > NOTABLE_SHARE * totals[&self.source_root(group)];
            group.members.iter().any(|&(_, node)| self.source.nodes[node].is_innermost)
                || (is_dear && self.fast.nodes[group.home].is_innermost)
        };
        let paid: FxHashSet<usize> =
            groups.iter().filter(|it| is_major(it)).map(|it| self.source_root(it)).collect();
        groups.retain(|group| is_major(group) || !paid.contains(&self.source_root(group)));
    }

    /// Charges each loop that no group pays for to the dearest group that is nearest to it.
    fn charge_other_loops(&self, groups: &mut [Group]) {
        let mut payers = vec![None; self.fast.nodes.len()];
        for (at, group) in groups.iter().enumerate() {
            group.loops.iter().for_each(|&paid| payers[paid] = Some(at));
        }
        let cycles: Vec<f64> = groups.iter().map(|group| self.cycles(group)).collect();
        let dearest = |loops: &mut dyn Iterator<Item = usize>| {
            loops.filter_map(|it| payers[it]).max_by(|&a, &b| cycles[a].total_cmp(&cycles[b]))
        };
        for node in self.fast.nodes.iter().filter(|node| payers[node.index].is_none()) {
            let within =
                |around: &Node| dearest(&mut self.fast.subtree(around).iter().map(|it| it.index));
            let alike = self.fast.nodes.iter().filter(|it| it.stmt.span == node.stmt.span);
            let of_origin = || dearest(&mut alike.map(|it| it.index));
            if let Some(payer) = self.fast.ancestors(node).find_map(within).or_else(of_origin) {
                groups[payer].loops.push(node.index);
            }
        }
    }

    fn part(&self, group: &Group) -> Part {
        let around =
            group.members.iter().flat_map(|it| self.source.ancestors(&self.source.nodes[it.1]));
        let mut around: Vec<&Node> = around.collect();
        around.sort_by_key(|node| node.index);
        around.dedup_by_key(|node| node.index);
        let depth = |node: &Node| self.source.ancestors(node).count() - 1;
        // The iterations of a short loop that was written out are too small a unit.
        let is_written_out = |node: &Node| {
            self.copies.of(self.source, node, node.stmt.span).is_empty()
                && self.has_remark(node.stmt.span, "unroll")
        };
        let unit = around.iter().rev().max_by_key(|node| (!is_written_out(node), depth(node)));
        let place = |node: &Node| (self.source.root(node).stmt.span, node.stmt.span);
        let (nest, unit) = place(unit.expect("a statement is in a loop"));
        let alike = self.source.nodes.iter().filter(|node| place(node) == (nest, unit));
        let counts = alike.map(|node| node.count);
        let iterations: f64 =
            counts.filter(|count| count.runs()).map(|count| count.iterations).sum();
        let times = group.loops.iter().map(|&at| self.times[at]);
        let dearest =
            times.max_by(|a, b| a.cycles.total_cmp(&b.cycles)).unwrap_or(self.times[group.home]);
        let statements =
            group.members.iter().filter(|it| it.0 != self.source.nodes[it.1].stmt.span);
        let loops: Vec<_> = around.iter().map(|node| (node.stmt.span, depth(node))).collect();
        Part {
            statements: statements.map(|it| it.0).collect(),
            unit,
            iterations: (iterations > 0.0).then_some(iterations),
            cycles: self.cycles(group),
            bottleneck: dearest.bottleneck,
            form: self.form(group, &loops, unit),
            loops,
        }
    }

    fn form(&self, group: &Group, loops: &[(Span, usize)], unit: Span) -> Form {
        let home = &self.fast.nodes[group.home];
        let (path, vector) = (self.fast.ancestors(home), vector_loop(self.job, self.fast, home));
        let copies = self.copies_at_home(group);
        let is_across =
            vector.is_some_and(|(own, _)| own.index == home.index && own.stmt.span != unit);
        let is_wavefront =
            self.has_remark(unit, "skew") && (is_across || (vector.is_none() && copies > 1));
        let is_reshaped = |pass| loops.iter().any(|it| self.has_remark(it.0, pass));
        let is_over_tiles = |node: &Node| node.stmt.span == Span::default() && !is_parallel(node);
        // The other loops of a scalar part that do have lanes.
        let others =
            group.loops.iter().map(|&at| &self.fast.nodes[at]).filter(|it| it.is_innermost);
        let mut in_lanes =
            others.filter(|it| vector.is_none() && self.job.plans.vector.contains_key(&it.label));
        let is_prepass =
            |node: &Node| node.count.runs() && node.writes().all(|it| it != group.members[0].0);
        Form {
            vector: vector.map(|(own, plan)| (own.stmt.span, plan.lanes)),
            order: self.order(home, loops).filter(|_| !is_wavefront).unwrap_or_default(),
            is_tiled: path.clone().any(is_over_tiles)
                && (is_reshaped("tile") || is_reshaped("skew")),
            is_wavefront,
            is_threaded: path.clone().any(is_parallel),
            copies,
            by_lane: vector.map_or(Vec::new(), |(own, _)| self.by_lane(own.stmt)),
            packed: vector.is_none().then(|| packed_lanes(self.job, home.stmt)).flatten(),
            has_vector_prepass: self.has_remark(unit, "distribute")
                && in_lanes.clone().any(is_prepass),
            vector_if: in_lanes
                .find_map(|it| it.count.needs)
                .filter(|it| reads_only_inputs(&self.optimized.checked, it))
                .cloned(),
            tests: vector.map_or(Vec::new(), |(_, plan)| tests(plan)),
            bypass: path.clone().find_map(|node| node.count.bypass()).map(Bypass::cloned),
        }
    }

    /// The tables of math functions do not count, since only rare arguments need them. All of an inlined
    /// function has the origin of its call.
    fn by_lane(&self, vector_loop: &Stmt) -> Vec<Span> {
        let mut origins = work_by_lane(self.job, vector_loop);
        walk::walk_places(std::slice::from_ref(vector_loop), &mut |place, _| {
            let is_table =
                matches!(self.job.kernel.arrays[place.array].storage, Storage::Constant(_));
            let is_inlined =
                || self.job.kernel.quote(place.span).is_some_and(|it| it.ends_with(')'));
            if is_table && is_inlined() {
                origins.retain(|&origin| origin != place.span);
            }
        });
        origins
    }

    /// The source `loops` as they are nested around `home`, if that has them all in another order. One
    /// that was cut into tiles counts where its iterations are.
    fn order(&self, home: &Node, loops: &[(Span, usize)]) -> Option<Vec<Span>> {
        let mut positions: Vec<usize> = Vec::new();
        for node in self.fast.ancestors(home) {
            positions.extend(
                loops
                    .iter()
                    .position(|it| it.0 == node.stmt.span)
                    .filter(|it| !positions.contains(it)),
            );
        }
        positions.reverse();
        let is_permuted = positions.len() == loops.len() && !positions.is_sorted();
        is_permuted.then(|| positions.into_iter().map(|at| loops[at].0).collect())
    }

    /// How often its home has the first statement of `group`, unless that is for a short loop of the source.
    fn copies_at_home(&self, group: &Group) -> usize {
        let (origin, source) = (group.members[0].0, &self.source.nodes[group.members[0].1]);
        // One statement may have become a store and some assignments.
        let count = |node: &Node| {
            let stores = node
                .own
                .iter()
                .filter(|it| it.span == origin && matches!(it.kind, StmtKind::Store(..)));
            Some(stores.count())
                .filter(|&it| it > 0)
                .unwrap_or(node.writes().filter(|&it| it == origin).count())
        };
        let copies = count(&self.fast.nodes[group.home]) / count(source).max(1);
        if self.has_remark(source.stmt.span, "unroll") { 1 } else { copies.max(1) }
    }

    fn has_remark(&self, origin: Span, pass: &str) -> bool {
        self.optimized.remarks.iter().any(|remark| remark.origin == origin && remark.pass == pass)
    }
}

/// The others, such as that a counter does not wrap, fail only for freak arguments.
fn tests(plan: &VectorPlan) -> Vec<Bypass> {
    let conditions = plan.body.entry_tests.iter().filter(|_| plan.body.may_be_bypassed);
    let longest = plan.too_close();
    let distances = plan.body.distances.iter().map(|it| Bypass::Distance(it.clone(), longest));
    conditions.cloned().map(Bypass::Test).chain(distances).collect()
}

fn is_parallel(node: &Node) -> bool {
    node.stmt.hints().is_some_and(|hints| hints.parallel.is_some())
}
