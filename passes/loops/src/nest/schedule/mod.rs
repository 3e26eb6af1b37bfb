//! The polyhedral scheduler, for nests of any shape.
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
//! That one function can skew a loop, shift it, and fuse it with others. A [`Schedule`] is a tree
//! of such rows and of sequences, which distribute. Inside a tile the order is that of the source,
//! which keeps every dependence, and which the passes for bands then improve.
//!
//! | File | Its job |
//! |---|---|
//! | `model` | The statements of a nest, with their loops |
//! | `distances` | The dependences between them, and how far each goes along a row |
//! | `rows` | Searches for rows, with their slopes and shifts |
//! | `parts` | Tiles loops, and distributes the statements inside each tile |
//! | `generate` | From a schedule back to loops |
//! | `reach` | Keeps calls with outlandish bounds away from the tiles |
//! | `stencils`, `folds` | Where a schedule pays: for the caches, and to set a contraction free |
//! | `slants` | Makes rectangles of the triangles and windows in a tile |
//! | `directed` | The schedule that `@tile` asks for |
//! | `explain`, `picture` | The schedule in words, and as points to draw |

pub mod directed;
mod distances;
mod explain;
pub mod folds;
mod generate;
mod model;
mod parts;
mod picture;
mod reach;
mod rows;
mod slants;
pub mod stencils;

use rows::Row;

pub use picture::{TiledPoint, TiledSpace, draw_wavefront};

/// The order of the iterations of some statements, which are known by their numbers in the model.
enum Schedule {
    /// As in the source.
    Written(Vec<usize>),
    /// One after the other.
    Sequence(Vec<Schedule>),
    /// One tile of `size` positions after the other.
    Tiles { row: Row, size: i64, inside: Box<Schedule> },
    /// The two rows of tiles that come next run by anti-diagonals, each of which threads share.
    Waves(Box<Schedule>),
}

/// One step on the way from the root of a schedule to a statement.
#[derive(Clone, Copy)]
enum Step<'a> {
    Part(usize),
    Tiles(&'a Row, i64),
}

impl Schedule {
    /// The rows of a permutable band with the sizes of their tiles, outermost first.
    fn band(rows: Vec<(Row, i64)>, inside: Schedule) -> Schedule {
        let around = |inside, (row, size)| Schedule::Tiles { row, size, inside: Box::new(inside) };
        rows.into_iter().rev().fold(inside, around)
    }

    fn statements(&self) -> Vec<usize> {
        match self {
            Schedule::Written(group) => group.clone(),
            Schedule::Sequence(parts) => parts.iter().flat_map(Schedule::statements).collect(),
            Schedule::Tiles { inside, .. } | Schedule::Waves(inside) => inside.statements(),
        }
    }

    fn path(&self, statement: usize) -> Vec<Step<'_>> {
        let (step, inside) = match self {
            Schedule::Written(_) => return Vec::new(),
            Schedule::Waves(inside) => return inside.path(statement),
            Schedule::Sequence(parts) => {
                let at = parts.iter().position(|part| part.statements().contains(&statement));
                let at = at.expect("each statement is scheduled");
                (Step::Part(at), &parts[at])
            }
            Schedule::Tiles { row, size, inside } => (Step::Tiles(row, *size), &**inside),
        };
        [vec![step], inside.path(statement)].concat()
    }
}
