//! Finds the scalar code in which neighbouring statements may make lanes.
//!
//! Straight-line vectorizing works on the vector IR, and decides for itself. But it can only move an access
//! past another array's if the guard has shown them apart, so the planner asks for that.

use stripmine_analysis::{Assumption, Effects, Facts};
use stripmine_ir::loops::{Kernel, Place, Stmt, StmtKind};

/// More pairs of arrays would make the guard cost more than a small block takes.
const MOST_PAIRS: usize = 12;
/// How far a store looks ahead for its neighbour.
const NEARBY_STORES: usize = 16;

/// Whether two of the stores directly in `block` are to neighbouring elements.
pub(super) fn has_neighbours(kernel: &Kernel, facts: &Facts, block: &[Stmt]) -> bool {
    let stores = block.iter().filter_map(|stmt| match &stmt.kind {
        StmtKind::Store(place, _) => Some(place),
        _ => None,
    });
    let stores: Vec<&Place> = stores.collect();
    (0..stores.len()).any(|at| {
        let mut later = stores[at + 1..].iter().take(NEARBY_STORES);
        later.any(|other| are_neighbours(kernel, facts, stores[at], other))
    })
}

fn are_neighbours(kernel: &Kernel, facts: &Facts, a: &Place, b: &Place) -> bool {
    let distance = || {
        let (first, second) = (kernel.layout(a), kernel.layout(b));
        let mut bytes = second.offset as i64 - first.offset as i64;
        for ((x, y), dimension) in a.indices().zip(b.indices()).zip(&first.dimensions) {
            let gap = (facts.affine(y) - &facts.affine(x)).as_constant()?;
            bytes = bytes.checked_add(if gap == 0 {
                0
            } else {
                gap.checked_mul(dimension.stride.as_int()?)?
            })?;
        }
        Some(bytes.unsigned_abs() == first.element.size())
    };
    a.array == b.array && a.subscripts.len() == b.subscripts.len() && distance() == Some(true)
}

/// What lets the accesses of `block` pass each other.
pub(super) fn assumptions(kernel: &Kernel, block: &[Stmt]) -> Vec<Assumption> {
    let pairs = Effects::of(kernel, block).overlapping_pairs(kernel, MOST_PAIRS);
    pairs.into_iter().flatten().map(|(a, b)| Assumption::Disjoint(a, b)).collect()
}
