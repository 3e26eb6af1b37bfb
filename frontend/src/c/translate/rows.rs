//! Arrays of pointers, such as `double **a`.
//!
//! No kernel can take one. But in `for (j = 0; j < n; j++) a[i][j] = 0` the row `a[i]` stays the
//! same throughout, so it is a pointer from outside like any other, and becomes the parameter `a_i`.
//! So it is with one element of an array of structs that hold pointers, as in `planes[c].pixels[j]`.
//!
//! Inside a program the subscript may vary too. The kernel then takes a matrix, and its caller tests that
//! the rows are evenly spaced.

use rustc_hash::FxHashSet;
use stripmine_ir::loops::{ArrayId, Expr, VarId};
use stripmine_ir::{BinOp, Span};

use super::Translator;
use super::inputs::Outsider;
use super::objects::{Composite, Object, Value};
use super::outer_pointers::Remedy;
use super::pointers::{Cursor, Pointer};
use crate::c::nests::scalar_name;
use crate::c::tree::{self, ExprKind, Node};
use crate::c::types::{Extent, Type};
use crate::c::{Refusal, Result};

pub struct Row {
    pub table: Outsider,
    index: Expr,
    span: Span,
    pub outsider: Outsider,
    /// What another attempt could make of the table, if the subscript varies.
    remedy: Option<Remedy>,
    /// A row that only leads to other rows needs no parameter.
    object: Option<Object>,
}

impl Translator<'_> {
    /// Refuses a row that is not the same whenever it is used.
    pub(super) fn check_rows(&self, assigned: &FxHashSet<VarId>) -> Result<()> {
        let is_assigned = |part: &Expr| part.as_var().is_some_and(|var| assigned.contains(&var));
        let is_object = |table: &Outsider| {
            let pointers = self.outer_pointers.iter().map(|it| &it.outsider);
            pointers.chain(self.inputs.iter().map(|it| &it.outsider)).any(|it| it == table)
        };
        let varies = |row: &&Row| {
            row.index.reads_memory() || row.index.any(&mut { is_assigned }) || is_object(&row.table)
        };
        let Some(Row { table, span, remedy, .. }) = self.rows.iter().find(varies) else {
            return Ok(());
        };
        let reason =
            format!("`{}` is an array of pointers, and its subscript may vary", table.name);
        Err(remedy.iter().cloned().fold(Refusal::new(*span, reason), Refusal::with))
    }

    /// The pointer, or the struct with pointers, that `expr` designates, if that is in an array outside
    /// the kernel.
    pub(super) fn row(&mut self, expr: &tree::Expr) -> Result<Option<Object>> {
        let found = if expr.ty.is_array() { None } else { self.find_row(expr)? };
        let Some(at) = found else { return Ok(None) };
        if let Some(remedy @ Remedy::Matrix(_)) = &self.rows[at].remedy
            && self.remedies.contains(remedy)
        {
            let Row { table, index, .. } = self.rows.remove(at);
            return self.row_of_matrix(table, index, expr).map(Some);
        }
        if self.rows[at].object.is_none() {
            let outsider = self.rows[at].outsider.clone();
            self.rows[at].object = Some(match &expr.ty {
                Type::Pointer(pointee) => {
                    let pointer = self.outer_pointer(outsider, None, pointee, expr.span)?;
                    Object::Known(Box::new(Value::Pointer(pointer)))
                }
                ty => self.outside(outsider, None, ty, expr.span)?,
            });
        }
        Ok(self.rows[at].object.clone())
    }

    fn row_of_matrix(&mut self, table: Outsider, index: Expr, row: &tree::Expr) -> Result<Object> {
        let open_ended = |element: Type| Type::Array(element.into(), Extent::Unknown);
        let ty = open_ended(open_ended(row.ty.pointee().expect("a row is a pointer").clone()));
        let known = self.matrices.iter().find(|(own, _)| *own == table).map(|&(_, array)| array);
        let array = known.map_or_else(|| self.array_param(table.clone(), &ty, row.span), Ok)?;
        self.matrices.extend(known.is_none().then_some((table, array)));
        let cursor = Cursor { index: Some(index), ..Cursor::whole(array, &ty).first_element() };
        Ok(Object::Known(Box::new(Value::Pointer(Pointer::Element(cursor.first_element())))))
    }

    pub(super) fn is_matrix(&self, array: ArrayId) -> bool {
        self.matrices.iter().any(|&(_, own)| own == array)
    }

    /// The caller looks only at the rows whose elements are used, so nothing is known of the others.
    pub(super) fn check_not_row(&self, pointer: &Pointer, span: Span) -> Result<()> {
        match pointer.array().is_some_and(|array| self.is_matrix(array)) {
            true => self.refuse(span, "it tests or compares a pointer from an array of pointers"),
            false => Ok(()),
        }
    }

    /// The position in `rows` of the one that `expr` designates.
    fn find_row(&mut self, expr: &tree::Expr) -> Result<Option<usize>> {
        let ExprKind::Deref(address) = &expr.kind else { return Ok(None) };
        let (base, subscript) = match &address.kind {
            ExprKind::Offset(BinOp::Add, pair) => (&pair[0], Some(&pair[1])),
            _ => (&**address, None),
        };
        let is_struct = self.unit.holds_pointers(&expr.ty) && subscript.is_some();
        let holds_rows = expr.ty.dimensions().1.pointee().is_some();
        if !(is_struct || holds_rows) || Node::Expr(address).any(&mut has_effect) {
            return Ok(None);
        }
        let table = self.step(base.span, |this| this.row_table(base))?;
        let Some(table) = table.filter(|table| !self.is_indexed(table)) else { return Ok(None) };
        let (index, name, text) = match subscript {
            Some(it) => (self.scalar(it)?, self.spell(it), self.as_c(it)),
            None => (Expr::int(0), Some("0".to_owned()), Some("0".to_owned())),
        };
        let known = self.rows.iter().position(|row| row.table == table && row.index == index);
        if known.is_none() {
            let mut outsider = table.about(self.rows.len(), name.as_deref().unwrap_or("row"));
            outsider.is_shared |= is_struct;
            let outsider = outsider.subscripted(text.as_deref());
            let span = self.span(address.span);
            let leads_to_numbers = expr.ty.pointee().is_some_and(|it| it.as_scalar().is_some());
            let remedy = match () {
                _ if is_struct => Some(Remedy::Indexed(table.clone())),
                _ if leads_to_numbers && self.settings.dialect.is_some() => {
                    Some(Remedy::Matrix(table.clone()))
                }
                _ => None,
            };
            self.rows.push(Row { table, index, span, outsider, remedy, object: None });
        }
        let at = known.unwrap_or(self.rows.len() - 1);
        self.reach.note(&self.rows[at].outsider);
        Ok(Some(at))
    }

    /// Such an array must never become an object, so that nothing in the kernel can change it.
    fn row_table(&mut self, expr: &tree::Expr) -> Result<Option<Outsider>> {
        Ok(match &expr.kind {
            ExprKind::Decay(array) => return self.row_table(array),
            ExprKind::Variable(id) => self.is_outside(*id).then(|| self.outsider(*id)),
            ExprKind::Deref(_) => self.find_row(expr)?.map(|at| self.rows[at].outsider.clone()),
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

    /// A simple subscript as C, which means the same just before the kernel.
    fn as_c(&self, subscript: &tree::Expr) -> Option<String> {
        let ty = scalar_name(subscript.ty.as_scalar().filter(|ty| ty.is_integer())?);
        let value = match &subscript.kind {
            ExprKind::Convert { operand, .. } => self.as_c(operand)?,
            ExprKind::Variable(id) if self.callers.is_empty() => {
                self.unit.variables[*id].name.clone()
            }
            ExprKind::Const(value) => format!("{}ull", value.as_i64() as u64),
            ExprKind::Binary(op @ (BinOp::Add | BinOp::Sub | BinOp::Mul), pair) => {
                let symbol = match op {
                    BinOp::Add => '+',
                    BinOp::Sub => '-',
                    _ => '*',
                };
                format!("{} {symbol} {}", self.as_c(&pair[0])?, self.as_c(&pair[1])?)
            }
            _ => return None,
        };
        Some(format!("({ty})({value})"))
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

pub(super) fn has_effect(node: Node) -> bool {
    use ExprKind::*;
    let Node::Expr(expr) = node else { return true };
    matches!(expr.kind, Assign(_) | Step { .. } | Call(..) | Intrinsic(..) | Refused(..))
}
