//! Whether a call is surely so short that it should keep the GIL.
//!
//! Giving the GIL up is cheap, but getting it back from a busy thread takes milliseconds.

use rustc_hash::FxHashMap;
use stripmine_ir::UnOp;
use stripmine_ir::loops::{Expr, ExprKind, Kernel, Stmt, StmtKind, VarId};

/// A call with at most 2 to this power of iterations keeps the GIL.
const SHORT_BITS: u32 = 14;

/// The call is short if none of these inputs is above the limit. `None` if even that says nothing
/// of its loops. A loop is taken to run as often as the largest number that its bounds come from.
pub fn short_limit(kernel: &Kernel) -> Option<(u64, Vec<VarId>)> {
    let inputs =
        kernel.scalar_inputs().map(|var| (var, Origins { inputs: vec![var], constant: 0 }));
    let mut nest = Nest { kernel, known: inputs.collect(), bounds: Origins::default() };
    let depth = nest.depth(&kernel.body)?;
    let limit = SHORT_BITS.checked_div(depth).map_or(u64::MAX, |bits| 1 << bits);
    (nest.bounds.constant <= limit).then_some((limit, nest.bounds.inputs))
}

/// The inputs that an integer is computed from, and the largest constant.
#[derive(Clone, Default)]
struct Origins {
    inputs: Vec<VarId>,
    constant: u64,
}

impl Origins {
    fn add(&mut self, other: &Origins) {
        self.constant = self.constant.max(other.constant);
        self.inputs.extend(&other.inputs);
        self.inputs.sort_unstable();
        self.inputs.dedup();
    }
}

struct Nest<'a> {
    kernel: &'a Kernel,
    /// The variables that are made of arguments and constants alone.
    known: FxHashMap<VarId, Origins>,
    bounds: Origins,
}

impl Nest<'_> {
    fn depth(&mut self, block: &[Stmt]) -> Option<u32> {
        let mut deepest = 0;
        for stmt in block {
            match &stmt.kind {
                StmtKind::While(_) => return None,
                StmtKind::Let(var, value) if !self.kernel.vars[*var].mutable => {
                    self.known.extend(self.origins(value).map(|origins| (*var, origins)))
                }
                StmtKind::For(counted) => {
                    let mut origins = self.origins(&counted.start)?;
                    origins.add(&self.origins(&counted.end)?);
                    self.bounds.add(&origins);
                    self.known.insert(counted.var, origins);
                }
                _ => {}
            }
            for inner in stmt.blocks() {
                deepest = deepest.max(self.depth(inner)? + u32::from(stmt.is_loop()));
            }
        }
        Some(deepest)
    }

    fn origins(&self, expr: &Expr) -> Option<Origins> {
        let mut expr = expr.clone();
        // A count of bits is small, whatever it is of.
        expr.walk_mut(&mut |part| {
            if let ExprKind::Unary(UnOp::Clz, _) = part.kind {
                *part = Expr::int(64).cast(part.ty);
            }
        });
        let mut origins = Origins::default();
        let is_unknown = expr.any(&mut |part| match part.kind {
            _ if part.ty.is_float() => true,
            ExprKind::Const(value) => {
                origins.constant = origins.constant.max(value.as_i64().unsigned_abs());
                false
            }
            ExprKind::Var(var) => self.known.get(&var).map(|known| origins.add(known)).is_none(),
            ExprKind::Load(_) => true,
            _ => false,
        });
        (!is_unknown).then_some(origins)
    }
}
