//! Random kernels that are dense in index arithmetic, run by the interpreter before and after random
//! passes. No code is generated, so this covers far more of them than the tests of whole kernels.
//! `SEEDS=FIRST..END` runs others.

use std::collections::BTreeSet;

use fastrand::Rng;
use stripmine_ir::Value;
use stripmine_ir::loops::interpret::{Argument, Observer, run_observed};
use stripmine_ir::loops::{Expr, Kernel, Place, Stmt, StmtKind, print};
use stripmine_passes::pipeline::{self, Snapshot};
use stripmine_passes::{Context, Options};

use crate::{default_options, only, parse};

const PASSES: [&str; 10] = [
    "induction",
    "reroll",
    "unroll",
    "fuse",
    "split",
    "unswitch",
    "copy",
    "reorder",
    "distribute",
    "promote",
];

/// Each rule is a name and its choices.
const GRAMMAR: &[(&str, &str)] = &[
    ("top", "<loop> | <loop> | <loop> <loop> | <nest> | <while> | <sweeps> | <unrolled>"),
    ("loop", "for i in <range> { <body> }"),
    ("nest", "for j in <outer> { for i in <inner> { <body> } <after> }"),
    ("outer", "0..n | 1..n | 0..3 | n - 1..=0 step -1 | 0..q"),
    ("inner", "0..n | 0..j | j..n | 0..3 | -1..=1 | 0..p | max(j - 2, 0)..min(j + 3, n) | 1..n step 2"),
    ("after", " |  | k += 1; | b[j] += s; | s = 0; | if s & 7 == 0 { break; }"),
    ("while", "let mut i: i64 = <start>; while <going> { <body> i += <by>; } k += i;
             | let mut i = n; while i > <start> <also> { i -= <by>; <simple> } k += i;
             | let mut i: i64 = <start>; let mut h = n; while i <meets> h { <body> i += 1; h -= 1; } k += i * h;"),
    ("going", "i < n <also> | i + 2 <= n | i <= q <also> | s != 3 && i < n | i != n | x[i] & 7 != 0"),
    ("meets", "< | <="),
("also", " | && a[i] & 7 != 0 | && k < m"),
    ("by", "1 | 1 | 1 | 2 | 3"),
    ("start", "0 | 0 | 1 | p"),
    ("sweeps", "let mut t: i32[n]; for i in 0..n { t[i] = <value>; } for i in 0..n { <cell> += t[<near>]; }
              | for i in 2..n { <body> } for i in 2..n { <body> }"),
    ("unrolled", "for i in <start>..n step 2 { a[i] += a[i + 1]; a[i + 1] += a[i + <by> + 1]; }
                | for i in 0..n { s += a[2 * i] + a[2 * i + <by>]; }
                | for i in n..=1 step -2 { b[i] = a[i] + i as i32; b[i - 1] = a[i - <by>] + (i - 1) as i32; }"),
    ("range", "0..n | 0..n | 2..n | 4..n | 1..n - 1 | p..n | p..=q | 0..n step 2 | 1..n step 3 | 0..4
             | n - 1..=2 step -1 | n - 1..0 step -2 | 2..n step q | 0..n / 2 | 0..n / q"),
    ("body", "<stmt> | <stmt> <stmt> | <simple> <simple> | <simple> <simple> <simple> | <stmt> <stmt> <stmt>"),
    ("stmt", "<simple> | <simple> | <simple> | if <test> { <body> } | if <test> { <simple> } else { <simple> }
            | if f { f = false; } else { <simple> } | if <test> { <jump> } | let mut e = (<index>) as i64; if e >= n { e = n - 1; } s += x[e];"),
    ("jump", "break; | continue; | return (k, s);"),
    ("simple", "<cell> = <value>; | <cell> += <value>; | <cell> = <cell> + <value>; | s += <value>;
              | s = s * 3 + <value> / 7; | s = <value>; | k += <by>; | k = i; | a[k] = s; k += 1; | w += 1;
              | a[i + 4] = <value>; | a[i + 4] += a[i + <lag>]; | let u = <value>; <cell> = u * u;"),
    ("lag", "0 | 1 | 2 | 3 | 5"),
    ("value", "<cell> | <cell> + <cell> | x[<near>] | x[<near>] * s | <cell> ^ k as i32 | i as i32 | s
             | (if <test> { <cell> } else { 5 })"),
    ("cell", "a[<index>] | a[i + 4] | a[i + <lag>] | b[<index>] | b[i + <lag>] | b[<fixed>] | c[<near>, 1]"),
    ("index", "i | i + <lag> | 2 * i + 1 | n - i | <fixed> | <near> | k | k + 1 | w | i + p | i * q | i / 2
             | i >> 2 | i % 3 | i % q | i / m | j + i | j * q + i | i as i32 * 2 + w"),
    ("near", "i | i | n - 1 - i | max(i - 1, 0) | min(i + 2, n - 1) | (i + 1) % n | (i + n - 1) % n
            | (i + p) % n | clamp(i + j - 1, 0, n - 1) | abs(i - 1) | n / 2"),
    ("fixed", "0 | 3 | p | q | j | n / 2"),
    ("test", "<atom> | <atom> | <atom> | <atom> && <atom> | (<atom> or <atom>) | !(<atom>)"),
    ("atom", "i < p | i <= q | i == 0 | i != n - 1 | 2 * i > n | i + p < n | i == j | i % 2 == 0 | i & 3 == 1 | i % q != 0 | (i + j) % 2 == 0
            | p > 1 | b[<fixed>] > 0 | <cell> > 0 | <cell> & 3 == 0 | k < q | n / q > 2 | s > 0"),
];

fn expand(rng: &mut Rng, name: &str) -> String {
    let (_, choices) = GRAMMAR.iter().find(|(own, _)| *own == name).expect("a rule");
    let mut text = rng.choice(choices.split('|').collect::<Vec<_>>()).unwrap().trim().to_owned();
    for (rule, _) in GRAMMAR {
        while let Some(at) = text.find(&format!("<{rule}>")) {
            text.replace_range(at..at + rule.len() + 2, &expand(rng, rule));
        }
    }
    text.replace(" or ", " || ")
}

fn generate(rng: &mut Rng) -> String {
    let arrays = "x: i32[n], a: mut i32[3 * n + 12], b: mut i32[m], c: mut i32[n, 2]";
    let variables = "let j: i64 = 1; let mut k: i64 = 0; let mut s: i32 = 1; let mut w: i32 = 0; let mut f = true;";
    let top = expand(rng, "top");
    format!(
        "kernel random(p: i64, q: i64, {arrays}) -> (i64, i32) {{ {variables}\n{top}\nreturn (k, s + w); }}"
    )
}

/// Stops a run that takes too long, and notes an access that was wrongly proven.
struct Watch {
    fuel: u32,
    was_misled: bool,
}

impl Observer for Watch {
    fn may_continue(&mut self) -> bool {
        self.fuel -= 1;
        self.fuel > 0
    }

    fn false_proof(&mut self, _: &Place) {
        self.was_misled = true;
    }
}

/// The results and the memory, or `Err` for any fault. `None` if the run was stopped.
type Outcome = Option<Result<(Vec<Value>, Vec<u8>), &'static str>>;

fn call(kernel: &Kernel, seed: u64) -> Outcome {
    let rng = &mut Rng::with_seed(seed);
    let n = rng.usize(0..12);
    let m = if rng.u8(..4) == 0 { rng.usize(0..16) } else { 60 };
    let mut scalar = || match rng.u8(..16) {
        0 => {
            rng.choice([i64::MIN, i64::MIN + 1, i64::MAX - 1, i64::MAX, 1 << 62, 1 << 32]).unwrap()
        }
        1..4 => rng.i64(-3..14),
        _ => rng.i64(0..4),
    };
    let scalars = [scalar(), scalar()].map(|value| Argument::Scalar(value.into()));
    let overlaps = rng.u8(..6) == 0;
    let arrays = [0, 256, 512, 768]
        .map(|apart| Argument::Array(if overlaps { 4 * rng.usize(..2) } else { apart }));
    let sizes = [n, m].map(|size| Argument::Scalar((size as i64).into()));
    let mut memory: Vec<u8> =
        (0..256).flat_map(|_| (rng.u64(..) as i32 % 20).to_le_bytes()).collect();
    let mut watch = Watch { fuel: 2000, was_misled: false };
    let results =
        run_observed(kernel, &[&scalars[..], &arrays, &sizes].concat(), &mut memory, &mut watch)?;
    Some(
        results
            .map(|values| (values, memory))
            .map_err(|_| if watch.was_misled { "a false proof" } else { "a fault" }),
    )
}

fn guarded(original: &Kernel, snapshot: &Snapshot) -> Kernel {
    let Snapshot { kernel: fast, assumptions, .. } = snapshot;
    let tests = assumptions.iter().map(|assumption| assumption.condition(fast));
    let condition = tests.fold(Expr::constant(true), Expr::and);
    let choice =
        StmtKind::If { condition, then: fast.body.clone(), otherwise: original.body.clone() };
    Kernel { body: vec![Stmt::new(choice, fast.span)], ..fast.clone() }
}

#[test]
fn every_pass_keeps_the_meaning() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..400".to_owned());
    let (first, end) = seeds.split_once("..").expect("a range");
    let mut fired = BTreeSet::new();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let rng = &mut Rng::with_seed(seed);
        let text = generate(rng);
        let mut names = PASSES;
        rng.shuffle(&mut names);
        let options =
            if rng.bool() { default_options() } else { only(&names[..rng.usize(1..8)].join(",")) };
        let options = Options { keep_snapshots: true, ..options };
        let original = parse(&text);
        let expected: Vec<_> = (0..12).map(|trial| call(&original, seed * 12 + trial)).collect();
        let snapshots = pipeline::run(&mut original.clone(), &mut Context::new(&options));
        fired.extend(snapshots.iter().map(|snapshot| snapshot.pass));
        let difference = |snapshot: &Snapshot| {
            let changed = guarded(&original, snapshot);
            let mut finished = (0..).zip(&expected).filter(|(_, outcome)| outcome.is_some());
            let (trial, _) =
                finished.find(|(trial, was)| call(&changed, seed * 12 + trial) != **was)?;
            let [was, is] = [&original, &changed].map(|kernel| {
                call(kernel, seed * 12 + trial).map(|outcome| outcome.map(|(values, _)| values))
            });
            let (pass, printed) = (snapshot.pass, print::kernel(&changed));
            Some(format!("`{pass}` changed the memory, or {was:?} into {is:?}\n{text}\n{printed}"))
        };
        if snapshots.last().and_then(difference).is_some() {
            let first = snapshots.iter().find_map(difference).unwrap();
            panic!("seed {seed}, passes {:?}: {first}", options.passes);
        }
    }
    assert!(PASSES.iter().all(|name| fired.contains(name)), "only {fired:?} applied");
}
