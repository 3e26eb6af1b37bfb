//! The account of each source loop, taken from the code as it is emitted.

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::Span;
use stripmine_ir::loops::{ExprKind, Place, Stmt, StmtKind, Vectorize, walk_stmts};
use stripmine_ir::vector::{Backend, BlockId};

use crate::transform::edit::size;
use crate::vectorize::LaneBody;
use crate::{AccessMode, AccessReport, LoopReport, Optimized, Remark, VectorReport};

/// A loop that takes `per_round` of its `iterations` each time round.
#[derive(Clone, Copy)]
pub(crate) struct Rounds {
    pub iterations: Option<u64>,
    pub per_round: u32,
    pub pace: Pace,
}

/// What slows a loop down, beyond what its instructions show.
#[derive(Clone, Copy)]
pub(crate) enum Pace {
    Even,
    /// Each lane has a count of its own, and all wait for the longest.
    Ragged,
    /// It is a few copies of a small scalar body.
    Unrolled,
}

impl Rounds {
    pub const UNKNOWN: Rounds = Rounds { iterations: None, per_round: 1, pace: Pace::Even };
    pub const ONCE: Rounds = Rounds { iterations: Some(1), ..Rounds::UNKNOWN };
}

/// One of the vector loops that passes made of a source loop.
struct VectorCopy {
    report: VectorReport,
    /// The operations in one step. A register tile has more than the loops for its edges.
    work: usize,
    /// Some of its stores run lane after lane.
    has_serial_part: bool,
    remarks: Vec<Remark>,
}

/// What lowering did, by origin.
#[derive(Default)]
pub(super) struct Emitted {
    vector_loops: FxHashMap<Span, Vec<VectorCopy>>,
    /// The loops that run whole in each lane of a loop around them.
    inside_vector_loop: FxHashSet<Span>,
    /// The loops with a plan whose entry tests turned out never to pass.
    bypassed: FxHashSet<Span>,
    /// The pieces of vector code so far.
    pub groups: usize,
    /// The iterations in one step of each scalar loop that has more than one.
    unrolled: FxHashMap<Span, u32>,
    /// The header of each loop of the function in turn, and how often it goes round.
    pub rounds: Vec<(BlockId, Rounds)>,
    accesses: FxHashMap<(Span, bool), AccessReport>,
}

impl Emitted {
    pub fn vector_loop(
        &mut self,
        origin: Span,
        report: VectorReport,
        body: &LaneBody,
        remarks: Vec<(&'static str, String)>,
    ) {
        let work = size(&body.stmts) * (report.lanes * report.unroll) as usize;
        let remarks = remarks.into_iter().map(|(pass, text)| Remark { origin, pass, text });
        let copy = VectorCopy {
            report,
            work,
            has_serial_part: !body.serial.is_empty(),
            remarks: remarks.collect(),
        };
        let copies = self.vector_loops.entry(origin).or_default();
        copies.insert(copies.partition_point(|other| other.work >= work), copy);
    }

    /// The vector copies of a loop. The first does most in a step, and speaks for them all.
    fn copies(&self, origin: Span) -> &[VectorCopy] {
        self.vector_loops.get(&origin).map_or(&[], Vec::as_slice)
    }

    pub fn bypassed_loop(&mut self, origin: Span) {
        self.bypassed.insert(origin);
    }

    pub fn scalar_loop(&mut self, origin: Span, copies: u32, inside_vector_loop: bool) {
        if inside_vector_loop {
            self.inside_vector_loop.insert(origin);
        }
        if copies > 1 {
            self.unrolled.entry(origin).or_insert(copies);
        }
    }

    /// The main vector loop is emitted before its tails, so the first vector mode speaks for a
    /// reference.
    pub fn access(&mut self, place: &Place, store: bool, mode: AccessMode, note: Option<&str>) {
        let report =
            || AccessReport { origin: place.span, store, mode, note: note.map(Into::into) };
        let known = self.accesses.entry((place.span, store)).or_insert_with(report);
        if known.mode == AccessMode::Scalar && mode != AccessMode::Scalar {
            *known = report();
        }
    }

    /// Adds what lowering did to the remarks of the passes.
    fn complete(&self, report: &mut LoopReport) {
        let origin = report.origin;
        // Only distribution gives the copies different statements.
        let is_distributed = has_remark(report, "distribute");
        let speaking = self.copies(origin).iter().take(if is_distributed { usize::MAX } else { 1 });
        speaking.flat_map(|copy| &copy.remarks).for_each(|it| add_remark(report, it.clone()));

        let is_inside = self.inside_vector_loop.contains(&origin);
        let is_wholly_vector = report.vector.is_some() && report.reason.is_none();
        if report.vector.is_some() && is_inside {
            let text = "where a loop around it is vectorized, each lane runs it whole".to_owned();
            add_remark(report, Remark { origin, pass: "vectorize", text });
        }
        if let Some(copies) = self.unrolled.get(&origin).filter(|_| !is_wholly_vector) {
            let text = format!("the scalar loop runs {copies} iterations per step");
            add_remark(report, Remark { origin, pass: "unroll", text });
        }
        if is_wholly_vector && !self.copies(origin).iter().any(|copy| copy.has_serial_part) {
            for access in report.accesses.iter_mut().filter(|it| it.mode == AccessMode::Scalar) {
                access.note.get_or_insert_with(|| "the vector steps do without it".to_owned());
            }
        }
    }
}

fn has_remark(report: &LoopReport, pass: &str) -> bool {
    report.remarks.iter().any(|remark| remark.pass == pass)
}

fn add_remark(report: &mut LoopReport, remark: Remark) {
    if !report.remarks.contains(&remark) {
        report.remarks.push(remark);
    }
}

/// The source loops that have an assignment or a store which is run, but by no vector loop.
fn with_scalar_statements(optimized: &Optimized) -> FxHashSet<Span> {
    let (mut in_loops, mut in_lanes) = (FxHashSet::default(), FxHashSet::default());
    walk_stmts(&optimized.fast.body, &mut |stmt| {
        let has_lanes = stmt.label().is_some_and(|it| optimized.plans.vector.contains_key(&it));
        if stmt.is_loop() {
            let spans = if has_lanes { &mut in_lanes } else { &mut in_loops };
            for_each_write(stmt, |write| _ = spans.insert(write));
        }
    });
    let mut loops = FxHashSet::default();
    walk_stmts(&optimized.checked.body, &mut |stmt| {
        if stmt.is_loop() {
            for_each_write(stmt, |write| {
                loops.extend(
                    (in_loops.contains(&write) && !in_lanes.contains(&write)).then_some(stmt.span),
                );
            });
        }
    });
    loops
}

fn for_each_write(stmt: &Stmt, mut visit: impl FnMut(Span)) {
    walk_stmts(std::slice::from_ref(stmt), &mut |inner| {
        if matches!(inner.kind, StmtKind::Assign(..) | StmtKind::Store(..)) {
            visit(inner.span);
        }
    });
}

pub(super) fn loop_reports(
    optimized: &Optimized,
    emitted: &Emitted,
    backend: Backend,
) -> Vec<LoopReport> {
    let mut reporter = Reporter { optimized, emitted, backend, reports: FxHashMap::default() };
    reporter.block(&optimized.checked.body, None, 0);
    let mut reports = reporter.reports;
    for remark in &optimized.remarks {
        if let Some(report) = reports.get_mut(&remark.origin) {
            add_remark(report, remark.clone());
        }
    }
    let partly_scalar = with_scalar_statements(optimized);
    for (origin, refusal) in &optimized.plans.refusals {
        // The scalar copy of a vector loop, for its edges or for short runs, needs no excuse.
        let needs_reason = |report: &&mut LoopReport| {
            // A skewed copy has dependences that the source lacks. The rows left over come last.
            let is_open = report.reason.is_none() || has_remark(report, "skew");
            is_open && (report.vector.is_none() || partly_scalar.contains(origin))
        };
        if let Some(report) = reports.get_mut(origin).filter(needs_reason) {
            (report.reason, report.help) = (Some(refusal.reason.clone()), refusal.help.clone());
        }
    }
    reports.values_mut().for_each(|report| emitted.complete(report));
    let mut surviving = FxHashSet::default();
    walk_stmts(&optimized.fast.body, &mut |stmt| {
        surviving.extend(stmt.is_loop().then_some(stmt.span))
    });
    let mut reports: Vec<LoopReport> = reports.into_values().collect();
    reports.sort_by_key(|report| report.origin);
    explain_unshared(&mut reports, &optimized.unshared);
    // A loop that was fused into the one before it shares that one's fate.
    for at in 1..reports.len() {
        let (earlier, [report, ..]) = reports.split_at_mut(at) else { break };
        if has_remark(report, "fuse")
            && !surviving.contains(&report.origin)
            && let Some(host) = earlier.iter().rfind(|host| host.depth == report.depth)
        {
            report.vector = host.vector.clone();
            (report.reason, report.help) = (host.reason.clone(), host.help.clone());
        }
    }
    for report in reports.iter_mut().filter(|report| report.vector.is_none()) {
        let default = match surviving.contains(&report.origin) {
            _ if emitted.inside_vector_loop.contains(&report.origin) => {
                (report.reason, report.help) = (None, None);
                "each lane of the vectorized loop around it runs it whole"
            }
            _ if emitted.bypassed.contains(&report.origin) => {
                "the tests that its vector code needs can never pass"
            }
            true => "it is too short for vectors to pay",
            false => "it is no longer a loop of its own",
        };
        report.reason.get_or_insert_with(|| default.to_owned());
    }
    reports
}

/// Gives each loop that no threads run the first of its reasons, which speaks of the source.
fn explain_unshared(reports: &mut [LoopReport], unshared: &[(Span, String)]) {
    let reasons: FxHashMap<Span, &String> = unshared.iter().rev().map(|it| (it.0, &it.1)).collect();
    let mut shared_depth = None;
    for report in reports {
        shared_depth.take_if(|depth| *depth >= report.depth);
        if has_remark(report, "parallelize") {
            shared_depth.get_or_insert(report.depth);
        }
        if shared_depth.is_none() {
            report.one_thread = reasons.get(&report.origin).map(|&reason| reason.clone());
        }
    }
}

struct Reporter<'a> {
    optimized: &'a Optimized,
    emitted: &'a Emitted,
    backend: Backend,
    reports: FxHashMap<Span, LoopReport>,
}

impl Reporter<'_> {
    fn block(&mut self, block: &[Stmt], innermost: Option<Span>, depth: usize) {
        for stmt in block {
            if stmt.is_loop() {
                self.add_loop(stmt, depth);
            }
            let inside = if stmt.is_loop() { Some(stmt.span) } else { innermost };
            // The bounds of a `for` are evaluated outside it.
            if let Some(origin) = if stmt.as_for().is_some() { innermost } else { inside } {
                self.add_accesses(stmt, origin);
            }
            let depth = depth + usize::from(stmt.is_loop());
            stmt.blocks().for_each(|inner| self.block(inner, inside, depth));
        }
    }

    fn add_loop(&mut self, stmt: &Stmt, depth: usize) {
        let kernel = &self.optimized.checked;
        let is_marked = stmt.hints().is_some_and(|hints| hints.vectorize == Vectorize::Never);
        self.reports.entry(stmt.span).or_insert_with(|| LoopReport {
            origin: stmt.span,
            var: stmt.as_for().map(|for_loop| kernel.vars[for_loop.var].name.clone()),
            depth,
            backend: self.backend,
            vector: self.emitted.copies(stmt.span).first().map(|copy| copy.report.clone()),
            remarks: Vec::new(),
            accesses: Vec::new(),
            reason: is_marked.then(|| "it is marked `@scalar`".to_owned()),
            help: None,
            one_thread: None,
        });
    }

    fn add_accesses(&mut self, stmt: &Stmt, origin: Span) {
        let Some(report) = self.reports.get_mut(&origin) else { return };
        let mut add = |place: &Place, store| {
            let origin = place.span;
            let note = Some("optimized away".to_owned());
            let replaced = || AccessReport { origin, store, mode: AccessMode::Scalar, note };
            let access =
                self.emitted.accesses.get(&(origin, store)).cloned().unwrap_or_else(replaced);
            if !report.accesses.iter().rev().take(64).any(|known| *known == access) {
                report.accesses.push(access);
            }
        };
        stmt.for_each_expr(|expr| {
            expr.walk(&mut |part| {
                if let ExprKind::Load(place) = &part.kind {
                    add(place, false);
                }
            })
        });
        if let StmtKind::Store(place, _) = &stmt.kind {
            add(place, true);
        }
    }
}
