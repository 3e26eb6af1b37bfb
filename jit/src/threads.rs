//! What generated code calls to share a loop among threads.
//!
//! The calling thread takes pieces like any helper, and waits only for pieces that have started. So
//! a call is never held up by a helper that is slow to wake, or busy with another call.
#![expect(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::Thread;
use std::time::{Duration, Instant};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

/// The last pieces usually end together, and sleeping takes about this long by itself.
const SPIN: Duration = Duration::from_micros(50);

/// Takes the address of a closure, its own number, and the place for the values of a fault.
type Piece = unsafe extern "C" fn(usize, u64, *mut [u64; 2]) -> i32;

/// One pool serves every kernel. It is started by the first loop that has two pieces.
static HELPERS: Mutex<Option<Helpers>> = Mutex::new(None);

/// A pool, and the process that has its threads. A child that was forked from it has none.
struct Helpers {
    pool: Arc<ThreadPool>,
    process: u32,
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
    if let Some(pool) = pool(threads - 1) {
        for _ in 1..count.min(threads as u64) {
            let job = Arc::clone(&job);
            pool.spawn(move || job.work());
        }
    }
    job.work();
    job.wait();
    job.failure().map_or(0, |failure| {
        // SAFETY: the caller vouches for `fault`.
        unsafe { fault.write(failure.values) };
        failure.status
    })
}

/// A pool of at least so many threads, or `None` if the system refuses them.
fn pool(threads: usize) -> Option<Arc<ThreadPool>> {
    let process = std::process::id();
    let mut helpers = HELPERS.lock().unwrap_or_else(PoisonError::into_inner);
    // Dropping the pool of another process would wait for locks that nobody here will release.
    std::mem::forget(helpers.take_if(|helpers| helpers.process != process));
    if helpers.as_ref().is_none_or(|helpers| helpers.pool.current_num_threads() < threads)
        && let Ok(pool) = ThreadPoolBuilder::new().num_threads(threads).build()
    {
        *helpers = Some(Helpers { pool: Arc::new(pool), process });
    }
    helpers.as_ref().map(|helpers| Arc::clone(&helpers.pool))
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

    fn wait(&self) {
        let start = Instant::now();
        while self.ended.load(Ordering::Acquire) < self.count {
            if start.elapsed() < SPIN { std::hint::spin_loop() } else { std::thread::park() }
        }
    }

    fn failure(&self) -> Option<Failure> {
        *self.failure.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
