//! `stripmine._native`: the part of the Python package that must be quick or must see the compiler.
//!
//! | Module | Its job |
//! |---|---|
//! | [`build`] | The loop IR of a Python function, as the translator makes it, and its fusion |
//! | [`run`] | That IR as machine code, and what the code asks of its host |
//! | [`call`] | From Python's arguments to a frame, and from the frame to Python's results |
//! | [`program`], [`kernel`] | Kernels in the `.loop` language |
//!
//! The package derives its own classes from [`kernel::Kernel`] and [`call::Dispatcher`]. The usual
//! call never leaves Rust, and anything unusual goes to a method of the derived class.

mod build;
mod call;
mod kernel;
mod layout;
mod numpy;
mod program;
mod report;
mod run;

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
    run::start_process(module.py())?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("CompileError", module.py().get_type::<program::CompileError>())?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(run::start_process, module)?)?;
    module.add_function(wrap_pyfunction!(call::ufunc::make_ufunc, module)?)?;
    module.add_function(wrap_pyfunction!(call::ufunc::recipe_of, module)?)?;
    module.add_class::<program::Program>()?;
    module.add_class::<kernel::Kernel>()?;
    module.add_class::<build::Builder>()?;
    module.add_class::<build::Element>()?;
    module.add_class::<build::Expr>()?;
    module.add_class::<build::Statement>()?;
    module.add_class::<call::Example>()?;
    module.add_class::<call::Specialization>()?;
    module.add_class::<call::Dispatcher>()
}
