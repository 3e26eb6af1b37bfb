//! What became of a kernel: a verdict and advice for each nest, and the details of each loop.

use std::fmt;
use std::time::Duration;

use stripmine_ir::Value;
use stripmine_ir::loops::interpret::{Argument, evaluate_on_entry};
use stripmine_ir::loops::{Kernel, Place};
use stripmine_passes::{LoopReport, NestEstimate, Optimized, TiledSpace, Workload};

use super::cycles::Obstacles;
use super::text::{Listing, paragraph};
use super::{Advice, Line, LoopExplanation, Nest, Route, guards};
use crate::plan::Plan;

/// The account of one kernel. It is taken from the code that is emitted, so it cannot drift.
///
/// It prints as the verdicts and the advice. The alternate form, `{:#}`, adds the loops and the guards.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    pub name: String,
    /// The name of the source.
    pub file: String,
    /// From source text to callable code.
    pub compile_time: Duration,
    /// One for each outermost loop of the source, in order. Loops that were fused share one.
    pub nests: Vec<Nest>,
    /// What each call tests. If a test fails, only the nests that depend on it run slower.
    pub guards: Vec<String>,
    /// One for each loop of the source, in order.
    pub loops: Vec<LoopExplanation>,
    /// Which version one call takes, if its arguments were given.
    pub call: Option<Route>,
    /// The estimated cycles in the loops of that call, unless some of them have no estimate.
    pub call_cycles: Option<f64>,
    /// The size of the arrays of that call.
    pub call_bytes: Option<u64>,
    /// The pictures of the rescheduled nests, if the options asked for snapshots.
    #[doc(hidden)]
    pub tiled_spaces: Vec<TiledSpace>,
}

impl Explanation {
    /// The estimates are for the call with these `arguments`, in the version that it takes. Without one,
    /// or if it runs the kernel as written, they are for the fast version and long loops.
    pub(crate) fn new(plan: &Plan, arguments: Option<&[Argument]>) -> Explanation {
        let (source, (optimized, reports)) = (&plan.source, plan.for_reports());
        let call = arguments.map(|arguments| plan.route(arguments));
        let is_optimized = call.as_ref().is_some_and(|it| !it.is_as_written());
        let is_general = call.as_ref().is_some_and(|it| it.version == "general");
        let general = is_general.then(|| optimized.general()).flatten();
        let taken = general.as_ref().unwrap_or(&optimized);
        let workload = match arguments.filter(|_| is_optimized) {
            Some(arguments) => Workload::of_call(&plan.kernel, arguments),
            None => optimized.typical_workload(),
        };
        let estimates =
            if plan.kernel.is_driver() { Vec::new() } else { taken.estimate(&workload) };
        let obstacles = Obstacles::new(&optimized.checked, &reports);
        let mut explanation = Explanation {
            name: plan.kernel.name.clone(),
            file: source.name().to_owned(),
            compile_time: plan.compile_time,
            nests: estimates.iter().map(|it| Nest::new(source, taken, it, &obstacles)).collect(),
            guards: guards::describe(&optimized.fast, &optimized.checked, &optimized.assumptions),
            loops: reports.iter().map(|report| LoopExplanation::new(source, report)).collect(),
            call_cycles: (is_optimized && estimates.iter().all(NestEstimate::is_priced))
                .then(|| estimates.iter().map(NestEstimate::cycles).sum()),
            call_bytes: arguments.map(|arguments| array_bytes(&plan.kernel, arguments)),
            call,
            tiled_spaces: optimized.spaces.clone(),
        };
        obstacles.add_to(&reports, &mut explanation.loops);
        // A change is tried only on the fast version.
        if !is_general {
            explanation.add_advice(plan, &optimized, &workload, &estimates);
        }
        explanation.link_loops(&reports, &estimates);
        if plan.kernel.is_driver() {
            let outermost = reports.iter().filter(|report| report.depth == 0);
            explanation
                .nests
                .extend(outermost.map(|it| Nest::as_written(Line::new(source, it.origin))));
            explanation.call_cycles = None;
        }
        explanation
    }

    fn add_advice(
        &mut self,
        plan: &Plan,
        optimized: &Optimized,
        workload: &Workload,
        estimates: &[NestEstimate],
    ) {
        for advice in optimized.advice(workload, estimates) {
            let spelled = Advice::new(plan, optimized, &estimates[advice.nest], &advice);
            self.nests[advice.nest].advice.extend(spelled);
        }
    }

    /// Tells each loop what the verdicts on its nest mean for it.
    fn link_loops(&mut self, reports: &[LoopReport], estimates: &[NestEstimate]) {
        let position = |origin| reports.binary_search_by_key(&origin, |report| report.origin).ok();
        for (nest, estimate) in self.nests.iter().zip(estimates) {
            for part in &estimate.parts {
                for at in part.loops.iter().filter_map(|&(origin, _)| position(origin)) {
                    self.loops[at].has_scalar_work |= part.form.vector.is_none();
                }
                if let Some(at) = position(part.unit) {
                    self.loops[at].help = nest.advice.first().map(|advice| advice.text.clone());
                }
            }
        }
    }

    fn write_details(&self, listing: &mut Listing) -> fmt::Result {
        if !self.loops.is_empty() {
            writeln!(listing.f, "\n  Each loop, over all its versions:")?;
        }
        self.loops.iter().try_for_each(|explained| explained.write(listing))?;
        if !self.guards.is_empty() {
            let lead = "Each call tests these guards, and takes a slower version if one fails:";
            writeln!(listing.f, "\n  {lead}")?;
        }
        self.guards.iter().try_for_each(|guard| paragraph(listing.f, "    ", guard))
    }
}

fn array_bytes(kernel: &Kernel, arguments: &[Argument]) -> u64 {
    let bytes = |array| kernel.footprint(&Place::new(array, [], kernel.span)).bytes;
    let sizes =
        kernel.array_params().filter_map(|it| evaluate_on_entry(kernel, &bytes(it), arguments));
    sizes.map(Value::bits).sum()
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let none = if self.loops.is_empty() { " has no loops" } else { "" };
        writeln!(f, "kernel {}{none}", self.name)?;
        let (is_verbose, listing) = (f.alternate(), &mut Listing::new(f, &self.file));
        for nest in &self.nests {
            writeln!(listing.f)?;
            nest.write(listing)?;
        }
        if is_verbose {
            self.write_details(listing)?;
        }
        if let Some(route) = &self.call {
            write!(f, "\n{route}")?;
            if route.is_as_written() && !self.nests.is_empty() {
                writeln!(f, "  The verdicts above are for the fast version, with long loops.")?;
            }
        }
        Ok(())
    }
}
