//! The test ahead of a nest: whether its arguments can be evaluated, and whether it is long enough to
//! repay a call. The C compiler folds it wherever it knows the sizes.

use stripmine_frontend::c::nests::{Argument, Interface, Output};
use stripmine_ir::loops::walk::{any_stmt, has_loops, is_jump};
use stripmine_ir::loops::{Expr, Kernel, Param, Stmt, VarId, walk};
use stripmine_ir::{CmpOp, Span};
use stripmine_passes::LoopReport;
use stripmine_passes::analysis::range::Counted;
use stripmine_passes::analysis::{Facts, access};
use stripmine_passes::embedded::{Canonical, Gain};

use super::formula::formula;

/// The operations of scalar code that take many times as long as a call and its guard.
const LEAST_WORK: u64 = 768;
/// The same where the compiler's own code has vectors.
const LEAST_VECTOR_WORK: u64 = 6144;
/// The iterations that a loop needs if it is vectorized, and if it is inside one that is, or is tiled.
const LEAST_VECTOR_TRIPS: u64 = 16;
const LEAST_INNER_TRIPS: u64 = 3;

const TOO_SHORT: &str = "it is too short to repay a call";

/// A loop that runs whenever those around it do.
struct Loop {
    origin: Span,
    parent: Option<usize>,
    /// The condition that it runs, if that is the same each time.
    runs: Option<Expr>,
    /// The distance from its start to its end when that is greatest.
    span: Expr,
    step: u64,
    /// The most iterations that the types and the sizes of the arrays allow.
    most: u64,
    /// The operations of one iteration, without the loops inside it.
    weight: u64,
}

pub struct Loops {
    all: Vec<Loop>,
    /// The origins of the others.
    uncertain: Vec<Span>,
}

impl Loops {
    pub fn new(form: &Canonical) -> Loops {
        let mut loops = Loops { all: Vec::new(), uncertain: Vec::new() };
        loops.add_block(&form.counted, &mut form.facts.clone(), &form.counted.body, None);
        loops
    }

    fn add_block(
        &mut self,
        kernel: &Kernel,
        facts: &mut Facts,
        block: &[Stmt],
        parent: Option<usize>,
    ) {
        let mut is_reached = true;
        for stmt in block {
            match stmt
                .as_for()
                .filter(|_| is_reached)
                .and_then(|it| Some((it, measure(kernel, facts, stmt, parent)?)))
            {
                Some((source, own)) => {
                    self.all.push(own);
                    let mark = facts.enter_loop(source);
                    self.add_block(kernel, facts, &source.body, Some(self.all.len() - 1));
                    facts.rewind(mark);
                }
                None if is_reached && stmt.label().is_some() && !stmt.is_loop() => {
                    stmt.blocks().for_each(|inner| self.add_block(kernel, facts, inner, parent));
                }
                None => walk::walk_stmts(std::slice::from_ref(stmt), &mut |inner| {
                    self.uncertain.extend(inner.is_loop().then_some(inner.span))
                }),
            }
            is_reached &= stmt.is_loop() || !any_stmt(std::slice::from_ref(stmt), &is_jump);
            facts.pass(kernel, stmt);
        }
    }

    /// The loops around the statements that run most often, the outermost first.
    fn hottest(&self) -> Vec<&Loop> {
        const USUAL_TRIPS: u64 = 256;
        let chain = |at: usize| {
            let mut chain: Vec<&Loop> =
                std::iter::successors(Some(&self.all[at]), |it| Some(&self.all[it.parent?]))
                    .collect();
            chain.reverse();
            chain
        };
        (0..self.all.len())
            .map(chain)
            .max_by_key(|chain| work(chain, USUAL_TRIPS))
            .unwrap_or_default()
    }

    /// Fails if no call could be worth making.
    pub fn check_size(&self) -> Result<(), String> {
        match self.hottest() {
            chain if chain.is_empty() => {
                Err("the number of its iterations is not known when it starts".to_owned())
            }
            chain if work(&chain, u64::MAX) < LEAST_WORK => Err(TOO_SHORT.to_owned()),
            _ => Ok(()),
        }
    }

    /// Conditions in C, each of which may be evaluated if those before it hold. Without a `gain`, any
    /// size will do.
    pub fn tests(
        &self,
        interface: &Interface,
        gain: Option<Gain>,
        reports: &[LoopReport],
    ) -> Result<Vec<String>, String> {
        let mut tests =
            Tests { loops: self, interface, list: Vec::new(), done: Vec::new(), open: Vec::new() };
        gain.iter().try_for_each(|&gain| tests.require_work(gain, reports))?;
        let outputs = interface.outputs.iter().flat_map(|output| match output {
            Output::Pointer { loops, .. } => &loops[..],
            _ => &[],
        });
        let others = interface.copies.iter().flat_map(|it| &it.loops).chain(outputs);
        others.into_iter().try_for_each(|&origin| tests.require_loop(origin))?;
        interface.arguments.iter().try_for_each(|argument| tests.require(argument))?;
        Ok(tests.list)
    }
}

/// The operations of the innermost of `chain`, if each loop without a constant count has `trips`.
fn work(chain: &[&Loop], trips: u64) -> u64 {
    let own = |it: &Loop| {
        if it.span.as_const().is_some() { it.most } else { trips.min(it.most) }
    };
    chain
        .iter()
        .fold(chain.last().map_or(0, |it| it.weight), |work, it| work.saturating_mul(own(it)))
}

fn measure(kernel: &Kernel, facts: &Facts, stmt: &Stmt, parent: Option<usize>) -> Option<Loop> {
    let source = stmt.as_for().filter(|it| !it.hints.is_fallback)?;
    let direction = if source.counts_down() { -1 } else { 1 };
    let step = source.step.as_int().map_or(1, i64::unsigned_abs);
    let is_given =
        |expr: &Expr| walk::reads_only(expr, |var| kernel.params.contains(&Param::Scalar(var)));
    let span = (facts.affine(&source.end) - &facts.affine(&source.start)) * direction
        + i64::from(source.inclusive);
    let span = Some(facts.greatest(&span, 0)?.to_expr()).filter(is_given)?;
    let most = u64::try_from(facts.range(&span).greatest).unwrap_or(0).div_ceil(step);
    let runs = match Counted::of(facts, source) {
        Some(range) => facts.inline(&range.runs()),
        None => Expr::compare(
            if direction > 0 { CmpOp::Lt } else { CmpOp::Gt },
            source.start.clone(),
            source.end.clone(),
        ),
    };
    let own = source.body.chunks(1).filter(|it| !has_loops(it));
    let weight = own.map(access::block_weight).sum::<usize>() as u64 + 1;
    Some(Loop {
        origin: stmt.span,
        parent,
        runs: Some(runs).filter(is_given),
        span,
        step,
        most,
        weight,
    })
}

struct Tests<'a> {
    loops: &'a Loops,
    interface: &'a Interface,
    list: Vec<String>,
    /// The origins of the loops that the list shows to run, and of those that it is about to.
    done: Vec<Span>,
    open: Vec<Span>,
}

impl Tests<'_> {
    fn require_work(&mut self, gain: Gain, reports: &[LoopReport]) -> Result<(), String> {
        let chain = self.loops.hottest();
        let least_work =
            if matches!(gain, Gain::Width(_)) { LEAST_VECTOR_WORK } else { LEAST_WORK };
        if work(&chain, u64::MAX) < least_work {
            return Err(TOO_SHORT.to_owned());
        }
        let is_rescheduled = matches!(gain, Gain::Schedule | Gain::Wavefront);
        let (mut is_in_lanes, mut factors) = (false, Vec::new());
        // One step must be full to beat scalar code, and two to beat the compiler's shorter vectors.
        let least_steps = if matches!(gain, Gain::Lanes(_)) { 1 } else { 2 };
        for each in chain.iter().filter(|it| it.span.as_const().is_none()) {
            let report = reports.iter().find(|it| it.origin == each.origin);
            let vector = report.and_then(|it| it.vector.as_ref());
            let least = match vector {
                Some(it) if !is_in_lanes => {
                    LEAST_VECTOR_TRIPS.max(least_steps * u64::from(it.lanes))
                }
                _ if is_in_lanes || is_rescheduled => LEAST_INNER_TRIPS,
                _ => 1,
            };
            if each.most < least {
                return Err(TOO_SHORT.to_owned());
            }
            is_in_lanes |= vector.is_some();
            let span = self.formula(&each.span)?;
            self.list.push(format!("{span} > {}", (least - 1) * each.step));
            factors.push((span, least * each.step, each.step));
        }
        let steps: u64 = factors.iter().map(|it| it.2).product();
        let least_product = least_work.div_ceil(work(&chain, 1).max(1)).saturating_mul(steps);
        if factors.iter().fold(1u64, |product, it| product.saturating_mul(it.1)) < least_product {
            let product: Vec<String> =
                factors.iter().map(|it| format!("(unsigned long long){}", it.0)).collect();
            self.list.push(format!("{} >= {least_product}u", product.join(" * ")));
        }
        Ok(())
    }

    fn formula(&mut self, expr: &Expr) -> Result<String, String> {
        let arguments = &self.interface.arguments;
        let argument = |var: VarId| arguments.iter().find(|it| it.param == Param::Scalar(var));
        let mut read = Vec::new();
        expr.walk(&mut |part| read.extend(part.as_var().and_then(argument)));
        read.into_iter().try_for_each(|argument| self.require(argument))?;
        let text = formula(expr, &|var| argument(var).map(|it| it.text.clone()));
        text.ok_or_else(|| "the number of its iterations is hard to tell".to_owned())
    }

    fn require(&mut self, argument: &Argument) -> Result<(), String> {
        argument.loops.iter().try_for_each(|&origin| self.require_loop(origin))?;
        self.list.extend(argument.condition.clone().filter(|it| !self.list.contains(it)));
        Ok(())
    }

    fn require_loop(&mut self, origin: Span) -> Result<(), String> {
        if self.done.contains(&origin) {
            return Ok(());
        }
        let unknown = || "it follows a pointer only in a loop that may not run".to_owned();
        let copies: Vec<&Loop> = self.loops.all.iter().filter(|it| it.origin == origin).collect();
        if copies.is_empty()
            || self.loops.uncertain.contains(&origin)
            || self.open.contains(&origin)
        {
            return Err(unknown());
        }
        self.open.push(origin);
        for copy in copies {
            let runs = self.formula(copy.runs.as_ref().ok_or_else(unknown)?)?;
            self.list.push(runs);
        }
        self.done.extend(self.open.pop());
        Ok(())
    }
}
