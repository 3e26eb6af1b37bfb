//! Objects and values: where each C variable lives, and how it is read and written.

use stripmine_ir::loops::{Array, Expr, StmtKind, Storage, VarId};
use stripmine_ir::{Scalar, Span, define_id};

use super::Translator;
use super::inputs::Outsider;
use super::pointers::{CellId, Cursor, Pointer};
use crate::c::tidy::Role;
use crate::c::tree::{self, Initializer, Origin, VariableId};
use crate::c::types::{Extent, Type};
use crate::c::{Result, build};
use crate::limits::MAX_RANK;

define_id!(CompositeId);

#[derive(Clone, PartialEq)]
pub enum Object {
    Scalar(VarId),
    Pointer(CellId),
    /// A struct whose members are objects of their own.
    Struct(CompositeId),
    Memory(Cursor),
    /// One that is never written, and so needs no variable.
    Known(Box<Value>),
}

#[derive(Clone, PartialEq)]
pub enum Value {
    Void,
    Scalar(Expr),
    Pointer(Pointer),
    /// A struct, which is read when it is copied.
    Struct(Object),
}

pub struct Composite {
    /// Those of a struct outside the kernel become parameters when they are first used.
    pub members: Vec<Option<Object>>,
    pub outsider: Option<Outsider>,
}

impl Object {
    pub fn known(value: Expr) -> Object {
        Object::Known(Box::new(Value::Scalar(value)))
    }

    pub fn as_var(&self) -> Option<VarId> {
        if let Object::Scalar(var) = self { Some(*var) } else { None }
    }
}

impl Value {
    pub fn into_scalar(self) -> Expr {
        let Value::Scalar(expr) = self else { unreachable!("the tree says that this is a number") };
        expr
    }

    pub fn into_pointer(self) -> Pointer {
        let Value::Pointer(pointer) = self else {
            unreachable!("the tree says that this is a pointer")
        };
        pointer
    }
}

impl Translator<'_> {
    /// Brings a local variable to life.
    pub(super) fn declare(
        &mut self,
        id: VariableId,
        parts: Option<&Initializer>,
        role: Role,
    ) -> Result<Object> {
        let variable = &self.unit.variables[id];
        let role = match variable.origin {
            Origin::Source => role,
            Origin::Extent => Role::Position,
            Origin::Literal => Role::Copy,
        };
        let object = match self.table(id) {
            Some(table) => return Ok(table),
            None => self.new_object(&variable.name, &variable.ty, role, variable.span)?,
        };
        let known = if variable.is_static { &mut self.statics } else { &mut self.frame.variables };
        known.insert(id, object.clone());
        let is_zero =
            |value: &tree::Expr| value.evaluate(self.unit).is_some_and(|it| it.bits() == 0);
        let parts = parts.filter(
            |parts| !matches!(&parts[..], [(path, only)] if !path.is_empty() && is_zero(only)),
        );
        for (path, value) in parts.into_iter().flatten() {
            let (mut part, mut ty) = (object.clone(), &variable.ty);
            for &index in path {
                part = self.part(&part, ty, index, value.span)?;
                ty = self.unit.part(ty, index).expect("an initializer names parts that exist");
            }
            self.full(|this| {
                let given = this.value(value)?;
                this.store(&part, ty, given, variable.span.to(value.span))
            })?;
        }
        Ok(object)
    }

    /// A local object, filled with zeros.
    pub(super) fn new_object(
        &mut self,
        name: &str,
        ty: &Type,
        role: Role,
        span: Span,
    ) -> Result<Object> {
        self.step(span, |this| match ty {
            &Type::Scalar(scalar) => {
                let var = this.new_var(name, scalar, role, span);
                this.emit(StmtKind::Assign(var, build::zero(scalar)), span);
                Ok(Object::Scalar(var))
            }
            Type::Pointer(_) => Ok(Object::Pointer(this.new_cell(name, span))),
            // Every member is the same variable, whose bits are read as that member's type.
            Type::Struct(id) if this.unit.is_union(ty) => {
                let members = &this.unit.structs[*id].members;
                let size = |(_, ty): &(String, Type)| {
                    ty.as_scalar().filter(|&it| it != Scalar::Bool).map(Scalar::bytes)
                };
                let Some(first) = members.first().filter(|it| {
                    size(it).is_some() && members.iter().all(|other| size(other) == size(it))
                }) else {
                    return this
                        .refuse(span, "it uses a union of anything but numbers of one size");
                };
                let members =
                    vec![Some(this.new_object(name, &first.1, role, span)?); members.len()];
                Ok(Object::Struct(this.composites.push(Composite { members, outsider: None })))
            }
            Type::Struct(id) if this.unit.parts(ty) > 0 => {
                let mut members = Vec::new();
                for (member, ty) in &this.unit.structs[*id].members {
                    members.push(Some(this.new_object(
                        &format!("{name}_{member}"),
                        ty,
                        role,
                        span,
                    )?));
                }
                Ok(Object::Struct(this.composites.push(Composite { members, outsider: None })))
            }
            _ => this.new_array(name, ty, span),
        })
    }

    fn new_array(&mut self, name: &str, ty: &Type, span: Span) -> Result<Object> {
        let (extents, inner) = ty.dimensions();
        let Some(element) = self.unit.element(inner).filter(|_| extents.len() <= MAX_RANK) else {
            return self.refuse_type(span, ty);
        };
        let shape =
            extents.into_iter().map(|extent| self.extent(extent, span)).collect::<Result<_>>()?;
        let array = Array {
            name: name.to_owned(),
            element,
            shape,
            strides: None,
            storage: Storage::Local,
            span: self.span(span),
        };
        let array = self.kernel.arrays.push(array);
        self.emit(StmtKind::Alloc { array, zeroed: true }, span);
        Ok(Object::Memory(Cursor::whole(array, ty)))
    }

    pub(super) fn extent(&mut self, extent: Extent, span: Span) -> Result<Expr> {
        match extent {
            Extent::Const(count) => Ok(Expr::int(count as i64)),
            Extent::Variable(id) => {
                let holder = self.variable(id, span)?;
                self.load(&holder, &Type::PTRDIFF, span).map(Value::into_scalar)
            }
            Extent::Unknown => self.refuse(span, "it needs the size of an array that has none"),
        }
    }

    /// A member of a struct or an element of an array.
    pub(super) fn part(
        &mut self,
        whole: &Object,
        ty: &Type,
        index: u64,
        span: Span,
    ) -> Result<Object> {
        match (whole, ty) {
            (Object::Known(value), _) if let Value::Struct(whole) = &**value => {
                self.part(whole, ty, index, span)
            }
            (Object::Struct(composite), Type::Struct(id)) => {
                let index = index as usize;
                let Composite { members, outsider } = &self.composites[*composite];
                outsider.iter().for_each(|outsider| self.reach.note(outsider));
                if let Some(member) = &members[index] {
                    return Ok(member.clone());
                }
                let (name, ty) = &self.unit.structs[*id].members[index];
                let outsider = outsider.as_ref().expect("a local struct has all its members");
                let member = match index + 1 == members.len() {
                    true => self.last_member(outsider.member(index, name), ty, span)?,
                    false => self.outside(outsider.member(index, name), None, ty, span)?,
                };
                Ok(self.composites[*composite].members[index].insert(member).clone())
            }
            (Object::Memory(cursor), Type::Struct(id)) => {
                match self.trailing_array(cursor, *id, index as usize, span)? {
                    Some(array) => Ok(array),
                    None => self.member(cursor, *id, index as usize, span).map(Object::Memory),
                }
            }
            (Object::Memory(cursor), Type::Array(element, _)) => {
                let first = Pointer::Element(cursor.clone().decayed(ty));
                let pointer = self.offset(first, element, Expr::int(index as i64), span)?;
                self.deref(pointer, element, span)
            }
            _ => self.refuse_type(span, ty),
        }
    }

    pub(super) fn load(&mut self, object: &Object, ty: &Type, span: Span) -> Result<Value> {
        Ok(match (object, ty) {
            (Object::Known(value), _) => (**value).clone(),
            (Object::Scalar(var), &Type::Scalar(scalar)) => {
                let bits = self.kernel.read(*var).at(self.span(span));
                Value::Scalar(self.reinterpret(bits, scalar, span)?)
            }
            (Object::Memory(cursor), &Type::Scalar(scalar)) => {
                Value::Scalar(self.read(cursor, scalar, span)?)
            }
            (Object::Pointer(cell), _) => Value::Pointer(self.read_pointer(*cell, span)?),
            (_, Type::Struct(_)) => Value::Struct(object.clone()),
            (_, Type::Void) => Value::Void,
            (Object::Memory(cursor), Type::Pointer(_)) => {
                let array = &self.kernel.arrays[cursor.array].name;
                return self.refuse(span, format!("it loads a pointer from the array `{array}`"));
            }
            _ => return self.refuse_type(span, ty),
        })
    }

    /// `span` is that of the object. The statement also covers the value.
    pub(super) fn store(
        &mut self,
        object: &Object,
        ty: &Type,
        value: Value,
        span: Span,
    ) -> Result<()> {
        match (object, value) {
            (Object::Scalar(var), Value::Scalar(value)) => {
                let value = self.reinterpret(value, self.kernel.vars[*var].ty, span)?;
                self.emit(StmtKind::Assign(*var, value), span);
                Ok(())
            }
            (Object::Memory(cursor), Value::Scalar(value)) => self.write(cursor, value, span),
            (Object::Pointer(cell), Value::Pointer(pointer)) => {
                self.assign_pointer(*cell, pointer, span)
            }
            (_, Value::Struct(source)) => self.copy(object, &source, ty, span),
            _ => self.refuse(span, format!("it stores {} in memory", self.unit.describe(ty))),
        }
    }

    /// Copies a struct number by number.
    pub(super) fn copy(&mut self, to: &Object, from: &Object, ty: &Type, span: Span) -> Result<()> {
        let (to, from) = (self.pinned(to.clone()), self.pinned(from.clone()));
        self.copy_parts(&to, &from, ty, span)
    }

    fn copy_parts(&mut self, to: &Object, from: &Object, ty: &Type, span: Span) -> Result<()> {
        const LONGEST_WITHOUT_LOOP: u64 = 16;
        if self.unit.parts(ty) == 0 {
            let value = self.load(from, ty, span)?;
            return self.store(to, ty, value, span);
        }
        if let (Object::Memory(to), Object::Memory(from)) = (to, from)
            && let &Type::Array(ref element, Extent::Const(count)) = ty
            && count > LONGEST_WITHOUT_LOOP
        {
            let [to, from] = [to, from].map(|array| Pointer::Element(array.clone().decayed(ty)));
            let range = [Expr::int(0), Expr::int(count as i64)];
            return self.transfer_each(to, Value::Pointer(from), element, range, span);
        }
        (0..self.unit.parts(ty)).try_for_each(|index| {
            self.step(span, |this| {
                let to = this.part(to, ty, index, span)?;
                let from = this.part(from, ty, index, span)?;
                let inner = this.unit.part(ty, index).expect("the index is in range");
                this.copy_parts(&to, &from, inner, span)
            })
        })
    }

    /// The numbers and pointers in an object, in order.
    pub(super) fn leaves(
        &mut self,
        object: &Object,
        ty: &Type,
        span: Span,
    ) -> Result<Vec<(Object, Type)>> {
        if self.unit.parts(ty) == 0 {
            return Ok(vec![(object.clone(), ty.clone())]);
        }
        let mut leaves = Vec::new();
        for index in 0..self.unit.parts(ty) {
            let part = self.step(span, |this| this.part(object, ty, index, span))?;
            let inner = self.unit.part(ty, index).expect("the index is in range");
            leaves.extend(self.leaves(&part, inner, span)?);
        }
        Ok(leaves)
    }

    /// The results of a kernel that returns a `ty`.
    pub(super) fn leaf_types(&self, ty: &Type, span: Span) -> Result<Vec<Scalar>> {
        match ty {
            Type::Void => Ok(Vec::new()),
            Type::Scalar(scalar) => Ok(vec![*scalar]),
            Type::Struct(id) if self.unit.parts(ty) > 0 && !self.unit.is_union(ty) => {
                let members = self.unit.structs[*id].members.iter();
                Ok(members
                    .map(|(_, ty)| self.leaf_types(ty, span))
                    .collect::<Result<Vec<_>>>()?
                    .concat())
            }
            _ => self.refuse(span, format!("it returns {}", self.unit.describe(ty))),
        }
    }

    /// The same object, found in a way that later statements cannot change.
    pub(super) fn pinned(&mut self, object: Object) -> Object {
        match object {
            Object::Memory(cursor) => Object::Memory(self.pinned_cursor(cursor)),
            other => other,
        }
    }

    /// The same value, in a form that later statements cannot change.
    pub(super) fn held(&mut self, value: Value) -> Value {
        match value {
            Value::Scalar(expr) => Value::Scalar(self.hold("value", expr, Role::Copy)),
            Value::Pointer(Pointer::Element(cursor)) => {
                Value::Pointer(Pointer::Element(self.pinned_cursor(cursor)))
            }
            Value::Struct(object) => Value::Struct(self.pinned(object)),
            other => other,
        }
    }
}
