//! Leaves lanes out of order for as long as nothing can tell.
//!
//! On AVX2 many expansions are cheap work within 128-bit blocks, and then a dear shuffle across them
//! to put the lanes in order. That last shuffle is put off here. Operations on single lanes do not
//! care, so it moves past them, and it often cancels: the one after separating the parts of complex
//! numbers undoes the one before joining them, a widening undoes a narrowing, and a reversed load a
//! reversed store. On NEON and AVX-512, only a reversal is put off.

use std::rc::Rc;

use stripmine_ir::Scalar::Bool;
use stripmine_ir::target::InstructionSet;
use stripmine_ir::vector::{Op, Val};

use super::rebuild::Rebuilder;
use super::vector::{Parts, Vector};

/// For each lane of a value, the lane of its registers that holds it.
pub(super) type Order = Rc<[u32]>;

impl Rebuilder<'_> {
    /// Translates an instruction, and records the order of its lanes.
    pub fn translate_in_any_order(&mut self, value: Val) -> Option<Vector> {
        let (op, ty) = (self.source.op(value), self.source.ty(value));
        if let Some(field) = self.converted_field(op, ty.scalar) {
            return Some(field);
        }
        if !self.e.set.is_wide() && !self.e.set.is_neon() {
            return self.translate(value);
        }
        if let Some(joined) = self.join_out_of_order(op) {
            return Some(joined);
        }
        let mut order = self.shared_order(value);
        self.ignores_order = order.is_some();
        let mut result = self.translate(value);
        self.ignores_order = false;

        let may_end_in_shuffle = match *op {
            Op::Shuffle(_, ref pattern) if self.e.set != InstructionSet::Avx2 => {
                ty.scalar != Bool && pattern.iter().copied().eq((0..ty.lanes).rev())
            }
            _ if self.e.set != InstructionSet::Avx2 => false,
            Op::Cast(x) | Op::SaturatingCast(x) => self.source.ty(x).scalar != Bool,
            Op::Shuffle(..) => ty.scalar != Bool,
            _ => false,
        };
        if may_end_in_shuffle && let Some((unshuffled, own)) = self.peel(result.as_ref()?) {
            let inherited = |k: u32| order.as_ref().map_or(k, |order| order[k as usize]);
            order = Some((0..ty.lanes).map(|k| own[inherited(k) as usize]).collect());
            result = Some(unshuffled);
        }
        if let Some(order) =
            order.filter(|order| ty.is_vector() && !order.iter().copied().eq(0..ty.lanes))
        {
            self.orders.insert(value, order);
        }
        result
    }

    /// The order that the operands have in common, if the instruction works in any order.
    fn shared_order(&self, value: Val) -> Option<Order> {
        let (source, op) = (self.source, self.source.op(value));
        let is_indifferent = match *op {
            Op::Unary(..) | Op::Binary(..) | Op::Compare(..) | Op::Fma(..) | Op::Select(..) => true,
            Op::Cast(_) | Op::SaturatingCast(_) | Op::Saturating(..) | Op::Average(..) => true,
            Op::Bitcast(x) => source.ty(x).lanes == source.ty(value).lanes,
            Op::Lookup { table, indices } => {
                return self
                    .orders
                    .get(&indices)
                    .filter(|_| !self.orders.contains_key(&table))
                    .cloned();
            }
            Op::Reduce(_, x) => !source.ty(x).scalar.is_float(),
            _ => false,
        };
        if self.orders.is_empty() || !is_indifferent {
            return None;
        }
        let (mut first, mut agree) = (None, true);
        op.for_each_operand(|x| {
            if source.ty(x).is_vector() && !matches!(source.op(x), Op::Const(_) | Op::Splat(_)) {
                agree &= *first.get_or_insert(self.orders.get(&x)) == self.orders.get(&x);
            }
        });
        first.flatten().filter(|_| agree).cloned()
    }

    /// If the parts are shuffles across blocks that use each lane of as many registers once: those
    /// registers, and the order in which they hold the lanes.
    fn peel(&mut self, x: &Vector) -> Option<(Vector, Vec<u32>)> {
        // NEON has one block, and any move within it counts.
        let block = if self.e.set.is_neon() { 1 } else { 16 / x.ty.scalar.bytes() };
        let b = &self.e.b;
        let (mut registers, mut order) = (Parts::new(), Vec::new());
        for &part in &x.parts {
            let part = if let &Op::Bitcast(original) = b.op(part) { original } else { part };
            let Op::Shuffle(sources, pattern) = b.op(part) else { return None };
            if b.ty(sources[0]) != b.ty(part) || b.ty(part).lanes != x.step {
                return None;
            }
            for &lane in pattern.iter() {
                let source = *sources.get((lane / x.step) as usize)?;
                let index =
                    registers.iter().position(|&known| known == source).unwrap_or_else(|| {
                        registers.push(source);
                        registers.len() - 1
                    });
                order.push(index as u32 * x.step + lane % x.step);
            }
        }
        let mut sorted = order.clone();
        sorted.sort_unstable();
        let crosses = (0..).zip(&order).any(|(k, lane): (u32, _)| k / block != lane / block);
        (crosses && sorted.into_iter().eq(0..x.ty.lanes)).then(|| {
            let parts = registers.iter().map(|&register| self.e.bitcast(register, x.ty.scalar));
            (Vector::new(x.ty, parts.collect()), order)
        })
    }

    /// A shuffle of sources that are out of order, if that makes it simpler.
    fn join_out_of_order(&mut self, op: &Op) -> Option<Vector> {
        let Op::Shuffle(sources, pattern) = op else { return None };
        let order = self.orders.get(&sources[0])?.clone();
        let ty = self.source.ty(sources[0]);
        let alike = |x: &Val| {
            self.orders.get(x) == Some(&order)
                || matches!(self.source.op(*x), Op::Const(_) | Op::Splat(_))
        };
        let joins_masks = ty.scalar == Bool && sources.len() > 1;
        if joins_masks || !sources.iter().all(alike) || pattern.contains(&Op::ANY_LANE) {
            return None;
        }
        let held_at = |&lane: &u32| lane / ty.lanes * ty.lanes + order[(lane % ty.lanes) as usize];
        let actual: Vec<u32> = pattern.iter().map(held_at).collect();
        let sources: Vec<Vector> = sources.iter().map(|&x| self.as_held(x).clone()).collect();
        match sources[..] {
            [ref only] if ty.scalar == Bool => {
                actual.iter().copied().eq(0..ty.lanes).then(|| only.clone())
            }
            [ref only] => {
                let in_place =
                    (0..).zip(&actual).all(|(k, lane)| lane % only.step == k % only.step);
                in_place.then(|| self.e.shuffle(&sources, &actual))
            }
            _ => self.e.groups_within_blocks(&sources, pattern, &actual),
        }
    }

    /// A value in whatever layout it was made, but with its lanes in order if that matters now.
    pub fn as_made(&mut self, value: Val) -> Vector {
        let held = self.as_held(value).clone();
        match self.orders.get(&value).filter(|_| !self.ignores_order) {
            Some(order) if self.source.ty(value).scalar == Bool => {
                self.e.shuffle_masks(&[held], order)
            }
            Some(order) => self.e.shuffle(&[held], order),
            None => held,
        }
    }
}
