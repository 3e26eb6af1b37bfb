//! Intervals that hold every lane of an integer in the vector IR, for lowering and legalizing.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use stripmine_ir::vector::{Function, Op, Val};
use stripmine_ir::{BinOp, Scalar, UnOp, Value};

/// How many operations back an analysis of a value looks.
pub const LOOK_BACK: u32 = 24;

/// The least and the greatest value.
pub type Range = (i128, i128);

pub fn fits((least, greatest): Range, ty: Scalar) -> bool {
    ty.range().0 <= least && greatest <= ty.range().1
}

pub fn union(a: Range, b: Range) -> Range {
    (a.0.min(b.0), a.1.max(b.1))
}

/// What has been found out about the values of one function.
#[derive(Default)]
pub struct Ranges(RefCell<FxHashMap<Val, Range>>);

impl Ranges {
    pub fn of(&self, function: &Function, value: Val) -> Range {
        self.within(function, value, LOOK_BACK)
    }

    /// Records what is known of `value` wherever it is used from now on.
    pub fn assume(&mut self, function: &Function, value: Val, (least, greatest): Range) {
        let known = self.of(function, value);
        if known.0 < known.1 {
            self.0.get_mut().insert(value, (known.0.max(least), known.1.min(greatest)));
        }
    }

    fn within(&self, function: &Function, value: Val, depth: u32) -> Range {
        if let Some(&known) = self.0.borrow().get(&value) {
            return known;
        }
        let ty = function.ty(value).scalar;
        if depth == 0 || ty.is_float() {
            return ty.range();
        }
        let unwrapped = self.unwrapped(function, value, depth - 1);
        let range = unwrapped.filter(|&range| fits(range, ty)).unwrap_or(ty.range());
        self.0.borrow_mut().insert(value, range);
        range
    }

    fn unwrapped(&self, function: &Function, value: Val, depth: u32) -> Option<Range> {
        let ty = function.ty(value);
        let number = |bits| Value::from_bits(ty.scalar, bits).as_i128();
        let operand = |value| self.within(function, value, depth);
        match *function.op(value) {
            Op::Const(bits) => Some((number(bits), number(bits))),
            Op::ConstLanes(ref lanes) => {
                lanes.iter().map(|&bits| (number(bits), number(bits))).reduce(union)
            }
            Op::Cast(a) | Op::Bitcast(a) if function.ty(a).scalar.is_float() => None,
            Op::Bitcast(a) if function.ty(a).lanes != ty.lanes => None,
            Op::Cast(a) | Op::Bitcast(a) | Op::Splat(a) | Op::Extract(a, _) => Some(operand(a)),
            Op::Select(_, a, b) => Some(union(operand(a), operand(b))),
            Op::Unary(op, a) => unary(op, operand(a), ty.scalar),
            Op::Binary(BinOp::Add, a, b)
                if let Some([x, y, t, whole]) = as_blend(function, a, b) =>
            {
                let (t, whole) = (operand(t), operand(whole));
                match 0 <= t.0 && t.1 <= whole.0 {
                    true => binary(BinOp::Mul, union(operand(x), operand(y)), whole, ty.scalar),
                    false => binary(BinOp::Add, operand(a), operand(b), ty.scalar),
                }
            }
            Op::Binary(op, a, b) => binary(op, operand(a), operand(b), ty.scalar),
            _ => None,
        }
    }
}

/// The parts of `x * t + y * (whole - t)`. That lies between `x * whole` and `y * whole`, which plain
/// intervals miss by a factor of two, and so would not blend bytes in 16 bits.
fn as_blend(function: &Function, a: Val, b: Val) -> Option<[Val; 4]> {
    let factors = |product: Val| match *function.op(product) {
        Op::Binary(BinOp::Mul, x, y) => Some([(x, y), (y, x)]),
        _ => None,
    };
    let (a, b) = (factors(a)?, factors(b)?);
    let mut pairs = a.into_iter().flat_map(|a| b.into_iter().flat_map(move |b| [(a, b), (b, a)]));
    pairs.find_map(|((x, t), (y, rest))| match *function.op(rest) {
        Op::Binary(BinOp::Sub, whole, part) if part == t => Some([x, y, t, whole]),
        _ => None,
    })
}

fn unary(op: UnOp, (least, greatest): Range, ty: Scalar) -> Option<Range> {
    match op {
        UnOp::Neg => Some((-greatest, -least)),
        UnOp::Abs => Some((least.max(-greatest).max(0), greatest.max(-least))),
        UnOp::Popcount | UnOp::Clz | UnOp::Ctz => Some((0, ty.bits().into())),
        _ => None,
    }
}

/// The range of `a op b` before it wraps.
pub fn binary(op: BinOp, a: Range, b: Range, ty: Scalar) -> Option<Range> {
    let corners = |function: fn(i128, i128) -> Option<i128>| {
        let pairs = [(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)];
        let results = pairs.map(|(x, y)| function(x, y).map(|result| (result, result)));
        results.into_iter().try_fold(results[0]?, |all, result| Some(union(all, result?)))
    };
    let is_count = 0 <= b.0 && b.1 < ty.bits().into();
    match op {
        BinOp::Add => corners(i128::checked_add),
        BinOp::Sub => corners(i128::checked_sub),
        BinOp::Mul => corners(i128::checked_mul),
        BinOp::Min => Some((a.0.min(b.0), a.1.min(b.1))),
        BinOp::Max => Some((a.0.max(b.0), a.1.max(b.1))),
        BinOp::Shl if is_count => corners(|x, count| x.checked_mul(1 << count)),
        BinOp::Shr if is_count => corners(|x, count| Some(x >> count)),
        BinOp::Shr => Some(union(a, (0, 0))),
        BinOp::Div if b.0 > 0 => corners(i128::checked_div),
        BinOp::FloorDiv if b.0 > 0 => corners(i128::checked_div_euclid),
        BinOp::Rem if b.0 > 0 => Some((a.0.clamp(1 - b.1, 0), a.1.clamp(0, b.1 - 1))),
        BinOp::FloorRem if b.0 > 0 => Some((0, b.1 - 1)),
        BinOp::And => {
            [a, b].into_iter().filter(|range| range.0 >= 0).map(|range| (0, range.1)).min()
        }
        BinOp::Or | BinOp::Xor if a.0 >= 0 && b.0 >= 0 => {
            Some((0, (a.1.max(b.1) as u128 + 1).next_power_of_two() as i128 - 1))
        }
        _ => None,
    }
}
