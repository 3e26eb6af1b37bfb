//! The vectorizer, and lowering from the loop IR to the vector IR.
//!
//! Each module uses only those before it:
//!
//! | Module | Its job |
//! |---|---|
//! | [`plan`] | How a loop is to run in lanes, as data |
//! | `legality` | Whether it can: the body that the lanes would run, and its recurrences |
//! | [`lower`] | Emits a kernel according to its plans |
//! | `cost_model` | Prices the plans for one loop by lowering them |
//! | `itemize` | Prices each loop of a finished nest, for reports |
//! | `packing`, `reloads` | What the guard must show for scalar code to be optimized |
//! | `short_loops` | A second version of a nest, for when its innermost loops turn out to be short |
//! | `planner` | Chooses the loop of each nest that gets the lanes |

mod coalesce;
mod cost_model;
mod itemize;
mod legality;
pub mod lower;
mod packing;
pub mod plan;
mod planner;
mod reloads;
mod report;
mod short_loops;

pub use cost_model::cycles;
pub use itemize::{MachineLoop, itemize, packed_lanes, work_by_lane};
pub use plan::Overlap;
pub use planner::{Planning, plan_kernel};
pub use report::{AccessMode, AccessReport, VectorReport};
