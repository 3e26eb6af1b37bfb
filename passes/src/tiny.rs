//! Finds the calls that are too small to repay the way into the fast version.
//!
//! That version tests its guard, saves every register and prepares the addresses of its tiles, which
//! takes longer than a product of 3 × 3 matrices does. Such a call runs the kernel as written.

use stripmine_analysis::{Assumption, Assumptions, Facts, Options, access};
use stripmine_ir::CmpOp;
use stripmine_ir::loops::{Expr, Kernel, Stmt, StmtKind, VarId, walk};
use stripmine_loops::nest::is_nest;

/// The most operations of a tiny call.
const MOST_OPERATIONS: i128 = 256;

/// A guard of this many tests takes as long as the way into a nest.
const LONG_GUARD: usize = 5;

/// The sizes that may count as tiny, the largest first.
const LIMITS: [i64; 3] = [5, 4, 3];

/// The conditions of a tiny call to `written`, or none if it needs no version for those.
pub fn conditions(
    written: &Kernel,
    fast: &Kernel,
    guard: &Assumptions,
    options: &Options,
) -> Assumptions {
    let mut conditions = Assumptions::default();
    let is_slow_to_enter = walk::any_stmt(&fast.body, &is_nest) || guard.iter().len() >= LONG_GUARD;
    if options.passes.is_some() || !is_slow_to_enter {
        return conditions;
    }
    let is_count = |&input: &VarId| {
        let bounds = |stmt: &Stmt| {
            stmt.as_for().is_some_and(|it| it.start.reads_var(input) || it.end.reads_var(input))
        };
        let var = &written.vars[input];
        var.fixed.is_none() && var.ty.is_integer() && walk::any_stmt(&written.body, &bounds)
    };
    let counts: Vec<VarId> = written.scalar_inputs().filter(is_count).collect();
    let at_most = |limit: i64| {
        let test = move |&count: &VarId| {
            let test = |op, bound| {
                Expr::compare(
                    op,
                    written.read(count),
                    Expr::int(bound).cast(written.vars[count].ty),
                )
            };
            match written.sizes.contains(&count) {
                true => test(CmpOp::Le, limit),
                false => test(CmpOp::Le, limit).and(test(CmpOp::Ge, 0)),
            }
        };
        counts.iter().map(test)
    };
    let is_tiny = |&limit: &i64| {
        let mut facts = Facts::new(written);
        at_most(limit).for_each(|test| _ = facts.assume(&test, true));
        most_operations(written, &mut facts, &written.body).is_some()
    };
    let tests = LIMITS.into_iter().find(is_tiny).into_iter().flat_map(at_most);
    tests.for_each(|test| conditions.add(Assumption::Holds(test)));
    conditions
}

/// Gives `None` if there may be too many.
fn most_operations(kernel: &Kernel, facts: &mut Facts, block: &[Stmt]) -> Option<i128> {
    let mut total = 0;
    for stmt in block {
        let trips = match &stmt.kind {
            StmtKind::For(it) => {
                let [start, end] = [&it.start, &it.end].map(|bound| facts.range(bound));
                let (low, high) = if it.counts_down() { (end, start) } else { (start, end) };
                (high.greatest - low.least + i128::from(it.inclusive)).max(1)
            }
            StmtKind::While(_) | StmtKind::Alloc { .. } => return None,
            _ => 1,
        };
        if stmt.blocks().next().is_none() {
            total += access::block_weight(std::slice::from_ref(stmt)) as i128;
        }
        for (index, inner) in stmt.blocks().enumerate() {
            let mark = facts.enter(stmt, index);
            total += trips * most_operations(kernel, facts, inner)?.max(1);
            facts.rewind(mark);
        }
        facts.pass(kernel, stmt);
        (total <= MOST_OPERATIONS).then_some(())?;
    }
    Some(total)
}
