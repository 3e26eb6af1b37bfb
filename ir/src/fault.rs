//! Run-time errors.

use std::fmt;

use crate::Span;
use crate::loops::MAX_EXTENT;

/// What went wrong. The number is the code that a kernel returns to C, and never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FaultKind {
    /// The values are the subscript and the extent.
    OutOfBounds = 1,
    ZeroDivisor = 2,
    /// The first value is the step.
    BadStep = 3,
    /// The first value is the extent, which is negative or too large.
    BadExtent = 4,
    /// The values are the extent found and the extent expected.
    ShapeMismatch = 5,
    /// The first value is the number of bytes, or -1 if that overflows.
    Allocation = 6,
    /// A `restrict` argument overlaps another.
    Overlap = 7,
    /// An argument differs from the value that was fixed for it at compile time.
    FixedValue = 8,
    /// The code uses instructions that this CPU lacks.
    UnsupportedCpu = 9,
}

impl FaultKind {
    pub const ALL: [FaultKind; 9] = {
        use FaultKind::*;
        [
            OutOfBounds,
            ZeroDivisor,
            BadStep,
            BadExtent,
            ShapeMismatch,
            Allocation,
            Overlap,
            FixedValue,
            UnsupportedCpu,
        ]
    };

    pub fn name(self) -> &'static str {
        [
            "out_of_bounds",
            "zero_divisor",
            "bad_step",
            "bad_extent",
            "shape_mismatch",
            "allocation",
            "overlap",
            "fixed_value",
            "unsupported_cpu",
        ][self as usize - 1]
    }
}

/// All that is known of a fault at compile time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FaultSite {
    pub kind: FaultKind,
    pub span: Span,
    /// The array or parameter concerned, if there is one.
    pub subject: String,
}

/// A fault that happened. [`FaultKind`] says what the values mean.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub site: FaultSite,
    pub values: [i64; 2],
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (subject, [a, b]) = (&self.site.subject, self.values);
        match self.site.kind {
            FaultKind::OutOfBounds => {
                write!(f, "index {a} is out of bounds for `{subject}`, whose extent is {b}")
            }
            FaultKind::ZeroDivisor => write!(f, "division by zero"),
            FaultKind::BadStep => write!(f, "the step must be positive, but it is {a}"),
            FaultKind::BadExtent if a < 0 => write!(f, "`{subject}` has a negative extent, {a}"),
            FaultKind::BadExtent => {
                write!(f, "`{subject}` has an extent of {a}, and the limit is {MAX_EXTENT}")
            }
            FaultKind::ShapeMismatch => {
                write!(f, "`{subject}` must have an extent of {b}, but it has {a}")
            }
            FaultKind::Allocation if a < 0 => write!(f, "`{subject}` is too large to allocate"),
            FaultKind::Allocation => write!(f, "cannot allocate {a} bytes for `{subject}`"),
            FaultKind::Overlap => {
                write!(f, "`{subject}` is `restrict`, but it overlaps another argument")
            }
            FaultKind::FixedValue => {
                write!(f, "`{subject}` differs from the value that it was compiled for")
            }
            FaultKind::UnsupportedCpu => write!(f, "this CPU lacks the kernel's instructions"),
        }
    }
}

impl std::error::Error for Fault {}
