//! Parts of a kernel that are shown together, and need not be in its body.

use super::Printer;
use super::exprs::Context;
use super::names::Namespace;
use crate::loops::{Expr, Kernel, Label, Place, Stmt, VarId, walk, walk_exprs, walk_stmts};

/// Each variable gets a name of its own when it is first shown.
pub struct Excerpts<'k> {
    printer: Printer<'k>,
    taken: Namespace,
}

impl<'k> Excerpts<'k> {
    pub fn new(kernel: &'k Kernel) -> Excerpts<'k> {
        let mut excerpts =
            Excerpts { printer: Printer::for_messages(kernel), taken: Namespace::default() };
        excerpts.printer.names.add_inputs(kernel, &mut excerpts.taken);
        excerpts
    }

    pub fn var(&mut self, var: VarId) -> String {
        let claim = || self.taken.claim(&self.printer.kernel.vars[var].name);
        self.printer.names.vars.entry(var).or_insert_with(claim).clone()
    }

    pub fn expr(&mut self, expr: &Expr) -> String {
        expr.walk(&mut |part| self.name(part));
        self.printer.expr(expr, Context::Typed);
        std::mem::take(&mut self.printer.text)
    }

    pub fn place(&mut self, place: &Place) -> String {
        place.indices().for_each(|index| index.walk(&mut |part| self.name(part)));
        self.printer.place(place);
        std::mem::take(&mut self.printer.text)
    }

    /// A block in the loop `within`, with its braces, which starts on a line that has this `indent`.
    pub fn block(&mut self, block: &[Stmt], within: Label, indent: usize) -> String {
        walk_stmts(block, &mut |stmt| _ = stmt.declared_var().map(|var| self.var(var)));
        walk::assigned_vars(block).into_iter().for_each(|var| _ = self.var(var));
        walk_exprs(block, &mut |part| self.name(part));
        let Printer { kernel, names, .. } = &mut self.printer;
        names.add_labels(kernel, block, Some(within), &mut Namespace::default());
        (self.printer.loops, self.printer.indent) = (vec![within], indent);
        self.printer.block(block);
        std::mem::take(&mut self.printer.text)
    }

    fn name(&mut self, expr: &Expr) {
        if let Some(var) = expr.as_var() {
            self.var(var);
        }
    }
}
