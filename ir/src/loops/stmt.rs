//! Statements.

use super::{ArrayId, Expr, Label, Place, VarId};
use crate::{FaultKind, Span};

pub type Block = Vec<Stmt>;

#[derive(Clone, Debug)]
pub struct Stmt {
    pub kind: StmtKind,
    /// For a loop or an `if`, only the header. That of a loop is its origin.
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum StmtKind {
    /// Declares a variable for the rest of the block.
    Let(VarId, Expr),
    Assign(VarId, Expr),
    Store(Place, Expr),
    /// Declares a local array for the rest of the block, after its
    /// [`extent_checks`](super::Kernel::extent_checks). One that is not `zeroed` is scratch memory
    /// that a pass promises to write before it reads.
    Alloc {
        array: ArrayId,
        zeroed: bool,
    },
    If {
        condition: Expr,
        then: Block,
        otherwise: Block,
    },
    For(Box<For>),
    While(Box<While>),
    /// A block that `break` can leave, as an inlined `return` does.
    Block(Label, Block),
    Break(Label),
    Continue(Label),
    Return(Vec<Expr>),
    Require(Box<Requirement>),
    /// Calls the C function at the first `i64` with the other three, and declares an immutable
    /// variable for the `i64` that it returns. It may write any view or parameter.
    Call(VarId, Box<[Expr; 4]>),
}

/// The bounds and the step are `i64`s, evaluated once on entry.
#[derive(Clone, Debug)]
pub struct For {
    pub label: Label,
    /// Declared by this loop, and immutable.
    pub var: VarId,
    pub start: Expr,
    pub end: Expr,
    pub inclusive: bool,
    /// A non-zero [`Const`](super::ExprKind::Const), which counts down if it is negative. Any other
    /// expression must turn out positive, or it is a fault.
    pub step: Expr,
    pub hints: Hints,
    pub body: Block,
}

#[derive(Clone, Debug)]
pub struct While {
    pub label: Label,
    pub condition: Expr,
    pub hints: Hints,
    pub body: Block,
}

/// The directives on a loop. `@fast` is not one of them: it is a flag on each operation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hints {
    pub ivdep: bool,
    pub vectorize: Vectorize,
    pub unroll: Option<u32>,
    pub tile: Vec<i64>,
    /// Set by a pass: the iterations are independent, and this many threads are to share them.
    pub parallel: Option<u32>,
    /// Set by a pass: the loop runs only if a test at run time rules out a faster version of it.
    pub is_fallback: bool,
    /// Set by [`Hints::keep_small`]: `vectorize` and `unroll` are no directives of the author.
    pub is_kept_small: bool,
}

impl Hints {
    /// For a border or a loop over tiles, which would gain nothing from lanes or from unrolling.
    pub fn keep_small(&mut self) {
        (self.vectorize, self.unroll, self.is_kept_small) = (Vectorize::Never, Some(1), true);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Vectorize {
    /// The cost model decides.
    #[default]
    Auto,
    /// `@scalar`
    Never,
    /// `@vectorize` or `@vectorize(lanes)`
    Always { lanes: Option<u32> },
    /// A pass shaped the loop for this many lanes. If they are not legal, it stays scalar.
    Preferred { lanes: u32 },
}

/// A fault unless the condition holds.
#[derive(Clone, Debug)]
pub struct Requirement {
    pub condition: Expr,
    pub kind: FaultKind,
    pub subject: String,
    /// The `i64`s that the fault reports. They cannot fail themselves.
    pub values: [Expr; 2],
}

impl Stmt {
    pub fn new(kind: StmtKind, span: Span) -> Stmt {
        Stmt { kind, span }
    }

    pub fn as_for(&self) -> Option<&For> {
        if let StmtKind::For(for_loop) = &self.kind { Some(for_loop) } else { None }
    }

    pub fn is_loop(&self) -> bool {
        matches!(self.kind, StmtKind::For(_) | StmtKind::While(_))
    }

    pub fn hints(&self) -> Option<&Hints> {
        match &self.kind {
            StmtKind::For(for_loop) => Some(&for_loop.hints),
            StmtKind::While(while_loop) => Some(&while_loop.hints),
            _ => None,
        }
    }

    pub fn hints_mut(&mut self) -> Option<&mut Hints> {
        match &mut self.kind {
            StmtKind::For(for_loop) => Some(&mut for_loop.hints),
            StmtKind::While(while_loop) => Some(&mut while_loop.hints),
            _ => None,
        }
    }

    /// The label that this loop or block declares.
    pub fn label(&self) -> Option<Label> {
        match &self.kind {
            StmtKind::For(for_loop) => Some(for_loop.label),
            StmtKind::While(while_loop) => Some(while_loop.label),
            StmtKind::Block(label, _) => Some(*label),
            _ => None,
        }
    }

    /// The variable that this `let`, `for` or call declares.
    pub fn declared_var(&self) -> Option<VarId> {
        match &self.kind {
            StmtKind::Let(var, _) | StmtKind::Call(var, _) => Some(*var),
            StmtKind::For(for_loop) => Some(for_loop.var),
            _ => None,
        }
    }
}

impl For {
    /// `for var in start..end { body }`
    pub fn new(label: Label, var: VarId, start: Expr, end: Expr, body: Block) -> For {
        let (inclusive, step, hints) = (false, Expr::int(1), Hints::default());
        For { label, var, start, end, inclusive, step, hints, body }
    }

    pub fn counts_down(&self) -> bool {
        self.step.as_int().is_some_and(|step| step < 0)
    }

    /// Replaces the step by one of the same value, and tells whether it could. A negative constant counts
    /// down, where any other negative step is a fault, so no step may become one.
    pub fn rewrite_step(&mut self, step: Expr) -> bool {
        let keeps_direction =
            step.as_int().is_some_and(|step| step > 0) || step.any(&mut |e| e.as_var().is_some());
        if keeps_direction {
            self.step = step;
        }
        keeps_direction
    }
}
