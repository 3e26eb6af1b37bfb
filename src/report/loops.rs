//! Each loop of the source over all its versions: what was done to it, what was not, and why.

use std::collections::HashSet;
use std::fmt;

use stripmine_ir::Source;
use stripmine_ir::vector::Backend;
use stripmine_passes::{AccessMode, LoopReport, Obstacle, VectorReport};

use super::text::{Listing, paragraph};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LoopExplanation {
    /// The header file that it is in, unless it is in the file itself.
    pub file: Option<String>,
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
    /// The best [advice](super::Advice) for its nest, if the work of the nest is in this loop.
    pub help: Option<String>,
    /// The passes that considered it and left it as it was.
    pub declined: Vec<Declined>,
    /// Why it stays on one thread, if there are several and they share no loop around it.
    pub one_thread: Option<String>,
    /// Whether some of the work in it is scalar, in the version that runs.
    pub(crate) has_scalar_work: bool,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Declined {
    pub pass: &'static str,
    /// `not legal`, `not supported` or `not profitable`.
    pub kind: &'static str,
    pub reason: &'static str,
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

impl LoopExplanation {
    pub(super) fn new(source: &Source, report: &LoopReport) -> LoopExplanation {
        let accesses = report.accesses.iter().map(|access| Access {
            line: source.position(access.origin).line,
            text: source.excerpt(access.origin),
            store: access.store,
            mode: access.mode,
            note: access.note.clone(),
        });
        let declined = report.declined.iter().map(|declined| {
            let (kind, reason) = match declined.obstacle {
                Obstacle::Illegal(reason) => ("not legal", reason),
                Obstacle::Unsupported(reason) => ("not supported", reason),
                Obstacle::Unprofitable(reason) => ("not profitable", reason),
            };
            Declined { pass: declined.pass, kind, reason }
        });
        LoopExplanation {
            file: source.header_of(report.origin).map(str::to_owned),
            line: source.position(report.origin).line,
            header: source.excerpt(report.origin),
            var: report.var.clone(),
            depth: report.depth,
            backend: if report.backend == Backend::Wide { "wide" } else { "cranelift" },
            vector: report.vector.clone(),
            remarks: report.remarks.iter().map(|r| (r.pass, r.text.clone())).collect(),
            accesses: accesses.collect(),
            reason: report.reason.clone(),
            cycles: Vec::new(),
            help: None,
            declined: declined.collect(),
            has_scalar_work: false,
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
        let partly = if self.reason.is_some() || self.has_scalar_work { "partly " } else { "" };
        let steps = if unroll > 1 { format!(", {unroll} vectors per step") } else { String::new() };
        format!("{partly}vectorized: {lanes} lanes in {bits} bits{steps}")
    }

    /// The reasons, the cycles, and what each pass did or did not do, each with its label.
    pub(super) fn notes(&self) -> impl Iterator<Item = (&str, String)> {
        let reason = self.reason.iter().map(|text| ("reason", text));
        let cycles = self.cycles.iter().map(|text| ("cycle", text));
        let one_thread = self.one_thread.iter().map(|text| ("one thread", text));
        let remarks = self.remarks.iter().map(|(pass, text)| (*pass, text));
        let declined =
            self.declined.iter().map(|it| (it.pass, format!("{}: {}", it.kind, it.reason)));
        let notes = reason.chain(cycles).chain(one_thread).chain(remarks);
        notes.map(|(label, text)| (label, text.clone())).chain(declined)
    }

    pub(super) fn write(&self, listing: &mut Listing) -> fmt::Result {
        let indent = "  ".repeat(self.depth);
        writeln!(listing.f)?;
        listing.enter(&self.file)?;
        let f = &mut *listing.f;
        writeln!(f, "{:>5} | {indent}{}", self.line, self.header)?;
        writeln!(f, "      = {indent}{}", self.verdict())?;
        for (label, text) in self.notes() {
            paragraph(f, &format!("      = {indent}{label}: "), &text)?;
        }
        let lengths = self.notable_accesses().map(|access| access.text.chars().count().min(32));
        let width = lengths.max().unwrap_or(0);
        for access in self.notable_accesses() {
            let (line, verb, text) = (access.line, access.verb(), &access.text);
            paragraph(
                f,
                &format!("{line:>5} | {indent}  {verb:5} {text:width$}  "),
                &access.manner(),
            )?;
        }
        Ok(())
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
