//! The reports on a kernel, or on a function with its regions.

use std::sync::Arc;

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use stripmine::Kernel;
use stripmine::report::{self, Dependences, Explanation, Nest, Route};
use stripmine_ir::loops::interpret::Argument;
use stripmine_ir::loops::print;
use stripmine_ir::{Source, loops};

const IN_DRIVER: &str = "it rebinds or reshapes an array, uses a list, or calls back into Python. So \
                         it runs as written, and the loops inside it are optimized one by one";

pub struct Subject<'a> {
    pub source: &'a Arc<Source>,
    pub written: &'a loops::Kernel,
    pub main: &'a Kernel,
    /// Each with the number of loops around it.
    pub regions: &'a [(&'a Kernel, usize)],
    /// The arguments that one call passes to each region, or to the main kernel if there are none. An
    /// entry is `None` if only the run can tell them.
    pub call: Vec<Option<Vec<Argument>>>,
}

pub fn render(form: &str, subject: &Subject) -> PyResult<String> {
    let main = subject.main;
    Ok(match form {
        "signature" => main.signature().to_string(),
        "warnings" => main.warnings().to_string(),
        "assembly" => subject.assembly()?,
        "optimized" => print::kernel(&main.plan().optimized.to_kernel()),
        "explain text" => subject.explanation().to_string(),
        "explain verbose" => format!("{:#}", subject.explanation()),
        "explain json" => report::explanations_json(&[subject.explanation()]),
        "explain html" => {
            let section = report::Section {
                origin: subject.written.span,
                explanation: subject.explanation(),
                dependences: subject.dependences(),
                stages: Vec::new(),
                assembly: subject.assembly()?,
            };
            report::page(subject.source, &[section])
        }
        "deps text" => subject.dependences().to_string(),
        "deps json" => report::dependences_json(&[subject.dependences()]),
        "deps svg" => report::dependences_svg(&[subject.dependences()]),
        _ => return Err(PyValueError::new_err(format!("there is no report {form:?}"))),
    })
}

impl Subject<'_> {
    fn kernels(&self) -> impl Iterator<Item = &Kernel> {
        self.regions.iter().map(|region| region.0).chain([self.main])
    }

    fn assembly(&self) -> PyResult<String> {
        let listing = |kernel: &Kernel| {
            stripmine_jit::assembly(&kernel.plan().lowered.module, &kernel.plan().target)
        };
        let listings: Result<Vec<_>, _> = self.kernels().map(listing).collect();
        Ok(listings.map_err(|error| PyRuntimeError::new_err(error.to_string()))?.join("\n"))
    }

    fn dependences(&self) -> Dependences {
        Dependences::new(self.source, self.written)
    }

    fn explanation(&self) -> Explanation {
        let explain = |kernel: &Kernel, arguments: Option<&Option<Vec<Argument>>>| match arguments {
            Some(Some(arguments)) => kernel.plan().explanation_of_call(arguments),
            undecided => {
                let mut explanation = kernel.explain();
                explanation.call = undecided.map(|_| Route::undecided(kernel.plan()));
                explanation
            }
        };
        let mut whole = explain(self.main, self.call.first().filter(|_| self.regions.is_empty()));
        if self.main.plan().kernel.is_driver() {
            for each in &mut whole.loops {
                (each.reason, each.help) = (Some(IN_DRIVER.to_owned()), None);
            }
            for verdict in whole.nests.iter_mut().flat_map(|nest| &mut nest.verdicts) {
                verdict.reason = Some(IN_DRIVER.to_owned());
            }
        }
        let in_driver =
            |nest: &Nest| nest.verdicts.iter().any(|it| it.reason.as_deref() == Some(IN_DRIVER));
        for (at, (kernel, depth)) in self.regions.iter().enumerate() {
            let mut part = explain(kernel, self.call.get(at));
            whole.call = whole.call.take().into_iter().chain(part.call.take()).reduce(followed_by);
            whole.compile_time += part.compile_time;
            whole.tiled_spaces.extend(part.tiled_spaces);
            part.guards.retain(|guard| !whole.guards.contains(guard));
            whole.guards.extend(part.guards);
            // The first version of a nest speaks for the others, and a loop for its strips.
            let known = whole.loops.len();
            for mut new in part.loops {
                new.depth += depth;
                let mut earlier = whole.loops[..known].iter_mut();
                match earlier.find(|old| (old.line, &old.header) == (new.line, &new.header)) {
                    Some(old) if old.reason.as_deref() == Some(IN_DRIVER) => {
                        new.depth = old.depth;
                        *old = new;
                    }
                    Some(_) => {}
                    None => whole.loops.push(new),
                }
            }
            whole.nests.retain(|old| {
                !in_driver(old) || part.nests.iter().all(|new| new.header != old.header)
            });
            part.nests.retain(|new| whole.nests.iter().all(|old| old.header != new.header));
            whole.nests.extend(part.nests);
        }
        whole.loops.sort_by_key(|each| each.line);
        whole.nests.sort_by_key(|nest| nest.header.line);
        whole
    }
}

/// The call as a whole has the slower of the two versions.
fn followed_by(mut first: Route, mut second: Route) -> Route {
    let rank = |route: &Route| {
        ["tiny", "fast", "general", "checked"].iter().position(|&name| name == route.version)
    };
    if rank(&second) > rank(&first) {
        first.version = second.version;
    }
    second.failed.retain(|test| !first.failed.contains(test));
    first.failed.extend(second.failed);
    second.nests.retain(|new| {
        first.nests.iter().all(|old| (old.line, &old.header) != (new.line, &new.header))
    });
    first.nests.extend(second.nests);
    first.bypassed.extend(second.bypassed);
    first
}
