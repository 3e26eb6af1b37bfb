//! From vector IR to vector IR: legalizing it for a target, and pricing the result.

pub mod legalize;
pub mod poll;
pub mod ranges;
