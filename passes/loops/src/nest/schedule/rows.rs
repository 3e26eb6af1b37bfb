//! Searches for the next row of a permutable band.
//!
//! Pluto finds all coefficients at once, by Farkas' lemma and an integer program. The rows that are
//! worth having are few, so this takes three small steps, and asks the integer sets only in the first:
//!
//! 1. *Alignment.* Each statement follows one of its loops, or stands at an end of the loop of the
//!    lead, whichever first leaves its dependences a bounded way to go back.
//! 2. *Skewing.* Multiples of the earlier rows are added, the smallest first. No dependence goes back
//!    along those, so this can only help.
//! 3. *Shifting.* Each statement is delayed until nothing that it needs lies ahead. Those are
//!    longest paths, as in Bellman and Ford; a cycle that keeps growing asks for a steeper slope.

use std::cell::Cell;

use stripmine_analysis::sets::{Answer, Unknown};
use stripmine_analysis::{Affine, DependenceGraph, Term};

use super::scop::{Edge, Scop, UNBOUNDED};

const MAX_SLOPE: i64 = 16;

/// The questions that one nest may put to the integer sets.
const MAX_QUESTIONS: usize = 400;

/// A dependence that goes further back than this counts as having no bound.
const MAX_DISTANCE: i64 = 32;

/// Only this file makes one, so that its distances are those of its positions.
#[derive(Clone)]
pub struct Row {
    /// For each statement of the model, the form that it follows, and that after skewing and shifting.
    pub(super) bases: Vec<Affine>,
    pub(super) positions: Vec<Affine>,
    /// For each edge among the statements of the row, its least distance along those two.
    pub(super) before: Vec<Option<i64>>,
    pub(super) after: Vec<Option<i64>>,
    pub is_skewed: bool,
}

/// Tells how far a dependence goes along any row.
pub struct Distances<'a> {
    pub scop: &'a Scop<'a>,
    graph: &'a DependenceGraph<'a>,
    questions: Cell<usize>,
}

impl<'a> Distances<'a> {
    pub fn new(scop: &'a Scop, graph: &'a DependenceGraph) -> Distances<'a> {
        Distances { scop, graph, questions: Cell::new(MAX_QUESTIONS) }
    }

    /// The least that `later` at the end of `edge` exceeds `earlier` at its start, or a number below
    /// that. It is `None` if no two iterations have this dependence, and unknown if it has no bound.
    fn least(&self, edge: &Edge, earlier: &Affine, later: &Affine) -> Answer<Option<i64>> {
        let [from, to] = edge.ends.map(|end| &self.scop.model.statements[end].axes);
        let common = from.iter().zip(to).position(|(a, b)| {
            a.var == b.var && *earlier == a.position() && *later == b.position()
        });
        let least = match common.map_or(UNBOUNDED, |depth| edge.least(depth)) {
            UNBOUNDED => {
                self.questions.set(self.questions.get().checked_sub(1).ok_or(Unknown)?);
                let sum = [-earlier.clone(), later.clone()];
                let Some(bounds) = self.graph.pairs(&edge.dependence)?.bounds(&sum)? else {
                    return Ok(None);
                };
                bounds.least.ok_or(Unknown)?
            }
            least => least,
        };
        (least >= -MAX_DISTANCE).then_some(Some(least.min(MAX_DISTANCE))).ok_or(Unknown)
    }
}

/// The edge that goes back along every row that was tried.
#[derive(Clone, Copy)]
pub struct Blocked(pub Option<usize>);

impl Row {
    fn new(bases: Vec<Affine>, before: Vec<Option<i64>>) -> Row {
        Row { positions: bases.clone(), bases, after: before.clone(), before, is_skewed: false }
    }

    /// The row that follows the loop at `depth`, which is around all statements.
    pub fn of_loop(scop: &Scop, depth: usize) -> Row {
        let bases = scop.model.statements.iter().map(|it| it.axes[depth].position()).collect();
        Row::new(bases, scop.edges.iter().map(|edge| Some(edge.least(depth))).collect())
    }

    /// The row that follows the loop at `depth` of the lead of `group`, without skewing or shifting.
    /// Dependences may go back along it.
    pub fn aligned(distances: &Distances, group: &[usize], depth: usize) -> Result<Row, Blocked> {
        let (scop, model) = (distances.scop, &distances.scop.model);
        let lead = model.lead(group);
        let axis = model.statements[lead].axes.get(depth).ok_or(Blocked(None))?;
        let mut bases = vec![Affine::default(); model.statements.len()];
        let mut before = vec![None; scop.edges.len()];
        let (mut placed, mut waiting) = (Vec::new(), group.to_vec());
        while !waiting.is_empty() {
            // A statement that depends on none of the others yet would go anywhere.
            let is_tied = |at: &usize| {
                let ties = |[a, b]: [usize; 2]| a == *at && placed.contains(&b);
                scop.edges.iter().any(|it| ties(it.ends) || ties([it.ends[1], it.ends[0]]))
            };
            let tied: Vec<usize> = waiting.iter().copied().filter(is_tied).collect();
            let next = model.lead(if tied.is_empty() { &waiting } else { &tied });
            waiting.retain(|&at| at != next);
            placed.push(next);

            let statement = &model.statements[next];
            let candidates = if statement.is_inside(axis.var) {
                vec![axis.position()]
            } else {
                let is_foreign = |term: &Term| {
                    let mut outer = model.statements[lead].axes.iter();
                    outer.any(|it| term.reads_var(it.var) && !statement.is_inside(it.var))
                };
                let ends = axis.range.forms().map(|end| end.clone() * axis.step);
                let ends = ends.filter(|end| !end.terms().any(|(term, _)| is_foreign(term)));
                let own =
                    statement.axes.iter().filter(|it| !model.statements[lead].is_inside(it.var));
                let mut own: Vec<Affine> = own.map(|it| it.position()).collect();
                // The loop that is as far from the innermost is the likeliest.
                let inner = model.statements[lead].axes.len() - depth;
                let likeliest = own.len().saturating_sub(inner);
                own.rotate_left(likeliest);
                own.into_iter().chain(ends).collect()
            };
            let mut outcome = Err(Blocked(None));
            for candidate in candidates {
                bases[next] = candidate;
                let mut edges = scop.among(&placed).filter(|(_, it)| it.ends.contains(&next));
                outcome = edges.try_for_each(|(at, edge)| {
                    let least = distances.least(edge, &bases[edge.ends[0]], &bases[edge.ends[1]]);
                    least.map(|least| before[at] = least).map_err(|_| Blocked(Some(at)))
                });
                if outcome.is_ok() {
                    break;
                }
            }
            outcome?;
        }
        Ok(Row::new(bases, before))
    }

    /// This row with the least slopes and shifts that let it join the rows of `band`.
    pub fn skewed(&self, scop: &Scop, band: &[Row]) -> Option<Row> {
        let steepest = if band.is_empty() { 0 } else { MAX_SLOPE };
        let others = 1 << band.len().saturating_sub(1);
        let mut choices = (0..others).flat_map(|mask| (0..=steepest).map(move |it| (mask, it)));
        choices.find_map(|(mask, first)| {
            let slope = |at: usize| if at == 0 { first } else { mask >> (at - 1) & 1 };
            let add = |row: Row, (at, earlier)| row.plus(slope(at), earlier);
            band.iter().enumerate().fold(self.clone(), add).shifted(scop).ok()
        })
    }

    /// `self + slope × earlier`, for a slope that is not negative.
    pub fn plus(mut self, slope: i64, earlier: &Row) -> Row {
        for (own, added) in self.positions.iter_mut().zip(&earlier.positions) {
            *own = own.clone() + &(added.clone() * slope);
        }
        for (own, added) in self.after.iter_mut().zip(&earlier.after) {
            *own = own.zip(*added).map(|(own, added)| own + slope * added);
        }
        Row { is_skewed: self.is_skewed || slope > 0, ..self }
    }

    /// This row with the least shifts by which no dependence goes back.
    pub fn shifted(mut self, scop: &Scop) -> Result<Row, Blocked> {
        let mut shifts = vec![0; self.positions.len()];
        let mut raised = None;
        for _ in 0..=shifts.len() {
            raised = None;
            for (at, (edge, least)) in scop.edges.iter().zip(&self.after).enumerate() {
                let [from, to] = edge.ends;
                if let Some(least) = least.filter(|least| shifts[from] - least > shifts[to]) {
                    (shifts[to], raised) = (shifts[from] - least, Some(at));
                }
            }
        }
        if raised.is_some() {
            return Err(Blocked(raised));
        }
        for (edge, least) in scop.edges.iter().zip(&mut self.after) {
            *least = least.map(|least| least + shifts[edge.ends[1]] - shifts[edge.ends[0]]);
        }
        self.positions = self.positions.into_iter().zip(shifts).map(|(it, by)| it + by).collect();
        Ok(self)
    }
}
