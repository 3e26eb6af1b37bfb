//! Through the launcher a function does what it does without: next to pages that it must not touch, with
//! arrays that overlap, and with null pointers.

#[expect(dead_code)]
#[path = "../../suite/c/generate.rs"]
mod generate;

use super::{compilers, launch};
use crate::support::Folder;

const PARAMETERS: &str = "void *a, void *b, void *q, int n, int m";

/// Each function has a line that starts with `start`, and goes on with its name and the types of its three
/// arrays. Gives the report.
fn compare(compiler: &str, flags: &str, text: &str, start: &str, sizes: &str) -> String {
    let (mut calls, mut entries) = (String::new(), String::new());
    for line in text.lines().filter_map(|line| line.strip_prefix(start)) {
        let mut words = line.split(['(', ',', ')']).map(|word| word.split('*').next().unwrap());
        let name = words.next().unwrap();
        let alignments: String = words.take(3).map(|ty| format!("_Alignof({ty}), ")).collect();
        calls +=
            &format!("static long call_{name}({PARAMETERS}) {{ return {name}(a, b, q, n, m); }}\n");
        entries += &format!("{{\"{name}\", call_{name}, {{{alignments}}}}}, ");
    }
    let entry =
        format!("struct {{ const char *name; long (*call)({PARAMETERS}); int alignments[3]; }}");
    let text = format!("{text}\n{calls}const {entry} TABLE[] = {{{entries}{{0}}}};\n");
    let folder = Folder::new("");
    folder.write("k.c", &text);
    folder.write("driver.c", include_str!("driver.c"));
    let common = format!("-w -fno-strict-aliasing -ffp-contract=off {flags} -c k.c");
    folder
        .tool(compiler, &format!("{common} -O0 -DEXACT=volatile -DTABLE=reference -o reference.o"))
        .ok();
    let line = format!("{compiler} {common} -O2 -DEXACT= -DTABLE=subject -o subject.o");
    let report = launch(&folder, &line, &["STRIPMINE_REPORT", "STRIPMINE_EAGER"]).stderr;
    folder.tool(compiler, "-O1 driver.c reference.o subject.o -lm -o driver").ok();

    let outcome = folder.tool(folder.path("driver").to_str().unwrap(), sizes);
    let blamed = outcome.stdout.split(' ').next().unwrap_or_default();
    let function = text.split("\n\n").find(|it| it.contains(&format!("{blamed}(")));
    assert!(outcome.status == Some(0), "{line}: {outcome:?}\n{}", function.unwrap_or_default());
    report
}

#[test]
fn nests_touch_only_what_their_source_does() {
    let text = include_str!("nests.c");
    for compiler in compilers() {
        let report = compare(compiler, "", text, "FUNCTION(", "0 1 7 40 67");
        let left = report.lines().filter(|line| line.contains(": left "));
        let left: Vec<usize> =
            left.map(|line| line.split(':').nth(1).unwrap().parse().unwrap()).collect();
        let marked = (1..).zip(text.lines()).filter(|(_, line)| line.ends_with("//~ left"));
        assert!(marked.map(|(number, _)| number).eq(left), "{report}");
        assert!(report.matches(": replaced ").count() > 24, "{report}");
    }
}

/// `C_SEEDS=100..200` tries others than the usual.
#[test]
fn random_functions_touch_only_what_their_source_does() {
    const FUNCTIONS: usize = 40;
    let seeds = std::env::var("C_SEEDS").unwrap_or("0..2".to_owned());
    let (first, end) = seeds.split_once("..").expect("C_SEEDS is a range");
    for (seed, compiler) in
        (first.parse().unwrap()..end.parse().unwrap()).zip(compilers().into_iter().cycle())
    {
        let text = generate::file(seed, FUNCTIONS).replace("\nlong f", "\nstatic long f");
        // Or the reference would fold some of its loads away, even without optimizing.
        let exact = |text: String, pointer| text.replace(pointer, &format!(" EXACT{pointer}"));
        let text = [" *a,", " *b,", " *p ="].into_iter().fold(text, exact);
        let report = compare(compiler, "-fwrapv", &text, "static long ", "0 19 40");
        let replaced = report.matches(": replaced ").count();
        println!("seed {seed}: {replaced} nests were replaced");
        assert!(replaced >= 10, "{report}");
    }
}
