//! Compares the price of each innermost loop of the corpus with llvm-mca's estimate for its machine code.
//!
//!     cargo run -p stripmine-tests --bin prices -- znver4 sapphirerapids neoverse-v2
//!
//! It needs Debian's llvm-19. Only loops of one block count, since llvm-mca follows no branches.

use std::path::Path;
use std::process::Command;

use stripmine_codegen::legalize::cost;
use stripmine_ir::target::{Arch, Target};
use stripmine_ir::vector::{Convention, Module};
use stripmine_jit::Version;
use stripmine_passes::{Options, lower, optimize};
use stripmine_tests::case::{self, Case};

/// Shorter loops are mostly tails, for which the model's floor of one cycle is what counts.
const FEWEST_INSTRUCTIONS: usize = 8;
const ITERATIONS: f32 = 100.0;

struct Comparison {
    kernel: String,
    code: String,
    ours: f32,
    theirs: f32,
}

fn main() {
    let corpus = case::folder().join("corpus");
    let paths = case::files().into_iter().filter(|path| path.starts_with(&corpus));
    let kernels: Vec<_> =
        paths.flat_map(|path| Case::read(&path).expect("a case").kernels).collect();
    let folder = tempfile::tempdir().expect("a folder");
    for cpu in std::env::args().skip(1) {
        let target = Target::named(&cpu).unwrap_or_else(|| panic!("`{cpu}` is no CPU"));
        let options = Options::new(target.clone());
        let modules = kernels.iter().map(|(kernel, _)| {
            lower(&optimize(kernel, &options).expect("a valid kernel"), Convention::C).module
        });
        let compared = modules.flat_map(|module| compare(module, &target, &cpu, folder.path()));
        report(&cpu, compared.collect());
    }
}

/// Nothing, if the back end has made other loops than the IR has.
fn compare(module: Module, target: &Target, cpu: &str, folder: &Path) -> Vec<Comparison> {
    let object = folder.join("kernel.o");
    let version = Version { target, modules: std::slice::from_ref(&module) };
    std::fs::write(&object, stripmine_jit::object(&[version]).expect("an object")).expect("a file");
    let listing = run(Command::new("llvm-objdump-19").args(["-d", "--no-show-raw-insn"]), &object);

    let mut prices = Vec::new();
    for function in module.functions.values() {
        let costs = cost(function, target).into_iter().filter(|cost| {
            function.blocks[cost.header]
                .terminator
                .edges()
                .iter()
                .any(|it| it.target == cost.header)
        });
        prices.extend(costs.map(|cost| cost.cycles));
    }
    let functions = listing.split("\n\n").filter(|text| text.contains(">:\n"));
    let loops: Vec<String> = functions.flat_map(loops_of_one_block).collect();
    if loops.len() != prices.len() {
        return Vec::new();
    }
    let long =
        prices.into_iter().zip(loops).filter(|it| it.1.lines().count() >= FEWEST_INSTRUCTIONS);
    long.map(|(ours, code)| {
        let theirs = simulate(&code, target.arch, cpu, folder);
        Comparison { kernel: module.name.clone(), code, ours, theirs }
    })
    .collect()
}

/// Takes lines such as `4c: jb 0x30 <saxpy+0x30>`. The branch that closes a loop may be the second of two.
fn loops_of_one_block(function: &str) -> Vec<String> {
    let hexadecimal = |text: &str| u64::from_str_radix(text.trim(), 16).ok();
    let lines = function.lines().filter_map(|line| {
        let (address, text) = line.split_once(':')?;
        let text = text.split("//").next()?.split(" # ").next()?.trim();
        let (before, target) = match text.split_once(" <").and_then(|(it, _)| it.rsplit_once("0x"))
        {
            Some((before, address)) => (format!("{before}here"), hexadecimal(address)),
            None => (text.to_owned(), None),
        };
        let is_branch =
            ["j", "b\t", "b.", "cb", "tbz", "tbnz"].iter().any(|it| text.starts_with(it));
        Some((hexadecimal(address)?, before, target.filter(|_| is_branch)))
    });
    let lines: Vec<(u64, String, Option<u64>)> = lines.collect();
    let body_ending_at = |end: usize| {
        let start = lines[..end].iter().position(|line| Some(line.0) == lines[end].2)?;
        let branches: Vec<u64> = lines[start..end].iter().filter_map(|line| line.2).collect();
        let only_leaves = branches.len() <= 1 && branches.iter().all(|&to| to > lines[end].0);
        let is_unconditional = lines[end].1.starts_with("b\t") || lines[end].1.starts_with("jmp");
        let text = lines[start..=end].iter().map(|line| format!("{}\n", line.1));
        (only_leaves && branches.is_empty() != is_unconditional).then(|| text.collect())
    };
    (0..lines.len()).filter_map(body_ending_at).collect()
}

fn simulate(code: &str, arch: Arch, cpu: &str, folder: &Path) -> f32 {
    let source = folder.join("loop.s");
    std::fs::write(&source, format!("here:\n{code}")).expect("a file");
    let mut command = Command::new("llvm-mca-19");
    command.arg(if arch == Arch::X86_64 { "-mtriple=x86_64" } else { "-mtriple=aarch64" });
    command.args([format!("-mcpu={cpu}"), format!("-iterations={ITERATIONS}")]);
    let report = run(command.args(["-all-views=false", "-summary-view"]), &source);
    let total = report.lines().find_map(|line| line.strip_prefix("Total Cycles:"));
    total.and_then(|it| it.trim().parse::<f32>().ok()).expect("llvm-mca gives a total") / ITERATIONS
}

fn run(command: &mut Command, file: &Path) -> String {
    let output = command.arg(file).output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Prints the loops at both ends, with their code if `SHOW` is set, and a summary.
fn report(cpu: &str, mut all: Vec<Comparison>) {
    let ratio = |it: &Comparison| it.ours / it.theirs;
    all.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
    for one in all.iter().take(8).chain(&all[all.len().saturating_sub(8)..]) {
        println!("  {:20} priced at {:6.1}, simulated in {:6.1}", one.kernel, one.ours, one.theirs);
        if std::env::var_os("SHOW").is_some() {
            println!("{}", one.code);
        }
    }
    let near = all.iter().filter(|it| (1.0 / 1.5..=1.5).contains(&ratio(it))).count();
    println!(
        "{cpu}: {} loops, a median of {:.2} times llvm-mca's cycles, and {}% within a factor of 1.5",
        all.len(),
        ratio(&all[all.len() / 2]),
        100 * near / all.len()
    );
}
