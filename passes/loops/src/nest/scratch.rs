//! Arrays of a constant size, which a pass writes before it reads them.

use stripmine_analysis::Affine;
use stripmine_ir::loops::{Array, Block, Expr, Kernel, Place, Stmt, StmtKind, Storage, VarId};
use stripmine_ir::{Element, Scalar, Span};

/// Declares an array at the end of `block`, and gives a place in it. Each dimension comes as the
/// subscript of that place, which must be in bounds, and its extent.
pub fn declare(
    kernel: &mut Kernel,
    block: &mut Block,
    name: String,
    ty: Scalar,
    span: Span,
    dimensions: &[(Affine, i64)],
) -> Place {
    let shape = dimensions.iter().map(|(_, extent)| Expr::int(*extent)).collect();
    let (element, storage) = (Element::Scalar(ty), Storage::Local);
    let array = kernel.arrays.push(Array::dense(name, element, shape, storage, span));
    block.push(Stmt::new(StmtKind::Alloc { array, zeroed: false }, span));
    let indices = dimensions.iter().map(|(index, _)| index.to_expr());
    let mut place = Place::new(array, indices, Span::default());
    #[expect(
        clippy::disallowed_methods,
        reason = "the loop generator sizes the array for its own loops"
    )]
    place.subscripts.iter_mut().for_each(|subscript| subscript.vouch());
    place
}

/// Scalar expansion: a place where the `var` of one iteration can wait while others run.
pub fn for_variable(
    kernel: &mut Kernel,
    block: &mut Block,
    var: VarId,
    dimensions: &[(Affine, i64)],
) -> Place {
    let declared = &kernel.vars[var];
    let (name, ty, span) = (format!("{}_so_far", declared.name), declared.ty, declared.span);
    declare(kernel, block, name, ty, span, dimensions)
}

pub fn store(place: Place, value: Expr) -> Stmt {
    let span = place.span;
    Stmt::new(StmtKind::Store(place, value), span)
}
