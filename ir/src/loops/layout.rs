//! Where a place lies in its array. Every address in the compiler comes from here.

use super::{Expr, ExprKind, Kernel, Place};
use crate::{BinOp, Element};

/// A place is `offset + Σ subscript × stride` bytes into its array.
#[derive(Clone, Debug)]
pub struct Layout {
    /// One for each subscript of the place.
    pub dimensions: Vec<Dimension>,
    /// The sum of the offsets of the fields.
    pub offset: u64,
    /// What the place holds.
    pub element: Element,
    /// The size of the place in bytes, which for a part of an array is that of all its elements.
    pub bytes: Expr,
}

#[derive(Clone, Debug)]
pub struct Dimension {
    pub extent: Expr,
    /// In bytes.
    pub stride: Expr,
}

impl Kernel {
    pub fn layout(&self, place: &Place) -> Layout {
        let array = &self.arrays[place.array];
        let mut element = &array.element;
        let mut dimensions = Vec::with_capacity(place.subscripts.len());
        let extents = array.shape.iter().map(|extent| self.with_fixed_values(extent));
        let mut bytes = push_row_major(&mut dimensions, extents, element);
        let (mut offset, mut outer_rank) = (0, 0);
        for &field in &place.fields {
            let Element::Record(record) = element else { unreachable!("a scalar has no fields") };
            let field = &record.fields[field];
            element = &field.element;
            offset += field.offset;
            outer_rank = dimensions.len();
            let extents = field.shape.iter().map(|&extent| Expr::int(extent as i64));
            bytes = push_row_major(&mut dimensions, extents, element);
        }
        dimensions.truncate(place.subscripts.len());
        if let Some(innermost) = dimensions[outer_rank..].last() {
            bytes = innermost.stride.clone();
        }
        Layout { dimensions, offset, element: element.clone(), bytes }
    }

    /// `expr`, with the inputs that were fixed at compile time replaced by their values.
    fn with_fixed_values(&self, expr: &Expr) -> Expr {
        let mut expr = expr.clone();
        expr.walk_mut(&mut |part| {
            if let Some(value) = part.as_var().and_then(|var| self.vars[var].fixed) {
                part.kind = ExprKind::Const(value);
            }
        });
        expr
    }
}

/// Adds the dimensions of a dense array, and returns its size in bytes.
fn push_row_major(
    dimensions: &mut Vec<Dimension>,
    extents: impl DoubleEndedIterator<Item = Expr>,
    element: &Element,
) -> Expr {
    let first = dimensions.len();
    let mut stride = Expr::int(element.size() as i64);
    for extent in extents.rev() {
        let whole = match (extent.as_int(), stride.as_int()) {
            (Some(extent), Some(stride)) => Expr::int(extent.wrapping_mul(stride)),
            _ => Expr::binary(BinOp::Mul, extent.clone(), stride.clone()),
        };
        dimensions.push(Dimension { extent, stride: std::mem::replace(&mut stride, whole) });
    }
    dimensions[first..].reverse();
    stride
}
