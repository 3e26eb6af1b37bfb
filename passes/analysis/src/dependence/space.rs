//! A corner of the iteration space of a two-deep nest, small enough to draw.

use stripmine_ir::loops::VarId;

use super::encode::Encoder;
use super::equation::Question;
use super::region::{Control, LoopId};
use super::{Dependence, DependenceGraph, DependenceKind};
use crate::sets::{Answer, Linear, Set};

/// The most iterations of each loop that are shown.
const WINDOW: usize = 7;

/// The most dependences that are shown.
const MAX_DEPENDENCES: usize = 16;

/// The values to try for the sizes, until the nest has a few iterations.
const TRIAL_SIZES: [i64; 5] = [7, 12, 24, 72, 1100];

/// The values of the outer and the inner loop variable.
type Point = [i64; 2];

#[derive(Clone, Debug)]
pub struct IterationSpace {
    /// The values that were chosen for the inputs in the bounds.
    pub inputs: Vec<(VarId, i64)>,
    pub points: Vec<Point>,
    /// For each point and each proven dependence on an array, the latest point that it comes from.
    pub arrows: Vec<(DependenceKind, Point, Point)>,
}

impl DependenceGraph<'_> {
    /// The first iterations of `inner` and the loop around it, if they are the whole of a nest.
    pub fn iteration_space(&self, inner: LoopId) -> Option<IterationSpace> {
        let nest: [LoopId; 2] = self.region.loops[inner].nest[..].try_into().ok()?;
        if self.region.loops.values().any(|other| other.nest.len() > 2 && other.nest[1] == inner) {
            return None;
        }
        let spaces = TRIAL_SIZES.iter().filter_map(|&size| self.space_at(nest, size).ok());
        spaces.into_iter().find(|space| space.points.len() >= 4)
    }

    fn space_at(&self, nest: [LoopId; 2], size: i64) -> Answer<IterationSpace> {
        let region = &self.region;
        let mut scopes = region.scopes.iter();
        let body =
            scopes.find(|(_, scope)| matches!(scope.control, Control::Loop(id) if id == nest[1]));
        let mut encoder = Encoder::new(region, None);
        encoder.enter(body.expect("a loop has a scope").0, 0)?;
        let [outer, inner] = [encoder.counter(nest[0], 0)?, encoder.counter(nest[1], 0)?];

        // A parameter in a lower bound wants to be small, and one in an upper bound large.
        let (mut domain, mut inputs) = (encoder.set()?, Vec::new());
        for (term, variable) in &encoder.unknowns {
            let Some(input) = region.input_of(term) else { continue };
            let is_start = |id: &LoopId| {
                let own = &region.loops[*id];
                own.bounds.as_ref().is_some_and(|b| b[usize::from(own.sign() < 0)].reads_var(input))
            };
            let value = if !region.is_index(input) && nest.iter().any(is_start) { 1 } else { size };
            domain = fixing(&domain, &Linear::variable(*variable), value)?;
            inputs.push((input, value));
        }
        inputs.sort_unstable();

        let signs = nest.map(|id| region.loops[id].sign());
        let rows = first_values(&domain, &outer, signs[0])?;
        let mut points = Vec::new();
        for &row in &rows {
            let columns = first_values(&fixing(&domain, &outer, row)?, &inner, signs[1])?;
            points.extend(columns.into_iter().map(|column| [row, column]));
        }
        let mut space = IterationSpace { inputs, points, arrows: Vec::new() };
        let is_shown = |dependence: &&Dependence| {
            dependence.proven
                && dependence.level > 0
                && region.references[dependence.from].accessed.array().is_some()
                && [dependence.from, dependence.to]
                    .iter()
                    .all(|&end| region.loops_around(end) == nest)
        };
        for dependence in self.dependences().filter(is_shown).take(MAX_DEPENDENCES) {
            self.add_arrows(dependence, nest, &mut space)?;
        }
        space.arrows.sort_unstable();
        space.arrows.dedup();
        Ok(space)
    }

    fn add_arrows(
        &self,
        dependence: &Dependence,
        nest: [LoopId; 2],
        space: &mut IterationSpace,
    ) -> Answer<()> {
        let region = &self.region;
        let question = Question::new(region, [dependence.from, dependence.to], dependence.level);
        let mut encoder = question.meeting(&question.equations(!self.guards.is_empty()))?.encoder;
        for &(input, value) in &space.inputs {
            let input = encoder.expr(&region.kernel.read(input), 0)?;
            encoder.require(Set::zero(input.scaled(1, -value)?))?;
        }
        let sources = [encoder.counter(nest[0], 0)?, encoder.counter(nest[1], 0)?];
        let targets = [encoder.counter(nest[0], 1)?, encoder.counter(nest[1], 1)?];
        let pairs = encoder.set()?;
        'points: for &to in &space.points {
            let mut rest = fixing(&fixing(&pairs, &targets[0], to[0])?, &targets[1], to[1])?;
            let mut from = [0; 2];
            for axis in 0..2 {
                let backwards = -region.loops[nest[axis]].sign();
                let Some(latest) = first_value(&rest, &sources[axis], backwards)? else {
                    continue 'points;
                };
                rest = fixing(&rest, &sources[axis], latest)?;
                from[axis] = latest;
            }
            if space.points.contains(&from) {
                space.arrows.push((dependence.kind, from, to));
            }
        }
        Ok(())
    }
}

fn fixing(set: &Set, expr: &Linear, value: i64) -> Answer<Set> {
    set.clone().intersect(&Set::zero(expr.scaled(-1, value)?))
}

/// The least value of `expr` if `sign` is 1, and the greatest if it is -1.
fn first_value(set: &Set, expr: &Linear, sign: i64) -> Answer<Option<i64>> {
    Ok(set.bounds(expr)?.and_then(|bounds| if sign > 0 { bounds.least } else { bounds.greatest }))
}

fn first_values(set: &Set, expr: &Linear, sign: i64) -> Answer<Vec<i64>> {
    let (mut values, mut rest) = (Vec::new(), set.clone());
    while values.len() < WINDOW
        && let Some(value) = first_value(&rest, expr, sign)?
    {
        let beyond = expr.minus(&Linear::constant(value))?.scaled(sign, -1)?;
        rest = rest.intersect(&Set::not_negative(beyond))?;
        values.push(value);
    }
    Ok(values)
}
