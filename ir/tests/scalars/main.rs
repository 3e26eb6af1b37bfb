//! The one definition of each operation, against Rust's own primitives and values worked out apart
//! from it. Both interpreters and all folding share that definition, so no comparison between them
//! could find a mistake in it.

mod casts;
mod floats;
mod integers;
mod records;

/// Bit patterns whose low 8, 16, 32 or 64 bits are edge cases of an integer.
fn patterns() -> Vec<u64> {
    let near_powers = (0..64).flat_map(|bit| [(1u64 << bit) - 1, 1 << bit, (1 << bit) + 1]);
    let irregular = [7, 100, 0x0123_4567_89ab_cdef, (1 << 60) + (1 << 36) + 1];
    near_powers.chain(irregular).flat_map(|bits| [bits, bits.wrapping_neg()]).collect()
}

/// Edge cases of both float types.
fn floats() -> Vec<f64> {
    let halves =
        [0.0, 0.1, 0.49999997, 0.5, 1.0, 1.5, 2.5, 3.0, 127.5, 128.0, 255.9, 256.0, 65536.0];
    let powers = [23, 24, 31, 32, 52, 53, 63, 64].map(|exponent| 2f64.powi(exponent));
    let ends = [1e-45, 1e-38, 5e-324, f32::MAX.into(), f64::MAX, f64::INFINITY, f64::NAN];
    let all = halves.into_iter().chain(powers).chain(powers.map(f64::next_down)).chain(ends);
    all.flat_map(|number| [number, -number]).collect()
}
