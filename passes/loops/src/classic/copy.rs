//! Breaks a cycle through an anti-dependence by copying the old value first.
//!
//! In `a[i] = c[i]; d[i] = a[i] + a[i + 1];` the second statement must follow the first for `a[i]`,
//! and precede it for `a[i + 1]`. Once that is loaded at the top of the body, no cycle is left.

use stripmine_analysis::{DependenceKind, Effects, access};
use stripmine_ir::loops::{Expr, Kernel, Place, Stmt, build, walk_exprs_mut};

use super::components::{Edge, Object, Order};
use crate::Context;
use crate::Obstacle::Unprofitable;
use crate::rewriter::{Rewriter, rewrite_loops};

pub fn run(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite_loops(kernel, context, |rewriter, stmt| {
        let for_loop = stmt.as_for().filter(|each| rewriter.may_have_cycles(each))?;
        let (mut for_loop, order) = Order::with_opened_branches(rewriter, for_loop)?;
        let cycles_without = |copied: &[(usize, &Place, Expr)]| {
            let is_copied = |edge: &Edge| {
                copied.iter().any(|(at, place, _)| early_read(edge) == Some((*at, place)))
            };
            let edges =
                || order.edges.iter().filter(|edge| edge.orders_lanes() && !is_copied(edge));
            let components = order.components(edges().map(Edge::link));
            edges().filter(|edge| edge.blocks && components.is_inside_one(edge)).count()
        };
        let cycles = Some(cycles_without(&[])).filter(|&cycles| cycles > 0)?;

        // Start from every load that can move, and put back those that make no difference.
        let effects = Effects::of(rewriter.kernel, &for_loop.body);
        let mut copied: Vec<(usize, &Place, Expr)> = Vec::new();
        rewriter.within(&for_loop, |rewriter| {
            for (at, place) in order.edges.iter().filter_map(early_read) {
                let is_new = !copied.iter().any(|(old, known, _)| (*old, *known) == (at, place));
                let is_fed = |edge: &Edge| {
                    let feeds = matches!(&edge.on, Object::Memory([_, read]) if read == place);
                    edge.kind == DependenceKind::Raw && edge.to == at && feeds
                };
                if is_new && !order.edges.iter().any(is_fed) {
                    let load = early_load(rewriter, &for_loop.body[at], place, &effects);
                    copied.extend(load.map(|load| (at, place, load)));
                }
            }
        });
        let left = cycles_without(&copied);
        if left >= cycles {
            order.edges.iter().find(|edge| edge.blocks && early_read(edge).is_some())?;
            let why = "no cycle goes away if the loads that can move are made first";
            return rewriter.decline(stmt, "copy", Unprofitable(why));
        }
        for position in (0..copied.len()).rev() {
            let removed = copied.remove(position);
            if cycles_without(&copied) > left {
                copied.insert(position, removed);
            }
        }

        order.assume_guards(rewriter);
        let mut body = Vec::new();
        for (at, place, load) in copied {
            rewriter.assume_unwritten(
                place.array,
                &Effects::of(rewriter.kernel, &for_loop.body[..=at]),
            );
            let text = format!(
                "`{}` is read before the statements that overwrite it",
                rewriter.quote(place)
            );
            rewriter.remark(stmt.span, "copy", text);
            let old = build::declare(rewriter.kernel, &mut body, "old", false, load.clone());
            walk_exprs_mut(&mut for_loop.body[at..=at], &mut |expr| {
                if *expr == load {
                    *expr = rewriter.kernel.read(old).at(expr.span);
                }
            });
        }
        body.append(&mut for_loop.body);
        for_loop.body = body;
        Some(vec![build::for_stmt(for_loop, stmt.span)])
    })
}

/// The statement and the place of the read, if this is an anti-dependence in memory.
fn early_read(edge: &Edge) -> Option<(usize, &Place)> {
    match &edge.on {
        Object::Memory([read, _]) if edge.kind == DependenceKind::War => Some((edge.from, read)),
        _ => None,
    }
}

/// The load of `place` in `stmt`, if it may be made at the top of the body.
fn early_load(rewriter: &Rewriter, stmt: &Stmt, place: &Place, effects: &Effects) -> Option<Expr> {
    let ty = rewriter.kernel.layout(place).element.as_scalar()?;
    let mut load = Expr::load(place.clone(), ty);
    place
        .indices()
        .all(|index| effects.is_invariant(index) && !index.reads_memory())
        .then_some(())?;
    if let Some(certain) = access::certain_access(std::slice::from_ref(stmt), place) {
        return Some(Expr::load(certain.clone(), ty));
    }
    rewriter.prove_again(&mut load);
    (!load.can_fail()).then_some(load)
}
