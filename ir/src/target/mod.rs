//! What a CPU offers, as data. Nothing else in the compiler asks the machine.

mod abi;
mod cpus;
mod legal;

pub use abi::{DataModel, Os, X86Abi};
pub use cpus::Core;
pub use legal::{InstructionSet, Resize};

use crate::vector::Backend;

#[cfg(not(all(
    any(target_arch = "x86_64", target_arch = "aarch64"),
    target_endian = "little",
    target_pointer_width = "64",
)))]
compile_error!("stripmine runs only on x86-64 and little-endian AArch64, with 64-bit pointers");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    X86_64,
    Aarch64,
}

impl Arch {
    /// The one that stripmine was built for.
    pub const HOST: Arch = if cfg!(target_arch = "aarch64") { Arch::Aarch64 } else { Arch::X86_64 };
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

impl X86Level {
    pub const ALL: [X86Level; 5] = {
        use X86Level::*;
        [Sse2, Sse4, Avx2, Avx512, Avx512Bytes]
    };

    pub fn name(self) -> &'static str {
        ["x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4", "x86-64-v4-vbmi2"][self as usize]
    }
}

/// The extensions of AArch64 that the code may use. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ArmLevel {
    Neon,
    /// `sdot`, which multiplies signed bytes.
    DotProd,
    /// `usdot`, which multiplies unsigned bytes by signed ones.
    I8mm,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub arch: Arch,
    pub os: Os,
    /// `Sse2` on other architectures.
    pub level: X86Level,
    /// `Neon` on other architectures.
    pub arm_level: ArmLevel,
    /// What code is priced for.
    pub core: Core,
    /// The widest vectors to use: 128, 256 or 512, or 0 for none.
    pub vector_bits: u32,
    /// The sizes in bytes of the first three levels of data cache.
    pub caches: [u64; 3],
    /// Whether the gather and scatter instructions beat an access for each lane.
    pub fast_gather: bool,
    /// Whether one core writes to memory faster past the caches. On Intel's servers it does not.
    pub fast_streaming: bool,
}

impl Target {
    const USUAL_CACHES: [u64; 3] = [32 << 10, 512 << 10, 8 << 20];

    /// An x86-64 CPU of this level under Linux, at its full width.
    pub fn x86(level: X86Level) -> Target {
        let vector_bits = match level {
            X86Level::Sse2 | X86Level::Sse4 => 128,
            X86Level::Avx2 => 256,
            X86Level::Avx512 | X86Level::Avx512Bytes => 512,
        };
        Target {
            arch: Arch::X86_64,
            os: Os::Linux,
            level,
            arm_level: ArmLevel::Neon,
            core: if level >= X86Level::Avx512 { Core::IceLake } else { Core::Zen3 },
            vector_bits,
            caches: Self::USUAL_CACHES,
            fast_gather: false,
            fast_streaming: false,
        }
    }

    /// Any AArch64 CPU under Linux.
    pub fn aarch64() -> Target {
        Target { arch: Arch::Aarch64, core: Core::NeoverseV2, ..Target::x86(X86Level::Sse2) }
    }

    /// This CPU under another operating system.
    pub fn with_os(&self, os: Os) -> Target {
        Target { os, ..self.clone() }
    }

    /// This CPU with vectors of `bits` bits, and the extensions that they need if it lacks them.
    /// AArch64 gets at most the 128 bits of NEON.
    pub fn with_vector_bits(&self, bits: u32) -> Target {
        let bits = if self.arch == Arch::X86_64 { bits } else { bits.min(128) };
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
            (_, Arch::Aarch64, _) => match self.arm_level {
                ArmLevel::Neon => InstructionSet::Neon,
                ArmLevel::DotProd => InstructionSet::NeonDot,
                ArmLevel::I8mm => InstructionSet::NeonI8mm,
            },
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
