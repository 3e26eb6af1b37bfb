//! The sections of an object file that hold unwind information.

use cranelift_codegen::gimli::{DW_EH_PE_absptr, DW_EH_PE_pcrel, DW_EH_PE_sdata4};
use cranelift_object::object::write::{
    Error, Object, Relocation, SectionId, StandardSection, Symbol, SymbolId, SymbolSection,
};
use cranelift_object::object::{
    RelocationEncoding, RelocationFlags, RelocationKind, SectionKind, SymbolFlags, SymbolKind,
    SymbolScope, macho,
};
use stripmine_ir::target::{Arch, Os, Target};

use super::dwarf::Entries;
use super::{Prologue, windows};

/// Describes functions that `object` defines.
pub(crate) fn add_sections(
    object: &mut Object,
    target: &Target,
    functions: &[(SymbolId, Prologue)],
) -> Result<(), Error> {
    match target.os {
        Os::Linux => elf(object, target.arch, functions),
        Os::MacOs => mach_o(object, target.arch, functions),
        Os::Windows => coff(object, functions),
    }
}

fn field_of_32_bits(
    kind: RelocationKind,
    offset: u64,
    symbol: SymbolId,
    addend: u64,
) -> Relocation {
    let flags = RelocationFlags::Generic { kind, encoding: RelocationEncoding::Generic, size: 32 };
    Relocation { offset, symbol, addend: addend as i64, flags }
}

fn elf(object: &mut Object, arch: Arch, functions: &[(SymbolId, Prologue)]) -> Result<(), Error> {
    let section = object.section_id(StandardSection::EhFrame);
    functions.iter().try_for_each(|&(symbol, ref prologue)| {
        let length = object.symbol(symbol).size as usize;
        let entries = Entries::new(arch, prologue, length, DW_EH_PE_pcrel | DW_EH_PE_sdata4);
        let start = object.append_section_data(section, &entries.bytes, 8);
        let field = start + entries.address_field() as u64;
        // A shared library's own symbol may be overridden, which a distance cannot follow.
        let (text, offset) = object.symbol_section_and_offset(symbol).expect("it is defined");
        let relocation = field_of_32_bits(RelocationKind::Relative, field, text, offset);
        object.add_relocation(section, relocation)
    })
}

/// Mach-O has no relative relocation for data. A pair of them gives the function's distance from the
/// start of the section, to which the field adds its own distance, negated.
fn mach_o(
    object: &mut Object,
    arch: Arch,
    functions: &[(SymbolId, Prologue)],
) -> Result<(), Error> {
    let (subtractor, unsigned) = match arch {
        Arch::X86_64 => (macho::X86_64_RELOC_SUBTRACTOR, macho::X86_64_RELOC_UNSIGNED),
        Arch::Aarch64 => (macho::ARM64_RELOC_SUBTRACTOR, macho::ARM64_RELOC_UNSIGNED),
    };
    let section = object.section_id(StandardSection::EhFrame);
    let mut fields = Vec::new();
    for &(symbol, ref prologue) in functions {
        let length = object.symbol(symbol).size as usize;
        let mut entries = Entries::new(arch, prologue, length, DW_EH_PE_pcrel | DW_EH_PE_absptr);
        let field = (object.section(section).data().len() + entries.address_field()) as u64;
        entries.set_address(&field.wrapping_neg().to_le_bytes());
        object.append_section_data(section, &entries.bytes, 8);
        fields.push((field, symbol));
    }
    let start = object.add_symbol(Symbol {
        name: "stripmine.frames".into(),
        value: 0,
        size: 0,
        kind: SymbolKind::Data,
        scope: SymbolScope::Compilation,
        weak: false,
        section: SymbolSection::Section(section),
        flags: SymbolFlags::None,
    });
    // The writer would reverse relocations that ascend, and each pair with them.
    for &(offset, function) in fields.iter().rev() {
        for (r_type, symbol) in [(subtractor, start), (unsigned, function)] {
            let flags = RelocationFlags::MachO { r_type, r_pcrel: false, r_length: 3 };
            object.add_relocation(section, Relocation { offset, symbol, addend: 0, flags })?;
        }
    }
    Ok(())
}

/// `.pdata` has a `RUNTIME_FUNCTION` for each function: its start, its end, and its entry in `.xdata`.
fn coff(object: &mut Object, functions: &[(SymbolId, Prologue)]) -> Result<(), Error> {
    let [pdata, xdata]: [SectionId; 2] = [".pdata", ".xdata"]
        .map(|name| object.add_section(Vec::new(), name.into(), SectionKind::ReadOnlyData));
    let infos = object.section_symbol(xdata);
    for &(symbol, ref prologue) in functions {
        let info = object.append_section_data(xdata, &windows::unwind_info(prologue), 4);
        for (symbol, addend) in [(symbol, 0), (symbol, object.symbol(symbol).size), (infos, info)] {
            let field = object.append_section_data(pdata, &[0; 4], 4);
            let relocation = field_of_32_bits(RelocationKind::ImageOffset, field, symbol, addend);
            object.add_relocation(pdata, relocation)?;
        }
    }
    Ok(())
}
