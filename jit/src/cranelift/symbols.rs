//! Carries our symbols through Cranelift, which names one by a pair of numbers.

use cranelift_codegen::ir::{self, ExternalName, LibCall, UserExternalName};
use cranelift_codegen::{FinalizedMachReloc, FinalizedRelocTarget};
use stripmine_ir::Id;
use stripmine_ir::vector::{Callee, FuncId, Module, TableId};

use crate::library::Import;
use crate::machine::{Relocation, Symbol};

const FUNCTIONS: u32 = 0;
const TABLES: u32 = 1;
const IMPORTS: u32 = 2;

pub(super) fn function(id: FuncId) -> UserExternalName {
    UserExternalName::new(FUNCTIONS, id.0)
}

pub(super) fn table(id: TableId) -> UserExternalName {
    UserExternalName::new(TABLES, id.0)
}

pub(super) fn callee(callee: Callee) -> UserExternalName {
    match callee {
        Callee::Function(id) => function(id),
        Callee::Calloc => UserExternalName::new(IMPORTS, 0),
        Callee::Malloc => UserExternalName::new(IMPORTS, 1),
        Callee::Free => UserExternalName::new(IMPORTS, 2),
        Callee::Parallel => UserExternalName::new(IMPORTS, 3),
        Callee::Host => UserExternalName::new(IMPORTS, 4),
    }
}

pub(super) fn relocation(
    module: &Module,
    function: &ir::Function,
    relocation: &FinalizedMachReloc,
) -> Relocation {
    let symbol = match relocation.target {
        FinalizedRelocTarget::ExternalName(ExternalName::User(name)) => {
            let UserExternalName { namespace, index } = function.params.user_named_funcs()[name];
            match namespace {
                FUNCTIONS => Symbol::Function(FuncId(index)),
                TABLES => Symbol::Table(TableId(index)),
                _ => Symbol::Import(
                    [Import::Calloc, Import::Malloc, Import::Free, Import::Parallel, Import::Host]
                        [index as usize],
                ),
            }
        }
        // The helper follows the module's own functions.
        FinalizedRelocTarget::ExternalName(ExternalName::LibCall(LibCall::X86Pshufb)) => {
            Symbol::Function(FuncId::new(module.functions.len()))
        }
        FinalizedRelocTarget::ExternalName(ExternalName::LibCall(call)) => {
            Symbol::Import(Import::Math(call))
        }
        ref other => unreachable!("no translated instruction refers to {other:?}"),
    };
    let &FinalizedMachReloc { offset, kind, addend, .. } = relocation;
    Relocation { offset, kind, symbol, addend }
}
