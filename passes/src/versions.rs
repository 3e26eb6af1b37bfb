//! Loop versioning, nest by nest.
//!
//! ```text
//! let n = sizes[k];
//! for i in 0..n { y[i] = x[i]; }      if n <= x_len && disjoint(x, y) { fast } else { plain }
//! ```
//!
//! The passes get each nest as the body of a kernel of its own, whose inputs are all the values that
//! are fixed by then. So its guard may test what was loaded, or what a `while` loop around it changes.
//! The *plain* version is the nest with the optimizations that take no assumption. Its loops test the
//! distances between their accesses one by one, and keep the checks that the guard would have made.
//! Distribution is the exception: it needs only the arrays of different pieces apart, so it gets a
//! guard of its own within the plain version.

use std::mem::{replace, take};

use stripmine_analysis::{Assumption, Assumptions, Effects, Facts, magnitude};
use stripmine_ir::Span;
use stripmine_ir::loops::{
    Block, Expr, Kernel, Param, Stmt, StmtKind, VarId, Vectorize, build, edit, walk, walk_stmts_mut,
};
use stripmine_loops::{Context, Speculation};
use stripmine_vectorize::plan::{Plans, Refusal};
use stripmine_vectorize::{Overlap, Planning, plan_kernel};

use crate::pipeline::Pipeline;

/// Which versions the nests get.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Versions {
    /// A nest tests only what the guard of the kernel cannot.
    WhereNeeded,
    /// Each nest has its own guard.
    Both,
    /// For a lone nest whose fast version has been ruled out already.
    Plain,
}

/// An outermost loop of the kernel.
#[derive(Clone, Debug)]
pub struct Nest {
    pub origin: Span,
    /// What it tests beyond the guard of the kernel, unless it has only the plain version.
    pub guard: Option<Assumptions>,
}

/// Optimizes and plans each nest of the canonical `kernel` on its own.
pub fn by_nests(
    kernel: &mut Kernel,
    context: &mut Context,
    pipeline: &Pipeline,
    versions: Versions,
) -> (Plans, Vec<Nest>) {
    let (mut facts, mut body) = (context.entry_facts(kernel), take(&mut kernel.body));
    let (plans, nests) = Default::default();
    let mut versioner = Versioner { kernel, context, pipeline, versions, plans, nests };
    versioner.block(&mut body, &mut facts);
    versioner.kernel.body = body;
    (versioner.plans, versioner.nests)
}

/// Plans the loops of the body, and adds what that takes to the assumptions.
pub fn plan(kernel: &mut Kernel, context: &mut Context, overlap: Overlap) -> Plans {
    let facts = context.entry_facts(kernel);
    let Context { options, written, assumptions, remarks, diagnostics, .. } = context;
    let mut planning = Planning { options, written, assumptions, remarks, diagnostics, overlap };
    plan_kernel(kernel, facts, &mut planning)
}

/// The nests of `block`, as they are while the kernel has one guard for all.
pub fn nests(block: &[Stmt]) -> Vec<Nest> {
    let within = |stmt: &Stmt| match is_nest(stmt) {
        true => vec![Nest { origin: stmt.span, guard: Some(Assumptions::default()) }],
        false => stmt.blocks().flat_map(|inner| nests(inner)).collect(),
    };
    block.iter().flat_map(within).collect()
}

/// Whether some nest has a check which a guard of its own could make instead, but not the kernel's.
pub fn has_late_inputs(kernel: &Kernel, facts: &mut Facts, block: &[Stmt]) -> bool {
    block.iter().any(|stmt| {
        let mut inner = stmt.blocks().enumerate();
        let found = match is_nest(stmt) {
            true => stmt.as_for().is_some() && has_late_check(kernel, facts, stmt),
            false => inner.any(|(index, block)| {
                let mark = facts.enter(stmt, index);
                let found = has_late_inputs(kernel, facts, block);
                facts.rewind(mark);
                found
            }),
        };
        facts.pass(kernel, stmt);
        found
    })
}

fn has_late_check(kernel: &Kernel, facts: &Facts, nest: &Stmt) -> bool {
    let effects = Effects::of_stmt(kernel, nest);
    let mut found = false;
    if effects.may_fail && !nest.hints().is_some_and(|hints| hints.is_fallback) {
        // A `let` of a variable that changes only outside the nest is as good as that variable.
        let mut copies = Vec::new();
        facts.clone().walk(kernel, std::slice::from_ref(nest), &mut |stmt, facts| {
            if let StmtKind::Let(var, value) = &stmt.kind
                && !kernel.vars[*var].mutable
                && value.as_var().is_some_and(|own| !effects.changes_var(own))
            {
                copies.push(*var);
            }
            let is_known =
                |var| facts.is_loop_var(var) || !effects.changes_var(var) || copies.contains(&var);
            let is_late = |var| !effects.changes_var(var) && !magnitude::is_input(kernel, var);
            let reads = |expr: &Expr, test: &dyn Fn(VarId) -> bool| {
                facts.inline(expr).any(&mut |part| part.as_var().is_some_and(test))
            };
            walk::own_places(stmt, &mut |place, _, _| {
                for subscript in place.subscripts.iter().filter(|it| !it.is_in_bounds()) {
                    let limits = facts.loops().iter().flat_map(|it| [&it.first, &it.limit]);
                    let mut parts: Vec<Expr> = limits.flatten().map(|it| it.to_expr()).collect();
                    parts.push(facts.inline(&subscript.index));
                    let has_late_limit = facts.loops().iter().any(|it| it.limit.is_none());
                    found |= parts.iter().all(|part| walk::reads_only(part, is_known))
                        && reads(&subscript.index, &|var| facts.is_loop_var(var))
                        && (has_late_limit || parts.iter().any(|part| reads(part, &is_late)));
                }
            });
        });
    }
    found
}

/// A `while` loop around `for` loops is no nest, since nothing could reorder it.
fn is_nest(stmt: &Stmt) -> bool {
    let has_for = |body: &Block| walk::any_stmt(body, &|inner| inner.as_for().is_some());
    stmt.as_for().is_some() || (stmt.is_loop() && !stmt.blocks().any(has_for))
}

struct Versioner<'a, 'o> {
    kernel: &'a mut Kernel,
    context: &'a mut Context<'o>,
    pipeline: &'a Pipeline,
    versions: Versions,
    plans: Plans,
    nests: Vec<Nest>,
}

impl<'o> Versioner<'_, 'o> {
    fn block(&mut self, block: &mut Block, facts: &mut Facts) {
        for mut stmt in take(block) {
            if is_nest(&stmt) {
                self.nest(stmt, block, facts);
                continue;
            }
            for index in 0..stmt.blocks().count() {
                let mark = facts.enter(&stmt, index);
                self.block(stmt.blocks_mut().nth(index).expect("it was counted"), facts);
                facts.rewind(mark);
            }
            self.plans.refusals.extend(stmt.is_loop().then(|| (stmt.span, Refusal::uncounted())));
            facts.pass(self.kernel, &stmt);
            block.push(stmt);
        }
    }

    /// Appends the versions of `nest` to `block`.
    fn nest(&mut self, nest: Stmt, block: &mut Block, facts: &mut Facts) {
        let (origin, mut nest) = (nest.span, vec![nest]);
        let inputs = self.fix_inputs(&mut nest, block, facts);
        if self.versions == Versions::Plain {
            self.nests.push(Nest { origin, guard: None });
            return block.extend(self.plain(nest, facts));
        }
        let plain = self.kernel.duplicate(&nest);
        let (fast, all) = self.fast(nest, facts, &inputs);
        let is_early = |assumption: &Assumption| match assumption {
            _ if self.versions == Versions::Both => false,
            Assumption::Holds(condition) => magnitude::reads_only_inputs(self.kernel, condition),
            _ => true,
        };
        let mut assumptions = Assumptions::default();
        assumptions.extend(&all, |it| !is_early(it) && !self.context.assumptions.contains(it));
        self.context.assumptions.extend(&all, is_early);
        assumptions.compare_ranges(self.kernel, &assumptions.added_to(facts.clone()), &plain);

        self.nests.push(Nest { origin, guard: Some(assumptions.clone()) });

        // The block keeps what the passes declare away from the rest of the kernel.
        let label = self.kernel.new_label();
        let then = build::labelled(Some(label), fast, origin);
        let Some(condition) = assumptions.guard(self.kernel) else { return block.extend(then) };
        let otherwise = self.plain(plain, facts);
        block.push(Stmt::new(StmtKind::If { condition, then, otherwise }, origin));
        if self.versions == Versions::Both {
            self.plans.guarded.insert(label, assumptions);
        }
    }

    /// The variables that are inputs of `nest` but not of the kernel. One that changes elsewhere is
    /// replaced by a copy, which is declared in `block`.
    fn fix_inputs(&mut self, nest: &mut Block, block: &mut Block, facts: &mut Facts) -> Vec<VarId> {
        let effects = Effects::of(self.kernel, nest);
        let mut inputs = Vec::new();
        for &var in effects.vars_read.iter().filter(|&&var| !effects.changes_var(var)) {
            let (declared, mut value) = (self.kernel.vars[var].clone(), self.kernel.read(var));
            if declared.mutable && declared.ty.is_integer() {
                let copy = build::declare(self.kernel, block, &declared.name, false, value);
                facts.pass(self.kernel, block.last().expect("it was just declared"));
                value = self.kernel.read(copy);
                edit::substitute(nest, var, &value);
            }
            facts.inline(&value).walk(&mut |part| inputs.extend(part.as_var()));
        }
        inputs.retain(|&var| {
            facts.is_stable(&self.kernel.read(var)) && !magnitude::is_input(self.kernel, var)
        });
        inputs.sort_unstable();
        inputs.dedup();
        inputs
    }

    fn fast(&mut self, nest: Block, facts: &Facts, inputs: &[VarId]) -> (Block, Assumptions) {
        let params = self.kernel.params.len();
        self.kernel.params.extend(inputs.iter().copied().map(Param::Scalar));
        let context = &mut *self.context;
        let outer = take(&mut context.assumptions);
        let speculation = replace(&mut context.speculation, Speculation::Overlap);
        (self.kernel.body, context.entry) = (nest, Some(outer.added_to(facts.clone())));
        self.pipeline.optimize_nest(self.kernel, context);
        self.plans.extend(plan(self.kernel, context, Overlap::Assumed));
        (context.speculation, context.entry) = (speculation, None);
        self.kernel.params.truncate(params);
        (take(&mut self.kernel.body), replace(&mut context.assumptions, outer))
    }

    /// It ignores the directives that ask for more, and nothing is reported of it.
    fn plain(&mut self, mut nest: Block, facts: &Facts) -> Block {
        walk_stmts_mut(&mut nest, &mut |stmt| {
            if let Some(hints) = stmt.hints_mut() {
                hints.tile.clear();
                if hints.vectorize != Vectorize::Never {
                    hints.vectorize = Vectorize::Auto;
                }
                stmt.span = Span::default();
            }
        });
        let Some((pieces, assumptions)) = self.distributed(&nest, facts) else {
            return self.without_assumptions(nest, facts);
        };
        let condition = assumptions.guard(self.kernel).expect("there are assumptions");
        let then = self.without_assumptions(pieces, &assumptions.added_to(facts.clone()));
        let otherwise = self.without_assumptions(nest, facts);
        vec![Stmt::new(StmtKind::If { condition, then, otherwise }, Span::default())]
    }

    /// A copy of `nest` with its loops distributed, if that takes assumptions but lets some arrays overlap.
    fn distributed(&mut self, nest: &Block, facts: &Facts) -> Option<(Block, Assumptions)> {
        let pairs =
            Effects::of(self.kernel, nest).overlapping_pairs(self.kernel, Assumption::MOST_PAIRS);
        let pairs = pairs.filter(|pairs| pairs.len() > 1)?;
        let (mut kernel, mut context) = (self.kernel.clone(), self.plain_context(facts));
        kernel.body = kernel.duplicate(nest);
        let is_useful = self.pipeline.distribute(&mut kernel, &mut context)
            && !context.assumptions.is_empty()
            && pairs.iter().any(|&(a, b)| !context.assumptions.separate(a, b));
        is_useful.then(|| {
            *self.kernel = kernel;
            (take(&mut self.kernel.body), context.assumptions)
        })
    }

    fn without_assumptions(&mut self, nest: Block, facts: &Facts) -> Block {
        let mut context = self.plain_context(facts);
        self.kernel.body = nest;
        self.pipeline.optimize_plain(self.kernel, &mut context);
        self.plans.extend(plan(self.kernel, &mut context, Overlap::Tested));
        debug_assert!(context.assumptions.is_empty());
        take(&mut self.kernel.body)
    }

    fn plain_context(&self, facts: &Facts) -> Context<'o> {
        let (entry, speculation) = (Some(facts.clone()), Speculation::None);
        Context { entry, speculation, ..Context::new(self.context.options) }
    }
}
