//! Loop IR as `.loop` source that parses back to the same meaning.
//!
//! The text leaves out what the reader, and the checker, can work out: parentheses that precedence
//! implies, the types of literals that their context decides, labels that no jump needs.

mod excerpts;
mod exprs;
mod items;
mod names;
mod stmts;

use std::borrow::Cow;

use super::{Expr, ExprKind, Kernel, Place, Program};
pub use excerpts::Excerpts;
pub use exprs::{is_relaxable, operator};
use items::Items;
use names::Names;

const LINE_WIDTH: usize = 100;

/// The records, the constant arrays and the kernels.
pub fn program(program: &Program) -> String {
    let mut items = Items::default();
    program.records.iter().for_each(|(record, _)| items.add_record(record));
    items.print(&program.kernels)
}

/// The kernel, after the records and the constant arrays that it uses.
pub fn kernel(kernel: &Kernel) -> String {
    Items::default().print(std::slice::from_ref(kernel))
}

/// An expression for a message: with the names as they were declared, and silent about `fast`. In a
/// kernel [for reports](Kernel::for_reports) it has no integer conversions, and quotes its places.
pub fn expr(kernel: &Kernel, expr: &Expr) -> String {
    let (mut printer, mut expr) = (Printer::for_messages(kernel), Cow::Borrowed(expr));
    if kernel.source.is_some() {
        expr.to_mut().walk_mut(&mut |part| {
            if let ExprKind::Cast(inner) = &part.kind
                && part.ty.is_integer()
                && inner.ty.is_integer()
            {
                *part = Expr::clone(inner);
            }
        });
    }
    printer.expr(&expr, exprs::Context::Typed);
    printer.text
}

/// An expression of the source for a message, as it is written there if that is known.
pub fn as_written(kernel: &Kernel, written: &Expr) -> String {
    kernel.quote(written.span).unwrap_or_else(|| expr(kernel, written))
}

/// A place for a message, like [`expr`].
pub fn place(kernel: &Kernel, place: &Place) -> String {
    let mut printer = Printer::for_messages(kernel);
    printer.place(place);
    printer.text
}

/// Prints one kernel.
struct Printer<'k> {
    kernel: &'k Kernel,
    names: Names,
    /// The kernels of the file, which may hide built-in functions.
    siblings: &'k [Kernel],
    text: String,
    indent: usize,
    /// Whether a float operation that is written here is `fast`. `None` if that is not shown.
    fast: Option<bool>,
    /// The loops around the current statement.
    loops: Vec<super::Label>,
}

impl<'k> Printer<'k> {
    fn new(kernel: &'k Kernel, names: Names) -> Printer<'k> {
        let (text, loops) = Default::default();
        Printer { kernel, names, siblings: &[], text, indent: 0, fast: Some(false), loops }
    }

    fn for_messages(kernel: &'k Kernel) -> Printer<'k> {
        Printer { fast: None, ..Printer::new(kernel, Names::default()) }
    }

    fn put(&mut self, piece: impl std::fmt::Display) {
        use std::fmt::Write;
        write!(self.text, "{piece}").expect("a string takes any text");
    }

    fn separated<T>(&mut self, items: impl IntoIterator<Item = T>, print: impl Fn(&mut Self, T)) {
        for (position, item) in items.into_iter().enumerate() {
            self.put(if position == 0 { "" } else { ", " });
            print(self, item);
        }
    }
}
