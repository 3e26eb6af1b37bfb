//! An example of a dependence, and the condition under which there is none.

use rustc_hash::FxHashMap;
use stripmine_ir::loops::interpret::evaluate;
use stripmine_ir::loops::{Expr, ExprKind, Place, Stmt, StmtKind, VarId};
use stripmine_ir::{CmpOp, Value};

use super::encode::Encoder;
use super::equation::Question;
use super::region::{Accessed, ReferenceId, Region, ScopeId, Statement};
use super::subscript::{Subscript, factors};
use super::trace::Traces;
use super::{Dependence, DependenceGraph};
use crate::sets::{Answer, Linear, Set};
use crate::{Affine, Term};

/// A witness keeps other references in bounds too, up to this many [`Family`]s of them.
const MAX_FAMILIES: usize = 32;

/// The values to try for the inputs that occur in products, such as the extent `m * n`.
const TRIAL_VALUES: [i64; 10] = [1, 2, 3, 4, 5, 8, 16, 64, 256, 4096];

/// A call, and two executions in it that touch one element.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Witness {
    /// Every size, and the integer parameters that matter.
    pub inputs: Vec<(VarId, i64)>,
    /// The variables of the region's loops around the first access. A `while` counts from 0.
    pub from: Vec<i64>,
    pub to: Vec<i64>,
    /// The subscripts; none for a variable.
    pub element: Vec<i64>,
    /// Whether it also takes the right data for control to get to both.
    pub needs_data: bool,
    /// Whether it comes from a run of the kernel, in which every input may matter.
    pub is_traced: bool,
}

impl DependenceGraph<'_> {
    /// A small example, unless the subscripts depend on data. It takes tens of microseconds.
    pub fn witness(&self, dependence: &Dependence) -> Option<Witness> {
        Evidence::new(self).witness(dependence)
    }

    /// Whether a run at small sizes shows one of `dependences` to occur, whatever the data.
    pub fn any_occurs<'d>(&self, mut dependences: impl Iterator<Item = &'d Dependence>) -> bool {
        let mut traces = Traces::default();
        dependences.any(|dependence| {
            let ends = [dependence.from, dependence.to].map(|end| &self.region.references[end]);
            let mut indices =
                ends.iter().filter_map(|it| it.accessed.place()).flat_map(Place::indices);
            !indices.any(Expr::reads_memory)
                && traces
                    .witness(&self.region, dependence, &Vec::new())
                    .is_some_and(|it| !it.needs_data)
        })
    }

    /// A condition on the inputs under which `dependence` does not occur, if no subscript overflows.
    pub fn vanishes_if(&self, dependence: &Dependence) -> Option<Expr> {
        Evidence::new(self).vanishes_if(dependence)
    }
}

/// Witnesses and conditions for many dependences of one graph. A long body repeats its references,
/// so each question is answered once.
pub struct Evidence<'g, 'a> {
    graph: &'g DependenceGraph<'a>,
    /// The first reference that was seen with each place, in each scope.
    first: FxHashMap<(ScopeId, &'a Place), ReferenceId>,
    /// The references to places that are directly in each scope.
    places: FxHashMap<ScopeId, Vec<ReferenceId>>,
    bystanders: FxHashMap<ScopeId, Vec<ReferenceId>>,
    witnesses: FxHashMap<([ReferenceId; 2], usize), Option<Witness>>,
    conditions: FxHashMap<([ReferenceId; 2], usize), Option<Expr>>,
    traces: Traces,
}

impl<'g, 'a> Evidence<'g, 'a> {
    pub fn new(graph: &'g DependenceGraph<'a>) -> Self {
        let (first, bystanders, witnesses, conditions, traces) = Default::default();
        let mut places: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (id, own) in graph.region.references.iter() {
            places.entry(own.scope).or_default().extend(own.accessed.place().map(|_| id));
        }
        Evidence { graph, first, places, bystanders, witnesses, conditions, traces }
    }

    /// See [`DependenceGraph::witness`].
    pub fn witness(&mut self, dependence: &Dependence) -> Option<Witness> {
        let (question, with_guards) = (self.question(dependence), !self.graph.guards.is_empty());
        let find = || {
            let scopes = question.references().map(|reference| reference.scope);
            for scope in scopes {
                self.bystanders.entry(scope).or_insert_with(|| {
                    let around = question.region.enclosing(scope);
                    let evaluated = around.filter_map(|scope| self.places.get(&scope)).flatten();
                    question.region.bystanders(evaluated.copied().collect())
                });
            }
            let attempt = |bystanders| question.witness(with_guards, bystanders).ok()?;
            let solved = attempt(scopes.map(|scope| &self.bystanders[&scope][..]))
                .or_else(|| attempt([&[]; 2]));
            let region = question.region;
            // The sets take a step that is not a constant to be 1.
            let may_need_other_step = |&end: &ReferenceId| {
                let indices = region.references[end].accessed.place().map(Place::indices);
                region.loops_around(end).iter().any(|&id| {
                    region.loops[id].as_for().is_some_and(|it| it.step.as_int().is_none())
                }) && indices.is_some_and(|mut all| !all.any(Expr::reads_memory))
            };
            let suggested = match solved {
                Some(_) if question.ends.iter().all(|&end| region.has_solvable_loops(end)) => {
                    return solved;
                }
                Some(unproven) => unproven.inputs,
                None if question.ends.iter().all(may_need_other_step) => Vec::new(),
                None => return None,
            };
            self.traces.witness(region, dependence, &suggested)
        };
        self.witnesses.entry((question.ends, question.level)).or_insert_with(find).clone()
    }

    /// See [`DependenceGraph::vanishes_if`].
    pub fn vanishes_if(&mut self, dependence: &Dependence) -> Option<Expr> {
        let (question, with_guards) = (self.question(dependence), !self.graph.guards.is_empty());
        let find = || question.nonzero_stride().or_else(|| question.apart(with_guards).ok()?);
        self.conditions.entry((question.ends, question.level)).or_insert_with(find).clone()
    }

    /// The question behind `dependence`, asked of the first references that are just like its own.
    fn question(&mut self, dependence: &Dependence) -> Question<'g, 'a> {
        let region = &self.graph.region;
        let ends = [dependence.from, dependence.to].map(|end| {
            let own = &region.references[end];
            let Accessed::Place(place) = own.accessed else { return end };
            let first = *self.first.entry((own.scope, place)).or_insert(end);
            let mut pairs = own.subscripts.iter().zip(&region.references[first].subscripts);
            let is_alike = pairs.all(|(a, b)| a.form == b.form && a.is_plain() == b.is_plain());
            if is_alike { first } else { end }
        });
        Question::new(region, ends, dependence.level)
    }
}

impl Question<'_, '_> {
    /// Both ends are in bounds in it, and so are the `bystanders` of each.
    fn witness(
        &self,
        with_guards: bool,
        bystanders: [&[ReferenceId]; 2],
    ) -> Answer<Option<Witness>> {
        let (region, equations) = (self.region, self.equations(with_guards));
        let parts = equations.list.iter().flat_map(|e| e.varying.iter().chain([&e.fixed]));
        if equations.incomplete || !parts.flat_map(Affine::terms).all(|(t, _)| region.is_given(t)) {
            return Ok(None);
        }
        let mut encoder = self.meeting(&equations)?.encoder;
        let mut counters = [Vec::new(), Vec::new()];
        for (side, end) in self.ends.into_iter().enumerate() {
            for &id in region.loops_around(end) {
                counters[side].push(encoder.counter(id, side)?);
                if let Some(for_loop) =
                    region.loops[id].as_for().filter(|f| f.step.as_int().is_none())
                {
                    let step = encoder.expr(&for_loop.step, side)?;
                    encoder.require(Set::zero(step.scaled(1, -1)?))?;
                }
            }
        }
        for guard in equations.guards.iter().filter(|guard| !guard.against_overflow) {
            encoder.assume(guard.inner())?;
        }
        let side = usize::from(self.references()[0].accessed.place().is_none());
        let subscripts = &self.references()[side].subscripts;
        let element = subscripts.iter().map(|subscript| encoder.form(&subscript.form, side));
        let element: Vec<Linear> = element.collect::<Answer<_>>()?;
        let needs_data = region.needs_data(&encoder);
        for (side, end) in self.ends.into_iter().enumerate() {
            for &other in bystanders[side].iter().chain([&end]) {
                region.keep_in_bounds(&mut encoder, other, side)?;
            }
        }

        let Some(Example { point, inputs }) = region.example(&mut encoder)? else {
            return Ok(None);
        };
        let values = |forms: &[Linear]| forms.iter().map(|f| f.at(&point)).collect::<Answer<_>>();
        let (from, to, element) = (values(&counters[0])?, values(&counters[1])?, values(&element)?);
        Ok(Some(Witness { inputs, from, to, element, needs_data, is_traced: false }))
    }

    /// For `a[i * k]` against itself, `k != 0`.
    fn nonzero_stride(&self) -> Option<Expr> {
        let carrier = self.carrier()?;
        self.equations(false).list.iter().find_map(|equation| {
            let [first, second] = &equation.varying;
            let (product, _) = first.terms().next()?;
            let [a, b] = factors(product)?[..] else { return None };
            let (index, stride) = if carrier.effects.is_invariant(b) { (a, b) } else { (b, a) };
            let (_, offset) = self.region.facts.affine(index).split(carrier.var()?)?;
            let is_stride = equation.fixed.as_constant() == Some(0)
                && first == second
                && first.terms().len() == 1
                && index.reads_var(carrier.var()?)
                && carrier.effects.is_invariant_form(&offset)
                && carrier.effects.is_invariant(stride);
            is_stride.then(|| Expr::compare(CmpOp::Ne, stride.clone(), Expr::int(0)))
        })
    }

    /// The opposite of the projection of the dependence onto the inputs.
    fn apart(&self, with_guards: bool) -> Answer<Option<Expr>> {
        let (region, equations) = (self.region, self.equations(with_guards));
        let encoder = self.meeting(&equations)?.encoder;
        let input = |variable: usize| {
            let found = encoder.unknowns.iter().find(|(_, own)| *own == variable);
            found.map(|(term, _)| term).filter(|term| region.input_of(term).is_some())
        };
        let others = (0..encoder.variables).filter(|&variable| input(variable).is_none());
        let mut conditions = Vec::new();
        for piece in encoder.set()?.project_out(others)?.cover()? {
            let forms = piece.iter().map(|row| {
                row.terms().fold(Affine::constant(row.constant), |form, (variable, coefficient)| {
                    let term = input(variable).expect("the others were projected out");
                    form + &(Affine::term(term.clone()) * coefficient)
                })
            });
            // That a loop is too short for a dependence is no help.
            let is_parameter = |term: &Term| !matches!(term, Term::Var(v) if region.is_index(*v));
            let escapes = forms
                .filter(|form| form.terms().any(|(term, _)| is_parameter(term)))
                .filter(|form| !region.facts.proves(form))
                .filter(|form| {
                    form.terms().any(|(term, _)| {
                        equations.list.iter().any(|e| e.fixed.coefficient_of(term) != 0)
                    })
                })
                .map(|form| (-form - 1).is_not_negative());
            let Some(escape) = escapes.reduce(Expr::or) else { return Ok(None) };
            conditions.extend((!conditions.contains(&escape)).then_some(escape));
        }
        Ok(conditions.into_iter().reduce(Expr::and))
    }
}

/// References that differ only in the constants of their subscripts.
struct Family<'r> {
    place: &'r Place,
    subscripts: &'r [Subscript],
    /// For each dimension the least and the greatest constant, each with a reference that has it.
    extremes: Vec<[(i64, ReferenceId); 2]>,
}

/// A point of an encoder's set, and the inputs of the kernel that it stands for.
pub(super) struct Example {
    pub point: Vec<i64>,
    pub inputs: Vec<(VarId, i64)>,
}

impl Region<'_> {
    /// A point at which the terms that are not affine have their true values, as far as those follow
    /// from the inputs and the loop variables.
    pub(super) fn example(&self, encoder: &mut Encoder) -> Answer<Option<Example>> {
        let kernel = self.kernel;
        let products = encoder.nonlinear_unknowns();
        let is_factor = |&input: &VarId| products.iter().any(|(expr, ..)| expr.reads_var(input));
        let in_products: Vec<VarId> = kernel.scalar_inputs().filter(is_factor).collect();
        if in_products.iter().any(|&input| !kernel.vars[input].ty.is_integer()) {
            return Ok(None);
        }
        let mut inputs = Vec::new();
        for input in kernel.scalar_inputs() {
            let occurs =
                encoder.unknowns.iter().any(|(term, _)| self.input_of(term) == Some(input));
            if occurs || kernel.sizes.contains(&input) || in_products.contains(&input) {
                inputs.push((input, encoder.expr(&kernel.read(input), 0)?));
            }
        }

        let trials = if products.is_empty() { &TRIAL_VALUES[..1] } else { &TRIAL_VALUES };
        for &trial in trials {
            let mut attempt = encoder.clone();
            let mut known = Vec::new();
            for (input, value) in inputs.iter().filter(|(input, _)| in_products.contains(input)) {
                attempt.require(Set::zero(value.scaled(1, -trial)?))?;
                known.push((*input, Value::integer(kernel.vars[*input].ty, trial.into())));
            }
            // With its inputs fixed, `i * n` is affine. For `i * i` the iterations must be fixed too.
            if !self.equate_products(&mut attempt, &products, &[known.clone(), known.clone()])? {
                let Some(point) = attempt.sample()? else { continue };
                let mut known = [known.clone(), known];
                for (var, side, counter) in attempt.loop_variables() {
                    let value = counter.at(&point)?;
                    attempt.require(Set::zero(counter.scaled(-1, value)?))?;
                    known[side].push((var, value.into()));
                }
                // The loops that have not moved on are counted at side 0 only.
                let [first, mut second] = known;
                let is_shared = |var: VarId| second.iter().all(|own| own.0 != var);
                let shared: Vec<_> = first.iter().copied().filter(|own| is_shared(own.0)).collect();
                second.extend(shared);
                if !self.equate_products(&mut attempt, &products, &[first, second])? {
                    continue;
                }
            }
            if let Some(point) = attempt.sample()? {
                let values = inputs.iter().map(|(input, value)| Ok((*input, value.at(&point)?)));
                return Ok(Some(Example { inputs: values.collect::<Answer<_>>()?, point }));
            }
        }
        Ok(None)
    }

    /// Equates each product with what is left of it once the variables that are `known` at its side
    /// are put in. Tells whether that left no product.
    fn equate_products(
        &self,
        encoder: &mut Encoder,
        products: &[(Expr, usize, usize)],
        known: &[Vec<(VarId, Value)>; 2],
    ) -> Answer<bool> {
        let (mut all_gone, before) = (true, encoder.nonlinear_unknowns().len());
        for (expr, variable, side) in products {
            let mut expr = expr.clone();
            expr.walk_mut(&mut |part| {
                if let Some(Ok(value)) = evaluate(self.kernel, part, &known[*side]) {
                    part.kind = ExprKind::Const(value);
                }
            });
            let value = encoder.expr(&expr, *side)?;
            all_gone &= value.coefficient(*variable) == 0;
            encoder.require(Set::zero(value.minus(&Linear::variable(*variable))?))?;
        }
        Ok(all_gone && encoder.nonlinear_unknowns().len() == before)
    }

    /// Whether the encoded scopes leave out anything that decides if control gets there.
    pub(super) fn needs_data(&self, encoder: &Encoder) -> bool {
        // The scopes account for a jump only if it skips no more than the rest of a block.
        let leaves = |statement: &Statement| {
            let around = statement.parent.into_iter().flat_map(|parent| self.ancestors(parent));
            let nearest =
                || around.map(|node| self.statement(node).stmt).find(|s| s.label().is_some());
            match statement.stmt.kind {
                StmtKind::Return(_) => nearest().is_some(),
                StmtKind::Continue(label) => nearest().and_then(Stmt::label) != Some(label),
                StmtKind::Break(label) => {
                    nearest().is_none_or(|s| s.is_loop() || s.label() != Some(label))
                }
                StmtKind::While(_) => true,
                _ => false,
            }
        };
        encoder.skipped_condition
            || !encoder.unknowns.iter().all(|(term, _)| self.is_given(term))
            || *self.has_far_jump.get_or_init(|| self.statements.iter().any(leaves))
    }

    /// Whether the sets say exactly which iterations the loops around a reference have, given the right
    /// data. They know nothing of a `while`, or of a bound that reads a variable which changes.
    fn has_solvable_loops(&self, reference: ReferenceId) -> bool {
        let is_known = |bound: &Expr| {
            let form = self.facts.exact(bound);
            form.terms().all(|(term, _)| {
                self.is_given(term) || matches!(term.to_expr().kind, ExprKind::Load(_))
            })
        };
        self.loops_around(reference).iter().all(|&id| {
            self.loops[id]
                .as_for()
                .is_some_and(|it| [&it.start, &it.end, &it.step].into_iter().all(is_known))
        })
    }

    /// Whether the inputs and the loop variables alone determine `term`.
    pub(super) fn is_given(&self, term: &Term) -> bool {
        let is_given = |var: VarId| {
            self.is_index(var)
                || self.loop_of.contains_key(&var)
                || self.kernel.scalar_inputs().any(|input| input == var)
        };
        match term {
            Term::Var(var) => is_given(*var),
            Term::Opaque(expr) => {
                !expr.reads_memory() && !expr.any(&mut |e| e.as_var().is_some_and(|v| !is_given(v)))
            }
        }
    }

    /// The size or parameter that `term` is.
    pub(super) fn input_of(&self, term: &Term) -> Option<VarId> {
        let var = match term {
            Term::Var(var) => *var,
            Term::Opaque(expr) => expr.as_var()?,
        };
        self.kernel.scalar_inputs().find(|&input| input == var)
    }

    /// The references that are `evaluated` together, less those that are in bounds if the others are.
    fn bystanders(&self, mut evaluated: Vec<ReferenceId>) -> Vec<ReferenceId> {
        evaluated.sort_unstable();
        let mut families: Vec<Family> = Vec::new();
        for id in evaluated {
            let reference = &self.references[id];
            let Some(place) = reference.accessed.place() else { continue };
            let own = &reference.subscripts;
            let is_related = |family: &Family| {
                let mut pairs = own.iter().zip(family.subscripts);
                (place.array, &place.fields) == (family.place.array, &family.place.fields)
                    && pairs.all(|(a, b)| a.form.terms().eq(b.form.terms()))
            };
            match families.iter().position(is_related) {
                Some(at) => {
                    for ([least, greatest], subscript) in families[at].extremes.iter_mut().zip(own)
                    {
                        *least = (*least).min((subscript.form.constant, id));
                        *greatest = (*greatest).max((subscript.form.constant, id));
                    }
                }
                None if families.len() < MAX_FAMILIES => {
                    let extremes = own.iter().map(|s| [(s.form.constant, id); 2]).collect();
                    families.push(Family { place, subscripts: own, extremes });
                }
                None => {}
            }
        }
        let extremes = families.iter().flat_map(|family| family.extremes.iter().flatten());
        let mut ids: Vec<ReferenceId> = extremes.map(|&(_, id)| id).collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    fn keep_in_bounds(&self, encoder: &mut Encoder, id: ReferenceId, side: usize) -> Answer<()> {
        let reference = &self.references[id];
        let Some(place) = reference.accessed.place() else { return Ok(()) };
        let dimensions = self.kernel.layout(place).dimensions;
        for (subscript, dimension) in reference.subscripts.iter().zip(dimensions) {
            let index = encoder.form(&subscript.form, side)?;
            let room = encoder.expr(&dimension.extent, side)?.minus(&index)?;
            encoder.require(Set::not_negative(room.scaled(1, -1)?))?;
            encoder.require(Set::not_negative(index))?;
        }
        Ok(())
    }
}
