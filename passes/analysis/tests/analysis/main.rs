//! The analyses, against enumeration and against the reference interpreter.

mod dependences;
mod facts;
mod guards;
mod nests;
mod out_of_bounds;
mod sets;
mod traced;

use stripmine_ir::Source;
use stripmine_ir::loops::Kernel;

/// The first kernel of `text`.
fn kernel(text: &str) -> Kernel {
    let source = Source::new("test.loop", text);
    match stripmine_frontend::parse(&source, &Default::default()) {
        Ok(mut program) => program.kernels.remove(0),
        Err(errors) => panic!("{}", stripmine_frontend::render(&source, &errors, false)),
    }
}
