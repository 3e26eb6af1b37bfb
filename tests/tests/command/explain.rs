//! What `explain` leads with: the verdicts, the advice, and only the words of the source.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::support::{Folder, SAXPY, installed, repository};

fn explain(folder: &Folder, arguments: &str) -> String {
    folder.stripmine(&format!("explain {arguments} --simd 256")).ok()
}

fn on_one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn nests(folder: &Folder, arguments: &str) -> Value {
    folder.stripmine(&format!("explain {arguments} --simd 256 --format json")).json()["kernels"][0]
        ["nests"]
        .take()
}

fn verdict(source: &str, arguments: &str) -> Value {
    nests(&Folder::new(source), &format!("k.loop {arguments}"))[0]["verdicts"][0].take()
}

fn changes(nest: &Value) -> Vec<&str> {
    nest["advice"].as_array().unwrap().iter().map(|it| it["change"].as_str().unwrap()).collect()
}

fn c_file(text: &str) -> Option<Folder> {
    let folder = Folder::new("");
    folder.write("k.c", text);
    installed("cc").then_some(folder)
}

#[test]
fn statements_that_fare_differently_get_a_verdict_each_in_twelve_lines() {
    let folder = Folder::new(
        "kernel wave(x: mut f32[n, m], s: mut f32[n]) {
    for i in 1..n { for j in 1..m { x[i, j] = x[i, j - 1] + x[i - 1, j - 1]; s[i] += x[i, j]; } }
}",
    );
    let text = explain(&folder, "k.loop");
    assert!(text.lines().count() <= 12, "{text}");
    assert_eq!(text.matches("wavefront").count(), 1, "{text}");
    let verdicts = &nests(&folder, "k.loop")[0]["verdicts"];
    let summary = |at: usize| json!([verdicts[at]["statements"][0]["text"], verdicts[at]["lanes"]]);
    assert_eq!(summary(0), json!(["x[i, j] = x[i, j - 1] + x[i - 1, j - 1]", 1]));
    assert_eq!(summary(1), json!(["s[i] += x[i, j]", 8]));
    assert!(verdicts[0]["reason"].as_str().unwrap().contains("(i=1, j=2) reads it"), "{text}");
}

#[test]
fn no_promise_is_advised_that_a_run_shows_to_be_false() {
    let advises_ivdep = |index: &str| {
        let source = format!(
            "kernel k(at: i32[n], y: mut f32[n]) {{ for i in 0..n {{ y[i] = sqrt(y[{index}]) / 3.0; }} }}"
        );
        changes(&nests(&Folder::new(&source), "k.loop")[0]).contains(&"ivdep")
    };
    assert!(advises_ivdep("at[i]"));
    assert!(!advises_ivdep("i * i % n"));
}

#[test]
fn a_recurrence_through_memory_has_its_latency_and_no_promise_breaks_it() {
    let folder = Folder::new(
        "kernel k(x: mut f32[n, m], s: mut f32[n]) {
            for i in 1..n { for j in 1..m { x[i, j] = x[i, j - 1] + x[i - 1, j - 1]; s[i] += x[i, j]; } }
        }",
    );
    assert!(!changes(&nests(&folder, "k.loop --fast-math")[0]).contains(&"ivdep"));
    let source = "kernel k(y: mut f32[n]) { for i in 1..n { y[i] = y[i - 1] + 1.0; } }";
    let [in_register, in_memory] = ["", "--disable promote"].map(|it| verdict(source, it));
    assert_eq!(in_memory["limit"], "latency");
    assert!(in_memory["cycles"].as_f64() > in_register["cycles"].as_f64().map(|it| 1.5 * it));
}

#[test]
fn a_bound_that_a_while_loop_changes_is_no_obstacle_and_gives_no_false_witness() {
    let folder = Folder::new(
        "kernel pairs(y: mut f32[n]) {
            let mut half = n / 2;
            while half >= 1 {
                for base in 0..n - 2 * half + 1 step 2 * half {
                    for j in 0..half {
                        let low = base + j;
                        let high = low + half;
                        let difference = y[low] - y[high];
                        y[low] += y[high];
                        y[high] = difference;
                    }
                }
                half /= 2;
            }
        }",
    );
    assert_eq!(nests(&folder, "k.loop")[0]["verdicts"][0]["lanes"], 8);
    let graph = folder.stripmine("deps k.loop --format json").json();
    let all = graph["kernels"][0]["dependences"].as_array().unwrap();
    let has_witness =
        |level: u64| all.iter().any(|it| it["level"] == level && !it["witness"].is_null());
    assert_eq!([1, 2, 3].map(has_witness), [true, false, false]);
    for n in [2, 37, 64] {
        folder.run(&format!("n={n} y=iota --verify")).notes("verified");
    }
}

#[test]
fn a_verdict_names_what_limits_the_loop() {
    let limit = |body: &str, arguments: &str| {
        let source = format!(
            "kernel k(a: f32[n], b: f32[n], c: f32[n], y: mut f32[n]) {{ for i in 1..n {{ {body} }} }}"
        );
        verdict(&source, arguments)["limit"].take()
    };
    assert_eq!(limit("y[i] = a[i];", ""), "stores");
    assert_eq!(limit("y[i] += a[i] * b[i] + c[i];", ""), "loads");
    assert_eq!(limit("y[i] = a[i] / b[i];", ""), "divider");
    assert_eq!(limit("y[i] = y[i - 1] * a[i] + b[i];", ""), "latency");
    assert_eq!(limit("y[i] = a[i];", "n=1000"), "stores");
    assert_eq!(limit("y[i] = a[i];", "n=1M"), "memory");
}

#[test]
fn the_verdict_is_that_of_the_version_which_the_call_takes() {
    let source = fs::read_to_string(repository("examples/matmul.loop")).unwrap();
    let [large, narrow] = ["", "m=300 k=300 n=3"].map(|call| verdict(&source, call));
    assert!(large["form"].as_str().unwrap().contains("tiled"), "{large}");
    assert!(!narrow["form"].as_str().unwrap().contains("tiled"), "{narrow}");
    assert!(narrow["cycles"].as_f64().unwrap() > 2.0 * large["cycles"].as_f64().unwrap());
}

#[test]
fn work_that_goes_lane_by_lane_is_called_that() {
    let by_lane = |body: &str| {
        let parameters = "t: f32[m], at: i32[n], d: i64[n], q: mut i64[n], y: mut f32[n]";
        verdict(&format!("kernel k({parameters}) {{ @vectorize for i in 0..n {{ {body} }} }}"), "")
            ["lane_by_lane"]
            .take()
    };
    assert_eq!(by_lane("y[i] = t[i];"), json!([]));
    assert_eq!(by_lane("y[i] = cos(y[i]);"), json!([]));
    assert_eq!(by_lane("q[i] = q[i] / d[i];"), json!([]));
    assert_eq!(by_lane("y[at[i]] += 1.0;"), json!(["y[at[i]]"]));
    assert_eq!(by_lane("y[i] = t[100 * i];"), json!(["t[100 * i]"]));
}

#[test]
fn details_are_behind_verbose() {
    let folder = Folder::new(SAXPY);
    let [short, long] = ["k.loop", "k.loop --verbose"].map(|line| explain(&folder, line));
    assert!(long.starts_with(&short) && short.lines().count() == 4, "{short}");
    assert!(["the last few", "load  x[i]", "do not overlap"].iter().all(|it| long.contains(it)));
    let folder = Folder::new(
        "kernel k(a: mut i32[n, m]) { for j in 1..m { for i in 0..n - 1 { a[i, j] = a[i + 1, j - 1]; } } }",
    );
    assert!(explain(&folder, "k.loop -v").contains("interchange: not legal: "));
}

#[test]
fn advice_is_given_only_where_it_helps_and_is_gone_once_followed() {
    let parameters = "by: i64, x: f32[m], at: i32[n], y: mut f32[n], b: mut u8[n]";
    let advice = |body: &str, options: &str| {
        let source = format!("kernel k({parameters}) -> f32 {{ let mut s: f32 = 0.0; {body} s }}");
        changes(&nests(&Folder::new(&source), &format!("k.loop {options}"))[0]).join(" ")
    };
    for (change, before, after, options) in [
        ("fast", "for i in 0..n { s += y[i]; }", "@fast for i in 0..n { s += y[i]; }", ""),
        (
            "ivdep",
            "for i in 0..n { y[i] = sqrt(y[at[i]]) / 3.0; }",
            "@ivdep for i in 0..n { y[i] = sqrt(y[at[i]]) / 3.0; }",
            "",
        ),
        (
            "store",
            "for i in 0..n { if b[i] > 9 { b[i] = 9; } }",
            "for i in 0..n { b[i] = if b[i] > 9 { 9 } else { b[i] }; }",
            "",
        ),
        (
            "constant",
            "for i in 0..n / 4 { b[i * by] += 1; b[i * by + 1] += 1; }",
            "",
            "--const by=2",
        ),
    ] {
        assert_eq!(advice(before, ""), change, "{before}");
        assert_eq!(advice(if after.is_empty() { before } else { after }, options), "", "{after}");
    }
    // No order of its operations would free this recurrence.
    assert_eq!(advice("for i in 0..n { s = sqrt(s) + y[i]; }", ""), "");
    assert_eq!(advice("for i in 0..n { y[i] = exp(y[i]); }", ""), "");
}

#[test]
fn advice_for_c_is_what_applies_to_it() {
    let Some(folder) = c_file(
        "void smooth(int n, float a, const float *x, float *y) { for (int i = 1; i < n; i++) y[i] = a * x[i] + (1 - a) * y[i - 1]; }
         void spread(int n, int step, const unsigned char *g, unsigned char *o) { for (int i = 0; i < n; i++) { o[0] = o[1] = o[2] = g[i]; o += step; } }
         void lag3(int n, float *a) { for (int i = 3; i < n; i++) a[i] = 0.5f * a[i - 3] + 1; }
         void scale(int n, float *a) { for (int i = 0; i < n; i++) a[i] = a[i] * 0.1 + 0.3; }",
    ) else {
        return;
    };
    let text = |kernel: &str| on_one_line(&explain(&folder, &format!("k.c --kernel {kernel} -v")));
    let [smooth, spread, lag3, scale] = ["smooth", "spread", "lag3", "scale"].map(text);
    assert!(smooth.contains("`--fast-math`") && !smooth.contains("pragma"), "{smooth}");
    assert!(
        smooth.contains("`x` has at least `n` elements") && !smooth.contains(" as i"),
        "{smooth}"
    );
    assert_eq!(changes(&nests(&folder, "k.c --kernel spread")[0]), ["constant"]);
    assert!(spread.contains("scalar unless `step == 1`") && spread.contains("`--const step=3`"));
    assert!(spread.contains("the accesses to `o` stay in bounds"), "{spread}");
    assert!(lag3.contains("wrote 3 iterations earlier") && !lag3.contains("one before"), "{lag3}");
    assert!(scale.contains("making `0.1` and `0.3` `float`"), "{scale}");

    let graph = folder.stripmine("deps k.c --kernel spread --format json").json();
    let statements = graph["kernels"][0]["statements"].as_array().unwrap().iter();
    let texts: Value = statements.map(|it| it["text"].clone()).collect();
    assert_eq!(
        texts,
        json!(["for (int i = 0; i < n; i++)", "o[0] = o[1] = o[2] = g[i]", "o += step"])
    );
}

#[test]
fn loops_in_headers_and_macros_are_reported_where_they_are_written() {
    let Some(folder) = c_file(
        "#include \"k.h\"
         void user(int n, float *a, float *s) { two_loops(n, a, s); }
         #define SCALE(v, m) (((v) * (m)) >> 8)
         #define EACH(i, n) for (int i = 0; i < (n); i++)
         void scale(int n, int m, unsigned char *p) { EACH(i, n) p[i] = SCALE(p[i], m); }
         void expands(int n, float *x, float *t) { TWO_LOOPS(x, t); }",
    ) else {
        return;
    };
    folder.write(
        "k.h",
        "static inline void two_loops(int n, float *a, float *s) {
             for (int i = 0; i < n; i++) a[i] *= 2;
             for (int i = 0; i < n; i++) *s += a[i];
         }
         #define TWO_LOOPS(a, s) do { \\
             for (int i = 0; i < n; i++) a[i] *= 2; \\
             for (int i = 0; i < n; i++) *s += a[i]; \\
         } while (0)",
    );
    let report = folder.stripmine("explain k.c --simd 256 --format json").json();
    let loops = |kernel: usize| -> Value {
        let summary = |it: &Value| {
            json!([it["file"], it["line"], it["vectorized"], it["accesses"][0]["text"]])
        };
        report["kernels"][kernel]["loops"].as_array().unwrap().iter().map(summary).collect()
    };
    assert_eq!(loops(0), json!([["k.h", 2, true, "a[i]"], ["k.h", 3, false, "*s"]]));
    assert_eq!(loops(1), json!([[null, 5, true, "p[i]"]]));
    assert_eq!(loops(2), json!([["k.h", 6, true, "a[i]"], ["k.h", 7, false, "*s"]]));
    assert!(explain(&folder, "k.c --kernel user").contains("--> k.h\n    2 | for (int i"));
    assert!(explain(&folder, "k.c --kernel user --format html").contains(" *= 2;"));
}

#[test]
fn a_function_that_is_inlined_twice_gets_a_verdict_in_each_nest() {
    let Some(folder) = c_file(
        "static float dot(int n, const float *a, const float *b) {
             float s = 0;
             for (int i = 0; i < n; i++) s += a[i] * b[i];
             return s;
         }
         float both(int n, int m, const float *a, const float *b, float *c) {
             float energy = dot(n, a, a);
             for (int i = 0; i < m; i++) c[i] = dot(n, a, b + i);
             return energy;
         }",
    ) else {
        return;
    };
    let nests = nests(&folder, "k.c --kernel both");
    let [alone, inside] = [0, 1].map(|at| &nests[at]["verdicts"][0]);
    assert!(alone["reason"].as_str().unwrap().contains("floating-point sum"), "{alone}");
    let form = inside["form"].as_str().unwrap();
    assert!(form.starts_with("vectorized along the outer loop"), "{inside}");
    assert!(inside["cycles"].as_f64().unwrap() < 1.0, "{inside}");
}

#[test]
fn a_period_that_a_pass_makes_a_bound_of_does_not_inflate_the_estimate() {
    let source = "kernel k(w: i64, q: f32[n], s: f32[m], y: out f32[n]) {
        for i in 0..n { y[i] = q[i] * s[i / w]; }
    }";
    let verdict = verdict(source, "");
    assert!(verdict["lanes"] == 8 && verdict["cycles"].as_f64().unwrap() < 1.0, "{verdict}");
}

#[test]
fn reports_on_c_have_its_members_and_none_of_the_arithmetic_of_guards() {
    let Some(folder) = c_file(
        "struct image { int w, h; unsigned char *data; };
         void invert(struct image *im) {
             for (int y = 1; y <= im->h; y++)
                 for (int x = 0; x < im->w; x++) im->data[(y - 1) * im->w + x] ^= 255;
         }
         void add(int h, int w, float *a) {
             for (int y = 0; y < h; y++) for (int x = 0; x < w; x++) a[y * w + x] += x;
         }
         void count(int n, const unsigned char *p, int *bins) { for (int i = 0; i < n; i++) bins[p[i]]++; }",
    ) else {
        return;
    };
    let text = on_one_line(&explain(&folder, "k.c -v"));
    for expected in [
        "the stores to `im->data`",
        "`a` has at least `h * w` elements",
        "reason: `bins[p[i]]` may read what `bins[p[i]]` wrote",
        "5 loops: 2 vectorized, 2 unrolled or nested with a vector loop, 1 left scalar",
    ] {
        assert!(text.contains(expected), "no {expected} in {text}");
    }
    assert!(!text.contains("21474"), "{text}");
}

fn names(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with(|c: char| !c.is_ascii_digit()))
}

/// The names in the parts of a report that are code: quotes, witnesses, schedules and statements.
fn names_in(report: &Value, field: &str, found: &mut BTreeSet<String>) {
    match report {
        Value::Array(items) => items.iter().for_each(|item| names_in(item, field, found)),
        Value::Object(fields) => {
            fields.iter().for_each(|(field, value)| names_in(value, field, found))
        }
        Value::String(text) => {
            const CODE: [&str; 9] = [
                "var",
                "on",
                "reads",
                "writes",
                "assumes",
                "assumes_disjoint",
                "vanishes_if",
                "symbolic_distance",
                "lane_by_lane",
            ];
            // A directive or an option is advice.
            let is_advice = |quote: &&str| {
                quote.starts_with(['@', '-', '#'])
                    || ["restrict", "float", "novector"].contains(quote)
            };
            let quotes = text.split('`').skip(1).step_by(2).filter(|quote| !is_advice(quote));
            let prose = text.split('`').step_by(2);
            let values =
                prose.clone().flat_map(|it| it.split(' ')).filter(|word| word.contains(['=', '[']));
            let schedules = prose
                .filter(|it| it.contains('→'))
                .flat_map(|it| it.split(['(', ')']).skip(1).step_by(2));
            let whole = CODE.contains(&field).then_some(text.as_str());
            found.extend(
                quotes
                    .chain(values)
                    .chain(schedules)
                    .chain(whole)
                    .flat_map(names)
                    .map(str::to_owned),
            );
        }
        _ => {}
    }
}

fn assert_has_only_its_own_names(folder: &Folder, file: &str) {
    let (source, mut found) = (String::from_utf8(folder.read(file)).unwrap(), BTreeSet::new());
    for command in ["explain", "deps"] {
        names_in(
            &folder.stripmine(&format!("{command} {file} --simd 256 --format json")).json()["kernels"],
            "",
            &mut found,
        );
    }
    assert!(found.len() >= 5, "{file} gives {found:?}");
    let code = source.lines().map(|line| line.split("//").next().unwrap());
    code.flat_map(names).for_each(|name| _ = found.remove(name));
    assert!(found.is_empty(), "{file} lacks {found:?}");
}

fn corpus() -> Vec<(String, Folder)> {
    let paths =
        fs::read_dir(repository("tests/cases/corpus")).unwrap().map(|it| it.unwrap().path());
    let with_folder = |path: std::path::PathBuf| {
        let (name, folder) = (path.file_stem().unwrap().display().to_string(), Folder::new(""));
        folder.write(&format!("{name}.loop"), fs::read(path).unwrap());
        (name, folder)
    };
    paths.map(with_folder).collect()
}

#[test]
fn the_reports_on_the_corpus_have_only_its_names() {
    for (name, folder) in corpus() {
        assert_has_only_its_own_names(&folder, &format!("{name}.loop"));
    }
}

#[test]
fn the_reports_on_c_have_only_its_names() {
    let Some(folder) = c_file("") else { return };
    for path in ["examples/import/twins.c", "tests/c/images.c"] {
        folder.write("k.c", fs::read(repository(path)).unwrap());
        assert_has_only_its_own_names(&folder, "k.c");
    }
    for (name, folder) in corpus() {
        folder.stripmine(&format!("compile {name}.loop -o {name}.c")).ok();
        assert_has_only_its_own_names(&folder, &format!("{name}.c"));
    }
}

#[test]
fn a_nest_has_a_verdict_when_its_innermost_loop_is_written_out() {
    let folder = Folder::new(
        "kernel rows(x: f32[n, 8, 8], t: f32[8, 8], y: out f32[n, 8, 8]) {
             for b in 0..n { for r in 0..8 { for u in 0..8 {
                 let mut s: f32 = 0.0;
                 for k in 0..8 { s += x[b, r, k] * t[u, k]; }
                 y[b, r, u] = s;
             } } }
         }",
    );
    let report = folder.stripmine("explain k.loop --simd 256 --format json").json();
    assert_eq!(report["kernels"][0]["nests"][0]["verdicts"][0]["lanes"], 8);
}
