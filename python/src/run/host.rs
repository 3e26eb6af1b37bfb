//! The functions that a driver calls. Each takes the call's context and two integers.
//!
//! They may run without the GIL. One that can fail gives 0 for an address, or else a status.
#![expect(unsafe_code)]

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};

use pyo3::prelude::*;
use stripmine_ir::loops::{Expr, Stmt, StmtKind};

use super::{Context, Failure, fault_values};

pub type Function = extern "C" fn(&mut Context, usize, usize) -> usize;

/// The slots with which a frame ends.
pub const FAULT_SLOTS: usize = 2;

/// Those that the translator may ask for.
pub fn named(name: &str) -> Option<Function> {
    Some(match name {
        "allocate" => allocate,
        "resize_items" => resize_items,
        "frame" => frame,
        "invoke" => invoke,
        "random_state" => random_state,
        _ => return None,
    })
}

fn address(function: Function) -> Expr {
    Expr::int((function as *const ()).expose_provenance() as i64)
}

/// Those of a [`StmtKind::Call`].
pub fn operands(function: Function, context: Expr, [a, b]: [Expr; 2]) -> Box<[Expr; 4]> {
    Box::new([address(function), context, a, b])
}

pub fn allocates(stmt: &Stmt) -> bool {
    matches!(&stmt.kind, StmtKind::Call(_, operands) if operands[0] == address(allocate))
}

// The address of this function must be the same wherever it is taken.
#[inline(never)]
pub extern "C" fn allocate(context: &mut Context, bytes: usize, zeroed: usize) -> usize {
    context.heap.allocate(bytes, zeroed != 0).unwrap_or(0)
}

extern "C" fn resize_items(context: &mut Context, list: usize, bytes: usize) -> usize {
    context.heap.resize_items(list, bytes).unwrap_or(0)
}

pub extern "C" fn free(context: &mut Context, owner: usize, _: usize) -> usize {
    drop(context.heap.take(owner));
    0
}

pub extern "C" fn mark(context: &mut Context, _: usize, _: usize) -> usize {
    context.heap.mark()
}

pub extern "C" fn keep(context: &mut Context, owner: usize, _: usize) -> usize {
    context.heap.keep(owner);
    0
}

pub extern "C" fn release(context: &mut Context, mark: usize, _: usize) -> usize {
    context.heap.release(mark);
    0
}

/// The address of the frame for the next [`run_region`] or [`invoke`].
pub extern "C" fn frame(context: &mut Context, slots: usize, _: usize) -> usize {
    if context.frame.len() < slots {
        context.frame.resize(slots, 0);
    }
    context.slots = slots;
    context.frame.as_mut_ptr().expose_provenance()
}

pub extern "C" fn run_region(context: &mut Context, region: usize, _: usize) -> usize {
    let failure = match context.code.regions[region].kernel() {
        // SAFETY: the driver has filled the frame for this region, with arrays that it holds.
        Ok(kernel) => match unsafe { kernel.call_frame(context.frame.as_mut_ptr()) } {
            0 => return 0,
            status => Failure::of(kernel, status, fault_values(&context.frame[..context.slots])),
        },
        Err(error) => Failure::Compiling(error),
    };
    context.failure = Some(Box::new(failure));
    1
}

/// Calls back into Python with the slots of the frame.
extern "C" fn invoke(context: &mut Context, callback: usize, _: usize) -> usize {
    Python::attach(|py| {
        let slots = context.frame[..context.slots].to_vec();
        let Err(error) = context.code.callbacks[callback].call1(py, (slots,)) else { return 0 };
        error.restore(py);
        context.failure = Some(Box::new(Failure::Raised));
        1
    })
}

/// The 624 words of a Mersenne Twister, and those that the library keeps beside them.
const TWISTER_WORDS: usize = 624;
const RANDOM_WORDS: usize = TWISTER_WORDS + 4;

thread_local! {
    static RANDOM: Cell<[u32; RANDOM_WORDS]> = const { Cell::new([0; RANDOM_WORDS]) };
    static IS_SEEDED: Cell<bool> = const { Cell::new(false) };
}

/// The address of this thread's state for `np.random`. It starts from the system's entropy.
extern "C" fn random_state(_: &mut Context, _: usize, _: usize) -> usize {
    if !IS_SEEDED.replace(true) {
        // A forked child inherits the keys of the hasher.
        let (hasher, process) = (RandomState::new(), std::process::id());
        let word = |at| if at < TWISTER_WORDS { hasher.hash_one((process, at)) as u32 } else { 0 };
        RANDOM.set(std::array::from_fn(word));
    }
    RANDOM.with(|state| state.as_ptr().expose_provenance())
}

pub(super) fn forget_random_state() {
    IS_SEEDED.set(false);
}
