//! Reorders the statements of a body so that carried dependences point forwards.
//!
//! In `a[i] = b[i - 1]; b[i] = c[i];` a group of lanes would read `b` before writing it. The other
//! order means the same, and can be vectorized.

use stripmine_ir::loops::{Kernel, build};

use super::components::{Object, Order};
use crate::Context;
use crate::Obstacle::{Illegal, Unprofitable};
use crate::rewriter::rewrite_loops;

pub fn run(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite_loops(kernel, context, |rewriter, stmt| {
        let for_loop = stmt.as_for().filter(|each| rewriter.may_have_cycles(each))?;
        let (for_loop, order) = Order::with_opened_branches(rewriter, for_loop)?;
        let links = order.edges.iter().filter(|edge| edge.orders_lanes());
        let components = order.components(links.map(|edge| edge.link()));
        let mut blocking = order.edges.iter().filter(|edge| edge.blocks);
        blocking.clone().find(|edge| edge.from != edge.to)?;
        let Some(turned) = blocking.clone().find(|edge| !components.is_inside_one(edge)) else {
            let why = "the statements depend on each other in a cycle, which no order breaks";
            return rewriter.decline(stmt, "reorder", Illegal(why));
        };
        if !rewriter.is_eager() && blocking.any(|edge| components.is_inside_one(edge)) {
            let why = "a cycle of dependences would remain in any order of the statements";
            return rewriter.decline(stmt, "reorder", Unprofitable(why));
        }

        let schedule = components.schedule(|_, _| true);
        let sequence: Vec<usize> =
            schedule.iter().flat_map(|&each| components.members(each)).collect();
        let body = &for_loop.body;
        for (position, &moved) in sequence.iter().enumerate() {
            for &passed in sequence[position..].iter().filter(|&&other| other < moved) {
                rewriter.assume_apart(&body[moved..=moved], &body[passed..=passed]);
            }
        }
        order.assume_guards(rewriter);
        let Object::Memory(places) = &turned.on else { unreachable!("only memory blocks") };
        let [first, second] = places.each_ref().map(|place| rewriter.quote(place));
        let text =
            format!("the statements were reordered, so that `{first}` comes before `{second}`");
        rewriter.remark(stmt.span, "reorder", text);
        let body = sequence.into_iter().map(|at| body[at].clone()).collect();
        Some(vec![build::for_stmt(build::with_body(&for_loop, body), stmt.span)])
    })
}
