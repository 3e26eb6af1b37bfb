//! Parameters, calls and the ends of blocks.

use regalloc2::{Operand, PReg, VReg};
use stripmine_ir::vector::{Block, Callee, Edge, Op, Terminator, Val};
use stripmine_ir::{BinOp, UnOp};

use super::graph::{Draft, Name};
use super::{Memory, Selector, class_of};
use crate::wide::Symbol;
use crate::wide::frame::FRAME_RECORD;
use crate::wide::machine::{Action, GENERAL, VECTOR, physical};
use crate::wide::x86::{Base, RAX};

/// Where each argument of a function is passed.
#[derive(Default)]
struct Arguments {
    in_registers: Vec<(Val, PReg)>,
    /// Each takes eight bytes.
    on_stack: Vec<Val>,
}

/// How many tests a rarely failing condition may be split into.
const MOST_SPLITS: u32 = 32;

impl Selector<'_> {
    fn arguments(&self, values: &[Val]) -> Arguments {
        let mut arguments = Arguments::default();
        let (mut integers, mut floats) = (0, 0);
        for (position, &value) in values.iter().enumerate() {
            let is_integer = class_of(self.ty(value)) == GENERAL;
            let earlier = if is_integer { &mut integers } else { &mut floats };
            let index = if self.abi.by_position { position } else { *earlier };
            *earlier += 1;
            let register = match is_integer {
                true => self.abi.general_arguments.get(index).map(|&it| physical(GENERAL, it)),
                false => (0..self.abi.vector_arguments).nth(index).map(|it| physical(VECTOR, it)),
            };
            match register {
                Some(register) => arguments.in_registers.push((value, register)),
                None => arguments.on_stack.push(value),
            }
        }
        arguments
    }

    pub(super) fn parameters(&mut self) {
        let Arguments { in_registers, on_stack } = self.arguments(self.function.params());
        let defined = |&(param, register): &(Val, PReg)| {
            Some(Operand::reg_fixed_def(self.registers[param]?, register))
        };
        let defined: Vec<Operand> = in_registers.iter().filter_map(defined).collect();
        self.push(Action::Parameters, defined);
        let first = (FRAME_RECORD + self.abi.shadow_bytes) as i32;
        for (offset, param) in (first..).step_by(8).zip(on_stack) {
            if let Some(asked) = self.registers[param] {
                let memory = Memory::at(Base::FramePointer, offset);
                let loaded = self.define(Self::loading(self.ty(param), 1).memory(memory));
                self.graph.alias(asked, loaded);
            }
        }
    }

    fn pass_in_registers(&mut self, arguments: &Arguments) -> Vec<Operand> {
        let passed = arguments.in_registers.iter();
        passed.map(|&(arg, register)| Operand::reg_fixed_use(self.reg(arg), register)).collect()
    }

    pub(super) fn call(&mut self, call: Val, callee: Callee, args: &[Val]) {
        let arguments = self.arguments(args);
        let shadow = self.abi.shadow_bytes;
        for (offset, &arg) in (shadow as i32..).step_by(8).zip(&arguments.on_stack) {
            let store = Self::storing(self.ty(arg), 1).reg(self.read(arg));
            self.emit(store.memory(Memory::at(Base::StackPointer, offset)));
        }
        self.outgoing_bytes = self.outgoing_bytes.max(shadow + 8 * arguments.on_stack.len() as u32);
        let mut operands = self.pass_in_registers(&arguments);
        operands.push(Operand::reg_fixed_def(self.reg(call), physical(GENERAL, RAX)));
        let target = self.pool.address_of(Symbol::Callee(callee));
        self.push(Action::Call(target), operands);
    }

    /// Jumps to the callee if `call` needs nothing in this function's frame.
    fn tail_call(&mut self, call: Val) -> bool {
        let Op::Call(callee, ref args) = *self.op(call) else { return false };
        let arguments = self.arguments(args);
        let may_pass_slot = !self.function.slots.is_empty()
            && !args.iter().all(|arg| self.function.params().contains(arg));
        // Arguments on the stack can only be left where this function's own caller put them.
        let incoming = self.arguments(self.function.params()).on_stack;
        if may_pass_slot || !incoming.starts_with(&arguments.on_stack) {
            return false;
        }
        let operands = self.pass_in_registers(&arguments);
        let target = self.pool.address_of(Symbol::Callee(callee));
        self.push(Action::TailCall(target), operands);
        true
    }

    /// Starts the draft of a block with its end, and gives the instructions that are left.
    pub(super) fn terminator<'b>(&mut self, block: &'b Block) -> (Draft, &'b [Val]) {
        let mut draft = Draft { cold: block.cold, ..Draft::default() };
        let mut remaining = &block.insts[..];
        match block.terminator {
            Terminator::Return(status) => {
                if remaining.last() == Some(&status) && self.tail_call(status) {
                    remaining = &remaining[..remaining.len() - 1];
                } else {
                    let status = Operand::reg_fixed_use(self.reg(status), physical(GENERAL, RAX));
                    self.push(Action::Return, [status]);
                }
            }
            Terminator::Jump(ref edge) => {
                draft.args = self.pass(edge);
                draft.successors.push(edge.target.into());
                self.push(Action::Jump, []);
            }
            Terminator::Branch(condition, [ref then, ref otherwise]) => {
                // An edge that closes a loop is placed last, which puts it nearest.
                let end = |edge: &Edge| self.facts.blocks[edge.target].end.position;
                let targets = if end(then) < end(otherwise) {
                    let second = self.edge(otherwise, &mut draft);
                    [self.edge(then, &mut draft), second]
                } else {
                    [self.edge(then, &mut draft), self.edge(otherwise, &mut draft)]
                };
                let is_cold = |edge: &Edge| self.function.blocks[edge.target].cold;
                let mut splits = if is_cold(then) || is_cold(otherwise) { MOST_SPLITS } else { 0 };
                draft.successors = self.branch(condition, targets, &mut splits);
            }
            Terminator::Open => unreachable!("a finished function has no open block"),
        }
        draft.insts.append(&mut self.code);
        (draft, remaining)
    }

    fn pass(&mut self, edge: &Edge) -> Vec<VReg> {
        edge.args.iter().map(|&arg| self.reg(arg)).collect()
    }

    /// The block that a branch from `source` goes to in order to take `edge`.
    fn edge(&mut self, edge: &Edge, source: &mut Draft) -> Name {
        if edge.args.is_empty() {
            return edge.target.into();
        }
        let args = self.pass(edge);
        let cold = [self.here.block, edge.target].iter().any(|&id| self.function.blocks[id].cold);
        // A constant or two made in vain cost less than the two jumps to make them aside.
        if !cold
            && self.code.len() <= 2
            && self.facts.blocks[edge.target].header == self.current_loop()
        {
            source.insts.append(&mut self.code);
        }
        let draft = Draft::edge(std::mem::take(&mut self.code), edge.target.into(), args, cold);
        let name = self.graph.new_name();
        self.graph.place(name, draft);
        name
    }

    /// Ends the current block with a branch, and gives its successors. A condition that is easy to
    /// predict is cheaper as one branch for each comparison than as `bool`s that are combined.
    fn branch(&mut self, condition: Val, targets: [Name; 2], splits: &mut u32) -> Vec<Name> {
        let [then, otherwise] = targets;
        match *self.op(condition) {
            Op::Unary(UnOp::Not, opposite) => self.branch(opposite, [otherwise, then], splits),
            Op::Binary(op @ (BinOp::And | BinOp::Or), first, second)
                if *splits > 0 && self.is_private(condition) =>
            {
                *splits -= 1;
                let successors = self.branch(second, targets, splits);
                let insts = std::mem::take(&mut self.code);
                let cold = self.function.blocks[self.here.block].cold;
                let rest = self.graph.new_name();
                self.graph.place(rest, Draft { insts, successors, cold, ..Draft::default() });
                let targets = if op == BinOp::And { [rest, otherwise] } else { [then, rest] };
                self.branch(first, targets, splits)
            }
            _ => {
                let holds = self.flags(condition);
                self.push(Action::Branch(holds), []);
                targets.to_vec()
            }
        }
    }
}
