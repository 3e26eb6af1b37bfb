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

/// Defines the functions and tables of one module. `exports` has the names that an object file
/// makes public. In memory there are none, and functions go without names.
pub(crate) fn define(
    linker: &mut dyn Linker,
    module: &Module,
    functions: &Arena<FuncId, MachineFunction>,
    exports: Option<&FxHashSet<&str>>,
) -> Result<Arena<FuncId, LinkedId>, Error> {
    // Calls are already encoded, so the linker has no use for signatures.
    let signature = linker.make_signature();
    let mut ids = Arena::default();
    let is_exported = |name: &str| exports.is_some_and(|names| names.contains(name));
    for MachineFunction { name, .. } in functions.values() {
        let linkage = if is_exported(name) { Linkage::Export } else { Linkage::Local };
        ids.push(match exports {
            Some(_) => linker.declare_function(name, linkage, &signature)?,
            None => linker.declare_anonymous_function(&signature)?,
        });
    }

    let mut tables: Arena<TableId, DataId> = Arena::default();
    for (id, bytes) in module.tables.iter() {
        let mut data = DataDescription::new();
        data.define(bytes[..].into());
        data.set_align(TABLE_ALIGNMENT);
        tables.push(define_data(linker, &machine::table_name(module, id), false, &data)?);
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
                Symbol::CpuChecked => cpu_checked(linker)?.into(),
            };
            relocations.push(ModuleReloc { offset, kind, name, addend });
        }
        linker.define_function_bytes(ids[id], function.alignment, &function.bytes, &relocations)?;
    }
    Ok(ids)
}

/// The one flag that all the kernels of an object share.
fn cpu_checked(linker: &mut dyn Linker) -> Result<DataId, Error> {
    const NAME: &str = "stripmine.cpu_checked";
    if let Some(cranelift_module::FuncOrDataId::Data(id)) = linker.get_name(NAME) {
        return Ok(id);
    }
    let mut data = DataDescription::new();
    data.define_zeroinit(1);
    define_data(linker, NAME, true, &data)
}

fn define_data(
    linker: &mut dyn Linker,
    name: &str,
    writable: bool,
    data: &DataDescription,
) -> Result<DataId, Error> {
    let id = linker.declare_data(name, Linkage::Local, writable, false)?;
    linker.define_data(id, data)?;
    Ok(id)
}
