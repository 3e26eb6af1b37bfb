//! A source that is parsed and checked.

use std::sync::Arc;
use std::time::{Duration, Instant};

use stripmine_ir::vector::Convention;
use stripmine_ir::{Diagnostic, Record, Source, Span, loops};

use crate::plan::Plan;
use crate::{Diagnostics, Error, Kernel, Options};

/// The kernels and records of one source, checked but not yet compiled.
///
/// ```
/// let program = stripmine::Options::new().parse(
///     "kernel fill(x: mut u8[n]) { for i in 0..n { x[i] = 7; } }
///      kernel last(x: u8[n]) -> u8 { return x[n - 1]; }",
/// )?;
/// assert!(program.kernel_names().eq(["fill", "last"]));
///
/// let mut x = [0u8; 100];
/// program.compile("fill")?.run([&mut x])?;
/// assert_eq!(program.compile("last")?.call::<u8>([&x])?, 7);
/// # Ok::<(), stripmine::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Program {
    source: Arc<Source>,
    kernels: Vec<Arc<loops::Kernel>>,
    records: Vec<(Arc<Record>, Span)>,
    options: Options,
    /// The front end's time, less what it spent on single kernels.
    shared_time: Duration,
    /// That of each kernel, if the front end tells them apart.
    own_times: Vec<Duration>,
}

impl Program {
    /// The names of the kernels, in order.
    pub fn kernel_names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.kernels.iter().map(|kernel| kernel.name.as_str())
    }

    /// The layout of each record.
    pub fn records(&self) -> impl ExactSizeIterator<Item = &Record> {
        self.records.iter().map(|(record, _)| &**record)
    }

    /// Compiles the kernel `name` for this CPU.
    pub fn compile(&self, name: &str) -> Result<Kernel, Error> {
        let kernel = self.kernel(name)?;
        self.options.check_runs_here()?;
        Kernel::new(self.plan(kernel, Convention::Frame)?)
    }

    fn kernel(&self, name: &str) -> Result<&Arc<loops::Kernel>, Error> {
        let found = self.kernels.iter().find(|kernel| kernel.name == name);
        found.ok_or_else(|| Error::UnknownKernel { name: name.to_owned(), kernels: self.names() })
    }

    fn names(&self) -> Vec<String> {
        self.kernel_names().map(str::to_owned).collect()
    }
}

/// For the command, and for other front ends.
#[doc(hidden)]
impl Program {
    /// Parses `.loop` source.
    pub fn parse(source: Source, options: &Options) -> Result<Program, Error> {
        let mut steps = Vec::new();
        let mut program = Program::translate(source, options, |source, options| {
            stripmine_frontend::parse_in_steps(source, options, || steps.push(Instant::now()))
        })?;
        program.own_times = steps.windows(2).map(|step| step[1] - step[0]).collect();
        program.shared_time = program.shared_time.saturating_sub(program.own_times.iter().sum());
        Ok(program)
    }

    /// Takes the loop IR that any front end makes of `source`, into which its spans point.
    ///
    /// The compiler trusts the IR, so it must pass [`loops::verify`] and vouch for no subscript
    /// that may be out of bounds.
    pub fn translate(
        source: Source,
        options: &Options,
        front_end: impl FnOnce(
            &Source,
            &stripmine_frontend::Options,
        ) -> Result<loops::Program, Vec<Diagnostic>>,
    ) -> Result<Program, Error> {
        let start = Instant::now();
        let source = Arc::new(source);
        let loops::Program { records, kernels } = front_end(&source, &options.frontend)
            .map_err(|errors| Diagnostics::new(&source, errors))?;
        let kernels = kernels.into_iter().map(Arc::new).collect();
        let (options, shared_time) = (options.clone(), start.elapsed());
        let mut program =
            Program { source, kernels, records, options, shared_time, own_times: Vec::new() };
        if let Some(name) = &program.options.frontend.kernel {
            program.kernels = vec![Arc::clone(program.kernel(name)?)];
        }
        Ok(program)
    }

    /// The same `.loop` source, parsed [for printing](stripmine_frontend::Options::for_printing).
    pub fn for_printing(&self) -> Result<Program, Error> {
        Program::translate(Source::clone(&self.source), &self.options, |source, options| {
            let options = stripmine_frontend::Options { for_printing: true, ..options.clone() };
            stripmine_frontend::parse(source, &options)
        })
    }

    /// The same kernels, to be compiled another way. Options of the front end have no more effect.
    pub fn with_options(&self, change: impl FnOnce(Options) -> Options) -> Program {
        Program { options: change(self.options.clone()), ..self.clone() }
    }

    pub fn source(&self) -> &Arc<Source> {
        &self.source
    }

    pub fn kernels(&self) -> &[Arc<loops::Kernel>] {
        &self.kernels
    }

    /// Each record, with the span of its name.
    pub fn declared_records(&self) -> &[(Arc<Record>, Span)] {
        &self.records
    }

    pub fn only_kernel(&self) -> Result<&Arc<loops::Kernel>, Error> {
        match &self.kernels[..] {
            [kernel] => Ok(kernel),
            _ => Err(Error::NotOneKernel { kernels: self.names() }),
        }
    }

    /// Takes a kernel of this source as far as legal vector IR, for any width or CPU.
    pub fn plan(&self, kernel: &Arc<loops::Kernel>, convention: Convention) -> Result<Plan, Error> {
        let own = self.kernels.iter().zip(&self.own_times).find(|(k, _)| Arc::ptr_eq(k, kernel));
        let parse_time = self.shared_time + own.map_or(Duration::ZERO, |(_, &time)| time);
        Plan::new(&self.source, kernel, &self.options, convention, parse_time)
    }
}
