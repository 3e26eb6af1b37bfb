//! Index-set splitting inside the tiles of the outermost loop.

use stripmine_analysis::sets::Answer;
use stripmine_analysis::{Affine, DependenceGraph};

use super::{Edge, Row, Schedule, Scop};

pub struct Split {
    /// For each statement that waits at all, some forms. An iteration waits if none of them is
    /// less than the first position of its tile.
    pub(super) waits: Vec<Option<Vec<Affine>>>,
    /// The order of the iterations that wait. The others run as they are written.
    pub(super) late: Box<Schedule>,
    /// For each edge, whether it may lead from an iteration that waits to one that does not.
    pub(super) reverses: Vec<bool>,
}

impl Split {
    /// The schedule that splits each tile of `size`. The outermost loop must count up.
    pub fn in_tiles(
        scop: &Scop,
        graph: &DependenceGraph,
        size: i64,
        waits: Vec<Option<Vec<Affine>>>,
        late: Schedule,
    ) -> Schedule {
        let row = Row::of_loop(scop, 0);
        let reverses = |edge: &Edge| -> Answer<bool> {
            let (early, late) = (|it| [it, Affine::default()], |it| [Affine::default(), it]);
            let [Some(from), to] = edge.ends.map(|end| &waits[end]) else { return Ok(false) };
            // The start of a tile that holds both lies between each of `below` and each of `above`.
            let position = &row.positions[0];
            let mut above = vec![early(position.clone()), late(position.clone())];
            let below = above.clone().into_iter().map(|[a, b]| [a - (size - 1), b]);
            above.extend(from.iter().cloned().map(early));
            let escapes = match to {
                Some(forms) => forms.iter().map(|form| Some(late(form.clone() + 1))).collect(),
                None => vec![None],
            };
            escapes.into_iter().try_fold(false, |found, escape| {
                let gaps = below.clone().chain(escape).flat_map(|[c, d]| {
                    above.iter().map(move |[a, b]| [a.clone() - &c, b.clone() - &d])
                });
                Ok(found || graph.pairs(&edge.dependence)?.any(&gaps.collect::<Vec<_>>())?)
            })
        };
        let reverses = scop.edges.iter().map(|edge| reverses(edge) != Ok(false)).collect();
        Schedule::Split(Split { waits, late: Box::new(late), reverses }).in_tiles([(row, size)])
    }
}
