//! Machine code in executable memory.
#![expect(unsafe_code)]

use std::fmt::Write;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use cranelift_jit::{ArenaMemoryProvider, JITBuilder, JITModule};
use memmap2::MmapMut;
use stripmine_ir::Arena;
use stripmine_ir::target::Target;
use stripmine_ir::vector::{FuncId, Module};

use crate::cranelift::Compiler;
use crate::machine::{self, Destination, MachineFunction};
use crate::unwind::{self, Registration};
use crate::{Error, host, library, link};

type Entry = unsafe extern "C" fn(*mut u64) -> i32;

/// A compiled module. Its pages are writable while it is linked and executable afterwards, never
/// both, and they are unmapped when it is dropped.
pub struct Code {
    entry: Entry,
    functions: Vec<(String, Range<usize>)>,
    _memory: Memory,
}

/// Frees what a `JITModule` would leak. Nothing locks the mutex, which only makes this `Sync`.
struct Memory(Mutex<Option<(JITModule, Registration)>>);

impl Code {
    /// Compiles a legal module. Fails if this CPU lacks the instructions of `target`, or if the
    /// system forbids executable memory.
    pub fn new(module: &Module, target: &Target) -> Result<Code, Error> {
        host::require(target)?;
        require_executable_memory()?;
        let mut compiler = Compiler::new(target, Destination::Memory);
        let mut functions = machine::compile(module, &mut compiler)?;
        functions.values_mut().for_each(unwind::prepare);

        // One reservation keeps everything within reach of a 32-bit displacement.
        let arena = ArenaMemoryProvider::new_with_size(reservation(module, &functions))
            .map_err(|error| Error::Memory(error.to_string()))?;
        let mut builder =
            JITBuilder::with_isa(compiler.any_isa(), cranelift_module::default_libcall_names());
        builder.memory_provider(Box::new(arena)).symbol_lookup_fn(Box::new(library::address));
        let mut linker = JITModule::new(builder);

        let ids = link::define(&mut linker, module, &functions, None)?;
        linker.finalize_definitions()?;

        let start = |id| linker.get_finalized_function(ids[id]);
        // SAFETY: the entry is finalized code, and `call` requires that it has this signature.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(start(Module::ENTRY)) };
        let placed: Vec<_> = functions.iter().map(|(id, code)| (code, start(id).addr())).collect();
        // SAFETY: these are the functions' addresses, and `Memory` drops this before it frees them.
        let registration = unsafe { Registration::new(&placed) };
        let extent = |(function, address): (&MachineFunction, usize)| {
            (function.name.clone(), address..address + function.bytes.len())
        };
        let functions = placed.into_iter().map(extent).collect();
        Ok(Code { entry, functions, _memory: Memory(Mutex::new(Some((linker, registration)))) })
    }

    /// Runs the entry, and returns its status.
    ///
    /// # Safety
    ///
    /// The module has [`Convention::Frame`](stripmine_ir::vector::Convention::Frame), `frame` holds
    /// the slots that it describes, and each array in it is valid for the extents in it.
    #[inline]
    pub unsafe fn call(&self, frame: *mut u64) -> i32 {
        // SAFETY: `self` keeps the code mapped, and the caller vouches for the rest.
        unsafe { (self.entry)(frame) }
    }

    /// The lines of `/tmp/perf-PID.map` from which `perf` learns the names of these functions.
    pub fn perf_map(&self) -> String {
        self.functions.iter().fold(String::new(), |mut map, (name, extent)| {
            let _ = writeln!(map, "{:x} {:x} {name}", extent.start, extent.len());
            map
        })
    }
}

impl std::fmt::Debug for Code {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Code").field("functions", &self.functions).finish_non_exhaustive()
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let memory = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        if let Some((linker, registration)) = memory.take() {
            drop(registration);
            // SAFETY: a call borrows the `Code` that owns this, so none is running.
            unsafe { linker.free_memory() }
        }
    }
}

/// Tries a page of its own, because Cranelift's arena panics if the system refuses. A process may
/// give up the right at any time, so the answer is not kept.
fn require_executable_memory() -> Result<(), Error> {
    let page = MmapMut::map_anon(1).map_err(|error| Error::Memory(error.to_string()))?;
    page.make_exec().map(drop).map_err(|error| Error::NotExecutable(error.to_string()))
}

/// Enough address space for each piece to start a page, and for each call to need a veneer.
fn reservation(module: &Module, functions: &Arena<FuncId, MachineFunction>) -> usize {
    const LARGEST_PAGE: usize = 64 << 10;
    const VENEER: usize = 24;
    let code = functions.values().map(|code| code.bytes.len() + VENEER * code.relocations.len());
    let tables = module.tables.values().map(|table| table.len());
    code.chain(tables).map(|bytes| (bytes + 1).next_multiple_of(LARGEST_PAGE)).sum()
}
