//! The corpus as object files, linked with gcc and run here and on emulated CPUs.

use std::sync::LazyLock;

use stripmine_ir::FaultKind;
use stripmine_ir::loops::Kernel;
use stripmine_ir::target::{Arch, Target};
use stripmine_ir::vector::Convention;
use stripmine_passes::{Options, lower, optimize};
use stripmine_tests::case::{self, Case};
use stripmine_tests::run::linked::{Program, have};
use stripmine_tests::{Machine, Reference, test_each};

/// Each kernel with its calls.
static CORPUS: LazyLock<Vec<(Kernel, Vec<Reference>)>> = LazyLock::new(|| {
    let folder = case::folder().join("corpus");
    let mut corpus = Vec::new();
    for path in case::files().iter().filter(|path| path.starts_with(&folder)) {
        let case = Case::read(path).unwrap();
        assert!(case.errors.is_empty(), "{} has errors", path.display());
        for (kernel, settings) in &case.kernels {
            corpus.push((kernel.clone(), case.subject(kernel, settings).unwrap().references));
        }
    }
    corpus
});

fn object(kernels: &[&Kernel], target: &Target) -> Vec<u8> {
    let options = Options::new(target.clone());
    let module =
        |kernel: &&Kernel| lower(&optimize(kernel, &options).unwrap(), Convention::C).module;
    stripmine_jit::object(&kernels.iter().map(module).collect::<Vec<_>>(), target).unwrap()
}

fn check_corpus(target: &Target, compiler: &[&str], emulator: &[&str]) {
    if !have(&[&compiler[..1], &emulator[..emulator.len().min(1)]].concat()) {
        return;
    }
    let kernels: Vec<_> = CORPUS.iter().map(|(kernel, _)| kernel).collect();
    let program = Program::link(&kernels, &object(&kernels, target), compiler);
    let references = CORPUS.iter().enumerate();
    let references: Vec<_> =
        references.flat_map(|(index, (_, all))| all.iter().map(move |one| (index, one))).collect();
    let calls: Vec<_> =
        references.iter().map(|&(index, reference)| (index, &reference.call)).collect();
    let outcomes = program.run(&calls, emulator);
    test_each(references.into_iter().zip(outcomes), |((index, reference), outcome)| {
        let name = &kernels[index].name;
        reference
            .check(&outcome)
            .map_err(|problem| format!("`{name}` with {}: {problem}", reference.call))
    });
}

/// The compiler for `arch`, with the flags that an emulator needs.
fn gcc_for(arch: Arch) -> [&'static str; 2] {
    [if arch == Arch::X86_64 { "x86_64-linux-gnu-gcc" } else { "aarch64-linux-gnu-gcc" }, "-static"]
}

#[test]
fn on_this_cpu() {
    check_corpus(&stripmine_jit::host(), &["gcc", "-pie"], &[]);
}

#[test]
fn on_aarch64() {
    check_corpus(&Target::aarch64(), &gcc_for(Arch::Aarch64), &["qemu-aarch64"]);
}

/// The first x86-64 CPU has nothing beyond SSE2.
const SSE2_ONLY: [&str; 3] = ["qemu-x86_64", "-cpu", "Opteron_G1"];

#[test]
fn on_a_cpu_with_only_sse2() {
    check_corpus(&Machine::SSE2.target(), &gcc_for(Arch::X86_64), &SSE2_ONLY);
}

#[test]
fn on_a_cpu_with_only_avx2() {
    check_corpus(
        &Machine::AVX2.target(),
        &gcc_for(Arch::X86_64),
        &["qemu-x86_64", "-cpu", "Haswell"],
    );
}

#[test]
fn an_older_cpu_gets_an_error_and_no_signal() {
    let compiler = gcc_for(Arch::X86_64);
    if !have(&[compiler[0], SSE2_ONLY[0]]) {
        return;
    }
    let (kernel, references) = CORPUS.iter().find(|(kernel, _)| kernel.name == "saxpy").unwrap();
    let (kernels, avx2) = ([kernel], Machine::AVX2.target());
    for (target, cpu) in [
        (Machine::SSE4.target(), "Opteron_G1"),
        (avx2.clone(), "Nehalem"),
        (avx2.clone(), "SandyBridge"),
        (avx2.with_vector_bits(512), "Haswell"),
    ] {
        let program = Program::link(&kernels, &object(&kernels, &target), &compiler);
        let outcomes = program.run(&[(0, &references[0].call)], &["qemu-x86_64", "-cpu", cpu]);
        let kind = outcomes[0].result.as_ref().err().map(|fault| fault.site.kind);
        assert_eq!(kind, Some(FaultKind::UnsupportedCpu), "{:?} on {cpu}", target.level);
    }
}
