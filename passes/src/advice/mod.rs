//! Changes that the author could make, each tried before it is suggested.
//!
//! A change is applied to all the nests that it might help, the kernel is optimized again, and the
//! two [estimates](Optimized::estimate) are compared nest by nest.

mod changes;
mod single_precision;

use stripmine_analysis::Options;
use stripmine_ir::loops::{ArrayId, Kernel, VarId, walk};
use stripmine_ir::{Span, Value};

use crate::estimate::strides;
use crate::{NestEstimate, Optimized, Workload, counted_as_usual, optimize};

/// A smaller gain is within the error of the estimates.
const LEAST_GAIN: f64 = 1.3;
/// A kernel of more nodes takes too long to compile several times.
const MOST_NODES: usize = 20_000;
/// The inputs that are tried as constants.
const MOST_CONSTANTS: usize = 4;
/// The strides that are tried where no call gives one. A stride of 1 has a version already.
const STRIDES: [i128; 3] = [2, 3, 4];
/// A size or a count of a call is tried as a constant if a loop that short would be written out.
const SHORT: i128 = 8;

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// Lets the float operations of the nest be reordered.
    Fast,
    /// Promises that these parameters overlap no others.
    Restrict(Vec<ArrayId>),
    /// Promises that the loop at this origin has none of the dependences that are only assumed.
    Ivdep(Vec<Span>),
    /// Fixes a size or a scalar parameter.
    Constant(VarId, Value),
    /// Stores to these references in every iteration, with the old value where a condition fails.
    AlwaysStore(Vec<Span>),
    /// Gives these `f64` constants and parameters the type `f32`.
    SinglePrecision(Vec<Span>),
}

#[derive(Clone, Debug)]
pub struct Advice {
    /// The position of the nest among the estimates.
    pub nest: usize,
    pub change: Change,
    /// The cycles of the nest, over those after the change.
    pub gain: f64,
}

impl Optimized {
    /// The changes that would speed up the `nests`, which are the estimates for `workload`. For each
    /// nest the best comes first.
    pub fn advice(&self, workload: &Workload, nests: &[NestEstimate]) -> Vec<Advice> {
        if walk::size(&self.checked.body) > MOST_NODES || self.options.passes.is_some() {
            return Vec::new();
        }
        let mut adviser = Adviser { optimized: self, workload, nests, advice: Vec::new() };
        adviser.try_edit(changes::relax);
        adviser.try_edit(changes::restrict);
        adviser.try_edit(changes::ignore_dependences);
        adviser.try_edit(changes::always_store);
        adviser.try_edit(single_precision::narrow);
        adviser.try_constants();
        let mut advice = adviser.advice;
        advice.sort_by(|a, b| a.nest.cmp(&b.nest).then(b.gain.total_cmp(&a.gain)));
        advice
    }
}

/// Applies a change to one nest of a kernel, if there is anything to change.
type Edit = fn(&mut Kernel, &NestEstimate) -> Option<Change>;

struct Adviser<'a> {
    optimized: &'a Optimized,
    workload: &'a Workload,
    nests: &'a [NestEstimate],
    advice: Vec<Advice>,
}

impl Adviser<'_> {
    fn try_edit(&mut self, edit: Edit) {
        let mut kernel = self.optimized.checked.clone();
        let changes: Vec<_> = self.nests.iter().map(|nest| edit(&mut kernel, nest)).collect();
        if changes.iter().any(Option::is_some) {
            let gains = self.gains(self.nests, &kernel, self.workload);
            for (nest, (change, gain)) in changes.into_iter().zip(gains).enumerate() {
                let advice = change.map(|change| Advice { nest, change, gain });
                self.advice.extend(advice.filter(|_| gain >= LEAST_GAIN));
            }
        }
    }

    fn try_constants(&mut self) {
        let (written, workload) = (&self.optimized.checked, self.workload);
        let strides = strides(&counted_as_usual(written));
        let values = |input: VarId| match workload.value(input) {
            _ if written.vars[input].fixed.is_some() || !written.vars[input].ty.is_integer() => {
                Vec::new()
            }
            Some(value) if workload.is_real => Vec::from_iter(
                (strides.contains(&input) || value.as_i128() <= SHORT).then_some(value),
            ),
            _ if strides.contains(&input) => {
                STRIDES.map(|it| Value::integer(written.vars[input].ty, it)).into()
            }
            _ => Vec::new(),
        };
        let candidates = written.scalar_inputs().map(|input| (input, values(input)));
        for (input, values) in candidates.filter(|it| !it.1.is_empty()).take(MOST_CONSTANTS) {
            let mut best: Vec<Option<Advice>> = vec![None; self.nests.len()];
            for value in values {
                let (mut kernel, workload) = (written.clone(), workload.with(input, value));
                kernel.vars[input].fixed = Some(value);
                let gains = self.gains(&self.optimized.estimate(&workload), &kernel, &workload);
                for (nest, (gain, best)) in gains.into_iter().zip(&mut best).enumerate() {
                    if gain >= best.as_ref().map_or(LEAST_GAIN, |it| it.gain) {
                        *best = Some(Advice { nest, change: Change::Constant(input, value), gain });
                    }
                }
            }
            self.advice.extend(best.into_iter().flatten());
        }
    }

    /// For each nest, its cycles `before` over those in `changed`, or 0 if either is unknown.
    fn gains(&self, before: &[NestEstimate], changed: &Kernel, workload: &Workload) -> Vec<f64> {
        let options = Options { keep_snapshots: false, ..self.optimized.options.clone() };
        let Ok(optimized) = optimize(changed, &options) else { return Vec::new() };
        let after = optimized.estimate(workload);
        let gain = |nest: &NestEstimate| {
            let gain = cycles_of(&nest.roots, before) / cycles_of(&nest.roots, &after);
            let runs = nest.parts.iter().any(|part| part.iterations.is_some());
            if runs && nest.is_priced() && gain.is_finite() { gain } else { 0.0 }
        };
        self.nests.iter().map(gain).collect()
    }
}

/// Loops that were fused share their cycles evenly.
fn cycles_of(roots: &[Span], nests: &[NestEstimate]) -> f64 {
    let share = |nest: &NestEstimate| {
        nest.roots.iter().filter(|root| roots.contains(root)).count() as f64
            / nest.roots.len() as f64
    };
    nests.iter().map(|nest| share(nest) * nest.cycles()).sum()
}
