//! What a pass is given beside the kernel.

use stripmine_ir::loops::Kernel;
use stripmine_ir::target::Target;
use stripmine_ir::{Diagnostic, Span};

use crate::written::Written;
use crate::{Assumptions, Remark, TiledSpace};

#[derive(Clone, Debug)]
pub struct Options {
    pub target: Target,
    /// Run only these optional passes, in this order, wherever they are legal. `None` is the default
    /// pipeline, in which the cost model decides, and an empty list is `-O0`.
    pub passes: Option<Vec<String>>,
    /// Leave these optional passes out.
    pub disabled: Vec<String>,
    /// The number of threads that a call may use.
    pub threads: usize,
    /// Keep a copy of the kernel after each pass that changes it.
    pub keep_snapshots: bool,
}

impl Options {
    pub fn new(target: Target) -> Options {
        Options { target, passes: None, disabled: Vec::new(), threads: 1, keep_snapshots: false }
    }

    pub fn enables(&self, pass: &str) -> bool {
        let lists = |names: &[String]| names.iter().any(|name| name == pass);
        self.passes.as_deref().is_none_or(lists) && !lists(&self.disabled)
    }
}

/// The options that a pass obeys, and the place for all that it has to say.
#[derive(Debug)]
pub struct Context<'a> {
    pub options: &'a Options,
    pub(crate) written: Written<'a>,
    /// Whether there is a version to fall back on, so that `simplify` may rely on tests at run time.
    pub(crate) speculates: bool,
    pub assumptions: Assumptions,
    pub remarks: Vec<Remark>,
    /// Warnings, and the errors of directives that cannot be obeyed.
    pub diagnostics: Vec<Diagnostic>,
    /// The kernel with its loops counted, before any optional pass.
    pub(crate) tidied: Option<Kernel>,
    pub(crate) spaces: Vec<TiledSpace>,
    /// Why threads could not share the loops with these origins.
    pub(crate) unshared: Vec<(Span, String)>,
}

impl<'a> Context<'a> {
    pub fn new(options: &'a Options) -> Context<'a> {
        let assumptions = Assumptions::default();
        Context {
            options,
            written: Written::default(),
            speculates: true,
            assumptions,
            remarks: Vec::new(),
            diagnostics: Vec::new(),
            tidied: None,
            spaces: Vec::new(),
            unshared: Vec::new(),
        }
    }

    /// Records that `pass` changed the loop whose origin is `origin`.
    pub fn remark(&mut self, origin: Span, pass: &'static str, text: impl Into<String>) {
        self.remarks.push(Remark { origin, pass, text: text.into() });
    }
}
