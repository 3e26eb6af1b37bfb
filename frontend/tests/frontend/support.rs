//! Compiling a text, and running it in the interpreter.

use stripmine_frontend::{Options, parse, render};
use stripmine_ir::Source;
use stripmine_ir::loops::verify::verify;
use stripmine_ir::loops::{Kernel, Program};

/// The program, or its errors as a user would see them.
pub fn try_compile(text: &str, options: &Options) -> Result<Program, String> {
    let source = Source::new("test.loop", text);
    let program = parse(&source, options).map_err(|errors| render(&source, &errors, false))?;
    for kernel in &program.kernels {
        verify(kernel).unwrap_or_else(|problem| panic!("{problem}\n{text}"));
    }
    Ok(program)
}

pub fn compile(text: &str) -> Program {
    try_compile(text, &Options::default()).unwrap_or_else(|errors| panic!("{errors}"))
}

/// The last kernel of the text.
pub fn kernel(text: &str) -> Kernel {
    compile(text).kernels.pop().expect("there is a kernel")
}
