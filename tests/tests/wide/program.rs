//! A function under test. Its one parameter points to inputs of each type, and then to its outputs.

use std::sync::Arc;

use fastrand::Rng;
use stripmine_ir::target::{Arch, InstructionSet, Target};
use stripmine_ir::vector::{
    Address, Backend, Builder, Convention, Edge, Function, Module, Op, Type, Val, interpret, verify,
};
use stripmine_ir::{BinOp, CmpOp, Scalar, Value};
use stripmine_jit::{Code, assembly, host};
use stripmine_tests::emulator::Image;

const INPUT_BYTES_PER_TYPE: usize = 512;
const INPUT_BYTES: usize = 10 * INPUT_BYTES_PER_TYPE;

pub struct Program {
    pub b: Builder,
    pub set: InstructionSet,
    pub random: Rng,
    pub data: Val,
    pub callees: Vec<Function>,
    pub tables: Vec<Arc<[u8]>>,
    target: Target,
    outputs: Vec<Output>,
}

/// What is compared of one 64-byte output.
pub struct Output {
    pub ty: Type,
    /// A bit for each lane that the IR specifies.
    pub specified: u64,
    pub description: String,
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line([u8; 64]);

/// Mostly a value at which operations change their behaviour.
pub fn corner_value(scalar: Scalar, random: &mut Rng) -> Value {
    let power = 1i128 << random.u32(..=64);
    let near_power = (power + random.i128(-1..=1)) * [1, -1][random.usize(..2)];
    let special = [0.0, -0.0, 0.5, -1.5, 2.5, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, 1e-40];
    match (scalar.is_float(), random.u8(..4)) {
        (false, 0) => Value::integer(scalar, random.i128(-2..3)),
        (false, 1) => Value::integer(scalar, near_power),
        (false, 2) => Value::integer(scalar, (1 << (scalar.bits() - 1)) - random.i128(0..2)),
        (false, _) => Value::from_bits(scalar, random.u64(..)),
        (true, 0) => Value::float(scalar, special[random.usize(..special.len())]),
        (true, 1) => Value::float(scalar, near_power as f64),
        (true, _) => Value::float(scalar, (random.f64() - 0.4) * 1000.0),
    }
}

pub fn finish(mut b: Builder) -> Function {
    let success = b.constant(0i32, 1);
    b.ret(success);
    Function { backend: Backend::Wide, ..b.finish() }
}

impl Program {
    pub fn new(target: &Target, seed: u64) -> Program {
        let b = Builder::new("test".to_owned(), &[Type::I64]);
        Program {
            data: b.function().params()[0],
            b,
            set: target.instruction_set(Backend::Wide),
            random: Rng::with_seed(seed),
            callees: Vec::new(),
            tables: Vec::new(),
            target: target.clone(),
            outputs: Vec::new(),
        }
    }

    /// The address of some inputs of this type, with at least 128 bytes of them on either side.
    pub fn input_address(&mut self, scalar: Scalar) -> Address {
        let step = if self.random.bool() { 64 } else { scalar.bytes() as usize };
        let within = self.random.usize(128..INPUT_BYTES_PER_TYPE - 192) / step * step;
        let offset = scalar as usize * INPUT_BYTES_PER_TYPE + within;
        Address { align: 64, ..Address::new(self.data) }.advanced(offset as i32)
    }

    pub fn input(&mut self, ty: Type) -> Val {
        let address = self.input_address(ty.scalar);
        self.b.load(ty, address, None)
    }

    pub fn output_address(&mut self, output: Output) -> Address {
        self.outputs.push(output);
        let offset = INPUT_BYTES + 64 * (self.outputs.len() - 1);
        Address { align: 64, ..Address::new(self.data) }.advanced(offset as i32)
    }

    pub fn output(&mut self, value: Val) {
        self.output_lanes(value, u64::MAX);
    }

    pub fn output_lanes(&mut self, value: Val, specified: u64) {
        let ty = self.b.ty(value);
        let description = format!("{:?} of {ty}", self.b.op(value));
        let stored = match (ty.scalar, ty.is_vector()) {
            (Scalar::Bool, false) => self.b.cast(value, Scalar::U32),
            (Scalar::Bool, true) => {
                let bits = self.b.emit_as_is(Op::MaskToBits(value), Scalar::U64.into());
                self.b.binary_with(BinOp::And, bits, specified)
            }
            _ => value,
        };
        let specified = if stored == value { specified } else { 1 };
        let address = self.output_address(Output { ty: self.b.ty(stored), specified, description });
        self.b.store(address, stored, None);
    }

    /// Runs `body` a few times. It takes the values that go round the loop, and gives their next.
    pub fn repeat(
        &mut self,
        initial: &[Val],
        body: impl FnOnce(&mut Program, &[Val]) -> Vec<Val>,
    ) -> Vec<Val> {
        let zero = self.b.int(0);
        let header = self.b.start_loop(&[initial, &[zero]].concat());
        let params = self.b.params(header).to_vec();
        let next = body(self, &params[..initial.len()]);
        let count = self.b.binary_with(BinOp::Add, params[initial.len()], 1);
        let again = self.b.compare_with(CmpOp::Lt, count, 2);
        let exit = self.b.new_block(&[]);
        self.b.branch(again, Edge::new(header, [&next[..], &[count]].concat()), exit);
        self.b.end_loop();
        self.b.start(exit);
        next
    }

    fn into_module(self) -> (Module, Target, Vec<Output>, Rng) {
        let module = Module {
            name: "test".to_owned(),
            convention: Convention::Frame,
            functions: [finish(self.b)].into_iter().chain(self.callees).collect(),
            tables: self.tables.into_iter().collect(),
            faults: Vec::new(),
        };
        (module, self.target, self.outputs, self.random)
    }

    /// Runs it on `rounds` sets of inputs in every way that this machine can, and compares.
    pub fn check(self, rounds: usize) {
        let (module, target, outputs, mut random) = self.into_module();
        verify::verify(&module, Some(&target)).unwrap_or_else(|problem| panic!("{problem}"));
        let mut image = Image::new(&module, &target).unwrap();
        let runs_here =
            (host().arch, host().os) == (Arch::X86_64, target.os) && host().level >= target.level;
        let code = runs_here.then(|| Code::new(&module, &target).unwrap());
        for _ in 0..rounds {
            let mut initial = vec![0x5a; INPUT_BYTES + 64 * outputs.len()];
            for (scalar, inputs) in crate::numbers().zip(initial.chunks_mut(INPUT_BYTES_PER_TYPE)) {
                let places = inputs.chunks_mut(scalar.bytes() as usize);
                places.for_each(|place| corner_value(scalar, &mut random).write(place));
            }
            let expected = interpreted(&module, &initial);
            let compare = |by: &str, actual: (i32, Vec<u8>)| {
                if let Some(difference) = difference(&outputs, &expected, &actual) {
                    let listing = assembly(&module, &target).unwrap();
                    panic!("{listing}\n{:?} on {:?}, {by}: {difference}", target.level, target.os);
                }
            };
            if let Some(code) = &code {
                compare("on the CPU", executed(code, &initial));
            }
            let everything = vec![(0..initial.len(), true)];
            let status = image.run(&mut initial, everything, 0).unwrap();
            compare("emulated", (status, initial));
        }
    }
}

fn interpreted(module: &Module, initial: &[u8]) -> (i32, Vec<u8>) {
    let mut bytes = initial.to_vec();
    let mut memory = interpret::Memory::new(&mut bytes);
    memory.allow(0..INPUT_BYTES, false);
    memory.allow(INPUT_BYTES..initial.len(), true);
    let status = interpret::run(module, &[0i64.into()], &mut memory);
    (status.unwrap_or_else(|violation| panic!("{violation}")), bytes)
}

fn executed(code: &Code, initial: &[u8]) -> (i32, Vec<u8>) {
    let mut lines: Vec<Line> = initial.as_chunks().0.iter().copied().map(Line).collect();
    // SAFETY: the interpreter has run the same module, and it stayed within this many bytes.
    let status = unsafe { code.call(lines.as_mut_ptr().cast()) };
    (status, lines.iter().flat_map(|line| line.0).collect())
}

/// One NaN is as good as another.
fn difference(
    outputs: &[Output],
    expected: &(i32, Vec<u8>),
    actual: &(i32, Vec<u8>),
) -> Option<String> {
    if expected.0 != actual.0 || expected.1[..INPUT_BYTES] != actual.1[..INPUT_BYTES] {
        return Some(format!("it changed its inputs, or gave {} for {}", actual.0, expected.0));
    }
    outputs.iter().enumerate().find_map(|(index, Output { ty, specified, description })| {
        let (start, bytes) = (INPUT_BYTES + 64 * index, ty.scalar.bytes() as usize);
        let is_compared = |&lane: &usize| lane >= ty.lanes as usize || specified >> lane & 1 == 1;
        (0..64 / bytes).filter(is_compared).find_map(|lane| {
            let [right, got] = [expected, actual]
                .map(|run| Value::read(ty.scalar, &run.1[start + lane * bytes..]));
            (right != got && !(right.is_nan() && got.is_nan()))
                .then(|| format!("lane {lane} at {start:#x} is {got}, not {right}: {description}"))
        })
    })
}
