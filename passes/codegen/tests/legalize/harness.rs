//! Builds a function from inputs and outputs, and compares its forms on corner values.

use fastrand::Rng;
use stripmine_codegen::legalize::legalize;
use stripmine_ir::target::{Target, X86Level};
use stripmine_ir::vector::interpret::{self, Memory};
use stripmine_ir::vector::verify::verify;
use stripmine_ir::vector::{Address, Builder, Convention, Module, Type, Val, print};
use stripmine_ir::{CmpOp, Scalar, Value};

/// Bytes between the pieces of memory, which nothing may touch.
const GAP: usize = 3;

fn targets() -> [Target; 7] {
    use X86Level::*;
    let [a, b, c, d, e] = [Sse2, Sse4, Avx2, Avx512, Avx512Bytes].map(Target::x86);
    let [gathers, e] = [&c, &e].map(|target| Target { fast_gather: true, ..target.clone() });
    [a, b, c, d, e, gathers, Target::aarch64()]
}

pub fn numbers() -> impl Iterator<Item = Scalar> + Clone {
    Scalar::ALL.into_iter().filter(|&scalar| scalar != Scalar::Bool)
}

pub fn integers() -> impl Iterator<Item = Scalar> + Clone {
    numbers().filter(|scalar| scalar.is_integer())
}

/// Vectors that are shorter than a register, as long as each kind, and longer than all.
pub fn vectors(scalar: Scalar) -> impl Iterator<Item = Type> {
    let lanes = (1..=7).map(|log| 1 << log).filter(move |lanes| lanes * scalar.bytes() <= 128);
    lanes.map(move |lanes| Type::new(scalar, lanes))
}

/// The scalar, a short vector and a long one. Lanes that do not interact need no more.
pub fn shapes(scalar: Scalar) -> [Type; 3] {
    [1, 8 / scalar.bytes().min(4), 64 / scalar.bytes()].map(|lanes| Type::new(scalar, lanes))
}

pub fn corner_value(rng: &mut Rng, ty: Scalar) -> Value {
    let power = 1i128 << rng.u32(0..=if ty.is_float() { 65 } else { ty.bits() });
    let sign = if rng.bool() { 1 } else { -1 };
    if !ty.is_float() {
        return match rng.u32(0..6) {
            0 => Value::from_bits(ty, rng.u64(..)),
            1 => Value::from_bits(ty, rng.u64(..) >> rng.u32(0..64)),
            2 => Value::integer(ty, rng.i128(-3..=3)),
            3 => Value::integer(ty, ty.range().0 + rng.i128(-1..=1)),
            // Next to where rounding to `f32` is a tie.
            4 => Value::integer(ty, sign * (power + (power >> 24) + rng.i128(-1..=1))),
            _ => Value::integer(ty, sign * power + rng.i128(-1..=1)),
        };
    }
    let near = |rng: &mut Rng, value: f64| {
        Value::from_bits(ty, Value::float(ty, value).bits().wrapping_add_signed(rng.i64(-1..=1)))
    };
    let bound = 1i128 << [7, 8, 15, 16, 23, 31, 32, 52, 63, 64][rng.usize(0..10)];
    match rng.u32(0..6) {
        0 => Value::from_bits(ty, rng.u64(..)),
        1 => Value::float(ty, [0.0, f64::INFINITY, f64::NAN][rng.usize(0..3)] * sign as f64),
        2 => near(rng, (sign * bound) as f64),
        3 => {
            let half = f64::from(rng.i32(-8..8)) / 2.0;
            near(rng, half)
        }
        _ => Value::float(ty, (sign * power) as f64 * rng.f64()),
    }
}

struct Piece {
    start: usize,
    ty: Type,
    /// Whether any NaN is as good as another.
    computed: bool,
}

/// A function of one address, under construction.
pub struct Case {
    pub b: Builder,
    pieces: Vec<Piece>,
    size: usize,
}

impl Case {
    /// New memory with corner values of this type in it.
    pub fn memory(&mut self, ty: Type) -> Address {
        let start = self.size + GAP;
        self.pieces.push(Piece { start, ty, computed: false });
        self.size = start + ty.bytes() as usize;
        Address::new(self.b.function().params()[0]).advanced(start as i32)
    }

    pub fn input(&mut self, ty: Type) -> Val {
        if ty.scalar == Scalar::Bool {
            return self.mask(ty.with_scalar(Scalar::I16));
        }
        let address = self.memory(ty);
        self.b.load(ty, address, None)
    }

    /// A mask that comes from comparing values of this type.
    pub fn mask(&mut self, ty: Type) -> Val {
        let (x, y) = (self.input(ty), self.input(ty));
        self.b.compare(CmpOp::Lt, x, y)
    }

    /// A result whose every bit must be right.
    pub fn output(&mut self, value: Val) {
        let is_bool = self.b.ty(value).scalar == Scalar::Bool;
        let value = if is_bool { self.b.cast(value, Scalar::U8) } else { value };
        let address = self.memory(self.b.ty(value));
        self.b.store(address, value, None);
    }

    /// A result of arithmetic, which may give any NaN.
    pub fn computed(&mut self, value: Val) {
        self.output(value);
        self.pieces.last_mut().unwrap().computed = true;
    }

    /// A result that is specified only where the mask is set.
    pub fn output_where(&mut self, mask: Val, value: Val) {
        let other = self.input(self.b.ty(value));
        let specified = self.b.select(mask, value, other);
        self.output(specified);
    }
}

pub fn module(build: impl FnOnce(&mut Case)) -> Module {
    build_case(build).0
}

fn build_case(build: impl FnOnce(&mut Case)) -> (Module, Vec<Piece>) {
    let mut case =
        Case { b: Builder::new("case".into(), &[Type::I64]), pieces: Vec::new(), size: 0 };
    build(&mut case);
    let status = case.b.constant(0i32, 1);
    case.b.ret(status);
    let module = Module {
        name: "case".into(),
        convention: Convention::C,
        functions: [case.b.finish()].into_iter().collect(),
        tables: Default::default(),
        faults: Vec::new(),
    };
    (module, case.pieces)
}

pub fn legalized(module: &Module, target: &Target) -> Module {
    let mut legal = module.clone();
    legal.functions[Module::ENTRY] =
        legalize(&module.functions[Module::ENTRY], target, &mut legal.tables);
    legal
}

/// Checks that every target computes what the abstract function does.
pub fn check(build: impl Fn(&mut Case)) {
    let (original, pieces) = build_case(|case| {
        // This sends even scalars to the wide back end where there is one.
        let wide = case.input(Type::new(Scalar::U64, 4));
        case.output(wide);
        build(case);
    });
    verify(&original, None).unwrap();
    let listing =
        |legal: &Module| format!("{}\n{}", print::module(&original), print::module(legal));
    let run = |module: &Module, mut bytes: Vec<u8>| {
        let mut memory = Memory::new(&mut bytes);
        for piece in &pieces {
            memory.allow(piece.start..piece.start + piece.ty.bytes() as usize, true);
        }
        let status = interpret::run(module, &[0i64.into()], &mut memory);
        assert_eq!(status, Ok(0), "{}", listing(module));
        let lanes = |piece: &Piece| -> Vec<Value> {
            let bytes = &bytes[piece.start..][..piece.ty.bytes() as usize];
            let lanes = bytes
                .chunks(piece.ty.scalar.bytes() as usize)
                .map(|lane| Value::read(piece.ty.scalar, lane));
            lanes
                .map(|lane| if piece.computed && lane.is_nan() { f64::NAN.into() } else { lane })
                .collect()
        };
        pieces.iter().map(lanes).collect::<Vec<_>>()
    };

    let fewest = pieces[2..].iter().map(|piece| piece.ty.lanes).max().unwrap();
    let thoroughness =
        std::env::var("STRIPMINE_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let mut rng = Rng::with_seed(original.functions[Module::ENTRY].insts.len() as u64);
    let mut trial = || {
        let mut bytes = Vec::new();
        for piece in &pieces {
            bytes.resize(piece.start + piece.ty.bytes() as usize, 0);
            for lane in bytes[piece.start..].chunks_mut(piece.ty.scalar.bytes() as usize) {
                corner_value(&mut rng, piece.ty.scalar).write(lane);
            }
        }
        (run(&original, bytes.clone()), bytes)
    };
    let trials: Vec<_> = (0..thoroughness * 16u32.div_ceil(fewest)).map(|_| trial()).collect();
    for target in targets() {
        let legal = legalized(&original, &target);
        if let Err(problem) = verify(&legal, Some(&target)) {
            panic!("{}\n{problem} for {target:?}", listing(&legal));
        }
        for (expected, bytes) in &trials {
            let found = run(&legal, bytes.clone());
            let Some(piece) = (0..pieces.len()).find(|&k| found[k] != expected[k]) else {
                continue;
            };
            let lane = (0..).find(|&k| found[piece][k] != expected[piece][k]).unwrap();
            let inputs: Vec<_> = expected[2..]
                .iter()
                .filter_map(|lanes| lanes.get(lane))
                .map(Value::to_string)
                .collect();
            let (at, found, expected) =
                (pieces[piece].start, found[piece][lane], expected[piece][lane]);
            panic!(
                "{}\nlane {lane} at {at} is {found}, not {expected}, for {target:?}; that lane of all memory: {inputs:?}",
                listing(&legal)
            );
        }
    }
}
