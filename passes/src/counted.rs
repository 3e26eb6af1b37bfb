//! A kernel with its counting `while` loops as `for` loops, for those who read it rather than run it.
//!
//! Every loop of C arrives as a `while`, about which a report could say little.

use std::borrow::Cow;

use stripmine_analysis::Options;
use stripmine_ir::loops::{
    ArrayId, ExprKind, Kernel, Program, Stmt, StmtKind, VarId, edit, print, walk_exprs, walk_stmts,
};
use stripmine_ir::target::Target;
use stripmine_ir::{BinOp, Diagnostic, Value};
use stripmine_loops::{Context, Speculation};

use crate::pipeline;

/// The kernels as `.loop` source. A loop that needs a test at run time to be counted stays a `while`.
pub fn print_counted<'a>(kernels: impl IntoIterator<Item = &'a Kernel>) -> String {
    let kernels = kernels.into_iter().map(|kernel| counted(kernel, false).into_owned()).collect();
    // The printer adds the records that the kernels use.
    print::program(&Program { records: Vec::new(), kernels })
}

/// The kernel as it is for calls in which no counter or subscript wraps.
pub fn counted_as_usual(kernel: &Kernel) -> Cow<'_, Kernel> {
    counted(kernel, true)
}

fn counted(source: &Kernel, speculates: bool) -> Cow<'_, Kernel> {
    let whiles = |kernel: &Kernel| {
        let mut count = 0;
        walk_stmts(&kernel.body, &mut |stmt| {
            count += usize::from(matches!(stmt.kind, StmtKind::While(_)))
        });
        count
    };
    if whiles(source) == 0 || source.is_driver() {
        return Cow::Borrowed(source);
    }
    let kernel = tidied(source.clone(), speculates);
    if whiles(&kernel) < whiles(source) { Cow::Owned(kernel) } else { Cow::Borrowed(source) }
}

fn tidied(mut kernel: Kernel, speculates: bool) -> Kernel {
    // No step of tidying asks about the target, other than whether it has vectors.
    let options = Options::new(Target::aarch64().with_vector_bits(0));
    let speculation = if speculates { Speculation::Data } else { Speculation::None };
    pipeline::tidy(&mut kernel, &mut Context { speculation, ..Context::new(&options) });
    let is_fallback = |stmt: &Stmt| stmt.hints().is_some_and(|hints| hints.is_fallback);
    edit::rewrite(&mut kernel.body, &mut |stmt, block| match stmt.kind {
        StmtKind::If { then, otherwise, .. } if otherwise.first().is_some_and(is_fallback) => {
            block.extend(then)
        }
        _ => block.push(stmt),
    });
    kernel.number_counters();
    kernel
}

/// The parameters with a first subscript that is below zero, as in `p[-1]`, or that is so whichever of
/// some positive arguments is the largest, as in `p[i - stride]`.
pub fn arrays_indexed_below_zero(kernel: &Kernel) -> Vec<ArrayId> {
    const ORDINARY: i128 = 64;
    const LARGE: i128 = 1 << 14;
    if !subtracts(kernel) {
        return Vec::new();
    }
    let is_free = |&var: &VarId| {
        let input = &kernel.vars[var];
        input.ty.is_integer() && input.fixed.is_none() && !kernel.sizes.contains(&var)
    };
    let parameters: Vec<VarId> = kernel.scalar_inputs().filter(is_free).collect();
    let with_largest = |largest: Option<VarId>| {
        let mut sample = kernel.clone();
        for &var in &parameters {
            let (ty, value) =
                (kernel.vars[var].ty, if Some(var) == largest { LARGE } else { ORDINARY });
            sample.vars[var].fixed = Some(Value::integer(ty, value.min(ty.range().1)));
        }
        stripmine_analysis::underruns(&tidied(sample, true))
    };
    let mut arrays = with_largest(None);
    for &largest in &parameters {
        if !arrays.is_empty() {
            let again = with_largest(Some(largest));
            arrays.retain(|array| again.contains(array));
        }
    }
    arrays.extend(stripmine_analysis::underruns(&counted_as_usual(kernel)));
    arrays.retain(|&array| kernel.arrays[array].is_param());
    arrays.sort_unstable();
    arrays.dedup();
    arrays
}

/// Whether any integer in `kernel` is subtracted, negated or a negative constant.
fn subtracts(kernel: &Kernel) -> bool {
    let mut found = false;
    walk_exprs(&kernel.body, &mut |expr| {
        let lowers = matches!(expr.kind, ExprKind::Binary(BinOp::Sub, ..) | ExprKind::Unary(..));
        found |= expr.ty.is_integer() && (lowers || expr.as_int().is_some_and(|it| it < 0));
    });
    found
}

/// What is probably a mistake in a kernel as written.
pub fn warnings(kernel: &Kernel) -> Vec<Diagnostic> {
    let mut warnings = stripmine_analysis::out_of_bounds_warnings(&counted_as_usual(kernel));
    warnings.extend(stripmine_analysis::reversed_range_warnings(kernel));
    warnings
}
