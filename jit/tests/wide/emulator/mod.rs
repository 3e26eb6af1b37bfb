//! Runs the x86-64 instructions that the wide back end emits, on any machine.
//!
//! It works from what iced-x86 decodes and from the manual's description of each mnemonic, and
//! shares nothing with the back end. Where the CPU has the instructions, the tests run them there
//! too, which checks the emulator. It panics where a CPU would fault, and on a breach of the calling
//! convention.

mod floats;
mod general;
mod integers;
mod masks;
mod moves;
mod shuffles;

use iced_x86::{Decoder, Instruction, OpKind, Register};
use stripmine_ir::Id;
use stripmine_ir::target::{InstructionSet, Target};
use stripmine_ir::vector::{Backend, Callee, Module};
use stripmine_jit::wide::{self, Symbol};

const RSP: usize = 4;
const CALLEE_SAVED: [usize; 7] = [3, RSP, 5, 12, 13, 14, 15];
const EVEX_PREFIX: u8 = 0x62;
const STACK_BYTES: usize = 64 << 10;

/// The mnemonics that x86-64-v4 lacks.
const NEWER: [&str; 12] = [
    "vpermb",
    "vpermt2b",
    "vpcompressb",
    "vpcompressw",
    "vpexpandb",
    "vpexpandw",
    "vpopcntb",
    "vpopcntw",
    "vpopcntd",
    "vpopcntq",
    "vpermi2b",
    "vpmultishiftqb",
];

/// The contents of any operand, from its lowest byte.
#[derive(Clone, Copy)]
struct Bytes([u8; 64]);

impl Bytes {
    const ZERO: Bytes = Bytes([0; 64]);

    fn of(value: u64) -> Bytes {
        Bytes::from_lanes(8, 8, |_| value)
    }

    fn from_lanes(size: usize, width: usize, mut lane: impl FnMut(usize) -> u64) -> Bytes {
        let mut bytes = Bytes::ZERO;
        for (k, place) in bytes.0[..size].chunks_mut(width).enumerate() {
            place.copy_from_slice(&lane(k).to_le_bytes()[..width]);
        }
        bytes
    }

    fn lane(&self, width: usize, k: usize) -> u64 {
        let mut bytes = [0; 8];
        bytes[..width].copy_from_slice(&self.0[k * width..][..width]);
        u64::from_le_bytes(bytes)
    }

    fn signed(&self, width: usize, k: usize) -> i64 {
        signed(self.lane(width, k), width)
    }
}

fn signed(value: u64, width: usize) -> i64 {
    (value << (64 - 8 * width)) as i64 >> (64 - 8 * width)
}

/// The size that one of the letters `b`, `w`, `d` and `q` stands for.
fn width_of(letter: &str) -> Option<usize> {
    ["b", "w", "d", "q"].iter().position(|&other| other == letter).map(|log| 1 << log)
}

/// Splits a mnemonic such as `vpaddw` into its stem and the size of its lanes.
fn sized_stem(name: &str) -> Option<(&str, usize)> {
    let (stem, letter) = name.split_at(name.len() - 1);
    Some((stem, width_of(letter)?))
}

#[derive(Clone, Copy, Default)]
struct Flags {
    carry: bool,
    zero: bool,
    /// Whether the sign and overflow flags differ.
    less: bool,
}

struct Cpu {
    general: [u64; 16],
    vectors: [Bytes; 32],
    masks: [u64; 8],
    /// `None` after an instruction whose flags nothing should read.
    flags: Option<Flags>,
    next: u64,
    memory: Vec<u8>,
    /// The instruction that is running.
    now: Instruction,
}

/// A module's functions and tables in memory, above a stack.
pub struct Image {
    memory: Vec<u8>,
    set: InstructionSet,
}

impl Image {
    pub fn new(module: &Module, target: &Target) -> Image {
        let mut memory = vec![0xa5; STACK_BYTES];
        let mut append = |bytes: &[u8]| {
            let start = memory.len();
            memory.extend(bytes);
            memory.resize(memory.len().next_multiple_of(64), 0xcc);
            start
        };
        let compile = |function| wide::compile(function, target).unwrap_or_else(|e| panic!("{e}"));
        let codes: Vec<_> = module.functions.values().map(compile).collect();
        let functions: Vec<_> = codes.iter().map(|code| append(&code.bytes)).collect();
        let tables: Vec<_> = module.tables.values().map(|table| append(table)).collect();
        for (code, start) in codes.iter().zip(&functions) {
            for relocation in &code.relocations {
                let address = match relocation.symbol {
                    Symbol::Callee(Callee::Function(id)) => functions[id.index()],
                    Symbol::Table(id) => tables[id.index()],
                    Symbol::Callee(callee) => panic!("the emulator has no {callee:?}"),
                };
                memory[start + relocation.slot as usize..][..8]
                    .copy_from_slice(&(address as u64).to_le_bytes());
            }
        }
        Image { memory, set: target.instruction_set(Backend::Wide) }
    }

    /// Calls the entry with a pointer to `data`, which is aligned to 64 bytes and ends the memory.
    pub fn run(&self, data: &mut [u8]) -> i32 {
        const CALLER: u64 = 1;
        let mut random = fastrand::Rng::with_seed(1);
        let mut cpu = Cpu {
            general: std::array::from_fn(|_| random.u64(..)),
            vectors: std::array::from_fn(|_| Bytes::from_lanes(64, 8, |_| random.u64(..))),
            masks: std::array::from_fn(|_| random.u64(..)),
            flags: None,
            next: STACK_BYTES as u64,
            memory: [&self.memory, &*data].concat(),
            now: Instruction::default(),
        };
        // The caller's stack is aligned to 16 bytes and no more.
        cpu.general[RSP] = STACK_BYTES as u64 - 16;
        cpu.general[7] = self.memory.len() as u64;
        let before = CALLEE_SAVED.map(|register| cpu.general[register]);
        cpu.push(CALLER);
        while cpu.next != CALLER {
            cpu.now = Decoder::with_ip(64, &self.memory[cpu.next as usize..], cpu.next, 0).decode();
            cpu.next = cpu.now.next_ip();
            cpu.step(self.set);
        }
        assert_eq!(CALLEE_SAVED.map(|register| cpu.general[register]), before);
        data.copy_from_slice(&cpu.memory[self.memory.len()..]);
        cpu.general[0] as i32
    }
}

impl Cpu {
    fn step(&mut self, set: InstructionSet) {
        let name = &format!("{:?}", self.now.mnemonic()).to_lowercase();
        let needs = match () {
            _ if NEWER.contains(&name.as_str()) => InstructionSet::Avx512Bytes,
            _ if name.starts_with('k') => InstructionSet::Avx512,
            _ if self.memory[self.now.ip() as usize] == EVEX_PREFIX => InstructionSet::Avx512,
            _ => InstructionSet::Avx2,
        };
        assert!(needs <= set, "`{}` is not in {set:?}", self.now);
        let done = match name.as_bytes()[0] {
            b'k' => self.on_masks(name),
            b'v' => (self.moving(name))
                .or_else(|| self.shuffling(name))
                .or_else(|| self.on_floats(name))
                .or_else(|| self.on_integers(name)),
            _ => self.on_general(name),
        };
        done.unwrap_or_else(|| panic!("the emulator does not know `{}`", self.now));
    }

    fn is_memory(&self, operand: u32) -> bool {
        self.now.op_kind(operand) == OpKind::Memory
    }

    fn size(&self, operand: u32) -> usize {
        match self.is_memory(operand) {
            true => self.now.memory_size().size(),
            false => self.now.op_register(operand).size(),
        }
    }

    fn immediate(&self) -> usize {
        self.now.immediate8().into()
    }

    /// The address of the memory operand, with `index` as the value of its index.
    fn address_with(&self, index: u64) -> usize {
        let base = match self.now.memory_base() {
            Register::None | Register::RIP => 0,
            base => self.general[base.number()],
        };
        let scaled = index.wrapping_mul(self.now.memory_index_scale().into());
        base.wrapping_add(scaled).wrapping_add(self.now.memory_displacement64()) as usize
    }

    fn address(&self) -> usize {
        self.address_with(match self.now.memory_index() {
            Register::None => 0,
            index => self.general[index.number()],
        })
    }

    fn load(&self, address: usize, size: usize) -> Bytes {
        let mut bytes = Bytes::ZERO;
        bytes.0[..size].copy_from_slice(&self.memory[address..address + size]);
        bytes
    }

    fn store(&mut self, address: usize, bytes: &[u8]) {
        let is_stack = address < STACK_BYTES;
        assert!(!is_stack || address as u64 >= self.general[RSP], "`{}` is below rsp", self.now);
        self.memory[address..address + bytes.len()].copy_from_slice(bytes);
    }

    fn read(&self, operand: u32) -> Bytes {
        let register = self.now.op_register(operand);
        match self.now.op_kind(operand) {
            OpKind::Memory if self.now.is_broadcast() => {
                let element = self.load(self.address(), self.size(operand)).lane(8, 0);
                Bytes::from_lanes(64, self.size(operand), |_| element)
            }
            OpKind::Memory => self.load(self.address(), self.size(operand)),
            OpKind::Register if register.is_k() => Bytes::of(self.masks[register.number()]),
            OpKind::Register if register.is_gpr() => {
                Bytes::from_lanes(register.size(), register.size(), |_| {
                    self.general[register.number()]
                })
            }
            OpKind::Register => self.vectors[register.number()],
            _ => Bytes::of(self.now.immediate(operand)),
        }
    }

    fn number(&self, operand: u32) -> u64 {
        self.read(operand).lane(8, 0)
    }

    /// Writes the first operand, and clears the rest of its register where the machine does.
    fn write(&mut self, value: Bytes) {
        let (register, size) = (self.now.op0_register(), self.size(0));
        if self.is_memory(0) {
            self.store(self.address(), &value.0[..size]);
        } else if register.is_k() {
            self.masks[register.number()] = value.lane(8, 0);
        } else if register.is_gpr() {
            let kept = if size < 4 { self.general[register.number()] >> (8 * size) } else { 0 };
            self.general[register.number()] = kept << (8 * size % 64) | value.lane(size, 0);
        } else {
            self.vectors[register.number()] = Bytes::from_lanes(size, 8, |k| value.lane(8, k));
        }
    }

    fn is_active(&self, lane: usize) -> bool {
        let mask = self.now.op_mask();
        mask == Register::None || self.masks[mask.number()] >> lane & 1 == 1
    }

    /// Writes the lanes of the first operand, a vector register, under the instruction's mask.
    fn write_lanes(&mut self, width: usize, lane: impl Fn(usize) -> u64) -> Option<()> {
        let old = if self.now.zeroing_masking() { Bytes::ZERO } else { self.read(0) };
        let masked = |k| if self.is_active(k) { lane(k) } else { old.lane(width, k) };
        self.write(Bytes::from_lanes(self.size(0), width, masked));
        Some(())
    }

    /// Writes the outcomes of a comparison to a mask register or to lanes.
    fn write_outcomes(&mut self, width: usize, lanes: usize, holds: impl Fn(usize) -> bool) {
        if self.now.op0_register().is_k() {
            let set = (0..lanes).filter(|&k| self.is_active(k) && holds(k));
            self.write(Bytes::of(set.map(|k| 1 << k).sum()));
        } else {
            let first = self.read(1);
            let all_or_none = |k| u64::from(holds(k)).wrapping_neg();
            self.write_lanes(
                width,
                |k| if k < lanes { all_or_none(k) } else { first.lane(width, k) },
            );
        }
    }

    fn push(&mut self, value: u64) {
        self.general[RSP] -= 8;
        self.store(self.general[RSP] as usize, &value.to_le_bytes());
    }

    fn pop(&mut self) -> u64 {
        self.general[RSP] += 8;
        self.load(self.general[RSP] as usize - 8, 8).lane(8, 0)
    }
}

trait Numbered: Sized {
    /// The number of the whole register, and how many of its bytes this part has.
    fn place(self) -> (usize, usize);

    fn number(self) -> usize {
        self.place().0
    }

    fn size(self) -> usize {
        self.place().1
    }
}

impl Numbered for Register {
    fn place(self) -> (usize, usize) {
        use Register::*;
        assert!(![AH, CH, DH, BH].contains(&self));
        // iced-x86 lists the registers of each kind in order, with those four between two runs.
        let general = [(AL, 0, 1), (SPL, 4, 1), (AX, 0, 2), (EAX, 0, 4), (RAX, 0, 8)];
        let mut runs =
            general.iter().chain(&[(XMM0, 0, 16), (YMM0, 0, 32), (ZMM0, 0, 64), (K0, 0, 8)]);
        let &(first, number, size) = runs.rfind(|(first, ..)| *first <= self).unwrap();
        (number + self as usize - first as usize, size)
    }
}
