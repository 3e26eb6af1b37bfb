//! `compile --target`

use crate::support::{Folder, Outcome, SAXPY, STRIPMINE, installed};

#[test]
fn the_format_of_an_object_follows_the_triple() {
    let folder = Folder::new(SAXPY);
    for (triple, start) in [
        ("x86_64-unknown-linux-gnu", &b"\x7fELF"[..]),
        ("aarch64-linux-gnu", b"\x7fELF"),
        ("x86_64-pc-windows-msvc,x86-64-v3", b"\x64\x86"),
        ("x86_64-w64-mingw32", b"\x64\x86"),
        ("x86-64-v2,x86-64-v4,x86_64-apple-darwin", b"\xcf\xfa\xed\xfe\x07\x00\x00\x01"),
        ("arm64-apple-macos11", b"\xcf\xfa\xed\xfe\x0c\x00\x00\x01"),
    ] {
        folder.stripmine(&format!("compile k.loop --target {triple} -o k.o")).ok();
        assert!(folder.read("k.o").starts_with(start), "{triple}");
    }
}

#[test]
fn every_level_can_be_named_and_has_its_full_width_on_every_system() {
    let source = "kernel k(x: mut u32[n]) { for i in 0..n { x[i] = popcount(x[i]); } }";
    let folder = Folder::new(source);
    for system in ["x86_64-linux-gnu", "x86_64-pc-windows-msvc", "x86_64-apple-darwin"] {
        for (level, expected) in [
            ("x86-64-v2", "pshufb  xmm"),
            ("x86-64-v3", "vpshufb ymm"),
            ("x86-64-v4", "vpshufb zmm"),
            ("x86-64-v4-vbmi2", "vpopcntd zmm"),
        ] {
            let line = format!("compile k.loop --emit asm --target {system},{level}");
            assert!(folder.stripmine(&line).ok().contains(expected), "{line}");
        }
    }
}

#[test]
fn aarch64_gets_the_instructions_that_neon_has() {
    let sum = |types: &str, term: &str| {
        format!(
            "kernel k({types}) -> i32 {{ let mut s: i32 = 0; for i in 0..n {{ s += {term}; }} s }}"
        )
    };
    let map =
        |types: &str, body: &str| format!("kernel k({types}) {{ for i in 0..n {{ {body}; }} }}");
    let product = "x[i] as i32 * y[i] as i32";
    for (cpu, source, expected, unwanted) in [
        ("apple-m1", sum("x: i8[n], y: i8[n]", product), "sdot", "eor v"),
        ("apple-m1", sum("x: u8[n], y: i8[n]", product), "sdot", "usdot"),
        ("neoverse-v2", sum("x: u8[n], y: i8[n]", product), "usdot", "eor v"),
        ("aarch64-linux-gnu", sum("x: u8[n], y: i8[n]", product), "smull2", "dot"),
        ("neoverse-v2", map("x: mut u32[n]", "x[i] = popcount(x[i])"), "uaddlp", "ushr"),
        (
            "neoverse-v2",
            map("x: u8[n], y: out u16[n]", "y[i] = 77 * x[i] as u16"),
            "umull2",
            "uxtl",
        ),
        ("neoverse-v2", map("x: f32[n], y: out i16[n]", "y[i] = x[i] as i16"), "sqxtn2", "fcmgt"),
        ("neoverse-v2", map("x: u8[n], y: out u8[n]", "y[i] = x[n - 1 - i]"), "tbl", ", v31.16b }"),
    ] {
        let text = Folder::new(&source)
            .stripmine(&format!("compile k.loop --emit asm --target {cpu}"))
            .ok();
        assert!(text.contains(expected) && !text.contains(unwanted), "{source} for {cpu}:\n{text}");
    }
}

#[test]
fn four_vector_pipes_get_more_accumulators_than_two() {
    let source = "@fast kernel k(x: f32[n], y: f32[n]) -> f32 {
        let mut sum = 0.0; for i in 0..n { sum += x[i] * y[i]; } sum
    }";
    let accumulators = |cpu: &str| {
        let text =
            Folder::new(source).stripmine(&format!("compile k.loop --emit ir --target {cpu}")).ok();
        let header = text.lines().find(|line| line.contains("loop depth")).unwrap();
        header.matches("f32x4").count()
    };
    assert_eq!(["neoverse-n1", "neoverse-v2", "apple-m1"].map(accumulators), [4, 8, 8]);
}

#[test]
fn only_cores_with_fast_gathers_get_the_instruction() {
    let source =
        "kernel k(t: f32[m], at: i32[n], y: out f32[n]) { for i in 0..n { y[i] = t[at[i]]; } }";
    let gathers = |cpu: &str| {
        let line = format!("compile k.loop --emit ir --passes vectorize --target {cpu}");
        let text = Folder::new(source).stripmine(&line).ok();
        let gathers = text.lines().filter(|line| line.contains("= gather"));
        gathers.filter(|line| !line.contains(" if ")).count() > 0
    };
    let cpus = ["x86-64-v4", "icelake-server", "znver4", "znver5", "sapphirerapids"];
    assert_eq!(cpus.map(gathers), [false, false, false, false, true]);
}

#[test]
fn with_mask_registers_a_product_narrower_than_a_vector_is_tiled() {
    let source = "kernel k(a: f32[m, l], b: f32[l, n], c: mut f32[m, n]) {
        for i in 0..m { for j in 0..n { for p in 0..l { c[i, j] += a[i, p] * b[p, j]; } } }
    }";
    for (cpu, least) in [("x86-64-v3", "if n >= 8 && m >="), ("x86-64-v4", "if n >= 3 && m >=")] {
        let line = format!("compile k.loop --emit loop --target {cpu}");
        let text = Folder::new(source).stripmine(&line).ok();
        assert!(text.contains(least), "{text}");
    }
}

#[test]
fn targets_that_make_no_object_are_refused() {
    let folder = Folder::new(SAXPY);
    for (options, expected) in [
        ("riscv64gc-unknown-linux-gnu", "is no triple and no CPU"),
        ("x86_64-unknown-linux-gnux32", "is no triple and no CPU"),
        ("x86-64-v3,", "is no triple and no CPU"),
        ("aarch64-pc-windows-msvc", "Windows on Arm"),
        ("x86_64-linux-gnu,x86_64-apple-darwin", "give one triple"),
        ("aarch64-linux-gnu,x86-64-v3", "one architecture"),
        ("x86-64-v3,x86-64-v3", "one CPU of each level"),
        ("x86-64-v2,x86-64-v3 --emit asm", "only an object file"),
        ("x86-64-v2,x86-64-v3 --simd 256", "its own width"),
    ] {
        folder
            .stripmine(&format!("compile k.loop -o k.o --target {options}"))
            .refuses_usage(expected);
    }
    assert_eq!(folder.files(), ["k.loop"]);
}

const C_TYPES: &str = "#include <limits.h>
    #include <stdint.h>
    void k(long a, unsigned long b, long long c, int64_t d, char e, int *sizes) {
        sizes[0] = 1000 * sizeof 1L + 100 * sizeof 1LL + 10 * ('\\xff' < 0) + (CHAR_MIN < 0);
    }";

fn compile_c(compiler: &str, line: &str) -> Outcome {
    let folder = Folder::new("");
    folder.write("k.c", C_TYPES);
    let mut command = folder.command(STRIPMINE, &format!("compile k.c {line}"));
    command.env("CC", compiler).output().unwrap().into()
}

#[test]
fn c_has_the_types_of_the_target() {
    for (compiler, triple, parameters, sizes) in [
        ("gcc", "x86_64-linux-gnu", "a: i64, b: u64, c: i64, d: i64, e: i8", 8811),
        ("gcc", "aarch64-linux-gnu", "a: i64, b: u64, c: i64, d: i64, e: u8", 8800),
        ("gcc", "aarch64-apple-darwin", "a: i64, b: u64, c: i64, d: i64, e: i8", 8811),
        (
            "x86_64-w64-mingw32-gcc",
            "x86_64-pc-windows-gnu",
            "a: i32, b: u32, c: i64, d: i64, e: i8",
            4811,
        ),
    ] {
        if installed(compiler) && cfg!(target_os = "linux") {
            let kernel = compile_c(compiler, &format!("--emit loop --target {triple}")).ok();
            assert!(
                kernel.contains(parameters) && kernel.contains(&format!("= {sizes};")),
                "{kernel}"
            );
        }
    }
}

#[test]
fn a_preprocessor_with_another_long_is_refused() {
    if installed("gcc") && cfg!(target_os = "linux") {
        compile_c("gcc", "--target x86_64-pc-windows-msvc")
            .fails("`long` has 32 bits on the target, but not for `gcc`");
    }
}
