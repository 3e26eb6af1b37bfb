//! Machine code that has no address yet: what both back ends produce.

use cranelift_codegen::binemit::Reloc;
use stripmine_ir::target::{Os, Target};
use stripmine_ir::vector::{Backend, Callee, FuncId, Function, Module, TableId};
use stripmine_ir::{Arena, Id};

use crate::cranelift::Compiler;
use crate::library::Import;
use crate::unwind::Prologue;
use crate::{Error, wide};

/// Where code will end up, which decides how it refers to other code and to data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Destination {
    Memory,
    Object,
}

impl Destination {
    /// Whether addresses come from a global offset table. Windows has none, and patches the code as
    /// it loads it.
    pub fn has_got(self, target: &Target) -> bool {
        self == Destination::Object && target.os != Os::Windows
    }
}

pub(crate) struct MachineFunction {
    /// Unique in the module. That of the entry is the module's.
    pub name: String,
    pub bytes: Vec<u8>,
    pub alignment: u64,
    pub relocations: Vec<Relocation>,
    pub prologue: Prologue,
}

#[derive(Clone, Copy)]
pub(crate) struct Relocation {
    pub offset: u32,
    pub kind: Reloc,
    pub symbol: Symbol,
    pub addend: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Symbol {
    Function(FuncId),
    Table(TableId),
    Import(Import),
}

impl From<Callee> for Symbol {
    fn from(callee: Callee) -> Symbol {
        match callee {
            Callee::Function(id) => Symbol::Function(id),
            Callee::Calloc => Symbol::Import(Import::Calloc),
            Callee::Malloc => Symbol::Import(Import::Malloc),
            Callee::Free => Symbol::Import(Import::Free),
            Callee::Parallel => Symbol::Import(Import::Parallel),
            Callee::Host => Symbol::Import(Import::Host),
        }
    }
}

/// Generates the machine code of a legal module for any CPU, and drops it.
pub fn generate(module: &Module, target: &Target) -> Result<(), Error> {
    compile(module, &mut Compiler::new(target, Destination::Object)).map(drop)
}

/// The functions of `module` under their own indices, then any helper that they call.
pub(crate) fn compile(
    module: &Module,
    compiler: &mut Compiler,
) -> Result<Arena<FuncId, MachineFunction>, Error> {
    let mut functions = Arena::default();
    for (id, function) in module.functions.iter() {
        let name = function_name(module, id);
        functions.push(match function.backend {
            Backend::Cranelift => compiler.compile(module, id)?,
            Backend::Wide => compile_wide(name, function, compiler.target, compiler.destination)?,
        });
    }
    let helper = Symbol::Function(FuncId::new(functions.len()));
    if functions.values().flat_map(|function| &function.relocations).any(|r| r.symbol == helper) {
        functions.push(compiler.compile_byte_shuffle(module)?);
    }
    Ok(functions)
}

/// No kernel's name has a dot, so the names of different modules cannot clash.
pub(crate) fn function_name(module: &Module, id: FuncId) -> String {
    if id == Module::ENTRY {
        return module.name.clone();
    }
    let name = &module.functions[id].name;
    let role = name.strip_prefix(&module.name).and_then(|rest| rest.strip_prefix(['.', '_']));
    format!("{}.{}.{}", module.name, role.unwrap_or(name), id.0)
}

pub(crate) fn table_name(module: &Module, id: TableId) -> String {
    format!("{}.table{}", module.name, id.0)
}

fn compile_wide(
    name: String,
    function: &Function,
    target: &Target,
    destination: Destination,
) -> Result<MachineFunction, Error> {
    let code = wide::compile(function, target)
        .map_err(|error| Error::Backend { function: name.clone(), cause: error.to_string() })?;
    let relocate = |&wide::Relocation { symbol, field, slot }| {
        let symbol = match symbol {
            wide::Symbol::Callee(callee) => callee.into(),
            wide::Symbol::Table(table) => Symbol::Table(table),
        };
        match destination.has_got(target) {
            true => Relocation { offset: field, kind: Reloc::X86GOTPCRel4, symbol, addend: -4 },
            false => Relocation { offset: slot, kind: Reloc::Abs8, symbol, addend: 0 },
        }
    };
    let mut relocations: Vec<Relocation> = code.relocations.iter().map(relocate).collect();
    // The users of a slot are next to each other, and COFF would add the address once for each.
    relocations.dedup_by_key(|relocation| relocation.offset);
    let wide::Code { bytes, alignment, prologue, .. } = code;
    Ok(MachineFunction { name, bytes, alignment, relocations, prologue })
}
