//! The CPUs that can be asked for by name.

use super::{Arch, Os, Target, X86Level};

impl Target {
    fn all_named() -> impl Iterator<Item = (&'static str, Target)> {
        X86Level::ALL.into_iter().map(|level| (level.name(), Target::x86(level)))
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
        match arch {
            Arch::X86_64 => Target::x86(X86Level::Sse2),
            Arch::Aarch64 => Target::aarch64(),
        }
        .with_os(os)
    }
}
