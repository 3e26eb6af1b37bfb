//! What was done to each loop, what was not, and why.

use std::collections::BTreeSet;
use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

use stripmine_ir::vector::Backend;
use stripmine_ir::{Source, Span};
use stripmine_passes::analysis::{DependenceGraph, Loop, LoopId};
use stripmine_passes::{AccessMode, LoopReport, VectorReport};

use super::Route;
use super::cycles::{add_witness, for_each_nest, telling_cycles};
use super::guards;
use super::text::{excerpt, paragraph};
use crate::plan::Plan;

/// The account of one kernel. It is taken from the code that was emitted, so it cannot drift.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    pub name: String,
    /// From source text to callable code.
    pub compile_time: Duration,
    /// What each call tests. If a test fails, only the nests that depend on it run slower.
    pub guards: Vec<String>,
    /// One for each loop of the source, in order.
    pub loops: Vec<LoopExplanation>,
    /// Which version one call takes, if its arguments were given.
    pub call: Option<Route>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LoopExplanation {
    pub line: usize,
    pub header: String,
    /// A `while` has no variable.
    pub var: Option<String>,
    /// The number of loops around it.
    pub depth: usize,
    /// `cranelift` or `wide`.
    pub backend: &'static str,
    /// Present if its iterations run in vector lanes, for at least one of its statements.
    pub vector: Option<VectorReport>,
    /// The name of each pass that changed it, with what it did.
    pub remarks: Vec<(&'static str, String)>,
    pub accesses: Vec<Access>,
    /// Why it stays scalar, wholly or partly.
    pub reason: Option<String>,
    /// The dependences on arrays that tie its iterations together in the source, with witnesses,
    /// if it stays scalar and the reason does not name them.
    pub cycles: Vec<String>,
    /// What the author can do about that.
    pub help: Option<String>,
    /// Why it stays on one thread, if there are several and they share no loop around it.
    pub one_thread: Option<String>,
}

/// How one reference to an array is carried out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Access {
    pub line: usize,
    pub text: String,
    pub store: bool,
    pub mode: AccessMode,
    /// Why it is made that way, where that is not obvious.
    pub note: Option<String>,
}

impl Explanation {
    pub(crate) fn new(plan: &Plan) -> Explanation {
        let (kernel, reports) = (&plan.optimized.fast, &plan.lowered.loops);
        let mut loops: Vec<_> =
            reports.iter().map(|report| LoopExplanation::new(&plan.source, report)).collect();
        let mut seen = BTreeSet::new();
        for_each_nest(&plan.kernel, |graph| add_cycles(graph, reports, &mut loops, &mut seen));
        let guards = guards::describe(&plan.source, kernel, &plan.optimized.assumptions);
        Explanation {
            name: kernel.name.clone(),
            compile_time: plan.compile_time,
            guards,
            loops,
            call: None,
        }
    }
}

fn add_cycles(
    graph: &DependenceGraph,
    reports: &[LoopReport],
    loops: &mut [LoopExplanation],
    seen: &mut BTreeSet<Span>,
) {
    let (region, roles) = (&graph.region, graph.roles());
    let report_of =
        |id: LoopId| reports.binary_search_by_key(&region.loops[id].stmt.span, |r| r.origin);
    let vector_loops = region
        .loops
        .iter()
        .filter(|&(id, _)| report_of(id).is_ok_and(|at| reports[at].vector.is_some()));
    let vector_loops: Vec<(LoopId, &Loop)> = vector_loops.collect();
    for (id, own) in region.loops.iter() {
        let Ok(LoopExplanation { reason: Some(reason), cycles, .. }) =
            report_of(id).map(|at| &mut loops[at])
        else {
            continue;
        };
        // Next to a vector loop, a scalar one is no news.
        let is_related = |&(other, vector): &(LoopId, &Loop)| {
            other != id && (vector.nest.contains(&id) || own.nest.contains(&other))
        };
        // Inlining can put one loop of the source in several places.
        if seen.insert(own.stmt.span)
            && !add_witness(graph, id, reason)
            && !vector_loops.iter().any(is_related)
        {
            *cycles = telling_cycles(graph, &roles, id);
        }
    }
}

impl LoopExplanation {
    fn new(source: &Source, report: &LoopReport) -> LoopExplanation {
        let accesses = report.accesses.iter().map(|access| Access {
            line: source.position(access.origin).line,
            text: excerpt(source, access.origin),
            store: access.store,
            mode: access.mode,
            note: access.note.clone(),
        });
        LoopExplanation {
            line: source.position(report.origin).line,
            header: excerpt(source, report.origin),
            var: report.var.clone(),
            depth: report.depth,
            backend: if report.backend == Backend::Wide { "wide" } else { "cranelift" },
            vector: report.vector.clone(),
            remarks: report.remarks.iter().map(|r| (r.pass, r.text.clone())).collect(),
            accesses: accesses.collect(),
            reason: report.reason.clone(),
            cycles: Vec::new(),
            help: report.help.clone(),
            one_thread: report.one_thread.clone(),
        }
    }

    /// The passes that changed it, each once, in order.
    pub fn transforms(&self) -> Vec<&'static str> {
        let mut names = Vec::new();
        for (pass, _) in &self.remarks {
            names.extend((!names.contains(pass)).then_some(*pass));
        }
        names
    }

    /// Such as "vectorized: 8 lanes in 256 bits, 4 vectors per step".
    pub fn verdict(&self) -> String {
        let Some(VectorReport { bits, lanes, unroll }) = self.vector else {
            return "scalar".into();
        };
        let partly = if self.reason.is_some() { "partly " } else { "" };
        let steps = if unroll > 1 { format!(", {unroll} vectors per step") } else { String::new() };
        format!("{partly}vectorized: {lanes} lanes in {bits} bits{steps}")
    }

    /// The reasons, the cycles, the help and the remarks, each with its label.
    pub(super) fn notes(&self) -> impl Iterator<Item = (&str, &str)> {
        let reason = self.reason.iter().map(|text| ("reason", text));
        let cycles = self.cycles.iter().map(|text| ("cycle", text));
        let advice = reason.chain(cycles).chain(self.help.iter().map(|text| ("help", text)));
        let advice = advice.chain(self.one_thread.iter().map(|text| ("one thread", text)));
        let advice = advice.map(|(label, text)| (label, text.as_str()));
        advice.chain(self.remarks.iter().map(|(pass, text)| (*pass, text.as_str())))
    }

    /// All accesses of a vector loop, and those of a scalar one about which there is more to say.
    /// Of those that read the same and are made alike, there is only the first.
    pub(super) fn notable_accesses(&self) -> impl Iterator<Item = &Access> {
        let is_scalar = |access: &Access| access.mode == AccessMode::Scalar;
        let in_lanes = self.accesses.iter().filter(|access| !is_scalar(access));
        let in_lanes: HashSet<_> = in_lanes.map(|access| (&access.text, access.store)).collect();
        let mut seen = HashSet::new();
        self.accesses.iter().filter(move |access| {
            let is_notable = self.vector.is_some() || !is_scalar(access) || access.note.is_some();
            // The two arms of an `if` share one store, for example.
            let is_merged = is_scalar(access) && in_lanes.contains(&(&access.text, access.store));
            is_notable
                && !is_merged
                && seen.insert((&access.text, access.store, access.mode.name()))
        })
    }
}

impl Access {
    pub(super) fn verb(&self) -> &'static str {
        if self.store { "store" } else { "load" }
    }

    pub(super) fn manner(&self) -> String {
        let note = self.note.as_ref().map_or(String::new(), |note| format!(": {note}"));
        format!("{}{note}", self.mode.name())
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let none = if self.loops.is_empty() { " has no loops" } else { "" };
        writeln!(f, "kernel {}{none}", self.name)?;
        for explained in &self.loops {
            let indent = "  ".repeat(explained.depth);
            writeln!(f, "\n{:>5} | {indent}{}", explained.line, explained.header)?;
            writeln!(f, "      = {indent}{}", explained.verdict())?;
            for (label, text) in explained.notes() {
                paragraph(f, &format!("      = {indent}{label}: "), text)?;
            }
            let lengths =
                explained.notable_accesses().map(|access| access.text.chars().count().min(32));
            let width = lengths.max().unwrap_or(0);
            for access in explained.notable_accesses() {
                let (line, verb, text) = (access.line, access.verb(), &access.text);
                let lead = format!("{line:>5} | {indent}  {verb:5} {text:width$}  ");
                paragraph(f, &lead, &access.manner())?;
            }
        }
        if !self.guards.is_empty() {
            writeln!(
                f,
                "\n  Each call tests these guards, and takes a slower version if one fails:"
            )?;
        }
        self.guards.iter().try_for_each(|guard| paragraph(f, "    ", guard))?;
        self.call.iter().try_for_each(|route| write!(f, "\n{route}"))
    }
}
