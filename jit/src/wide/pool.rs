//! The constants that follow a function's code.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use stripmine_ir::{Arena, define_id};

use super::x86::Reference;
use super::{Code, Relocation, Symbol};
use crate::unwind::Prologue;

define_id!(ConstantId);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Constant {
    /// A power of two of bytes.
    Bytes(Vec<u8>),
    AddressOf(Symbol),
}

#[derive(Default)]
pub struct Pool {
    constants: Arena<ConstantId, Constant>,
    ids: FxHashMap<Constant, ConstantId>,
}

impl Pool {
    fn intern(&mut self, constant: Constant) -> ConstantId {
        *self.ids.entry(constant).or_insert_with_key(|new| self.constants.push(new.clone()))
    }

    pub fn address_of(&mut self, symbol: Symbol) -> ConstantId {
        self.intern(Constant::AddressOf(symbol))
    }

    /// The shortest constant of at least four bytes that gives `bytes` when it is repeated.
    pub fn period_of(&mut self, mut bytes: &[u8]) -> ConstantId {
        while bytes.len() > 4 && bytes[..bytes.len() / 2] == bytes[bytes.len() / 2..] {
            bytes = &bytes[..bytes.len() / 2];
        }
        let period = bytes.iter().copied().cycle().take(bytes.len().max(4));
        self.intern(Constant::Bytes(period.collect()))
    }

    /// The constant, repeated until it has at least `length` bytes.
    pub fn repeated(&mut self, id: ConstantId, length: u32) -> ConstantId {
        let period = self.bytes(id);
        self.intern(Constant::Bytes(period.repeat((length as usize).div_ceil(period.len()))))
    }

    pub fn bytes(&self, id: ConstantId) -> &[u8] {
        match &self.constants[id] {
            Constant::Bytes(bytes) => bytes,
            Constant::AddressOf(_) => &[0; 8],
        }
    }

    /// Appends the constants that the code refers to, each aligned to its size.
    pub fn append_to(
        &self,
        mut bytes: Vec<u8>,
        mut references: Vec<Reference>,
        prologue: Prologue,
    ) -> Code {
        const TRAP: u8 = 0xcc;
        let text_len = bytes.len();
        let mut relocations = Vec::new();
        references.sort_unstable_by_key(|r| (Reverse(self.bytes(r.constant).len()), r.constant));
        for users in references.chunk_by(|a, b| a.constant == b.constant) {
            let constant = self.bytes(users[0].constant);
            let start = bytes.len().next_multiple_of(constant.len());
            bytes.resize(start, TRAP);
            bytes.extend(constant);
            for &Reference { constant, field, instruction_end } in users {
                let distance = (start - instruction_end) as u32;
                bytes[field..field + 4].copy_from_slice(&distance.to_le_bytes());
                if let Constant::AddressOf(symbol) = self.constants[constant] {
                    relocations.push(Relocation {
                        symbol,
                        field: field as u32,
                        slot: start as u32,
                    });
                }
            }
        }
        Code { bytes, text_len, alignment: super::CACHE_LINE as u64, relocations, prologue }
    }
}
