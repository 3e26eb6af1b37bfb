//! The built-in functions, by name.

use stripmine_ir::loops::Relation;
use stripmine_ir::{BinOp, UnOp};

use crate::math::MathFunction;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builtin {
    Unary(UnOp),
    Binary(BinOp),
    Clamp,
    Fma,
    ToBits,
    FromBits,
    Math(MathFunction),
    Relation(Relation),
    Exact,
    /// `fast(…)` if true, and `strict(…)` if false.
    Fast(bool),
}

const BUILTINS: [(&str, Builtin); 27] = [
    ("min", Builtin::Binary(BinOp::Min)),
    ("max", Builtin::Binary(BinOp::Max)),
    ("clamp", Builtin::Clamp),
    ("abs", Builtin::Unary(UnOp::Abs)),
    ("sqrt", Builtin::Unary(UnOp::Sqrt)),
    ("floor", Builtin::Unary(UnOp::Floor)),
    ("ceil", Builtin::Unary(UnOp::Ceil)),
    ("trunc", Builtin::Unary(UnOp::Trunc)),
    ("round", Builtin::Unary(UnOp::Round)),
    ("fma", Builtin::Fma),
    ("copysign", Builtin::Binary(BinOp::CopySign)),
    ("popcount", Builtin::Unary(UnOp::Popcount)),
    ("clz", Builtin::Unary(UnOp::Clz)),
    ("ctz", Builtin::Unary(UnOp::Ctz)),
    ("rotl", Builtin::Binary(BinOp::Rotl)),
    ("rotr", Builtin::Binary(BinOp::Rotr)),
    ("mulhi", Builtin::Binary(BinOp::MulHi)),
    ("to_bits", Builtin::ToBits),
    ("from_bits", Builtin::FromBits),
    ("floor_div", Builtin::Binary(BinOp::FloorDiv)),
    ("floor_rem", Builtin::Binary(BinOp::FloorRem)),
    ("disjoint", Builtin::Relation(Relation::Disjoint)),
    ("bytes_between", Builtin::Relation(Relation::Offset)),
    ("identical", Builtin::Relation(Relation::Identical)),
    ("exact", Builtin::Exact),
    ("fast", Builtin::Fast(true)),
    ("strict", Builtin::Fast(false)),
];

impl Builtin {
    pub fn all<'a>() -> impl Iterator<Item = (&'a str, Builtin)> {
        let math = MathFunction::all().map(|function| (function.name(), Builtin::Math(function)));
        BUILTINS.iter().copied().chain(math)
    }

    pub fn from_name(name: &str) -> Option<Builtin> {
        let simple = BUILTINS.iter().find(|&&(known, _)| known == name);
        simple.map(|&(_, builtin)| builtin).or(MathFunction::from_name(name).map(Builtin::Math))
    }

    pub fn arity(self) -> usize {
        match self {
            Builtin::Math(function) => function.arity(),
            Builtin::Binary(_) | Builtin::Relation(_) => 2,
            Builtin::Clamp | Builtin::Fma => 3,
            _ => 1,
        }
    }
}
