//! Tests every pair of references to one object.

use petgraph::graph::DiGraph;
use rustc_hash::FxHashMap;
use stripmine_ir::loops::{ExprKind, Kernel, Stmt};
use stripmine_ir::{Arena, Scalar};

use super::equation::Question;
use super::quick::Finding;
use super::region::{Control, Object, Reference, ReferenceId, Region, ScopeId};
use super::{Coverage, Dependence, DependenceGraph, DependenceKind, Guard, Query, Test, TooLarge};
use crate::{Affine, Facts};

/// The pairs of references, and the exact tests, that a quick and a thorough query may spend.
const MAX_PAIRS: [usize; 2] = [40_000, 2_000_000];
const MAX_EXACT_TESTS: [usize; 2] = [256, 200_000];

/// Each dependence of a report takes about 2 kB and a witness.
const MAX_REPORTED: usize = 200_000;

impl<'a> DependenceGraph<'a> {
    /// The graph of a run of statements, such as one loop, with `facts` as they are before it.
    pub fn new(
        kernel: &'a Kernel,
        facts: &Facts,
        block: &'a [Stmt],
        query: &Query,
    ) -> Result<DependenceGraph<'a>, TooLarge> {
        let region = Region::collect(kernel, facts, block, query.thorough);
        Self::build(region.identifying(query.identical), query, Coverage::All, usize::MAX)
    }

    /// The thorough graph of a whole kernel, unless it has too many dependences to show.
    pub fn for_report(
        kernel: &'a Kernel,
        coverage: Coverage,
    ) -> Result<DependenceGraph<'a>, TooLarge> {
        let facts = Facts::with_modest_parameters(kernel);
        let query = Query { guards: true, thorough: true, ..Query::default() };
        let region = Region::collect(kernel, &facts, &kernel.body, query.thorough);
        Self::build(region, &query, coverage, MAX_REPORTED)
    }

    fn build(
        region: Region<'a>,
        query: &Query,
        coverage: Coverage,
        most_edges: usize,
    ) -> Result<DependenceGraph<'a>, TooLarge> {
        let group = |id: ReferenceId| match coverage {
            Coverage::All => Some((region.object(id), None)),
            Coverage::WithinLoops => {
                region.loops_around(id).first().map(|&nest| (region.object(id), Some(nest)))
            }
        };
        let mut ids: Vec<ReferenceId> =
            region.references.ids().filter(|&id| group(id).is_some()).collect();
        ids.sort_by_key(|&id| group(id));
        let groups: Vec<(&[ReferenceId], Vec<ReferenceId>)> = ids
            .chunk_by(|&a, &b| group(a) == group(b))
            .map(|all| {
                (all, all.iter().copied().filter(|&id| region.references[id].write).collect())
            })
            .collect();
        let pairs: usize = groups.iter().map(|(all, writes)| all.len() * writes.len()).sum();
        if pairs > MAX_PAIRS[usize::from(query.thorough)] {
            return Err(TooLarge);
        }

        let mut builder = Builder::new(&region, query);
        for (all, writes) in &groups {
            for &from in *all {
                let partners = if region.references[from].write { *all } else { writes };
                partners.iter().for_each(|&to| builder.add_pair(from, to));
                if builder.graph.edge_count() > most_edges {
                    return Err(TooLarge);
                }
            }
        }
        let Builder { graph, guards, .. } = builder;
        Ok(DependenceGraph { region, graph, guards })
    }
}

struct Builder<'r, 'a> {
    region: &'r Region<'a>,
    query: &'r Query,
    graph: DiGraph<(), Dependence>,
    guards: Vec<Guard>,
    exact_tests_left: usize,
    /// References with the same class differ at most in the constants of their subscripts.
    classes: Arena<ReferenceId, i64>,
    /// The findings, by the level, the two classes and the differences of those constants. A long
    /// body asks the same few questions again and again.
    findings: FxHashMap<Vec<i64>, Option<Finding>>,
    key: Vec<i64>,
}

impl<'r, 'a> Builder<'r, 'a> {
    fn new(region: &'r Region<'a>, query: &'r Query) -> Self {
        let mut graph = DiGraph::with_capacity(region.statements.len(), 0);
        for _ in &region.statements {
            graph.add_node(());
        }
        Builder {
            region,
            query,
            graph,
            guards: Vec::new(),
            exact_tests_left: MAX_EXACT_TESTS[usize::from(query.thorough)],
            classes: classes(region),
            findings: FxHashMap::default(),
            key: Vec::new(),
        }
    }

    fn add_pair(&mut self, from: ReferenceId, to: ReferenceId) {
        let region = self.region;
        let mut question = Question::new(region, [from, to], 0);
        let [first, second] = question.references();
        if first
            .accessed
            .place()
            .zip(second.accessed.place())
            .is_some_and(|(a, b)| !a.has_fields_of(b))
        {
            return;
        }
        let kind = match (first.write, second.write) {
            (true, false) => DependenceKind::Raw,
            (false, _) => DependenceKind::War,
            (true, true) => DependenceKind::Waw,
        };
        let in_order =
            first.statement < second.statement && !region.are_exclusive(first.scope, second.scope);
        let fresh_in = region.declared_at.get(&first.accessed.object()).copied().unwrap_or(0);
        for level in in_order.then_some(0).into_iter().chain(fresh_in + 1..=question.common.len()) {
            question.level = level;
            let Some(Finding { components, symbolic_distance, proven, test }) = self.ask(&question)
            else {
                continue;
            };
            // Lanes keep a dependence that points forwards in an innermost body, so it may well exist.
            let is_forward = from <= to && level == question.common.len();
            if proven || is_forward || !self.is_promised(&question) {
                let dependence = Dependence {
                    kind,
                    from,
                    to,
                    level,
                    components,
                    symbolic_distance,
                    proven,
                    test,
                };
                self.graph.add_edge(first.statement, second.statement, dependence);
            }
        }
    }

    /// Whether `@ivdep` sets aside what is only assumed of `question`.
    fn is_promised(&self, question: &Question) -> bool {
        let hints = question.carrier().and_then(|carrier| carrier.stmt.hints());
        self.query.obey_ivdep && hints.is_some_and(|hints| hints.ivdep)
    }

    fn rely_on(&mut self, guards: impl Iterator<Item = &'r Guard>) {
        for guard in guards {
            if !self.guards.contains(guard) {
                self.guards.push(guard.clone());
            }
        }
    }

    fn ask(&mut self, question: &Question<'r, 'a>) -> Option<Finding> {
        let [first, second] = question.references();
        let offsets = first.subscripts.iter().zip(&second.subscripts);
        self.key.clear();
        self.key.push(question.level as i64);
        self.key.extend(question.ends.map(|end| self.classes[end]));
        self.key.extend(offsets.map(|(a, b)| a.form.constant - b.form.constant));
        if let Some(known) = self.findings.get(&self.key) {
            return known.clone();
        }
        let finding = self.answer(question);
        self.findings.insert(self.key.clone(), finding.clone());
        finding
    }

    fn answer(&mut self, question: &Question<'r, 'a>) -> Option<Finding> {
        let equations = question.equations(self.query.guards);
        self.rely_on(equations.guards.iter().copied());
        let quick = question.test_quickly(&equations)?;
        if self.query.guards
            && !(quick.proven || self.query.thorough || self.is_promised(question))
            && let Some(guards) = question.apart_by_stride()
        {
            self.rely_on(guards);
            return None;
        }
        let is_open = quick.test == Test::Undecided && question.is_piecewise_affine(&equations);
        if !(is_open || self.query.thorough) || self.query.hasty || self.exact_tests_left == 0 {
            return Some(quick);
        }
        // One in a deep nest costs as much as many.
        let cost = 1 + question.common.len().pow(2) / 8;
        self.exact_tests_left = self.exact_tests_left.saturating_sub(cost);
        question.test_exactly(&equations, &quick).unwrap_or(Some(quick))
    }
}

/// Numbers the references so that the tests can tell those of one class apart only by constants.
fn classes(region: &Region) -> Arena<ReferenceId, i64> {
    // The sets see nothing of a condition on data, so it need not separate references.
    let mut domains: Arena<ScopeId, ScopeId> = Arena::default();
    for (id, scope) in region.scopes.iter() {
        let is_seen = match scope.control {
            Control::Condition(condition, _) => condition.any(&mut |part| {
                matches!(part.kind, ExprKind::Compare(..) | ExprKind::Var(_) | ExprKind::Const(_))
                    && part.ty == Scalar::Bool
                    && region.facts.is_stable(part)
            }),
            _ => true,
        };
        domains.push(scope.parent.filter(|_| !is_seen).map_or(id, |parent| domains[parent]));
    }

    let parallel = |a: &Affine, b: &Affine| a.terms().eq(b.terms());
    let mut founders: FxHashMap<(Object, ScopeId), Vec<ReferenceId>> = FxHashMap::default();
    let class = |(id, reference): (ReferenceId, &Reference)| {
        if !reference.subscripts.iter().all(|subscript| subscript.is_plain()) {
            return id.0.into();
        }
        let known = founders.entry((region.object(id), domains[reference.scope])).or_default();
        let founder = known.iter().copied().find(|&founder| {
            let (own, other) = (&reference.subscripts, &region.references[founder].subscripts);
            own.len() == other.len()
                && own.iter().zip(other).all(|(a, b)| parallel(&a.form, &b.form))
        });
        known.extend(founder.is_none().then_some(id));
        i64::from(founder.unwrap_or(id).0)
    };
    region.references.iter().map(class).collect()
}
