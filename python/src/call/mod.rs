//! From Python's arguments to a frame, and from the frame to Python's results.

mod arguments;
mod dispatcher;
mod results;
mod specialization;
pub mod ufunc;

pub use arguments::{CONTEXT_WORD, Example};
pub use dispatcher::Dispatcher;
pub use results::to_object;
pub use specialization::Specialization;
