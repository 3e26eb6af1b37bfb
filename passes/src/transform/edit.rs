//! Small questions about the tree, and small changes to it, that several passes share.

use rustc_hash::FxHashMap;
use stripmine_ir::loops::{
    ArrayId, Block, Expr, ExprKind, For, Hints, Kernel, Label, Place, Stmt, StmtKind, VarId,
    Vectorize, walk_exprs, walk_exprs_mut, walk_stmts, walk_stmts_mut,
};
use stripmine_ir::{BinOp, Scalar, Span, UnOp, Value};

use crate::analysis::{Effects, Facts, certain_loads};

/// The number of nodes, which is how growth is measured.
pub fn size(block: &[Stmt]) -> usize {
    let mut nodes = 0;
    walk_stmts(block, &mut |_| nodes += 1);
    walk_exprs(block, &mut |_| nodes += 1);
    nodes
}

pub fn expr_size(expr: &Expr) -> usize {
    let mut nodes = 0;
    expr.walk(&mut |_| nodes += 1);
    nodes
}

/// Whether `test` holds for a statement at any depth.
pub fn any_stmt(block: &[Stmt], test: &impl Fn(&Stmt) -> bool) -> bool {
    block.iter().any(|stmt| test(stmt) || stmt.blocks().any(|inner| any_stmt(inner, test)))
}

/// Whether `test` holds for any part of an expression of `stmt` itself.
pub fn any_own_expr(stmt: &Stmt, mut test: impl FnMut(&Expr) -> bool) -> bool {
    let mut found = false;
    stmt.for_each_expr(|expr| found = found || expr.any(&mut test));
    found
}

/// How often `var` is read, and how often it is declared or assigned.
pub fn uses_of(block: &[Stmt], var: VarId) -> (usize, usize) {
    let (mut reads, mut writes) = (0, 0);
    walk_exprs(block, &mut |expr| reads += usize::from(expr.as_var() == Some(var)));
    walk_stmts(block, &mut |stmt| {
        writes += usize::from(assigns(stmt, var) || stmt.declared_var() == Some(var))
    });
    (reads, writes)
}

pub fn assigns(stmt: &Stmt, var: VarId) -> bool {
    matches!(stmt.kind, StmtKind::Assign(own, _) if own == var)
}

pub fn has_loops(block: &[Stmt]) -> bool {
    any_stmt(block, &Stmt::is_loop)
}

/// Whether `block` declares `array`, which then exists neither before it nor after it.
pub fn allocates(block: &[Stmt], array: ArrayId) -> bool {
    any_stmt(block, &|stmt| matches!(stmt.kind, StmtKind::Alloc { array: it, .. } if it == array))
}

pub fn is_jump(stmt: &Stmt) -> bool {
    matches!(stmt.kind, StmtKind::Break(_) | StmtKind::Continue(_) | StmtKind::Return(_))
}

/// The variables that are assigned at any depth, each once.
pub fn assigned_vars(block: &[Stmt]) -> Vec<VarId> {
    let mut vars = Vec::new();
    walk_stmts(block, &mut |stmt| {
        if let StmtKind::Assign(var, _) = stmt.kind {
            vars.push(var);
        }
    });
    vars.sort_unstable();
    vars.dedup();
    vars
}

/// Visits every load and store, and tells which are stores.
pub fn walk_places<'a>(block: &'a [Stmt], visit: &mut impl FnMut(&'a Place, bool)) {
    walk_stmts(block, &mut |stmt| own_places(stmt, &mut |place, _, stores| visit(place, stores)));
}

/// Every load and store, each with whether it is a store.
pub fn references(block: &[Stmt]) -> Vec<(&Place, bool)> {
    let mut references = Vec::new();
    walk_places(block, &mut |place, stores| references.push((place, stores)));
    references
}

/// Whether `facts` alone show every subscript of `place` to be in bounds, whatever its flags say.
pub fn is_proven(kernel: &Kernel, facts: &Facts, place: &Place) -> bool {
    let mut subscripts = place.indices().zip(extents(kernel, place));
    subscripts.all(|(index, extent)| facts.proves_in_bounds(index, &extent))
}

/// Visits the loads and the store of `stmt` itself in the order of evaluation, with their types.
pub fn own_places<'a>(stmt: &'a Stmt, visit: &mut impl FnMut(&'a Place, Scalar, bool)) {
    stmt.for_each_expr(|expr| {
        expr.walk(&mut |part| {
            if let ExprKind::Load(place) = &part.kind {
                visit(place, part.ty, false);
            }
        })
    });
    if let StmtKind::Store(place, value) = &stmt.kind {
        visit(place, value.ty, true);
    }
}

/// Replaces each statement, at any depth and from the inside out, by what `rewrite` pushes.
pub fn rewrite(block: &mut Block, rewrite_one: &mut impl FnMut(Stmt, &mut Block)) {
    for mut stmt in std::mem::take(block) {
        stmt.blocks_mut().for_each(|inner| rewrite(inner, rewrite_one));
        rewrite_one(stmt, block);
    }
}

pub fn arrays_read(expr: &Expr) -> Vec<ArrayId> {
    let mut arrays = Vec::new();
    expr.walk(&mut |part| {
        if let ExprKind::Load(place) = &part.kind {
            arrays.push(place.array);
        }
    });
    arrays
}

/// The extent against which each subscript of `place` is checked.
pub fn extents(kernel: &Kernel, place: &Place) -> Vec<Expr> {
    match place.fields.is_empty() {
        true => kernel.arrays[place.array].shape.clone(),
        false => kernel.layout(place).dimensions.into_iter().map(|each| each.extent).collect(),
    }
}

/// The operands of a chain of `&&`, in order.
pub fn conjuncts(condition: &Expr) -> Vec<&Expr> {
    condition.as_and().map_or(vec![condition], |(a, b)| [conjuncts(a), conjuncts(b)].concat())
}

/// `expr` without the integer conversions around it.
pub fn uncast(expr: &Expr) -> &Expr {
    match &expr.kind {
        ExprKind::Cast(inner) if expr.ty.is_integer() && inner.ty.is_integer() => uncast(inner),
        _ => expr,
    }
}

pub fn not(condition: Expr) -> Expr {
    Expr::unary(UnOp::Not, condition)
}

/// `expr + constant`, for an `i64`.
pub fn plus(expr: Expr, constant: i64) -> Expr {
    match constant {
        0 => expr,
        1.. => Expr::binary(BinOp::Add, expr, Expr::int(constant)),
        _ => Expr::binary(BinOp::Sub, expr, Expr::int(constant.wrapping_neg())),
    }
}

/// `a / b` for a `b` that is known to be positive, in a form that is seen not to fail.
pub fn divided_by_positive(a: Expr, b: Expr) -> Expr {
    let one = Expr::constant(Value::integer(b.ty, 1));
    let divisor = if b.as_const().is_some() { b } else { Expr::binary(BinOp::Max, b, one) };
    Expr::binary(BinOp::Div, a, divisor)
}

/// The `e` and the operation of `var + e`, `e + var` or `var - e`.
pub fn as_increment(var: VarId, value: &Expr) -> Option<(BinOp, &Expr)> {
    match &value.kind {
        ExprKind::Binary(op @ (BinOp::Add | BinOp::Sub), a, b) if a.as_var() == Some(var) => {
            Some((*op, b))
        }
        ExprKind::Binary(BinOp::Add, a, b) if b.as_var() == Some(var) => Some((BinOp::Add, a)),
        _ => None,
    }
}

/// Declares a variable at the end of `block`.
pub fn declare(
    kernel: &mut Kernel,
    block: &mut Block,
    name: &str,
    mutable: bool,
    value: Expr,
) -> VarId {
    let span = value.span;
    let var = kernel.new_var(name, value.ty, mutable, span);
    block.push(Stmt::new(StmtKind::Let(var, value), span));
    var
}

pub fn assign(var: VarId, value: Expr, span: Span) -> Stmt {
    Stmt::new(StmtKind::Assign(var, value), span)
}

pub fn if_then(condition: Expr, then: Block, span: Span) -> Stmt {
    Stmt::new(StmtKind::If { condition, then, otherwise: Vec::new() }, span)
}

/// `if condition { fast } else { plain }`, where the loops in a copy of `plain` are fallbacks.
pub fn versioned(kernel: &mut Kernel, condition: Expr, fast: Block, plain: &[Stmt]) -> Stmt {
    let mut otherwise = kernel.duplicate(plain);
    walk_stmts_mut(&mut otherwise, &mut |stmt| {
        if let Some(hints) = stmt.hints_mut() {
            *hints = Hints { vectorize: Vectorize::Never, is_fallback: true, ..Hints::default() };
        }
    });
    Stmt::new(StmtKind::If { condition, then: fast, otherwise }, plain[0].span)
}

pub fn for_stmt(for_loop: For, origin: Span) -> Stmt {
    Stmt::new(StmtKind::For(Box::new(for_loop)), origin)
}

/// The same header around another body.
pub fn with_body(for_loop: &For, body: Block) -> For {
    let For { label, var, inclusive, .. } = *for_loop;
    let [start, end, step] = [&for_loop.start, &for_loop.end, &for_loop.step].map(Expr::clone);
    For { label, var, start, end, inclusive, step, hints: for_loop.hints.clone(), body }
}

/// A copy of a loop, with new names for all that it declares.
pub fn renamed(kernel: &mut Kernel, for_loop: For) -> For {
    match kernel.duplicate(&[for_stmt(for_loop, Span::default())]).remove(0).kind {
        StmtKind::For(copy) => *copy,
        _ => unreachable!("the copy of a loop is a loop"),
    }
}

pub fn substituted(expr: &Expr, var: VarId, value: &Expr) -> Expr {
    let mut expr = expr.clone();
    expr.walk_mut(&mut |part| substitute_here(part, var, value));
    expr
}

/// Reads `value` in the place of `var`. Neither a step nor the extent of a local array takes just any
/// value, so for an immutable variable declare it with a `let`, and leave the rest to `simplify`.
pub fn substitute(block: &mut [Stmt], var: VarId, value: &Expr) {
    walk_exprs_mut(block, &mut |part| substitute_here(part, var, value));
}

fn substitute_here(expr: &mut Expr, var: VarId, value: &Expr) {
    if expr.as_var() == Some(var) {
        *expr = value.clone().at(expr.span);
    }
}

/// Makes `block` read and assign the mutable variable `to` instead of `from`.
pub fn rename(kernel: &Kernel, block: &mut [Stmt], from: VarId, to: VarId) {
    substitute(block, from, &kernel.read(to));
    walk_stmts_mut(block, &mut |stmt| match &mut stmt.kind {
        StmtKind::Assign(var, _) if *var == from => *var = to,
        _ => {}
    });
}

/// Puts `stmt` before each `break` and `continue` that leaves the block whose `effects` these are.
pub fn before_exits(block: &mut Block, effects: &Effects, stmt: &Stmt) {
    for mut next in std::mem::take(block) {
        next.blocks_mut().for_each(|inner| before_exits(inner, effects, stmt));
        if let StmtKind::Break(label) | StmtKind::Continue(label) = &next.kind
            && (effects.breaks.contains(label) || effects.continues.contains(label))
        {
            block.push(stmt.clone());
        }
        block.push(next);
    }
}

/// Makes each `break` of a loop leave a new block instead, which is to hold all its copies.
pub fn redirect_breaks(kernel: &mut Kernel, body: &mut [Stmt], label: Label) -> Option<Label> {
    redirect(kernel, body, |kind| matches!(kind, StmtKind::Break(own) if *own == label))
}

/// `body` as one iteration on its own, in which `continue` leaves a block.
pub fn single_iteration(kernel: &mut Kernel, mut body: Block, label: Label, span: Span) -> Block {
    let is_continue = |kind: &StmtKind| matches!(kind, StmtKind::Continue(own) if *own == label);
    let end = redirect(kernel, &mut body, is_continue);
    labelled(end, body, span)
}

fn redirect(
    kernel: &mut Kernel,
    body: &mut [Stmt],
    is_jump: impl Fn(&StmtKind) -> bool,
) -> Option<Label> {
    let mut target = None;
    walk_stmts_mut(body, &mut |stmt| {
        if is_jump(&stmt.kind) {
            stmt.kind = StmtKind::Break(*target.get_or_insert_with(|| kernel.new_label()));
        }
    });
    target
}

pub fn labelled(label: Option<Label>, block: Block, span: Span) -> Block {
    match label {
        Some(label) => vec![Stmt::new(StmtKind::Block(label, block), span)],
        None => block,
    }
}

/// Whether this may keep what follows it from running, in a way that what follows may rely on. A
/// local array checks its extents, which may then be what keeps a subscript in bounds.
pub fn may_stop(stmt: &Stmt) -> bool {
    use StmtKind::{Alloc, Require, While};
    is_jump(stmt) || matches!(stmt.kind, While(_) | Require(_) | Alloc { .. })
}

/// A rough count of the scalar instructions that an expression takes.
pub fn weight(expr: &Expr) -> usize {
    const DIVISION: usize = 12;
    let mut total = match &expr.kind {
        ExprKind::Const(_) | ExprKind::Var(_) => return 0,
        ExprKind::Load(_) => return 1,
        ExprKind::Binary(op, _, b) if op.divides_integers(expr.ty) && b.as_const().is_some() => 3,
        ExprKind::Binary(BinOp::Div | BinOp::Rem, ..) | ExprKind::Unary(UnOp::Sqrt, _) => DIVISION,
        _ => 1,
    };
    expr.for_each_operand(|operand| total += weight(operand));
    total
}

pub fn block_weight(block: &[Stmt]) -> usize {
    let mut total = 0;
    walk_stmts(block, &mut |stmt| match &stmt.kind {
        StmtKind::Store(_, value) => total += 1 + weight(value),
        _ => stmt.for_each_expr(|expr| total += weight(expr)),
    });
    total
}

/// Whether an array that `block` writes is also reached by other subscripts, or by loaded ones.
pub fn revisits_an_array(block: &[Stmt]) -> bool {
    let mut stores: FxHashMap<ArrayId, &Place> = FxHashMap::default();
    walk_stmts(block, &mut |stmt| {
        if let StmtKind::Store(place, _) = &stmt.kind {
            stores.entry(place.array).or_insert(place);
        }
    });
    let mut found = stores.values().any(|store| store.indices().any(Expr::reads_memory));
    walk_places(block, &mut |place, _| {
        found |= stores.get(&place.array).is_some_and(|&store| store != place);
    });
    found
}

/// A reference to `place` that is made whenever `block` is entered.
pub fn certain_access<'a>(block: &'a [Stmt], place: &Place) -> Option<&'a Place> {
    for stmt in block {
        let store = if let StmtKind::Store(own, _) = &stmt.kind { Some(own) } else { None };
        let found = store.into_iter().chain(certain_loads(stmt)).rfind(|&own| own == place);
        if found.is_some() || any_stmt(std::slice::from_ref(stmt), &may_stop) {
            return found;
        }
    }
    None
}

/// Whether `disjoint` or `identical` asks for the address of `array`.
pub fn is_related(block: &[Stmt], array: ArrayId) -> bool {
    let mut found = false;
    walk_exprs(block, &mut |expr| {
        if let ExprKind::Relation(_, places) = &expr.kind {
            found |= places.iter().any(|each| each.array == array);
        }
    });
    found
}

/// The pairs of different arrays through which one block might write what the other touches.
pub fn conflicts(kernel: &Kernel, a: &Effects, b: &Effects) -> Vec<(ArrayId, ArrayId)> {
    let mut pairs = Vec::new();
    for (writer, other) in [(a, b), (b, a)] {
        for &written in &writer.arrays_written {
            let touched = other.arrays_read.union(&other.arrays_written);
            pairs.extend(
                touched.map(|&each| (written, each)).filter(|&(x, y)| kernel.may_overlap(x, y)),
            );
        }
    }
    pairs
}

/// Makes `block` read and assign `var` wherever it loaded and stored `cell`.
pub fn keep_in_variable(kernel: &Kernel, block: &mut [Stmt], cell: &Place, var: VarId) {
    walk_exprs_mut(block, &mut |expr| {
        if matches!(&expr.kind, ExprKind::Load(place) if **place == *cell) {
            *expr = kernel.read(var).at(expr.span);
        }
    });
    walk_stmts_mut(block, &mut |stmt| match &stmt.kind {
        StmtKind::Store(place, value) if place == cell => {
            stmt.kind = StmtKind::Assign(var, value.clone())
        }
        _ => {}
    });
}

/// Whether `expr` reads no memory, and only these variables.
pub fn reads_only(expr: &Expr, allowed: impl Fn(VarId) -> bool) -> bool {
    !expr.any(&mut |part| match part.kind {
        ExprKind::Var(var) => !allowed(var),
        ExprKind::Load(_) | ExprKind::Relation(..) => true,
        _ => false,
    })
}

/// Whether every path to the end of `block` stores to `place`.
pub fn always_stores(block: &[Stmt], place: &Place) -> bool {
    block.iter().any(|stmt| match &stmt.kind {
        StmtKind::Store(own, _) => own == place,
        StmtKind::If { then, otherwise, .. } => {
            always_stores(then, place) && always_stores(otherwise, place)
        }
        _ => false,
    })
}

/// Whether two places differ in their array, a field or a constant subscript.
pub fn are_apart(a: &Place, b: &Place) -> bool {
    let differ = |(a, b): (&Expr, &Expr)| a.as_int().zip(b.as_int()).is_some_and(|(a, b)| a != b);
    a.array != b.array || a.fields != b.fields || a.indices().zip(b.indices()).any(differ)
}
