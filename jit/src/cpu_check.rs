//! The code through which a kernel in an x86-64 object is entered.
//!
//! An object may be carried to a CPU that lacks its instructions. The first call asks `cpuid`, and
//! sets a flag if all is well. Every later call costs one comparison and one predictable jump:
//!
//! ```text
//! kernel: cmp  byte [checked], 0
//!         jne  kernel.body
//!         ...                       ; cpuid and xgetbv, leaving the arguments as they are
//!         mov  byte [checked], 1
//!         jmp  kernel.body
//! refuse: mov  eax, UnsupportedCpu
//!         ret
//! ```

use cranelift_codegen::binemit::Reloc;
use stripmine_ir::FaultKind;
use stripmine_ir::target::{Arch, Target, X86Level};
use stripmine_ir::vector::Module;

use crate::machine::{MachineFunction, Relocation, Symbol};

/// Registers, by their numbers in an instruction.
#[derive(Clone, Copy)]
enum Register {
    Eax = 0,
    Ecx = 1,
    Ebx = 3,
}

#[derive(Clone, Copy)]
enum Query {
    Cpuid(u32, Register),
    /// Which registers the operating system saves. It traps unless `cpuid` reported OSXSAVE.
    Xgetbv,
}

/// The bits that each level needs in each answer, in an order in which it is safe to ask.
const REQUIREMENTS: [(X86Level, Query, &[u32]); 8] = {
    use {Query::*, Register::*, X86Level::*};
    [
        (Sse4, Cpuid(1, Ecx), &[0, 9, 19, 20, 23]), // SSE3, SSSE3, SSE4.1, SSE4.2, POPCNT
        (Avx2, Cpuid(1, Ecx), &[12, 27, 28]),       // FMA, OSXSAVE, AVX
        (Avx2, Xgetbv, &[1, 2]),                    // xmm, ymm
        (Avx2, Cpuid(7, Ebx), &[3, 5, 8]),          // BMI1, AVX2, BMI2
        (Avx2, Cpuid(0x8000_0001, Ecx), &[5]),      // LZCNT
        (Avx512, Xgetbv, &[5, 6, 7]),               // masks, zmm0-15, zmm16-31
        (Avx512, Cpuid(7, Ebx), &[16, 17, 28, 30, 31]), // F, DQ, CD, BW, VL
        (Avx512Bytes, Cpuid(7, Ecx), &[1, 6, 11, 12, 14]), // VBMI, VBMI2, VNNI, BITALG, VPOPCNTDQ
    ]
};

/// The function `name`, which leads to the module's entry, unless every CPU runs `target`'s code.
pub(crate) fn entry(name: &str, target: &Target) -> Option<MachineFunction> {
    if target.arch != Arch::X86_64 || target.level == X86Level::Sse2 {
        return None;
    }
    let body = Symbol::Function(Module::ENTRY);
    let mut code = MachineFunction {
        name: name.to_owned(),
        bytes: Vec::new(),
        alignment: 16,
        relocations: Vec::new(),
    };
    refer(&mut code, &[0x80, 0x3d], Symbol::CpuChecked, &[0]); // cmp byte [checked], 0
    refer(&mut code, &[0x0f, 0x85], body, &[]); // jne body

    const RESTORE: [u8; 3] = [0x5a, 0x59, 0x5b]; // pop rdx; pop rcx; pop rbx
    code.bytes.extend([0x53, 0x51, 0x52]); // push rbx; push rcx; push rdx
    let needed = REQUIREMENTS.iter().filter(|(level, ..)| *level <= target.level);
    let refusals: Vec<usize> =
        needed.map(|&(_, query, bits)| require(&mut code.bytes, query, bits)).collect();
    code.bytes.extend(RESTORE);
    refer(&mut code, &[0xc6, 0x05], Symbol::CpuChecked, &[1]); // mov byte [checked], 1
    refer(&mut code, &[0xe9], body, &[]); // jmp body

    for jump_end in refusals {
        let distance = (code.bytes.len() - jump_end) as u32;
        code.bytes[jump_end - 4..jump_end].copy_from_slice(&distance.to_le_bytes());
    }
    code.bytes.extend(RESTORE);
    immediate(&mut code.bytes, &[0xb8], FaultKind::UnsupportedCpu as u32); // mov eax, code
    code.bytes.push(0xc3); // ret
    Some(code)
}

/// Asks, and jumps away unless all of `bits` are set. Returns the offset of the end of that jump.
fn require(bytes: &mut Vec<u8>, query: Query, bits: &[u32]) -> usize {
    bytes.extend([0x31, 0xc9]); // xor ecx, ecx
    let answer = match query {
        Query::Cpuid(leaf, register) => {
            immediate(bytes, &[0xb8], leaf); // mov eax, leaf
            bytes.extend([0x0f, 0xa2]); // cpuid
            register
        }
        Query::Xgetbv => {
            bytes.extend([0x0f, 0x01, 0xd0]); // xgetbv
            Register::Eax
        }
    } as u8;
    let mask = bits.iter().map(|bit| 1 << bit).sum();
    bytes.extend([0xf7, 0xd0 | answer]); // not answer
    immediate(bytes, &[0xf7, 0xc0 | answer], mask); // test answer, mask
    immediate(bytes, &[0x0f, 0x85], 0); // jnz refuse
    bytes.len()
}

fn immediate(bytes: &mut Vec<u8>, opcode: &[u8], value: u32) {
    bytes.extend(opcode);
    bytes.extend(value.to_le_bytes());
}

/// An instruction with the distance to `symbol` between `opcode` and `trailer`.
fn refer(code: &mut MachineFunction, opcode: &[u8], symbol: Symbol, trailer: &[u8]) {
    let (offset, trailing) = (code.bytes.len() + opcode.len(), trailer.len() as i64);
    code.relocations.push(Relocation::relative(offset, trailing, Reloc::X86PCRel4, symbol));
    immediate(&mut code.bytes, opcode, 0);
    code.bytes.extend(trailer);
}
