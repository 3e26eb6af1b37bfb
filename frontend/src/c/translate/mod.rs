//! From the C tree to one kernel of the loop IR.
//!
//! The translation is literal, and leaves the good looks to [`tidy`](super::tidy). Every loop
//! becomes a `while`, and no variable is declared: each is simply assigned. An expression's effects
//! go at the end of the current block, ahead of the statement that uses its value.
//!
//! The loop IR has no pointers. Which array a pointer points into is worked out here, and only its
//! position in that array is left to run time.

mod calls;
mod exits;
mod exprs;
mod inputs;
mod interface;
mod memory;
mod objects;
mod original;
mod outer_pointers;
mod pointers;
mod reach;
mod rows;
mod stmts;

use std::mem::replace;

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::loops::{self, ArrayId, Block, Expr, Kernel, Label, StmtKind, VarId};
use stripmine_ir::{Arena, Diagnostic, Scalar, Span};

pub use inputs::Outline;
pub use original::Original;
pub use outer_pointers::Remedy;

use super::nests::Dialect;
use super::tidy::{Role, Roles};
use super::tree::{FunctionId, Unit, VariableId};
use super::types::Type;
use super::{MAX_TREE_DEPTH, Refusal, Result, build};
use crate::limits::{MAX_NESTING, MAX_OPERATIONS};
use inputs::Input;
use objects::{Composite, CompositeId, Object, Value};
use outer_pointers::{Nulls, OuterPointer};
use pointers::{Cell, CellId};

#[derive(Clone, Copy)]
pub struct Settings {
    pub fast_math: bool,
    /// The length of the file itself. Spans beyond it are in its headers.
    pub own_bytes: usize,
    pub for_printing: bool,
    /// That of the C compiler, if the kernel is to run inside the program that it builds.
    pub dialect: Option<Dialect>,
}

pub struct Translator<'a> {
    unit: &'a Unit,
    settings: Settings,
    /// The function that is translated, or a part of which is.
    host: FunctionId,
    /// The [optional parameters](outer_pointers) that the kernel is to have.
    requested: &'a [&'a str],
    /// What earlier attempts have learned about the pointers from outside.
    remedies: &'a [Remedy],
    kernel: Kernel,
    roles: Roles,
    warnings: Vec<Diagnostic>,
    /// Runs first, and gives the variables that come from outside their values.
    prologue: Block,
    /// Where statements go.
    block: Block,
    /// The blocks around that one, outermost first.
    open: Vec<OpenBlock>,
    blocks_opened: usize,

    frame: Frame,
    /// Global and `static` variables, which all frames share.
    statics: FxHashMap<VariableId, Object>,
    inputs: Vec<Input>,
    /// Whether the kernel is a whole function, so that it starts with its parameters as they came.
    is_whole_function: bool,
    cells: Arena<CellId, Cell>,
    composites: Arena<CompositeId, Composite>,
    /// What each `void *` parameter has turned out to point to.
    revealed: FxHashMap<ArrayId, Type>,
    outer_pointers: Vec<OuterPointer>,
    nulls: Nulls,
    rows: Vec<rows::Row>,
    /// The arrays of pointers that stand for matrices, with their parameters.
    matrices: Vec<(inputs::Outsider, ArrayId)>,
    /// The sizes that stand for the extents of variable-length arrays.
    variable_extents: Vec<VarId>,
    exits: exits::Exits,
    reach: reach::Reach,
    /// Whether a square root has had a negative operand, if that would have set `errno`.
    domain_error: Option<VarId>,
    /// Whether a math function of ours stands for one of the C library.
    is_approximate: bool,

    /// Each `++` and `--` that waits for the next sequence point, so that it need not be named.
    deferred: Vec<(VarId, i64, Span)>,
    /// The old values of the objects that compound assignments are updating.
    current: Vec<Value>,
    /// The variables whose updates may be regrouped.
    reductions: FxHashSet<VariableId>,
    /// The number of [`Ordering`](super::tree::StmtKind::Ordering) directives so far.
    orderings: usize,
    callers: Vec<FunctionId>,
    depth: usize,
    operations: usize,
}

#[derive(Clone, Copy, PartialEq)]
struct OpenBlock {
    id: usize,
    repeats: bool,
}

/// What belongs to one call of a function.
#[derive(Default)]
struct Frame {
    variables: FxHashMap<VariableId, Object>,
    /// The labels ahead that `goto` can reach, each as the block that ends there.
    labels: Vec<(String, Label)>,
    break_to: Option<Label>,
    continue_with: Option<StmtKind>,
    exit: Exit,
    /// For a function of a header, the call in the user's file that stands for all its text.
    site: Option<Span>,
    /// Whether the function is in a header that the source includes, so that it needs no site.
    is_at_hand: bool,
}

/// What `return` does.
#[derive(Clone, Default)]
enum Exit {
    /// The kernel is only a part of the function.
    #[default]
    Region,
    Kernel,
    Inlined(Label, Option<Object>),
}

impl<'a> Translator<'a> {
    /// Runs `translate`, and again for as long as its refusal suggests a new remedy.
    pub fn attempt<T>(
        unit: &Unit,
        settings: Settings,
        host: FunctionId,
        requested: &[&str],
        translate: impl Fn(Translator) -> Result<T>,
    ) -> Result<T> {
        const MOST_REMEDIES: usize = 16;
        let mut remedies = Vec::new();
        loop {
            match translate(Translator::new(unit, settings, host, requested, &remedies)) {
                Err(Refusal { remedy: Some(remedy), .. })
                    if remedies.len() < MOST_REMEDIES && !remedies.contains(&*remedy) =>
                {
                    remedies.push(*remedy)
                }
                outcome => return outcome,
            }
        }
    }

    fn new(
        unit: &'a Unit,
        settings: Settings,
        host: FunctionId,
        requested: &'a [&'a str],
        remedies: &'a [Remedy],
    ) -> Translator<'a> {
        Translator {
            unit,
            settings,
            host,
            requested,
            remedies,
            kernel: Kernel::default(),
            roles: Roles::default(),
            warnings: Vec::new(),
            prologue: Block::new(),
            block: Block::new(),
            open: vec![OpenBlock { id: 0, repeats: false }],
            blocks_opened: 1,
            frame: Frame::default(),
            statics: FxHashMap::default(),
            inputs: Vec::new(),
            is_whole_function: false,
            cells: Arena::default(),
            composites: Arena::default(),
            revealed: FxHashMap::default(),
            outer_pointers: Vec::new(),
            nulls: Nulls::default(),
            rows: Vec::new(),
            matrices: Vec::new(),
            variable_extents: Vec::new(),
            exits: exits::Exits::default(),
            reach: reach::Reach::default(),
            domain_error: None,
            is_approximate: false,
            deferred: Vec::new(),
            current: Vec::new(),
            reductions: FxHashSet::default(),
            orderings: 0,
            callers: Vec::new(),
            depth: 0,
            operations: 0,
        }
    }

    fn span(&self, span: Span) -> Span {
        self.frame.site.filter(|_| !self.frame.is_at_hand).unwrap_or(span)
    }

    fn refuse<T>(&self, span: Span, reason: impl Into<String>) -> Result<T> {
        Err(Refusal::new(self.frame.site.unwrap_or(span), reason))
    }

    fn refuse_type<T>(&self, span: Span, ty: &Type) -> Result<T> {
        self.refuse(span, format!("it uses {}", self.unit.describe(ty)))
    }

    fn emit(&mut self, kind: StmtKind, span: Span) {
        self.reach.pass(&kind);
        self.block.push(loops::Stmt::new(kind, self.span(span)));
    }

    fn new_var(&mut self, name: &str, ty: Scalar, role: Role, span: Span) -> VarId {
        let var = self.kernel.new_var(name, ty, true, self.span(span));
        self.roles.insert(var, role);
        var
    }

    /// A variable that starts as zero, and that the kernel returns.
    fn new_result(&mut self, name: &str, ty: Scalar, role: Role, span: Span) -> VarId {
        let var = self.new_var(name, ty, role, span);
        self.prologue
            .push(loops::Stmt::new(StmtKind::Assign(var, build::zero(ty)), self.span(span)));
        var
    }

    /// Evaluates `value` now, and gives an expression for what it was.
    fn hold(&mut self, name: &str, value: Expr, role: Role) -> Expr {
        if value.as_const().is_some() {
            return value;
        }
        let span = value.span;
        let var = self.new_var(name, value.ty, role, span);
        self.emit(StmtKind::Assign(var, value), span);
        self.kernel.read(var)
    }

    /// Collects the statements that `build` emits, which may run once, or never, or, if `repeats`,
    /// many times.
    fn nested<T>(
        &mut self,
        repeats: bool,
        span: Span,
        build: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(Block, T)> {
        if self.open.len() > MAX_NESTING {
            return self.refuse(span, format!("its blocks nest more than {MAX_NESTING} deep"));
        }
        self.open.push(OpenBlock { id: self.blocks_opened, repeats });
        self.blocks_opened += 1;
        let outer = std::mem::take(&mut self.block);
        let result = build(self)?;
        self.open.pop();
        Ok((replace(&mut self.block, outer), result))
    }

    /// Like [`Translator::nested`], for statements that run only under a condition.
    fn arm<T>(
        &mut self,
        span: Span,
        build: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(Block, T)> {
        self.reach.conditions += 1;
        let result = self.nested(false, span, build);
        self.reach.conditions -= 1;
        result
    }

    /// One step of the recursion over the tree, within the limits on depth and size.
    fn step<T>(&mut self, span: Span, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        // One step makes a few operations.
        self.operations += 4;
        if self.operations > MAX_OPERATIONS {
            return self.refuse(span, "it is too large once its calls are inlined");
        }
        if self.depth > MAX_TREE_DEPTH {
            return self.refuse(span, "it nests too deeply once its calls are inlined");
        }
        self.depth += 1;
        let result = step(self);
        self.depth -= 1;
        result
    }
}
