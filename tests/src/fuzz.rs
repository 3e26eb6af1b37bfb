//! Puts one generated kernel through its trials.

use std::collections::BTreeMap;
use std::fmt;

use fastrand::Rng;
use stripmine_ir::loops::{Hints, Kernel, Vectorize, walk_stmts};
use stripmine_passes::pipeline;

use crate::case::Case;
use crate::generate::generate;
use crate::{Failure, Machine, Trial, Tuning};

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

/// Tests the kernel of `seed` at each width and on threads.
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

    if tally.get("calls that succeed") == 0 {
        tally.add("kernels with no call known to succeed", 1);
    }

    let rng = &mut Rng::with_seed(seed);
    let trials = trials(rng);
    // Looking at each stage takes twice as long, and seldom finds what the code does not show.
    let by_stages = rng.usize(..2 * trials.len());
    for (index, trial) in trials.iter().enumerate() {
        match if index == by_stages { subject.check(trial)? } else { subject.check_code(trial)? } {
            Ok(compiled) => {
                tally.add(format!("target {}", trial.machine), 1);
                if index == 1 {
                    subject.check_guards(trial, &compiled.optimized, &mut tally)?;
                }
                compiled.fired().iter().for_each(|pass| tally.add(format!("fired {pass}"), 1));
                let accesses = compiled.lowered.loops.iter().flat_map(|report| &report.accesses);
                accesses.for_each(|access| tally.add(format!("access {}", access.mode.name()), 1));
            }
            Err(_) if has_demands(kernel) => tally.add("refusals", 1),
            Err(refusal) => return Err(subject.refused(trial, &refusal)),
        }
    }
    Ok(tally)
}

/// One trial for each width of vector, and now and then one without vectors.
fn trials(rng: &mut Rng) -> Vec<Trial> {
    let selected = Machine::selected();
    let mut trials = Vec::new();
    for bits in [256, 512, 128, 0] {
        let is_due = bits > 0 || trials.is_empty() || rng.u32(..10) == 0;
        let suitable = selected.iter().filter(|machine| machine.target().vector_bits == bits);
        let Some(&machine) = rng.choice(suitable.collect::<Vec<_>>()).filter(|_| is_due) else {
            continue;
        };
        let [small_caches, other_gather, streaming] = [0; 3].map(|_| rng.bool());
        let tuning = Tuning { small_caches, other_gather, streaming };
        trials.push(Trial { tuning, ..Trial::new(machine) });
    }
    // One runs on the threads of this CPU, and another keeps the default pipeline.
    rng.shuffle(&mut trials);
    trials.sort_by_key(|trial| !trial.machine.has_vectors());
    let native = trials.iter().position(|trial| trial.machine.is_native());
    trials.swap(0, native.unwrap_or(0));
    let mut passes = vec!["parallelize", "vectorize"];
    passes.extend(some_passes(rng).into_iter().filter(|_| rng.bool()));
    let passes = pipeline::names().into_iter().filter(|name| passes.contains(name));
    trials[0].passes = Some(passes.map(str::to_owned).collect());
    trials.iter_mut().skip(2).for_each(|trial| draw_pipeline(trial, rng));
    trials
}

/// Mostly without `unroll`, which when it is named leaves the others several times the work.
fn some_passes(rng: &mut Rng) -> Vec<&'static str> {
    pipeline::names().into_iter().filter(|&name| name != "unroll" || rng.u32(..4) == 0).collect()
}

/// A pass that is named runs wherever it is legal, whatever the cost.
fn draw_pipeline(trial: &mut Trial, rng: &mut Rng) {
    let mut names: Vec<String> = some_passes(rng).into_iter().map(str::to_owned).collect();
    match rng.u32(..8) {
        0 | 1 => return,
        2 => return trial.disabled = rng.choose_multiple(names, 2),
        3 => names.retain(|name| name == "vectorize"),
        4 => names.retain(|name| name != "parallelize"),
        _ => {
            names.extend(names.clone());
            rng.shuffle(&mut names);
            names.truncate(rng.usize(1..=10));
            names.push("vectorize".to_owned());
        }
    }
    trial.passes = Some(names);
}

/// Whether it has a directive that may be refused. The generator does not know where they are legal.
fn has_demands(kernel: &Kernel) -> bool {
    let demands = |hints: &Hints| {
        matches!(hints.vectorize, Vectorize::Always { .. }) || !hints.tile.is_empty()
    };
    let mut found = false;
    walk_stmts(&kernel.body, &mut |stmt| found |= stmt.hints().is_some_and(demands));
    found
}
