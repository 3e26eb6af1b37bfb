//! Specifiers and declarators: the types that declarations spell.

use std::rc::Rc;
use std::sync::Arc;

use lang_c::ast::{
    self, DeclarationSpecifier, DerivedDeclarator, SpecifierQualifier, TypeQualifier, TypeSpecifier,
};
use lang_c::span::Node;
use rustc_hash::FxHashSet;
use stripmine_ir::target::DataModel;
use stripmine_ir::{Element, Record, Scalar, Span, Value};

use super::{Meaning, Resolver};
use crate::c::syntax::{Mark, Zone};
use crate::c::tree::{Origin, Stmt, StmtKind, VariableId};
use crate::c::types::{Extent, Shape, Struct, Type};

/// Pointers, arrays and structs nest no deeper, so that walks over types stay short.
const MAX_TYPE_DEPTH: usize = 32;

/// A type with its outermost qualifiers. Those of an array are those of its elements.
#[derive(Clone)]
pub struct Declared {
    pub ty: Type,
    pub is_const: bool,
    /// Whether a `typedef` has changed its alignment, which matters to a struct that holds it.
    pub is_realigned: bool,
}

pub struct Specifiers {
    pub base: Declared,
    pub is_typedef: bool,
    pub is_static: bool,
    pub is_extern: bool,
}

impl From<Type> for Declared {
    fn from(ty: Type) -> Declared {
        Declared { ty, is_const: false, is_realigned: false }
    }
}

impl Declared {
    fn qualify(&mut self, qualifier: &Node<TypeQualifier>) {
        match qualifier.node {
            TypeQualifier::Const => self.is_const = true,
            TypeQualifier::Volatile => self.ty = Type::Foreign("a `volatile` object"),
            TypeQualifier::Atomic => self.ty = Type::Foreign("an atomic object"),
            _ => {}
        }
    }
}

impl Resolver<'_> {
    /// A struct that is declared here takes the name `alias` if there is one.
    pub fn specifiers(
        &mut self,
        list: &[Node<DeclarationSpecifier>],
        alias: Option<&str>,
    ) -> Specifiers {
        let (mut words, mut qualifiers, mut classes) = (Vec::new(), Vec::new(), Vec::new());
        for specifier in list {
            match &specifier.node {
                DeclarationSpecifier::TypeSpecifier(word) => words.push(word),
                DeclarationSpecifier::TypeQualifier(qualifier) => qualifiers.push(qualifier),
                DeclarationSpecifier::StorageClass(class) => classes.push(class.node.clone()),
                _ => {}
            }
        }
        let is_typedef = classes.contains(&ast::StorageClassSpecifier::Typedef);
        Specifiers {
            base: self.base_type(&words, &qualifiers, alias.filter(|_| is_typedef)),
            is_typedef,
            is_static: classes.contains(&ast::StorageClassSpecifier::Static),
            is_extern: classes.contains(&ast::StorageClassSpecifier::Extern),
        }
    }

    pub fn type_name(&mut self, name: &Node<ast::TypeName>) -> Declared {
        let base = self.qualified_type(&name.node.specifiers);
        self.declarator(base, name.node.declarator.as_ref()).1
    }

    fn qualified_type(&mut self, list: &[Node<SpecifierQualifier>]) -> Declared {
        let (mut words, mut qualifiers) = (Vec::new(), Vec::new());
        for specifier in list {
            match &specifier.node {
                SpecifierQualifier::TypeSpecifier(word) => words.push(word),
                SpecifierQualifier::TypeQualifier(qualifier) => qualifiers.push(qualifier),
                SpecifierQualifier::Extension(_) => {}
            }
        }
        self.base_type(&words, &qualifiers, None)
    }

    fn base_type(
        &mut self,
        words: &[&Node<TypeSpecifier>],
        qualifiers: &[&Node<TypeQualifier>],
        alias: Option<&str>,
    ) -> Declared {
        let mut declared = match words.first().map(|word| &word.node) {
            Some(TypeSpecifier::Struct(syntax)) => self.struct_type(syntax, alias).into(),
            Some(TypeSpecifier::Enum(syntax)) => self.enum_type(syntax).into(),
            Some(TypeSpecifier::TypedefName(name)) => match self.lookup(&name.node.name) {
                Some(Meaning::Type(declared)) => declared.clone(),
                _ => Type::Foreign("an unknown type").into(),
            },
            Some(TypeSpecifier::TypeOf(operand)) => match &operand.node {
                ast::TypeOf::Type(name) => self.type_name(name),
                ast::TypeOf::Expression(operand) => {
                    let unknown = Type::Foreign("`typeof` what cannot be translated");
                    self.expression(operand).map_or(unknown, |operand| operand.ty).into()
                }
            },
            _ => arithmetic_type(words, self.unit.data_model).into(),
        };
        qualifiers.iter().for_each(|qualifier| declared.qualify(qualifier));
        declared
    }

    /// The name that is declared, if any, and its type.
    pub fn declarator<'s>(
        &mut self,
        mut declared: Declared,
        syntax: Option<&'s Node<ast::Declarator>>,
    ) -> (Option<(&'s str, Span)>, Declared) {
        let Some(Node { node: syntax, .. }) = syntax else { return (None, declared) };
        let (pointers, suffixes): (Vec<_>, Vec<_>) = (syntax.derived.iter())
            .partition(|derived| matches!(derived.node, DerivedDeclarator::Pointer(_)));
        for derived in pointers.into_iter().chain(suffixes.into_iter().rev()) {
            if self.depth(&declared.ty) >= MAX_TYPE_DEPTH {
                declared.ty = Type::Foreign("a type that nests too deeply");
            }
            match &derived.node {
                DerivedDeclarator::Pointer(qualifiers) => {
                    declared = declared.ty.pointer().into();
                    for qualifier in qualifiers {
                        if let ast::PointerQualifier::TypeQualifier(qualifier) = &qualifier.node {
                            declared.qualify(qualifier);
                        }
                    }
                }
                DerivedDeclarator::Array(array) => {
                    let name = declared_name(syntax).unwrap_or("array");
                    declared.ty = Type::Array(Rc::new(declared.ty), self.extent(&array.node, name));
                }
                _ => declared = Type::Function(Rc::new(declared.ty)).into(),
            }
        }
        match &syntax.kind.node {
            ast::DeclaratorKind::Abstract => (None, declared),
            ast::DeclaratorKind::Identifier(name) => {
                (Some((&name.node.name, self.span(name))), declared)
            }
            ast::DeclaratorKind::Declarator(inner) => self.declarator(declared, Some(inner)),
        }
    }

    /// Counts a struct as one level. Its own members were checked when it was declared.
    fn depth(&self, ty: &Type) -> usize {
        match ty {
            Type::Pointer(inner) | Type::Array(inner, _) | Type::Function(inner) => {
                self.depth(inner) + 1
            }
            _ => 0,
        }
    }

    fn extent(&mut self, syntax: &ast::ArrayDeclarator, array: &str) -> Extent {
        let (ast::ArraySize::VariableExpression(size) | ast::ArraySize::StaticExpression(size)) =
            &syntax.size
        else {
            return Extent::Unknown;
        };
        let size = self.converted(size, &Type::PTRDIFF);
        if let Some(constant) = size.evaluate(self.unit) {
            return constant.as_i64().try_into().map_or(Extent::Unknown, Extent::Const);
        }
        let span = size.span;
        let id = self.new_variable(&format!("{array}_len"), span, Type::PTRDIFF.into());
        let initializer = Some(Rc::new(vec![(Vec::new(), size)]));
        self.unit.variables[id].origin = Origin::Extent;
        self.unit.variables[id].initializer = initializer.clone();
        self.extents.push(Stmt { kind: StmtKind::Declare(id, initializer), span });
        Extent::Variable(id)
    }

    /// Declares the parameters of a definition, in either style.
    pub fn parameters(&mut self, definition: &ast::FunctionDefinition) -> Vec<VariableId> {
        let mut params = Vec::new();
        match parameter_list(&definition.declarator.node) {
            Some(DerivedDeclarator::Function(list)) => params = self.typed_parameters(&list.node),
            Some(DerivedDeclarator::KRFunction(names)) => {
                for Node { node: declaration, .. } in &definition.declarations {
                    for declarator in &declaration.declarators {
                        self.parameter(&declaration.specifiers, Some(&declarator.node.declarator));
                    }
                }
                for name in names {
                    params.push(match self.scope().names.get(&name.node.name) {
                        Some(&Meaning::Variable(id)) => id,
                        _ => self.declare_parameter(
                            &name.node.name,
                            self.span(name),
                            Type::INT.into(),
                        ),
                    });
                }
            }
            _ => {}
        }
        params
    }

    /// The types of the parameters of a prototype, unless it leaves them open.
    pub fn parameter_types(&mut self, syntax: &ast::Declarator) -> Option<Vec<Type>> {
        let DerivedDeclarator::Function(list) = parameter_list(syntax)? else { return None };
        let params = self.scoped(|this| this.typed_parameters(&list.node));
        Some(params.into_iter().map(|id| self.unit.variables[id].ty.clone()).collect())
    }

    fn typed_parameters(&mut self, list: &ast::FunctionDeclarator) -> Vec<VariableId> {
        let params = list.parameters.iter().map(|param| &param.node);
        params.filter_map(|it| self.parameter(&it.specifiers, it.declarator.as_ref())).collect()
    }

    fn parameter(
        &mut self,
        specifiers: &[Node<DeclarationSpecifier>],
        declarator: Option<&Node<ast::Declarator>>,
    ) -> Option<VariableId> {
        let base = self.specifiers(specifiers, None).base;
        let (name, declared) = self.declarator(base, declarator);
        let (name, span) = name.unwrap_or(("unnamed", Span::default()));
        (declared.ty != Type::Void).then(|| self.declare_parameter(name, span, declared))
    }

    fn declare_parameter(&mut self, name: &str, span: Span, declared: Declared) -> VariableId {
        let id = self.new_variable(name, span, declared);
        let variable = &mut self.unit.variables[id];
        if let Type::Array(element, _) = &variable.ty {
            let pointer = Type::Pointer(element.clone());
            variable.declared_as = Some(std::mem::replace(&mut variable.ty, pointer));
        }
        self.scope().names.insert(name.to_owned(), Meaning::Variable(id));
        id
    }

    fn tag(&self, name: &str) -> Option<Type> {
        self.scopes.iter().rev().find_map(|scope| scope.tags.get(name)).cloned()
    }

    fn struct_type(&mut self, syntax: &Node<ast::StructType>, alias: Option<&str>) -> Type {
        let ast::StructType { kind, identifier, declarations } = &syntax.node;
        let is_union = kind.node == ast::StructKind::Union;
        let tag = identifier.as_ref().map(|tag| tag.node.name.as_str());
        let known = match declarations {
            None => tag.and_then(|tag| self.tag(tag)),
            Some(_) => tag.and_then(|tag| self.scope().tags.get(tag).cloned()),
        };
        let id = match known {
            // A struct is completed only once, so none can come to contain itself.
            Some(Type::Struct(id))
                if declarations.is_none() || self.unit.structs[id].members.is_empty() =>
            {
                id
            }
            _ => {
                let span = identifier.as_ref().map_or(self.span(kind), |tag| self.span(tag));
                let name = alias.or(tag).unwrap_or("Unnamed").to_owned();
                let is_own = self.text.zone() == Zone::Own;
                self.unit.structs.push(Struct {
                    name,
                    spelling: tag
                        .filter(|_| !is_union)
                        .map(|tag| format!("struct {tag}"))
                        .or(alias.map(str::to_owned)),
                    span,
                    is_own,
                    is_union,
                    members: Vec::new(),
                    record: None,
                    is_plain: false,
                    filler: None,
                })
            }
        };
        self.scope().tags.extend(
            tag.map(|tag| (tag.to_owned(), Type::Struct(id)))
                .filter(|_| known.is_none() || declarations.is_some()),
        );
        if let Some(declarations) = declarations {
            let (members, storage): (Vec<_>, Vec<_>) =
                declarations.iter().flat_map(|member| self.members(member)).unzip();
            let holds_numbers = members.iter().all(|(_, ty)| {
                self.unit.shape(ty).is_some() && !self.unit.holds_pointers(ty.dimensions().1)
            });
            self.unit.structs[id].members = members;
            let record = self.lay_out(&self.unit.structs[id], storage, syntax);
            let declared = &mut self.unit.structs[id];
            match is_union {
                true => declared.filler = record.map(|record| filler(&record)),
                false => declared.record = record.map(Arc::new),
            }
            declared.is_plain = holds_numbers && declared.record.is_some();
        }
        Type::Struct(id)
    }

    /// Each with the numbers that would take its place in a record.
    fn members(
        &mut self,
        syntax: &Node<ast::StructDeclaration>,
    ) -> Vec<((String, Type), Option<Shape>)> {
        let ast::StructDeclaration::Field(Node { node: field, .. }) = &syntax.node else {
            return Vec::new();
        };
        let base = self.qualified_type(&field.specifiers);
        if field.declarators.is_empty() {
            return vec![((String::new(), Type::Foreign("an anonymous member")), None)];
        }
        let member = |Node { node: member, .. }: &Node<ast::StructDeclarator>| {
            let (name, declared) = self.declarator(base.clone(), member.declarator.as_ref());
            let name = name.map_or("", |(name, _)| name).to_owned();
            let is_usual = member.bit_width.is_none() && !declared.is_realigned;
            let storage = self.unit.storage(&declared.ty).filter(|_| is_usual);
            let ty = match declared.ty.dimensions().1 {
                _ if member.bit_width.is_some() => Type::Foreign("a bit-field"),
                _ if declared.is_realigned => Type::Foreign("a member of unusual alignment"),
                inner if self.unit.is_union(inner) => Type::Foreign("a union"),
                inner if self.struct_depth(inner, MAX_TYPE_DEPTH).is_none() => {
                    let ty = Type::Foreign("a struct that is incomplete or nests too deeply");
                    return ((name, ty), None);
                }
                _ => declared.ty,
            };
            ((name, ty), storage)
        };
        field.declarators.iter().map(member).collect()
    }

    /// What is left of `budget` after counting the structs within `ty`, if they are all complete.
    fn struct_depth(&self, ty: &Type, budget: usize) -> Option<usize> {
        let Type::Struct(id) = ty.dimensions().1 else { return Some(budget) };
        let members = &self.unit.structs[*id].members;
        let budget = budget.checked_sub(1).filter(|_| !members.is_empty())?;
        members.iter().try_fold(budget, |budget, (_, ty)| self.struct_depth(ty, budget))
    }

    fn lay_out(
        &self,
        declared: &Struct,
        storage: Vec<Option<Shape>>,
        syntax: &Node<ast::StructType>,
    ) -> Option<Record> {
        // An attribute of the struct follows its keyword or its closing brace.
        let range = self.text.range(syntax.span);
        let around = [range.start + 1, range.end].map(|at| self.text.marks(at..at + 1));
        let own: Vec<&Mark> = around.into_iter().flatten().collect();
        let mut inside = self.text.marks(range.start + 2..range.end);
        if own.contains(&&Mark::Aligned) || inside.any(|mark| !matches!(mark, Mark::Pragma(_))) {
            return None;
        }
        let limit = self.text.tokens(syntax.span)[0].packing;
        let packed = own.contains(&&Mark::Packed) || limit == Some(1);
        let field = |((name, _), storage): (&(String, Type), Option<Shape>)| {
            storage.map(|(element, shape)| (name.clone(), element, shape))
        };
        let fields: Vec<_> =
            declared.members.iter().zip(storage).map(field).collect::<Option<_>>()?;
        let record = Record::new(self.unused_record_name(&declared.name), packed, fields)?;
        (record.size > 0 && limit.is_none_or(|limit| record.align <= limit.into()))
            .then_some(record)
    }

    /// Structs may have no name, or the same one in two scopes. Records are told apart by theirs.
    fn unused_record_name(&self, name: &str) -> String {
        let records = self.unit.structs.values().filter_map(|it| it.record.as_ref());
        let taken: FxHashSet<&str> =
            records.map(|record| record.name.as_str()).filter(|it| it.starts_with(name)).collect();
        let numbered = (2..).map(|number| format!("{name}_{number}"));
        let mut names = [name.to_owned()].into_iter().chain(numbered);
        names.find(|name| !taken.contains(name.as_str())).expect("the numbers do not run out")
    }

    fn enum_type(&mut self, syntax: &Node<ast::EnumType>) -> Type {
        let ast::EnumType { identifier, enumerators } = &syntax.node;
        let tag = identifier.as_ref().map(|tag| &tag.node.name);
        let unusual = Type::Foreign("an enumeration that is not laid out as an `int`");
        if enumerators.is_empty() {
            return tag.and_then(|tag| self.tag(tag)).unwrap_or(unusual);
        }
        let (mut next, mut scalar) = (Some(0i32), Some(Scalar::U32));
        for Node { node: enumerator, .. } in enumerators {
            if let Some(given) = &enumerator.expression {
                let given = self.converted(given, &Type::PTRDIFF).evaluate(self.unit);
                next = given.and_then(|value| value.as_i64().try_into().ok());
            }
            scalar =
                next.and_then(|value| if value < 0 { scalar.map(Scalar::signed) } else { scalar });
            let meaning = next.map(|value| Meaning::Enumerator(Value::from(value)));
            self.scope()
                .names
                .extend(meaning.map(|it| (enumerator.identifier.node.name.clone(), it)));
            next = next.and_then(|value| value.checked_add(1));
        }
        let range = self.text.range(syntax.span);
        let is_packed =
            self.text.marks(range.start..range.end + 1).any(|mark| *mark == Mark::Packed);
        let ty = scalar.filter(|_| !is_packed).map_or(unusual, Type::Scalar);
        self.scope().tags.extend(tag.map(|tag| (tag.clone(), ty.clone())));
        ty
    }
}

/// Numbers as large and as aligned as a union of the fields of `record`.
fn filler(record: &Record) -> Shape {
    let size = record.fields.iter().map(|field| field.size).max().unwrap_or(0);
    let word = Scalar::integer(8 * record.align as u32, false);
    (Element::Scalar(word), vec![size.div_ceil(record.align)])
}

fn arithmetic_type(words: &[&Node<TypeSpecifier>], model: DataModel) -> Type {
    let has = |word: TypeSpecifier| words.iter().any(|known| known.node == word);
    let sized = |word: &&Node<TypeSpecifier>| match &word.node {
        TypeSpecifier::TS18661Float(float) => Some(match (&float.format, float.width) {
            (ast::TS18661FloatFormat::BinaryInterchange, 32) => Type::Scalar(Scalar::F32),
            (ast::TS18661FloatFormat::BinaryInterchange, 64) => Type::Scalar(Scalar::F64),
            _ => Type::Foreign("a float of an unusual size"),
        }),
        TypeSpecifier::Atomic(_) => Some(Type::Foreign("an atomic object")),
        _ => None,
    };
    let signed = !has(TypeSpecifier::Unsigned);
    let longs = words.iter().filter(|word| word.node == TypeSpecifier::Long).count();
    match words.iter().find_map(sized) {
        _ if has(TypeSpecifier::Complex) => Type::Foreign("a complex or 128-bit number"),
        Some(ty) => ty,
        _ if has(TypeSpecifier::Void) => Type::Void,
        _ if has(TypeSpecifier::Bool) => Type::BOOL,
        _ if has(TypeSpecifier::Float) => Type::Scalar(Scalar::F32),
        _ if has(TypeSpecifier::Double) && has(TypeSpecifier::Long) => {
            Type::Foreign("`long double`")
        }
        _ if has(TypeSpecifier::Double) => Type::Scalar(Scalar::F64),
        _ if has(TypeSpecifier::Char) && words.len() == 1 => Type::Scalar(model.char),
        _ if has(TypeSpecifier::Char) => Type::Scalar(Scalar::integer(8, signed)),
        _ if has(TypeSpecifier::Short) => Type::Scalar(Scalar::integer(16, signed)),
        _ if longs == 1 => Type::Scalar(Scalar::integer(model.long.bits(), signed)),
        _ if longs > 1 => Type::Scalar(Scalar::integer(64, signed)),
        _ => Type::Scalar(Scalar::integer(32, signed)),
    }
}

pub fn declared_name(syntax: &ast::Declarator) -> Option<&str> {
    match &syntax.kind.node {
        ast::DeclaratorKind::Abstract => None,
        ast::DeclaratorKind::Identifier(name) => Some(&name.node.name),
        ast::DeclaratorKind::Declarator(inner) => declared_name(&inner.node),
    }
}

/// The one nearest to the name, since the others belong to the type of the result.
fn parameter_list(syntax: &ast::Declarator) -> Option<&DerivedDeclarator> {
    let inner = match &syntax.kind.node {
        ast::DeclaratorKind::Declarator(inner) => parameter_list(&inner.node),
        _ => None,
    };
    let is_list = |derived: &&DerivedDeclarator| {
        matches!(derived, DerivedDeclarator::Function(_) | DerivedDeclarator::KRFunction(_))
    };
    inner.or_else(|| syntax.derived.iter().map(|derived| &derived.node).find(is_list))
}
