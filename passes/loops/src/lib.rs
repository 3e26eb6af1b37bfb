//! The loop passes: functions from the loop IR to the loop IR.
//!
//! A pass treats different arrays as disjoint, and records in the [`Context`] what it relied on. It
//! may leave constants unfolded and subscripts checked, as the kernel is tidied after each change.
//! Each folder uses only those before it:
//!
//! | Folder | Its passes |
//! |---|---|
//! | [`canonical`] | Bring a loop into one form, with a count and affine subscripts, however it was spelled |
//! | [`classic`] | Change one loop, or two neighbours |
//! | [`nest`] | Reorder the iterations of a nest |

pub mod canonical;
pub mod classic;
mod context;
pub mod nest;
mod rewriter;
mod small_inputs;

pub use context::{Context, Declined, Obstacle, Speculation};
pub use nest::{TiledPoint, TiledSpace};
