//! Tiles loops from the outside in, and distributes the statements inside each tile.
//!
//! Statements on a cycle of dependences stay together, as in Allen and Kennedy, "Automatic
//! translation of FORTRAN programs to vector form" (1987). Because the loops are tiled first, what
//! one part leaves for the next is still in the cache, and a variable needs only a tile of copies.

use super::Schedule;
use super::distances::Distances;
use super::rows::{Blocked, Row};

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
    let Some(size) = wishes.size(group, depth) else {
        return Ok(Schedule::Written(group.to_vec()));
    };
    let row = Row::aligned(distances, group, depth)?.shifted(distances)?;
    let mut parts: Vec<Vec<usize>> = Vec::new();
    for part in cycles(distances, group, depth + 1) {
        let loops = |part: &[usize]| {
            let axes = &distances.model.statements[distances.model.lead(part)].axes;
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
    let parts = parts.iter().map(|part| arrange(distances, wishes, part, depth + 1));
    let mut parts = parts.collect::<Result<Vec<_>, _>>()?;
    let inside = if parts.len() == 1 { parts.remove(0) } else { Schedule::Sequence(parts) };
    Ok(Schedule::band(vec![(row, size)], inside))
}

/// The strongly connected components of `group`, each after those that it needs. The users of a
/// variable that is declared inside more than `tiled` loops count as one.
fn cycles(distances: &Distances, group: &[usize], tiled: usize) -> Vec<Vec<usize>> {
    let model = distances.model;
    // For each statement, a bit for each one from which a path leads to it.
    let mut needs: Vec<u32> = (0..model.statements.len()).map(|at| 1 << at).collect();
    distances.among(group).for_each(|(_, edge)| needs[edge.ends[1]] |= 1 << edge.ends[0]);
    for &(var, _) in model.shared.iter().filter(|(_, depth)| *depth > tiled) {
        let users = || group.iter().filter(|&&at| model.statements[at].uses(var));
        let all: u32 = users().map(|at| 1 << at).sum();
        users().for_each(|&at| needs[at] |= all);
    }
    for &via in group {
        for &at in group {
            needs[at] |= if needs[at] >> via & 1 == 1 { needs[via] } else { 0 };
        }
    }
    let (mut parts, mut done) = (Vec::new(), 0);
    loop {
        let mut components = group.iter().filter(|&&at| done >> at & 1 == 0).map(|&at| {
            let part: Vec<usize> =
                group.iter().copied().filter(|&it| needs[it] == needs[at]).collect();
            let own: u32 = part.iter().map(|at| 1 << at).sum();
            (part, own, needs[at])
        });
        let Some((part, own, _)) = components.find(|(_, own, needs)| needs & !(done | own) == 0)
        else {
            return parts;
        };
        done |= own;
        parts.push(part);
    }
}
