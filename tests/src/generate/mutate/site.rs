//! A place for an edit, and what is in scope there.

use stripmine_ir::loops::{
    ArrayId, Block, Expr, ExprKind, Kernel, Label, Stmt, StmtKind, Storage, VarId, walk_stmts,
};

/// A statement that is a loop or lies in one.
#[derive(Clone, Default)]
pub struct Site {
    /// For each statement around it, its position and which of its blocks leads on.
    path: Vec<(usize, usize)>,
    pub at: usize,
    /// The loops around it, outermost first.
    pub loops: Vec<Label>,
    pub counters: Vec<VarId>,
    pub vars: Vec<VarId>,
    locals: Vec<ArrayId>,
}

impl Site {
    pub fn all(kernel: &Kernel) -> Vec<Site> {
        let mut sites = Vec::new();
        let entry = Site { vars: kernel.scalar_inputs().collect(), ..Site::default() };
        entry.collect(&kernel.body, &mut sites);
        sites
    }

    fn collect(mut self, block: &[Stmt], sites: &mut Vec<Site>) {
        for (at, stmt) in block.iter().enumerate() {
            if stmt.is_loop() || !self.loops.is_empty() {
                sites.push(Site { at, ..self.clone() });
            }
            for (which, block) in stmt.blocks().enumerate() {
                let mut inner = self.clone();
                inner.path.push((at, which));
                inner.loops.extend(stmt.label().filter(|_| stmt.is_loop()));
                inner.counters.extend(stmt.declared_var());
                inner.vars.extend(stmt.declared_var());
                inner.collect(block, sites);
            }
            match stmt.kind {
                StmtKind::Let(var, _) => self.vars.push(var),
                StmtKind::Alloc { array, .. } => self.locals.push(array),
                _ => {}
            }
        }
    }

    /// The block that holds the statement.
    pub fn block<'k>(&self, kernel: &'k mut Kernel) -> &'k mut Block {
        self.path.iter().fold(&mut kernel.body, |block, &(at, which)| {
            block[at].blocks_mut().nth(which).expect("the path of a site")
        })
    }

    pub fn has_array(&self, kernel: &Kernel, array: ArrayId) -> bool {
        kernel.arrays[array].storage != Storage::Local || self.locals.contains(&array)
    }

    /// The expressions of `kernel` that could stand here, and a load of each place that it stores to.
    pub fn expressions(&self, kernel: &Kernel) -> Vec<Expr> {
        let mut found = Vec::new();
        let mut offer = |expr: &Expr| {
            let is_foreign = &mut |part: &Expr| match &part.kind {
                ExprKind::Var(var) => !self.vars.contains(var),
                ExprKind::Load(place) => !self.has_array(kernel, place.array),
                _ => false,
            };
            if !expr.any(is_foreign) {
                found.push(expr.clone());
            }
        };
        walk_stmts(&kernel.body, &mut |stmt| {
            match &stmt.kind {
                StmtKind::Store(place, value) => offer(&Expr::load(place.clone(), value.ty)),
                StmtKind::Assign(var, _) => offer(&kernel.read(*var)),
                _ => {}
            }
            stmt.for_each_expr(|expr| expr.walk(&mut offer));
        });
        found
    }
}
