//! The one table that orders the loop passes.

use stripmine_analysis::{Assumptions, Options, magnitude};
use stripmine_ir::loops::verify::verify;
use stripmine_ir::loops::{Expr, ExprKind, Kernel, walk_exprs};
use stripmine_ir::{Diagnostic, Span};
use stripmine_loops::canonical::{
    bounds, induction, modular, reroll, rings, simplify, unit_step, weighted,
};
use stripmine_loops::classic::{copy, distribute, fuse, promote, reorder, split, unroll, unswitch};
use stripmine_loops::{Context, nest};

/// Tells whether it changed the kernel.
type Entry = fn(&mut Kernel, &mut Context) -> bool;

/// These run first, and again after each pass that changes something.
const TIDYING: &[(&str, Entry)] = &[("simplify", simplify::run), ("bounds", bounds::run)];

/// The optional passes, in the order of the default pipeline. A name may stand for several steps.
const PASSES: &[(&str, Entry)] = &[
    // First the subscripts become affine and the bodies small, since all else reasons about them.
    ("induction", unit_step::run),
    ("induction", induction::run),
    ("induction", rings::run),
    ("induction", modular::run),
    ("induction", weighted::run),
    ("reroll", reroll::run),
    // While the loops are still those that the directive counts.
    ("tile", nest::tile_as_directed),
    // After rerolling, which would undo it. It leaves constant subscripts in small local arrays.
    ("unroll", unroll::completely),
    ("promote", promote::small_arrays),
    // Before splitting, while neighbouring loops still have the same bounds.
    ("fuse", fuse::run),
    // Before unswitching, so that only the interior of a stencil is copied for each outcome.
    ("split", split::run),
    ("unswitch", unswitch::run),
    // A counter that advanced under a condition may now advance always.
    ("induction", induction::run),
    // The nests are restructured here: their bodies are clean, and their sums are still in memory.
    ("unswitch", nest::version_strides),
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
    // Cycles are broken by the cheapest means first, and distribution takes those that are left.
    ("copy", copy::run),
    ("reorder", reorder::run),
    ("distribute", distribute::run),
    // Late, because a variable that a loop carries ties its iterations together.
    ("promote", promote::run),
    // Last, because it only makes bodies longer.
    ("unroll", unroll::by_factor),
];

/// The optional passes that are planned last, and carried out by lowering.
const PLANNED: &[&str] = &["coalesce", "vectorize", "peel"];

/// The kernel as one pass left it, which is right under these assumptions.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub pass: &'static str,
    pub kernel: Kernel,
    pub assumptions: Assumptions,
}

/// The names that `--passes` and `--disable` accept, in the order of the default pipeline.
pub fn names() -> Vec<&'static str> {
    let mut names = Vec::new();
    for name in PASSES.iter().map(|(name, _)| name).chain(PLANNED) {
        if !names.contains(name) {
            names.push(*name);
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

/// Runs the passes that the options select. The snapshots are empty unless they ask for them.
pub fn run(kernel: &mut Kernel, context: &mut Context) -> Vec<Snapshot> {
    let options = context.options;
    if let Err(message) = check_names(options) {
        context.diagnostics.push(Diagnostic::error(kernel.span, message));
        return Vec::new();
    }
    let selected: Vec<_> = match &options.passes {
        None => PASSES.iter().collect(),
        Some(names) if names.is_empty() => return Vec::new(),
        Some(names) => {
            names.iter().flat_map(|name| PASSES.iter().filter(move |pass| pass.0 == name)).collect()
        }
    };

    if let Some(span) = exact_beyond_inputs(kernel) {
        let message =
            "no loop pass changes this kernel, as this `exact` reads more than its inputs";
        let help = "use only sizes and scalar parameters in `exact`";
        context.diagnostics.push(Diagnostic::warning(span, message).with_help(help));
        return Vec::new();
    }

    // The checked version keeps the declarations of the source, so the passes get their own.
    let body = std::mem::take(&mut kernel.body);
    kernel.body = kernel.duplicate(&body);

    let mut snapshots = Vec::new();
    let mut record = |pass, kernel: &Kernel, context: &Context| {
        if options.keep_snapshots {
            let assumptions = context.assumptions.clone();
            snapshots.push(Snapshot { pass, kernel: kernel.clone(), assumptions });
        }
    };
    for &(name, entry) in TIDYING {
        if apply(name, entry, kernel, context) {
            record(name, kernel, context);
        }
    }
    context.tidied = Some(kernel.clone());
    for &(name, entry) in selected {
        if options.enables(name) && apply(name, entry, kernel, context) {
            for &(name, entry) in TIDYING {
                apply(name, entry, kernel, context);
            }
            record(name, kernel, context);
        }
    }
    snapshots
}

/// Only the steps that come before every pass.
pub(crate) fn tidy(kernel: &mut Kernel, context: &mut Context) {
    if exact_beyond_inputs(kernel).is_none() {
        simplify::run(kernel, context);
        _ = context.speculates && bounds::run(kernel, context);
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
    if changed {
        debug_assert_eq!(verify(kernel), Ok(()), "after the pass `{name}`");
    }
    changed
}
