//! What the code takes for granted about its arguments, beyond their types.
//!
//! The translator may ask about anything that the arguments alone decide, such as whether an extent
//! is 1. The answer is that for the call at hand, the *example*. The code starts by testing that it
//! still holds, and if not, the dispatcher goes on to another specialization.

use rustc_hash::FxHashMap;
use stripmine_ir::loops::interpret::evaluate;
use stripmine_ir::loops::{
    ArrayId, Expr, Kernel, Param, Place, Relation, Requirement, Stmt, StmtKind, VarId, build, walk,
};
use stripmine_ir::{CmpOp, FaultKind, Span, Value};

/// The fault of a guard, which comes before any effect. The translator raises none of this kind.
pub const FAILED: FaultKind = FaultKind::FixedValue;

/// A longer formula would cost each call more than the answer saves.
const MAX_FORMULA_NODES: usize = 64;

type Words = FxHashMap<Param, usize>;

#[derive(Default)]
pub struct Guards {
    pub(super) example: Vec<u64>,
    /// The variables that depend on the inputs alone, in terms of those.
    formulas: FxHashMap<VarId, Expr>,
    conditions: Vec<Expr>,
}

impl Guards {
    pub fn new(example: Vec<u64>) -> Guards {
        Guards { example, ..Guards::default() }
    }

    /// Learns the value of an immutable variable.
    pub fn define(&mut self, words: &Words, var: VarId, value: &Expr) {
        if let Some(formula) = self.formula(words, value).filter(|_| !value.ty.is_float()) {
            self.formulas.insert(var, formula);
        }
    }

    pub fn specialize(&mut self, kernel: &Kernel, words: &Words, expr: &Expr) -> Option<Value> {
        let formula = self.formula(words, expr)?;
        let value = self.value(kernel, words, &formula)?;
        match value.ty().is_integer() {
            true => self.assume(Expr::compare(CmpOp::Eq, formula, Expr::constant(value)), true),
            false => self.assume(formula, value.is_true()),
        }
        Some(value)
    }

    /// Like [`Guards::specialize`], but the code does not come to rely on the answer.
    pub fn peek(&self, kernel: &Kernel, words: &Words, expr: &Expr) -> Option<Value> {
        self.value(kernel, words, &self.formula(words, expr)?)
    }

    /// Whether two parameters share no byte.
    pub fn are_disjoint(&mut self, kernel: &Kernel, words: &Words, pair: [ArrayId; 2]) -> bool {
        let [a, b] = [pair[0].min(pair[1]), pair[0].max(pair[1])]
            .map(|array| Place::new(array, [], kernel.arrays[array].span));
        let [first, second] = [&a, &b].map(|whole| {
            let value = |expr| self.value(kernel, words, expr).expect("it reads inputs").bits();
            let footprint = kernel.footprint(whole);
            let address = self.example[words[&Param::Array(whole.array)]];
            let start = address.wrapping_add(value(&footprint.start));
            start..start.saturating_add(value(&footprint.bytes))
        });
        let holds = first.end.min(second.end) <= first.start.max(second.start);
        self.assume(Expr::relation(Relation::Disjoint, a, b), holds);
        holds
    }

    pub fn requirements(&self, span: Span) -> impl Iterator<Item = Stmt> {
        self.conditions.iter().cloned().map(move |condition| {
            let (subject, values) = (String::new(), [0, 0].map(Expr::int));
            let requirement = Requirement { condition, kind: FAILED, subject, values };
            Stmt::new(StmtKind::Require(Box::new(requirement)), span)
        })
    }

    fn assume(&mut self, condition: Expr, holds: bool) {
        let condition = if holds { condition } else { build::not(condition) };
        if !self.conditions.contains(&condition) {
            self.conditions.push(condition);
        }
    }

    fn formula(&self, words: &Words, expr: &Expr) -> Option<Expr> {
        let is_input = |var| words.contains_key(&Param::Scalar(var));
        walk::reads_only(expr, |var| is_input(var) || self.formulas.contains_key(&var))
            .then_some(())?;
        let mut formula = expr.clone();
        formula.walk_mut(&mut |part| {
            if let Some(known) = part.as_var().and_then(|var| self.formulas.get(&var)) {
                *part = known.clone();
            }
        });
        (walk::expr_size(&formula) <= MAX_FORMULA_NODES && !formula.can_fail()).then_some(formula)
    }

    fn value(&self, kernel: &Kernel, words: &Words, formula: &Expr) -> Option<Value> {
        let known = |var: VarId| {
            (var, Value::from_bits(kernel.vars[var].ty, self.example[words[&Param::Scalar(var)]]))
        };
        evaluate(kernel, formula, &kernel.scalar_inputs().map(known).collect::<Vec<_>>())?.ok()
    }
}
