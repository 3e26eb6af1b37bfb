//! Machine code in an object file.

use cranelift_object::{ObjectBuilder, ObjectModule};
use rustc_hash::FxHashSet;
use stripmine_ir::target::Target;
use stripmine_ir::vector::Module;

use crate::cranelift::Compiler;
use crate::machine::{self, Destination};
use crate::{Error, cpu_check, link};

/// One position-independent object that exports the entry of each legal module under the module's
/// name, and imports only from libc and libm.
pub fn object(modules: &[Module], target: &Target) -> Result<Vec<u8>, Error> {
    let mut kernels = FxHashSet::default();
    if let Some(module) = modules.iter().find(|module| !kernels.insert(module.name.as_str())) {
        return Err(Error::DuplicateName(module.name.clone()));
    }

    let mut compiler = Compiler::new(target, Destination::Object);
    let names = cranelift_module::default_libcall_names();
    let mut linker = ObjectModule::new(ObjectBuilder::new(compiler.any_isa(), "stripmine", names)?);
    for module in modules {
        let mut functions = machine::compile(module, &mut compiler)?;
        if let Some(check) = cpu_check::entry(&module.name, target) {
            functions[Module::ENTRY].name.push_str(".body");
            functions.push(check);
        }
        link::define(&mut linker, module, &functions, Some(&kernels))?;
    }
    linker.finish().emit().map_err(|error| Error::Link(error.to_string()))
}
