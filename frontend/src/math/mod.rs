//! The math functions. They are written in the `.loop` language and inlined like any other `fn`, so
//! the interpreter, scalar code and vectors of every width agree by construction.
//!
//! Each is written once for both float types, over the constants and polynomials of `f32.loop` and
//! `f64.loop`. A process reads only the functions that it uses, once, and the items that they name.

use std::sync::OnceLock;

use stripmine_ir::loops::{Array, Expr, Kernel, Place, Storage};
use stripmine_ir::{Element, Scalar, Span};

use crate::builtin::Builtin;
use crate::lower::Unit;
use crate::syntax::ast::{ExprKind, File, ItemId};
use crate::{check, syntax};

macro_rules! prelude {
    ($constants:literal) => {
        concat!(
            include_str!($constants),
            include_str!("exact.loop"),
            include_str!("exponential.loop"),
            include_str!("logarithm.loop"),
            include_str!("trigonometry.loop"),
        )
    };
}

const PRELUDES: [&str; 2] = [prelude!("f32.loop"), prelude!("f64.loop")];

const NAMES: [&str; 17] = [
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "sin", "cos", "tan", "asin",
    "acos", "atan", "atan2", "tanh", "erf",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MathFunction(usize);

impl MathFunction {
    pub fn all() -> impl Iterator<Item = MathFunction> {
        (0..NAMES.len()).map(MathFunction)
    }

    pub fn from_name(name: &str) -> Option<MathFunction> {
        NAMES.iter().position(|&known| known == name).map(MathFunction)
    }

    pub fn name(self) -> &'static str {
        NAMES[self.0]
    }

    pub fn arity(self) -> usize {
        if matches!(self.name(), "pow" | "atan2") { 2 } else { 1 }
    }

    /// A call in a kernel that is [for printing](crate::Options::for_printing).
    pub fn printed_call(self, kernel: &mut Kernel, args: Vec<Expr>, span: Span) -> Expr {
        let (name, ty) = (self.name().to_owned(), args[0].ty);
        let (element, storage) = (Element::Scalar(ty), Storage::Local);
        let array = kernel.arrays.push(Array::dense(name, element, Vec::new(), storage, span));
        Expr::load(Place::new(array, args, span), ty)
    }

    /// The `fn` for the float type `ty`, in a unit with all that it needs.
    pub fn definition(self, ty: Scalar) -> (&'static Unit<'static>, ItemId) {
        static UNITS: [[OnceLock<Box<Unit>>; 2]; NAMES.len()] =
            [const { [const { OnceLock::new() }; 2] }; NAMES.len()];
        let version = usize::from(ty == Scalar::F64);
        let load = || Box::new(load(PRELUDES[version], self.name(), ty));
        (UNITS[self.0][version].get_or_init(load), ItemId(0))
    }
}

/// The function `name` as the first item, followed by those that it depends on.
fn load(prelude: &'static str, name: &str, ty: Scalar) -> Unit<'static> {
    const VALID: &str = "the prelude is valid";
    let aliases = [("float", ty), ("word", ty.unsigned()), ("signed", ty.signed())];
    let mut unread = index(prelude);
    let mut file = File::new(prelude);
    let mut wanted = vec![name];
    while let Some(name) = wanted.pop() {
        let Some(position) = unread.iter().position(|&(item, _)| item == name) else { continue };
        let known_exprs = file.exprs.len();
        syntax::parse_into(&mut file, unread.swap_remove(position).1, &aliases).expect(VALID);
        wanted.extend(file.exprs.values().skip(known_exprs).filter_map(|expr| match expr.kind {
            ExprKind::Call(name, _) if Builtin::from_name(name.text).is_none() => Some(name.text),
            ExprKind::Place(name, _) if name.text.starts_with(char::is_uppercase) => {
                Some(name.text)
            }
            _ => None,
        }));
    }
    let facts = check::check(&file).expect(VALID);
    Unit::new(file, facts, &[]).expect(VALID)
}

/// The name and the text of every item, found without parsing: each starts a line.
fn index(prelude: &str) -> Vec<(&str, Span)> {
    let mut items: Vec<(&str, Span)> = Vec::new();
    for (start, _) in prelude.match_indices('\n') {
        let line = &prelude[start + 1..];
        let header = line.strip_prefix("fn ").or_else(|| line.strip_prefix("const "));
        if let Some((name, _)) = header.and_then(|header| header.split_once(['(', ':'])) {
            if let Some((_, previous)) = items.last_mut() {
                previous.end = start as u32;
            }
            items.push((name, Span::new(start, prelude.len())));
        }
    }
    items
}
