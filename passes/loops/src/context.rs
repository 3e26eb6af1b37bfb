//! What a pass is given beside the kernel.

use stripmine_analysis::{Assumptions, Facts, Options, Remark, Written};
use stripmine_ir::loops::Kernel;
use stripmine_ir::{Diagnostic, Span};

use crate::TiledSpace;

/// What the canonical passes may leave to a guard. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Speculation {
    None,
    /// That counters do not wrap, and bounds conditions that only a call which fails can break.
    Bounds,
    /// That different arrays do not overlap.
    Overlap,
    /// That a subscript is in bounds even in the iterations which data may keep from reaching it.
    Data,
}

/// A pass that considered a loop and left it as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Declined {
    pub origin: Span,
    pub pass: &'static str,
    pub obstacle: Obstacle,
}

/// Each with a clause about the loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The change could alter the result.
    Illegal(&'static str),
    /// The pass does not handle loops of this shape.
    Unsupported(&'static str),
    Unprofitable(&'static str),
}

impl Obstacle {
    pub fn reason(self) -> &'static str {
        let (Obstacle::Illegal(it) | Obstacle::Unsupported(it) | Obstacle::Unprofitable(it)) = self;
        it
    }
}

/// The options that a pass obeys, and the place for all that it has to say.
#[derive(Debug)]
pub struct Context<'a> {
    pub options: &'a Options,
    pub written: Written<'a>,
    pub speculation: Speculation,
    /// What is known before the body, if that is only a part of the kernel's.
    pub entry: Option<Facts>,
    pub assumptions: Assumptions,
    pub remarks: Vec<Remark>,
    pub declined: Vec<Declined>,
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
            speculation: Speculation::Data,
            entry: None,
            assumptions,
            remarks: Vec::new(),
            declined: Vec::new(),
            diagnostics: Vec::new(),
            tidied: None,
            spaces: Vec::new(),
            unshared: Vec::new(),
        }
    }

    /// Whether there is a version to fall back on, so that a pass may rely on tests at run time.
    pub fn speculates(&self) -> bool {
        self.speculation > Speculation::None
    }

    /// What holds at the start of the body, once the guard has passed.
    pub fn entry_facts(&self, kernel: &Kernel) -> Facts {
        self.assumptions.added_to(self.entry.clone().unwrap_or_else(|| Facts::new(kernel)))
    }

    /// Records that `pass` changed the loop whose origin is `origin`.
    pub fn remark(&mut self, origin: Span, pass: &'static str, text: impl Into<String>) {
        self.remarks.push(Remark { origin, pass, text: text.into() });
    }
}
