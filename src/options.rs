//! The choices that compiling takes.

use stripmine_ir::Source;
use stripmine_ir::target::Target;

use crate::{Error, Kernel, Program};

/// The widest vectors to use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Simd {
    /// Scalar code only.
    Off,
    /// SSE or NEON.
    Bits128,
    /// AVX2.
    Bits256,
    /// AVX-512.
    Bits512,
    /// The widest that the CPU has.
    #[default]
    Native,
}

impl Simd {
    fn bits(self) -> Option<u32> {
        match self {
            Simd::Off => Some(0),
            Simd::Bits128 => Some(128),
            Simd::Bits256 => Some(256),
            Simd::Bits512 => Some(512),
            Simd::Native => None,
        }
    }
}

/// How to compile. The defaults give the fastest exact code for this CPU, on one thread.
///
/// ```
/// use stripmine::{Options, Simd};
///
/// let source = "kernel scale(a: f32, x: mut f32[n]) { for i in 0..n { x[i] *= a; } }";
/// let scale = Options::new().simd(Simd::Bits128).constant("n", 3).compile(source)?;
///
/// let mut x = [1.0f32, 2.0, 3.0];
/// scale.run((2.0f32, &mut x))?;
/// assert_eq!(x, [2.0, 4.0, 6.0]);
/// assert!(scale.run((2.0f32, &mut x[..2])).is_err());
/// # Ok::<(), stripmine::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) frontend: stripmine_frontend::Options,
    simd: Simd,
    passes: Option<Vec<String>>,
    disabled: Vec<String>,
    threads: usize,
    target: Option<Target>,
    keep_snapshots: bool,
    pub(crate) interruptible: bool,
}

impl Options {
    /// The defaults.
    pub fn new() -> Options {
        Options::default()
    }

    /// Picks one kernel of a source that has several.
    pub fn kernel(mut self, name: impl Into<String>) -> Options {
        self.frontend.kernel = Some(name.into());
        self
    }

    /// Sets the widest vectors to use.
    pub fn simd(mut self, simd: Simd) -> Options {
        self.simd = simd;
        self
    }

    /// Puts `@fast` on every kernel.
    pub fn fast_math(mut self, fast: bool) -> Options {
        self.frontend.fast_math = fast;
        self
    }

    /// Fixes a size or a scalar parameter, or overrides a `const`. The signature stays the same, and
    /// a call with another value is an error.
    pub fn constant(mut self, name: impl Into<String>, value: impl ToString) -> Options {
        self.frontend.constants.push((name.into(), value.to_string()));
        self
    }

    /// Runs only these optional passes, in this order, wherever they are legal.
    pub fn passes(mut self, names: impl IntoIterator<Item: Into<String>>) -> Options {
        self.passes = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Leaves an optional pass out.
    pub fn disable(mut self, name: impl Into<String>) -> Options {
        self.disabled.push(name.into());
        self
    }

    /// No loop passes and no vectors.
    pub fn unoptimized(mut self) -> Options {
        self.passes = Some(Vec::new());
        self.simd(Simd::Off)
    }

    /// Sets the number of threads that a call may use.
    pub fn threads(mut self, threads: usize) -> Options {
        self.threads = threads;
        self
    }

    /// Plans for another CPU. Such code can be explained and written out, but not called.
    #[doc(hidden)]
    pub fn target(mut self, target: Target) -> Options {
        self.frontend.data_model = target.data_model();
        self.target = Some(target);
        self
    }

    /// Keeps a copy of each kernel after each pass that changes it.
    #[doc(hidden)]
    pub fn keep_snapshots(mut self, keep: bool) -> Options {
        self.keep_snapshots = keep;
        self
    }

    /// Makes the loops poll for an interrupt, as [`stripmine_jit::interrupt`] describes. Only a call
    /// by [`Kernel::call_frame`] may be watched.
    #[doc(hidden)]
    pub fn interruptible(mut self) -> Options {
        self.interruptible = true;
        self
    }

    /// Compiles the one kernel of `source`, or the one that [`Options::kernel`] picked.
    pub fn compile(&self, source: &str) -> Result<Kernel, Error> {
        let program = self.parse(source)?;
        program.compile(&program.only_kernel()?.name)
    }

    /// Parses and checks a source, whose kernels can then be compiled one by one.
    pub fn parse(&self, source: &str) -> Result<Program, Error> {
        Program::parse(Source::new("<source>", source), self)
    }

    pub(crate) fn for_passes(&self) -> Result<stripmine_passes::Options, Error> {
        let cpu = self.target.clone().unwrap_or_else(stripmine_jit::host);
        let target = cpu.with_vector_bits(self.simd.bits().unwrap_or(cpu.vector_bits));
        let options = stripmine_passes::Options {
            passes: self.passes.clone(),
            disabled: self.disabled.clone(),
            threads: self.threads.max(1),
            keep_snapshots: self.keep_snapshots,
            ..stripmine_passes::Options::new(target)
        };
        stripmine_passes::pipeline::check_names(&options).map_err(Error::UnknownPass)?;
        Ok(options)
    }

    /// Whether code that is compiled with these options can be called here.
    pub(crate) fn check_runs_here(&self) -> Result<(), Error> {
        let widest = stripmine_jit::host().vector_bits;
        match self.simd.bits() {
            _ if self.target.is_some() => Err(Error::Codegen("the code is for another CPU".into())),
            Some(wanted) if wanted > widest => Err(Error::UnsupportedWidth { wanted, widest }),
            _ => Ok(()),
        }
    }
}
