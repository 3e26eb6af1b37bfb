//! Declarations of objects, and their initializers.

use std::rc::Rc;

use lang_c::ast;
use lang_c::span::Node;
use stripmine_ir::{Span, Value};

use super::declarators::{Declared, declared_name};
use super::{Meaning, Resolver, literals};
use crate::c::syntax::Mark;
use crate::c::tree::{Expr, ExprKind, Initializer, Origin, Stmt, StmtKind, VariableId};
use crate::c::types::{Extent, Type};
use crate::c::{Refusal, Result};

impl Resolver<'_> {
    /// Appends to `block` what runs where the declaration stands.
    pub fn declaration(&mut self, syntax: &Node<ast::Declaration>, block: &mut Vec<Stmt>) {
        let ast::Declaration { specifiers, declarators } = &syntax.node;
        let first = declarators.first().map(|first| &first.node.declarator.node);
        let alias = first.filter(|first| first.derived.is_empty()).and_then(declared_name);
        let mut specifiers = self.specifiers(specifiers, alias);
        // A mark between braces belongs to a member, and spoils the layout of that struct only.
        let range = self.text.range(syntax.span);
        let braces = self.text.tokens(syntax.span).iter().any(|token| token.text == "{");
        let changes_type =
            |mark: &Mark| *mark == Mark::Retyped && !(braces && specifiers.is_typedef);
        specifiers.base.is_realigned |= specifiers.is_typedef
            && self.text.marks(range.clone()).any(|mark| *mark == Mark::Aligned);
        let is_unusual = self.text.marks(range.clone()).any(|mark| *mark == Mark::Unusual);
        if self.text.marks(range).any(changes_type) {
            specifiers.base.ty = Type::Foreign("a vector or a number with a `mode`");
        }

        for Node { node: declarator, .. } in declarators {
            let (name, mut declared) =
                self.declarator(specifiers.base.clone(), Some(&declarator.declarator));
            block.append(&mut self.extents);
            let Some((name, span)) = name else { continue };
            if specifiers.is_typedef {
                self.scope().names.insert(name.to_owned(), Meaning::Type(declared));
                continue;
            }
            if let Type::Function(result) = &declared.ty {
                self.note_prototype(name, result, &declarator.declarator.node);
                self.note_attributes(name, declarators.len() == 1 && self.scopes.len() == 1);
                continue;
            }
            let is_global = self.scopes.len() == 1 || specifiers.is_extern;
            if is_global && declared.is_const && is_unusual {
                declared.ty = Type::Foreign("a `weak` constant");
            }
            let id = self.object(name, span, declared, is_global);
            self.unit.variables[id].is_static = is_global || specifiers.is_static;
            if let Some(initializer) = &declarator.initializer {
                let parts = self.initializer(id, initializer);
                self.initialize(id, parts.map_err(|refusal| (refusal, initializer.span)));
                block.append(&mut self.extents);
            }
            let variable = &self.unit.variables[id];
            if !variable.is_static {
                let span = self.span(&declarator.declarator);
                block
                    .push(Stmt { kind: StmtKind::Declare(id, variable.initializer.clone()), span });
            }
        }
    }

    /// A global may be declared many times, and the last word on its extent wins.
    fn object(
        &mut self,
        name: &str,
        span: Span,
        declared: Declared,
        is_global: bool,
    ) -> VariableId {
        let id = match self.scopes[0].names.get(name) {
            Some(&Meaning::Variable(id)) if is_global => {
                let variable = &mut self.unit.variables[id];
                let completes = matches!(variable.ty, Type::Array(_, Extent::Unknown));
                if completes && declared.ty.is_compatible(&variable.ty) {
                    variable.ty = declared.ty;
                }
                id
            }
            _ => self.new_variable(name, span, declared),
        };
        self.scope().names.insert(name.to_owned(), Meaning::Variable(id));
        id
    }

    /// The unnamed object of a compound literal.
    pub fn compound_literal(&mut self, syntax: &Node<ast::CompoundLiteral>) -> Result<Expr> {
        let (declared, span) = (self.type_name(&syntax.node.type_name), self.span(syntax));
        let id = self.new_variable("value", span, declared);
        self.unit.variables[id].origin = Origin::Literal;
        let mut parts = Vec::new();
        let ty = self.unit.variables[id].ty.clone();
        self.braced(&ty, &[], &syntax.node.initializer_list, &mut parts)?;
        self.initialize(id, Ok(parts));
        let kind = StmtKind::Declare(id, self.unit.variables[id].initializer.clone());
        let value = self.read(id, span);
        let value = self.decayed(value);
        let ty = value.ty.clone();
        Ok(Expr { kind: ExprKind::Sequence(vec![Stmt { kind, span }], Box::new(value)), ty, span })
    }

    /// A string literal is a constant array.
    pub fn string(&mut self, syntax: &Node<ast::StringLiteral>) -> Result<Expr> {
        let span = self.span(syntax);
        let ty = Type::Array(Rc::new(Type::Scalar(self.unit.data_model.char)), Extent::Unknown);
        let mut parts = Vec::new();
        self.characters(&ty, &[], syntax, &mut parts)?;
        let id = self.new_variable("TEXT", span, Declared { is_const: true, ..ty.into() });
        self.unit.variables[id].is_static = true;
        self.initialize(id, Ok(parts));
        Ok(self.read(id, span))
    }

    fn initialize(
        &mut self,
        id: VariableId,
        parts: std::result::Result<Initializer, (Refusal, lang_c::span::Span)>,
    ) {
        let ty = self.unit.variables[id].ty.clone();
        let mut parts = parts.unwrap_or_else(|(refusal, at)| {
            vec![(Vec::new(), self.refused(at, refusal, ty.clone()))]
        });
        if self.unit.variables[id].is_static {
            for (_, part) in &mut parts {
                if let Some(value) = part.evaluate(self.unit) {
                    part.kind = ExprKind::Const(value);
                }
            }
        }
        let variable = &mut self.unit.variables[id];
        let last = parts.iter().filter_map(|(path, _)| path.first()).max();
        if let (Type::Array(element, Extent::Unknown), Some(last)) = (ty, last) {
            variable.ty = Type::Array(element, Extent::Const(last + 1));
        }
        variable.initializer = Some(Rc::new(parts));
    }

    fn initializer(
        &mut self,
        id: VariableId,
        syntax: &Node<ast::Initializer>,
    ) -> Result<Initializer> {
        let (ty, mut parts) = (self.unit.variables[id].ty.clone(), Vec::new());
        match &syntax.node {
            ast::Initializer::List(items) => self.braced(&ty, &[], items, &mut parts)?,
            ast::Initializer::Expression(value) => {
                self.unbraced(&ty, &mut Vec::new(), value, &mut parts)?
            }
        }
        Ok(parts)
    }

    /// The items between one pair of braces, for the part `outer` of the object, of type `ty`.
    fn braced(
        &mut self,
        ty: &Type,
        outer: &[u64],
        items: &[Node<ast::InitializerListItem>],
        parts: &mut Initializer,
    ) -> Result<()> {
        let is_string = |item: &Node<ast::InitializerListItem>| match &item.node.initializer.node {
            ast::Initializer::Expression(value) => fills(ty, value),
            ast::Initializer::List(_) => false,
        };
        let is_whole = self.unit.parts(ty) == 0 || items.first().is_some_and(is_string);
        // The way from this object to the part that the next item is for.
        let mut inner = if is_whole { Vec::new() } else { vec![0] };
        for item in items {
            let excess = || Refusal::new(self.text.span(item.span), "an initializer has no place");
            if !item.node.designation.is_empty() {
                inner = self.designation(ty, &item.node.designation)?;
            }
            let part = self.part_at(ty, &inner).ok_or_else(excess)?;
            let mut path = [outer, &inner].concat();
            match &item.node.initializer.node {
                ast::Initializer::List(items) => {
                    if !item.node.designation.is_empty() {
                        parts.retain(|(earlier, _)| !earlier.starts_with(&path));
                    }
                    self.braced(&part, &path, items, parts)?
                }
                ast::Initializer::Expression(value) => {
                    self.unbraced(&part, &mut path, value, parts)?
                }
            }
            inner = path.split_off(outer.len());
            while let Some(last) = inner.pop() {
                inner.push(last + 1);
                if inner.len() == 1 || self.part_at(ty, &inner).is_some() {
                    break;
                }
                inner.pop();
            }
        }
        Ok(())
    }

    /// Without braces a value goes to the first part that it fits, to which `path` is extended.
    fn unbraced(
        &mut self,
        ty: &Type,
        path: &mut Vec<u64>,
        syntax: &Node<ast::Expression>,
        parts: &mut Initializer,
    ) -> Result<()> {
        let (mut ty, mut value) = (ty.clone(), None);
        loop {
            if let (true, ast::Expression::StringLiteral(text)) = (fills(&ty, syntax), &syntax.node)
            {
                return self.characters(&ty, path, text, parts);
            }
            let given = match value.take() {
                Some(given) => given,
                None => self.value(syntax)?,
            };
            match self.unit.part(&ty, 0).filter(|_| given.ty != ty) {
                Some(first) => (ty, value) = (first.clone(), Some(given)),
                None => {
                    parts.push((path.clone(), self.convert(given, &ty)?));
                    return Ok(());
                }
            }
            path.push(0);
        }
    }

    fn characters(
        &mut self,
        array: &Type,
        path: &[u64],
        syntax: &Node<ast::StringLiteral>,
        parts: &mut Initializer,
    ) -> Result<()> {
        let span = self.span(syntax);
        syntax.node.iter().try_for_each(|text| literals::check_decoded(text, span))?;
        let pieces: Option<Vec<_>> =
            syntax.node.iter().map(|text| literals::unquote(text)).collect();
        let (Some(pieces), Some(element)) = (pieces, array.dimensions().1.as_scalar()) else {
            return Err(Refusal::new(span, "it uses a wide string"));
        };
        for (index, byte) in (0..self.unit.parts(array)).zip(pieces.concat().into_iter().chain([0]))
        {
            let value = Expr::constant(Value::from_bits(element, byte.into()), span);
            parts.push(([path, &[index]].concat(), value));
        }
        Ok(())
    }

    fn designation(
        &mut self,
        ty: &Type,
        designators: &[Node<ast::Designator>],
    ) -> Result<Vec<u64>> {
        let mut path = Vec::new();
        for designator in designators {
            let step = match (&designator.node, self.part_at(ty, &path)) {
                (ast::Designator::Index(index), Some(Type::Array(..))) => {
                    let index = self.converted(index, &Type::PTRDIFF).evaluate(self.unit);
                    index.and_then(|index| index.as_i64().try_into().ok())
                }
                (ast::Designator::Member(name), Some(Type::Struct(id))) => {
                    let mut members = self.unit.structs[id].members.iter();
                    members.position(|(member, _)| *member == name.node.name).map(|at| at as u64)
                }
                _ => None,
            };
            let refusal = || Refusal::new(self.span(designator), "it uses this kind of designator");
            path.push(step.ok_or_else(refusal)?);
        }
        Ok(path)
    }

    fn part_at(&self, ty: &Type, path: &[u64]) -> Option<Type> {
        path.iter().try_fold(ty, |ty, &index| self.unit.part(ty, index)).cloned()
    }
}

/// Whether `value` is a string, and `ty` an array of characters.
fn fills(ty: &Type, value: &Node<ast::Expression>) -> bool {
    let holds_numbers = matches!(ty, Type::Array(element, _) if element.as_scalar().is_some());
    holds_numbers && matches!(value.node, ast::Expression::StringLiteral(_))
}
