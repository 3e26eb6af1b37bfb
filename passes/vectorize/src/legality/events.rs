//! Leaves the rare iterations of a loop to scalar code, so that the lanes can run the others.
//!
//! An arm that overwrites what its own condition tests makes itself ever less likely to run again:
//! it records a first match, or a new best. The lanes take such an *event* for an exit, so for them
//! the variables stand still. Scalar code runs the event, and hands back to the lanes. This follows
//! Baghsorkhi, Vasudevan and Wu, "FlexVec: auto-vectorization for irregular loops" (2016).
//!
//! ```text
//! if at < 0 || x[i] < x[at] { at = i; }      is to the lanes      if at < 0 || x[i] < x[at] { break; }
//! ```

use std::collections::{BTreeMap, BTreeSet};

use stripmine_analysis::Facts;
use stripmine_ir::loops::walk::has_loops;
use stripmine_ir::loops::{
    ArrayId, Block, Expr, ExprKind, For, Kernel, Stmt, StmtKind, VarId, walk_stmts,
};

use super::slice::Vars;
use super::syntax::count_assignments;

/// Something that outlives an iteration.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum State {
    Var(VarId),
    /// An array, where it is read at an element that other iterations may read too.
    Array(ArrayId),
}

impl State {
    pub fn name(self, kernel: &Kernel) -> &str {
        match self {
            State::Var(var) => &kernel.vars[var].name,
            State::Array(array) => &kernel.arrays[array].name,
        }
    }
}

type States = BTreeSet<State>;

pub(super) struct Events {
    /// The body, with a `break` for each event.
    pub stmts: Block,
    /// What the events overwrite of the things that they test.
    pub settled: States,
    /// The variables that one event overwrites, and nothing else does.
    pub records: Vars,
}

/// `stmts` is the body of `source` with its exits unified, and `facts` hold before that loop.
pub(super) fn find(facts: &Facts, source: &For, stmts: &[Stmt]) -> Option<Events> {
    let mut finder = Finder {
        facts,
        source,
        locals: BTreeMap::new(),
        tested_by_exits: States::new(),
        unsettled: States::new(),
        settled: States::new(),
    };
    finder.trace(stmts, &States::new());
    loop {
        let mut calm = stmts.to_vec();
        finder.replace_events(&mut calm, &States::new());
        let settled = std::mem::take(&mut finder.settled);
        settled.first()?;
        // What also changes outside the events can bring them back at any rate.
        let mut changing = States::new();
        walk_stmts(&calm, &mut |stmt| changing.extend(written(stmt)));
        if settled.is_disjoint(&changing) {
            let records = settled.iter().filter_map(|state| match *state {
                State::Var(var) => (count_assignments(stmts, var) == 1).then_some(var),
                State::Array(_) => None,
            });
            let is_useful = !has_loops(&calm) && !always_leaves(&calm);
            let records = records.collect();
            return is_useful.then_some(Events { stmts: calm, settled, records });
        }
        finder.unsettled.extend(settled.intersection(&changing));
    }
}

fn always_leaves(block: &[Stmt]) -> bool {
    block.iter().any(|stmt| match &stmt.kind {
        StmtKind::If { then, otherwise, .. } => always_leaves(then) && always_leaves(otherwise),
        kind => matches!(kind, StmtKind::Break(_)),
    })
}

fn written(stmt: &Stmt) -> Option<State> {
    match &stmt.kind {
        StmtKind::Assign(var, _) => Some(State::Var(*var)),
        StmtKind::Store(place, _) => Some(State::Array(place.array)),
        _ => None,
    }
}

struct Finder<'a> {
    facts: &'a Facts,
    source: &'a For,
    /// What each variable that the body declares is computed from.
    locals: BTreeMap<VarId, States>,
    tested_by_exits: States,
    /// What has turned out to make no event, and what makes those found so far.
    unsettled: States,
    settled: States,
}

impl Finder<'_> {
    fn inputs(&self, expr: &Expr) -> States {
        let mut inputs = States::new();
        expr.walk(&mut |part| match &part.kind {
            ExprKind::Var(var) => match self.locals.get(var) {
                Some(known) => inputs.extend(known),
                None => inputs.extend([State::Var(*var)]),
            },
            ExprKind::Load(place) => {
                let moves = |index| self.facts.affine(index).coefficient(self.source.var) != 0;
                inputs.extend((!place.indices().any(moves)).then_some(State::Array(place.array)));
            }
            _ => {}
        });
        inputs
    }

    /// `tested` is what the conditions around `block` read.
    fn trace(&mut self, block: &[Stmt], tested: &States) {
        for stmt in block {
            let mut inputs = tested.clone();
            stmt.for_each_expr(|expr| inputs.extend(self.inputs(expr)));
            stmt.blocks().for_each(|inner| self.trace(inner, &inputs));
            match &stmt.kind {
                StmtKind::Let(var, value) => _ = self.locals.insert(*var, self.inputs(value)),
                StmtKind::Assign(var, _) if let Some(known) = self.locals.get_mut(var) => {
                    known.extend(inputs)
                }
                StmtKind::Break(label) if *label == self.source.label => {
                    self.tested_by_exits.extend(inputs)
                }
                _ => {}
            }
        }
    }

    fn replace_events(&mut self, block: &mut Block, tested: &States) {
        for stmt in block {
            let StmtKind::If { condition, then, otherwise } = &mut stmt.kind else { continue };
            let tested = tested | &self.inputs(condition);
            for arm in [then, otherwise] {
                let settled: States =
                    arm.iter().filter_map(|stmt| self.settles(stmt, &tested)).collect();
                if settled.is_empty() {
                    self.replace_events(arm, &tested);
                } else {
                    *arm = vec![Stmt::new(StmtKind::Break(self.source.label), stmt.span)];
                    self.settled.extend(settled);
                }
            }
        }
    }

    /// What `stmt` overwrites of the things that decide whether it runs again.
    fn settles(&self, stmt: &Stmt, tested: &States) -> Option<State> {
        let state = written(stmt).filter(|state| !self.unsettled.contains(state))?;
        let (StmtKind::Assign(_, value) | StmtKind::Store(_, value)) = &stmt.kind else {
            return None;
        };
        let is_tested = tested.contains(&state) || self.tested_by_exits.contains(&state);
        (is_tested && !self.inputs(value).contains(&state)).then_some(state)
    }
}
