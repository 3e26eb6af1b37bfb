//! Compiling a text, and running it in the interpreter.

use stripmine_frontend::{Options, parse, render};
use stripmine_ir::loops::interpret::{Argument, run};
use stripmine_ir::loops::verify::verify;
use stripmine_ir::loops::{Kernel, Program, print};
use stripmine_ir::{Source, Value};

/// A kernel of every kind of statement and expression.
pub const TOUR: &str = include_str!("tour.loop");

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

pub fn errors(text: &str) -> String {
    try_compile(text, &Options::default()).err().unwrap_or_else(|| panic!("no error in {text}"))
}

/// The last kernel of the text.
pub fn kernel(text: &str) -> Kernel {
    compile(text).kernels.pop().expect("there is a kernel")
}

/// The results of the last kernel, whose parameters are `i64`s, or its fault. They are the same
/// after the kernel is printed and parsed again.
pub fn outcome(text: &str, args: &[i64]) -> String {
    let args: Vec<_> = args.iter().map(|&arg| Argument::Scalar(arg.into())).collect();
    let describe = |kernel: &Kernel| match run(kernel, &args, &mut []) {
        Ok(results) => results.iter().map(Value::to_string).collect::<Vec<_>>().join(" "),
        Err(fault) => fault.site.kind.name().to_owned(),
    };
    let original = kernel(text);
    let (found, printed) = (describe(&original), print::kernel(&original));
    assert_eq!(describe(&kernel(&printed)), found, "after printing as\n{printed}");
    found
}

/// The statements of the last kernel, printed on one line.
pub fn body(text: &str) -> String {
    let printed = print::kernel(&kernel(text));
    let lines = printed.lines().skip_while(|line| !line.starts_with("kernel")).skip(1);
    let lines: Vec<_> = lines.map(str::trim).collect();
    lines[..lines.len() - 1].join(" ")
}
