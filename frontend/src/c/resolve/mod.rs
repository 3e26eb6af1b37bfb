//! From syntax to the [`tree`](super::tree): what each name means and what type each expression
//! has.
//!
//! This trusts that the file is valid C. What it does not understand becomes a refused expression
//! or a foreign type, which matters only if a kernel would have to contain it.

mod calls;
mod declarators;
mod exprs;
mod initializers;
mod literals;
mod operators;
mod stmts;

use std::rc::Rc;

use lang_c::ast;
use lang_c::span::Node;
use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::target::DataModel;
use stripmine_ir::{Span, Value};

use super::syntax::{Item, ItemText, Mark, Pragma, Stream, Zone};
use super::tree::{Expr, ExprKind, Function, FunctionId, Origin, Stmt, Unit, Variable, VariableId};
use super::types::Type;
use super::{Omission, OmissionKind, Refusal};
use declarators::Declared;

/// Names that compilers predefine as types.
const PREDEFINED_TYPES: [&str; 7] = [
    "__builtin_va_list",
    "__int128_t",
    "__uint128_t",
    "__float128",
    "__float80",
    "__bf16",
    "__fp16",
];

#[derive(Clone)]
enum Meaning {
    Variable(VariableId),
    Function(FunctionId),
    Enumerator(Value),
    Type(Declared),
}

#[derive(Default)]
struct Scope {
    names: FxHashMap<String, Meaning>,
    tags: FxHashMap<String, Type>,
}

/// Resolves one top-level item.
struct Resolver<'a> {
    unit: &'a mut Unit,
    /// The first is the file's.
    scopes: &'a mut Vec<Scope>,
    text: &'a ItemText<'a>,
    /// Statements that set the extents of types that have just been declared.
    extents: Vec<Stmt>,
    /// What the current function returns.
    result: Type,
}

/// Also gives the items of the user's own that do not parse.
pub fn file(own: Vec<Item>, data_model: DataModel) -> (Unit, Vec<Omission>) {
    let (mut unit, mut scopes) = (Unit { data_model, ..Unit::default() }, vec![Scope::default()]);
    let foreign = Meaning::Type(Type::Foreign("a type of the compiler's own").into());
    scopes[0].names.extend(PREDEFINED_TYPES.map(|name| (name.to_owned(), foreign.clone())));
    let library = Stream::built_in(include_str!("../library.c"));
    let mut omissions = items(needed_by(&own, Item::split(&library)), &mut unit, &mut scopes);
    omissions.extend(items(own, &mut unit, &mut scopes));
    (unit, omissions)
}

/// The functions of the library that `users` may call. Parsing all would take longer than compiling
/// a small kernel.
fn needed_by<'a>(users: &[Item], mut library: Vec<Item<'a>>) -> Vec<Item<'a>> {
    fn plain(name: &str) -> &str {
        name.strip_prefix("__builtin_").unwrap_or(name)
    }
    let mut named: FxHashSet<&str> = users.iter().flat_map(Item::words).map(plain).collect();
    library.reverse();
    library.retain(|item| {
        let is_needed = named.contains(plain(item.name().0));
        named.extend(item.words().filter(|_| is_needed).map(plain));
        is_needed
    });
    library.reverse();
    library
}

/// Bodies are resolved last, so that a call knows the function wherever that is defined.
fn items(items: Vec<Item>, unit: &mut Unit, scopes: &mut Vec<Scope>) -> Vec<Omission> {
    let (mut bodies, mut omissions) = (Vec::new(), Vec::new());
    let mut defined = FxHashSet::default();
    for item in items {
        match item.parse(|name| matches!(scopes[0].names.get(name), Some(Meaning::Type(_)))) {
            Ok((ast::ExternalDeclaration::Declaration(declaration), text)) => {
                Resolver::new(unit, scopes, &text).declaration(&declaration, &mut Vec::new());
            }
            Ok((ast::ExternalDeclaration::FunctionDefinition(definition), text)) => {
                let header = Resolver::new(unit, scopes, &text).function_header(&definition.node);
                if let Some(function) = header.as_ref().map(|(id, _)| &mut unit.functions[*id])
                    && function.is_own
                    && !defined.insert(function.name.clone())
                {
                    function.is_own = false;
                    let (name, span) = (&function.name, function.span);
                    let refusal = Refusal::new(span, "it is defined twice");
                    omissions.push(Omission::new(OmissionKind::Declaration, name, span, &refusal));
                }
                bodies
                    .extend(header.map(|(id, scope)| (id, scope, definition.node.statement, text)));
            }
            Ok((ast::ExternalDeclaration::StaticAssert(_), _)) => {}
            Err(refusal) => {
                let (name, span) = item.name();
                if item.is_typedef() {
                    let foreign = Type::Foreign("a type whose declaration cannot be parsed");
                    scopes[0].names.insert(name.to_owned(), Meaning::Type(foreign.into()));
                }
                if item.is_function {
                    unit.redeclared.insert(name.to_owned());
                }
                if item.zone() == Zone::Own {
                    let omit = |kind, span| Omission::new(kind, name, span, &refusal);
                    omissions.push(omit(OmissionKind::Declaration, span));
                    omissions.extend(item.loop_keywords().map(|at| omit(OmissionKind::Loop, at)));
                }
            }
        }
    }
    for (id, parameters, body, text) in bodies {
        scopes.push(parameters);
        Resolver::new(unit, scopes, &text).function_body(id, &body);
        scopes.pop();
    }
    omissions
}

impl<'a> Resolver<'a> {
    fn new(unit: &'a mut Unit, scopes: &'a mut Vec<Scope>, text: &'a ItemText<'a>) -> Self {
        Resolver { unit, scopes, text, extents: Vec::new(), result: Type::Void }
    }

    fn span<T>(&self, node: &Node<T>) -> Span {
        self.text.span(node.span)
    }

    fn lookup(&self, name: &str) -> Option<&Meaning> {
        self.scopes.iter().rev().find_map(|scope| scope.names.get(name))
    }

    fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("the file's scope is always open")
    }

    fn scoped<T>(&mut self, resolve: impl FnOnce(&mut Self) -> T) -> T {
        self.scopes.push(Scope::default());
        let result = resolve(self);
        self.scopes.pop();
        result
    }

    /// A variable that no scope knows yet.
    fn new_variable(&mut self, name: &str, span: Span, declared: Declared) -> VariableId {
        self.unit.variables.push(Variable {
            name: name.to_owned(),
            span,
            ty: declared.ty,
            is_static: false,
            is_const: declared.is_const,
            is_modified: false,
            is_address_taken: false,
            item: self.text.position(),
            has_file_scope: self.scopes.len() == 1,
            origin: Origin::Source,
            declared_as: None,
            initializer: None,
        })
    }

    fn read(&self, id: VariableId, span: Span) -> Expr {
        Expr { kind: ExprKind::Variable(id), ty: self.unit.variables[id].ty.clone(), span }
    }

    /// Stands for a piece of syntax that has no translation, and that may do anything to the
    /// variables that it names.
    fn refused(&mut self, syntax: lang_c::span::Span, refusal: Refusal, ty: Type) -> Expr {
        let named = self.unexamined(syntax);
        Expr { kind: ExprKind::Refused(refusal, named), ty, span: self.text.span(syntax) }
    }

    /// The variables that `syntax` names. Its tokens alone tell what it may do to them.
    fn unexamined(&mut self, syntax: lang_c::span::Span) -> Vec<VariableId> {
        let tokens = self.text.tokens(syntax);
        let selects =
            tokens.iter().any(|it| matches!(it.text, "_Generic" | "__builtin_choose_expr"));
        let mut named = Vec::new();
        for (at, token) in tokens.iter().enumerate() {
            let Some(&Meaning::Variable(id)) = self.lookup(token.text) else { continue };
            let before = tokens[..at].iter().rfind(|it| it.text != "(").map_or("", |it| it.text);
            let after = tokens[at + 1..].iter().find(|it| it.text != ")").map_or("", |it| it.text);
            let steps = [before, after].iter().any(|it| matches!(*it, "++" | "--"));
            let assigns = after.ends_with('=') && !matches!(after, "==" | "!=" | "<=" | ">=");
            let is_asm_operand = before.ends_with('"');
            let variable = &mut self.unit.variables[id];
            let is_aggregate = !matches!(variable.ty, Type::Scalar(_) | Type::Pointer(_));
            variable.is_address_taken |= before == "&" || is_aggregate || selects;
            variable.is_modified |= variable.is_address_taken || steps || assigns || is_asm_operand;
            named.push(id);
        }
        named
    }

    /// Notes the attributes that the current item gives to the function `name`.
    fn note_attributes(&mut self, name: &str, is_lone_prototype: bool) {
        if self.text.has_mark(&Mark::Unusual) {
            self.unit.unusual.insert(name.to_owned());
        }
        // In a body, or among several declarators, the attribute may be another function's.
        if is_lone_prototype && self.text.has_mark(&Mark::NoReturn) {
            self.unit.no_return.insert(name.to_owned());
        }
    }

    /// Declares the function, and returns it with the scope of its parameters.
    fn function_header(
        &mut self,
        definition: &ast::FunctionDefinition,
    ) -> Option<(FunctionId, Scope)> {
        let specifiers = self.specifiers(&definition.specifiers, None);
        let (name, declared) =
            self.declarator(specifiers.base.clone(), Some(&definition.declarator));
        let (Some((name, span)), Type::Function(result)) = (name, declared.ty) else { return None };

        self.scopes.push(Scope::default());
        let params = self.parameters(definition);
        let scope = self.scopes.pop()?;
        let id = self.unit.functions.push(Function {
            name: name.to_owned(),
            span,
            is_own: self.text.zone() == Zone::Own,
            is_static: specifiers.is_static,
            is_called: false,
            item: self.text.position(),
            has_threads: self.text.has_mark(&Mark::Pragma(Pragma::Threads)),
            params,
            prologue: std::mem::take(&mut self.extents),
            result: Rc::unwrap_or_clone(result),
            body: Vec::new(),
            formula: None,
        });
        self.scope().names.insert(name.to_owned(), Meaning::Function(id));
        self.note_attributes(name, false);
        Some((id, scope))
    }

    fn function_body(&mut self, id: FunctionId, body: &Node<ast::Statement>) {
        self.result = self.unit.functions[id].result.clone();
        let body = self.body(body);
        self.unit.functions[id].formula = self.formula(&body.iter().collect::<Vec<_>>());
        self.unit.functions[id].body = body;
    }
}
