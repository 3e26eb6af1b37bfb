//! A thread's floating-point mode: how it rounds, and whether it flushes subnormals to zero.
#![expect(unsafe_code)]

use std::arch::asm;

/// The value of MXCSR on x86-64, and of FPCR on AArch64.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FloatMode(u64);

impl FloatMode {
    /// Runs `work` in this mode, then gives the thread its own mode back.
    ///
    /// Rust assumes the default mode, so `work` must leave float arithmetic to generated code.
    pub fn during(self, work: impl FnOnce()) {
        let own = FloatMode::current();
        self.enter();
        work();
        own.enter();
    }
}

#[cfg(target_arch = "x86_64")]
impl FloatMode {
    pub fn current() -> FloatMode {
        let mut bits = 0u32;
        // SAFETY: this only writes the four bytes of `bits`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack, preserves_flags)) };
        FloatMode(bits.into())
    }

    fn enter(self) {
        let bits = self.0 as u32;
        // SAFETY: the bits were read from this register, so no reserved one is set.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const bits, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
impl FloatMode {
    pub fn current() -> FloatMode {
        let bits;
        // SAFETY: this only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) bits, options(nostack, preserves_flags)) };
        FloatMode(bits)
    }

    fn enter(self) {
        // SAFETY: the bits were read from this register, so no reserved one is set.
        unsafe { asm!("msr fpcr, {}", in(reg) self.0, options(nostack)) };
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    #[test]
    fn a_mode_holds_only_during_the_work() {
        let flush_to_zero = if cfg!(target_arch = "x86_64") { 1 << 15 } else { 1 << 24 };
        let subnormal = || black_box(black_box(f32::MIN_POSITIVE) / black_box(2.0)).to_bits();
        FloatMode(FloatMode::current().0 | flush_to_zero).during(|| assert_eq!(subnormal(), 0));
        assert_eq!(subnormal(), 1 << 22);
    }
}
