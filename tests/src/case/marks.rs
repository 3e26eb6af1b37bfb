//! The `//~` comments, which speak of one line.

use stripmine_ir::{Diagnostic, Severity, Source};
use stripmine_passes::LoopReport;

use super::unmet;
use crate::{Failure, Machine};

const WORDS: [&str; 10] = [
    "vectorized",
    "lanes",
    "scalar",
    "reason",
    "declined",
    "applied",
    "skipped",
    "access",
    "error",
    "warning",
];

pub struct Marks<'a> {
    source: &'a Source,
    marks: Vec<Mark<'a>>,
}

struct Mark<'a> {
    line: usize,
    machines: Vec<Machine>,
    word: &'a str,
    text: &'a str,
    /// Whether anything on the line has borne it out.
    used: bool,
}

impl<'a> Marks<'a> {
    pub fn parse(source: &'a Source) -> Result<Marks<'a>, String> {
        let mut marks = Vec::new();
        for (line, text) in (1..).zip(source.text().lines()) {
            for comment in text.split("//~").skip(1) {
                let mark = Mark::parse(line, comment);
                marks.push(mark.map_err(|problem| format!("{}:{line}: {problem}", source.name()))?);
            }
        }
        Ok(Marks { source, marks })
    }

    /// Ticks off the marks that expect `diagnostics`. An error must have one.
    pub fn diagnosed(&mut self, diagnostics: &[Diagnostic]) -> Result<(), Failure> {
        let mut unexpected = Vec::new();
        for diagnostic in diagnostics {
            let word = if diagnostic.severity == Severity::Error { "error" } else { "warning" };
            let line = self.source.position(diagnostic.span).line;
            let says = |text| {
                diagnostic.help.iter().chain([&diagnostic.message]).any(|part| part.contains(text))
            };
            let matching = self
                .marks
                .iter_mut()
                .filter(|mark| (mark.line, mark.word) == (line, word) && says(mark.text));
            if matching.map(|mark| mark.used = true).count() == 0 && word == "error" {
                unexpected.push(diagnostic.clone());
            }
        }
        match unexpected.is_empty() {
            true => Ok(()),
            false => Err(unmet(stripmine_frontend::render(self.source, &unexpected, false))),
        }
    }

    /// Checks the marks on the lines of these loops and their accesses.
    pub fn compiled(&mut self, machine: Machine, loops: &[LoopReport]) -> Result<(), Failure> {
        let source = self.source;
        let about_code = |mark: &&mut Mark| !matches!(mark.word, "error" | "warning");
        let marks = self.marks.iter_mut().filter(|mark| mark.machines.contains(&machine));
        for mark in marks.filter(about_code) {
            let findings = mark.findings(source, loops);
            mark.used |= !findings.is_empty();
            // A line may hold several loops or references, and one is enough, unless it is a denial.
            let holds = |finding: &(bool, String)| finding.0;
            let is_denial = matches!(mark.word, "scalar" | "skipped");
            if !(findings.iter().all(holds) || (!is_denial && findings.iter().any(holds))) {
                let found: Vec<_> = findings.into_iter().map(|finding| finding.1).collect();
                return Err(unmet(format!(
                    "{}, but found {}",
                    mark.describe(source),
                    found.join("; ")
                )));
            }
        }
        Ok(())
    }

    /// The marks that nothing matched.
    pub fn unused(&self) -> impl Iterator<Item = String> {
        let selected = Machine::selected();
        let was_tried =
            move |mark: &&Mark| mark.machines.iter().any(|machine| selected.contains(machine));
        let unused = self.marks.iter().filter(|mark| !mark.used).filter(was_tried);
        unused.map(|mark| format!("{}, but found nothing of the kind", mark.describe(self.source)))
    }
}

impl<'a> Mark<'a> {
    fn parse(line: usize, comment: &'a str) -> Result<Mark<'a>, String> {
        let rest = comment.trim_start_matches('^');
        let line = line.saturating_sub(comment.len() - rest.len());
        let (machines, rest) =
            match rest.trim().strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                Some((names, rest)) => (Machine::list(names)?, rest.trim()),
                None => (vec![Machine::AVX2], rest.trim()),
            };
        let (word, text) = rest.split_once(' ').unwrap_or((rest, ""));
        let text = text.trim();
        if !WORDS.contains(&word) || (matches!(word, "vectorized" | "scalar") && !text.is_empty()) {
            return Err(format!("`{rest}` is no expectation"));
        }
        if word == "skipped" && !stripmine_passes::pipeline::names().contains(&text) {
            return Err(format!("`{text}` is no pass"));
        }
        Ok(Mark { line, machines, word, text, used: false })
    }

    /// For each thing on the line that this could mean, whether it holds and what there is.
    fn findings(&self, source: &Source, loops: &[LoopReport]) -> Vec<(bool, String)> {
        let is_here = |span| source.position(span).line == self.line;
        if self.word == "access" {
            let (reference, mode) = self.text.rsplit_once(' ').unwrap_or_default();
            let accesses = loops.iter().flat_map(|report| &report.accesses);
            let meant = accesses.filter(|access| {
                is_here(access.origin) && source.slice(access.origin) == reference
            });
            return meant
                .map(|access| (access.mode.name() == mode, access.mode.name().to_owned()))
                .collect();
        }
        let finding = |report: &LoopReport| {
            let lanes = report.vector.as_ref().map(|vector| vector.lanes.to_string());
            let passes: Vec<_> = report.remarks.iter().map(|remark| remark.pass).collect();
            let says =
                |text: &Option<String>| text.as_ref().is_some_and(|text| text.contains(self.text));
            let holds = match self.word {
                "vectorized" => lanes.is_some(),
                "scalar" => lanes.is_none(),
                "lanes" => lanes.as_deref() == Some(self.text),
                "reason" => says(&report.reason),
                "declined" => report
                    .declined
                    .iter()
                    .any(|it| format!("{} {:?}", it.pass, it.obstacle).starts_with(self.text)),
                word => passes.contains(&self.text) == (word == "applied"),
            };
            let LoopReport { reason, declined, .. } = report;
            (
                holds,
                format!(
                    "lanes {lanes:?}, passes {passes:?}, reason {reason:?}, declined {declined:?}"
                ),
            )
        };
        loops.iter().filter(|report| is_here(report.origin)).map(finding).collect()
    }

    fn describe(&self, source: &Source) -> String {
        format!(
            "{}:{}: expected `{}`",
            source.name(),
            self.line,
            [self.word, self.text].join(" ").trim()
        )
    }
}
