//! Scans: variables that each iteration both reads and passes on.
//!
//! The statements that update the variable run first, starting from a neutral value, which gives
//! what each lane's iteration *does* to it. Doing one thing after another is associative, so a
//! parallel prefix combines those in `log(lanes)` steps (Hillis and Steele, 1986, within 128 bits;
//! Sklansky, 1960, across them). For a running sum:
//!
//! ```text
//! terms             a     b       c         d
//! + shifted by 1    a     a+b     b+c       c+d
//! + shifted by 2    a     a+b     a+b+c     a+b+c+d
//! ```
//!
//! That gives each lane its starting value, and the body then runs as if nothing were carried.

use stripmine_analysis::recurrence::infinity;
use stripmine_ir::loops::VarId;
use stripmine_ir::vector::{Op, Type, Val};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp, Value};

use crate::lower::{Lowerer, Shape};
use crate::plan::{Scan, ScanStep};

/// Shuffles within this many bytes are cheap on every target.
const BLOCK_BYTES: u32 = 16;

/// What a run of iterations does to the variable, for each lane.
#[derive(Clone, Copy)]
struct Effect {
    /// The result for a neutral input.
    value: Val,
    /// How much of the input survives: a factor, a mask, or zero for all of it and all ones for none.
    /// For a clamped sum it is what is added to the input.
    survives: Option<Val>,
}

impl Lowerer<'_> {
    /// The state is a vector whose last lane is the variable. `bool`s are scanned as bytes.
    pub(super) fn open_scan(&mut self, scan: &Scan, lanes: u32) -> Val {
        let start = self.as_stored(self.scalar_var(scan.var));
        self.b.splat(start, lanes.min(self.register_lanes(self.b.ty(start).scalar)))
    }

    /// Returns the variable at the start of each lane's iteration, and advances `state`.
    pub(super) fn scan(&mut self, scan: &Scan, state: &mut Val) -> Shape {
        let ty = self.kernel.vars[scan.var].ty;
        let neutral = match scan.step {
            ScanStep::Fold(op) | ScanStep::Segmented { op: Some(op), .. } => op.identity(ty),
            _ => None,
        };
        let neutral = self.b.constant(neutral.unwrap_or(Value::zero(ty)), 1);
        self.vars.insert(scan.var, Shape::Uniform(neutral));
        self.block(&scan.slice);
        if !self.b.is_reachable() {
            return Shape::Uniform(neutral);
        }
        if let ScanStep::Clamped { op, bound, .. } = scan.step {
            let value = self.vector_var(bound);
            let own = Effect { value, survives: self.survival(scan.step, self.b.ty(value)) };
            return Shape::Varying(self.scan_clamped(scan.step, op, own, state));
        }
        let values = self.vector_var(scan.var);
        let (values, neutral) = (self.as_stored(values), self.as_stored(neutral));
        let effects =
            Effect { value: values, survives: self.survival(scan.step, self.b.ty(values)) };

        let starts = match scan.step {
            ScanStep::Fold(op @ (BinOp::Min | BinOp::Max)) => {
                self.scan_records(op, effects, neutral, state)
            }
            ScanStep::Segmented { op: None, keeps }
                if self.shifts_registers(self.b.ty(values).scalar) =>
            {
                let keeps = self.vector_var(keeps);
                self.fill_forward(values, keeps, state)
            }
            ScanStep::Segmented { op: Some(op), keeps }
                if self.shifts_registers(self.b.ty(values).scalar) =>
            {
                let keeps = self.vector_var(keeps);
                self.scan_under_masks(op, values, keeps, neutral, state)
            }
            step => self.scan_pieces(step, effects, neutral, state),
        };
        Shape::Varying(self.as_loaded(starts, ty))
    }

    /// The prefix of a clamped sum is taken in signed lanes, and may wrap where the source does not.
    fn scan_clamped(&mut self, step: ScanStep, op: BinOp, own: Effect, state: &mut Val) -> Val {
        let (ty, signed) = (self.b.ty(*state).scalar, self.b.ty(own.value).scalar);
        let (neutral, mut last) =
            (self.b.constant(infinity(op, signed), 1), self.b.cast(*state, signed));
        let starts = self.scan_pieces(step, own, neutral, &mut last);
        *state = self.b.cast(last, ty);
        self.b.cast(starts, ty)
    }

    /// A running minimum or maximum seldom changes, and then needs no prefix.
    fn scan_records(&mut self, op: BinOp, own: Effect, neutral: Val, state: &mut Val) -> Val {
        let unchanged = self.repeated(*state, self.lanes());
        let order = if op == BinOp::Min { CmpOp::Lt } else { CmpOp::Gt };
        let beats = self.b.compare(order, own.value, unchanged);
        let any = self.b.reduce(BinOp::Or, beats);
        let after = self.new_join(Vec::new(), &[self.b.ty(unchanged), self.b.ty(*state)]);
        let (none, skip) = (self.not(any), self.edge_to(&after, &[unchanged, *state]));
        self.b.exit_if(none, skip);
        let starts = self.scan_pieces(ScanStep::Fold(op), own, neutral, state);
        self.jump_to(&after, &[starts, *state]);
        let joined = self.start_join(&after);
        *state = joined[1];
        joined[0]
    }

    /// The starting values of a variable that some lanes replace by their `values`. A prefix maximum, in bytes
    /// and so for several registers at once, finds the lane that each takes its value from.
    fn fill_forward(&mut self, values: Val, keeps: Val, state: &mut Val) -> Val {
        let (ty, lanes) = (self.b.ty(*state), self.lanes());
        let bytes = Type::new(Scalar::U8, lanes);
        // These number the lanes of the state, and then those of a register of values.
        let own = self.b.integers(bytes, |lane| (ty.lanes + lane % ty.lanes).into());
        let earlier = self.b.integer(bytes, (ty.lanes - 1).into());
        let mut sources = self.b.select(keeps, earlier, own);
        for distance in (0..ty.lanes.ilog2()).map(|power| 1 << power) {
            let from = |lane: u32| if lane % ty.lanes < distance { lane } else { lane - distance };
            let shifted = self.b.shuffle(&[sources], (0..lanes).map(from));
            sources = self.b.binary(BinOp::Max, sources, shifted);
        }
        let mut starts = Vec::new();
        for first in (0..lanes).step_by(ty.lanes as usize) {
            let (own, before) = (self.b.slice(values, first, ty.lanes), *state);
            let indices = self.b.slice(sources, first, ty.lanes);
            let (table, indices) =
                (self.b.concat(&[before, own]), self.b.cast(indices, ty.scalar.unsigned()));
            *state = self.b.emit(Op::Lookup { table, indices }, ty);
            starts.push(self.b.shuffle(&[before, *state], ty.lanes - 1..2 * ty.lanes - 1));
        }
        self.b.concat(&starts)
    }

    fn scan_pieces(&mut self, step: ScanStep, all: Effect, neutral: Val, state: &mut Val) -> Val {
        let piece = self.b.ty(*state).lanes;
        let starts: Vec<Val> = (0..self.lanes() / piece)
            .map(|index| {
                let own = self.map(all, |this, all| this.b.slice(all, index * piece, piece));
                self.scan_piece(step, own, neutral, state)
            })
            .collect();
        self.b.concat(&starts)
    }

    fn survival(&mut self, step: ScanStep, ty: Type) -> Option<Val> {
        let as_mask = |this: &mut Self, keeps: VarId| {
            let keeps = this.vector_var(keeps);
            let [ones, zero] =
                [-1, 0].map(|it| this.b.integer(ty.with_scalar(ty.scalar.signed()), it));
            this.b.select(keeps, zero, ones)
        };
        match step {
            ScanStep::Replace | ScanStep::Fold(_) => None,
            ScanStep::Segmented { keeps, .. } => Some(as_mask(self, keeps)),
            ScanStep::Linear { factor: it } | ScanStep::Clamped { offset: it, .. } => {
                Some(self.vector_var(it))
            }
        }
    }

    /// The starting values for one register of lanes.
    fn scan_piece(&mut self, step: ScanStep, own: Effect, neutral: Val, state: &mut Val) -> Val {
        let (ty, before) = (self.b.ty(own.value), *state);
        let last = ty.lanes - 1;
        let shifted =
            |this: &mut Self, ends| this.b.shuffle(&[before, ends], last..last + ty.lanes);
        if let ScanStep::Replace = step {
            *state = own.value;
            return shifted(self, own.value);
        }
        let prefix = self.prefix(step, own, neutral);
        let input = Effect { value: before, survives: None };
        let ends = self.then(step, input, prefix).value;
        // Not the last lane of `ends`: that shuffle would be on the path from group to group.
        let whole = self.map(prefix, |this, all| {
            let (block, ends) = this.block_ends(all);
            this.b.shuffle(&[ends], (0..ty.lanes).map(|lane| ty.lanes - block + lane % block))
        });
        *state = self.then(step, input, whole).value;
        match step {
            ScanStep::Fold(BinOp::Add) if ty.scalar.is_integer() => {
                self.b.binary(BinOp::Sub, ends, own.value)
            }
            ScanStep::Fold(BinOp::Xor) => self.b.binary(BinOp::Xor, ends, own.value),
            ScanStep::Clamped { .. } => {
                let starts = shifted(self, ends);
                let one_by_one = self.then(step, Effect { value: starts, survives: None }, own);
                let differs = self.b.compare(CmpOp::Ne, one_by_one.value, ends);
                self.bail_if(differs);
                starts
            }
            _ => shifted(self, ends),
        }
    }

    /// The starting values of a segmented scan. Each step is one shift and one masked operation.
    fn scan_under_masks(
        &mut self,
        op: BinOp,
        all: Val,
        keeps: Val,
        neutral: Val,
        state: &mut Val,
    ) -> Val {
        let lanes = self.b.ty(*state).lanes;
        let (nothing, reaches) = (self.b.splat(neutral, lanes), self.reaches(keeps, lanes));
        let mut starts = Vec::new();
        for first in (0..self.lanes()).step_by(lanes as usize) {
            let (before, mut values) = (*state, self.b.slice(all, first, lanes));
            for (power, &reaches) in reaches.iter().enumerate() {
                let earlier = match 1 << power {
                    distance if distance < lanes => {
                        self.b.shuffle(&[nothing, values], lanes - distance..2 * lanes - distance)
                    }
                    _ => self.b.shuffle(&[before], (0..lanes).map(|_| lanes - 1)),
                };
                let (mask, joined) =
                    (self.b.slice(reaches, first, lanes), self.b.binary(op, earlier, values));
                values = self.b.select(mask, joined, values);
            }
            starts.push(self.b.shuffle(&[before, values], lanes - 1..2 * lanes - 1));
            *state = values;
        }
        self.b.concat(&starts)
    }

    /// For 1, 2, 4 and so on up to `lanes`, the lanes at which that many in a row, or all since the start of
    /// their register, `keep` the variable. It is worked out in the bits of scalars, for 64 lanes at once.
    fn reaches(&mut self, keeps: Val, lanes: u32) -> Vec<Val> {
        let word = self.b.ty(keeps).with_lanes(self.lanes().min(64));
        let mut masks = vec![Vec::new(); lanes.ilog2() as usize + 1];
        for first in (0..self.lanes()).step_by(word.lanes as usize) {
            let own = self.b.slice(keeps, first, word.lanes);
            let mut bits = self.b.emit(Op::MaskToBits(own), Scalar::U64.into());
            masks[0].push(own);
            for (power, masks) in masks[1..].iter_mut().enumerate() {
                let at_start = (0..word.lanes).filter(|lane| lane % lanes < 1 << power);
                let further = self.b.binary_with(BinOp::Shl, bits, 1u32 << power);
                let further = self.b.binary_with(
                    BinOp::Or,
                    further,
                    at_start.map(|lane| 1u64 << lane).sum::<u64>(),
                );
                bits = self.b.binary(BinOp::And, bits, further);
                masks.push(self.b.emit(Op::MaskFromBits(bits), word));
            }
        }
        masks.iter().map(|words| self.b.concat(words)).collect()
    }

    /// For each lane, the effect of all lanes up to and including it.
    fn prefix(&mut self, step: ScanStep, mut effects: Effect, neutral: Val) -> Effect {
        let ty = self.b.ty(effects.value);
        let all_survives = effects.survives.map(|survives| {
            let ty = self.b.ty(survives);
            let op = if let ScanStep::Linear { .. } = step { BinOp::Mul } else { BinOp::Or };
            self.identity(op, ty)
        });
        let nothing = Effect { value: self.b.splat(neutral, ty.lanes), survives: all_survives };
        let block = self.block_lanes(ty);
        for distance in (0..ty.lanes.ilog2()).map(|power| 1 << power) {
            let source = |lane: u32| match distance < block {
                true => (lane % block >= distance).then(|| lane - distance),
                false => (lane & distance != 0)
                    .then(|| lane / distance * distance - block + lane % block),
            };
            // Any lane of `nothing` would do, and these make it one shift of the pair.
            let filler = ty.lanes + block.saturating_sub(distance);
            let pattern = (0..ty.lanes).map(|lane| source(lane).unwrap_or(filler + lane));
            let from = match distance < block {
                true => effects,
                false => self.map(effects, |this, all| this.block_ends(all).1),
            };
            // Where doing a thing twice changes nothing, a lane with no partner can take itself.
            let value = match step {
                ScanStep::Fold(BinOp::Min | BinOp::Max) if distance < block => {
                    let earlier = (0..ty.lanes).map(|lane| source(lane).unwrap_or(lane));
                    self.b.shuffle(&[from.value], earlier)
                }
                _ => self.b.shuffle(&[from.value, nothing.value], pattern.clone()),
            };
            let survives = from.survives.zip(nothing.survives);
            let survives = survives.map(|(own, all)| self.b.shuffle(&[own, all], pattern));
            effects = self.then(step, Effect { value, survives }, effects);
        }
        effects
    }

    /// Whether one instruction shifts a whole register by any number of such lanes, and under a mask.
    fn shifts_registers(&self, lane: Scalar) -> bool {
        self.job.target.has_mask_registers() && lane.bytes() >= 4
    }

    /// The lanes within which a shift is cheap.
    fn block_lanes(&self, ty: Type) -> u32 {
        match self.shifts_registers(ty.scalar) {
            true => ty.lanes,
            false => ty.lanes.min(BLOCK_BYTES / ty.scalar.bytes()),
        }
    }

    /// The lanes in a block, and `vector` with each block full of its last lane. Whole blocks then move
    /// more cheaply than single lanes would.
    fn block_ends(&mut self, vector: Val) -> (u32, Val) {
        let ty = self.b.ty(vector);
        let block = self.block_lanes(ty);
        (block, self.b.shuffle(&[vector], (0..ty.lanes).map(|lane| lane | (block - 1))))
    }

    /// The effect of `first` and then `second`.
    fn then(&mut self, step: ScanStep, first: Effect, second: Effect) -> Effect {
        let ty = self.b.ty(second.value);
        let (value, both) = match (step, second.survives) {
            (ScanStep::Clamped { op, .. }, Some(offset)) => {
                let moved = self.b.binary(BinOp::Add, first.value, offset);
                (self.b.binary(op, moved, second.value), BinOp::Add)
            }
            // A run that does nothing has the value zero, so a reset only has to clear the input.
            (ScanStep::Segmented { op, .. }, Some(resets))
                if ty.scalar.is_integer()
                    && matches!(op, None | Some(BinOp::Add | BinOp::Or | BinOp::Xor)) =>
            {
                let keeps = self.b.unary(UnOp::Not, resets);
                let keeps = self.b.cast(keeps, ty.scalar);
                let kept = self.b.binary(BinOp::And, first.value, keeps);
                (self.b.binary(op.unwrap_or(BinOp::Or), kept, second.value), BinOp::Or)
            }
            (ScanStep::Segmented { op, .. }, Some(resets)) => {
                let kept =
                    op.map_or(first.value, |op| self.b.binary(op, first.value, second.value));
                let resets = self.b.compare_with(CmpOp::Lt, resets, 0);
                (self.b.select(resets, second.value, kept), BinOp::Or)
            }
            (_, Some(factor)) if ty.scalar.is_float() && self.job.target.has_fma() => {
                (self.b.emit(Op::Fma(factor, first.value, second.value), ty), BinOp::Mul)
            }
            (_, Some(factor)) => {
                let scaled = self.b.binary(BinOp::Mul, factor, first.value);
                (self.b.binary(BinOp::Add, scaled, second.value), BinOp::Mul)
            }
            (ScanStep::Fold(op), None) => (self.b.binary(op, first.value, second.value), op),
            (_, None) => return second,
        };
        let survives = first.survives.zip(second.survives).map(|(a, b)| self.b.binary(both, a, b));
        // A sum of infinities must stay one.
        let survives = survives.map(|sum| match step {
            ScanStep::Clamped { op, .. } => self.at_most_infinite(op, sum),
            _ => sum,
        });
        Effect { value, survives }
    }

    fn at_most_infinite(&mut self, op: BinOp, sum: Val) -> Val {
        let limit = infinity(op, self.b.ty(sum).scalar).as_i128();
        self.b.binary_with(op, sum, limit)
    }

    fn map(&mut self, effect: Effect, change: impl Fn(&mut Self, Val) -> Val) -> Effect {
        let value = change(self, effect.value);
        Effect { value, survives: effect.survives.map(|survives| change(self, survives)) }
    }
}
