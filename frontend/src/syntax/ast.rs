//! The syntax tree. Expressions live in an arena, so that what the checker learns about them can
//! live in side tables.

use stripmine_ir::loops::Access;
use stripmine_ir::{Arena, BinOp, CmpOp, Scalar, Span, UnOp, define_id};

use super::Literal;

define_id!(ItemId);
define_id!(ExprId);

pub struct File<'s> {
    pub text: &'s str,
    pub items: Arena<ItemId, Item<'s>>,
    pub exprs: Arena<ExprId, Expr<'s>>,
}

#[derive(Clone, Copy)]
pub struct Name<'s> {
    pub text: &'s str,
    pub span: Span,
}

pub struct Item<'s> {
    pub name: Name<'s>,
    pub kind: ItemKind<'s>,
}

pub enum ItemKind<'s> {
    Const { ty: Type<'s>, value: ExprId },
    Record { packed: bool, fields: Vec<(Name<'s>, Type<'s>)> },
    Function(Function<'s>),
}

/// A `fn` or a `kernel`.
pub struct Function<'s> {
    pub is_kernel: bool,
    pub directives: Vec<Directive<'s>>,
    pub params: Vec<Param<'s>>,
    pub results: Vec<Scalar>,
    pub body: Block<'s>,
    /// The closing brace.
    pub end: Span,
}

pub struct Param<'s> {
    pub name: Name<'s>,
    pub access: Access,
    pub restrict: bool,
    pub ty: Type<'s>,
}

pub struct Type<'s> {
    pub element: Element<'s>,
    pub shape: Vec<ExprId>,
    pub span: Span,
}

#[derive(Clone, Copy)]
pub enum Element<'s> {
    Scalar(Scalar),
    Record(Name<'s>),
}

pub struct Directive<'s> {
    pub name: &'s str,
    pub args: Vec<ExprId>,
    pub span: Span,
}

pub type Block<'s> = Vec<Stmt<'s>>;

pub struct Stmt<'s> {
    pub kind: StmtKind<'s>,
    /// For a loop or an `if`, only the header.
    pub span: Span,
}

pub enum StmtKind<'s> {
    Let(Box<Let<'s>>),
    /// `let (a, b) = call;`
    Destructure(Vec<Name<'s>>, ExprId),
    Assign {
        target: ExprId,
        op: Option<BinOp>,
        value: ExprId,
    },
    Loop(Box<Loop<'s>>),
    /// An `if` with all its `else if`s, and the last `else`.
    If(Vec<Arm<'s>>, Block<'s>),
    Labelled(Name<'s>, Block<'s>),
    Break(Option<Name<'s>>),
    Continue(Option<Name<'s>>),
    /// It is `bare` if it is an expression at the end of a block.
    Return {
        values: Vec<ExprId>,
        bare: bool,
    },
    Call(ExprId),
}

pub struct Let<'s> {
    pub name: Name<'s>,
    pub mutable: bool,
    pub ty: Option<Type<'s>>,
    pub value: Option<ExprId>,
}

pub struct Loop<'s> {
    pub directives: Vec<Directive<'s>>,
    pub label: Option<Name<'s>>,
    pub header: Header<'s>,
    pub body: Block<'s>,
}

pub enum Header<'s> {
    For(Range<'s>),
    While(ExprId),
}

pub struct Range<'s> {
    pub var: Name<'s>,
    pub start: ExprId,
    pub end: ExprId,
    pub inclusive: bool,
    pub step: Option<ExprId>,
}

pub struct Arm<'s> {
    pub condition: ExprId,
    pub body: Block<'s>,
    pub header: Span,
}

pub struct Expr<'s> {
    pub kind: ExprKind<'s>,
    pub span: Span,
}

pub enum ExprKind<'s> {
    Literal(Literal<'s>),
    Bool(bool),
    /// A name, with the subscripts and fields that follow it.
    Place(Name<'s>, Vec<Step<'s>>),
    Call(Name<'s>, Vec<ExprId>),
    Paren(ExprId),
    Unary(UnOp, ExprId),
    Binary(Operator, ExprId, ExprId),
    Cast(ExprId, Scalar),
    /// Conditions with their values, and the value of the last `else`.
    If(Vec<(ExprId, ExprId)>, ExprId),
    /// Only as what is returned.
    Tuple(Vec<ExprId>),
    /// Only as the value of a constant.
    List(Vec<ExprId>),
    /// Only as the value of a constant.
    Bytes(Vec<u8>),
}

#[derive(Clone, Copy)]
pub enum Step<'s> {
    Subscript(ExprId),
    Field(Name<'s>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Arithmetic(BinOp),
    Compare(CmpOp),
    And,
    Or,
}

impl<'s> File<'s> {
    pub fn new(text: &'s str) -> File<'s> {
        File { text, items: Arena::default(), exprs: Arena::default() }
    }

    pub fn function(&self, item: ItemId) -> Option<&Function<'s>> {
        if let ItemKind::Function(function) = &self.items[item].kind {
            Some(function)
        } else {
            None
        }
    }

    /// The name that `expr` consists of, if it is no more than that.
    pub fn bare_name(&self, expr: ExprId) -> Option<Name<'s>> {
        match &self.exprs[expr].kind {
            ExprKind::Place(name, steps) if steps.is_empty() => Some(*name),
            _ => None,
        }
    }

    /// Splits `a + b - c` into `a` and the operations that apply to it in turn. A flat sum is as
    /// deep as it is long, so walks loop over this instead of recursing to the left.
    pub fn left_spine(&self, mut expr: ExprId) -> (ExprId, impl Iterator<Item = ExprId> + use<>) {
        let mut operations = Vec::new();
        while let ExprKind::Binary(_, left, _) | ExprKind::Cast(left, _) = self.exprs[expr].kind {
            operations.push(expr);
            expr = left;
        }
        (expr, operations.into_iter().rev())
    }
}

impl Type<'_> {
    pub fn as_scalar(&self) -> Option<Scalar> {
        match self.element {
            Element::Scalar(scalar) if self.shape.is_empty() => Some(scalar),
            _ => None,
        }
    }
}

impl Function<'_> {
    pub fn is_fast(&self) -> bool {
        self.directives.iter().any(|directive| directive.name == "fast")
    }
}
