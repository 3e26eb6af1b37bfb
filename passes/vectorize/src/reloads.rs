//! Spares a scalar loop from loading an element again after each store to another array.

use rustc_hash::FxHashSet;
use stripmine_analysis::{Assumption, Effects};
use stripmine_ir::loops::{ExprKind, Kernel, Stmt, walk_exprs};

/// More pairs of arrays would make the guard cost more than the loads.
const MOST_PAIRS: usize = 8;

/// What lets `sums[key[i]] += x[i]; counts[key[i]] += 1;` load and check `key[i]` once.
pub(super) fn assumptions(kernel: &Kernel, body: &[Stmt]) -> Vec<Assumption> {
    let effects = Effects::of(kernel, body);
    let (mut before_store, mut reloaded) = (FxHashSet::default(), Vec::new());
    let mut loaded = Vec::new();
    for stmt in body {
        walk_exprs(std::slice::from_ref(stmt), &mut |expr| {
            let ExprKind::Load(place) = &expr.kind else { return };
            if before_store.contains(place) && !effects.arrays_written.contains(&place.array) {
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
