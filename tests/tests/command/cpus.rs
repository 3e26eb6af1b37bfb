//! The command itself on CPUs that QEMU emulates, where an instruction that was not detected traps.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use crate::support::{Folder, Outcome, STRIPMINE, installed};

/// It has a use for FMA, LZCNT, BMI, POPCNT, rounding and byte shuffles.
const SOURCE: &str = "// args: n=100
kernel k(x: mut f32[n], p: mut u32[n], rgb: u8[n, 3], grey: out u8[n]) -> u32 {
    for i in 0..n { x[i] = floor(fma(x[i], x[i], 7.5)); }
    for i in 0..n { p[i] = popcount(p[i]) * clz(p[i]) + ctz(p[i]); }
    for i in 0..n { grey[i] = max(rgb[i, 0], rgb[i, 2]); }
    return clz(p[0]) + ctz(p[1] & !p[2]) + (popcount(p[3]) << p[4]);
}";

fn on(cpu: &str, line: &str) -> Outcome {
    Folder::new(SOURCE).tool("qemu-x86_64", &format!("-cpu {cpu} '{STRIPMINE}' {line}"))
}

#[test]
fn the_jit_uses_only_what_it_detects() {
    if !installed("qemu-x86_64") {
        return;
    }
    for cpu in ["Opteron_G1", "Nehalem", "Haswell", "Haswell,-fma"] {
        on(cpu, "run k.loop --random --verify").notes("the same bits as the interpreter");
    }
}

#[test]
fn a_width_that_the_cpu_lacks_is_an_error() {
    if installed("qemu-x86_64") {
        on("SandyBridge", "run k.loop --random --simd 256").fails("256");
        on("Haswell", "run k.loop --random --simd 512").fails("512");
    }
}
