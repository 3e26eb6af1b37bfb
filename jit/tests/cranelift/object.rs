//! Object files, linked by the systems' own linkers, and run natively, under QEMU and under Wine.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::process::Command;

use stripmine_ir::FaultKind;
use stripmine_ir::target::Os;
use stripmine_ir::vector::Backend;
use stripmine_jit::{Error, Version, object};
use tempfile::TempDir;

use super::*;

/// Calls the kernel twice, since the first call takes a path of its own.
const DRIVER: &str = r#"
typedef long long i64;
int printf(const char *, ...);
int first(i64 *), later(i64 *), many(i64 *, i64, i64, i64, i64, i64, i64);
int main(void) {
    for (int round = 0; round < 2; round++) {
        i64 a[3] = {7}, b[3] = {8}, c[1] = {0};
        int status = many(c, 1, 2, 3, 4, 5, 6) | first(a) | later(b);
        printf("%d %d %d %d %g; ", status, (int)c[0], (int)a[1], (int)b[1], *(double *)&b[2]);
    }
}
"#;
const SUCCESS: &str = "0 123456 1007 1008 72; ";

/// Takes a backtrace where a kernel calls `calloc`, and counts those that get past the kernel's caller.
const TRACER: &str = r#"
#include <stdio.h>
#include <unwind.h>
int first(long long *), later(long long *), found;
void *sought, *__real_calloc(size_t, size_t);
_Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *unused) {
    found += sought == (void *)_Unwind_GetIP(frame);
    return _URC_NO_REASON;
}
void *__wrap_calloc(size_t count, size_t size) {
    if (sought) _Unwind_Backtrace(visit, 0);
    return __real_calloc(count, size);
}
void caller(int (*kernel)(long long *)) {
    long long frame[3] = {0};
    sought = __builtin_return_address(0);
    kernel(frame);
    sought = 0;
}
int main(void) {
    caller(first), caller(later);
    printf("%d", found);
}
"#;

const WINE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/scripts/wine");

/// `later` goes to the wide back end, if the target has that.
fn modules(target: &Target) -> [Module; 3] {
    let mut later = uses_every_symbol("later");
    if target.is_wide() {
        later.functions.values_mut().for_each(|function| function.backend = Backend::Wide);
    }
    let digits = function(&[Type::I64; 7], |b, params| {
        let number = params[2..].iter().fold(params[1], |number, &digit| {
            let shifted = b.binary_with(BinOp::Mul, number, 10);
            b.binary(BinOp::Add, shifted, digit)
        });
        b.store(slot(params[0], 0), number, None);
    });
    [uses_every_symbol("first"), later, module("many", [digits])]
}

struct Build(TempDir);

impl Build {
    /// Gives `None`, and says so, unless all of `tools` are installed.
    fn new(target: &Target, tools: &[&str]) -> Option<Build> {
        Build::of(&[Version { target, modules: &modules(target) }], tools)
    }

    fn of(versions: &[Version], tools: &[&str]) -> Option<Build> {
        let is_missing = |tool: &&&str| Command::new(tool).arg("--version").output().is_err();
        if let Some(tool) = tools.iter().find(is_missing) {
            assert!(std::env::var_os("CI").is_none(), "{tool} is not installed");
            eprintln!("skipped: {tool} is not installed");
            return None;
        }
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("k.o"), object(versions).unwrap()).unwrap();
        std::fs::write(folder.path().join("main.c"), DRIVER).unwrap();
        std::fs::write(folder.path().join("tracer.c"), TRACER).unwrap();
        Some(Build(folder))
    }

    fn run(&self, line: &str) -> String {
        let mut words = line.split(' ').map(|word| if word == "wine" { WINE } else { word });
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
fn each_cpu_gets_the_highest_level_that_it_has() {
    let targets = [X86Level::Avx512, X86Level::Sse4, X86Level::Avx2].map(Target::x86);
    let modules = targets.each_ref().map(|target| {
        let mut modules = modules(target);
        modules[0].tables[TableId(0)] = (target.level as u64 * 1000).to_le_bytes().into();
        modules
    });
    let versions = [0, 1, 2].map(|k| Version { target: &targets[k], modules: &modules[k] });
    let Some(build) = Build::of(&versions, &["gcc", "qemu-x86_64"]) else { return };
    build.run("gcc main.c k.o -lm -o main");
    let refusal = format!("{} 0 0 0 0; ", FaultKind::UnsupportedCpu as i32);
    for (cpu, expected) in
        [("qemu64", &*refusal), ("Nehalem", SUCCESS), ("Haswell", "0 123456 2007 1008 72; ")]
    {
        assert_eq!(build.run(&format!("qemu-x86_64 -cpu {cpu} ./main")), expected.repeat(2));
    }
}

#[test]
fn links_and_runs_on_windows() {
    for target in [Target::x86(X86Level::Sse2), host()] {
        let tools = ["x86_64-w64-mingw32-gcc", "wine"];
        let Some(build) = Build::new(&target.with_os(Os::Windows), &tools) else { return };
        build.run("x86_64-w64-mingw32-gcc -shared -Wl,--fatal-warnings k.o -o k.dll");
        build.run("x86_64-w64-mingw32-gcc main.c k.dll -o main.exe");
        assert_eq!(build.run("wine main.exe"), SUCCESS.repeat(2));
    }
}

#[test]
fn a_backtrace_leads_through_a_kernel_to_its_callers() {
    for (target, compiler, runner) in [
        (host(), "gcc", "env"),
        (Target::aarch64(), "aarch64-linux-gnu-gcc", "qemu-aarch64"),
        (host().with_os(Os::Windows), "x86_64-w64-mingw32-gcc", "wine"),
    ] {
        let Some(build) = Build::new(&target, &[compiler, runner]) else { continue };
        build.run(&format!("{compiler} -static -Wl,--wrap=calloc tracer.c k.o -lm -o tracer.exe"));
        assert_eq!(build.run(&format!("{runner} ./tracer.exe")), "2", "{compiler}");
    }
}

/// No test here can run Mach-O, so this goes as far as LLVM's linker and its reading of the frames.
#[test]
fn links_for_macos_with_a_frame_for_each_function() {
    for (target, arch) in [(Target::x86(X86Level::Avx2), "x86_64"), (Target::aarch64(), "arm64")] {
        let tools = ["ld64.lld-19", "llvm-objdump-19", "llvm-nm-19"];
        let Some(build) = Build::new(&target.with_os(Os::MacOs), &tools) else { return };
        build.run(&format!(
            "ld64.lld-19 -dylib -arch {arch} -platform_version macos 11.0 11.0 -fatal_warnings \
             -undefined dynamic_lookup k.o -o k.dylib"
        ));
        assert_eq!(build.run("llvm-nm-19 -gjU k.dylib"), "_first\n_later\n_many\n");
        let frames = build.run("llvm-objdump-19 --dwarf=frames k.dylib");
        let symbols = build.run("llvm-nm-19 k.dylib");
        let functions = symbols.lines().filter(|line| line.to_lowercase().contains(" t _"));
        let functions: Vec<&str> = functions.collect();
        let described = |line: &&&str| frames.contains(&format!("pc={}...", &line[8..16]));
        assert!(functions.len() >= 5);
        assert_eq!(functions.iter().find(|line| !described(line)), None, "{frames}");
    }
}

#[test]
fn versions_that_cannot_coexist_are_errors() {
    let [v2, v3] = [X86Level::Sse4, X86Level::Avx2].map(Target::x86);
    let modules = modules(&v2);
    let beside = |target, others| {
        object(&[Version { target: &v2, modules: &modules }, Version { target, modules: others }])
    };
    let windows = v3.with_os(Os::Windows);
    assert!(beside(&v3, &modules).is_ok());
    for (target, modules) in [(&v2, &modules[..]), (&windows, &modules), (&v3, &modules[1..])] {
        assert!(matches!(beside(target, modules), Err(Error::Link(_))));
    }
}

#[test]
fn names_that_cannot_coexist_are_errors() {
    let compile = |names: [&str; 2]| {
        object(&[Version { target: &host(), modules: &names.map(uses_every_symbol) }])
    };
    assert!(matches!(compile(["a", "a"]), Err(Error::DuplicateName(_))));
    assert!(matches!(compile(["free", "helper"]), Err(Error::HidesLibrary(_))));
    assert!(compile(["a", "helper"]).is_ok());
}
