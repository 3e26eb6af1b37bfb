//! Times the dependence analysis of one loop as its body grows.
//!
//! `cargo run --release -p stripmine-passes --example long_body` prints the table. With a number of
//! statements as its argument it prints that kernel instead, for `stripmine deps` to draw.

use std::time::{Duration, Instant};

use stripmine_ir::Source;
use stripmine_passes::analysis::{DependenceGraph, Facts, Query};

const ARRAYS: [&str; 4] = ["a", "b", "c", "d"];

/// Each statement writes one array and reads two, at random offsets.
fn long_body(statements: usize, arrays: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut place = || format!("{}[i + {}]", ARRAYS[rng.usize(..arrays)], rng.usize(..32));
    let lines =
        (0..statements).map(|_| format!("        {} = {} + {};\n", place(), place(), place()));
    let params = ARRAYS.map(|array| format!("{array}: mut f32[n + 32]")).join(", ");
    format!(
        "kernel long({params}, s: u8[n]) {{\n    for i in 0..n {{\n{}    }}\n}}\n",
        lines.collect::<String>()
    )
}

/// The pairs of references to one array, the dependences, and the best of a few times.
fn measure(text: String) -> (usize, usize, Duration) {
    let program = stripmine_frontend::parse(&Source::new("long.loop", text), &Default::default());
    let kernel = &program.expect("the kernel is valid").kernels[0];
    let query = Query { thorough: true, ..Query::default() };
    let analyse = || DependenceGraph::new(kernel, &Facts::new(kernel), &kernel.body, &query);
    let times = (0..5).map(|_| {
        let start = Instant::now();
        drop(analyse());
        start.elapsed()
    });
    let graph = analyse().expect("it is within the budget");
    let pairs = kernel.arrays.ids().map(|array| {
        let all = graph.region.references.values();
        let count = all.filter(|reference| reference.accessed.array() == Some(array)).count();
        count * (count + 1) / 2
    });
    (pairs.sum(), graph.graph.edge_count(), times.min().expect("it ran"))
}

fn main() {
    if let Some(statements) = std::env::args().nth(1) {
        return print!("{}", long_body(statements.parse().expect("a number of statements"), 4));
    }
    println!("statements  arrays    pairs  dependences       ms  ns per pair");
    for (statements, arrays) in [(2, 1), (50, 4), (200, 4), (50, 1), (100, 1), (200, 1), (400, 1)] {
        let (pairs, dependences, time) = measure(long_body(statements, arrays));
        let (ms, each) = (time.as_secs_f64() * 1e3, time.as_nanos() / pairs as u128);
        println!("{statements:10} {arrays:7} {pairs:8} {dependences:12} {ms:8.2} {each:12}");
    }
}
