//! The dependence graph: which accesses must stay in which order.
//!
//! A dependence is a pair of accesses to one element or variable, at least one a write, in two
//! different executions of statements. The graph has one edge for each pair of references and each
//! loop that can carry a dependence between them.
//!
//! | File | Its job |
//! |---|---|
//! | `region` | Collects the statements, loops, conditions and references |
//! | `subscript` | Makes subscripts affine, and recovers `a[i, j]` from `a[i * n + j]` |
//! | `counters` | Puts `2 * i` for a `j` that goes up by 2, in a thorough query |
//! | `equation` | States when two references meet |
//! | `quick` | ZIV, strong SIV, GCD and Banerjee, which settle most pairs |
//! | `encode`, `exact` | Puts the rest to the integer sets |
//! | `pairs` | Answers other questions about one dependence, for the schedules of nests |
//! | `build` | Asks about every pair |
//! | `witness`, `roles`, `describe`, `space` | For people: an example, a name, words, a picture |
//! | `trace` | Finds an example by running the kernel, where the sets cannot |
//! | `out_of_bounds` | Warns, with the same sets |

mod build;
mod counters;
mod describe;
mod encode;
mod equation;
mod exact;
mod out_of_bounds;
mod pairs;
mod quick;
mod region;
mod roles;
mod space;
mod subscript;
mod trace;
mod witness;

use petgraph::graph::{DiGraph, NodeIndex};
use stripmine_ir::loops::{ArrayId, Expr, ExprKind};

use self::subscript::Subscript;
use crate::{Affine, Term};

pub use out_of_bounds::{out_of_bounds_warnings, underruns};
pub use region::{Accessed, Loop, LoopId, Reference, ReferenceId, Region, Statement};
pub use roles::Role;
pub use space::IterationSpace;
pub use subscript::avoid_zero_divisor;
pub use witness::{Evidence, Witness};

/// Different arrays count as disjoint, and the loops around the region as standing still.
pub struct DependenceGraph<'a> {
    pub region: Region<'a>,
    /// Node `n` is `region.statements[n]`.
    pub graph: DiGraph<(), Dependence>,
    /// The graph is right only if all of these hold.
    pub guards: Vec<Guard>,
}

#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Two arrays of one type and row length that are taken to be one and the same.
    pub identical: Option<(ArrayId, ArrayId)>,
    /// Whether the graph may rely on conditions, which the caller must then add to the assumptions.
    pub guards: bool,
    /// Leave out the assumed dependences that a loop with `@ivdep` carries backwards.
    pub obey_ivdep: bool,
    /// Also check the dependences that the quick tests find against all bounds and conditions,
    /// follow counters, and allow far more work.
    /// Without this, there may be edges that no run can show. With it, one that
    /// needs a stride of zero is shown rather than guarded against.
    pub thorough: bool,
    /// Leave open what the quick tests cannot decide.
    pub hasty: bool,
}

/// The pairs of references that the graph of a report is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    All,
    /// Those with a loop around both. A series of loops has far fewer of these.
    WithinLoops,
}

/// The region has more pairs of references, or more dependences, than the budget allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooLarge;

/// A condition on the sizes and scalar parameters, which cannot fail.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Guard {
    pub condition: Expr,
    /// It only says that a subscript does not overflow.
    pub against_overflow: bool,
}

#[derive(Clone, Debug)]
pub struct Dependence {
    pub kind: DependenceKind,
    /// The access that happens first.
    pub from: ReferenceId,
    pub to: ReferenceId,
    /// The depth in the region of the loop that carries it, from 1, or 0 if no loop does.
    pub level: usize,
    /// One for each loop of the region that is around both references.
    pub components: Vec<Component>,
    /// The distance at `level`, if that is not a constant but does not change while the loop runs.
    /// The dependence exists only where this is positive. Evaluating it may fail.
    pub symbolic_distance: Option<Affine>,
    /// False if it depends on data or on the value of a parameter whether the references meet.
    pub proven: bool,
    pub test: Test,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DependenceKind {
    /// Read after write: a value flows.
    Raw,
    War,
    Waw,
}

/// How a dependence moves along one loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Component {
    pub direction: Direction,
    /// The change of the loop variable divided by the step, if that is a constant.
    pub distance: Option<i64>,
}

/// How the iteration of the first access compares with that of the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Less,
    Equal,
    Greater,
    LessOrEqual,
    GreaterOrEqual,
    Any,
}

/// What found a dependence. The GCD and Banerjee tests can only rule one out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    Scalar,
    Ziv,
    StrongSiv,
    Omega,
    Undecided,
}

impl DependenceGraph<'_> {
    pub fn dependences(&self) -> impl Iterator<Item = &Dependence> {
        self.graph.edge_weights()
    }

    /// The statements of the first and of the second access.
    pub fn statements_of(&self, dependence: &Dependence) -> [NodeIndex; 2] {
        [dependence.from, dependence.to].map(|end| self.region.references[end].statement)
    }

    /// Whether the subscripts of the two accesses move in step, so that constant distances describe
    /// every iteration. In the first row, `x[0, j - 1]` also reads what `x[i, j]` has just written,
    /// but in no other.
    pub fn is_uniform(&self, dependence: &Dependence) -> bool {
        let region = &self.region;
        let [from, to] = [dependence.from, dependence.to].map(|end| &region.references[end]);
        let is_linear = |term: &Term| {
            matches!(term, Term::Var(var) if region.loop_of.contains_key(var))
                || region.effects.is_invariant_term(term)
        };
        let in_step = |(a, b): (&Subscript, &Subscript)| {
            a.form.terms().eq(b.form.terms()) && a.form.terms().all(|(term, _)| is_linear(term))
        };
        dependence.test == Test::StrongSiv
            || from.subscripts.iter().zip(&to.subscripts).all(in_step)
    }

    /// The loop that carries `dependence`.
    pub fn carrier(&self, dependence: &Dependence) -> Option<LoopId> {
        let loops = self.region.loops_around(dependence.from);
        dependence.level.checked_sub(1).map(|depth| loops[depth])
    }
}

impl Guard {
    /// The condition, as a statement about true integers.
    pub fn inner(&self) -> &Expr {
        if let ExprKind::Exact(inner) = &self.condition.kind { inner } else { &self.condition }
    }
}

impl Dependence {
    /// The number of iterations of the carrying loop between the accesses, if it is a constant.
    pub fn distance(&self) -> Option<i64> {
        self.level.checked_sub(1).map_or(Some(0), |depth| self.components[depth].distance)
    }
}

impl Component {
    const SAME: Component = Component { direction: Direction::Equal, distance: Some(0) };
    const LATER: Component = Component { direction: Direction::Less, distance: None };
    const ANY: Component = Component { direction: Direction::Any, distance: None };

    /// For a variable that moves by `least..=greatest` in the direction of its loop.
    fn moving(least: Option<i64>, greatest: Option<i64>, step: Option<i64>) -> Component {
        let direction = match (least.unwrap_or(-1).signum(), greatest.unwrap_or(1).signum()) {
            (0, 0) => return Component::SAME,
            (1, _) => Direction::Less,
            (_, -1) => Direction::Greater,
            (0, _) => Direction::LessOrEqual,
            (_, 0) => Direction::GreaterOrEqual,
            _ => Direction::Any,
        };
        let constant = least.filter(|_| least == greatest).zip(step.and_then(i64::checked_abs));
        let distance = constant.filter(|(by, step)| by % step == 0).map(|(by, step)| by / step);
        Component { direction, distance }
    }
}

impl DependenceKind {
    pub fn name(self) -> &'static str {
        ["RAW", "WAR", "WAW"][self as usize]
    }
}

impl Direction {
    pub fn symbol(self) -> &'static str {
        ["<", "=", ">", "<=", ">=", "*"][self as usize]
    }
}

impl Test {
    pub fn name(self) -> &'static str {
        ["scalar", "ZIV", "strong SIV", "Omega", "undecided"][self as usize]
    }
}
