//! A corner of a rescheduled nest, along two of its rows, small enough to draw.

use stripmine_analysis::{Affine, DependenceKind, Term};
use stripmine_ir::Span;
use stripmine_ir::loops::Kernel;

use super::{Row, Schedule, Scop, Statement, Step, explain};
use crate::rewriter::Rewriter;

/// Every size has this value, and the loops are cut off at that many iterations.
const SIZE: i64 = 12;

/// A statement in more loops, or after this many others, is left out.
const MAX_LOOPS: usize = 4;
const MAX_STATEMENTS: usize = 4;

/// The iterations of a nest at the positions that its schedule gives them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TiledSpace {
    /// That of the outermost loop.
    pub origin: Span,
    /// What each statement writes, and its positions down and across the picture.
    pub statements: Vec<(String, [String; 2])>,
    /// The size of a tile in each direction, if that has tiles.
    pub sizes: [Option<i64>; 2],
    pub points: Vec<TiledPoint>,
    /// The shortest dependences, each from a statement, by a distance, to a statement.
    pub arrows: Vec<(DependenceKind, usize, [i64; 2], usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct TiledPoint {
    pub position: [i64; 2],
    pub statement: usize,
}

/// Adds a picture to the report if that is to have any, unless a copy of the nest is there.
pub fn draw(rewriter: &mut Rewriter, scop: &Scop, schedule: &Schedule) {
    let context = &mut *rewriter.context;
    if context.options.keep_snapshots
        && context.spaces.iter().all(|old| old.origin != scop.model.block[0].span)
    {
        context.spaces.extend(TiledSpace::of(rewriter.kernel, scop, schedule));
    }
}

impl TiledSpace {
    fn of(kernel: &Kernel, scop: &Scop, schedule: &Schedule) -> Option<Self> {
        let model = &scop.model;
        let lead = model.lead(&model.all());
        let rows_of = |at: usize| -> Vec<(&Row, i64)> {
            let tiles = schedule.path(at).into_iter().filter_map(|step| match step {
                Step::Tiles(row, size) => Some((row, size)),
                Step::Part(_) => None,
            });
            tiles.take(2).collect()
        };
        let rows = rows_of(lead);
        // With one row, the second loop of each statement goes across.
        let positions = |at: usize| -> Option<[Affine; 2]> {
            let own = rows_of(at);
            let across = match rows.get(1) {
                Some((row, _)) => {
                    own.get(1).filter(|it| std::ptr::eq(it.0, *row))?.0.positions[at].clone()
                }
                None => model.statements[at].axes.get(1)?.position(),
            };
            Some([own.first()?.0.positions[at].clone(), across])
        };
        let shallow =
            model.all().into_iter().filter(|&at| model.statements[at].axes.len() <= MAX_LOOPS);
        let shown: Vec<(usize, [Affine; 2])> =
            shallow.filter_map(|at| Some((at, positions(at)?))).take(MAX_STATEMENTS).collect();

        let (mut statements, mut points) = (Vec::new(), Vec::new());
        for (statement, (at, forms)) in shown.iter().enumerate() {
            let own = &model.statements[*at];
            let texts = forms.each_ref().map(|form| explain::form(kernel, form));
            statements.push((explain::name(kernel, own), texts));
            visit(own, &mut Vec::new(), &mut |values| {
                let position = forms.each_ref().map(|form| evaluate(own, values, form));
                points.push(TiledPoint { position, statement });
            });
        }
        points.sort_unstable();
        points.dedup();
        let number = |at: usize| shown.iter().position(|it| it.0 == at);
        let arrows = scop.edges.iter().enumerate().filter_map(|(at, edge)| {
            let distance = [rows.first()?.0.after[at]?, rows.get(1)?.0.after[at]?];
            Some((edge.dependence.kind, number(edge.ends[0])?, distance, number(edge.ends[1])?))
        });
        let mut arrows: Vec<_> = arrows.collect();
        // The flow of values is enough to see, where there is any.
        let flows = arrows.iter().any(|arrow| arrow.0 == DependenceKind::Raw);
        arrows.retain(|arrow| !flows || arrow.0 == DependenceKind::Raw);
        arrows.sort_unstable();
        arrows.dedup();
        let sizes = [0, 1].map(|at| rows.get(at).map(|it| it.1));
        let origin = model.block[0].span;
        (!points.is_empty()).then_some(TiledSpace { origin, statements, sizes, points, arrows })
    }
}

/// Visits the first iterations of `statement` in which its outer variables have these `values`.
fn visit(statement: &Statement, values: &mut Vec<i64>, found: &mut impl FnMut(&[i64])) {
    let Some(axis) = statement.axes.get(values.len()) else { return found(values) };
    let bound = |form| evaluate(statement, values, form);
    let start = axis.range.starts.iter().map(bound).fold(i64::MIN, i64::max);
    let end = axis.range.ends.iter().map(bound).fold(i64::MAX, i64::min);
    for value in (start..end).take(SIZE as usize) {
        values.push(value);
        visit(statement, values, found);
        values.pop();
    }
}

fn evaluate(statement: &Statement, values: &[i64], form: &Affine) -> i64 {
    form.terms().fold(form.constant, |sum, (term, coefficient)| {
        let depth = statement.axes.iter().position(|axis| *term == Term::Var(axis.var));
        sum.saturating_add(coefficient.saturating_mul(depth.map_or(SIZE, |depth| values[depth])))
    })
}
