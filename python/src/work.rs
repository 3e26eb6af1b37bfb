//! Whether a call is surely so short that it should keep the GIL.
//!
//! Giving the GIL up is cheap, but getting it back from a busy thread takes milliseconds.

use stripmine_ir::loops::{Expr, ExprKind, Kernel, Stmt, StmtKind, VarId};

/// A call with at most 2 to this power of iterations keeps the GIL.
const SHORT_BITS: u32 = 14;

/// The call is short if no extent or integer argument is above this. `None` if even that says
/// nothing of its loops. A loop is taken to run as often as the largest number that it knows of.
pub fn short_limit(kernel: &Kernel) -> Option<u64> {
    let mut nest = Nest { modest: kernel.scalar_inputs().collect(), largest_constant: 0 };
    let depth = nest.depth(&kernel.body)?;
    let limit = SHORT_BITS.checked_div(depth).map_or(u64::MAX, |bits| 1 << bits);
    (nest.largest_constant <= limit).then_some(limit)
}

struct Nest {
    /// The variables that are made of arguments and constants alone.
    modest: Vec<VarId>,
    largest_constant: u64,
}

impl Nest {
    fn depth(&mut self, block: &[Stmt]) -> Option<u32> {
        let mut deepest = 0;
        for stmt in block {
            match &stmt.kind {
                StmtKind::While(_) => return None,
                StmtKind::Let(var, value)
                    if value.as_const().is_none() && self.is_modest(value) =>
                {
                    self.modest.push(*var)
                }
                StmtKind::Assign(var, _) => self.modest.retain(|other| other != var),
                StmtKind::For(counted) => {
                    (self.is_modest(&counted.start) && self.is_modest(&counted.end))
                        .then_some(())?;
                    self.modest.push(counted.var);
                }
                _ => {}
            }
            for inner in stmt.blocks() {
                deepest = deepest.max(self.depth(inner)? + u32::from(stmt.is_loop()));
            }
        }
        Some(deepest)
    }

    fn is_modest(&mut self, expr: &Expr) -> bool {
        !expr.any(&mut |part| match part.kind {
            _ if part.ty.is_float() => true,
            ExprKind::Const(value) => {
                self.largest_constant = self.largest_constant.max(value.as_i64().unsigned_abs());
                false
            }
            ExprKind::Var(var) => !self.modest.contains(&var),
            ExprKind::Load(_) => true,
            _ => false,
        })
    }
}
