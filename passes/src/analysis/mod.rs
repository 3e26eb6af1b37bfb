//! What can be known about a kernel without changing it.

mod affine;
mod dependence;
mod effects;
pub(crate) mod endless;
mod facts;
mod interval;
mod linearize;
mod prove;
mod reversed;

use stripmine_ir::Diagnostic;
use stripmine_ir::loops::Kernel;

pub use affine::{Affine, Term};
pub(crate) use dependence::avoid_zero_divisor;
pub use dependence::{
    Accessed, Component, Coverage, Dependence, DependenceGraph, DependenceKind, Direction,
    Evidence, Guard, IterationSpace, Loop, LoopId, Query, Reference, ReferenceId, Region, Role,
    Statement, Test, TooLarge, Witness, out_of_bounds_warnings,
};
pub use effects::Effects;
pub(crate) use effects::certain_loads;
pub use facts::{Facts, LoopFacts, Mark};
pub use interval::Interval;

/// What is probably a mistake in a kernel as written.
pub fn warnings(kernel: &Kernel) -> Vec<Diagnostic> {
    [out_of_bounds_warnings(kernel), reversed::warnings(kernel)].concat()
}
