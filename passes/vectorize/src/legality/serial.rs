//! Finds updates such as `bins[x[i]] += w[i]`, in which several lanes may hit one element.
//!
//! The lanes compute the subscripts and the terms, and then take turns at the update itself.

use stripmine_ir::BinOp;
use stripmine_ir::loops::edit::rewrite;
use stripmine_ir::loops::walk::{reads_only, walk_places};
use stripmine_ir::loops::{ArrayId, Block, Expr, ExprKind, Place, StmtKind};

use super::Legality;
use super::slice::Vars;
use super::syntax::named;

impl Legality<'_> {
    pub fn find_serial_stores(&mut self) {
        if self.has_inner_loops || self.source.hints.ivdep {
            return;
        }
        let mut stmts = std::mem::take(&mut self.body.stmts);
        let mut uses: Vec<ArrayId> = Vec::new();
        walk_places(&stmts, &mut |place, _| uses.push(place.array));
        let mut from_data = Vars::new();
        rewrite(&mut stmts, &mut |mut stmt, block| {
            match &mut stmt.kind {
                StmtKind::Let(var, value) if reads_data(value, &from_data) => {
                    _ = from_data.insert(*var)
                }
                StmtKind::Store(place, value)
                    if place.indices().any(|index| reads_data(index, &from_data))
                        && uses.iter().filter(|&&array| array == place.array).count() == 2 =>
                {
                    self.name_operands(place, value, block)
                }
                _ => {}
            }
            block.push(stmt);
        });
        self.body.stmts = stmts;
    }

    fn name_operands(&mut self, place: &mut Place, update: &mut Expr, block: &mut Block) {
        let ExprKind::Binary(_, own, term) = &mut update.kind else { return };
        if !matches!(&own.kind, ExprKind::Load(read) if **read == *place) {
            return;
        }
        let mut name = |expr: &mut Expr| *expr = named(self.kernel, block, expr.clone());
        place.indices_mut().for_each(&mut name);
        **own = Expr::load(Place { span: own.span, ..place.clone() }, own.ty);
        // A fast product stays, to be fused as it is in the scalar loop.
        match term.fast && matches!(term.kind, ExprKind::Binary(BinOp::Mul, ..)) {
            true => term.for_each_operand_mut(name),
            false => name(term),
        }
        self.body.serial.insert(place.clone());
    }
}

fn reads_data(expr: &Expr, from_data: &Vars) -> bool {
    !reads_only(expr, |var| !from_data.contains(&var))
}
