//! Finds what every name means and what type every expression has.
//!
//! Each item is checked once, on its own, whoever calls it. The checker knows the ranks of arrays
//! but not their extents, so it never needs the value of a constant.

mod calls;
mod directives;
mod exprs;
mod infer;
mod items;
mod order;
mod places;
mod scope;
mod stmts;

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::{Arena, Diagnostic, FaultKind, Scalar, Span, Value};

use crate::builtin::Builtin;
use crate::limits::MAX_ERRORS;
use crate::syntax::ast::{ExprId, File, ItemId, Name};
use infer::{Inference, TypeVar};
use scope::Scope;

/// What the checker learnt. A parameter, size or variable is known by the span that declares it.
pub struct Facts<'s> {
    pub meanings: Arena<ExprId, Meaning>,
    /// The type of every scalar variable.
    pub local_types: FxHashMap<Span, Scalar>,
    /// The sizes of each function, as the extents where they first stand alone.
    pub sizes: Arena<ItemId, Vec<Name<'s>>>,
    /// The loop steps that depend on no variable.
    pub constant_steps: FxHashSet<ExprId>,
    pub records: FxHashMap<&'s str, ItemId>,
    /// The index of each field, by the names of its record and itself.
    pub fields: FxHashMap<(&'s str, &'s str), usize>,
    /// Every item, after all those that it uses.
    pub order: Vec<ItemId>,
}

/// What a literal, a place or a call stands for.
#[derive(Clone, Copy)]
pub enum Meaning {
    None,
    Literal(Value),
    Local(Span),
    Item(ItemId),
    Builtin(Builtin),
    Require(FaultKind),
}

struct Checker<'f, 's> {
    file: &'f File<'s>,
    facts: Facts<'s>,
    errors: Vec<Diagnostic>,
    constants: FxHashMap<&'s str, ItemId>,
    functions: FxHashMap<&'s str, ItemId>,
    /// The items that each item names, and where.
    uses: Arena<ItemId, Vec<(ItemId, Span)>>,

    /// How many operations each item has, without those of its callees.
    operations: Arena<ItemId, usize>,

    // The rest is about the item that is being checked.
    item: ItemId,
    scope: Scope<'s>,
    types: Inference,
    pending: exprs::Pending,
    /// The loops and labelled blocks around the current statement.
    targets: Vec<stmts::Target<'s>>,
    /// Every use of a variable so far, to tell which expressions are constant.
    variable_uses: Vec<Name<'s>>,
}

/// The type of a name or a place.
#[derive(Clone, Copy)]
enum Ty {
    Scalar(TypeVar),
    /// An array, or a record if the rank is 0.
    Memory(Element, usize),
    /// An error has been reported, and no other should follow from it.
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Element {
    Scalar(Scalar),
    Record(ItemId),
}

pub fn check<'s>(file: &File<'s>) -> Result<Facts<'s>, Vec<Diagnostic>> {
    let facts = Facts {
        meanings: file.exprs.side_table(Meaning::None),
        local_types: FxHashMap::default(),
        sizes: file.items.side_table(Vec::new()),
        constant_steps: FxHashSet::default(),
        records: FxHashMap::default(),
        fields: FxHashMap::default(),
        order: Vec::new(),
    };
    let mut checker = Checker {
        file,
        facts,
        errors: Vec::new(),
        constants: FxHashMap::default(),
        functions: FxHashMap::default(),
        uses: file.items.side_table(Vec::new()),
        operations: file.items.side_table(0),
        item: ItemId(0),
        scope: Scope::default(),
        types: Inference::new(),
        pending: exprs::Pending::default(),
        targets: Vec::new(),
        variable_uses: Vec::new(),
    };
    checker.declare_items();
    file.items.ids().for_each(|item| checker.check_item(item));
    match order::sort(file, &checker.uses) {
        Ok(order) => checker.facts.order = order,
        Err(cycle) => checker.report(*cycle),
    }
    checker.check_inlined_sizes();
    checker.errors.sort_by_key(|error| error.span.start);
    if checker.errors.is_empty() { Ok(checker.facts) } else { Err(checker.errors) }
}

impl<'s> Checker<'_, 's> {
    fn report(&mut self, error: Diagnostic) {
        if !self.has_given_up() {
            self.errors.push(error);
        }
    }

    fn error(&mut self, span: Span, message: impl Into<String>) {
        self.report(Diagnostic::error(span, message));
    }

    /// Whether further errors would be dropped, so that searching for a suggestion is a waste.
    fn has_given_up(&self) -> bool {
        self.errors.len() >= MAX_ERRORS
    }

    fn span(&self, expr: ExprId) -> Span {
        self.file.exprs[expr].span
    }

    fn text(&self, expr: ExprId) -> &'s str {
        &self.file.text[self.span(expr).range()]
    }
}
