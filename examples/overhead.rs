//! Measures what the library adds to a call, and whether compiling and dropping kernels leaks.
//!
//! ```sh
//! cargo run --release --example overhead -- 100000
//! ```

use std::hint::black_box;
use std::time::Instant;

use stripmine::Error;

const SAXPY: &str = "kernel saxpy(a: f32, x: f32[n], y: mut f32[n]) {
    for i in 0..n { y[i] += a * x[i]; }
}";

/// The least time for one call in nanoseconds, over many batches.
fn nanoseconds(mut call: impl FnMut() -> Result<(), Error>) -> Result<f64, Error> {
    const CALLS: u32 = 1000;
    let mut least = f64::INFINITY;
    for _ in 0..1000 {
        let start = Instant::now();
        (0..CALLS).try_for_each(|_| call())?;
        least = least.min(start.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS));
    }
    Ok(least)
}

fn resident_memory() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    size.unwrap_or("unknown").trim().to_owned()
}

fn main() -> Result<(), Error> {
    // With empty arrays, all the time is overhead.
    let saxpy = stripmine::compile(SAXPY)?;
    let (x, mut y): (Vec<f32>, Vec<f32>) = Default::default();
    let checked = nanoseconds(|| saxpy.run((2.0f32, black_box(&x), black_box(&mut y))))?;
    let mut call = saxpy.prepare((2.0f32, &x, &mut y))?;
    println!("a call: {checked:.1} ns; a prepared call: {:.1} ns", nanoseconds(|| call.run())?);

    let rounds: u32 =
        std::env::args().nth(1).and_then(|rounds| rounds.parse().ok()).unwrap_or(1000);
    for round in 1..=rounds {
        drop(stripmine::compile(SAXPY)?);
        if round.is_multiple_of(rounds.div_ceil(5)) {
            println!("{} resident after {round} rounds of compile and drop", resident_memory());
        }
    }
    Ok(())
}
