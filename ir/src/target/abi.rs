//! What an operating system decides: how functions are called, and the sizes of C's types.

use std::ops::Range;

use super::{Arch, Target};
use crate::Scalar;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Os {
    /// Also any other system with ELF objects and the architecture's standard convention.
    Linux,
    MacOs,
    Windows,
}

/// A calling convention of x86-64. Registers have their numbers in an instruction, and the result
/// is in `rax`. Cranelift has its own copy of these, and of those of AArch64.
#[derive(Debug, PartialEq, Eq)]
pub struct X86Abi {
    pub general_arguments: &'static [u8],
    /// How many vector registers, from the first on, pass floats.
    pub vector_arguments: u8,
    /// Whether the `k`th argument takes the `k`th register of its class, and leaves that of the other
    /// class unused.
    pub by_position: bool,
    /// The room that a caller leaves for the callee, below the arguments on the stack.
    pub shadow_bytes: u32,
    /// The general registers that a callee preserves, apart from `rsp` and `rbp`.
    pub callee_saved: &'static [u8],
    /// The vector registers whose low 128 bits it preserves.
    pub callee_saved_vectors: Range<u8>,
}

const SYSTEM_V: X86Abi = X86Abi {
    general_arguments: &[7, 6, 2, 1, 8, 9], // rdi, rsi, rdx, rcx, r8, r9
    vector_arguments: 8,
    by_position: false,
    shadow_bytes: 0,
    callee_saved: &[3, 12, 13, 14, 15], // rbx, r12 to r15
    callee_saved_vectors: 0..0,
};

const MICROSOFT: X86Abi = X86Abi {
    general_arguments: &[1, 2, 8, 9], // rcx, rdx, r8, r9
    vector_arguments: 4,
    by_position: true,
    shadow_bytes: 32,
    callee_saved: &[3, 6, 7, 12, 13, 14, 15], // rbx, rsi, rdi, r12 to r15
    callee_saved_vectors: 6..16,
};

/// The types of C that differ from one 64-bit system to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DataModel {
    pub char: Scalar,
    pub long: Scalar,
}

impl Os {
    pub const HOST: Os = match () {
        _ if cfg!(windows) => Os::Windows,
        _ if cfg!(target_vendor = "apple") => Os::MacOs,
        _ => Os::Linux,
    };
}

impl DataModel {
    const fn of(arch: Arch, os: Os) -> DataModel {
        DataModel {
            char: if let (Arch::Aarch64, Os::Linux) = (arch, os) { Scalar::U8 } else { Scalar::I8 },
            long: if let Os::Windows = os { Scalar::I32 } else { Scalar::I64 },
        }
    }
}

/// That of the system that stripmine was built for.
impl Default for DataModel {
    fn default() -> DataModel {
        DataModel::of(Arch::HOST, Os::HOST)
    }
}

impl Target {
    pub fn x86_abi(&self) -> &'static X86Abi {
        if self.os == Os::Windows { &MICROSOFT } else { &SYSTEM_V }
    }

    pub fn data_model(&self) -> DataModel {
        DataModel::of(self.arch, self.os)
    }
}
