//! The harness of the tests that span the whole compiler. `docs/testing.md` is its manual.
//!
//! Everything rests on one comparison. A [`Subject`] is a kernel with some [`Call`]s and what the
//! reference interpreter makes of them, and [`Subject::check`] compiles it for one [`Trial`] and
//! demands the same. The kernels come from [`case`] files and from the [`generate`]or.

mod call;
pub mod case;
pub mod data;
mod differential;
pub mod emulator;
mod failure;
pub mod fuzz;
pub mod generate;
mod reference;
pub mod run;
pub mod shrink;
mod trial;

pub use call::{Call, Data, Placement, Recipe, Sharing, Variation};
pub use differential::{Compiled, Subject};
pub use failure::Failure;
pub use reference::{Outcome, Reference};
pub use trial::{Machine, Trial, Tuning};

use std::sync::Mutex;

/// Runs `test` on all of `items`, on every core, and panics with what failed.
pub fn test_each<T: Send, E: ToString>(
    items: impl IntoIterator<Item = T>,
    test: impl Fn(T) -> Result<(), E> + Sync,
) {
    let items: Vec<T> = items.into_iter().collect();
    let total = items.len();
    assert!(total > 0, "there is nothing to test");
    let (queue, failures) = (Mutex::new(items.into_iter()), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap().next();
    let work = || {
        while let Some(item) = next() {
            if let Err(failure) = test(item) {
                failures.lock().unwrap().push(failure.to_string());
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            let thread = std::thread::Builder::new().stack_size(16 << 20);
            thread.spawn_scoped(scope, work).expect("a thread");
        }
    });
    let failures = failures.into_inner().unwrap();
    assert!(
        failures.is_empty(),
        "{} of {total} failed\n\n{}",
        failures.len(),
        failures.join("\n\n")
    );
}
