//! What a pointer from outside the kernel may be, beyond the start of an array of its declared size.
//!
//! | In C | The parameter that says so | It is added |
//! |---|---|---|
//! | `p` may be null | `p_is_null` | If the kernel tests that |
//! | `p[-1]`, where `p` lies inside its array | `p_at` | On request |
//! | `x[7]`, where the declaration says `float x[4]` | `x_len` | On request |
//! | `t->v[7]`, where `v` ends the struct | `t_v` | On request, or if `v` has one element |

use stripmine_ir::loops::{ArrayId, Expr, Param, PointerPart, VarId};
use stripmine_ir::{Scalar, Span};

use super::Translator;
use super::inputs::Outsider;
use super::objects::Object;
use super::pointers::{Cursor, Pointer};
use crate::c::types::{Extent, StructId, Type};
use crate::c::{Refusal, Result, build};

/// Parameters are sorted by the numbers of their members, and these come after all of those.
const POSITION: usize = usize::MAX - 1;
const IS_NULL: usize = usize::MAX;

pub struct OuterPointer {
    outsider: Outsider,
    /// What it points at to begin with.
    target: Pointer,
    is_null: Option<VarId>,
    trailing_array: Option<ArrayId>,
}

/// A test for null asks only about the pointers from outside, unless the kernel makes null pointers
/// of its own.
#[derive(Default)]
pub struct Nulls {
    pub stored: bool,
    tested: Option<Span>,
    /// A null pointer keeps its old position. These arrays may have such a pointer into them.
    pub doubtful: Vec<ArrayId>,
    /// Each `==` and `!=` of two pointers into an array.
    compared: Vec<(ArrayId, Span)>,
}

impl Nulls {
    pub fn may_stand_for(&mut self, pointer: &Pointer) {
        self.doubtful.extend(pointer.array().filter(|array| !self.doubtful.contains(array)));
    }

    pub fn note_equality(&mut self, pointer: &Pointer, span: Span) {
        self.compared.extend(pointer.array().map(|array| (array, span)));
    }

    pub fn check(&self) -> Result<()> {
        let compared = self.compared.iter().find(|(array, _)| self.doubtful.contains(array));
        match self.tested.filter(|_| self.stored).or(compared.map(|&(_, span)| span)) {
            Some(test) => {
                Err(Refusal::new(test, "it tests a pointer that it may have set to null"))
            }
            None => Ok(()),
        }
    }
}

impl OuterPointer {
    fn array(&self) -> Option<ArrayId> {
        self.target.array()
    }
}

impl Translator<'_> {
    /// Makes the parameters for a pointer to `pointee`, which may be `declared_as` an array.
    pub(super) fn outer_pointer(
        &mut self,
        outsider: Outsider,
        declared_as: Option<&Type>,
        pointee: &Type,
        span: Span,
    ) -> Result<Pointer> {
        let target = if self.unit.holds_pointers(pointee) {
            let object = self.outside(outsider.shared(), None, pointee, span)?;
            Pointer::Object(Box::new(object), pointee.clone())
        } else {
            let position = outsider.member(POSITION, "at");
            let is_inside = self.is_requested(&position.name);
            let is_longer = is_inside || self.is_requested(&format!("{}_len", outsider.name));
            let open_ended = Type::Array(pointee.clone().into(), Extent::Unknown);
            let ty = declared_as.filter(|_| !is_longer).unwrap_or(&open_ended);
            let array = self.array_param(outsider.clone(), ty, span)?;
            let mut cursor = Cursor::whole(array, ty).first_element();
            if is_inside {
                let var = self.pointer_part(position, Scalar::I64, PointerPart::Position(array));
                cursor.index = Some(self.kernel.read(var));
            }
            Pointer::Element(cursor)
        };
        let (is_null, trailing_array) = (None, None);
        self.outer_pointers.push(OuterPointer {
            outsider,
            target: target.clone(),
            is_null,
            trailing_array,
        });
        Ok(target)
    }

    pub(super) fn is_null(&mut self, pointer: &Pointer, span: Span) -> Expr {
        self.nulls.tested = Some(self.span(span));
        // Arithmetic on a null pointer is undefined, so any pointer into the array stands for it.
        let Some(at) = self.outer_pointers.iter().position(|outer| match pointer {
            Pointer::Element(cursor) => outer.array() == Some(cursor.array),
            _ => outer.target == *pointer,
        }) else {
            return Expr::constant(*pointer == Pointer::Null);
        };
        if self.outer_pointers[at].is_null.is_none() {
            let outer = &self.outer_pointers[at];
            let (flag, array) = (outer.outsider.member(IS_NULL, "is_null"), outer.array());
            // A null pointer has no elements, whatever its declaration says.
            if let Some(array) = array.filter(|&array| !self.has_own_length(array)) {
                let name = format!("{}_len", self.kernel.arrays[array].name);
                self.kernel.arrays[array].shape[0] = self.new_size(&name);
            }
            let var = self.pointer_part(flag, Scalar::Bool, PointerPart::IsNull(array));
            self.outer_pointers[at].is_null = Some(var);
        }
        self.kernel.read(self.outer_pointers[at].is_null.expect("it was just made"))
    }

    fn has_own_length(&self, array: ArrayId) -> bool {
        let array = &self.kernel.arrays[array];
        let length = array.shape[0].as_var().map(|var| &self.kernel.vars[var]);
        length.is_some_and(|var| {
            var.span == Span::default() && var.name == format!("{}_len", array.name)
        })
    }

    /// The member `index` of the struct at `cursor`, if that is an array which may go on past the end
    /// of the struct. It is then a parameter of its own.
    pub(super) fn trailing_array(
        &mut self,
        cursor: &Cursor,
        id: StructId,
        index: usize,
        span: Span,
    ) -> Result<Option<Object>> {
        let declared = &self.unit.structs[id];
        let is_whole = cursor.element == Type::Struct(id)
            && cursor.fields.is_empty()
            && cursor.outer.is_empty()
            && cursor.flattened.is_empty();
        let at = self.outer_pointers.iter().position(|outer| outer.array() == Some(cursor.array));
        let ([(name, Type::Array(element, extent))], Some(at), Some(record), true) =
            (&declared.members[index..], at, &declared.record, is_whole)
        else {
            return Ok(None);
        };
        let tail = self.outer_pointers[at].outsider.member(index, name);
        if !self.may_be_longer(&tail, *extent) {
            return Ok(None);
        }
        let ty = Type::Array(element.clone(), Extent::Unknown);
        let array = match self.outer_pointers[at].trailing_array {
            Some(array) => array,
            None => self.array_param(tail, &ty, span)?,
        };
        let outer = &mut self.outer_pointers[at];
        outer.trailing_array = Some(array);

        // The array of a later struct starts so many elements further on.
        let Pointer::Element(Cursor { index: Some(first), .. }) = outer.target.clone() else {
            return Ok(None);
        };
        let (inner, extents) = self.unit.shape(element).expect("it is part of a record");
        let size = extents.into_iter().product::<u64>() * inner.size();
        let Some((0, position)) = record.size.checked_rem(size).zip(cursor.index.clone()) else {
            return self.refuse(span, format!("`{name}` may go on past the end of its struct, in steps that do not divide that"));
        };
        let start = build::multiply(
            build::subtract(position, first),
            Expr::int((record.size / size) as i64),
        );
        Ok(Some(Object::Memory(Cursor {
            index: Some(start),
            ..Cursor::whole(array, &ty).first_element()
        })))
    }

    /// Like [`Translator::trailing_array`], for the last member of a struct that is passed member by
    /// member.
    pub(super) fn last_member(
        &mut self,
        member: Outsider,
        ty: &Type,
        span: Span,
    ) -> Result<Object> {
        match ty {
            Type::Array(element, extent)
                if member.is_shared && self.may_be_longer(&member, *extent) =>
            {
                let open_ended = Type::Array(element.clone(), Extent::Unknown);
                self.outside(member, None, &open_ended, span)
            }
            _ => self.outside(member, None, ty, span),
        }
    }

    fn may_be_longer(&self, tail: &Outsider, declared: Extent) -> bool {
        let is_taken = self.unit.functions[self.host].has_variable(self.unit, &tail.name);
        matches!(declared, Extent::Const(0 | 1))
            || (self.is_requested(&tail.name) && !is_taken)
            || self.is_requested(&format!("{}_len", tail.name))
    }

    /// Whether the caller wants a parameter of this name, or of the one that it gets where a variable
    /// of the C has that.
    fn is_requested(&self, name: &str) -> bool {
        self.requested.iter().any(|wanted| matches!(wanted.strip_prefix(name), Some("" | "_2")))
    }

    fn pointer_part(&mut self, outsider: Outsider, ty: Scalar, part: PointerPart) -> VarId {
        let var = self.kernel.new_var(&outsider.name, ty, false, self.home(&outsider));
        self.kernel.pointer_parts.push((var, part));
        self.add_input(outsider, Param::Scalar(var));
        var
    }
}
