//! Recognises the loops that pick an element, in their usual spellings.

use stripmine_analysis::Effects;
use stripmine_ir::loops::build::not;
use stripmine_ir::loops::edit::rewrite;
use stripmine_ir::loops::walk::{any_stmt, conjuncts, is_jump};
use stripmine_ir::loops::{Block, Expr, ExprKind, Stmt, StmtKind, VarId};
use stripmine_ir::{BinOp, CmpOp, Scalar};

use super::Legality;
use super::syntax::{assign, count_assignments, count_reads, declare, named, temporary, when};
use crate::plan::{Carried, Selection};

/// `if candidate < key { key = candidate; … }`, or the same with another order.
struct Contest {
    key: VarId,
    op: BinOp,
    last_tie_wins: bool,
    /// Where in the arm the key is assigned.
    at: usize,
}

fn assigns(stmt: &Stmt, var: VarId, value: &Expr) -> bool {
    matches!(&stmt.kind, StmtKind::Assign(own, given) if *own == var && given == value)
}

/// The variable of `v` or `v as T`. A second conversion could drop bits on the way.
fn converted_var(expr: &Expr) -> Option<VarId> {
    match &expr.kind {
        ExprKind::Cast(inner) if expr.ty.is_integer() && inner.ty.is_integer() => inner.as_var(),
        _ => expr.as_var(),
    }
}

fn contest(test: &Expr, then: &[Stmt]) -> Option<Contest> {
    let ExprKind::Compare(order, a, b) = &test.kind else { return None };
    [(*order, a, b), (order.swapped(), b, a)].into_iter().find_map(|(order, candidate, key)| {
        let key = key.as_var().filter(|_| candidate.ty != Scalar::Bool)?;
        (!candidate.reads_var(key)).then_some(())?;
        let at = then.iter().position(|stmt| assigns(stmt, key, candidate))?;
        let disturbs = |stmt: &Stmt| match stmt.kind {
            StmtKind::Let(..) => false,
            StmtKind::Assign(var, _) => var == key || candidate.reads_var(var),
            _ => true,
        };
        let op = match order {
            CmpOp::Lt | CmpOp::Le => BinOp::Min,
            CmpOp::Gt | CmpOp::Ge => BinOp::Max,
            CmpOp::Eq | CmpOp::Ne => return None,
        };
        let last_tie_wins = matches!(order, CmpOp::Le | CmpOp::Ge);
        (!then[..at].iter().any(disturbs)).then_some(Contest { key, op, last_tie_wins, at })
    })
}

/// Takes a test that is named just before its `if`, and read nowhere else, back into it.
fn with_own_test(mut stmt: Stmt, before: &mut Block, whole: &[Stmt]) -> Stmt {
    if let StmtKind::If { condition, .. } = &mut stmt.kind
        && let Some(Stmt { kind: StmtKind::Let(var, test), .. }) = before.last()
        && condition.as_var() == Some(*var)
        && count_reads(whole, *var) == 1
        && count_assignments(whole, *var) == 0
    {
        *condition = test.clone();
        before.pop();
    }
    stmt
}

impl Legality<'_> {
    /// Rewrites the updates of carried variables into the few forms that the rest recognises.
    pub fn normalize_updates(&mut self) {
        let mut stmts = std::mem::take(&mut self.body.stmts);
        let whole = stmts.clone();
        rewrite(&mut stmts, &mut |stmt, block| match stmt.kind {
            StmtKind::Assign(var, value) if self.live_out.contains(&var) => {
                self.normalize_assignment(var, value, &whole, block)
            }
            StmtKind::If { .. } => {
                let stmt = with_own_test(stmt, block, &whole);
                self.follow_changes(stmt, block)
            }
            _ => block.push(stmt),
        });
        if !self.has_exits {
            stmts.iter_mut().for_each(|stmt| _ = self.name_the_best(stmt, &whole));
        }
        self.body.stmts = stmts;
    }

    fn normalize_assignment(&mut self, var: VarId, value: Expr, whole: &[Stmt], block: &mut Block) {
        let is_only = count_assignments(whole, var) == 1;
        let is_private =
            is_only && count_reads(whole, var) == count_reads(&[assign(var, value.clone())], var);
        let (own, is_float) = (self.kernel.read(var), value.ty.is_float());
        let logic = [(BinOp::And, value.as_and()), (BinOp::Or, value.as_or())];
        if let Some((op, (a, b))) = logic.into_iter().find_map(|(op, sides)| Some((op, sides?)))
            && (*b == own || (*a == own && !b.can_fail()))
        {
            return block.push(assign(var, Expr::binary(op, a.clone(), b.clone())));
        }
        let (order, candidate) = match &value.kind {
            ExprKind::Const(constant) if value.ty == Scalar::Bool && is_only => {
                let op = if constant.is_true() { BinOp::Or } else { BinOp::And };
                return block.push(assign(var, Expr::binary(op, own, value)));
            }
            ExprKind::Select(parts) if parts[2] == own => {
                return block.push(when(parts[0].clone(), vec![assign(var, parts[1].clone())]));
            }
            ExprKind::Select(parts) if parts[1] == own => match &parts[0].kind {
                ExprKind::Compare(order, a, b)
                    if !is_float && let Some(opposite) = order.negated(a.ty) =>
                {
                    let test = Expr::compare(opposite, (**a).clone(), (**b).clone());
                    return block.push(when(test, vec![assign(var, parts[2].clone())]));
                }
                ExprKind::Compare(order, a, b)
                    if is_private && (&**a, &**b) == (&own, &parts[2]) =>
                {
                    (*order, &parts[2])
                }
                ExprKind::Compare(order, a, b)
                    if is_private && (&**b, &**a) == (&own, &parts[2]) =>
                {
                    (order.swapped(), &parts[2])
                }
                _ => {
                    let test = not(parts[0].clone());
                    return block.push(when(test, vec![assign(var, parts[2].clone())]));
                }
            },
            ExprKind::Binary(op @ (BinOp::Min | BinOp::Max), a, b)
                if is_float && is_private && **b == own =>
            {
                (if *op == BinOp::Min { CmpOp::Lt } else { CmpOp::Gt }, &**a)
            }
            _ => return block.push(assign(var, value)),
        };
        // Here the variable stays only if `own order candidate`, so a NaN displaces any value and is
        // displaced by any. Without NaNs that is an ordinary contest; with them the scalar loop runs.
        let opposite = order.negated(Scalar::I64).expect("integers have opposites");
        let candidate = named(self.kernel, block, candidate.clone());
        let is_nan = Expr::compare(CmpOp::Ne, candidate.clone(), candidate.clone());
        block.push(self.exit_if(is_nan));
        self.body.entry_tests.push(Expr::compare(CmpOp::Eq, own.clone(), own.clone()));
        block.push(when(
            Expr::compare(opposite, own, candidate.clone()),
            vec![assign(var, candidate)],
        ));
    }

    /// After `if x[i] != last { last = x[i]; }`, an integer is `x[i]` whichever arm has run.
    fn follow_changes(&mut self, stmt: Stmt, block: &mut Block) {
        let followed = self.follower(&stmt).map(|(var, value)| {
            self.moves_loads |= value.reads_memory();
            assign(var, named(self.kernel, block, value))
        });
        block.extend([stmt].into_iter().chain(followed));
    }

    fn follower(&self, stmt: &Stmt) -> Option<(VarId, Expr)> {
        let StmtKind::If { condition, then, .. } = &stmt.kind else { return None };
        let ExprKind::Compare(order @ (CmpOp::Eq | CmpOp::Ne), a, b) = &condition.kind else {
            return None;
        };
        let arm = if *order == CmpOp::Ne { then } else { stmt.blocks().nth(1)? };
        let whole = std::slice::from_ref(stmt);
        [(a, b), (b, a)].into_iter().find_map(|(old, new)| {
            let var =
                old.as_var().filter(|var| self.live_out.contains(var) && !old.ty.is_float())?;
            let at = arm.iter().position(|stmt| assigns(stmt, var, new))?;
            let is_kept = count_assignments(whole, var) == 1
                && !new.reads_var(var)
                && !any_stmt(whole, &is_jump)
                && Effects::of(self.kernel, &arm[..at]).is_invariant(new);
            is_kept.then(|| (var, Expr::clone(new)))
        })
    }

    /// Gives `if x[i] < x[at] { at = i; }` a variable for `x[at]`.
    fn name_the_best(&mut self, stmt: &mut Stmt, whole: &[Stmt]) -> Option<()> {
        let StmtKind::If { condition, then, otherwise } = &mut stmt.kind else { return None };
        let ([Stmt { kind: StmtKind::Assign(at, index), .. }], []) = (&then[..], &otherwise[..])
        else {
            return None;
        };
        let ExprKind::Compare(_, a, b) = &mut condition.kind else { return None };
        let (at, counter) = (*at, self.source.var);
        let (candidate, best) = if a.reads_var(at) { (&**b, &mut **a) } else { (&**a, &mut **b) };
        let mut moved = best.clone();
        moved.walk_mut(&mut |part| {
            if part.ty == Scalar::I64 && converted_var(part) == Some(at) {
                *part = self.kernel.read(counter);
            }
        });
        let names = |name: &Expr, value: &Expr| {
            whole.iter().any(|stmt| match &stmt.kind {
                StmtKind::Let(var, own) if own == value => {
                    name.as_var() == Some(*var) && !self.kernel.vars[*var].mutable
                }
                _ => false,
            })
        };
        let mut otherwise_invariant = self.effects.clone();
        otherwise_invariant.vars_assigned.remove(&at);
        let takes_counter = converted_var(index) == Some(counter)
            && (index.ty.is_signed() || self.facts.range(&self.kernel.read(counter)).least >= 0)
            && index.ty.bits() >= 32;
        if !takes_counter
            || moved.reads_var(at)
            || (moved != *candidate && !names(candidate, &moved))
            || !otherwise_invariant.is_invariant(best)
            || self.reads_new_var(best)
            || !self.live_out.contains(&at)
            || count_assignments(whole, at) != 1
        {
            return None;
        }
        self.body.narrow_counter |= index.ty != Scalar::I64;
        let key = self.kernel.new_var("best", best.ty, true, best.span);
        self.body.prelude.push(declare(key, std::mem::replace(best, self.kernel.read(key))));
        self.live_out.insert(key);
        then.push(assign(key, candidate.clone()));
        Some(())
    }

    /// Turns each contest into a selection if nothing else looks at its variables, and otherwise into
    /// a `min` or `max`, which can be scanned.
    pub fn find_contests(&mut self) {
        let mut stmts = std::mem::take(&mut self.body.stmts);
        let whole = stmts.clone();
        rewrite(&mut stmts, &mut |mut stmt, block| {
            if let StmtKind::If { condition, then, otherwise } = &mut stmt.kind {
                let found = conjuncts(condition).into_iter().find_map(|test| contest(test, then));
                let found = found.filter(|found| self.live_out.contains(&found.key));
                if let Some(found) = found {
                    let is_extremum =
                        !(found.last_tie_wins && self.kernel.vars[found.key].ty.is_float());
                    let is_plain = is_extremum && then.len() == 1;
                    let selects = !is_plain
                        && otherwise.is_empty()
                        && self.select_by(&found, condition, then, &whole);
                    if !selects
                        && is_extremum
                        && !self.as_extremum(&found, condition, then, otherwise, block)
                    {
                        return;
                    }
                }
            }
            block.push(stmt);
        });
        self.body.stmts = stmts;
    }

    fn select_by(
        &mut self,
        found: &Contest,
        condition: &Expr,
        then: &mut Block,
        whole: &[Stmt],
    ) -> bool {
        // A lane's own winner may not be the true one, so nothing done for it may fail.
        let mut after_contest =
            conjuncts(condition).into_iter().skip_while(|test| !test.reads_var(found.key)).skip(1);
        let is_private = |(at, stmt): (usize, &Stmt)| match &stmt.kind {
            StmtKind::Assign(var, value) => {
                let is_key = at == found.at;
                self.live_out.contains(var)
                    && count_assignments(whole, *var) == 1
                    && count_reads(whole, *var) == usize::from(is_key)
                    && (is_key || !value.can_fail())
            }
            StmtKind::Let(_, value) => !value.can_fail(),
            _ => false,
        };
        if after_contest.any(Expr::can_fail) || !then.iter().enumerate().all(is_private) {
            return false;
        }
        let mut selection = self.new_selection(Some((found.key, found.op)), found.last_tie_wins);
        then.retain(|stmt| self.add_member(&mut selection, stmt));
        then.push(self.stamping(&selection));
        self.body.carried.push(Carried::Selection(selection));
        true
    }

    /// Moves the update of the key ahead of the `if`. Returns whether the `if` has more to do.
    fn as_extremum(
        &mut self,
        found: &Contest,
        condition: &mut Expr,
        then: &mut Block,
        otherwise: &[Stmt],
        block: &mut Block,
    ) -> bool {
        let StmtKind::Assign(key, candidate) = then[found.at].kind.clone() else {
            unreachable!("it is the key")
        };
        let update = assign(key, Expr::binary(found.op, self.kernel.read(key), candidate));
        let tests = conjuncts(condition);
        let (last, earlier) = tests.split_last().expect("there is a test");
        if contest(last, then).is_none()
            || earlier.iter().any(|test| test.reads_var(key))
            || count_reads(&then[..found.at], key) > 0
        {
            return true;
        }
        let update = match earlier.iter().map(|&test| test.clone()).reduce(Expr::and) {
            Some(eligible) => when(eligible, vec![update]),
            None => update,
        };
        then.remove(found.at);
        let has_more = !then.is_empty() || !otherwise.is_empty();
        if has_more {
            *condition = named(self.kernel, block, condition.clone());
        }
        block.push(update);
        has_more
    }

    /// A variable that some iterations overwrite, and that nothing in the loop reads.
    pub fn select_last(&mut self, var: VarId) -> Selection {
        let mut selection = self.new_selection(None, true);
        let is_only = count_assignments(&self.body.stmts, var) == 1
            && count_reads(&self.body.stmts, var) == 0;
        let mut stmts = std::mem::take(&mut self.body.stmts);
        rewrite(&mut stmts, &mut |stmt, block| {
            if !matches!(stmt.kind, StmtKind::Assign(target, _) if target == var) {
                return block.push(stmt);
            }
            block.push(self.stamping(&selection));
            if !is_only || self.add_member(&mut selection, &stmt) {
                block.push(stmt);
            }
        });
        self.body.stmts = stmts;
        selection.kept.extend((!is_only).then_some(var));
        selection
    }

    /// A float minimum or maximum. Its stamps only decide between zeros of different signs.
    pub fn select_extremum(&mut self, var: VarId, op: BinOp) -> Selection {
        let mut selection = self.new_selection(Some((var, op)), false);
        selection.kept.push(var);
        let mut stmts = Vec::new();
        let before = named(self.kernel, &mut stmts, self.kernel.read(var));
        stmts.append(&mut self.body.stmts);
        let order = if op == BinOp::Min { CmpOp::Lt } else { CmpOp::Gt };
        stmts.push(when(
            Expr::compare(order, self.kernel.read(var), before),
            vec![self.stamping(&selection)],
        ));
        self.body.stmts = stmts;
        selection
    }

    fn new_selection(&mut self, key: Option<(VarId, BinOp)>, last_tie_wins: bool) -> Selection {
        // Stamps as wide as the data need no conversion of its masks.
        let data = key.map_or(self.body.widths.0, |(key, _)| self.kernel.vars[key].ty);
        let position = *self.body.position.get_or_insert_with(|| {
            temporary(self.kernel, "position", Scalar::integer(data.bits().max(16), true))
        });
        let stamp = temporary(self.kernel, "stamp", self.kernel.vars[position].ty);
        Selection { key, last_tie_wins, stamp, kept: Vec::new(), replayed: Vec::new() }
    }

    fn stamping(&self, selection: &Selection) -> Stmt {
        assign(selection.stamp, self.kernel.read(self.body.position.expect("a selection made it")))
    }

    /// Adds the variable that `stmt` assigns. Returns whether the lanes must still run the statement.
    fn add_member(&mut self, selection: &mut Selection, stmt: &Stmt) -> bool {
        let StmtKind::Assign(var, value) = &stmt.kind else { return true };
        self.live_out.remove(var);
        let mut but_for_counter = self.effects.clone();
        but_for_counter.vars_declared.remove(&self.source.var);
        let replays = selection.key.is_none_or(|(key, _)| key != *var)
            && !self.reads_new_var(value)
            && but_for_counter.is_invariant(value)
            && !value.reads_memory()
            && !value.can_fail();
        match replays {
            true => selection.replayed.push((*var, value.clone())),
            false => selection.kept.push(*var),
        }
        !replays
    }
}
