//! What every pass is told, and how it says what it did.

use stripmine_ir::Span;
use stripmine_ir::target::Target;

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

/// One change that a pass made to a loop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    pub origin: Span,
    pub pass: &'static str,
    /// A sentence in the terms of the source.
    pub text: String,
}
