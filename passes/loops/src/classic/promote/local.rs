//! Turns a local array whose subscripts are all constants into one variable for each element used.

use stripmine_ir::Value;
use stripmine_ir::loops::{Block, Expr, Kernel, Place, StmtKind, build, edit, print, walk};

use crate::Context;

const MAX_ELEMENTS: usize = 64;

pub fn run(kernel: &mut Kernel, context: &mut Context) -> bool {
    let mut body = std::mem::take(&mut kernel.body);
    let changed = dissolve_in(kernel, context, &mut body);
    kernel.body = body;
    changed
}

fn dissolve_in(kernel: &mut Kernel, context: &mut Context, block: &mut Block) -> bool {
    let mut changed = false;
    for at in (0..block.len()).rev() {
        block[at].blocks_mut().for_each(|inner| changed |= dissolve_in(kernel, context, inner));
        let StmtKind::Alloc { array, .. } = block[at].kind else { continue };
        let (mut cells, mut is_fixed) = (Vec::<Place>::new(), true);
        walk::walk_places(&block[at + 1..], &mut |place, _| {
            if place.array == array && is_fixed {
                is_fixed =
                    place.is_in_bounds() && place.indices().all(|index| index.as_const().is_some());
                cells.extend((!cells.contains(place)).then(|| place.clone()));
                is_fixed &= cells.len() <= MAX_ELEMENTS;
            }
        });
        if !is_fixed || walk::is_related(&block[at + 1..], array) {
            continue;
        }
        let name = kernel.arrays[array].name.clone();
        let mut declarations: Block = kernel.extent_checks(array).collect();
        for cell in &cells {
            let ty = kernel.layout(cell).element.as_scalar().expect("a place is a scalar");
            let zero = Expr::constant(Value::zero(ty)).at(cell.span);
            let element = print::place(kernel, cell);
            let var = build::declare(kernel, &mut declarations, &element, true, zero);
            edit::keep_in_variable(kernel, &mut block[at + 1..], cell, var);
        }
        context.remark(
            block[at].span,
            "promote",
            format!("the elements of `{name}` are variables"),
        );
        block.splice(at..=at, declarations);
        changed = true;
    }
    changed
}
