//! Calls of functions and kernels: what they mean, and the shape that they take in the loop IR.

use stripmine_ir::Source;
use stripmine_ir::loops::{ExprKind, walk_exprs, walk_stmts};

use crate::support::{body, kernel, outcome};

#[test]
fn returns_become_values_where_they_can() {
    let inlined = |f: &str| {
        body(&format!("fn f(x: i64) -> i64 {{ {f} }} kernel k(a: i64) -> i64 {{ f(a) }}"))
    };
    assert_eq!(inlined("x + 1"), "return a + 1;");
    assert_eq!(
        inlined("if x < 0 { return 0; } if x > 9 { return 9; } return x;"),
        "return if a < 0 { 0 } else if a > 9 { 9 } else { a };"
    );
    assert_eq!(
        inlined("if x < 0 { let y = x * x; y } else { x }"),
        "let mut f: i64 = 0; if a < 0 { let y = a * a; f = y; } else { f = a; } return f;"
    );
    assert_eq!(
        inlined("while true { return x; }"),
        "let mut f: i64 = 0; 'f: { while true { f = a; break 'f; } } return f;"
    );
}

#[test]
fn a_return_that_only_some_paths_reach_skips_the_rest() {
    let text = "fn f(x: i64) -> (i64, bool) {
            let mut y = x;
            if x > 0 { if x > 5 { return (-1, true); } y += 10; }
            if y == 0 { return (0, true); }
            (y * 2, false)
        }
        kernel k(x: i64) -> (i64, bool) { f(x) }";
    let found = [9, 1, 0, -1].map(|x| outcome(text, &[x]));
    assert_eq!(found, ["-1 true", "22 false", "0 true", "-2 false"]);
}

#[test]
fn a_call_runs_only_when_its_operand_would() {
    let run = |code: &str| {
        let f = "fn f(x: i64) -> i64 { let q = 6 / x; q }";
        outcome(&format!("{f} kernel k(x: i64) -> i64 {{ {code} }}"), &[0])
    };
    assert_eq!(run("(x != 0 && f(x) > 0) as i64"), "0");
    assert_eq!(run("(x == 0 || f(x) > 0) as i64"), "1");
    assert_eq!(run("1 + if x == 0 { 1 } else if f(x) > 0 { 2 } else { f(x) }"), "2");
    assert_eq!(run("if x == 0 { return 1; } else if f(x) > 0 { return 2; } 3"), "1");
    assert_eq!(run("let mut i = 1; while f(i) > 1 { i += 1; continue; } i"), "4");
    assert_eq!(run("f(x); 1"), "zero_divisor");
}

#[test]
fn arguments_are_evaluated_once_at_the_call() {
    let text = "kernel bump(row: mut i64[n], by: i64, unused: i64) -> i64 {
            row[0] += by; row[1] += by; row[0]
        }
        kernel k(d: i64) -> (i64, i64, i64) {
            let mut t: i64[2, 2];
            t[0, 0] = 0; t[1, 0] = 1;
            let first = bump(t[t[1, 0]], t[1, 0], 1 / d);
            bump(t[1], 1, 0);
            (first, t[1, 0], t[1, 1])
        }";
    assert_eq!(outcome(text, &[1]), "2 3 2");
    assert_eq!(outcome(text, &[0]), "zero_divisor");
}

#[test]
fn the_signature_of_the_callee_is_checked() {
    let run = |call: &str, x| {
        let text = format!(
            "kernel ignore(row: f32[n]) {{}}
             kernel pad(a: f32[n + 2], b: f32[n]) {{}}
             kernel apart(a: mut restrict f32[n], b: f32[n]) {{}}
             @fixed(n, 4) kernel four(a: f32[n]) {{}}
             kernel k(x: i64) -> i64 {{ let mut m: f32[3, 4]; let v: f32[abs(x)]; {call}; 0 }}"
        );
        outcome(&text, &[x])
    };
    assert_eq!([2, 3, -1].map(|x| run("ignore(m[x])", x)), ["0", "out_of_bounds", "out_of_bounds"]);
    assert_eq!([2, 3].map(|x| run("pad(m[0], v)", x)), ["0", "shape_mismatch"]);
    assert_eq!([0, 1].map(|x| run("apart(m[x], m[1])", x)), ["0", "overlap"]);
    assert_eq!([4, 5].map(|x| run("four(v)", x)), ["0", "fixed_value"]);
}

#[test]
fn checks_that_the_shapes_prove_are_left_out() {
    let text = "kernel copy(to: mut f32[n], from: f32[n]) { for i in 0..n { to[i] = from[i]; } }
        kernel k(a: mut f32[h, w], b: f32[w]) { for r in 0..h { copy(a[r], b); } }";
    assert_eq!(body(text), "for r in 0..h { for i in 0..w { a[r, i] = b[i]; } }");
}

#[test]
fn fast_reaches_into_callees_but_not_out_of_its_loop() {
    let text = "fn f(x: f32) -> f32 { x * x }
        kernel k(a: mut f32[n]) {
            @fast for i in 0..n { a[i] = f(a[i]) / strict(a[0] - 1); }
            a[0] = f(a[0]) + fast(a[1] + 2);
        }";
    let mut flags = Vec::new();
    walk_exprs(&kernel(text).body, &mut |expr| {
        if let ExprKind::Binary(op, ..) = expr.kind {
            flags.push(format!("{} {}", op.name(), expr.fast));
        }
    });
    assert_eq!(flags, ["mul true", "sub false", "div false", "mul false", "add true", "add false"]);
}

#[test]
fn spans_are_the_text_as_written() {
    let text = "kernel k(a: mut f32[n, n]) { @unroll(2) 'l: for i in 1..n  { a[i][ i - 1 ] += (a[0, 0] + 1) * 2; } }";
    let (source, kernel) = (Source::new("", text), kernel(text));
    let mut texts = Vec::new();
    walk_stmts(&kernel.body, &mut |stmt| texts.push(source.slice(stmt.span)));
    assert_eq!(texts, ["for i in 1..n", "a[i][ i - 1 ] += (a[0, 0] + 1) * 2"]);
    walk_exprs(&kernel.body, &mut |expr| texts.push(source.slice(expr.span)));
    for expected in ["i - 1", "a[i][ i - 1 ]", "a[0, 0] + 1", "(a[0, 0] + 1) * 2"] {
        assert!(texts.contains(&expected), "{expected} is not among {texts:?}");
    }
}
