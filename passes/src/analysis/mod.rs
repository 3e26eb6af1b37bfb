//! What can be known about a kernel without changing it.

mod affine;
mod effects;
mod facts;
mod interval;
mod linearize;
mod prove;

pub use affine::{Affine, Term};
pub use effects::Effects;
pub use facts::{Facts, LoopFacts, Mark};
pub use interval::Interval;
