//! How Cranelift is configured for a target, and how hard it tries on a function.

use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable, Flags};
use stripmine_ir::target::{Arch, ArmLevel, Os, Target, X86Level};
use stripmine_ir::vector::Function;
use target_lexicon::{Triple, triple};

use crate::machine::Destination;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effort {
    /// No optimizer.
    Linear,
    Full,
}

/// The optimizer's time grows faster than the number of blocks and instructions.
const MOST_BLOCKS_TO_OPTIMIZE: usize = 200;
const MOST_INSTS_TO_OPTIMIZE: usize = 4000;

impl Effort {
    pub fn for_function(function: &Function) -> Effort {
        let (blocks, insts) = (function.order.len(), function.live_insts().count());
        let small = blocks <= MOST_BLOCKS_TO_OPTIMIZE && insts <= MOST_INSTS_TO_OPTIMIZE;
        if small { Effort::Full } else { Effort::Linear }
    }
}

/// Cranelift's names for what each level adds.
const X86_EXTENSIONS: [(X86Level, &[&str]); 4] = [
    (X86Level::Sse4, &["has_sse3", "has_ssse3", "has_sse41", "has_sse42", "has_popcnt"]),
    (X86Level::Avx2, &["has_avx", "has_avx2", "has_fma", "has_bmi1", "has_bmi2", "has_lzcnt"]),
    (X86Level::Avx512, &["has_avx512f", "has_avx512vl", "has_avx512dq"]),
    (X86Level::Avx512Bytes, &["has_avx512vbmi", "has_avx512bitalg"]),
];
const ARM_EXTENSIONS: [(ArmLevel, &str); 2] =
    [(ArmLevel::DotProd, "has_dotprod"), (ArmLevel::I8mm, "has_i8mm")];

pub(super) fn isa(target: &Target, destination: Destination, effort: Effort) -> OwnedTargetIsa {
    let flag = |enabled| if enabled { "true" } else { "false" };
    let mut shared = settings::builder();
    for (name, value) in [
        ("opt_level", if effort == Effort::Full { "speed" } else { "none" }),
        ("enable_verifier", flag(cfg!(debug_assertions))),
        ("is_pic", flag(destination.has_got(target))),
        ("unwind_info", "true"),
        ("preserve_frame_pointers", "true"),
        // A large frame must not leap over the guard page of the stack.
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ] {
        shared.set(name, value).expect("Cranelift has this setting");
    }

    let mut builder = isa::lookup(triple_of(target)).expect("both architectures are built in");
    let x86 = X86_EXTENSIONS.iter().filter(|(level, _)| *level <= target.level);
    let arm = ARM_EXTENSIONS.iter().filter(|(level, _)| *level <= target.arm_level);
    for name in x86.flat_map(|(_, names)| *names).chain(arm.map(|(_, name)| name)) {
        builder.enable(name).expect("Cranelift knows this extension");
    }
    builder.finish(Flags::new(shared)).expect("the settings are consistent")
}

/// It decides the calling convention and the format of an object. The versions of macOS are the oldest
/// that Rust supports.
fn triple_of(target: &Target) -> Triple {
    match (target.arch, target.os) {
        (Arch::X86_64, Os::Linux) => triple!("x86_64-unknown-linux-gnu"),
        (Arch::Aarch64, Os::Linux) => triple!("aarch64-unknown-linux-gnu"),
        (Arch::X86_64, Os::MacOs) => triple!("x86_64-apple-macosx10.12.0"),
        (Arch::Aarch64, Os::MacOs) => triple!("aarch64-apple-macosx11.0.0"),
        (Arch::X86_64, Os::Windows) => triple!("x86_64-pc-windows-msvc"),
        (Arch::Aarch64, Os::Windows) => triple!("aarch64-pc-windows-msvc"),
    }
}
