//! Moves innermost the loop along which memory is nearest to contiguous and nothing recurs, as in
//! McKinley, Carr and Tseng, "Improving data locality with loop transformations" (1996).

use stripmine_analysis::{access, endless};
use stripmine_ir::loops::{Block, Stmt, walk};

use super::band::Band;
use super::legality::Order;
use super::stride::{Access, Stride};
use super::{band, stride};
use crate::Obstacle::{self, Illegal, Unprofitable, Unsupported};
use crate::rewriter::Rewriter;

/// A loop of fewer iterations gains nothing from being innermost.
const SHORT_LOOP: i64 = 8;

/// What a recurrence adds to an iteration, in contiguous accesses. It is less than a far stride
/// does, because a wavefront or a reduction can still hide it.
const RECURRENCE: u32 = 5;

const BEST_ALREADY: Obstacle = Unprofitable("the best loop is innermost already");
const REVERSES: Obstacle =
    Illegal("a better loop could go innermost, but that would reverse a dependence");

pub fn permute(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let Some(band) = Band::of(rewriter.kernel, &rewriter.facts, stmt) else {
        return rewriter.decline(stmt, "interchange", band::IRREGULAR);
    };
    let (depth, is_eager) = (band.axes.len(), rewriter.is_eager());
    band.axes.iter().all(|axis| axis.hints == Default::default()).then_some(())?;
    if depth == 1 || (!is_eager && walk::has_loops(&band.body)) {
        let why = "its loops are not perfectly nested, with affine bounds";
        return rewriter.decline(stmt, "interchange", Unsupported(why));
    }
    if endless::may_hide_fault(rewriter.kernel, &band.body) {
        let why = "in another order, a loop that never ends could hide a run-time error";
        return rewriter.decline(stmt, "interchange", Illegal(why));
    }
    let accesses = stride::accesses(rewriter, &band.body);
    let traffic = |axis: usize| -> u32 {
        accesses.iter().map(|access| cost(rewriter, access, &band.axes[axis])).sum()
    };
    let (last, mut costs) = (depth - 1, (0..depth).map(traffic).collect::<Vec<u32>>());
    let is_long = |&axis: &usize| !band.axes[axis].range.is_below(&rewriter.facts, SHORT_LOOP);
    let mut candidates: Vec<usize> = (0..last).filter(|axis| is_eager || is_long(axis)).collect();
    let may_recur = access::revisits_an_array(&band.body);
    let may_win = |&axis: &usize| costs[axis] < costs[last] + u32::from(may_recur) * RECURRENCE;
    if !is_eager && !candidates.iter().any(may_win) {
        return rewriter.decline(stmt, "interchange", BEST_ALREADY);
    }

    let whole = band.to_stmt(rewriter.kernel);
    let order = Order::of_reassociated(rewriter, &whole)?;
    for (axis, cost) in costs.iter_mut().enumerate() {
        *cost += u32::from(order.recurs_in(axis, depth)) * RECURRENCE;
    }
    candidates.retain(|&axis| is_eager || costs[axis] < costs[last]);
    candidates.sort_by_key(|&axis| costs[axis]);
    let obstacle = if candidates.is_empty() { BEST_ALREADY } else { REVERSES };
    let permuted = candidates.into_iter().find_map(|innermost| {
        let schedule: Vec<usize> =
            (0..depth).filter(|&it| it != innermost).chain([innermost]).collect();
        let axes = order.allows(&schedule).then(|| band.permuted(&schedule))??;
        Some((schedule, axes))
    });
    let (schedule, axes) = permuted.or_else(|| rewriter.decline(stmt, "interchange", obstacle))?;
    band::ensure_safe_bounds(rewriter, &band.axes)?;
    order.rely_on(rewriter, &whole);

    let [before, after] = [&band.axes, &axes].map(|axes| band::names(rewriter.kernel, axes));
    let (old, new) = (order.distances(0..depth), order.distances(schedule.iter().copied()));
    let text = format!("schedule {before} → {after}; distances {old} → {new}");
    for moved in &band.axes[schedule[last]..] {
        rewriter.remark(moved.origin, "interchange", text.clone());
    }
    let permuted = band::nest(rewriter.kernel, &axes, band.body.clone());
    Some(band.unless_empty(rewriter, &schedule, permuted))
}

/// That of one access in an innermost loop, with a contiguous load as the unit.
fn cost(rewriter: &Rewriter, access: &Access, axis: &band::Axis) -> u32 {
    let load = match access.stride(rewriter, axis.var) {
        Stride::Zero | Stride::Unit => 1,
        Stride::Near => 3,
        Stride::Far => 8,
    };
    if access.stores { 2 * load } else { load }
}
