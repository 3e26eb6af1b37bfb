//! For each family of cores, what it can start in a cycle and what each kind of instruction takes.
//!
//! The figures only have to rank plans. For Zen 3 and Zen 5, those of arithmetic and of accesses by lane
//! are from `bench/prices.py`. The rest follow LLVM's scheduling models, which `tests/src/bin/prices.rs` compares
//! them with.

use stripmine_ir::target::{Core, InstructionSet};

use super::usage::Unit::{
    Adder, Load, Multiplier, Scalar, Serial, Shuffler, Special, Store, Vector, VectorLoad,
    VectorStore,
};
use super::usage::{Price, Rates};

pub(super) struct Table {
    pub rates: Rates,
    /// The instructions that can wait for their operands at once.
    pub window: f32,
    pub scalar_registers: u32,
    pub vector_registers: u32,

    pub scalar_multiply: Price,
    pub scalar_divide: Price,
    pub scalar_popcount: Price,
    pub load: Price,
    pub store: Price,
    /// These two are of floats too.
    pub vector_load: Price,
    pub vector_store: Price,

    /// Integer addition, logic and comparison.
    pub simple: Price,
    pub shift: Price,
    pub select: Price,
    pub multiply: Price,
    /// Of 64-bit lanes.
    pub long_multiply: Price,

    pub float_add: Price,
    pub float_multiply: Price,
    pub fma: Price,
    pub float_compare: Price,
    pub float_extreme: Price,
    /// Rounding too.
    pub convert: Price,
    pub divide_latency: f32,
    pub sqrt_latency: f32,
    /// The bytes of floats that the divider finishes in a cycle.
    pub divided_bytes: f32,
    /// A shorter operand keeps the divider busy for as long as one of so many bytes.
    pub least_divided_bytes: f32,

    /// Within blocks of 128 bits.
    pub shuffle: Price,
    pub shuffle_across: Price,
    /// Any order of the bytes of two registers.
    pub shuffle_byte_pair: Price,
    /// Between an integer lane and a scalar register.
    pub move_lane: Price,
    /// Between a mask and its bits in a scalar register.
    pub move_mask: Price,
    /// The cycles that an instruction takes of the one port that writes mask registers, if it is a limit.
    pub mask_written: f32,

    // The cycles that each lane takes.
    /// In a store of that lane alone.
    pub stored_lane: f32,
    pub masked_store_lane: f32,
    pub gathered_lane: f32,
    pub scattered_lane: f32,
}

/// The table for code of `set` on `core`.
pub(super) fn table(core: Core, set: InstructionSet) -> &'static Table {
    match (core, set.has_mask_registers()) {
        (Core::Zen3 | Core::Zen4, false) => &ZEN_3,
        (Core::Zen5, false) => &ZEN_5,
        (Core::Zen4, true) => &ZEN_4_AT_512,
        (Core::Zen5, true) => &ZEN_5_AT_512,
        (Core::IceLake | Core::GoldenCove, false) => &INTEL,
        (Core::IceLake | Core::Zen3, true) => &ICE_LAKE_AT_512,
        (Core::GoldenCove, true) => &GOLDEN_COVE_AT_512,
        (Core::NeoverseN1, _) => &NEOVERSE_N1,
        (Core::NeoverseV2, _) => &NEOVERSE_V2,
        (Core::AppleM1, _) => &APPLE_M1,
    }
}

/// Up to 256 bits. About half of all loads become an operand of another instruction.
const ZEN_3: Table = Table {
    rates: Rates {
        instructions: 6.0,
        iterations: 1.0,
        scalar: 4.0,
        loads: 3.0,
        stores: 2.0,
        vector_loads: 2.0,
        vector_stores: 1.0,
        vector: 4.0,
        multipliers: 2.0,
        adders: 2.0,
        shufflers: 2.0,
        special: 1.0,
    },
    window: 128.0,
    scalar_registers: 14,
    vector_registers: 16,

    scalar_multiply: Price::of(Scalar, 3.0).and(Serial, 1.0),
    scalar_divide: Price::of(Scalar, 14.0).and(Serial, 7.0),
    scalar_popcount: Price::of(Scalar, 1.0),
    load: Price::of(Load, 4.0).instructions(0.5),
    store: Price::of(Store, 0.0),
    vector_load: Price::of(VectorLoad, 7.0).instructions(0.5),
    vector_store: Price::of(VectorStore, 0.0),

    simple: Price::of(Vector, 1.0),
    shift: Price::of(Shuffler, 1.0),
    select: Price::of(Multiplier, 1.0),
    multiply: Price::of(Multiplier, 3.0),
    long_multiply: Price::of(Multiplier, 3.0).times(4.0),

    float_add: Price::of(Adder, 3.0),
    float_multiply: Price::of(Multiplier, 3.0),
    fma: Price::of(Multiplier, 4.0),
    float_compare: Price::of(Multiplier, 2.0),
    float_extreme: Price::of(Multiplier, 1.0),
    convert: Price::of(Adder, 3.0),
    divide_latency: 11.0,
    sqrt_latency: 16.0,
    divided_bytes: 10.0,
    least_divided_bytes: 32.0,

    shuffle: Price::of(Shuffler, 1.0),
    shuffle_across: Price::of(Shuffler, 3.0).and(Shuffler, 1.0),
    shuffle_byte_pair: Price::of(Shuffler, 1.0).times(2.5),
    move_lane: Price::of(Shuffler, 4.0).and(Serial, 1.75),
    move_mask: Price::of(Vector, 3.0).and(Serial, 1.0),
    mask_written: 0.0,

    stored_lane: 1.5,
    masked_store_lane: 1.5,
    gathered_lane: 1.6,
    scattered_lane: 4.0,
};

/// Its pipes have 256 bits, so each takes two cycles over an instruction.
const ZEN_4_AT_512: Table = Table {
    rates: Rates {
        vector_loads: 1.0,
        vector_stores: 0.5,
        vector: 2.0,
        multipliers: 1.0,
        adders: 1.0,
        shufflers: 1.0,
        ..ZEN_3.rates
    },
    vector_registers: 32,
    // A selection usually becomes the mask of another instruction.
    select: Price::of(Vector, 1.0).times(0.5),
    long_multiply: Price::of(Multiplier, 3.0),
    shuffle_across: Price::of(Shuffler, 4.0),
    masked_store_lane: 0.0,
    ..ZEN_3
};

/// Its pipes have 512 bits, and no vector instruction takes less than two cycles.
const ZEN_5_AT_512: Table = Table {
    rates: Rates { instructions: 8.0, scalar: 6.0, loads: 4.0, ..ZEN_3.rates },
    window: 160.0,
    vector_registers: 32,
    scalar_multiply: Price::of(Scalar, 3.0).and(Serial, 0.33),
    simple: Price::of(Vector, 2.0),
    shift: Price::of(Shuffler, 2.0),
    select: Price::of(Vector, 2.0).times(0.5),
    long_multiply: Price::of(Multiplier, 3.0),
    mask_written: 0.7,
    float_add: Price::of(Adder, 2.3),
    float_extreme: Price::of(Adder, 2.0),
    divide_latency: 10.0,
    sqrt_latency: 15.0,
    divided_bytes: 24.0,
    least_divided_bytes: 64.0,
    shuffle: Price::of(Vector, 2.0),
    shuffle_across: Price::of(Shuffler, 5.0),
    shuffle_byte_pair: Price::of(Vector, 2.0).times(2.5),
    move_lane: Price::of(Shuffler, 6.0).and(Serial, 1.0),
    stored_lane: 0.75,
    masked_store_lane: 0.0,
    ..ZEN_3
};

/// Up to 256 bits, without the instructions of AVX-512.
const ZEN_5: Table = Table {
    vector_registers: 16,
    select: Price::of(Vector, 2.0),
    long_multiply: ZEN_3.long_multiply,
    mask_written: 0.0,
    divided_bytes: 12.0,
    least_divided_bytes: 32.0,
    shuffle_across: Price::of(Shuffler, 4.0),
    masked_store_lane: ZEN_3.masked_store_lane,
    ..ZEN_5_AT_512
};

/// Up to 256 bits. Two of its three vector ports multiply, add floats and shift, and one shuffles across
/// blocks.
const INTEL: Table = Table {
    rates: Rates { instructions: 5.0, loads: 2.0, vector: 3.0, ..ZEN_3.rates },
    shift: Price::of(Multiplier, 1.0),
    select: Price::of(Vector, 1.0).times(2.0),
    multiply: Price::of(Multiplier, 5.0),
    float_add: Price::of(Multiplier, 4.0),
    float_multiply: Price::of(Multiplier, 4.0),
    float_compare: Price::of(Multiplier, 4.0),
    float_extreme: Price::of(Multiplier, 4.0),
    convert: Price::of(Multiplier, 4.0),
    divided_bytes: 6.0,
    least_divided_bytes: 24.0,
    stored_lane: 1.0,
    masked_store_lane: 0.0,
    gathered_lane: 0.7,
    scattered_lane: 1.0,
    ..ZEN_3
};

/// Code of 512 bits closes one of the three vector ports. Of the other two, one shifts, and one shuffles
/// and compares.
const ICE_LAKE_AT_512: Table = Table {
    rates: Rates { vector: 2.0, shufflers: 1.0, ..INTEL.rates },
    vector_registers: 32,
    shift: Price::of(Special, 1.0),
    select: ZEN_4_AT_512.select,
    long_multiply: Price::of(Multiplier, 5.0).times(3.0),
    float_compare: Price::of(Shuffler, 3.0),
    divided_bytes: 5.0,
    shuffle_across: Price::of(Shuffler, 3.0),
    ..INTEL
};

const GOLDEN_COVE_AT_512: Table = Table {
    rates: Rates { instructions: 6.0, scalar: 5.0, loads: 3.0, ..ICE_LAKE_AT_512.rates },
    window: 160.0,
    float_add: Price::of(Multiplier, 3.0),
    gathered_lane: 0.6,
    ..ICE_LAKE_AT_512
};

/// Four pipes, of which two shift and two multiply integers.
const NEOVERSE_V2: Table = Table {
    rates: Rates {
        instructions: 8.0,
        iterations: 2.0,
        scalar: 6.0,
        loads: 3.0,
        stores: 2.0,
        vector_loads: 3.0,
        vector_stores: 2.0,
        vector: 4.0,
        multipliers: 2.0,
        adders: 4.0,
        shufflers: 4.0,
        special: 2.0,
    },
    window: 160.0,
    scalar_registers: 26,
    vector_registers: 32,

    scalar_multiply: Price::of(Scalar, 2.0).and(Serial, 0.5),
    scalar_divide: Price::of(Scalar, 12.0).and(Serial, 7.0),
    // It goes to a vector register and back.
    scalar_popcount: Price::of(Vector, 2.5).times(4.0).and(Serial, 1.0),
    load: Price::of(Load, 4.0),
    store: Price::of(Store, 0.0),
    vector_load: Price::of(VectorLoad, 6.0),
    // The data leaves through a vector pipe.
    vector_store: Price::of(VectorStore, 0.0).and(Vector, 1.0),

    simple: Price::of(Vector, 2.0),
    shift: Price::of(Special, 2.0),
    select: Price::of(Vector, 2.0),
    multiply: Price::of(Multiplier, 4.0),
    // NEON lacks it, and Cranelift makes it of seven instructions.
    long_multiply: Price::of(Vector, 2.0).times(7.0).and(Multiplier, 2.0),

    float_add: Price::of(Vector, 2.0),
    float_multiply: Price::of(Vector, 3.0),
    fma: Price::of(Vector, 4.0),
    float_compare: Price::of(Vector, 2.0),
    // A comparison and a selection, since NEON's own treat NaN in another way.
    float_extreme: Price::of(Vector, 2.0).times(2.0),
    convert: Price::of(Multiplier, 4.0).and(Multiplier, 1.0),
    divide_latency: 12.0,
    sqrt_latency: 12.0,
    divided_bytes: 3.0,
    least_divided_bytes: 8.0,

    shuffle: Price::of(Shuffler, 2.0),
    shuffle_across: Price::of(Shuffler, 2.0),
    shuffle_byte_pair: Price::of(Shuffler, 2.0).times(3.0).latency(4.0),
    move_lane: Price::of(Shuffler, 4.0).and(Serial, 1.0),
    move_mask: Price::of(Vector, 2.0).times(4.0).and(Serial, 1.0),
    mask_written: 0.0,

    stored_lane: 0.0,
    // NEON has none of these instructions.
    masked_store_lane: 0.0,
    gathered_lane: 0.0,
    scattered_lane: 0.0,
};

const NEOVERSE_N1: Table = Table {
    rates: Rates {
        instructions: 4.0,
        iterations: 1.0,
        scalar: 3.0,
        loads: 2.0,
        stores: 1.0,
        vector_loads: 2.0,
        vector_stores: 1.0,
        vector: 2.0,
        multipliers: 1.0,
        adders: 2.0,
        shufflers: 2.0,
        special: 1.0,
    },
    window: 64.0,
    scalar_multiply: Price::of(Scalar, 3.0).and(Serial, 2.0),
    divided_bytes: 2.0,
    ..NEOVERSE_V2
};

/// Four pipes that can each do nearly everything.
const APPLE_M1: Table = Table {
    rates: Rates { multipliers: 4.0, special: 4.0, ..NEOVERSE_V2.rates },
    window: 300.0,
    scalar_multiply: Price::of(Scalar, 3.0).and(Serial, 0.5),
    scalar_divide: Price::of(Scalar, 8.0).and(Serial, 2.0),
    vector_store: Price::of(VectorStore, 0.0),
    multiply: Price::of(Multiplier, 3.0),
    float_add: Price::of(Vector, 3.0),
    float_multiply: Price::of(Vector, 4.0),
    convert: Price::of(Vector, 3.0),
    divide_latency: 9.0,
    divided_bytes: 12.0,
    least_divided_bytes: 16.0,
    ..NEOVERSE_V2
};
