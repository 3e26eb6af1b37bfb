//! A schedule in the terms of the source.

use stripmine_analysis::Affine;
use stripmine_ir::Span;
use stripmine_ir::loops::{Kernel, StmtKind, print, walk_stmts};

use super::distances::Distances;
use super::model::Statement;
use super::picture::TiledSpace;
use super::{Schedule, Step};
use crate::nest::{band, legality};
use crate::rewriter::Rewriter;

/// What there is to say about a schedule, should it be taken.
pub struct Account {
    remarks: Vec<(Span, String)>,
    picture: Option<TiledSpace>,
}

impl Account {
    /// `summary` says what the schedule is for.
    pub fn new(
        rewriter: &Rewriter,
        distances: &Distances,
        schedule: &Schedule,
        summary: &str,
    ) -> Account {
        let (kernel, model) = (&*rewriter.kernel, distances.model);
        let paths: Vec<Vec<Step>> = model.all().into_iter().map(|at| schedule.path(at)).collect();
        let vectors =
            |after: bool| {
                legality::vectors(distances.edges.iter().enumerate().filter_map(|(at, edge)| {
                    vector(at, edge.ends.map(|end| &paths[end][..]), after)
                }))
            };
        let origin = model.block[0].span;
        let (before, after) = (vectors(false), vectors(true));
        let mut remarks = vec![(origin, format!("{summary}; least distances {before} → {after}"))];
        for (at, (statement, path)) in model.statements.iter().zip(&paths).enumerate() {
            let steps = path.iter().map(|step| match step {
                Step::Part(number) => number.to_string(),
                Step::Tiles(row, size) => match form(kernel, &row.positions[at]) {
                    text if text.contains(' ') => format!("({text}) / {size}"),
                    text => format!("{text} / {size}"),
                },
            });
            let loops = statement.axes.iter().map(|axis| kernel.axis_name(axis.var));
            let (name, old) = (name(kernel, statement), band::names(kernel, &statement.axes));
            let new = steps.chain(loops).collect::<Vec<_>>().join(", ");
            let text = format!("schedule of `{name}`: {old} → ({new})");
            let (innermost, outer) = statement.axes.split_last().expect("it is in a loop");
            remarks.push((innermost.origin, text));
            for axis in outer.iter().filter(|axis| axis.origin != origin) {
                let size = path.iter().find_map(|step| match step {
                    Step::Tiles(row, size) if row.bases[at] == axis.position() => Some(size),
                    _ => None,
                });
                remarks.extend(size.map(|size| (axis.origin, format!("tiled by {size}"))));
            }
        }
        let is_drawn = rewriter.context.options.keep_snapshots;
        let picture = is_drawn.then(|| TiledSpace::of(kernel, distances, schedule)).flatten();
        Account { remarks, picture }
    }

    pub fn give(self, rewriter: &mut Rewriter, pass: &'static str) {
        self.remarks.into_iter().for_each(|(origin, text)| rewriter.remark(origin, pass, text));
        if let Some(picture) = self.picture {
            picture.keep(rewriter);
        }
    }
}

/// The distances of an edge along the rows that both its ends are in, and then between their parts.
fn vector(edge: usize, [from, to]: [&[Step]; 2], after: bool) -> Option<Vec<String>> {
    let mut components = Vec::new();
    for steps in from.iter().zip(to) {
        match steps {
            (Step::Tiles(row, _), _) => {
                components.push(if after { row.after[edge] } else { row.before[edge] }?.to_string())
            }
            (Step::Part(a), Step::Part(b)) if a != b => {
                components.extend(after.then(|| (b - a).to_string()));
                break;
            }
            _ => components.extend(after.then(|| "0".to_owned())),
        }
    }
    Some(components)
}

pub fn form(kernel: &Kernel, form: &Affine) -> String {
    print::expr(kernel, &form.to_expr())
}

/// A statement is known by the last thing that it writes.
pub fn name(kernel: &Kernel, statement: &Statement) -> String {
    let mut name = String::new();
    for &own in &statement.own {
        walk_stmts(std::slice::from_ref(own), &mut |stmt| match &stmt.kind {
            StmtKind::Store(place, _) => name = print::place(kernel, place),
            StmtKind::Let(var, _) | StmtKind::Assign(var, _) => {
                name.clone_from(&kernel.vars[*var].name)
            }
            _ => {}
        });
    }
    name
}
