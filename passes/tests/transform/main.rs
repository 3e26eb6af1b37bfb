//! Tests of the loop passes that look at the loop IR itself. The files in `tests/cases/transform`
//! at the root of the workspace run what the passes make.

mod bounds;
mod docs;
mod pipeline;
mod random;

use stripmine_ir::Source;
use stripmine_ir::loops::Kernel;
use stripmine_ir::target::{Target, X86Level};
use stripmine_passes::Options;

fn parse(text: &str) -> Kernel {
    let source = Source::new("test.loop", text);
    match stripmine_frontend::parse(&source, &Default::default()) {
        Ok(mut program) => program.kernels.remove(0),
        Err(errors) => panic!("{}", stripmine_frontend::render(&source, &errors, false)),
    }
}

fn default_options() -> Options {
    Options::new(Target::x86(X86Level::Avx2))
}

/// As `--passes`.
fn only(passes: &str) -> Options {
    Options {
        passes: Some(passes.split_terminator(',').map(String::from).collect()),
        ..default_options()
    }
}
