//! Shuffles between groups of fields (`xyzxyz…`) and one vector for each field (`xx…`, `yy…`).
//!
//! Each field is a shuffle of its own, but the networks here have most of their steps in common,
//! and the builder shares those. A group of even size is halved by zipping or unzipping pairs of
//! registers. In a group of odd size, the lanes of one field all sit at different places in their
//! registers, so blends and one permutation are enough. With four lanes:
//!
//! ```text
//! x0 y0 z0 x1
//! y1 z1 x2 y2   blend   x0 x3 x2 x1   permute   x0 x1 x2 x3
//! z2 x3 y3 z3
//! ```
//!
//! AVX2 moves lanes cheaply only within 128-bit blocks. There the networks work on each block by
//! itself, and whole blocks are put in the right places before or after.

use stripmine_ir::Scalar;
use stripmine_ir::target::InstructionSet;
use stripmine_ir::vector::{Op, Type, Val};

use super::emitter::Emitter;
use super::vector::{Parts, Vector};

/// The largest group to build a network for.
const MAX_GROUP: u32 = 16;

/// A pattern that takes one field from each group.
struct Field {
    group: u32,
    index: u32,
    /// The lanes that the last source shares with the one before. It is loaded from further back if
    /// the end of the last group may not be read.
    overlap: u32,
}

impl Field {
    fn of(from: Type, sources: u32, pattern: &[u32]) -> Option<Field> {
        let (total, lanes, index) = (sources * from.lanes, pattern.len() as u32, pattern[0]);
        let group = total / lanes;
        let is_plausible =
            total == group * lanes && (2..=MAX_GROUP).contains(&group) && index < group;
        if !is_plausible || lanes * from.scalar.bytes() < 16 {
            return None;
        }
        let overlap = pattern.last()?.checked_sub(index + total - group)?;
        let place = |lane: u32| if lane < total - from.lanes { lane } else { lane + overlap };
        let fits = (0..).zip(pattern).all(|(k, &lane)| lane == place(index + k * group));
        (fits && overlap < group).then_some(Field { group, index, overlap })
    }
}

/// If `pattern` is a run of groups with a field from each of `count` sources: the source of each
/// field, and the place of the first lane among all the groups.
fn groups_put_together(lanes: u32, count: u32, pattern: &[u32]) -> Option<(Vec<u32>, u32)> {
    if !(2..=MAX_GROUP).contains(&count) || pattern.iter().any(|&lane| lane >= count * lanes) {
        return None;
    }
    let mut order: Vec<u32> = (0..count).collect();
    let mut start = pattern[0] % lanes * count + pattern[0] / lanes;
    // Only a pattern that shows every field can tell that the sources come in another order.
    if let Some(round) = pattern.get(..count as usize) {
        let in_first_group = round.iter().take_while(|&lane| lane % lanes == pattern[0] % lanes);
        start = (pattern[0] % lanes + 1) * count - in_first_group.count() as u32;
        (start..).zip(round).for_each(|(k, lane)| order[(k % count) as usize] = lane / lanes);
    }
    let is_next = |(k, &lane): (u32, &u32)| {
        k / count < lanes && lane == order[(k % count) as usize] * lanes + k / count
    };
    (start..).zip(pattern).all(is_next).then_some((order, start))
}

impl Emitter<'_> {
    /// The lanes of a register of type `ty` that one instruction can move among each other.
    fn unit(&self, ty: Type) -> u32 {
        let crosses_blocks = self.set.has_mask_registers() && self.set.has_lookup(ty);
        if crosses_blocks { ty.lanes } else { 16 / ty.scalar.bytes() }
    }

    /// The step in which a shuffle would like its sources to be loaded.
    pub fn preferred_step(&self, from: Type, sources: usize, pattern: &[u32]) -> Option<u32> {
        let field = Field::of(from, sources as u32, pattern)?;
        let register = self.register(from.with_lanes(pattern.len() as u32));
        (!self.sorts_last(register, field.group)).then(|| self.unit(register).min(from.lanes))
    }

    /// Whether to take groups apart in the blocks where they are, and sort the field afterwards.
    /// That takes whole groups in each block, and runs of lanes that one instruction can sort.
    fn sorts_last(&self, register: Type, group: u32) -> bool {
        self.set == InstructionSet::Avx2 && matches!(group, 2 | 4) && group <= self.unit(register)
    }

    /// Puts groups together from fields that are out of order, if no lane then leaves its block.
    /// `actual` is `pattern` in terms of where the lanes are.
    pub fn groups_within_blocks(
        &mut self,
        sources: &[Vector],
        pattern: &[u32],
        actual: &[u32],
    ) -> Option<Vector> {
        let (from, group) = (sources[0].ty, sources.len() as u32);
        let (order, start) = groups_put_together(from.lanes, group, pattern)?;
        let (ty, lanes) = (from.with_lanes(pattern.len() as u32), self.register(from).lanes);
        let unit = self.unit(self.register(from));
        let zipped = |k: u32| {
            let place = k / lanes % group * unit + k % unit;
            let lane = k / lanes / group * lanes + k % lanes / unit * unit + place / group;
            order[(place % group) as usize] * from.lanes + lane
        };
        let fills = ty.lanes >= lanes && from.lanes >= lanes && start.is_multiple_of(lanes);
        (fills && (start..).zip(actual).all(|(k, &lane)| lane == zipped(k))).then(|| {
            let fields: Vec<Vector> =
                order.iter().map(|&source| self.standard(&sources[source as usize])).collect();
            self.generate(ty, |e, _, first| {
                let register = (start + first) / lanes;
                let inputs: Parts =
                    fields.iter().map(|field| field.parts[(register / group) as usize]).collect();
                e.interleave(&inputs, register % group, unit)
            })
        })
    }

    /// Gives `None` if the shuffle neither takes groups apart nor puts them together.
    pub fn shuffle_groups(&mut self, sources: &[Vector], pattern: &[u32]) -> Option<Vector> {
        let (from, count) = (sources[0].ty, sources.len() as u32);
        let ty = from.with_lanes(pattern.len() as u32);
        let lanes = self.register(ty).lanes;
        if ty.lanes < lanes || from.lanes < lanes {
            return None;
        }
        if let Some(field) = Field::of(from, count, pattern) {
            let mut sources = sources.to_vec();
            let last = sources.last_mut().filter(|_| field.overlap > 0);
            last.into_iter().for_each(|last| *last = self.drop_lanes(last, field.overlap));
            return Some(self.take_field(&sources, ty, field.group, field.index));
        }
        let (order, start) = groups_put_together(from.lanes, count, pattern)?;
        let fields: Vec<Vector> =
            order.iter().map(|&source| sources[source as usize].clone()).collect();
        start.is_multiple_of(lanes).then(|| self.make_groups(&fields, ty, start))
    }

    /// Moves all lanes down by `count`, in the same layout.
    fn drop_lanes(&mut self, x: &Vector, count: u32) -> Vector {
        let lane = |lane: u32| if lane + count < x.ty.lanes { lane + count } else { Op::ANY_LANE };
        let part = |first: u32| self.permute(&x.parts, |k| lane(first + k));
        Vector::new(x.ty, (0..x.ty.lanes).step_by(x.step as usize).map(part).collect())
    }

    fn take_field(&mut self, sources: &[Vector], ty: Type, group: u32, field: u32) -> Vector {
        let register = self.register(ty);
        let unit = self.unit(register);
        let sorts_last = self.sorts_last(register, group);
        let by_unit = !sorts_last && sources.iter().all(|source| source.step == unit);
        let step = if by_unit { unit } else { register.lanes };
        let pieces: Parts =
            sources.iter().flat_map(|source| self.recut(source, step).parts).collect();
        self.generate(ty, |e, _, first| {
            let own = &pieces[(first * group / step) as usize..];
            if sorts_last {
                let unsorted = e.deinterleave(&own[..group as usize], field, unit);
                let (run, each) = (unit / group, register.lanes / group);
                return e
                    .permute(&[unsorted], |k| k % each / run * unit + k / each * run + k % run);
            }
            // Unit `u` of input `i` is unit `i` of the `u`th run of groups.
            let mut input = |i: u32| {
                if !by_unit {
                    return e.permute(own, |k| (k / unit * group + i) * unit + k % unit);
                }
                let units = (0..register.lanes / unit).map(|u| own[(u * group + i) as usize]);
                e.standard(&Vector::new(register, units.collect())).parts[0]
            };
            let inputs: Parts = (0..group).map(&mut input).collect();
            e.deinterleave(&inputs, field, unit)
        })
    }

    fn make_groups(&mut self, sources: &[Vector], ty: Type, start: u32) -> Vector {
        let (register, group) = (self.register(ty), sources.len() as u32);
        let (lanes, unit) = (register.lanes, self.unit(register));
        let fields: Vec<Vector> = sources.iter().map(|source| self.recut(source, lanes)).collect();
        self.generate(ty, |e, _, first| {
            let (part, index) = ((start + first) / lanes / group, (start + first) / lanes % group);
            let inputs: Parts = fields.iter().map(|field| field.parts[part as usize]).collect();
            let first_unit = index * lanes / unit;
            let wanted = first_unit..first_unit + lanes / unit;
            let outputs: Parts = wanted.map(|u| e.interleave(&inputs, u % group, unit)).collect();
            e.permute(&outputs, |k| {
                k / unit * lanes + (first_unit + k / unit) / group * unit + k % unit
            })
        })
    }

    /// One field of the groups that run through the same unit of all the inputs.
    fn deinterleave(&mut self, inputs: &[Val], field: u32, unit: u32) -> Val {
        let (group, ty) = (inputs.len() as u32, self.ty(inputs[0]));
        if group % 2 == 1 {
            let owner = |k: u32| (0..group).find(|i| (i * unit + k % unit) % group == field);
            let blended = self.permute(inputs, |k| owner(k).unwrap_or(0) * ty.lanes + k);
            return self
                .permute(&[blended], |k| k / unit * unit + (k % unit * group + field) % unit);
        }
        // x86 unzips only lanes of 32 bits or more. Sorting narrower ones by field makes each field
        // of a block one wide lane, and what remains is a transposition, which zipping does too.
        let unzips = ty.scalar.bits() >= 32 || self.set.is_neon() || unit * ty.scalar.bytes() > 16;
        if !unzips && group.is_power_of_two() && group <= unit {
            let run = unit / group;
            let wide = Scalar::integer(run * ty.scalar.bits(), false);
            let mut sort = |&input: &Val| {
                let sorted =
                    self.permute(&[input], |k| k / unit * unit + k % run * group + k % unit / run);
                self.bitcast(sorted, wide)
            };
            let sorted: Parts = inputs.iter().map(&mut sort).collect();
            let transposed = self.interleave(&sorted, field, group);
            return self.bitcast(transposed, ty.scalar);
        }
        let unzip = |pair: &[Val]| self.unzip([pair[0], pair[1]], field % 2, unit);
        let halved: Parts = inputs.chunks(2).map(unzip).collect();
        self.deinterleave(&halved, field / 2, unit)
    }

    /// Unit number `index` of the groups that the same unit of all the fields makes.
    fn interleave(&mut self, fields: &[Val], index: u32, unit: u32) -> Val {
        let (group, lanes) = (fields.len() as u32, self.ty(fields[0]).lanes);
        if group % 2 == 1 {
            let mut spread = |(field, &input): (u32, &Val)| {
                let origin = |k: u32| (0..unit).find(|i| (i * group + field) % unit == k % unit);
                self.permute(&[input], |k| k / unit * unit + origin(k).unwrap_or(0))
            };
            let spread: Parts = (0..).zip(fields).map(&mut spread).collect();
            return self.permute(&spread, |k| (index * unit + k % unit) % group * lanes + k);
        }
        let (low, high) = fields.split_at(fields.len() / 2);
        let first = index / (group / 2) * unit / 2;
        let zip = |(&a, &b): (&Val, &Val)| self.zip_lanes([a, b], first, unit);
        let halved: Parts = low.iter().zip(high).map(zip).collect();
        self.interleave(&halved, index % (group / 2), unit)
    }

    /// In each unit, the lanes of the two registers in turn, from lane `first` on.
    pub fn zip_lanes(&mut self, pair: [Val; 2], first: u32, unit: u32) -> Val {
        let lanes = self.ty(pair[0]).lanes;
        self.permute(&pair, |k| k % 2 * lanes + k / unit * unit + first + k % unit / 2)
    }

    /// In each unit, the even or the odd lanes of the first register and then those of the second.
    pub fn unzip(&mut self, pair: [Val; 2], parity: u32, unit: u32) -> Val {
        let lanes = self.ty(pair[0]).lanes;
        self.permute(&pair, |k| {
            let lane = k % unit * 2 + parity;
            lane / unit * lanes + k / unit * unit + lane % unit
        })
    }
}
