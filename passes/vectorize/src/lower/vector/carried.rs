//! Carries variables from one group to the next. Each kind has a file of its own for the details.
//!
//! A stage *opens* a variable, which turns its scalar into the state that goes round the loop, runs
//! groups on that state, and *closes* it into a scalar again.

use stripmine_ir::loops::VarId;
use stripmine_ir::vector::{Edge, Val};
use stripmine_ir::{BinOp, UnOp, Value};

use super::stages::VectorLoop;
use crate::lower::{Lowerer, Shape};
use crate::plan::{Bits, Carried, LaneBody, Selection};

/// The values that go round a vector loop beside its counter.
#[derive(Clone)]
pub(super) struct States {
    /// Those of each carried variable, in the order of the plan.
    carried: Vec<Vec<Val>>,
    /// The number of the group's first iteration in its chunk, in every lane of one register.
    position: Option<Val>,
}

impl States {
    pub fn values(&self, counter: Val) -> Vec<Val> {
        [counter]
            .iter()
            .chain(self.carried.iter().flatten())
            .chain(&self.position)
            .copied()
            .collect()
    }

    /// The inverse of [`States::values`]. Returns the counter.
    pub fn set_values(&mut self, values: &[Val]) -> Val {
        let slots = self.carried.iter_mut().flatten().chain(&mut self.position);
        slots.zip(&values[1..]).for_each(|(slot, &value)| *slot = value);
        values[0]
    }
}

impl<'a> Lowerer<'a> {
    /// The most iterations that a stage may run between opening and closing.
    pub(super) fn chunk_limit(&self, body: &LaneBody) -> Option<u32> {
        let stamps = body.position.map(|position| self.kernel.vars[position].ty.bits());
        let stamps = stamps.filter(|&bits| bits < 64).map(|bits| 1 << (bits - 2));
        let buffers = body.cursors().filter_map(|cursor| self.buffered_iterations(cursor));
        buffers.chain(stamps).min()
    }

    pub(super) fn open_carried(
        &mut self,
        body: &LaneBody,
        lanes: u32,
        accumulators: &[Val],
    ) -> States {
        let (mut accumulators, mut buffers) = (accumulators.iter().copied(), 0);
        let open = |carried: &Carried| match *carried {
            Carried::Reduction { op, .. } => {
                vec![self.open_reduction(op, accumulators.next().expect("one each"), lanes)]
            }
            Carried::Last { var } | Carried::Extremum { var, .. } => {
                vec![self.splat_var(var, lanes)]
            }
            Carried::Delay(ref delay) => vec![self.open_delay(delay)],
            Carried::Selection(ref selection) => self.open_selection(selection, lanes),
            Carried::Scan(ref scan) => vec![self.open_scan(scan, lanes)],
            Carried::Cursor(ref cursor) => self.open_cursor(cursor, &mut buffers),
            Carried::Bits(Bits { var, .. }) => vec![self.scalar_var(var)],
        };
        let carried = body.carried.iter().map(open).collect();
        let position = body.position.map(|position| {
            let ty = self.kernel.vars[position].ty;
            self.b.constant(Value::zero(ty), lanes.min(self.register_lanes(ty)))
        });
        States { carried, position }
    }

    /// Runs the body for one group, and returns the states for the next.
    pub(super) fn run_group(&mut self, body: &'a LaneBody, states: &States, bail: Edge) -> States {
        let lanes = self.lanes();
        let mut next = states.clone();
        // The value of each variable at the start of each lane's iteration.
        let mut starts: Vec<(VarId, Shape)> = Vec::new();
        if let (Some(var), Some(position)) = (body.position, states.position) {
            starts.push((var, Shape::Varying(self.repeated(position, lanes))));
            next.position = Some(self.b.binary_with(BinOp::Add, position, lanes));
        }
        self.group().bail = body.exit.as_ref().map(|_| bail);
        for (carried, state) in body.carried.iter().zip(&mut next.carried) {
            self.vars.extend(starts.iter().cloned());
            match *carried {
                Carried::Reduction { var, op } => {
                    starts.push((var, self.reduction_start(op, state[0])))
                }
                Carried::Last { var } | Carried::Extremum { var, .. } => {
                    starts.push((var, Shape::Varying(state[0])))
                }
                Carried::Delay(ref delay) => self.group().delays.push((delay, state[0])),
                Carried::Selection(ref selection) => starts.extend(
                    selection_vars(selection).zip(state.iter().map(|&value| Shape::Varying(value))),
                ),
                Carried::Scan(ref scan) => starts.push((scan.var, self.scan(scan, &mut state[0]))),
                Carried::Cursor(ref cursor) => starts.extend(self.cursor_starts(cursor, state[0])),
                Carried::Bits(ref bits) => {
                    let lowered = Shape::Uniform(self.b.constant(false, 1));
                    starts.extend(bits.flags().map(|flag| (flag, lowered.clone())))
                }
            }
        }
        if let Some(exit) = &body.exit {
            self.vars.extend(starts.iter().cloned());
            self.block(exit);
        }
        self.group().bail = None;
        self.vars.extend(starts);
        self.region(|this| this.block(&body.stmts));
        if !self.b.is_reachable() {
            return next;
        }
        for (carried, state) in body.carried.iter().zip(&mut next.carried) {
            match *carried {
                Carried::Reduction { var, op } => state[0] = self.accumulate(var, op, state[0]),
                Carried::Last { var } | Carried::Extremum { var, .. } => {
                    state[0] = self.vector_var(var)
                }
                Carried::Delay(ref delay) => state[0] = self.advance_delay(delay, state[0]),
                Carried::Selection(ref selection) => {
                    *state = selection_vars(selection).map(|var| self.vector_var(var)).collect()
                }
                Carried::Scan(_) => {}
                Carried::Cursor(ref cursor) => state[0] = self.advance_cursor(cursor, state),
                Carried::Bits(ref bits) => state[0] = self.pack_bits(bits, state[0]),
            }
        }
        next
    }

    /// Returns the accumulators, in the types of those that the stage was `given`.
    pub(super) fn close_carried(
        &mut self,
        this: VectorLoop,
        states: &States,
        first_counter: Val,
        given: &[Val],
    ) -> Vec<Val> {
        let mut accumulators = Vec::new();
        for (carried, state) in this.body.carried.iter().zip(&states.carried) {
            match *carried {
                Carried::Reduction { op, .. } => {
                    let lanes = self.b.ty(given[accumulators.len()]).lanes;
                    accumulators.push(self.resized(op, state[0], lanes));
                }
                Carried::Last { var } => self.set_to_last_lane(var, state[0]),
                Carried::Extremum { var, op } => self.close_extremum(this, var, op, state[0]),
                Carried::Delay(_) => {}
                Carried::Scan(ref scan) => self.set_to_last_lane(scan.var, state[0]),
                Carried::Selection(ref selection) => {
                    self.close_selection(this, selection, state, first_counter)
                }
                Carried::Cursor(ref cursor) => self.close_cursor(cursor, state),
                Carried::Bits(Bits { var, .. }) => {
                    _ = self.vars.insert(var, Shape::Uniform(state[0]))
                }
            }
        }
        accumulators
    }

    fn pack_bits(&mut self, bits: &Bits, mut word: Val) -> Val {
        if let Some(cleared) = bits.cleared {
            let cleared = self.placed_bits(bits, cleared);
            let kept = self.b.unary(UnOp::Not, cleared);
            word = self.b.binary(BinOp::And, word, kept);
        }
        let set = self.placed_bits(bits, bits.set);
        self.b.binary(BinOp::Or, word, set)
    }

    /// The bits of the lanes that have `flag` set. Shifts count modulo the width, so the run of bits
    /// is rotated into place.
    fn placed_bits(&mut self, bits: &Bits, flag: VarId) -> Val {
        let (mut flags, mut lowest) = (self.vector_var(flag), 0);
        if bits.falls {
            (flags, lowest) = (self.reversed(flags), self.lanes() - 1);
        }
        let run = self.mask_bits(flags);
        let run = self.b.cast(run, self.kernel.vars[bits.var].ty);
        let positions = self.expr(&bits.position);
        let first = self.lane(&positions, lowest);
        self.b.binary(BinOp::Rotl, run, first)
    }

    fn set_to_last_lane(&mut self, var: VarId, vector: Val) {
        let lanes = self.as_stored(vector);
        let last = self.b.extract(lanes, self.b.ty(lanes).lanes - 1);
        let last = self.as_loaded(last, self.kernel.vars[var].ty);
        self.vars.insert(var, Shape::Uniform(last));
    }

    pub(super) fn scalar_var(&self, var: VarId) -> Val {
        self.vars[&var].as_uniform().expect("a variable is uniform outside the group")
    }

    pub(super) fn splat_var(&mut self, var: VarId, lanes: u32) -> Val {
        self.b.splat(self.scalar_var(var), lanes)
    }

    pub(super) fn vector_var(&mut self, var: VarId) -> Val {
        self.vector(&self.vars[&var].clone())
    }
}

/// The variables that make up the state of a selection, in order.
fn selection_vars(selection: &Selection) -> impl Iterator<Item = VarId> {
    [selection.stamp].into_iter().chain(selection.kept.iter().copied())
}
