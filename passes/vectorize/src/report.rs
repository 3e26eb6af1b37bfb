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

impl AccessReport {
    /// The note of an access in a vector loop that takes a scalar load or store for each lane.
    pub(crate) const BY_LANE: &str = "lane by lane";

    pub fn goes_by_lane(&self) -> bool {
        self.note.as_deref() == Some(AccessReport::BY_LANE)
    }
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
