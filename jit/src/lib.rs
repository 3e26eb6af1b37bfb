//! Machine code for stripmine's vector IR.
//!
//! Each function of a legal [`Module`](stripmine_ir::vector::Module) goes to one of two back ends:
//! Cranelift, or [`wide`] for x86-64 vectors of more than 128 bits. Both give bytes,
//! relocations and a prologue, which become callable [`Code`], an [`object`] file or [`assembly`] text.

mod code;
mod cranelift;
mod dispatch;
mod float_mode;
mod host;
pub mod interrupt;
mod library;
mod link;
mod listing;
mod machine;
mod object;
mod threads;
mod unwind;
pub mod wide;

pub use code::Code;
pub use host::host;
pub use listing::{assembly, clif};
pub use machine::generate;
pub use object::{Version, object};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("this CPU cannot run code that needs {0}")]
    UnsupportedCpu(&'static str),
    #[error("two kernels are named `{0}`, and an object has one symbol of each name")]
    DuplicateName(String),
    #[error("the kernel `{0}` would hide a C function that the object calls; rename it")]
    HidesLibrary(String),
    #[error("cannot map memory for the code: {0}")]
    Memory(String),
    #[error("the system does not let this process make memory executable: {0}")]
    NotExecutable(String),
    /// A back end refused a function. That is a bug in stripmine, unless the function is enormous.
    #[error("cannot generate code for `{function}`: {cause}")]
    Backend { function: String, cause: String },
    #[error("cannot link the code: {0}")]
    Link(String),
}

impl From<cranelift_module::ModuleError> for Error {
    fn from(error: cranelift_module::ModuleError) -> Error {
        Error::Link(error.to_string())
    }
}
