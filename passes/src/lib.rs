//! The middle of stripmine: from the loop IR to legal vector IR.
//!
//! [`optimize`] restructures a kernel and plans its vector loops. [`lower`] emits that plan.

pub mod analysis;
mod assumptions;
mod context;
pub mod legalize;
pub mod nest;
mod report;
pub mod sets;
pub mod transform;

pub use assumptions::{Assumption, Assumptions};
pub use context::{Context, Options};
pub use report::{AccessMode, AccessReport, LoopReport, Remark, VectorReport};
