//! The "JIT Compilation Interface" of GDB's manual, which LLDB has too.
//!
//! The process keeps a list of ELF files in memory, each with the names and the unwind information of
//! some code. A debugger reads the list when it attaches, and has a breakpoint on a function that is
//! called after each change.
#![expect(unsafe_code)]

use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

use cranelift_object::object::write::elf::{FileHeader, SectionHeader, Sym, Writer};
use cranelift_object::object::{Endianness, elf};
use stripmine_ir::target::Arch;

use super::dwarf::Entries;
use crate::machine::MachineFunction;

/// `struct jit_code_entry`
#[repr(C)]
struct Entry {
    next: *mut Entry,
    previous: *mut Entry,
    file: *const u8,
    size: usize,
}

/// `struct jit_descriptor`
#[repr(C)]
struct Descriptor {
    version: u32,
    action: Action,
    changed: *mut Entry,
    first: *mut Entry,
}

#[repr(u32)]
enum Action {
    None,
    Register,
    Unregister,
}

#[unsafe(no_mangle)]
static mut __jit_debug_descriptor: Descriptor =
    Descriptor { version: 1, action: Action::None, changed: null_mut(), first: null_mut() };

/// Guards the descriptor and the links of its entries.
static LIST: Mutex<()> = Mutex::new(());

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __jit_debug_register_code() {
    // Without this, the optimizer would remove the call, or the stores that only a debugger reads.
    std::hint::black_box(&raw const __jit_debug_descriptor);
}

/// A member of the list.
pub(super) struct SymbolFile {
    entry: *mut Entry,
    _file: Vec<u8>,
}

// SAFETY: the entry is touched only while `LIST` is locked.
unsafe impl Send for SymbolFile {}

impl SymbolFile {
    /// Takes functions with their addresses, and their frames.
    pub fn new(functions: &[(&MachineFunction, usize)], frames: &[Entries]) -> SymbolFile {
        let frames: Vec<&[u8]> = frames.iter().map(|entries| &entries.bytes[..]).collect();
        let file = elf_file(functions, &frames.concat());
        let entry =
            Entry { next: null_mut(), previous: null_mut(), file: file.as_ptr(), size: file.len() };
        let entry = Box::into_raw(Box::new(entry));
        let _lock = LIST.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the list is locked, and its entries are alive.
        unsafe {
            (*entry).next = __jit_debug_descriptor.first;
            if let Some(next) = (*entry).next.as_mut() {
                next.previous = entry;
            }
            __jit_debug_descriptor.first = entry;
            announce(Action::Register, entry);
        }
        SymbolFile { entry, _file: file }
    }
}

impl Drop for SymbolFile {
    fn drop(&mut self) {
        let _lock = LIST.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the list is locked, its entries are alive, and this one came from a box.
        unsafe {
            let Entry { next, previous, .. } = *self.entry;
            match previous.as_mut() {
                Some(previous) => previous.next = next,
                None => __jit_debug_descriptor.first = next,
            }
            if let Some(next) = next.as_mut() {
                next.previous = previous;
            }
            announce(Action::Unregister, self.entry);
            drop(Box::from_raw(self.entry));
        }
    }
}

/// # Safety
///
/// `LIST` is locked.
unsafe fn announce(action: Action, entry: *mut Entry) {
    // SAFETY: the caller holds the lock.
    unsafe { (__jit_debug_descriptor.action, __jit_debug_descriptor.changed) = (action, entry) };
    __jit_debug_register_code();
}

/// A file whose `.text` has no bytes, but only the address of the code.
fn elf_file(functions: &[(&MachineFunction, usize)], frames: &[u8]) -> Vec<u8> {
    let start = functions.iter().map(|&(_, address)| address).min().unwrap_or(0);
    let end = functions.iter().map(|(code, address)| address + code.bytes.len()).max().unwrap_or(0);
    let mut file = Vec::new();
    let mut writer = Writer::new(Endianness::Little, true, &mut file);

    writer.reserve_file_header();
    let [text_name, frames_name] =
        [".text", ".eh_frame"].map(|it| writer.add_section_name(it.as_bytes()));
    let [text, _] = [(); 2].map(|()| writer.reserve_section_index());
    let frames_offset = writer.reserve(frames.len(), 8);
    let symbols = functions.iter().map(|&(function, address)| {
        writer.reserve_symbol_index(Some(text));
        Sym {
            name: Some(writer.add_string(function.name.as_bytes())),
            section: Some(text),
            st_info: elf::STB_LOCAL << 4 | elf::STT_FUNC,
            st_other: 0,
            st_shndx: 0,
            st_value: (address - start) as u64,
            st_size: function.bytes.len() as u64,
        }
    });
    let symbols: Vec<Sym> = symbols.collect();
    writer.reserve_symtab_section_index();
    writer.reserve_symtab();
    writer.reserve_strtab_section_index();
    writer.reserve_strtab();
    writer.reserve_shstrtab_section_index();
    writer.reserve_shstrtab();
    writer.reserve_section_headers();

    let e_machine = if Arch::HOST == Arch::X86_64 { elf::EM_X86_64 } else { elf::EM_AARCH64 };
    let header = FileHeader {
        os_abi: 0,
        abi_version: 0,
        e_type: elf::ET_REL,
        e_machine,
        e_entry: 0,
        e_flags: 0,
    };
    writer.write_file_header(&header).expect("a vector takes any number of bytes");
    writer.write_align(8);
    writer.write(frames);
    writer.write_null_symbol();
    symbols.iter().for_each(|symbol| writer.write_symbol(symbol));
    writer.write_strtab();
    writer.write_shstrtab();

    let text = SectionHeader {
        name: Some(text_name),
        sh_type: elf::SHT_NOBITS,
        sh_flags: (elf::SHF_ALLOC | elf::SHF_EXECINSTR).into(),
        sh_addr: start as u64,
        sh_offset: 0,
        sh_size: (end - start) as u64,
        sh_link: 0,
        sh_info: 0,
        sh_addralign: 1,
        sh_entsize: 0,
    };
    writer.write_null_section_header();
    writer.write_section_header(&text);
    writer.write_section_header(&SectionHeader {
        name: Some(frames_name),
        sh_type: elf::SHT_PROGBITS,
        sh_flags: 0,
        sh_addr: 0,
        sh_offset: frames_offset as u64,
        sh_size: frames.len() as u64,
        ..text
    });
    writer.write_symtab_section_header(1 + symbols.len() as u32);
    writer.write_strtab_section_header();
    writer.write_shstrtab_section_header();
    file
}
