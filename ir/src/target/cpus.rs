//! The families of cores, and the CPUs that can be asked for by name.

use super::{Arch, ArmLevel, Os, Target, X86Level};

/// Cores that one table of prices serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Core {
    /// AMD up to Zen 3, and any other x86-64 without AVX-512.
    Zen3,
    Zen4,
    /// AMD from Zen 5 on.
    Zen5,
    /// Intel's AVX-512 from Skylake to Rocket Lake.
    IceLake,
    /// Intel's AVX-512 from Sapphire Rapids on.
    GoldenCove,
    /// Arm's cores with two vector pipes: Neoverse N and Cortex-A.
    NeoverseN1,
    /// Those with four: Neoverse V and Cortex-X.
    NeoverseV2,
    AppleM1,
}

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

/// The names are those of clang's `-march` and `-mcpu`.
const X86_MODELS: [(&str, X86Level, Core, [u64; 3]); 6] = [
    ("znver3", X86Level::Avx2, Core::Zen3, [32 * KIB, 512 * KIB, 32 * MIB]),
    ("znver4", X86Level::Avx512Bytes, Core::Zen4, [32 * KIB, MIB, 32 * MIB]),
    ("znver5", X86Level::Avx512Bytes, Core::Zen5, [48 * KIB, MIB, 32 * MIB]),
    ("skylake-avx512", X86Level::Avx512, Core::IceLake, [32 * KIB, MIB, 16 * MIB]),
    ("icelake-server", X86Level::Avx512Bytes, Core::IceLake, [48 * KIB, 1280 * KIB, 32 * MIB]),
    ("sapphirerapids", X86Level::Avx512Bytes, Core::GoldenCove, [48 * KIB, 2 * MIB, 32 * MIB]),
];
const ARM_MODELS: [(&str, ArmLevel, Core, [u64; 3]); 3] = [
    ("neoverse-n1", ArmLevel::DotProd, Core::NeoverseN1, [64 * KIB, MIB, 32 * MIB]),
    ("neoverse-v2", ArmLevel::I8mm, Core::NeoverseV2, [64 * KIB, MIB, 32 * MIB]),
    // Four cores share its second cache of 12 MiB.
    ("apple-m1", ArmLevel::DotProd, Core::AppleM1, [128 * KIB, 3 * MIB, 12 * MIB]),
];

impl Target {
    /// This CPU, tuned for another family of cores of its architecture.
    ///
    /// AMD's gathers are microcode. Intel's were fast until the fix for Downfall (CVE-2022-40982),
    /// which Golden Cove does not need.
    pub fn with_core(&self, core: Core) -> Target {
        Target { core, fast_gather: core == Core::GoldenCove, ..self.clone() }
    }

    fn all_named() -> impl Iterator<Item = (&'static str, Target)> {
        let levels = X86Level::ALL.map(|level| (level.name(), Target::x86(level)));
        let x86 = X86_MODELS.map(|(name, level, core, caches)| {
            let fast_streaming = matches!(core, Core::Zen3 | Core::Zen4 | Core::Zen5);
            (name, Target { caches, fast_streaming, ..Target::x86(level).with_core(core) })
        });
        let arm = ARM_MODELS.map(|(name, arm_level, core, caches)| {
            (name, Target { arm_level, caches, ..Target::aarch64().with_core(core) })
        });
        levels.into_iter().chain(x86).chain(arm)
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        Target::all_named().map(|(name, _)| name)
    }

    /// The CPU of this name under Linux.
    pub fn named(name: &str) -> Option<Target> {
        Target::all_named().find(|&(own, _)| own == name).map(|(_, target)| target)
    }

    /// The CPU whose code runs on every machine with this system.
    pub fn oldest(arch: Arch, os: Os) -> Target {
        let cpu = match (arch, os) {
            (Arch::X86_64, _) => Target::x86(X86Level::Sse2),
            (Arch::Aarch64, Os::MacOs) => {
                Target::named("apple-m1").expect("it is among the models")
            }
            (Arch::Aarch64, _) => Target::aarch64(),
        };
        cpu.with_os(os)
    }
}
