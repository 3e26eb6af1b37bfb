//! How a loop and its accesses were emitted.

use stripmine_ir::Span;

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
