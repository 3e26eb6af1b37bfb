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
//! | `execute` | Runs the statements |

mod execute;
mod graph;
mod logic;

use std::collections::BTreeMap;

use stripmine_ir::loops::{Expr, Label, Place, VarId};

pub use graph::{Def, ValueId, Values};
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
    /// The comparisons, the loads, and the divisions that can fail.
    pub evaluations: Vec<Evaluation<'a>>,
    pub accesses: Vec<Access<'a>>,
    /// What the mutable variables held when they were read.
    reads: Vec<ValueId>,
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
        self.values.parts_of_all(self.reads.clone()).contains(&value)
    }

    /// Whether computing `value` before the loop shows no fault that the first iteration lacks.
    pub fn is_safe_to_hoist(&self, value: ValueId) -> bool {
        let is_certain =
            |part| self.evaluations.iter().any(|it| it.value == part && it.reach == Values::TRUE);
        self.values.parts(value).into_iter().all(|it| !self.values.may_fail(it) || is_certain(it))
    }
}
