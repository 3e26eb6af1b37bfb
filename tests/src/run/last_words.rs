//! Says what a thread was doing if it crashes.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::Once;

const STDERR: i32 = 2;

thread_local! {
    static LAST_WORDS: Cell<*const str> = const { Cell::new("") };
}

/// Runs `step`, which must not unwind. If it crashes the process, that prints `words`.
pub fn with_last_words<T>(words: &str, step: impl FnOnce() -> T) -> T {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(install_handler);
    let earlier = LAST_WORDS.replace(words);
    let result = step();
    LAST_WORDS.set(earlier);
    result
}

fn say_last_words() {
    // SAFETY: the words outlive the step that set them, and `write` is safe in a signal handler.
    unsafe {
        let words = &*LAST_WORDS.get();
        libc::write(STDERR, words.as_ptr().cast(), words.len() as _);
    }
}

#[cfg(unix)]
fn install_handler() {
    extern "C" fn handle(signal: i32) {
        say_last_words();
        // SAFETY: this is safe in a handler, and the default action is back in place.
        unsafe { libc::raise(signal) };
    }
    for signal in
        [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGABRT]
    {
        // SAFETY: zeros are a valid `sigaction`, and the handler makes only safe calls.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = handle as extern "C" fn(i32) as usize;
            action.sa_flags = libc::SA_ONSTACK | libc::SA_RESETHAND;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

#[cfg(windows)]
fn install_handler() {
    const END_THE_PROCESS: i32 = 1;
    type Filter = extern "system" fn(*const u8) -> i32;
    unsafe extern "system" {
        fn SetUnhandledExceptionFilter(filter: Filter) -> Option<Filter>;
    }
    extern "system" fn filter(_exception: *const u8) -> i32 {
        const BINARY: i32 = 0x8000;
        unsafe extern "C" {
            fn _setmode(file: i32, mode: i32) -> i32;
        }
        // SAFETY: this only keeps the C library from changing the ends of lines.
        unsafe { _setmode(STDERR, BINARY) };
        say_last_words();
        END_THE_PROCESS
    }
    // SAFETY: the filter has the signature that Windows calls it with.
    unsafe { SetUnhandledExceptionFilter(filter) };
}
