//! The time that a nest waits for data which does not fit the first cache.
//!
//! Each byte is counted once, so this is a lower bound for a nest that sweeps its arrays again.

use rustc_hash::FxHashMap;
use stripmine_ir::Span;
use stripmine_ir::loops::interpret::evaluate;
use stripmine_ir::loops::{ArrayId, Kernel, Place, walk};
use stripmine_ir::target::Target;

use super::Workload;
use super::tree::Tree;

/// The bytes per cycle that one core moves from the second cache, from the third, and from memory.
const BANDWIDTHS: [f64; 3] = [32.0, 20.0, 8.0];

/// The cycles of the traffic of the nests with these `roots`, in the `source` tree of `kernel`.
pub(super) fn cycles(
    kernel: &Kernel,
    source: &Tree,
    roots: &[Span],
    workload: &Workload,
    target: &Target,
) -> f64 {
    let mut arrays: FxHashMap<ArrayId, (f64, bool)> = FxHashMap::default();
    for node in source.nodes.iter().filter(|node| roots.contains(&source.root(node).stmt.span)) {
        for stmt in &node.own {
            walk::own_places(stmt, &mut |place, ty, stores| {
                let (bytes, is_written) = arrays.entry(place.array).or_default();
                *bytes += node.count.iterations * f64::from(ty.bytes());
                *is_written |= stores;
            });
        }
    }
    // A local array is often fused away.
    arrays.retain(|&array, _| kernel.arrays[array].is_param());
    let (mut data, mut traffic) = (0.0, 0.0);
    for (array, (accessed, is_written)) in arrays {
        let whole = kernel.footprint(&Place::new(array, [], Span::default())).bytes;
        let whole = evaluate(kernel, &whole, &workload.values).and_then(Result::ok);
        let bytes = whole.map_or(0.0, |whole| accessed.min(whole.as_i64() as f64));
        data += bytes;
        // A line that is written is fetched, and later written back.
        traffic += if is_written { 2.0 * bytes } else { bytes };
    }
    let outgrown = target.caches.iter().filter(|&&size| data > size as f64).count();
    outgrown.checked_sub(1).map_or(0.0, |level| traffic / BANDWIDTHS[level])
}
