//! The passes that give loops a count, and make their subscripts affine.

pub mod bounds;
pub mod carried;
pub mod flat;
pub mod induction;
pub mod modular;
pub mod reroll;
pub mod rings;
pub mod simplify;
pub mod tighten;
pub mod unit_step;
pub mod weighted;
