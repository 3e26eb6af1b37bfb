//! The parts of a function that could be kernels, and which of their variables matter afterwards.

use rustc_hash::FxHashMap;

use super::tree::{Expr, ExprKind, Function, Loop, Node, Stmt, StmtKind, Unit, VariableId};

/// A loop or a `scop` region.
pub struct Region<'a> {
    /// That statement, and the label after it if there is one, which is where a search goes when it
    /// is done.
    pub stmts: &'a [Stmt],
    /// The statement before it in its block.
    pub previous: Option<&'a Stmt>,
    /// Whether the rest of the function may read what the region leaves in a variable.
    pub is_needed: &'a dyn Fn(VariableId) -> bool,
}

/// Offers each outermost region to `take`, and those inside it unless that returns `true`.
pub fn visit(unit: &Unit, function: &Function, take: &mut dyn FnMut(Region) -> bool) {
    let uses = Uses::of(&function.body, &mut Vec::new());
    Visitor { unit, uses, counters: Vec::new(), take }.block(&function.body);
}

struct Visitor<'a> {
    unit: &'a Unit,
    uses: Uses,
    /// Those of the loops around the current statement.
    counters: Vec<VariableId>,
    take: &'a mut dyn FnMut(Region) -> bool,
}

impl Visitor<'_> {
    fn block(&mut self, block: &[Stmt]) {
        for (at, stmt) in block.iter().enumerate() {
            let outer = self.counters.len();
            let has_exit = matches!(block.get(at + 1), Some(Stmt { kind: StmtKind::Label(_), .. }));
            let is_region = is_loop(self.unit, stmt) || matches!(stmt.kind, StmtKind::Scop(_));
            if is_region && self.offer(&block[at..=at + usize::from(has_exit)], block[..at].last())
            {
                continue;
            }
            match &stmt.kind {
                StmtKind::Block(inner) | StmtKind::Scop(inner) | StmtKind::Switch(_, inner) => {
                    self.block(inner)
                }
                StmtKind::If(_, arms) => arms.iter().for_each(|arm| self.block(arm)),
                StmtKind::Loop(repeat) => {
                    self.counters.extend(set_by(repeat));
                    self.block(&repeat.body);
                }
                _ => {}
            }
            self.counters.truncate(outer);
        }
    }

    fn offer(&mut self, stmts: &[Stmt], previous: Option<&Stmt>) -> bool {
        let own = Uses::of(stmts, &mut self.counters);
        let is_needed = |variable| {
            self.counters.contains(&variable) || self.uses.0.get(&variable) > own.0.get(&variable)
        };
        (self.take)(Region { stmts, previous, is_needed: &is_needed })
    }
}

/// How often each variable is used, leaving out a counter in the `for` that first sets it. A
/// variable that is only ever used so holds no value from one loop to the next.
#[derive(Default)]
struct Uses(FxHashMap<VariableId, usize>);

impl Uses {
    fn of(stmts: &[Stmt], counters: &mut Vec<VariableId>) -> Uses {
        let mut uses = Uses::default();
        stmts.iter().for_each(|stmt| uses.count(Node::Stmt(stmt), counters));
        uses
    }

    fn count(&mut self, node: Node, counters: &mut Vec<VariableId>) {
        let outer = counters.len();
        if let Node::Stmt(Stmt { kind: StmtKind::Loop(repeat), .. }) = node {
            counters.extend(set_by(repeat));
        }
        for variable in node.variables().iter().filter(|variable| !counters.contains(variable)) {
            *self.0.entry(*variable).or_default() += 1;
        }
        node.for_each_child(&mut |child| self.count(child, counters));
        counters.truncate(outer);
    }
}

/// The variables that the first clause of a `for` sets without reading them.
fn set_by(repeat: &Loop) -> impl Iterator<Item = VariableId> {
    repeat.init.iter().enumerate().filter_map(|(at, stmt)| {
        let StmtKind::Expr(Expr { kind: ExprKind::Convert { operand, .. }, .. }) = &stmt.kind
        else {
            return None;
        };
        let ExprKind::Assign(pair) = &operand.kind else { return None };
        let ExprKind::Variable(id) = pair[0].kind else { return None };
        let mut reads = |node: Node| {
            node.variables().contains(&id)
                || matches!(node, Node::Expr(Expr { kind: ExprKind::Current, .. }))
        };
        let is_read_earlier = repeat.init[..at]
            .iter()
            .any(|earlier| Node::Stmt(earlier).any(&mut |node| node.variables().contains(&id)));
        (!is_read_earlier && !Node::Expr(&pair[1]).any(&mut reads)).then_some(id)
    })
}

/// `do { … } while (0)` is how a macro spells a block.
pub fn is_loop(unit: &Unit, stmt: &Stmt) -> bool {
    let StmtKind::Loop(repeat) = &stmt.kind else { return false };
    repeat.tests_first || repeat.condition.evaluate(unit) != Some(false.into())
}
