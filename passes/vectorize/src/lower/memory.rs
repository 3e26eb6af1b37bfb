//! Loads and stores of one scalar, or of consecutive lanes.

use stripmine_ir::loops::{ArrayId, Expr, Place};
use stripmine_ir::vector::{Address, Op, Type, Val};
use stripmine_ir::{CmpOp, Scalar};

use super::known::Cell;
use super::{Lowerer, Shape};
use crate::AccessMode;

impl Lowerer<'_> {
    pub(super) fn load(&mut self, place: &Place, ty: Scalar) -> Shape {
        let stored = match self.group {
            Some(_) => self.load_lanes(place),
            None => {
                let location = self.locate(place);
                self.emitted.access(place, false, AccessMode::Scalar, None);
                let (array, address, ty) = (place.array, location.address, location.ty.into());
                self.load_cell(Cell { array, address, ty, mask: None })
            }
        };
        let value = self.as_loaded(stored, ty);
        self.shape_of(value)
    }

    pub(super) fn store(&mut self, place: &Place, value: &Expr) {
        if self.group.is_some() {
            return self.store_lanes(place, value);
        }
        let location = self.locate(place);
        let value = self.uniform(value);
        let value = self.as_stored(value);
        self.emitted.access(place, true, AccessMode::Scalar, None);
        self.store_cell(place.array, location.address, value, None);
    }

    /// Loads from an array, unless the value is at hand.
    pub(super) fn load_cell(&mut self, cell: Cell) -> Val {
        self.known.content(&self.b, &cell).unwrap_or_else(|| {
            let value = self.access(
                cell.array,
                Op::Load { address: cell.address, mask: cell.mask },
                cell.ty,
            );
            self.known.remember(&self.b, cell, value);
            value
        })
    }

    pub(super) fn store_cell(
        &mut self,
        array: ArrayId,
        address: Address,
        value: Val,
        mask: Option<Val>,
    ) {
        let cell = Cell { array, address, ty: self.b.ty(value), mask };
        // Elements that the kernel has written anyway can be written again, which needs no mask.
        if let Some(mask) = mask.filter(|_| !self.job.target.has_mask_registers())
            && self.known.is_stored(&self.b, &cell)
        {
            let earlier = self.load_cell(Cell { mask: None, ..cell });
            let merged = self.b.select(mask, value, earlier);
            return self.store_cell(array, address, merged, None);
        }
        self.access(array, Op::Store { address, value, mask }, cell.ty);
        self.forget_overlapping(array);
        self.known.overwrite(&self.b, &cell);
        self.known.remember(&self.b, cell, value);
    }

    /// Forgets the contents of `array`, and of all that it may overlap.
    pub(super) fn forget_contents(&mut self, array: ArrayId) {
        self.forget_overlapping(array);
        self.known.forget_loads(|read| read == array);
    }

    fn forget_overlapping(&mut self, array: ArrayId) {
        let (kernel, assumptions) = (self.kernel, self.job.assumptions);
        self.known.forget_loads(|read| {
            kernel.may_overlap(read, array) && !assumptions.separate(read, array)
        });
    }

    /// Loads a scalar that is no element of an array.
    pub(super) fn load_scalar(&mut self, ty: Scalar, address: Address) -> Val {
        let stored = if ty == Scalar::Bool { Scalar::U8 } else { ty };
        let value = self.b.load(Type::from(stored), address, None);
        self.as_loaded(value, ty)
    }

    /// The inverse of [`Lowerer::as_stored`].
    pub(super) fn as_loaded(&mut self, stored: Val, ty: Scalar) -> Val {
        if ty == Scalar::Bool { self.b.compare_with(CmpOp::Ne, stored, 0) } else { stored }
    }

    /// A value as memory holds it: a `bool` is a byte.
    pub(super) fn as_stored(&mut self, value: Val) -> Val {
        if self.b.ty(value).scalar == Scalar::Bool { self.b.cast(value, Scalar::U8) } else { value }
    }
}
