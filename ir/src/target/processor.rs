//! The resources of a typical core for each instruction set.
//!
//! The figures are rough estimates, not measurements, of Zen 3 up to AVX2, Ice Lake for AVX-512 and
//! Neoverse N1 for Neon. They only have to rank plans, not to predict times.

use super::{Arch, InstructionSet, Target};

/// What one core can start in a cycle, and what it has to keep values in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Processor {
    pub instructions: f32,
    pub scalar_operations: f32,
    pub loads: f32,
    pub stores: f32,
    /// Of vectors and floats. These count as loads and stores too.
    pub vector_loads: f32,
    pub vector_stores: f32,
    /// All operations on vectors and floats, including the next three kinds.
    pub vector_operations: f32,
    pub multiplications: f32,
    pub additions: f32,
    /// Shuffles within 128-bit blocks. One across them takes two turns on some cores.
    pub shuffles: f32,
    pub turns_across_blocks: f32,
    /// The bytes of floats that the divider finishes in a cycle.
    pub divided_bytes: f32,
    /// The cycles that each lane of a store with a mask takes.
    pub masked_store_lane: f32,
    /// The cycles that each lane of a gather instruction takes.
    pub gathered_lane: f32,
    /// The instructions that can wait for their operands at once.
    pub window: f32,
    pub scalar_registers: u32,
    pub vector_registers: u32,
}

const ZEN_3: Processor = Processor {
    instructions: 6.0,
    scalar_operations: 4.0,
    loads: 3.0,
    stores: 2.0,
    vector_loads: 2.0,
    vector_stores: 1.0,
    vector_operations: 4.0,
    multiplications: 2.0,
    additions: 2.0,
    shuffles: 2.0,
    turns_across_blocks: 2.0,
    divided_bytes: 8.0,
    masked_store_lane: 1.5,
    gathered_lane: 1.6,
    window: 128.0,
    scalar_registers: 14,
    vector_registers: 16,
};

/// While it runs 512-bit code, which closes one of its three vector ports.
const ICE_LAKE: Processor = Processor {
    instructions: 5.0,
    loads: 2.0,
    vector_operations: 2.0,
    shuffles: 1.0,
    turns_across_blocks: 1.0,
    divided_bytes: 5.0,
    masked_store_lane: 0.0,
    gathered_lane: 0.7,
    vector_registers: 32,
    ..ZEN_3
};

const NEOVERSE_N1: Processor = Processor {
    instructions: 4.0,
    scalar_operations: 3.0,
    loads: 2.0,
    vector_operations: 2.0,
    divided_bytes: 2.0,
    window: 64.0,
    scalar_registers: 27,
    vector_registers: 32,
    ..ZEN_3
};

impl Target {
    /// The core that code for `set` is priced for.
    pub fn processor(&self, set: InstructionSet) -> Processor {
        match self.arch {
            Arch::Aarch64 => NEOVERSE_N1,
            Arch::X86_64 if set.has_mask_registers() => ICE_LAKE,
            Arch::X86_64 => ZEN_3,
        }
    }
}
