//! Removes the local arrays that only carry a value from one statement to the next, and the
//! clearing of those that a loop fills anyway.

use stripmine_ir::loops::{
    Array, ArrayId, Block, Expr, Kernel, Place, Stmt, StmtKind, VarId, build, edit, walk,
};
use stripmine_ir::{Span, Value};

use crate::rewriter::Rewriter;

/// Turns each local array of which every iteration uses only its own element into a variable.
pub fn contract_in(rewriter: &mut Rewriter, block: &mut Block) {
    for at in (0..block.len()).rev() {
        block[at].blocks_mut().for_each(|inner| contract_in(rewriter, inner));
        if let StmtKind::Alloc { array, .. } = block[at].kind
            && let Some(cell) = only_place(&block[at + 1..], array)
            && let Some(ty) = rewriter.kernel.arrays[array].element.as_scalar()
            && let Some(vars) = cell.indices().map(Expr::as_var).collect::<Option<Vec<VarId>>>()
            && let Some((origin, body)) = innermost_user(&mut block[at + 1..], array, vars)
        {
            let name = rewriter.kernel.arrays[array].name.clone();
            let mut contracted = Vec::new();
            let zero = Expr::constant(Value::zero(ty)).at(cell.span);
            let var = build::declare(rewriter.kernel, &mut contracted, &name, true, zero);
            edit::keep_in_variable(rewriter.kernel, body, &cell, var);
            contracted.append(body);
            *body = contracted;
            let checks: Block = rewriter.kernel.extent_checks(array).collect();
            block.splice(at..=at, checks);
            rewriter.remark(origin, "fuse", format!("the array `{name}` became a variable"));
            rewriter.changed = true;
        } else if let StmtKind::Alloc { array, zeroed: true } = block[at].kind
            && let Some(origin) = first_filler(rewriter.kernel, &block[at + 1..], array)
        {
            block[at].kind = StmtKind::Alloc { array, zeroed: false };
            let name = &rewriter.kernel.arrays[array].name;
            rewriter.remark(
                origin,
                "fuse",
                format!("it fills `{name}`, which therefore is not cleared first"),
            );
            rewriter.changed = true;
        }
    }
}

/// The origin of the first statement that uses `array`, if it is a nest that only writes all of it.
fn first_filler(kernel: &Kernel, block: &[Stmt], array: ArrayId) -> Option<Span> {
    let nest = block.iter().find(|stmt| uses(stmt, array))?;
    let Array { shape, element, span, .. } = &kernel.arrays[array];
    let (mut body, mut indices) = (std::slice::from_ref(nest), Vec::new());
    for extent in shape {
        let for_loop = body.iter().find(|stmt| uses(stmt, array))?.as_for()?;
        let from_zero = for_loop.start.as_int() == Some(0) && for_loop.step.as_int() == Some(1);
        (from_zero && for_loop.end == *extent).then_some(())?;
        indices.push(kernel.read(for_loop.var));
        body = &for_loop.body;
    }
    let (nest, mut is_read) = (std::slice::from_ref(nest), false);
    walk::walk_places(nest, &mut |place, stores| is_read |= place.array == array && !stores);
    let fills = element.as_scalar().is_some()
        && walk::always_stores(body, &Place::new(array, indices, *span));
    (fills && !is_read && !walk::any_stmt(nest, &walk::is_jump)).then_some(nest[0].span)
}

fn uses(stmt: &Stmt, array: ArrayId) -> bool {
    let mut found = false;
    walk::walk_places(std::slice::from_ref(stmt), &mut |place, _| found |= place.array == array);
    found
}

/// The place that all references to `array` are, if they are in bounds.
pub fn only_place(block: &[Stmt], array: ArrayId) -> Option<Place> {
    let mut places = Vec::new();
    walk::walk_places(block, &mut |place, _| {
        places.extend((place.array == array).then_some(place))
    });
    let first = *places.first().filter(|_| !walk::is_related(block, array))?;
    places.iter().all(|place| *place == first && place.is_in_bounds()).then(|| first.clone())
}

/// The origin and the body of the innermost loop of a nest that holds every reference to `array`,
/// and whose variables are exactly `vars`, so that it visits no element twice.
fn innermost_user(
    block: &mut [Stmt],
    array: ArrayId,
    mut vars: Vec<VarId>,
) -> Option<(Span, &mut Block)> {
    let mut users = block.iter_mut().filter(|stmt| uses(stmt, array));
    let user = users.next().filter(|_| users.next().is_none())?;
    let StmtKind::For(for_loop) = &mut user.kind else { return None };
    vars.contains(&for_loop.var).then_some(())?;
    vars.retain(|&var| var != for_loop.var);
    match vars.is_empty() {
        true => Some((user.span, &mut for_loop.body)),
        false => innermost_user(&mut for_loop.body, array, vars),
    }
}
