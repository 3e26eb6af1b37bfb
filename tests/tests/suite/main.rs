//! The tests that run whole kernels. `docs/testing.md` says what each promises.

mod alignment;
mod c;
mod cases;
mod harness;
mod hosted;
mod interpreter;
mod objects;
mod operations;
mod random;
mod respelling;

use stripmine_ir::loops::Kernel;
use stripmine_tests::case::Case;

/// The first kernel of `text`, which must be valid.
fn kernel(text: &str) -> Kernel {
    let case = Case::parse("test.loop", text).unwrap_or_else(|failure| panic!("{failure}"));
    assert!(
        case.errors.is_empty(),
        "{}",
        stripmine_frontend::render(&case.source, &case.errors, false)
    );
    case.kernels.into_iter().next().expect("a kernel").0
}
