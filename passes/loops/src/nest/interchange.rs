//! Moves innermost the loop along which memory is nearest to contiguous and nothing recurs, as in
//! McKinley, Carr and Tseng, "Improving data locality with loop transformations" (1996).

use stripmine_analysis::{Direction, access};
use stripmine_ir::loops::{Block, Stmt, walk};

use super::band::Band;
use super::schedule::{Edge, Proposal, Schedule, Scop, explain};
use super::stride::{Access, Stride};
use super::{band, stride};
use crate::Obstacle::{self, Unprofitable, Unsupported};
use crate::rewriter::Rewriter;

/// A loop of fewer iterations gains nothing from being innermost.
const SHORT_LOOP: i64 = 8;

/// What a recurrence adds to an iteration, in contiguous accesses. It is less than a far stride
/// does, because a wavefront or a reduction can still hide it.
const RECURRENCE: u32 = 5;

const BEST_ALREADY: Obstacle = Unprofitable("the best loop is innermost already");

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

    let scop = Scop::of_band(rewriter, stmt, &band, &[])?.reassociated(rewriter.kernel);
    for (axis, cost) in costs.iter_mut().enumerate() {
        *cost += u32::from(scop.edges.iter().any(|it| recurs_in(it, axis, depth))) * RECURRENCE;
    }
    candidates.retain(|&axis| is_eager || costs[axis] < costs[last]);
    candidates.sort_by_key(|&axis| costs[axis]);
    candidates.first().or_else(|| rewriter.decline(stmt, "interchange", BEST_ALREADY))?;
    candidates.into_iter().find_map(|innermost| {
        let order: Vec<usize> =
            (0..depth).filter(|&it| it != innermost).chain([innermost]).collect();
        let schedule = Schedule::Written.in_loops(&order[..]);
        let block = scop.commit(rewriter, Proposal::new("interchange", &schedule)).ok()?;
        let text = explain::permutation(rewriter.kernel, &scop, &order);
        for moved in &band.axes[innermost..] {
            rewriter.remark(moved.origin, "interchange", text.clone());
        }
        Some(block)
    })
}

/// Whether a value would flow along `edge` between the iterations of `axis`, if that were innermost.
fn recurs_in(edge: &Edge, axis: usize, depth: usize) -> bool {
    let stays = |other| !matches!(edge.direction(other), Direction::Less | Direction::Greater);
    edge.is_flow() && !edge.stays_in(axis) && (0..depth).filter(|&it| it != axis).all(stays)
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
