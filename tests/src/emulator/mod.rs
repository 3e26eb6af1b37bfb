//! Runs the x86-64 instructions that the wide back end emits, on any machine.
//!
//! It works from what iced-x86 decodes and from the manual's description of each mnemonic, and
//! shares nothing with the back end. Where the CPU has the instructions, the tests run them there
//! too, which checks the emulator. It panics where a CPU would fault, and on a breach of the calling
//! convention.

mod floats;
mod general;
mod image;
mod integers;
mod masks;
mod moves;
mod shuffles;

pub use image::Image;

use std::ops::Range;

use iced_x86::{Instruction, OpKind, Register};
use stripmine_ir::target::InstructionSet;

const RSP: usize = 4;
const EVEX_PREFIX: u8 = 0x62;
/// Where the stack starts. The code and then the heap follow it.
const SYSTEM: usize = 1 << 40;
const STACK_BYTES: usize = 256 << 10;

/// The mnemonics that x86-64-v4 lacks.
const NEWER: [&str; 11] = [
    "vpdpbusd",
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
        for k in 0..size / width {
            let (lane, place) = (lane(k).to_le_bytes(), &mut bytes.0[k * width..]);
            // A copy of a constant size is many times faster.
            match width {
                1 => place[0] = lane[0],
                4 => place[..4].copy_from_slice(&lane[..4]),
                8 => place[..8].copy_from_slice(&lane),
                _ => place[..width].copy_from_slice(&lane[..width]),
            }
        }
        bytes
    }

    fn lane(&self, width: usize, k: usize) -> u64 {
        let (words, at) = (self.0.as_chunks().0, k * width);
        u64::from_le_bytes(words[at / 8]) >> (at % 8 * 8) & u64::MAX >> (64 - 8 * width)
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
    /// The caller's bytes, at addresses from zero.
    data: Vec<u8>,
    /// The parts of them that may be touched, each with whether it is writable.
    regions: Vec<(Range<usize>, bool)>,
    system: Vec<u8>,
    /// The instruction that is running.
    now: Instruction,
}

impl Cpu {
    fn step(&mut self, name: &str, set: InstructionSet) {
        let needs = match () {
            _ if name.starts_with("vp") && NEWER.contains(&name) => InstructionSet::Avx512Bytes,
            _ if name.starts_with('k') => InstructionSet::Avx512,
            _ if self.system[self.now.ip() as usize - SYSTEM] == EVEX_PREFIX => {
                InstructionSet::Avx512
            }
            _ => InstructionSet::Avx2,
        };
        assert!(needs <= set, "`{}` is not in {set:?}", self.now);
        let done = match name.as_bytes()[0] {
            _ if name == "sfence" => Some(()),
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

    fn require_access(&self, address: usize, size: usize, writes: bool) {
        let allows = |(region, writable): &(Range<usize>, bool)| {
            region.start <= address && address + size <= region.end && (*writable || !writes)
        };
        let is_allowed = address >= SYSTEM || self.regions.iter().any(allows);
        assert!(is_allowed, "`{}` touches {address:#x}, which it may not", self.now);
    }

    fn load(&self, address: usize, size: usize) -> Bytes {
        self.require_access(address, size, false);
        let mut bytes = Bytes::ZERO;
        let memory = if address < SYSTEM { &self.data } else { &self.system };
        bytes.0[..size].copy_from_slice(&memory[address % SYSTEM..][..size]);
        bytes
    }

    fn store(&mut self, address: usize, bytes: &[u8]) {
        self.require_access(address, bytes.len(), true);
        let is_stack = (SYSTEM..SYSTEM + STACK_BYTES).contains(&address);
        assert!(!is_stack || address as u64 >= self.general[RSP], "`{}` is below rsp", self.now);
        let memory = if address < SYSTEM { &mut self.data } else { &mut self.system };
        memory[address % SYSTEM..][..bytes.len()].copy_from_slice(bytes);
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
        // iced-x86 lists the registers of each kind in order, with four more between two runs.
        let (first, number, size) = match self {
            AH | CH | DH | BH => panic!("the emulator has no {self:?}"),
            _ if self >= K0 => (K0, 0, 8),
            _ if self >= ZMM0 => (ZMM0, 0, 64),
            _ if self >= YMM0 => (YMM0, 0, 32),
            _ if self >= XMM0 => (XMM0, 0, 16),
            _ if self >= RAX => (RAX, 0, 8),
            _ if self >= EAX => (EAX, 0, 4),
            _ if self >= AX => (AX, 0, 2),
            _ if self >= SPL => (SPL, 4, 1),
            _ => (AL, 0, 1),
        };
        (number + self as usize - first as usize, size)
    }
}
