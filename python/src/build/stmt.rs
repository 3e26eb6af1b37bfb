//! Statements. A block is a Python list of statements and of further lists, and is read only when
//! the kernel is finished. So the translator can leave a gap, and fill it once it knows with what.

use pyo3::prelude::*;
use pyo3::types::PyList;
use stripmine_ir::FaultKind;
use stripmine_ir::loops::{
    self, ArrayId, Block, For, Hints, Label, Requirement, Stmt, StmtKind, While,
};

use super::expr::all;
use super::{Builder, Expr, misuse, scalar_named};
use crate::run::host;

#[pyclass(frozen, module = "stripmine._native")]
pub struct Statement {
    stmts: Block,
    /// What goes into the blocks of those.
    blocks: Vec<Py<PyList>>,
}

impl Statement {
    pub(super) fn plain(stmts: Block) -> Statement {
        Statement { stmts, blocks: Vec::new() }
    }
}

pub(super) fn collect(list: &Bound<'_, PyAny>) -> PyResult<Block> {
    let mut block = Block::new();
    for item in list.cast::<PyList>()? {
        let Ok(statement) = item.cast::<Statement>() else {
            block.extend(collect(&item)?);
            continue;
        };
        let (mut stmts, lists) = (statement.get().stmts.clone(), &statement.get().blocks);
        for (inner, list) in stmts.iter_mut().flat_map(Stmt::blocks_mut).zip(lists) {
            *inner = collect(list.bind(item.py()))?;
        }
        block.extend(stmts);
    }
    Ok(block)
}

#[pymethods]
impl Builder {
    fn variable(&mut self, name: &str, ty: &str, mutable: bool) -> PyResult<Expr> {
        let var = self.draft.kernel.new_var(name, scalar_named(ty)?, mutable, self.span);
        Ok(self.read(var))
    }

    fn declare(&mut self, variable: &Expr, value: &Expr) -> PyResult<Statement> {
        let var = variable.var()?;
        if variable.is_stable && value.is_stable {
            self.draft.guards.define(&self.draft.words, var, &value.expr);
        }
        Ok(self.stmt(StmtKind::Let(var, value.expr.clone()), []))
    }

    fn assign(&self, variable: &Expr, value: &Expr) -> PyResult<Statement> {
        Ok(self.stmt(StmtKind::Assign(variable.var()?, value.expr.clone()), []))
    }

    fn store(
        &self,
        array: u32,
        subscripts: Vec<Py<Expr>>,
        fields: Vec<usize>,
        value: &Expr,
    ) -> Statement {
        let store = StmtKind::Store(self.place(array, &subscripts, fields), value.expr.clone());
        let span = if self.assignment.contains(self.span) { self.assignment } else { self.span };
        Statement { stmts: vec![Stmt::new(store, span)], blocks: Vec::new() }
    }

    /// Declares a local array or a view.
    fn alloc(&self, array: u32, zeroed: bool) -> Statement {
        self.stmt(StmtKind::Alloc { array: ArrayId(array), zeroed }, [])
    }

    fn branch(&self, condition: &Expr, then: Py<PyList>, otherwise: Py<PyList>) -> Statement {
        let condition = condition.expr.clone();
        let kind = StmtKind::If { condition, then: Block::new(), otherwise: Block::new() };
        self.stmt(kind, [then, otherwise])
    }

    fn for_loop(
        &self,
        label: u32,
        counter: &Expr,
        bounds: (Py<Expr>, Py<Expr>, i64),
        body: Py<PyList>,
    ) -> PyResult<Statement> {
        let [start, end] = [bounds.0, bounds.1].map(|bound| bound.get().expr.clone());
        let upwards = For::new(Label(label), counter.var()?, start, end, Block::new());
        let counted = For { step: loops::Expr::int(bounds.2), ..upwards };
        Ok(self.stmt(StmtKind::For(Box::new(counted)), [body]))
    }

    fn while_loop(&self, label: u32, condition: &Expr, body: Py<PyList>) -> Statement {
        let (label, condition, hints) = (Label(label), condition.expr.clone(), Hints::default());
        let repeated = While { label, condition, hints, body: Block::new() };
        self.stmt(StmtKind::While(Box::new(repeated)), [body])
    }

    fn block(&self, label: u32, body: Py<PyList>) -> Statement {
        self.stmt(StmtKind::Block(Label(label), Block::new()), [body])
    }

    fn jump(&self, label: u32, continues: bool) -> Statement {
        let jump = if continues { StmtKind::Continue } else { StmtKind::Break };
        self.stmt(jump(Label(label)), [])
    }

    fn require(
        &self,
        condition: &Expr,
        kind: &str,
        subject: String,
        values: Vec<Py<Expr>>,
    ) -> PyResult<Statement> {
        let kind = FaultKind::ALL.into_iter().find(|known| known.name() == kind);
        let kind = kind.ok_or_else(|| misuse("an unknown kind of fault"))?;
        let (condition, values) = (condition.expr.clone(), padded(all(&values)));
        let requirement = Requirement { condition, kind, subject, values };
        Ok(self.stmt(StmtKind::Require(Box::new(requirement)), []))
    }

    /// Calls one of the functions of [`host`], and declares `result` for what it returns.
    fn call(&mut self, result: &Expr, name: &str, args: Vec<Py<Expr>>) -> PyResult<Statement> {
        let function = host::named(name).ok_or_else(|| misuse(format!("a call of `{name}`")))?;
        let operands = host::operands(function, self.draft.context(), padded(all(&args)));
        Ok(self.stmt(StmtKind::Call(result.var()?, operands), []))
    }
}

impl Builder {
    fn stmt<const N: usize>(&self, kind: StmtKind, blocks: [Py<PyList>; N]) -> Statement {
        Statement { stmts: vec![Stmt::new(kind, self.span)], blocks: blocks.into() }
    }
}

pub(super) fn padded(values: impl IntoIterator<Item = loops::Expr>) -> [loops::Expr; 2] {
    let mut values = values.into_iter();
    [(); 2].map(|()| values.next().unwrap_or(loops::Expr::int(0)))
}
