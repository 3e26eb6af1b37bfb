//! The pipeline from a kernel as written to a plan for its code.

use stripmine_ir::loops::{Expr, Kernel, Stmt, StmtKind};
use stripmine_ir::target::Target;
use stripmine_ir::{Diagnostic, Severity, Span};

use crate::nest::tiny;
use crate::transform::{self, Snapshot};
use crate::vectorize::{self, Plans};
use crate::written::Written;
use crate::{Assumptions, Context, Options, Remark, TiledSpace};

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
    pub(crate) remarks: Vec<Remark>,
    pub(crate) unshared: Vec<(Span, String)>,
    pub(crate) plans: Plans,
}

/// Restructures the loops, and plans how each is to run. Fails if a directive cannot be obeyed.
pub fn optimize(kernel: &Kernel, options: &Options) -> Result<Optimized, Vec<Diagnostic>> {
    let mut context = Context { written: Written::new(kernel), ..Context::new(options) };
    let mut fast = kernel.clone();
    let snapshots = transform::run(&mut fast, &mut context);
    // Planning comes last, because a plan holds only for the loop that it was made for.
    let plans = vectorize::plan(&mut fast, &mut context);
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
        remarks,
        unshared,
        plans,
    })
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

/// `a && b && …`, as a tree that stays shallow however many tests there are.
pub(crate) fn conjunction(mut tests: Vec<Expr>) -> Option<Expr> {
    const CHAIN: usize = 16;
    if tests.len() <= CHAIN {
        return tests.into_iter().reduce(Expr::and);
    }
    let second = tests.split_off(tests.len() / 2);
    Some(conjunction(tests)?.and(conjunction(second)?))
}
