//! Hands machine code to a Cranelift module, which is executable memory or an object file.

use cranelift_module::{
    DataDescription, DataId, FuncId as LinkedId, Linkage, Module as Linker, ModuleReloc,
    ModuleRelocTarget,
};
use rustc_hash::FxHashSet;
use stripmine_ir::Arena;
use stripmine_ir::vector::{FuncId, Module, TableId};

use crate::Error;
use crate::machine::{self, MachineFunction, Symbol};

const TABLE_ALIGNMENT: u64 = 64;

/// How an object file names what one module defines.
pub(crate) struct Names<'a> {
    /// The public names of the whole object.
    pub exports: &'a FxHashSet<&'a str>,
    pub entry: Linkage,
    /// Follows each name.
    pub suffix: &'a str,
}

/// Defines the functions and tables of one module. In memory, functions go without names.
pub(crate) fn define(
    linker: &mut dyn Linker,
    module: &Module,
    functions: &Arena<FuncId, MachineFunction>,
    names: Option<&Names>,
) -> Result<Arena<FuncId, LinkedId>, Error> {
    // Calls are already encoded, so the linker has no use for signatures.
    let signature = linker.make_signature();
    let mut ids = Arena::default();
    let is_exported = |name: &str| names.is_some_and(|names| names.exports.contains(name));
    let suffix = names.map_or("", |names| names.suffix);
    for (id, MachineFunction { name, .. }) in functions.iter() {
        ids.push(match names {
            Some(names) => {
                let linkage = if id == Module::ENTRY { names.entry } else { Linkage::Local };
                linker.declare_function(&format!("{name}{suffix}"), linkage, &signature)?
            }
            None => linker.declare_anonymous_function(&signature)?,
        });
    }

    let mut tables: Arena<TableId, DataId> = Arena::default();
    for (id, bytes) in module.tables.iter() {
        let mut data = DataDescription::new();
        data.define(bytes[..].into());
        data.set_align(TABLE_ALIGNMENT);
        tables.push(define_data(
            linker,
            &(machine::table_name(module, id) + suffix),
            false,
            &data,
        )?);
    }

    for (id, function) in functions.iter() {
        let mut relocations = Vec::with_capacity(function.relocations.len());
        for &machine::Relocation { offset, kind, symbol, addend } in &function.relocations {
            let name: ModuleRelocTarget = match symbol {
                Symbol::Function(callee) => ids[callee].into(),
                Symbol::Table(table) => tables[table].into(),
                Symbol::Import(import) if is_exported(import.name()) => {
                    return Err(Error::HidesLibrary(import.name().to_owned()));
                }
                Symbol::Import(import) => {
                    linker.declare_function(import.name(), Linkage::Import, &signature)?.into()
                }
            };
            relocations.push(ModuleReloc { offset, kind, name, addend });
        }
        linker.define_function_bytes(ids[id], function.alignment, &function.bytes, &relocations)?;
    }
    Ok(ids)
}

pub(crate) fn define_data(
    linker: &mut dyn Linker,
    name: &str,
    writable: bool,
    data: &DataDescription,
) -> Result<DataId, Error> {
    let id = linker.declare_data(name, Linkage::Local, writable, false)?;
    linker.define_data(id, data)?;
    Ok(id)
}
