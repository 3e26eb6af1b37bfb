//! The tables that order the loop passes.

use stripmine_analysis::{Assumptions, Options, magnitude};
use stripmine_ir::loops::verify::verify;
use stripmine_ir::loops::walk::any_stmt;
use stripmine_ir::loops::{Expr, ExprKind, Kernel, walk_exprs};
use stripmine_ir::{Diagnostic, Span};
use stripmine_loops::canonical::{
    bounds, carried, flat, induction, modular, reroll, rings, simplify, tighten, unit_step,
    weighted,
};
use stripmine_loops::classic::{copy, distribute, fuse, promote, reorder, split, unroll, unswitch};
use stripmine_loops::{Context, nest};

/// Tells whether it changed the kernel.
type Entry = fn(&mut Kernel, &mut Context) -> bool;

type Step = (&'static str, Entry);

/// These run first, and again after each pass that changes something.
const TIDYING: &[Step] = &[("simplify", simplify::run), ("bounds", bounds::run)];

/// The optional passes come in tables, in the order of the default pipeline. A name may stand
/// for several steps. These assume no more than the [`Context`] allows.
const CANONICAL: &[Step] = &[
    // First the subscripts become affine and the bodies small, since all else reasons about them.
    ("induction", unit_step::run),
    ("induction", induction::run),
    ("induction", carried::run),
    ("induction", rings::run),
    ("induction", modular::run),
    ("induction", weighted::run),
    ("reroll", reroll::run),
    ("split", tighten::run),
];

/// A kernel with `@tile` has that obeyed, while the loops are still those that the directive counts.
const DIRECTED: &[Step] = &[("tile", nest::tile_as_directed)];

/// Any other gets its nests as they would be written without a thought of speed.
const NORMALIZING: &[Step] = &[("normalize", flat::run), ("normalize", nest::normalize)];

const UNROLLING: &[Step] = &[
    // After rerolling, which would undo it. It leaves constant subscripts in small local arrays.
    ("unroll", unroll::completely),
    ("promote", promote::small_arrays),
];

/// These may assume that arrays are disjoint.
const RESTRUCTURING: &[Step] = &[
    // Before splitting, while neighbouring loops still have the same bounds.
    ("fuse", fuse::run),
    // Before splitting, which needs constant strides.
    ("unswitch", nest::version_strides),
    // Before unswitching, so that only the interior of a stencil is copied for each outcome.
    ("split", split::run),
    ("unswitch", unswitch::run),
    // A counter that advanced under a condition may now advance always.
    ("induction", induction::run),
    // The nests are restructured here: their bodies are clean, and their sums are still in memory.
    ("tile", nest::block_solvers),
    // Before tiling, so that each thread gets tiles and scratch memory of its own.
    ("parallelize", nest::share_nests),
    // Tiling picks its own order of loops, and leaves the others, and small sizes, to interchange.
    ("tile", nest::tile),
    ("interchange", nest::interchange),
    // For the recurrences that no order of the loops avoids.
    ("skew", nest::skew),
    // The nests that are still plain sweeps wait for memory, and can share their trips to it.
    ("skew", nest::fuse_stages),
    // A sweep that was not tiled in time is shared in each step.
    ("parallelize", nest::share_sweeps),
    ("tile", nest::jam_rows),
    // Cycles are broken by the cheapest means first, and distribution takes those that are left.
    ("copy", copy::run),
    ("reorder", reorder::run),
    DISTRIBUTE,
    // Late, because a variable that a loop carries ties its iterations together.
    ("promote", promote::run),
    // After promoting, which takes the stores out of the innermost loops.
    ("copy", nest::mirror_columns),
    // Last, because it only makes bodies longer.
    ("unroll", unroll::by_factor),
];

/// What the plain version of a nest gets, as far as that takes no assumption.
const PLAIN: &[Step] = &[("unswitch", unswitch::run), DISTRIBUTE, ("promote", promote::run)];

const DISTRIBUTE: Step = ("distribute", distribute::run);

/// The optional passes that are planned last, and carried out by lowering.
const PLANNED: &[&str] = &["coalesce", "vectorize", "peel", "slp"];

/// The kernel as one pass left it, which is right under these assumptions.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub pass: &'static str,
    pub kernel: Kernel,
    pub assumptions: Assumptions,
}

/// The default pipeline. Each step comes with whether it may assume that arrays are disjoint.
fn steps(is_directed: bool) -> impl Iterator<Item = (Step, bool)> + Clone {
    let table = |steps: &'static [Step], assumes| steps.iter().map(move |&step| (step, assumes));
    table(CANONICAL, false)
        .chain(table(DIRECTED, true).filter(move |_| is_directed))
        .chain(table(UNROLLING, false))
        .chain(table(NORMALIZING, true).filter(move |_| !is_directed))
        .chain(table(RESTRUCTURING, true))
}

/// The names that `--passes` and `--disable` accept, in the order of the default pipeline.
pub fn names() -> Vec<&'static str> {
    let mut names = Vec::new();
    for name in steps(false).map(|(step, _)| step.0).chain(PLANNED.iter().copied()) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// Refuses options that name a pass which does not exist.
pub fn check_names(options: &Options) -> Result<(), String> {
    let mut given = options.passes.iter().flatten().chain(&options.disabled);
    match given.find(|name| !names().contains(&name.as_str())) {
        Some(name) => Err(format!("unknown pass `{name}`; the passes are {}", names().join(", "))),
        None => Ok(()),
    }
}

/// Runs the passes that the options select on the whole kernel. The snapshots are empty unless the
/// options ask for them.
pub fn run(kernel: &mut Kernel, context: &mut Context) -> Vec<Snapshot> {
    let Some(mut pipeline) = Pipeline::new(kernel, context) else { return Vec::new() };
    pipeline.canonicalize(kernel, context);
    pipeline.restructure(kernel, context);
    pipeline.snapshots
}

/// The steps that the options select, in two phases.
pub(crate) struct Pipeline {
    canonical: Vec<Step>,
    restructuring: Vec<Step>,
    pub snapshots: Vec<Snapshot>,
}

impl Pipeline {
    /// Gives `None` if the kernel is to stay as it is.
    pub fn new(kernel: &Kernel, context: &mut Context) -> Option<Pipeline> {
        let options = context.options;
        if let Err(message) = check_names(options) {
            context.diagnostics.push(Diagnostic::error(kernel.span, message));
            return None;
        }
        if options.passes.as_ref().is_some_and(Vec::is_empty) {
            return None;
        }
        if let Some(span) = exact_beyond_inputs(kernel) {
            let message =
                "no loop pass changes this kernel, as this `exact` reads more than its inputs";
            let help = "use only sizes and scalar parameters in `exact`";
            context.diagnostics.push(Diagnostic::warning(span, message).with_help(help));
            return None;
        }
        let all = steps(any_stmt(&kernel.body, &nest::is_directed));
        let mut selected: Vec<(Step, bool)> = match &options.passes {
            None => all.collect(),
            Some(names) => {
                names.iter().flat_map(|name| all.clone().filter(move |it| it.0.0 == name)).collect()
            }
        };
        selected.retain(|(step, _)| options.enables(step.0));
        let count = selected.iter().take_while(|(_, assumes)| !assumes).count();
        let (mut canonical, _): (Vec<Step>, Vec<bool>) = selected.into_iter().unzip();
        let restructuring = canonical.split_off(count);
        Some(Pipeline { canonical, restructuring, snapshots: Vec::new() })
    }

    /// Counts the loops and makes their subscripts affine, assuming only what `context` allows.
    pub fn canonicalize(&mut self, kernel: &mut Kernel, context: &mut Context) {
        // The checked version keeps the declarations of the source, so the passes get their own.
        let body = std::mem::take(&mut kernel.body);
        kernel.body = kernel.duplicate(&body);
        for &(name, entry) in TIDYING {
            if apply(name, entry, kernel, context) {
                self.record(name, kernel, context);
            }
        }
        context.tidied.get_or_insert_with(|| kernel.clone());
        for step in self.canonical.clone() {
            self.step(step, kernel, context);
        }
    }

    pub fn restructure(&mut self, kernel: &mut Kernel, context: &mut Context) {
        for step in self.restructuring.clone() {
            self.step(step, kernel, context);
        }
    }

    /// Both phases once more, for a nest that has more inputs and may assume more than its kernel.
    pub fn optimize_nest(&self, kernel: &mut Kernel, context: &mut Context) {
        let inductions = self.canonical.iter().filter(|step| step.0 == "induction");
        tidy_again(kernel, context);
        for &(name, entry) in inductions.chain(&self.restructuring) {
            if apply(name, entry, kernel, context) {
                tidy_again(kernel, context);
            }
        }
    }

    /// Improves the plain version of a nest, which has nothing to fall back on.
    pub fn optimize_plain(&self, kernel: &mut Kernel, context: &mut Context) {
        for &(name, entry) in PLAIN.iter().filter(|step| context.options.enables(step.0)) {
            let mut changed = kernel.clone();
            if apply(name, entry, &mut changed, context) && context.assumptions.is_empty() {
                *kernel = changed;
                tidy_again(kernel, context);
            }
            context.assumptions = Assumptions::default();
        }
    }

    /// Only distributes the loops of a nest, and tells whether there were any to distribute.
    pub fn distribute(&self, kernel: &mut Kernel, context: &mut Context) -> bool {
        let (name, entry) = DISTRIBUTE;
        let changed = context.options.enables(name) && apply(name, entry, kernel, context);
        if changed {
            tidy_again(kernel, context);
        }
        changed
    }

    fn step(&mut self, (name, entry): Step, kernel: &mut Kernel, context: &mut Context) {
        if apply(name, entry, kernel, context) {
            tidy_again(kernel, context);
            self.record(name, kernel, context);
        }
    }

    pub fn record(&mut self, pass: &'static str, kernel: &Kernel, context: &Context) {
        if context.options.keep_snapshots {
            let assumptions = context.assumptions.clone();
            self.snapshots.push(Snapshot { pass, kernel: kernel.clone(), assumptions });
        }
    }
}

fn tidy_again(kernel: &mut Kernel, context: &mut Context) {
    TIDYING.iter().for_each(|&(name, entry)| _ = apply(name, entry, kernel, context));
}

/// Only the steps that come before every pass.
pub(crate) fn tidy(kernel: &mut Kernel, context: &mut Context) {
    if exact_beyond_inputs(kernel).is_none() {
        simplify::run(kernel, context);
        _ = context.speculates() && bounds::run(kernel, context);
    }
}

/// An `exact` that is no guard. Passes put values in the place of variables and the reverse, which
/// would change the sums that it watches.
fn exact_beyond_inputs(kernel: &Kernel) -> Option<Span> {
    let mut found = None;
    let mut visit = |expr: &Expr| {
        if matches!(expr.kind, ExprKind::Exact(_)) && !magnitude::reads_only_inputs(kernel, expr) {
            found = found.or(Some(expr.span));
        }
    };
    walk_exprs(&kernel.body, &mut visit);
    kernel.arrays.values().flat_map(|array| &array.shape).for_each(|it| it.walk(&mut visit));
    found
}

fn apply(name: &str, entry: Entry, kernel: &mut Kernel, context: &mut Context) -> bool {
    let changed = entry(kernel, context);
    // A nest on its own is no whole kernel, and is verified once it is back in place.
    if changed && context.entry.is_none() {
        debug_assert_eq!(verify(kernel), Ok(()), "after the pass `{name}`");
    }
    changed
}
