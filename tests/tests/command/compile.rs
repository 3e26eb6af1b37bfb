//! `compile`, `deps` and `explain`, and the examples that the help and the repository offer.

use std::fs;

use crate::support::{Folder, SAXPY, repository};

#[test]
fn each_kernel_gets_one_line() {
    let folder = Folder::new(&format!("{SAXPY} kernel nothing() {{}}"));
    let text = folder.stripmine("compile k.loop --simd 128").ok();
    let lines: Vec<_> =
        text.lines().map(|line| line.split(", compiled in ").next().unwrap()).collect();
    assert_eq!(
        lines,
        ["saxpy: 1 of 1 loop vectorized at 128 bits", "nothing: 0 of 0 loops vectorized"]
    );
    for scalar in ["-O0", "--simd off", "--disable vectorize", "--passes ''"] {
        assert!(
            folder.stripmine(&format!("compile k.loop {scalar}")).ok().starts_with("saxpy: 0 of 1")
        );
    }
}

#[test]
fn the_restructured_program_runs_like_its_source() {
    let folder = Folder::new(SAXPY);
    folder.stripmine("compile k.loop --emit loop -o new.loop").prints("");
    let arguments = "a=2 n=100 x=iota y=@x";
    assert_eq!(
        folder.stripmine(&format!("run new.loop {arguments}")).ok(),
        folder.run(arguments).ok()
    );
}

#[test]
fn any_width_and_target_compiles_anywhere() {
    let folder = Folder::new(SAXPY);
    for (options, expected) in [
        ("--emit ir --simd 128", "f32x4"),
        ("--emit clif --simd 128", "fmul"),
        ("--emit asm --target x86_64-unknown-linux-gnu", "mulps"),
        ("--emit asm --target x86_64-unknown-linux-gnu --simd 512", "zmm"),
        ("--emit asm --target x86-64-v3", "ymm"),
        ("--target aarch64-unknown-linux-gnu --simd 512", "at 128 bits"),
    ] {
        let text = folder.stripmine(&format!("compile k.loop {options}")).ok();
        assert!(text.contains(expected), "{options}:\n{text}");
    }
    for (target, machine) in [("x86_64-linux-gnu", 62), ("aarch64-unknown-linux-gnu", 183)] {
        folder.stripmine(&format!("compile k.loop --emit obj -o k.o --target {target}")).ok();
        let object = folder.read("k.o");
        assert_eq!((&object[..4], object[18]), (&b"\x7fELF"[..], machine));
    }
}

#[test]
fn running_needs_the_width() {
    let outcome = Folder::new(SAXPY).run("a=2 x=1 y=1 --simd 512");
    match stripmine_jit::host().vector_bits {
        512 => outcome.prints("y: f32[1] = [3.0]"),
        _ => outcome.fails("this CPU has no 512-bit vectors"),
    }
}

#[test]
fn reports_come_in_every_format() {
    let folder =
        Folder::new("kernel echo(a: mut f32[n]) {\n for i in 16..n { a[i] += a[i - 16]; }\n}");
    let kernel = &folder.stripmine("explain k.loop --format json --simd 128").json()["kernels"][0];
    assert!(kernel["compile_ms"].as_f64().unwrap() > 0.0);
    assert_eq!((&kernel["name"], &kernel["loops"][0]["line"]), (&"echo".into(), &2.into()));
    let graph = folder.stripmine("deps k.loop --format json").json();
    assert_eq!(graph["kernels"][0]["dependences"][0]["distance"][0], 16);
    for (line, expected) in [
        ("deps k.loop", "RAW"),
        ("deps k.loop --format dot", "digraph"),
        ("deps k.loop --format svg", "<svg"),
        ("explain k.loop", "for i in 16..n"),
        ("explain k.loop --format html", "</html>"),
    ] {
        assert!(folder.stripmine(line).ok().contains(expected), "{line}");
    }
}

#[test]
fn every_command_warns_once() {
    let folder =
        Folder::new("// args: n=0\nkernel k(x: mut i32[n]) { for j in 0..n { x[j] = x[j - 1]; } }");
    for command in [
        "run",
        "run --interpret",
        "compile",
        "compile --emit c",
        "compile --emit header",
        "compile --emit obj",
        "deps",
        "explain",
        "layout",
        "bench --time 0",
    ] {
        let outcome = folder.stripmine(&format!("{command} k.loop")).notes("out of bounds");
        assert_eq!(outcome.stderr.matches("warning:").count(), 1, "{command}: {outcome:?}");
    }
}

#[test]
fn a_wrong_source_leaves_no_file() {
    let folder = Folder::new("kernel k() -> f32 {\n    return oops;\n}");
    folder.stripmine("compile k.loop --emit obj -o k.o").fails("k.loop:2:12");
    folder.stripmine("compile absent.loop").fails("cannot read absent.loop");
    assert_eq!(folder.files(), ["k.loop"]);
}

/// The `.loop` files that lie directly in `examples/`.
fn examples() -> Vec<std::path::PathBuf> {
    let entries = fs::read_dir(repository("examples")).unwrap().map(|entry| entry.unwrap().path());
    entries.filter(|path| path.extension().is_some_and(|extension| extension == "loop")).collect()
}

#[test]
fn the_examples_run_on_their_own() {
    let folder = Folder::new("");
    assert!(examples().len() >= 6);
    for example in examples() {
        let kernels = folder.stripmine(&format!("compile '{}'", example.display())).ok();
        for (name, _) in kernels.lines().filter_map(|line| line.split_once(':')) {
            folder
                .stripmine(&format!("run '{}' --kernel {name} --verify", example.display()))
                .notes("verified");
        }
    }
}
