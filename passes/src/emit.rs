//! From the versions of a kernel and their plans to a module of legal vector IR.
//!
//! Each version is a function, which hands the call to the next if its guard fails:
//!
//! | Version | Runs |
//! |---|---|
//! | tiny | The kernel as written, for calls too small to repay the way into the next |
//! | fast | Nearly every call |
//! | general | Those in which arrays overlap or a guess is wrong. Each nest has a guard of its own |
//! | checked | The kernel as written, for calls that fail or come near overflow |

use stripmine_analysis::Assumptions;
use stripmine_codegen::legalize::{legalize, legalize_for};
use stripmine_ir::vector::{Backend, Convention, FuncId, Module};
use stripmine_ir::{Arena, FaultSite, Id};
use stripmine_vectorize::lower::{self, Data, Emitted, Job};
use stripmine_vectorize::plan::Plans;

use crate::{LoopReport, Optimized, report};

pub use stripmine_vectorize::lower::DECLINED;

/// The code of a kernel, and the account of it.
#[derive(Clone, Debug)]
pub struct Lowered {
    /// In the legal form.
    pub module: Module,
    /// One for each source loop, in source order.
    pub loops: Vec<LoopReport>,
}

/// Emits all the versions.
pub fn lower(optimized: &Optimized, convention: Convention) -> Lowered {
    lower_from_first(optimized, convention, true)
}

/// Emits the versions up to the fast one. A call that fails its guard has no effect, and gives the
/// status [`DECLINED`].
pub fn lower_first(optimized: &Optimized, convention: Convention) -> Lowered {
    lower_from_first(optimized, convention, false)
}

/// Like [`lower_first`], without the tiny version.
pub fn lower_fast(optimized: &Optimized, convention: Convention) -> Lowered {
    lower_first(&Optimized { tiny: Assumptions::default(), ..optimized.clone() }, convention)
}

/// Emits the versions after the fast one. Their faults are numbered after those of `first`.
pub fn lower_fallbacks(optimized: &Optimized, first: &Module) -> Module {
    let (general, plain) = (optimized.general(), Plain::default());
    let versions = fallbacks(optimized, general.as_ref(), &plain);
    emit(&versions, first.convention, first.faults.clone()).0
}

/// Emits all the versions in the abstract form, which is what their plans mean on any target.
pub fn lower_abstract(optimized: &Optimized, convention: Convention) -> Module {
    let (general, plain) = (optimized.general(), Plain::default());
    let versions = [vec![(optimized.job(), "")], fallbacks(optimized, general.as_ref(), &plain)];
    emit_abstract(&versions.concat(), convention, Vec::new()).0
}

/// What a kernel that runs as written has instead of plans and assumptions.
type Plain = (Plans, Assumptions);

/// What to lower, and the end of the name of its function.
type Version<'a> = (Job<'a>, &'static str);

fn lower_from_first(optimized: &Optimized, convention: Convention, is_whole: bool) -> Lowered {
    let (general, plain) = (is_whole.then(|| optimized.general()).flatten(), Plain::default());
    let mut versions = match optimized.tiny.is_empty() {
        true => vec![(optimized.job(), "")],
        false => {
            let tiny = Job { assumptions: &optimized.tiny, ..optimized.as_written(&plain) };
            vec![(tiny, ""), (optimized.job(), ".fast")]
        }
    };
    let fast = versions.len() - 1;
    if is_whole {
        versions.extend(fallbacks(optimized, general.as_ref(), &plain));
    }
    let (module, emitted) = emit(&versions, convention, Vec::new());
    let backend = module.functions[FuncId::new(fast)].backend;
    Lowered { module, loops: report::loop_reports(optimized, &emitted[fast], backend) }
}

fn fallbacks<'a>(
    fast: &'a Optimized,
    general: Option<&'a Optimized>,
    plain: &'a Plain,
) -> Vec<Version<'a>> {
    let is_guarded = !general.unwrap_or(fast).assumptions.is_empty();
    let checked = is_guarded.then(|| (fast.as_written(plain), ".checked"));
    general.map(|general| (general.job(), ".general")).into_iter().chain(checked).collect()
}

fn emit(
    versions: &[Version],
    convention: Convention,
    faults: Vec<FaultSite>,
) -> (Module, Vec<Emitted>) {
    let (mut module, emitted) = emit_abstract(versions, convention, faults);
    let (target, tables) = (versions[0].0.target, &mut module.tables);
    // The wide back end reaches its own functions by a jump, so the tiny version goes with the fast one.
    let has_tiny = versions.get(1).is_some_and(|version| version.1 == ".fast");
    let others = module.functions.values().skip(has_tiny.into());
    let mut functions: Vec<_> = others.map(|it| legalize(it, target, tables)).collect();
    if has_tiny {
        let backend: Backend = functions[0].backend;
        functions
            .insert(0, legalize_for(backend, &module.functions[Module::ENTRY], target, tables));
    }
    (Module { functions: functions.into_iter().collect(), ..module }, emitted)
}

fn emit_abstract(
    versions: &[Version],
    convention: Convention,
    faults: Vec<FaultSite>,
) -> (Module, Vec<Emitted>) {
    let name = &versions[0].0.kernel.name;
    let mut data = Data { first_piece: versions.len(), faults, ..Data::default() };
    let (mut functions, mut emitted) = (Vec::new(), Vec::new());
    for (at, &(job, suffix)) in versions.iter().enumerate() {
        let next = (at + 1 < versions.len()).then(|| FuncId::new(at + 1));
        let (function, own) =
            lower::function(job, &mut data, convention, next, name.clone() + suffix);
        functions.push(function);
        emitted.push(own);
    }
    let Data { tables, faults, pieces, .. } = data;
    let functions: Arena<_, _> = functions.into_iter().chain(pieces).collect();
    (Module { name: name.clone(), convention, functions, tables, faults }, emitted)
}

impl Optimized {
    pub(crate) fn job(&self) -> Job<'_> {
        let Optimized { fast, assumptions, plans, options, .. } = self;
        Job { kernel: fast, target: &options.target, plans, assumptions }
    }

    fn as_written<'a>(&'a self, (plans, assumptions): &'a Plain) -> Job<'a> {
        Job { kernel: &self.checked, plans, assumptions, ..self.job() }
    }
}
