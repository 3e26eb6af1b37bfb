//! Schedules: the one way to reorder a nest.
//!
//! A nest is taken apart into statements, each with the set of its iterations. A *row* gives every
//! iteration of every statement a position, by an affine function for each statement. If no
//! dependence leads to an earlier position, the positions may be cut into tiles that run in turn.
//! Rows that all have this property form a permutable band, as in Bondhugula et al., "A practical
//! automatic polyhedral parallelizer and locality optimizer" (2008).
//!
//! ```text
//! for t in 0..steps {                                            rows:  first   second
//!     for i in 1..n - 1 { b[i] = a[i - 1] + a[i + 1]; }                 t       i + 2t
//!     for i in 1..n - 1 { a[i] = b[i]; }                                t       i + 2t + 1
//! }
//! ```
//!
//! That one function can skew a loop, shift it, and fuse it with others. A [`Schedule`] is a tree of
//! such rows, of loops and of sequences, as in Grosser et al., "Polyhedral AST generation is more than
//! scanning polyhedra" (2015). A strategy proposes one, and [`Scop::commit`] does the rest.
//!
//! | File | Its job |
//! |---|---|
//! | `model`, `scop` | The statements of a nest, with their loops; the dependences between them |
//! | `rows`, `parts`, `split` | For strategies: finds rows; distributes inside tiles; splits index sets |
//! | `check` | Whether a schedule is legal |
//! | `commit` | Checks a schedule, records what it assumes, and has its loops generated |
//! | `generate` | From a schedule back to loops |
//! | `reach` | Keeps calls with outlandish bounds away from the new loops |
//! | `explain`, `picture` | A schedule in words, and as points to draw |

mod check;
mod commit;
pub mod explain;
mod generate;
mod model;
mod parts;
mod picture;
mod reach;
mod rows;
mod scop;
mod split;

use stripmine_ir::loops::Expr;

pub use commit::Proposal;
pub use model::{Grain, Model, Statement};
pub use parts::{Wishes, arrange};
pub use picture::{TiledPoint, TiledSpace, draw};
pub use rows::{Blocked, Distances, Row};
pub use scop::{Edge, Scop, graph};
pub use split::Split;

/// The order of the iterations of some statements. A statement is known by its number in the model,
/// and a loop by its depth in the source.
pub enum Schedule {
    /// As in the source.
    Written,
    /// These groups of statements, one after the other.
    Sequence(Vec<(Vec<usize>, Schedule)>),
    /// These loops, from the outside in.
    Loops(Vec<usize>, Box<Schedule>),
    /// One tile of `size` positions after the other.
    Tiles { row: Row, size: i64, inside: Box<Schedule> },
    /// The two rows of tiles that come next run by anti-diagonals, each of which threads share.
    Waves(Box<Schedule>),
    /// Some iterations of a tile wait for all the others.
    Split(Split),
    /// Makes no loop, but demands that the iterations of these loops may run in any order.
    Parallel(Vec<usize>, Box<Schedule>),
    /// How the next loop runs.
    Mark(Run, Box<Schedule>),
    /// The first where the test holds, which it must not where a loop of the source is empty.
    Choice(Expr, Box<[Schedule; 2]>),
    /// Code that keeps values in registers or in scratch memory, and so is no mere order of the
    /// statements. The strategy emits it, and this is the order that it must be able to rely on.
    Microkernel(Box<Schedule>),
}

#[derive(Clone, Copy)]
pub enum Run {
    Scalar,
    Unrolled(i64),
    Lanes(i64),
}

/// One step on the way from the root of a schedule to a statement.
#[derive(Clone, Copy)]
enum Step<'a> {
    Part(usize),
    Tiles(&'a Row, i64),
}

/// These build a tree from the inside out.
impl Schedule {
    pub fn in_loops(self, loops: impl Into<Vec<usize>>) -> Schedule {
        Schedule::Loops(loops.into(), Box::new(self))
    }

    /// Takes the rows of a permutable band with the sizes of their tiles, outermost first.
    pub fn in_tiles(self, rows: impl Into<Vec<(Row, i64)>>) -> Schedule {
        let around = |inside, (row, size)| Schedule::Tiles { row, size, inside: Box::new(inside) };
        rows.into().into_iter().rev().fold(self, around)
    }

    pub fn parallel_in(self, loops: impl Into<Vec<usize>>) -> Schedule {
        Schedule::Parallel(loops.into(), Box::new(self))
    }

    pub fn marked(self, run: Run) -> Schedule {
        Schedule::Mark(run, Box::new(self))
    }

    /// The tiles and the sequences that `statement` is in.
    fn path(&self, statement: usize) -> Vec<Step<'_>> {
        let (step, inside) = match self {
            Schedule::Waves(inside) | Schedule::Mark(_, inside) | Schedule::Microkernel(inside) => {
                return inside.path(statement);
            }
            Schedule::Sequence(parts) => {
                let at = part_of(parts, statement);
                (Step::Part(at), &parts[at].1)
            }
            Schedule::Tiles { row, size, inside } => (Step::Tiles(row, *size), &**inside),
            _ => return Vec::new(),
        };
        [vec![step], inside.path(statement)].concat()
    }
}

fn part_of(parts: &[(Vec<usize>, Schedule)], statement: usize) -> usize {
    parts.iter().position(|part| part.0.contains(&statement)).expect("each statement is scheduled")
}
