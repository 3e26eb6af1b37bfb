//! `stripmine cc`

#![cfg(target_os = "linux")]

mod differential;

use crate::support::{Folder, Outcome, STRIPMINE, installed, repository};

fn compilers() -> Vec<&'static str> {
    ["gcc", "clang-19"].into_iter().filter(|compiler| installed(compiler)).collect()
}

/// Runs `stripmine cc` with these environment variables set.
fn launch(folder: &Folder, line: &str, variables: &[&str]) -> Outcome {
    let mut command = folder.command(STRIPMINE, &format!("cc {line}"));
    command.env_remove("STRIPMINE_REPORT").env_remove("STRIPMINE_EAGER");
    command.envs(variables.iter().map(|name| (name, "1"))).output().unwrap().into()
}

/// A function whose nest is replaced under any flags that allow it. It starts in line 1.
const PRODUCT: &str = "void product(float *y, const float *w, const float *x, int n) {
    for (int i = 0; i < n; i++) {
        float sum = 0;
        for (int j = 0; j < n; j++) sum += w[i * n + j] * x[j];
        y[i] = sum;
    }
}
";

const MAIN: &str = r#"#include <stdio.h>
void product(float *y, const float *w, const float *x, int n);
float y[99], w[99 * 99];
int main(int argc, char **argv) {
    for (int i = 0; i < 99 * 99; i++) w[i] = 1.0f / (i + argc);
    product(y, w, w + 5, 99);
    printf("%a %a\n", y[0], y[98]);
    return !argv;
}
"#;

fn project() -> Folder {
    let folder = Folder::new("");
    folder.write("k.c", PRODUCT);
    folder.write("main.c", MAIN);
    folder
}

fn has_kernel(folder: &Folder, file: &str) -> bool {
    folder.read(file).windows(12).any(|bytes| bytes == b"stripmine_0_")
}

fn run(folder: &Folder, program: &str, arguments: &str) -> String {
    folder.tool(folder.path(program).to_str().unwrap(), arguments).ok()
}

/// What the report says of `text`.
fn report(compiler: &str, flags: &str, text: &str) -> String {
    let folder = Folder::new("");
    folder.write("k.c", text);
    let outcome = launch(&folder, &format!("{compiler} {flags} -c k.c"), &["STRIPMINE_REPORT"]);
    assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    assert_eq!(
        has_kernel(&folder, "k.o"),
        outcome.stderr.contains(": replaced "),
        "{}",
        outcome.stderr
    );
    outcome.stderr
}

#[test]
fn every_way_to_build_gives_the_same_program() {
    for compiler in compilers() {
        let folder = project();
        folder.write("my file.txt", PRODUCT);
        folder.write("inner", "-o 'my file.o'");
        folder.write("options", "-O2 -x c \"my file.txt\" -c @inner");
        folder.tool(compiler, "-O2 -ffp-contract=off k.c main.c -o plain").ok();
        let link_time = if compiler == "gcc" { "-flto" } else { "-flto -fuse-ld=lld" };
        for steps in [
            "-O2 -c k.c main.c; k.o main.o",
            "-O3 -g3 -march=native k.c main.c -lm",
            "-O2 -std=c99 -pedantic -Wall -Wextra -Werror -pipe -c k.c -ok.o; -static -O2 -ffp-contract=off k.o main.c",
            "-O2 -fPIC -shared k.c -o libk.so; main.c ./libk.so",
            &format!("-O2 {link_time} k.c main.c"),
            "@options; 'my file.o' main.c",
        ] {
            for step in steps.split(';') {
                let outcome = launch(&folder, &format!("{compiler} {step}"), &[]);
                assert_eq!((outcome.status, &*outcome.stderr), (Some(0), ""), "{compiler} {step}");
            }
            assert_eq!(run(&folder, "a.out", ""), run(&folder, "plain", ""), "{compiler} {steps}");
            let holder = if steps.contains("libk") { "libk.so" } else { "a.out" };
            assert!(has_kernel(&folder, holder), "{compiler} {steps}");
        }
        let exported = folder.tool("nm", "--extern-only --defined-only k.o").ok();
        assert_eq!(exported.lines().count(), 1, "{exported}");
    }
}

#[test]
fn messages_status_and_dependencies_are_the_compilers() {
    let uninitialized = "int g(int); int f(int c) { int v; if (c) v = g(1); g(2); return g(v); }";
    for compiler in compilers() {
        for (more, flags) in [
            ("", "-MMD -MP"),
            (
                "#define SAME(x) ((x) == (x))\nint f(int a) { int unused; return SAME(a); }",
                "-Wall -MD",
            ),
            ("#warning soon", "-MD -MF k.d -MT other"),
            (uninitialized, "-Wall -Wp,-MMD,k.d"),
            (uninitialized, "-Wall -Werror -MD"),
            ("int f(void) { int unused; return 0; }", "-Wall -Werror -MD"),
            ("int f(void) { return missing; }", "-MD"),
        ] {
            let build = |launches: bool| {
                let folder = project();
                folder.write("k.h", PRODUCT);
                folder.write("k.c", format!("#include \"k.h\"\n{more}\n"));
                let line = format!("-O2 {flags} -c k.c -o k.o");
                let Outcome { status, stdout, stderr } = match launches {
                    true => launch(&folder, &format!("{compiler} {line}"), &[]),
                    false => folder.tool(compiler, &line),
                };
                assert!(
                    status != Some(0) || has_kernel(&folder, "k.o") == launches,
                    "{compiler} {line}"
                );
                (
                    status,
                    stdout,
                    stderr,
                    folder.files(),
                    std::fs::read_to_string(folder.path("k.d")).ok(),
                )
            };
            assert_eq!(build(true), build(false), "{compiler} {flags}");
        }
    }
}

#[test]
fn a_debugger_finds_the_users_lines_behind_a_kernel() {
    if !installed("gdb") {
        return;
    }
    for compiler in compilers() {
        let folder = project();
        launch(&folder, &format!("{compiler} -O2 -g k.c main.c"), &[]).ok();
        let line =
            "-batch -ex 'break stripmine_0_product_2' -ex run -ex bt -ex 'info line k.c:4' a.out";
        let said = folder.tool("gdb", line).stdout;
        let parts = ["in product (", "at k.c:2", "at main.c:6", "Line 4 of \"k.c\" "];
        assert!(parts.iter().all(|part| said.contains(part)), "{said}");
    }
}

#[test]
fn other_commands_run_unchanged() {
    for compiler in compilers() {
        let folder = project();
        folder.write("none.c", "int f(int a) { return a + 1; }");
        for line in [
            "-O2 -g -c none.c",
            "-c k.c",
            "-O2 -O0 -c k.c",
            "-Os -c k.c",
            "-O2 -E k.c",
            "-O2 -S k.c",
            "-O2 -x c++ -c k.c",
            "-O2 -fsanitize=undefined -c k.c",
            "-O2 -frounding-math -c k.c",
            "-O2 -ftrapv -c k.c",
            "-O2 -m32 -c k.c",
        ] {
            launch(&folder, &format!("{compiler} {line} -o ours"), &[]).ok();
            folder.tool(compiler, &format!("{line} -o theirs")).ok();
            assert!(folder.read("ours") == folder.read("theirs"), "{compiler} {line}");
        }
        assert_eq!(
            launch(&folder, &format!("{compiler} --version"), &[]).ok(),
            folder.tool(compiler, "--version").ok()
        );
    }
    launch(&project(), "no-such-compiler -O2 -c k.c", &[]).fails("cannot run no-such-compiler");
}

#[test]
fn a_source_that_is_named_as_the_output_survives() {
    if installed("gcc") {
        let folder = project();
        assert_eq!(launch(&folder, "gcc -O2 -c k.c -o ./k.c", &[]).status, Some(1));
        assert_eq!(folder.read("k.c"), PRODUCT.as_bytes());
    }
}

#[test]
fn an_unknown_option_keeps_its_value() {
    for compiler in compilers() {
        let folder = project();
        let option = if compiler == "gcc" { "--include-directory" } else { "-resource-dir" };
        launch(&folder, &format!("{compiler} -O2 {option} . -Dproduct=renamed -c k.c"), &[]).ok();
        assert!(folder.tool("nm", "k.o").ok().contains(" T renamed"), "{compiler}");
    }
}

/// Builds `k.c` and `other.c` with and without the launcher, and runs both programs. Gives the report.
fn agrees(compiler: &str, text: &str, other: &str) -> String {
    let folder = Folder::new("");
    folder.write("k.c", text);
    folder.write("other.c", other);
    let line = "-O2 -w -ffp-contract=off k.c other.c -lm";
    let variables = ["STRIPMINE_EAGER", "STRIPMINE_REPORT"];
    let report = launch(&folder, &format!("{compiler} {line}"), &variables).stderr;
    folder.tool(compiler, &format!("{line} -o plain")).ok();
    assert_eq!(run(&folder, "a.out", ""), run(&folder, "plain", ""), "{compiler}: {report}");
    report
}

#[test]
fn a_name_means_what_the_linker_makes_of_it() {
    let text = r#"int printf(const char *, ...);
        int round(float); float fmin(float, float); float inf(void); float sqrtf(float);
        static float ceilf(float x) { return x ?: 7; } float floorf(float) __asm__("inf");
        __attribute__((weak)) const float table[2] = {1, 2};
        float x[99];
        #define SHOW(value) for (int i = 0; i < 99; i++) x[i] = value; printf("%a\n", x[98]);
        int main(int argc, char **argv) {
            SHOW(round(i * 0.3f)) SHOW(fmin(i, argc)) SHOW(inf()) SHOW(ceilf(i * 0.3f))
            SHOW(floorf(i)) SHOW(table[i & 1]) SHOW(__builtin_signbit(-0.5f * i))
            SHOW(sqrtf(i))
        }"#;
    let other =
        "int round(float x) { return x * 2; } float fmin(float a, float b) { return a + b; }
        float inf(void) { return 9; } const float table[2] = {5, 6};";
    for compiler in compilers() {
        assert!(agrees(compiler, text, other).contains("k.c:10: replaced"));
    }
}

#[test]
fn the_loop_runs_where_floats_trap_or_round_another_way() {
    let text = r#"#include <math.h>
        void round_all(float *x, int n) { for (int i = 0; i < n; i++) x[i] = rintf(x[i]); }
        void invert(float *x, int n) { for (int i = 0; i < n; i++) x[i] = x[i] ? 1 / x[i] : 0; }"#;
    let other = r#"#define _GNU_SOURCE
        #include <fenv.h>
        #include <stdio.h>
        void round_all(float *x, int n), invert(float *x, int n);
        float x[99] = {2.75};
        int main(void) {
            fesetround(FE_DOWNWARD), round_all(x, 99), fesetround(FE_TONEAREST);
            feenableexcept(FE_DIVBYZERO), invert(x, 99);
            printf("%a\n", x[0]);
        }"#;
    if installed("gcc") {
        assert_eq!(agrees("gcc", text, other).matches(": replaced ").count(), 2);
    }
}

#[test]
fn only_what_gains_is_replaced() {
    let stream =
        "void f(float *y, float *x, int n) { for (int i = 0; i < n; i++) y[i] += 2 * x[i]; }";
    let tiny = PRODUCT.replace("< n", "< 4");
    let unused = format!("static {PRODUCT}");
    for compiler in compilers() {
        assert!(
            report(compiler, "-O3", stream)
                .contains("k.c:1: left a loop in `f`: the compiler vectorizes it")
        );
        assert!(
            report(compiler, "-O3", &tiny)
                .contains("k.c:2: left a loop in `product`: it is too short")
        );
        assert!(
            report(compiler, "-O3", PRODUCT).starts_with("k.c:2: replaced a loop in `product`: ")
        );
        assert_eq!(report(compiler, "-O3", &unused), "");
    }
}

#[test]
fn the_choice_allows_for_what_the_compiler_does_well() {
    let nest = |ty: &str, body: &str| {
        format!(
            "double sqrt(double); int abs(int);
            void f({ty} (*a)[999], const unsigned char *b, double *c, int *d, int n) {{
                for (int i = 1; i < n; i++) {{ {body} }} }}"
        )
    };
    let sweep = "for (int j = 1; j < n; j++) a[i][j] = (a[i][j - 1] + a[i - 1][j]) * 3;";
    let forces = "double s = 0;
        for (int j = 0; j < n; j++) { double x = a[0][j] - a[0][i]; s += x / sqrt(x * x + 1); }
        c[i] = s;";
    let matching = "int s = 0; for (int j = 0; j < 16; j++) s += abs(b[j] - b[i + j]); d[i] = s;";
    let arms = "if (d[i] == 0) a[0][i] -= 2; else if (d[i] == 1) a[1][i] += 2;
        else if (d[i] == 2) a[2][i] *= 3; else a[3][i] -= 3;";
    for (text, verdict) in [
        (nest("double", sweep), "k.c:3: replaced a loop in `f`: several rows at once"),
        (nest("double", forces), "k.c:3: replaced a loop in `f`: 4 lanes, in another order"),
        (nest("double", matching), "k.c:3: left"),
        (nest("float", arms), "k.c:3: left a loop in `f`: a kernel would be only about 0."),
    ] {
        if installed("gcc") {
            let report = report("gcc", "-O3", &text);
            assert!(report.starts_with(verdict), "{text}\n{report}");
        }
    }
}

#[test]
fn evenly_spaced_rows_are_a_matrix() {
    let text = "void product(double **c, double **a, double **b, int n) {
        for (int i = 0; i < n; i++)
            for (int j = 0; j < n; j++)
                for (int k = 0; k < n; k++) c[i][j] += a[i][k] * b[k][j];
    }";
    // Only the kernel calls `malloc`.
    let other = r#"#include <stdio.h>
        void product(double **c, double **a, double **b, int n), *__real_malloc(unsigned long);
        double x[99][101], y[99][103], *a[99], *c[99];
        int calls;
        void *__wrap_malloc(unsigned long size) { calls++; return __real_malloc(size); }
        int main(int argc, char **argv) {
            for (int i = 0; i < 99; i++) a[i] = x[i], c[i] = y[i], x[i][i] = 2, x[i][7] = i;
            if (argc > 1) a[50] = x[7];
            product(c, a, a, 99);
            printf("%d %g %g", calls > 0, y[50][7], y[98][98]);
        }"#;
    for compiler in compilers() {
        let folder = Folder::new("");
        folder.write("k.c", text);
        folder.write("other.c", other);
        launch(&folder, &format!("{compiler} -O2 k.c other.c -Wl,--wrap=malloc"), &[]).ok();
        assert_eq!(run(&folder, "a.out", ""), "1 450 4");
        assert_eq!(run(&folder, "a.out", "uneven"), "0 49 4");
    }
}

#[test]
fn the_loop_runs_if_there_is_no_scratch_memory() {
    let text = "void update(float *c, const float *a, const float *b, int n) {
        for (int t = 0; t < 2; t++) {
            c[t] += 1;
            for (int i = 0; i < n; i++)
                for (int j = 0; j < n; j++)
                    for (int k = 0; k < n; k++) c[i * n + j] += a[i * n + k] * b[k * n + j];
        }
    }";
    let other = r#"#include <stdio.h>
        void update(float *c, const float *a, const float *b, int n);
        float a[99 * 99], c[99 * 99];
        int requests;
        void *__wrap_malloc(unsigned long size) { requests++; return 0; }
        int main(void) {
            for (int i = 0; i < 99 * 99; i++) a[i] = i % 7;
            update(c, a, a, 99);
            printf("%g %g %d\n", c[0], c[9800], requests > 0);
        }"#;
    if installed("gcc") {
        let folder = Folder::new("");
        folder.write("k.c", text);
        folder.write("other.c", other);
        launch(&folder, "gcc -O2 k.c other.c -Wl,--wrap=malloc", &[]).ok();
        folder.tool("gcc", "-O2 k.c other.c -o plain").ok();
        assert_eq!(run(&folder, "a.out", ""), run(&folder, "plain", "").replace(" 0\n", " 1\n"));
    }
}

#[test]
fn flags_and_pragmas_decide_what_may_be_reordered() {
    let sum = |pragma: &str| {
        format!(
            "float f(float *x, int n) {{ float s = 0;\n{pragma}\nfor (int i = 0; i < n; i++) s += x[i]; return s; }}"
        )
    };
    let exp = "float expf(float); void f(float *x, int n) { for (int i = 0; i < n; i++) x[i] = expf(x[i]); }";
    let threads = PRODUCT.replacen("    for", "#pragma omp parallel for\n    for", 1);
    let inside = format!(
        "void f(float *y, float *w, int n) {{\n#pragma omp parallel for COLLAPSE\nfor (int t = 0; t < n; t++) for (int i = 0; i < n; i++) {}",
        "{ float s = 0; for (int j = 0; j < n; j++) s += w[i * n + j]; y[t * n + i] = s; } }"
    );
    let weak = format!(
        "__attribute__((weak)) float g(float x) {{ return x; }}\n{}",
        PRODUCT.replace("x[j]", "g(x[j])")
    );
    let public = weak.replace("__attribute__((weak))", "");
    let simd = sum("#pragma omp simd reduction(+: s)");
    for (flags, text, is_replaced) in [
        ("-O2", &*sum(""), false),
        ("-O2 -ffast-math", &sum(""), true),
        ("-Ofast -fno-associative-math", &sum(""), false),
        ("-Ofast -fno-finite-math-only", exp, true),
        ("-O2", &simd, false),
        ("-O2 -fopenmp-simd", &simd, true),
        ("-O2", exp, false),
        ("-O2 -ffast-math", exp, true),
        ("-O2", &threads, true),
        ("-O2 -fopenmp", &threads, false),
        ("-O2 -fopenmp -DCOLLAPSE=", &inside, true),
        ("-O2 -fopenmp -DCOLLAPSE=collapse(2)", &inside, false),
        ("-O2", &weak, false),
        ("-O2", &public, true),
        ("-O2 -fPIC", &public, false),
        ("-O2 -w", &format!("#pragma STDC FENV_ACCESS ON\n{PRODUCT}"), false),
    ] {
        if installed("gcc") {
            let report = report("gcc", flags, text);
            assert_eq!(report.contains(": replaced "), is_replaced, "{flags}\n{text}\n{report}");
        }
    }
}

#[test]
fn char_and_overflow_mean_what_the_flags_say() {
    let text = r#"#include <stdio.h>
        char text[999];
        int main(int argc, char **argv) {
            int sum = 0, far = 65536 * argc;
            for (int i = 0; i < 999; i++) text[i] = i * argc;
            for (int i = 0; i < 999; i++) sum += text[i + (WRAPS ? far * far : 0)] / 3;
            return printf("%d\n", sum) < 0;
        }"#;
    for compiler in compilers() {
        let folder = Folder::new("");
        folder.write("k.c", text);
        for flags in ["-DWRAPS=0 -fsigned-char", "-DWRAPS=0 -funsigned-char", "-DWRAPS=1 -fwrapv"] {
            launch(
                &folder,
                &format!("{compiler} -O2 {flags} k.c"),
                &["STRIPMINE_EAGER", "STRIPMINE_REPORT"],
            )
            .notes("k.c:6: replaced");
            folder.tool(compiler, &format!("-O2 {flags} k.c -o plain")).ok();
            assert_eq!(run(&folder, "a.out", ""), run(&folder, "plain", ""), "{flags}");
        }
    }
}

/// One thread finds what it looks for while the other is in its kernel, and finds nothing.
#[test]
fn a_variable_that_a_nest_leaves_alone_may_belong_to_another_thread() {
    let text = r#"#include <omp.h>
        #include <unistd.h>
        int data[1000], turns = 300000;
        int main(void) {
            int found = 0;
            #pragma omp parallel num_threads(2)
            if (omp_get_thread_num()) usleep(2000), found = 7;
            else
                for (int t = 0; t < turns; t++)
                    for (int i = 0; i < 1000; i++)
                        if (data[i] > t) found = i;
            return found;
        }"#;
    if installed("gcc") {
        let folder = Folder::new("");
        folder.write("k.c", text);
        launch(&folder, "gcc -O2 -fopenmp k.c", &["STRIPMINE_EAGER", "STRIPMINE_REPORT"])
            .notes("k.c:9: replaced");
        assert_eq!(folder.tool(folder.path("a.out").to_str().unwrap(), "").status, Some(7));
    }
}

#[test]
fn a_cross_compiler_gets_kernels_for_its_own_target() {
    const GCC: &str = "aarch64-linux-gnu-gcc";
    if ![GCC, "clang-19", "qemu-aarch64"].into_iter().all(installed) {
        return;
    }
    let folder = project();
    let tables = "const float a[64] = {[34] = 3}, b[64] = {[49] = 5};
        for (int i = 0; i < n; i++) y[i] += a[i & 63] * b[i / 2 & 63]; }";
    folder.write("k.c", PRODUCT.replace("\n}", tables));
    folder.tool(GCC, "-O2 -static -ffp-contract=off k.c main.c -o plain").ok();
    for compiler in [GCC, "clang-19 --target=aarch64-linux-gnu"] {
        launch(&folder, &format!("{compiler} -O2 -static k.c main.c"), &["STRIPMINE_EAGER"]).ok();
        assert!(has_kernel(&folder, "a.out"));
        assert_eq!(
            folder.tool("qemu-aarch64", "a.out").ok(),
            folder.tool("qemu-aarch64", "plain").ok()
        );
    }
}

#[test]
fn the_example_builds_with_make_and_with_cmake() {
    if !["gcc", "make", "cmake"].into_iter().all(installed) {
        return;
    }
    let folder = Folder::new("");
    for name in ["network.c", "Makefile", "CMakeLists.txt"] {
        folder.write(name, std::fs::read(repository("examples/cc").join(name)).unwrap());
    }
    folder.tool("gcc", "-O2 -ffp-contract=off network.c -o plain").ok();
    folder.tool("make", &format!("-j2 'CC={STRIPMINE} cc gcc'")).ok();
    let launcher = format!("'-DCMAKE_C_COMPILER_LAUNCHER={STRIPMINE};cc'");
    folder.tool("cmake", &format!("-B build -DCMAKE_BUILD_TYPE=Release {launcher}")).ok();
    folder.tool("cmake", "--build build").ok();
    for program in ["network", "build/network"] {
        assert!(has_kernel(&folder, program));
        assert_eq!(run(&folder, program, "45 2"), run(&folder, "plain", "45 2"));
    }
}
