//! The graph has exactly the dependences that show in a trace of the interpreter.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use stripmine_analysis::{
    Accessed, Component, Dependence, DependenceGraph, Direction, Facts, Query, ReferenceId, Region,
};
use stripmine_ir::Value;
use stripmine_ir::loops::interpret::{self, Argument, Event, Iteration, Location, Observer};
use stripmine_ir::loops::{Kernel, StmtKind, print};

use crate::{kernel, nests};

/// Where each of the arrays `a`, `b`, `r` and `s` starts, and where they end.
const OFFSETS: [usize; 5] = [0, 1600, 641_600, 1_283_200, 1_300_000];

struct Touch {
    reference: ReferenceId,
    iterations: Vec<Iteration>,
}

/// The accesses to each element and each life of a variable, in order.
struct Tracer<'r, 'a> {
    region: &'r Region<'a>,
    lives: HashMap<Location, usize>,
    touches: HashMap<(Location, usize), Vec<Touch>>,
}

impl Observer for Tracer<'_, '_> {
    fn access(&mut self, event: &Event) {
        let found = self.region.references.iter().find(|(_, own)| match own.accessed {
            Accessed::Place(place) => event.place.is_some_and(|other| std::ptr::eq(place, other)),
            Accessed::Var(var) => {
                (Location::Var(var), own.span, own.write)
                    == (event.location, event.span, event.write)
            }
            Accessed::Whole(_) => false,
        });
        let Some((reference, _)) = found else { return };
        let life = self.lives.entry(event.location).or_default();
        *life += usize::from(event.write && matches!(event.stmt.kind, StmtKind::Let(..)));
        let touch = Touch { reference, iterations: event.iterations.to_vec() };
        self.touches.entry((event.location, *life)).or_default().push(touch);
    }
}

/// One dependence as it happened.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Instance {
    from: Vec<i64>,
    to: Vec<i64>,
}

type Seen = BTreeMap<(ReferenceId, ReferenceId, usize), BTreeSet<Instance>>;

fn trace(region: &Region, sizes: [i64; 2], memory: &mut [u8]) -> Seen {
    let arrays = OFFSETS[..4].iter().map(|&offset| Argument::Array(offset));
    let arguments: Vec<_> = arrays.chain(sizes.map(|n| Argument::Scalar(n.into()))).collect();
    let mut tracer = Tracer { region, lives: HashMap::new(), touches: HashMap::new() };
    let outcome = interpret::run_observed(region.kernel, &arguments, memory, &mut tracer);
    assert!(matches!(outcome, Some(Ok(_))), "{outcome:?} in {}", print::kernel(region.kernel));

    let mut seen = Seen::new();
    for touches in tracer.touches.values() {
        for (at, second) in touches.iter().enumerate() {
            for first in &touches[..at] {
                let [a, b] = [first, second].map(|touch| &region.references[touch.reference]);
                let pairs = first.iterations.iter().zip(&second.iterations);
                let mut common = pairs.take_while(|(x, y)| x.label == y.label);
                let level =
                    common.position(|(x, y)| x.count != y.count).map_or(0, |depth| depth + 1);
                if (a.write || b.write) && (level > 0 || a.statement != b.statement) {
                    let [from, to] =
                        [first, second].map(|t| t.iterations.iter().map(|i| i.value).collect());
                    let key = (first.reference, second.reference, level);
                    seen.entry(key).or_default().insert(Instance { from, to });
                }
            }
        }
    }
    seen
}

/// The tightest description of how these instances move along the loop at `depth`.
fn summary(
    region: &Region,
    edge: &Dependence,
    all: &BTreeSet<Instance>,
    depth: usize,
) -> Component {
    let around = &region.loops[region.loops_around(edge.from)[depth]];
    let step = around.as_for().unwrap().step.as_int().unwrap();
    let moves = || all.iter().map(|one| (one.to[depth] - one.from[depth]) * step.signum());
    let (least, greatest) = (moves().min().unwrap(), moves().max().unwrap());
    let direction = match (least.signum(), greatest.signum()) {
        (0, 0) => Direction::Equal,
        (1, _) => Direction::Less,
        (_, -1) => Direction::Greater,
        (0, _) => Direction::LessOrEqual,
        (_, 0) => Direction::GreaterOrEqual,
        _ => Direction::Any,
    };
    let distance = (least == greatest && least % step == 0).then(|| least / step.abs());
    Component { direction, distance }
}

fn allows(claim: Component, fact: Component) -> bool {
    let wider = claim.direction.symbol().contains(fact.direction.symbol());
    (wider || claim.direction == Direction::Any)
        && claim.distance.is_none_or(|_| claim.distance == fact.distance)
}

fn key(edge: &Dependence) -> (ReferenceId, ReferenceId, usize) {
    (edge.from, edge.to, edge.level)
}

/// Nothing that was seen is missing from `graph`, and its vectors allow it all. If it is `tight`
/// they allow nothing else either.
fn check_covers(graph: &DependenceGraph, seen: &Seen, tight: bool, text: &str) {
    for (&(from, to, level), instances) in seen {
        let names =
            format!("{} -> {} at level {level}", graph.region.text(from), graph.region.text(to));
        let edge = graph.dependences().find(|edge| key(edge) == (from, to, level));
        let edge = edge.unwrap_or_else(|| panic!("{names} is missing in\n{text}"));
        for (depth, &claim) in edge.components.iter().enumerate() {
            let fact = summary(&graph.region, edge, instances, depth);
            let agrees = if tight { claim == fact } else { allows(claim, fact) };
            assert!(agrees, "{names} is {claim:?} and not {fact:?} in\n{text}");
        }
    }
}

/// Returns the number of dependences.
fn check(text: &str, symbolic: bool, memory: &mut [u8]) -> usize {
    let kernel: Kernel = kernel(text);
    let [exact, quick] = [true, false].map(|thorough| {
        let query = Query { thorough, guards: true, ..Query::default() };
        DependenceGraph::new(&kernel, &Facts::new(&kernel), &kernel.body, &query).unwrap()
    });
    let mut traces = BTreeMap::new();
    for sizes in if symbolic { &[[1, 2], [4, 3], [3, 5]][..] } else { &[[0, 0]] } {
        let known: Vec<_> = kernel.sizes.iter().copied().zip(sizes.map(Value::from)).collect();
        let seen = traces.entry(*sizes).or_insert(trace(&exact.region, *sizes, memory));
        for (graph, tight) in [(&exact, !symbolic), (&quick, false)] {
            let holds =
                |guard| interpret::evaluate(&kernel, guard, &known) == Some(Ok(true.into()));
            if graph.guards.iter().all(|guard| holds(&guard.condition)) {
                check_covers(graph, seen, tight, text);
            }
        }
    }
    for edge in exact.dependences() {
        let context = || format!("{}\n{edge:?} in\n{text}", exact.describe(edge));
        let witness = exact.witness(edge).unwrap_or_else(|| panic!("no witness: {}", context()));
        let sizes = [witness.inputs[0].1, witness.inputs[1].1];
        let seen = traces.entry(sizes).or_insert_with(|| trace(&exact.region, sizes, memory));
        let instance = Instance { from: witness.from, to: witness.to };
        let replays = seen.get(&key(edge)).is_some_and(|all| all.contains(&instance));
        assert!(edge.proven && replays, "with {sizes:?}, {}", context());
    }
    exact.graph.edge_count()
}

fn check_seeds(seeds: std::ops::Range<u64>, symbolic: bool) {
    let mut memory = vec![0; OFFSETS[4]];
    let count = seeds.clone().count();
    let found: usize =
        seeds.map(|seed| check(&nests::kernel(seed, symbolic), symbolic, &mut memory)).sum();
    assert!(found > 2 * count, "only {found} dependences in {count} nests");
}

#[test]
fn with_constant_bounds_the_edges_and_their_vectors_are_those_of_the_trace() {
    check_seeds(0..1500, false);
}

#[test]
fn with_symbolic_sizes_no_edge_is_missing_and_every_witness_replays() {
    check_seeds(2000..2500, true);
}

#[test]
fn flattened_subscripts_agree_with_the_trace() {
    let mut memory = vec![0; OFFSETS[4]];
    let subscripts = [
        "i * m + j",
        "(i - 1) * m + j",
        "i * m + j - 1",
        "m * i + j + m",
        "i * m + m - 1 - j",
        "i * m + j + 1",
    ];
    for columns in ["1..m - 1", "1..n"] {
        for (first, second) in
            subscripts.iter().flat_map(|a| subscripts[..4].iter().map(move |b| (a, b)))
        {
            let text = format!(
                "kernel k(a: mut i32[400], b: i32[1], r: i32[1], s: u8[n, m]) {{
                    for i in 1..n {{ for j in {columns} {{ a[{first}] = a[{second}]; }} }}
                }}"
            );
            check(&text, true, &mut memory);
        }
    }
}

#[test]
fn witnesses_replay_with_steps_and_bounds_that_change_at_run_time() {
    let mut memory = vec![0; OFFSETS[4]];
    for body in [
        "let mut half = n / 2;
         while half >= 1 {
             for base in 0..n - 2 * half + 1 step 2 * half {
                 for j in 0..half { a[base + j] += a[base + j + half]; a[base + j + half] = 1; }
             }
             half /= 2;
         }",
        "let mut width = 1;
         while width < n { for i in width..n step width { a[i] = a[i - 1]; } width *= 3; }",
        "for i in 0..n step m + 2 { a[i + 1] = a[i]; a[i + 4] = 0; }",
        "for by in 2..m { for i in 2..n step by { a[i] = a[i - 2]; } }",
        "let mut left = m; while left > 2 { for i in 0..n { a[i] += 1; } left -= 2; }",
        "let mut once = true; while once { a[0] += 1; for i in 0..n { a[i] = 2; } once = false; }",
    ] {
        let text =
            format!("kernel k(a: mut i32[400], b: i32[1], r: i32[1], s: u8[n, m]) {{ {body} }}");
        let (kernel, mut replayed) = (kernel(&text), 0);
        let query = Query { thorough: true, guards: true, ..Query::default() };
        let graph =
            DependenceGraph::new(&kernel, &Facts::new(&kernel), &kernel.body, &query).unwrap();
        let on_arrays =
            |edge: &&Dependence| graph.region.references[edge.from].accessed.array().is_some();
        for edge in graph.dependences().filter(on_arrays) {
            let Some(witness) = graph.witness(edge) else { continue };
            let seen =
                trace(&graph.region, [witness.inputs[0].1, witness.inputs[1].1], &mut memory);
            let instance = Instance { from: witness.from, to: witness.to };
            let replays = seen.get(&key(edge)).is_some_and(|all| all.contains(&instance));
            assert!(replays, "{} in\n{text}", graph.describe(edge));
            replayed += 1;
        }
        assert!(replayed > 0, "no witness in\n{text}");
    }
}
