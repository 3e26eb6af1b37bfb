//! Which subscripts lose their checks, and under what guard.

use stripmine_ir::loops::{ExprKind, Place, StmtKind, print, walk_exprs, walk_stmts};
use stripmine_passes::{Context, pipeline};

use crate::{only, parse};

/// The references that stay checked, and the conditions that are assumed.
fn bounds(signature: &str, body: &str) -> (Vec<String>, Vec<String>) {
    let options = only("vectorize");
    let mut kernel = parse(&format!("kernel test({signature}) {{ {body} }}"));
    let mut context = Context::new(&options);
    pipeline::run(&mut kernel, &mut context);
    let mut checked = Vec::new();
    let mut note = |place: &Place| {
        checked.extend((!place.is_in_bounds()).then(|| print::place(&kernel, place)))
    };
    walk_exprs(&kernel.body, &mut |expr| {
        if let ExprKind::Load(place) = &expr.kind {
            note(place);
        }
    });
    walk_stmts(&kernel.body, &mut |stmt| {
        if let StmtKind::Store(place, _) = &stmt.kind {
            note(place);
        }
    });
    let assumed =
        context.assumptions.iter().map(|each| print::expr(&kernel, &each.condition(&kernel)));
    (checked, assumed.collect())
}

const ARRAYS: &str = "x: u8[n], y: mut u8[n], twice: mut u8[2 * n], bits: u8[(n + 7) / 8], \
                      table: u8[256], other: mut u8[m], k: i64";

#[test]
fn these_need_no_guard() {
    for body in [
        "for i in 0..n { y[i] = table[x[i]] + table[i & 63] + bits[i >> 3]; }",
        "for i in 0..n { y[i] = x[max(i - 1, 0)] + x[min(i + 1, n - 1)] + x[(i + 1) % n]; }",
        "for i in 0..n { let next = (i + 1) % n; y[next] = 0; }",
        "for i in 0..n { if i > 0 && x[i - 1] > 0 { y[i - 1] = 0; } }",
        "for i in 0..n { if i >= m { break; } other[i] = 0; }",
        "for i in n - 1..=0 step -1 { for j in 0..i { y[i - j] = x[i - 1]; } }",
        "let mut c: i64 = 0; for i in 0..n { if x[i] > 0 { y[c] = 1; c += 1; } }",
        "let mut c: i64 = 0; for i in 0..n { y[c] = 1; c += (x[i] > 0) as i64; }",
        "let mut c = n; for i in 0..n { if x[i] > 0 { c -= 1; y[c] = 1; } }",
        "let mut c: i64 = 0; for i in 0..n { if x[i] > 0 && c < m { other[c] = 1; c += 1; } }",
        "let mut c: i64 = 0; for i in 0..n { twice[c] = 0; c += 1; if x[i] > 0 { twice[c] = 1; c += 1; } }",
        "let mut c: i64 = 0; for i in 0..n { c += (x[i] > 0) as i64; } for j in 0..c { y[j] = 0; }",
        "let mut i: i64 = 0; while i < n { y[i] = 0; i += 1 + (x[i] & 3) as i64; }",
    ] {
        assert_eq!(bounds(ARRAYS, body), (vec![], vec![]), "{body}");
    }
}

#[test]
fn these_need_one_condition() {
    for (body, condition) in [
        ("for i in 0..n { other[i] = 0; }", "n <= m"),
        ("for i in 0..n { if x[i] > 0 { other[i] = 0; } }", "n <= m"),
        ("for i in k..n { y[i] = 0; }", "k >= 0"),
        ("for i in 0..n { for j in i + 1..n { other[i + 1] = 0; } }", "n <= m || n <= 1"),
        ("if k > 0 { other[k] = 0; }", "k < m || k <= 0"),
    ] {
        assert_eq!(bounds(ARRAYS, body), (vec![], vec![condition.to_owned()]), "{body}");
    }
}

#[test]
fn these_stay_checked() {
    for (body, reference) in [
        ("for i in 0..n { other[x[i]] = 0; }", "other[x[i]]"),
        ("for i in 0..=n { y[i] = 0; }", "y[i]"),
        ("for i in 0..n { if x[i] > 0 { y[i + 1] = 0; } }", "y[i + 1]"),
        ("for i in 0..n { if i % 2 == 1 { other[i / 2] = 0; } }", "other[i / 2]"),
        ("let mut c: i64 = 0; for i in 0..n { if x[i] > 0 { other[c] = 1; c += 1; } }", "other[c]"),
        ("let mut c: i64 = 0; for i in 0..n { if x[i] > 0 { c += 1; y[c] = 1; } }", "y[c]"),
        ("let mut c: i8 = 0; for i in 0..n { if x[i] > 0 { y[c] = 1; c += 1; } }", "y[c]"),
    ] {
        assert_eq!(bounds(ARRAYS, body), (vec![reference.to_owned()], vec![]), "{body}");
    }
}
