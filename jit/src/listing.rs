//! The generated code as text.

use std::collections::BTreeMap;
use std::fmt::Write;

use iced_x86::{
    Code as Opcode, Decoder, DecoderOptions, Formatter, Instruction, IntelFormatter, Mnemonic,
    SymbolResolver, SymbolResult,
};
use stripmine_ir::Arena;
use stripmine_ir::target::{Arch, Target};
use stripmine_ir::vector::{Backend, FuncId, Module};

use crate::Error;
use crate::cranelift::Compiler;
use crate::machine::{self, Destination, MachineFunction, Symbol};

/// What Cranelift is given for each function of a legal module.
pub fn clif(module: &Module, target: &Target) -> Result<String, Error> {
    let mut compiler = Compiler::new(target, Destination::Memory);
    let describe = |id| {
        let name = machine::function_name(module, id);
        Ok(match module.functions[id].backend {
            Backend::Cranelift => format!("; {name}\n{}", compiler.clif(module, id)?),
            Backend::Wide => format!("; {name} goes to the wide back end\n"),
        })
    };
    join(module.functions.ids().map(describe))
}

/// The machine code of a legal module: in Intel's syntax on x86-64, and otherwise in Cranelift's.
pub fn assembly(module: &Module, target: &Target) -> Result<String, Error> {
    let mut compiler = Compiler::new(target, Destination::Object);
    if target.arch != Arch::X86_64 {
        let describe = |id| {
            let name = machine::function_name(module, id);
            Ok(format!("{name}:\n{}", compiler.assembly(module, id)?))
        };
        return join(module.functions.ids().map(describe));
    }
    let functions = machine::compile(module, &mut compiler)?;
    join(functions.ids().map(|id| Ok(disassemble(module, &functions, id))))
}

fn join(parts: impl Iterator<Item = Result<String, Error>>) -> Result<String, Error> {
    Ok(parts.collect::<Result<Vec<_>, _>>()?.join("\n"))
}

/// Names for offsets in one function.
#[derive(Clone, Default)]
struct Labels {
    /// By the offset that is named.
    local: BTreeMap<u64, String>,
    /// By the offset of the instruction that refers to a symbol elsewhere.
    relocated: BTreeMap<u64, String>,
}

impl SymbolResolver for Labels {
    fn symbol(
        &mut self,
        instruction: &Instruction,
        _: u32,
        _: Option<u32>,
        address: u64,
        _: u32,
    ) -> Option<SymbolResult<'_>> {
        if referent(instruction) != Some(address) {
            return None;
        }
        let name = self.relocated.get(&instruction.ip()).or_else(|| self.local.get(&address))?;
        Some(SymbolResult::with_str(address, name))
    }
}

fn disassemble(module: &Module, functions: &Arena<FuncId, MachineFunction>, id: FuncId) -> String {
    let function = &functions[id];
    let instructions = decode(&function.bytes);
    let text_end = instructions.last().map_or(0, Instruction::next_ip);

    let mut labels = Labels::default();
    for relocation in &function.relocations {
        let name = match relocation.symbol {
            Symbol::Function(callee) => functions[callee].name.clone(),
            Symbol::Table(table) => machine::table_name(module, table),
            Symbol::Import(import) => import.name().to_owned(),
        };
        let index = instructions.partition_point(|i| i.next_ip() <= relocation.offset.into());
        labels.relocated.extend(instructions.get(index).map(|user| (user.ip(), name)));
    }
    let local = instructions.iter().filter(|user| !labels.relocated.contains_key(&user.ip()));
    labels.local = local.filter_map(referent).map(|offset| (offset, String::new())).collect();
    for (number, (&offset, name)) in labels.local.iter_mut().enumerate() {
        *name = format!(".{}{number}", if offset < text_end { 'L' } else { 'C' });
    }

    let mut formatter = IntelFormatter::with_options(Some(Box::new(labels.clone())), None);
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_space_after_operand_separator(true);
    options.set_show_branch_size(false);
    options.set_first_operand_char_index(8);

    let mut text = format!("{}:\n", function.name);
    for instruction in &instructions {
        if let Some(label) = labels.local.get(&instruction.ip()) {
            let _ = writeln!(text, "{label}:");
        }
        text.push_str("    ");
        formatter.format(instruction, &mut text);
        text.push('\n');
    }
    let mut constants = labels.local.range(text_end..).peekable();
    while let Some((&start, label)) = constants.next() {
        let end = constants.peek().map_or(function.bytes.len(), |&(&next, _)| next as usize);
        let _ = writeln!(text, "{label}:");
        for row in function.bytes.get(start as usize..end).unwrap_or_default().chunks(16) {
            let row: Vec<String> = row.iter().map(|byte| format!("{byte:#04x}")).collect();
            let _ = writeln!(text, "    .byte   {}", row.join(", "));
        }
    }
    text
}

/// The instructions end, and the constants begin, where control can neither fall nor jump further.
fn decode(bytes: &[u8]) -> Vec<Instruction> {
    let mut instructions = Vec::new();
    let mut furthest_target = 0;
    for instruction in Decoder::new(64, bytes, DecoderOptions::NONE) {
        instructions.push(instruction);
        if instruction.code() != Opcode::Call_rel32_64 {
            furthest_target = furthest_target.max(instruction.near_branch_target());
        }
        let stops = matches!(instruction.mnemonic(), Mnemonic::Ret | Mnemonic::Jmp | Mnemonic::Ud2);
        if stops && furthest_target < instruction.next_ip() {
            break;
        }
    }
    instructions
}

/// The offset that an instruction jumps to or reads from, if it names one.
fn referent(instruction: &Instruction) -> Option<u64> {
    match instruction.near_branch_target() {
        0 => instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address()),
        target => Some(target),
    }
}
