//! The symbols of kernels, which must keep clear of the C library's.
//!
//! A program's own symbol silently replaces a library's of the same name, for every caller. Each
//! release of the library adds names, so the library itself is asked which ones it has.

use std::sync::LazyLock;

use libloading::Library;

/// The parts of the C library on Linux, then the whole of it on macOS and on Windows.
const LIBRARY_FILES: [&str; 7] = [
    "libc.so.6",
    "libm.so.6",
    "libpthread.so.0",
    "librt.so.1",
    "libdl.so.2",
    "libSystem.B.dylib",
    "ucrtbase.dll",
];

/// The symbols of the start-up code and of `libc_nonshared.a`, which no shared library exports.
const LINKED_STATICALLY: &str = "main data_start atexit at_quick_exit pthread_atfork \
    stat stat64 fstat fstat64 lstat lstat64 fstatat fstatat64 mknod mknodat";

/// The symbol of a kernel: its own name, unless that belongs to the C library.
pub fn symbol(name: &str) -> String {
    // C reserves the names that start with an underscore for the library's inner workings.
    let is_taken =
        name.starts_with('_') || super::names::lists(LINKED_STATICALLY, name) || is_exported(name);
    if is_taken { format!("stripmine_kernel_{name}") } else { name.to_owned() }
}

/// A statically linked stripmine may be unable to ask, and then takes no name to be free.
#[expect(unsafe_code)]
fn is_exported(name: &str) -> bool {
    static LIBRARIES: LazyLock<Vec<Library>> = LazyLock::new(|| {
        // SAFETY: these are the system's own libraries, which any program may load.
        LIBRARY_FILES.iter().filter_map(|file| unsafe { Library::new(file) }.ok()).collect()
    });
    // SAFETY: the address is never used.
    let exports = |library: &Library| unsafe { library.get::<*const ()>(name.as_bytes()) }.is_ok();
    LIBRARIES.is_empty() || LIBRARIES.iter().any(exports)
}
