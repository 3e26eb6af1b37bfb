//! Machine code in an object file.

use cranelift_module::{FuncId as LinkedId, Linkage};
use cranelift_object::{ObjectBuilder, ObjectModule};
use rustc_hash::FxHashSet;
use stripmine_ir::target::{Arch, Os, Target, X86Level};
use stripmine_ir::vector::Module;

use crate::cranelift::Compiler;
use crate::dispatch::Dispatcher;
use crate::link::Names;
use crate::machine::{self, Destination};
use crate::unwind::{self, Prologue};
use crate::{Error, link};

/// Legal modules, and the CPU that they are for.
#[derive(Clone, Copy)]
pub struct Version<'a> {
    pub target: &'a Target,
    pub modules: &'a [Module],
}

/// One position-independent object in the format of the targets' system. It exports the entry of
/// each module under the module's name, and imports only from the C library.
///
/// Several versions must be of the same kernels, for different levels of x86-64 under one system. A
/// call then goes to the highest level that the CPU has.
pub fn object(versions: &[Version]) -> Result<Vec<u8>, Error> {
    let Version { target, modules } = check(versions)?;
    let mut kernels = FxHashSet::default();
    if let Some(module) = modules.iter().find(|module| !kernels.insert(module.name.as_str())) {
        return Err(Error::DuplicateName(module.name.clone()));
    }

    let isa = Compiler::new(target, Destination::Object).any_isa();
    let names = cranelift_module::default_libcall_names();
    let mut linker = ObjectModule::new(ObjectBuilder::new(isa, "stripmine", names)?);
    let mut prologues: Vec<(LinkedId, Prologue)> = Vec::new();
    let asks_cpu = versions.iter().any(|version| version.target.level > X86Level::Sse2);
    let mut bodies = vec![Vec::new(); modules.len()];
    for &Version { target, modules } in versions {
        let mut compiler = Compiler::new(target, Destination::Object);
        let (entry, suffix) = match asks_cpu {
            true => (Linkage::Local, format!(".{}", target.level.name().replace('-', "_"))),
            false => (Linkage::Export, String::new()),
        };
        let names = Names { exports: &kernels, entry, suffix: &suffix };
        for (module, bodies) in modules.iter().zip(&mut bodies) {
            let functions = machine::compile(module, &mut compiler)?;
            let ids = link::define(&mut linker, module, &functions, Some(&names))?;
            bodies.push((target.level, ids[Module::ENTRY]));
            prologues.extend(functions.iter().map(|(id, code)| (ids[id], code.prologue.clone())));
        }
    }
    if asks_cpu {
        let mut dispatcher = Dispatcher::new(&mut linker, &mut prologues)?;
        for (module, bodies) in modules.iter().zip(bodies) {
            dispatcher.define_entry(&module.name, bodies)?;
        }
    }

    let mut product = linker.finish();
    let described: Vec<_> = prologues
        .into_iter()
        .map(|(id, prologue)| (product.function_symbol(id), prologue))
        .collect();
    unwind::add_sections(&mut product.object, target, &described)
        .and_then(|()| product.emit())
        .map_err(|error| Error::Link(error.to_string()))
}

/// Gives the first version, if all of them can share an object.
fn check<'a>(versions: &[Version<'a>]) -> Result<Version<'a>, Error> {
    let refuse = |reason: &str| Err(Error::Link(reason.to_owned()));
    let Some(&first) = versions.first() else { return refuse("an object needs a target") };
    let system = |version: &Version| (version.target.arch, version.target.os);
    let names = |version: &Version<'a>| version.modules.iter().map(|module| &module.name);
    let mut levels = FxHashSet::default();
    if system(&first) == (Arch::Aarch64, Os::Windows) {
        refuse("there are no objects for Windows on Arm")
    } else if versions.iter().any(|it| system(it) != system(&first) || names(it).ne(names(&first)))
    {
        refuse("the versions in an object must be of the same kernels, for one system")
    } else if !versions.iter().all(|version| levels.insert(version.target.level as u8)) {
        refuse("the versions in an object must be for different levels of x86-64")
    } else {
        Ok(first)
    }
}
