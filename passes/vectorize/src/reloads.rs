//! Spares a scalar loop from loading an element again after each store to another array.

use rustc_hash::FxHashSet;
use stripmine_analysis::{Assumption, Effects};
use stripmine_ir::loops::{Expr, ExprKind, For, Kernel, walk_exprs};

/// More pairs of arrays would make the guard cost more than the loads.
const MOST_PAIRS: usize = 8;

/// What lets `sums[key[i]] += x[i]; counts[key[i]] += 1;` load and check `key[i]` once, and lets an
/// element that every iteration reads be loaded before the loop.
pub(super) fn assumptions(kernel: &Kernel, source: &For) -> Vec<Assumption> {
    let (body, effects) = (&source.body, Effects::of(kernel, &source.body));
    let is_fixed = |index: &Expr| effects.is_invariant(index) && !index.reads_var(source.var);
    let (mut before_store, mut reloaded) = (FxHashSet::default(), Vec::new());
    let mut loaded = Vec::new();
    for stmt in body {
        walk_exprs(std::slice::from_ref(stmt), &mut |expr| {
            let ExprKind::Load(place) = &expr.kind else { return };
            let repeats = before_store.contains(place) || place.indices().all(is_fixed);
            if repeats && !effects.arrays_written.contains(&place.array) {
                reloaded.push(place.array);
            }
            loaded.push(place.clone());
        });
        if !Effects::of_stmt(kernel, stmt).arrays_written.is_empty() {
            before_store.extend(loaded.drain(..));
        }
    }
    let pairs = effects.overlapping_pairs(kernel, MOST_PAIRS).into_iter().flatten();
    let helpful = pairs.filter(|(a, b)| reloaded.contains(a) || reloaded.contains(b));
    helpful.map(|(a, b)| Assumption::Disjoint(a, b)).collect()
}
