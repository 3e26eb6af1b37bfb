//! An access gets a warning if it is sure to fail, and only then.

use stripmine_analysis::out_of_bounds_warnings;

fn warnings(body: &str) -> Vec<String> {
    let text = format!("kernel k(a: mut i32[n], b: i32[m], x: mut i32[n, m], d: i64) {{ {body} }}");
    out_of_bounds_warnings(&crate::kernel(&text))
        .into_iter()
        .map(|warning| warning.message)
        .collect()
}

#[test]
fn a_sure_failure_has_a_witness() {
    for (body, expected) in [
        (
            "for i in 0..n { for j in 0..m { x[i][j] = x[i][j - 1]; } }",
            "`x[i, j - 1]` is out of bounds: with n=1, m=1, iteration (i=0, j=0) reads x[0, -1], and \
             subscripts start at 0",
        ),
        (
            "for i in 0..=n { a[i] += 1; }",
            "`a[i]` is out of bounds: with n=0, m=0, iteration i=0 reads a[0], and the extent is 0",
        ),
        (
            "if b[0] > 0 { a[n] = 1; }",
            "`a[n]` is out of bounds: with n=0, m=0, it writes a[0], and the extent is 0",
        ),
    ] {
        assert_eq!(warnings(body), [expected]);
    }
    assert_eq!(warnings("for i in n..0 step -1 { a[i] = 0; }").len(), 1);
    assert_eq!(warnings("let mut t: i32[4]; for i in 0..5 { t[i] = 0; }").len(), 1);
}

#[test]
fn what_some_call_survives_gets_none() {
    for body in [
        "for i in 0..n { a[i] = b[i]; }",
        "for i in d..n { a[i] = a[i - d]; }",
        "for i in 0..n { if i > 0 && a[i - 1] > 0 { a[i] = 0; } }",
        "for i in 0..n { if i % 2 == 1 { a[i] = a[i - 1]; } }",
        "for i in 0..n { if i >= d { a[i] = a[i - 1]; } }",
        "for i in 0..n { if i + 1 < m { a[i] = a[i + 1]; } }",
        "for i in 0..n { if a[i] > 0 { a[i + 1] = 0; } }",
        "for i in 0..n step 2 { a[i + 1] = 0; }",
        "for i in 0..n step d { a[i + 1] = 0; }",
        "for i in 0..n + 100 { if a[i] == 0 { break; } }",
        "for i in 0..n { for j in 0..i { a[i - 1] += 1; } }",
    ] {
        assert_eq!(warnings(body), [""; 0], "{body}");
    }
}
