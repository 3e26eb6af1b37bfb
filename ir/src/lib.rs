//! The two intermediate representations of stripmine, and the vocabulary that they share.
//!
//! The [`loops`] IR is a tree that reads like the source. The [`vector`] IR is SSA that reads like
//! machine code. Both take the meaning of every operation from [`UnOp`], [`BinOp`] and [`CmpOp`].

mod arena;
mod cast;
mod diagnostic;
mod fault;
pub mod loops;
mod ops;
mod record;
mod scalar;
mod source;
pub mod target;
mod value;
pub mod vector;

pub use arena::{Arena, Id};
pub use diagnostic::{Diagnostic, Severity};
pub use fault::{Fault, FaultKind, FaultSite};
pub use ops::{BinOp, CmpOp, UnOp, fma};
pub use record::{Element, Field, Record};
pub use scalar::Scalar;
pub use source::{Language, Position, Source, Span};
pub use value::Value;
