//! Control flow that differs between the lanes.

use stripmine_ir::loops::walk::conjuncts;
use stripmine_ir::loops::{Expr, Stmt, StmtKind, VarId, While, walk_exprs, walk_stmts};
use stripmine_ir::vector::{BlockId, Op, Type, Val};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp};

use crate::lower::control::assigned_in;
use crate::lower::range::fits;
use crate::lower::{Lowerer, Pace, Rounds, Shape};

/// An arm of more operations than this is skipped when no lane takes it.
const OPERATIONS_WORTH_SKIPPING: usize = 24;

impl Lowerer<'_> {
    /// Runs `lower` for the running lanes in which `condition` is `when`.
    pub(in crate::lower) fn where_lanes<T>(
        &mut self,
        condition: &Shape,
        when: bool,
        lower: impl FnOnce(&mut Self) -> T,
    ) -> T {
        if self.group.is_none() {
            return lower(self);
        }
        let mut mask = self.vector(condition);
        if !when {
            mask = self.b.unary(UnOp::Not, mask);
        }
        if let Some(outer) = self.mask() {
            mask = self.b.binary(BinOp::And, outer, mask);
        }
        self.with_mask(mask, lower)
    }

    pub(super) fn with_mask<T>(&mut self, mask: Val, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.group().mask.replace(mask);
        let result = lower(self);
        self.group().mask = outer;
        result
    }

    /// The mask of the first `count` of `lanes` lanes, where `count` is an `i64` of at most `lanes`.
    pub(super) fn first_lanes(&mut self, count: Val, lanes: u32, width: Scalar) -> Val {
        if self.job.target.has_mask_registers() && lanes < 64 {
            let (one, count) = (self.b.constant(1u64, 1), self.b.cast(count, Scalar::U64));
            let bit = self.b.binary(BinOp::Shl, one, count);
            let bits = self.b.binary(BinOp::Sub, bit, one);
            return self.b.emit(Op::MaskFromBits(bits), Type::new(Scalar::Bool, lanes));
        }
        let holds_count = fits((0, lanes.into()), width.signed());
        let count = self.b.cast(count, if holds_count { width.signed() } else { Scalar::I16 });
        let count = self.b.splat(count, lanes);
        let numbers = self.lane_numbers(self.b.ty(count));
        self.b.compare(CmpOp::Gt, count, numbers)
    }

    /// Runs both arms, each for its own lanes, and then selects between what they assigned.
    pub(in crate::lower) fn if_converted(
        &mut self,
        condition: &Shape,
        then: &[Stmt],
        otherwise: &[Stmt],
    ) {
        if self.group.is_some()
            && [then, otherwise].into_iter().any(|arm| self.is_worth_skipping(arm))
        {
            self.arm(condition, true, then);
            return self.arm(condition, false, otherwise);
        }
        let vars = assigned_in([then, otherwise]);
        let (before, in_first_arm) = (self.shapes(&vars), assigned_in([then]));
        let [then, otherwise] = [(then, true), (otherwise, false)].map(|(arm, when)| {
            self.set_shapes(&vars, &before);
            self.where_lanes(condition, when, |this| this.block(arm));
            self.shapes(&vars)
        });
        for (var, (then, otherwise)) in vars.into_iter().zip(then.iter().zip(&otherwise)) {
            let merged = match self.is_unmerged(var) {
                true if in_first_arm.contains(&var) => then.clone(),
                true => otherwise.clone(),
                false => self.select(condition, then, otherwise),
            };
            self.vars.insert(var, merged);
        }
    }

    /// One arm by itself, with its own selections, so that all of it can be skipped.
    fn arm(&mut self, condition: &Shape, when: bool, arm: &[Stmt]) {
        self.where_lanes(condition, when, |this| {
            let (vars, mask) = (assigned_in([arm]), this.mask().expect("an arm has a mask"));
            let after = this.is_worth_skipping(arm).then(|| this.new_join(vars.clone(), &[]));
            if let Some(after) = &after {
                let (idle, skip) = (this.no_lane(mask), this.edge_to(after, &[]));
                this.b.exit_if(idle, skip);
            }
            let before = this.shapes(&vars);
            match after {
                Some(_) => this.region(|this| this.block(arm)),
                None => this.block(arm),
            }
            this.keep_elsewhere(mask, vars.iter().zip(&before));
            if let Some(after) = &after {
                this.jump_to(after, &[]);
                this.start_join(after);
            }
        });
    }

    /// Gives variables their earlier values back, in the lanes outside `mask`.
    fn keep_elsewhere<'v>(
        &mut self,
        mask: Val,
        earlier: impl Iterator<Item = (&'v VarId, &'v Shape)>,
    ) {
        for (&var, earlier) in earlier {
            if self.is_unmerged(var) {
                continue;
            }
            let merged = self.merged(mask, &self.vars[&var].clone(), earlier);
            self.vars.insert(var, merged);
        }
    }

    /// `if mask { new } else { old }`, as one selection if `new` is itself one with `old`.
    fn merged(&mut self, mask: Val, new: &Shape, old: &Shape) -> Shape {
        let (condition, changed) = match (new, old) {
            (&Shape::Varying(new), &Shape::Varying(old)) => match *self.b.op(new) {
                Op::Select(condition, changed, kept) if kept == old => (condition, changed),
                Op::Select(condition, kept, changed) if kept == old => {
                    (self.not(condition), changed)
                }
                Op::Binary(BinOp::Or, raised, kept)
                    if kept == old && self.b.ty(old) == self.b.ty(mask) =>
                {
                    (raised, self.b.constant(true, self.lanes()))
                }
                _ => (mask, new),
            },
            _ => return self.select(&Shape::Varying(mask), new, old),
        };
        let mask = self.b.binary(BinOp::And, mask, condition);
        self.select(&Shape::Varying(mask), &Shape::Varying(changed), old)
    }

    fn is_unmerged(&self, var: VarId) -> bool {
        self.group.as_ref().is_some_and(|group| group.body.unmerged.contains(&var))
    }

    /// A loop must be skipped: one that no lane would have entered might never end.
    fn is_worth_skipping(&self, arm: &[Stmt]) -> bool {
        let (mut operations, mut is_slow) = (0, false);
        walk_exprs(arm, &mut |_| operations += 1);
        walk_stmts(arm, &mut |stmt| {
            is_slow |= stmt.is_loop() || self.stores_apart(stmt);
        });
        is_slow || operations > OPERATIONS_WORTH_SKIPPING
    }

    /// Whether `stmt` is a strided store that would go lane by lane under a mask.
    fn stores_apart(&self, stmt: &Stmt) -> bool {
        let (StmtKind::Store(place, value), Some(group)) = (&stmt.kind, &self.group) else {
            return false;
        };
        let is_masked = self.has_masked_stores(value.ty);
        group.body.interleaved.get(place).is_some_and(|it| it.waiting_stores == 0 || !is_masked)
    }

    pub(super) fn has_masked_stores(&self, ty: Scalar) -> bool {
        self.job.target.has_mask_registers() || (self.job.target.is_wide() && ty.bits() >= 32)
    }

    pub(super) fn no_lane(&mut self, mask: Val) -> Val {
        let any = self.b.reduce(BinOp::Or, mask);
        self.b.unary(UnOp::Not, any)
    }

    /// A loop that each lane leaves in its own time. It goes round until the last has.
    pub(in crate::lower) fn divergent_loop(&mut self, while_loop: &While) {
        let vars = assigned_in([&while_loop.body[..]]);
        let entering = self.mask().unwrap_or_else(|| self.b.constant(true, self.lanes()));
        let rounds = Rounds { pace: Pace::Ragged, ..Rounds::UNKNOWN };
        let (header, running) = self.start_loop(vars.clone(), &[entering], rounds);
        self.emitted.rounds.last_mut().expect("it was just started").1 = Some(while_loop.label);
        let (before, after) = (self.shapes(&vars), self.b.new_block(&[]));
        let body = self.group().body;
        let is_flag = |var: &VarId| body.leaving.contains(var) && body.varying.contains(var);
        let clear = Shape::Uniform(self.b.constant(false, 1));
        self.vars.extend(vars.iter().filter(|var| is_flag(var)).map(|&var| (var, clear.clone())));

        let running = self.while_any_lane(&while_loop.condition, running[0], after);
        self.with_mask(running, |this| this.region(|this| this.block(&while_loop.body)));
        let mut staying = running;
        for (&var, earlier) in vars.iter().zip(&before) {
            if is_flag(&var) {
                let (flag, earlier) = (self.vector_var(var), self.vector(earlier));
                let (leaves, stays) = (self.b.binary(BinOp::And, running, flag), self.not(flag));
                staying = self.b.binary(BinOp::And, staying, stays);
                self.vars.insert(var, Shape::Varying(self.b.binary(BinOp::Or, earlier, leaves)));
            } else if !body.dead_on_exit.contains(&var) {
                self.keep_elsewhere(running, [(&var, earlier)].into_iter());
            }
        }
        self.jump_to(&header, &[staying]);
        self.b.end_loop();
        self.b.start(after);
        self.set_shapes(&vars, &before);
    }

    /// Gives the `running` lanes in which `condition` holds, and leaves for `after` if there are none.
    fn while_any_lane(&mut self, condition: &Expr, mut running: Val, after: BlockId) -> Val {
        for part in conjuncts(condition) {
            match self.with_mask(running, |this| this.expr(&part)) {
                Shape::Uniform(holds) => {
                    let fails = self.not(holds);
                    self.b.exit_if(fails, after);
                }
                varying => {
                    let holds = self.vector(&varying);
                    running = self.b.binary(BinOp::And, running, holds);
                }
            }
        }
        let finished = self.no_lane(running);
        self.b.exit_if(finished, after);
        running
    }

    /// A `break` in a look ahead: gives the group up if any lane gets here.
    pub(in crate::lower) fn bail(&mut self) {
        let always = self.b.constant(true, self.lanes());
        self.bail_if(always);
    }

    /// Gives the group up if `condition` holds in a lane that runs.
    pub(super) fn bail_if(&mut self, condition: Val) {
        let reached = self.in_any_running_lane(condition);
        let edge = self.group().bail.clone().expect("only a look ahead has exits");
        self.b.exit_if(reached, edge);
    }
}
