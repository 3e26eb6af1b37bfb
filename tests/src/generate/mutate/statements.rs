//! Edits that add, move and remove statements, and those of the header of a loop.

use stripmine_ir::loops::{
    Block, Expr, ExprKind, For, Stmt, StmtKind, Vectorize, walk_exprs_mut, walk_stmts,
};
use stripmine_ir::{BinOp, Scalar, Span};

use super::Editor;
use super::expressions::plus;

fn new(kind: StmtKind) -> Stmt {
    Stmt::new(kind, Span::default())
}

impl Editor<'_> {
    pub(super) fn statement(&mut self) -> &mut Stmt {
        &mut self.site.block(&mut self.kernel)[self.site.at]
    }

    /// Puts `stmt` just before or after the site.
    fn insert(&mut self, stmt: Stmt) -> Option<()> {
        let at = self.site.at + self.rng.usize(..2);
        self.site.block(&mut self.kernel).insert(at, stmt);
        Some(())
    }

    fn conditional(&mut self, then: Block, otherwise: Block) -> Option<Stmt> {
        Some(new(StmtKind::If { condition: self.condition()?, then, otherwise }))
    }

    /// A copy of the statement with one change.
    fn variant(&mut self) -> Option<Stmt> {
        let original = [self.statement().clone()];
        let copy = self.kernel.duplicate(&original).pop()?;
        self.changed(copy)
    }

    pub(super) fn guard(&mut self) -> Option<()> {
        let otherwise = match self.rng.u32(..4) {
            0 => vec![self.variant()?],
            1 => vec![self.assignment()?],
            _ => Vec::new(),
        };
        let then = vec![self.statement().clone()];
        *self.statement() = self.conditional(then, otherwise)?;
        Some(())
    }

    pub(super) fn insert_exit(&mut self) -> Option<()> {
        let label = *if self.rng.bool() {
            self.site.loops.last()
        } else {
            self.rng.choice(&self.site.loops)
        }?;
        let exit = match self.rng.u32(..5) {
            0 | 1 => StmtKind::Break(label),
            2 | 3 => StmtKind::Continue(label),
            _ => {
                let results = self.kernel.results.clone().into_iter();
                StmtKind::Return(results.map(|ty| self.value(ty)).collect::<Option<_>>()?)
            }
        };
        let mut then = Vec::from_iter(self.rng.bool().then(|| self.assignment()).flatten());
        then.push(new(exit));
        // Two conditions hold less often than one, so the loop gets further.
        let mut exit = self.conditional(then, Vec::new())?;
        if self.rng.bool() {
            exit = self.conditional(vec![exit], Vec::new())?;
        }
        self.insert(exit)
    }

    /// One to a variable or a place that the kernel mentions.
    fn assignment(&mut self) -> Option<Stmt> {
        let (vars, arrays) = (self.kernel.vars.clone(), self.kernel.arrays.clone());
        let target = self.expression(|expr| match &expr.kind {
            ExprKind::Var(var) => vars[*var].mutable,
            ExprKind::Load(place) => arrays[place.array].is_writable(),
            _ => false,
        })?;
        let value =
            if self.rng.bool() { self.value(target.ty)? } else { self.combined(target.clone())? };
        Some(new(match target.kind {
            ExprKind::Load(mut place) => {
                if self.rng.bool() {
                    self.change_place(&mut place)?;
                }
                StmtKind::Store(*place, value)
            }
            _ => StmtKind::Assign(target.as_var()?, value),
        }))
    }

    pub(super) fn insert_assignment(&mut self) -> Option<()> {
        let mut stmt = self.assignment()?;
        if self.rng.u32(..3) == 0 {
            stmt = self.conditional(vec![stmt], Vec::new())?;
        }
        self.insert(stmt)
    }

    pub(super) fn insert_copy(&mut self) -> Option<()> {
        if self.rng.bool() {
            let variant = self.variant()?;
            return self.insert(variant);
        }
        let mut all = Vec::new();
        walk_stmts(&self.kernel.body, &mut |stmt| all.push(stmt));
        let original = [self.rng.choice(all)?.clone()];
        let copy = self.kernel.duplicate(&original).pop()?;
        self.insert(copy)
    }

    /// The new loop often has no iterations, so that nothing in it vouches for what is around it.
    pub(super) fn wrap_in_loop(&mut self) -> Option<()> {
        let trips = match self.rng.u32(..5) {
            0 => Expr::int(self.rng.i64(0..4)),
            1 => Expr::binary(BinOp::And, self.value(Scalar::I64)?, Expr::int(3)),
            2 => Expr::binary(BinOp::Rem, self.counter()?, Expr::int(3)),
            3 => self.small_invariant(2)?,
            _ => self.small_invariant(4)?,
        };
        let var = self.kernel.new_var("again", Scalar::I64, false, Span::default());
        let (label, body) = (self.kernel.new_label(), vec![self.statement().clone()]);
        let repeated =
            new(StmtKind::For(Box::new(For::new(label, var, Expr::int(0), trips, body))));
        *self.statement() = repeated;
        Some(())
    }

    /// Past its neighbour, or into it.
    pub(super) fn move_statement(&mut self) -> Option<()> {
        let (block, at) = (self.site.block(&mut self.kernel), self.site.at);
        let other =
            at.checked_add_signed(self.rng.choice([-1, 1])?).filter(|&it| it < block.len())?;
        let stmt = block[at].clone();
        let inner = self.rng.choice(block[other].blocks_mut().collect::<Vec<_>>());
        match inner.filter(|_| self.rng.bool()) {
            Some(inner) => {
                inner.insert(if other < at { inner.len() } else { 0 }, stmt);
                block.remove(at);
            }
            None => block.swap(at, other),
        }
        Some(())
    }

    /// What was inside it stays.
    pub(super) fn remove_statement(&mut self) -> Option<()> {
        let (block, at) = (self.site.block(&mut self.kernel), self.site.at);
        let inside: Block = block[at].blocks().flatten().cloned().collect();
        block.splice(at..=at, inside);
        Some(())
    }

    pub(super) fn change_header(&mut self) -> Option<()> {
        let mut it = self.statement().as_for().filter(|it| it.step.as_int() == Some(1))?.clone();
        match self.rng.u32(..8) {
            0 | 1 => {
                let last = if it.inclusive { it.end } else { plus(it.end, -1) };
                (it.start, it.end, it.inclusive, it.step) = (last, it.start, true, Expr::int(-1));
            }
            2 => it.step = Expr::int(self.rng.i64(2..5)),
            3 => it.step = plus(self.small_invariant(2)?, 1),
            4 => it.start = Expr::binary(BinOp::Add, it.start, self.small_invariant(8)?),
            5 => it.start = Expr::binary(BinOp::Max, it.start, self.counter()?),
            6 => it.end = Expr::binary(BinOp::Min, it.end, self.counter()?),
            _ => {
                let [Stmt { kind: StmtKind::For(inner), .. }] = &mut it.body[..] else {
                    return None;
                };
                let mut outer = For { body: Vec::new(), ..(**inner).clone() };
                it.body = std::mem::take(&mut inner.body);
                outer.body.push(new(StmtKind::For(Box::new(it))));
                it = outer;
            }
        }
        self.statement().kind = StmtKind::For(Box::new(it));
        Some(())
    }

    pub(super) fn add_directive(&mut self) -> Option<()> {
        let mut it = self.statement().as_for()?.clone();
        match self.rng.u32(..10) {
            0..4 => it.hints.ivdep = true,
            4..8 => {
                let lanes = self.rng.choice([None, None, Some(2), Some(4), Some(16), Some(64)])?;
                it.hints.vectorize = Vectorize::Always { lanes };
            }
            8 => it.hints.unroll = Some(self.rng.u32(1..5)),
            _ => it.hints.tile = (0..self.rng.u32(1..4)).map(|_| self.rng.i64(1..9)).collect(),
        }
        self.statement().kind = StmtKind::For(Box::new(it));
        Some(())
    }

    pub(super) fn make_fast(&mut self) -> Option<()> {
        let mut found = None;
        walk_exprs_mut(std::slice::from_mut(self.statement()), &mut |expr| {
            if matches!(expr.kind, ExprKind::Binary(BinOp::Add | BinOp::Sub | BinOp::Mul, ..))
                && expr.ty.is_float()
            {
                (expr.fast, found) = (true, Some(()));
            }
        });
        found
    }
}
