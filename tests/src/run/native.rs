//! Calls machine code with each buffer between two inaccessible pages.

#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ptr;
use std::sync::Once;

use stripmine_ir::loops::Kernel;
use stripmine_ir::vector::Module;
use stripmine_jit::Code;

use super::{JUNK, frame, result};
use crate::{Call, Outcome, Placement};

/// A multiple of the page size of every system.
const GUARD: usize = 64 << 10;
/// How far around a buffer stray writes are looked for, where no guard page would catch them.
const MARGIN: usize = 512;

/// `code` must be that of `module`, which was lowered from `kernel` for a frame.
pub fn native(
    kernel: &Kernel,
    module: &Module,
    code: &Code,
    call: &Call,
) -> Result<Outcome, String> {
    PENS.with_borrow_mut(|pens| {
        let mut places = Vec::new();
        for (index, buffer) in call.buffers.iter().enumerate() {
            let (length, needed) = (buffer.bytes.len(), buffer.bytes.len() + 3 * MARGIN);
            if pens.get(index).is_none_or(|pen| pen.size < needed) {
                pens.truncate(index);
                pens.push(Pen::new(needed));
            }
            let bytes = pens[index].bytes();
            let start = match buffer.placement {
                Placement::AfterGuard => 0,
                Placement::BeforeGuard => bytes.len() - length,
                Placement::Offset(offset) => MARGIN + offset,
            };
            let around = start.saturating_sub(MARGIN)..bytes.len().min(start + length + MARGIN);
            bytes[around.clone()].fill(JUNK);
            bytes[start..start + length].copy_from_slice(&call.memory[buffer.bytes.clone()]);
            places.push((start..start + length, around));
        }

        let address = |(pen, place): (&Pen, &(std::ops::Range<usize>, _))| {
            (pen.start.expose_provenance() + place.0.start) as u64
        };
        let before =
            frame(kernel, call, &pens.iter().zip(&places).map(address).collect::<Vec<_>>());
        let mut after = before.clone();
        // SAFETY: the frame has the slots of this kernel, and its arrays have their extents.
        let status = unsafe { code.call(after.as_mut_ptr()) };

        let mut memory = call.memory.clone();
        for ((pen, (inside, around)), buffer) in pens.iter_mut().zip(places).zip(&call.buffers) {
            let bytes = pen.bytes();
            let margins = [&bytes[around.start..inside.start], &bytes[inside.end..around.end]];
            if margins.iter().any(|margin| **margin != [JUNK; MARGIN][..margin.len()]) {
                return Err("it wrote outside an array".to_owned());
            }
            memory[buffer.bytes.clone()].copy_from_slice(&bytes[inside]);
        }
        Ok(Outcome { result: result(kernel, module, status, [&before, &after])?, memory })
    })
}

thread_local! {
    static PENS: RefCell<Vec<Pen>> = RefCell::default();
    static LAST_WORDS: Cell<*const str> = const { Cell::new("") };
}

/// Memory with a guard on each side.
struct Pen {
    start: *mut u8,
    size: usize,
}

impl Pen {
    fn new(size: usize) -> Pen {
        let size = size.next_multiple_of(GUARD);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: this maps fresh memory, and opens a part that lies inside it.
        unsafe {
            let mapping =
                libc::mmap(ptr::null_mut(), size + 2 * GUARD, libc::PROT_NONE, flags, -1, 0);
            assert_ne!(mapping, libc::MAP_FAILED, "cannot map memory");
            let start = mapping.byte_add(GUARD);
            assert_eq!(libc::mprotect(start, size, libc::PROT_READ | libc::PROT_WRITE), 0);
            Pen { start: start.cast(), size }
        }
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: these are the pages that `new` opened, and `self` is their only owner.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.size) }
    }
}

impl Drop for Pen {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and nothing borrows it any more.
        unsafe { libc::munmap(self.start.sub(GUARD).cast(), self.size + 2 * GUARD) };
    }
}

/// Runs `step`, which must not unwind. If a signal kills the process meanwhile, it prints `words`.
pub fn with_last_words<T>(words: &str, step: impl FnOnce() -> T) -> T {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        for signal in
            [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGABRT]
        {
            // SAFETY: zeros are a valid `sigaction`, and the handler makes only safe calls.
            unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                action.sa_sigaction = say_last_words as extern "C" fn(i32) as usize;
                action.sa_flags = libc::SA_ONSTACK | libc::SA_RESETHAND;
                libc::sigaction(signal, &action, ptr::null_mut());
            }
        }
    });
    let earlier = LAST_WORDS.replace(words);
    let result = step();
    LAST_WORDS.set(earlier);
    result
}

extern "C" fn say_last_words(signal: i32) {
    // SAFETY: the words outlive the step that set them, and both calls are safe in a handler.
    unsafe {
        let words = &*LAST_WORDS.get();
        libc::write(libc::STDERR_FILENO, words.as_ptr().cast(), words.len());
        libc::raise(signal);
    }
}
