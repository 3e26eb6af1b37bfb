//! Has the caller compute the quotients of a kernel's inputs, such as the `h / group` of a subscript.
//!
//! A division can fail, so neither a guard nor a range may hold one. As an input it is like any other.

use stripmine_frontend::c::nests::{Argument, Nest};
use stripmine_ir::loops::{Expr, Param, VarId, walk_stmts_mut};

use super::formula::formula;

pub fn hoist(nest: &mut Nest) {
    let mut body = std::mem::take(&mut nest.kernel.body);
    let mut hoisted = Vec::new();
    walk_stmts_mut(&mut body, &mut |stmt| {
        stmt.for_each_expr_mut(|expr| hoist_within(expr, nest, &mut hoisted))
    });
    nest.kernel.body = body;
}

fn hoist_within(expr: &mut Expr, nest: &mut Nest, hoisted: &mut Vec<(Expr, VarId)>) {
    let known = hoisted.iter().find(|(quotient, _)| quotient == expr).map(|&(_, var)| var);
    match known.or_else(|| add_input(expr, nest).inspect(|&var| hoisted.push((expr.clone(), var))))
    {
        Some(var) => *expr = nest.kernel.read(var).at(expr.span),
        None => expr.for_each_operand_mut(|operand| hoist_within(operand, nest, hoisted)),
    }
}

fn add_input(expr: &Expr, nest: &mut Nest) -> Option<VarId> {
    if !expr.may_fail_itself() {
        return None;
    }
    let arguments = &nest.interface.arguments;
    let argument = |var: VarId| arguments.iter().find(|it| it.param == Param::Scalar(var));
    let text = formula(expr, &|var| argument(var).map(|it| it.text.clone()))?;
    let mut loops = Vec::new();
    expr.walk(&mut |part| {
        loops.extend(part.as_var().and_then(argument).into_iter().flat_map(|it| &it.loops))
    });

    let var = nest.kernel.new_var("quotient", expr.ty, false, expr.span);
    let param = Param::Scalar(var);
    nest.kernel.params.push(param);
    nest.interface.arguments.push(Argument { param, text, condition: None, loops });
    Some(var)
}
