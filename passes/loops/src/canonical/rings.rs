//! Computes the position in a ring buffer, and the number of its turns, from the loop variable.
//!
//! ```text
//! for i in 0..n {                 if 0 <= p && p < m && 32 <= m {
//!     ring[p] = x[i];                 let start = p;
//!     p += 1;                         for i in 0..n { ring[(i + start) % m] = x[i]; }
//!     if p == m { p = 0; }            p = (n + start) % m;
//! }                               } else { the loop as it was }
//! ```
//!
//! `split` then cuts the loop at each turn of the ring, which leaves no division in it. The ring is
//! found on [values](stripmine_analysis::values), so its spelling does not matter.

use stripmine_analysis::range::Counted;
use stripmine_analysis::values::{Def, Iteration, ValueId};
use stripmine_analysis::{Form, ScalarEvolution, Widened, magnitude};
use stripmine_ir::loops::build::{self, plus};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, Kernel, MAX_EXTENT, Stmt, StmtKind, VarId, Vectorize, edit, fold, walk,
    walk_stmts_mut,
};
use stripmine_ir::{BinOp, CmpOp, Scalar, Span};

use crate::Context;
use crate::classic::split::SHORTEST_ROW;
use crate::rewriter::{Rewriter, rewrite_loops};

pub fn run(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite_loops(kernel, context, close)
}

/// A position that goes up by one, and back to zero when it reaches the length.
struct Ring {
    position: VarId,
    /// An `i64`.
    length: Expr,
    /// The position within this iteration, and within the next if this one computes that.
    current: ValueId,
    following: Option<ValueId>,
    /// The variables that go up by one whenever the position goes back.
    turns: Vec<VarId>,
}

fn close(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let original = stmt.as_for().filter(|it| it.hints == Default::default())?;
    let range =
        Counted::of(&rewriter.facts, original).filter(|it| it.step == 1 && !it.can_fail())?;
    let mut candidates = walk::outer_assigned_vars(&original.body);
    candidates.retain(|&var| rewriter.kernel.vars[var].ty.is_integer());
    (!candidates.is_empty() && (rewriter.is_eager() || rewriter.may_vectorize(original)))
        .then_some(())?;
    (!rewriter.is_border(original) && !walk::any_stmt(&original.body, &walk::is_jump))
        .then_some(())?;
    let mut evolution = ScalarEvolution::of(rewriter.kernel, stmt);
    let ring = candidates.into_iter().find_map(|var| Ring::of(&mut evolution, var))?;
    let (iteration, length) = (&evolution.iteration, &ring.length);

    let is_used = |value| {
        iteration.accesses.iter().any(|it| iteration.sources(it.indices.clone()).contains(&value))
    };
    // Positions on both sides of the update would turn in different iterations.
    let is_late = ring.following.is_some_and(is_used);
    let is_early = iteration
        .accesses
        .iter()
        .flat_map(|it| &it.indices)
        .any(|&it| reads_directly(iteration, it, &ring));
    let applies = is_early != is_late
        && (!walk::has_loops(&original.body) || !ring.turns.is_empty())
        && magnitude::reads_only_inputs(rewriter.kernel, length)
        && !length.can_fail()
        && length.as_int().is_none_or(|it| it >= SHORTEST_ROW)
        && rewriter.afford(walk::size(&original.body));
    applies.then_some(())?;
    let is_bounded = rewriter.ensure_bounds_cannot_wrap(&range);

    let (kernel, origin, mut block) = (&mut *rewriter.kernel, stmt.span, Block::new());
    let (ty, index) = (kernel.vars[ring.position].ty, kernel.read(original.var));
    let mut on_entry = |var: VarId| {
        let start = build::declare(kernel, &mut block, "start", false, kernel.read(var));
        kernel.read(start)
    };
    let start = on_entry(ring.position).cast(Scalar::I64);
    let turns: Vec<Expr> = ring.turns.iter().copied().map(on_entry).collect();
    let divided = |op, index: Expr| {
        let offset = Expr::binary(BinOp::Sub, start.clone(), range.first.clone());
        Expr::binary(op, Expr::binary(BinOp::Add, index, offset), length.clone()).at(origin)
    };
    let position_at = |index: Expr| divided(BinOp::Rem, index).cast(ty);
    let last = match ring.following {
        Some(_) => position_at(range.end.clone()),
        // A ring that goes back only when it is next used ends one further than its last position.
        None => plus(divided(BinOp::Rem, plus(range.end.clone(), -1)), 1).cast(ty),
    };
    let turns_at = |first: &Expr, index: Expr| {
        Expr::binary(BinOp::Add, first.clone(), divided(BinOp::Div, index).cast(first.ty))
    };

    let turned = |value| {
        let at = ring.turns.iter().position(|&var| iteration.header(var) == value)?;
        Some(turns_at(&turns[at], index.clone()))
    };
    let mut body = iteration.with_replaced(&original.body, |value| match value {
        _ if value == ring.current => Some(position_at(index.clone())),
        _ if Some(value) == ring.following => Some(position_at(plus(index.clone(), 1))),
        _ => turned(value),
    });
    let mut are_updates = original.body.iter().map(|stmt| ring.is_update(stmt));
    body.retain(|_| are_updates.next() == Some(false));
    ring.vars().all(|var| walk::uses_of(&body, var) == (0, 0)).then_some(())?;
    let closed = build::with_body(original, body);
    let mut after = vec![build::assign(ring.position, last, origin)];
    for (&var, first) in ring.turns.iter().zip(&turns) {
        after.push(build::assign(var, turns_at(first, range.end.clone()), origin));
    }
    let then = [vec![build::for_stmt(edit::renamed(kernel, closed), origin)], after].concat();

    let at_most = |a: &Expr, b: &Expr| Expr::compare(CmpOp::Le, a.clone(), b.clone());
    let longest = Expr::int(ty.range().1.min(MAX_EXTENT.into()) as i64);
    let unbounded = [&range.first, &range.end].into_iter().filter(|_| !is_bounded);
    let condition = (unbounded.cloned().map(magnitude::is_small).fold(range.runs(), Expr::and))
        .and(at_most(&Expr::int(SHORTEST_ROW), length))
        .and(at_most(length, &longest))
        .and(at_most(&Expr::int(0), &start))
        .and(Expr::compare(CmpOp::Lt, start.clone(), length.clone()))
        .and(at_most(&start, &longest));
    let mut plain = original.clone();
    plain.hints.vectorize = Vectorize::Never;
    // The long runs have no update at all, so `explain` must not take it for a scalar part of them.
    for update in plain.body.chunks_mut(1).filter(|it| ring.is_update(&it[0])) {
        walk_stmts_mut(update, &mut |stmt| stmt.span = Span::default());
    }
    let otherwise = vec![build::for_stmt(plain, origin)];
    block.push(Stmt::new(StmtKind::If { condition, then, otherwise }, origin));

    let name = &kernel.vars[ring.position].name;
    let text = format!("`{name}` goes round a ring, and is computed from the loop variable");
    rewriter.remark(origin, "induction", text);
    Some(block)
}

/// Whether `value` depends on the current position other than through the following one.
fn reads_directly(iteration: &Iteration, value: ValueId, ring: &Ring) -> bool {
    let parts = iteration.values.parts(value);
    parts.contains(&ring.current) && ring.following.is_none_or(|it| !parts.contains(&it))
}

impl Ring {
    fn vars(&self) -> impl Iterator<Item = VarId> {
        self.turns.iter().copied().chain([self.position])
    }

    /// Whether `stmt` does nothing but move the ring.
    fn is_update(&self, stmt: &Stmt) -> bool {
        let may_fail = |part: &Expr| match &part.kind {
            ExprKind::Binary(_, _, divisor)
                if (**divisor).clone().cast(Scalar::I64) == self.length =>
            {
                false
            }
            _ => part.may_fail_itself(),
        };
        let does_more = |stmt: &Stmt| match stmt.kind {
            _ if walk::any_own_expr(stmt, may_fail) => true,
            StmtKind::Assign(var, _) => self.vars().all(|own| own != var),
            _ => !matches!(stmt.kind, StmtKind::If { .. }),
        };
        !walk::any_stmt(std::slice::from_ref(stmt), &does_more)
    }

    fn of(evolution: &mut ScalarEvolution, position: VarId) -> Option<Ring> {
        let (header, next) =
            (evolution.iteration.header(position), evolution.iteration.next[&position]);
        let bits = evolution.values().ty(header).bits();
        let advanced = evolution.sum(next, bits) - 1;
        let (current, following, (length, goes_back)) = match advanced.terms().collect::<Vec<_>>()[..]
        {
            [(&current, 1)] if advanced.constant == 0 => {
                (current, None, wrapped(evolution, current, header, 0)?)
            }
            _ => (header, Some(next), wrapped(evolution, next, header, 1)?),
        };
        let mut turns = Vec::from_iter(evolution.iteration.next.keys().copied());
        turns.retain(|&var| {
            let (own, next) = (evolution.iteration.header(var), evolution.iteration.next[&var]);
            let update = evolution.iteration.values.as_update(next, own);
            let ty = evolution.values().ty(own);
            following.is_some()
                && Some(update.condition) == goes_back
                && ty.is_integer()
                && evolution.sum(update.new, ty.bits()) == Form::term(own) + 1
        });
        Some(Ring { position, length, current, following, turns })
    }
}

/// If `value` is `header + ahead`, but zero where that has reached some length: the length, and the
/// condition for that if it has one.
fn wrapped(
    evolution: &mut ScalarEvolution,
    value: ValueId,
    header: ValueId,
    ahead: i64,
) -> Option<(Expr, Option<ValueId>)> {
    let (moved, bits) = (Form::term(header) + ahead, evolution.values().ty(header).bits());
    let as_length = |evolution: &ScalarEvolution, limit: ValueId, beyond: i64| {
        let limit = evolution.values().to_expr(limit, &mut |_| None)?;
        Some(plus(limit.cast(Scalar::I64), beyond)).map(|it| fold(&it).unwrap_or(it))
    };
    let [test, then, otherwise] = match evolution.values().def(value).clone() {
        Def::Binary(BinOp::Rem | BinOp::FloorRem, [sum, length], _)
            if evolution.sum(sum, bits) == moved =>
        {
            return Some((as_length(evolution, length, 0)?, None));
        }
        Def::Select(parts) => parts,
        _ => return None,
    };
    let (goes_back, back) = match [then, otherwise].map(|arm| evolution.sum(arm, bits) == moved) {
        [false, true] => (test, then),
        [true, false] => (evolution.iteration.values.not(test), otherwise),
        _ => return None,
    };
    let &Def::Compare(order, [a, b]) = evolution.values().def(goes_back) else { return None };
    let (order, side, limit) =
        if evolution.values().is_invariant(a) { (order.swapped(), b, a) } else { (order, a, b) };
    evolution.values().ty(side).is_integer().then_some(())?;
    // The side is at most the length, which its type holds.
    let Widened { form, narrow } = evolution.widened(side);
    let offset =
        (form - &Form::term(header)).as_constant().filter(|it| (0..=ahead).contains(it))?;
    let beyond = match order {
        CmpOp::Eq | CmpOp::Ge => ahead - offset,
        CmpOp::Gt => ahead - offset + 1,
        _ => return None,
    };
    let back = evolution.sum(back, bits);
    let is_zero =
        back == Form::default() || (beyond == 0 && back == moved - &evolution.sum(limit, bits));
    let holds_length = narrow.iter().all(|(_, ty)| ty.holds_all(evolution.values().ty(header)));
    (is_zero && holds_length).then_some((as_length(evolution, limit, beyond)?, Some(goes_back)))
}
