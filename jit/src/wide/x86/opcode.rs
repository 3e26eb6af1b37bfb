//! What the encoder and the selector need to know about an opcode.

use crate::wide::machine::{Class, GENERAL, MASK, VECTOR};

/// One row of the manual's tables, for all operand sizes and for both VEX and EVEX.
#[derive(Clone, Copy, Debug)]
pub struct Opcode {
    /// 0x66, 0xf3, 0xf2, or 0 for none.
    pub(super) prefix: u8,
    /// 1, 2 and 3 stand for the escapes 0f, 0f 38 and 0f 3a.
    pub(super) map: u8,
    pub(super) byte: u8,
    /// What the `reg` field holds when it extends the opcode.
    pub(super) digit: u8,
    pub(super) encoding: Encoding,
    pub(super) vex_w: bool,
    pub(super) evex_w: bool,
    pub(super) memory: Extent,
    /// Whether EVEX can broadcast its memory operand, from 8 bytes if `evex_w` and else from 4.
    pub(super) broadcasts: bool,
    pub result_field: Field,
    pub result_class: Class,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Encoding {
    Legacy,
    Vex,
    Evex,
    /// VEX, which is shorter, unless the operands need EVEX.
    Either,
}

#[derive(Clone, Copy, Debug)]
pub enum Field {
    Reg,
    Vvvv,
    Rm,
}

/// The size of a memory operand.
#[derive(Clone, Copy, Debug)]
pub(super) enum Extent {
    SizeOver(u8),
    Bytes(u8),
}

/// The constructors take the prefix, the escape and the opcode as the manual lists them, for
/// example `0x66_0f_38_40`.
impl Opcode {
    const fn new(bytes: u32, encoding: Encoding, result_class: Class) -> Opcode {
        let (prefix, map) = match (bytes >> 8).to_be_bytes() {
            [_, prefix, 0x0f, 0x38] => (prefix, 2),
            [_, prefix, 0x0f, 0x3a] => (prefix, 3),
            [_, _, prefix, 0x0f] => (prefix, 1),
            _ => (0, 0),
        };
        Opcode {
            prefix,
            map,
            byte: bytes as u8,
            digit: 0,
            encoding,
            vex_w: false,
            evex_w: false,
            memory: Extent::SizeOver(1),
            broadcasts: false,
            result_field: Field::Reg,
            result_class,
        }
    }

    pub(super) const fn legacy(bytes: u32) -> Opcode {
        Opcode::new(bytes, Encoding::Legacy, GENERAL)
    }

    pub(super) const fn vex(bytes: u32) -> Opcode {
        Opcode::new(bytes, Encoding::Vex, VECTOR)
    }

    pub(super) const fn evex(bytes: u32) -> Opcode {
        Opcode::new(bytes, Encoding::Evex, VECTOR)
    }

    pub(super) const fn either(bytes: u32) -> Opcode {
        Opcode::new(bytes, Encoding::Either, VECTOR)
    }

    pub(super) const fn evex_only(self) -> Opcode {
        Opcode { encoding: Encoding::Evex, ..self }
    }

    /// Sets the W bit in both encodings.
    pub(super) const fn w(self, w: bool) -> Opcode {
        Opcode { vex_w: w, evex_w: w, ..self }
    }

    pub(super) const fn evex_w(self, evex_w: bool) -> Opcode {
        Opcode { evex_w, ..self }
    }

    /// For lanes of this many bytes. EVEX can broadcast those of 4 and 8, and tells them apart by W.
    pub(super) const fn lanes_of(self, bytes: u32) -> Opcode {
        Opcode { broadcasts: bytes >= 4, evex_w: self.evex_w || bytes == 8, ..self }
    }

    /// With `digit` in the `reg` field, which leaves the result to the field that comes next.
    pub(super) const fn digit(self, digit: u8) -> Opcode {
        let is_legacy = matches!(self.encoding, Encoding::Legacy);
        Opcode { digit, result_field: if is_legacy { Field::Rm } else { Field::Vvvv }, ..self }
    }

    pub(super) const fn writes_rm(self) -> Opcode {
        Opcode { result_field: Field::Rm, ..self }
    }

    pub(super) const fn gives_general(self) -> Opcode {
        Opcode { result_class: GENERAL, ..self }
    }

    pub(super) const fn gives_mask(self) -> Opcode {
        Opcode { result_class: MASK, ..self }
    }

    /// With a memory operand of this many bytes, whatever the size of the instruction.
    pub(super) const fn memory_of(self, bytes: u32) -> Opcode {
        Opcode { memory: Extent::Bytes(bytes as u8), ..self }
    }

    /// With a memory operand that is `ratio` times smaller than the vector.
    pub(super) const fn memory_over(self, ratio: u32) -> Opcode {
        Opcode { memory: Extent::SizeOver(ratio as u8), ..self }
    }

    pub(super) fn memory_bytes(self, size: u32) -> u32 {
        match self.memory {
            Extent::SizeOver(ratio) => size / u32::from(ratio),
            Extent::Bytes(bytes) => bytes.into(),
        }
    }

    /// The size of the element that EVEX can broadcast from memory.
    pub fn broadcast_bytes(self) -> Option<u32> {
        self.broadcasts.then_some(if self.evex_w { 8 } else { 4 })
    }
}
