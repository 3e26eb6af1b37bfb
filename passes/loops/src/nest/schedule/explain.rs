//! A schedule in the terms of the source.

use stripmine_analysis::Affine;
use stripmine_ir::loops::{Kernel, StmtKind, print, walk_stmts};

use super::{Edge, Schedule, Scop, Statement, Step, draw};
use crate::nest::band;
use crate::rewriter::Rewriter;

/// Remarks on a schedule of tiles that `pass` has taken. `summary` says what it is for.
pub fn tiles(
    rewriter: &mut Rewriter,
    scop: &Scop,
    schedule: &Schedule,
    pass: &'static str,
    summary: &str,
) {
    let (kernel, model) = (&*rewriter.kernel, &scop.model);
    let paths: Vec<Vec<Step>> = model.all().into_iter().map(|at| schedule.path(at)).collect();
    let distances = |after: bool| {
        vectors(
            scop.edges
                .iter()
                .enumerate()
                .filter_map(|(at, edge)| vector(at, edge.ends.map(|end| &paths[end][..]), after)),
        )
    };
    let origin = model.block[0].span;
    let (before, after) = (distances(false), distances(true));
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
    remarks.into_iter().for_each(|(origin, text)| rewriter.remark(origin, pass, text));
    draw(rewriter, scop, schedule);
}

/// What there is to say of a band whose loops are nested in this `order`.
pub fn permutation(kernel: &Kernel, scop: &Scop, order: &[usize]) -> String {
    let axes = &scop.model.statements[0].axes;
    let (before, after) =
        (band::names(kernel, axes), band::names(kernel, order.iter().map(|&at| &axes[at])));
    let (old, new) = (distances(scop, 0..order.len()), distances(scop, order.iter().copied()));
    format!("schedule {before} → {after}; distances {old} → {new}")
}

/// The distance vectors with the loops in this order, as in `(0, <), (1, -1)`.
pub fn distances(scop: &Scop, order: impl Iterator<Item = usize> + Clone) -> String {
    let component = |edge: &Edge, depth| {
        edge.distance(depth).map_or(edge.direction(depth).symbol().to_owned(), |it| it.to_string())
    };
    vectors(scop.edges.iter().map(|edge| order.clone().map(|it| component(edge, it)).collect()))
}

/// Lists each of the vectors that are not zero once.
pub fn vectors(all: impl Iterator<Item = Vec<String>>) -> String {
    let moving = all.filter(|vector| vector.iter().any(|component| component != "0"));
    let mut texts: Vec<String> = moving.map(|vector| format!("({})", vector.join(", "))).collect();
    texts.sort();
    texts.dedup();
    if texts.is_empty() { "none".to_owned() } else { texts.join(", ") }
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
