//! Random expressions of a given type.

use stripmine_ir::{CmpOp, Scalar, Value};

use super::{Generator, class};
use crate::data;

const MATH: [&str; 15] = [
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "asin", "acos",
    "atan", "tanh", "erf",
];

/// `value` as an expression of its type.
pub fn spelled(value: Value) -> String {
    let ty = value.ty();
    match ty {
        Scalar::Bool => value.to_string(),
        _ if ty.is_float() && !value.as_f64().is_finite() => format!("(({value}) as {ty})"),
        _ if value.to_string().starts_with('-') => format!("({value}{ty})"),
        _ => format!("{value}{ty}"),
    }
}

impl Generator {
    pub(super) fn expr(&mut self, ty: Scalar, depth: u32) -> String {
        match ty {
            Scalar::Bool => self.condition(depth),
            _ if depth == 0 => self.leaf(ty),
            _ => {
                let operand = self.expr(ty, depth - 1);
                self.around(&operand, ty, depth - 1)
            }
        }
    }

    /// An expression that reads all of `operands`, which have the type `ty`.
    pub(super) fn mix(&mut self, ty: Scalar, operands: &[&str]) -> String {
        let mut text = operands[0].to_owned();
        for operand in &operands[1..] {
            text = self.combine(&text, operand, ty);
        }
        for _ in 0..self.pick(&[0, 1, 1, 1, 2]) {
            text = self.around(&text, ty, 0);
        }
        text
    }

    pub(super) fn literal(&mut self, ty: Scalar) -> String {
        spelled(match !self.fast && self.chance(25) {
            true => self.pick(&data::corners(ty)),
            false => data::small(ty, &mut self.rng),
        })
    }

    pub(super) fn operator(&mut self, ty: Scalar) -> &'static str {
        match ty {
            Scalar::Bool => self.pick(&["&", "|", "^"]),
            _ if ty.is_float() => self.pick(&["+", "+", "-", "*"]),
            _ => self.pick(&["+", "+", "+", "-", "*", "&", "|", "^"]),
        }
    }

    fn leaf(&mut self, ty: Scalar) -> String {
        if self.leaves.is_empty() || self.chance(15) {
            return self.literal(ty);
        }
        let mut candidates = self.leaves.clone();
        if candidates.iter().any(|leaf| leaf.ty == ty) && self.chance(80) {
            candidates.retain(|leaf| leaf.ty == ty);
        }
        let leaf = self.pick(&candidates);
        if leaf.ty == ty { leaf.text } else { format!("({} as {ty})", leaf.text) }
    }

    fn combine(&mut self, a: &str, b: &str, ty: Scalar) -> String {
        let (a, b) = if self.chance(30) { (b, a) } else { (a, b) };
        match self.chance(15) {
            true => format!("{}({a}, {b})", self.pick(&["min", "max"])),
            false => format!("({a} {} {b})", self.operator(ty)),
        }
    }

    /// One operation on `a`, whose other operands are `depth` deep.
    fn around(&mut self, a: &str, ty: Scalar, depth: u32) -> String {
        let b = self.expr(ty, depth);
        match self.rng.u32(..100) {
            0..45 => self.combine(a, &b, ty),
            45..52 => format!("({a} {} {})", self.operator(ty), self.rng.u32(..10)),
            52..60 => format!("(if {} {{ {a} }} else {{ {b} }})", self.condition(depth)),
            60..64 => format!("{}({a})", self.pick(&["abs", "-"])),
            64..66 => format!("clamp({a}, {}, {b})", self.literal(ty)),
            66..73 => {
                let other = self.pick(class("number"));
                let inner = self.around(&format!("({a} as {other})"), other, 0);
                format!("({inner} as {ty})")
            }
            _ if ty.is_float() => self.around_float(a, &b, ty),
            _ => self.around_integer(a, &b, ty),
        }
    }

    fn around_float(&mut self, a: &str, b: &str, ty: Scalar) -> String {
        match self.rng.u32(..20) {
            _ if self.fast && self.chance(80) => self.combine(a, b, ty),
            0 => format!("{}({a})", self.pick(&MATH)),
            1 if self.chance(20) => format!("{}({a}, {b})", self.pick(&["pow", "atan2"])),
            1..6 => format!("({a} / {b})"),
            6..13 => format!("{}({a})", self.pick(&["sqrt", "floor", "ceil", "trunc", "round"])),
            13..16 => format!("fma({a}, {b}, {})", self.leaf(ty)),
            16..18 => format!("copysign({a}, {})", self.leaf(ty)),
            18 => format!("(to_bits({}) as {ty} + {a})", self.leaf(ty)),
            _ => format!("(from_bits({}) * {a})", self.leaf(ty.unsigned())),
        }
    }

    fn around_integer(&mut self, a: &str, b: &str, ty: Scalar) -> String {
        let count = match self.chance(65) {
            true => self.rng.u32(..ty.bits() + 2).to_string(),
            false => b.to_owned(),
        };
        let divide = self.pick(&["/", "%"]);
        match self.rng.u32(..40) {
            0..13 => format!("({a} {} {count})", self.pick(&["<<", ">>", ">>"])),
            13..16 => format!("{}({a}, {count})", self.pick(&["rotl", "rotr"])),
            16..22 => format!("{}({a})", self.pick(&["!", "!", "popcount", "clz", "ctz"])),
            22..24 => format!("mulhi({a}, {b})"),
            24..32 => format!("({a} {divide} {})", self.pick(&[1, 2, 3, 4, 7, 10, 16, 127])),
            32..36 => format!("({a} {divide} ({b} | 1))"),
            36..39 => format!("(if {b} != 0 {{ {a} {divide} {b} }} else {{ {} }})", self.leaf(ty)),
            _ => format!("({a} {divide} {})", self.read(ty)),
        }
    }

    /// A leaf that is no literal, since a literal divisor of zero need not compile.
    fn read(&mut self, ty: Scalar) -> String {
        if self.leaves.is_empty() {
            return "1".to_owned();
        }
        format!("({} as {ty})", self.pick(&self.leaves.clone()).text)
    }

    fn condition(&mut self, depth: u32) -> String {
        if depth > 0 && self.chance(20) {
            let a = self.condition(depth - 1);
            return match self.pick(&["&&", "&&", "||", "||", "&", "|", "^", "==", "!"]) {
                "!" => format!("(!{a})"),
                op => format!("({a} {op} {})", self.condition(depth - 1)),
            };
        }
        if self.leaves.is_empty() {
            return self.literal(Scalar::Bool);
        }
        let leaf = self.pick(&self.leaves.clone());
        if leaf.ty == Scalar::Bool {
            return leaf.text;
        }
        let a = match depth > 0 && self.chance(25) {
            true => self.around(&leaf.text, leaf.ty, 0),
            false => leaf.text,
        };
        // Any two integers compare by value.
        let mixed = leaf.ty.is_integer() && self.chance(10);
        let other = if mixed { self.pick(class("integer")) } else { leaf.ty };
        let b = if self.chance(50) { self.literal(other) } else { self.leaf(other) };
        format!("({a} {} {b})", self.pick(&CmpOp::ALL).symbol())
    }
}
