//! A loop whose iterations the threads share.
//!
//! Its body becomes a function of its own, a *piece*. The values in scope go into a *closure* on the
//! stack, and [`Callee::Parallel`] calls the piece with that and the number of each iteration.

use stripmine_analysis::Effects;
use stripmine_ir::loops::{For, Label, Param, Stmt, StmtKind};
use stripmine_ir::vector::{Address, Callee, FuncId, Function, Op, Type, Val, spill_long_lived};
use stripmine_ir::{BinOp, CmpOp, Id, Scalar, Value};

use super::Lowerer;
use super::control::assigned_in;
use super::entry::{FRAME_SLOT_BYTES, Interface};
use super::loops::Trips;
use super::range::Range;

/// How a piece gets a value of the function that calls it.
enum Capture {
    Constant(Value),
    Stored(Scalar, Range),
}

impl Lowerer<'_> {
    /// Runs the innermost open loop on threads, and tells whether it did. The passes take such a
    /// loop for a plain one, so they may have given it a variable to carry, or lanes around it.
    pub(super) fn parallel_loop(&mut self, for_loop: &For, trips: Trips) -> bool {
        let (Some(threads), Some([fault, _])) =
            (for_loop.hints.parallel, self.interface.fault_values)
        else {
            return false;
        };
        let has_lanes =
            self.exits.iter().any(|exit| self.job.plans.vector.contains_key(&exit.label));
        let body = &for_loop.body[..];
        if has_lanes || !assigned_in([body]).is_empty() || Effects::of(self.kernel, body).exits() {
            return false;
        }
        let mut inputs = self.kernel.params.clone();
        inputs.extend(self.kernel.sizes.iter().map(|&size| Param::Scalar(size)));
        inputs.extend(declared_before(&self.kernel.body, for_loop.label).into_iter().flatten());
        let mut values = vec![trips.start, trips.step];
        for input in &inputs {
            values.push(match *input {
                Param::Scalar(var) => self.uniform(&self.kernel.read(var)),
                Param::Array(array) => self.bases[&array],
            });
        }
        let closure = self.stack_memory(FRAME_SLOT_BYTES as u32 * values.len() as u32);
        let captures = values.iter().zip(slots(closure)).map(|(&it, slot)| self.capture(it, slot));
        let captures: Vec<Capture> = captures.collect();
        let piece = self.piece(for_loop, trips.range, &inputs, &captures);

        let piece = self.b.emit(Op::FunctionAddress(piece), Type::I64);
        let threads = self.b.int(threads.into());
        let fault = self.b.binary_with(BinOp::Add, fault.base, fault.offset);
        let call = Op::Call(Callee::Parallel, [piece, closure, trips.count, threads, fault].into());
        let status = self.b.emit(call, Function::RESULT.into());
        self.known.forget_loads(|_| true);
        let (failed, passed) = (self.b.new_cold_block(&[]), self.b.new_block(&[]));
        let has_failed = self.b.compare_with(CmpOp::Ne, status, 0);
        self.b.branch(has_failed, failed, passed);
        self.b.start(failed);
        self.free_and_return(status);
        self.b.start(passed);
        true
    }

    fn capture(&mut self, value: Val, slot: Address) -> Capture {
        if let Some(constant) = self.b.as_const(value) {
            return Capture::Constant(constant);
        }
        let stored = self.as_stored(value);
        self.b.store(slot, stored, None);
        Capture::Stored(self.b.ty(value).scalar, self.range(value))
    }

    /// Adds the function for one iteration to the module. It captures the start and the step of the
    /// loop, and then the `inputs`.
    fn piece(
        &mut self,
        for_loop: &For,
        range: Range,
        inputs: &[Param],
        captures: &[Capture],
    ) -> FuncId {
        let name = format!("{}.piece", self.kernel.name);
        let mut piece = Lowerer::new(self.job, self.data, name, &[Type::I64; 3]);
        let [closure, number, fault] = [0, 1, 2].map(|at| piece.b.function().params()[at]);
        piece.interface = Interface::of_faults(Address::new(fault));
        piece.emitted = std::mem::take(&mut self.emitted);
        let mut values = Vec::new();
        for (capture, slot) in captures.iter().zip(slots(closure)) {
            values.push(match *capture {
                Capture::Constant(constant) => piece.b.constant(constant, 1),
                Capture::Stored(ty, range) => {
                    let value = piece.load_scalar(ty, slot);
                    piece.assume_range(value, range);
                    value
                }
            });
        }
        inputs.iter().zip(&values[2..]).for_each(|(&input, &value)| piece.bind(input, value));
        let counter = piece.advanced(values[0], number, values[1]);
        piece.assume_range(counter, range);
        piece.set_counter(for_loop.var, counter);
        piece.block(&for_loop.body);
        piece.leave(&[]);
        let (mut function, emitted) = piece.finish();
        self.emitted = emitted;
        spill_long_lived(&mut function);
        self.data.pieces.push(function);
        FuncId::new(self.data.first_piece + self.data.pieces.len() - 1)
    }
}

fn slots(closure: Val) -> impl Iterator<Item = Address> {
    (0..).map(move |index| Address::new(closure).advanced(index * FRAME_SLOT_BYTES))
}

/// The variables and arrays of `block` that are in scope at the loop with this `label`, if it has one.
fn declared_before(block: &[Stmt], label: Label) -> Option<Vec<Param>> {
    let mut declared = Vec::new();
    for stmt in block {
        if stmt.label() == Some(label) {
            return Some(declared);
        }
        if let Some(inside) = stmt.blocks().find_map(|inner| declared_before(inner, label)) {
            declared.extend(stmt.declared_var().map(Param::Scalar).into_iter().chain(inside));
            return Some(declared);
        }
        match stmt.kind {
            StmtKind::Let(var, _) => declared.push(Param::Scalar(var)),
            StmtKind::Alloc { array, .. } => declared.push(Param::Array(array)),
            _ => {}
        }
    }
    None
}
