//! Prints statements.

use super::exprs::{Context, Precedence, is_relaxable, is_typed, operator};
use super::names::identifier;
use super::{LINE_WIDTH, Printer};
use crate::loops::{
    Expr, ExprKind, For, Hints, Label, Requirement, Stmt, StmtKind, VarId, Vectorize, walk_exprs,
};

/// Whether `block` has float arithmetic and all of it is `fast`, so that one `@fast` says it all.
pub fn all_fast(block: &[Stmt]) -> bool {
    let (mut fast, mut strict) = (false, false);
    walk_exprs(block, &mut |expr| {
        fast |= expr.fast;
        strict |= !expr.fast && is_relaxable(expr);
    });
    fast && !strict
}

impl Printer<'_> {
    fn new_line(&mut self) {
        self.text.push('\n');
        self.text.extend(std::iter::repeat_n("    ", self.indent));
    }

    pub(super) fn block(&mut self, block: &[Stmt]) {
        self.put(" {");
        self.indent += 1;
        for stmt in block {
            self.new_line();
            self.stmt(stmt);
        }
        self.indent -= 1;
        if !block.is_empty() {
            self.new_line();
        }
        self.put("}");
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match &stmt.kind {
            StmtKind::If { condition, then, otherwise } => {
                return self.if_stmt(condition, then, otherwise);
            }
            StmtKind::For(for_loop) => {
                return self.loop_stmt(stmt, &for_loop.hints, &for_loop.body);
            }
            StmtKind::While(while_loop) => {
                return self.loop_stmt(stmt, &while_loop.hints, &while_loop.body);
            }
            StmtKind::Block(label, body) => {
                self.text += &format!("'{}:", self.names.labels[label]);
                return self.block(body);
            }
            StmtKind::Let(var, value) => self.let_stmt(*var, value),
            StmtKind::Assign(var, value) => {
                self.var(*var);
                self.assignment(value, |old| old.as_var() == Some(*var));
            }
            StmtKind::Store(place, value) => {
                self.place(place);
                self.assignment(
                    value,
                    |old| matches!(&old.kind, ExprKind::Load(at) if **at == *place),
                );
            }
            StmtKind::Alloc { array, .. } => {
                self.put("let mut ");
                self.array_declaration(*array);
            }
            StmtKind::Call(result, operands) => {
                self.put("let ");
                self.var(*result);
                self.put(" = ");
                self.listed("call", &operands[..]);
            }
            StmtKind::Break(label) => self.jump("break", *label),
            StmtKind::Continue(label) => self.jump("continue", *label),
            StmtKind::Return(values) => self.return_stmt(values),
            StmtKind::Require(requirement) => self.requirement(requirement),
        }
        self.put(";");
    }

    fn let_stmt(&mut self, id: VarId, value: &Expr) {
        self.put(if self.kernel.vars[id].mutable { "let mut " } else { "let " });
        self.var(id);
        // Without a type, a variable of mere literals would take one from its uses.
        if !is_typed(value) {
            self.put(format_args!(": {}", value.ty));
        }
        let text = self.aside(|this| this.expr(value, Context::Typed));
        // As the whole of a `let`, `abs(x)` would call a kernel of that name.
        let callee = text.split_once('(').map(|(name, _)| name);
        match callee.is_some_and(|name| {
            self.siblings.iter().any(|kernel| kernel.name == name && !kernel.results.is_empty())
        }) {
            true => self.put(format_args!(" = ({text})")),
            false => self.put(format_args!(" = {text}")),
        }
    }

    fn assignment(&mut self, value: &Expr, is_target: impl Fn(&Expr) -> bool) {
        if let ExprKind::Binary(op, old, change) = &value.kind
            && let Some((symbol, _)) = operator(*op)
            && is_target(old)
            && !self.needs_mode(value)
        {
            self.put(format_args!(" {symbol}= "));
            return match op.is_shift() {
                true => self.count(change, Precedence::Any),
                false => self.expr(change, Context::Typed),
            };
        }
        self.put(" = ");
        self.expr(value, Context::Typed);
    }

    fn if_stmt(&mut self, condition: &Expr, then: &[Stmt], otherwise: &[Stmt]) {
        self.put("if ");
        self.condition(condition);
        self.block(then);
        match otherwise {
            [] => {}
            [Stmt { kind: StmtKind::If { condition, then, otherwise }, .. }] => {
                self.put(" else ");
                self.if_stmt(condition, then, otherwise);
            }
            _ => {
                self.put(" else");
                self.block(otherwise);
            }
        }
    }

    /// A long `&&`, such as a guard, gets a line for each test.
    fn condition(&mut self, condition: &Expr) {
        let one_line = self.aside(|this| this.header_expr(condition, Context::Typed));
        if 4 * self.indent + "if  {".len() + one_line.len() <= LINE_WIDTH {
            return self.put(one_line);
        }
        self.indent += 2;
        self.conjuncts(condition, Precedence::Or);
        self.indent -= 2;
    }

    fn conjuncts(&mut self, condition: &Expr, least: Precedence) {
        let Some((first, second)) = condition.as_and() else {
            return self.operand(condition, Context::Typed, least);
        };
        self.conjuncts(first, Precedence::And);
        self.new_line();
        self.put("&& ");
        self.conjuncts(second, Precedence::And);
    }

    fn loop_stmt(&mut self, stmt: &Stmt, hints: &Hints, body: &[Stmt]) {
        let outer = self.fast;
        let turns_fast = outer == Some(false) && all_fast(body);
        for directive in directives(hints, turns_fast) {
            self.put(directive);
            self.new_line();
        }
        let inner = if turns_fast { Some(true) } else { outer };
        if let Some(name) = stmt.label().and_then(|label| self.names.labels.get(&label)) {
            self.text += &format!("'{name}: ");
        }
        if let StmtKind::While(while_loop) = &stmt.kind {
            self.fast = inner;
            self.put("while ");
            self.header_expr(&while_loop.condition, Context::Typed);
        } else if let Some(for_loop) = stmt.as_for() {
            self.for_header(for_loop);
            self.fast = inner;
        }
        self.loops.extend(stmt.label());
        self.block(body);
        self.loops.pop();
        self.fast = outer;
    }

    fn for_header(&mut self, for_loop: &For) {
        self.put("for ");
        self.var(for_loop.var);
        self.put(" in ");
        self.header_expr(&for_loop.start, Context::Index);
        self.put(if for_loop.inclusive { "..=" } else { ".." });
        self.header_expr(&for_loop.end, Context::Index);
        if for_loop.step.as_int() != Some(1) {
            self.put(" step ");
            self.header_expr(&for_loop.step, Context::Index);
        }
    }

    fn jump(&mut self, keyword: &str, label: Label) {
        self.put(keyword);
        if self.loops.last() != Some(&label) {
            self.text += &format!(" '{}", self.names.labels[&label]);
        }
    }

    fn return_stmt(&mut self, values: &[Expr]) {
        let (open, close) = match values.len() {
            0 => ("return", ""),
            1 => ("return ", ""),
            _ => ("return (", ")"),
        };
        self.put(open);
        self.separated(values, |this, value| this.expr(value, Context::Typed));
        self.put(close);
    }

    fn requirement(&mut self, requirement: &Requirement) {
        let Requirement { condition, kind, subject, values } = requirement;
        self.put("require(");
        self.expr(condition, Context::Typed);
        self.put(format_args!(", {}", kind.name()));
        let shown =
            values.iter().rposition(|value| value.as_int() != Some(0)).map_or(0, |at| at + 1);
        if shown > 0 || !subject.is_empty() {
            self.put(format_args!(", {}", identifier(subject)));
        }
        for value in &values[..shown] {
            self.put(", ");
            self.expr(value, Context::Index);
        }
        self.put(")");
    }
}

fn directives(hints: &Hints, fast: bool) -> impl Iterator<Item = String> {
    let tile: Vec<_> = hints.tile.iter().map(i64::to_string).collect();
    let vectorize = match hints.vectorize {
        Vectorize::Auto | Vectorize::Preferred { .. } => None,
        Vectorize::Never => Some("@scalar".to_owned()),
        Vectorize::Always { lanes: None } => Some("@vectorize".to_owned()),
        Vectorize::Always { lanes: Some(lanes) } => Some(format!("@vectorize({lanes})")),
    };
    let directives = [
        hints.parallel.map(|threads| format!("/* on {threads} threads */")),
        fast.then(|| "@fast".to_owned()),
        hints.ivdep.then(|| "@ivdep".to_owned()),
        vectorize,
        hints.unroll.map(|factor| format!("@unroll({factor})")),
        (!tile.is_empty()).then(|| format!("@tile({})", tile.join(", "))),
    ];
    directives.into_iter().flatten()
}
