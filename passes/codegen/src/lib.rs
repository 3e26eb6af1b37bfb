//! From vector IR to vector IR: optimizing it, legalizing it for a target, and pricing the result.

pub mod legalize;
pub mod optimize;
pub mod poll;
pub mod ranges;
