//! What a pass is given beside the kernel.

use stripmine_analysis::{Assumptions, Options, Remark, Written};
use stripmine_ir::loops::Kernel;
use stripmine_ir::{Diagnostic, Span};

use crate::TiledSpace;

/// The options that a pass obeys, and the place for all that it has to say.
#[derive(Debug)]
pub struct Context<'a> {
    pub options: &'a Options,
    pub written: Written<'a>,
    /// Whether there is a version to fall back on, so that `simplify` may rely on tests at run time.
    pub speculates: bool,
    pub assumptions: Assumptions,
    pub remarks: Vec<Remark>,
    /// Warnings, and the errors of directives that cannot be obeyed.
    pub diagnostics: Vec<Diagnostic>,
    /// The kernel with its loops counted, before any optional pass.
    pub tidied: Option<Kernel>,
    pub spaces: Vec<TiledSpace>,
    /// Why threads could not share the loops with these origins.
    pub unshared: Vec<(Span, String)>,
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
