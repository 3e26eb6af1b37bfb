//! Divides a kernel among threads.
//!
//! Each statement at the top of the kernel is a *phase*, and the phases run in turn. A phase that is
//! a loop with no dependence between its iterations may be cut into ranges that run at once. Every
//! element then sees the same operations as on one thread.
//!
//! The result is two more kernels, which are compiled like any other, so that each thread has its
//! own tiles and its own scratch memory.

use stripmine_ir::loops::{Block, Expr, Kernel, MAX_EXTENT, Stmt, StmtKind, VarId};
use stripmine_ir::{BinOp, CmpOp, Scalar};

use super::band::{self, Band};
use super::order::Order;
use crate::analysis::{DependenceGraph, Effects, Facts, Query};
use crate::transform::edit;
use crate::transform::rewriter::{Rewriter, rewrite};
use crate::{Context, Options};

/// Fewer scalar operations than this take less time than it does to wake a thread.
const MIN_WORK: f64 = 1_500_000.0;

/// The iterations of an inner loop whose count is not known in advance.
const USUAL_TRIPS: f64 = 16.0;

const MAX_PHASES: usize = 16;

/// How to run a kernel on several threads.
#[derive(Clone, Debug)]
pub struct Division {
    /// Takes the arguments of the kernel, and writes nothing. It gives for each phase the number of
    /// iterations to share out, or 0 if it is too small or its arrays overlap.
    pub survey: Kernel,
    /// Takes those arguments and two more sizes for each phase, `from` and `to`. It runs the
    /// iterations of that phase whose numbers lie in `from..to`, and all of it for `0..MAX_EXTENT`.
    pub part: Kernel,
    /// For each phase, whether some of its iterations may take much longer than others.
    pub is_uneven: Vec<bool>,
    /// Those of the kernel.
    pub options: Options,
}

/// Gives `None` if no loop at the top of `kernel` is parallel, or a value passes between phases.
pub fn divide(kernel: &Kernel, context: &mut Context) -> Option<Division> {
    (context.options.threads > 1 && context.options.enables("parallelize")).then_some(())?;
    let effects = Effects::of(kernel, &kernel.body);
    let is_constant = |stmt: &Stmt| match &stmt.kind {
        StmtKind::Let(var, value) => {
            let reads_old =
                edit::arrays_read(value).iter().all(|it| !effects.arrays_written.contains(it));
            !kernel.vars[*var].mutable && reads_old
        }
        _ => false,
    };
    let is_phase = |stmt: &Stmt| !matches!(stmt.kind, StmtKind::Let(..) | StmtKind::Alloc { .. });
    let phases = kernel.body.iter().filter(|stmt| is_phase(stmt)).count();
    let suits = kernel.body.iter().all(|stmt| is_phase(stmt) || is_constant(stmt));
    (suits && !effects.returns && phases <= MAX_PHASES).then_some(())?;

    let (mut survey, mut own) = (kernel.clone(), Context::new(context.options));
    let (mut counts, mut is_uneven, mut lets) = (Vec::new(), Vec::new(), Vec::new());
    rewrite(&mut survey, &mut own, |rewriter, body| {
        for stmt in body.iter() {
            if is_phase(stmt) {
                counts.push(shared_iterations(rewriter, stmt));
                is_uneven.push(has_uneven_iterations(stmt));
            } else {
                lets.push(stmt.clone());
            }
            rewriter.facts.pass(rewriter.kernel, stmt);
        }
    });
    counts.iter().flatten().next()?;
    context.remarks.append(&mut own.remarks);

    let mut part = kernel.clone();
    let mut is_parallel = counts.iter().map(Option::is_some);
    for mut stmt in std::mem::take(&mut part.body) {
        if is_phase(&stmt) {
            stmt = restricted(&mut part, stmt, is_parallel.next() == Some(true));
        }
        part.body.push(stmt);
    }

    let zeros = vec![Expr::int(0); phases];
    let give_up = vec![Stmt::new(StmtKind::Return(zeros), kernel.span)];
    let test = |condition| edit::if_then(edit::not(condition), give_up.clone(), kernel.span);
    let tests: Block = own.assumptions.iter().map(|it| test(it.condition(kernel))).collect();
    let counts = counts.into_iter().map(|count| count.unwrap_or(Expr::int(0))).collect();
    survey.body = [tests, lets, vec![Stmt::new(StmtKind::Return(counts), kernel.span)]].concat();
    survey.results = vec![Scalar::I64; phases];
    Some(Division { survey, part, is_uneven, options: context.options.clone() })
}

/// For a parallel loop, its iterations if they are worth sharing, and otherwise 0.
fn shared_iterations(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Expr> {
    let outermost = Band::of(rewriter.kernel, &rewriter.facts, stmt)?.axes.swap_remove(0);
    // Only subscripts and bounds may keep the threads apart. Where a condition decides whether an
    // element is stored, a pass may store its old value again.
    let (query, whole) =
        (Query { guards: true, hasty: true, ..Query::default() }, std::slice::from_ref(stmt));
    let graph = DependenceGraph::new(rewriter.kernel, &rewriter.facts, whole, &query).ok()?;
    let order = Some(Order::from_graph(&graph, |_| true)).filter(|order| order.is_parallel(0))?;
    (!Effects::of(rewriter.kernel, &stmt.as_for()?.body).exits()).then_some(())?;
    band::ensure_safe_bounds(rewriter, std::slice::from_ref(&outermost))?;
    order.rely_on(rewriter, stmt);
    let threads = rewriter.context.options.threads;
    let text = format!("{threads} threads share its iterations, unless the work is small");
    rewriter.remark(stmt.span, "parallelize", text);

    let least = if rewriter.is_eager() { 0.0 } else { MIN_WORK };
    let work = work(&mut rewriter.facts, whole);
    let is_large = Expr::compare(CmpOp::Ge, work, Expr::constant(least));
    let trips = Expr::binary(BinOp::Min, outermost.range.trips(), Expr::int(MAX_EXTENT));
    Some(Expr::select(is_large.and(outermost.range.has_at_least(2)), trips, Expr::int(0)))
}

/// An `f64` estimate of the operations in `block`, which can be computed before all its loops.
fn work(facts: &mut Facts, block: &[Stmt]) -> Expr {
    let own = |stmt: &Stmt| match stmt.is_loop() {
        true => 0,
        false => edit::block_weight(std::slice::from_ref(stmt)),
    };
    let straight = Expr::constant(block.iter().map(own).sum::<usize>() as f64);
    let heaviest = block
        .iter()
        .filter(|stmt| stmt.is_loop())
        .max_by_key(|stmt| edit::block_weight(std::slice::from_ref(stmt)));
    let Some(stmt) = heaviest else { return straight };
    let trips = stmt.as_for().filter(|it| it.step.as_int() == Some(1)).and_then(|for_loop| {
        let [first, limit] = facts.loop_bounds(for_loop);
        let most = facts.greatest(&(limit - &first + 1), 0)?.to_expr();
        (facts.is_stable(&most) && !most.can_fail()).then(|| most.cast(Scalar::F64))
    });
    let mark = facts.enter(stmt, 0);
    let inner = work(facts, stmt.blocks().next().expect("a loop has a body"));
    facts.rewind(mark);
    let looped = Expr::binary(BinOp::Mul, trips.unwrap_or(Expr::constant(USUAL_TRIPS)), inner);
    Expr::binary(BinOp::Add, straight, looped)
}

fn has_uneven_iterations(stmt: &Stmt) -> bool {
    let Some(outer) = stmt.as_for() else { return false };
    edit::any_stmt(&outer.body, &|inner| match &inner.kind {
        StmtKind::For(it) => [&it.start, &it.end].iter().any(|it| it.reads_var(outer.var)),
        StmtKind::While(_) | StmtKind::Break(_) => true,
        _ => false,
    })
}

/// The phase `stmt`, as far as two new sizes of `kernel` say.
fn restricted(kernel: &mut Kernel, mut stmt: Stmt, is_parallel: bool) -> Stmt {
    let span = stmt.span;
    let sizes: [VarId; 2] = ["from", "to"].map(|it| kernel.new_var(it, Scalar::I64, false, span));
    kernel.sizes.extend(sizes);
    let [from, to] = sizes.map(|size| kernel.read(size));
    match &mut stmt.kind {
        StmtKind::For(for_loop) if is_parallel => {
            let after = |trips| Expr::binary(BinOp::Add, for_loop.start.clone(), trips);
            let end = Expr::binary(BinOp::Min, for_loop.end.clone(), after(to));
            (for_loop.start, for_loop.end) = (after(from), end);
            stmt
        }
        _ => edit::if_then(Expr::compare(CmpOp::Lt, from, to), vec![stmt], span),
    }
}
