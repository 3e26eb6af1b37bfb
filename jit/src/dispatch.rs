//! The code through which a kernel in an x86-64 object is entered.
//!
//! An object may hold a kernel for several levels, and may be carried to a CPU that has none of them.
//! The first call of any kernel asks `cpuid`, and keeps the answer in a byte. That needs nothing of
//! the loader, so it works alike in ELF, COFF and Mach-O, and in a static executable.
//!
//! ```text
//! kernel: movzx eax, byte [level]    ; 0 until it is known
//!         cmp   al, 4
//!         jae   kernel.x86_64_v4
//!         cmp   al, 3
//!         jae   kernel.x86_64_v3
//!         test  al, al
//!         jnz   refuse
//!         call  detect_level         ; leaves the arguments as they are
//!         jmp   kernel
//! refuse: mov   eax, UnsupportedCpu
//!         ret
//! ```

use std::cmp::Reverse;

use cranelift_codegen::binemit::Reloc;
use cranelift_module::{
    DataDescription, DataId, FuncId, Linkage, Module as Linker, ModuleReloc, ModuleRelocTarget,
};
use regalloc2::{PReg, RegClass};
use stripmine_ir::FaultKind;
use stripmine_ir::target::X86Level;

use crate::unwind::{Prologue, Step};
use crate::{Error, link};

/// Registers, by their numbers in an instruction.
#[derive(Clone, Copy)]
enum Register {
    Eax = 0,
    Ecx = 1,
    Edx = 2,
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

/// Defines the entries of one object.
pub(crate) struct Dispatcher<'a> {
    linker: &'a mut dyn Linker,
    /// Those of all the functions of the object.
    prologues: &'a mut Vec<(FuncId, Prologue)>,
    /// The byte that holds the [`rank`] of this CPU's level.
    level: DataId,
    detect_level: FuncId,
}

#[derive(Default)]
struct Stub {
    bytes: Vec<u8>,
    relocations: Vec<ModuleReloc>,
    prologue: Prologue,
}

fn rank(level: X86Level) -> u8 {
    level as u8 + 1
}

impl<'a> Dispatcher<'a> {
    pub fn new(
        linker: &'a mut dyn Linker,
        prologues: &'a mut Vec<(FuncId, Prologue)>,
    ) -> Result<Dispatcher<'a>, Error> {
        let mut byte = DataDescription::new();
        byte.define_zeroinit(1);
        let level = link::define_data(linker, "stripmine.level", true, &byte)?;
        let (detect_level, prologue) =
            Stub::detect_level(level).define(linker, "stripmine.detect_level", Linkage::Local)?;
        prologues.push((detect_level, prologue));
        Ok(Dispatcher { linker, prologues, level, detect_level })
    }

    /// Exports `name`, which leads to the best of `bodies` that the CPU can run.
    pub fn define_entry(
        &mut self,
        name: &str,
        mut bodies: Vec<(X86Level, FuncId)>,
    ) -> Result<(), Error> {
        let mut code = Stub::default();
        code.refer(&[0x0f, 0xb6, 0x05], Reloc::X86PCRel4, self.level); // movzx eax, byte [level]
        bodies.sort_by_key(|&(level, _)| Reverse(level));
        for (level, body) in bodies {
            code.bytes.extend([0x3c, rank(level)]); // cmp al, rank
            code.refer(&[0x0f, 0x83], Reloc::X86CallPCRel4, body); // jae body
        }
        code.bytes.extend([0x84, 0xc0]); // test al, al
        let refusal = code.jump_unless_zero();
        code.refer(&[0xe8], Reloc::X86CallPCRel4, self.detect_level); // call detect_level
        code.immediate(&[0xe9], (code.bytes.len() as u32 + 5).wrapping_neg()); // jmp kernel
        code.land(refusal);
        code.immediate(&[0xb8], FaultKind::UnsupportedCpu as u32); // mov eax, status
        code.bytes.push(0xc3); // ret
        self.prologues.push(code.define(self.linker, name, Linkage::Export)?);
        Ok(())
    }
}

impl Stub {
    /// Changes only `rax` and `r10`, which pass no argument in either convention. Threads that run it
    /// at once store the same byte.
    fn detect_level(level: DataId) -> Stub {
        const CHANGED_BY_CPUID: [Register; 3] = [Register::Ebx, Register::Ecx, Register::Edx];
        const MOV_R10B: [u8; 2] = [0x41, 0xb2];
        let mut code = Stub::default();
        for register in CHANGED_BY_CPUID {
            code.bytes.push(0x50 | register as u8); // push
            let pushed = PReg::new(register as usize, RegClass::Int);
            code.prologue.record(code.bytes.len(), Step::Push(pushed));
        }
        let mut lacks = Vec::new();
        for level in X86Level::ALL {
            let needed = REQUIREMENTS.iter().filter(|&&(needed_for, ..)| needed_for == level);
            lacks.extend(needed.map(|&(_, query, bits)| code.require(query, bits)));
            code.bytes.extend(MOV_R10B.into_iter().chain([rank(level)]));
        }
        lacks.into_iter().for_each(|jump| code.land(jump));
        code.refer(&[0x44, 0x88, 0x15], Reloc::X86PCRel4, level); // mov [level], r10b
        code.bytes.extend(CHANGED_BY_CPUID.iter().rev().map(|&it| 0x58 | it as u8)); // pop
        code.bytes.push(0xc3); // ret
        code
    }

    /// Asks, and jumps away unless all of `bits` are set.
    fn require(&mut self, query: Query, bits: &[u32]) -> usize {
        self.bytes.extend([0x31, 0xc9]); // xor ecx, ecx
        let answer = match query {
            Query::Cpuid(leaf, register) => {
                self.immediate(&[0xb8], leaf); // mov eax, leaf
                self.bytes.extend([0x0f, 0xa2]); // cpuid
                register
            }
            Query::Xgetbv => {
                self.bytes.extend([0x0f, 0x01, 0xd0]); // xgetbv
                Register::Eax
            }
        } as u8;
        let mask = bits.iter().map(|bit| 1 << bit).sum();
        self.bytes.extend([0xf7, 0xd0 | answer]); // not answer
        self.immediate(&[0xf7, 0xc0 | answer], mask); // test answer, mask
        self.jump_unless_zero()
    }

    /// Gives the offset of the end of the jump, for [`Stub::land`].
    fn jump_unless_zero(&mut self) -> usize {
        self.immediate(&[0x0f, 0x85], 0);
        self.bytes.len()
    }

    /// Makes the jump that ends at `jump_end` lead here.
    fn land(&mut self, jump_end: usize) {
        let distance = (self.bytes.len() - jump_end) as u32;
        self.bytes[jump_end - 4..jump_end].copy_from_slice(&distance.to_le_bytes());
    }

    fn immediate(&mut self, opcode: &[u8], value: u32) {
        self.bytes.extend(opcode);
        self.bytes.extend(value.to_le_bytes());
    }

    /// An instruction that ends with the distance to `symbol`.
    fn refer(&mut self, opcode: &[u8], kind: Reloc, symbol: impl Into<ModuleRelocTarget>) {
        let offset = (self.bytes.len() + opcode.len()) as u32;
        self.relocations.push(ModuleReloc { offset, kind, name: symbol.into(), addend: -4 });
        self.immediate(opcode, 0);
    }

    fn define(
        self,
        linker: &mut dyn Linker,
        name: &str,
        linkage: Linkage,
    ) -> Result<(FuncId, Prologue), Error> {
        let id = linker.declare_function(name, linkage, &linker.make_signature())?;
        linker.define_function_bytes(id, 16, &self.bytes, &self.relocations)?;
        Ok((id, self.prologue))
    }
}
