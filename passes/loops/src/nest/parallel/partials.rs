//! Gives each piece of a loop its own copy of the variables that outlive an iteration.
//!
//! The copies wait in scratch arrays, and one thread merges them in the order of the pieces. So the
//! first of two equal extrema still wins, and a `@fast` sum never depends on timing.

use stripmine_analysis::recurrence::{self, Form};
use stripmine_analysis::{Affine, Effects, Term};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, For, Kernel, Stmt, StmtKind, VarId, build, edit, walk, walk_exprs,
    walk_stmts,
};
use stripmine_ir::{BinOp, CmpOp, Span};

use super::Nest;
use crate::nest::{jam, legality, scratch};

/// How the value that a piece leaves in a variable joins what the pieces before it left.
#[derive(Clone, Copy)]
enum Merge {
    Fold(BinOp),
    /// Every iteration overwrites it.
    Last,
    /// It is kept if `key` of the piece compares in this way with the best one so far.
    Best {
        key: VarId,
        order: CmpOp,
    },
}

/// A key comes after the variables that are kept with it.
pub struct Partials(Vec<(VarId, Merge)>);

impl Partials {
    /// Fails with a variable of which an iteration needs the value that those before it left.
    pub fn of(kernel: &Kernel, nest: &Nest) -> Result<Partials, VarId> {
        let (body, carried) = (&nest.chain[0].body, nest.carried());
        let mut merges = Vec::new();
        walk_stmts(body, &mut |stmt| {
            merges.extend(contest(kernel, body, stmt, &carried).into_iter().flatten())
        });
        for &var in &carried {
            if merges.iter().all(|merge| merge.0 != var) {
                merges.push((var, fold(kernel, body, var, &carried).ok_or(var)?));
            }
        }
        Ok(Partials(merges))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Makes `piece` work on copies, whose arrays it declares in `block`. Gives the loop that merges
    /// them. There are at `most` so many iterations of the loop over the pieces, whose `header` it is.
    pub fn separate(
        &self,
        kernel: &mut Kernel,
        block: &mut Block,
        piece: &mut Block,
        header: &For,
        most: i64,
    ) -> Option<Stmt> {
        self.0.first()?;
        let before = Expr::binary(BinOp::Sub, kernel.read(header.var), header.start.clone());
        let number = Affine::term(Term::new(Expr::binary(BinOp::Div, before, header.step.clone())));
        let (mut starts, mut partials) = (Block::new(), Vec::new());
        for &(var, merge) in &self.0 {
            let (value, name) = (kernel.read(var), kernel.vars[var].name.clone());
            let start = match merge {
                // An extremum of floats has no identity, and may as well see its start again.
                Merge::Fold(BinOp::Min | BinOp::Max) | Merge::Last | Merge::Best { .. } => {
                    value.clone()
                }
                Merge::Fold(op) => Expr::constant(op.identity(value.ty).expect("it folds")),
            };
            let own = build::declare(kernel, &mut starts, &name, true, start);
            edit::rename(kernel, piece, var, own);
            let slot = scratch::for_variable(kernel, block, var, &[(number.clone(), most)]);
            piece.push(scratch::store(slot.clone(), kernel.read(own)));
            partials.push((var, Expr::load(slot, value.ty)));
        }
        piece.splice(0..0, starts);

        let partial =
            |var| partials.iter().find(|it| it.0 == var).expect("it is carried").1.clone();
        let merged = |&(var, merge): &(VarId, Merge)| {
            let value = match merge {
                Merge::Fold(op) => Expr::binary(op, kernel.read(var), partial(var)),
                Merge::Last => partial(var),
                Merge::Best { key, order } => {
                    let wins = Expr::compare(order, partial(key), kernel.read(key));
                    Expr::select(wins, partial(var), kernel.read(var))
                }
            };
            build::assign(var, value, Span::default())
        };
        let merges = build::with_body(header, self.0.iter().map(merged).collect());
        let merges = edit::renamed(kernel, For { hints: jam::scalar(), ..merges });
        Some(build::for_stmt(merges, Span::default()))
    }

    /// The end of a remark.
    pub fn describe(&self, kernel: &Kernel) -> String {
        let names: Vec<String> =
            self.0.iter().map(|it| format!("`{}`", kernel.vars[it.0].name)).collect();
        match names.is_empty() {
            true => String::new(),
            false => format!("; each piece has its own {}, merged in order", names.join(" and ")),
        }
    }
}

fn fold(kernel: &Kernel, body: &[Stmt], var: VarId, carried: &[VarId]) -> Option<Merge> {
    // The analysis does not follow jumps, which cannot harm the plainest of folds.
    (!walk::any_stmt(body, &walk::is_jump) || legality::is_free_reduction(body, var))
        .then_some(())?;
    let recurrence =
        recurrence::analyze(kernel, body, var, &carried.iter().copied().collect(), false);
    match recurrence.form {
        _ if recurrence.observed => None,
        Form::Fold { op: Some(op), resets: false } => Some(Merge::Fold(op)),
        Form::Free => Some(Merge::Last),
        _ => None,
    }
}

/// The variables of `if candidate < key { key = candidate; at = …; }`, or of the same with `>`, if
/// nothing else in `body` touches them.
fn contest(
    kernel: &Kernel,
    body: &[Stmt],
    stmt: &Stmt,
    carried: &[VarId],
) -> Option<Vec<(VarId, Merge)>> {
    let StmtKind::If { condition, then, otherwise } = &stmt.kind else { return None };
    let ExprKind::Compare(order @ (CmpOp::Lt | CmpOp::Gt), a, b) = &condition.kind else {
        return None;
    };
    let assignment = |stmt: &'_ Stmt| match &stmt.kind {
        StmtKind::Assign(var, value) if carried.contains(var) => Some((*var, value.clone())),
        _ => None,
    };
    let mut kept: Vec<(VarId, Expr)> = then.iter().map(assignment).collect::<Option<_>>()?;
    let sides = [(*order, a, b), (order.swapped(), b, a)];
    let (key, order) = sides.into_iter().find_map(|(order, candidate, key)| {
        let key = key.as_var()?;
        kept.contains(&(key, (**candidate).clone())).then_some((key, order))
    })?;

    let (mut reads, mut assignments) = (0, 0);
    let is_kept = |var| kept.iter().any(|it| it.0 == var);
    walk_exprs(body, &mut |expr| reads += usize::from(expr.as_var().is_some_and(is_kept)));
    walk_stmts(body, &mut |stmt| {
        assignments += usize::from(matches!(stmt.kind, StmtKind::Assign(var, _) if is_kept(var)))
    });
    let distinct = Effects::of(kernel, then).vars_assigned.len();
    (otherwise.is_empty() && reads == 1 && assignments == distinct).then_some(())?;
    // A piece does not know the best of those before it, so it takes the branch more often.
    kept.iter().all(|(var, value)| *var == key || !value.can_fail()).then_some(())?;
    kept.sort_by_key(|it| it.0 == key);
    Some(kept.into_iter().map(|(var, _)| (var, Merge::Best { key, order })).collect())
}
