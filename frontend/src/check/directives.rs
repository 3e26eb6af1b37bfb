//! Checks the names, places and arguments of directives. Lowering checks the values.

use std::ops::RangeInclusive;

use stripmine_ir::Diagnostic;

use super::infer::TypeSet;
use super::{Checker, Meaning};
use crate::limits::MAX_LOOP_NESTING;
use crate::suggest::{did_you_mean, listed};
use crate::syntax::ast::{Directive, ExprId};

struct Rule {
    name: &'static str,
    on_kernel: bool,
    on_loop: bool,
    args: RangeInclusive<usize>,
    usage: &'static str,
}

const fn on_loops(name: &'static str, args: RangeInclusive<usize>, usage: &'static str) -> Rule {
    Rule { name, on_kernel: false, on_loop: true, args, usage }
}

static RULES: [Rule; 7] = [
    Rule { name: "fast", on_kernel: true, on_loop: true, args: 0..=0, usage: "`@fast`" },
    Rule { name: "fixed", on_kernel: true, on_loop: false, args: 2..=2, usage: "`@fixed(n, 64)`" },
    on_loops("ivdep", 0..=0, "`@ivdep`"),
    on_loops("vectorize", 0..=1, "`@vectorize` or `@vectorize(lanes)`"),
    on_loops("scalar", 0..=0, "`@scalar`"),
    on_loops("unroll", 1..=1, "`@unroll(4)`"),
    on_loops("tile", 1..=MAX_LOOP_NESTING, "`@tile(64, 64)`, with one size for each loop"),
];

impl<'s> Checker<'_, 's> {
    pub(super) fn kernel_directives(&mut self, directives: &[Directive<'s>]) {
        for directive in directives {
            if self.obeys_rule(directive, true)
                && let [input, value] = directive.args[..]
            {
                let ty = self.expr(input);
                let is_input = matches!(self.facts.meanings[input], Meaning::Local(_));
                if !is_input || self.file.bare_name(input).is_none() {
                    self.error(self.span(input), "expected a size or a scalar parameter");
                }
                self.constant_argument(value, |checker| checker.expr_of(value, ty));
            }
        }
    }

    pub(super) fn loop_directives(&mut self, directives: &[Directive<'s>]) {
        let mut seen: Vec<&Directive> = Vec::new();
        let subject = |directive: &Directive<'s>| match directive.name {
            "scalar" => "vectorize",
            name => name,
        };
        for directive in directives {
            if !self.obeys_rule(directive, false) {
                continue;
            }
            if let Some(first) = seen.iter().find(|first| subject(first) == subject(directive)) {
                let message = format!("this loop has `@{}` already", first.name);
                let error = Diagnostic::error(directive.span, message);
                self.report(error.with_related(first.span, "here"));
                continue;
            }
            seen.push(directive);
            for &arg in &directive.args {
                self.constant_argument(arg, |checker| {
                    checker.expr_in(arg, TypeSet::INTEGER, "a directive");
                });
            }
        }
    }

    fn constant_argument(&mut self, arg: ExprId, check: impl FnOnce(&mut Self)) {
        if let Some(name) = self.first_variable(check) {
            let message = format!("a directive needs a constant, and `{}` is not one", name.text);
            self.error(self.span(arg), message);
        }
    }

    fn obeys_rule(&mut self, directive: &Directive, on_kernel: bool) -> bool {
        let name = directive.name;
        let error = |message| Diagnostic::error(directive.span, message);
        let error = match RULES.iter().find(|rule| rule.name == name) {
            None => {
                let names = || RULES.iter().map(|rule| rule.name);
                let error = error(format!("unknown directive `@{name}`"))
                    .with_help(format!("the directives are {}", listed(names())));
                did_you_mean(error, name, names())
            }
            Some(rule) if on_kernel && !rule.on_kernel => {
                error(format!("`@{name}` belongs on a loop, not on a kernel"))
            }
            Some(rule) if !on_kernel && !rule.on_loop => {
                error(format!("`@{name}` belongs on a kernel, not on a loop"))
            }
            Some(rule) if !rule.args.contains(&directive.args.len()) => {
                error(format!("wrong number of arguments for `@{name}`"))
                    .with_help(format!("write {}", rule.usage))
            }
            Some(_) => return true,
        };
        self.report(error);
        false
    }
}
