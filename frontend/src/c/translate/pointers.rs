//! Pointers: a place that is known now, and a position that is computed at run time.

use stripmine_ir::loops::{ArrayId, Expr, Place, StmtKind, VarId};
use stripmine_ir::{BinOp, Diagnostic, Span, define_id};

use super::objects::Object;
use super::{OpenBlock, Translator};
use crate::c::tidy::Role;
use crate::c::types::{Extent, StructId, Type};
use crate::c::{Result, build};

define_id!(CellId);

#[derive(Clone, PartialEq)]
pub enum Pointer {
    Null,
    /// To an object that is in no array, and that has this type.
    Object(Box<Object>, Type),
    Element(Cursor),
}

/// A place in an array. `&p[i].pos[k]` has the field `pos`, the outer subscript `i` and the index
/// `k`.
///
/// The type that C sees there may be another than `element`. It then spans several elements, or
/// gives the bits of one another meaning.
#[derive(Clone, PartialEq)]
pub struct Cursor {
    pub array: ArrayId,
    pub fields: Vec<usize>,
    pub outer: Vec<Expr>,
    /// The subscript that arithmetic moves. A field or a whole array has none.
    pub index: Option<Expr>,
    /// If the index runs through several dimensions, the extents of all but the first.
    pub flattened: Vec<Expr>,
    pub element: Type,
}

/// A variable that holds a pointer.
///
/// It may be pointed at one array after another, as long as each use can tell which it is. That is
/// so if there has only ever been one, or if the last assignment must have run, and no later one
/// can reach the use by way of a loop.
pub struct Cell {
    name: String,
    span: Span,
    /// Its subscripts read variables that belong to the cell.
    target: Pointer,
    pub has_changed_array: bool,
    /// Whether the function's caller sees it. A result can only say how far it has moved.
    pub outlives_function: bool,
    /// The block of the assignment that has certainly run, for as long as that block is open.
    assigned_in: OpenBlock,
    /// A loop that uses the pointer as it was on entry.
    used_in: Option<OpenBlock>,
    /// The number of assignments to it, other than by `++` and `--`.
    pub assignments: usize,
    /// Whether a use may see the value of the first of those.
    pub is_read_as_given: bool,
    /// Whether it has been set to null.
    is_nulled: bool,
    /// The block of an assignment that has certainly made up for that, for as long as it is open.
    restored_in: Option<OpenBlock>,
}

impl Pointer {
    pub fn array(&self) -> Option<ArrayId> {
        if let Pointer::Element(cursor) = self { Some(cursor.array) } else { None }
    }
}

impl Cell {
    /// What it points at when the kernel ends, unless that depends on the path taken.
    pub fn last_target(&self) -> Option<&Pointer> {
        let is_certain = !self.has_changed_array || self.assigned_in.id == 0;
        (is_certain && !self.is_nulled).then_some(&self.target)
    }

    /// The variable that arithmetic on the pointer changes.
    pub fn position(&self) -> Option<VarId> {
        let Pointer::Element(cursor) = &self.target else { return None };
        cursor.index.as_ref()?.as_var()
    }
}

impl Cursor {
    pub fn whole(array: ArrayId, ty: &Type) -> Cursor {
        let (fields, outer, flattened) = Default::default();
        Cursor { array, fields, outer, index: None, flattened, element: ty.clone() }
    }

    /// The start of the array that this points at.
    pub fn first_element(self) -> Cursor {
        let Type::Array(element, _) = &self.element else { return self };
        let (outer, element) = (self.subscripts(), (**element).clone());
        Cursor { outer, index: Some(Expr::int(0)), flattened: Vec::new(), element, ..self }
    }

    /// What an object of the array type `ty` stands for in an expression.
    pub fn decayed(self, ty: &Type) -> Cursor {
        if self.element.is_compatible(ty) { self.first_element() } else { self }
    }

    pub fn place(&self, span: Span) -> Place {
        Place { fields: self.fields.clone(), ..Place::new(self.array, self.subscripts(), span) }
    }

    fn subscripts(&self) -> Vec<Expr> {
        let mut subscripts = self.outer.clone();
        let Some(mut rest) = self.index.clone() else { return subscripts };
        for extent in self.flattened.iter().rev() {
            subscripts.push(build::binary(BinOp::Rem, rest.clone(), extent.clone()));
            rest = build::binary(BinOp::Div, rest, extent.clone());
        }
        subscripts.push(rest);
        subscripts[self.outer.len()..].reverse();
        subscripts
    }

    pub fn positions(&self) -> impl Iterator<Item = &Expr> {
        self.outer.iter().chain(&self.index)
    }

    fn positions_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.outer.iter_mut().chain(&mut self.index)
    }

    /// Whether the two differ in their positions only.
    fn is_like(&self, other: &Cursor) -> bool {
        let shape =
            |it: &Cursor| (it.array, it.outer.len(), it.index.is_some(), it.flattened.len());
        shape(self) == shape(other) && self.fields == other.fields
    }
}

impl Translator<'_> {
    pub(super) fn new_cell(&mut self, name: &str, span: Span) -> CellId {
        let (name, assigned_in) = (name.to_owned(), self.innermost());
        self.cells.push(Cell {
            name,
            span,
            target: Pointer::Null,
            has_changed_array: false,
            outlives_function: false,
            assigned_in,
            used_in: None,
            assignments: 0,
            is_read_as_given: false,
            is_nulled: false,
            restored_in: None,
        })
    }

    fn innermost(&self) -> OpenBlock {
        *self.open.last().expect("the kernel's own block is always open")
    }

    pub(super) fn read_pointer(&mut self, id: CellId, span: Span) -> Result<Pointer> {
        let cell = &self.cells[id];
        let assigned = self.open.iter().position(|&block| block == cell.assigned_in);
        if assigned.is_none() && cell.has_changed_array {
            return self
                .refuse(span, format!("`{}` may point into either of two arrays", cell.name));
        }
        let entered_since = &self.open[assigned.map_or(0, |at| at + 1)..];
        let cell = &mut self.cells[id];
        cell.is_read_as_given |= !cell.has_changed_array;
        if !cell.used_in.is_some_and(|block| self.open.contains(&block)) {
            cell.used_in = entered_since.iter().copied().find(|block| block.repeats);
        }
        if cell.is_nulled && !cell.restored_in.is_some_and(|block| self.open.contains(&block)) {
            self.nulls.may_stand_for(&cell.target);
        }
        Ok(cell.target.clone())
    }

    pub(super) fn assign_pointer(
        &mut self,
        id: CellId,
        pointer: Pointer,
        span: Span,
    ) -> Result<()> {
        self.cells[id].assignments += 1;
        let (cell, here) = (&self.cells[id], self.innermost());
        let is_same_array = match (&cell.target, &pointer) {
            (_, Pointer::Null) if !cell.outlives_function => {
                self.nulls.stored = true;
                // The next iteration may read it.
                if cell.used_in.is_some_and(|block| self.open.contains(&block)) {
                    self.nulls.may_stand_for(&cell.target);
                }
                (self.cells[id].is_nulled, self.cells[id].restored_in) = (true, None);
                return Ok(());
            }
            (Pointer::Element(old), Pointer::Element(new)) => old.is_like(new),
            (old, new) => old == new,
        };
        if !is_same_array {
            if cell.outlives_function {
                let reason = format!("it points `{}` elsewhere, which its caller sees", cell.name);
                return self.refuse(span, reason);
            }
            if cell.used_in.is_some_and(|block| self.open.contains(&block)) {
                return self.refuse(
                    span,
                    format!("`{}` moves from one array to another in a loop", cell.name),
                );
            }
            let (name, home, mut target) = (cell.name.clone(), cell.span, pointer.clone());
            if let Pointer::Element(cursor) = &mut target {
                let suffix = if self.kernel.arrays[cursor.array].name == name { "_at" } else { "" };
                for position in cursor.positions_mut() {
                    let var =
                        self.new_var(&format!("{name}{suffix}"), position.ty, Role::Position, home);
                    *position = self.kernel.read(var);
                }
            }
            let cell = &mut self.cells[id];
            cell.has_changed_array |= cell.target != Pointer::Null;
            (cell.target, cell.assigned_in) = (target, here);
        } else if !self.open.contains(&cell.assigned_in) {
            self.cells[id].assigned_in = here;
        }
        if !self.cells[id].restored_in.is_some_and(|block| self.open.contains(&block)) {
            self.cells[id].restored_in = Some(here);
        }

        let (Pointer::Element(target), Pointer::Element(mut new)) =
            (self.cells[id].target.clone(), pointer)
        else {
            return Ok(());
        };
        // The positions change all at once, and one may be computed from another.
        if new.outer != target.outer {
            new = self.pinned_cursor(new);
        }
        for (var, value) in
            target.positions().zip(new.positions()).filter(|(var, value)| var != value)
        {
            let var = var.as_var().expect("a cell's positions are variables");
            self.emit(StmtKind::Assign(var, value.clone()), span);
        }
        Ok(())
    }

    /// The variable that `++` changes in a cell, and by how much, if that is a constant.
    pub(super) fn pointer_step(
        &mut self,
        pointer: &Pointer,
        pointee: &Type,
        span: Span,
    ) -> Option<(VarId, i64)> {
        let Pointer::Element(cursor) = pointer else { return None };
        Some((
            cursor.index.as_ref()?.as_var()?,
            self.elements_in(cursor, pointee, span).ok()?.as_int()?,
        ))
    }

    pub(super) fn pinned_cursor(&mut self, mut cursor: Cursor) -> Cursor {
        for position in cursor.positions_mut() {
            *position = self.hold("at", position.clone(), Role::Position);
        }
        cursor
    }

    pub(super) fn deref(&mut self, pointer: Pointer, ty: &Type, span: Span) -> Result<Object> {
        const LARGEST_TO_REPEAT: usize = 16;
        match pointer {
            Pointer::Null => self.refuse(span, "it uses a pointer that points to nothing yet"),
            Pointer::Object(object, _) => Ok(*object),
            Pointer::Element(cursor) => {
                let repeats_index =
                    !cursor.flattened.is_empty() || !cursor.element.is_compatible(ty);
                let is_large = cursor.positions().any(|at| build::size(at) > LARGEST_TO_REPEAT);
                Ok(Object::Memory(if repeats_index && is_large {
                    self.pinned_cursor(cursor)
                } else {
                    cursor
                }))
            }
        }
    }

    pub(super) fn member(
        &mut self,
        cursor: &Cursor,
        id: StructId,
        index: usize,
        span: Span,
    ) -> Result<Cursor> {
        let declared = &self.unit.structs[id];
        if cursor.element == Type::Struct(id) {
            let (fields, element) =
                ([&cursor.fields[..], &[index]].concat(), declared.members[index].1.clone());
            let outer = cursor.subscripts();
            return Ok(Cursor { fields, outer, ..Cursor::whole(cursor.array, &element) });
        }
        let size = cursor.element.as_scalar().map_or(0, |scalar| scalar.bytes().into());
        let offset = declared.record.as_ref().map(|record| record.fields[index].offset);
        match offset.filter(|offset| offset.checked_rem(size) == Some(0)) {
            Some(offset) => self.moved(cursor.clone(), Expr::int((offset / size) as i64), span),
            None => self.refuse_view(cursor, &Type::Struct(id), span),
        }
    }

    /// `pointer + count`, where the pointer is to `pointee`.
    pub(super) fn offset(
        &mut self,
        pointer: Pointer,
        pointee: &Type,
        count: Expr,
        span: Span,
    ) -> Result<Pointer> {
        match pointer {
            _ if count.as_int() == Some(0) => Ok(pointer),
            Pointer::Element(cursor) => {
                let elements = build::multiply(count, self.elements_in(&cursor, pointee, span)?);
                self.moved(cursor, elements, span).map(Pointer::Element)
            }
            Pointer::Object(_, ty @ Type::Struct(_)) if self.unit.element(&ty).is_none() => {
                self.refuse_type(span, &Type::Array(ty.into(), Extent::Unknown))
            }
            _ => {
                self.check_indexed(&pointer, span)?;
                self.refuse(span, "it does arithmetic on a pointer that points into no array")
            }
        }
    }

    pub(super) fn moved(&self, mut cursor: Cursor, elements: Expr, span: Span) -> Result<Cursor> {
        match cursor.index.take() {
            Some(index) => cursor.index = Some(build::add(index, elements)),
            None if elements.as_int() == Some(0) => {}
            None => return self.refuse(span, "it reaches from one member of a struct to another"),
        }
        Ok(cursor)
    }

    /// How many of the cursor's elements a `ty` covers.
    pub(super) fn elements_in(&mut self, cursor: &Cursor, ty: &Type, span: Span) -> Result<Expr> {
        if cursor.element.is_compatible(ty) && *ty != Type::Void {
            return Ok(Expr::int(1));
        }
        let (extents, inner) = ty.dimensions();
        let size = |ty| self.unit.element(ty).map(|element| element.size());
        let ratio = match (size(inner), size(&cursor.element)) {
            (Some(whole), Some(part)) if whole % part == 0 => whole / part,
            _ => return self.refuse_view(cursor, ty, span),
        };
        extents.into_iter().try_fold(Expr::int(ratio as i64), |count, extent| {
            Ok(build::multiply(self.extent(extent, span)?, count))
        })
    }

    pub(super) fn refuse_view<T>(&self, cursor: &Cursor, ty: &Type, span: Span) -> Result<T> {
        let (name, ty) = (&self.kernel.arrays[cursor.array].name, self.unit.describe(ty));
        self.refuse(span, format!("it views `{name}` as {ty}"))
    }

    /// Converts a pointer so that it points to `to`.
    pub(super) fn recast(
        &mut self,
        pointer: Pointer,
        to: &Type,
        explicit: bool,
        span: Span,
    ) -> Result<Pointer> {
        let suits =
            |ty: &Type| *to == Type::Void || ty == to || (!explicit && ty.is_compatible(to));
        let mut cursor = match pointer {
            Pointer::Element(cursor) => cursor,
            Pointer::Object(_, ref ty)
                if !suits(ty) && ty.as_scalar().and(to.as_scalar()).is_none() =>
            {
                let (from, to) = (self.unit.describe(ty), self.unit.describe(to));
                return self.refuse(span, format!("it views {from} as {to}"));
            }
            other => return Ok(other),
        };
        if cursor.element == Type::Void && *to != Type::Void {
            let Some(element) = self.unit.element(to.dimensions().1) else {
                return self.refuse_view(&cursor, to, span);
            };
            cursor.element = (self.revealed.entry(cursor.array))
                .or_insert_with(|| {
                    self.kernel.arrays[cursor.array].element = element;
                    to.dimensions().1.clone()
                })
                .clone();
        }
        while !suits(&cursor.element)
            && let Type::Array(inner, extent) = cursor.element.clone()
        {
            let Some(index) = cursor.index.clone() else {
                cursor = cursor.first_element();
                continue;
            };
            let extent = self.extent(extent, span)?;
            cursor.index = Some(build::multiply(index, extent.clone()));
            cursor.flattened.push(extent);
            cursor.element = (*inner).clone();
        }
        let is_view = !suits(&cursor.element) && cursor.element != *to.dimensions().1;
        match cursor.element.as_scalar() {
            None if is_view => return self.refuse_view(&cursor, to, span),
            Some(byte) if is_view && byte.bytes() == 1 => self.warn_of_view(&cursor, to, span),
            _ => {}
        }
        Ok(Pointer::Element(cursor))
    }

    fn warn_of_view(&mut self, cursor: &Cursor, to: &Type, span: Span) {
        if self.unit.element(to.dimensions().1).is_some_and(|element| element.align() > 1) {
            let (name, to) = (&self.kernel.arrays[cursor.array].name, self.unit.describe(to));
            let message = format!(
                "the bytes of `{name}` are viewed as {to}, so these accesses run unaligned"
            );
            let help =
                "C leaves a misaligned access undefined; `memcpy` is the portable way to make one";
            self.warnings.push(Diagnostic::warning(self.span(span), message).with_help(help));
        }
    }

    /// The positions of two pointers into one array, in units of its elements.
    pub(super) fn positions(&mut self, a: &Pointer, b: &Pointer, span: Span) -> Result<[Expr; 2]> {
        let (a, b) = match (a, b) {
            (Pointer::Element(a), Pointer::Element(b)) if a.is_like(b) => (a, b),
            _ => {
                return self
                    .refuse(span, "it compares pointers that may point into different arrays");
            }
        };
        let size = self.unit.element(a.element.dimensions().1).map(|element| element.size());
        let mut position = a.index.clone().unwrap_or(Expr::int(0));
        let dimensions = self.kernel.layout(&a.place(span)).dimensions;
        for ((x, y), dimension) in a.outer.iter().zip(&b.outer).zip(dimensions) {
            let (Some(size), false) = (size, a.element.is_array()) else {
                return self.refuse(span, "it compares pointers to the rows of different planes");
            };
            let stride = build::divide_evenly(dimension.stride, Expr::int(size as i64));
            position = build::add(
                position,
                build::multiply(build::subtract(x.clone(), y.clone()), stride),
            );
        }
        Ok([position, b.index.clone().unwrap_or(Expr::int(0))])
    }

    pub(super) fn distance(
        &mut self,
        a: &Pointer,
        b: &Pointer,
        pointee: &Type,
        span: Span,
    ) -> Result<Expr> {
        let [x, y] = self.positions(a, b, span)?;
        let Pointer::Element(cursor) = a else { unreachable!("only elements have positions") };
        Ok(build::divide_evenly(build::subtract(x, y), self.elements_in(cursor, pointee, span)?))
    }
}
