//! Dependences that the textbooks give, and the options of a query.

use stripmine_analysis::{Dependence, DependenceGraph, Facts, LoopId, Query, Role};
use stripmine_ir::loops::{ArrayId, Kernel, print};

use crate::kernel;

fn with_body(body: &str) -> Kernel {
    kernel(&format!(
        "record P {{ u: i32, v: i32 }}
         kernel k(a: mut i32[n], y: mut i32[n], x: mut i32[n, m], f: mut f32[n], p: mut P[n],
                  idx: i32[n], d: i64) {{ {body} }}"
    ))
}

fn graph<'a>(kernel: &'a Kernel, query: &Query) -> DependenceGraph<'a> {
    DependenceGraph::new(kernel, &Facts::new(kernel), &kernel.body, query).unwrap()
}

/// Such as `RAW a[i] -> a[i - 1] (1)`, with a question mark if it is assumed.
fn line(graph: &DependenceGraph, edge: &Dependence) -> String {
    let vector = edge.components.iter().map(|along| match along.distance {
        Some(distance) => distance.to_string(),
        None => along.direction.symbol().to_owned(),
    });
    let [from, to] = [edge.from, edge.to].map(|end| graph.region.text(end));
    let doubt = if edge.proven { "" } else { "?" };
    format!(
        "{} {from} -> {to} ({}){doubt}",
        edge.kind.name(),
        vector.collect::<Vec<_>>().join(", ")
    )
}

fn lines(body: &str, query: &Query) -> Vec<String> {
    let kernel = with_body(body);
    let graph = graph(&kernel, query);
    let mut lines: Vec<_> = graph.dependences().map(|edge| line(&graph, edge)).collect();
    lines.sort();
    lines
}

/// The quick and the thorough graph both have exactly these edges.
#[track_caller]
fn expect(body: &str, expected: &[&str]) {
    for thorough in [false, true] {
        assert_eq!(lines(body, &Query { thorough, guards: true, ..Query::default() }), expected);
    }
}

fn description(body: &str) -> String {
    let kernel = with_body(body);
    let graph = graph(&kernel, &Query { guards: true, ..Query::default() });
    let raw_first = graph.dependences().min_by_key(|edge| edge.kind);
    graph.describe(raw_first.expect("there is a dependence"))
}

#[test]
fn straight_line_code_has_the_three_kinds() {
    let kinds = |statements: &str| {
        let kernel =
            kernel(&format!("kernel k() {{ let mut a = 0; let mut b = 0; {statements} }}"));
        let graph = DependenceGraph::new(
            &kernel,
            &Facts::new(&kernel),
            &kernel.body[2..],
            &Query::default(),
        );
        let graph = graph.unwrap();
        graph.dependences().map(|edge| line(&graph, edge)).collect::<Vec<_>>()
    };
    assert_eq!(kinds("a = 1; b = a;"), ["RAW a -> a ()"]);
    assert_eq!(kinds("b = a; a = 2 + b;"), ["WAR a -> a ()", "RAW b -> b ()"]);
    assert_eq!(kinds("a = 1; a = 2 + b;"), ["WAW a -> a ()"]);
}

#[test]
fn a_value_flows_within_an_iteration_and_to_the_next() {
    expect(
        "for i in 1..n { a[i] = y[i] + 1; a[i] = a[i] + a[i - 1]; }",
        &[
            "RAW a[i] -> a[i - 1] (1)",
            "RAW a[i] -> a[i - 1] (1)",
            "RAW a[i] -> a[i] (0)",
            "WAW a[i] -> a[i] (0)",
        ],
    );
}

#[test]
fn distances_count_iterations() {
    expect("for i in 16..n { a[i] += a[i - 16]; }", &["RAW a[i] -> a[i - 16] (16)"]);
    expect("for i in 16..n step 4 { a[i] += a[i - 16]; }", &["RAW a[i] -> a[i - 16] (4)"]);
    expect("for i in n - 1..0 step -1 { a[i] = a[i - 1]; }", &["WAR a[i - 1] -> a[i] (1)"]);
    expect(
        "for i in 1..n { for j in 1..m { x[i][j] = x[i][j - 1] + x[i - 1][j - 1]; } }",
        &["RAW x[i, j] -> x[i - 1, j - 1] (1, 1)", "RAW x[i, j] -> x[i, j - 1] (0, 1)"],
    );
}

#[test]
fn references_that_never_meet_have_no_edge() {
    expect("for i in 0..n / 2 { a[2 * i] = a[2 * i + 1]; }", &[]);
    expect("for i in 0..n { for j in 0..i { x[i, j] = x[j, i]; } }", &[]);
    expect("for i in 0..n { for j in 0..n { if j < i { x[i, j] = x[j, i]; } } }", &[]);
    expect("for i in 0..m { a[i + m] = a[i]; }", &[]);
    expect("for i in 0..n / 2 { a[i] = a[n - 1 - i]; }", &[]);
    expect("for i in 0..16 { a[i + 16] = a[i]; }", &[]);
    expect("for i in 1..n step 2 { a[i] = a[i - 1]; }", &[]);
    expect("for i in 1..n { p[i].u = p[i - 1].v; }", &[]);
    expect("for i in 0..n { if idx[i] > 0 { a[i] = 1; } else { y[i] = a[i]; } }", &[]);
}

#[test]
fn what_cannot_be_decided_is_assumed() {
    expect("for i in 0..n { a[idx[i]] = 1; }", &["WAW a[idx[i]] -> a[idx[i]] (<)?"]);
    expect("for i in 0..n { a[i as u8] = 1; }", &["WAW a[i as u8] -> a[i as u8] (<)?"]);
    // A row that is read from data is still one row while the inner loop runs.
    expect(
        "for i in 0..n { for j in 0..m { x[idx[i], j] = 1; } }",
        &["WAW x[idx[i], j] -> x[idx[i], j] (<, 0)?"],
    );
}

#[test]
fn an_unknown_stride_is_assumed_or_guarded() {
    let body = "for i in 0..n { a[i * d] = 1; }";
    for query in [Query::default(), Query { guards: true, thorough: true, ..Query::default() }] {
        assert_eq!(lines(body, &query), ["WAW a[i * d] -> a[i * d] (<)?"]);
    }
    let kernel = with_body(body);
    let graph = graph(&kernel, &Query { guards: true, ..Query::default() });
    let guard = graph.guards.iter().find(|guard| !guard.against_overflow).unwrap();
    assert_eq!(
        (graph.graph.edge_count(), print::expr(&kernel, guard.inner())),
        (0, "d != 0".into())
    );
}

#[test]
fn subscripts_that_wrap_are_not_taken_for_different() {
    // 2^55 × 512 is 2^64.
    let body = "for i in 0..n { if idx[i] > 0 { a[i << 55] = 1; } }";
    assert_eq!(lines(body, &Query::default()), ["WAW a[i << 55] -> a[i << 55] (<)?"]);
    let kernel = with_body("for i in 0..d { a[3 * i + 1] = a[3 * i]; }");
    let graph = graph(&kernel, &Query { guards: true, ..Query::default() });
    assert_eq!(graph.graph.edge_count(), 0);
    assert!(!graph.guards.is_empty() && graph.guards.iter().all(|guard| guard.against_overflow));
}

#[test]
fn a_term_that_is_overwritten_does_not_cancel() {
    let body = "let mut k = 0; for i in 0..n { a[k] = 1; k -= 1; y[i] = a[k + 1]; }";
    assert!(lines(body, &Query::default()).contains(&"RAW a[k] -> a[k + 1] (0)?".to_owned()));
}

#[test]
fn flattened_subscripts_are_recovered() {
    let nest =
        |columns, statement| format!("for i in 1..n {{ for j in {columns} {{ {statement} }} }}");
    let down = "a[i * m + j] = a[(i - 1) * m + j];";
    expect(&nest("0..m", down), &["RAW a[i * m + j] -> a[(i - 1) * m + j] (1, 0)"]);
    expect(&nest("0..m", "for c in 0..3 { a[(i * m + j) * 3 + c] += 1; }"), &[]);
    expect(&nest("0..m", "for c in 0..n { a[(i * m + j) * n + c] += 1; }"), &[]);

    let kernel = with_body(&nest("0..m", "a[i * d + j] += 1;"));
    let guarded = graph(&kernel, &Query { guards: true, ..Query::default() });
    let guard = guarded.guards.iter().find(|guard| !guard.against_overflow).unwrap();
    assert_eq!(
        (guarded.graph.edge_count(), print::expr(&kernel, guard.inner())),
        (0, "d >= m".into())
    );
    let unguarded = graph(&kernel, &Query::default());
    assert!(unguarded.guards.is_empty() && unguarded.graph.edge_count() == 3);
}

#[test]
fn descriptions_give_a_witness_or_a_way_out() {
    assert_eq!(
        description("for i in 16..n { a[i] += a[i - 16]; }"),
        "`a[i - 16]` reads what `a[i]` wrote 16 iterations earlier: iteration i=16 writes a[16], \
         and i=32 reads it"
    );
    assert_eq!(
        description("for i in d..n { a[i] = a[i - d]; }"),
        "`a[i - d]` may read what `a[i]` wrote `d` iterations earlier: with d=1, iteration i=1 \
         writes a[1], and i=2 reads it (not if `d <= 0 || 2 * d >= n`)"
    );
    assert!(
        description("for i in 0..n { a[i * idx[0] as i64] = 1; }")
            .ends_with("(not if `idx[0] as i64 != 0`)")
    );
}

#[test]
fn identical_arrays_are_one() {
    let query = Query { identical: Some((ArrayId(0), ArrayId(1))), ..Query::default() };
    assert_eq!(lines("for i in 0..n { y[i] = a[i]; }", &query), [""; 0]);
    assert_eq!(lines("for i in 1..n { y[i] = a[i - 1]; }", &query), ["RAW y[i] -> a[i - 1] (1)"]);
    let moving = "for i in 0..n { y[i + a[0] as i64] = 1; }";
    assert!(lines(moving, &query).iter().any(|line| line.starts_with("WAW")));
}

#[test]
fn ivdep_drops_only_what_is_assumed_and_points_backwards() {
    let query = Query { obey_ivdep: true, ..Query::default() };
    let body = "@ivdep for i in 1..n { a[idx[i]] += a[i + d]; y[i] = y[i - 1]; }";
    let forwards = [
        "WAR a[i + d] -> a[idx[i]] (<)?",
        "WAR a[idx[i]] -> a[idx[i]] (<)?",
        "WAW a[idx[i]] -> a[idx[i]] (<)?",
    ];
    assert_eq!(lines(body, &query), [&["RAW y[i] -> y[i - 1] (1)"], &forwards[..]].concat());
}

#[test]
fn an_inner_loop_is_asked_about_with_the_outer_one_standing_still() {
    let kernel =
        with_body("for i in 1..n { for j in 1..m { x[i, j] = x[i - 1, j - 1] + x[i, j - i]; } }");
    let (outer, mut facts) = (kernel.body[0].as_for().unwrap(), Facts::new(&kernel));
    facts.enter_loop(outer);
    let graph = DependenceGraph::new(&kernel, &facts, &outer.body, &Query::default()).unwrap();
    let [edge] = graph.dependences().collect::<Vec<_>>()[..] else { panic!("one edge") };
    assert_eq!(line(&graph, edge), "RAW x[i, j] -> x[i, j - i] (<)");
    assert_eq!(print::expr(&kernel, &edge.symbolic_distance.as_ref().unwrap().to_expr()), "i");
}

#[test]
fn roles_are_recognised_and_only_the_rest_form_cycles() {
    for (statements, role, blocks) in [
        ("s += 2; a[i] = s;", Some("induction"), false),
        ("s += a[i];", Some("reduction"), false),
        ("if a[i] > s { s = a[i]; }", Some("reduction"), false),
        ("y[0] = y[0] - a[i] + 1;", Some("reduction"), false),
        ("f[0] += a[i] as f32;", Some("reduction"), true),
        ("if a[i] > 0 { s = 1; } else { s = 2; } y[i] = s;", Some("private"), false),
        ("s += a[i]; y[i] = s;", None, true),
        ("if s > 0 { s = a[i]; }", None, true),
        ("a[i + 1] = a[i];", None, true),
        ("a[i] = a[i + 1];", None, false),
        ("a[idx[i]] += 1;", Some("reduction"), true),
        ("for j in 1..m { x[i + 1, j] = x[i, j - 1]; }", None, false),
        ("for j in 1..m { x[i + 1, j - 1] = x[i, j]; }", None, true),
        ("for j in 1..m { x[i, j - 1] = x[i + 1, j]; }", None, false),
        ("for j in 1..m { x[i, j] = x[i + 1, j - 1]; }", None, true),
        ("y[i] = a[i]; a[i + 1] = 1;", None, false),
    ] {
        let kernel = with_body(&format!("let mut s: i32 = 0; for i in 0..n {{ {statements} }}"));
        let graph = graph(&kernel, &Query::default());
        let roles = graph.roles();
        let carried = graph.dependences().position(|edge| edge.level == 1).unwrap();
        assert_eq!(roles[carried].map(Role::name), role, "{statements}");
        assert_eq!(!graph.cycles(LoopId(0), &roles).is_empty(), blocks, "{statements}");
    }
}

#[test]
fn the_iteration_space_has_the_shape_of_the_nest() {
    let kernel = with_body("for i in 1..n { for j in 0..i { x[i, j] = x[i - 1, j]; } }");
    let space = graph(&kernel, &Query::default()).iteration_space(LoopId(1)).unwrap();
    assert_eq!((space.points.len(), space.arrows.len()), (21, 15));
    assert!(space.arrows.iter().all(|&(_, from, to)| to == [from[0] + 1, from[1]]));
}

#[test]
fn too_many_pairs_are_refused() {
    let kernel = with_body(&format!("for i in 0..n {{ {} }}", "a[i] += 1;".repeat(200)));
    assert!(
        DependenceGraph::new(&kernel, &Facts::new(&kernel), &kernel.body, &Query::default())
            .is_err()
    );
}

#[test]
fn a_thorough_query_follows_counters() {
    let on_arrays = |body: &str| {
        let query = Query { thorough: true, guards: true, ..Query::default() };
        let mut lines = lines(&format!("let mut j = 1; {body}"), &query);
        lines.retain(|line| line.contains("a["));
        lines
    };
    let unknown = &["WAW a[j] -> a[j] (<)?"][..];
    for (body, expected) in [
        ("for i in 0..n { a[j] = 0; j += 2; }", &[][..]),
        ("for i in 0..n step 3 { a[j] = 0; j += 2; }", &[]),
        ("for i in 0..n { j += 1; a[j] = a[i]; }", &["RAW a[j] -> a[i] (2)"]),
        (
            "for i in n..0 step -1 { y[i] = a[j]; j += 3; a[j] = 0; j -= 2; }",
            &["RAW a[j] -> a[j] (3)"],
        ),
        ("for i in 0..n { let k = j - 1; a[j] = a[k]; j += 1; }", &["RAW a[j] -> a[k] (1)"]),
        ("for i in 0..n { a[j] = 0; if y[i] > 0 { j += 1; } }", unknown),
        ("for i in 0..n { a[j] = 0; if y[i] > 0 { continue; } j += 1; }", unknown),
        ("for i in 0..n { a[j] = 0; j += i - 2; }", unknown),
        ("while y[0] > 0 { a[j] = 0; j += y[1] as i64; }", unknown),
    ] {
        assert_eq!(on_arrays(body), expected, "{body}");
    }
}
