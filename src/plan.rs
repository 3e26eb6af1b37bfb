//! One kernel, taken through the passes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use stripmine_ir::target::Target;
use stripmine_ir::vector::{Convention, Module};
use stripmine_ir::{Source, loops};
use stripmine_passes::{LoopReport, Lowered, Optimized, poll};

use crate::report::{Explanation, Route, cycles};
use crate::{Diagnostics, Error, Options};

/// All that is decided about a kernel before machine code is generated. It may be for any CPU.
pub struct Plan {
    pub source: Arc<Source>,
    /// As written.
    pub kernel: Arc<loops::Kernel>,
    pub optimized: Optimized,
    /// For a call within this process, only the versions up to the fast one.
    pub lowered: Lowered,
    pub target: Target,
    /// The time so far, from the source text on. It includes checking the whole source.
    pub compile_time: Duration,
    interruptible: bool,
}

impl Plan {
    pub(crate) fn new(
        source: &Arc<Source>,
        kernel: &Arc<loops::Kernel>,
        options: &Options,
        convention: Convention,
        parse_time: Duration,
    ) -> Result<Plan, Error> {
        let start = Instant::now();
        let interruptible = options.interruptible;
        let options = match kernel.is_driver() {
            true => options.clone().unoptimized().for_passes()?,
            false => options.for_passes()?,
        };
        let optimized = stripmine_passes::optimize(kernel, &options).map_err(|mut errors| {
            cycles::add_to_refusals(kernel, &mut errors);
            Diagnostics::new(source, errors)
        })?;
        let mut lowered = match convention {
            Convention::Frame => stripmine_passes::lower_first(&optimized, convention),
            Convention::C => stripmine_passes::lower(&optimized, convention),
        };
        if interruptible {
            add_polls(&mut lowered.module);
        }
        Ok(Plan {
            source: Arc::clone(source),
            kernel: Arc::clone(kernel),
            optimized,
            lowered,
            target: options.target,
            compile_time: parse_time + start.elapsed(),
            interruptible,
        })
    }

    /// The versions that [`Plan::lowered`] leaves to be compiled when a call first needs them.
    pub(crate) fn lower_fallbacks(&self) -> Module {
        let mut module = stripmine_passes::lower_fallbacks(&self.optimized, &self.lowered.module);
        if self.interruptible {
            add_polls(&mut module);
        }
        module
    }

    /// The search for mistakes in the source is only made for those who ask.
    pub fn warnings(&self) -> Diagnostics {
        let mut warnings = stripmine_passes::warnings(&self.kernel);
        warnings.extend_from_slice(&self.optimized.warnings);
        Diagnostics::new(&self.source, warnings)
    }

    pub fn explanation(&self) -> Explanation {
        Explanation::new(self, None)
    }

    /// With the route and the estimates of one call. The offsets of its arrays may be their addresses.
    pub fn explanation_of_call(&self, arguments: &[loops::interpret::Argument]) -> Explanation {
        Explanation::new(self, Some(arguments))
    }

    /// The same decisions once more, with remarks in the words of the source. Names have no part in
    /// any decision, and those who ask for no report need not pay for finding them.
    pub(crate) fn for_reports(&self) -> (Optimized, Vec<LoopReport>) {
        let kernel = self.kernel.for_reports(&self.source);
        let optimized = stripmine_passes::optimize(&kernel, &self.optimized.options);
        let optimized = optimized.expect("the kernel was accepted under its own names");
        let loops = stripmine_passes::lower_first(&optimized, self.lowered.module.convention).loops;
        (optimized, loops)
    }

    /// Which version a call takes. The offsets of its arrays may be their addresses.
    pub fn route(&self, arguments: &[loops::interpret::Argument]) -> Route {
        Route::new(self, arguments)
    }

    /// Generates the machine code and drops it, so that `compile_time` is that of the whole job.
    /// The code is also mapped, if this process could run it.
    pub fn complete(&mut self) -> Result<(), Error> {
        use stripmine_jit::Error::{NotExecutable, UnsupportedCpu};
        self.timed(|module, target| match stripmine_jit::Code::new(module, target) {
            Err(UnsupportedCpu(_) | NotExecutable(_)) => stripmine_jit::generate(module, target),
            mapped => mapped.map(drop),
        })
    }

    /// Runs a back end, and adds its time to the total.
    pub(crate) fn timed<T>(
        &mut self,
        back_end: impl FnOnce(&Module, &Target) -> Result<T, stripmine_jit::Error>,
    ) -> Result<T, Error> {
        let start = Instant::now();
        let code = back_end(&self.lowered.module, &self.target);
        self.compile_time += start.elapsed();
        code.map_err(|error| match error {
            stripmine_jit::Error::NotExecutable(_) => Error::NotExecutable(error.to_string()),
            _ => Error::Codegen(error.to_string()),
        })
    }
}

fn add_polls(module: &mut Module) {
    let [flag, handler] = stripmine_jit::interrupt::addresses();
    poll::insert(module, poll::Poll { flag, handler });
}
