//! Calls machine code with each buffer between two inaccessible pages.

#![allow(unsafe_code)]

use std::cell::RefCell;

use region::{Allocation, Protection};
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
}

/// Memory with a guard on each side.
struct Pen {
    start: *mut u8,
    size: usize,
    _mapping: Allocation,
}

impl Pen {
    fn new(size: usize) -> Pen {
        let size = size.next_multiple_of(GUARD);
        let mut mapping =
            region::alloc(size + 2 * GUARD, Protection::NONE).expect("mapping memory");
        let start = mapping.as_mut_ptr::<u8>().wrapping_add(GUARD);
        // SAFETY: these pages lie inside the fresh mapping.
        unsafe { region::protect(start, size, Protection::READ_WRITE) }.expect("opening pages");
        Pen { start, size, _mapping: mapping }
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: these are the pages that `new` opened, and `self` is their only owner.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.size) }
    }
}
