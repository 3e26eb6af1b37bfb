//! Gathers and scatters.

use stripmine_ir::Scalar::{self, I64};
use stripmine_ir::vector::{Address, Op, Type, Val};
use stripmine_ir::{BinOp, CmpOp};

use super::emitter::{Emitter, doubled};
use super::vector::{Parts, Vector};

/// The addresses `base + indices[k] * scale`, where the mask is set.
pub(super) struct Places {
    pub base: Val,
    pub indices: Vector,
    pub scale: u8,
    pub mask: Option<Vector>,
    /// Memory that still holds the indices, as integers of this type. Loading each again is cheaper
    /// than taking it out of a register.
    pub origin: Option<(Address, Scalar)>,
    /// What the numbers there must be multiplied by.
    pub factor: i64,
}

/// The state of going through the places one by one, in order.
struct Walk {
    /// The address of zeros that the lanes which are masked off access instead, without a branch.
    decoy: Option<Val>,
    /// A word whose high half is the next index.
    pair: Option<Val>,
}

impl Emitter<'_> {
    pub fn gather(&mut self, ty: Type, places: &Places) -> Vector {
        let &Places { base, scale, .. } = places;
        let worthwhile = self.set.is_wide() && (self.fast_gather || places.mask.is_some());
        if let Some((indices, masks)) = self.in_registers(ty, places).filter(|_| worthwhile) {
            let register = ty.with_lanes(indices.step);
            let gather = |(k, &indices): (usize, &Val)| {
                let mask = masks.get(k).copied();
                self.b.emit(Op::Gather { base, indices, scale, mask }, register)
            };
            return Vector::new(ty, indices.parts.iter().enumerate().map(gather).collect());
        }
        let (mut walk, step) = (self.start_walk(places), self.standard_step(ty));
        let mut load = |e: &mut Self, lane: u32| {
            let address = e.place(places, lane, &mut walk);
            e.b.load(ty.scalar.into(), address, None)
        };
        self.generate(ty, |e, register, first| match ty.is_vector() {
            true => e.assemble(register, step, &mut |e, k| load(e, first + k)),
            false => load(e, 0),
        })
    }

    pub fn scatter(&mut self, x: &Vector, places: &Places) {
        let &Places { base, scale, .. } = places;
        let worthwhile =
            self.set.has_mask_registers() && (self.fast_gather || places.mask.is_some());
        if let Some((indices, masks)) = self.in_registers(x.ty, places).filter(|_| worthwhile) {
            let values = self.recut(x, indices.step).parts;
            for (k, (indices, value)) in indices.parts.into_iter().zip(values).enumerate() {
                let mask = masks.get(k).copied();
                self.b.emit(Op::Scatter { base, indices, scale, value, mask }, self.ty(value));
            }
            return;
        }
        // Without its mask, a lane takes a third of the instructions.
        match places.mask.as_ref().filter(|_| (2..=64).contains(&x.ty.lanes)) {
            Some(mask) => {
                let unmasked = Places { mask: None, indices: places.indices.clone(), ..*places };
                let each = |e: &mut Self, places| {
                    e.store_each(x, places);
                    Parts::new()
                };
                self.by_cases(mask, &[], |e| each(e, &unmasked), |e, _| each(e, places));
            }
            None => self.store_each(x, places),
        }
    }

    fn store_each(&mut self, x: &Vector, places: &Places) {
        let mut walk = self.start_walk(places);
        for lane in 0..x.ty.lanes {
            let address = self.place(places, lane, &mut walk);
            let value = if x.ty.is_vector() { self.lane(x, lane) } else { x.parts[0] };
            self.b.store(address, value, None);
        }
    }

    /// The indices and the masks of each instruction, if the types suit one.
    fn in_registers(&mut self, ty: Type, places: &Places) -> Option<(Vector, Parts)> {
        let step = self.conversion_step(ty, places.indices.ty.scalar);
        let narrower = ty.scalar.bytes().min(places.indices.ty.scalar.bytes());
        if narrower < 4 || step * narrower < 16 {
            return None;
        }
        let masks = places.mask.as_ref().map(|mask| self.recut(mask, step).parts);
        Some((self.recut(&places.indices, step), masks.unwrap_or_default()))
    }

    fn start_walk(&mut self, places: &Places) -> Walk {
        let decoy = places.mask.as_ref().map(|_| {
            let (address, zero) = (self.scratch(8), self.b.int(0));
            self.b.store(address, zero, None);
            address.base
        });
        Walk { decoy, pair: None }
    }

    fn place(&mut self, places: &Places, lane: u32, walk: &mut Walk) -> Address {
        let index = self.index(places, lane, &mut walk.pair);
        let index = self.binary_with(BinOp::Mul, index, places.factor);
        let (Some(mask), Some(decoy)) = (&places.mask, walk.decoy) else {
            return Address { index: Some((index, places.scale)), ..Address::new(places.base) };
        };
        let offset = self.binary_with(BinOp::Mul, index, places.scale);
        let real = self.binary_as(I64, BinOp::Add, offset, places.base);
        let is_set = self.mask_lane(mask, lane);
        Address::new(self.select(is_set, real, decoy))
    }

    /// A lane of a mask, as a scalar `bool`.
    pub fn mask_lane(&mut self, mask: &Vector, lane: u32) -> Val {
        if !mask.ty.is_vector() {
            return mask.parts[0];
        }
        let bits = self.mask_to_bits(&self.slice(mask, lane / mask.step * mask.step, mask.step));
        let bit = self.binary_with(BinOp::And, bits, 1u64 << (lane % mask.step));
        self.compare_with(CmpOp::Ne, bit, 0)
    }

    /// The next of the indices, as an `i64`.
    fn index(&mut self, places: &Places, lane: u32, pair: &mut Option<Val>) -> Val {
        let indices = &places.indices;
        let scalar = places.origin.map_or(indices.ty.scalar, |(_, scalar)| scalar);
        if let Some(pair) = pair.take() {
            let high = self.binary_with(BinOp::Shr, pair, 32);
            return self.b.cast(high, I64);
        }
        // Loads and moves out of vector registers are what limits this, so each fetches two indices.
        let in_pairs = scalar.bits() == 32 && indices.ty.is_vector();
        let word = if in_pairs { doubled(scalar) } else { scalar };
        let fetched = match places.origin {
            Some((address, _)) => {
                self.b.load(word.into(), address.advanced((lane * scalar.bytes()) as i32), None)
            }
            None if in_pairs => {
                let part = self.bitcast(indices.parts[(lane / indices.step) as usize], word);
                self.extract(part, lane % indices.step / 2)
            }
            None if indices.ty.is_vector() => self.lane(indices, lane),
            None => indices.parts[0],
        };
        *pair = in_pairs.then_some(fetched);
        let index = self.b.cast(fetched, scalar);
        self.b.cast(index, I64)
    }
}
