//! Rewrites a kernel as another author might have written it. Its meaning stays.

use fastrand::Rng;
use stripmine_ir::loops::build::{self, not, plus};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, For, Kernel, Place, Stmt, StmtKind, While, edit, walk, walk_exprs_mut,
    walk_stmts_mut,
};
use stripmine_ir::{BinOp, CmpOp, Value};

type Respelling = fn(&mut Kernel, &mut Rng);

pub const RESPELLINGS: [(&str, Respelling); 9] = [
    ("temporaries", |kernel, rng| each_statement(kernel, rng, name_a_part)),
    ("selects", |kernel, rng| each_statement(kernel, rng, if_to_selects)),
    ("ifs", |kernel, rng| each_statement(kernel, rng, select_to_if)),
    ("continue", |kernel, rng| each_statement(kernel, rng, skip_with_continue)),
    ("while", |kernel, rng| each_statement(kernel, rng, for_to_while)),
    ("flags", |kernel, rng| each_statement(kernel, rng, break_to_flag)),
    ("counters", |kernel, rng| each_statement(kernel, rng, count_beside)),
    ("swapped operands", swap_operands),
    ("flat subscripts", flatten_arrays),
];

fn each_statement(
    kernel: &mut Kernel,
    rng: &mut Rng,
    rule: fn(&mut Kernel, &mut Rng, &Stmt) -> Option<Block>,
) {
    let mut body = std::mem::take(&mut kernel.body);
    edit::rewrite(&mut body, &mut |stmt, block| {
        block.extend(rule(kernel, rng, &stmt).unwrap_or_else(|| vec![stmt]))
    });
    kernel.body = body;
}

/// The value of a `let`, an assignment or a store, or the condition of an `if`.
fn value_of(stmt: &mut Stmt) -> Option<&mut Expr> {
    match &mut stmt.kind {
        StmtKind::Let(_, value) | StmtKind::Assign(_, value) | StmtKind::Store(_, value) => {
            Some(value)
        }
        StmtKind::If { condition, .. } => Some(condition),
        _ => None,
    }
}

fn name_a_part(kernel: &mut Kernel, rng: &mut Rng, stmt: &Stmt) -> Option<Block> {
    fn name(kernel: &mut Kernel, rng: &mut Rng, expr: &mut Expr, block: &mut Block) {
        match &mut expr.kind {
            ExprKind::Const(_) | ExprKind::Var(_) | ExprKind::Exact(_) => return,
            ExprKind::Select(parts) => name(kernel, rng, &mut parts[0], block),
            _ => expr.for_each_operand_mut(|operand| name(kernel, rng, operand, block)),
        }
        if rng.u32(..3) == 0 {
            let var = build::declare(kernel, block, "t", false, expr.clone());
            *expr = kernel.read(var).at(expr.span);
        }
    }
    let (mut stmt, mut block) = (stmt.clone(), Block::new());
    name(kernel, rng, value_of(&mut stmt)?, &mut block);
    block.push(stmt);
    Some(block)
}

/// `if c { v = e; }` as `let t = c; v = if t { e } else { v };`
fn if_to_selects(kernel: &mut Kernel, _: &mut Rng, stmt: &Stmt) -> Option<Block> {
    let StmtKind::If { condition, then, otherwise } = &stmt.kind else { return None };
    let mut block = Block::new();
    let taken = build::declare(kernel, &mut block, "taken", false, condition.clone());
    for (arm, holds) in [(then, true), (otherwise, false)] {
        for stmt in arm {
            let StmtKind::Assign(var, value) = &stmt.kind else { return None };
            let (new, old) = (value.clone(), kernel.read(*var));
            let [a, b] = if holds { [new, old] } else { [old, new] };
            block.push(build::assign(*var, Expr::select(kernel.read(taken), a, b), stmt.span));
        }
    }
    Some(block)
}

/// A `select`, a `min` or a `max` as an `if` statement.
fn select_to_if(kernel: &mut Kernel, _: &mut Rng, stmt: &Stmt) -> Option<Block> {
    let (mut stmt, mut block) = (stmt.clone(), Block::new());
    let span = stmt.span;
    let value = value_of(&mut stmt)?;
    let [condition, then, otherwise] = match value.kind.clone() {
        ExprKind::Select(parts) => *parts,
        ExprKind::Binary(op @ (BinOp::Min | BinOp::Max), a, b) => {
            let [a, b] =
                [a, b].map(|side| build::declare(kernel, &mut block, "side", false, *side));
            let order = if op == BinOp::Min { CmpOp::Lt } else { CmpOp::Gt };
            [Expr::compare(order, kernel.read(b), kernel.read(a)), kernel.read(b), kernel.read(a)]
        }
        _ => return None,
    };
    let chosen =
        build::declare(kernel, &mut block, "chosen", true, Expr::constant(Value::zero(value.ty)));
    let [then, otherwise] = [then, otherwise].map(|arm| vec![build::assign(chosen, arm, span)]);
    *value = kernel.read(chosen);
    block.extend([Stmt::new(StmtKind::If { condition, then, otherwise }, span), stmt]);
    Some(block)
}

/// A last `if c { a } else { b }` as `if !c { b; continue; } a`.
fn skip_with_continue(_: &mut Kernel, _: &mut Rng, stmt: &Stmt) -> Option<Block> {
    let mut for_loop = stmt.as_for()?.clone();
    let Stmt { kind: StmtKind::If { condition, then, mut otherwise }, span } =
        for_loop.body.pop()?
    else {
        return None;
    };
    (!otherwise.last().is_some_and(walk::is_jump)).then_some(())?;
    otherwise.push(Stmt::new(StmtKind::Continue(for_loop.label), span));
    for_loop.body.push(build::if_then(not(condition), otherwise, span));
    for_loop.body.extend(then);
    Some(vec![build::for_stmt(for_loop, stmt.span)])
}

/// A loop that goes up by a constant, has no directive, and gets to the end of its body or leaves.
fn plain_for(stmt: &Stmt) -> Option<(&For, i64)> {
    let for_loop = stmt.as_for().filter(|it| !it.inclusive && it.hints == Default::default())?;
    let continues =
        |it: &Stmt| matches!(it.kind, StmtKind::Continue(label) if label == for_loop.label);
    let step = for_loop.step.as_int().filter(|&step| step > 0)?;
    (!walk::any_stmt(&for_loop.body, &continues)
        && !for_loop.body.last().is_some_and(walk::is_jump))
    .then_some((for_loop, step))
}

/// `body` as that of a `while` loop, which also tests `goes_on`.
fn as_while(
    kernel: &mut Kernel,
    stmt: &Stmt,
    mut body: Block,
    goes_on: Option<Expr>,
) -> Option<Block> {
    let ((for_loop, step), mut block) = (plain_for(stmt)?, Block::new());
    let counter = build::declare(kernel, &mut block, "counter", true, for_loop.start.clone());
    let end = build::declare(kernel, &mut block, "end", false, for_loop.end.clone());
    body.insert(0, Stmt::new(StmtKind::Let(for_loop.var, kernel.read(counter)), stmt.span));
    body.push(build::assign(counter, plus(kernel.read(counter), step), stmt.span));
    let within = Expr::compare(CmpOp::Lt, kernel.read(counter), kernel.read(end));
    let condition = goes_on.into_iter().fold(within, Expr::and);
    let repeat = While { label: for_loop.label, condition, hints: Default::default(), body };
    block.push(Stmt::new(StmtKind::While(Box::new(repeat)), stmt.span));
    Some(block)
}

fn for_to_while(kernel: &mut Kernel, _: &mut Rng, stmt: &Stmt) -> Option<Block> {
    as_while(kernel, stmt, stmt.as_for()?.body.clone(), None)
}

/// `if c { a; break; } b` as `if c { a; done = true; } else { b }`.
fn break_to_flag(kernel: &mut Kernel, _: &mut Rng, stmt: &Stmt) -> Option<Block> {
    let (For { label, body, .. }, mut block) = (plain_for(stmt)?.0, Block::new());
    let leaves = |it: &Stmt| match &it.kind {
        StmtKind::If { then, otherwise, .. } if otherwise.is_empty() => then
            .last()
            .is_some_and(|last| matches!(last.kind, StmtKind::Break(own) if own == *label)),
        _ => false,
    };
    let (before, rest) = body.split_at(body.iter().position(leaves)? + 1);
    let mut body = before.to_vec();
    let done = build::declare(kernel, &mut block, "done", true, Expr::constant(false));
    let StmtKind::If { then, otherwise, .. } = &mut body.last_mut()?.kind else { return None };
    *then.last_mut()? = build::assign(done, Expr::constant(true), stmt.span);
    *otherwise = rest.to_vec();
    let goes_on = not(kernel.read(done));
    block.extend(as_while(kernel, stmt, body, Some(goes_on))?);
    Some(block)
}

/// Gives the body a variable of its own to count with.
fn count_beside(kernel: &mut Kernel, _: &mut Rng, stmt: &Stmt) -> Option<Block> {
    let ((source, step), mut block) = (plain_for(stmt)?, Block::new());
    let counter = build::declare(kernel, &mut block, "counter", true, source.start.clone());
    let mut body = vec![Stmt::new(StmtKind::Let(source.var, kernel.read(counter)), stmt.span)];
    body.extend_from_slice(&source.body);
    body.push(build::assign(counter, plus(kernel.read(counter), step), stmt.span));
    let var = kernel.vars.push(kernel.vars[source.var].clone());
    block.push(build::for_stmt(For { var, ..build::with_body(source, body) }, stmt.span));
    Some(block)
}

fn swap_operands(kernel: &mut Kernel, rng: &mut Rng) {
    walk_exprs_mut(&mut kernel.body, &mut |expr| match &mut expr.kind {
        ExprKind::Binary(op, a, b) if op.is_commutative(expr.ty) && rng.bool() => {
            std::mem::swap(a, b)
        }
        ExprKind::Compare(order, a, b) if rng.bool() => {
            *order = order.swapped();
            std::mem::swap(a, b);
        }
        _ => {}
    });
}

/// Gives each matrix of scalars one subscript.
fn flatten_arrays(kernel: &mut Kernel, _: &mut Rng) {
    for array in Vec::from_iter(kernel.array_params()) {
        let shape = kernel.arrays[array].shape.clone();
        if shape.len() < 2
            || kernel.arrays[array].element.as_scalar().is_none()
            || walk::is_related(&kernel.body, array)
        {
            continue;
        }
        let flatten = |place: &mut Place| {
            let mut indices = place.indices().cloned();
            let first = indices.next().filter(|_| place.array == array)?;
            let step = |sum, (index, extent): (Expr, &Expr)| {
                Expr::binary(BinOp::Add, build::times(sum, extent.clone()), index)
            };
            let flat = indices.zip(&shape[1..]).fold(first, step);
            *place = Place::new(array, [flat], place.span);
            Some(())
        };
        walk_exprs_mut(&mut kernel.body, &mut |expr| {
            if let ExprKind::Load(place) = &mut expr.kind {
                flatten(place);
            }
        });
        walk_stmts_mut(&mut kernel.body, &mut |stmt| {
            if let StmtKind::Store(place, _) = &mut stmt.kind {
                flatten(place);
            }
        });
        kernel.arrays[array].shape = Vec::from_iter(shape.into_iter().reduce(build::times));
    }
}
