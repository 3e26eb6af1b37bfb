//! Tiles loops from the outside in, and distributes the statements inside each tile.
//!
//! Statements on a cycle of dependences stay together, as in Allen and Kennedy, "Automatic
//! translation of FORTRAN programs to vector form" (1987). Because the loops are tiled first, what
//! one part leaves for the next is still in the cache, and a variable needs only a tile of copies.

use super::{Blocked, Distances, Row, Schedule, Scop};
use crate::classic::components::Components;

/// What the caller wants of the schedule.
pub trait Wishes {
    /// The size of the tiles of the loop at `depth` around `group`, if it is to have any.
    fn size(&self, group: &[usize], depth: usize) -> Option<i64>;

    /// Whether `group` should get its loops to itself.
    fn isolates(&self, group: &[usize]) -> bool;
}

/// A schedule for `group`, whose loops outside `depth` have their tiles.
pub fn arrange(
    distances: &Distances,
    wishes: &impl Wishes,
    group: &[usize],
    depth: usize,
) -> Result<Schedule, Blocked> {
    let Some(size) = wishes.size(group, depth) else { return Ok(Schedule::Written) };
    let scop = distances.scop;
    let row = Row::aligned(distances, group, depth)?.shifted(scop)?;
    let mut parts: Vec<Vec<usize>> = Vec::new();
    for part in cycles(scop, group, depth + 1) {
        let loops = |part: &[usize]| {
            let axes = &scop.model.statements[scop.model.lead(part)].axes;
            axes.last().map(|axis| axis.var)
        };
        let joins = |last: &[usize]| {
            loops(last) == loops(&part) && !wishes.isolates(last) && !wishes.isolates(&part)
        };
        match parts.last_mut().filter(|last| joins(last)) {
            Some(last) => {
                last.extend(part);
                last.sort_unstable();
            }
            None => parts.push(part),
        }
    }
    let arranged =
        |part: Vec<usize>| arrange(distances, wishes, &part, depth + 1).map(|it| (part, it));
    let mut parts = parts.into_iter().map(arranged).collect::<Result<Vec<_>, _>>()?;
    let inside = if parts.len() == 1 { parts.remove(0).1 } else { Schedule::Sequence(parts) };
    Ok(inside.in_tiles([(row, size)]))
}

/// The strongly connected components of `group`, each after those that it needs. The users of a
/// variable that is declared inside more than `tiled` loops count as one.
fn cycles(scop: &Scop, group: &[usize], tiled: usize) -> Vec<Vec<usize>> {
    let statements = &scop.model.statements;
    let mut links: Vec<_> = scop.among(group).map(|(_, edge)| edge.ends.into()).collect();
    for &(var, _) in scop.model.shared.iter().filter(|(_, depth)| *depth > tiled) {
        let users = group.iter().copied().filter(|&at| statements[at].uses(var));
        links.extend(users.clone().zip(users.cycle().skip(1)));
    }
    let components = Components::new(statements.len(), links.into_iter());
    let own = components.schedule(|_, _| true).into_iter().filter(|first| group.contains(first));
    own.map(|first| components.members(first).collect()).collect()
}
