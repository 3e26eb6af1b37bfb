//! What was done to each source loop, as data for `explain`.

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_analysis::Remark;
use stripmine_ir::loops::{ExprKind, Place, Stmt, StmtKind, Vectorize, walk_stmts};
use stripmine_ir::vector::Backend;
use stripmine_ir::{Language, Span};
use stripmine_loops::{Declined, Obstacle};
use stripmine_vectorize::lower::Emitted;
use stripmine_vectorize::{AccessMode, AccessReport, VectorReport};

use crate::Optimized;

/// The fate of one source loop on the fast path, over all the copies that passes made of it.
#[derive(Clone, Debug)]
pub struct LoopReport {
    pub origin: Span,
    /// The loop variable; a `while` loop has one only if it counts.
    pub var: Option<String>,
    /// The number of source loops around it.
    pub depth: usize,
    pub backend: Backend,
    /// Present if the iterations run in vector lanes, for at least one of the statements.
    pub vector: Option<VectorReport>,
    /// In the order in which the passes ran.
    pub remarks: Vec<Remark>,
    pub accesses: Vec<AccessReport>,
    /// Why the loop stays scalar, wholly or partly.
    pub reason: Option<String>,
    /// The passes that considered it and changed no loop of its nest, each with its best reason.
    pub declined: Vec<Declined>,
    /// Why it stays on one thread, if there are several and they share no loop around it.
    pub one_thread: Option<String>,
}

/// Adds what lowering did to the remarks of the passes.
fn complete(emitted: &Emitted, report: &mut LoopReport) {
    let origin = report.origin;
    // Only distribution gives the copies different statements.
    let is_distributed = has_remark(report, "distribute");
    let speaking = emitted.copies(origin).iter().take(if is_distributed { usize::MAX } else { 1 });
    speaking.flat_map(|copy| &copy.remarks).for_each(|it| add_remark(report, it.clone()));

    let is_inside = emitted.inside_vector_loop.contains(&origin);
    let is_wholly_vector = report.vector.is_some() && report.reason.is_none();
    if report.vector.is_some() && is_inside {
        let text =
            "where a loop around it is vectorized, each lane runs all its iterations".to_owned();
        add_remark(report, Remark { origin, pass: "vectorize", text });
    }
    if let Some(copies) = emitted.unrolled.get(&origin).filter(|_| !is_wholly_vector) {
        let text = format!("the scalar loop runs {copies} iterations per step");
        add_remark(report, Remark { origin, pass: "unroll", text });
    }
    if is_wholly_vector && !emitted.copies(origin).iter().any(|copy| copy.has_serial_part) {
        for access in report.accesses.iter_mut().filter(|it| it.mode == AccessMode::Scalar) {
            access.note.get_or_insert_with(|| "the vector steps do without it".to_owned());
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

pub(crate) fn loop_reports(
    optimized: &Optimized,
    emitted: &Emitted,
    backend: Backend,
) -> Vec<LoopReport> {
    let counters = &optimized.counters;
    let is_c = optimized.checked.source.as_ref().is_some_and(|it| it.language() == Language::C);
    let scalar_mark = if is_c { "novector" } else { "@scalar" };
    let mut reporter =
        Reporter { counters, emitted, backend, scalar_mark, reports: FxHashMap::default() };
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
            report.reason = Some(refusal.reason.clone());
        }
    }
    reports.values_mut().for_each(|report| complete(emitted, report));
    let mut surviving = FxHashSet::default();
    walk_stmts(&optimized.fast.body, &mut |stmt| {
        surviving.extend(stmt.is_loop().then_some(stmt.span))
    });
    let mut reports: Vec<LoopReport> = reports.into_values().collect();
    reports.sort_by_key(|report| report.origin);
    explain_unshared(&mut reports, &optimized.unshared);
    explain_declined(&mut reports, &optimized.declined);
    // A loop that was fused into the one before it shares that one's fate.
    for at in 1..reports.len() {
        let (earlier, [report, ..]) = reports.split_at_mut(at) else { break };
        if has_remark(report, "fuse")
            && !surviving.contains(&report.origin)
            && let Some(host) = earlier.iter().rfind(|host| host.depth == report.depth)
        {
            report.vector = host.vector.clone();
            report.reason = host.reason.clone();
        }
    }
    for report in reports.iter_mut().filter(|report| report.vector.is_none()) {
        let default = match surviving.contains(&report.origin) {
            _ if emitted.inside_vector_loop.contains(&report.origin) => {
                report.reason = None;
                "a loop around it is vectorized, and each lane runs all its iterations"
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

/// A pass that tries several things may decline each. What is illegal says most.
fn explain_declined(reports: &mut [LoopReport], declined: &[Declined]) {
    let is_illegal = |it: &Declined| matches!(it.obstacle, Obstacle::Illegal(_));
    for new in declined {
        let Ok(at) = reports.binary_search_by_key(&new.origin, |report| report.origin) else {
            continue;
        };
        // These passes concern a whole nest, and the others one loop.
        let nest = match new.pass {
            "tile" | "interchange" | "skew" | "normalize" | "parallelize" => {
                let first = reports[..=at].iter().rposition(|it| it.depth == 0).unwrap_or(0);
                first..at + 1 + reports[at + 1..].iter().take_while(|it| it.depth > 0).count()
            }
            _ => at..at + 1,
        };
        if !reports[nest].iter().any(|report| has_remark(report, new.pass)) {
            match reports[at].declined.iter_mut().find(|old| old.pass == new.pass) {
                Some(old) if is_illegal(new) && !is_illegal(old) => *old = *new,
                Some(_) => {}
                None => reports[at].declined.push(*new),
            }
        }
    }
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
    /// The variable of each loop that has one, or that got one by being counted.
    counters: &'a FxHashMap<Span, String>,
    emitted: &'a Emitted,
    backend: Backend,
    /// How the language of the source asks for a scalar loop.
    scalar_mark: &'static str,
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
        let is_marked = stmt.hints().is_some_and(|hints| hints.vectorize == Vectorize::Never);
        self.reports.entry(stmt.span).or_insert_with(|| LoopReport {
            origin: stmt.span,
            var: self.counters.get(&stmt.span).cloned(),
            depth,
            backend: self.backend,
            vector: self.emitted.copies(stmt.span).first().map(|copy| copy.report.clone()),
            remarks: Vec::new(),
            accesses: Vec::new(),
            reason: is_marked.then(|| format!("it is marked `{}`", self.scalar_mark)),
            declined: Vec::new(),
            one_thread: None,
        });
    }

    fn add_accesses(&mut self, stmt: &Stmt, origin: Span) {
        let Some(report) = self.reports.get_mut(&origin) else { return };
        let mut lanes = None;
        stmt.for_each_expr(|it| {
            it.walk(&mut |part| lanes = lanes.max(self.emitted.packed.get(&part.span)))
        });
        if let Some(lanes) = lanes.filter(|_| !has_remark(report, "slp")) {
            let text = format!("neighbouring operations are packed into vectors of {lanes} lanes");
            report.remarks.push(Remark { origin, pass: "slp", text });
        }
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
