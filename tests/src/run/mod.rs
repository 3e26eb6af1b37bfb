//! Four ways to run a lowered kernel: as machine code in this process, in the vector IR
//! interpreter, in the x86 emulator, and as an object linked into a C program.

mod last_words;
pub mod linked;
mod native;
mod simulated;

pub use last_words::with_last_words;
pub use native::native;
pub use simulated::{counted, emulated, simulated};

use stripmine_ir::loops::Kernel;
use stripmine_ir::loops::interpret::Argument;
use stripmine_ir::vector::Module;
use stripmine_ir::{Fault, Value};

use crate::Call;

/// What fills the bytes that compiled code has no business with.
const JUNK: u8 = 0xa5;

/// The slots of [`Convention::Frame`](stripmine_ir::vector::Convention::Frame), given the address of
/// each buffer.
fn frame(kernel: &Kernel, call: &Call, addresses: &[u64]) -> Vec<u64> {
    let junk = u64::from_le_bytes([JUNK; 8]);
    let slot = |argument: &Argument| match *argument {
        Argument::Scalar(value) => value.bits() | junk.unbounded_shl(value.ty().bits()),
        Argument::Array(start) => {
            let buffer = call.buffers.iter().rposition(|buffer| buffer.bytes.start <= start);
            let buffer = buffer.expect("every array is in a buffer");
            addresses[buffer] + (start - call.buffers[buffer].bytes.start) as u64
        }
    };
    call.arguments.iter().map(slot).chain(vec![junk; kernel.results.len() + 2]).collect()
}

/// What a call that returned `status` and turned the frame `before` into `after` has to say.
fn result(
    kernel: &Kernel,
    module: &Module,
    status: i32,
    [before, after]: [&[u64]; 2],
) -> Result<Result<Vec<Value>, Fault>, String> {
    let (inputs, outputs) = after.split_at(kernel.params.len() + kernel.sizes.len());
    if !before.starts_with(inputs) {
        return Err("it wrote to the slot of an argument".to_owned());
    }
    let (results, values) = outputs.split_at(kernel.results.len());
    if status == 0 {
        let read = |(&ty, slot): (_, &u64)| Value::read(ty, &slot.to_le_bytes());
        return Ok(Ok(kernel.results.iter().zip(results).map(read).collect()));
    }
    let site = usize::try_from(status - 1).ok().and_then(|index| module.faults.get(index));
    let site = site.ok_or_else(|| format!("it returns {status}, which is no fault"))?.clone();
    Ok(Err(Fault { site, values: [values[0] as i64, values[1] as i64] }))
}
