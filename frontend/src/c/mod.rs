//! Imports C: each function, or else each largest loop nest in it, becomes a kernel.
//!
//! The caller runs the preprocessor. Then `syntax` parses each top-level declaration, `resolve`
//! builds a typed `tree`, `kernels` chooses what to translate, `translate` does so literally, and
//! `tidy` removes the scaffolding. Whatever has no exact translation is left out, with the reason.
//! [`nests`] chooses instead for a caller who puts the kernels back into the C.

mod build;
mod kernels;
mod linear;
pub mod nests;
mod regions;
mod resolve;
mod syntax;
mod tidy;
mod translate;
mod tree;
mod types;

use std::thread;

use stripmine_ir::loops::Program;
use stripmine_ir::{Diagnostic, Element, Source, Span};

use crate::Options;
use crate::limits::MAX_SOURCE_BYTES;
use kernels::Chooser;
pub use syntax::included_files;
pub use translate::Original;
use translate::Settings;

/// Deeper syntax is refused, so that it fits the stack below.
const MAX_TREE_DEPTH: usize = 8000;
/// The parser cannot be made to go on in a new stack, so all the work gets one large one.
const STACK_BYTES: usize = 256 << 20;

/// The kernels of a C file, and what was left out of them.
#[derive(Clone, Debug, Default)]
pub struct Import {
    pub program: Program,
    /// In the order of the file.
    pub omissions: Vec<Omission>,
    pub warnings: Vec<Diagnostic>,
    /// For the kernels of these names.
    pub originals: Vec<(String, Original)>,
}

/// Something that is in no kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Omission {
    pub kind: OmissionKind,
    /// The name of the function, or of what is declared.
    pub name: String,
    /// That name, or the header of the loop.
    pub span: Span,
    /// A clause such as "it calls `printf`, which this file does not define".
    pub reason: String,
    /// Where the reason is.
    pub cause: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OmissionKind {
    /// A declaration or a function that cannot be parsed.
    Declaration,
    /// A function as a whole. Loops in it may still be kernels.
    Function,
    /// A `#pragma scop` region as a whole.
    Region,
    Loop,
}

/// Why something has no translation.
#[derive(Clone, Debug)]
struct Refusal {
    span: Span,
    reason: String,
    /// What another attempt could do differently.
    remedy: Option<Box<translate::Remedy>>,
}

pub type Outcome = std::result::Result<Import, Vec<Diagnostic>>;
type Result<T> = std::result::Result<T, Refusal>;

/// Translates `source`, which the preprocessor has turned into `preprocessed`, with line markers.
/// Every span points into `source`. Code from a header that `source` does not
/// [include](Source::include) takes the span of the call that leads to it.
pub fn import(source: &Source, preprocessed: &str, options: &Options) -> Outcome {
    let fail = |message: String| vec![Diagnostic::error(Span::default(), message)];
    if source.text().len() > MAX_SOURCE_BYTES {
        return Err(fail(format!("a source file holds at most {} MiB", MAX_SOURCE_BYTES >> 20)));
    }
    let work = || choose_kernels(source, preprocessed, options, options.kernel.as_deref());
    let mut import = on_large_stack(work).map_err(fail)?;

    for kernel in &mut import.program.kernels {
        crate::lower::fix_constants(kernel, &options.constants).map_err(|error| vec![*error])?;
    }
    let kernels = &import.program.kernels;
    let is_input = |name: &str| {
        kernels.iter().any(|it| it.scalar_inputs().any(|var| it.vars[var].name == name))
    };
    match options.constants.iter().find(|(name, _)| !is_input(name)) {
        Some((name, _)) => Err(fail(format!(
            "no kernel has a size or a scalar parameter `{name}`; to set a macro, use `-D`"
        ))),
        None => Ok(import),
    }
}

fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> std::result::Result<T, String> {
    thread::scope(|scope| {
        let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let worker =
            worker.map_err(|error| format!("cannot make a stack for the C parser: {error}"))?;
        Ok(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

fn choose_kernels(
    source: &Source,
    preprocessed: &str,
    options: &Options,
    wanted: Option<&str>,
) -> Import {
    let &Options { fast_math, for_printing, .. } = options;
    let settings =
        Settings { fast_math, for_printing, dialect: None, own_bytes: source.text().len() };
    let stream = syntax::Stream::new(source, preprocessed, options.traces_macros);
    let (unit, omissions) = resolve::file(syntax::Item::split(&stream), options.data_model);
    let names = unit.functions.values().map(|function| function.name.clone()).collect();
    let import = Import { omissions, ..Import::default() };
    let (unit, parameters) = (&unit, &options.parameters);
    let mut chooser = Chooser { source, unit, settings, wanted, parameters, import, names };
    unit.functions
        .iter()
        .filter(|(_, function)| function.is_own)
        .for_each(|(id, _)| chooser.function(id));

    let mut import = chooser.import;
    match wanted {
        Some(name) if import.program.kernels.iter().any(|it| it.name == name) => {
            import.omissions.clear()
        }
        // A name that means nothing deserves the list of all the kernels that there are.
        Some(name) if import.omissions.iter().all(|it| it.name != name) => {
            return choose_kernels(source, preprocessed, options, None);
        }
        _ => {}
    }
    import.omissions.sort_by_key(|omission| omission.span.start);
    let is_used = |declared: &types::Struct| {
        let mut arrays = import.program.kernels.iter().flat_map(|kernel| kernel.arrays.values());
        arrays.any(|array| {
            Some(&array.element) == declared.record.clone().map(Element::Record).as_ref()
        })
    };
    let own = unit.structs.values().filter(|it| it.is_own && (it.is_plain || is_used(it)));
    import.program.records =
        own.filter_map(|declared| Some((declared.record.clone()?, declared.span))).collect();
    import
}

impl Refusal {
    fn new(span: Span, reason: impl Into<String>) -> Refusal {
        Refusal { span, reason: reason.into(), remedy: None }
    }
}

impl Omission {
    fn new(kind: OmissionKind, name: &str, span: Span, refusal: &Refusal) -> Omission {
        Omission {
            kind,
            name: name.to_owned(),
            span,
            reason: refusal.reason.clone(),
            cause: refusal.span,
        }
    }

    /// What was left out, in words that "is not translated" can follow.
    pub fn subject(&self) -> String {
        match self.kind {
            OmissionKind::Declaration => format!("`{}`", self.name),
            OmissionKind::Function => format!("`{}` as a whole", self.name),
            OmissionKind::Region => format!("a `scop` region in `{}`", self.name),
            OmissionKind::Loop => format!("a loop in `{}`", self.name),
        }
    }
}
