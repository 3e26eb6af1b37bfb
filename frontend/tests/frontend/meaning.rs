//! What literals, operators and statements mean.

use stripmine_ir::{CmpOp, Scalar, Value};

use crate::support::{body, compile, kernel, outcome};

fn value(ty: &str, expr: &str) -> String {
    outcome(&format!("kernel k() -> {ty} {{ {expr} }}"), &[])
}

#[test]
fn literals() {
    for (ty, text, expected) in [
        ("i64", "1_000 + 0xff + 0b101 + 0o17", "1275"),
        ("u8", r"b',' + b'\n' + b'\x01' + b'\''", "94"),
        ("f64", "1. + .5 + 1e-3 + 2E+1", "21.501"),
        ("i8", "-128", "-128"),
        ("i64", "-9223372036854775808", "-9223372036854775808"),
        ("u64", "0xffff_ffff_ffff_ffff", "18446744073709551615"),
        ("f32", "1 / 4", "0.25"),
        ("f32", "-0", "-0.0"),
        ("f64", "100000000000000000000000", "1e23"),
        ("f32", "-inf", "-inf"),
        ("u32", "to_bits(-nan)", "4290772992"),
        ("f32", "from_bits(0x3f800000)", "1.0"),
        // By way of `f64` this would round to a tie, and then down to 1.
        ("f32", "1.00000005960464477539062500000000001", "1.0000001"),
        ("u8", "300 as u8", "44"),
        ("f32", "(1 / 4) as f32", "0.0"),
        ("i32", "(255u8 + 1) as i32", "0"),
    ] {
        assert_eq!(value(ty, text), expected, "{text}");
    }
}

#[test]
fn precedence_is_that_of_rust() {
    for (ty, text, expected) in [
        ("i64", "1 + 2 * 3 - 4 - 1", "2"),
        ("i64", "1 << 2 + 1", "8"),
        ("i64", "1 | 6 ^ 3 & 5 << 1", "5"),
        ("u8", "-1 as u8 / 2", "127"),
        ("bool", "1 & 3 == 1", "true"),
        ("bool", "true || true && false", "true"),
        ("i64", "if 1 > 2 { 1 } else if 2 > 1 { 2 } else { 3 } * 5", "10"),
    ] {
        assert_eq!(value(ty, text), expected, "{text}");
    }
}

#[test]
fn a_variable_of_literals_takes_its_type_from_its_uses() {
    let type_of_s = |statements: &str| {
        let text = format!("kernel k(b: u8, w: i32, x: f32, n: i64) {{ {statements} }}");
        kernel(&text).vars.values().find(|var| var.name == "s").unwrap().ty
    };
    assert_eq!(type_of_s("let mut s = 0; s += x;"), Scalar::F32);
    assert_eq!(type_of_s("let s = 0; let t = s; let u = t + w;"), Scalar::I32);
    assert_eq!(type_of_s("let s = 1; let t = s as f32;"), Scalar::I64);
    assert_eq!(type_of_s("let s = 1; let t = sqrt(s);"), Scalar::F64);
    assert_eq!(type_of_s("let mut s; s = true;"), Scalar::Bool);
    assert_eq!(type_of_s("let s = 1; let t = b << s;"), Scalar::I64);
    assert_eq!(type_of_s("let s = 1; let t = from_bits(s) + x;"), Scalar::U32);
    // A comparison decides only what nothing else does, and then for its widest partner.
    assert_eq!(type_of_s("let s = 0; let t = s < b;"), Scalar::U8);
    assert_eq!(type_of_s("let s = 0; let t = s < n; let u = s + w;"), Scalar::I32);
    assert_eq!(type_of_s("let s = 0; let t = s < b && s < n;"), Scalar::I64);
}

#[test]
fn any_two_integers_compare_by_value() {
    let integers = || Scalar::ALL.into_iter().filter(|ty| ty.is_integer());
    for (a, b) in integers().flat_map(|a| integers().map(move |b| (a, b))) {
        let tests = CmpOp::ALL.map(|op| format!("x as {a} {} y as {b}", op.symbol()));
        let (results, tests) = (["bool"; 6].join(", "), tests.join(", "));
        let text = format!("kernel k(x: i64, y: i64) -> ({results}) {{ ({tests}) }}");
        for [x, y] in [[-1, -1], [-1, 0], [0, -1], [5, 5], [i64::MIN, i64::MAX], [128, 127]] {
            let [p, q] = [(a, x), (b, y)].map(|(ty, n)| Value::integer(ty, n.into()).as_i128());
            let expected = [p == q, p != q, p < q, p <= q, p > q, p >= q].map(|t| t.to_string());
            assert_eq!(outcome(&text, &[x, y]), expected.join(" "), "{p}{a} and {q}{b}");
        }
    }
}

#[test]
fn mixed_comparisons_use_the_narrowest_exact_type() {
    let test = |text| body(&format!("kernel k(a: u8, b: i8, c: u32) -> bool {{ {text} }}"));
    assert_eq!(test("a < b"), "return a as i16 < b as i16;");
    assert_eq!(test("a < c"), "return a as u32 < c;");
    assert_eq!(test("c == 7i64"), "return c == 7;");
    assert_eq!(test("a < 256"), "return a as i16 < 256;");
}

#[test]
fn only_what_is_needed_is_evaluated_and_all_of_that_counts() {
    let run = |code: &str, x| outcome(&format!("kernel k(x: i64) -> bool {{ {code} }}"), &[x]);
    assert_eq!(run("x != 0 && 1 / x == 1", 0), "false");
    assert_eq!(run("x == 0 || 1 / x == 1", 0), "true");
    assert_eq!(run("(if x == 0 { 0 } else { 1 / x }) == 0", 0), "true");
    assert_eq!(run("let unused = 1 / x; true", 0), "zero_divisor");
    assert_eq!(run("abs(1 / x); true", 0), "zero_divisor");
    assert_eq!(run("x - 1 < (1 / x) as u64", 0), "zero_divisor");
    assert_eq!(run("1 / 0 == x", 0), "zero_divisor");
}

#[test]
fn only_a_constant_step_counts_down() {
    let count = |setup: &str, step: &str| {
        let text = format!(
            "const BACK: i32 = -2;
             fn count(by: i64) -> i64 {{ let mut n = 0; {setup} for i in 9..=0 step {step} {{ n += 1; }} n }}
             kernel k() -> i64 {{ count(-1) }}"
        );
        outcome(&text, &[])
    };
    assert_eq!(count("", "-1"), "10");
    assert_eq!(count("", "BACK * 2 + 1"), "4");
    assert_eq!(count("", "by"), "bad_step");
    assert_eq!(count("", "by + 1"), "bad_step");
    assert_eq!(count("let s = -1;", "s"), "bad_step");
}

#[test]
fn labels_shadowing_and_zero_defaults() {
    let text = "kernel k(n: i64) -> (i64, f32, i64) {
        let mut steps: i64;
        let zero: f32;
        'outer: for i in 0..n {
            let mut t: i64[2];
            t[1] += 1;
            for j in 0..n { if j == 2 { continue 'outer; } if i == 3 { break 'outer; } steps += t[1]; }
        }
        let n = n * 2;
        'skip: { if n > 0 { let n = 0; break 'skip; } steps = -1; }
        (steps, zero, n)
    }";
    assert_eq!(outcome(text, &[9]), "6 0.0 18");
}

#[test]
fn constants_come_in_any_order_and_may_call_functions() {
    let text = "kernel k(i: i64) -> (i64, f64, u8) { (TABLE[1, i], ROOT, TEXT[N]) }
        const TABLE: i64[N, N] = [[1, 2], [pick(N), 4]];
        const ROOT: f64 = exp(log(4) / 2);
        const TEXT: u8[3] = b\"abc\";
        const N: i64 = 2;
        fn pick(x: i64) -> i64 { let mut y = x; if x > 1 { y *= 10; } y }";
    assert_eq!(outcome(text, &[0]), "20 2.0 99");
    assert_eq!(outcome(text, &[2]), "out_of_bounds");
}

#[test]
fn records_are_copied_field_by_field() {
    let text = "record Inner { flag: bool, wide: i16[5, 5] }
        record Outer { id: u8, inner: Inner[2] }
        fn peek(r: Inner) -> i16 { r.wide[4][3] }
        kernel k(i: i64) -> (i16, i16, u8) {
            let mut all: Outer[3];
            all[0].id = 7;
            all[0].inner[1].wide[4, 3] = 5;
            let first = all[0];
            all[i] = first;
            all[0].inner[1] = all[0].inner[0];
            (peek(all[0].inner[1]), peek(all[i].inner[1]), all[i].id)
        }";
    assert_eq!(outcome(text, &[2]), "0 5 7");
    assert_eq!(outcome(text, &[3]), "out_of_bounds");
}

#[test]
fn few_words_are_reserved() {
    compile(
        "record out { step: f32, kernel: u8 }
         fn exact(record: i64) -> i64 { record }
         kernel exp(out: out f32[step], kernel: f32[3, 3], restrict: out, packed: i64) {
             let mut max = max(kernel[0, 0], restrict.step);
             for i in 0..step step exact(packed) { let y = exp(max); out[i] = y; }
         }",
    );
}

#[test]
fn a_kernel_hides_a_built_in_function_only_where_it_could_be_meant() {
    let text = "kernel abs(x: i64[n]) -> i64 { 100 }
        kernel k(x: i64) -> (i64, i64) {
            let mut t: i64[1];
            t[0] = x;
            let (whole) = abs(t);
            let element = abs(t[0]);
            (whole, element)
        }";
    assert_eq!(outcome(text, &[-3]), "100 3");
}

#[test]
fn sizes_are_in_the_order_in_which_they_stand_alone() {
    let kernel = kernel("const C: i64 = 2; kernel k(a: f32[n + m, C], b: f32[m, s, n], s: i32) {}");
    let sizes: Vec<_> = kernel.sizes.iter().map(|&size| &kernel.vars[size].name).collect();
    assert_eq!(sizes, ["m", "n"]);
}

#[test]
fn exact_sees_constants_wrap() {
    assert_eq!(value("bool", "exact(9223372036854775807 + 1 < 0)"), "false");
    assert_eq!(value("bool", "9223372036854775807 + 1 < 0"), "true");
}
