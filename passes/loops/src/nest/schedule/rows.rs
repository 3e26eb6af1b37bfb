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

use stripmine_analysis::{Affine, Term};

use super::distances::Distances;

const MAX_SLOPE: i64 = 16;

#[derive(Clone)]
pub struct Row {
    /// For each statement of the model, the form that it follows, and that after skewing and shifting.
    pub bases: Vec<Affine>,
    pub positions: Vec<Affine>,
    /// For each edge among the statements of the row, its least distance along those two.
    pub before: Vec<Option<i64>>,
    pub after: Vec<Option<i64>>,
    pub is_skewed: bool,
}

/// The edge that goes back along every row that was tried.
#[derive(Clone, Copy)]
pub struct Blocked(pub Option<usize>);

impl Row {
    /// The row that follows the loop at `depth` of the lead of `group`, without skewing or shifting.
    /// Dependences may go back along it.
    pub fn aligned(distances: &Distances, group: &[usize], depth: usize) -> Result<Row, Blocked> {
        let model = distances.model;
        let lead = model.lead(group);
        let axis = model.statements[lead].axes.get(depth).ok_or(Blocked(None))?;
        let mut bases = vec![Affine::default(); model.statements.len()];
        let mut before = vec![None; distances.edges.len()];
        let (mut placed, mut waiting) = (Vec::new(), group.to_vec());
        while !waiting.is_empty() {
            // A statement that depends on none of the others yet would go anywhere.
            let is_tied = |at: &usize| {
                let ties = |[a, b]: [usize; 2]| a == *at && placed.contains(&b);
                distances.edges.iter().any(|it| ties(it.ends) || ties([it.ends[1], it.ends[0]]))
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
                let mut edges = distances.among(&placed).filter(|(_, it)| it.ends.contains(&next));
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
        Ok(Row { positions: bases.clone(), bases, after: before.clone(), before, is_skewed: false })
    }

    /// This row with the least slopes and shifts that let it join the rows of `band`.
    pub fn skewed(&self, distances: &Distances, band: &[Row]) -> Option<Row> {
        let steepest = if band.is_empty() { 0 } else { MAX_SLOPE };
        let others = 1 << band.len().saturating_sub(1);
        let mut choices = (0..others).flat_map(|mask| (0..=steepest).map(move |it| (mask, it)));
        choices.find_map(|(mask, first)| {
            let slope = |at: usize| if at == 0 { first } else { mask >> (at - 1) & 1 };
            let add = |row: Row, (at, earlier)| row.plus(slope(at), earlier);
            band.iter().enumerate().fold(self.clone(), add).shifted(distances).ok()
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
    pub fn shifted(mut self, distances: &Distances) -> Result<Row, Blocked> {
        let mut shifts = vec![0; self.positions.len()];
        let mut raised = None;
        for _ in 0..=shifts.len() {
            raised = None;
            for (at, (edge, least)) in distances.edges.iter().zip(&self.after).enumerate() {
                let [from, to] = edge.ends;
                if let Some(least) = least.filter(|least| shifts[from] - least > shifts[to]) {
                    (shifts[to], raised) = (shifts[from] - least, Some(at));
                }
            }
        }
        if raised.is_some() {
            return Err(Blocked(raised));
        }
        for (edge, least) in distances.edges.iter().zip(&mut self.after) {
            *least = least.map(|least| least + shifts[edge.ends[1]] - shifts[edge.ends[0]]);
        }
        self.positions = self.positions.into_iter().zip(shifts).map(|(it, by)| it + by).collect();
        Ok(self)
    }
}
