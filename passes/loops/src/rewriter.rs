//! The walk that every pass makes: it carries the facts to each loop, and offers the loop to a rule.

use stripmine_analysis::range::Counted;
use stripmine_analysis::{Affine, Assumption, Effects, Facts, Remark, access};
use stripmine_ir::Span;
use stripmine_ir::loops::{
    ArrayId, Block, Expr, ExprKind, For, Kernel, Place, Stmt, StmtKind, Vectorize, walk,
};

use crate::{Context, Declined, Obstacle, Speculation, small_inputs};

/// The nodes that one pass may add to a kernel. Compile time grows with them.
pub const GROWTH: usize = 2000;

/// The copies of a loop make the same remark soon after one another.
const RECENT_REMARKS: usize = 64;

/// No vector pays for a loop of so few iterations.
const BORDER_TRIPS: i64 = 7;

/// Gives the statements that replace a loop, if it applies.
pub type Rule = fn(&mut Rewriter, &Stmt) -> Option<Block>;

pub struct Rewriter<'a, 'o> {
    /// Without its body, which is being rewritten.
    pub kernel: &'a mut Kernel,
    pub context: &'a mut Context<'o>,
    /// What is known just before the statement at hand.
    pub facts: Facts,
    budget: usize,
    pub changed: bool,
}

/// Applies `rule` to every loop, the inner ones first.
pub fn rewrite_loops(kernel: &mut Kernel, context: &mut Context, rule: Rule) -> bool {
    rewrite(kernel, context, |rewriter, body| rewriter.inside_out(body, rule))
}

/// Lets `pass` change the body, and tells whether it did.
pub fn rewrite(
    kernel: &mut Kernel,
    context: &mut Context,
    pass: impl FnOnce(&mut Rewriter, &mut Block),
) -> bool {
    let mut body = std::mem::take(&mut kernel.body);
    let facts = context.entry_facts(kernel);
    let mut rewriter = Rewriter { kernel, context, facts, budget: GROWTH, changed: false };
    pass(&mut rewriter, &mut body);
    rewriter.kernel.body = body;
    rewriter.changed
}

impl Rewriter<'_, '_> {
    /// Whether the pass was asked for by name, and so applies wherever it is legal.
    pub fn is_eager(&self) -> bool {
        self.context.options.passes.is_some()
    }

    /// Whether the vectorizer will consider this loop.
    pub fn may_vectorize(&self, for_loop: &For) -> bool {
        let options = self.context.options;
        options.target.vector_bits > 0
            && options.enables("vectorize")
            && for_loop.hints.vectorize != Vectorize::Never
    }

    /// Whether the loop certainly runs too few times to be worth restructuring.
    pub fn is_border(&self, for_loop: &For) -> bool {
        Counted::of(&self.facts, for_loop).is_some_and(|range| {
            let reach = BORDER_TRIPS * range.step.abs();
            self.facts.proves(&(-range.span(&self.facts) + reach))
        })
    }

    /// A quick test for an innermost loop in which a dependence in memory may block the lanes.
    pub fn may_have_cycles(&self, for_loop: &For) -> bool {
        let is_one_light_store = match &for_loop.body[..] {
            [Stmt { kind: StmtKind::Store(_, value), .. }] => access::weight(value) < 12,
            _ => false,
        };
        (self.is_eager() || self.may_vectorize(for_loop))
            && !walk::has_loops(&for_loop.body)
            && !is_one_light_store
            && access::revisits_an_array(&for_loop.body)
    }

    /// Marks exactly those subscripts of `expr` as in bounds that are so here, for a pass that
    /// evaluates it where the source might not have.
    pub fn prove_again(&self, expr: &mut Expr) {
        expr.walk_mut(&mut |part| {
            if let ExprKind::Load(place) = &mut part.kind {
                let (extents, is_sized) =
                    (walk::extents(self.kernel, place), self.kernel.is_sized(place.array));
                for (subscript, extent) in place.subscripts.iter_mut().zip(&extents) {
                    subscript.forget_proof();
                    if is_sized && self.facts.proves_in_bounds(&subscript.index, extent) {
                        #[expect(clippy::disallowed_methods, reason = "the facts prove it")]
                        subscript.vouch();
                    }
                }
            }
        });
    }

    /// Whether a few values like `form` can be added without wrapping, if need be by an assumption.
    pub fn ensure_cannot_wrap(&mut self, form: &Affine) -> bool {
        small_inputs::ensure(self.kernel, self.context, &mut self.facts, form)
    }

    pub fn ensure_bounds_cannot_wrap(&mut self, range: &Counted) -> bool {
        [&range.first, &range.end]
            .into_iter()
            .all(|bound| self.ensure_cannot_wrap(&self.facts.exact(bound)))
    }

    /// Takes `nodes` from the budget for growth, if it has that many.
    pub fn afford(&mut self, nodes: usize) -> bool {
        self.budget.checked_sub(nodes).map(|left| self.budget = left).is_some()
    }

    /// Likewise, and otherwise records that `pass` declines the loop at `origin`.
    pub fn afford_for(&mut self, origin: Span, pass: &'static str, nodes: usize) -> Option<()> {
        let obstacle = Obstacle::Unprofitable("the copies of its body would make too much code");
        let is_afforded = self.afford(nodes);
        self.context.declined.extend((!is_afforded).then_some(Declined { origin, pass, obstacle }));
        is_afforded.then_some(())
    }

    /// `place` for a remark, as the source has it.
    pub fn quote(&self, place: &Place) -> String {
        self.context.written.quote(self.kernel, place)
    }

    pub fn remark(&mut self, origin: Span, pass: &'static str, text: String) {
        let repeats = |old: &Remark| old.origin == origin && old.text == text;
        if !self.context.remarks.iter().rev().take(RECENT_REMARKS).any(repeats) {
            self.context.remark(origin, pass, text);
        }
    }

    /// Records why `pass` leaves the loop `stmt` as it is, and gives `None`.
    pub fn decline<T>(&mut self, stmt: &Stmt, pass: &'static str, obstacle: Obstacle) -> Option<T> {
        self.context.declined.push(Declined { origin: stmt.span, pass, obstacle });
        None
    }

    /// Takes a condition on the inputs for granted, and has the guard test it.
    pub fn assume(&mut self, condition: Expr) {
        self.facts.assume(&condition, true);
        self.context.assumptions.add(Assumption::Holds(condition));
    }

    pub fn assume_disjoint(&mut self, a: ArrayId, b: ArrayId) {
        if self.kernel.may_overlap(a, b) {
            self.context.assumptions.add(Assumption::Disjoint(a, b));
        }
    }

    /// Assumes that a block with these `effects` does not write `array` under another name.
    pub fn assume_unwritten(&mut self, array: ArrayId, effects: &Effects) {
        effects.arrays_written.iter().for_each(|&written| self.assume_disjoint(array, written));
    }

    /// Like [`Rewriter::assume_unwritten`], but fails if that takes an assumption and none may be made.
    pub fn ensure_unwritten(&mut self, array: ArrayId, effects: &Effects) -> Option<()> {
        let mut written = effects.arrays_written.iter();
        (self.context.speculation >= Speculation::Overlap
            || written.all(|&it| !self.kernel.may_overlap(array, it)))
        .then(|| self.assume_unwritten(array, effects))
    }

    /// Assumes what it takes for two blocks to run in either order, as far as their arrays differ.
    pub fn assume_apart(&mut self, a: &[Stmt], b: &[Stmt]) {
        let [a, b] = [a, b].map(|block| Effects::of(self.kernel, block));
        for (a, b) in access::conflicts(self.kernel, &a, &b) {
            self.context.assumptions.add(Assumption::Disjoint(a, b));
        }
    }

    /// Runs `visit` on each block of `stmt`, with the facts that hold there.
    pub fn descend(&mut self, stmt: &mut Stmt, mut visit: impl FnMut(&mut Self, &mut Block)) {
        for index in 0..stmt.blocks().count() {
            let mark = self.facts.enter(stmt, index);
            visit(self, stmt.blocks_mut().nth(index).expect("it was counted"));
            self.facts.rewind(mark);
        }
    }

    /// Runs `visit` with the facts that hold in the body of a loop.
    pub fn within<T>(&mut self, for_loop: &For, visit: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.facts.enter_loop(for_loop);
        let result = visit(self);
        self.facts.rewind(mark);
        result
    }

    pub fn inside_out(&mut self, block: &mut Block, rule: Rule) {
        for mut stmt in std::mem::take(block) {
            self.descend(&mut stmt, |this, inner| this.inside_out(inner, rule));
            let replacement = if stmt.is_loop() { rule(self, &stmt) } else { None };
            self.emit(block, stmt, replacement);
        }
    }

    /// Like [`Rewriter::inside_out`], but the loops inside one that is replaced are left to the rule.
    pub fn outside_in(&mut self, block: &mut Block, rule: Rule) {
        for mut stmt in std::mem::take(block) {
            let replacement = if stmt.is_loop() { rule(self, &stmt) } else { None };
            if replacement.is_none() {
                self.descend(&mut stmt, |this, inner| this.outside_in(inner, rule));
            }
            self.emit(block, stmt, replacement);
        }
    }

    /// Appends `stmt` to `block`, or else its replacement.
    pub fn emit(&mut self, block: &mut Block, stmt: Stmt, replacement: Option<Block>) {
        let start = block.len();
        self.changed |= replacement.is_some();
        match replacement {
            Some(replacement) => block.extend(replacement),
            None => block.push(stmt),
        }
        block[start..].iter().for_each(|stmt| self.facts.pass(self.kernel, stmt));
    }
}
