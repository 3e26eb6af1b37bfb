//! Distributes a loop over the strongly connected components of its body, so that a recurrence stays
//! scalar on its own and the rest is vectorized.
//!
//! A value that passes from one of the new loops to another is expanded into an array. The loop is
//! then strip-mined, so that this array is small and stays in the cache.

use stripmine_analysis::range::Counted;
use stripmine_analysis::recurrence::{Kind, Recurrence};
use stripmine_analysis::values::{Aliasing, Iteration};
use stripmine_analysis::{DependenceKind, Effects, access, endless};
use stripmine_ir::loops::build::{self, plus};
use stripmine_ir::loops::{
    Array, Block, Expr, ExprKind, For, Kernel, Place, Stmt, StmtKind, Storage, VarId, Vectorize,
    edit, walk,
};
use stripmine_ir::{BinOp, Element, Scalar, Span};

use super::components::{Components, Edge, MAX_STATEMENTS, Object, Order};
use crate::Context;
use crate::Obstacle::{Illegal, Unprofitable, Unsupported};
use crate::rewriter::{Rewriter, rewrite_loops};

/// The iterations in one strip.
const STRIP: i64 = 256;

/// A recurrence waits for its own latency, and less work than this is done meanwhile for nothing.
const MIN_WEIGHT: usize = 8;

/// What it costs to pass one value through an array.
const EXPANSION_WEIGHT: usize = 4;

/// A `let` up to this weight is computed again in each loop that needs it.
const MAX_REPEATED_WEIGHT: usize = 2;

pub fn run(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite_loops(kernel, context, |rewriter, stmt| {
        let original = stmt.as_for().filter(|each| each.body.len() <= MAX_STATEMENTS)?;
        let range = Counted::of(&rewriter.facts, original)?;
        let eager = rewriter.is_eager();
        let may_pay = || {
            rewriter.may_vectorize(original)
                && !walk::has_loops(&original.body)
                && !rewriter.is_border(original)
                && access::block_weight(&original.body) >= MIN_WEIGHT
                && (rewriter.may_have_cycles(original)
                    || !recurrences(rewriter.kernel, original).is_empty())
        };
        (eager || may_pay()).then_some(())?;
        if endless::parts_may_hide_fault(rewriter.kernel, &rewriter.facts, original) {
            let why = "a part of it might run almost for ever before another reaches a fault";
            return rewriter.decline(stmt, "distribute", Illegal(why));
        }

        let prepared = build::with_body(original, separate_values(rewriter.kernel, &original.body));
        let (for_loop, order) = Order::with_opened_branches(rewriter, &prepared).or_else(|| {
            let why = "its body has a jump, or too many statements or references";
            rewriter.decline(stmt, "distribute", Unsupported(why))
        })?;
        let repeated = repeatable_lets(rewriter.kernel, &for_loop.body);
        let pieces = partition(rewriter.kernel, &for_loop, &order, &repeated, eager);
        let expanded = crossing_values(&for_loop.body, &order, &pieces);
        let parallel =
            pieces.iter().filter(|piece| !piece.is_serial).flat_map(|piece| &piece.members);
        let gain: usize = parallel.map(|&at| access::block_weight(&for_loop.body[at..=at])).sum();
        let pays = gain >= MIN_WEIGHT + EXPANSION_WEIGHT * expanded.len();
        if pieces.len() <= 1 {
            pieces.first().filter(|piece| piece.is_serial && original.body.len() > 1)?;
            let why = "each of its statements is part of a recurrence";
            return rewriter.decline(stmt, "distribute", Unprofitable(why));
        }
        if !eager && !pays {
            let why = "too little of its work is outside the recurrence to repay a second loop";
            return rewriter.decline(stmt, "distribute", Unprofitable(why));
        }
        let feeds_divider = pieces[0].is_serial && access::stores_quotient(&original.body);
        if !eager
            && feeds_divider
            && original.step.as_int() == Some(1)
            && rewriter.context.options.enables("slp")
        {
            let why = "its divisions can be packed and run beside the recurrence";
            return rewriter.decline(stmt, "distribute", Unprofitable(why));
        }
        let can_strip = range.step.abs() == 1 && !range.can_fail();
        if !(expanded.is_empty() || (can_strip && rewriter.ensure_bounds_cannot_wrap(&range))) {
            let why = "a value would pass through an array, which needs a step of 1 or -1 and \
                       bounds that cannot wrap";
            return rewriter.decline(stmt, "distribute", Unsupported(why));
        }

        order.assume_guards(rewriter);
        assume_moves_are_safe(rewriter, &for_loop.body, &repeated, &pieces);
        let serial = pieces.iter().filter(|piece| piece.is_serial).count();
        let mut text =
            format!("distributed into {} loops, {serial} of them with a recurrence", pieces.len());
        for &var in &expanded {
            let name = rewriter.kernel.written_name(var).map(|name| format!("`{name}`"));
            text += &format!("; {} passes through an array", name.as_deref().unwrap_or("a value"));
        }
        rewriter.remark(stmt.span, "distribute", text);
        Some(emit(rewriter.kernel, &for_loop, &range, &repeated, &pieces, &expanded, stmt.span))
    })
}

/// The statements of one new loop, in their new order.
struct Piece {
    members: Vec<usize>,
    is_serial: bool,
}

/// The positions in the body of the statements that compute a variable from its old value, in a way
/// that lanes can share at a high price or not at all.
pub fn recurrences(kernel: &Kernel, for_loop: &For) -> Vec<usize> {
    let For { label, var, ref body, .. } = *for_loop;
    let updates = |stmt: &Stmt, var| matches!(&stmt.kind, StmtKind::Assign(own, value) if *own == var && value.reads_var(var));
    let mut serial = walk::outer_assigned_vars(body);
    serial.retain(|&var| walk::any_stmt(body, &|stmt| updates(stmt, var)));
    if !serial.is_empty() {
        let mut iteration = Iteration::of_body(kernel, label, Some(var), body, Aliasing::Excluded);
        serial.retain(|&var| {
            let Recurrence { kind, is_ordered, .. } = iteration.recurrence(var);
            let is_integer = kernel.vars[var].ty.is_integer();
            is_ordered || kind == Kind::Other || (kind == Kind::Linear && is_integer)
        });
    }
    let is_serial = |stmt: &Stmt| serial.iter().any(|&var| updates(stmt, var));
    (0..body.len()).filter(|&at| walk::any_stmt(&body[at..=at], &is_serial)).collect()
}

/// Gives names to the values that may leave a recurrence or enter it: the value of a variable
/// between its assignments, and each costly part of a statement that depends on nothing carried.
fn separate_values(kernel: &mut Kernel, body: &[Stmt]) -> Block {
    let effects = Effects::of(kernel, body);
    let mut copies: Vec<(VarId, Option<VarId>)> =
        effects.vars_assigned.iter().map(|&var| (var, None)).collect();
    let mut separated = Vec::new();
    for stmt in body {
        let own = Effects::of_stmt(kernel, stmt);
        let mut stmt = [stmt.clone()];
        for (var, copy) in &mut copies {
            if own.changes_var(*var) {
                *copy = None;
            } else if own.vars_read.contains(var) {
                let (name, value) = (kernel.vars[*var].name.clone(), kernel.read(*var));
                let copy = *copy.get_or_insert_with(|| {
                    build::declare(kernel, &mut separated, &name, false, value)
                });
                edit::substitute(&mut stmt, *var, &kernel.read(copy));
            }
        }
        if let StmtKind::Assign(_, value) | StmtKind::Store(_, value) = &mut stmt[0].kind
            && is_carried(value, &effects)
        {
            name_costly_parts(kernel, value, &effects, &mut separated);
        }
        separated.extend(stmt);
    }
    separated
}

fn is_carried(expr: &Expr, effects: &Effects) -> bool {
    expr.any(&mut |part| match &part.kind {
        ExprKind::Var(var) => effects.vars_assigned.contains(var),
        ExprKind::Load(place) => effects.arrays_written.contains(&place.array),
        _ => false,
    })
}

fn name_costly_parts(kernel: &mut Kernel, expr: &mut Expr, effects: &Effects, block: &mut Block) {
    if access::weight(expr) < MIN_WEIGHT + EXPANSION_WEIGHT {
        return;
    }
    if !is_carried(expr, effects) {
        let part = build::declare(kernel, block, "part", false, expr.clone());
        *expr = kernel.read(part);
    } else if !matches!(expr.kind, ExprKind::Select(_)) {
        expr.for_each_operand_mut(|operand| name_costly_parts(kernel, operand, effects, block));
    }
}

/// The positions of the `let`s that are cheaper to repeat than to pass on.
fn repeatable_lets(kernel: &Kernel, body: &[Stmt]) -> Vec<usize> {
    let mut effects = Effects::of(kernel, body);
    let is_repeatable = |&at: &usize| {
        let StmtKind::Let(var, value) = &body[at].kind else { return false };
        let is_cheap = access::weight(value) <= MAX_REPEATED_WEIGHT && effects.is_invariant(value);
        is_cheap && !kernel.vars[*var].mutable && effects.vars_declared.remove(var)
    };
    (0..body.len()).filter(is_repeatable).collect()
}

/// Orders the components, and joins the neighbours that are both serial or both not.
fn partition(
    kernel: &Kernel,
    for_loop: &For,
    order: &Order,
    repeated: &[usize],
    eager: bool,
) -> Vec<Piece> {
    // All that touches a mutable variable stays together.
    let is_mutable = |edge: &&Edge| matches!(edge.on, Object::Var(var) if kernel.vars[var].mutable);
    let backwards = order.edges.iter().filter(is_mutable).map(|edge| (edge.to, edge.from));
    let components = order.components(order.edges.iter().map(Edge::link).chain(backwards));
    let (body, serial) = (&for_loop.body, serial_components(kernel, for_loop, order, &components));
    let is_serial = |component| serial.contains(&component);
    let follows = |previous: Option<usize>, next| {
        eager || repeated.contains(&next) || previous.is_some_and(is_serial) == is_serial(next)
    };

    let mut pieces: Vec<Piece> = Vec::new();
    for component in
        components.schedule(follows).into_iter().filter(|each| !repeated.contains(each))
    {
        let is_serial = is_serial(component);
        let only_lets = |piece: &Piece| {
            piece.members.iter().all(|&at| matches!(body[at].kind, StmtKind::Let(..)))
        };
        match pieces.last_mut() {
            Some(last) if last.is_serial == is_serial && (!eager || only_lets(last)) => {
                last.members.extend(components.members(component))
            }
            _ => pieces.push(Piece { members: components.members(component).collect(), is_serial }),
        }
    }
    pieces
}

fn serial_components(
    kernel: &Kernel,
    for_loop: &For,
    order: &Order,
    components: &Components,
) -> Vec<usize> {
    let flows = || order.edges.iter().filter(|edge| edge.kind == DependenceKind::Raw);
    let cycles = order.components(flows().map(Edge::link));
    let is_long_cycle = |edge: &&Edge| {
        edge.carried
            && matches!(edge.on, Object::Var(_))
            && edge.from != edge.to
            && cycles.is_inside_one(edge)
            && matches!(for_loop.body[edge.to].kind, StmtKind::Let(..))
    };
    let blocked = order.edges.iter().filter(|edge| edge.blocks && components.is_inside_one(edge));
    let is_carried_to = |&at: &usize| flows().any(|edge| edge.carried && edge.to == at);
    let recurrences = recurrences(kernel, for_loop).into_iter().filter(is_carried_to);
    let statements =
        blocked.chain(flows().filter(is_long_cycle)).map(|edge| edge.from).chain(recurrences);
    statements.map(|at| components.of(at)).collect()
}

/// Keeps apart the arrays of each two statements that no longer run in their old order. Those that
/// stay in step within one piece may overlap.
fn assume_moves_are_safe(
    rewriter: &mut Rewriter,
    body: &[Stmt],
    repeated: &[usize],
    pieces: &[Piece],
) {
    let effects: Vec<_> = body.iter().map(|stmt| Effects::of_stmt(rewriter.kernel, stmt)).collect();
    // The piece and the old position of each statement, in the new order.
    let mut slots = Vec::new();
    for (piece, Piece { members, .. }) in pieces.iter().enumerate() {
        let mut live = members.clone();
        for &at in repeated.iter().rev() {
            let is_read = |var| live.iter().any(|&user| effects[user].vars_read.contains(&var));
            if effects[at].may_fail || body[at].declared_var().is_some_and(is_read) {
                live.insert(0, at);
            }
        }
        slots.extend(live.into_iter().map(|at| (piece, at)));
    }
    for (position, &(piece, at)) in slots.iter().enumerate() {
        for (_, other) in slots[position + 1..].iter().filter(|it| it.0 != piece || it.1 < at) {
            for (a, b) in access::conflicts(rewriter.kernel, &effects[at], &effects[*other]) {
                rewriter.assume_disjoint(a, b);
            }
        }
    }
}

/// The variables that one piece declares and another reads.
fn crossing_values(body: &[Stmt], order: &Order, pieces: &[Piece]) -> Vec<VarId> {
    let piece_of = |at| pieces.iter().position(|piece| piece.members.contains(&at));
    let crosses =
        |edge: &&Edge| piece_of(edge.from).is_some_and(|piece| Some(piece) != piece_of(edge.to));
    let declared = order.edges.iter().filter(crosses).filter_map(|edge| match edge.on {
        Object::Var(var) => body[edge.from].declared_var().filter(|&own| own == var),
        Object::Memory(_) => None,
    });
    let mut vars: Vec<VarId> = declared.collect();
    vars.sort_unstable();
    vars.dedup();
    vars
}

fn emit(
    kernel: &mut Kernel,
    for_loop: &For,
    range: &Counted,
    repeated: &[usize],
    pieces: &[Piece],
    expanded: &[VarId],
    origin: Span,
) -> Block {
    let mut header = build::with_body(for_loop, Vec::new());
    let strip = kernel.new_var("strip", Scalar::I64, false, origin);
    let within_strip = Counted { first: kernel.read(strip), ..range.clone() };
    let position = within_strip.distance_to(kernel.read(for_loop.var));
    let mut block = Vec::new();
    let mut cell_of = |&var: &VarId| {
        let (name, element) = (kernel.vars[var].name.clone(), Element::Scalar(kernel.vars[var].ty));
        let shape = vec![Expr::int(STRIP)];
        let array = kernel.arrays.push(Array {
            name,
            element,
            shape,
            strides: None,
            storage: Storage::Local,
            span: origin,
        });
        block.push(Stmt::new(StmtKind::Alloc { array, zeroed: false }, origin));
        (var, Place::new(array, [position.clone()], kernel.vars[var].span))
    };
    let cells: Vec<(VarId, Place)> = expanded.iter().map(&mut cell_of).collect();
    if !cells.is_empty() {
        let nearer = if range.step > 0 { BinOp::Min } else { BinOp::Max };
        header.start = kernel.read(strip);
        header.end =
            Expr::binary(nearer, plus(kernel.read(strip), STRIP * range.step), range.end.clone());
    }

    let mut loops = Vec::new();
    for piece in pieces {
        let statements = repeated.iter().chain(&piece.members).map(|&at| for_loop.body[at].clone());
        let mut body: Block = statements.collect();
        let effects = Effects::of(kernel, &body);
        for (var, cell) in &cells {
            let value = kernel.read(*var);
            if effects.vars_declared.contains(var) {
                body.push(Stmt::new(StmtKind::Store(cell.clone(), value), cell.span));
            } else if effects.vars_read.contains(var) {
                body.insert(
                    0,
                    Stmt::new(StmtKind::Let(*var, Expr::load(cell.clone(), value.ty)), cell.span),
                );
            }
        }
        let mut piece_loop = edit::renamed(kernel, build::with_body(&header, body));
        if piece.is_serial && pieces.iter().any(|other| !other.is_serial) {
            // `@vectorize` asks only that some statement be in lanes.
            piece_loop.hints.vectorize = Vectorize::Auto;
        }
        loops.push(build::for_stmt(piece_loop, origin));
    }
    if cells.is_empty() {
        return loops;
    }
    let mut strips =
        For::new(kernel.new_label(), strip, range.first.clone(), range.end.clone(), loops);
    strips.step = Expr::int(STRIP * range.step);
    block.push(build::for_stmt(strips, origin));
    block
}
