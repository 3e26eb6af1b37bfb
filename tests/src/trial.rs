//! The ways in which a kernel is compiled.

use std::fmt;

use stripmine_ir::target::{Target, X86Level};
use stripmine_passes::Options;

/// A target, by the name that test cases know it by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Machine(&'static str);

impl Machine {
    pub const O0: Machine = Machine("O0");
    pub const OFF: Machine = Machine("off");
    pub const SSE2: Machine = Machine("sse2");
    pub const SSE4: Machine = Machine("sse4");
    pub const AVX2: Machine = Machine("avx2");
    pub const AARCH64: Machine = Machine("aarch64");
    pub const ALL: [Machine; 9] = [
        Machine::O0,
        Machine::OFF,
        Machine::SSE2,
        Machine::SSE4,
        Machine("128"),
        Machine::AVX2,
        Machine("avx512"),
        Machine("avx512bytes"),
        Machine::AARCH64,
    ];

    /// Reads a list such as `avx2,sse2`.
    pub fn list(names: &str) -> Result<Vec<Machine>, String> {
        let named = |name: &str| Machine::ALL.into_iter().find(|machine| machine.0 == name);
        let names = names.split(',').map(str::trim);
        names.map(|name| named(name).ok_or_else(|| format!("unknown target `{name}`"))).collect()
    }

    /// All of them, or those that the environment variable `TARGETS` lists.
    pub fn selected() -> Vec<Machine> {
        match std::env::var("TARGETS") {
            Ok(names) => Machine::list(&names).expect("TARGETS"),
            Err(_) => Machine::ALL.to_vec(),
        }
    }

    /// Under this machine's system if it has this machine's architecture, and else under Linux.
    pub fn target(self) -> Target {
        let host = stripmine_jit::host();
        let target = match self.0 {
            "O0" | "off" => host.with_vector_bits(0),
            "sse2" => Target::x86(X86Level::Sse2),
            "sse4" => Target::x86(X86Level::Sse4),
            // Where the CPU has AVX-512, Cranelift uses some of it at this width too.
            "128" => Target::x86(X86Level::Avx2.max(host.level)).with_vector_bits(128),
            "avx2" => Target::x86(X86Level::Avx2),
            "avx512" => Target::x86(X86Level::Avx512),
            "avx512bytes" => Target::x86(X86Level::Avx512Bytes),
            _ => Target { arm_level: host.arm_level, ..Target::aarch64() },
        };
        if target.arch == host.arch { target.with_os(host.os) } else { target }
    }

    /// Whether this CPU runs its code. That of the others runs in the vector IR interpreter.
    pub fn is_native(self) -> bool {
        let (target, host) = (self.target(), stripmine_jit::host());
        target.arch == host.arch && target.level <= host.level
    }

    pub fn has_vectors(self) -> bool {
        self.target().vector_bits > 0
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// How a CPU differs from the usual one with its instructions.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tuning {
    /// So that the small arrays of a test span several tiles.
    pub small_caches: bool,
    /// Gathers are fast where they are usually slow, and the reverse.
    pub other_gather: bool,
    /// Stores that bypass the caches pay.
    pub streaming: bool,
}

impl Tuning {
    const NAMES: [&str; 3] = ["small-caches", "other-gather", "streaming"];

    /// Reads a list such as `small-caches,other-gather`.
    pub fn parse(list: &str) -> Result<Tuning, String> {
        let words: Vec<_> = list.split_terminator(',').map(str::trim).collect();
        if let Some(word) = words.iter().find(|word| !Tuning::NAMES.contains(word)) {
            return Err(format!("unknown tuning `{word}`"));
        }
        let [small_caches, other_gather, streaming] =
            Tuning::NAMES.map(|name| words.contains(&name));
        Ok(Tuning { small_caches, other_gather, streaming })
    }

    fn names(self) -> Vec<&'static str> {
        let all =
            Tuning::NAMES.into_iter().zip([self.small_caches, self.other_gather, self.streaming]);
        all.filter_map(|(name, is_set)| is_set.then_some(name)).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Trial {
    pub machine: Machine,
    pub tuning: Tuning,
    /// `None` is the default pipeline.
    pub passes: Option<Vec<String>>,
    pub disabled: Vec<String>,
}

impl Trial {
    pub fn new(machine: Machine) -> Trial {
        Trial { machine, tuning: Tuning::default(), passes: None, disabled: Vec::new() }
    }

    pub fn with_passes(machine: Machine, passes: &[&str]) -> Trial {
        let passes = Some(passes.iter().map(|&pass| pass.to_owned()).collect());
        Trial { passes, ..Trial::new(machine) }
    }

    pub fn target(&self) -> Target {
        let mut target = self.machine.target();
        target.fast_gather ^= self.tuning.other_gather;
        target.fast_streaming = self.tuning.streaming;
        if self.tuning.small_caches {
            target.caches = [256, 512, 512];
        }
        target
    }

    pub fn options(&self) -> Options {
        let mut options = Options::new(self.target());
        options.passes =
            if self.machine == Machine::O0 { Some(Vec::new()) } else { self.passes.clone() };
        options.disabled = self.disabled.clone();
        options.keep_snapshots = true;
        // A pass that is named applies at any size, so even the smallest call wakes these threads.
        if self.passes.iter().flatten().any(|pass| pass == "parallelize") {
            options.threads = 3;
        }
        options
    }
}

/// As the comments that select it in a test case.
impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "// targets: {}", self.machine)?;
        if !self.tuning.names().is_empty() {
            writeln!(f, "// tuning: {}", self.tuning.names().join(","))?;
        }
        if let Some(passes) = &self.passes {
            writeln!(f, "// passes: {}", passes.join(","))?;
        }
        if !self.disabled.is_empty() {
            writeln!(f, "// disable: {}", self.disabled.join(","))?;
        }
        Ok(())
    }
}
