//! Runs a module in either form, at any width, on any machine.
//!
//! It is strict where a machine is lenient. It refuses an access outside the stated regions or at
//! less than the stated alignment, and it puts garbage in whatever is unspecified: lanes, fresh
//! memory, and quotients by zero. A mistake in planning or legalizing therefore shows here, apart
//! from any in the back ends.

mod lanes;
mod memory;

pub use memory::Memory;

use std::fmt;

use super::{
    Address, Callee, FuncId, Function, Module, Op, SlotId, TableId, Terminator, Type, Val, print,
};
use crate::{Arena, Scalar, Value};
use lanes::{Garbage, Lanes};

/// What the code did that it must not do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub function: String,
    pub instruction: String,
    pub problem: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` in `{}` {}", self.instruction, self.function, self.problem)
    }
}

impl std::error::Error for Violation {}

/// Calls the entry of a verified module, and gives what it returns. An address is an offset into
/// the bytes of `memory`.
pub fn run(module: &Module, args: &[Value], memory: &mut Memory) -> Result<i32, Violation> {
    run_counted(module, args, memory).map(|(status, _)| status)
}

/// Like [`run`], and also gives the number of instructions that it executes.
pub fn run_counted(
    module: &Module,
    args: &[Value],
    memory: &mut Memory,
) -> Result<(i32, u64), Violation> {
    let tables = module.tables.values().map(|table| memory.map_constant(table)).collect();
    let mut machine = Machine { module, memory, tables, garbage: Garbage::default(), executed: 0 };
    let status = machine.call(Module::ENTRY, args.iter().map(|&arg| vec![arg]).collect())?;
    match machine.memory.has_allocations() {
        true => Err(Violation {
            function: module.functions[Module::ENTRY].name.clone(),
            instruction: "return".into(),
            problem: "leaves memory allocated".into(),
        }),
        false => Ok((status.bits() as i32, machine.executed)),
    }
}

struct Machine<'a, 'm> {
    module: &'a Module,
    memory: &'a mut Memory<'m>,
    tables: Arena<TableId, u64>,
    garbage: Garbage,
    executed: u64,
}

struct Frame<'a> {
    function: &'a Function,
    values: Arena<Val, Lanes>,
    slots: Arena<SlotId, u64>,
}

impl Frame<'_> {
    fn bits(&self, scalar: Val) -> u64 {
        self.values[scalar][0].bits()
    }

    fn address(&self, address: Address) -> Result<u64, String> {
        let index =
            address.index.map_or(0, |(index, scale)| self.bits(index).wrapping_mul(scale.into()));
        let at = self.bits(address.base).wrapping_add(index).wrapping_add(address.offset as u64);
        match at % u64::from(address.align) {
            0 => Ok(at),
            _ => Err(format!("has the misaligned address {at:#x}")),
        }
    }

    /// The address of each lane that an access touches.
    fn places(&self, op: &Op, ty: Type) -> Result<Vec<Option<u64>>, String> {
        let size = u64::from(ty.scalar.bytes());
        let run =
            |start: u64| (0..ty.lanes.into()).map(|k: u64| start.wrapping_add(k * size)).collect();
        let (places, mask): (Vec<u64>, _) = match *op {
            Op::Load { address, mask } | Op::Store { address, mask, .. } => {
                (run(self.address(address)?), mask)
            }
            Op::Gather { base, indices, scale, mask }
            | Op::Scatter { base, indices, scale, mask, .. } => {
                let offsets = self.values[indices]
                    .iter()
                    .map(|index| index.as_i64().wrapping_mul(scale.into()));
                (offsets.map(|offset| self.bits(base).wrapping_add_signed(offset)).collect(), mask)
            }
            _ => unreachable!("{op:?} does not access whole lanes"),
        };
        let is_set = |k: usize| mask.map_or(Some(true), |mask| lanes::truth(self.values[mask][k]));
        let touched = places.into_iter().enumerate().map(|(k, at)| Some(is_set(k)?.then_some(at)));
        touched.collect::<Option<_>>().ok_or_else(|| "has a mask with garbage in it".into())
    }
}

impl Machine<'_, '_> {
    fn call(&mut self, id: FuncId, mut args: Vec<Lanes>) -> Result<Value, Violation> {
        let function = &self.module.functions[id];
        let slots = function.slots.values().map(|&bytes| self.memory.map_stack(bytes)).collect();
        let mut frame = Frame { function, values: function.insts.side_table(Vec::new()), slots };
        let mut block = &function.blocks[function.order[0]];
        loop {
            for (&param, arg) in block.params.iter().zip(args) {
                frame.values[param] = arg;
            }
            self.executed += block.insts.len() as u64 + 1;
            for &value in &block.insts {
                frame.values[value] = match *function.op(value) {
                    Op::Call(Callee::Function(callee), ref args) => {
                        vec![self.call(
                            callee,
                            args.iter().map(|&arg| frame.values[arg].clone()).collect(),
                        )?]
                    }
                    Op::Call(Callee::Parallel, ref args) => {
                        vec![self.parallel(std::array::from_fn(|at| frame.values[args[at]][0]))?]
                    }
                    _ => self.execute(&frame, value).map_err(|problem| Violation {
                        function: function.name.clone(),
                        instruction: print::instruction(function, value),
                        problem,
                    })?,
                };
            }
            let edge = match &block.terminator {
                Terminator::Jump(edge) => edge,
                Terminator::Branch(condition, edges) => {
                    &edges[usize::from(frame.bits(*condition) == 0)]
                }
                Terminator::Return(status) => {
                    frame.slots.values().for_each(|&slot| self.memory.unmap(slot));
                    return Ok(frame.values[*status][0]);
                }
                Terminator::Open => unreachable!("a verified function has no open block"),
            };
            args = edge.args.iter().map(|&arg| frame.values[arg].clone()).collect();
            block = &function.blocks[edge.target];
        }
    }

    /// Runs the pieces from the last to the first, in which one that depends on another shows.
    fn parallel(
        &mut self,
        [piece, closure, count, _, fault]: [Value; 5],
    ) -> Result<Value, Violation> {
        let mut status = Value::zero(Function::RESULT);
        for number in (0..count.as_i64()).rev() {
            let args = [closure, number.into(), fault].map(|arg| vec![arg]);
            let own = self.call(FuncId(piece.bits() as u32), args.into())?;
            status = if own.bits() == 0 { status } else { own };
        }
        Ok(status)
    }

    fn execute(&mut self, frame: &Frame, value: Val) -> Result<Lanes, String> {
        let (op, ty) = (frame.function.op(value), frame.function.ty(value));
        let size = ty.scalar.bytes().into();
        let pointer = |address: u64| vec![Value::from_bits(Scalar::I64, address)];
        Ok(match *op {
            Op::TableAddress(table) => pointer(self.tables[table]),
            Op::FunctionAddress(id) => pointer(id.0.into()),
            Op::SlotAddress(slot) => pointer(frame.slots[slot]),
            Op::Load { .. } | Op::Gather { .. } => {
                let load = |place: Option<u64>| match place {
                    Some(at) => Ok(Value::read(ty.scalar, self.memory.read(at, size)?)),
                    None => Ok(Value::zero(ty.scalar)),
                };
                frame.places(op, ty)?.into_iter().map(load).collect::<Result<_, String>>()?
            }
            Op::Store { value, .. } | Op::Scatter { value, .. } => {
                for (place, lane) in frame.places(op, ty)?.into_iter().zip(&frame.values[value]) {
                    if let Some(at) = place {
                        lane.write(self.memory.write(at, size)?);
                    }
                }
                Vec::new()
            }
            Op::LoadLow { address, bytes } => {
                let mut low = self.memory.read(frame.address(address)?, bytes.into())?.to_vec();
                low.resize(ty.bytes() as usize, 0);
                lanes::from_bytes(ty.scalar, &low)
            }
            Op::StoreLow { address, value, bytes } => {
                let low = &lanes::to_bytes(&frame.values[value])[..bytes.into()];
                self.memory.write(frame.address(address)?, bytes.into())?.copy_from_slice(low);
                Vec::new()
            }
            Op::Fence => Vec::new(),
            Op::Call(Callee::Malloc, ref args) => {
                pointer(self.memory.allocate(frame.bits(args[0]), false))
            }
            Op::Call(Callee::Calloc, ref args) => pointer(
                self.memory.allocate(frame.bits(args[0]).saturating_mul(frame.bits(args[1])), true),
            ),
            Op::Call(Callee::Free, ref args) => {
                self.memory.free(frame.bits(args[0]))?;
                vec![self.garbage.value(ty.scalar)]
            }
            _ => lanes::evaluate(op, ty, &frame.values, frame.function.backend, &mut self.garbage)?,
        })
    }
}
