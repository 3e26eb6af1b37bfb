//! Links an object into a C program and runs that, perhaps under an emulator.

use std::path::PathBuf;
use std::process::Command;

use stripmine_ir::loops::interpret::Argument;
use stripmine_ir::loops::{Kernel, Param};
use stripmine_ir::{Fault, FaultKind, FaultSite, Scalar, Span, Value};
use tempfile::TempDir;

use crate::{Call, Outcome};

/// Reads calls from its input and writes what became of them, all as 8-byte words but the memory.
const DRIVER: &str = include_str!("driver.c");

pub struct Program<'a> {
    kernels: &'a [&'a Kernel],
    folder: TempDir,
}

/// Whether all these commands exist. If not it says so, and where `CI` is `true` it panics.
pub fn have(tools: &[&str]) -> bool {
    let exists = |tool: &&str| Command::new(tool).arg("--version").output().is_ok();
    let Some(missing) = tools.iter().find(|tool| !exists(tool)) else { return true };
    assert!(std::env::var("CI").as_deref() != Ok("true"), "`{missing}` is not installed");
    // Not `eprintln!`, whose text the test runner would hold back.
    let message = format!("skipping a test, because `{missing}` is not installed\n");
    let _ = std::io::Write::write_all(&mut std::io::stderr(), message.as_bytes());
    false
}

impl<'a> Program<'a> {
    /// `compiler` is a command and its flags, and `object` defines all of `kernels`.
    pub fn link(kernels: &'a [&'a Kernel], object: &[u8], compiler: &[&str]) -> Program<'a> {
        let program = Program { kernels, folder: tempfile::tempdir().expect("a folder") };
        let calls = kernels.iter().enumerate().map(|(index, kernel)| c_call(index, kernel));
        let source = DRIVER.replace("/* CALLS */", &calls.collect::<String>());
        std::fs::write(program.path("driver.c"), source).expect("writing the driver");
        std::fs::write(program.path("kernels.o"), object).expect("writing the object");
        let mut command = Command::new(compiler[0]);
        command.args(&compiler[1..]).args(["driver.c", "kernels.o", "-lm", "-o", "driver.exe"]);
        let output = command.current_dir(&program.folder).output().expect("running the compiler");
        let complaints = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && complaints.is_empty(), "linking: {complaints}");
        program
    }

    /// Makes each call, of the kernel with that index. `emulator` is a command and its flags, or empty.
    pub fn run(&self, calls: &[(usize, &Call)], emulator: &[&str]) -> Vec<Outcome> {
        let input = calls.iter().flat_map(|&(index, call)| self.encode(index, call));
        std::fs::write(self.path("calls"), input.collect::<Vec<u8>>()).expect("writing the calls");
        let mut words: Vec<PathBuf> = emulator.iter().map(PathBuf::from).collect();
        words.push(self.path("driver.exe"));
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .stdin(std::fs::File::open(self.path("calls")).expect("the calls"));
        let output = command.current_dir(&self.folder).output().expect("running the driver");

        let mut rest = &output.stdout[..];
        let decode = |&(index, call): &(usize, &Call)| {
            let kernel = self.kernels[index];
            let Some(answer) = rest.split_off(..8 * (1 + kernel.results.len()) + call.memory.len())
            else {
                panic!("`{}` with {call} ended {words:?}: {}", kernel.name, output.status);
            };
            decode(kernel, answer)
        };
        calls.iter().map(decode).collect()
    }

    fn encode(&self, index: usize, call: &Call) -> Vec<u8> {
        let counts =
            [index, call.arguments.len(), self.kernels[index].results.len(), call.memory.len()];
        let slots = call.arguments.iter().map(|argument| match *argument {
            Argument::Scalar(value) => value.bits(),
            Argument::Array(start) => start as u64,
        });
        let words = counts.into_iter().map(|count| count as u64).chain(slots);
        words.flat_map(u64::to_le_bytes).chain(call.memory.iter().copied()).collect()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

fn decode(kernel: &Kernel, answer: &[u8]) -> Outcome {
    let (words, memory) = answer.split_at(8 * (1 + kernel.results.len()));
    let status = Value::read(Scalar::I64, words).as_i64();
    let results = kernel.results.iter().zip(words.chunks(8).skip(1));
    let result = match FaultKind::ALL.into_iter().find(|&kind| kind as i64 == status) {
        // C learns only the kind of a fault.
        Some(kind) => {
            let site = FaultSite { kind, span: Span::default(), subject: String::new() };
            Err(Fault { site, values: [0, 0] })
        }
        None if status == 0 => Ok(results.map(|(&ty, word)| Value::read(ty, word)).collect()),
        None => panic!("`{}` returns {status}, which is no fault", kernel.name),
    };
    Outcome { result, memory: memory.to_vec() }
}

/// The case of the driver's `switch` that declares and calls `kernel`.
fn c_call(index: usize, kernel: &Kernel) -> String {
    let sizes = kernel.sizes.iter().map(|&size| Param::Scalar(size));
    let inputs =
        kernel.params.iter().copied().chain(sizes).enumerate().map(|(at, param)| match param {
            Param::Scalar(var) => {
                let ty = kernel.vars[var].ty;
                (format!("{ty}_t"), format!("slots[{at}].{ty}_value"))
            }
            Param::Array(_) => ("void *".to_owned(), format!("memory + slots[{at}].u64_value")),
        });
    let outputs =
        (0..kernel.results.len()).map(|at| ("void *".to_owned(), format!("&results[{at}]")));
    let (types, values): (Vec<_>, Vec<_>) = inputs.chain(outputs).unzip();
    let (name, types, values) = (&kernel.name, types.join(", "), values.join(", "));
    format!("case {index}: {{ int32_t {name}({types}); return {name}({values}); }}\n")
}
