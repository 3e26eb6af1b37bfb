//! Everything that can go wrong, as types.

use std::fmt;
use std::sync::Arc;

use stripmine_ir::{Diagnostic, Fault, FaultKind, Position, Scalar, Source};

/// Why compiling or calling a kernel failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The source is wrong, or a directive in it cannot be obeyed.
    #[error(transparent)]
    Compile(#[from] Diagnostics),
    /// The source has no kernel of this name.
    #[error("there is no kernel `{name}`{}", listing(.kernels))]
    UnknownKernel {
        /// The name that was asked for.
        name: String,
        /// The names that there are.
        kernels: Vec<String>,
    },
    /// No kernel was named, and the source does not have exactly one.
    #[error("expected one kernel, but there are {}{}", .kernels.len(), listing(.kernels))]
    NotOneKernel {
        /// The names that there are.
        kernels: Vec<String>,
    },
    /// An option names a pass that does not exist.
    #[error("{0}")]
    UnknownPass(String),
    /// This CPU, under this operating system, cannot run the width that was asked for.
    #[error("this CPU has no {wanted}-bit vectors that stripmine can use; the limit is {widest}")]
    UnsupportedWidth {
        /// The width that was asked for, in bits.
        wanted: u32,
        /// The greatest width that would work.
        widest: u32,
    },
    /// Machine code could not be generated or mapped.
    #[error("{0}")]
    Codegen(String),
    /// The system forbids this process to make memory executable, so no kernel can run in it.
    #[error("{0}")]
    NotExecutable(String),
    /// The arguments do not fit the signature. The kernel has not run.
    #[error(transparent)]
    Argument(#[from] ArgumentError),
    /// A check failed while the kernel ran. Its writable arguments hold unspecified values.
    #[error(transparent)]
    Runtime(#[from] RuntimeError),
}

fn listing(kernels: &[String]) -> String {
    if kernels.is_empty() { String::new() } else { format!(": choose from {}", kernels.join(", ")) }
}

/// How the arguments of a call differ from the kernel's signature.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ArgumentError {
    /// There are too many or too few arguments.
    #[error("expected {expected} arguments, found {found}")]
    Count { expected: usize, found: usize },
    /// The kernel has no parameter of this name.
    #[error("there is no parameter `{name}`")]
    Unknown { name: String },
    /// A parameter has no value.
    #[error("`{name}` is missing")]
    Missing { name: String },
    /// No argument determines this size.
    #[error("the size `{name}` is missing, and no argument determines it")]
    UnknownSize { name: String },
    /// A scalar or the elements of an array have another type.
    #[error("`{name}` must be {expected}, but it is {found}")]
    Type { name: String, expected: String, found: String },
    /// A `mut` or `out` parameter was given memory that may not be written.
    #[error("`{name}` is written by the kernel, but the argument is read-only")]
    ReadOnly { name: String },
    /// The elements of an array are not side by side in row-major order.
    #[error("`{name}` must be dense and in row-major order")]
    NotDense { name: String },
    /// An array has another number of dimensions.
    #[error("`{name}` must have rank {expected}, but it has the shape {found:?}")]
    Rank { name: String, expected: usize, found: Vec<u64> },
    /// An array has other extents than the sizes call for. `expected` is in words.
    #[error("`{name}` must have the shape {expected}, but it has {found:?}")]
    Shape { name: String, expected: String, found: Vec<u64> },
    /// The number of elements does not fill the shape. `expected` is in words.
    #[error("`{name}` must have the shape {expected}, but it has {found} elements")]
    Length { name: String, expected: String, found: u64 },
    /// An extent or a size is negative, too large or undefined.
    #[error("`{name}` {problem}")]
    Extent { name: String, problem: String },
    /// A size or a scalar differs from the constant that the kernel was compiled for.
    #[error("`{name}` was fixed at {fixed} when compiling, so it cannot be {found}")]
    Fixed { name: String, fixed: String, found: String },
    /// The kernel returns other types than the caller asked for.
    #[error("the kernel returns ({}), which is not {asked}", type_list(.returned))]
    Results { returned: Vec<Scalar>, asked: &'static str },
}

fn type_list(types: &[Scalar]) -> String {
    types.iter().map(|ty| ty.name()).collect::<Vec<_>>().join(", ")
}

/// Errors or warnings, with the source that they point into. They display as rustc's do.
#[derive(Clone)]
pub struct Diagnostics {
    source: Arc<Source>,
    list: Vec<Diagnostic>,
}

impl Diagnostics {
    #[doc(hidden)]
    pub fn new(source: &Arc<Source>, list: Vec<Diagnostic>) -> Diagnostics {
        Diagnostics { source: Arc::clone(source), list }
    }

    /// Each message, with the line and column at which it starts.
    pub fn iter(&self) -> impl Iterator<Item = (Position, &Diagnostic)> {
        self.list.iter().map(|diagnostic| (self.source.position(diagnostic.span), diagnostic))
    }

    /// Whether there is nothing to report.
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// The messages under their source lines, with or without a terminal's colours.
    pub fn render(&self, colour: bool) -> String {
        stripmine_frontend::render(&self.source, &self.list, colour)
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.render(false).trim_end())
    }
}

/// Without the source, which may be megabytes.
impl fmt::Debug for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl std::error::Error for Diagnostics {}

/// A check that failed while a kernel ran.
#[derive(Clone)]
pub struct RuntimeError {
    source: Arc<Source>,
    fault: Fault,
}

impl RuntimeError {
    #[doc(hidden)]
    pub fn new(source: &Arc<Source>, fault: Fault) -> RuntimeError {
        RuntimeError { source: Arc::clone(source), fault }
    }

    /// Which check failed.
    pub fn kind(&self) -> FaultKind {
        self.fault.site.kind
    }

    /// The array or parameter concerned, or nothing.
    pub fn subject(&self) -> &str {
        &self.fault.site.subject
    }

    /// The values involved, such as the index and the extent. See [`FaultKind`].
    pub fn values(&self) -> [i64; 2] {
        self.fault.values
    }

    /// Where in the source the check is.
    pub fn position(&self) -> Position {
        self.source.position(self.fault.site.span)
    }

    /// The error as a message that shows its source line.
    pub fn diagnostics(&self) -> Diagnostics {
        let error = Diagnostic::error(self.fault.site.span, self.fault.to_string());
        Diagnostics::new(&self.source, vec![error])
    }
}

impl fmt::Display for RuntimeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Position { line, column } = self.position();
        write!(f, "{}:{line}:{column}: {}", self.source.name(), self.fault)
    }
}

impl fmt::Debug for RuntimeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RuntimeError").field(&self.position()).field(&self.fault).finish()
    }
}

impl std::error::Error for RuntimeError {}
