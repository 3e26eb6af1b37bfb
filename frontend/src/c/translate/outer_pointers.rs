//! What a pointer from outside the kernel may be, beyond the start of an array of its declared size.
//!
//! | In C | The parameter that says so | It is added |
//! |---|---|---|
//! | `p` may be null | `p_is_null` | If the kernel tests that |
//! | `p[-1]`, where `p` lies inside its array | `p_at` | On request |
//! | `p < end`, so that `end` lies in the array of `p` | `end_at`, instead of an array | If the kernel compares or subtracts them |
//! | `x[7]`, where the declaration says `float x[4]` | `x_len` | On request |
//! | `t->v[7]`, where `v` ends the struct | `t_v` | On request, or if `v` has one element |

use stripmine_ir::loops::{ArrayId, Expr, Param, PointerPart, VarId};
use stripmine_ir::{Scalar, Span};

use super::Translator;
use super::inputs::Outsider;
use super::objects::Object;
use super::pointers::{CellId, Cursor, Pointer};
use crate::c::types::{Extent, StructId, Type};
use crate::c::{Refusal, Result, build};

/// Parameters are sorted by the numbers of their members, and these come after all of those.
const POSITION: usize = usize::MAX - 1;
const IS_NULL: usize = usize::MAX;

/// What the first use of a pointer from outside would have to know of its later ones.
#[derive(Clone, Debug, PartialEq)]
pub enum Remedy {
    /// It points to an array of structs, not to one struct that could be passed member by member.
    Indexed(Outsider),
    /// It points into the array of `base`.
    Within { pointer: Outsider, base: Outsider },
    /// It points to the pointers of the [rows](super::rows) of a matrix.
    Matrix(Outsider),
}

pub struct OuterPointer {
    pub outsider: Outsider,
    pointee: Type,
    /// What it points at to begin with.
    pub target: Pointer,
    /// The variable of the kernel that stands for it, if there is one.
    pub cell: Option<CellId>,
    /// Its subscript in the array of another pointer.
    pub position: Option<VarId>,
    pub is_null: Option<VarId>,
    pub trailing_array: Option<ArrayId>,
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

    fn check(&self) -> Result<()> {
        let compared = self.compared.iter().find(|(array, _)| self.doubtful.contains(array));
        match self.tested.filter(|_| self.stored).or(compared.map(|&(_, span)| span)) {
            Some(test) => {
                Err(Refusal::new(test, "it tests a pointer that it may have set to null"))
            }
            None => Ok(()),
        }
    }
}

impl Refusal {
    pub(super) fn with(self, remedy: Remedy) -> Refusal {
        Refusal { remedy: Some(Box::new(remedy)), ..self }
    }
}

impl OuterPointer {
    pub fn array(&self) -> Option<ArrayId> {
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
        if let Some(known) = self.outer_pointers.iter().find(|it| it.outsider == outsider) {
            return Ok(known.target.clone());
        }
        let base = self.remedies.iter().find_map(|remedy| match remedy {
            Remedy::Within { pointer, base } if *pointer == outsider => Some(base),
            _ => None,
        });
        let mut position = None;
        let target = if let Some(base) = base {
            let Pointer::Element(cursor) = self.outer_pointer(base.clone(), None, pointee, span)?
            else {
                unreachable!("it was an array in the attempt before")
            };
            let part = PointerPart::Position(cursor.array);
            position = Some(self.pointer_part(outsider.about(POSITION, "at"), Scalar::I64, part));
            Pointer::Element(Cursor { index: position.map(|it| self.kernel.read(it)), ..cursor })
        } else if self.is_passed_by_members(pointee) && !self.is_indexed(&outsider) {
            let object = self.outside(outsider.pointee(), None, pointee, span)?;
            Pointer::Object(Box::new(object), pointee.clone())
        } else {
            let position = outsider.about(POSITION, "at");
            let is_inside = self.is_requested(&position.name);
            let is_longer = is_inside
                || self.settings.dialect.is_some()
                || self.is_requested(&format!("{}_len", outsider.name));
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
        self.outer_pointers.push(OuterPointer {
            outsider,
            pointee: pointee.clone(),
            target: target.clone(),
            cell: None,
            position,
            is_null: None,
            trailing_array: None,
        });
        Ok(target)
    }

    /// Inside a program every struct is, so that a size in one is an input of the kernel.
    pub(super) fn is_passed_by_members(&self, ty: &Type) -> bool {
        self.unit.holds_pointers(ty)
            || (self.settings.dialect.is_some() && matches!(ty, Type::Struct(_)))
    }

    /// Whether C has `array` as a pointer.
    pub(super) fn is_pointer(&self, array: ArrayId) -> bool {
        self.outer_pointers.iter().any(|it| it.array() == Some(array)) || self.is_matrix(array)
    }

    pub(super) fn is_indexed(&self, outsider: &Outsider) -> bool {
        self.remedies.iter().any(|it| matches!(it, Remedy::Indexed(own) if own == outsider))
    }

    /// The first pointer from outside to the struct, or into the array, that `pointer` leads to.
    fn origin(&self, pointer: &Pointer) -> Option<usize> {
        self.outer_pointers.iter().position(|outer| match pointer {
            Pointer::Element(cursor) => outer.array() == Some(cursor.array),
            _ => outer.target == *pointer,
        })
    }

    /// Asks for another attempt if `pointer`, which is used as one into an array, was taken for less.
    pub(super) fn check_indexed(&self, pointer: &Pointer, span: Span) -> Result<()> {
        match self.origin(pointer).map(|at| &self.outer_pointers[at]) {
            Some(outer)
                if outer.array().is_none() && self.unit.element(&outer.pointee).is_some() =>
            {
                let refusal = Refusal::new(self.span(span), "it has too many arrays of structs");
                Err(refusal.with(Remedy::Indexed(outer.outsider.clone())))
            }
            _ => Ok(()),
        }
    }

    /// Asks for another attempt if two pointers that C takes to be into one array were taken for two
    /// arrays. The first is likely to be the lower.
    pub(super) fn check_one_array(&self, pointers: [&Pointer; 2], span: Span) -> Result<()> {
        pointers.iter().try_for_each(|pointer| self.check_indexed(pointer, span))?;
        let [Some(low), Some(high)] =
            pointers.map(|it| it.array().and(self.origin(it)).map(|at| &self.outer_pointers[at]))
        else {
            return Ok(());
        };
        if low.array() == high.array() || low.pointee != high.pointee || low.pointee == Type::Void {
            return Ok(());
        }
        let (pointer, base) = (high.outsider.clone(), low.outsider.clone());
        let refusal = Refusal::new(self.span(span), "it compares too many pointers");
        Err(refusal.with(Remedy::Within { pointer, base }))
    }

    /// One flag cannot tell which of the pointers into an array is null.
    pub(super) fn check_nulls(&self) -> Result<()> {
        let is_tested = |array| {
            self.outer_pointers.iter().any(|it| it.array() == array && it.is_null.is_some())
        };
        match self.outer_pointers.iter().any(|it| it.position.is_some() && is_tested(it.array())) {
            true => self.refuse(
                self.nulls.tested.unwrap_or_default(),
                "it tests one end of a range against null",
            ),
            false => self.nulls.check(),
        }
    }

    pub(super) fn is_null(&mut self, pointer: &Pointer, span: Span) -> Result<Expr> {
        self.check_not_row(pointer, span)?;
        self.nulls.tested = Some(self.span(span));
        // Arithmetic on a null pointer is undefined, so any pointer into the array stands for it.
        let Some(at) = self.origin(pointer) else {
            return Ok(Expr::constant(*pointer == Pointer::Null));
        };
        if self.outer_pointers[at].is_null.is_none() {
            let outer = &self.outer_pointers[at];
            let (flag, array) = (outer.outsider.about(IS_NULL, "is_null"), outer.array());
            // A null pointer has no elements, whatever its declaration says.
            if let Some(array) = array.filter(|&array| !self.has_own_length(array)) {
                let name = format!("{}_len", self.kernel.arrays[array].name);
                self.kernel.arrays[array].shape[0] = self.new_size(&name);
            }
            let var = self.pointer_part(flag, Scalar::Bool, PointerPart::IsNull(array));
            self.outer_pointers[at].is_null = Some(var);
        }
        Ok(self.kernel.read(self.outer_pointers[at].is_null.expect("it was just made")))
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
        let tail = self.outer_pointers[at].outsider.first_element().member(index, name);
        let Some((inner, extents)) =
            self.unit.shape(element).filter(|_| self.may_be_longer(&tail, *extent))
        else {
            return Ok(None);
        };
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
        let is_allocated = self.settings.dialect.is_some() && !member.path.behind.is_empty();
        match ty {
            Type::Array(element, extent)
                if member.is_shared && (self.may_be_longer(&member, *extent) || is_allocated) =>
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
