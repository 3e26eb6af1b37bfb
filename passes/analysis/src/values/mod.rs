//! One iteration of a loop in gated SSA form, with value numbering.
//!
//! The loop IR stays a tree of statements. This analysis runs an iteration symbolically and gives
//! each scalar a node in a graph, after Ballance, Maccabe and Ottenstein, "The program dependence
//! web" (1990). Equal computations share a node. Where the arms of an `if` or the jumps to a label
//! join there is a `select`, and what a loop carries starts as a *header* value.
//!
//! ```text
//! if x[i] > 0 { k += 1; }                        both give
//!                                                k' = select(0 < x[i], header(k) + 1, header(k))
//! if x[i] <= 0 { continue; }
//! let next = 1 + k; k = next;
//! ```
//!
//! So temporaries, the order of statements and the spelling of control flow do not show.
//!
//! | File | Its job |
//! |---|---|
//! | `graph` | The nodes, their numbering, and the way back to an expression |
//! | `logic` | Conditions in a normal form, and what a value becomes where a condition holds |
//! | `algebra` | The rules for integers |
//! | `execute` | Runs the statements |

mod algebra;
mod execute;
mod graph;
mod logic;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use stripmine_ir::loops::{Block, Expr, Kernel, Label, Place, Stmt, VarId, edit};

pub use graph::{Def, Load, ValueId, Values};
pub use logic::Premise;

/// What one iteration of a loop computes from the values with which it starts.
pub struct Iteration<'a> {
    pub values: Values,
    pub label: Label,
    /// Each variable that outlives an iteration, with its value if control comes round again.
    pub next: BTreeMap<VarId, ValueId>,
    /// The condition that control comes round again. The range of a `for` is no part of it.
    pub repeats: ValueId,
    /// The condition that control gets to each statement at the top of the body.
    pub reaches: Vec<ValueId>,
    /// Every expression and subexpression, in the order in which they are evaluated.
    pub evaluations: Vec<Evaluation<'a>>,
    pub accesses: Vec<Access<'a>>,
    /// The header values of inner loops, each with its value on entry and on the back edge.
    pub(crate) inner_headers: FxHashMap<ValueId, [ValueId; 2]>,
    /// For each inner loop, the values that decide how often it goes round.
    inner_controls: FxHashMap<Label, Vec<ValueId>>,
    /// What statements other than stores return, require or allocate, and when they do.
    outputs: Vec<ValueId>,
}

/// Whether a store to one parameter may change another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Aliasing {
    #[default]
    Possible,
    /// Whoever asks has a guard for that.
    Excluded,
}

#[derive(Clone, Copy)]
pub struct Evaluation<'a> {
    pub expr: &'a Expr,
    pub value: ValueId,
    /// The condition under which it is evaluated.
    pub reach: ValueId,
}

/// A load or a store.
#[derive(Clone)]
pub struct Access<'a> {
    pub place: &'a Place,
    pub indices: Vec<ValueId>,
    /// What is loaded or stored.
    pub value: ValueId,
    pub is_store: bool,
    /// The condition under which it is made.
    pub reach: ValueId,
}

impl Iteration<'_> {
    /// The value of a carried variable at the top of the iteration.
    pub fn header(&self, var: VarId) -> ValueId {
        self.values.find(&Def::Header(self.label, var)).expect("the loop carries the variable")
    }

    /// The variable of which `value` is the header value in this loop.
    pub fn as_header(&self, value: ValueId) -> Option<VarId> {
        match *self.values.def(value) {
            Def::Header(label, var) if label == self.label => Some(var),
            _ => None,
        }
    }

    /// All that must hold for control to come round again.
    pub fn conditions_to_repeat(&self) -> Vec<ValueId> {
        self.values.conjuncts(self.repeats)
    }

    /// Whether a statement reads `value`, or something that is computed from it.
    pub fn is_read(&self, value: ValueId) -> bool {
        self.sources(self.evaluations.iter().map(|it| it.value).collect()).contains(&value)
    }

    /// These values and all that they depend on, through inner loops too.
    pub fn sources(&self, values: Vec<ValueId>) -> Vec<ValueId> {
        self.values.closure(values, |value| match self.inner_headers.get(&value) {
            Some(inputs) => inputs.to_vec(),
            None => self.control_of(value),
        })
    }

    /// What the counter or a result of an inner loop depends on beside its operands.
    pub(crate) fn control_of(&self, value: ValueId) -> Vec<ValueId> {
        match *self.values.def(value) {
            Def::Counter(label, _) if let Some(all) = self.inner_controls.get(&label) => {
                vec![all[0]]
            }
            Def::Final(label, _) => self.inner_controls[&label].clone(),
            _ => Vec::new(),
        }
    }

    /// The values that matter outside the iteration, other than those of the carried variables.
    pub fn effects(&self) -> impl Iterator<Item = ValueId> {
        let stores = self.accesses.iter().filter(|access| access.is_store);
        let stored = stores.flat_map(|it| it.indices.iter().copied().chain([it.value, it.reach]));
        let controls = self.inner_controls.values().flatten().copied();
        stored.chain(controls).chain(self.outputs.iter().copied()).chain([self.repeats])
    }

    /// `value` as an expression of the loop variable and of invariants, which cannot fail. It may load
    /// a field of a record, which is invariant only if nothing overlaps that.
    pub fn in_terms_of_counter(&self, kernel: &Kernel, value: ValueId) -> Option<Expr> {
        let counter = &mut |part| match *self.values.def(part) {
            Def::Counter(label, var) if label == self.label => Some(kernel.read(var)),
            _ => None,
        };
        self.values.to_expr(value, counter).filter(|expr| !expr.can_fail())
    }

    /// A copy of `body`, which is that of this iteration, with what `replacement` gives for a value
    /// wherever a variable is read that has it.
    pub fn with_replaced(
        &self,
        body: &[Stmt],
        replacement: impl Fn(ValueId) -> Option<Expr>,
    ) -> Block {
        let reads = self.evaluations.iter().filter(|it| it.expr.as_var().is_some());
        let values: FxHashMap<*const Expr, ValueId> =
            reads.map(|it| (it.expr as _, it.value)).collect();
        edit::copy_with(body, |expr| replacement(*values.get(&(expr as _))?))
    }

    /// An expression of the source that has this value.
    pub fn expression(&self, value: ValueId) -> Option<&Expr> {
        self.evaluations.iter().find(|it| it.value == value).map(|it| it.expr)
    }

    /// Whether computing `value` before the loop shows no fault that the first iteration lacks.
    pub fn is_safe_to_hoist(&self, value: ValueId) -> bool {
        let is_certain =
            |part| self.evaluations.iter().any(|it| it.value == part && it.reach == Values::TRUE);
        self.values.parts(value).into_iter().all(|it| !self.values.may_fail(it) || is_certain(it))
    }
}
