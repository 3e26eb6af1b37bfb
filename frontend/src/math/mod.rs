//! The math functions. They are written in the `.loop` language and inlined like any other `fn`, so
//! the interpreter, scalar code and vectors of every width agree by construction.
//!
//! `exp` on `f32` is the `fn exp_f32`. A process reads only the functions that it uses, once: this
//! module finds an item in the text by its first line, and then the items that it names.

use std::sync::OnceLock;

use stripmine_ir::{Scalar, Span};

use crate::builtin::Builtin;
use crate::lower::Unit;
use crate::syntax::ast::{ExprKind, File, ItemId};
use crate::{check, syntax};

pub const PRELUDE_F32: &str = "";
const PRELUDE_F64: &str = "";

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

    pub fn name(self) -> &'static str {
        NAMES[self.0]
    }

    pub fn arity(self) -> usize {
        if matches!(self.name(), "pow" | "atan2") { 2 } else { 1 }
    }

    /// The `fn` for the float type `ty`, in a unit with all that it needs.
    pub fn definition(self, ty: Scalar) -> (&'static Unit<'static>, ItemId) {
        static UNITS: [[OnceLock<Unit>; 2]; NAMES.len()] =
            [const { [const { OnceLock::new() }; 2] }; NAMES.len()];
        let (slot, prelude) = if ty == Scalar::F32 { (0, PRELUDE_F32) } else { (1, PRELUDE_F64) };
        let unit =
            UNITS[self.0][slot].get_or_init(|| load(prelude, &format!("{}_{ty}", self.name())));
        (unit, ItemId(0))
    }
}

/// The function `name` as the first item, followed by those that it depends on.
fn load(prelude: &'static str, name: &str) -> Unit<'static> {
    const VALID: &str = "the prelude is valid";
    let mut file = File::new(prelude);
    let mut wanted = vec![name];
    while let Some(name) = wanted.pop() {
        if file.items.values().any(|item| item.name.text == name) {
            continue;
        }
        let known_exprs = file.exprs.len();
        syntax::parse_into(&mut file, find_item(prelude, name).expect(VALID)).expect(VALID);
        wanted.extend(file.exprs.values().skip(known_exprs).filter_map(|expr| match expr.kind {
            ExprKind::Call(name, _) if Builtin::from_name(name.text).is_none() => Some(name.text),
            ExprKind::Place(name, _) if is_constant(name.text) => Some(name.text),
            _ => None,
        }));
    }
    let facts = check::check(&file).expect(VALID);
    Unit::new(file, facts, &[]).expect(VALID)
}

fn is_constant(name: &str) -> bool {
    name.starts_with(char::is_uppercase)
}

fn find_item(prelude: &str, name: &str) -> Option<Span> {
    let (opening, ending) = match is_constant(name) {
        true => (format!("\nconst {name}:"), ";"),
        false => (format!("\nfn {name}("), "\n}"),
    };
    let start = prelude.find(&opening)?;
    Some(Span::new(start, start + prelude[start..].find(ending)? + ending.len()))
}
