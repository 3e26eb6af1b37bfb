//! The back end for scalars and 128-bit vectors, on every architecture.

mod byte_shuffle;
mod neon;
mod prologue;
mod scalar;
mod settings;
mod symbols;
mod translate;
mod vector;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::{CompiledCode, Context};
use stripmine_ir::target::Target;
use stripmine_ir::vector::{FuncId, Module};

use crate::Error;
use crate::machine::{self, Destination, MachineFunction};
use settings::Effort;

/// Compiles functions one after the other, reusing its buffers.
pub(crate) struct Compiler<'a> {
    pub target: &'a Target,
    pub destination: Destination,
    /// One for each effort that has been asked for.
    isas: Vec<(Effort, OwnedTargetIsa)>,
    context: Context,
}

impl<'a> Compiler<'a> {
    pub fn new(target: &'a Target, destination: Destination) -> Compiler<'a> {
        Compiler { target, destination, isas: Vec::new(), context: Context::new() }
    }

    /// The ISA for a linker, to which the effort makes no difference.
    pub fn any_isa(&mut self) -> OwnedTargetIsa {
        self.isa(self.isas.first().map_or(Effort::Full, |&(effort, _)| effort))
    }

    pub fn compile(&mut self, module: &Module, id: FuncId) -> Result<MachineFunction, Error> {
        let isa = self.translate(module, id)?;
        self.finish(module, machine::function_name(module, id), &isa)
    }

    /// The function that Cranelift calls in place of `pshufb` where the CPU lacks it.
    pub fn compile_byte_shuffle(&mut self, module: &Module) -> Result<MachineFunction, Error> {
        let isa = self.any_isa();
        self.context.clear();
        byte_shuffle::build(&mut self.context.func, isa.default_call_conv());
        self.finish(module, format!("{}.pshufb", module.name), &isa)
    }

    pub fn clif(&mut self, module: &Module, id: FuncId) -> Result<String, Error> {
        self.translate(module, id)?;
        Ok(self.context.func.display().to_string())
    }

    /// Cranelift's own listing of the machine code.
    pub fn assembly(&mut self, module: &Module, id: FuncId) -> Result<String, Error> {
        let isa = self.translate(module, id)?;
        self.context.set_disasm(true);
        Ok(self.generate(&module.functions[id].name, &isa)?.vcode.unwrap_or_default())
    }

    /// Leaves the function in the context, and returns the ISA to compile it with.
    fn translate(&mut self, module: &Module, id: FuncId) -> Result<OwnedTargetIsa, Error> {
        let function = &module.functions[id];
        let isa = self.isa(Effort::for_function(function));
        self.context.clear();
        self.context.func.signature.call_conv = isa.default_call_conv();
        translate::function(module, id, self.target, &mut self.context.func)
            .map_err(|cause| Error::Backend { function: function.name.clone(), cause })?;
        Ok(isa)
    }

    fn generate(&mut self, name: &str, isa: &OwnedTargetIsa) -> Result<CompiledCode, Error> {
        if let Err(error) = self.context.compile(&**isa, &mut ControlPlane::default()) {
            let cause = cranelift_codegen::print_errors::pretty_error(error.func, error.inner);
            return Err(Error::Backend { function: name.to_owned(), cause });
        }
        Ok(self.context.take_compiled_code().expect("compiling has just succeeded"))
    }

    fn finish(
        &mut self,
        module: &Module,
        name: String,
        isa: &OwnedTargetIsa,
    ) -> Result<MachineFunction, Error> {
        let code = self.generate(&name, isa)?;
        let decode = |relocation| symbols::relocation(module, &self.context.func, relocation);
        Ok(MachineFunction {
            name,
            bytes: code.code_buffer().to_vec(),
            alignment: code.buffer.alignment.max(isa.function_alignment().preferred).into(),
            relocations: code.buffer.relocs().iter().map(decode).collect(),
            prologue: prologue::of(&code, self.target.arch),
        })
    }

    fn isa(&mut self, effort: Effort) -> OwnedTargetIsa {
        if let Some((_, isa)) = self.isas.iter().find(|(known, _)| *known == effort) {
            return isa.clone();
        }
        let isa = settings::isa(self.target, self.destination, effort);
        self.isas.push((effort, isa.clone()));
        isa
    }
}
