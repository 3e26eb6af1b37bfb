//! Loads a module into the emulator's memory, and calls it.

use std::ops::Range;
use std::sync::LazyLock;

use iced_x86::{Decoder, Instruction, Mnemonic};
use stripmine_ir::Id;
use stripmine_ir::target::{InstructionSet, Os, Target};
use stripmine_ir::vector::{Backend, Callee, Module};
use stripmine_jit::wide::{self, Symbol};

use super::{Bytes, Cpu, RSP, STACK_BYTES, SYSTEM};

/// What a caller relies on. It is written out again here, so that it checks the target's tables.
struct Convention {
    arguments: [usize; 2],
    preserved: &'static [usize],
    preserved_vectors: Range<usize>,
    /// What a callee may overwrite above its return address.
    home_bytes: usize,
}

const SYSTEM_V: Convention = Convention {
    arguments: [7, 6],
    preserved: &[3, RSP, 5, 12, 13, 14, 15],
    preserved_vectors: 0..0,
    home_bytes: 0,
};

const MICROSOFT: Convention = Convention {
    arguments: [1, 2],
    preserved: &[3, RSP, 5, 6, 7, 12, 13, 14, 15],
    preserved_vectors: 6..16,
    home_bytes: 32,
};

const MOST_ALLOCATED: u64 = 16 << 20;

// Addresses that hold no code, and stand for something else.
const CALLER: u64 = 1;
const MALLOC: u64 = 2;
const CALLOC: u64 = 3;
const FREE: u64 = 4;
const FOREIGN: u64 = 5;

static NAMES: LazyLock<Vec<String>> =
    LazyLock::new(|| Mnemonic::values().map(|it| format!("{it:?}").to_lowercase()).collect());

/// A stack, and the tables and the wide functions of a module.
pub struct Image {
    system: Vec<u8>,
    entry: u64,
    set: InstructionSet,
    convention: &'static Convention,
}

impl Image {
    pub fn new(module: &Module, target: &Target) -> Result<Image, wide::Error> {
        let mut system = vec![0xa5; STACK_BYTES];
        let mut append = |bytes: &[u8]| {
            let start = system.len();
            system.extend(bytes);
            system.resize(system.len().next_multiple_of(64), 0xcc);
            (SYSTEM + start) as u64
        };
        let tables: Vec<u64> = module.tables.values().map(|table| append(table)).collect();
        let (mut functions, mut relocations) = (Vec::new(), Vec::new());
        for function in module.functions.values() {
            functions.push(match function.backend {
                Backend::Cranelift => FOREIGN,
                Backend::Wide => {
                    let code = wide::compile(function, target)?;
                    let start = append(&code.bytes);
                    relocations.extend(code.relocations.into_iter().map(|one| (start, one)));
                    start
                }
            });
        }
        for (start, relocation) in relocations {
            let address = match relocation.symbol {
                Symbol::Table(id) => tables[id.index()],
                Symbol::Callee(Callee::Function(id)) => functions[id.index()],
                Symbol::Callee(Callee::Malloc) => MALLOC,
                Symbol::Callee(Callee::Calloc) => CALLOC,
                Symbol::Callee(Callee::Free) => FREE,
                Symbol::Callee(Callee::Parallel | Callee::Host) => FOREIGN,
            };
            let slot = start as usize - SYSTEM + relocation.slot as usize;
            system[slot..slot + 8].copy_from_slice(&address.to_le_bytes());
        }
        let convention = if target.os == Os::Windows { &MICROSOFT } else { &SYSTEM_V };
        let set = target.instruction_set(Backend::Wide);
        Ok(Image { system, entry: functions[0], set, convention })
    }

    /// Calls the entry with one argument, and with `data` at the addresses from zero. It gives up,
    /// and changes nothing, if the call reaches the threads or a function of Cranelift's. The code may
    /// touch only the `regions`, each of which says whether it is writable.
    pub fn run(
        &mut self,
        data: &mut [u8],
        regions: Vec<(Range<usize>, bool)>,
        argument: u64,
    ) -> Option<i32> {
        let heap = self.system.len();
        let mut random = fastrand::Rng::with_seed(1);
        let mut cpu = Cpu {
            general: std::array::from_fn(|_| random.u64(..)),
            vectors: std::array::from_fn(|_| Bytes::from_lanes(64, 8, |_| random.u64(..))),
            masks: std::array::from_fn(|_| random.u64(..)),
            flags: None,
            next: self.entry,
            data: data.to_vec(),
            regions,
            system: std::mem::take(&mut self.system),
            now: Instruction::default(),
        };
        // The caller's stack is aligned to 16 bytes and no more.
        cpu.general[RSP] = (SYSTEM + STACK_BYTES - 48) as u64;
        let convention = self.convention;
        cpu.general[convention.arguments[0]] = argument;
        let before = cpu.preserved(convention);
        cpu.push(CALLER);
        let mut decoded = vec![None; heap - STACK_BYTES];
        while ![CALLER, FOREIGN].contains(&cpu.next) {
            let [first, second] = convention.arguments.map(|register| cpu.general[register]);
            match cpu.next {
                MALLOC => cpu.allocate(convention, Some(first), 0xa5),
                CALLOC => cpu.allocate(convention, first.checked_mul(second), 0),
                FREE => cpu.return_from_library(convention, 0),
                address => {
                    let code = &cpu.system[address as usize - SYSTEM..];
                    let known = &mut decoded[address as usize - SYSTEM - STACK_BYTES];
                    cpu.now = **known.get_or_insert_with(|| {
                        Box::new(Decoder::with_ip(64, code, address, 0).decode())
                    });
                    cpu.next = cpu.now.next_ip();
                    cpu.step(&NAMES[cpu.now.mnemonic() as usize], self.set);
                }
            }
        }
        self.system = std::mem::take(&mut cpu.system);
        self.system.truncate(heap);
        (cpu.next == CALLER).then_some(())?;
        assert_eq!(cpu.preserved(convention), before);
        data.copy_from_slice(&cpu.data);
        Some(cpu.general[0] as i32)
    }
}

impl Cpu {
    fn preserved(&self, convention: &Convention) -> Vec<u64> {
        let vectors = self.vectors[convention.preserved_vectors.clone()].iter();
        let halves = vectors.flat_map(|vector| [vector.lane(8, 0), vector.lane(8, 1)]);
        convention.preserved.iter().map(|&register| self.general[register]).chain(halves).collect()
    }

    /// Returns from a call with the address of new bytes, or with null.
    fn allocate(&mut self, convention: &Convention, bytes: Option<u64>, fill: u8) {
        let start = self.system.len().next_multiple_of(16);
        let address = bytes.filter(|&bytes| bytes <= MOST_ALLOCATED).map_or(0, |bytes| {
            self.system.resize(start + bytes as usize, fill);
            (SYSTEM + start) as u64
        });
        self.return_from_library(convention, address);
    }

    /// Spoils the general registers and the part of the stack that a callee may.
    fn return_from_library(&mut self, convention: &Convention, result: u64) {
        self.next = self.pop();
        self.system[self.general[RSP] as usize - SYSTEM..][..convention.home_bytes].fill(0xa5);
        for register in (0..16).filter(|register| !convention.preserved.contains(register)) {
            self.general[register] = !self.general[register];
        }
        self.general[0] = result;
    }
}
