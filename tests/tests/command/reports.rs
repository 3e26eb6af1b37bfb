//! `deps` and `explain`, in the forms that need no browser.

use serde_json::{Value, json};

use crate::support::{Folder, Outcome, SAXPY};

fn dependences(source: &str) -> Value {
    Folder::new(source).stripmine("deps k.loop --format json").json()["kernels"][0].take()
}

/// Every field of `expected` is in `actual`, which may have more.
#[track_caller]
fn assert_has(actual: &Value, expected: &Value) {
    match expected.as_object() {
        Some(fields) => fields.iter().for_each(|(name, value)| assert_has(&actual[name], value)),
        None => assert_eq!(actual, expected),
    }
}

#[test]
fn a_reason_that_names_a_dependence_has_its_witness() {
    let source = "kernel k(a: mut f32[m], n: i64) { for i in 1..n { a[2 * i] = a[i] * 2.0; } }";
    let explanation = stripmine::compile(source).unwrap().explain();
    let (reason, cycles) = (explanation.loops[0].reason.as_ref(), &explanation.loops[0].cycles);
    assert!(reason.unwrap().ends_with("iteration i=1 writes a[2], and i=2 reads it"), "{reason:?}");
    assert_eq!(cycles, &[""; 0]);
}

#[test]
fn a_dependence_has_its_vectors_its_test_and_a_witness() {
    let kernel =
        dependences("kernel k(a: mut i32[n]) {\n for i in 16..n {\n a[i] += a[i - 16]; } }");
    assert_eq!(kernel["dependences"].as_array().unwrap().len(), 1);
    assert_has(
        &kernel["dependences"][0],
        &json!({
            "kind": "RAW", "on": "a",
            "from": {"line": 3, "text": "a[i]"}, "to": {"line": 3, "text": "a[i - 16]"},
            "level": 1, "direction": ["<"], "distance": [16], "proven": true, "test": "strong SIV",
            "witness": {"sizes": {"n": 33}, "from": [16], "to": [32], "element": [16]},
        }),
    );
    assert_has(
        &kernel["statements"][1],
        &json!({"reads": ["a[i]", "a[i - 16]"], "writes": ["a[i]"]}),
    );
}

#[test]
fn what_is_assumed_is_marked() {
    assert_eq!(dependences(SAXPY)["assumes_disjoint"], json!([["x", "y"]]));
    let strided =
        dependences("kernel k(s: i64, a: mut f32[n]) { for i in 0..9 { a[i * s] = 0.0; } }");
    assert_has(&strided["dependences"][0], &json!({"proven": false, "vanishes_if": "s != 0"}));
    let flat = dependences(
        "kernel k(h: i64, w: i64, pitch: i64, a: mut f32[h * pitch]) {
            for y in 1..h { for x in 0..w { a[y * pitch + x] = a[(y - 1) * pitch + x]; } }
        }",
    );
    assert_eq!(flat["assumes"], json!(["pitch >= w"]));
    assert_has(&flat["dependences"][0], &json!({"distance": [1, 0], "proven": true}));
}

#[test]
fn a_witness_gives_products_their_true_values() {
    let kernel = dependences(
        "kernel k(a: mut i32[n]) { for i in 3..n { a[i * i] = 1; let t = a[i * i]; } }",
    );
    let all = kernel["dependences"].as_array().unwrap();
    let within = all.iter().find(|dependence| dependence["level"] == 0).unwrap();
    assert_has(within, &json!({"proven": true, "witness": {"sizes": {"n": 10}, "element": [9]}}));
}

#[test]
fn a_witness_keeps_all_of_a_long_body_in_bounds() {
    let body = "b[i] = a[i];\n".repeat(40) + "a[i] = a[i - 1]; b[i + 50] = 0.0;";
    let source = format!(
        "kernel k(a: mut f32[n], b: mut f32[m], end: i64) {{ for i in 1..end {{ {body} }} }}"
    );
    let kernel = dependences(&source);
    let all = kernel["dependences"].as_array().unwrap();
    let carried = all.iter().find(|dependence| dependence["to"]["text"] == "a[i - 1]").unwrap();
    assert_has(&carried["witness"], &json!({"sizes": {"n": 3, "m": 53}, "from": [1], "to": [2]}));
}

#[test]
fn the_text_tells_loops_apart_and_repeats_nothing() {
    let folder = Folder::new(
        "kernel k(a: mut f32[n]) { for i in 0..n { a[i] = 1.0; } for i in 0..n { let t = a[i] * a[i]; } }",
    );
    let text = folder.stripmine("deps k.loop").ok();
    assert_eq!(text.matches("RAW").count(), 1, "{text}");
    assert!(text.contains("iteration i=0 writes a[0], and i=0 of another loop reads it"), "{text}");
}

#[test]
fn a_refused_directive_has_the_witness_too() {
    let folder = Folder::new(
        "kernel k(a: mut f32[n]) { @vectorize for i in 1..n { a[i] = a[i - 1] / 3.0; } }",
    );
    let Outcome { status, stderr, .. } = folder.stripmine("compile k.loop");
    assert_eq!(status, Some(1));
    assert_eq!(
        stderr.matches("iteration i=1 writes a[1], and i=2 reads it").count(),
        1,
        "{stderr}"
    );
}

#[test]
fn an_inlined_math_function_is_part_of_its_statement() {
    let kernel = dependences("kernel k(x: mut f32[n]) { for i in 1..n { x[i] = log(x[i - 1]); } }");
    assert_eq!(kernel["statements"].as_array().unwrap().len(), 2);
    assert_has(&kernel["statements"][1], &json!({"reads": ["x[i - 1]"], "writes": ["x[i]"]}));
    assert_eq!(kernel["dependences"].as_array().unwrap().len(), 1);
    assert_has(&kernel["dependences"][0], &json!({"distance": [1], "on_cycle": true}));
}

#[test]
fn dot_tells_the_kinds_apart_and_keeps_text_as_text() {
    let folder = Folder::new(
        r#"kernel k(a: mut f32[n]) { for i in 1..n - 1 {
            a[i] = a[i + 1] /* "]; evil [label=\N &lt; */ + 1.0;
            a[i] = a[i - 1];
        } }"#,
    );
    let dot = folder.stripmine("deps k.loop --format dot").ok();
    assert!(dot.contains(r#"/* \"]; evil [label=\\N &amp;lt; */"#), "{dot}");
    for part in ["style=solid", "style=dashed", "style=dotted", "RAW a (1)", "subgraph cluster_0_0"]
    {
        assert!(dot.contains(part), "no {part} in {dot}");
    }
    assert_eq!(dot.matches('{').count(), dot.matches('}').count());
}

#[test]
fn the_picture_of_a_long_body_stays_narrow_and_says_what_it_leaves_out() {
    let line = |k: usize| format!("a{}[i + {}] = a{}[i + {}];\n", k % 8, k % 13, k * 3 % 8, k % 7);
    let params: String = (0..8).map(|k| format!("a{k}: mut f32[n + 13], ")).collect();
    let body: String = (0..200).map(line).collect();
    let folder =
        Folder::new(&format!("kernel k({params} s: u8[n]) {{ for i in 0..n {{ {body} }} }}"));
    let svg = folder.stripmine("deps k.loop --format svg").ok();
    let width: usize = svg.split('"').nth(3).unwrap().parse().unwrap();
    assert!(width < 1100, "{width}");
    assert!(svg.contains(">S200<") && svg.contains("the text has them all"));
    assert!((200..=800).contains(&svg.matches("class=\"edge\"").count()));
}

#[test]
fn an_explanation_has_the_fields_that_scripts_use() {
    let explained = Folder::new(SAXPY).stripmine("explain k.loop --simd 256 --format json").json();
    let kernel = &explained["kernels"][0];
    assert!(kernel["compile_ms"].as_f64().unwrap() > 0.0);
    assert_has(
        &kernel["loops"][0],
        &json!({
            "line": 2, "var": "i", "vectorized": true, "backend": "wide", "bits": 256, "lanes": 8,
            "reason": null, "help": null,
        }),
    );
    assert!(kernel["loops"][0]["transforms"].as_array().unwrap().contains(&json!("vectorize")));
    assert_has(
        &kernel["loops"][0]["accesses"][2],
        &json!({"line": 2, "text": "y[i]", "store": true}),
    );
    assert!(kernel["guards"][0].as_str().unwrap().contains("`x` and `y` do not overlap"));
}

#[test]
fn a_scalar_loop_is_explained_by_its_dependence_or_with_help() {
    let explain = |source: &str| {
        let text = Folder::new(source).stripmine("explain k.loop").ok();
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let chain = explain("kernel k(x: mut f32[n]) { for i in 1..n { x[i] = sqrt(x[i - 1]); } }");
    assert_eq!(chain.matches("iteration i=1 writes x[1], and i=2 reads it").count(), 1, "{chain}");
    let sum = explain(
        "kernel k(x: f32[n]) -> f32 { let mut s: f32 = 0.0; for i in 0..n { s += x[i]; } return s; }",
    );
    assert!(sum.contains("help: add `@fast`"), "{sum}");
}

fn explained_text(source: &str) -> String {
    Folder::new(source).stripmine("explain k.loop --simd 256 --verbose").ok()
}

#[test]
fn the_copy_that_does_most_speaks_for_a_loop() {
    let text = explained_text(
        "kernel k(a: f64[n, n], b: f64[n, n], c: mut f64[n, n]) {
            for i in 0..n { for j in 0..n { for p in 0..n { c[i, j] += a[i, p] * b[p, j]; } } }
        }",
    );
    let vectors = |before: &str| text.split_once(before).unwrap().1.split(' ').next().unwrap();
    assert_eq!(vectors("a register tile spans "), vectors("lanes in 256 bits, "), "{text}");
    assert_eq!(text.matches("run at once").count(), 1, "{text}");
}

#[test]
fn a_loop_is_partly_vectorized_only_if_a_statement_stays_scalar() {
    let filter = explained_text(
        "@fast kernel k(x: f32[n + m], h: f32[m], y: out f32[n]) {
            for i in 0..n {
                let mut sum: f32 = 0.0;
                for k in 0..m { sum += x[i + k] * h[k]; }
                y[i] = sum;
            }
        }",
    );
    assert!(filter.contains("= vectorized") && !filter.contains("partly"), "{filter}");
    let mixed = explained_text(
        "kernel k(x: mut f32[n], c: mut u32[n]) {
            for i in 1..n { x[i] = sqrt(x[i]) / 3.0; c[i] = c[i - 1] * c[i - 1] + 1; }
        }",
    );
    assert!(mixed.contains("partly vectorized"), "{mixed}");
    assert_eq!(mixed.matches("load  c[i - 1]").count(), 1, "{mixed}");
}

#[test]
fn reasons_and_remarks_quote_the_references_of_the_source() {
    for body in [
        "for i in 0..n { a[i] = a[i / 2] * 2.0; }",
        "for i in 3..n { a[i] += a[i - 3]; }",
        "for i in 0..n { if a[i] > 0.0 { b[i / 8] |= 1 << (i % 8); } }",
        "for i in 1..n { for c in 0..3 { p[i, c] += p[i - 1, c]; } }",
    ] {
        let source =
            format!("kernel k(a: mut f32[n], b: mut u8[n], p: mut i32[n, 3]) {{ {body} }}");
        let text = explained_text(&source);
        let quotes = text.split('`').skip(1).step_by(2);
        let references: Vec<_> = quotes.filter(|quote| quote.contains('[')).collect();
        assert!(!references.is_empty(), "{text}");
        assert!(references.iter().all(|reference| body.contains(reference)), "{text}");
    }
}

#[test]
fn a_loop_with_its_bounds_the_wrong_way_round_gets_a_warning() {
    let warnings = |range: &str| {
        let source = format!(
            "kernel k(at: i64, x: f32[n], y: f32[m]) -> i64 {{
                let mut count = 0;
                for i in {range} {{ count += 1; }}
                return count;
            }}"
        );
        Folder::new(&source).stripmine("deps k.loop").stderr
    };
    for range in ["n..0", "n - 1..0", "n - 1..=0", "10..=1", "n..0 step 2"] {
        assert!(warnings(range).contains("counts up, but starts above its end"), "{range}");
    }
    for range in ["0..n step -1", "0..=9 step -3"] {
        assert!(warnings(range).contains("counts down, but starts below its end"), "{range}");
    }
    for range in ["0..0", "n..n", "n..4", "n..m", "at..0", "n / 4 * 4..n", "n - 1..=0 step -1"] {
        assert_eq!(warnings(range), "", "{range}");
    }
}

#[test]
fn a_guard_is_named_by_its_purpose() {
    let text = explained_text(
        "kernel k(r: i64, s: i64, t: i64, x: f32[m], y: out f32[a, b, c]) {
            for i in 0..a { for j in 0..b { for k in 0..c { y[i, j, k] = x[i * r + j * s + k * t]; } } }
        }",
    );
    assert_eq!(text.matches("the accesses to `x` stay in bounds").count(), 1, "{text}");
    assert!(!text.contains("else"), "{text}");
    let text =
        explained_text("kernel k(x: f32[m], y: out f32[n]) { for i in 0..n { y[i] = x[i + 2]; } }");
    assert!(text.contains("`x` has at least `n + 2` elements"), "{text}");
    let text = explained_text(
        "kernel k(lo: i64, by: i64, y: mut f32[n]) { for i in lo..n step by { y[i] = 0.0; } }",
    );
    assert!(text.contains("index arithmetic is far from overflow"), "{text}");
}

#[test]
fn every_command_warns_of_an_access_that_is_sure_to_fail() {
    let folder = Folder::new(
        "kernel k(x: mut f32[n, m]) { for i in 0..n { for j in 0..m { x[i][j] = x[i][j - 1]; } } }",
    );
    for line in ["deps k.loop", "explain k.loop", "compile k.loop", "run k.loop n=0 m=0 x=zeros"] {
        folder.stripmine(line).notes("iteration (i=0, j=0) reads x[0, -1]");
    }
}
