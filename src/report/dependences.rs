//! The dependence graph of a kernel as written, in the terms of its source.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use stripmine_ir::Source;
use stripmine_ir::loops::Kernel;
use stripmine_passes::analysis::{
    self, Coverage, DependenceGraph, DependenceKind, Direction, Effects, Evidence, Role,
};

use super::guards::formula;
use super::space::Space;
use super::statements::Translator;

/// The pairs of parameters that a report may list.
const MOST_PAIRS: usize = 500_000;

/// Which accesses of a kernel must stay in which order.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Dependences {
    pub name: String,
    /// The name of the source.
    pub file: String,
    /// In source order, each after the loop or `if` that it is in.
    pub statements: Vec<Statement>,
    /// One for each pair of references and each level.
    pub dependences: Vec<Dependence>,
    /// The pairs of parameters that would have more dependences if they overlapped.
    pub assumes_disjoint: Vec<(String, String)>,
    /// The conditions under which flattened subscripts were read as several.
    pub assumes: Vec<String>,
    /// False if the kernel has too many pairs of references or of arrays. Then only the pairs with
    /// a loop around both were tested or, if there are no `statements`, none.
    pub complete: bool,
    pub(super) spaces: Vec<Space>,
}

/// A statement, or the header of a loop or an `if`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Statement {
    /// `S1`, `S2`, …, and `L1`, `L2`, … for loops.
    pub label: String,
    /// The header file that it is in, unless it is in the file itself.
    pub file: Option<String>,
    pub line: usize,
    pub text: String,
    /// The index of the loop or `if` that it is in.
    pub parent: Option<usize>,
    pub is_loop: bool,
    /// Whether it is in the `else` of its parent.
    pub is_else: bool,
    pub reads: Vec<String>,
    pub writes: Vec<String>,
}

/// Two accesses to one element or variable, of which at least one is a write.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Dependence {
    pub kind: DependenceKind,
    /// The array or variable.
    pub on: String,
    /// The access that happens first.
    pub from: Reference,
    pub to: Reference,
    /// The depth of the loop that carries it, from 1, or 0 if no loop does.
    pub level: usize,
    /// The variable of that loop, or its label if it is a `while`.
    pub carrier: Option<String>,
    /// One for each loop around both.
    pub direction: Vec<Direction>,
    /// In iterations, where it is a constant.
    pub distance: Vec<Option<i64>>,
    /// The distance at `level`, if it is an expression such as `d`.
    pub symbolic_distance: Option<String>,
    /// False if it could only be assumed.
    pub proven: bool,
    /// The test that decided it.
    pub test: &'static str,
    pub role: Option<Role>,
    /// Whether it lies on a cycle that keeps the iterations of a loop from running side by side.
    pub on_cycle: bool,
    pub witness: Option<Witness>,
    /// A condition under which an assumed dependence does not occur.
    pub vanishes_if: Option<String>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reference {
    /// An index into [`Dependences::statements`].
    pub statement: usize,
    pub line: usize,
    pub text: String,
    /// Where it is in the source.
    pub bytes: Range<usize>,
}

/// A call, and two executions in it that touch one element.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Witness {
    /// The sizes, and the integer parameters that matter.
    pub sizes: Vec<(String, i64)>,
    /// The variables of the loops around the first access.
    pub from: Vec<i64>,
    pub to: Vec<i64>,
    pub element: Vec<i64>,
    /// All that as a clause.
    pub text: String,
}

impl Dependences {
    #[doc(hidden)]
    pub fn new(source: &Arc<Source>, kernel: &Kernel) -> Dependences {
        let (original, renamed) = (kernel, kernel.for_reports(source));
        let kernel = &*stripmine_passes::counted_as_usual(&renamed);
        let name = |array| kernel.arrays[array].name.clone();
        let pairs = Effects::of(kernel, &kernel.body).overlapping_pairs(kernel, MOST_PAIRS);
        let names = |&(a, b): &(_, _)| (name(Ord::min(a, b)), name(Ord::max(a, b)));
        let mut report = Dependences {
            name: kernel.name.clone(),
            file: source.name().to_owned(),
            statements: Vec::new(),
            dependences: Vec::new(),
            assumes_disjoint: pairs.iter().flatten().map(names).collect(),
            assumes: Vec::new(),
            complete: false,
            spaces: Vec::new(),
        };
        let mut graphs =
            [Coverage::All, Coverage::WithinLoops].into_iter().filter_map(|coverage| {
                Some((coverage, DependenceGraph::for_report(kernel, coverage).ok()?))
            });
        if pairs.is_some()
            && let Some((coverage, graph)) = graphs.next()
        {
            report.complete = coverage == Coverage::All;
            report.fill(source, original, &graph);
        }
        report
    }

    /// What is left out, if anything is.
    pub(super) fn omission(&self) -> Option<&'static str> {
        (!self.complete).then_some(match self.statements.is_empty() {
            true => "too many pairs of references to test",
            false => "too many pairs of references, so only those within a loop were tested",
        })
    }

    fn fill(&mut self, source: &Source, original: &Kernel, graph: &DependenceGraph) {
        let region = &graph.region;
        let translator = Translator::new(source, region);
        self.statements = translator.statements();
        let guards = graph.guards.iter().filter(|guard| !guard.against_overflow);
        self.assumes = guards.filter_map(|guard| formula(region.kernel, guard.inner())).collect();
        self.spaces = Space::all(source, graph);

        let roles = graph.roles();
        let cycles = region.loops.ids().flat_map(|id| graph.cycles(id, &roles));
        let on_cycle: BTreeSet<usize> = cycles.map(|edge| edge.index()).collect();
        // Inlining copies references, and can put several statements in one.
        let mut seen = BTreeSet::new();
        let mut evidence = Evidence::new(graph);
        for (edge, dependence) in graph.dependences().enumerate() {
            let ends = [dependence.from, dependence.to].map(|end| translator.reference(end));
            let [Some(from), Some(to)] = ends else { continue };
            let ends = [&from, &to].map(|end| (end.statement, end.bytes.start, end.bytes.end));
            let is_internal = from.statement == to.statement && dependence.level == 0;
            if is_internal || !seen.insert((ends, dependence.kind, dependence.level)) {
                continue;
            }
            let accessed = region.references[dependence.from].accessed;
            let witness = accessed.array().and_then(|_| evidence.witness(dependence));
            let witness = witness.map(|witness| Witness::new(original, graph, dependence, witness));
            let proven = dependence.proven && (witness.is_some() || accessed.array().is_none());
            let text = |expr| formula(region.kernel, &expr);
            let carrier = graph.carrier(dependence).map(|id| &region.loops[id]).and_then(|own| {
                let label = || Some(&*self.statements[translator.rows[own.header.index()]?].label);
                region.kernel.counter_name(own.stmt).or_else(label).map(str::to_owned)
            });
            self.dependences.push(Dependence {
                kind: dependence.kind,
                on: accessed.name(region.kernel).to_owned(),
                from,
                to,
                level: dependence.level,
                carrier,
                direction: dependence.components.iter().map(|along| along.direction).collect(),
                distance: dependence.components.iter().map(|along| along.distance).collect(),
                symbolic_distance: dependence
                    .symbolic_distance
                    .as_ref()
                    .and_then(|d| text(d.to_expr())),
                proven,
                test: dependence.test.name(),
                role: roles[edge],
                on_cycle: on_cycle.contains(&edge),
                witness,
                vanishes_if: (!proven)
                    .then(|| evidence.vanishes_if(dependence))
                    .flatten()
                    .and_then(text),
            });
        }
        self.dependences.sort_by_key(|d| (d.from.statement, d.to.statement, d.level, d.kind));
    }

    /// A statement and those that it is in, from the inside out.
    pub(super) fn ancestors(&self, statement: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(statement), |&index| self.statements[index].parent)
    }
}

impl Dependence {
    /// The distances, with a direction for each that varies: `16`, `(0, 1)` or `(<, *)`.
    pub fn vector(&self) -> String {
        let item = |(depth, distance): (usize, &Option<i64>)| match &self.symbolic_distance {
            Some(symbolic) if depth + 1 == self.level => symbolic.clone(),
            _ => distance.map_or(self.direction[depth].symbol().to_owned(), |n| n.to_string()),
        };
        let items = self.distance.iter().enumerate().map(item).collect::<Vec<_>>().join(", ");
        if self.distance.len() > 1 { format!("({items})") } else { items }
    }
}

impl Witness {
    /// The sizes go by the names that a call of the `original` kernel gives them.
    fn new(
        original: &Kernel,
        graph: &DependenceGraph,
        dependence: &analysis::Dependence,
        witness: analysis::Witness,
    ) -> Witness {
        let text = graph.describe_witness(dependence, &witness);
        let analysis::Witness { inputs, from, to, element, .. } = witness;
        let vars = &original.vars;
        let sizes =
            inputs.into_iter().map(|(input, value)| (vars[input].name.clone(), value)).collect();
        Witness { sizes, from, to, element, text }
    }
}
