//! Up to a limit everything compiles, and past it the error names the limit. Tests run on threads
//! with a stack of 2 MiB.

use stripmine_ir::loops::{Expr, MAX_EXPR_DEPTH, walk_stmts};

use crate::support::{errors, kernel, outcome};

fn returning(expr: &str) -> String {
    format!(
        "fn id(x: i64) -> i64 {{ x }} kernel k(x: i64) -> i64 {{ let t: i64[1]; return {expr}; }}"
    )
}

fn nest(open: &str, core: &str, close: &str, depth: usize) -> String {
    [open.repeat(depth), core.to_owned(), close.repeat(depth)].concat()
}

fn assert_refused(text: &str, limit: &str) {
    let found = errors(text);
    assert!(found.lines().next().is_some_and(|line| line.contains(limit)), "{found}");
}

#[test]
fn brackets_nest_256_deep() {
    for (open, close, expected) in [
        ("(1 + ", ")", "255"),
        ("id(", ")", "0"),
        ("t[", "]", "0"),
        ("-", "", "0"),
        ("0 | 0 ^ x & x << x + x * (", ")", "0"),
    ] {
        assert_eq!(outcome(&returning(&nest(open, "x", close, 255)), &[0]), expected);
        assert_refused(&returning(&nest(open, "x", close, 257)), "limit of 256");
    }
    kernel(&returning(&nest("if x > 0 { 1 } else { 1 + ", "x", " }", 255)));
    kernel(&returning(&format!("({}) as i64", nest("x > 0 || x < 0 && (", "x == 0", ")", 254))));
    let blocks = |depth| format!("kernel k(c: bool) {{ {} }}", nest("if c {", "", "}", depth));
    kernel(&blocks(255));
    assert_refused(&blocks(256), "limit of 256");
    assert_refused(&"(".repeat(1 << 20), "limit of 256");
}

#[test]
fn loops_nest_32_deep() {
    let loops = |depth, core| nest("for i in 0..1 {", core, "}", depth);
    kernel(&format!("kernel k() {{ {} }}", loops(32, "")));
    assert_refused(&format!("kernel k() {{ {} }}", loops(33, "")), "limit of 32");
    let inlined =
        format!("kernel a() {{ {} }} kernel k() {{ {} }}", loops(20, ""), loops(13, "a();"));
    assert_refused(&inlined, "limit of 32");
}

#[test]
fn a_flat_sum_is_cut_into_shallow_parts() {
    fn depth(expr: &Expr) -> usize {
        let mut deepest = 0;
        expr.for_each_operand(|operand| deepest = deepest.max(depth(operand)));
        deepest + 1
    }
    let sum = returning(&vec!["x"; 10_000].join(" + "));
    assert_eq!(outcome(&sum, &[3]), "30000");
    walk_stmts(&kernel(&sum).body, &mut |stmt| {
        stmt.for_each_expr(|expr| assert!(depth(expr) <= MAX_EXPR_DEPTH))
    });
}

#[test]
fn long_chains_stay_flat() {
    let arms = |arm: fn(usize) -> String| (0..1000).map(arm).collect::<String>();
    let choice = arms(|i| format!("if x == {i} {{ {} }} else ", 2 * i)) + "{ -1 }";
    let early = arms(|i| format!("if x == {i} {{ return {}; }}", 2 * i)) + "-1";
    for text in [
        returning(&choice),
        format!("kernel k(x: i64) -> i64 {{ {choice} }}"),
        format!("fn f(x: i64) -> i64 {{ {early} }} kernel k(x: i64) -> i64 {{ f(x) }}"),
    ] {
        assert_eq!(outcome(&text, &[999]), "1998");
    }
    let all = vec!["x != 0 && 1 / x == 1"; 1000].join(" && ");
    assert_eq!(outcome(&returning(&format!("({all}) as i64")), &[0]), "0");
}

fn chain(length: usize, link: &str) -> String {
    let link = |i: usize| {
        format!("fn g{}(x: i64) -> i64 {{ {} }}", i + 1, link.replace('#', &format!("g{i}")))
    };
    let links: String = (0..length).map(link).collect();
    format!("fn g0(x: i64) -> i64 {{ x }} {links} kernel k(x: i64) -> i64 {{ g{length}(x) }}")
}

#[test]
fn calls_chain_to_any_depth() {
    assert_eq!(outcome(&chain(3000, "#(x) + 1"), &[0]), "3000");
    assert_refused(&chain(1000, "if x < 0 { return 0; } let y = #(x); y"), "limit of 256");
}

#[test]
fn inlining_stops_at_a_million_operations() {
    assert_refused(&chain(60, "#(1) + #(1)"), "limit of 1000000 operations");
}

#[test]
fn sizes_and_ranks() {
    assert_refused(&" ".repeat((16 << 20) + 1), "limit is 16 MiB");
    assert_refused("kernel k(x: f32[n, n, n, n, n, n, n, n, n]) {}", "limit is 8");
    assert_refused("record R { a: u8[1 << 30, 1 << 30] }", "limit of 2^48");
}
