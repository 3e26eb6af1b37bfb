//! The pipeline from a kernel as written to a plan for its code.

use rustc_hash::FxHashMap;
use stripmine_analysis::{Assumptions, Options, Remark, Written};
use stripmine_ir::loops::build::conjunction;
use stripmine_ir::loops::{Kernel, Stmt, StmtKind, walk_stmts};
use stripmine_ir::target::Target;
use stripmine_ir::{Diagnostic, Severity, Span};
use stripmine_loops::{Context, TiledSpace};
use stripmine_vectorize::plan::Plans;
use stripmine_vectorize::{Planning, plan_kernel};

use crate::pipeline::Snapshot;
use crate::{pipeline, tiny};

/// A kernel in two versions, and what chooses between them.
#[derive(Clone, Debug)]
pub struct Optimized {
    /// Right wherever the assumptions hold. It declares all that `checked` does, and may add to that.
    pub fast: Kernel,
    /// The kernel as written.
    pub checked: Kernel,
    pub assumptions: Assumptions,
    pub warnings: Vec<Diagnostic>,
    pub snapshots: Vec<Snapshot>,
    /// Pictures of the rescheduled nests. Like the snapshots, they are kept only on request.
    pub spaces: Vec<TiledSpace>,
    pub target: Target,
    /// If there are any and they all hold, a call is so small that it runs the kernel as written.
    pub(crate) tiny: Assumptions,
    /// The name of the variable of each loop that has one once it is counted.
    pub(crate) counters: FxHashMap<Span, String>,
    pub(crate) remarks: Vec<Remark>,
    pub(crate) unshared: Vec<(Span, String)>,
    pub(crate) plans: Plans,
}

/// Restructures the loops, and plans how each is to run. Fails if a directive cannot be obeyed.
pub fn optimize(kernel: &Kernel, options: &Options) -> Result<Optimized, Vec<Diagnostic>> {
    let mut context = Context { written: Written::new(kernel), ..Context::new(options) };
    let mut fast = kernel.clone();
    let snapshots = pipeline::run(&mut fast, &mut context);
    let Context { written, assumptions, remarks, diagnostics, .. } = &mut context;
    let plans = plan_kernel(
        &mut fast,
        &mut Planning { options, written, assumptions, remarks, diagnostics },
    );
    let Context { assumptions, remarks, diagnostics, spaces, unshared, tidied, .. } = context;
    if diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error) {
        return Err(diagnostics);
    }
    let (checked, target) = (kernel.clone(), options.target.clone());
    let tiny = tiny::conditions(tidied.as_ref().unwrap_or(kernel), &fast, &assumptions, options);
    Ok(Optimized {
        fast,
        checked,
        assumptions,
        warnings: diagnostics,
        snapshots,
        spaces,
        target,
        tiny,
        counters: counters(kernel, tidied.as_ref()),
        remarks,
        unshared,
        plans,
    })
}

fn counters(written: &Kernel, tidied: Option<&Kernel>) -> FxHashMap<Span, String> {
    let mut names = FxHashMap::default();
    for kernel in [written].into_iter().chain(tidied) {
        walk_stmts(&kernel.body, &mut |stmt| {
            // The number of a trip is no variable of the source, and has the span of its loop.
            if let Some(var) =
                stmt.as_for().map(|it| &kernel.vars[it.var]).filter(|it| it.span != stmt.span)
            {
                names.entry(stmt.span).or_insert_with(|| var.name.clone());
            }
        });
    }
    names
}

impl Optimized {
    /// Both versions under their guard, as one kernel that is as right as the source.
    pub fn to_kernel(&self) -> Kernel {
        self.guarded(&self.fast, &self.assumptions)
    }

    /// The kernel as one pass left it, under the guard that it needed by then.
    pub fn snapshot_to_kernel(&self, snapshot: &Snapshot) -> Kernel {
        self.guarded(&snapshot.kernel, &snapshot.assumptions)
    }

    fn guarded(&self, fast: &Kernel, assumptions: &Assumptions) -> Kernel {
        let mut kernel = fast.clone();
        let tests = assumptions.iter().map(|assumption| assumption.condition(fast));
        if let Some(condition) = conjunction(tests.collect()) {
            let otherwise = kernel.duplicate(&self.checked.body);
            let then = std::mem::take(&mut kernel.body);
            kernel.body = vec![Stmt::new(StmtKind::If { condition, then, otherwise }, kernel.span)];
        }
        kernel
    }
}
