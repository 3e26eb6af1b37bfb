//! The front end, from text to what the interpreter makes of it.

mod math;
mod support;
