//! Finds the variables that may differ between the lanes.
//!
//! A variable varies if it is given a varying value, or is assigned under a varying condition that is
//! not also around its declaration. A `for` loop with varying bounds becomes a `while` loop.

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::loops::walk::{assigns, reads_only};
use stripmine_ir::loops::{Block, Kernel, Stmt, StmtKind, VarId, walk_stmts};

use super::Legality;
use super::jumps::as_while;
use super::syntax::{count_assignments, count_reads, count_stmts};
use crate::plan::{Carried, LaneBody};

struct Divergence<'a> {
    kernel: &'a mut Kernel,
    /// Its statements are taken out. So far only the counters of inner loops are `dead_on_exit`, and
    /// the lanes that are still in a loop have all counted equally far.
    body: &'a mut LaneBody,
    /// The number of varying conditions around each declaration.
    declared_under: FxHashMap<VarId, usize>,
    has_divergent_loop: bool,
}

impl Legality<'_> {
    /// Returns whether lanes leave some inner loop at different times.
    pub fn find_varying(&mut self) -> bool {
        let (kernel, body) = (&mut *self.kernel, &mut self.body);
        let cursors: Vec<VarId> = body.cursors().map(|cursor| cursor.var).collect();
        let carried = body.carried.iter().flat_map(Carried::vars);
        body.varying = carried.filter(|var| !cursors.contains(var)).collect();
        body.varying.extend([self.source.var].into_iter().chain(body.position));
        let mut blocks: Vec<Block> = body.blocks_mut().map(std::mem::take).collect();
        let declared_under = FxHashMap::default();
        let mut divergence = Divergence { kernel, body, declared_under, has_divergent_loop: false };
        let mut known = 0;
        while known < divergence.body.varying.len() {
            known = divergence.body.varying.len();
            blocks.iter_mut().for_each(|block| divergence.block(block, 0));
        }
        let Divergence { body, has_divergent_loop, .. } = divergence;
        body.blocks_mut().zip(blocks).for_each(|(place, block)| *place = block);
        body.dead_on_exit.extend(dead_on_exit(&body.stmts));
        body.unmerged.extend(skipped_only_on_exit(body));
        has_divergent_loop
    }
}

impl Divergence<'_> {
    /// Whether an expression of `stmt` itself may differ between the lanes.
    fn diverges(&self, stmt: &Stmt) -> bool {
        let mut varies = false;
        stmt.for_each_expr(|expr| varies |= self.body.varies(expr));
        varies
    }

    fn block(&mut self, block: &mut Block, conditions: usize) {
        for stmt in std::mem::take(block) {
            let diverges = self.diverges(&stmt);
            let mut stmts = Vec::new();
            let kind = match stmt.kind {
                StmtKind::For(for_loop) if diverges => StmtKind::While(Box::new(as_while(
                    self.kernel,
                    *for_loop,
                    &mut stmts,
                    &mut self.body.dead_on_exit,
                ))),
                kind => kind,
            };
            stmts.push(Stmt::new(kind, stmt.span));
            stmts.iter_mut().for_each(|stmt| self.stmt(stmt, conditions));
            block.append(&mut stmts);
        }
    }

    fn stmt(&mut self, stmt: &mut Stmt, conditions: usize) {
        let varies = self.diverges(stmt);
        match stmt.kind {
            StmtKind::Let(var, _) | StmtKind::Assign(var, _) => {
                if stmt.declared_var().is_some() {
                    self.declared_under.insert(var, conditions);
                }
                let is_conditional =
                    self.declared_under.get(&var).is_none_or(|&outer| outer < conditions);
                if varies || (is_conditional && !self.body.dead_on_exit.contains(&var)) {
                    self.body.varying.insert(var);
                }
            }
            _ => {
                self.has_divergent_loop |= varies && stmt.is_loop();
                stmt.blocks_mut()
                    .for_each(|inner| self.block(inner, conditions + usize::from(varies)));
            }
        }
    }
}

/// The variables that only one innermost `while` loop uses, and that are declared anew before each run of it.
fn dead_on_exit(block: &[Stmt]) -> FxHashSet<VarId> {
    let mut dead: FxHashSet<VarId> =
        block.iter().flat_map(Stmt::blocks).flat_map(|inner| dead_on_exit(inner)).collect();
    for (at, stmt) in block.iter().enumerate() {
        if let Some(own) = only_while_loop(stmt).map(std::slice::from_ref) {
            let declared = block[..at].iter().filter_map(Stmt::declared_var);
            let is_private = |&var: &VarId| {
                let setting_up = block[..at].iter().filter(|it| assigns(it, var)).count();
                count_reads(block, var) == count_reads(own, var)
                    && count_assignments(block, var) == count_assignments(own, var) + setting_up
            };
            dead.extend(declared.filter(is_private));
        }
    }
    dead
}

/// The variables that are dead on exit, and whose assignments a lane skips only when it leaves the loop.
fn skipped_only_on_exit(body: &LaneBody) -> Vec<VarId> {
    let mut vars = Vec::new();
    walk_stmts(&body.stmts, &mut |stmt| {
        let StmtKind::While(own) = &stmt.kind else { return };
        let (mut assigned, mut rest) = (Vec::new(), Some(&own.body));
        while let Some(block) = rest.take() {
            for stmt in block {
                match &stmt.kind {
                    StmtKind::Assign(var, _) => assigned.push(*var),
                    StmtKind::If { condition, then, .. }
                        if reads_only(condition, |var| body.leaving.contains(&var)) =>
                    {
                        rest = Some(then)
                    }
                    _ => {}
                }
            }
        }
        let has_all = |var: &VarId| {
            assigned.iter().filter(|&it| it == var).count() == count_assignments(&own.body, *var)
        };
        vars.extend(assigned.iter().filter(|var| body.dead_on_exit.contains(var) && has_all(var)));
    });
    vars
}

/// The one loop that `stmt` is or has under its conditions, if that is a `while` loop.
fn only_while_loop(stmt: &Stmt) -> Option<&Stmt> {
    (count_stmts(std::slice::from_ref(stmt), Stmt::is_loop) == 1).then_some(())?;
    match stmt.kind {
        StmtKind::While(_) => Some(stmt),
        StmtKind::If { .. } => stmt.blocks().flatten().find_map(only_while_loop),
        _ => None,
    }
}
