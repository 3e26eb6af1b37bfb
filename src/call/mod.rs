//! From a caller's values to the frame that compiled code takes.
//!
//! [`Signature`] is worked out once for each kernel. A [`Binding`] fills one frame from raw
//! addresses and shapes, and [`Arg`] is the safe way to supply them.

mod arg;
mod binding;
mod extent;
#[cfg(feature = "ndarray")]
mod ndarray;
mod prepared;
mod signature;
mod types;

pub use arg::{Arg, Arguments};
pub use binding::Binding;
pub use prepared::Prepared;
pub use signature::{Parameter, Signature};
pub use types::{Item, Primitive, Results};
