//! A corpus kernel must not get much slower for being written in another way.
//!
//! The cost of a kernel is the number of legal instructions that a call executes, which is the same on
//! every machine. `RESPELLINGS=all` tries every respelling of every kernel instead of a slice.

use fastrand::Rng;
use stripmine_ir::loops::{Kernel, print, verify::verify};
use stripmine_ir::vector::Convention;
use stripmine_passes::{lower, optimize};
use stripmine_tests::case::{self, Case, Settings};
use stripmine_tests::generate::respell::RESPELLINGS;
use stripmine_tests::{Call, Data, Machine, Reference, Trial, Variation, run, test_each};

const MOST_SLOWDOWN: f64 = 2.0;
/// What the guards and the ends of loops may add, whatever the size of the call.
const OVERHEAD: f64 = 100.0;
/// The statements and iterations of a call.
const BUDGET: u64 = 30_000;
/// The slice has one pair of a kernel and a respelling in this many.
const SLICE: u32 = 16;

#[test]
fn a_respelled_kernel_costs_about_the_same() {
    let (is_whole, mut rng) = (std::env::var_os("RESPELLINGS").is_some(), Rng::with_seed(1));
    let mut kernels = Vec::new();
    for path in case::files().iter().filter(|path| path.starts_with(case::folder().join("corpus")))
    {
        for (kernel, settings) in Case::read(path).unwrap().kernels {
            let mut respelled = Vec::new();
            for (name, respell) in RESPELLINGS {
                let mut copy = kernel.clone();
                respell(&mut copy, &mut rng);
                let is_chosen = rng.u32(..SLICE) == 0 || is_whole;
                let differs = || print::kernel(&copy) != print::kernel(&kernel);
                respelled.extend((is_chosen && differs()).then(|| (name, copy.clone())));
            }
            kernels.extend((!respelled.is_empty()).then_some((kernel, settings, respelled)));
        }
    }
    assert!(kernels.len() > 30);
    test_each(kernels, |(kernel, settings, respelled)| {
        let Some(reference) = ordinary_call(&kernel, &settings) else { return Ok(()) };
        let own = cost(&kernel, &reference)?;
        let mut problems = Vec::new();
        for (name, other) in respelled {
            match cost(&other, &reference) {
                Ok(theirs) if theirs <= own * MOST_SLOWDOWN + OVERHEAD => {}
                Ok(theirs) => problems.push(format!(
                    "`{}` with {name} costs {:.1} times as much:\n{}",
                    kernel.name,
                    theirs / own,
                    print::kernel(&other)
                )),
                Err(problem) => problems.push(format!("`{}` with {name}: {problem}", kernel.name)),
            }
        }
        if problems.is_empty() { Ok(()) } else { Err(problems.join("\n")) }
    });
}

#[test]
fn the_spellings_of_a_family_cost_about_the_same() {
    let kernels = Case::read(&case::folder().join("spellings/families.loop")).unwrap().kernels;
    let family = |it: &(Kernel, Settings)| it.0.name.split_once("__").unwrap().0.to_owned();
    test_each(kernels.chunk_by(|a, b| family(a) == family(b)), |members| {
        let mut costs = Vec::new();
        for (kernel, settings) in members {
            let call = Call::random(kernel, &settings.arguments, 0, Variation::default())?;
            let reference = Reference::new(kernel, call, 100 * BUDGET).ok_or("it is too large")?;
            costs.push((&kernel.name, cost(kernel, &reference)?));
        }
        let least = costs.iter().map(|it| it.1).fold(f64::INFINITY, f64::min);
        let is_close = costs.iter().all(|it| it.1 <= least * MOST_SLOWDOWN);
        if is_close { Ok(()) } else { Err(format!("`{costs:?}")) }
    });
}

/// The largest call within the budget, unless it fails.
fn ordinary_call(kernel: &Kernel, settings: &Settings) -> Option<Reference> {
    let within_budget = (0..12).find_map(|halvings| {
        let variation = Variation { halvings, data: Data::Small, ..Variation::default() };
        Reference::new(
            kernel,
            Call::random(kernel, &settings.arguments, 0, variation).ok()?,
            BUDGET,
        )
    });
    within_budget.filter(|reference| reference.outcome.result.is_ok())
}

fn cost(kernel: &Kernel, reference: &Reference) -> Result<f64, String> {
    verify(kernel)?;
    let options = Trial::new(Machine::list("avx2")?[0]).options();
    let optimized = optimize(kernel, &options).map_err(|errors| errors[0].message.clone())?;
    let module = lower(&optimized, Convention::Frame).module;
    let (outcome, instructions) = run::counted(kernel, &module, &reference.call)?;
    reference.check(&outcome)?;
    Ok(instructions as f64)
}
