//! What a CPU offers, as data. Nothing else in the compiler asks the machine.

mod legal;
mod processor;

pub use legal::{InstructionSet, Resize};
pub use processor::Processor;

use crate::vector::Backend;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    X86_64,
    Aarch64,
}

/// The calling convention of an operating system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    /// That of Linux and every other Unix: System V on x86-64, and AAPCS on AArch64.
    Unix,
    Windows,
}

/// The extensions of x86-64 that the code may use. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum X86Level {
    Sse2,
    /// x86-64-v2: SSE4.2 and POPCNT.
    Sse4,
    /// x86-64-v3: AVX2, FMA, BMI1, BMI2 and LZCNT.
    Avx2,
    /// x86-64-v4: AVX-512 F, VL, BW, DQ and CD.
    Avx512,
    /// AVX-512 as of Ice Lake and Zen 4: VBMI, VBMI2, VNNI, BITALG and VPOPCNTDQ too.
    Avx512Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub arch: Arch,
    pub abi: Abi,
    /// `Sse2` on other architectures.
    pub level: X86Level,
    /// The widest vectors to use: 128, 256 or 512, or 0 for none.
    pub vector_bits: u32,
    /// The sizes in bytes of the first three levels of data cache.
    pub caches: [u64; 3],
    /// Whether the gather and scatter instructions beat an access for each lane. On AMD they do not.
    pub fast_gather: bool,
    /// Whether one core writes to memory faster past the caches. On Intel's servers it does not.
    pub fast_streaming: bool,
}

impl Target {
    const USUAL_CACHES: [u64; 3] = [32 << 10, 512 << 10, 8 << 20];

    /// An x86-64 CPU of this level, at its full width.
    pub fn x86(level: X86Level) -> Target {
        let vector_bits = match level {
            X86Level::Sse2 | X86Level::Sse4 => 128,
            X86Level::Avx2 => 256,
            X86Level::Avx512 | X86Level::Avx512Bytes => 512,
        };
        let fast_gather = level >= X86Level::Avx512;
        Target {
            arch: Arch::X86_64,
            abi: Abi::Unix,
            level,
            vector_bits,
            caches: Self::USUAL_CACHES,
            fast_gather,
            fast_streaming: false,
        }
    }

    pub fn aarch64() -> Target {
        Target { arch: Arch::Aarch64, ..Target::x86(X86Level::Sse2) }
    }

    /// This CPU under a system with another calling convention.
    pub fn with_abi(&self, abi: Abi) -> Target {
        Target { abi, ..self.clone() }.with_vector_bits(self.vector_bits)
    }

    /// This CPU with vectors of `bits` bits, and the extensions that they need if it lacks them.
    ///
    /// The wide back end knows only x86-64 with the System V convention, so every other target gets
    /// at most the 128 bits of Cranelift.
    pub fn with_vector_bits(&self, bits: u32) -> Target {
        let has_wide_back_end = (self.arch, self.abi) == (Arch::X86_64, Abi::Unix);
        let bits = if has_wide_back_end { bits } else { bits.min(128) };
        let needed = match bits {
            512 => X86Level::Avx512,
            256 => X86Level::Avx2,
            _ => X86Level::Sse2,
        };
        Target { level: self.level.max(needed), vector_bits: bits, ..self.clone() }
    }

    /// Whether vector code goes to the wide back end rather than to Cranelift.
    pub fn is_wide(&self) -> bool {
        self.vector_bits > 128
    }

    /// Whether masks live in registers of their own. Code of 256 bits is always plain AVX2.
    pub fn has_mask_registers(&self) -> bool {
        self.vector_bits == 512
    }

    /// What the functions that go to `backend` may use.
    pub fn instruction_set(&self, backend: Backend) -> InstructionSet {
        match (backend, self.arch, self.level) {
            (_, Arch::Aarch64, _) => InstructionSet::Neon,
            (Backend::Cranelift, _, X86Level::Sse2) => InstructionSet::Sse2,
            (Backend::Cranelift, _, X86Level::Sse4) => InstructionSet::Sse4,
            (Backend::Cranelift, ..) => InstructionSet::Sse4Fma,
            _ if !self.has_mask_registers() => InstructionSet::Avx2,
            (Backend::Wide, _, X86Level::Avx512Bytes) => InstructionSet::Avx512Bytes,
            (Backend::Wide, ..) => InstructionSet::Avx512,
        }
    }

    pub fn has_fma(&self) -> bool {
        self.arch == Arch::Aarch64 || self.level >= X86Level::Avx2
    }

    pub fn vector_registers(&self) -> u32 {
        if self.arch == Arch::Aarch64 || self.has_mask_registers() { 32 } else { 16 }
    }
}

/// The most elements from one lane to the next for which wide loads and shuffles beat single ones.
pub const WIDEST_INTERLEAVING: i64 = 8;
