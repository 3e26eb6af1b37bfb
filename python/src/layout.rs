//! Rewrites a kernel for an argument that is not dense and row-major, so that it needs no copy.

use stripmine_ir::loops::{
    Access, Array, ArrayId, Expr, ExprKind, Kernel, Param, Place, StmtKind, Storage, Subscript,
    walk_exprs, walk_stmts_mut,
};
use stripmine_ir::{BinOp, Element, Scalar};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Dense,
    /// Fortran order. The caller passes the transpose, and `a[i, j]` becomes `a[j, i]`.
    Transposed,
    /// Any strides. The caller passes all the memory that the array spans, and after the other
    /// parameters a table of offsets for each dimension: `a[i, j]` becomes `a[rows[i] + columns[j]]`.
    /// The tables have the extents and the name of the array, so its bounds checks stay as they were.
    Scattered,
}

impl Layout {
    pub fn from_name(name: &str) -> Result<Layout, String> {
        match name {
            "dense" => Ok(Layout::Dense),
            "transposed" => Ok(Layout::Transposed),
            "scattered" => Ok(Layout::Scattered),
            _ => Err(format!("there is no layout {name:?}")),
        }
    }
}

pub fn rewrite(kernel: &mut Kernel, parameter: usize, layout: Layout) -> Result<(), String> {
    let array = match kernel.params.get(parameter) {
        Some(&Param::Array(array)) if layout != Layout::Dense => array,
        _ => return Ok(()),
    };
    let Array { name, shape, span, .. } = kernel.arrays[array].clone();
    if tests_overlap_of_part(kernel, array) {
        return Err(format!("`{name}` must be contiguous: the kernel tests its rows for overlap"));
    }
    let rank = shape.len();
    if layout == Layout::Transposed {
        kernel.arrays[array].shape.reverse();
        for_each_access(kernel, array, |place| place.subscripts[..rank].reverse());
        return Ok(());
    }
    let storage = Storage::Param { access: Access::Read, restrict: true };
    let table = Array::dense(name, Element::Scalar(Scalar::I64), vec![], storage, span);
    let tables: Vec<_> = (shape.into_iter())
        .map(|extent| kernel.arrays.push(Array { shape: vec![extent], ..table.clone() }))
        .collect();
    kernel.params.extend(tables.iter().copied().map(Param::Array));
    let length = kernel.new_var(&format!("span of {}", table.name), Scalar::I64, false, span);
    kernel.sizes.push(length);
    kernel.arrays[array].shape = vec![kernel.read(length)];
    for_each_access(kernel, array, |place| {
        let span = place.span;
        let offsets = place.subscripts.drain(..rank).zip(&tables).map(|(subscript, &table)| {
            Expr::load(Place::new(table, [subscript.index], span), Scalar::I64)
        });
        let index = offsets.reduce(|sum, offset| Expr::binary(BinOp::Add, sum, offset));
        let index = index.unwrap_or(Expr::int(0));
        place.subscripts.insert(0, Subscript { index, in_bounds: false });
    });
    Ok(())
}

/// A row of a rewritten array is no longer one range of bytes.
fn tests_overlap_of_part(kernel: &Kernel, array: ArrayId) -> bool {
    let mut found = false;
    walk_exprs(&kernel.body, &mut |expr| {
        if let ExprKind::Relation(_, places) = &expr.kind {
            found |=
                places.iter().any(|place| place.array == array && !place.subscripts.is_empty());
        }
    });
    found
}

fn for_each_access(kernel: &mut Kernel, array: ArrayId, visit: impl Fn(&mut Place)) {
    walk_stmts_mut(&mut kernel.body, &mut |stmt| {
        stmt.for_each_expr_mut(|expr| {
            expr.walk_mut(&mut |expr| match &mut expr.kind {
                ExprKind::Load(place) if place.array == array => visit(place),
                _ => {}
            })
        });
        match &mut stmt.kind {
            StmtKind::Store(place, _) if place.array == array => visit(place),
            _ => {}
        }
    });
}
