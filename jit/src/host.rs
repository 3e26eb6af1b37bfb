//! Describes the CPU that this process runs on.

use std::sync::LazyLock;

use stripmine_ir::target::{Arch, Os, Target, X86Level};

use crate::Error;

/// This CPU under this operating system, at its full width.
pub fn host() -> Target {
    static HOST: LazyLock<Target> = LazyLock::new(|| detect().with_os(Os::HOST));
    HOST.clone()
}

/// Refuses a target whose instructions this CPU may lack, or that is called in another way.
pub(crate) fn require(target: &Target) -> Result<(), Error> {
    let host = host();
    let needs = match (target.arch, target.level) {
        _ if target.os != host.os => "another operating system",
        (Arch::Aarch64, _) if host.arch == Arch::Aarch64 && target.arm_level > host.arm_level => {
            "newer dot products"
        }
        (arch, level) if arch == host.arch && level <= host.level => return Ok(()),
        (Arch::Aarch64, _) => "AArch64",
        (_, X86Level::Sse2) => "x86-64",
        (_, X86Level::Sse4) => "SSE4.2",
        (_, X86Level::Avx2) => "AVX2",
        (_, X86Level::Avx512) => "AVX-512",
        (_, X86Level::Avx512Bytes) => "AVX-512 with VBMI2",
    };
    Err(Error::UnsupportedCpu(needs))
}

#[cfg(target_arch = "aarch64")]
fn detect() -> Target {
    use std::arch::is_aarch64_feature_detected;

    use stripmine_ir::target::ArmLevel;

    const ARM: u64 = 0x41;
    const APPLE: u64 = 0x61;
    const AMPERE: u64 = 0xc0;
    const NEOVERSE_N: [u64; 3] = [0xd0c, 0xd49, 0xd8e];
    const NEOVERSE_V: [u64; 3] = [0xd40, 0xd4f, 0xd84];
    let model = main_id().and_then(|id| match (id >> 24 & 0xff, id >> 4 & 0xfff) {
        (ARM, part) if NEOVERSE_V.contains(&part) => Target::named("neoverse-v2"),
        (ARM, part) if NEOVERSE_N.contains(&part) => Target::named("neoverse-n1"),
        (AMPERE, _) => Target::named("neoverse-n1"),
        (APPLE, _) => Target::named("apple-m1"),
        _ => None,
    });
    let arm_level = match is_aarch64_feature_detected!("dotprod") {
        true if is_aarch64_feature_detected!("i8mm") => ArmLevel::I8mm,
        true => ArmLevel::DotProd,
        false => ArmLevel::Neon,
    };
    Target { arm_level, ..model.unwrap_or_else(|| Target::oldest(Arch::Aarch64, Os::HOST)) }
}

/// `MIDR_EL1`, which names the maker and the core. Only Linux lets a process read it.
#[cfg(target_arch = "aarch64")]
fn main_id() -> Option<u64> {
    #[cfg(target_os = "linux")]
    #[expect(unsafe_code)]
    // SAFETY: `getauxval` takes any key, and with `HWCAP_CPUID` the system answers for the register.
    unsafe {
        if libc::getauxval(libc::AT_HWCAP) & libc::HWCAP_CPUID != 0 {
            let id;
            std::arch::asm!("mrs {}, midr_el1", out(reg) id, options(nomem, nostack));
            return Some(id);
        }
    }
    None
}

#[cfg(target_arch = "x86_64")]
fn detect() -> Target {
    use std::arch::x86_64::{__cpuid, __cpuid_count};

    use stripmine_ir::target::Core;

    // Intel added this instruction with Golden Cove.
    let has_serialize = || __cpuid_count(7, 0).edx & 1 << 14 != 0;
    // AMD added these with Zen 5.
    let has_vp2intersect = || is_x86_feature_detected!("avx512vp2intersect");
    let (vendor, level) = (__cpuid(0), level());
    let is_amd = matches!(&vendor.ebx.to_le_bytes(), b"Auth" | b"Hygo");
    let core = match level >= X86Level::Avx512 {
        false => Core::Zen3,
        true if is_amd && has_vp2intersect() => Core::Zen5,
        true if is_amd => Core::Zen4,
        true if has_serialize() => Core::GoldenCove,
        true => Core::IceLake,
    };
    let mut target = Target { fast_streaming: is_amd, ..Target::x86(level).with_core(core) };
    read_caches(&mut target.caches, is_amd, vendor.eax);
    target
}

#[cfg(target_arch = "x86_64")]
fn level() -> X86Level {
    macro_rules! has {
        ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
    }
    if !has!("sse3", "ssse3", "sse4.1", "sse4.2", "popcnt") {
        X86Level::Sse2
    } else if !has!("avx", "avx2", "fma", "bmi1", "bmi2", "lzcnt") {
        X86Level::Sse4
    } else if !has!("avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512cd") {
        X86Level::Avx2
    } else if !has!("avx512vbmi", "avx512vbmi2", "avx512vnni", "avx512bitalg", "avx512vpopcntdq") {
        X86Level::Avx512
    } else {
        X86Level::Avx512Bytes
    }
}

/// Overwrites the sizes that the CPU reports. Each `cpuid` traps in a virtual machine, so this asks
/// as little as it can.
#[cfg(target_arch = "x86_64")]
fn read_caches(sizes: &mut [u64; 3], is_amd: bool, highest_leaf: u32) {
    use std::arch::x86_64::{__cpuid, __cpuid_count};
    const INTEL_LEAF: u32 = 4;
    const AMD_LEAF: u32 = 0x8000_001d;
    const INSTRUCTION_CACHE: u32 = 2;

    let (leaf, highest) =
        if is_amd { (AMD_LEAF, __cpuid(0x8000_0000).eax) } else { (INTEL_LEAF, highest_leaf) };
    if highest < leaf {
        return;
    }
    let caches = (0..4).map(|index| __cpuid_count(leaf, index));
    for cache in caches.take_while(|cache| cache.eax & 31 != 0) {
        let (kind, level) = (cache.eax & 31, cache.eax >> 5 & 7);
        let factors = [cache.ebx >> 22, cache.ebx >> 12 & 1023, cache.ebx & 4095, cache.ecx];
        let bytes = factors.iter().fold(1u64, |size, &n| size.saturating_mul(u64::from(n) + 1));
        if kind != INSTRUCTION_CACHE && (1..=3).contains(&level) && bytes >= 4096 {
            sizes[level as usize - 1] = bytes;
        }
    }
}
