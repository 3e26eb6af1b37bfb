//! An auto-vectorizing loop optimizer and JIT compiler.
//!
//! [`compile`] turns `.loop` source into a [`Kernel`] in milliseconds, at the full vector width of
//! this CPU. Calling it is safe: types and shapes are checked at the call, subscripts in the kernel,
//! and the result is the one that running it a statement at a time would give.
//!
//! ```
//! let saxpy = stripmine::compile(
//!     "kernel saxpy(a: f32, x: f32[n], y: mut f32[n]) {
//!          for i in 0..n { y[i] += a * x[i]; }
//!      }",
//! )?;
//!
//! let x = vec![1.0f32, 2.0, 3.0];
//! let mut y = vec![4.0f32, 5.0, 6.0];
//! saxpy.run((2.0f32, &x, &mut y))?;
//! assert_eq!(y, [6.0, 9.0, 12.0]);
//! # Ok::<(), stripmine::Error>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | choose the width, fix sizes, or compile a source with several kernels | [`Options`], [`Program`] |
//! | pass matrices, records or overlapping arrays | [`Arg`] |
//! | call many times with the same arrays | [`Prepared`] |
//! | learn what was vectorized, and why not | [`Kernel::explain`], [`Kernel::dependences`] |
//! | handle a failure | [`Error`] |
//!
//! The default feature `cli` builds the command, and a library can do without it. The default feature
//! `gdb` shows kernels to debuggers. The feature `c`, which `cli` includes, writes kernels as C. The feature
//! `ndarray` accepts that crate's arrays and views as arguments.

#[cfg(feature = "c")]
pub mod c;
mod call;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod command;
mod error;
mod kernel;
mod options;
mod plan;
mod program;
pub mod report;

pub use call::{Arg, Arguments, Item, Parameter, Prepared, Primitive, Results, Signature};
pub use error::{ArgumentError, Diagnostics, Error, RuntimeError};
pub use kernel::Kernel;
pub use options::{Options, Simd};
pub use program::Program;
pub use stripmine_ir::loops::Access;
pub use stripmine_ir::{
    Diagnostic, Element, FaultKind, Field, Position, Record, Scalar, Severity, Value,
};

/// The examples of the manual are tests too.
#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct Manual;

/// What the command and the bindings for other languages build on. It may change in any release.
#[doc(hidden)]
pub mod raw {
    pub use crate::call::Binding;
    pub use crate::plan::Plan;
}

/// Compiles a source that has one kernel, with the default [`Options`].
pub fn compile(source: &str) -> Result<Kernel, Error> {
    Options::new().compile(source)
}
