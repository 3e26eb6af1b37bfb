//! How often each loop of a kernel runs in one call, without running it.
//!
//! The bounds and the conditions around loops are evaluated in a few iterations of each loop, which
//! stand for the rest. That follows triangles, tiles, epilogues and the versions for small sizes.

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::loops::interpret::evaluate;
use stripmine_ir::loops::{Block, Expr, For, Kernel, Label, Stmt, StmtKind, VarId, walk};
use stripmine_ir::{Span, Value};
use stripmine_vectorize::plan::{Plans, VectorPlan};

use super::Bypass;
use super::workload::{LARGE, Workload};

/// The iterations of a loop that depend on data.
const USUAL_TRIPS: f64 = 64.0;
/// The weight of a path that the call does not take. It still has a best version and a price.
const UNTAKEN: f64 = 1e-12;
/// The iterations that are looked at in one loop, and in all the loops of one nest together.
const SAMPLES: i128 = 4;
const MOST_SAMPLES: i128 = 1024;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Count<'a> {
    pub entries: f64,
    pub iterations: f64,
    /// A condition around it that is false in this call.
    pub needs: Option<&'a Expr>,
    /// The iterations that a test of its plan leaves to the scalar loop, and one such test.
    bypassed: (f64, Option<Bypass<&'a Expr>>),
}

impl<'a> Count<'a> {
    /// What keeps most of its iterations out of the vector loop, if anything does.
    pub fn bypass(&self) -> Option<Bypass<&'a Expr>> {
        self.bypassed.1.filter(|_| self.runs() && 2.0 * self.bypassed.0 > self.iterations)
    }

    pub fn runs(&self) -> bool {
        self.iterations > UNTAKEN.sqrt()
    }
}

pub(super) type Profile<'a> = FxHashMap<Label, Count<'a>>;

pub(super) fn profile<'a>(
    kernel: &'a Kernel,
    plans: &'a Plans,
    workload: &Workload,
) -> Profile<'a> {
    let (known, (guessed, counts)) =
        (workload.values.iter().copied().collect(), Default::default());
    let mut profiler = Profiler { kernel, plans, workload, known, guessed, counts };
    profiler.block(&kernel.body, Path { weight: 1.0, samples: 1, depth: 0, needs: None });
    profiler.counts
}

struct Profiler<'a, 'w> {
    kernel: &'a Kernel,
    plans: &'a Plans,
    workload: &'w Workload,
    known: FxHashMap<VarId, Value>,
    /// The known variables whose values really depend on data.
    guessed: FxHashSet<VarId>,
    counts: Profile<'a>,
}

#[derive(Clone, Copy)]
struct Path<'a> {
    /// The executions that this one stands for.
    weight: f64,
    /// How often the profiler comes this way.
    samples: i128,
    depth: usize,
    needs: Option<&'a Expr>,
}

impl<'a> Path<'a> {
    fn times(self, factor: f64) -> Path<'a> {
        Path { weight: self.weight * factor, ..self }
    }
}

impl<'a> Profiler<'a, '_> {
    fn block(&mut self, block: &'a [Stmt], path: Path<'a>) {
        for stmt in block {
            let stmt =
                stmt.label().and_then(|label| self.plans.coalesced.get(&label)).unwrap_or(stmt);
            match &stmt.kind {
                StmtKind::Let(var, value) | StmtKind::Assign(var, value)
                    if !value.ty.is_float() =>
                {
                    // A size that is loaded once, as from a struct, is as large as the others.
                    let is_size = path.depth == 0 && value.ty.bytes() >= 4 && value.reads_memory();
                    let guess = is_size.then(|| Value::integer(value.ty, LARGE.into()));
                    if is_size || !walk::reads_only(value, |own| !self.guessed.contains(&own)) {
                        self.guessed.insert(*var);
                    }
                    self.set(*var, self.value(value).or(guess));
                }
                StmtKind::If { condition, then, otherwise } => {
                    self.branch(condition, [then, otherwise], path)
                }
                StmtKind::For(for_loop) => self.for_loop(for_loop, path),
                // Its first iteration stands for all.
                StmtKind::While(it) => self.repeat(it.label, &it.body, USUAL_TRIPS, path),
                StmtKind::Block(_, body) => self.block(body, path),
                _ => {}
            }
        }
    }

    fn branch(&mut self, condition: &'a Expr, arms: [&'a Block; 2], path: Path<'a>) {
        let holds = if is_fallback(arms[1]) {
            Some(self.workload.on_entry(self.kernel, condition).is_none_or(Value::is_true))
        } else {
            self.value(condition).map(Value::is_true)
        };
        let share = if arms.iter().all(|arm| walk::has_loops(arm)) { 0.5 } else { 1.0 };
        let paths = match holds {
            Some(true) => [path, path.times(UNTAKEN)],
            Some(false) => [Path { needs: Some(condition), ..path.times(UNTAKEN) }, path],
            None => [path.times(share); 2],
        };
        // The arm that is taken comes last, and leaves its values.
        let order = if holds == Some(true) { [1, 0] } else { [0, 1] };
        for at in order.into_iter().filter(|&at| holds.is_some() || walk::has_loops(arms[at])) {
            self.block(arms[at], paths[at]);
        }
        if holds.is_none() {
            arms.iter().for_each(|arm| self.forget_assigned(arm));
        }
    }

    fn for_loop(&mut self, for_loop: &'a For, path: Path<'a>) {
        let For { label, var, ref body, .. } = *for_loop;
        let [start, end, step] = [&for_loop.start, &for_loop.end, &for_loop.step]
            .map(|it| self.value(it).map(Value::as_i128));
        let step = step.filter(|&step| step != 0).unwrap_or(1);
        self.forget_assigned(body);
        self.set(var, None);
        let Some((start, end)) = start.zip(end) else {
            return self.repeat(label, body, (USUAL_TRIPS / step.abs() as f64).max(1.0), path);
        };
        let length = (end - start) * step.signum() + i128::from(for_loop.inclusive);
        if length <= 0 {
            return self.repeat(label, body, USUAL_TRIPS, path.times(UNTAKEN));
        }
        let trips = (length - 1) / step.abs() + 1;
        self.count(label, trips as f64, path);
        if let Some(plan) =
            self.plans.vector.get(&label).filter(|_| self.workload.arguments.is_some())
        {
            self.set(var, Some(Value::from(start as i64)));
            if let Some(bypass) = self.bypass(plan) {
                let bypassed = &mut self.counts.entry(label).or_default().bypassed;
                *bypassed = (bypassed.0 + path.weight * trips as f64, Some(bypass));
            }
        }
        if !walk::has_loops(body) {
            return;
        }
        let is_affordable = path.samples * SAMPLES <= MOST_SAMPLES && path.weight > UNTAKEN.sqrt();
        let samples = if is_affordable { SAMPLES.min(trips) } else { 1 };
        for (iteration, share) in representatives(trips, samples) {
            self.set(var, Some(Value::from((start + iteration * step) as i64)));
            let samples = path.samples * samples;
            self.block(body, Path { samples, depth: path.depth + 1, ..path.times(share) });
            self.forget_assigned(body);
        }
    }

    /// The test at the start of a vector loop that this call fails.
    fn bypass(&self, plan: &'a VectorPlan) -> Option<Bypass<&'a Expr>> {
        let failed =
            |test: &'a Expr| (!self.certain(test)?.is_true()).then_some(Bypass::Test(test));
        let too_short = |distance: &'a Expr| {
            let value = self.certain(distance)?.as_i64();
            (1..=plan.too_close()).contains(&value).then_some(Bypass::Distance(distance, value))
        };
        let tests = plan.body.entry_tests.iter().filter_map(failed);
        tests.chain(plan.body.distances.iter().filter_map(too_short)).next()
    }

    /// The value of `expr`, unless it depends on data.
    fn certain(&self, expr: &Expr) -> Option<Value> {
        let mut expr = expr.clone();
        expr.walk_mut(&mut |part| {
            let var = part.as_var().filter(|var| !self.guessed.contains(var));
            if let Some(&value) = var.and_then(|var| self.known.get(&var)) {
                *part = Expr::constant(value);
            }
        });
        self.workload.on_entry(self.kernel, &expr)
    }

    fn repeat(&mut self, label: Label, body: &'a [Stmt], trips: f64, path: Path<'a>) {
        self.count(label, trips, path);
        if walk::has_loops(body) {
            self.block(body, Path { depth: path.depth + 1, ..path.times(trips) });
        }
        self.forget_assigned(body);
    }

    fn count(&mut self, label: Label, trips: f64, path: Path<'a>) {
        let count = self.counts.entry(label).or_default();
        count.entries += path.weight;
        count.iterations += path.weight * trips;
        count.needs = count.needs.or(path.needs);
    }

    fn value(&self, expr: &Expr) -> Option<Value> {
        let mut known = Vec::new();
        expr.walk(&mut |part| {
            known.extend(part.as_var().and_then(|var| Some((var, *self.known.get(&var)?))))
        });
        evaluate(self.kernel, expr, &known)?.ok()
    }

    fn set(&mut self, var: VarId, value: Option<Value>) {
        match value {
            Some(value) => self.known.insert(var, value),
            None => self.known.remove(&var),
        };
    }

    fn forget_assigned(&mut self, block: &[Stmt]) {
        walk::assigned_vars(block).into_iter().for_each(|var| self.set(var, None));
    }
}

/// Some of `trips` iterations, each with the number that it stands for. The last stands for itself,
/// as it may be a tile that is cut short.
fn representatives(trips: i128, samples: i128) -> Vec<(i128, f64)> {
    if samples == 1 {
        return vec![(trips / 2, trips as f64)];
    }
    let (rest, strata) = (trips - 1, samples - 1);
    let middles =
        (0..strata).map(|at| (rest * (2 * at + 1) / (2 * strata), rest as f64 / strata as f64));
    middles.chain([(rest, 1.0)]).collect()
}

/// Whether `block` is the version for calls that fail a guard. Its loops have no origin, or are marked.
fn is_fallback(block: &[Stmt]) -> bool {
    let has_origin = |stmt: &Stmt| stmt.is_loop() && stmt.span != Span::default();
    block.iter().any(|stmt| stmt.hints().is_some_and(|hints| hints.is_fallback))
        || (walk::has_loops(block) && !walk::any_stmt(block, &has_origin))
}
