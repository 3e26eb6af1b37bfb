//! What was done to each source loop, as data for `explain`.

use stripmine_ir::Span;
use stripmine_ir::vector::Backend;

/// One change that a pass made to a loop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    pub origin: Span,
    pub pass: &'static str,
    /// A sentence in the terms of the source.
    pub text: String,
}

/// The fate of one source loop on the fast path, over all the copies that passes made of it.
#[derive(Clone, Debug)]
pub struct LoopReport {
    pub origin: Span,
    /// The loop variable; a `while` loop has none.
    pub var: Option<String>,
    /// The number of source loops around it.
    pub depth: usize,
    pub backend: Backend,
    /// Present if the iterations run in vector lanes, for at least one of the statements.
    pub vector: Option<VectorReport>,
    /// In the order in which the passes ran.
    pub remarks: Vec<Remark>,
    pub accesses: Vec<AccessReport>,
    /// Why the loop stays scalar, wholly or partly.
    pub reason: Option<String>,
    /// What the author can do about that.
    pub help: Option<String>,
    /// Why it stays on one thread, if there are several and they share no loop around it.
    pub one_thread: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VectorReport {
    /// The width of the widest register used.
    pub bits: u32,
    pub lanes: u32,
    /// The groups of `lanes` iterations in one step of the main loop.
    pub unroll: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccessReport {
    /// The span of the reference in the source.
    pub origin: Span,
    pub store: bool,
    pub mode: AccessMode,
    /// Why it is made that way, where that is not obvious.
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessMode {
    Aligned,
    Unaligned,
    Invariant,
    Reversed,
    Interleaved,
    Strided,
    Gather,
    Scatter,
    Compress,
    Expand,
    Scalar,
}

impl AccessMode {
    pub fn name(self) -> &'static str {
        [
            "aligned",
            "unaligned",
            "invariant",
            "reversed",
            "interleaved",
            "strided",
            "gather",
            "scatter",
            "compress",
            "expand",
            "scalar",
        ][self as usize]
    }
}
