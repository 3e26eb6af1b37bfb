//! Tells the unwinder of a Unix process, and its debugger, about code in memory.
#![expect(unsafe_code)]

use cranelift_codegen::gimli::DW_EH_PE_absptr;
use stripmine_ir::target::Arch;

use super::dwarf::Entries;
use crate::machine::MachineFunction;

// libgcc takes a list of frame description entries that ends with a zero length, and LLVM's libunwind
// takes a single one. A list of one suits both.
unsafe extern "C" {
    fn __register_frame(entry: *const u8);
    fn __deregister_frame(entry: *const u8);
}

/// It must be dropped before the code is unmapped.
pub(crate) struct Registration {
    entries: Vec<Entries>,
    #[cfg(feature = "gdb")]
    _symbols: super::gdb::SymbolFile,
}

/// Appends to a function what must be mapped beside it, which here is nothing.
pub(crate) fn prepare(_: &mut MachineFunction) {}

impl Registration {
    /// # Safety
    ///
    /// Each function has been through [`prepare`], and is mapped at its address for as long as this lives.
    pub unsafe fn new(functions: &[(&MachineFunction, usize)]) -> Registration {
        let register = |&(function, address): &(&MachineFunction, usize)| {
            let length = function.bytes.len();
            let mut entries = Entries::new(Arch::HOST, &function.prologue, length, DW_EH_PE_absptr);
            entries.set_address(&address.to_le_bytes());
            entries.bytes.extend([0; 4]);
            // SAFETY: the bytes stay where they are until they are deregistered.
            unsafe { __register_frame(entries.bytes[entries.description..].as_ptr()) };
            entries
        };
        let entries: Vec<Entries> = functions.iter().map(register).collect();
        Registration {
            #[cfg(feature = "gdb")]
            _symbols: super::gdb::SymbolFile::new(functions, &entries),
            entries,
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        for entries in self.entries.iter().rev() {
            // SAFETY: `new` registered this address.
            unsafe { __deregister_frame(entries.bytes[entries.description..].as_ptr()) };
        }
    }
}
