//! Two bitwise operations as one `vpternlog`, whose immediate is the truth table of any function of
//! three inputs.

use regalloc2::VReg;
use stripmine_ir::BinOp;
use stripmine_ir::vector::{Op, Val};

use super::Selector;
use crate::wide::x86::tables;

/// The truth tables of the three inputs. Applying a function to them gives its own.
const INPUTS: [u8; 3] = [0b1111_0000, 0b1100_1100, 0b1010_1010];

struct Bitwise {
    operands: [Val; 2],
    apply: fn(u8, u8) -> u8,
}

impl Selector<'_> {
    fn bitwise(&self, value: Val) -> Option<Bitwise> {
        let (a, b, apply): (_, _, fn(u8, u8) -> u8) = match *self.op(value) {
            Op::Binary(BinOp::And, a, b) => (a, b, |a, b| a & b),
            Op::Binary(BinOp::Or, a, b) => (a, b, |a, b| a | b),
            Op::Binary(BinOp::Xor, a, b) => (a, b, |a, b| a ^ b),
            Op::AndNot(a, b) => (a, b, |a, b| a & !b),
            _ => return None,
        };
        Some(Bitwise { operands: [a, b], apply })
    }

    pub(super) fn ternary_logic(&mut self, value: Val) -> Option<VReg> {
        let outer = self.bitwise(value).filter(|_| self.set.has_mask_registers())?;
        let merged = |value: Val| self.bitwise(value).filter(|_| self.is_private(value));
        // An operand that can merge with one of its own is best left to that.
        let sides = (0..2).filter_map(|side| Some((side, merged(outer.operands[side])?)));
        let (side, inner) =
            sides.min_by_key(|it| it.1.operands.iter().any(|&own| merged(own).is_some()))?;
        let mut inputs = [inner.operands[0], inner.operands[1], outer.operands[1 - side]];
        inputs.sort_by_key(|&input| std::cmp::Reverse(self.suits_overwriting(input)));
        (inputs[1], inputs[2]) = self.commuted(inputs[1], inputs[2]);

        let table = |value| INPUTS[inputs.iter().take_while(|&&input| input != value).count()];
        let covered = (inner.apply)(table(inner.operands[0]), table(inner.operands[1]));
        let table = match side {
            0 => (outer.apply)(covered, table(outer.operands[1])),
            _ => (outer.apply)(table(outer.operands[0]), covered),
        };
        let ty = self.ty(value);
        let form = tables::ternary_logic(ty.scalar).sized(ty.bytes()).byte(table);
        let instruction = self.with_sources(form, inputs[1], inputs[2]);
        Some(self.update(inputs[0], instruction))
    }
}
