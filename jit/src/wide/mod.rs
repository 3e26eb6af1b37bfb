//! The back end for AVX2 and AVX-512, which Cranelift lacks.
//!
//! It compiles a whole legal function, scalar code included, in the steps that [`compile`] lists.
//! For 256 bits it uses nothing beyond x86-64-v3, whatever else the CPU has.

mod emit;
mod frame;
mod layout;
mod machine;
mod pool;
mod select;
mod x86;

use stripmine_ir::target::Target;
use stripmine_ir::vector::{Callee, Function, TableId};

use crate::unwind::Prologue;

const CACHE_LINE: usize = 64;

/// The machine code of one function, followed by its constants.
#[derive(Clone, Debug)]
pub struct Code {
    pub bytes: Vec<u8>,
    /// How many of the bytes are instructions.
    pub text_len: usize,
    pub alignment: u64,
    pub relocations: Vec<Relocation>,
    pub(crate) prologue: Prologue,
}

/// An instruction that reads the address of a symbol from memory, so that the symbol may be at any
/// distance. A JIT writes the address to `slot`. A linker points `field` at its own table instead.
#[derive(Clone, Copy, Debug)]
pub struct Relocation {
    pub symbol: Symbol,
    /// The offset of the 32-bit displacement that ends the instruction and leads to `slot`.
    pub field: u32,
    /// The offset of eight bytes among the constants. Several relocations may share them.
    pub slot: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    Callee(Callee),
    Table(TableId),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the wide back end has no instruction for {0}")]
    Illegal(String),
    #[error("the wide back end could not allocate registers: {0}")]
    Registers(String),
}

/// Compiles a legal function with the calling convention of `target`.
pub fn compile(function: &Function, target: &Target) -> Result<Code, Error> {
    let machine = select::select(function, target)?;
    let registers = machine.allocate_registers(target)?;
    let (encoded, bodies, prologue) = emit::encode_blocks(&machine, &registers);
    let text = layout::arrange(&machine, &encoded, &bodies);
    Ok(machine.pool.append_to(text.bytes, text.references, prologue))
}
