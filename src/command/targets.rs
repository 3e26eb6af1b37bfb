//! The value of `--target`: a system and CPUs, with commas between them.

use stripmine_ir::target::{Arch, Os, Target};

/// One target for each CPU that was named, and at least one.
#[derive(Clone)]
pub struct Targets(pub Vec<Target>);

const TRIPLES: &str = "x86_64-unknown-linux-gnu, aarch64-unknown-linux-gnu, x86_64-apple-darwin, \
    aarch64-apple-darwin and x86_64-pc-windows-msvc";

/// A triple alone means the oldest CPU of its system. CPUs alone are for the system of this machine.
pub fn parse(text: &str) -> Result<Targets, String> {
    let (mut system, mut cpus) = (None, Vec::new());
    for word in text.split(',') {
        if let Some(cpu) = Target::named(word) {
            cpus.push(cpu);
        } else if system.replace(triple(word).ok_or_else(|| unknown(word))?).is_some() {
            return Err("an object is for one system, so give one triple".to_owned());
        }
    }
    let (arch, os) = system.unwrap_or_else(|| (cpus[0].arch, Os::HOST));
    if cpus.is_empty() {
        cpus.push(Target::oldest(arch, os));
    }
    cpus.sort_by_key(|cpu| cpu.level);
    if cpus.iter().any(|cpu| cpu.arch != arch) {
        Err("the CPUs and the triple must have one architecture".to_owned())
    } else if cpus.windows(2).any(|pair| pair[0].level == pair[1].level) {
        Err("an object chooses among levels of x86-64, so give one CPU of each level".to_owned())
    } else if (arch, os) == (Arch::Aarch64, Os::Windows) {
        Err("Windows on Arm is no target; add a triple such as aarch64-unknown-linux-gnu"
            .to_owned())
    } else {
        Ok(Targets(cpus.iter().map(|cpu| cpu.with_os(os)).collect()))
    }
}

/// Takes the spellings of rustc, clang and gcc.
fn triple(text: &str) -> Option<(Arch, Os)> {
    let (arch, system) = text.split_once('-').unwrap_or((text, "linux"));
    let arch = match arch {
        "x86_64" => Arch::X86_64,
        "aarch64" | "arm64" => Arch::Aarch64,
        _ => return None,
    };
    // These have other sizes of pointers or of `long`.
    if system.ends_with("x32") || system.ends_with("ilp32") || system.ends_with("cygnus") {
        return None;
    }
    let os = system.split('-').find_map(|part| match part {
        "linux" => Some(Os::Linux),
        "windows" | "mingw32" => Some(Os::Windows),
        _ => (part.starts_with("darwin") || part.starts_with("macos")).then_some(Os::MacOs),
    })?;
    Some((arch, os))
}

fn unknown(word: &str) -> String {
    let cpus: Vec<&str> = Target::names().collect();
    format!(
        "`{word}` is no triple and no CPU. The triples are {TRIPLES}. The CPUs are {}",
        cpus.join(", ")
    )
}
