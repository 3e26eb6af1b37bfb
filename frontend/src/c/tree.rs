//! A C file with its names resolved, its types known and its conversions written out.

use std::rc::Rc;

use rustc_hash::FxHashSet;
use stripmine_ir::loops::Hints;
use stripmine_ir::target::DataModel;
use stripmine_ir::{Arena, BinOp, CmpOp, Scalar, Span, UnOp, Value, define_id};

use super::Refusal;
use super::types::{Struct, StructId, Type};
use crate::math::MathFunction;

define_id!(VariableId);
define_id!(FunctionId);

#[derive(Default)]
pub struct Unit {
    pub data_model: DataModel,
    pub structs: Arena<StructId, Struct>,
    pub variables: Arena<VariableId, Variable>,
    pub functions: Arena<FunctionId, Function>,
    /// The functions that some declaration marks as never returning.
    pub no_return: FxHashSet<String>,
    /// Those that some declaration marks as [unusual](super::syntax::Mark::Unusual).
    pub unusual: FxHashSet<String>,
    /// The names of the library that the file gives to functions of its own.
    pub redeclared: FxHashSet<String>,
}

pub struct Variable {
    pub name: String,
    pub span: Span,
    pub ty: Type,
    /// Whether it is global or `static`.
    pub is_static: bool,
    pub is_const: bool,
    /// Whether anything assigns it, or has its address and so could.
    pub is_modified: bool,
    /// Whether a pointer to it or into it may exist, other than by way of another file.
    pub is_address_taken: bool,
    /// The [position](super::syntax::ItemText::position) of the top-level item that first declares it.
    pub item: usize,
    pub has_file_scope: bool,
    pub origin: Origin,
    /// For a parameter that is declared as an array, that type.
    pub declared_as: Option<Type>,
    pub initializer: Option<Rc<Initializer>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Source,
    /// It holds the extent of a variable-length array.
    Extent,
    /// It is the object of a compound literal.
    Literal,
}

/// Values for parts of an object, each with the members and subscripts that lead to it. The other
/// parts are zero.
pub type Initializer = Vec<(Vec<u64>, Expr)>;

pub struct Function {
    pub name: String,
    pub span: Span,
    /// Whether the user's own file defines it, rather than a header.
    pub is_own: bool,
    pub is_static: bool,
    pub is_called: bool,
    /// Its [position](super::syntax::ItemText::position) in the file.
    pub item: usize,
    /// Whether it holds a directive of OpenMP that is more than `simd`.
    pub has_threads: bool,
    pub params: Vec<VariableId>,
    /// Sets the extents in the types of the parameters.
    pub prologue: Vec<Stmt>,
    pub result: Type,
    pub body: Vec<Stmt>,
    /// The body as one expression, if it has no effects and declares nothing.
    pub formula: Option<Expr>,
}

#[derive(Clone)]
pub struct Expr {
    pub kind: ExprKind,
    pub ty: Type,
    pub span: Span,
}

#[derive(Clone)]
pub enum ExprKind {
    // These designate objects.
    Variable(VariableId),
    Deref(Box<Expr>),
    Member(Box<Expr>, usize),

    Const(Value),
    Null,
    AddressOf(Box<Expr>),
    /// The address of the first element of an array.
    Decay(Box<Expr>),
    /// Between numbers, between pointers, from a pointer to `bool`, or to `void`.
    Convert {
        operand: Box<Expr>,
        explicit: bool,
    },
    Unary(UnOp, Box<Expr>),
    Binary(BinOp, Box<[Expr; 2]>),
    /// Of two numbers of one type or of two pointers. It gives a `bool`.
    Compare(CmpOp, Box<[Expr; 2]>),
    /// A pointer plus or minus a `ptrdiff_t`.
    Offset(BinOp, Box<[Expr; 2]>),
    /// One pointer minus another.
    Distance(Box<[Expr; 2]>),
    /// `?:`, and also `&&` and `||`.
    Conditional(Box<[Expr; 3]>),
    /// An object and its new value, in which [`ExprKind::Current`] stands for the old one.
    Assign(Box<[Expr; 2]>),
    Current,
    /// `++` or `--`.
    Step {
        target: Box<Expr>,
        op: BinOp,
        postfix: bool,
    },
    /// The comma, a statement expression or a compound literal.
    Sequence(Vec<Stmt>, Box<Expr>),
    Call(FunctionId, Vec<Expr>),
    Intrinsic(Intrinsic, Vec<Expr>),
    /// What has no translation, with the variables that it names.
    Refused(Refusal, Vec<VariableId>),
    /// A call that never returns, with the variables that it names.
    NoReturn(Vec<VariableId>),
}

/// A function of the C library that is not written in C here.
#[derive(Clone, Copy)]
pub enum Intrinsic {
    Fma,
    /// `fmin` or `fmax`, which ignore a NaN.
    Extremum(BinOp),
    /// One that the loop language has too.
    Math(MathFunction),
    Memcpy,
    Memset,
}

#[derive(Clone)]
pub struct Stmt {
    pub kind: StmtKind,
    /// For a loop, an `if` or a `switch`, only the header.
    pub span: Span,
}

#[derive(Clone)]
pub enum StmtKind {
    Declare(VariableId, Option<Rc<Initializer>>),
    Expr(Expr),
    Block(Vec<Stmt>),
    /// The statements between `#pragma scop` and `#pragma endscop`.
    Scop(Vec<Stmt>),
    If(Expr, Box<[Vec<Stmt>; 2]>),
    Loop(Box<Loop>),
    Switch(Expr, Vec<Stmt>),
    /// The least and the greatest value of a `case`, or nothing for `default`.
    Case(Option<[Value; 2]>),
    Label(String),
    Goto(String),
    /// A directive such as `omp atomic`, without which the loops around it could not run in lanes.
    Ordering,
    Break,
    Continue,
    Return(Option<Expr>),
}

#[derive(Clone)]
pub struct Loop {
    pub init: Vec<Stmt>,
    pub condition: Expr,
    pub step: Vec<Stmt>,
    pub body: Vec<Stmt>,
    /// False for `do`.
    pub tests_first: bool,
    pub hints: Hints,
    /// The variables whose updates may be regrouped.
    pub reductions: Vec<VariableId>,
    /// With its body.
    pub whole: Span,
    /// Whether a directive of OpenMP that is more than `simd` stands before it or in it.
    pub has_threads: bool,
    /// Whether its directive also speaks for the loops inside it.
    pub binds_inner_loops: bool,
}

/// Either kind of node.
#[derive(Clone, Copy)]
pub enum Node<'a> {
    Stmt(&'a Stmt),
    Expr(&'a Expr),
}

impl<'a> Node<'a> {
    pub fn for_each_child(self, visit: &mut dyn FnMut(Node<'a>)) {
        let (exprs, blocks): (&[Expr], &[&[Stmt]]) = match self {
            Node::Expr(expr) => match &expr.kind {
                ExprKind::Deref(a)
                | ExprKind::Member(a, _)
                | ExprKind::AddressOf(a)
                | ExprKind::Decay(a)
                | ExprKind::Convert { operand: a, .. }
                | ExprKind::Unary(_, a)
                | ExprKind::Step { target: a, .. } => (std::slice::from_ref(a), &[]),
                ExprKind::Binary(_, pair)
                | ExprKind::Compare(_, pair)
                | ExprKind::Offset(_, pair)
                | ExprKind::Distance(pair)
                | ExprKind::Assign(pair) => (&pair[..], &[]),
                ExprKind::Conditional(parts) => (&parts[..], &[]),
                ExprKind::Sequence(block, last) => (std::slice::from_ref(last), &[block]),
                ExprKind::Call(_, args) | ExprKind::Intrinsic(_, args) => (args, &[]),
                _ => (&[], &[]),
            },
            Node::Stmt(stmt) => match &stmt.kind {
                StmtKind::Declare(_, Some(parts)) => {
                    return parts.iter().for_each(|(_, value)| visit(Node::Expr(value)));
                }
                StmtKind::Expr(a) | StmtKind::Return(Some(a)) => (std::slice::from_ref(a), &[]),
                StmtKind::Block(block) | StmtKind::Scop(block) => (&[], &[block]),
                StmtKind::If(a, arms) => (std::slice::from_ref(a), &[&arms[0], &arms[1]]),
                StmtKind::Switch(a, block) => (std::slice::from_ref(a), &[block]),
                StmtKind::Loop(l) => {
                    (std::slice::from_ref(&l.condition), &[&l.init, &l.body, &l.step])
                }
                _ => (&[], &[]),
            },
        };
        exprs.iter().for_each(|expr| visit(Node::Expr(expr)));
        blocks.iter().copied().flatten().for_each(|stmt| visit(Node::Stmt(stmt)));
    }

    /// Whether `test` holds for this node or any below it.
    pub fn any(self, test: &mut dyn FnMut(Node<'a>) -> bool) -> bool {
        let mut found = test(self);
        self.for_each_child(&mut |child| found = found || child.any(test));
        found
    }

    /// The variables that this node itself names.
    pub fn variables(self) -> &'a [VariableId] {
        match self {
            Node::Expr(Expr { kind: ExprKind::Variable(id), .. }) => std::slice::from_ref(id),
            Node::Expr(Expr {
                kind: ExprKind::Refused(_, named) | ExprKind::NoReturn(named),
                ..
            }) => named,
            _ => &[],
        }
    }
}

impl Function {
    /// Whether one of its parameters, or a variable that it uses, has this name.
    pub fn has_variable(&self, unit: &Unit, name: &str) -> bool {
        let is_named = |ids: &[VariableId]| ids.iter().any(|&id| unit.variables[id].name == name);
        is_named(&self.params)
            || self.body.iter().any(|it| Node::Stmt(it).any(&mut |node| is_named(node.variables())))
    }
}

impl Expr {
    pub fn constant(value: impl Into<Value>, span: Span) -> Expr {
        let value = value.into();
        Expr { kind: ExprKind::Const(value), ty: Type::Scalar(value.ty()), span }
    }

    /// The value of a constant expression.
    pub fn evaluate(&self, unit: &Unit) -> Option<Value> {
        match &self.kind {
            ExprKind::Const(value) => Some(*value),
            ExprKind::Variable(id) => {
                let variable = &unit.variables[*id];
                let fixed =
                    variable.is_const && variable.is_static && variable.ty.as_scalar().is_some();
                // The initializer of a static variable has been reduced to constants.
                match variable.initializer.as_deref().filter(|_| fixed)?[..] {
                    [(_, Expr { kind: ExprKind::Const(value), .. })] => Some(value),
                    _ => None,
                }
            }
            ExprKind::Convert { operand, .. } => {
                let value = operand.evaluate(unit)?;
                Some(match self.ty.as_scalar()? {
                    Scalar::Bool => CmpOp::Ne.eval(value, Value::zero(value.ty())).into(),
                    scalar => value.cast(scalar),
                })
            }
            ExprKind::Unary(op, a) => Some(op.eval(a.evaluate(unit)?)),
            ExprKind::Binary(op, pair) => op.eval(pair[0].evaluate(unit)?, pair[1].evaluate(unit)?),
            ExprKind::Compare(op, pair) => {
                Some(op.eval(pair[0].evaluate(unit)?, pair[1].evaluate(unit)?).into())
            }
            ExprKind::Conditional(parts) => {
                parts[if parts[0].evaluate(unit)?.is_true() { 1 } else { 2 }].evaluate(unit)
            }
            _ => None,
        }
    }
}
