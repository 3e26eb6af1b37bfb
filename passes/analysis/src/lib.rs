//! What can be known about a kernel without changing it.

pub mod access;
mod affine;
mod assumptions;
mod dependence;
mod effects;
pub mod endless;
mod evolution;
mod facts;
mod interval;
mod linearize;
pub mod magnitude;
mod options;
mod prove;
pub mod range;
pub mod recurrence;
mod reversed;
pub mod sets;
mod solve;
mod touched;
pub mod values;
mod written;

pub use affine::{Affine, Form, Term, eliminate};
pub use assumptions::{Assumption, Assumptions};
pub use dependence::avoid_zero_divisor;
pub use dependence::{
    Accessed, Component, Coverage, Dependence, DependenceGraph, DependenceKind, Direction,
    Evidence, Guard, IterationSpace, Loop, LoopId, Query, Reference, ReferenceId, Region, Role,
    Statement, Test, TooLarge, Witness, out_of_bounds_warnings, underruns,
};
pub use effects::Effects;
pub use effects::certain_loads;
pub use evolution::{AddRecurrence, Evolution, ExitTest, ScalarEvolution, Widened};
pub use facts::{Facts, LoopFacts, Mark};
pub use interval::Interval;
pub use options::{Options, Remark};
pub use reversed::warnings as reversed_range_warnings;
pub use touched::TouchedRanges;
pub use written::Written;
