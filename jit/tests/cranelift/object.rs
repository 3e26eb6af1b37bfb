//! Object files, linked by the system's C compiler and run, natively and under QEMU.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::process::Command;

use stripmine_ir::FaultKind;
use stripmine_jit::{Error, object};
use tempfile::TempDir;

use super::*;

/// Calls the kernel twice, since the first call takes a path of its own.
const DRIVER: &str = r#"
int printf(const char *, ...);
int first(long *), later(long *), many(long *, long, long, long, long, long, long);
int main(void) {
    for (int round = 0; round < 2; round++) {
        long a[3] = {7}, b[3] = {8}, c[1] = {0};
        int status = many(c, 1, 2, 3, 4, 5, 6) | first(a) | later(b);
        printf("%d %ld %ld %ld %g; ", status, c[0], a[1], b[1], *(double *)&b[2]);
    }
}
"#;
const SUCCESS: &str = "0 123456 1007 1008 72; ";

fn modules() -> [Module; 3] {
    let digits = function(&[Type::I64; 7], |b, params| {
        let number = params[2..].iter().fold(params[1], |number, &digit| {
            let shifted = b.binary_with(BinOp::Mul, number, 10);
            b.binary(BinOp::Add, shifted, digit)
        });
        b.store(slot(params[0], 0), number, None);
    });
    [uses_every_symbol("first"), uses_every_symbol("later"), module("many", [digits])]
}

struct Build(TempDir);

impl Build {
    /// Gives `None`, and says so, unless all of `tools` are installed.
    fn new(target: &Target, tools: &[&str]) -> Option<Build> {
        let is_missing = |tool: &&&str| Command::new(tool).arg("--version").output().is_err();
        if let Some(tool) = tools.iter().find(is_missing) {
            assert!(std::env::var_os("CI").is_none(), "{tool} is not installed");
            eprintln!("skipped: {tool} is not installed");
            return None;
        }
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("k.o"), object(&modules(), target).unwrap()).unwrap();
        std::fs::write(folder.path().join("main.c"), DRIVER).unwrap();
        Some(Build(folder))
    }

    fn run(&self, line: &str) -> String {
        let mut words = line.split(' ');
        let mut command = Command::new(words.next().unwrap());
        let output = command.args(words).current_dir(self.0.path()).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}

#[test]
fn links_as_a_shared_library_that_exports_only_the_kernels() {
    for target in [Target::x86(X86Level::Sse2), host()] {
        let Some(build) = Build::new(&target, &["gcc", "nm", "readelf"]) else { return };
        build.run("gcc -shared -Wl,--fatal-warnings,-z,text,-z,defs k.o -lm -o libk.so");
        assert_eq!(build.run("nm -gj --defined-only k.o"), "first\nlater\nmany\n");
        let headers = build.run("readelf -lW libk.so");
        assert!(headers.lines().any(|line| line.contains("GNU_STACK") && line.contains("RW ")));
        build.run("gcc main.c ./libk.so -o main");
        assert_eq!(build.run("env ./main"), SUCCESS.repeat(2));
    }
}

#[test]
fn returns_an_error_on_a_cpu_that_lacks_its_instructions() {
    let refusal = format!("{} 0 0 0 0; ", FaultKind::UnsupportedCpu as i32);
    let cpus =
        [("qemu64", X86Level::Sse2), ("Nehalem", X86Level::Sse4), ("Haswell", X86Level::Avx2)];
    for level in [X86Level::Sse4, X86Level::Avx2, X86Level::Avx512] {
        let Some(build) = Build::new(&Target::x86(level), &["gcc", "qemu-x86_64"]) else { return };
        build.run("gcc main.c k.o -lm -o main");
        for (cpu, offered) in cpus {
            let expected = if offered >= level { SUCCESS } else { &refusal };
            let output = build.run(&format!("qemu-x86_64 -cpu {cpu} ./main"));
            assert_eq!(output, expected.repeat(2), "{level:?} on {cpu}");
        }
    }
}

#[test]
fn cross_compiles_to_aarch64() {
    let tools = ["aarch64-linux-gnu-gcc", "qemu-aarch64"];
    let Some(build) = Build::new(&Target::aarch64(), &tools) else { return };
    build.run("aarch64-linux-gnu-gcc -shared -Wl,--fatal-warnings,-z,text k.o -o libk.so");
    build.run("aarch64-linux-gnu-gcc -static main.c k.o -o main");
    assert_eq!(build.run("qemu-aarch64 ./main"), SUCCESS.repeat(2));
}

#[test]
fn names_that_cannot_coexist_are_errors() {
    let compile = |names: [&str; 2]| object(&names.map(uses_every_symbol), &host());
    assert!(matches!(compile(["a", "a"]), Err(Error::DuplicateName(_))));
    assert!(matches!(compile(["free", "helper"]), Err(Error::HidesLibrary(_))));
    assert!(compile(["a", "helper"]).is_ok());
}
