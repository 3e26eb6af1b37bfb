//! Unroll-and-jam: several iterations of an outer loop share the loops inside it.

use stripmine_ir::loops::build::plus;
use stripmine_ir::loops::{
    Block, Expr, Hints, Kernel, Stmt, StmtKind, VarId, Vectorize, edit, walk,
};

use super::band::Axis;
use crate::rewriter::Rewriter;

/// A copy of `body` in which `var` is `value`.
pub fn instance(kernel: &mut Kernel, body: &[Stmt], var: VarId, value: &Expr) -> Block {
    let mut copy = kernel.duplicate(body);
    edit::substitute(&mut copy, var, value);
    copy
}

/// `body` for `count` values of `var`, from that of `first` on. They must be independent. If they
/// `take_turns`, each makes one of its [`updates`] at a time.
pub fn jammed(
    kernel: &mut Kernel,
    body: &[Stmt],
    var: VarId,
    first: VarId,
    count: i64,
    take_turns: bool,
) -> Block {
    let first = kernel.read(first);
    let copy = |offset| instance(kernel, body, var, &plus(first.clone(), offset));
    let copies = (0..count).map(copy).collect();
    zip(kernel, copies, take_turns)
}

/// `block` in parts that each end with an assignment.
pub fn updates(block: &[Stmt]) -> impl Iterator<Item = &[Stmt]> + Clone {
    block.split_inclusive(|stmt| matches!(stmt.kind, StmtKind::Assign(..)))
}

/// The loop around `body`, unrolled by `factor`, and then the loop over what remains.
pub fn unrolled(kernel: &mut Kernel, axis: &Axis, factor: i64, body: Block) -> Block {
    let [groups, rest] = axis.with_hints(scalar()).groups(factor);
    let first = kernel.read(axis.var);
    let copy = |offset| instance(kernel, &body, axis.var, &plus(first.clone(), offset));
    let copies = (0..factor).flat_map(copy).collect();
    vec![groups.around(kernel, copies), rest.around(kernel, body)]
}

/// The hints for a loop that is to stay as it is.
pub fn scalar() -> Hints {
    let mut hints = Hints::default();
    hints.keep_small();
    hints
}

/// The hints for a parallel loop that is to take `vectors` vectors of `lanes` in each step.
pub fn in_lanes(rewriter: &Rewriter, lanes: i64, vectors: i64) -> Hints {
    match has_vectors(rewriter) {
        true => Hints {
            ivdep: true,
            vectorize: Vectorize::Preferred { lanes: lanes as u32 },
            unroll: Some(vectors as u32),
            ..Hints::default()
        },
        false => Hints::default(),
    }
}

pub fn has_vectors(rewriter: &Rewriter) -> bool {
    let options = rewriter.context.options;
    options.target.vector_bits > 0 && options.enables("vectorize")
}

/// The elements of this size in a register, or in the narrowest one if there are no vectors.
pub fn lanes(rewriter: &Rewriter, bytes: i64) -> i64 {
    i64::from(rewriter.context.options.target.vector_bits.max(128)) / 8 / bytes
}

/// Merges copies of one block. They share each loop and each `if` that has one header in all.
fn zip(kernel: &Kernel, mut copies: Vec<Block>, take_turns: bool) -> Block {
    let mut merged = Vec::new();
    loop {
        let is_shared =
            |at: usize| copies.iter().all(|copy| same_header(&copies[0][at], &copy[at]));
        let shared = (0..copies[0].len()).find(|&at| is_shared(at));
        let own = shared.unwrap_or(copies[0].len());
        let turns = match take_turns {
            true => updates(&copies[0][..own]).map(<[Stmt]>::len).collect(),
            false => vec![own],
        };
        for length in turns {
            copies.iter_mut().for_each(|copy| merged.extend(copy.drain(..length)));
        }
        if shared.is_none() {
            return merged;
        }
        let mut headers: Block = copies.iter_mut().map(|copy| copy.remove(0)).collect();
        let mut header = headers[0].clone();
        for (index, block) in header.blocks_mut().enumerate() {
            let var = headers[0].declared_var();
            let inner = |stmt: &mut Stmt| {
                let own = stmt.declared_var();
                let block = stmt.blocks_mut().nth(index).expect("the copies are alike");
                if let Some((own, var)) = own.zip(var) {
                    edit::substitute(block, own, &kernel.read(var));
                }
                std::mem::take(block)
            };
            *block = zip(kernel, headers.iter_mut().map(inner).collect(), take_turns);
        }
        merged.push(header);
    }
}

fn same_header(a: &Stmt, b: &Stmt) -> bool {
    let same = |a: &Expr, b: &Expr| a == b && !a.reads_memory();
    match (&a.kind, &b.kind) {
        (StmtKind::For(x), StmtKind::For(y)) => {
            same(&x.start, &y.start)
                && same(&x.end, &y.end)
                && same(&x.step, &y.step)
                && !walk::any_stmt(&x.body, &walk::is_jump)
        }
        (StmtKind::If { condition: x, .. }, StmtKind::If { condition: y, .. }) => {
            same(x, y) && !walk::any_stmt(std::slice::from_ref(a), &walk::is_jump)
        }
        _ => false,
    }
}
