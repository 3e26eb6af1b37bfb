//! The middle of stripmine: from the loop IR to legal vector IR.
//!
//! [`optimize`] takes a kernel through the [`pipeline`] and plans its vector loops. [`lower`] emits
//! that plan. The work is done by the crates in the folders beside this one.

mod advice;
mod counted;
pub mod embedded;
mod emit;
mod estimate;
mod optimize;
pub mod pipeline;
mod report;
mod route;
mod tiny;
mod versions;

pub use advice::{Advice, Change};
pub use counted::{arrays_indexed_below_zero, counted_as_usual, print_counted, warnings};
pub use emit::{
    DECLINED, Lowered, lower, lower_abstract, lower_fallbacks, lower_fast, lower_first,
};
pub use estimate::{Bypass, Form, NestEstimate, Part, Workload};
pub use optimize::{Optimized, optimize};
pub use report::LoopReport;
pub use route::{FailedTest, NestVersion, Route, Version};
pub use stripmine_analysis::{self as analysis, Assumption, Assumptions, Options, Remark};
pub use stripmine_codegen::{legalize, poll};
pub use stripmine_loops::{Context, Declined, Obstacle, TiledPoint, TiledSpace};
pub use stripmine_vectorize::{AccessMode, AccessReport, VectorReport};
pub use versions::Nest;
