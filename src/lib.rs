//! An auto-vectorizing loop optimizer.

pub mod report;
