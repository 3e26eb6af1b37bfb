//! Headers, objects and plain C, through whichever C compilers are installed.

use std::collections::BTreeSet;
use std::fs;

use crate::support::{Folder, SAXPY, STRIPMINE, installed, repository};

const CORNERS: &str = include_str!("corners.loop");
const STRICT: &str = "-Wall -Wextra -pedantic -Werror";

#[test]
fn the_example_builds_with_make() {
    if !(installed("make") && installed("cc") && cfg!(target_os = "linux")) {
        return;
    }
    let folder = Folder::new("");
    for name in ["Makefile", "kernels.loop", "main.c"] {
        fs::copy(repository("examples/c").join(name), folder.path(name)).unwrap();
    }
    let expected = "900 valid readings add up to 4200\nwith an unknown sensor: out of bounds";
    folder
        .tool(
            "make",
            &format!("--silent --no-print-directory run 'STRIPMINE={STRIPMINE}' 'CFLAGS={STRICT}'"),
        )
        .prints(expected);
}

#[test]
fn a_header_is_clean_c_and_cpp_whatever_the_names() {
    let folder = Folder::new("");
    folder.write(
        "*odd name?.loop",
        format!("{CORNERS} kernel exp10(linux: bool, return0: u8) -> bool {{ return !linux; }}"),
    );
    folder.stripmine("compile '*odd name?.loop' --emit header -o all.h").ok();
    folder.stripmine("compile '*odd name?.loop' --emit header --kernel switch -o one.h").ok();
    folder.stripmine("compile '*odd name?.loop' --emit obj --kernel exp10 -o k.o").ok();
    folder.write(
        "main.c",
        "#include <math.h>\n#include \"one.h\"\n#include \"all.h\"\n#include \"all.h\"\n\
         int main(void) { bool yes = false; return exp10_(false, 0, &yes) != STRIPMINE_OK || !yes; }\n",
    );
    for (compiler, language) in [("cc", "-x c -std=c11"), ("c++", "-x c++ -std=c++11")] {
        if installed(compiler) && cfg!(target_os = "linux") {
            folder.tool(compiler, &format!("{STRICT} {language} main.c -x none k.o -o main")).ok();
            folder.tool(folder.path("main").to_str().unwrap(), "").ok();
        }
    }
}

#[test]
fn a_header_notices_another_layout() {
    if !installed("cc") {
        return;
    }
    let folder = Folder::new("record R { tag: u8, value: f64 }");
    folder.stripmine("compile k.loop --emit header -o k.h").ok();
    folder.write("main.c", "#pragma pack(2)\n#include \"k.h\"\n");
    let outcome = folder.tool("cc", "-c main.c");
    assert!(outcome.status != Some(0) && outcome.stderr.contains("sizeof(R) == 16"), "{outcome:?}");
}

#[test]
fn headers_share_a_record_only_if_its_types_agree() {
    if !installed("cc") {
        return;
    }
    let folder = Folder::new("record R { value: f32[2] }");
    folder.stripmine("compile k.loop -o k.h").ok();
    folder.write("main.c", "#include \"k.h\"\n#include \"other.h\"\n");
    for (ty, agrees) in [("f32", true), ("i32", false)] {
        folder.write("other.loop", format!("record R {{ value: {ty}[2] }}"));
        folder.stripmine("compile other.loop -o other.h").ok();
        let outcome = folder.tool("cc", "-c main.c");
        assert_eq!(outcome.status == Some(0), agrees, "{outcome:?}");
    }
}

#[test]
fn plain_c_gives_the_same_bits() {
    if !installed("cc") {
        return;
    }
    let folder = Folder::new(CORNERS);
    folder.stripmine("compile k.loop --emit c -o k.c").ok();
    folder.tool("cc", "-Wall -Werror -fsyntax-only k.c").ok();
    for kernel in ["integers", "floats", "switch"] {
        // `bench` compares the results before it times anything.
        let compiler = "'cc -O1 -fwrapv -USTRIPMINE_IN_RANGE'";
        let line = format!("bench k.loop --kernel {kernel} -O0 --time 0 --against {compiler}");
        let text = folder.stripmine(&line).ok();
        assert!(!text.contains("rounds differently"), "{text}");
    }
}

#[test]
fn plain_c_calls_the_math_library() {
    let folder = Folder::new(
        "kernel k(expf: f32, at: u8[n], x: mut f32[256], y: mut f64[n]) {
             for i in 0..n { x[at[i]] *= exp(expf); y[i] = atan2(y[i], sin(y[i])); }
         }",
    );
    let text = folder.stripmine("compile k.loop --emit c").ok();
    assert!(text.contains("x[at[i]] *= expf(expf_0);"), "{text}");
    assert!(text.contains("y[i] = atan2(y[i], sin(y[i]));"), "{text}");
    if installed("cc") {
        let source = "#include <math.h>\n\
                      void k(int n, float *x) { for (int i = 0; i < n; i++) x[i] = logf(x[i]); }";
        folder.write("k.c", source);
        let text = folder.stripmine("compile k.c --emit c").ok();
        assert!(text.contains("x[i] = logf(x[i]);"), "{text}");
    }
}

#[test]
fn the_name_of_the_output_chooses_an_object_or_a_header() {
    let folder = Folder::new(SAXPY);
    for (name, stage) in [("k.o", "obj"), ("k.h", "header")] {
        folder.stripmine(&format!("compile k.loop -o {name}")).ok();
        folder.stripmine(&format!("compile k.loop --emit {stage} -o expected")).ok();
        assert_eq!(folder.read(name), folder.read("expected"));
    }
}

/// Builds `main.c` with `inputs`, runs it, and gives what it prints.
fn build_and_run(folder: &Folder, inputs: &str) -> String {
    folder.tool("cc", &format!("-fno-builtin main.c {inputs} -lm -o main")).ok();
    folder.tool(folder.path("main").to_str().unwrap(), "").ok()
}

#[test]
fn a_kernel_and_the_library_function_of_its_name_both_work() {
    if !(installed("cc") && cfg!(target_os = "linux")) {
        return;
    }
    let folder = Folder::new(
        "kernel exp(x: f64) -> f64 { x + 1 }
         kernel free(n: i64) -> i64 { let mut all: i64[n]; all[n - 1] = n; all[n - 1] }
         kernel nice(x: i32) -> i32 { 2 * x }
         kernel lerp(x: i32) -> i32 { 3 * x }",
    );
    folder.write("other.c", "#include <unistd.h>\nint is_rude(void) { return nice(0) < -20; }\n");
    folder.write(
        "main.c",
        r#"#include <math.h>
           #include <stdio.h>
           #include <stdlib.h>
           #include "k.h"
           int is_rude(void), lerp(int, int *);
           int main(void) {
               double a; int64_t b; int c, d;
               free(malloc(8));
               int status = exp_(1, &a) | free_(5000, &b) | nice(3, &c) | lerp(3, &d);
               printf("%d %g %d %d %d, %.3f %d", status, a, (int)b, c, d, exp(1), is_rude());
           }"#,
    );
    folder.stripmine("compile k.loop -o k.o").notes("its symbol is `stripmine_kernel_exp`");
    folder.stripmine("compile k.loop -o k.h").ok();
    folder.stripmine("compile k.loop -o k.c").ok();
    for kernels in ["k.o", "k.c"] {
        assert_eq!(build_and_run(&folder, &format!("other.c {kernels}")), "0 2 5000 6 9, 2.718 0");
    }
}

#[test]
fn no_symbol_of_the_c_library_is_defined() {
    if !(installed("cc") && installed("nm") && cfg!(all(target_os = "linux", target_env = "gnu"))) {
        return;
    }
    let folder = Folder::new("");
    let defined = |arguments: &str| {
        let listing = folder.tool("nm", &format!("-gj --defined-only {arguments}")).ok();
        // A symbol with one `@` is an old version, to which no new program can refer.
        let names = listing.lines().map(|line| line.split("@@").next().unwrap().to_owned());
        names.filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')).collect()
    };
    let mut library = BTreeSet::new();
    for (flag, file) in
        [("-D", "libc.so.6"), ("-D", "libm.so.6"), ("", "libc_nonshared.a"), ("", "crt1.o")]
    {
        let path = folder.tool("cc", &format!("-print-file-name={file}")).ok();
        library.append(&mut defined(&format!("{flag} '{}'", path.trim())));
    }
    // These are the names of versions, and words that no kernel can have for a name.
    library.retain(|name| !name.starts_with("GLIBC_") && !["", "nan"].contains(&name.as_str()));
    assert!(library.len() > 2000 && library.contains("sincosf"));
    let kernels: String = library.iter().map(|name| format!("kernel {name}() {{}}\n")).collect();
    folder.write("k.loop", kernels);
    folder.stripmine("compile k.loop -O0 -o k.o").ok();
    let ours: BTreeSet<String> = defined("k.o");
    assert_eq!(ours.len(), library.len());
    assert_eq!(ours.intersection(&library).next(), None);
}

#[test]
fn prefixes_let_one_program_hold_two_builds() {
    let folder = Folder::new("const BY: i32 = 2; kernel abs(x: i32) -> i32 { BY * x }");
    for wrong in ["1a", "a-b", "a\"b", "é"] {
        folder.stripmine(&format!("compile k.loop --prefix {wrong}")).refuses_usage("a C name");
    }
    let header = folder.stripmine("compile k.loop --emit header --prefix l").ok();
    assert!(header.contains(r#"__asm__("stripmine_kernel_labs")"#), "{header}");
    if !(installed("cc") && cfg!(target_os = "linux")) {
        return;
    }
    for output in ["two.o", "two.h"] {
        folder.stripmine(&format!("compile k.loop --prefix two_ -o {output}")).ok();
    }
    for output in ["ten.c", "ten.h"] {
        folder.stripmine(&format!("compile k.loop --prefix ten_ --const BY=10 -o {output}")).ok();
    }
    folder.write(
        "main.c",
        r#"#include <stdio.h>
           #include "two.h"
           #include "ten.h"
           int main(void) { int a, b; two_abs(3, &a); ten_abs(3, &b); printf("%d %d", a, b); }"#,
    );
    assert_eq!(build_and_run(&folder, "two.o ten.c"), "6 30");
}

#[test]
fn a_byte_that_is_not_utf8_never_changes_a_value() {
    if !installed("cc") {
        return;
    }
    let folder = Folder::new("");
    folder.write("text.h", b"#define TEXT \"\xe9\"\n");
    folder.write(
        "k.c",
        b"#include \"text.h\"
          int plain(void) { return 7; /* gr\xf6\xdfe */ }
          int string(int at) { return \"a\xe9z\"[at]; }
          int character(void) { return '\xe9'; }
          int included(void) { return sizeof TEXT; }",
    );
    folder.stripmine("run k.c --kernel plain").prints("return0: i32 = 7");
    for kernel in ["string at=2", "character", "included"] {
        folder.stripmine(&format!("run k.c --kernel {kernel}")).fails("a byte that is not UTF-8");
    }
}
