//! Runs the vector IR of any target in its interpreter, and wide machine code in the emulator.

use std::ops::Range;

use stripmine_ir::Value;
use stripmine_ir::loops::Kernel;
use stripmine_ir::loops::interpret::Argument;
use stripmine_ir::vector::Module;
use stripmine_ir::vector::interpret::{Memory, run_counted};

use super::{JUNK, frame, result};
use crate::emulator::Image;
use crate::{Call, Outcome, Placement};

/// Keeps the frame away from the null address.
const FRAME: usize = 64;

/// `module` must have been lowered from `kernel` for a frame.
pub fn simulated(kernel: &Kernel, module: &Module, call: &Call) -> Result<Outcome, String> {
    counted(kernel, module, call).map(|(outcome, _)| outcome)
}

/// Like [`simulated`], and also gives the number of instructions that the call executes.
pub fn counted(kernel: &Kernel, module: &Module, call: &Call) -> Result<(Outcome, u64), String> {
    let mut instructions = 0;
    let outcome = in_one_slice(kernel, module, call, |bytes, regions| {
        let mut memory = Memory::new(bytes);
        regions.into_iter().for_each(|(region, writable)| memory.allow(region, writable));
        let run = run_counted(module, &[Value::from(FRAME as i64)], &mut memory);
        let (status, executed) = run.map_err(|problem| problem.to_string())?;
        instructions = executed;
        Ok::<_, String>(status)
    })??;
    Ok((outcome, instructions))
}

/// Runs the machine code of `module`. There is no outcome if the call leaves the wide back end's.
pub fn emulated(
    kernel: &Kernel,
    module: &Module,
    image: &mut Image,
    call: &Call,
) -> Option<Result<Outcome, String>> {
    in_one_slice(kernel, module, call, |bytes, regions| {
        image.run(bytes, regions, FRAME as u64).ok_or(())
    })
    .ok()
}

/// Lays out the frame and the arrays for `enter`, which is also told which bytes may be read and
/// whether they may be written. The outer error is its own.
fn in_one_slice<E>(
    kernel: &Kernel,
    module: &Module,
    call: &Call,
    enter: impl FnOnce(&mut [u8], Vec<(Range<usize>, bool)>) -> Result<i32, E>,
) -> Result<Result<Outcome, String>, E> {
    let inputs = FRAME..FRAME + 8 * call.arguments.len();
    let outputs = inputs.end..inputs.end + 8 * (kernel.results.len() + 2);
    let (mut bytes, mut addresses) = (vec![JUNK; outputs.end], Vec::new());
    for buffer in &call.buffers {
        let offset = match buffer.placement {
            Placement::AfterGuard => 0,
            Placement::BeforeGuard => buffer.bytes.len().wrapping_neg() % 64,
            Placement::Offset(offset) => offset,
        };
        bytes.resize((bytes.len() + 1).next_multiple_of(64) + offset, JUNK);
        addresses.push(bytes.len() as u64);
        bytes.extend(&call.memory[buffer.bytes.clone()]);
    }
    let before = frame(kernel, call, &addresses);
    bytes.splice(FRAME..outputs.end, before.iter().flat_map(|slot| slot.to_le_bytes()));

    let slots = before.iter().zip(&call.arguments);
    let starts = slots.filter(|(_, argument)| matches!(argument, Argument::Array(_)));
    let arrays = starts.zip(&call.arrays).map(|((&start, _), array)| {
        (start as usize..start as usize + array.bytes.len(), array.writable)
    });
    let regions = [(inputs, false), (outputs.clone(), true)].into_iter().chain(arrays).collect();
    let status = enter(&mut bytes, regions)?;

    let mut memory = call.memory.clone();
    for (buffer, &start) in call.buffers.iter().zip(&addresses) {
        memory[buffer.bytes.clone()]
            .copy_from_slice(&bytes[start as usize..][..buffer.bytes.len()]);
    }
    let (slots, _) = bytes[FRAME..outputs.end].as_chunks();
    let after: Vec<_> = slots.iter().copied().map(u64::from_le_bytes).collect();
    Ok(result(kernel, module, status, [&before, &after]).map(|result| Outcome { result, memory }))
}
