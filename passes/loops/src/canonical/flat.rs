//! Gives a flat loop over the cells of a rectangle a loop for each of its sides.
//!
//! ```text
//! for k in 0..h * w {                      for row in 0..h {
//!     b[k / w, k % w] = f(k);                  for column in 0..w {
//! }                                                b[row, column] = f(row * w + column);
//! ```
//!
//! The iterations keep their order. For a range that is no such product, see
//! [`split`](crate::classic::split).

use stripmine_analysis::range::Counted;
use stripmine_analysis::{Facts, magnitude};
use stripmine_ir::loops::build::{self, times};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, For, Kernel, Stmt, StmtKind, edit, print, walk, walk_exprs,
    walk_exprs_mut,
};
use stripmine_ir::{BinOp, CmpOp, Scalar};

use super::simplify::{self, Division};
use crate::Context;
use crate::classic::split::SHORTEST_ROW;
use crate::rewriter::{Rewriter, rewrite};

pub fn run(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite(kernel, context, |rewriter, body| rewriter.outside_in(body, delinearize))
}

/// A product of `i64`s that are no products themselves.
#[derive(Clone)]
struct Product {
    constant: i64,
    factors: Vec<Expr>,
}

impl Product {
    /// What `expr` is, unless a multiplication wraps.
    fn of(expr: &Expr) -> Option<Product> {
        match &walk::uncast(expr).kind {
            ExprKind::Const(_) => Some(Product { constant: expr.as_int()?, factors: Vec::new() }),
            ExprKind::Binary(BinOp::Mul, a, b) => {
                let (a, b) = (Product::of(a)?, Product::of(b)?);
                Some(Product {
                    constant: a.constant.checked_mul(b.constant)?,
                    factors: [a.factors, b.factors].concat(),
                })
            }
            _ => Some(Product {
                constant: 1,
                factors: vec![walk::uncast(expr).clone().cast(Scalar::I64)],
            }),
        }
    }

    fn divided(mut self, divisor: &Product) -> Option<Product> {
        (divisor.constant > 0 && self.constant % divisor.constant == 0).then_some(())?;
        for factor in &divisor.factors {
            self.factors.remove(self.factors.iter().position(|own| own == factor)?);
        }
        Some(Product { constant: self.constant / divisor.constant, ..self })
    }

    fn to_expr(&self) -> Expr {
        self.factors.iter().cloned().fold(Expr::int(self.constant), times)
    }
}

/// A quotient or a remainder of the loop variable.
struct Cut {
    divisor: Expr,
    product: Product,
    gives_remainder: bool,
}

fn cut_of(facts: &Facts, expr: &Expr, counter: &Expr) -> Option<Cut> {
    let ExprKind::Binary(op, a, b) = &expr.kind else { return None };
    (expr.ty.is_integer() && walk::uncast(a) == counter && facts.exact(a) == facts.exact(counter))
        .then_some(())?;
    let Division { divisor, gives_remainder, .. } = Division::of(*op, b)?;
    let divisor = divisor.map_or_else(|| facts.inline(b), Expr::int);
    Some(Cut { product: Product::of(&divisor)?, divisor, gives_remainder })
}

fn delinearize(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let flat = stmt
        .as_for()
        .filter(|it| it.start.as_int() == Some(0) && it.hints == Default::default())?;
    Counted::of(&rewriter.facts, flat).filter(|range| range.step == 1 && !range.can_fail())?;
    let (counter, end) = (rewriter.kernel.read(flat.var), rewriter.facts.inline(&flat.end));
    let (cells, mut cuts) = (Product::of(&end)?, Vec::new());
    rewriter.within(flat, |rewriter| {
        walk_exprs(&flat.body, &mut |expr| cuts.extend(cut_of(&rewriter.facts, expr, &counter)))
    });
    let width = cuts
        .iter()
        .map(|cut| &cut.product)
        .min_by_key(|it| (it.factors.len(), it.constant))?
        .clone();
    let height = cells.clone().divided(&width)?;
    let is_long =
        !width.factors.is_empty() || width.constant >= SHORTEST_ROW || walk::has_loops(&flat.body);
    let is_mask = |expr: &Expr| matches!(expr.kind, ExprKind::Binary(BinOp::And | BinOp::Shr, ..));
    // A bitmap has the lanes pick its bits.
    let picks_bits = width.factors.is_empty()
        && walk::any_stmt(&flat.body, &|it| {
            walk::any_own_expr(it, |part| is_mask(part) && part.reads_memory())
        });
    (is_long && !picks_bits && height.constant > 0).then_some(())?;

    let is_product = |whole: &Expr, product: &Product| {
        Expr::compare(CmpOp::Eq, whole.clone().cast(Scalar::I64), product.to_expr())
    };
    let natural = |factor: &Expr| Expr::compare(CmpOp::Ge, factor.clone(), Expr::int(0));
    let mut tests: Vec<Expr> = width.factors.iter().chain(&height.factors).map(natural).collect();
    tests.push(Expr::exact(is_product(&times(height.to_expr(), width.to_expr()), &cells)));
    tests.push(is_product(&end, &cells));
    cuts.retain(|cut| cut.product.clone().divided(&width).is_some());
    // Divisions that truncate, floor or have no sign agree only on these.
    let wider = cuts.iter().filter_map(|cut| cut.product.clone().divided(&width));
    tests.extend(wider.flat_map(|rows| rows.factors).map(|factor| natural(&factor)));
    cuts.iter().all(|cut| cut.product.constant > 0).then_some(())?;
    tests.extend(cuts.iter().map(|cut| Expr::exact(is_product(&cut.divisor, &cut.product))));
    tests.retain(|test| rewriter.facts.decide(test) != Some(true));
    tests.dedup();
    let can_assume =
        |test: &Expr| magnitude::reads_only_inputs(rewriter.kernel, test) && !test.can_fail();
    tests.iter().all(can_assume).then_some(())?;
    tests.into_iter().for_each(|test| rewriter.assume(test));

    let (origin, name) = (stmt.span, rewriter.kernel.vars[flat.var].clone());
    let [row, column] =
        ["row", "column"].map(|it| rewriter.kernel.new_var(it, Scalar::I64, false, name.span));
    let [y, x, w] = [rewriter.kernel.read(row), rewriter.kernel.read(column), width.to_expr()];
    let mut body = flat.body.clone();
    rewriter.within(flat, |rewriter| {
        walk_exprs_mut(&mut body, &mut |expr| {
            let Some(cut) = cut_of(&rewriter.facts, expr, &counter) else { return };
            let Some(rows) = cut.product.divided(&width).map(|it| it.to_expr()) else { return };
            let of_row = |op| Expr::binary(op, y.clone(), rows.clone());
            let value = match (cut.gives_remainder, rows.as_int()) {
                (true, Some(1)) => x.clone(),
                (true, _) => {
                    Expr::binary(BinOp::Add, times(of_row(BinOp::Rem), w.clone()), x.clone())
                }
                (false, _) => of_row(BinOp::Div),
            };
            *expr = value.cast(expr.ty).at(expr.span);
        })
    });
    let cell = Expr::binary(BinOp::Add, times(y, w.clone()), x);
    body.insert(0, Stmt::new(StmtKind::Let(flat.var, cell), origin));
    let exit = edit::redirect_breaks(rewriter.kernel, &mut body, flat.label);
    let columns =
        build::for_stmt(For::new(flat.label, column, Expr::int(0), w.clone(), body), origin);
    let rows =
        For::new(rewriter.kernel.new_label(), row, Expr::int(0), height.to_expr(), vec![columns]);
    let text = format!(
        "cut into rows of `{}` iterations, which need no division",
        print::expr(rewriter.kernel, &w)
    );
    rewriter.remark(origin, "normalize", text);

    // Rows without columns would go round for nothing.
    let has_cells = Expr::compare(CmpOp::Gt, w, Expr::int(0));
    let mut nest = vec![build::if_then(has_cells, vec![build::for_stmt(rows, origin)], origin)];
    simplify::block(rewriter, &mut nest);
    let mark = rewriter.facts.mark();
    rewriter.outside_in(&mut nest, delinearize);
    rewriter.facts.rewind(mark);
    Some(build::labelled(exit, nest, origin))
}
