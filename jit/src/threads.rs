//! What generated code calls to share a loop among threads.
//!
//! The calling thread takes pieces like any helper, and waits only for pieces that have started. So
//! a call is never held up by a helper that is slow to wake, or busy with another call.
#![expect(unsafe_code)]

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::Thread;
use std::time::{Duration, Instant};

use rayon_core::{ThreadPool, ThreadPoolBuilder};
use stripmine_ir::vector::Module;

use crate::float_mode::FloatMode;
use crate::interrupt::{self, Role};

/// The last pieces usually end together, and sleeping takes about this long by itself.
const SPIN: Duration = Duration::from_micros(50);
/// How long a waiting caller goes without a poll.
const NAP: Duration = Duration::from_millis(1);

/// Takes the address of a closure, its own number, and the place for the values of a fault.
type Piece = unsafe extern "C" fn(usize, u64, *mut [u64; 2]) -> i32;

/// A process that descends from more forks than this, each after a shared loop, has no helpers.
const GENERATIONS: usize = 64;

/// One pool serves every kernel. It is started by the first loop that has two pieces.
///
/// A forked child has none of its parent's threads, and any lock that one of them held stays locked.
/// So each process claims an entry of its own, and never touches those that it inherited.
static HELPERS: [Helpers; GENERATIONS] = [const { Helpers::unclaimed() }; GENERATIONS];

struct Helpers {
    /// The process that has claimed it, or 0.
    process: AtomicU32,
    pool: Mutex<Option<Arc<ThreadPool>>>,
}

struct Job {
    piece: Piece,
    closure: usize,
    count: u64,
    /// The number of the next piece that no thread has taken.
    next: AtomicU64,
    /// The pieces that have ended, or were left out after a fault.
    ended: AtomicU64,
    /// That of the earliest piece that failed.
    failure: Mutex<Option<Failure>>,
    caller: Thread,
}

#[derive(Clone, Copy)]
struct Failure {
    number: u64,
    status: i32,
    values: [u64; 2],
}

/// Does what [`Callee::Parallel`](stripmine_ir::vector::Callee::Parallel) says.
///
/// # Safety
///
/// `piece` may be called with `closure` and each number below `count`, by several threads at once,
/// until this returns. `fault` may be written.
pub(crate) unsafe extern "C" fn parallel(
    piece: Piece,
    closure: usize,
    count: u64,
    threads: usize,
    fault: *mut [u64; 2],
) -> i32 {
    if count == 1 {
        // SAFETY: the caller vouches for this piece.
        return unsafe { piece(closure, 0, fault) };
    }
    let (next, ended, failure) = Default::default();
    let job = Arc::new(Job {
        piece,
        closure,
        count,
        next,
        ended,
        failure,
        caller: std::thread::current(),
    });
    if let Some(pool) = Helpers::of(std::process::id()).and_then(|own| own.pool(threads - 1)) {
        // A piece must give the same bits whichever thread takes it.
        let (mode, role) = (FloatMode::current(), Role::of_helper());
        for _ in 1..count.min(threads as u64) {
            let job = Arc::clone(&job);
            pool.spawn(move || mode.during(|| role.during(|| job.work())));
        }
    }
    job.work();
    if job.wait() {
        return Module::INTERRUPTED;
    }
    job.failure().map_or(0, |failure| {
        // SAFETY: the caller vouches for `fault`.
        unsafe { fault.write(failure.values) };
        failure.status
    })
}

impl Helpers {
    const fn unclaimed() -> Helpers {
        Helpers { process: AtomicU32::new(0), pool: Mutex::new(None) }
    }

    fn of(process: u32) -> Option<&'static Helpers> {
        HELPERS.iter().find(|helpers| {
            let claim =
                helpers.process.compare_exchange(0, process, Ordering::Relaxed, Ordering::Relaxed);
            claim.err().is_none_or(|owner| owner == process)
        })
    }

    /// A pool of at least so many threads, or `None` if the system refuses them.
    fn pool(&self, threads: usize) -> Option<Arc<ThreadPool>> {
        let mut pool = self.pool.lock().unwrap_or_else(PoisonError::into_inner);
        if pool.as_ref().is_none_or(|pool| pool.current_num_threads() < threads)
            && let Ok(larger) = ThreadPoolBuilder::new().num_threads(threads).build()
        {
            *pool = Some(Arc::new(larger));
        }
        pool.clone()
    }
}

impl Job {
    /// Takes pieces until none is left. One after a failed one is left out.
    fn work(&self) {
        while let number = self.next.fetch_add(1, Ordering::Relaxed)
            && number < self.count
        {
            if self.failure().is_none_or(|failure| failure.number > number) {
                self.run(number);
            }
            if self.ended.fetch_add(1, Ordering::Release) + 1 == self.count {
                self.caller.unpark();
            }
        }
    }

    fn run(&self, number: u64) {
        let mut values = [0; 2];
        // SAFETY: this piece has not ended, so `parallel` has not returned, and its caller vouches.
        let status = unsafe { (self.piece)(self.closure, number, &raw mut values) };
        if status != 0 {
            let mut earliest = self.failure.lock().unwrap_or_else(PoisonError::into_inner);
            if earliest.is_none_or(|earliest| earliest.number > number) {
                *earliest = Some(Failure { number, status, values });
            }
        }
    }

    /// Tells whether the call was interrupted meanwhile.
    fn wait(&self) -> bool {
        let (start, mut interrupted) = (Instant::now(), false);
        while self.ended.load(Ordering::Acquire) < self.count {
            if start.elapsed() < SPIN {
                std::hint::spin_loop()
            } else {
                std::thread::park_timeout(NAP);
                interrupted |= interrupt::poll();
            }
        }
        interrupted
    }

    fn failure(&self) -> Option<Failure> {
        *self.failure.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_does_not_wait_for_a_lock_of_its_parent() {
        let [parent, child] = [u32::MAX, u32::MAX - 1].map(|process| Helpers::of(process).unwrap());
        let _held = parent.pool.lock().unwrap();
        assert!(child.pool.try_lock().is_ok());
        assert!(std::ptr::eq(child, Helpers::of(u32::MAX - 1).unwrap()));
        assert_eq!(child.pool(2).unwrap().current_num_threads(), 2);
    }
}
