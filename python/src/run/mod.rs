//! A function as machine code, and the state of one call of it.

mod heap;
pub mod host;
mod signals;
pub mod work;

use std::sync::{Arc, OnceLock};

use pyo3::prelude::*;
use smallvec::SmallVec;
use stripmine::{Error, Kernel, Options, RuntimeError};
use stripmine_ir::loops::verify::verify;
use stripmine_ir::vector::Module;
use stripmine_ir::{Source, loops};

pub use heap::{Allocation, Heap};
pub use signals::{detached, watched};

use crate::build::outline::outline;
use crate::build::{Draft, misuse};
use crate::program::compile_error;

/// Sets up what depends on the process. It runs at import, and in the child of each fork.
#[pyfunction]
pub fn start_process(py: Python<'_>) -> PyResult<()> {
    host::forget_random_state();
    signals::start(py)
}

pub struct Code {
    /// The whole function before it was outlined.
    pub written: loops::Kernel,
    /// The same, or else its driver.
    pub main: Kernel,
    pub regions: Vec<Region>,
    pub source: Arc<Source>,
    /// What [`host::invoke`] calls.
    callbacks: Vec<Py<PyAny>>,
}

pub struct Region {
    program: stripmine::Program,
    /// Many regions are for rare cases, so each is compiled when it is first needed.
    compiled: OnceLock<Kernel>,
    pub depth: usize,
    pub inputs: Vec<loops::Expr>,
}

impl Code {
    pub fn new(
        draft: &mut Draft,
        source: &Source,
        options: Options,
        callbacks: Vec<Py<PyAny>>,
    ) -> PyResult<Code> {
        let options = if draft.overlaps_itself { options.unoptimized() } else { options };
        let (written, regions) = (draft.kernel.clone(), outline(draft));
        let program = |kernel: loops::Kernel| {
            verify(&kernel).map_err(misuse)?;
            let kernels = loops::Program { records: Vec::new(), kernels: vec![kernel] };
            let program =
                stripmine::Program::translate(source.clone(), &options, |_, _| Ok(kernels));
            program.map_err(compile_error)
        };
        let regions = regions.into_iter().map(|region| {
            let program = program(region.kernel)?;
            let (depth, inputs) = (region.depth, region.inputs);
            Ok(Region { program, compiled: OnceLock::new(), depth, inputs })
        });
        let (regions, main) = (regions.collect::<PyResult<_>>()?, program(draft.kernel.clone())?);
        let source = Arc::clone(main.source());
        let main = main.compile(&written.name).map_err(compile_error)?;
        Ok(Code { written, main, regions, source, callbacks })
    }
}

impl Region {
    pub fn written(&self) -> &loops::Kernel {
        &self.program.kernels()[0]
    }

    pub fn kernel(&self) -> Result<&Kernel, Error> {
        if let Some(kernel) = self.compiled.get() {
            return Ok(kernel);
        }
        let kernel = self.program.compile(&self.written().name)?;
        Ok(self.compiled.get_or_init(|| kernel))
    }
}

/// Why a call ended early.
pub enum Failure {
    Fault(RuntimeError),
    /// An exception has been raised on this thread, by a callback or by the handler of a signal.
    Raised,
    Compiling(Error),
}

impl Failure {
    /// That of `kernel`, which gave `status` and left these values of a fault in its frame.
    pub fn of(kernel: &Kernel, status: i32, values: [i64; 2]) -> Failure {
        match status {
            Module::INTERRUPTED => Failure::Raised,
            _ => Failure::Fault(kernel.fault(status, values)),
        }
    }

    /// The exception to raise. The method `_fault` of `compiled` makes that of a fault.
    #[cold]
    pub fn into_error(self, compiled: &Bound<'_, PyAny>) -> PyErr {
        let error = match self {
            Failure::Fault(error) => error,
            Failure::Raised => return PyErr::fetch(compiled.py()),
            Failure::Compiling(error) => return compile_error(error),
        };
        let diagnostics = error.diagnostics();
        let message = diagnostics.iter().next().map(|(_, diagnostic)| &diagnostic.message);
        let (kind, line) = (error.kind().name(), error.position().line);
        let fault = (kind, message, line, error.subject(), error.values());
        compiled.call_method1("_fault", fault).map_or_else(|other| other, PyErr::from_value)
    }
}

/// What the functions of [`host`] work on.
pub struct Context<'a> {
    code: &'a Code,
    pub heap: Heap,
    /// That of the region that is to run next, or the arguments of a callback.
    frame: SmallVec<[u64; 32]>,
    /// How much of that is in use.
    slots: usize,
    /// Why a function of the host failed. The driver then ends with a fault that says nothing.
    pub failure: Option<Box<Failure>>,
}

impl Context<'_> {
    #[inline]
    pub fn new(code: &Code) -> Context<'_> {
        Context { code, heap: Heap::default(), frame: SmallVec::new(), slots: 0, failure: None }
    }
}

/// The values of a fault, with which every frame ends.
pub fn fault_values(frame: &[u64]) -> [i64; 2] {
    frame.last_chunk().expect("a frame has them").map(|slot: u64| slot as i64)
}
