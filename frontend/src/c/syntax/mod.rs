//! From preprocessed text to one syntax tree for each top-level declaration.
//!
//! Parsing them one at a time means that what the parser does not know, in a system header or in
//! one function, costs only that declaration.

mod items;
mod lexer;
mod limits;
mod openmp;
mod origins;
mod pragmas;
mod stream;

pub use items::{Item, ItemText};
pub use pragmas::Pragma;
pub use stream::{Mark, Stream, Token, Zone, included_files};
