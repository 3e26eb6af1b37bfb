//! How an array lies in memory, as far as compiled code depends on it.

use smallvec::SmallVec;
use stripmine_ir::Scalar;
use stripmine_ir::loops::{
    ArrayId, Expr, ExprKind, Kernel, Param, Place, StmtKind, Storage, walk, walk_stmts_mut,
};

use crate::numpy::Geometry;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Default)]
pub struct Layout {
    /// Whether the code takes the dimensions in reverse, so that the nearest elements come last.
    pub is_transposed: bool,
    pub spacing: Spacing,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Default)]
pub enum Spacing {
    #[default]
    Dense,
    /// The last dimension is contiguous.
    Rows,
    Strided,
    /// Two elements may share a byte, as they do after `np.broadcast_to`.
    Overlapping,
}

impl Layout {
    #[inline]
    pub fn of(array: Geometry, item_size: usize) -> Layout {
        // Only a dimension with several elements has a stride that matters.
        let dimensions =
            || array.shape.iter().zip(array.strides).filter(|&(&extent, _)| extent != 1);
        let dense = |inner: isize, (&extent, &stride): (&usize, &isize)| {
            (stride == inner).then(|| inner.wrapping_mul(extent as isize))
        };
        let item = item_size as isize;
        if let ([extent], [stride]) = (array.shape, array.strides) {
            let spacing = match stride.unsigned_abs() {
                _ if *stride == item || *extent <= 1 => Spacing::Dense,
                distance if distance >= item_size => Spacing::Strided,
                _ => Spacing::Overlapping,
            };
            return Layout { is_transposed: false, spacing };
        }
        if dimensions().rev().try_fold(item, dense).is_some() || array.shape.contains(&0) {
            return Layout::default();
        }
        if dimensions().try_fold(item, dense).is_some() {
            return Layout { is_transposed: true, spacing: Spacing::Dense };
        }
        let [first, last] =
            [array.strides.first(), array.strides.last()].map(|it| it == Some(&item));
        let spacing = match first || last {
            _ if may_overlap_itself(array, item_size) => Spacing::Overlapping,
            true => Spacing::Rows,
            false => Spacing::Strided,
        };
        Layout { is_transposed: spacing == Spacing::Rows && !last, spacing }
    }

    /// How many of the code's first dimensions have a stride that only a call gives.
    pub fn unknown_strides(self, rank: usize) -> usize {
        match self.spacing {
            Spacing::Dense => 0,
            Spacing::Rows => rank - 1,
            Spacing::Strided | Spacing::Overlapping => rank,
        }
    }

    /// The extents or the strides of an array, in the code's order.
    #[inline]
    pub fn ordered<T: Copy>(self, values: &[T]) -> impl Iterator<Item = T> {
        (0..values.len())
            .map(move |at| values[if self.is_transposed { values.len() - 1 - at } else { at }])
    }
}

/// It does not if each dimension steps past all that those with shorter strides reach.
fn may_overlap_itself(array: Geometry, item_size: usize) -> bool {
    let strides = array.strides.iter().map(|stride| stride.unsigned_abs());
    let mut dimensions: SmallVec<[_; 8]> =
        strides.zip(array.shape).filter(|it| *it.1 > 1).collect();
    dimensions.sort_unstable();
    let step_past = |reach: usize, (stride, &extent): (usize, &usize)| {
        (stride >= reach).then(|| reach.saturating_add(stride.saturating_mul(extent - 1)))
    };
    dimensions.into_iter().try_fold(item_size, step_past).is_none()
}

/// Rewrites a `.loop` kernel for an argument with this `layout`. The strides that it then needs
/// are further parameters.
pub fn rewrite(kernel: &mut Kernel, array: ArrayId, layout: Layout) -> Result<(), String> {
    let (rank, span) = (kernel.arrays[array].shape.len(), kernel.arrays[array].span);
    if layout.is_transposed {
        if tests_overlap_of_part(kernel, array) {
            let name = &kernel.arrays[array].name;
            return Err(format!(
                "`{name}` must be in C order: the kernel tests its rows for overlap"
            ));
        }
        kernel.arrays[array].shape.reverse();
        for_each_access(kernel, array, |place| place.subscripts[..rank].reverse());
    }
    if layout.spacing != Spacing::Dense {
        let mut strides = vec![Expr::int(kernel.arrays[array].element.size() as i64); rank];
        for stride in &mut strides[..layout.unknown_strides(rank)] {
            let name = format!("{}_stride", kernel.arrays[array].name);
            let var = kernel.new_var(&name, Scalar::I64, false, span);
            kernel.params.push(Param::Scalar(var));
            *stride = kernel.read(var);
        }
        kernel.arrays[array].strides = Some(strides);
    }
    Ok(())
}

/// Leaves `restrict` to the caller. The code would take interleaved arrays to overlap.
pub fn drop_restrict(kernel: &mut Kernel) {
    for array in kernel.arrays.values_mut() {
        if let Storage::Param { restrict, .. } = &mut array.storage {
            *restrict = false;
        }
    }
}

/// A row of a transposed array is no place of its own.
fn tests_overlap_of_part(kernel: &Kernel, array: ArrayId) -> bool {
    let is_part = |place: &Place| place.array == array && !place.subscripts.is_empty();
    let mut found = false;
    walk::walk_exprs(&kernel.body, &mut |expr| {
        found |= matches!(&expr.kind, ExprKind::Relation(_, places) if places.iter().any(is_part));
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
