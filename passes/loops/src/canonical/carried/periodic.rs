//! Computes periodic variables from the loop variable, after Gerlek, Stoltz and Wolfe, "Beyond
//! induction variables" (1995).
//!
//! ```text
//! let mut phase = 0;
//! for i in 0..n {                     for i in 0..n {
//!     y[i] = x[i] * g[phase];             y[i] = x[i] * g[i % 2];
//!     phase = 1 - phase;              }
//! }
//! ```
//!
//! The period is found by running the updates on [values](stripmine_analysis::values) until the first
//! ones come back. That covers flags, signs, short rings and swaps. `split` then removes the remainder.

use stripmine_analysis::ScalarEvolution;
use stripmine_analysis::range::Counted;
use stripmine_analysis::values::{Def, ValueId};
use stripmine_ir::loops::{Block, Expr, Kernel, Stmt, StmtKind, VarId, build, walk};
use stripmine_ir::{BinOp, CmpOp};

use super::Constants;
use crate::canonical::induction::privatize;
use crate::classic::split::MAX_PERIOD;
use crate::rewriter::Rewriter;

pub fn close(rewriter: &mut Rewriter, stmt: &Stmt, on_entry: &Constants) -> Option<Block> {
    let original = stmt.as_for()?;
    let range = Counted::of(&rewriter.facts, original);
    let range = range.filter(|it| it.step.abs() == 1 && !it.can_fail())?;
    let mut vars = walk::outer_assigned_vars(&original.body);
    vars.retain(|&var| {
        let loads = |it: &Stmt| matches!(&it.kind, StmtKind::Assign(own, value) if *own == var && value.reads_memory());
        !walk::any_stmt(&original.body, &loads)
    });
    let mut evolution = vars.first().map(|_| ScalarEvolution::of(rewriter.kernel, stmt))?;
    let cycle = |&var| Some((var, cycle(&mut evolution, &vars, var, on_entry)?));
    let mut cycles: Vec<(VarId, Vec<Expr>)> = vars.iter().filter_map(cycle).collect();
    (!cycles.is_empty() && rewriter.ensure_bounds_cannot_wrap(&range)).then_some(())?;

    let (mut block, mut for_loop) = (Vec::new(), original.clone());
    // All of these are in terms of the variables as they enter the loop.
    for (var, values) in &mut cycles {
        let name = rewriter.kernel.vars[*var].name.clone();
        for value in values.iter_mut().filter(|it| it.as_const().is_none()) {
            let named = build::declare(rewriter.kernel, &mut block, &name, false, value.clone());
            *value = rewriter.kernel.read(named);
        }
    }
    for (var, values) in cycles {
        let (kernel, facts): (&mut Kernel, _) = (rewriter.kernel, &rewriter.facts);
        block.push(build::assign(var, after(&values, range.trips(facts)), stmt.span));
        let value = after(&values, range.distance_to(kernel.read(for_loop.var)));
        privatize(kernel, &mut for_loop, var, value, stmt.span);
        let (name, period) = (&kernel.vars[var].name, values.len());
        let text = format!(
            "`{name}` repeats every {period} iterations, and is computed from the loop's counter"
        );
        rewriter.remark(stmt.span, "induction", text);
    }
    block.push(build::for_stmt(for_loop, stmt.span));
    Some(block)
}

/// The values of `var` in the iterations of one period, if it depends only on some of `vars`.
fn cycle(
    evolution: &mut ScalarEvolution,
    vars: &[VarId],
    var: VarId,
    on_entry: &Constants,
) -> Option<Vec<Expr>> {
    (evolution.iteration.next.contains_key(&var) && !evolution.inductions.contains_key(&var))
        .then_some(())?;
    let (mut group, mut nexts) = (vec![var], Vec::new());
    while let Some(&member) = group.get(nexts.len()) {
        let next = evolution.next(member);
        for part in evolution.values().parts(next) {
            match evolution.iteration.as_header(part) {
                Some(other) if !vars.contains(&other) => return None,
                Some(other) => group.extend((!group.contains(&other)).then_some(other)),
                None => is_operation(evolution.values().def(part)).then_some(())?,
            }
        }
        nexts.push(next);
    }
    let headers: Vec<ValueId> = group.iter().map(|&it| evolution.iteration.header(it)).collect();
    let values = &mut evolution.iteration.values;
    let first = group.iter().zip(&headers).map(|(var, &header)| {
        let def = on_entry.get(var).map_or(Def::Invariant(*var), |&known| Def::Const(known));
        values.make(def, values.ty(header))
    });
    let mut states: Vec<Vec<ValueId>> = vec![first.collect()];
    for _ in 0..MAX_PERIOD {
        let pairs: Vec<_> = headers.iter().copied().zip(states.last()?.iter().copied()).collect();
        let state: Vec<ValueId> = nexts.iter().map(|&it| values.substituted(it, &pairs)).collect();
        if state == states[0] {
            let own = |it: &Vec<ValueId>| {
                values.to_expr(it[0], &mut |_| None).filter(|it| !it.can_fail())
            };
            return states.iter().map(own).collect::<Option<Vec<_>>>().filter(|it| it.len() > 1);
        }
        states.push(state);
    }
    None
}

/// Whether this gives the same in each iteration that has the same operands.
fn is_operation(def: &Def) -> bool {
    !matches!(
        def,
        Def::Load(_) | Def::Counter(..) | Def::Header(..) | Def::Final(..) | Def::Opaque(..)
    )
}

/// The one of the `values` of a period that so many `trips` lead to.
fn after(values: &[Expr], trips: Expr) -> Expr {
    let phase = Expr::binary(BinOp::Rem, trips, Expr::int(values.len() as i64));
    let (last, earlier) = values.split_last().expect("a period is not empty");
    if (0..).zip(values).all(|(number, value)| value.as_int() == Some(number)) {
        return phase.cast(last.ty);
    }
    earlier.iter().enumerate().rev().fold(last.clone(), |later, (number, value)| {
        let is_due = Expr::compare(CmpOp::Eq, phase.clone(), Expr::int(number as i64));
        Expr::select(is_due, value.clone(), later)
    })
}
