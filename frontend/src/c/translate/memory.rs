//! Reads and writes numbers in arrays, also as another type than the arrays have.

use stripmine_ir::loops::{Access, Expr, ExprKind, For, StmtKind, Storage};
use stripmine_ir::{BinOp, Element, Scalar, Span};

use super::Translator;
use super::objects::{Object, Value};
use super::pointers::{Cursor, Pointer};
use crate::c::linear::Linear;
use crate::c::tidy::Role;
use crate::c::types::Type;
use crate::c::{Result, build};

impl Translator<'_> {
    pub(super) fn read(&mut self, cursor: &Cursor, ty: Scalar, span: Span) -> Result<Expr> {
        let (element, count) = self.covered(cursor, ty, span)?;
        let mut pieces = Vec::new();
        for index in 0..count {
            let place = self.moved(cursor.clone(), Expr::int(index), span)?.place(self.span(span));
            pieces.push(Expr::load(place, element));
        }
        if count == 1 {
            return self.reinterpret(pieces.remove(0), ty, span);
        }
        let word = ty.unsigned();
        let shifted = (0..).zip(pieces).map(|(index, piece)| {
            let piece = build::convert(build::convert(piece, element.unsigned()), word);
            build::binary(BinOp::Shl, piece, build::number(word, index * i64::from(element.bits())))
        });
        let bits = shifted.reduce(|low, high| Expr::binary(BinOp::Or, low, high));
        self.reinterpret(bits.expect("a number covers an element"), ty, span)
    }

    pub(super) fn write(&mut self, cursor: &Cursor, value: Expr, span: Span) -> Result<()> {
        let (element, count) = self.covered(cursor, value.ty, span)?;
        match &mut self.kernel.arrays[cursor.array].storage {
            Storage::Param { access, .. } => *access = Access::Mut,
            Storage::Local | Storage::View { .. } => {}
            Storage::Constant(_) => return self.refuse(span, "it writes to a constant"),
        }
        if count == 1 {
            let (place, value) =
                (cursor.place(self.span(span)), self.reinterpret(value, element, span)?);
            self.emit(StmtKind::Store(place, value), span);
            return Ok(());
        }
        let word = value.ty.unsigned();
        let bits = self.reinterpret(value, word, span)?;
        let (bits, cursor) =
            (self.hold("bits", bits, Role::Copy), self.pinned_cursor(cursor.clone()));
        for index in 0..count {
            let place = self.moved(cursor.clone(), Expr::int(index), span)?.place(self.span(span));
            let shift = build::number(word, index * i64::from(element.bits()));
            let piece = build::convert(build::binary(BinOp::Shr, bits.clone(), shift), element);
            self.emit(StmtKind::Store(place, piece), span);
        }
        Ok(())
    }

    /// The type of the elements at the cursor, and how many of them a `ty` covers.
    fn covered(&self, cursor: &Cursor, ty: Scalar, span: Span) -> Result<(Scalar, i64)> {
        match cursor.element.as_scalar() {
            Some(element) if element.bytes() == ty.bytes() => Ok((element, 1)),
            Some(element) if element.is_integer() && element.bytes() < ty.bytes() => {
                Ok((element, (ty.bytes() / element.bytes()).into()))
            }
            _ => self.refuse_view(cursor, &Type::Scalar(ty), span),
        }
    }

    /// The same bits as another type.
    pub(super) fn reinterpret(&self, value: Expr, to: Scalar, span: Span) -> Result<Expr> {
        let from = value.ty;
        let bitcast = |value: Expr, to| match value.as_const() {
            Some(known) => Expr::constant(known.bitcast(to)),
            None => Expr::new(ExprKind::Bitcast(Box::new(value)), to, self.span(span)),
        };
        Ok(match (from.is_float(), to.is_float()) {
            _ if from == to => value,
            _ if from.bytes() != to.bytes() => {
                return self.refuse(span, format!("it views `{from}` as `{to}`"));
            }
            (true, _) => build::convert(bitcast(value, from.unsigned()), to),
            (_, true) => bitcast(build::convert(value, to.unsigned()), to),
            _ => build::convert(value, to),
        })
    }

    /// `memcpy(to, from, bytes)`, or `memset(to, from, bytes)` if `from` is a number.
    pub(super) fn transfer(
        &mut self,
        to: Pointer,
        from: Value,
        bytes: Expr,
        span: Span,
    ) -> Result<()> {
        // A variable decides the unit of the transfer, so that it is not taken apart.
        let unit = match (&to, &from) {
            (Pointer::Object(_, ty), _) | (_, Value::Pointer(Pointer::Object(_, ty))) => ty.clone(),
            (Pointer::Element(cursor), _) if cursor.element == Type::Void => {
                Type::Scalar(Scalar::U8)
            }
            (Pointer::Element(cursor), _) => cursor.element.dimensions().1.clone(),
            (Pointer::Null, _) => Type::Void,
        };
        let size = self.unit.element(&unit).map_or(0, |element| element.size() as i64);
        let Some(count) = element_count(&bytes, size) else {
            return self.refuse(span, "it copies or fills bytes that may not be whole elements");
        };

        let warnings = self.warnings.len();
        let to = Value::Pointer(self.recast(to, &unit, true, span)?);
        let from = match from {
            Value::Pointer(from) => Value::Pointer(self.recast(from, &unit, true, span)?),
            byte => Value::Scalar(build::convert(byte.into_scalar(), Scalar::U8)),
        };
        self.warnings.truncate(warnings);
        let (to, from) = (self.held(to).into_pointer(), self.held(from));
        if count.as_int() == Some(1) {
            return self.transfer_one(to, from, &unit, Expr::int(0), span);
        }

        // Each subscript is checked by itself, so what goes on into the next row needs other ones.
        let mut rooms = Vec::new();
        let flat_to = self.across_rows(&to, &count, &unit, &mut rooms, span)?;
        let flat_from = match &from {
            Value::Pointer(from) => {
                Value::Pointer(self.across_rows(from, &count, &unit, &mut rooms, span)?)
            }
            byte => byte.clone(),
        };
        let Some(room) = rooms.into_iter().reduce(|a, b| build::binary(BinOp::Min, a, b)) else {
            return self.transfer_each(to, from, &unit, [Expr::int(0), count], span);
        };
        let count = self.hold("count", count, Role::Position);
        let room = build::binary(BinOp::Max, room, Expr::int(0));
        let in_row = build::binary(BinOp::Min, count.clone(), room.clone());
        self.transfer_each(to, from, &unit, [Expr::int(0), in_row], span)?;
        self.transfer_each(flat_to, flat_from, &unit, [room, count], span)
    }

    /// If `count` of `unit` may not fit the rest of the row that `pointer` is in, adds how many do to
    /// `rooms`, and gives a pointer that runs through all the rows.
    fn across_rows(
        &mut self,
        pointer: &Pointer,
        count: &Expr,
        unit: &Type,
        rooms: &mut Vec<Expr>,
        span: Span,
    ) -> Result<Pointer> {
        let Pointer::Element(cursor @ Cursor { index: Some(index), .. }) = pointer else {
            return Ok(pointer.clone());
        };
        let mut extents = self.innermost_shape(cursor);
        let mut flat = cursor.clone();
        extents.truncate(extents.len().saturating_sub(flat.flattened.len()));
        let [_, .., row] = &extents[..] else { return Ok(pointer.clone()) };
        let length = flat.flattened.iter().cloned().fold(row.clone(), build::multiply);
        let rest = build::subtract(length, index.clone());
        let room = build::binary(BinOp::Div, rest, self.elements_in(cursor, unit, span)?);
        if build::subtract(room.clone(), count.clone()).as_int().is_some_and(|spare| spare >= 0) {
            return Ok(pointer.clone());
        }
        rooms.push(room);
        for extent in extents.into_iter().skip(1).rev() {
            flat.flattened.insert(0, extent);
            let row = flat.outer.pop().expect("each dimension has a subscript");
            let start = flat.flattened.iter().cloned().fold(row, build::multiply);
            flat = self.moved(flat, start, span)?;
        }
        Ok(Pointer::Element(flat))
    }

    /// The extents of the array, or of the member of a struct, that `cursor` is in.
    fn innermost_shape(&self, cursor: &Cursor) -> Vec<Expr> {
        let array = &self.kernel.arrays[cursor.array];
        let (mut element, mut shape) = (&array.element, array.shape.clone());
        for &field in &cursor.fields {
            let Element::Record(record) = element else { unreachable!("a number has no fields") };
            let field = &record.fields[field];
            element = &field.element;
            shape = field.shape.iter().map(|&extent| Expr::int(extent as i64)).collect();
        }
        shape
    }

    /// A loop that copies or fills the elements from `start` to `end`.
    pub(super) fn transfer_each(
        &mut self,
        to: Pointer,
        from: Value,
        ty: &Type,
        [start, end]: [Expr; 2],
        span: Span,
    ) -> Result<()> {
        let (label, var) = (
            self.kernel.new_label(),
            self.kernel.new_var("i", Scalar::I64, false, self.span(span)),
        );
        let index = self.kernel.read(var);
        self.reach.loops.push(self.span(span));
        let (body, ()) =
            self.nested(true, span, |this| this.transfer_one(to, from, ty, index, span))?;
        self.reach.loops.pop();
        self.emit(StmtKind::For(Box::new(For::new(label, var, start, end, body))), span);
        Ok(())
    }

    fn transfer_one(
        &mut self,
        to: Pointer,
        from: Value,
        ty: &Type,
        index: Expr,
        span: Span,
    ) -> Result<()> {
        let mut element = |pointer| -> Result<Object> {
            let pointer = self.offset(pointer, ty, index.clone(), span)?;
            self.deref(pointer, ty, span)
        };
        let to = element(to)?;
        let Value::Scalar(byte) = from else {
            let from = element(from.into_pointer())?;
            return self.copy(&to, &from, ty, span);
        };
        for (leaf, ty) in self.leaves(&to, ty, span)? {
            let Some(scalar) = ty.as_scalar() else { return self.refuse_type(span, &ty) };
            let word = scalar.unsigned();
            let ones = build::number(word, 0x0101_0101_0101_0101);
            let bits = build::multiply(build::convert(byte.clone(), word), ones);
            let value = self.reinterpret(bits, scalar, span)?;
            self.store(&leaf, &ty, Value::Scalar(value), span)?;
        }
        Ok(())
    }
}

/// `bytes / size` as an `i64`, if the form of `bytes` shows that it is whole.
fn element_count(bytes: &Expr, size: i64) -> Option<Expr> {
    let quotient = Linear::of(bytes)?.divided(size)?;
    let count = quotient.to_expr();
    let count = match size.trailing_zeros() {
        _ if size == 1 || quotient.is_small() => count,
        0 => build::binary(BinOp::Min, count, Expr::constant(i64::MAX as u64)),
        // The product has lost these bits of the count.
        lost => build::binary(BinOp::And, count, Expr::constant(u64::MAX >> lost)),
    };
    Some(build::convert(count, Scalar::I64))
}
