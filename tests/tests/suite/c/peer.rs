//! Runs C functions as gcc compiles them.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use stripmine_ir::loops::interpret::Argument;
use stripmine_ir::loops::{Kernel, Param, StmtKind, walk_stmts};
use stripmine_ir::{Scalar, Source, Value};
use stripmine_tests::{Call, Outcome, Reference};

fn output(command: &mut Command, folder: &Path) -> Vec<u8> {
    let output = command.current_dir(folder).output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

pub fn preprocess(source: &Source) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("subject.c"), source.text()).unwrap();
    String::from_utf8(output(Command::new("gcc").args(["-E", "subject.c"]), folder.path())).unwrap()
}

/// What a program prints.
pub fn run_program(text: &str, flags: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("main.c"), text).unwrap();
    output(
        Command::new("gcc").args(["-w", "main.c", "-o", "main"]).args(flags.split(' ')),
        folder.path(),
    );
    String::from_utf8(output(&mut Command::new(folder.path().join("main")), folder.path())).unwrap()
}

/// One program makes all the calls. It reads the memory of each, and writes that and the results.
pub fn run(source: &Source, calls: &[(&Kernel, &Call)]) -> Vec<Outcome> {
    let mut program = "#include \"subject.c\"\n#include <stdio.h>\n#include <string.h>\n\
                       static char memory_[1 << 20];\nint main(void) {\n\
                       FILE *in_ = fopen(\"input\", \"rb\");\n"
        .to_owned();
    calls.iter().for_each(|(kernel, call)| write_call(&mut program, kernel, call).unwrap());
    program.push_str("}\n");

    let folder = tempfile::tempdir().unwrap();
    let input: Vec<u8> = calls.iter().flat_map(|(_, call)| call.memory.iter().copied()).collect();
    for (name, bytes) in
        [("subject.c", source.text().as_bytes()), ("main.c", program.as_bytes()), ("input", &input)]
    {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    let flags = "-w -fwrapv -ffp-contract=off -fno-strict-aliasing main.c -lm -o main";
    output(Command::new("gcc").args(flags.split(' ')), folder.path());
    let written = output(&mut Command::new(folder.path().join("main")), folder.path());

    let mut rest = &written[..];
    let mut take = |bytes: usize| rest.split_off(..bytes).expect("the program wrote it");
    let outcome = |(kernel, call): &(&Kernel, &Call)| {
        let results =
            kernel.results.iter().map(|&ty| Value::read(ty, take(ty.bytes() as usize))).collect();
        Outcome { result: Ok(results), memory: take(call.memory.len()).to_vec() }
    };
    calls.iter().map(outcome).collect()
}

fn write_call(out: &mut String, kernel: &Kernel, call: &Call) -> std::fmt::Result {
    let mut assigned = Vec::new();
    walk_stmts(&kernel.body, &mut |stmt| {
        if let StmtKind::Assign(var, _) = stmt.kind {
            assigned.push(kernel.vars[var].span);
        }
    });
    let (mut arguments, mut results, mut copies) = (Vec::new(), Vec::new(), String::new());
    writeln!(out, "{{ fread(memory_, 1, {}, in_);", call.memory.len())?;
    for (param, argument) in kernel.params.iter().zip(&call.arguments) {
        let (name, span) = match *param {
            Param::Scalar(var) => (&kernel.vars[var].name, kernel.vars[var].span),
            Param::Array(array) => (&kernel.arrays[array].name, kernel.arrays[array].span),
        };
        let is_global = span.start < kernel.span.start;
        match *argument {
            // It follows its pointer.
            Argument::Scalar(value) if name.ends_with("_is_null") => {
                let pointer = arguments.pop();
                arguments.extend(if value.is_true() { Some("0".to_owned()) } else { pointer });
            }
            Argument::Scalar(value) if is_global => {
                writeln!(out, "{name} = {};", literal(value))?;
                results.extend(assigned.contains(&span).then(|| name.clone()));
            }
            Argument::Array(at) if is_global => {
                writeln!(out, "memcpy(&{name}, memory_ + {at}, sizeof {name});")?;
                writeln!(copies, "memcpy(memory_ + {at}, &{name}, sizeof {name});")?;
            }
            Argument::Scalar(value) => arguments.push(literal(value)),
            Argument::Array(at) => arguments.push(format!("(void *)(memory_ + {at})")),
        }
    }
    if kernel.results.len() > results.len() {
        results.insert(0, "result_".to_owned());
        write!(out, "__auto_type result_ = ")?;
    }
    writeln!(out, "{}({});\n{copies}", kernel.name, arguments.join(", "))?;
    results
        .iter()
        .try_for_each(|name| writeln!(out, "fwrite(&{name}, sizeof {name}, 1, stdout);"))?;
    writeln!(out, "fwrite(memory_, 1, {}, stdout); }}", call.memory.len())
}

fn literal(value: Value) -> String {
    let suffix = if value.ty() == Scalar::U64 { "ul" } else { "" };
    format!("{value}{suffix}")
}

/// Bit for bit, but that floats may differ within a tolerance, and one NaN is as good as another.
pub fn compare(reference: &Reference, peer: &Outcome) -> Result<(), String> {
    let ours = reference.outcome.result.as_ref().map_err(ToString::to_string)?;
    let check = |name: String, ours: Value, theirs: Value| {
        let is_close = |tolerance: f64| {
            (ours.as_f64() - theirs.as_f64()).abs() <= tolerance * theirs.as_f64().abs()
        };
        let is_near = ours.ty().is_float() && reference.tolerance.is_some_and(is_close);
        let agrees = ours == theirs || is_near || (ours.is_nan() && theirs.is_nan());
        if agrees { Ok(()) } else { Err(format!("{name} is {ours}, but should be {theirs}")) }
    };
    for (index, (&ours, &theirs)) in ours.iter().zip(peer.result.iter().flatten()).enumerate() {
        check(format!("result {index}"), ours, theirs)?;
    }
    for array in &reference.call.arrays {
        for (index, (at, ty)) in array.scalars().into_iter().enumerate() {
            let [ours, theirs] =
                [&reference.outcome, peer].map(|it| Value::read(ty, &it.memory[at..]));
            check(format!("number {index} of `{}`", array.name), ours, theirs)?;
        }
    }
    Ok(())
}
