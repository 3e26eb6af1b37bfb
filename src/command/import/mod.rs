//! `stripmine import`, and what the other commands say about a C file.

pub mod pointers;
mod preprocessor;

use std::collections::HashMap;
use std::path::PathBuf;

use crate::report::Explanation;
use serde_json::{Value, json};
use stripmine_frontend::c::{Omission, OmissionKind};
use stripmine_ir::Source;

pub use preprocessor::{Preprocessor, compiler};

use crate::command::console::{self, count};
use crate::command::failure::{Failure, Result};
use crate::command::input::Input;
use crate::command::output;

#[derive(clap::Args)]
pub struct Import {
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    #[command(flatten)]
    input: Input,
}

impl Import {
    pub fn execute(&self) -> Result<()> {
        self.input.refuse_to_replace(&self.output)?;
        let (program, omissions) = self.input.load_c(&[])?;
        omissions.note(program.source());
        if program.kernels().is_empty() {
            return Err(Failure::new(format!(
                "nothing in {} can be translated",
                program.source().name()
            )));
        }
        let named = self.input.c_for_printing(&program)?;
        let text = stripmine_passes::print_counted(named.kernels().iter().map(|kernel| &**kernel));
        output::write(self.output.as_deref(), text)
    }
}

/// What is in no kernel of a C file.
pub struct Omissions(pub Vec<Omission>);

impl Omissions {
    /// Lists them on standard error.
    pub fn note(&self, source: &Source) {
        self.lines(source).for_each(console::note);
    }

    /// The end of an explanation: what was left out, and how the loops fared.
    pub fn text(&self, source: &Source, explanations: &[Explanation]) -> String {
        let [vectorized, scalar, others, omitted] = self.tally(explanations);
        let mut text: String = self.lines(source).map(|line| line + "\n").collect();
        if !text.is_empty() {
            text.push('\n');
        }
        let total = count(vectorized + scalar + others + omitted, "loop");
        text += &format!("{total}: {vectorized} vectorized, ");
        if others > 0 {
            text += &format!("{others} unrolled or nested with a vector loop, ");
        }
        text + &format!("{scalar} left scalar, {omitted} not translated\n")
    }

    /// Adds the same to an explanation in JSON.
    pub fn add_to_json(
        &self,
        source: &Source,
        explanations: &[Explanation],
        document: &str,
    ) -> String {
        let entry = |omission: &Omission| {
            json!({
                "kind": format!("{:?}", omission.kind).to_lowercase(),
                "name": omission.name,
                "line": source.position(omission.span).line,
                "reason": omission.reason,
                "reason_line": source.position(omission.cause).line,
            })
        };
        let [vectorized, scalar, others, omitted] = self.tally(explanations);
        let mut document: Value = serde_json::from_str(document).expect("a report is valid JSON");
        document["not_translated"] = self.0.iter().map(entry).collect();
        document["loops"] =
            json!({"vectorized": vectorized, "scalar": scalar + others, "not_translated": omitted});
        format!("{document:#}\n")
    }

    fn lines(&self, source: &Source) -> impl Iterator<Item = String> {
        self.0.iter().map(|omission| {
            let [line, cause] =
                [omission.span, omission.cause].map(|span| source.position(span).line);
            let place = match source.header_of(omission.cause) {
                Some(header) => format!(" ({header}:{cause})"),
                None if cause == line => String::new(),
                None => format!(" (line {cause})"),
            };
            let (file, subject, reason) = (source.name(), omission.subject(), &omission.reason);
            // What was pasted from a web page can look just like valid C.
            let foreign = reason.chars().find(|&c| !c.is_ascii() && !c.is_alphanumeric());
            let foreign = foreign
                .map_or(String::new(), |c| format!("; `{c}` is U+{:04X}, not ASCII", u32::from(c)));
            format!("{file}:{line}: {subject} is not translated: {reason}{place}{foreign}")
        })
    }

    /// The loops that are vectorized, that have scalar work, that are neither, and that are omitted.
    /// One that is inlined into several kernels counts once, as the first of those that it is in any.
    fn tally(&self, explanations: &[Explanation]) -> [u64; 4] {
        let mut loops: HashMap<(Option<&str>, usize, &str, usize), usize> = HashMap::new();
        for explanation in explanations {
            // Loops that one line spells alike are told apart by their order.
            let mut seen: HashMap<(usize, &str), usize> = HashMap::new();
            for it in &explanation.loops {
                let order =
                    seen.entry((it.line, &it.header)).and_modify(|order| *order += 1).or_default();
                let class =
                    if it.vector.is_some() { 0 } else { 2 - usize::from(it.has_scalar_work) };
                let entry = loops.entry((it.file.as_deref(), it.line, &it.header, *order));
                entry.and_modify(|old| *old = class.min(*old)).or_insert(class);
            }
        }
        let of_class = |class| loops.values().filter(|&&it| it == class).count();
        let omitted = self.0.iter().filter(|omission| omission.kind == OmissionKind::Loop).count();
        [of_class(0), of_class(1), of_class(2), omitted].map(|number| number as u64)
    }
}
