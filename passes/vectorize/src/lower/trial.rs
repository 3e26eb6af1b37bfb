//! One loop as a function of its own, so that the planner prices the code that a plan really gives.

use rustc_hash::FxHashSet;
use stripmine_codegen::legalize::legalize;
use stripmine_ir::loops::{
    Expr, ExprKind, MAX_EXTENT, Param, Stmt, StmtKind, walk_exprs, walk_stmts,
};
use stripmine_ir::vector::{Address, Function, Type};

use super::control::assigned_in;
use super::{Data, Emitted, Job, Lowerer};

/// Returns legal code, and the record of it, whose `rounds` are those of the loops that repeat.
pub(crate) fn trial(job: Job, stmt: &Stmt) -> (Function, Emitted) {
    let (kernel, block) = (job.kernel, std::slice::from_ref(stmt));
    let mut data = Data::default();
    let mut lowerer = Lowerer::new(job, &mut data, String::new(), &[Type::I64]);
    lowerer.is_trial = true;
    // Values that come from memory are as unknown as those from the rest of the kernel would be.
    let mut memory = Address::new(lowerer.b.function().params()[0]);
    for input in inputs(job, block) {
        let value = match input {
            Param::Scalar(var) => match kernel.vars[var].fixed {
                Some(value) => lowerer.b.constant(value, 1),
                None => lowerer.load_scalar(kernel.vars[var].ty, memory),
            },
            Param::Array(_) => lowerer.b.load(Type::I64, memory, None),
        };
        lowerer.bind(input, value);
        if matches!(input, Param::Scalar(var) if kernel.sizes.contains(&var)) {
            lowerer.assume_range(value, (0, MAX_EXTENT.into()));
        }
        memory = memory.advanced(8);
    }
    lowerer.stmt(stmt);
    for var in assigned_in([block]) {
        let result = lowerer.uniform(&kernel.read(var));
        let result = lowerer.as_stored(result);
        lowerer.b.store(memory, result, None);
    }
    lowerer.leave(&[]);
    let (function, mut emitted) = lowerer.finish();
    let repeated: FxHashSet<_> =
        function.loops().iter().map(|it| function.order[it.header]).collect();
    emitted.rounds.retain(|(header, ..)| repeated.contains(header));
    (legalize(&function, job.target, &mut data.tables), emitted)
}

/// The variables and arrays that `block` uses. Those that it declares itself do no harm.
fn inputs(job: Job, block: &[Stmt]) -> Vec<Param> {
    let (mut vars, mut arrays) = (FxHashSet::default(), FxHashSet::default());
    let mut note = |expr: &Expr| match &expr.kind {
        ExprKind::Var(var) => _ = vars.insert(*var),
        ExprKind::Load(place) => _ = arrays.insert(place.array),
        ExprKind::Relation(_, places) => arrays.extend(places.iter().map(|place| place.array)),
        _ => {}
    };
    walk_exprs(block, &mut note);
    walk_stmts(block, &mut |stmt| {
        let plan = stmt.label().and_then(|label| job.plans.vector.get(&label));
        let tests = plan.iter().flat_map(|it| it.body.entry_tests.iter().chain(&it.body.distances));
        tests.for_each(|test| test.walk(&mut note));
    });
    walk_stmts(block, &mut |stmt| match &stmt.kind {
        StmtKind::Assign(var, _) => _ = vars.insert(*var),
        StmtKind::Store(place, _) => _ = arrays.insert(place.array),
        StmtKind::Alloc { array, .. } => _ = arrays.insert(*array),
        _ => {}
    });
    for extent in arrays.iter().flat_map(|&array| job.kernel.arrays[array].geometry()) {
        extent.walk(&mut |part| vars.extend(part.as_var()));
    }
    vars.into_iter().map(Param::Scalar).chain(arrays.into_iter().map(Param::Array)).collect()
}
