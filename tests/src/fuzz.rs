//! Puts one generated kernel through many pipelines.

use std::collections::BTreeMap;
use std::fmt;

use fastrand::Rng;
use stripmine_ir::loops::{Hints, Kernel, StmtKind, Vectorize, walk_stmts};
use stripmine_passes::transform;

use crate::case::Case;
use crate::generate::generate;
use crate::{Failure, Machine, Trial};

/// How often things happened, so that a run can show that it tested something.
#[derive(Default)]
pub struct Tally(BTreeMap<String, u64>);

impl Tally {
    pub fn add(&mut self, event: impl Into<String>, count: u64) {
        *self.0.entry(event.into()).or_default() += count;
    }

    pub fn get(&self, event: &str) -> u64 {
        self.0.get(event).copied().unwrap_or(0)
    }

    /// Adds a tally in its printed form.
    pub fn add_printed(&mut self, printed: &str) {
        for (count, event) in printed.lines().filter_map(|line| line.trim().split_once(' ')) {
            self.add(event, count.parse().unwrap_or(0));
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(event, count)| writeln!(f, "{count:8} {event}"))
    }
}

/// Tests the kernel of `seed` with the default pipeline, each pass alone, and a random order.
pub fn check_seed(seed: u64) -> Result<Tally, Failure> {
    let text = generate(seed).text;
    let case = Case::parse(&format!("seed {seed}"), &text)?;
    let Some((kernel, settings)) = case.kernels.first() else {
        let detail = stripmine_frontend::render(&case.source, &case.errors, false);
        return Err(Failure {
            culprit: "the generator or the front end".into(),
            detail,
            ..Failure::default()
        });
    };
    let mut subject = case.subject(kernel, settings)?;
    let mut tally = Tally::default();
    for reference in &subject.references {
        let event = match reference.outcome.result {
            _ if !reference.is_conclusive() => "calls with an open result",
            Ok(_) => "calls that succeed",
            Err(_) => "calls that fail",
        };
        tally.add(event, 1);
    }

    let mut rng = Rng::with_seed(seed);
    let machines = Machine::selected();
    for pass in transform::names() {
        let trial = Trial::with_passes(machines[rng.usize(..machines.len())], &[pass]);
        if let Ok(optimized) = subject.optimize(&trial)?
            && optimized.snapshots.iter().any(|snapshot| snapshot.pass == pass)
        {
            subject.check_optimized(&trial, &optimized)?;
            tally.add(format!("alone {pass}"), 1);
        }
    }
    for trial in trials(&machines, &mut rng) {
        match subject.check(&trial)? {
            Ok(compiled) => {
                compiled.fired().iter().for_each(|pass| tally.add(format!("fired {pass}"), 1));
                let accesses = compiled.lowered.loops.iter().flat_map(|report| &report.accesses);
                accesses.for_each(|access| tally.add(format!("access {}", access.mode.name()), 1));
            }
            Err(_) if has_demands(kernel) => tally.add("refusals", 1),
            Err(refusal) => return Err(subject.refused(&trial, &refusal)),
        }
    }
    Ok(tally)
}

fn trials(machines: &[Machine], rng: &mut Rng) -> [Trial; 5] {
    let mut order = transform::names();
    order.extend(order.clone());
    rng.shuffle(&mut order);
    order.truncate(rng.usize(2..=order.len().min(8)));
    order.push("vectorize");

    let mut any_of = |test: fn(&Machine) -> bool| {
        let suitable: Vec<_> = machines.iter().copied().filter(test).collect();
        rng.choice(suitable).unwrap_or(machines[0])
    };
    // Machine code is quick to run and tests the most, so the widest of it always has a turn.
    let widest =
        machines.iter().copied().rfind(|machine| machine.is_native()).unwrap_or(machines[0]);
    [
        Trial::new(widest),
        Trial::new(any_of(|_| true)),
        Trial::with_passes(any_of(|machine| machine.has_vectors()), &["vectorize"]),
        Trial::with_passes(any_of(|_| true), &["parallelize", "tile", "promote", "vectorize"]),
        Trial::with_passes(any_of(|machine| machine.has_vectors() && machine.is_native()), &order),
    ]
}

/// Whether it has a directive that may be refused. The generator does not know where they are legal.
fn has_demands(kernel: &Kernel) -> bool {
    let demands = |hints: &Hints| {
        matches!(hints.vectorize, Vectorize::Always { .. }) || !hints.tile.is_empty()
    };
    let mut found = false;
    walk_stmts(&kernel.body, &mut |stmt| {
        found |= matches!(&stmt.kind, StmtKind::For(for_loop) if demands(&for_loop.hints))
    });
    found
}
