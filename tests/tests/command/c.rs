//! Headers, objects and plain C, through whichever C compilers are installed.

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
