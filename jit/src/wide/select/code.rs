//! Appends instructions, and tells the register allocator what they read and write.

use regalloc2::{Operand, VReg};

use super::{Input, Instruction, Selector};
use crate::wide::machine::{Action, Class, Inst};
use crate::wide::x86::Field;

impl Selector<'_> {
    pub(super) fn new_register(&mut self, class: Class) -> VReg {
        self.graph.new_register(class)
    }

    pub(super) fn push(&mut self, action: Action, operands: impl IntoIterator<Item = Operand>) {
        let start = self.graph.operands.len();
        self.graph.operands.extend(operands);
        self.code.push(Inst { action, operands: start..self.graph.operands.len() });
    }

    /// Appends instructions that the allocator sees as one, with `first` as its first operands.
    pub(super) fn emit_together(&mut self, first: &[Operand], instructions: &[Instruction]) {
        let all = &mut self.graph.operands;
        let start = all.len();
        all.extend(first);
        let mut number = |instruction: &Instruction| {
            instruction.map(|operand| {
                let known = all[start..].iter().position(|&other| other == operand);
                known.unwrap_or_else(|| {
                    all.push(operand);
                    all.len() - 1 - start
                }) as u8
            })
        };
        let action = match instructions {
            [only] => Action::One(number(only)),
            _ => Action::Several(instructions.iter().map(number).collect()),
        };
        self.code.push(Inst { action, operands: start..all.len() });
    }

    /// Appends an instruction that has all its operands.
    pub(super) fn emit(&mut self, instruction: Instruction) {
        self.emit_together(&[], &[instruction]);
    }

    /// Appends an instruction that lacks only its result.
    pub(super) fn define(&mut self, instruction: Instruction) -> VReg {
        let result = self.new_register(instruction.opcode.result_class);
        self.emit(instruction.result(Operand::reg_def(result)));
        result
    }

    /// Like `define`, for an instruction that also reads `former` from its result's register.
    pub(super) fn update(&mut self, former: impl Into<Input>, instruction: Instruction) -> VReg {
        let former = self.read(former);
        let result = self.new_register(instruction.opcode.result_class);
        self.emit_together(&[former], &[instruction.result(Operand::reg_reuse_def(result, 0))]);
        result
    }

    /// Adds the source that may be in memory.
    pub(super) fn with_source(&mut self, form: Instruction, a: impl Into<Input>) -> Instruction {
        form.rm(self.source(a, &form))
    }

    /// Adds two sources, of which the second may be in memory.
    pub(super) fn with_sources(
        &mut self,
        form: Instruction,
        a: impl Into<Input>,
        b: impl Into<Input>,
    ) -> Instruction {
        let first = self.read(a);
        self.with_source(form.vvvv(first), b)
    }

    pub(super) fn unary(&mut self, form: Instruction, a: impl Into<Input>) -> VReg {
        let instruction = self.with_source(form, a);
        self.define(instruction)
    }

    /// For an instruction whose source cannot be in memory.
    pub(super) fn unary_of_register(&mut self, form: Instruction, a: impl Into<Input>) -> VReg {
        let source = self.read(a);
        let writes_rm = matches!(form.opcode.result_field, Field::Rm);
        self.define(if writes_rm { form.reg(source) } else { form.rm(source) })
    }

    pub(super) fn binary(
        &mut self,
        form: Instruction,
        a: impl Into<Input>,
        b: impl Into<Input>,
    ) -> VReg {
        let instruction = self.with_sources(form, a, b);
        self.define(instruction)
    }
}
