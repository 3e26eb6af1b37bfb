//! Works out what one iteration does to a variable that outlives it.
//!
//! This is an abstract interpretation of the body, in which each value is known only by how it
//! depends on the variable's value `v` at the start. It sees through `let`s, conditions, inner loops
//! and updates in several steps, so the many spellings of a sum need no patterns of their own.

use rustc_hash::FxHashMap;
use stripmine_ir::loops::{Expr, ExprKind, Kernel, Label, Stmt, StmtKind, VarId};
use stripmine_ir::{BinOp, Scalar, UnOp};

pub type Vars = std::collections::BTreeSet<VarId>;

/// How a value depends on `v`. In each form, `e` and `a` do not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// `e`
    Free,
    /// `v op e`, or just `v` without an operation. If it `resets`, on some paths it is `e`.
    Fold {
        op: Option<BinOp>,
        resets: bool,
    },
    /// `a * v + e`
    Linear,
    Other,
}

const SAME: Form = Form::Fold { op: None, resets: false };

pub struct Recurrence {
    /// That of the variable at the end of the iteration.
    pub form: Form,
    /// Whether `v` matters to anything but the variable's own next value.
    pub observed: bool,
    /// Whether every assignment to the variable is of a value that does not depend on `v`.
    pub only_overwritten: bool,
}

/// `carried` are all the variables that outlive an iteration. With `reassociate`, every float
/// operation counts as `@fast`, which tells whether that directive would help.
pub fn analyze(
    kernel: &Kernel,
    body: &[Stmt],
    var: VarId,
    carried: &Vars,
    reassociate: bool,
) -> Recurrence {
    let mut tracer = Tracer {
        var,
        ty: kernel.vars[var].ty,
        carried,
        reassociate,
        forms: Forms::from_iter([(var, SAME)]),
        at_loops: FxHashMap::default(),
        observed: false,
        only_overwritten: true,
    };
    tracer.block(body, false);
    Recurrence {
        form: tracer.form(var),
        observed: tracer.observed,
        only_overwritten: tracer.only_overwritten,
    }
}

/// A variable that is missing is free.
type Forms = FxHashMap<VarId, Form>;

struct Tracer<'a> {
    var: VarId,
    ty: Scalar,
    carried: &'a Vars,
    reassociate: bool,
    forms: Forms,
    /// What each inner loop has settled on. Starting afresh would double the time with each level.
    at_loops: FxHashMap<Label, Forms>,
    observed: bool,
    only_overwritten: bool,
}

impl Tracer<'_> {
    fn form(&self, var: VarId) -> Form {
        self.forms.get(&var).copied().unwrap_or(Form::Free)
    }

    /// `controlled` says that `v` decides whether the block runs.
    fn block(&mut self, block: &[Stmt], controlled: bool) {
        for stmt in block {
            match &stmt.kind {
                StmtKind::Let(var, value) | StmtKind::Assign(var, value) => {
                    let form = self.expr(value);
                    let form = if controlled { Form::Other } else { form };
                    if form != Form::Free && self.carried.contains(var) {
                        self.observed |= *var != self.var;
                        self.only_overwritten &= *var != self.var;
                    }
                    self.forms.insert(*var, form);
                }
                StmtKind::If { condition, then, otherwise } => {
                    let controlled = self.observes(condition) || controlled;
                    let before = self.forms.clone();
                    self.block(then, controlled);
                    let after_then = std::mem::replace(&mut self.forms, before);
                    self.block(otherwise, controlled);
                    self.join_with(&after_then);
                }
                _ => self.other_stmt(stmt, controlled),
            }
        }
    }

    /// A store, or a loop, which is traced until another round would change nothing.
    fn other_stmt(&mut self, stmt: &Stmt, mut controlled: bool) {
        if let Some(earlier) = stmt.label().and_then(|label| self.at_loops.remove(&label)) {
            self.join_with(&earlier);
        }
        loop {
            stmt.for_each_expr(|expr| controlled |= self.observes(expr));
            let Some((label, body)) = stmt.label().zip(stmt.blocks().next()) else { return };
            let before = self.forms.clone();
            self.block(body, controlled);
            self.join_with(&before);
            if self.forms == before {
                self.at_loops.insert(label, before);
                return;
            }
        }
    }

    fn join_with(&mut self, other: &Forms) {
        let vars: Vec<VarId> = self.forms.keys().chain(other.keys()).copied().collect();
        for var in vars {
            // A variable that only one path declares keeps the form that it has there.
            let joined = match (self.forms.get(&var), other.get(&var)) {
                (Some(&only), None) | (None, Some(&only)) if !self.carried.contains(&var) => only,
                (_, theirs) => self.join(self.form(var), theirs.copied().unwrap_or(Form::Free)),
            };
            self.forms.insert(var, joined);
        }
    }

    fn join(&self, a: Form, b: Form) -> Form {
        use Form::*;
        match (a, b) {
            _ if a == b => a,
            (Free, Fold { op, .. }) | (Fold { op, .. }, Free) => Fold { op, resets: true },
            (Fold { op: x, resets: r }, Fold { op: y, resets: s })
                if x.is_none() || y.is_none() || x == y =>
            {
                Fold { op: x.or(y), resets: r || s }
            }
            _ if self.is_linear(a) && self.is_linear(b) => Linear,
            _ => Other,
        }
    }

    /// A reset is a factor of zero, except for floats: zero times a NaN would not clear it.
    fn is_linear(&self, form: Form) -> bool {
        match form {
            Form::Linear => true,
            Form::Free => self.ty.is_integer(),
            Form::Fold { op: None | Some(BinOp::Add | BinOp::Mul), resets } => {
                !resets || self.ty.is_integer()
            }
            _ => false,
        }
    }

    fn observes(&mut self, expr: &Expr) -> bool {
        let depends = self.expr(expr) != Form::Free;
        self.observed |= depends;
        depends
    }

    fn expr(&mut self, expr: &Expr) -> Form {
        let form = match &expr.kind {
            ExprKind::Var(var) => return self.form(*var),
            ExprKind::Binary(op, a, b) => match (self.expr(a), self.expr(b)) {
                (Form::Free, Form::Free) => Form::Free,
                (form, Form::Free) => self.applied(expr, *op, form, true),
                (Form::Free, form) => self.applied(expr, *op, form, false),
                (x, y)
                    if matches!(op, BinOp::Add | BinOp::Sub)
                        && self.regroups(expr)
                        && self.is_linear(x)
                        && self.is_linear(y) =>
                {
                    Form::Linear
                }
                _ => Form::Other,
            },
            ExprKind::Unary(op @ (UnOp::Not | UnOp::Neg), a) => match (self.expr(a), op) {
                (Form::Free, _) => Form::Free,
                (form, UnOp::Not) => self.applied(expr, BinOp::Xor, form, true),
                (form, _) => self.applied(expr, BinOp::Sub, form, false),
            },
            // The low bits of the operations that may follow do not depend on the high ones.
            ExprKind::Cast(a)
                if a.ty.is_integer()
                    && expr.ty.is_integer()
                    && expr.ty.bits() >= self.ty.bits() =>
            {
                self.expr(a)
            }
            ExprKind::Select(parts) => match parts.each_ref().map(|part| self.expr(part)) {
                [Form::Free, then, otherwise] => self.join(then, otherwise),
                _ => Form::Other,
            },
            _ => {
                let mut depends = false;
                expr.for_each_operand(|operand| depends |= self.expr(operand) != Form::Free);
                if depends { Form::Other } else { Form::Free }
            }
        };
        self.observed |= form == Form::Other;
        form
    }

    fn regroups(&self, expr: &Expr) -> bool {
        !expr.ty.is_float() || expr.fast || self.reassociate
    }

    /// The form of `x op e`, or of `e op x` unless `x` is `on_left`.
    fn applied(&self, expr: &Expr, op: BinOp, x: Form, on_left: bool) -> Form {
        use BinOp::*;
        let regroups = self.regroups(expr);
        let op = match op {
            Add | Mul if regroups => op,
            Sub if regroups && on_left => Add,
            Sub if regroups && self.is_linear(x) => return Form::Linear,
            Shl if on_left && self.is_linear(x) => return Form::Linear,
            And | Or | Xor => op,
            Min | Max if expr.ty == self.ty && (on_left || !expr.ty.is_float()) => op,
            _ => return Form::Other,
        };
        match x {
            Form::Fold { op: earlier, resets } if earlier.is_none_or(|earlier| earlier == op) => {
                Form::Fold { op: Some(op), resets }
            }
            _ if matches!(op, Add | Mul) && self.is_linear(x) => Form::Linear,
            _ => Form::Other,
        }
    }
}
