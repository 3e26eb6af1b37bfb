//! `stripmine._native`: the part of the Python package that must be quick or must see the compiler.
//!
//! The package derives its own classes from [`kernel::Kernel`] and [`dispatch::Dispatcher`]. The
//! usual call never leaves Rust, and anything unusual goes to a method of the derived class.

mod dispatch;
mod kernel;
mod layout;
mod numpy;
mod origin;
mod program;
mod work;

use std::ffi::OsString;

use pyo3::prelude::*;

/// The `stripmine` command, which takes over the process: it may handle signals, and it may exit.
#[pyfunction]
fn command(words: Vec<OsString>) -> u8 {
    stripmine::command::main(words)
}

// A call reads the headers of arrays without a lock. Only the GIL keeps them from changing.
#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("CompileError", module.py().get_type::<program::CompileError>())?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_class::<program::Program>()?;
    module.add_class::<kernel::Kernel>()?;
    module.add_class::<dispatch::Dispatcher>()
}
