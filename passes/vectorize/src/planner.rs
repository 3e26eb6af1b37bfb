//! Decides which loops run in vector lanes, and how.
//!
//! There are three steps, and only the last emits anything: [`legality`] finds what is legal,
//! [`cost_model`](crate::cost_model) finds which plan is cheapest, and lowering emits it. Loops are visited from the inside
//! out, and an outer loop takes the lanes from those inside it if that is cheaper.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_analysis::access::stores_quotient;
use stripmine_analysis::{
    Assumption, Assumptions, Effects, Facts, Options, Remark, Written, magnitude,
};
use stripmine_codegen::legalize::FORWARDING;
use stripmine_ir::loops::walk::{any_stmt, has_loops, walk_places};
use stripmine_ir::loops::{
    ArrayId, Expr, ExprKind, For, Kernel, Label, Place, Stmt, StmtKind, Vectorize, edit,
    walk_exprs, walk_stmts,
};
use stripmine_ir::{BinOp, Diagnostic};

use crate::coalesce::{Coalesced, absorbed, coalesce};
use crate::cost_model::{Chooser, Costs, Price, price};
use crate::plan::{Carried, LaneBody, Plans, Refusal, VectorPlan, copies, reads_a_token};
use crate::short_loops::{self, ShortLoops};
use crate::{Overlap, legality, packing, reloads};

/// Vector code must be this much cheaper, to make up for what the prices leave out.
const MARGIN: f32 = 0.9;
/// Taking lanes apart for updates in memory costs more than its instructions suggest.
const SERIAL_MARGIN: f32 = 0.5;
/// A second version of a nest must be this much cheaper, to make up for its code.
const VERSION_MARGIN: f32 = 0.6;
/// The deepest nest whose outer loop is tried without being asked.
const DEEPEST_NEST: usize = 3;
const SERVED_INSIDE: &str = "a loop inside it is vectorized instead";

/// What planning is given, and what it has to say.
pub struct Planning<'a> {
    pub options: &'a Options,
    pub written: &'a Written<'a>,
    pub overlap: Overlap,
    pub assumptions: &'a mut Assumptions,
    pub remarks: &'a mut Vec<Remark>,
    /// The errors of directives that cannot be obeyed.
    pub diagnostics: &'a mut Vec<Diagnostic>,
}

/// A plan holds only for the loop that it was made for, so nothing may change the kernel afterwards.
pub fn plan_kernel(kernel: &mut Kernel, mut facts: Facts, context: &mut Planning) -> Plans {
    let mut body = std::mem::take(&mut kernel.body);
    let packs = context.options.target.vector_bits > 0 && context.options.enables("slp");
    let plans = Plans { packs, ..Plans::default() };
    let (assumptions, versions, written_around) = Default::default();
    let mut planner = Planner { kernel, context, plans, assumptions, versions, written_around };
    planner.block(&body, &mut facts);
    let needed = planner.for_packing(&body, &facts);
    needed.into_iter().for_each(|assumption| planner.context.assumptions.add(assumption));
    let Planner { plans, mut assumptions, mut versions, .. } = planner;
    edit::rewrite(&mut body, &mut |stmt, block| {
        let (span, version) = (stmt.span, stmt.label().and_then(|label| versions.remove(&label)));
        block.push(match version {
            Some((condition, short)) => Stmt::new(
                StmtKind::If { condition, then: vec![stmt], otherwise: vec![short] },
                span,
            ),
            None => stmt,
        });
    });
    walk_stmts(&body, &mut |stmt| {
        let needed = stmt.label().and_then(|label| assumptions.remove(&label));
        needed.into_iter().flatten().for_each(|assumption| context.assumptions.add(assumption));
        // Not before now, since a loop around the nest may have taken the lanes from it.
        if stmt.label().is_some_and(|label| plans.coalesced.contains_key(&label)) {
            let text = "the rows lie end to end in memory, so the nest runs as one long loop";
            let remark = |origin| Remark { origin, pass: "coalesce", text: text.to_owned() };
            context.remarks.extend(absorbed(stmt).map(remark));
        }
    });
    kernel.body = body;
    plans
}

struct Planner<'a, 'o> {
    kernel: &'a mut Kernel,
    context: &'a mut Planning<'o>,
    plans: Plans,
    /// What each plan relies on.
    assumptions: FxHashMap<Label, Vec<Assumption>>,
    /// For some nests, the test that their innermost loops are long, and the copy that runs otherwise.
    versions: FxHashMap<Label, (Expr, Stmt)>,
    /// The arrays that the nearest loop around this point stores to.
    written_around: BTreeSet<ArrayId>,
}

/// What became of the loops in a block.
#[derive(Clone, Copy, Default)]
struct Inside {
    depth: usize,
    /// One of them might do better with the lanes on a loop around it.
    wants_help: bool,
    has_vector_loop: bool,
    /// A directive put the lanes on one of them.
    is_directed: bool,
    /// One of them has a second version.
    is_versioned: bool,
}

impl Planner<'_, '_> {
    fn block(&mut self, block: &[Stmt], facts: &mut Facts) -> Inside {
        let mut all = Inside::default();
        for stmt in block {
            all = all.and(self.as_one_loop(stmt, facts).unwrap_or_else(|| self.stmt(stmt, facts)));
            facts.pass(self.kernel, stmt);
        }
        all
    }

    fn stmt(&mut self, stmt: &Stmt, facts: &mut Facts) -> Inside {
        let mut inside = Inside::default();
        let is_nest = stmt.is_loop() && stmt.blocks().any(|body| has_loops(body));
        let written = is_nest.then(|| Effects::of_stmt(self.kernel, stmt).arrays_written);
        let outer = written.map(|written| std::mem::replace(&mut self.written_around, written));
        for (index, inner) in stmt.blocks().enumerate() {
            let mark = facts.enter(stmt, index);
            inside = inside.and(self.block(inner, facts));
            facts.rewind(mark);
        }
        outer.into_iter().for_each(|outer| self.written_around = outer);
        if stmt.is_loop() { self.visit_loop(stmt, facts, inside) } else { inside }
    }

    /// Plans a nest as one long loop, if it can be one and that loop gets lanes.
    fn as_one_loop(&mut self, stmt: &Stmt, facts: &Facts) -> Option<Inside> {
        (self.is_on()
            && self.context.options.enables("coalesce")
            && self.context.overlap == Overlap::Assumed)
            .then_some(())?;
        let Coalesced { long, speculable } = coalesce(self.kernel, facts, stmt)?;
        let wants_help = self.try_loop(&long, facts, Inside::default(), speculable).ok()?;
        let refusals = absorbed(stmt).map(|origin| (origin, Refusal::new(SERVED_INSIDE)));
        self.plans.refusals.extend(refusals);
        self.plans.coalesced.insert(stmt.label()?, long);
        let depth = absorbed(stmt).count() + 1;
        Some(Inside { depth, wants_help, has_vector_loop: true, ..Inside::default() })
    }

    /// What straight-line vectorizing needs of the statements of `block` that are outside its loops.
    fn for_packing(&self, block: &[Stmt], facts: &Facts) -> Vec<Assumption> {
        let may_assume = self.plans.packs && self.context.overlap == Overlap::Assumed;
        if !may_assume || !packing::has_neighbours(self.kernel, facts, block) {
            return Vec::new();
        }
        let own = block.iter().filter(|stmt| stmt.blocks().next().is_none());
        packing::assumptions(self.kernel, &own.cloned().collect::<Vec<_>>())
    }

    /// What makes a loop without lanes quicker.
    fn for_scalar_loop(&self, source: &For, facts: &Facts, inside: Inside) -> Vec<Assumption> {
        let mut needed = self.for_packing(&source.body, facts);
        if inside.depth == 0 {
            needed.extend(reloads::assumptions(self.kernel, source));
        }
        let packs_copies = inside.depth > 0 || stores_quotient(&source.body);
        if self.plans.packs && packs_copies && self.plans.unrolled.contains_key(&source.label) {
            needed.extend(packing::assumptions(self.kernel, &source.body));
        }
        needed
    }

    fn is_on(&self) -> bool {
        self.context.options.target.vector_bits > 0 && self.context.options.enables("vectorize")
    }

    fn visit_loop(&mut self, stmt: &Stmt, facts: &Facts, inside: Inside) -> Inside {
        let directive = stmt.hints().map_or(Vectorize::Auto, |hints| hints.vectorize);
        let is_on = self.is_on();
        let is_directed = is_on && asks_for_lanes(directive);
        let outcome = match stmt.as_for() {
            _ if !is_on => Err(Refusal::new("vectorizing is switched off")),
            _ if directive == Vectorize::Never => {
                self.unroll_if_scalar(stmt, facts);
                return Inside {
                    depth: inside.depth + 1,
                    wants_help: inside.wants_help || inside.depth == 0,
                    ..inside
                };
            }
            Some(_) => self.try_loop(stmt, facts, inside, FxHashSet::default()),
            None => Err(Refusal::uncounted()),
        };
        self.unroll_if_scalar(stmt, facts);
        let depth = inside.depth + 1;
        match outcome {
            Ok(wants_help) => Inside {
                depth,
                wants_help,
                has_vector_loop: true,
                is_directed,
                is_versioned: false,
            },
            Err(refusal) => {
                if is_on && matches!(directive, Vectorize::Always { .. }) {
                    let message = format!("cannot vectorize this loop: {}", refusal.reason);
                    let help = refusal.help.clone();
                    self.context
                        .diagnostics
                        .push(Diagnostic { help, ..Diagnostic::error(stmt.span, message) });
                }
                let may_assume = is_on && self.context.overlap == Overlap::Assumed;
                if let Some(source) = stmt.as_for().filter(|_| may_assume) {
                    let needed = self.for_scalar_loop(source, facts, inside);
                    self.assumptions.insert(source.label, needed);
                }
                self.plans.refusals.push((stmt.span, refusal));
                let is_versioned = inside.is_versioned
                    || (may_assume && self.version_for_short_loops(stmt, facts, inside).is_some());
                let wants_help = inside.wants_help || inside.depth == 0;
                Inside { depth, wants_help, is_versioned, ..inside }
            }
        }
    }

    /// Plans a copy of a nest with the lanes on its outer loop, if that wins where the innermost are short.
    fn version_for_short_loops(
        &mut self,
        stmt: &Stmt,
        facts: &Facts,
        inside: Inside,
    ) -> Option<()> {
        let Planning { options, written, overlap, .. } = *self.context;
        let is_free =
            options.passes.is_none() && !inside.is_directed && inside.depth < DEEPEST_NEST;
        // A loop between that has cheap lanes does as well, however short the innermost are.
        let is_served = inside.depth > 1 && inside.has_vector_loop && !inside.wants_help;
        (is_free && !is_served && stmt.hints()?.vectorize == Vectorize::Auto).then_some(())?;
        let short = ShortLoops::of(self.kernel, facts, stmt)?;
        let copy = short.copy_of(self.kernel, facts, stmt);
        let source = copy.as_for()?;
        let mut legal =
            legality::legal(self.kernel, written, overlap, facts, &copy, &FxHashSet::default())
                .ok()?;
        let assumptions = std::mem::take(&mut legal.assumptions);
        let chooser = self.chooser(&copy, facts);
        let mut plans = Plans::default();
        plans.vector.insert(source.label, chooser.choose(legal).ok()?.0);
        let [as_it_is, in_lanes] = [(&self.plans, stmt), (&plans, &copy)].map(|(plans, stmt)| {
            let (costs, short) =
                (Costs::of(self.kernel, options, plans, stmt), short_loops::labels(stmt));
            move |length: u32| costs.price(&short, length).cycles
        });
        let wins = |limit: &u32| {
            in_lanes(*limit) < as_it_is(*limit)
                && in_lanes(limit / 2) < VERSION_MARGIN * as_it_is(limit / 2)
        };
        let limit = short_loops::LIMITS.into_iter().find(wins)?;
        let note = format!(
            "these lanes are those of a second version, for inner loops of up to {limit} iterations"
        );
        plans.vector.get_mut(&source.label)?.body.notes.push(note);
        self.plans.extend(plans);
        self.assumptions.insert(source.label, assumptions);
        self.versions.insert(stmt.label()?, (short.exceed(limit), copy));
        Some(())
    }

    /// Plans a `for` loop for lanes, given some places that are known to exist in every iteration.
    /// Returns whether a loop around it might still do better.
    fn try_loop(
        &mut self,
        stmt: &Stmt,
        facts: &Facts,
        inside: Inside,
        speculable: FxHashSet<Place>,
    ) -> Result<bool, Refusal> {
        let (options, source) = (self.context.options, stmt.as_for().expect("it is a `for` loop"));
        let is_directed = asks_for_lanes(source.hints.vectorize);
        let ignores_cost = is_directed || options.passes.is_some();
        let is_served = inside.has_vector_loop && (!inside.wants_help || options.passes.is_some());
        if inside.is_directed || (is_served && !is_directed) {
            return Err(Refusal::new(SERVED_INSIDE));
        }
        if inside.depth >= DEEPEST_NEST && !is_directed {
            return Err(Refusal::new("the loops inside it are nested too deeply"));
        }
        let mut legal = legality::legal(
            self.kernel,
            self.context.written,
            self.context.overlap,
            facts,
            stmt,
            &speculable,
        )?;
        // If its tests fail, all the loops inside it run as scalar code, and here arrays do overlap.
        let has_tests = !legal.body.entry_tests.is_empty() || !legal.body.distances.is_empty();
        if self.context.overlap == Overlap::Tested
            && has_tests
            && inside.has_vector_loop
            && !is_directed
        {
            return Err(Refusal::new(SERVED_INSIDE));
        }
        let assumptions = std::mem::take(&mut legal.assumptions);
        let wants_help = self.has_costly_lanes(source, &legal);
        let values = legal.facts.range(&self.kernel.read(source.var));
        let most_trips = values.greatest.saturating_sub(values.least).saturating_add(1);
        if !facts.loops().is_empty() && !ignores_cost && gathers_in_vain(source, &legal.body) {
            return Err(Refusal::new(
                "it may leave at once, and then its lanes would have gathered for nothing",
            )
            .with_help("`@vectorize` overrides this estimate"));
        }
        let (mut plan, cycles) = self.chooser(stmt, facts).choose(legal)?;
        // Wide loads would wait for what the loop around has just stored.
        walk_places(&source.body, &mut |place, _| {
            plan.starts_scalar |= self.written_around.contains(&place.array)
        });
        if !ignores_cost && most_trips < i128::from(plan.fewest) {
            return Err(Refusal::new(format!(
                "it has at most {most_trips} iterations, too few to repay the lanes"
            )));
        }
        if !ignores_cost && (wants_help || inside.depth > 0 || !is_plain(&plan)) {
            self.unroll_if_scalar(stmt, facts);
            // Scalar code passes through memory what the lanes keep in a delay line.
            let delays = plan.body.carried.iter().map(|carried| match carried {
                Carried::Delay(delay) => FORWARDING / delay.distance as f32,
                _ => 0.0,
            });
            let Price { cycles: as_it_is, is_packed, .. } =
                price(self.kernel, options, &self.plans, stmt);
            let as_it_is = as_it_is + delays.fold(0.0, f32::max);
            let margin = match plan.body.serial.is_empty() {
                // Both are vector code then.
                true if is_packed => 1.0,
                true => MARGIN,
                false => SERIAL_MARGIN,
            };
            if cycles > as_it_is * margin {
                if inside.has_vector_loop {
                    return Err(Refusal::new(SERVED_INSIDE));
                }
                let reason = format!("{} lanes would not clearly win over scalar code", plan.lanes);
                return Err(Refusal::new(reason).with_help("`@vectorize` overrides this estimate"));
            }
        }
        walk_stmts(std::slice::from_ref(stmt), &mut |inner| {
            if let Some(label) = inner.label() {
                self.plans.vector.remove(&label);
                self.plans.unrolled.remove(&label);
                self.plans.coalesced.remove(&label);
                self.assumptions.remove(&label);
                let version = self.versions.remove(&label).and_then(|(_, copy)| copy.label());
                version.map(|label| self.plans.vector.remove(&label));
            }
        });
        self.plans.vector.insert(source.label, plan);
        self.assumptions.insert(source.label, assumptions);
        Ok(wants_help)
    }

    fn chooser<'s>(&'s self, stmt: &'s Stmt, facts: &Facts) -> Chooser<'s> {
        let (options, source) = (self.context.options, stmt.as_for().expect("it is a `for` loop"));
        let (is_nested, is_ragged) = (!facts.loops().is_empty(), self.is_ragged(source, facts));
        Chooser { kernel: self.kernel, options, stmt, source, is_nested, is_ragged }
    }

    /// Whether it is an inner loop whose length the data decide. Those are usually short.
    fn is_ragged(&self, source: &For, facts: &Facts) -> bool {
        let is_geometric = |bound| magnitude::is_geometric(self.kernel, facts, bound);
        let leaves = any_stmt(&source.body, &|it| matches!(it.kind, StmtKind::Break(_)));
        let starts_anywhere = (leaves || source.counts_down()) && !is_geometric(&source.start);
        !facts.loops().is_empty() && (!is_geometric(&source.end) || starts_anywhere)
    }

    /// Whether some access is neither consecutive nor invariant, or the loop is known to be short.
    fn has_costly_lanes(&self, source: &For, legal: &legality::Legal) -> bool {
        let mut is_costly = false;
        walk_places(&legal.body.stmts, &mut |place, _| {
            let varies = |index| legal.body.varies(index);
            is_costly |= place.indices().any(varies)
                && !legal.body.is_consecutive(self.kernel, source, place);
        });
        let range = legal.facts.range(&self.kernel.read(source.var));
        is_costly || range.greatest.saturating_sub(range.least) < 32
    }

    /// Plans several copies per step of a small loop that has no plan for lanes.
    fn unroll_if_scalar(&mut self, stmt: &Stmt, facts: &Facts) {
        let options = self.context.options;
        let Some(source) = stmt.as_for() else { return };
        let is_free =
            source.hints.unroll.is_none() && options.passes.is_none() && options.enables("unroll");
        let copies = copies::copies(&self.plans, source);
        // A second loop would mispredict too.
        let is_ragged = self.is_ragged(source, facts);
        if is_free && !is_ragged && copies > 1 && !self.plans.vector.contains_key(&source.label) {
            self.plans.unrolled.insert(source.label, copies);
        }
    }
}

/// Whether a loop that can leave early has indirect accesses, and no scalar iterations to shield them.
fn gathers_in_vain(source: &For, body: &LaneBody) -> bool {
    let mut is_indirect = false;
    walk_places(&body.stmts, &mut |place, _| {
        is_indirect |= place.indices().any(|index| index.reads_memory() && body.varies(index))
    });
    is_indirect && body.exit.is_some() && !body.resumes && !reads_a_token(source)
}

fn asks_for_lanes(directive: Vectorize) -> bool {
    matches!(directive, Vectorize::Always { .. } | Vectorize::Preferred { .. })
}

impl Inside {
    fn and(self, other: Inside) -> Inside {
        Inside {
            depth: self.depth.max(other.depth),
            wants_help: self.wants_help || other.wants_help,
            has_vector_loop: self.has_vector_loop || other.has_vector_loop,
            is_directed: self.is_directed || other.is_directed,
            is_versioned: self.is_versioned || other.is_versioned,
        }
    }
}

/// Whether the lanes do just what scalar code would, one instruction for one, so that they must win.
fn is_plain(plan: &VectorPlan) -> bool {
    let body = &plan.body;
    let mut is_arithmetic = true;
    walk_exprs(&body.stmts, &mut |expr| {
        let is_slow = match expr.kind {
            ExprKind::Binary(op, ..) => op.divides_integers(expr.ty) || op == BinOp::MulHi,
            ExprKind::Cast(ref from) => from.ty.is_float() != expr.ty.is_float(),
            ExprKind::Unary(..) | ExprKind::Fma(_) => true,
            _ => false,
        };
        is_arithmetic &= !is_slow;
    });
    let is_branch = |stmt: &Stmt| matches!(stmt.kind, StmtKind::If { .. });
    is_arithmetic
        && plan.lanes >= 4
        && body.recent_stores.is_empty()
        && body.carried.iter().all(|carried| matches!(carried, Carried::Reduction { .. }))
        && !any_stmt(&body.stmts, &is_branch)
}
