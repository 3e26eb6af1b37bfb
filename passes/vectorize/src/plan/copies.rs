//! How many copies of its body a loop without lanes runs in one step.

use rustc_hash::FxHashMap;
use stripmine_analysis::access::stores_quotient;
use stripmine_ir::loops::walk::{any_stmt, has_loops, size};
use stripmine_ir::loops::{For, Stmt, StmtKind};

use super::Plans;

/// The most rows, and the most operations, of a small block that is written out.
const MOST_ROWS: u64 = 16;
const BLOCK_SIZE: usize = 960;
/// The copies of a recurrence whose results share a trip through the divider.
const SHARING_COPIES: u32 = 4;

pub fn copies(plans: &Plans, source: &For) -> u32 {
    let Some(size) = straight_size(plans, &source.body) else { return 1 };
    match constant_trips(source) {
        Some(rows @ ..=MOST_ROWS)
            if has_loops(&source.body) && rows as usize * size <= BLOCK_SIZE =>
        {
            rows as u32
        }
        _ if has_loops(&source.body) => copies_of(size),
        _ if plans.packs && stores_quotient(&source.body) => SHARING_COPIES,
        _ => scalar_copies(&source.body),
    }
}

/// The operations of `block`, if its plans leave no loop in it.
fn straight_size(plans: &Plans, block: &[Stmt]) -> Option<usize> {
    let of_stmt = |stmt: &Stmt| match &stmt.kind {
        StmtKind::For(inner) => {
            let trips = constant_trips(inner)?;
            match (plans.vector.get(&inner.label), plans.unrolled.get(&inner.label)) {
                (Some(plan), _) => {
                    let is_one_step = trips == u64::from(plan.lanes * plan.unroll);
                    let size_in_lanes = |stmt: &Stmt| match stmt.as_for() {
                        Some(it) => Some(size(&it.body) * copies_in_lanes(it)? as usize),
                        None => straight_size(plans, std::slice::from_ref(stmt)),
                    };
                    let size: usize = inner.body.iter().map(size_in_lanes).sum::<Option<_>>()?;
                    (is_one_step && plan.body.exit.is_none()).then_some(size * plan.unroll as usize)
                }
                (_, Some(&copies)) if trips == u64::from(copies) => {
                    Some(straight_size(plans, &inner.body)? * copies as usize)
                }
                _ => None,
            }
        }
        _ => {
            let is_heavy = |it: &Stmt| it.is_loop() || matches!(it.kind, StmtKind::Alloc { .. });
            let own = std::slice::from_ref(stmt);
            (!any_stmt(own, &is_heavy)).then(|| size(own))
        }
    };
    block.iter().map(of_stmt).sum()
}

/// A scalar loop is unrolled up to this size, and by at most this factor.
const UNROLLED_SIZE: usize = 96;
const MOST_COPIES: usize = 4;
/// One that rotates its variables is unrolled by their number, up to this size.
const ROTATED_SIZE: usize = 512;

/// How many copies of `body` a step of scalar code should run.
pub fn scalar_copies(body: &[Stmt]) -> u32 {
    let is_heavy = |stmt: &Stmt| stmt.is_loop() || matches!(stmt.kind, StmtKind::Alloc { .. });
    match (copies_of(size(body)), rotation(body)) {
        _ if any_stmt(body, &is_heavy) => 1,
        (usual, period) if period as usize * size(body) <= ROTATED_SIZE => {
            usual.next_multiple_of(period)
        }
        (usual, _) => usual,
    }
}

/// The iterations that a value takes to pass down the longest run of copies, as in `c = b; b = a; a = next;`.
/// After so many, each variable is back in its register, and nothing has to be moved.
fn rotation(body: &[Stmt]) -> u32 {
    let (mut lengths, mut longest) = (FxHashMap::default(), 1);
    for stmt in body {
        if let StmtKind::Assign(var, value) = &stmt.kind {
            let length = lengths.remove(var).unwrap_or(1);
            lengths.extend(value.as_var().map(|source| (source, length + 1)));
            longest = longest.max(length);
        }
    }
    longest
}

/// The same for any straight code of this size.
fn copies_of(size: usize) -> u32 {
    1 << (UNROLLED_SIZE / size.max(1)).clamp(1, MOST_COPIES).ilog2()
}

/// The iterations of a short loop inside a vector loop, if they are best written out.
pub fn copies_in_lanes(inner: &For) -> Option<u32> {
    let trips =
        constant_trips(inner).filter(|&it| it <= MOST_ROWS && inner.hints.unroll.is_none())?;
    let is_light =
        !has_loops(&inner.body) && trips as usize * size(&inner.body) <= 2 * UNROLLED_SIZE;
    is_light.then_some(trips as u32)
}

/// The iterations of a loop whose bounds are constants, if it has any.
pub fn constant_trips(for_loop: &For) -> Option<u64> {
    let For { start, end, step, inclusive, .. } = for_loop;
    let [start, end, step] = [start.as_int()?, end.as_int()?, step.as_int()?].map(i128::from);
    let distance = (end - start) * step.signum() - i128::from(!inclusive);
    u64::try_from(distance).ok()?.checked_div(step.unsigned_abs() as u64)?.checked_add(1)
}
