//! The corpus as object files, linked with gcc and run here and on emulated CPUs.

use std::sync::LazyLock;

use stripmine_ir::FaultKind;
use stripmine_ir::loops::Kernel;
use stripmine_ir::target::{Arch, Target, X86Level};
use stripmine_ir::vector::{Convention, Module};
use stripmine_jit::Version;
use stripmine_passes::{Options, lower, optimize};
use stripmine_tests::case::{self, Case};
use stripmine_tests::run::linked::{Program, have};
use stripmine_tests::{Reference, test_each};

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

fn object(kernels: &[&Kernel], targets: &[Target]) -> Vec<u8> {
    let modules_for = |target: &Target| -> Vec<Module> {
        let options = Options::new(target.clone());
        let module =
            |kernel: &&Kernel| lower(&optimize(kernel, &options).unwrap(), Convention::C).module;
        kernels.iter().map(module).collect()
    };
    let modules: Vec<_> = targets.iter().map(modules_for).collect();
    let versions =
        targets.iter().zip(&modules).map(|(target, modules)| Version { target, modules });
    stripmine_jit::object(&versions.collect::<Vec<_>>()).unwrap()
}

/// Links one object for all the `targets`, and runs it under each of the `emulators`.
fn check_corpus(targets: &[Target], compiler: &[&str], emulators: &[&[&str]]) {
    let tools = emulators.iter().chain([&compiler]).filter_map(|line| line.first().copied());
    if !have(&tools.collect::<Vec<_>>()) {
        return;
    }
    let kernels: Vec<_> = CORPUS.iter().map(|(kernel, _)| kernel).collect();
    let program = Program::link(&kernels, &object(&kernels, targets), compiler);
    let references = CORPUS.iter().enumerate();
    let references: Vec<_> =
        references.flat_map(|(index, (_, all))| all.iter().map(move |one| (index, one))).collect();
    let calls: Vec<_> =
        references.iter().map(|&(index, reference)| (index, &reference.call)).collect();
    let outcomes = emulators.iter().flat_map(|emulator| program.run(&calls, emulator));
    test_each(
        references.iter().cycle().zip(outcomes.collect::<Vec<_>>()),
        |(&(index, reference), outcome)| {
            let name = &kernels[index].name;
            reference
                .check(&outcome)
                .map_err(|problem| format!("`{name}` with {}: {problem}", reference.call))
        },
    );
}

/// The compiler for `arch`, with the flags that an emulator needs.
fn gcc_for(arch: Arch) -> [&'static str; 2] {
    [if arch == Arch::X86_64 { "x86_64-linux-gnu-gcc" } else { "aarch64-linux-gnu-gcc" }, "-static"]
}

#[test]
fn on_this_cpu() {
    check_corpus(&[stripmine_jit::host()], &["gcc", "-pie"], &[&[]]);
}

#[test]
fn on_aarch64() {
    let named = |name| Target::named(name).unwrap();
    for (target, cpu) in [
        (Target::aarch64(), "cortex-a53"),
        (named("neoverse-n1"), "neoverse-n1"),
        (named("neoverse-v2"), "max"),
    ] {
        check_corpus(&[target], &gcc_for(Arch::Aarch64), &[&["qemu-aarch64", "-cpu", cpu]]);
    }
}

/// The first x86-64 CPU has nothing beyond SSE2.
const SSE2_ONLY: [&str; 3] = ["qemu-x86_64", "-cpu", "Opteron_G1"];

#[test]
fn one_object_for_several_levels_runs_on_a_cpu_of_each() {
    let targets = [X86Level::Sse2, X86Level::Avx2, X86Level::Avx512].map(Target::x86);
    let avx2_only = ["qemu-x86_64", "-cpu", "Haswell"];
    check_corpus(&targets, &gcc_for(Arch::X86_64), &[&SSE2_ONLY, &avx2_only]);
}

/// MinGW's gcc, not we, decides where the arguments go.
#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn on_windows() {
    const WINE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/wine");
    if !have(&["wine"]) {
        return;
    }
    let widest = stripmine_jit::host().with_os(stripmine_ir::target::Os::Windows);
    for target in [widest.with_vector_bits(128), widest] {
        check_corpus(&[target], &["x86_64-w64-mingw32-gcc", "-O2"], &[&[WINE]]);
    }
}

#[test]
fn an_older_cpu_gets_an_error_and_no_signal() {
    let compiler = gcc_for(Arch::X86_64);
    if !have(&[compiler[0], SSE2_ONLY[0]]) {
        return;
    }
    let (kernel, references) = CORPUS.iter().find(|(kernel, _)| kernel.name == "saxpy").unwrap();
    let (kernels, avx2) = ([kernel], Target::x86(X86Level::Avx2));
    for (target, cpu) in [
        (Target::x86(X86Level::Sse4), "Opteron_G1"),
        (avx2.clone(), "Nehalem"),
        (avx2.clone(), "SandyBridge"),
        (avx2.with_vector_bits(512), "Haswell"),
    ] {
        let program =
            Program::link(&kernels, &object(&kernels, std::slice::from_ref(&target)), &compiler);
        let outcomes = program.run(&[(0, &references[0].call)], &["qemu-x86_64", "-cpu", cpu]);
        let kind = outcomes[0].result.as_ref().err().map(|fault| fault.site.kind);
        assert_eq!(kind, Some(FaultKind::UnsupportedCpu), "{:?} on {cpu}", target.level);
    }
}
