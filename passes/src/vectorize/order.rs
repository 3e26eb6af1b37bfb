//! Whether running iterations in lockstep keeps the order of every dependence through memory.
//!
//! A group runs each statement for all its lanes before the next. A dependence that the loop carries
//! from one statement to a *later* one is therefore kept. One that points backwards is kept only if
//! it spans at least a whole group.

use rustc_hash::FxHashSet;
use stripmine_ir::Span;
use stripmine_ir::loops::{Expr, Place};

use super::Refusal;
use crate::analysis::{Dependence, DependenceGraph, DependenceKind, Direction};

/// A store is in the store buffer for about this many iterations of a small loop.
const RECENT_ITERATIONS: i64 = 64;

/// How lowering departs from the order of the statements.
pub(super) struct Schedule<'a> {
    /// The origins of the loads that are also made ahead of the body.
    pub early_loads: FxHashSet<Span>,
    /// The stores that run lane after lane.
    pub serial: &'a FxHashSet<Place>,
    /// Whether lanes may be in different iterations of an inner loop.
    pub diverges: bool,
}

/// What the dependences leave possible.
#[derive(Default)]
pub(super) struct Freedom {
    /// The shortest backward distance, and the dependence that has it.
    pub most_lanes: Option<(u32, Dependence)>,
    pub distances: Vec<Expr>,
    /// The distances at which loads read what was stored so recently that a partial overlap stalls.
    pub recent_stores: Vec<i64>,
}

/// Fails with a dependence that no number of lanes can keep.
pub(super) fn check<'g>(
    graph: &'g DependenceGraph,
    schedule: &Schedule,
) -> Result<Freedom, &'g Dependence> {
    let mut freedom = Freedom::default();
    for dependence in graph.dependences() {
        let [from, to] = [dependence.from, dependence.to].map(|end| &graph.region.references[end]);
        let Some(place) = from.accessed.place() else { continue };
        let flows = dependence.kind == DependenceKind::Raw;
        let is_early = flows && schedule.early_loads.contains(&to.span);
        if dependence.level != 1 {
            if is_early {
                return Err(dependence);
            }
            continue;
        }
        let distance = dependence.distance();
        freedom
            .recent_stores
            .extend(distance.filter(|&distance| flows && distance < RECENT_ITERATIONS));
        let is_serial = from.statement == to.statement
            && schedule.serial.contains(place)
            && to.accessed.place() == Some(place);
        if !is_early && (is_serial || points_forwards(dependence, schedule)) {
            continue;
        }
        let symbolic = dependence.symbolic_distance.as_ref().map(|distance| distance.to_expr());
        match (
            distance,
            symbolic.filter(|distance| !distance.can_fail() && !distance.reads_memory()),
        ) {
            (Some(distance @ 2..), _) => {
                let lanes = 1 << distance.ilog2().min(16);
                if freedom.most_lanes.as_ref().is_none_or(|(most, _)| lanes < *most) {
                    freedom.most_lanes = Some((lanes, dependence.clone()));
                }
            }
            (None, Some(distance)) if freedom.distances.contains(&distance) => {}
            (None, Some(distance)) => freedom.distances.push(distance),
            _ => return Err(dependence),
        }
    }
    Ok(freedom)
}

/// Whether the first access comes first when the loop's own iterations are all run at once.
fn points_forwards(dependence: &Dependence, schedule: &Schedule) -> bool {
    let inner = &dependence.components[1..];
    if schedule.diverges && !inner.is_empty() {
        return false;
    }
    for component in inner {
        match component.direction {
            Direction::Less => return true,
            Direction::Equal | Direction::LessOrEqual => {}
            _ => return false,
        }
    }
    // A store that depends on itself is made in the order of the lanes.
    dependence.from <= dependence.to
}

pub(super) fn refuse(graph: &DependenceGraph, dependence: &Dependence) -> Refusal {
    let refusal = Refusal::new(graph.describe(dependence));
    match dependence.proven {
        true => refusal,
        false => refusal.with_help(
            "if no iteration touches an element that another writes, say so with `@ivdep`",
        ),
    }
}
