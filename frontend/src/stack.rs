//! Recursion that cannot overflow the stack.
//!
//! The depth of a program is the user's choice, and the size of the stack is the caller's. So a
//! walk takes only a few levels from the caller's stack, and goes on in a thread of its own.

use std::cell::Cell;
use std::{panic, thread};

/// More than one level of any walk takes, even in a debug build.
const LEVEL_BYTES: usize = 16 << 10;
const CALLER_LEVELS: usize = 64;
const THREAD_LEVELS: usize = 4096;

thread_local! {
    static LEVELS_LEFT: Cell<usize> = const { Cell::new(CALLER_LEVELS) };
}

/// Runs one level of a recursive walk.
pub fn descend<R: Send>(level: impl FnOnce() -> R + Send) -> R {
    let left = LEVELS_LEFT.get();
    if left == 0 {
        return on_new_stack(level);
    }
    LEVELS_LEFT.set(left - 1);
    let result = level();
    LEVELS_LEFT.set(left);
    result
}

/// Starting a thread is slow. A long walk starts on a new stack, so that it does not need one for
/// each of many nodes that lie just too deep for the caller's.
#[cold]
pub fn on_new_stack<R: Send>(level: impl FnOnce() -> R + Send) -> R {
    thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size((THREAD_LEVELS + 64) * LEVEL_BYTES);
        let walker = builder.spawn_scoped(scope, || {
            LEVELS_LEFT.set(THREAD_LEVELS);
            level()
        });
        let walker = walker.expect("there is no memory for another stack");
        walker.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}
