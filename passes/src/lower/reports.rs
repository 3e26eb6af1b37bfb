//! The account of each source loop, taken from the code as it is emitted.

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::Span;
use stripmine_ir::loops::{ExprKind, Place, Stmt, StmtKind, Vectorize, walk_stmts};
use stripmine_ir::vector::{Backend, BlockId};

use crate::{AccessMode, AccessReport, LoopReport, Optimized, Remark, VectorReport};

/// A loop that takes `per_round` of its `iterations` each time round.
#[derive(Clone, Copy)]
pub(crate) struct Rounds {
    pub iterations: Option<u64>,
    pub per_round: u32,
}

/// What lowering did, by origin.
#[derive(Default)]
pub(super) struct Emitted {
    vector_loops: FxHashMap<Span, VectorReport>,
    /// The loops that run whole in each lane of a loop around them.
    inside_vector_loop: FxHashSet<Span>,
    /// The loops with a plan whose entry tests turned out never to pass.
    bypassed: FxHashSet<Span>,
    /// The pieces of vector code so far.
    pub groups: usize,
    remarks: Vec<Remark>,
    /// The header of each loop of the function in turn, and how often it goes round.
    pub rounds: Vec<(BlockId, Rounds)>,
    accesses: FxHashMap<(Span, bool), AccessReport>,
}

impl Emitted {
    /// Of the copies of a loop, the widest speaks for it.
    pub fn vector_loop(&mut self, origin: Span, report: VectorReport) {
        let widest = self.vector_loops.entry(origin).or_insert_with(|| report.clone());
        if widest.lanes * widest.unroll < report.lanes * report.unroll {
            *widest = report;
        }
    }

    pub fn bypassed_loop(&mut self, origin: Span) {
        self.bypassed.insert(origin);
    }

    pub fn scalar_loop(&mut self, origin: Span, copies: u32, inside_vector_loop: bool) {
        if inside_vector_loop {
            self.inside_vector_loop.insert(origin);
        }
        if copies > 1 {
            self.remark(origin, "unroll", format!("runs {copies} iterations per step"));
        }
    }

    pub fn remark(&mut self, origin: Span, pass: &'static str, text: String) {
        let remark = Remark { origin, pass, text };
        if self.remarks.iter().rev().take(8).all(|recent| *recent != remark) {
            self.remarks.push(remark);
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
}

pub(super) fn loop_reports(
    optimized: &Optimized,
    emitted: &Emitted,
    backend: Backend,
) -> Vec<LoopReport> {
    let mut reporter = Reporter { optimized, emitted, backend, reports: FxHashMap::default() };
    reporter.block(&optimized.checked.body, None, 0);
    let mut reports = reporter.reports;
    for remark in optimized.remarks.iter().chain(&emitted.remarks) {
        let report = reports.get_mut(&remark.origin);
        if let Some(report) = report.filter(|report| !report.remarks.contains(remark)) {
            report.remarks.push(remark.clone());
        }
    }
    for (origin, refusal) in &optimized.plans.refusals {
        if let Some(report) = reports.get_mut(origin).filter(|report| report.reason.is_none()) {
            (report.reason, report.help) = (Some(refusal.reason.clone()), refusal.help.clone());
        }
    }
    let mut surviving = FxHashSet::default();
    walk_stmts(&optimized.fast.body, &mut |stmt| {
        surviving.extend(stmt.is_loop().then_some(stmt.span))
    });
    let mut reports: Vec<LoopReport> = reports.into_values().collect();
    reports.sort_by_key(|report| report.origin);
    // A loop that was fused into the one before it shares that one's fate.
    for at in 1..reports.len() {
        let (earlier, [report, ..]) = reports.split_at_mut(at) else { break };
        let is_fused =
            |report: &LoopReport| report.remarks.iter().any(|remark| remark.pass == "fuse");
        if is_fused(report)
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
            vector: self.emitted.vector_loops.get(&stmt.span).cloned(),
            remarks: Vec::new(),
            accesses: Vec::new(),
            reason: is_marked.then(|| "it is marked `@scalar`".to_owned()),
            help: None,
        });
    }

    fn add_accesses(&mut self, stmt: &Stmt, origin: Span) {
        let Some(report) = self.reports.get_mut(&origin) else { return };
        let mut add = |place: &Place, store| {
            let origin = place.span;
            let note = Some("this access is no longer made in the loop".to_owned());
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
