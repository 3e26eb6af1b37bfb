//! The middle of stripmine: from the loop IR to legal vector IR.
//!
//! [`optimize`] restructures a kernel and plans its vector loops. [`lower`] emits that plan.

pub mod analysis;
mod assumptions;
mod context;
mod counted;
pub mod legalize;
mod lower;
mod nest;
mod optimize;
mod ranges;
mod report;
pub mod sets;
pub mod transform;
mod vectorize;
mod written;

pub use assumptions::{Assumption, Assumptions};
pub use context::{Context, Options};
pub use counted::{arrays_indexed_below_zero, counted_as_usual, print_counted, warnings};
pub use lower::{Lowered, lower};
pub use nest::{TiledPoint, TiledSpace};
pub use optimize::{Optimized, optimize};
pub use report::{AccessMode, AccessReport, LoopReport, Remark, VectorReport};
