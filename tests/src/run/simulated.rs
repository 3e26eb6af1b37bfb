//! Runs the vector IR of any target in its interpreter.

use stripmine_ir::Value;
use stripmine_ir::loops::Kernel;
use stripmine_ir::loops::interpret::Argument;
use stripmine_ir::vector::Module;
use stripmine_ir::vector::interpret::{Memory, run};

use super::{JUNK, frame, result};
use crate::{Call, Outcome, Placement};

/// Keeps the frame away from the null address.
const FRAME: usize = 64;

/// `module` must have been lowered from `kernel` for a frame.
pub fn simulated(kernel: &Kernel, module: &Module, call: &Call) -> Result<Outcome, String> {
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

    let mut memory = Memory::new(&mut bytes);
    memory.allow(inputs, false);
    memory.allow(outputs.clone(), true);
    let slots = before.iter().zip(&call.arguments);
    let starts = slots.filter(|(_, argument)| matches!(argument, Argument::Array(_)));
    for ((&start, _), array) in starts.zip(&call.arrays) {
        memory.allow(start as usize..start as usize + array.bytes.len(), array.writable);
    }
    let status = run(module, &[Value::from(FRAME as i64)], &mut memory);
    let status = status.map_err(|violation| violation.to_string())?;

    let mut memory = call.memory.clone();
    for (buffer, &start) in call.buffers.iter().zip(&addresses) {
        memory[buffer.bytes.clone()]
            .copy_from_slice(&bytes[start as usize..][..buffer.bytes.len()]);
    }
    let (slots, _) = bytes[FRAME..outputs.end].as_chunks();
    let after: Vec<_> = slots.iter().copied().map(u64::from_le_bytes).collect();
    Ok(Outcome { result: result(kernel, module, status, [&before, &after])?, memory })
}
