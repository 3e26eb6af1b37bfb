//! The lengths that C does not tell: which rows of each pointer a nest may touch.
//!
//! Nothing rests on the formulas being right. The guard of the kernel tests every subscript against the
//! lengths that it is given, and declines if one might be out of bounds. Nor do the lengths say that
//! memory exists: see [`Kernel::unsized_arrays`].

use std::collections::HashSet;

use stripmine_ir::loops::{
    ArrayId, Expr, ExprKind, Kernel, Param, Place, StmtKind, VarId, fold, walk, walk_exprs_mut,
    walk_stmts_mut,
};
use stripmine_ir::{BinOp, Scalar, Value};
use stripmine_passes::Options;
use stripmine_passes::analysis::TouchedRanges;
use stripmine_passes::embedded::{Canonical, canonical};

/// The first subscripts of an unsized array, as formulas of the inputs that C gives.
pub struct Rows {
    pub array: ArrayId,
    pub first: Expr,
    /// One past the last.
    pub end: Expr,
    /// If `first` may well be negative, the array starts there, and this input is `-first`.
    pub shift: Option<VarId>,
}

/// Changes `kernel` so that it has no check left that could fail once its guard has passed. Also gives
/// its canonical form.
pub fn find(kernel: &mut Kernel, options: &Options) -> Result<(Vec<Rows>, Canonical), String> {
    let mut form = canonical(kernel, options);
    let touched = TouchedRanges::of(&form.kernel, &form.facts, &form.kernel.body);
    let lengths: Vec<VarId> = kernel
        .unsized_arrays
        .iter()
        .filter_map(|&array| kernel.arrays[array].shape[0].as_var())
        .collect();
    let is_given = |bound: &Expr| walk::reads_only(bound, |var| !lengths.contains(&var));
    let mut all = Vec::new();
    for array in kernel.unsized_arrays.clone() {
        let rows = touched.rows(array).filter(|bounds| bounds.iter().all(is_given));
        let [first, end] = rows.ok_or_else(|| unknown(kernel, array))?;
        let shift = is_usually_negative(&first).then(|| shift(kernel, array));
        all.push(Rows { array, first, end, shift });
    }
    if all.iter().any(|rows| rows.shift.is_some()) {
        form = canonical(kernel, options);
    }

    let mut unproven = HashSet::new();
    for (place, _) in
        walk::references(&form.kernel.body).into_iter().filter(|it| !it.0.is_in_bounds())
    {
        if !kernel.is_sized(place.array) {
            return Err(unknown(kernel, place.array));
        }
        unproven.insert(place.span);
    }
    // C itself promises that a subscript of an array with a size is in bounds.
    let sized: Vec<ArrayId> = kernel.arrays.ids().filter(|&array| kernel.is_sized(array)).collect();
    for_each_place(kernel, |place| {
        if sized.contains(&place.array) && unproven.contains(&place.span) {
            place.subscripts.iter_mut().for_each(|subscript| subscript.in_bounds = true);
        }
    });
    Ok((all, form))
}

fn unknown(kernel: &Kernel, array: ArrayId) -> String {
    format!("which part of `{}` it touches is not known when it starts", kernel.arrays[array].name)
}

/// Whether `bound` is negative if all its inputs have one ordinary size.
fn is_usually_negative(bound: &Expr) -> bool {
    const ORDINARY: i128 = 64;
    let mut sample = bound.clone();
    sample.walk_mut(&mut |part| match part.as_var() {
        Some(_) if part.ty.is_integer() => {
            *part = Expr::constant(Value::integer(part.ty, ORDINARY))
        }
        _ => *part = fold(part).unwrap_or_else(|| part.clone()),
    });
    sample.as_int().is_some_and(|value| value < 0)
}

/// Adds a new input to the first subscript of `array` everywhere.
fn shift(kernel: &mut Kernel, array: ArrayId) -> VarId {
    let (name, span) = (format!("{}_at", kernel.arrays[array].name), kernel.arrays[array].span);
    let var = kernel.new_var(&name, Scalar::I64, false, span);
    kernel.params.push(Param::Scalar(var));
    let amount = kernel.read(var);
    for_each_place(kernel, |place| {
        if place.array == array {
            let index = &mut place.subscripts[0].index;
            *index = Expr::binary(BinOp::Add, index.clone(), amount.clone());
        }
    });
    var
}

fn for_each_place(kernel: &mut Kernel, mut change: impl FnMut(&mut Place)) {
    walk_exprs_mut(&mut kernel.body, &mut |expr| {
        if let ExprKind::Load(place) = &mut expr.kind {
            change(place);
        }
    });
    walk_stmts_mut(&mut kernel.body, &mut |stmt| {
        if let StmtKind::Store(place, _) = &mut stmt.kind {
            change(place);
        }
    });
}
