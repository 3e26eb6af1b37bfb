//! `.loop` files that carry their own expectations. `cases/README.md` describes the format.

mod marks;
mod settings;

use std::path::{Path, PathBuf};

use stripmine_frontend::parse_value;
use stripmine_ir::loops::{Kernel, print};
use stripmine_ir::{Diagnostic, Source, Value, vector};

use crate::fuzz::Tally;
use crate::{Call, Compiled, Failure, Machine, Recipe, Reference, Subject, Trial};
use marks::Marks;
pub use settings::Settings;

pub struct Case {
    pub source: Source,
    pub kernels: Vec<(Kernel, Settings)>,
    /// Those of the front end, in which case there are no kernels.
    pub errors: Vec<Diagnostic>,
}

/// The `.loop` files under `cases/`, in order.
pub fn files() -> Vec<PathBuf> {
    let (mut pending, mut files) = (vec![folder()], Vec::new());
    while let Some(path) = pending.pop() {
        match path.read_dir() {
            Ok(entries) => pending.extend(entries.map(|entry| entry.expect("an entry").path())),
            Err(_) if path.extension().is_some_and(|extension| extension == "loop") => {
                files.push(path)
            }
            Err(_) => {}
        }
    }
    files.sort();
    files
}

pub fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("cases")
}

/// The culprit when a case is malformed, or what it states does not hold.
pub const UNMET: &str = "an expectation";

fn unmet(detail: impl Into<String>) -> Failure {
    Failure { culprit: UNMET.to_owned(), trial: String::new(), detail: detail.into() }
}

impl Case {
    pub fn read(path: &Path) -> Result<Case, Failure> {
        let name =
            path.strip_prefix(env!("CARGO_MANIFEST_DIR")).unwrap_or(path).display().to_string();
        let text =
            std::fs::read_to_string(path).map_err(|error| unmet(format!("{name}: {error}")))?;
        Case::parse(&name, &text)
    }

    pub fn parse(name: &str, text: &str) -> Result<Case, Failure> {
        let source = Source::new(name, text);
        let malformed = |problem| unmet(format!("{name}: {problem}"));
        let constants = settings::constants(text).map_err(malformed)?;
        let options = stripmine_frontend::Options { constants, ..Default::default() };
        let front_end = Failure { culprit: "the front end".to_owned(), ..unmet(name) };
        let (kernels, errors) =
            match front_end.clone().watch(|| stripmine_frontend::parse(&source, &options))? {
                Ok(program) => (program.kernels, Vec::new()),
                Err(errors) => (Vec::new(), errors),
            };
        let (mut case, mut read) = (Case { source, kernels: Vec::new(), errors }, 0);
        for kernel in kernels {
            let broken =
                |problem| Failure { detail: format!("{name}: {problem}"), ..front_end.clone() };
            stripmine_ir::loops::verify::verify(&kernel).map_err(broken)?;
            let above = &text[read..kernel.span.start as usize];
            read += above.len();
            case.kernels.push((kernel, Settings::parse(above).map_err(malformed)?));
        }
        Ok(case)
    }

    /// Checks everything, or only the kernel called `only`. Gives all that fails.
    pub fn check(&self, only: Option<&str>) -> Vec<Failure> {
        let mut marks = match Marks::parse(&self.source) {
            Ok(marks) => marks,
            Err(problem) => return vec![unmet(problem)],
        };
        let mut failures = Vec::new();
        failures.extend(marks.diagnosed(&self.errors).err());
        for (kernel, settings) in &self.kernels {
            if only.is_none_or(|name| name == kernel.name) {
                failures.extend(self.check_kernel(kernel, settings, &mut marks).err());
            }
        }
        if failures.is_empty() && only.is_none() {
            failures.extend(marks.unused().map(unmet));
        }
        failures
    }

    /// `kernel` with the calls that its comments ask for. The `run` lines are checked on the way.
    pub fn subject<'a>(
        &self,
        kernel: &'a Kernel,
        settings: &Settings,
    ) -> Result<Subject<'a>, Failure> {
        let mut subject = Subject::new(format!("{}:{}", self.source.name(), kernel.name), kernel);
        let title = subject.title.clone();
        let problem = |problem: String| unmet(format!("{title}: {problem}"));
        subject.add_random_calls(settings).map_err(problem)?;
        for (arguments, expected) in &settings.runs {
            let call = Call::exactly(kernel, arguments).map_err(problem)?;
            let reference = subject.add_call(call).map_err(problem)?;
            expect(reference, expected)
                .map_err(|found| problem(format!("expected {expected}, but {found}")))?;
        }
        for reference in &mut subject.references {
            reference.tolerance = settings.tolerance;
            if !settings.doubts_ivdep {
                reference.trust_promises();
            }
        }
        Ok(subject)
    }

    fn check_kernel(
        &self,
        kernel: &Kernel,
        settings: &Settings,
        marks: &mut Marks,
    ) -> Result<(), Failure> {
        let mut subject = self.subject(kernel, settings)?;
        if !subject.references.iter().any(Reference::is_conclusive) {
            let advice = "give it smaller `args` or a `tolerance`";
            return Err(unmet(format!("{}: no call has a known outcome; {advice}", subject.title)));
        }
        let selected = Machine::selected();
        for &machine in settings.machines.iter().filter(|machine| selected.contains(machine)) {
            let (passes, disabled) = (settings.passes.clone(), settings.disabled.clone());
            let trial = Trial { machine, tuning: settings.tuning, passes, disabled };
            let with_trial = |failure| Failure { trial: trial.to_string(), ..failure };
            match subject.check(&trial)? {
                Err(refusal) => marks.diagnosed(&refusal).map_err(with_trial)?,
                Ok(compiled) => {
                    marks.diagnosed(&compiled.optimized.warnings).map_err(with_trial)?;
                    marks.compiled(machine, &compiled.lowered.loops).map_err(with_trial)?;
                    if machine == Machine::AVX2 {
                        check_texts(&subject.title, settings, &compiled).map_err(with_trial)?;
                        subject.check_guards(&trial, &compiled.optimized, &mut Tally::default())?;
                    }
                }
            }
        }
        Ok(())
    }
}

fn check_texts(title: &str, settings: &Settings, compiled: &Compiled) -> Result<(), Failure> {
    for wish in &settings.texts {
        let code = match wish.in_vector_ir {
            true => vector::print::module(&compiled.lowered.module),
            false => print::kernel(&compiled.optimized.to_kernel()),
        };
        if code.contains(&wish.text) != wish.present {
            let verb = if wish.present { "have" } else { "lack" };
            return Err(unmet(format!("{title}: this should {verb} `{}`\n{code}", wish.text)));
        }
    }
    Ok(())
}

/// Compares the interpreter's outcome with the right side of a `run` line, and says what differs.
fn expect(reference: &mut Reference, expected: &str) -> Result<(), String> {
    let results = match (&reference.outcome.result, expected.strip_prefix("error:").map(str::trim))
    {
        (Ok(results), None) => results,
        (Err(fault), Some(text)) if fault.to_string().contains(text) => {
            reference.message = Some(text.to_owned());
            return Ok(());
        }
        (Ok(_), Some(_)) => return Err("it succeeds".to_owned()),
        (Err(fault), _) => return Err(format!("it fails with \"{fault}\"")),
    };
    for (name, list) in Recipe::parse(expected)?.iter() {
        let result =
            name.strip_prefix("return").and_then(|index| results.get(index.parse::<usize>().ok()?));
        let found: Vec<Value> = match (result, reference.call.array(name)) {
            (Some(&result), _) => vec![result],
            (None, Some(array)) => (array.scalars().into_iter())
                .map(|(at, ty)| Value::read(ty, &reference.outcome.memory[at..]))
                .collect(),
            (None, None) => return Err(format!("there is no array or result `{name}`")),
        };
        let items: Vec<_> = list.split_terminator(',').collect();
        let is = |(found, item): (&Value, &&str)| {
            parse_value(item, found.ty())
                .is_ok_and(|item| item == *found || (item.is_nan() && found.is_nan()))
        };
        if items.len() != found.len() || !found.iter().zip(&items).all(is) {
            let found: Vec<_> = found.iter().map(Value::to_string).collect();
            return Err(format!("{name}={}", found.join(",")));
        }
    }
    Ok(())
}
