//! The arguments of one call: sizes, data, addresses and overlaps.

mod build;
mod overlap;
mod recipe;

use std::ops::Range;

use stripmine_ir::loops::interpret::Argument;
use stripmine_ir::{Element, Scalar, Value};

pub use build::{Data, Variation};
pub use overlap::Sharing;
pub use recipe::Recipe;

#[derive(Clone)]
pub struct Call {
    /// The parameters, then the sizes. An array is an offset into `memory`.
    pub arguments: Vec<Argument>,
    pub memory: Vec<u8>,
    /// The parts of `memory` that are in use. Each holds one array, or several that overlap.
    pub buffers: Vec<Buffer>,
    pub arrays: Vec<ArrayArgument>,
    /// The scalars and overlaps, in the words of a recipe.
    summary: String,
}

#[derive(Clone)]
pub struct Buffer {
    pub bytes: Range<usize>,
    pub placement: Placement,
}

/// Where compiled code finds a buffer.
#[derive(Clone, Copy, Debug)]
pub enum Placement {
    /// It starts where an inaccessible page ends.
    AfterGuard,
    /// It ends where an inaccessible page starts.
    BeforeGuard,
    /// It starts this many bytes past a multiple of 64.
    Offset(usize),
}

#[derive(Clone)]
pub struct ArrayArgument {
    pub name: String,
    pub element: Element,
    pub writable: bool,
    pub bytes: Range<usize>,
}

impl Call {
    pub fn array(&self, name: &str) -> Option<&ArrayArgument> {
        self.arrays.iter().find(|array| array.name == name)
    }

    /// Fills an array with `values`, over and over.
    pub fn fill(&mut self, name: &str, values: &[Value]) {
        let scalars = self.array(name).expect("an array of that name").scalars();
        for ((at, _), value) in scalars.into_iter().zip(values.iter().cycle()) {
            value.write(&mut self.memory[at..]);
        }
    }

    /// Whether its arrays are disjoint, and its integers small.
    pub fn is_ordinary(&self) -> bool {
        let is_large = |argument: &Argument| matches!(argument, Argument::Scalar(value) if value.ty().is_integer() && value.as_i128().abs() > 1 << 15);
        let meet = |a: &Range<usize>, b: &Range<usize>| a.start.max(b.start) < a.end.min(b.end);
        let overlaps = |(at, a): (usize, &ArrayArgument)| {
            self.arrays[..at].iter().any(|b| meet(&a.bytes, &b.bytes))
        };
        !self.arguments.iter().any(is_large) && !self.arrays.iter().enumerate().any(overlaps)
    }

    /// Whether a byte belongs to two scalars of different types or addresses.
    pub fn has_punning(&self) -> bool {
        self.arrays.iter().enumerate().any(|(position, a)| {
            self.arrays[..position].iter().any(|b| {
                let overlap = a.bytes.start < b.bytes.end && b.bytes.start < a.bytes.end;
                let distance = a.bytes.start.abs_diff(b.bytes.start) as u64;
                overlap && (a.element != b.element || !distance.is_multiple_of(a.element.size()))
            })
        })
    }
}

impl std::fmt::Display for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let placements: Vec<_> = self.buffers.iter().map(|buffer| buffer.placement).collect();
        write!(f, "{}at {placements:?}", self.summary)
    }
}

impl ArrayArgument {
    /// The offset in the call's memory and the type of each scalar, in order.
    pub fn scalars(&self) -> Vec<(usize, Scalar)> {
        let mut scalars = Vec::new();
        push_scalars(&self.element, self.bytes.clone(), &mut scalars);
        scalars
    }
}

fn push_scalars(element: &Element, bytes: Range<usize>, scalars: &mut Vec<(usize, Scalar)>) {
    for at in bytes.step_by(element.size().max(1) as usize) {
        match element {
            Element::Scalar(ty) => scalars.push((at, *ty)),
            Element::Record(record) => {
                for field in &record.fields {
                    let start = at + field.offset as usize;
                    push_scalars(&field.element, start..start + field.size as usize, scalars);
                }
            }
        }
    }
}
