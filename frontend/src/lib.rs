//! Source text to stripmine's loop IR.
//!
//! A `.loop` file goes through three steps. `syntax` builds a tree, `check` finds what every name
//! means and what type every expression has, and `lower` evaluates the constants and inlines all
//! calls into one [`Kernel`](stripmine_ir::loops::Kernel) each. [`c`] imports C.

mod builtin;
pub mod c;
mod check;
mod decode;
mod limits;
mod lower;
mod math;
mod render;
mod stack;
mod suggest;
mod syntax;

use stripmine_ir::loops::Program;
use stripmine_ir::target::DataModel;
use stripmine_ir::{Diagnostic, Source};

pub use decode::decode;
pub use limits::MAX_SOURCE_BYTES;
pub use lower::inline_math;
pub use math::MathFunction;
pub use render::render;
pub use suggest::closest;
pub use syntax::parse_value;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// `@fast` on every kernel.
    pub fast_math: bool,
    /// Names with literals. Each overrides a `const`, or fixes a size or a scalar parameter.
    pub constants: Vec<(String, String)>,
    /// Lower only this kernel. The whole file is still checked.
    pub kernel: Option<String>,
    /// For C, pairs of a kernel and a parameter that it is to have beside its usual ones: `p_at` for the
    /// position of `p` in its array, `x_len` for an array that is longer than declared, and `t_v` for
    /// the array `v` at the end of `*t`. Other names are passed over.
    pub parameters: Vec<(String, String)>,
    /// For C, what `char` and `long` are. The preprocessor must agree.
    pub data_model: DataModel,
    /// Gives kernels that are good only for printing in another language. A math function stays a
    /// call, which has the form of a load from a scalar of its name, with the arguments as
    /// subscripts. Every float expression under `@fast` is marked, not only `+`, `-` and `*`.
    pub for_printing: bool,
    /// For C, places the loops of a macro in its definition rather than where it is used.
    pub traces_macros: bool,
}

/// Translates `.loop` source. An error in the [`Options`] has the default span.
pub fn parse(source: &Source, options: &Options) -> Result<Program, Vec<Diagnostic>> {
    parse_in_steps(source, options, || {})
}

/// Like [`parse`], for a caller who times each kernel. It calls `step` when all that the kernels
/// share is done, and again after lowering each of them.
pub fn parse_in_steps(
    source: &Source,
    options: &Options,
    step: impl FnMut() + Send,
) -> Result<Program, Vec<Diagnostic>> {
    const LONG_SOURCE: usize = 32 << 10;
    let translate = || {
        let file = syntax::parse(source.text())?;
        let facts = check::check(&file)?;
        lower::program(file, facts, options, step).map_err(|error| vec![*error])
    };
    if source.text().len() > LONG_SOURCE { stack::on_new_stack(translate) } else { translate() }
}
