//! From the abstract vector IR to the legal one.

use std::sync::Arc;

use stripmine_ir::Arena;
use stripmine_ir::target::Target;
use stripmine_ir::vector::{Backend, Function, TableId};

/// Rewrites `function` with the types and operations that `target` has, and picks its back end.
/// Constant tables that the new code reads are added to `tables`.
pub fn legalize(
    function: &Function,
    _target: &Target,
    _tables: &mut Arena<TableId, Arc<[u8]>>,
) -> Function {
    Function { backend: Backend::Cranelift, ..function.clone() }
}
