//! Every legal operation, with operands that are loaded, constant, shared or themselves computed.

use std::collections::HashMap;

use stripmine_ir::target::{Os, Target, X86Level};
use stripmine_ir::vector::{Op, Type, Val};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp};

use crate::program::{Output, Program, corner_value};
use crate::recipes::{self, Operand, Recipe};

/// How often each operation is tried.
const PASSES: u64 = 4;

/// Builds operations in random ways, so that the selector meets each pattern that it covers.
struct Cook<'a> {
    p: &'a mut Program,
    by_result: &'a HashMap<Type, Vec<&'a Recipe>>,
    earlier: Vec<Val>,
    depth: u32,
}

impl Cook<'_> {
    /// Gives the result, unless it is a store.
    fn follow(&mut self, recipe: &Recipe) -> Option<Val> {
        self.depth += 1;
        let operands: Vec<Val> = recipe.operands.iter().map(|&kind| self.operand(kind)).collect();
        self.depth -= 1;
        let (op, ty, b) = ((recipe.make)(&operands), recipe.ty, &mut self.p.b);
        let result = b.emit_as_is(op.clone(), ty);
        let (value, mask) = match op {
            Op::Compress { mask, .. } => {
                (b.emit_as_is(Op::Expand { value: result, mask }, ty), mask)
            }
            Op::Expand { mask, .. } => (result, mask),
            _ => return Some(result).filter(|_| !op.has_effect()),
        };
        // This leaves only the lanes that they specify.
        let zero = b.emit_as_is(Op::Const(0), ty);
        Some(b.emit_as_is(Op::Select(mask, value, zero), ty))
    }

    fn operand(&mut self, kind: Operand) -> Val {
        let mut with = |ty, steps: &[(BinOp, i128)]| {
            let start = self.any(ty);
            steps.iter().fold(start, |value, &(op, bits)| self.p.b.binary_with(op, value, bits))
        };
        let address = match kind {
            Operand::Within(ty, bits) => return with(ty, &[(BinOp::And, bits.into())]),
            Operand::Small(ty) => return with(ty, &[(BinOp::And, 15), (BinOp::Sub, 8)]),
            Operand::Divisor(ty) => return with(ty, &[(BinOp::And, -2), (BinOp::Or, 2)]),
            Operand::Any(ty) => return self.any(ty),
            Operand::Loaded(ty) => return self.p.input(ty),
            Operand::Mask(ty) if self.p.set.mask_type(ty).scalar == Scalar::Bool => {
                return self.any(ty.with_scalar(Scalar::Bool));
            }
            Operand::Mask(ty) => {
                let ty = self.p.set.mask_type(ty);
                let comparison = Op::Compare(CmpOp::Gt, self.any(ty), self.any(ty));
                return self.p.b.emit_as_is(comparison, ty);
            }
            Operand::Constant(ty) => {
                return self.p.b.integer(ty, self.p.random.u32(..ty.scalar.bits()).into());
            }
            Operand::Inputs(scalar) => self.p.input_address(scalar),
            Operand::Output(ty) => {
                let description = format!("a store of {ty}");
                self.p.output_address(Output { ty, specified: u64::MAX, description })
            }
        };
        self.p.b.binary_with(BinOp::Add, address.base, address.offset)
    }

    fn any(&mut self, ty: Type) -> Val {
        let value = self.fresh(ty);
        self.earlier.push(value);
        value
    }

    fn fresh(&mut self, ty: Type) -> Val {
        let mut corner = || corner_value(ty.scalar, &mut self.p.random).bits();
        let lanes = (0..ty.lanes).map(|_| corner()).collect::<Vec<_>>();
        let op = match self.p.random.u8(..12) {
            0 => Op::Const(0),
            1 => Op::Const(lanes[0]),
            2 if ty.is_vector() => Op::ConstLanes(lanes.into()),
            3 | 4 if let Some(&same) = self.earlier.iter().rfind(|&&v| self.p.b.ty(v) == ty) => {
                return same;
            }
            5..=7 if self.depth < 3 => {
                let recipes = &self.by_result[&ty];
                let recipe = recipes[self.p.random.usize(..recipes.len())];
                return self.follow(recipe).unwrap_or_else(|| self.fresh(ty));
            }
            _ if ty == Type::BOOL => {
                let operands = Type::from(Scalar::ALL[self.p.random.usize(..10)]);
                let op = CmpOp::ALL[self.p.random.usize(..6)];
                Op::Compare(op, self.any(operands), self.any(operands))
            }
            _ if ty.scalar == Scalar::Bool => Op::MaskFromBits(self.p.input(Scalar::U64.into())),
            8 if ty.is_vector() => Op::Splat(self.p.input(ty.scalar.into())),
            // This leaves other bits above the integer.
            8 | 9 if !ty.is_vector() && ty.scalar.is_integer() => Op::Cast(self.p.input(Type::I64)),
            9 if ty.scalar.is_float() => Op::Unary(UnOp::Neg, self.p.input(ty)),
            _ => return self.p.input(ty),
        };
        self.p.b.emit_as_is(op, ty)
    }

    /// Masks the result as a vectorized `if` would.
    fn guarded(&mut self, result: Val) -> Val {
        let ty = self.p.b.ty(result);
        let mut operands = Vec::new();
        self.p.b.op(result).for_each_operand(|operand| operands.push(operand));
        let b = &self.p.b;
        operands.retain(|&v| b.ty(v) == ty && !matches!(b.op(v), Op::Expand { .. }));
        let own = self.p.random.choice(operands).filter(|_| self.p.random.bool());
        let otherwise = own.unwrap_or_else(|| self.any(ty));
        let mask = self.operand(Operand::Mask(ty));
        self.p.b.emit_as_is(Op::Select(mask, result, otherwise), ty)
    }

    /// Storing everything at the end makes more values live than there are registers.
    fn serve(&mut self, recipes: &[Recipe], stores_late: bool) {
        let mut results = Vec::new();
        for recipe in recipes {
            let Some(mut result) = self.follow(recipe) else { continue };
            let is_whole = recipe.specified == recipe.ty.lanes;
            if is_whole && recipe.ty.scalar != Scalar::Bool && self.p.random.u8(..4) == 0 {
                result = self.guarded(result);
            }
            results.push((result, u64::MAX >> (64 - recipe.specified)));
            if !stores_late {
                results.drain(..).for_each(|(value, lanes)| self.p.output_lanes(value, lanes));
            }
        }
        results.into_iter().for_each(|(value, lanes)| self.p.output_lanes(value, lanes));
    }
}

fn check_all(level: X86Level) {
    let target = Target::x86(level).with_os(Os::HOST);
    let mut all = recipes::all(Program::new(&target, 0).set);
    assert!(all.len() > 900, "only {} operations are legal", all.len());
    let whole: Vec<Recipe> = all.iter().filter(|r| r.specified == r.ty.lanes).cloned().collect();
    let mut by_result: HashMap<Type, Vec<&Recipe>> = HashMap::new();
    whole.iter().for_each(|recipe| by_result.entry(recipe.ty).or_default().push(recipe));
    for pass in 0..PASSES {
        for (batch, recipes) in (0..).zip(all.chunks(48)) {
            let mut program = Program::new(&target, pass << 32 | batch);
            let (stores_late, loops) = (program.random.bool(), program.random.u8(..3) == 0);
            let serve = |p: &mut Program, _: &[Val]| {
                Cook { p, by_result: &by_result, earlier: Vec::new(), depth: 0 }
                    .serve(recipes, stores_late);
                Vec::new()
            };
            _ = if loops { program.repeat(&[], serve) } else { serve(&mut program, &[]) };
            program.check(2);
        }
        if pass % 2 == 1 {
            fastrand::Rng::with_seed(pass).shuffle(&mut all);
        }
    }
}

#[test]
fn every_operation_of_avx2() {
    check_all(X86Level::Avx2);
}

#[test]
fn every_operation_of_avx512() {
    check_all(X86Level::Avx512);
}

#[test]
fn every_operation_of_avx512_with_its_byte_extensions() {
    check_all(X86Level::Avx512Bytes);
}

#[test]
fn every_pair_of_bitwise_operations() {
    let makers: [fn(Val, Val) -> Op; 4] = [
        |a, b| Op::Binary(BinOp::And, a, b),
        |a, b| Op::Binary(BinOp::Or, a, b),
        |a, b| Op::Binary(BinOp::Xor, a, b),
        Op::AndNot,
    ];
    let (mut p, ty) = (Program::new(&Target::x86(X86Level::Avx512), 0), Type::new(Scalar::U64, 8));
    for (inner, outer) in makers.iter().flat_map(|inner| makers.map(|outer| (inner, outer))) {
        for _ in 0..8 {
            let inputs = [p.input(ty), p.input(ty), p.input(ty), p.b.integer(ty, 0x0ff0_3cc3)];
            let [a, b, c] = [(); 3].map(|_| inputs[p.random.usize(..4)]);
            let first = p.b.emit_as_is(inner(a, b), ty);
            let second = if p.random.bool() { outer(first, c) } else { outer(c, first) };
            let second = p.b.emit_as_is(second, ty);
            p.output(second);
        }
    }
    p.check(2);
}

#[test]
fn additions_to_memory() {
    let mut p = Program::new(&Target::x86(X86Level::Avx2), 0);
    for ty in crate::numbers().filter(|scalar| scalar.is_integer()).map(Type::from) {
        let description = format!("a sum of {ty}");
        let address = p.output_address(Output { ty, specified: 1, description });
        for amount in [p.input(ty), p.b.integer(ty, -3), p.b.integer(ty, 1000)] {
            let old = p.b.load(ty, address, None);
            let sum = p.b.binary(BinOp::Add, old, amount);
            p.b.store(address, sum, None);
        }
    }
    p.check(4);
}
