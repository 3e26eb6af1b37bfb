//! `stripmine bench`. Nothing here depends on how fast anything runs.

use serde_json::{Value, json};

use crate::support::{Folder, Outcome, SAXPY, STRIPMINE, installed};

#[test]
fn work_is_counted_from_the_run() {
    let folder = Folder::new(
        "kernel triangle(a: mut f64[n, n]) {
             for i in 0..n { for j in 0..i { a[i, j] = fma(a[i, j], 2.0, 1.0) - 1.0; } }
         }
         kernel find(x: u8[n]) -> i64 { for i in 0..n { if x[i] == 0 { return i; } } return -1; }",
    );
    let work = |kernel: &str| {
        let line = format!("bench k.loop --kernel {kernel} n=10 --time 0 --format json");
        let run = &folder.stripmine(&line).json()["kernels"][0]["runs"][0];
        let ours = &run["contenders"][0];
        assert!(
            0.0 < ours["min_ns"].as_f64().unwrap()
                && ours["min_ns"].as_f64() <= ours["median_ns"].as_f64()
        );
        json!([
            run["sizes"],
            run["elements"],
            run["bytes"],
            run["flops"],
            run["contenders"][1]["name"]
        ])
    };
    assert_eq!(work("triangle"), json!([{"n": 10}, 100, 1600, 135, "scalar"]));
    assert_eq!(work("find"), json!([{"n": 10}, 10, null, null, "scalar"]));
}

#[test]
fn a_range_doubles_and_can_be_drawn() {
    let folder = Folder::new(SAXPY);
    let text = folder.stripmine("bench k.loop a=1 n=256..1500 --time 0 --plot p.svg").ok();
    let sizes: Vec<_> = text.split_whitespace().filter(|word| word.starts_with("n=")).collect();
    assert_eq!(sizes, ["n=256", "n=512", "n=1024", "n=1500"]);
    let svg = String::from_utf8(folder.read("p.svg")).unwrap();
    assert_eq!(svg.matches("<polyline").count(), 2);
    assert!(svg.contains(">1K<") && !svg.contains("NaN"));

    folder.stripmine("bench k.loop a=1 n=8 --plot q.svg").refuses_usage("needs a range");
    folder.stripmine("bench k.loop a=1 n=4..=8 --plot q.png").refuses_usage("draws SVG");
    let unwritten = folder.stripmine("bench k.loop a=1 n=4..=8 --time 0 --plot absent/q.svg");
    assert!(unwritten.status == Some(1) && unwritten.stdout.contains("n=8"), "{unwritten:?}");
    folder.stripmine("bench k.loop a=1 n=8..4").refuses_usage("a range rises");
}

#[test]
fn a_kernel_that_feeds_on_its_output_is_timed_before_it_goes_wrong() {
    let calls = |source: &str, arguments: &str| {
        let line = format!("bench k.loop {arguments} --time 0 --format json");
        Folder::new(source).stripmine(&line).json()["kernels"][0]["runs"][0]["calls_per_turn"]
            .as_u64()
            .unwrap()
    };
    assert!(calls("kernel k(x: mut f32[4]) { for i in 0..4 { x[i] *= 0.001; } }", "x=ones") <= 12);
    assert!(
        calls("kernel k(at: mut i64[1], x: u8[5]) -> u8 { at[0] += 1; return x[at[0]]; }", "at=0")
            <= 4
    );
}

#[test]
fn a_peer_must_give_the_same_results() {
    let folder = Folder::new(SAXPY);
    folder.stripmine("bench k.loop a=1 n=8 --against no-such-cc").fails("cannot run no-such-cc");
    if !installed("cc") {
        return;
    }
    // With `restrict` or with C's alignment, this overlap would go wrong.
    let shifted = Folder::new(
        "kernel k(x: i32[n + 1], y: mut i32[n]) { for i in 0..n { y[i] = x[i] + 1; } }",
    );
    let line = "bench k.loop n=100 y=@x+1 --misalign 1 --time 0 --against cc --format json";
    assert_eq!(
        shifted.stripmine(line).json()["kernels"][0]["runs"][0]["contenders"][2]["name"],
        "cc"
    );

    let root = Folder::new("kernel k(x: f32[1]) -> f32 { return floor(x[0]); }");
    root.write("wrong.h", "#include <math.h>\n#define floorf ceilf\n");
    root.stripmine("bench k.loop x=1.5 --against 'cc -include wrong.h'")
        .fails("gives 2.0 for `return0`, not 1.0");
}

/// The row of the one compiler, for a kernel `k` of `source`.
fn peer_row(source: &str, header: &str, arguments: &str) -> Value {
    let folder = Folder::new(source);
    folder.write("own.h", format!("#include <math.h>\n{header}\n"));
    let line = format!("bench k.loop --time 0 --format json {arguments}");
    let mut json = folder.stripmine(&line).json();
    let contenders = json["kernels"][0]["runs"][0]["contenders"].as_array_mut().unwrap();
    assert_eq!(contenders.len(), 3);
    contenders.remove(2)
}

#[test]
fn a_peer_may_round_differently_and_says_by_how_much() {
    if !installed("cc") {
        return;
    }
    let (header, against) =
        ("#define exp(x) ((x) + 0.9999999999)", "--against 'cc -include own.h'");
    let float = "kernel k(x: f64[1]) -> f64 { return exp(x[0]); }";
    let row = peer_row(float, header, &format!("x=0 {against}"));
    assert!((0.9e-10..1.1e-10).contains(&row["difference"].as_f64().unwrap()), "{row}");

    // An integer may not differ, so the peer gets our own math code.
    let integer = "kernel k(x: f64[1]) -> i64 { return exp(x[0]) as i64; }";
    let row = peer_row(integer, header, &format!("x=0 {against}"));
    assert!(row["difference"].is_null() && row["command"].as_str().unwrap().contains("-fwrapv"));
}

#[test]
fn a_peer_gets_the_float_flags_of_the_kernel() {
    if !installed("cc") {
        return;
    }
    let source = "kernel k(x: f32[n]) -> f32 {
        let mut top: f32 = 0.0;
        for i in 0..n { top = max(top, x[i]); }
        return top;
    }";
    for (options, flag) in [("", "-ffp-contract=off"), ("--fast-math", "-ffast-math")] {
        let row = peer_row(source, "", &format!("n=100 --against cc {options}"));
        assert!(row["command"].as_str().unwrap().contains(flag), "{row}");
    }
}

#[test]
fn a_compiler_for_cpp_builds_the_peer_as_c() {
    if !installed("c++") {
        return;
    }
    let source = "kernel k(a: mut f32[n, n]) { for i in 0..n { a[i, i] = 1.0; } }";
    assert_eq!(peer_row(source, "", "n=4 --against 'c++ -O1'")["name"], "c++ -O1");
}

#[test]
#[cfg(unix)]
fn ctrl_c_while_a_peer_is_built_leaves_no_temporary_folder() {
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::process::ExitStatusExt;

    let folder = Folder::new(SAXPY);
    folder.write("cc.sh", "#!/bin/sh\ntest $1 = --version || { kill -INT $PPID; exit 1; }\n");
    std::fs::set_permissions(folder.path("cc.sh"), PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = folder.command(STRIPMINE, "bench k.loop a=1 n=8 --against ./cc.sh");
    let status = command.env("TMPDIR", folder.path("")).status().unwrap();
    assert_eq!((status.signal(), folder.files()), (Some(2), vec!["cc.sh".into(), "k.loop".into()]));
}

#[test]
#[cfg(unix)]
fn a_bare_name_finds_the_newest_compiler_of_that_name() {
    use std::os::unix::fs::PermissionsExt;

    let folder = Folder::new(SAXPY);
    for name in ["owncc-9", "owncc-10", "owncc-format-11"] {
        folder.write(name, "#!/bin/sh\nexit 3\n");
        std::fs::set_permissions(folder.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }
    let mut command = folder.command(STRIPMINE, "bench k.loop a=1 n=8 --against owncc");
    Outcome::from(command.env("PATH", folder.path("")).output().unwrap()).fails("owncc-10");
}

#[test]
#[cfg(target_os = "linux")]
fn the_map_for_perf_names_both_versions() {
    let folder = Folder::new(SAXPY);
    let mut command = folder.command(STRIPMINE, "bench k.loop a=1 n=8 --time 0 --perf-map -o out");
    let mut child = command.spawn().unwrap();
    assert!(child.wait().unwrap().success());
    let path = format!("/tmp/perf-{}.map", child.id());
    let map = std::fs::read_to_string(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    assert!(map.contains(" saxpy\n") && map.contains(" saxpy.scalar\n"), "{map}");
}
