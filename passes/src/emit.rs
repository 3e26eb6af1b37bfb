//! From the versions of a kernel and their plans to a module of legal vector IR.

use stripmine_analysis::Assumptions;
use stripmine_codegen::legalize::{legalize, legalize_for};
use stripmine_ir::vector::{Convention, FuncId, Module};
use stripmine_ir::{Arena, Id};
use stripmine_vectorize::lower::{self, Data, Job};
use stripmine_vectorize::plan::Plans;

use crate::{LoopReport, Optimized, report};

/// The code of a kernel, and the account of it.
#[derive(Clone, Debug)]
pub struct Lowered {
    /// In the legal form.
    pub module: Module,
    /// One for each source loop, in source order.
    pub loops: Vec<LoopReport>,
}

/// Emits the plan of `optimized`. Its versions follow each other in the module, and each calls the
/// next if its guard fails: one for tiny calls, the fast one, and the checked one.
pub fn lower(optimized: &Optimized, convention: Convention) -> Lowered {
    let Optimized { fast, checked, assumptions, tiny, plans, target, .. } = optimized;
    let (no_plans, no_assumptions) = (&Plans::default(), &Assumptions::default());
    let as_written = Job { kernel: checked, target, plans: no_plans, assumptions: no_assumptions };
    let fast_id = FuncId(u32::from(!tiny.is_empty()));
    let first_piece = fast_id.index() + 1 + usize::from(!assumptions.is_empty());
    let mut data = Data { first_piece, ..Data::default() };

    let job = Job { kernel: fast, target, plans, assumptions };
    let name = if tiny.is_empty() { fast.name.clone() } else { format!("{}.fast", fast.name) };
    let (function, emitted) = lower::function(job, &mut data, convention, fast_id, name);
    let function = legalize(&function, target, &mut data.tables);
    let (mut functions, backend) = (Arena::default(), function.backend);
    if !tiny.is_empty() {
        let job = Job { assumptions: tiny, ..as_written };
        let (entry, _) =
            lower::function(job, &mut data, convention, Module::ENTRY, fast.name.clone());
        // The wide back end reaches its own functions by a jump.
        functions.push(legalize_for(backend, &entry, target, &mut data.tables));
    }
    functions.push(function);
    if !assumptions.is_empty() {
        let (id, name) = (FuncId::new(functions.len()), format!("{}.checked", checked.name));
        let (mut function, _) = lower::function(as_written, &mut data, convention, id, name);
        function.cold = true;
        functions.push(legalize(&function, target, &mut data.tables));
    }
    let Data { mut tables, faults, pieces, .. } = data;
    pieces.iter().for_each(|piece| _ = functions.push(legalize(piece, target, &mut tables)));
    let module = Module { name: fast.name.clone(), convention, functions, tables, faults };
    Lowered { module, loops: report::loop_reports(optimized, &emitted, backend) }
}
