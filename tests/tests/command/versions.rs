//! Which version of a kernel a call takes, and what the user is told of it.

use serde_json::{Value, json};

use crate::support::Folder;

const KERNELS: &str = "
kernel two(x: f32[n], y: mut f32[m], u: f32[k], v: mut f32[k]) {
    for i in 0..n { y[i] = 2.0 * x[i]; }
    for i in 0..k { v[i] += u[i]; }
}
kernel halves(c: i64, x: f32[n], y: mut f32[n]) {
    for i in 0..c { y[i] = x[i + c]; }
}
kernel triangle(n: i32, s: f32[k], a: mut f32[m]) {
    for r in 0..n { for c in 0..=r { a[r * n as i64 + c] *= s[r]; } }
}
kernel pitched(top: i64, pitch: i64, h: i64, a: mut f32[m]) {
    for r in 0..h { for c in 0..=r { a[top + r * pitch + c] += 1.0; } }
}
kernel sometimes(on: u8[n], y: mut f32[m]) {
    for i in 0..n { if on[i] != 0 { y[i] = 1.0; } }
}
kernel loaded(sizes: i64[1], y: mut f32[m]) {
    let n = sizes[0];
    for i in 0..n { y[i] += 1.0; }
}
";

/// The version of the kernel, and then that of each nest.
fn versions(folder: &Folder, call: &str) -> Value {
    let report = folder.stripmine(&format!("explain k.loop --format json --kernel {call}")).json();
    let call = &report["kernels"][0]["call"];
    let nests = call["nests"].as_array().unwrap().iter();
    [call].into_iter().chain(nests).map(|it| it["version"].clone()).collect()
}

fn nest(folder: &Folder, call: &str) -> Value {
    let line = format!("explain k.loop --simd 256 --format json --kernel {call}");
    folder.stripmine(&line).json()["kernels"][0]["nests"][0].take()
}

#[test]
fn an_overlap_slows_only_the_nest_that_touches_both_arrays() {
    let folder = Folder::new(KERNELS);
    assert_eq!(versions(&folder, "two n=50 m=60 k=50"), json!(["fast", "fast", "fast"]));
    assert_eq!(versions(&folder, "two n=50 m=60 k=50 x=@y+1"), json!(["general", "plain", "fast"]));
    assert_eq!(versions(&folder, "two n=50 m=60 k=50 u=@y+1"), json!(["fast", "fast", "fast"]));
    folder
        .run("--kernel two m=8 y=iota n=6 x=@y+1 k=1 u=1 v=2 --verify")
        .notes("the loop in line 3 takes its plain version, because `x` overlaps `y`, starting 4 bytes")
        .prints("y: f32[8] = [2.0, 4.0, 6.0, 8.0, 10.0, 12.0, 6.0, 7.0]\nv: f32[1] = [3.0]");
}

#[test]
fn arrays_may_overlap_where_they_are_not_touched() {
    let folder = Folder::new(
        "kernel k(c: i64, d: i64, x: f32[n], y: mut f32[n]) { for i in 0..c { y[2 * i] = x[i + d]; } }",
    );
    assert_eq!(versions(&folder, "k n=300 c=100 d=199 x=@y"), json!(["fast", "fast"]));
    assert_eq!(versions(&folder, "k n=300 c=100 d=198 x=@y"), json!(["general", "plain"]));
}

#[test]
fn a_bounds_guard_holds_for_arrays_of_exactly_the_needed_size() {
    let folder = Folder::new(KERNELS);
    assert_eq!(versions(&folder, "triangle n=20 k=20 m=400"), json!(["fast", "fast"]));
    assert_eq!(versions(&folder, "triangle n=20 k=20 m=399"), json!(["checked"]));
    assert_eq!(versions(&folder, "pitched top=380 pitch=-20 h=20 m=381"), json!(["fast", "fast"]));
    assert_eq!(versions(&folder, "pitched top=380 pitch=-20 h=20 m=380"), json!(["checked"]));
    let text = folder.stripmine("explain k.loop --kernel halves c=60 n=100").ok();
    assert!(text.contains("`x[i + c]` could leave its array with c=60"), "{text}");
}

#[test]
fn a_wrong_guess_leaves_the_nest_optimized_with_its_checks() {
    let folder = Folder::new(KERNELS);
    assert_eq!(versions(&folder, "sometimes n=100 m=50"), json!(["general", "fast"]));
    folder.run("--kernel sometimes on=1,0,0 y=5").prints("y: f32[1] = [1.0]");
    folder.run("--kernel sometimes on=1,0,1 y=5").fails("index 2 is out of bounds");
}

#[test]
fn a_loaded_size_is_tested_where_its_nest_starts() {
    let folder = Folder::new(KERNELS);
    assert_eq!(versions(&folder, "loaded m=50"), json!(["fast", "undecided"]));
    let optimized = folder.stripmine("compile k.loop --kernel loaded --emit loop").ok();
    assert!(optimized.contains("if n <= m"), "{optimized}");
}

#[test]
fn a_loop_that_fails_its_own_test_is_called_scalar() {
    let folder = Folder::new(
        "kernel shift(k: i64, n: i64, a: mut f32[m]) { for i in 0..n { a[i + k] = a[i] * 2.0; } }
         kernel rows(to: i64, from: i64, a: mut f32[n, m]) {
             for j in 1..m { a[to, j] = a[from, j - 1] + 1.0; }
         }
         kernel loaded(at: i64[2], a: mut f32[n, m]) {
             let to = at[0];
             let from = at[1];
             for j in 1..m { a[to, j] = a[from, j - 1] + 1.0; }
         }",
    );
    let summary = |call: &str| {
        let nest = nest(&folder, call);
        json!([nest["verdicts"][0]["form"], nest["advice"]])
    };
    let shifts = json!(["vectorized in 8 lanes if `k` is not between 1 and 7", []]);
    assert_eq!(summary("shift"), shifts);
    for (k, expected) in [(0, &shifts), (1, &json!(["scalar", []])), (8, &shifts)] {
        assert_eq!(&summary(&format!("shift n=900 m=1000 k={k}")), expected, "{k}");
    }
    let rows = json!(["vectorized in 8 lanes if `to != from`", []]);
    assert_eq!(summary("rows n=4 m=900 to=1 from=2"), rows);
    assert_eq!(summary("rows n=4 m=900 to=1 from=1"), json!(["scalar", []]));
    assert_eq!(nest(&folder, "loaded n=4 m=900")["verdicts"][0]["lanes"], 8);
    folder
        .run("--kernel rows n=4 m=900 to=1 from=1 a=ones")
        .notes("the loop in line 3 is scalar, because its vector code needs `to != from`");
}

#[test]
fn the_verdict_on_overlapping_arrays_is_that_of_the_plain_version() {
    let folder = Folder::new(
        "kernel k(c: i64, x: f32[n], y: mut f32[m]) { for i in 0..c { y[i] = x[i] * 2.0; } }",
    );
    let lanes = |y: &str| {
        nest(&folder, &format!("k c=900 n=1000 m=900 y={y}"))["verdicts"][0]["lanes"].take()
    };
    assert_eq!(["zeros", "@x+1", "@x+40"].map(lanes), [8, 1, 8]);
}

#[test]
fn a_call_is_explained_without_making_its_arrays() {
    let folder = Folder::new(KERNELS);
    assert_eq!(versions(&folder, "two n=1e13 m=1e13 k=1e13"), json!(["fast", "fast", "fast"]));
}

#[test]
fn the_library_explains_a_call_and_compiles_its_fallback_on_first_need() {
    let source = "kernel k(x: f32[n], y: mut f32[m]) { for i in 0..n { y[i] += x[i]; } }";
    let kernel = stripmine::compile(source).unwrap();
    let (x, mut y) = ([1.0f32; 40], [0.0f32; 30]);
    let route = kernel.explain_call((&x, &mut y)).unwrap().call.unwrap();
    assert_eq!(route.version, "checked");
    assert_eq!(route.failed, ["`y[i]` could leave its array with n=40, m=30"]);
    assert!(!kernel.perf_map().contains("k.checked"));
    assert!(
        kernel.run((&x, &mut y)).unwrap_err().to_string().contains("index 30 is out of bounds")
    );
    assert!(kernel.perf_map().contains("k.checked"));
}

#[test]
fn an_inner_loop_keeps_its_lanes_when_the_loop_around_it_overlaps() {
    let folder = Folder::new(
        "kernel k(x: f32[n], y: out f32[n]) { for i in 0..n {
            let mut s: f32 = 0.0;
            for j in 0..n { s += x[j] / sqrt(x[j] * x[j] + x[i]); }
            y[i] = s;
        } }",
    );
    let report = folder.stripmine("explain k.loop --simd 256 n=300 y=@x").ok();
    assert!(report.contains("plain version") && !report.contains("fails a test"), "{report}");
}
