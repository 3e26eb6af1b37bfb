//! Lets Python's signal handlers run during a long call, so that Ctrl-C stops it.

use std::cell::Cell;

use pyo3::marker::Ungil;
use pyo3::prelude::*;
use stripmine_jit::interrupt;

thread_local!(static IS_MAIN: Cell<Option<bool>> = const { Cell::new(None) });

pub(super) fn start(py: Python<'_>) -> PyResult<()> {
    interrupt::restart();
    // The thread that forks is the child's main thread.
    IS_MAIN.set(None);
    is_main_thread(py).map(drop)
}

fn is_main_thread(py: Python<'_>) -> PyResult<bool> {
    let threading = py.import("threading")?;
    let main = threading.call_method0("main_thread")?.getattr("ident")?;
    let is_main = main.eq(threading.call_method0("get_ident")?)?;
    IS_MAIN.set(Some(is_main));
    Ok(is_main)
}

/// Runs compiled code, with or without the GIL. If a handler raises an exception, that is left on
/// the thread and the code is interrupted.
#[inline]
pub fn watched<T>(run: impl FnOnce() -> T) -> T {
    let is_main = IS_MAIN.get().or_else(|| Python::attach(|py| is_main_thread(py).ok()));
    let handler_raised =
        || Python::attach(|py| py.check_signals().map_err(|error| error.restore(py)).is_err());
    if is_main == Some(true) { interrupt::watch(handler_raised, run) } else { run() }
}

/// Runs compiled code, and releases the GIL meanwhile unless the call `is_short`.
#[inline]
pub fn detached<T: Ungil + Send>(
    py: Python<'_>,
    is_short: bool,
    run: impl FnOnce() -> T + Send,
) -> T {
    if is_short { watched(run) } else { py.detach(|| watched(run)) }
}
