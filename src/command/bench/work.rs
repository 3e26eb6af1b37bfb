//! How much one call does, which turns a time into rates.

use std::sync::Arc;

use crate::{Options, Program, Scalar, Value};
use stripmine_ir::loops::{
    self, Block, Expr, ExprKind, Param, Stmt, StmtKind, VarId, walk_exprs, walk_stmts,
};
use stripmine_ir::{BinOp, UnOp};

use crate::command::arguments::Call;
use crate::command::failure::Result;

pub struct Work {
    /// The number of elements of the longest array.
    pub elements: u64,
    /// The size of the arrays that are read, plus that of those that are written. It is unknown for a
    /// kernel that may stop early.
    pub bytes: Option<u64>,
    /// The float additions, multiplications, divisions and roots of the kernel as written.
    pub flops: Option<u64>,
}

pub struct Counter {
    kernel: Arc<loops::Kernel>,
    /// The kernel with one more result, its count of float operations, if it has any.
    counting: Option<crate::Kernel>,
}

impl Counter {
    pub fn new(program: &Program, kernel: &Arc<loops::Kernel>) -> Result<Counter> {
        let mut counting = loops::Kernel::clone(kernel);
        let total = counting.new_var("flops", Scalar::U64, true, kernel.span);
        let mut body = vec![Stmt::new(StmtKind::Let(total, Expr::constant(0u64)), kernel.span)];
        body.append(&mut counting.body);
        if kernel.results.is_empty() {
            body.push(Stmt::new(StmtKind::Return(Vec::new()), kernel.span));
        }
        if !add_counting(&mut body, total, &counting.read(total)) {
            return Ok(Counter { kernel: Arc::clone(kernel), counting: None });
        }
        counting.body = body;
        counting.results.push(Scalar::U64);

        let alone = loops::Program { records: Vec::new(), kernels: vec![counting] };
        let source = stripmine_ir::Source::clone(program.source());
        let alone = Program::translate(source, &Options::new().unoptimized(), |_, _| Ok(alone))?;
        Ok(Counter { kernel: Arc::clone(kernel), counting: Some(alone.compile(&kernel.name)?) })
    }

    /// Runs the kernel once, if it has float operations to count.
    pub fn count(&self, call: &mut Call) -> Result<Work> {
        let (mut elements, mut bytes) = (0, 0);
        for (index, param) in self.kernel.params.iter().enumerate() {
            let Param::Array(array) = *param else { continue };
            let (mut read, mut written) = (false, false);
            walk_exprs(&self.kernel.body, &mut |expr| {
                read |= matches!(&expr.kind, ExprKind::Load(place) if place.array == array);
            });
            walk_stmts(&self.kernel.body, &mut |stmt| {
                written |= matches!(&stmt.kind, StmtKind::Store(place, _) if place.array == array);
            });
            let view = call.array(index);
            elements = elements.max(view.length());
            bytes += view.bytes.len() as u64 * (u64::from(read) + u64::from(written));
        }
        let flops = match &self.counting {
            Some(counting) => {
                counting.call::<Vec<Value>>(call.args())?.last().map(|total| total.bits())
            }
            None => None,
        };
        Ok(Work {
            elements,
            bytes: Some(bytes).filter(|_| !may_stop_early(&self.kernel.body)),
            flops,
        })
    }
}

fn may_stop_early(body: &[Stmt]) -> bool {
    let mut found = false;
    walk_stmts(body, &mut |outer| {
        found |= matches!(outer.kind, StmtKind::While(_));
        if let Some(for_loop) = outer.as_for() {
            walk_stmts(&for_loop.body, &mut |inner| match inner.kind {
                StmtKind::Break(label) => found |= label == for_loop.label,
                StmtKind::Return(_) => found = true,
                _ => {}
            });
        }
    });
    found
}

/// Makes each statement add its operations to `total`, and each `return` give that too. Says whether
/// there are any.
fn add_counting(block: &mut Block, total: VarId, read_total: &Expr) -> bool {
    let mut any = false;
    for mut stmt in std::mem::take(block) {
        let mut own = 0;
        stmt.for_each_expr(|expr| own += flops(expr));
        if own > 0 {
            let sum = Expr::binary(BinOp::Add, read_total.clone(), Expr::constant(own));
            block.push(Stmt::new(StmtKind::Assign(total, sum), stmt.span));
            any = true;
        }
        if let StmtKind::Return(values) = &mut stmt.kind {
            values.push(read_total.clone());
        }
        stmt.blocks_mut().for_each(|inner| any |= add_counting(inner, total, read_total));
        block.push(stmt);
    }
    any
}

/// A selection counts as its dearer arm.
fn flops(expr: &Expr) -> u64 {
    let mut count = match &expr.kind {
        ExprKind::Select(parts) => {
            return flops(&parts[0]) + flops(&parts[1]).max(flops(&parts[2]));
        }
        ExprKind::Binary(BinOp::Add | BinOp::Sub | BinOp::Mul | BinOp::Div, ..)
        | ExprKind::Unary(UnOp::Sqrt, _) => expr.ty.is_float().into(),
        ExprKind::Fma(_) => 2,
        _ => 0,
    };
    expr.for_each_operand(|operand| count += flops(operand));
    count
}
