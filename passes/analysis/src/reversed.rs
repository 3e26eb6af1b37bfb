//! Warnings about loops whose bounds are the wrong way round, such as `for i in n - 1..=0`.

use std::collections::BTreeMap;

use stripmine_ir::Diagnostic;
use stripmine_ir::loops::{Expr, For, Kernel, walk_stmts};

use crate::Facts;

/// `n - 1..=0` does run for sizes below this, which is not what its author meant either.
const ORDINARY_SIZE: i64 = 2;

/// One warning for each loop that starts past its end, judging by constants and sizes alone.
pub fn warnings(kernel: &Kernel) -> Vec<Diagnostic> {
    let mut facts = Facts::new(kernel);
    for &size in &kernel.sizes {
        let excess = facts.exact(&kernel.read(size)) - ORDINARY_SIZE;
        if !facts.proves(&(-excess.clone() - 1)) {
            facts.assume_not_negative(excess);
        }
    }
    // A loop that is inlined in several places must be reversed in all of them.
    let mut loops = BTreeMap::new();
    walk_stmts(&kernel.body, &mut |stmt| {
        if let Some(for_loop) = stmt.as_for() {
            let (_, in_all) = loops.entry(stmt.span).or_insert((for_loop, true));
            *in_all &= is_reversed(kernel, &facts, for_loop);
        }
    });
    let reversed = loops.into_iter().filter(|(_, (_, in_all))| *in_all);
    let warnings = reversed.map(|(span, (for_loop, _))| {
        let (message, help) = match for_loop.counts_down() {
            false => (
                "this loop counts up, but starts above its end",
                "to count down, give it a negative step, as in `for i in n - 1..=0 step -1`",
            ),
            true => (
                "this loop counts down, but starts below its end",
                "put the higher bound first, as in `for i in n - 1..=0 step -1`",
            ),
        };
        Diagnostic::warning(span, message).with_help(help)
    });
    warnings.collect()
}

fn is_reversed(kernel: &Kernel, facts: &Facts, for_loop: &For) -> bool {
    let is_other_var = |part: &Expr| part.as_var().is_some_and(|var| !kernel.sizes.contains(&var));
    let bounds = [&for_loop.start, &for_loop.end];
    if bounds.iter().any(|bound| bound.reads_memory() || bound.any(&mut |part| is_other_var(part)))
    {
        return false;
    }
    let [start, end] = bounds.map(|bound| facts.exact(bound));
    let overshoot = if for_loop.counts_down() { end - &start } else { start - &end };
    facts.proves(&(overshoot - 1))
}
