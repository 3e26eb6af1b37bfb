//! The pipeline from a kernel as written to a plan for its code.

use rustc_hash::FxHashMap;
use stripmine_analysis::{Assumptions, Options, Remark, Written};
use stripmine_ir::loops::verify::verify;
use stripmine_ir::loops::{Kernel, Stmt, StmtKind, walk_stmts};
use stripmine_ir::{Diagnostic, Severity, Span};
use stripmine_loops::{Context, Declined, Speculation, TiledSpace};
use stripmine_vectorize::Overlap;
use stripmine_vectorize::plan::{self, Plans};

use crate::pipeline::{Pipeline, Snapshot};
use crate::versions::{Nest, Versions};
use crate::{tiny, versions};

/// One version of a kernel, with its guard and its plans.
#[derive(Clone, Debug)]
pub struct Optimized {
    /// Right wherever the assumptions hold. It declares all that `checked` does, and may add to that.
    pub fast: Kernel,
    /// The kernel as written.
    pub checked: Kernel,
    pub assumptions: Assumptions,
    pub nests: Vec<Nest>,
    pub warnings: Vec<Diagnostic>,
    pub snapshots: Vec<Snapshot>,
    /// Pictures of the rescheduled nests. Like the snapshots, they are kept only on request.
    pub spaces: Vec<TiledSpace>,
    pub options: Options,
    /// If there are any and they all hold, a call is so small that it runs the kernel as written.
    pub(crate) tiny: Assumptions,
    /// The name of the variable of each loop that has one once it is counted.
    pub(crate) counters: FxHashMap<Span, String>,
    pub(crate) remarks: Vec<Remark>,
    pub(crate) declined: Vec<Declined>,
    pub(crate) unshared: Vec<(Span, String)>,
    pub(crate) plans: Plans,
}

/// Restructures the loops, and plans how each is to run. Fails if a directive cannot be obeyed.
///
/// One guard at the entry tests all that it can, so the passes are free to work across nests.
pub fn optimize(kernel: &Kernel, options: &Options) -> Result<Optimized, Vec<Diagnostic>> {
    let mut context = Context { written: Written::new(kernel), ..Context::new(options) };
    let mut fast = kernel.clone();
    let Some(mut pipeline) = Pipeline::new(kernel, &mut context) else {
        let plans = versions::plan(&mut fast, &mut context, Overlap::Assumed);
        return Optimized::new(kernel, fast, plans, context).unless_refused();
    };
    pipeline.canonicalize(&mut fast, &mut context);
    let (canonical, mut facts) = (fast.clone(), context.entry_facts(&fast));
    let (plans, nests) = if versions::has_late_inputs(&fast, &mut facts, &fast.body) {
        let outcome = versions::by_nests(&mut fast, &mut context, &pipeline, Versions::WhereNeeded);
        pipeline.record("version", &fast, &context);
        outcome
    } else {
        pipeline.restructure(&mut fast, &mut context);
        (
            versions::plan(&mut fast, &mut context, Overlap::Assumed),
            versions::nests(&canonical.body),
        )
    };
    let facts = context.entry_facts(&fast);
    context.assumptions.compare_ranges(&canonical, &facts, &canonical.body);
    let tiny = tiny::conditions(
        context.tidied.as_ref().unwrap_or(kernel),
        &fast,
        &context.assumptions,
        options,
    );
    let snapshots = pipeline.snapshots;
    Optimized { snapshots, nests, tiny, ..Optimized::new(kernel, fast, plans, context) }
        .unless_refused()
}

fn counters(written: &Kernel, tidied: Option<&Kernel>) -> FxHashMap<Span, String> {
    let mut names = FxHashMap::default();
    for kernel in [written].into_iter().chain(tidied) {
        walk_stmts(&kernel.body, &mut |stmt| {
            if let Some(name) = kernel.counter_name(stmt) {
                names.entry(stmt.span).or_insert_with(|| name.to_owned());
            }
        });
    }
    names
}

impl Optimized {
    fn new(written: &Kernel, fast: Kernel, plans: Plans, context: Context) -> Optimized {
        Optimized {
            fast,
            checked: written.clone(),
            assumptions: context.assumptions,
            nests: versions::nests(&written.body),
            warnings: context.diagnostics,
            snapshots: Vec::new(),
            spaces: context.spaces,
            options: context.options.clone(),
            tiny: Assumptions::default(),
            counters: counters(written, context.tidied.as_ref()),
            remarks: context.remarks,
            declined: context.declined,
            unshared: context.unshared,
            plans,
        }
    }

    fn unless_refused(self) -> Result<Optimized, Vec<Diagnostic>> {
        match self.warnings.iter().any(|diagnostic| diagnostic.severity == Severity::Error) {
            true => Err(self.warnings),
            false => Ok(self),
        }
    }

    /// The version for the calls that fail the guard of this one, in which each nest has its own.
    /// Its guard fails only if the call does, or if a counter is near overflow. There is none if that
    /// is true of this version too.
    pub fn general(&self) -> Option<Optimized> {
        let options = Options { keep_snapshots: false, ..self.options.clone() };
        let (kernel, speculation) = (&self.checked, Speculation::Bounds);
        let written = Written::new(kernel);
        let mut context = Context { written, speculation, ..Context::new(&options) };
        let mut pipeline =
            Pipeline::new(kernel, &mut context).filter(|_| !self.assumptions.is_empty())?;
        let mut general = kernel.clone();
        pipeline.canonicalize(&mut general, &mut context);
        self.assumptions.iter().find(|it| !context.assumptions.contains(it))?;
        let is_lone = versions::nests(&general.body).len() == 1 && !self.assumptions.has_guesses;
        let versions = if is_lone { Versions::Plain } else { Versions::Both };
        let (plans, nests) = versions::by_nests(&mut general, &mut context, &pipeline, versions);
        debug_assert_eq!(verify(&general), Ok(()));
        Some(Optimized { nests, ..Optimized::new(kernel, general, plans, context) })
    }

    /// How each loop of this version is to run, as text.
    pub fn print_plans(&self) -> String {
        plan::print::plans(&self.fast, &self.plans)
    }

    pub fn verify_plans(&self) -> Result<(), String> {
        plan::verify(&self.fast, &self.plans)
    }

    /// This version under its guard and else the kernel as written, as one kernel that is as right as the source.
    pub fn to_kernel(&self) -> Kernel {
        self.guarded(&self.fast, &self.assumptions)
    }

    /// The kernel as one pass left it, under the guard that it needed by then.
    pub fn snapshot_to_kernel(&self, snapshot: &Snapshot) -> Kernel {
        self.guarded(&snapshot.kernel, &snapshot.assumptions)
    }

    fn guarded(&self, fast: &Kernel, assumptions: &Assumptions) -> Kernel {
        let mut kernel = fast.clone();
        if let Some(condition) = assumptions.guard(fast) {
            let otherwise = kernel.duplicate(&self.checked.body);
            let then = std::mem::take(&mut kernel.body);
            kernel.body = vec![Stmt::new(StmtKind::If { condition, then, otherwise }, kernel.span)];
        }
        kernel
    }
}
