//! Legal vector IR, compiled by the wide back end and compared with the vector IR interpreter.
//!
//! All code runs in an emulator, so that AVX-512 is tested on every machine, and on the CPU too if
//! it can.
#![expect(unsafe_code)]

mod control;
mod operations;
mod program;
mod quality;
mod recipes;
mod shuffles;

use stripmine_ir::Scalar;
use stripmine_ir::target::{Os, Target, X86Level};

const LEVELS: [X86Level; 3] = [X86Level::Avx2, X86Level::Avx512, X86Level::Avx512Bytes];

fn targets() -> [Target; 3] {
    LEVELS.map(|level| Target::x86(level).with_os(Os::HOST))
}

fn numbers() -> impl Iterator<Item = Scalar> {
    Scalar::ALL.into_iter().filter(|&scalar| scalar != Scalar::Bool)
}
