//! The front end, from text to what the interpreter makes of it.

mod diagnostics;
mod files;
mod inlining;
mod limits;
mod math;
mod meaning;
mod mutation;
mod options;
mod printing;
mod support;
