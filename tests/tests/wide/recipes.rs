//! Every legal operation at every type, with what its operands must satisfy.

use std::rc::Rc;

use stripmine_ir::target::InstructionSet;
use stripmine_ir::vector::{Address, Builder, Op, Type, Val};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp};

#[derive(Clone, Copy)]
pub enum Operand {
    Any(Type),
    /// Not computed, because the bits of a NaN that is computed are unspecified.
    Loaded(Type),
    /// A mask for vectors of this type.
    Mask(Type),
    /// Anything, with only these bits kept.
    Within(Type, u64),
    /// From -8 to 7.
    Small(Type),
    Constant(Type),
    /// Neither 0 nor -1.
    Divisor(Type),
    /// The address of inputs.
    Inputs(Scalar),
    /// The address of an output of this type.
    Output(Type),
}

use Operand::*;

#[derive(Clone)]
pub struct Recipe {
    pub operands: Vec<Operand>,
    pub ty: Type,
    pub make: Rc<Make>,
    /// How many lanes of the result are specified.
    pub specified: u32,
}

type Make = dyn Fn(&[Val]) -> Op;

struct Book {
    set: InstructionSet,
    recipes: Vec<Recipe>,
}

pub fn types(set: InstructionSet) -> impl Iterator<Item = Type> {
    let all = Scalar::ALL.into_iter().flat_map(|s| (0..7).map(move |log| Type::new(s, 1 << log)));
    all.filter(move |&ty| set.has_type(ty))
}

pub fn all(set: InstructionSet) -> Vec<Recipe> {
    let mut book = Book { set, recipes: Vec::new() };
    for ty in types(set) {
        book.arithmetic(ty);
        types(set).for_each(|from| book.conversions(from, ty));
        if ty.is_vector() {
            book.lanes(ty);
        }
        if ty.is_vector() && ty.scalar != Scalar::Bool {
            book.memory(ty);
        }
        if ty.is_vector() && ty.scalar.is_integer() {
            book.integer_vectors(ty);
        }
    }
    book.recipes
}

impl Book {
    fn add(&mut self, ty: Type, operands: &[Operand], make: impl Fn(&[Val]) -> Op + 'static) {
        self.add_partial(ty, ty.lanes, operands, make);
    }

    /// Adds the recipe if it is legal.
    fn add_partial(
        &mut self,
        ty: Type,
        specified: u32,
        operands: &[Operand],
        make: impl Fn(&[Val]) -> Op + 'static,
    ) {
        let type_of = |&operand| match operand {
            Any(ty) | Loaded(ty) | Within(ty, _) | Small(ty) | Constant(ty) | Divisor(ty) => ty,
            Mask(ty) => self.set.mask_type(ty),
            Inputs(_) | Output(_) => Type::I64,
        };
        let types: Vec<Type> = operands.iter().map(type_of).collect();
        let mut b = Builder::new(String::new(), &types);
        let mut values = b.function().params().to_vec();
        for (value, operand) in values.iter_mut().zip(operands) {
            if let &Constant(ty) = operand {
                *value = b.integer(ty, 1);
            }
        }
        if types.iter().all(|&ty| self.set.has_type(ty))
            && self.set.has(b.function(), &make(&values), ty)
        {
            self.recipes.push(Recipe {
                operands: operands.to_vec(),
                ty,
                make: Rc::new(make),
                specified,
            });
        }
    }

    fn arithmetic(&mut self, ty: Type) {
        let (scalar, two) = (ty.scalar, [Any(ty); 2]);
        for op in UnOp::ALL.into_iter().filter(|op| op.accepts(scalar)) {
            self.add(ty, &[Any(ty)], move |v| Op::Unary(op, v[0]));
        }
        for op in BinOp::ALL.into_iter().filter(|op| op.accepts(scalar)) {
            let in_range = |ty| Within(ty, u64::from(scalar.bits() - 1));
            let seconds = match (op.is_shift(), ty.is_vector()) {
                (true, true) => vec![in_range(ty), in_range(scalar.into()), Constant(ty)],
                (true, false) => vec![Any(ty), Constant(ty)],
                (false, _) => vec![Any(ty)],
            };
            for second in seconds {
                self.add(ty, &[Any(ty), second], move |v| Op::Binary(op, v[0], v[1]));
            }
        }
        for op in CmpOp::ALL {
            self.add(self.set.mask_type(ty), &two, move |v| Op::Compare(op, v[0], v[1]));
        }
        self.add(ty, &[Mask(ty), Any(ty), Any(ty)], |v| Op::Select(v[0], v[1], v[2]));
        if scalar.is_float() {
            self.add(ty, &[Any(ty); 3], |v| Op::Fma(v[0], v[1], v[2]));
        } else {
            self.add(ty, &two, |v| Op::AndNot(v[0], v[1]));
        }
        for op in [BinOp::Div, BinOp::Rem].into_iter().filter(|_| scalar.is_integer()) {
            self.add(ty, &[Any(ty), Divisor(ty)], move |v| Op::Divide(op, v[0], v[1]));
        }
    }

    fn conversions(&mut self, from: Type, to: Type) {
        if from == to || from.is_vector() != to.is_vector() {
            return;
        }
        let lanes = from.lanes.min(to.lanes);
        if to.scalar != Scalar::Bool {
            self.add_partial(to, lanes, &[Any(from)], |v| Op::Cast(v[0]));
        }
        if to.scalar.is_integer() {
            self.add_partial(to, lanes, &[Any(from)], |v| Op::Truncate(v[0]));
        }
        if from.bytes() == to.bytes() && (!to.is_vector() || to.scalar == Scalar::U32) {
            let source = if from.scalar.is_float() { Loaded(from) } else { Any(from) };
            self.add(to, &[source], |v| Op::Bitcast(v[0]));
        }
        if from.scalar != to.scalar || !to.is_vector() {
            return;
        }
        let shuffle =
            |pattern: Vec<u32>| move |v: &[Val]| Op::Shuffle(v.into(), pattern[..].into());
        for piece in (0..from.lanes / to.lanes).rev().take(4) {
            self.add(
                to,
                &[Any(from)],
                shuffle((0..to.lanes).map(|k| piece * to.lanes + k).collect()),
            );
        }
        if to.lanes > from.lanes {
            let grown = (0..to.lanes).map(|k| if k < lanes { k } else { Op::ANY_LANE });
            self.add_partial(to, lanes, &[Any(from)], shuffle(grown.collect()));
            self.add(to, &[Any(from); 2], shuffle((0..to.lanes).collect()));
        }
    }

    fn lanes(&mut self, ty: Type) {
        let scalar = Type::from(ty.scalar);
        self.add(ty, &[Any(scalar)], |v| Op::Splat(v[0]));
        for lane in [0, 1, ty.lanes - 1] {
            self.add(scalar, &[Any(ty)], move |v| Op::Extract(v[0], lane));
            self.add(ty, &[Any(ty), Any(scalar)], move |v| Op::Insert(v[0], lane, v[1]));
        }
        let indices = Within(ty.with_scalar(ty.scalar.unsigned()), (ty.lanes - 1).into());
        self.add(ty, &[Any(ty), indices], |v| Op::Lookup { table: v[0], indices: v[1] });
        self.add(ty, &[Any(ty), Any(ty), Any(ty.with_scalar(ty.scalar.unsigned()))], |v| {
            Op::LookupPair { tables: [v[0], v[1]], indices: v[2] }
        });
        self.add(ty, &[Any(ty), Mask(ty)], |v| Op::Compress { value: v[0], mask: v[1] });
        self.add(ty, &[Any(ty), Mask(ty)], |v| Op::Expand { value: v[0], mask: v[1] });
        self.add(Scalar::U64.into(), &[Mask(ty)], |v| Op::MaskToBits(v[0]));
        self.add(ty, &[Any(Scalar::U64.into())], |v| Op::MaskFromBits(v[0]));
    }

    fn integer_vectors(&mut self, ty: Type) {
        let two = [Any(ty); 2];
        let two_of = |scalar: Scalar| [Any(Type::new(scalar, ty.bytes() / scalar.bytes())); 2];
        if ty.scalar.bits() <= 16 {
            for op in [BinOp::Add, BinOp::Sub] {
                self.add(ty, &two, move |v| Op::Saturating(op, v[0], v[1]));
            }
            let wider = Scalar::integer(2 * ty.scalar.bits(), true);
            self.add(ty, &two_of(wider), |v| Op::Pack(v[0], v[1]));
        }
        if matches!(ty.scalar, Scalar::U8 | Scalar::U16) {
            self.add(ty, &two, |v| Op::Average(v[0], v[1]));
        }
        if ty.scalar.bits() == 64 {
            self.add(ty, &two, |v| Op::MulLowHalves(v[0], v[1]));
        }
        match ty.scalar {
            Scalar::I32 => self.add(ty, &two_of(Scalar::I16), |v| Op::MulAddPairs(v[0], v[1])),
            Scalar::U64 => self.add(ty, &two_of(Scalar::U8), |v| Op::SumAbsDiff(v[0], v[1])),
            Scalar::U8 => self.add(ty, &[Any(ty), Within(ty, 0x8f)], |v| Op::LookupBytes {
                table: v[0],
                indices: v[1],
            }),
            _ => {}
        }
    }

    fn memory(&mut self, ty: Type) {
        let (inputs, output, scale) = (Inputs(ty.scalar), Output(ty), ty.scalar.bytes() as u8);
        self.add(ty, &[inputs, Mask(ty), Small(Type::I64)], move |v| Op::Load {
            address: Address { index: Some((v[2], scale)), ..Address::new(v[0]) },
            mask: Some(v[1]),
        });
        self.add(ty, &[output, Any(ty), Mask(ty)], |v| Op::Store {
            address: Address::new(v[0]),
            value: v[1],
            mask: Some(v[2]),
        });
        for bytes in [2, 4, 8].into_iter().filter(|&bytes| bytes >= scale) {
            self.add(ty, &[inputs], move |v| Op::LoadLow { address: Address::new(v[0]), bytes });
            self.add(ty, &[output, Any(ty)], move |v| Op::StoreLow {
                address: Address::new(v[0]),
                value: v[1],
                bytes,
            });
        }
        for indices in [Scalar::I32, Scalar::I64].map(|scalar| ty.with_scalar(scalar)) {
            for masks in [&[][..], &[Mask(ty)]] {
                self.add(ty, &[&[inputs, Small(indices)], masks].concat(), move |v| Op::Gather {
                    base: v[0],
                    indices: v[1],
                    scale,
                    mask: v.get(2).copied(),
                });
                let operands = [output, Within(indices, (ty.lanes - 1).into()), Any(ty)];
                self.add(ty, &[&operands, masks].concat(), move |v| Op::Scatter {
                    base: v[0],
                    indices: v[1],
                    scale,
                    value: v[2],
                    mask: v.get(3).copied(),
                });
            }
        }
    }
}
