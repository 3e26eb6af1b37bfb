//! Whether a schedule is legal.
//!
//! Each dependence is followed down the tree until some node puts its ends in the right order. No
//! node on the way may put them in the wrong one. At a leaf the order is that of the source.

use std::cmp::Ordering;

use stripmine_analysis::endless;
use stripmine_ir::loops::Kernel;

use super::{Run, Schedule, Scop, part_of};
use crate::Obstacle::{self, Illegal};

impl Scop<'_> {
    pub fn check(&self, kernel: &Kernel, schedule: &Schedule) -> Result<(), Obstacle> {
        (0..self.edges.len()).try_for_each(|edge| self.keeps(schedule, edge))?;
        if !self.is_source_order(schedule) && endless::may_hide_fault(kernel, self.model.block) {
            return Err(Illegal(
                "in another order, a loop that never ends could hide a run-time error",
            ));
        }
        Ok(())
    }

    fn keeps(&self, schedule: &Schedule, at: usize) -> Result<(), Obstacle> {
        const CARRIED: Obstacle =
            Illegal("a loop that would run side by side carries a dependence");
        let edge = &self.edges[at];
        match schedule {
            Schedule::Written => Ok(()),
            Schedule::Sequence(parts) => {
                let [from, to] = edge.ends.map(|end| part_of(parts, end));
                match from.cmp(&to) {
                    Ordering::Less => Ok(()),
                    Ordering::Equal => self.keeps(&parts[from].1, at),
                    Ordering::Greater => Err(Illegal("distributing it would reverse a dependence")),
                }
            }
            Schedule::Loops(loops, inside) => {
                match loops.iter().map(|&depth| edge.least(depth)).find(|&least| least != 0) {
                    Some(1..) => Ok(()),
                    None => self.keeps(inside, at),
                    _ => Err(Illegal("a better order of its loops would reverse a dependence")),
                }
            }
            Schedule::Tiles { row, size, inside } => match row.after[at] {
                Some(..0) => Err(Illegal("tiles would reverse a dependence")),
                Some(least) if least < *size => self.keeps(inside, at),
                _ => Ok(()),
            },
            Schedule::Split(split) if split.reverses[at] => {
                Err(Illegal("a block needs results that would wait until its end"))
            }
            Schedule::Split(split) => self.keeps(&split.late, at),
            Schedule::Parallel(loops, _) if !loops.iter().all(|&it| edge.stays_in(it)) => {
                Err(CARRIED)
            }
            Schedule::Mark(Run::Lanes(_), inside) => match &**inside {
                Schedule::Loops(loops, _) if edge.stays_in(loops[0]) => self.keeps(inside, at),
                _ => Err(CARRIED),
            },
            Schedule::Choice(_, both) => both.iter().try_for_each(|it| self.keeps(it, at)),
            // A later tile of one row is in a later wave only if it is no earlier in the other.
            Schedule::Waves(inside) => match &**inside {
                Schedule::Tiles { inside: second, .. } => {
                    self.keeps(inside, at).and(self.keeps(second, at))
                }
                _ => Err(CARRIED),
            },
            Schedule::Parallel(_, inside)
            | Schedule::Mark(_, inside)
            | Schedule::Microkernel(inside) => self.keeps(inside, at),
        }
    }

    /// Whether it only strip-mines the outermost loop.
    fn is_source_order(&self, schedule: &Schedule) -> bool {
        let Schedule::Tiles { row, inside, .. } = schedule else { return false };
        matches!((&self.model.statements[..], &**inside),
            ([only], Schedule::Written) if row.positions[0] == only.axes[0].position())
    }
}
