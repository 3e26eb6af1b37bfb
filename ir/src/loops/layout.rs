//! Where a place lies in its array. Every address in the compiler comes from here.

use super::{ArrayId, Expr, ExprKind, Kernel, Place, Relation, build};
use crate::{BinOp, Element, UnOp};

/// A place is `offset + Σ subscript × stride` bytes into its array.
#[derive(Clone, Debug)]
pub struct Layout {
    /// One for each subscript of the place.
    pub dimensions: Vec<Dimension>,
    /// The sum of the offsets of the fields.
    pub offset: u64,
    /// What the place holds.
    pub element: Element,
}

/// The least range of bytes that holds all the elements of a place.
#[derive(Clone, Debug)]
pub struct Footprint {
    /// From the first element. It is 0 unless a stride is negative.
    pub start: Expr,
    pub bytes: Expr,
}

#[derive(Clone, Debug)]
pub struct Dimension {
    pub extent: Expr,
    /// In bytes.
    pub stride: Expr,
}

impl Layout {
    /// Whether the elements along the last subscript lie side by side.
    pub fn is_contiguous(&self) -> bool {
        let size = self.element.size() as i64;
        self.dimensions.last().is_some_and(|last| last.stride.as_int() == Some(size))
    }
}

impl Kernel {
    pub fn layout(&self, place: &Place) -> Layout {
        let mut layout = self.layout_in_full(place);
        layout.dimensions.truncate(place.subscripts.len());
        layout
    }

    /// The bytes from the start of one parameter to that of another.
    pub fn bytes_between(&self, from: ArrayId, to: ArrayId) -> Expr {
        let [from, to] = [from, to].map(|array| Place::new(array, [], self.arrays[array].span));
        Expr::relation(Relation::Offset, from, to)
    }

    /// In bytes, also for a dense array.
    pub fn strides(&self, array: ArrayId) -> Vec<Expr> {
        let whole = Place::new(array, [], self.arrays[array].span);
        self.layout_in_full(&whole).dimensions.into_iter().map(|it| it.stride).collect()
    }

    /// That of a scalar, or of the part of an array at which `place` stops short.
    pub fn footprint(&self, place: &Place) -> Footprint {
        let Layout { dimensions, element, .. } = self.layout_in_full(place);
        let open = &dimensions[place.subscripts.len()..];
        let (zero, item) = (Expr::int(0), Expr::int(element.size() as i64));
        if self.arrays[place.array].strides.is_none() || !place.fields.is_empty() {
            let bytes = open.first().map_or(item, |it| product(&it.extent, &it.stride));
            return Footprint { start: zero, bytes };
        }
        let (mut start, mut bytes) = (zero.clone(), item);
        for Dimension { extent, stride } in open {
            let reach = product(&build::plus(extent.clone(), -1), stride);
            let below = Expr::binary(BinOp::Min, reach.clone(), zero.clone());
            start = Expr::binary(BinOp::Add, start, below);
            bytes = Expr::binary(BinOp::Add, bytes, Expr::unary(UnOp::Abs, reach));
        }
        let extents = open.iter().map(|it| it.extent.clone());
        if let Some(least) = extents.reduce(|a, b| Expr::binary(BinOp::Min, a, b)) {
            bytes = product(&bytes, &Expr::binary(BinOp::Min, least, Expr::int(1)));
        }
        Footprint { start, bytes }
    }

    /// With a dimension for each subscript on the way to a scalar, even those that `place` lacks.
    fn layout_in_full(&self, place: &Place) -> Layout {
        let array = &self.arrays[place.array];
        let mut element = &array.element;
        let mut dimensions = Vec::with_capacity(place.subscripts.len());
        let extents = array.shape.iter().map(|extent| self.with_fixed_values(extent));
        match &array.strides {
            None => push_row_major(&mut dimensions, extents, element),
            Some(strides) => dimensions.extend(
                extents.zip(strides).map(|(extent, it)| Dimension { extent, stride: it.clone() }),
            ),
        }
        let mut offset = 0;
        for &field in &place.fields {
            let Element::Record(record) = element else { unreachable!("a scalar has no fields") };
            let field = &record.fields[field];
            element = &field.element;
            offset += field.offset;
            let extents = field.shape.iter().map(|&extent| Expr::int(extent as i64));
            push_row_major(&mut dimensions, extents, element);
        }
        Layout { dimensions, offset, element: element.clone() }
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

fn push_row_major(
    dimensions: &mut Vec<Dimension>,
    extents: impl DoubleEndedIterator<Item = Expr>,
    element: &Element,
) {
    let first = dimensions.len();
    for extent in extents.rev() {
        let inner = dimensions[first..].last();
        let item = || Expr::int(element.size() as i64);
        let stride = inner.map_or_else(item, |inner| product(&inner.extent, &inner.stride));
        dimensions.push(Dimension { extent, stride });
    }
    dimensions[first..].reverse();
}

fn product(a: &Expr, b: &Expr) -> Expr {
    match (a.as_int(), b.as_int()) {
        (Some(a), Some(b)) => Expr::int(a.wrapping_mul(b)),
        _ => Expr::binary(BinOp::Mul, a.clone(), b.clone()),
    }
}
