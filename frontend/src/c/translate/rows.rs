//! Arrays of pointers, such as `double **a`.
//!
//! No kernel can take one. But in `for (j = 0; j < n; j++) a[i][j] = 0` the row `a[i]` stays the
//! same throughout, so it is a pointer from outside like any other, and becomes the parameter `a_i`.

use rustc_hash::FxHashSet;
use stripmine_ir::loops::{Expr, VarId};
use stripmine_ir::{BinOp, Span};

use super::Translator;
use super::inputs::Outsider;
use super::objects::{Composite, Object, Value};
use crate::c::tree::{self, ExprKind, Node};
use crate::c::types::Type;
use crate::c::{Refusal, Result};

pub struct Row {
    table: Outsider,
    index: Expr,
    span: Span,
    outsider: Outsider,
    /// A row that only leads to other rows needs no parameter.
    object: Option<Object>,
}

/// Refuses a row that is not the same whenever it is used.
pub fn check(rows: &[Row], assigned: &FxHashSet<VarId>) -> Result<()> {
    let is_assigned = |part: &Expr| part.as_var().is_some_and(|var| assigned.contains(&var));
    match rows.iter().find(|row| row.index.reads_memory() || row.index.any(&mut { is_assigned })) {
        Some(Row { table, span, .. }) => Err(Refusal::new(
            *span,
            format!("`{}` is an array of pointers, and its subscript may vary", table.name),
        )),
        None => Ok(()),
    }
}

impl Translator<'_> {
    /// The pointer that `expr` designates, if that is in an array outside the kernel.
    pub(super) fn row(&mut self, expr: &tree::Expr) -> Result<Option<Object>> {
        let (Type::Pointer(pointee), ExprKind::Deref(address)) = (&expr.ty, &expr.kind) else {
            return Ok(None);
        };
        if Node::Expr(address).any(&mut has_effect) {
            return Ok(None);
        }
        let Some(at) = self.find_row(address)? else { return Ok(None) };
        if self.rows[at].object.is_none() {
            let pointer =
                self.outer_pointer(self.rows[at].outsider.clone(), None, pointee, expr.span)?;
            self.rows[at].object = Some(Object::Known(Box::new(Value::Pointer(pointer))));
        }
        Ok(self.rows[at].object.clone())
    }

    /// The position in `rows` of the one that `address` points at.
    fn find_row(&mut self, address: &tree::Expr) -> Result<Option<usize>> {
        let (base, subscript) = match &address.kind {
            ExprKind::Offset(BinOp::Add, pair) => (&pair[0], Some(&pair[1])),
            _ => (address, None),
        };
        let Some(table) = self.step(base.span, |this| this.row_table(base))? else {
            return Ok(None);
        };
        let (index, name) = match subscript {
            Some(subscript) => (self.scalar(subscript)?, self.spell(subscript)),
            None => (Expr::int(0), Some("0".to_owned())),
        };
        let known = self.rows.iter().position(|row| row.table == table && row.index == index);
        if known.is_none() {
            let outsider = table.member(self.rows.len(), name.as_deref().unwrap_or("row"));
            let span = self.span(address.span);
            self.rows.push(Row { table, index, span, outsider, object: None });
        }
        Ok(known.or(Some(self.rows.len() - 1)))
    }

    /// Such an array never becomes an object, so nothing in the kernel can change it.
    fn row_table(&mut self, expr: &tree::Expr) -> Result<Option<Outsider>> {
        Ok(match &expr.kind {
            ExprKind::Decay(array) => return self.row_table(array),
            ExprKind::Variable(id) => self.is_outside(*id).then(|| self.outsider(*id)),
            ExprKind::Deref(address) => {
                self.find_row(address)?.map(|at| self.rows[at].outsider.clone())
            }
            ExprKind::Member(whole, index) => match (self.object(whole)?, &whole.ty) {
                (Object::Struct(composite), Type::Struct(id)) => {
                    let Composite { outsider, .. } = &self.composites[composite];
                    let name = &self.unit.structs[*id].members[*index].0;
                    outsider.as_ref().map(|outsider| outsider.member(*index, name))
                }
                _ => None,
            },
            _ => None,
        })
    }

    /// A simple subscript as part of a name: `i_minus_1`.
    fn spell(&self, subscript: &tree::Expr) -> Option<String> {
        Some(match &subscript.kind {
            ExprKind::Convert { operand, .. } => self.spell(operand)?,
            ExprKind::Variable(id) => self.unit.variables[*id].name.clone(),
            ExprKind::Const(value) if value.ty().is_integer() => {
                value.as_i64().unsigned_abs().to_string()
            }
            ExprKind::Binary(op @ (BinOp::Add | BinOp::Sub), pair) => {
                let word = if *op == BinOp::Add { "plus" } else { "minus" };
                format!("{}_{word}_{}", self.spell(&pair[0])?, self.spell(&pair[1])?)
            }
            _ => return None,
        })
    }
}

fn has_effect(node: Node) -> bool {
    use ExprKind::*;
    let Node::Expr(expr) = node else { return true };
    matches!(expr.kind, Assign(_) | Step { .. } | Call(..) | Intrinsic(..))
}
