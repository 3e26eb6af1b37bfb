//! What a kernel takes and gives: the variables that come from outside become its parameters.

use std::mem::{replace, take};
use std::sync::Arc;

use rustc_hash::FxHashSet;
use stripmine_ir::loops::{
    self, Access, Array, ArrayId, Expr, Kernel, Param, PointerPart, StmtKind, Storage, VarId,
    walk_exprs, walk_stmts, walk_stmts_mut,
};
use stripmine_ir::{Diagnostic, Element, Scalar, Span, UnOp};

use super::objects::{Composite, Object};
use super::pointers::{CellId, Cursor};
use super::{Exit, Original, Translator};
use crate::c::regions::Region;
use crate::c::tidy::{self, Role};
use crate::c::tree::{self, Node, Origin, Stmt, Unit, VariableId};
use crate::c::types::{Extent, Type};
use crate::c::{Result, build};
use crate::limits::MAX_RANK;

/// A local constant may be made of others, to this depth.
const MAX_CONSTANT_DEPTH: usize = 4;

pub struct Outline {
    pub kernel: Kernel,
    pub warnings: Vec<Diagnostic>,
    pub original: Option<Original>,
}

/// Something outside the kernel: a variable, or a part of one that holds pointers.
#[derive(Clone, Debug, PartialEq)]
pub struct Outsider {
    pub variable: VariableId,
    members: Vec<usize>,
    pub name: String,
    pub path: Path,
    /// Whether it was reached through a pointer, so that the caller sees what happens to it.
    pub is_shared: bool,
}

/// How the C around the kernel gets at an [`Outsider`].
#[derive(Clone, Debug, PartialEq)]
pub struct Path {
    /// An lvalue, unless it has a subscript that only the kernel could compute.
    pub text: Option<String>,
    /// The objects on the way that pointers lead to, and that need not exist.
    pub behind: Vec<String>,
}

pub struct Input {
    pub outsider: Outsider,
    pub param: Param,
    /// The variable that stands for a scalar parameter.
    pub copy: Option<VarId>,
    /// The one that points at an array parameter to begin with.
    pointer: Option<CellId>,
}

impl Outsider {
    /// What it points to.
    pub fn pointee(&self) -> Outsider {
        Outsider { is_shared: true, ..self.clone() }.subscripted(Some("0"))
    }

    /// The same, for the sake of its address alone.
    pub fn first_element(&self) -> Outsider {
        self.clone().followed_by("[0]")
    }

    pub fn subscripted(self, subscript: Option<&str>) -> Outsider {
        let mut element = self.followed_by(&format!("[{}]", subscript.unwrap_or_default()));
        let Path { text, behind } = &mut element.path;
        text.take_if(|_| subscript.is_none());
        behind.extend(text.clone());
        element
    }

    pub fn member(&self, index: usize, name: &str) -> Outsider {
        self.about(index, name).followed_by(&format!(".{name}"))
    }

    fn followed_by(mut self, suffix: &str) -> Outsider {
        self.path.text.iter_mut().for_each(|text| text.push_str(suffix));
        self
    }

    /// A parameter that says something about it.
    pub fn about(&self, index: usize, name: &str) -> Outsider {
        let members = [&self.members[..], &[index]].concat();
        Outsider { members, name: format!("{}_{name}", self.name), ..self.clone() }
    }
}

impl Translator<'_> {
    /// The kernel for a whole function. It returns the function's value, then the global numbers
    /// that it assigns, then its [exit](super::exits).
    pub fn function(mut self) -> Result<Outline> {
        let function = &self.unit.functions[self.host];
        self.is_whole_function = true;
        self.frame.exit = Exit::Kernel;
        self.callers.push(self.host);
        self.kernel.results = self.leaf_types(&function.result, function.span)?;
        self.statements(&function.body)?;
        for &param in &function.params {
            // One that is never used may have a type that no parameter can have.
            if self.rows.iter().all(|row| row.table.variable != param) {
                let _ = self.variable(param, function.span);
            }
        }
        self.emit(self.return_zeros(), function.span);

        let is_param = |variable| function.params.contains(&variable);
        self.inputs.sort_by_cached_key(|Input { outsider, .. }| {
            let position = function.params.iter().position(|&param| param == outsider.variable);
            (position.unwrap_or(usize::MAX), outsider.variable, outsider.members.clone())
        });
        let assigned = assigned(&self.block);
        let outlives = |it: &&Input| it.outsider.is_shared || !is_param(it.outsider.variable);
        let copies = self.inputs.iter().filter(outlives).filter_map(|input| self.state(input));
        let results: Vec<VarId> =
            copies.filter(|copy| assigned.contains(copy)).chain(self.exits.results()).collect();
        let kernel = self.finish(&results, &is_param, function.span)?;
        Ok(Outline { original: self.original(&kernel, &results), kernel, warnings: self.warnings })
    }

    /// The kernel for some statements. It returns the numbers that it assigns, if their old values
    /// matter to it or their new ones matter afterwards, and then its [exit](super::exits).
    pub fn region(mut self, &Region { stmts, is_needed, .. }: &Region) -> Result<Outline> {
        let span = stmts[0].span;
        self.region_body(stmts)?;
        let (assigned, inherited) =
            (assigned(&self.block), tidy::inherited(&self.kernel, &self.block));
        let mut results: Vec<(VariableId, Vec<usize>, VarId)> = Vec::new();
        for input @ Input { outsider, .. } in &self.inputs {
            let matters = |copy: &VarId| {
                let is_carried = inherited.contains(copy) && self.roles[copy] == Role::User;
                outsider.is_shared || is_needed(outsider.variable) || is_carried
            };
            let copy = self.state(input).filter(|copy| assigned.contains(copy)).filter(matters);
            results.extend(copy.map(|copy| (outsider.variable, outsider.members.clone(), copy)));
        }
        // The variables that a `#pragma scop` region declares outlive it.
        for (&variable, object) in self.frame.variables.iter().filter(|(id, _)| is_needed(**id)) {
            let is_input = self.inputs.iter().any(|input| input.outsider.variable == variable);
            results.extend(
                object.as_var().filter(|_| !is_input).map(|var| (variable, Vec::new(), var)),
            );
        }
        results.sort();
        self.inputs.sort_by_cached_key(|it| (it.outsider.variable, it.outsider.members.clone()));
        let results: Vec<VarId> =
            results.into_iter().map(|(.., var)| var).chain(self.exits.results()).collect();
        let kernel = self.finish(&results, &|_| false, span)?;
        Ok(Outline { kernel, warnings: self.warnings, original: None })
    }

    pub(super) fn region_body(&mut self, stmts: &[Stmt]) -> Result<()> {
        self.exits.note_labels(stmts);
        self.statements(stmts)?;
        self.emit(StmtKind::Return(Vec::new()), stmts[0].span);
        Ok(())
    }

    /// The variable that holds a number from outside, or the position of a pointer from there.
    fn state(&self, input: &Input) -> Option<VarId> {
        input.copy.or_else(|| self.cells[input.pointer?].position())
    }

    /// Adds `results` to every `return`, and leaves out the inputs that need not be kept.
    pub(super) fn finish(
        &mut self,
        results: &[VarId],
        keeps: &dyn Fn(VariableId) -> bool,
        span: Span,
    ) -> Result<Kernel> {
        self.check_nulls()?;
        self.check_rows(&assigned(&self.block))?;
        let mut kernel = take(&mut self.kernel);
        let values: Vec<Expr> = results.iter().map(|&var| kernel.read(var)).collect();
        kernel.results.extend(values.iter().map(|value| value.ty));
        walk_stmts_mut(&mut self.block, &mut |stmt| {
            if let StmtKind::Return(returned) = &mut stmt.kind {
                returned.extend(values.iter().cloned());
            }
        });
        kernel.body = take(&mut self.prologue).into_iter().chain(take(&mut self.block)).collect();
        kernel.params = self.inputs.iter().map(|input| input.param).collect();
        kernel.span = span;
        tidy::run(&mut kernel, take(&mut self.roles))?;

        let kept = self
            .inputs
            .iter()
            .filter(|it| it.outsider.members.is_empty() && keeps(it.outsider.variable));
        keep_used_params(&mut kernel, kept.map(|input| input.param).collect());
        name_inputs_apart(&mut kernel);
        Ok(kernel)
    }

    /// The object of a variable, which comes from outside if nothing has declared it.
    pub(super) fn variable(&mut self, id: VariableId, span: Span) -> Result<Object> {
        let variable = &self.unit.variables[id];
        let known = if variable.is_static { &self.statics } else { &self.frame.variables };
        if let Some(object) = known.get(&id) {
            return Ok(object.clone());
        }
        let object = if let Some(table) = self.table(id) {
            table
        } else if variable.is_static && variable.is_const && variable.initializer.is_some() {
            self.in_prologue(|this| this.declare(id, variable.initializer.as_deref(), Role::Copy))?
        } else if variable.origin == Origin::Extent {
            let extent = self.entry_extent(Extent::Variable(id), &variable.name)?;
            Object::known(extent)
        } else if !self.is_outside(id) {
            return self
                .refuse(span, format!("it jumps over the declaration of `{}`", variable.name));
        } else if let Some(value) = local_constant(self.unit, id, MAX_CONSTANT_DEPTH) {
            Object::known(self.scalar(value)?)
        } else {
            self.outside(self.outsider(id), variable.declared_as.as_ref(), &variable.ty, span)?
        };
        let known = if variable.is_static { &mut self.statics } else { &mut self.frame.variables };
        Ok(known.entry(id).or_insert(object).clone())
    }

    /// Whether a variable has no object yet, and may get its value from outside the kernel.
    pub(super) fn is_outside(&self, id: VariableId) -> bool {
        if self.unit.variables[id].is_static {
            return !self.statics.contains_key(&id);
        }
        let is_inlined = self.callers.len() > usize::from(self.is_whole_function);
        !is_inlined && !self.frame.variables.contains_key(&id)
    }

    pub(super) fn outsider(&self, id: VariableId) -> Outsider {
        let variable = &self.unit.variables[id];
        let (name, is_shared) = (variable.name.clone(), variable.is_static);
        let path = Path { text: Some(name.clone()), behind: Vec::new() };
        Outsider { variable: id, members: Vec::new(), name, path, is_shared }
    }

    /// Runs `build` as if at the start of the kernel.
    fn in_prologue<T>(&mut self, build: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (block, inner) = (take(&mut self.block), self.open.split_off(1));
        let site = self.frame.site.take();
        let result = build(self);
        self.frame.site = site;
        self.open.extend(inner);
        let emitted = replace(&mut self.block, block);
        self.prologue.extend(emitted);
        result
    }

    /// Makes parameters for something of type `ty`, or for the array that it is `declared_as`.
    pub(super) fn outside(
        &mut self,
        outsider: Outsider,
        declared_as: Option<&Type>,
        ty: &Type,
        span: Span,
    ) -> Result<Object> {
        let variable = &self.unit.variables[outsider.variable];
        let (name, home) = (outsider.name.clone(), variable.span);
        match ty {
            _ if self.unit.is_union(ty) => self.refuse_type(span, ty),
            &Type::Scalar(scalar) => {
                let param = self.kernel.new_var(&name, scalar, false, home);
                let copy = self.kernel.new_var(&name, scalar, true, home);
                self.roles.insert(copy, Role::User);
                self.prologue
                    .push(loops::Stmt::new(StmtKind::Assign(copy, self.kernel.read(param)), home));
                let param = Param::Scalar(param);
                self.inputs.push(Input { outsider, param, copy: Some(copy), pointer: None });
                Ok(Object::Scalar(copy))
            }
            Type::Pointer(pointee) => {
                let outlives_function = self.is_whole_function && outsider.is_shared;
                let target = self.outer_pointer(outsider.clone(), declared_as, pointee, span)?;
                let cell = self.in_prologue(|this| {
                    let cell = this.new_cell(&name, home);
                    this.assign_pointer(cell, target, home).map(|()| cell)
                })?;
                self.cells[cell].outlives_function = outlives_function;
                let outer = self.outer_pointers.iter_mut().find(|it| it.outsider == outsider);
                let outer = outer.expect("it was just made");
                outer.cell = Some(cell);
                let param = outer.position.map(Param::Scalar).or(outer.array().map(Param::Array));
                if let Some(input) = self.inputs.iter_mut().find(|it| Some(it.param) == param) {
                    input.pointer = Some(cell);
                }
                Ok(Object::Pointer(cell))
            }
            _ if self.is_passed_by_members(ty) => {
                let members = vec![None; self.unit.parts(ty) as usize];
                Ok(Object::Struct(
                    self.composites.push(Composite { members, outsider: Some(outsider) }),
                ))
            }
            _ => {
                // A store through a pointer may reach the caller's struct, but never the copy.
                let by_value = self.is_whole_function && !outsider.is_shared;
                let memory =
                    Object::Memory(Cursor::whole(self.array_param(outsider, ty, span)?, ty));
                if !by_value {
                    return Ok(memory);
                }
                self.in_prologue(|this| {
                    let copy = this.new_object(&name, ty, Role::User, home)?;
                    this.copy(&copy, &memory, ty, home).map(|()| copy)
                })
            }
        }
    }

    pub(super) fn array_param(
        &mut self,
        outsider: Outsider,
        ty: &Type,
        span: Span,
    ) -> Result<ArrayId> {
        let (extents, inner) = ty.dimensions();
        let bytes = (*inner == Type::Void).then_some(Element::Scalar(Scalar::U8));
        let (Some(element), true) = (bytes.or(self.unit.element(inner)), extents.len() <= MAX_RANK)
        else {
            return self.refuse(span, format!("`{}` is {}", outsider.name, self.unit.describe(ty)));
        };
        let size = format!("{}_len", outsider.name);
        let shape = extents
            .into_iter()
            .map(|extent| self.entry_extent(extent, &size))
            .collect::<Result<_>>()?;
        // C's `restrict` is about the elements that are touched, and the language's about whole arrays.
        let storage = Storage::Param { access: Access::Read, restrict: false };
        let array = Array {
            name: outsider.name.clone(),
            element,
            shape,
            strides: None,
            storage,
            span: self.home(&outsider),
        };
        let array = self.kernel.arrays.push(array);
        self.add_input(outsider, Param::Array(array));
        Ok(array)
    }

    pub(super) fn add_input(&mut self, outsider: Outsider, param: Param) {
        self.inputs.push(Input { outsider, param, copy: None, pointer: None });
    }

    /// Where the variable of `outsider` is declared.
    pub(super) fn home(&self, outsider: &Outsider) -> Span {
        self.unit.variables[outsider.variable].span
    }

    pub(super) fn new_size(&mut self, name: &str) -> Expr {
        let size = self.kernel.new_var(name, Scalar::I64, false, Span::default());
        self.kernel.read(size)
    }

    /// An extent in terms of the scalar parameters, or else a new size called `name`.
    fn entry_extent(&mut self, extent: Extent, name: &str) -> Result<Expr> {
        let id = match extent {
            Extent::Const(count) => return Ok(Expr::int(count as i64)),
            Extent::Unknown => return Ok(self.new_size(name)),
            Extent::Variable(id) => id,
        };
        if let Some(Object::Known(known)) = self.frame.variables.get(&id) {
            return Ok(known.as_ref().clone().into_scalar());
        }
        let unit = self.unit;
        let definition =
            &unit.variables[id].initializer.as_ref().expect("an extent has a value")[0].1;
        let may_change = |&read: &VariableId| {
            let variable = &unit.variables[read];
            variable.is_modified || (variable.is_static && !variable.is_const)
        };
        let may_differ =
            Node::Expr(definition).any(&mut |node| node.variables().iter().any(may_change));
        let mut spelled = None;
        if self.is_whole_function || !may_differ {
            let (effects, mut value) =
                self.nested(false, definition.span, |this| this.full_scalar(definition))?;
            build::rewrite(&mut value, &mut |part| {
                let input = self
                    .inputs
                    .iter()
                    .find(|input| input.copy.is_some() && input.copy == part.as_var())?;
                if let Param::Scalar(param) = input.param {
                    Some(self.kernel.read(param))
                } else {
                    None
                }
            });
            let is_local =
                |part: &Expr| part.as_var().is_some_and(|var| self.kernel.vars[var].mutable);
            let is_plain =
                effects.is_empty() && !value.reads_memory() && !value.any(&mut { is_local });
            spelled = is_plain.then_some(value);
        }
        let value = spelled.unwrap_or_else(|| {
            let size = self.new_size(name);
            self.variable_extents.extend(size.as_var());
            size
        });
        self.frame.variables.insert(id, Object::known(value.clone()));
        Ok(value)
    }

    /// An array of numbers that keeps the constants that it was initialized with.
    pub(super) fn table(&mut self, id: VariableId) -> Option<Object> {
        const LARGEST_TABLE: u64 = 1 << 20;
        let variable = &self.unit.variables[id];
        let never_changes = variable.is_const || !(variable.is_modified || variable.is_static);
        let parts =
            variable.initializer.as_deref().filter(|_| never_changes && variable.ty.is_array())?;
        let (element, extents) = self.unit.shape(&variable.ty)?;
        let size = element.as_scalar()?.bytes() as usize;
        let count = extents.iter().try_fold(1u64, |count, &extent| count.checked_mul(extent));
        let count = count
            .filter(|count| (1..=LARGEST_TABLE).contains(count) && extents.len() <= MAX_RANK)?;
        let mut bytes = vec![0; count as usize * size];
        for (path, value) in parts {
            let index =
                path.iter().zip(&extents).fold(0, |index, (at, extent)| index * extent + at);
            value.evaluate(self.unit)?.write(&mut bytes[index as usize * size..]);
        }
        let shape = extents.into_iter().map(|extent| Expr::int(extent as i64)).collect();
        let (name, storage) = (variable.name.clone(), Storage::Constant(Arc::from(bytes)));
        let array =
            self.kernel.arrays.push(Array::dense(name, element, shape, storage, variable.span));
        Some(Object::Memory(Cursor::whole(array, &variable.ty)))
    }
}

/// The initializer of a local number that never changes, if that is made of constants.
fn local_constant(unit: &Unit, id: VariableId, depth: usize) -> Option<&tree::Expr> {
    use tree::ExprKind::*;
    let variable = &unit.variables[id];
    let is_fixed =
        !variable.is_static && !variable.is_modified && variable.ty.as_scalar().is_some();
    let [(_, value)] = &variable.initializer.as_deref().filter(|_| is_fixed && depth > 0)?[..]
    else {
        return None;
    };
    let mut varies = |node: Node| match node {
        Node::Expr(expr @ tree::Expr { kind: Variable(other), .. }) => {
            expr.evaluate(unit).is_none() && local_constant(unit, *other, depth - 1).is_none()
        }
        Node::Expr(expr) => !matches!(
            expr.kind,
            Const(_)
                | Convert { .. }
                | Binary(..)
                | Compare(..)
                | Conditional(_)
                | Unary(UnOp::Neg | UnOp::Not, _)
        ),
        Node::Stmt(_) => true,
    };
    (!Node::Expr(value).any(&mut varies)).then_some(value)
}

pub(super) fn assigned(block: &[loops::Stmt]) -> FxHashSet<VarId> {
    loops::walk::assigned_vars(block).into_iter().collect()
}

/// Arguments are given by name, and `f(float *a, int a_len)` has two that are called `a_len`. The
/// variables of the C keep their names.
fn name_inputs_apart(kernel: &mut Kernel) {
    let mut taken = FxHashSet::default();
    let mut inputs = Vec::from_iter(kernel.inputs());
    inputs.sort_by_key(|&it| kernel.pointer_parts.iter().any(|part| it == Param::Scalar(part.0)));
    for input in inputs {
        let name = match input {
            Param::Scalar(var) => &mut kernel.vars[var].name,
            Param::Array(array) => &mut kernel.arrays[array].name,
        };
        let base = name.clone();
        for number in 2.. {
            if taken.insert(name.clone()) {
                break;
            }
            *name = format!("{base}_{number}");
        }
    }
}

/// Keeps the parameters that the kernel uses, and those in `kept`. Then lists the sizes.
fn keep_used_params(kernel: &mut Kernel, kept: Vec<Param>) {
    let (mut vars, mut arrays) = (FxHashSet::default(), FxHashSet::default());
    walk_exprs(&kernel.body, &mut |expr| match &expr.kind {
        loops::ExprKind::Var(var) => _ = vars.insert(*var),
        loops::ExprKind::Load(place) => _ = arrays.insert(place.array),
        _ => {}
    });
    walk_stmts(&kernel.body, &mut |stmt| match &stmt.kind {
        StmtKind::Store(loops::Place { array, .. }, _) | StmtKind::Alloc { array, .. } => {
            arrays.insert(*array);
        }
        _ => {}
    });
    for param in kept {
        match param {
            Param::Scalar(var) => vars.insert(var),
            Param::Array(array) => arrays.insert(array),
        };
    }
    let mut extents: Vec<VarId> = Vec::new();
    for extent in arrays.iter().flat_map(|&array| &kernel.arrays[array].shape) {
        extent.walk(&mut |part| extents.extend(part.as_var()));
    }
    vars.extend(extents);
    // An array stays for the sake of a size that only it gives.
    let scalars: FxHashSet<VarId> = kernel.scalar_inputs().collect();
    let sizes_of = |array: ArrayId| {
        let alone = kernel.arrays[array].shape.iter().filter_map(Expr::as_var);
        alone.filter(|var| !scalars.contains(var))
    };
    let mut sizes = Vec::new();
    let mut params = kernel.params.clone();
    params.retain(|param| match *param {
        Param::Scalar(var) => vars.contains(&var),
        Param::Array(array) => {
            let new: Vec<VarId> = sizes_of(array).filter(|size| !sizes.contains(size)).collect();
            let stays = arrays.contains(&array) || new.iter().any(|size| vars.contains(size));
            for size in new.into_iter().filter(|_| stays) {
                if !sizes.contains(&size) {
                    sizes.push(size);
                }
            }
            stays
        }
    });
    kernel.pointer_parts.retain_mut(|(var, part)| {
        if let PointerPart::IsNull(array) = part {
            array.take_if(|array| !params.contains(&Param::Array(*array)));
        }
        params.contains(&Param::Scalar(*var))
    });
    (kernel.params, kernel.sizes) = (params, sizes);
}
