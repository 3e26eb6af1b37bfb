//! C's types, as on a 64-bit system.

use std::rc::Rc;
use std::sync::Arc;

use stripmine_ir::{Element, Record, Scalar, Span, define_id};

use super::tree::{Unit, VariableId};

define_id!(StructId);

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Void,
    Scalar(Scalar),
    Pointer(Rc<Type>),
    Array(Rc<Type>, Extent),
    Struct(StructId),
    /// With its result.
    Function(Rc<Type>),
    /// One that has no translation, in words that can follow "it uses".
    Foreign(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    Const(u64),
    /// Held by a variable of ours, which is set where the type is declared.
    Variable(VariableId),
    Unknown,
}

pub struct Struct {
    pub name: String,
    /// The name of the type in C, if it has one.
    pub spelling: Option<String>,
    pub span: Span,
    /// Whether the user's own file declares it, rather than a header.
    pub is_own: bool,
    /// Only a local union of numbers of one size has a translation, so it has no record.
    pub is_union: bool,
    pub members: Vec<(String, Type)>,
    /// The layout, if it is that of a record. Unsigned numbers fill the places of pointers and unions.
    pub record: Option<Arc<Record>>,
    /// Whether it has a record, and holds only numbers.
    pub is_plain: bool,
    /// For a union, numbers of its size and alignment.
    pub filler: Option<Shape>,
}

/// An element, and the extents of an array of it.
pub type Shape = (Element, Vec<u64>);

impl Type {
    pub const BOOL: Type = Type::Scalar(Scalar::Bool);
    pub const INT: Type = Type::Scalar(Scalar::I32);
    pub const PTRDIFF: Type = Type::Scalar(Scalar::I64);
    pub const SIZE: Type = Type::Scalar(Scalar::U64);

    pub fn pointer(self) -> Type {
        Type::Pointer(Rc::new(self))
    }

    pub fn as_scalar(&self) -> Option<Scalar> {
        if let Type::Scalar(scalar) = self { Some(*scalar) } else { None }
    }

    pub fn pointee(&self) -> Option<&Type> {
        if let Type::Pointer(pointee) = self { Some(pointee) } else { None }
    }

    pub fn is_array(&self) -> bool {
        matches!(self, Type::Array(..))
    }

    /// The extents of an array of any rank, and what it holds.
    pub fn dimensions(&self) -> (Vec<Extent>, &Type) {
        let (mut extents, mut inner) = (Vec::new(), self);
        while let Type::Array(element, extent) = inner {
            extents.push(*extent);
            inner = element;
        }
        (extents, inner)
    }

    /// Whether C lets one stand for the other. It takes on trust that variable extents agree.
    pub fn is_compatible(&self, other: &Type) -> bool {
        match (self, other) {
            (Type::Array(_, Extent::Const(a)), Type::Array(_, Extent::Const(b))) if a != b => false,
            (Type::Array(a, _), Type::Array(b, _)) => a.is_compatible(b),
            _ => self == other,
        }
    }
}

impl Unit {
    pub fn is_union(&self, ty: &Type) -> bool {
        matches!(ty, Type::Struct(id) if self.structs[*id].is_union)
    }

    /// Whether it is a struct with more than numbers in it, such as a pointer.
    pub fn holds_pointers(&self, ty: &Type) -> bool {
        matches!(ty, Type::Struct(id) if !self.structs[*id].is_plain)
    }

    /// What an array of the loop IR would call this type.
    pub fn element(&self, ty: &Type) -> Option<Element> {
        match ty {
            Type::Scalar(scalar) => Some(Element::Scalar(*scalar)),
            Type::Struct(id) => self.structs[*id].record.clone().map(Element::Record),
            _ => None,
        }
    }

    /// The element and the extents of a type that holds only numbers and has a constant size.
    pub fn shape(&self, ty: &Type) -> Option<Shape> {
        self.element(ty.dimensions().1).and_then(|_| self.storage(ty))
    }

    /// Like [`Unit::shape`], with numbers in the places of pointers and unions.
    pub fn storage(&self, ty: &Type) -> Option<Shape> {
        let (extents, inner) = ty.dimensions();
        let (element, own) = match inner {
            Type::Pointer(_) => (Element::Scalar(Scalar::U64), Vec::new()),
            Type::Struct(id) if self.is_union(inner) => self.structs[*id].filler.clone()?,
            _ => (self.element(inner)?, Vec::new()),
        };
        let constant = |extent| if let Extent::Const(n) = extent { Some(n) } else { None };
        let extents: Vec<u64> = extents.into_iter().map(constant).collect::<Option<_>>()?;
        Some((element, [extents, own].concat()))
    }

    /// The number of members or elements, and 0 for anything else.
    pub fn parts(&self, ty: &Type) -> u64 {
        match ty {
            Type::Struct(id) => self.structs[*id].members.len() as u64,
            Type::Array(_, Extent::Const(n)) => *n,
            Type::Array(_, Extent::Unknown) => u64::MAX,
            _ => 0,
        }
    }

    /// The type of a member or an element.
    pub fn part<'a>(&'a self, ty: &'a Type, index: u64) -> Option<&'a Type> {
        match ty {
            _ if index >= self.parts(ty) => None,
            Type::Struct(id) => Some(&self.structs[*id].members[index as usize].1),
            Type::Array(element, _) => Some(element),
            _ => None,
        }
    }

    /// Words that can follow "it uses".
    pub fn describe(&self, ty: &Type) -> String {
        match ty {
            Type::Void => "`void`".to_owned(),
            Type::Scalar(scalar) => format!("`{scalar}`"),
            Type::Pointer(_) => "a pointer".to_owned(),
            // As a parameter is taken for an array of what it points to.
            Type::Array(element, _) if matches!(**element, Type::Function(_)) => {
                "a pointer to a function".to_owned()
            }
            Type::Array(element, _) => format!("an array of {}", self.describe_plural(element)),
            Type::Struct(_) if self.is_union(ty) => "a union".to_owned(),
            Type::Struct(id) => format!("`struct {}`", self.structs[*id].name),
            Type::Function(_) => "a function".to_owned(),
            Type::Foreign(words) => (*words).to_owned(),
        }
    }

    fn describe_plural(&self, ty: &Type) -> String {
        match ty.dimensions().1 {
            Type::Pointer(_) => "pointers".to_owned(),
            inner @ Type::Struct(_) if self.element(inner).is_none() => {
                format!("{}, which cannot be laid out as a record", self.describe(inner))
            }
            inner => self.describe(inner),
        }
    }
}

/// The integer promotions.
pub fn promoted(scalar: Scalar) -> Scalar {
    if scalar.bits() < 32 { Scalar::I32 } else { scalar }
}

/// The usual arithmetic conversions.
pub fn common(a: Scalar, b: Scalar) -> Scalar {
    let rank = |scalar: &Scalar| (scalar.is_float(), scalar.bits(), !scalar.is_signed());
    std::cmp::max_by_key(promoted(a), promoted(b), rank)
}
