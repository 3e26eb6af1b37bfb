//! Which pointers of a `double **a` the caller of a kernel may read, to test that the rows are evenly spaced.
//!
//! The range of rows that a nest may touch ignores conditions, so it can reach past the array of pointers.
//! But if the nest is certain to use two rows, the pointers between theirs exist too.

use std::slice;

use stripmine_ir::loops::build::plus;
use stripmine_ir::loops::walk::{any_stmt, is_jump};
use stripmine_ir::loops::{ArrayId, Expr, ExprKind, Kernel, Place, Stmt, StmtKind, VarId, edit};
use stripmine_passes::analysis::Facts;
use stripmine_passes::analysis::magnitude::reads_only_inputs;
use stripmine_passes::analysis::range::Counted;
use stripmine_passes::embedded::Canonical;

/// Beyond this many corners of a nest, only the first iteration of each further loop is tried.
const MOST_CORNERS: usize = 16;

/// A row that the nest uses if the conditions hold. All are formulas of the inputs.
#[derive(PartialEq)]
pub struct Witness {
    pub conditions: Vec<Expr>,
    pub row: Expr,
}

/// An iteration in which each loop is at its first or its last value.
#[derive(Clone, Default)]
struct Corner {
    values: Vec<(VarId, Expr)>,
    /// That each of the loops runs.
    conditions: Vec<Expr>,
}

struct Search<'a> {
    kernel: &'a Kernel,
    facts: Facts,
    array: ArrayId,
    found: Vec<Witness>,
}

pub fn witnesses(form: &Canonical, array: ArrayId) -> Vec<Witness> {
    let (kernel, facts) = (&form.counted, form.facts.clone());
    let mut search = Search { kernel, facts, array, found: Vec::new() };
    search.block(&kernel.body, &[Corner::default()]);
    search.found
}

impl Search<'_> {
    fn block(&mut self, block: &[Stmt], corners: &[Corner]) {
        for stmt in block.iter().take_while(|stmt| !any_stmt(slice::from_ref(stmt), &is_jump)) {
            match &stmt.kind {
                StmtKind::For(source) => {
                    let range = Counted::of(&self.facts, source);
                    let has_room = corners.len() < MOST_CORNERS;
                    let enter = |it| self.enter(it, source.var, range.as_ref()?, has_room);
                    let inner: Vec<Corner> = corners.iter().filter_map(enter).flatten().collect();
                    let mark = self.facts.enter_loop(source);
                    self.block(&source.body, &inner);
                    self.facts.rewind(mark);
                }
                StmtKind::Block(_, body) => self.block(body, corners),
                StmtKind::Store(place, value) => {
                    self.place(place, corners);
                    self.expr(value, corners);
                }
                StmtKind::Let(_, value)
                | StmtKind::Assign(_, value)
                | StmtKind::If { condition: value, .. } => self.expr(value, corners),
                _ => {}
            }
            self.facts.pass(self.kernel, stmt);
        }
    }

    fn enter(
        &self,
        outer: &Corner,
        var: VarId,
        range: &Counted,
        both: bool,
    ) -> Option<Vec<Corner>> {
        let (first, runs) = (self.at(outer, &range.first)?, self.at(outer, &range.runs())?);
        let last = self.at(outer, &plus(range.end.clone(), -range.step));
        let values = [first].into_iter().chain(last.filter(|_| both && range.step.abs() == 1));
        let corner = |value| {
            let mut corner = outer.clone();
            corner.values.push((var, value));
            corner.conditions.push(runs.clone());
            corner
        };
        Some(values.map(corner).collect())
    }

    fn expr(&mut self, expr: &Expr, corners: &[Corner]) {
        match &expr.kind {
            ExprKind::Load(place) => self.place(place, corners),
            ExprKind::Select(parts) => self.expr(&parts[0], corners),
            _ => expr.for_each_operand(|operand| self.expr(operand, corners)),
        }
    }

    fn place(&mut self, place: &Place, corners: &[Corner]) {
        if place.array != self.array {
            return;
        }
        for corner in corners {
            let witness = self
                .at(corner, &place.subscripts[0].index)
                .map(|row| Witness { conditions: corner.conditions.clone(), row });
            self.found.extend(witness.filter(|it| !self.found.contains(it)));
        }
    }

    /// The value of `expr` in that iteration, if the inputs tell it.
    fn at(&self, corner: &Corner, expr: &Expr) -> Option<Expr> {
        let substitute = |expr, (var, value): &(VarId, Expr)| edit::substituted(&expr, *var, value);
        let value = corner.values.iter().fold(self.facts.inline(expr), substitute);
        (reads_only_inputs(self.kernel, &value) && !value.can_fail()).then_some(value)
    }
}
