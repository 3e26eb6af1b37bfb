//! Arrays, and the places in them.

use std::ops::Range;
use std::rc::Rc;

use super::{Machine, Region, Step, fault};
use crate::loops::{ArrayId, Footprint, Place, Relation, Storage};
use crate::{FaultKind, Scalar, Value};

/// What scratch memory starts as, so that reading it before writing it shows.
const SCRATCH_BYTE: u8 = 0xa5;

/// What the name of an array stands for at present.
#[derive(Clone, Default)]
pub(super) struct Binding {
    /// The offset of its first byte in its region.
    pub start: usize,
    /// The bytes of a local array.
    local: Vec<u8>,
    /// How often the declaration of a local array has run.
    generation: u64,
    /// Those worked out so far. They hold as long as the array lives, since its extents do.
    geometries: Vec<Rc<Geometry>>,
}

/// A [`Layout`](crate::loops::Layout) as numbers, for all places with these fields and this rank.
struct Geometry {
    fields: Vec<usize>,
    /// The extent and the stride for each subscript.
    dimensions: Vec<(i64, i64)>,
    offset: usize,
    /// The start and the bytes of the [`Footprint`].
    footprint: (usize, usize),
}

impl Machine<'_> {
    pub(super) fn load(&mut self, place: &Place, ty: Scalar) -> Step<Value> {
        let (at, _) = self.locate(place)?;
        let bytes: &[u8] = match &self.kernel.arrays[place.array].storage {
            Storage::Param { .. } | Storage::View { .. } => self.memory,
            Storage::Local => &self.arrays[place.array].local,
            Storage::Constant(bytes) => bytes,
        };
        let value = Value::read(ty, &bytes[at..]);
        self.observe_memory(place, at, false, value);
        Ok(value)
    }

    pub(super) fn store(&mut self, place: &Place, value: Value) -> Step<()> {
        let (at, _) = self.locate(place)?;
        match self.region(place.array) == Region::Arguments {
            true => value.write(&mut self.memory[at..]),
            false => value.write(&mut self.arrays[place.array].local[at..]),
        }
        self.observe_memory(place, at, true, value);
        Ok(())
    }

    pub(super) fn relates(&mut self, relation: Relation, [a, b]: &[Place; 2]) -> Step<Value> {
        let together = self.region(a.array) == self.region(b.array);
        let ((a, a_bytes), (b, b_bytes)) = (self.locate(a)?, self.locate(b)?);
        let first_end = a_bytes.end.min(b_bytes.end);
        Ok(match relation {
            Relation::Disjoint => {
                (!together || first_end <= a_bytes.start.max(b_bytes.start)).into()
            }
            Relation::Identical => (together && a == b).into(),
            Relation::Offset => (b.wrapping_sub(a) as i64).into(),
        })
    }

    /// Gives a local array new memory, or finds that of a view. The extents have been checked.
    pub(super) fn allocate(&mut self, id: ArrayId, zeroed: bool) -> Step<()> {
        let array = &self.kernel.arrays[id];
        if let Storage::View { address } = array.storage {
            self.arrays[id] =
                Binding { start: self.vars[address].bits() as usize, ..Binding::default() };
            return Ok(());
        }
        let mut factors = vec![array.element.size() as i64];
        for extent in &array.shape {
            factors.push(self.int(extent)?);
        }
        let size = match factors.contains(&0) {
            true => Some(0),
            false => factors.into_iter().try_fold(1, i64::checked_mul),
        };
        let fill = if zeroed { 0 } else { SCRATCH_BYTE };
        let local = size.and_then(|size| try_filled(fill, size as usize)).ok_or_else(|| {
            fault(FaultKind::Allocation, array.span, &array.name, [size.unwrap_or(-1), 0])
        })?;
        if let Some(observer) = &mut self.observer {
            observer.allocated(local.len());
        }
        let generation = self.arrays[id].generation + 1;
        self.arrays[id] = Binding { local, generation, ..Binding::default() };
        Ok(())
    }

    pub(super) fn region(&self, array: ArrayId) -> Region {
        match self.kernel.arrays[array].storage {
            Storage::Param { .. } | Storage::View { .. } => Region::Arguments,
            Storage::Local => Region::Local(array, self.arrays[array].generation),
            Storage::Constant(_) => Region::Constant(array),
        }
    }

    /// Checks each subscript, and gives the offset of `place` in its region and its footprint.
    fn locate(&mut self, place: &Place) -> Step<(usize, Range<usize>)> {
        let geometry = self.geometry(place)?;
        let mut at = self.arrays[place.array].start + geometry.offset;
        for (subscript, &(extent, stride)) in place.subscripts.iter().zip(&geometry.dimensions) {
            let index = self.int(&subscript.index)?;
            if index < 0 || index >= extent {
                if let Some(observer) = self.observer.as_mut().filter(|_| subscript.is_in_bounds())
                {
                    observer.false_proof(place);
                }
                let name = &self.kernel.arrays[place.array].name;
                return Err(fault(FaultKind::OutOfBounds, place.span, name, [index, extent]));
            }
            // This wraps only in an empty array, where a later subscript fails.
            at = at.wrapping_add(index.wrapping_mul(stride) as usize);
        }
        let first = at.wrapping_add(geometry.footprint.0);
        Ok((at, first..first.saturating_add(geometry.footprint.1)))
    }

    fn geometry(&mut self, place: &Place) -> Step<Rc<Geometry>> {
        for known in &self.arrays[place.array].geometries {
            if known.dimensions.len() == place.subscripts.len() && known.fields == place.fields {
                return Ok(known.clone());
            }
        }
        // Working out an address is no part of the kernel's own arithmetic.
        let outside = (self.observer.take(), self.wrapped);
        let geometry = self.measure(place);
        (self.observer, self.wrapped) = outside;
        let geometry = Rc::new(geometry?);
        self.arrays[place.array].geometries.push(geometry.clone());
        Ok(geometry)
    }

    fn measure(&mut self, place: &Place) -> Step<Geometry> {
        let layout = self.kernel.layout(place);
        let mut dimensions = Vec::new();
        for dimension in &layout.dimensions {
            dimensions.push((self.int(&dimension.extent)?, self.int(&dimension.stride)?));
        }
        let Footprint { start, bytes } = self.kernel.footprint(place);
        let footprint = (self.int(&start)? as usize, self.int(&bytes)? as usize);
        let offset = layout.offset as usize;
        Ok(Geometry { fields: place.fields.clone(), dimensions, offset, footprint })
    }
}

/// `vec!` aborts when memory runs out, so ask first. It leaves zeroed pages untouched.
fn try_filled(byte: u8, size: usize) -> Option<Vec<u8>> {
    let mut trial = Vec::<u8>::new();
    trial.try_reserve_exact(size).ok()?;
    drop(std::hint::black_box(trial));
    Some(vec![byte; size])
}
