//! Tells Windows about code in memory. Its debuggers and its exceptions read the same tables.
#![expect(unsafe_code)]

use stripmine_ir::target::Arch;

use super::windows;
use crate::machine::MachineFunction;

/// The start and the end of a function and its `UNWIND_INFO`, as distances from a base address.
type RuntimeFunction = [u32; 3];

#[link(name = "kernel32")]
unsafe extern "system" {
    fn RtlAddFunctionTable(table: *const RuntimeFunction, count: u32, base: usize) -> bool;
    fn RtlDeleteFunctionTable(table: *const RuntimeFunction) -> bool;
}

/// It must be dropped before the code is unmapped.
pub(crate) struct Registration {
    tables: Vec<usize>,
}

/// Appends to a function what must be mapped beside it: its `UNWIND_INFO`, then a table of one
/// [`RuntimeFunction`].
pub(crate) fn prepare(function: &mut MachineFunction) {
    let MachineFunction { bytes, prologue, .. } = function;
    // Windows on Arm has another format, and its kernels go undescribed.
    if Arch::HOST == Arch::X86_64 {
        let (end, info) = (bytes.len(), bytes.len().next_multiple_of(4));
        bytes.resize(info, 0);
        bytes.extend(windows::unwind_info(prologue));
        bytes.extend([0, end as u32, info as u32].into_iter().flat_map(u32::to_le_bytes));
    }
}

impl Registration {
    /// # Safety
    ///
    /// Each function has been through [`prepare`], and is mapped at its address for as long as this lives.
    pub unsafe fn new(functions: &[(&MachineFunction, usize)]) -> Registration {
        let register = |&(function, address): &(&MachineFunction, usize)| {
            let table = address + function.bytes.len() - size_of::<RuntimeFunction>();
            // SAFETY: `prepare` put a table there, and the caller keeps it mapped.
            unsafe { RtlAddFunctionTable(table as _, 1, address) }.then_some(table)
        };
        let described = functions.iter().filter(|_| Arch::HOST == Arch::X86_64);
        Registration { tables: described.filter_map(register).collect() }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        for &table in &self.tables {
            // SAFETY: `new` added this table.
            unsafe { RtlDeleteFunctionTable(table as _) };
        }
    }
}
