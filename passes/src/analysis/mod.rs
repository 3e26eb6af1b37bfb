//! What can be known about a kernel without changing it.

mod affine;
mod dependence;
mod effects;
pub(crate) mod endless;
mod evolution;
mod facts;
mod interval;
mod linearize;
mod prove;
mod reversed;
pub mod values;

pub use affine::{Affine, Form, Term};
pub(crate) use dependence::avoid_zero_divisor;
pub use dependence::{
    Accessed, Component, Coverage, Dependence, DependenceGraph, DependenceKind, Direction,
    Evidence, Guard, IterationSpace, Loop, LoopId, Query, Reference, ReferenceId, Region, Role,
    Statement, Test, TooLarge, Witness, out_of_bounds_warnings, underruns,
};
pub use effects::Effects;
pub(crate) use effects::certain_loads;
pub use evolution::{Evolution, ExitTest, Recurrence, ScalarEvolution};
pub use facts::{Facts, LoopFacts, Mark};
pub use interval::Interval;
pub use reversed::warnings as reversed_range_warnings;
