//! The lengths that C does not tell: which rows of each pointer a nest may touch.
//!
//! The ranges ignore conditions, so they serve to test for overlap and to pass the kernel's checks. They do
//! not say that memory exists: see [`Kernel::unsized_arrays`].

use std::collections::HashSet;

use stripmine_frontend::c::nests::Nest;
use stripmine_ir::loops::{
    ArrayId, Expr, ExprKind, Kernel, Param, Place, Stmt, StmtKind, VarId, build, fold, walk,
    walk_exprs_mut, walk_stmts_mut,
};
use stripmine_ir::{BinOp, Scalar, Value};
use stripmine_passes::Options;
use stripmine_passes::analysis::TouchedRanges;
use stripmine_passes::analysis::range::Counted;
use stripmine_passes::embedded::{Canonical, canonical};

use super::matrices::{self, Witness};

/// The first subscripts of an unsized array, as formulas of the inputs that C gives.
pub struct Rows {
    pub array: ArrayId,
    pub first: Expr,
    /// One past the last.
    pub end: Expr,
    /// If `first` may well be negative, the array starts there, and this input is `-first`. Otherwise a
    /// call in which it is negative is left to the loop.
    pub shift: Option<VarId>,
    /// Present if C has the array as pointers to its rows.
    pub witnesses: Option<Vec<Witness>>,
}

/// Changes the kernel so that it has no check left that could fail once its guard has passed. Also gives
/// its canonical form.
pub fn find(nest: &mut Nest, options: &Options) -> Result<(Vec<Rows>, Canonical), String> {
    let Nest { kernel, interface, .. } = nest;
    let mut form = canonical(kernel, options);
    let touched = TouchedRanges::of(&form.kernel, &form.facts, &form.kernel.body);
    let has_argument = |var| interface.arguments.iter().any(|it| it.param == Param::Scalar(var));
    let is_given = |bound: &Expr| walk::reads_only(bound, has_argument);
    let mut all = Vec::new();
    for array in kernel.unsized_arrays.clone() {
        let rows = touched.rows(array).or_else(|| appended(&form, array));
        let rows = rows.filter(|bounds| bounds.iter().all(is_given));
        let [first, end] = rows.ok_or_else(|| unknown(kernel, array))?;
        let shift = is_usually_negative(&first).then(|| shift(kernel, array));
        let witnesses =
            interface.matrices.contains(&array).then(|| matrices::witnesses(&form, array));
        if witnesses.as_ref().is_some_and(|all| all.iter().all(|it| it.row == all[0].row)) {
            return Err(unknown(kernel, array));
        }
        all.push(Rows { array, first, end, shift, witnesses });
    }
    if all.iter().any(|rows| rows.shift.is_some()) {
        form = canonical(kernel, options);
    }

    let mut unproven = HashSet::new();
    for (place, _) in
        walk::references(&form.kernel.body).into_iter().filter(|it| !it.0.is_in_bounds())
    {
        // The rows say nothing of the later subscripts, which real programs do carry past their extents.
        if !kernel.is_sized(place.array)
            && place.subscripts[1..].iter().any(|it| !it.is_in_bounds())
        {
            return Err(unknown(kernel, place.array));
        }
        unproven.insert(place.span);
    }
    // C itself promises that a subscript of an array with a size is in bounds.
    let sized: Vec<ArrayId> = kernel.arrays.ids().filter(|&array| kernel.is_sized(array)).collect();
    for_each_place(kernel, |place| {
        if sized.contains(&place.array) && unproven.contains(&place.span) {
            #[expect(clippy::disallowed_methods, reason = "C promises it")]
            place.subscripts.iter_mut().for_each(|subscript| subscript.vouch());
        }
    });
    Ok((all, form))
}

/// The rows of an array that a loop appends to, as in `y[count++] = x[i]`. All its subscripts must be one
/// counter, which that loop alone raises by constants.
fn appended(form: &Canonical, array: ArrayId) -> Option<[Expr; 2]> {
    let body = &form.kernel.body;
    let places = walk::references(body).into_iter().filter(|(place, _)| place.array == array);
    let subscripts: Vec<&Expr> = places.map(|(place, _)| &place.subscripts[0].index).collect();
    let counter = walk::uncast(subscripts.first()?).as_var()?;
    let ty = form.kernel.vars[counter].ty;
    let read = form.kernel.read(counter).cast(Scalar::I64);
    (ty.is_signed() && ty.bits() >= 32 && subscripts.iter().all(|&it| *it == read)).then_some(())?;
    let first = body.iter().find_map(|stmt| match &stmt.kind {
        StmtKind::Let(var, value) if *var == counter => Some(value.clone().cast(Scalar::I64)),
        _ => None,
    })?;

    let raises = |block: &[Stmt]| walk::any_stmt(block, &|stmt| walk::assigns(stmt, counter));
    let [only] = &body.chunks(1).filter(|stmt| raises(stmt)).collect::<Vec<_>>()[..] else {
        return None;
    };
    let source = only[0].as_for().filter(|it| !walk::has_loops(&it.body))?;
    let mut most = Some(0i64);
    walk::walk_stmts(&source.body, &mut |stmt| match &stmt.kind {
        StmtKind::Assign(var, value) if *var == counter => {
            let step = walk::as_increment(counter, value).filter(|it| it.0 == BinOp::Add);
            let step = step.and_then(|it| it.1.as_int()).filter(|step| (0..=64).contains(step));
            most = most.zip(step).map(|(sum, step)| sum + step);
        }
        _ => {}
    });
    let trips = Counted::of(&form.facts, source)?.trips(&form.facts);
    let last = Expr::binary(BinOp::Add, first.clone(), build::times(trips, Expr::int(most?)));
    Some([first, build::plus(last, 1)])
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
