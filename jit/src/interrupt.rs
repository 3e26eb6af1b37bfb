//! The other side of the polls in interruptible code.
//!
//! A timer raises a flag some time after it was last lowered. Code that sees the flag calls
//! [`handler`], and on the one thread that [`watch`]es, that asks whether the call should stop. The
//! timer is a thread that ends as it raises the flag, so an idle process has none.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

const PERIOD: Duration = Duration::from_millis(40);

static FLAG: AtomicU32 = AtomicU32::new(1);
/// A call is being watched, so the other threads leave the flag up for it to see.
static WATCHING: AtomicBool = AtomicBool::new(false);
/// That call is to stop, with the threads that help it.
static STOPPING: AtomicBool = AtomicBool::new(false);

/// What a thread has to do with the watched call.
#[derive(Clone, Copy)]
pub(crate) enum Role {
    Unrelated,
    Watcher(fn() -> bool),
    Helper,
}

thread_local!(static ROLE: Cell<Role> = const { Cell::new(Role::Unrelated) });

/// The addresses of the flag and of the handler.
pub fn addresses() -> [usize; 2] {
    [FLAG.as_ptr().expose_provenance(), (handler as *const ()).expose_provenance()]
}

/// Runs `call`, whose interruptible code stops once `should_stop` says so. Only one thread of a
/// process may ever watch.
pub fn watch<T>(should_stop: fn() -> bool, call: impl FnOnce() -> T) -> T {
    let is_nested = WATCHING.load(Relaxed);
    WATCHING.store(true, Relaxed);
    let result = Role::Watcher(should_stop).during(call);
    WATCHING.store(is_nested, Relaxed);
    STOPPING.store(false, Relaxed);
    result
}

/// For the child of a fork, which has neither its parent's timer nor its watcher.
pub fn restart() {
    WATCHING.store(false, Relaxed);
    FLAG.store(1, Relaxed);
}

impl Role {
    /// That of a thread that takes on work from this one.
    pub(crate) fn of_helper() -> Role {
        if matches!(ROLE.get(), Role::Unrelated) { Role::Unrelated } else { Role::Helper }
    }

    pub(crate) fn during<T>(self, work: impl FnOnce() -> T) -> T {
        let outer = ROLE.replace(self);
        let result = work();
        ROLE.set(outer);
        result
    }
}

/// Whether the call that this thread waits in should stop.
pub(crate) fn poll() -> bool {
    !matches!(ROLE.get(), Role::Unrelated) && FLAG.load(Relaxed) != 0 && handler(0, 0, 0) != 0
}

extern "C" fn handler(_: i64, _: i64, _: i64) -> i64 {
    let role = ROLE.get();
    if !matches!(role, Role::Unrelated) && STOPPING.load(Relaxed) {
        return 1;
    }
    if let Role::Watcher(should_stop) = role {
        lower_flag();
        if should_stop() {
            STOPPING.store(true, Relaxed);
            FLAG.store(1, Relaxed);
            return 1;
        }
    } else if !WATCHING.load(Relaxed) {
        lower_flag();
    }
    0
}

fn lower_flag() {
    if FLAG.swap(0, Relaxed) != 0 {
        // Without a timer the flag stays down, and calls run to their ends.
        _ = std::thread::Builder::new().name("stripmine timer".into()).spawn(|| {
            std::thread::sleep(PERIOD);
            FLAG.store(1, Relaxed);
        });
    }
}
