//! Each mistake gets one error, with its cause and its fix.

use crate::support::errors;

fn assert_one_error(text: &str, expected: &[&str]) {
    let found = errors(text);
    assert_eq!(found.matches("error: ").count(), 1, "{found}");
    for part in expected {
        assert!(found.contains(part), "expected {part:?} in\n{found}");
    }
}

/// Each case is some statements, in a kernel with a few things to misuse.
fn check_statements(cases: &[(&str, &[&str])]) {
    for (statements, expected) in cases {
        let text = format!(
            "record Point {{ mass: f32 }} const LIMIT: i32 = 3;
             fn pair(x: f32[n]) -> (f32, f32) {{ (x[0], x[1]) }}
             kernel fill(y: mut f32[n]) -> i64 {{ n }}
             kernel k(gain: f32, x: f32[n], y: mut f32[n], p: mut Point[n], grid: u8[n, n]) {{
                 {statements}
             }}"
        );
        assert_one_error(&text, expected);
    }
}

#[test]
fn an_error_shows_its_line_cause_and_fix() {
    let text = "kernel ramp(y: out f32[n]) {\n    for i in 0..n { y[i] = 0.5f32 * i; }\n}\n";
    let expected = "\
error: expected f32, found i64
 --> test.loop:2:37
  |
2 |     for i in 0..n { y[i] = 0.5f32 * i; }
  |                                     ^
  |
  = help: write `i as f32`
";
    assert_eq!(errors(text), expected);
}

#[test]
fn several_errors_are_reported_in_order() {
    let lines = |text| {
        let found = errors(text);
        let places = found.lines().filter_map(|line| line.split("test.loop:").nth(1));
        places.map(|place| place.split(':').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let syntax =
        "kernel a(x f32) {}\nkernel b() {\nlet x = ;\nlet y = 1\nif y { y = (; }\n}\nrecord {}";
    assert_eq!(lines(syntax), ["1", "3", "4", "5", "7"]);
    assert_eq!(
        lines("kernel a() {\nlet x = y;\nlet z = x + 1;\nw = z;\n}\nconst C: u8 = 256;"),
        ["2", "4", "6"]
    );
    assert_eq!(lines(&"const A: i64 = ;\n".repeat(100)).len(), 20);
}

#[test]
fn related_places_are_shown_however_far_away() {
    for gap in [1, 100_000] {
        let text = format!("\nconst A: u8 = 1;{}const A: u8 = 2;", "\n".repeat(gap));
        let position = format!("test.loop:{}:7", gap + 2);
        assert_one_error(&text, &[&position, "2 | const A: u8 = 1;", "- first here"]);
    }
}

#[test]
fn habits_from_other_languages() {
    check_statements(&[
        (
            "for (int i = 0; i < n; i++) { y[i] = 0; }",
            &["no C-style `for`", "`for i in 0..n { … }`"],
        ),
        ("for (i = n - 1; i >= 0; --i) {}", &["`for i in n - 1..=0 step -1 { … }`"]),
        ("for i in (0..n).rev() {}", &["no methods", "`for i in n - 1..=0 step -1`"]),
        ("for i in range(n) {}", &["`for i in 0..n`"]),
        ("let mut i = 0; i++;", &["there is no `++`", "write `i += 1;`"]),
        ("float sum = 0;", &["`let mut name: f32 = …;`"]),
        ("let a: double = 0;", &["unknown type `double`", "write `f64`"]),
        ("y[0] = gain ** 2;", &["`pow(x, y)`"]),
        ("y[0] = gain.sqrt();", &["no methods", "`sqrt(gain, …)`"]),
        ("y[0] = f32(n);", &["`x as f32`"]),
        ("y[0] = 1.0f;", &["`f` is not a suffix"]),
        ("y[0] = x(0);", &["`x[i]`"]),
        ("if n = 0 {}", &["compare with `==`"]),
        ("if 0 < n < 5 {}", &["cannot be chained"]),
        ("if n {}", &["expected bool, found i64", "`n != 0`"]),
        ("if grid[0, 0] == 'a' {}", &["`b'a'`"]),
        ("y[0] = 1\ny[1] = 2;", &["end the statement with `;`"]),
        ("retrun n;", &["did you mean `return`?"]),
        ("let in = 1;", &["`in` is a reserved word"]),
    ]);
}

#[test]
fn names() {
    check_statements(&[
        ("y[0] = gian;", &["unknown name `gian`", "did you mean `gain`?"]),
        ("let a = limit;", &["did you mean `LIMIT`?"]),
        ("y[0] = sqrtf(gain);", &["unknown function `sqrtf`", "did you mean `sqrt`?"]),
        ("p[0].mas = 1;", &["`Point` has no field `mas`", "did you mean `mass`?"]),
        ("p.mass = 1;", &["`p[i].mass`"]),
        ("for i in 0..n {} y[i] = 0;", &["unknown name `i`"]),
        ("'rows: while true { break 'row; }", &["did you mean `'rows`?"]),
        ("'a: { continue 'a; }", &["`continue` needs a loop"]),
        ("break;", &["`break` outside a loop"]),
    ]);
}

#[test]
fn types() {
    check_statements(&[
        ("y[0] = n + 1;", &["expected f32, found i64", "`(n + 1) as f32`"]),
        ("y[0] = n * gain;", &["`n as f32`"]),
        ("let mut s: i32 = 0; s += n;", &["expected i32, found i64", "`n as i32`"]),
        ("let a: i32 = 0.5;", &["expected i32, found a float"]),
        ("y[gain] = 0;", &["a subscript needs an integer, found f32"]),
        ("y[0] = gain % 2;", &["`%` needs an integer"]),
        ("let a = sqrt(n);", &["sqrt needs a float", "`n as f64`"]),
        ("let a = n as bool;", &["nothing converts to bool"]),
        ("let a = gain < n;", &["expected f32, found i64"]),
        ("let a: u8 = 256;", &["`256` does not fit u8"]),
        ("let a: u8 = -1;", &["`-1` does not fit u8"]),
        ("let a: f32 = 1e39;", &["does not fit f32"]),
        ("let a = 0xffffffffffffffff as u64;", &["`0xffffffffffffffffu64`"]),
        ("let a: u64 = to_bits(gain);", &["expected u64, found u32"]),
        ("y[0] = x;", &["expected a scalar, found an array of f32"]),
        ("let a = grid[0];", &["a local array cannot have a value"]),
        ("let a = x[0, 0];", &["too many subscripts: `x` takes 1"]),
        ("y = x;", &["cannot assign to a whole array"]),
        ("p[0] = 1;", &["expected record `Point`"]),
    ]);
}

#[test]
fn writes() {
    check_statements(&[
        ("let s = 0; s += 1;", &["which is not `mut`", "`let mut s`", "declared here"]),
        ("x[0] = 1;", &["which is read-only", "`x: mut …`"]),
        ("fill(x);", &["which is read-only"]),
        ("gain = 1;", &["`let mut gain = gain;`"]),
        ("n = 1;", &["which is a size"]),
        ("for i in 0..n { i += 1; }", &["which is a loop variable"]),
        ("LIMIT = 1;", &["which is a constant"]),
    ]);
}

#[test]
fn calls_and_directives() {
    check_statements(&[
        ("let a = min(1);", &["`min` takes 2 arguments, but has 1 here"]),
        ("let a = pair(x);", &["has 2 results", "`let (a, b) = …;`"]),
        ("let (a, b, c) = pair(x);", &["2 results, but there are 3 names"]),
        ("let (a, b) = pair(grid);", &["found an array of u8 with 2 dimensions"]),
        ("let a = 1 + fill(y);", &["cannot be called in an expression"]),
        ("return 1;", &["`k` has 0 results"]),
        ("@vectorise for i in 0..n {}", &["did you mean `vectorize`?"]),
        ("@unroll for i in 0..n {}", &["write `@unroll(4)`"]),
        ("@unroll(0) for i in 0..n {}", &["the unroll factor lies in 1..=1024"]),
        ("@unroll(n) for i in 0..n {}", &["needs a constant, and `n` is not one"]),
        ("@vectorize(6) for i in 0..n {}", &["a power of two"]),
        ("@scalar @vectorize for i in 0..n {}", &["has `@scalar` already"]),
        ("@fast y[0] = 1;", &["a directive needs a kernel or a loop"]),
        ("for i in 0..n step LIMIT - 3 {}", &["the step cannot be zero"]),
        ("require(n > 0, wrong);", &["`out_of_bounds`"]),
    ]);
}

#[test]
fn items() {
    let cases: &[(&str, &[&str])] = &[
        ("kernal k() {}", &["did you mean `kernel`?"]),
        ("kernel k() {", &["expected `}`", "this block is open"]),
        ("kernel k() {} /* and", &["this comment never ends"]),
        ("kernel k() {} kernel k() {}", &["`k` is defined twice", "first here"]),
        ("kernel k(a: f32, a: f32) {}", &["`a` is defined twice"]),
        ("kernel k(x: f32[n + 1]) {}", &["unknown name `n`", "must stand alone"]),
        ("kernel k(x: i64[2], y: f32[x[0]]) {}", &["not arrays"]),
        ("kernel k(x: f32[]) {}", &["`f32[n]`"]),
        ("kernel k(mut x: f32[n]) {}", &["`y: mut f32[n]`"]),
        ("kernel k(a: mut f32) {}", &["passed by value"]),
        ("@ivdep kernel k() {}", &["belongs on a loop"]),
        ("kernel k(c: bool) -> i64 { if c { return 1; } }", &["without returning a value"]),
        ("kernel k(c: bool) -> i64 { if c { 1 } 2 }", &["a bare value"]),
        ("fn f(x: f32[n]) -> f32 { x[0] = 1; 0 }", &["only a `kernel` writes"]),
        ("kernel k() {} fn f() -> i64 { k(); 0 }", &["a `fn` cannot call the kernel `k`"]),
        (
            "fn f() -> i64 { g() } fn g() -> i64 { f() }",
            &["recursion: `f` calls itself through `g`"],
        ),
        ("const A: i64 = A;", &["depends on itself"]),
        ("record R { r: R }", &["contains itself"]),
        ("record R { a: u8[-1] }", &["but this is -1"]),
        ("const A: i64 = 1 / 0;", &["division by zero"]),
        ("const A: i64[3] = [1, 2];", &["expected 3 elements, found 2"]),
        ("const A: i64 = f(); fn f() -> i64 { while true {} }", &["a function with a loop"]),
    ];
    cases.iter().for_each(|(text, expected)| assert_one_error(text, expected));
}
