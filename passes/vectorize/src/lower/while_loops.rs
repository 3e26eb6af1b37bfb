//! `while` loops whose test is the same in all lanes, and jump threading from their exits.
//!
//! A search is often followed by an `if` that asks why it ended. Each way out of the loop knows the answer,
//! and goes straight to its arm:
//!
//! ```text
//! while table[s] != 0 && table[s] != key { s += 1; }
//! if table[s] == 0 { table[s] = key; }
//! ```

use stripmine_ir::Span;
use stripmine_ir::loops::walk::{any_stmt, conjuncts, opposite};
use stripmine_ir::loops::{Expr, Stmt, StmtKind, While};

use super::control::{Join, assigned_in};
use super::{Lowerer, Rounds};

/// A test that the loop makes, and where to go if it fails, other than just after the loop.
type Test = (Expr, Option<Join>);

impl Lowerer<'_> {
    pub(super) fn while_loop(&mut self, while_loop: &While, origin: Span) {
        if self.varies(&while_loop.condition) {
            self.emitted.scalar_loop(origin, 1, true);
            return self.divergent_loop(while_loop);
        }
        self.repeat_while(while_loop, origin, &[(while_loop.condition.clone(), None)]);
    }

    /// Lowers both statements if they are a loop and an `if` that makes one of its tests again.
    pub(super) fn thread_exits(&mut self, first: &Stmt, second: &Stmt) -> bool {
        let (StmtKind::While(search), StmtKind::If { condition, then, otherwise }, None) =
            (&first.kind, &second.kind, &self.group)
        else {
            return false;
        };
        let (tests, answers) =
            (conjuncts(&search.condition), [condition.clone(), opposite(condition)]);
        let arm_after = |failed: usize| {
            let holds = |it: &Expr| tests[..failed].contains(it) || *it == opposite(&tests[failed]);
            answers.iter().position(holds)
        };
        if (0..tests.len()).all(|failed| arm_after(failed).is_none()) {
            return false;
        }
        let arms = [(); 2].map(|()| self.new_join(assigned_in([&search.body[..]]), &[]));
        let threaded = (0..tests.len())
            .map(|at| (tests[at].clone(), arm_after(at).map(|arm| arms[arm].clone())));
        self.repeat_while(search, first.span, &threaded.collect::<Vec<_>>());
        if self.b.is_reachable() {
            let blocks = [(); 2].map(|()| self.b.new_block(&[]));
            self.branch_on(condition, blocks[0], blocks[1]);
            for (block, arm) in blocks.into_iter().zip(&arms) {
                self.b.start(block);
                self.jump_to(arm, &[]);
            }
        }
        self.run_arms(&arms, [then, otherwise], assigned_in([&search.body[..], then, otherwise]));
        true
    }

    fn repeat_while(&mut self, while_loop: &While, origin: Span, tests: &[Test]) {
        self.emitted.scalar_loop(origin, 1, self.group.is_some());
        let vars = assigned_in([&while_loop.body[..]]);
        let after = self.enter_label(while_loop.label, vars.clone());
        let writes = |stmt: &Stmt| {
            matches!(stmt.kind, StmtKind::Store(..) | StmtKind::Alloc { .. } | StmtKind::Call(..))
        };
        let (header, _) = match any_stmt(&while_loop.body, &writes) {
            true => self.start_loop(vars, &[], Rounds::UNKNOWN),
            false => self.start_reading_loop(vars, &[], Rounds::UNKNOWN),
        };
        let mut exits = Vec::new();
        for (test, target) in tests {
            let failed = self.b.new_block(&[]);
            if self.b.is_reachable() {
                self.continue_if(test, failed);
            }
            exits.push((failed, target.as_ref().unwrap_or(&after)));
        }
        let at_test = self.shapes(&header.vars);
        self.region(|this| this.iteration(&while_loop.body));
        self.jump_to(&header, &[]);
        self.b.end_loop();
        self.set_shapes(&after.vars, &at_test);
        for (failed, target) in exits {
            self.b.start(failed);
            self.jump_to(target, &[]);
        }
        self.leave_label();
    }
}
