//! The table of passes, and the budget that they share.

use stripmine_ir::loops::{Kernel, print, walk_exprs};
use stripmine_passes::{Context, Options, pipeline};

use crate::{default_options, only, parse};

const STENCIL: &str = "kernel stencil(flag: bool, x: f32[n], y: mut f32[n]) {
    for i in 0..n { if flag { y[i] = x[max(i - 1, 0)]; } else { y[i] += x[i]; } }
}";

fn passes_that_change(text: &str, options: Options) -> Vec<&'static str> {
    let options = Options { keep_snapshots: true, ..options };
    let snapshots = pipeline::run(&mut parse(text), &mut Context::new(&options));
    snapshots.iter().map(|snapshot| snapshot.pass).collect()
}

#[test]
fn the_options_choose_the_passes_and_their_order() {
    assert_eq!(passes_that_change(STENCIL, default_options()), ["bounds", "split", "unswitch"]);
    assert_eq!(
        passes_that_change(STENCIL, only("unswitch,split")),
        ["bounds", "unswitch", "split"]
    );
    let disabled = Options { disabled: vec!["split".to_owned()], ..default_options() };
    assert_eq!(passes_that_change(STENCIL, disabled), ["bounds", "unswitch"]);
    assert!(passes_that_change(STENCIL, only("")).is_empty());
}

#[test]
fn an_unknown_name_is_refused_with_the_list() {
    let message = pipeline::check_names(&only("split,unrol")).unwrap_err();
    assert!(message.starts_with("unknown pass `unrol`; the passes are induction, "), "{message}");
    assert!(message.ends_with("vectorize, peel, slp"), "{message}");
}

#[test]
fn passes_that_keep_the_order_assume_nothing() {
    let options = only("induction,reroll,split,unswitch,unroll");
    let (mut kernel, mut context) = (parse(STENCIL), Context::new(&options));
    pipeline::run(&mut kernel, &mut context);
    assert!(context.assumptions.is_empty(), "{}", print::kernel(&kernel));
}

#[test]
fn growth_has_a_budget() {
    let nodes = |kernel: &Kernel| {
        let mut count = 0;
        walk_exprs(&kernel.body, &mut |_| count += 1);
        count
    };
    let branches: String = (0..24)
        .map(|bit| format!("if k >> {bit} & 1 == 1 || i == {bit} * k {{ y[i] += {bit}; }}"))
        .collect();
    let nest = format!("for a in 0..8 {{ for b in 0..8 {{ for i in 0..n {{ {branches} }} }} }}");
    let original = parse(&format!("kernel grows(k: i64, y: mut i32[n]) {{ {nest} }}"));
    for pass in ["unroll", "unswitch", "split"] {
        let mut kernel = original.clone();
        pipeline::run(&mut kernel, &mut Context::new(&only(pass)));
        let growth = nodes(&kernel) - nodes(&original);
        // Unrolling is two steps, each with a budget of its own.
        let budget = if pass == "unroll" { 4000 } else { 2000 };
        assert!((1..=budget).contains(&growth), "{pass} added {growth} nodes");
    }
}

#[test]
fn a_long_row_of_loops_is_fused_in_groups() {
    let loops = "for i in 0..n { y[i] += x[i]; }".repeat(40);
    let mut kernel = parse(&format!("kernel row(x: f32[n], y: mut f32[n]) {{ {loops} }}"));
    pipeline::run(&mut kernel, &mut Context::new(&only("fuse")));
    let bodies = kernel.body.iter().map(|stmt| stmt.as_for().unwrap().body.len());
    assert_eq!(bodies.collect::<Vec<_>>(), [16, 16, 8]);
}

#[test]
fn the_plain_version_is_distributed_if_the_pieces_touch_different_arrays() {
    let plain_plans = |recurrence: &str| {
        let kernel = parse(&format!(
            "kernel k(x: f32[n], r: mut f32[n], s: mut f32[n]) {{
                for i in 1..n {{
                    let v = x[i];
                    r[i] = sqrt(v * v + 2.0) / (1.0 + abs(v));
                    s[i] = {recurrence};
                }}
            }}"
        ));
        let optimized = stripmine_passes::optimize(&kernel, &default_options()).unwrap();
        optimized.general().unwrap().print_plans()
    };
    assert!(plain_plans("0.5 * s[i - 1] + 7.0").contains("8 lanes"));
    assert!(!plain_plans("0.5 * s[i - 1] + v").contains("8 lanes"));
}
