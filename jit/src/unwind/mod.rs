//! Unwind information, with which debuggers, profilers and exceptions get from a kernel to its caller.
//!
//! Both back ends describe each function's [`Prologue`]. `dwarf` and `windows` encode that,
//! `sections` puts the result in an object file, and `registration` tells this process about it.

mod dwarf;
#[cfg(all(feature = "gdb", not(windows)))]
mod gdb;
#[cfg_attr(windows, path = "registration_windows.rs")]
mod registration;
mod sections;
mod windows;

use regalloc2::PReg;

pub(crate) use registration::{Registration, prepare};
pub(crate) use sections::add_sections;

/// What the first instructions of a function do to the stack. Once the frame pointer is set, the
/// stack pointer may move without being described.
#[derive(Clone, Debug, Default)]
pub(crate) struct Prologue {
    /// Each with the offset of the end of its instruction.
    steps: Vec<(u32, Step)>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    Push(PReg),
    /// Lowers the stack pointer by so many bytes.
    Allocate(u32),
    /// Points the frame pointer so many bytes above the stack pointer.
    SetFramePointer(u32),
    /// Stores a register so many bytes above the stack pointer.
    Save(PReg, u32),
}

impl Prologue {
    pub fn record(&mut self, end: usize, step: Step) {
        self.steps.push((end as u32, step));
    }
}
