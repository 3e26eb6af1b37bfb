//! Arrays outside a kernel: in files, in text, generated, compared and shown.

pub mod compare;
mod dtype;
pub mod format;
pub mod generate;
pub mod inline;
mod literal;
pub mod load;
mod npy;
pub mod save;
pub mod show;
mod table;

use crate::{Element, Scalar, Value};

/// Dense elements in row-major order. A scalar or a single record has an empty shape.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub element: &'a Element,
    pub shape: &'a [u64],
    pub bytes: &'a [u8],
}

/// A run of scalars of one type inside an element.
#[derive(Clone, Copy)]
struct Run {
    ty: Scalar,
    offset: usize,
    count: usize,
}

impl Run {
    /// Visits the runs of `count` elements from `offset` on, in the order of their addresses.
    /// Padding is in none of them.
    fn for_each(element: &Element, offset: usize, count: usize, visit: &mut impl FnMut(Run)) {
        let record = match element {
            Element::Scalar(ty) => return visit(Run { ty: *ty, offset, count }),
            Element::Record(record) => record,
        };
        for start in (0..count).map(|k| offset + k * record.size as usize) {
            for field in &record.fields {
                let count = element_count(&field.element, field.size as usize);
                Run::for_each(&field.element, start + field.offset as usize, count, visit);
            }
        }
    }

    fn offsets(self) -> impl Iterator<Item = usize> {
        (0..self.count).map(move |k| self.offset + k * self.ty.bytes() as usize)
    }
}

/// Records without fields take no bytes, and count as none.
fn element_count(element: &Element, bytes: usize) -> usize {
    bytes.checked_div(element.size() as usize).unwrap_or(0)
}

impl View<'_> {
    /// The number of elements.
    pub fn length(&self) -> u64 {
        self.shape.iter().fold(1, |length, &extent| length.saturating_mul(extent))
    }

    /// Visits every scalar, with its offset in bytes.
    pub fn for_each_value(&self, mut visit: impl FnMut(usize, Value)) {
        Run::for_each(self.element, 0, element_count(self.element, self.bytes.len()), &mut |run| {
            run.offsets().for_each(|at| visit(at, Value::read(run.ty, &self.bytes[at..])));
        });
    }

    /// The subscripts and fields that lead to a byte, such as `[2, 0].pos[1]`.
    fn path_to(&self, mut offset: u64) -> String {
        let (mut element, mut shape, mut path) = (self.element, self.shape, String::new());
        loop {
            let mut index = offset / element.size();
            offset %= element.size();
            let mut subscripts = vec![0; shape.len()];
            for (subscript, extent) in subscripts.iter_mut().zip(shape).rev() {
                (*subscript, index) = (index % extent, index / extent);
            }
            if !shape.is_empty() {
                path += &format!("{subscripts:?}");
            }
            let Element::Record(record) = element else { return path };
            let holds =
                |field: &&crate::Field| (field.offset..field.offset + field.size).contains(&offset);
            let Some(field) = record.fields.iter().find(holds) else { return path };
            path += &format!(".{}", field.name);
            (element, shape, offset) = (&field.element, &field.shape, offset - field.offset);
        }
    }
}

/// `f32[2, 3]`, or `f32` for a scalar.
pub fn type_name(element: &Element, shape: &[u64]) -> String {
    match shape {
        [] => element.name().to_owned(),
        _ => format!("{}{shape:?}", element.name()),
    }
}
