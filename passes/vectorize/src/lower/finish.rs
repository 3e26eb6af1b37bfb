//! Tells the optimizer what the vector IR does not say, and runs it.

use rustc_hash::FxHashMap;
use stripmine_analysis::Assumptions;
use stripmine_codegen::optimize::{Aliases, Hints, Inequality, optimize};
use stripmine_ir::Span;
use stripmine_ir::loops::{ArrayId, For};
use stripmine_ir::vector::{Address, Function, Op, Type, Val};

use super::loops::Trips;
use super::{Emitted, Lowerer};

#[derive(Default)]
pub(super) struct Notes<'a> {
    hints: Hints,
    /// The array of each access, and what has been tested where it is made.
    arrays: FxHashMap<Val, (ArrayId, &'a Assumptions)>,
    /// The blocks before this position have been offered for packing, or kept from it.
    sorted_blocks: usize,
    in_long_vector_loop: bool,
}

impl Lowerer<'_> {
    /// Emits a load or a store of `array`.
    pub(super) fn access(&mut self, array: ArrayId, op: Op, ty: Type) -> Val {
        let access = self.b.emit(op, ty);
        self.notes.arrays.insert(access, (array, self.job.assumptions));
        if ty.is_vector() && self.always_exists(array, access) {
            self.notes.hints.harmless.insert(access);
        }
        access
    }

    /// Whether `load` is of a fixed part of a parameter whose extents are constants.
    fn always_exists(&self, array: ArrayId, load: Val) -> bool {
        let Op::Load { address: Address { base, index: None, offset: offset @ 0.., .. }, .. } =
            *self.b.op(load)
        else {
            return false;
        };
        let declared = &self.kernel.arrays[array];
        let is_whole =
            declared.is_param() && declared.strides.is_none() && self.kernel.is_sized(array);
        let extents = declared.shape.iter().map(|extent| extent.as_int());
        let bytes =
            extents.into_iter().try_fold(declared.element.size() as i64, |a, b| a.checked_mul(b?));
        is_whole
            && self.bases.get(&array) == Some(&base)
            && bytes.is_some_and(|bytes| {
                i64::from(offset) + i64::from(self.b.ty(load).bytes()) <= bytes
            })
    }

    /// Runs `load`, whose loads of `array` may all be made before the innermost loop if `is_safe`.
    pub(super) fn speculating<T>(
        &mut self,
        array: ArrayId,
        is_safe: bool,
        load: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let first = self.b.function().insts.len();
        let result = load(self);
        let Notes { hints, arrays, .. } = &mut self.notes;
        let new =
            (first..self.b.function().insts.len()).map(|it| Val(it as u32)).filter(|_| is_safe);
        hints.speculable.extend(new.filter(|it| arrays.get(it).is_some_and(|it| it.0 == array)));
        result
    }

    pub(super) fn note_origin(&mut self, value: Val, origin: Span) {
        if self.job.plans.packs && !self.notes.in_long_vector_loop {
            self.notes.hints.origins.entry(value).or_insert(origin);
        }
    }

    /// Notes that the loop has `count` iterations from `counter` on, from the current block on.
    pub(super) fn note_bounds(&mut self, source: &For, trips: Trips, counter: Val, count: u32) {
        let step = self.b.as_const(trips.step).map(|step| step.as_i128().abs());
        let (Some(block), Some(step)) = (self.b.current(), step) else { return };
        let to_end = step * i128::from(count - 1) + i128::from(!source.inclusive);
        for (from, gap, to) in [(trips.bounds[0], 0, counter), (counter, to_end, trips.bounds[1])] {
            let (low, high) = if source.counts_down() { (to, from) } else { (from, to) };
            self.notes.hints.bounds.push((block, Inequality { low, gap, high }));
        }
    }

    /// Runs `lower` for a vector loop of several stages, whose scalar remainders are not worth packing.
    pub(super) fn without_packing(&mut self, lower: impl FnOnce(&mut Self)) {
        self.offer_blocks();
        let outer = std::mem::replace(&mut self.notes.in_long_vector_loop, true);
        lower(self);
        self.offer_blocks();
        self.notes.in_long_vector_loop = outer;
    }

    fn offer_blocks(&mut self) {
        let (order, notes) = (&self.b.function().order, &mut self.notes);
        let new = &order[std::mem::replace(&mut notes.sorted_blocks, order.len())..];
        if self.job.plans.packs && !notes.in_long_vector_loop {
            notes.hints.packable.extend(new);
        }
    }

    /// The optimized function, and the record of it.
    pub(super) fn finish(mut self) -> (Function, Emitted) {
        self.offer_blocks();
        let Lowerer { b, job, notes, mut emitted, is_trial, .. } = self;
        let are_apart = |a, b| match (notes.arrays.get(&a), notes.arrays.get(&b)) {
            // A plan that is chosen gets its assumptions.
            (Some(&(a, first)), Some(&(b, second))) if a != b => {
                is_trial
                    || !job.kernel.may_overlap(a, b)
                    || first.separate(a, b) && second.separate(a, b)
            }
            _ => false,
        };
        let mut function = b.finish();
        emitted.packed.extend(optimize(
            &mut function,
            Aliases(&are_apart),
            &notes.hints,
            job.target,
        ));
        (function, emitted)
    }
}
