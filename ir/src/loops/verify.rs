//! Checks the invariants of the loop IR, which every pass may rely on and must keep.
//!
//! 1. Each variable, label and parameter or local array is declared at most once, and is used only
//!    where that declaration is in scope.
//! 2. Sizes and loop variables are immutable `i64`s, and scalar parameters are immutable. Only a
//!    mutable variable is assigned, and only a writable array is stored to.
//! 3. Only a size or a scalar parameter has a fixed value, which is of its type.
//! 4. Extents are `i64`s that read neither a mutable variable nor memory that can change. Those of
//!    a local array cannot fail. A constant array has constant extents and exactly that many bytes.
//!    Only a parameter or a view has strides. They and the address of a view cannot change either.
//! 5. Every expression has the type that its operands give it, and every operation accepts its
//!    type. Nothing converts to `bool`. A bitcast is between a float and its unsigned integer.
//! 6. Only a float `+`, `-` or `*` is `fast`.
//! 7. A place has one `i64` subscript for each dimension on the way to a scalar. In a relation it
//!    may stop short.
//! 8. Conditions are `bool`s. Bounds and steps are `i64`s, and no step is the constant 0. The values
//!    that a requirement reports are `i64`s that cannot fail.
//! 9. `break` names a loop or a block around it, and `continue` a loop.
//! 10. `return` gives the kernel's results, and a kernel that has any does not run off its end.

use super::{
    ArrayId, Expr, ExprKind, Kernel, Label, Place, Stmt, StmtKind, Storage, VarId, walk_stmts,
};
use crate::{Arena, BinOp, Element, Scalar};

type Verdict = Result<(), String>;

macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)*));
        }
    };
}

/// Describes the first invariant that `kernel` breaks.
pub fn verify(kernel: &Kernel) -> Verdict {
    let mut verifier = Verifier {
        kernel,
        vars: kernel.vars.side_table(Scope::Undeclared),
        arrays: kernel.arrays.side_table(Scope::Undeclared),
        labels: kernel.labels.side_table(Scope::Undeclared),
        loops: Vec::new(),
    };
    verifier.kernel().map_err(|problem| format!("in `{}`: {problem}", kernel.name))
}

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Undeclared,
    Open,
    Closed,
}

impl Scope {
    fn open(&mut self, name: &str) -> Verdict {
        ensure!(*self == Scope::Undeclared, "`{name}` is declared twice");
        *self = Scope::Open;
        Ok(())
    }

    fn require_open(self, name: &str) -> Verdict {
        ensure!(self == Scope::Open, "`{name}` is used outside its scope");
        Ok(())
    }
}

struct Verifier<'a> {
    kernel: &'a Kernel,
    vars: Arena<VarId, Scope>,
    arrays: Arena<ArrayId, Scope>,
    labels: Arena<Label, Scope>,
    /// The loops around the current statement.
    loops: Vec<Label>,
}

impl Verifier<'_> {
    fn kernel(&mut self) -> Verdict {
        let kernel = self.kernel;
        for input in kernel.scalar_inputs() {
            let var = &kernel.vars[input];
            self.vars[input].open(&var.name)?;
            ensure!(!var.mutable, "the input `{}` is mutable", var.name);
            let ty = if kernel.sizes.contains(&input) { Scalar::I64 } else { var.ty };
            ensure!(var.ty == ty, "the size `{}` is no `i64`", var.name);
            let fixed = var.fixed.map_or(ty, |value| value.ty());
            ensure!(fixed == ty, "`{}` is fixed to a value of type {fixed}", var.name);
        }
        for (id, array) in kernel.arrays.iter() {
            if let Storage::Constant(bytes) = &array.storage {
                let size = array.shape.iter().try_fold(array.element.size(), |size, extent| {
                    size.checked_mul(extent.as_int()?.try_into().ok()?)
                });
                ensure!(size == Some(bytes.len() as u64), "`{}` has the wrong size", array.name);
                self.declare_array(id)?;
            }
        }
        for array in kernel.array_params() {
            ensure!(kernel.arrays[array].is_param(), "{array:?} is not stored as a parameter");
            self.declare_array(array)?;
        }
        self.block(&kernel.body)?;
        ensure!(kernel.results.is_empty() || !can_finish(&kernel.body), "a `return` is missing");
        Ok(())
    }

    fn declare_array(&mut self, id: ArrayId) -> Verdict {
        let (kernel, array) = (self.kernel, &self.kernel.arrays[id]);
        if let Some(strides) = &array.strides {
            let is_owned = matches!(array.storage, Storage::Local | Storage::Constant(_));
            let is_plain = |stride: &Expr| stride.as_var().is_some() || stride.as_int().is_some();
            let fit = strides.len() == array.shape.len() && strides.iter().all(is_plain);
            ensure!(fit && !is_owned, "`{}` cannot have these strides", array.name);
        }
        let address = match array.storage {
            Storage::View { address } => Some(kernel.read(address)),
            _ => None,
        };
        for extent in array.geometry().chain(&address) {
            self.typed(extent, Scalar::I64, "an extent")?;
            let can_change = extent.any(&mut |part| match &part.kind {
                ExprKind::Var(var) => kernel.vars[*var].mutable,
                ExprKind::Load(place) => {
                    !matches!(kernel.arrays[place.array].storage, Storage::Constant(_))
                }
                _ => false,
            });
            ensure!(!can_change, "an extent of `{}` can change", array.name);
            ensure!(
                array.is_param() || !extent.can_fail(),
                "an extent of `{}` can fail",
                array.name
            );
        }
        self.arrays[id].open(&array.name)
    }

    fn declare_var(&mut self, id: VarId) -> Verdict {
        let var = &self.kernel.vars[id];
        ensure!(var.fixed.is_none(), "`{}` is fixed, but it is no input", var.name);
        self.vars[id].open(&var.name)
    }

    fn declare_immutable_i64(&mut self, id: VarId) -> Verdict {
        let var = &self.kernel.vars[id];
        ensure!(var.ty == Scalar::I64 && !var.mutable, "`{}` is no immutable i64", var.name);
        self.declare_var(id)
    }

    fn block(&mut self, block: &[Stmt]) -> Verdict {
        block.iter().try_for_each(|stmt| self.stmt(stmt))?;
        for stmt in block {
            match stmt.kind {
                StmtKind::Let(var, _) | StmtKind::Call(var, _) => self.vars[var] = Scope::Closed,
                StmtKind::Alloc { array, .. } => self.arrays[array] = Scope::Closed,
                _ => {}
            }
        }
        Ok(())
    }

    fn stmt(&mut self, stmt: &Stmt) -> Verdict {
        let kernel = self.kernel;
        match &stmt.kind {
            StmtKind::Let(id, value) => {
                self.typed(value, kernel.vars[*id].ty, &kernel.vars[*id].name)?;
                self.declare_var(*id)?;
            }
            StmtKind::Assign(id, value) => {
                let var = &kernel.vars[*id];
                self.vars[*id].require_open(&var.name)?;
                ensure!(var.mutable, "`{}` is assigned, but it is immutable", var.name);
                self.typed(value, var.ty, &var.name)?;
            }
            StmtKind::Store(place, value) => {
                let array = &kernel.arrays[place.array];
                ensure!(array.is_writable(), "`{}` is stored to, but it is read-only", array.name);
                self.typed(value, self.scalar_place(place)?, &array.name)?;
            }
            StmtKind::Alloc { array, .. } => {
                let storage = &kernel.arrays[*array].storage;
                ensure!(
                    matches!(storage, Storage::Local | Storage::View { .. }),
                    "{array:?} is not local"
                );
                self.declare_array(*array)?;
            }
            StmtKind::If { condition, then, otherwise } => {
                self.typed(condition, Scalar::Bool, "a condition")?;
                self.block(then)?;
                self.block(otherwise)?;
            }
            StmtKind::For(for_loop) => {
                for bound in [&for_loop.start, &for_loop.end, &for_loop.step] {
                    self.typed(bound, Scalar::I64, "a bound or a step")?;
                }
                ensure!(for_loop.step.as_int() != Some(0), "a step is the constant 0");
                self.declare_immutable_i64(for_loop.var)?;
                self.loop_body(for_loop.label, &for_loop.body)?;
                self.vars[for_loop.var] = Scope::Closed;
            }
            StmtKind::While(while_loop) => {
                self.typed(&while_loop.condition, Scalar::Bool, "a condition")?;
                self.loop_body(while_loop.label, &while_loop.body)?;
            }
            StmtKind::Block(label, body) => self.labelled(*label, body)?,
            StmtKind::Break(label) => self.labels[*label].require_open(&format!("{label:?}"))?,
            StmtKind::Continue(label) => {
                ensure!(self.loops.contains(label), "`continue` is not inside the loop {label:?}");
            }
            StmtKind::Return(values) => {
                ensure!(values.len() == kernel.results.len(), "`return` has the wrong arity");
                for (value, &ty) in values.iter().zip(&kernel.results) {
                    self.typed(value, ty, "a result")?;
                }
            }
            StmtKind::Call(result, operands) => {
                operands.iter().try_for_each(|it| self.typed(it, Scalar::I64, "a call"))?;
                self.declare_immutable_i64(*result)?;
            }
            StmtKind::Require(requirement) => {
                self.typed(&requirement.condition, Scalar::Bool, "a requirement")?;
                for value in &requirement.values {
                    self.typed(value, Scalar::I64, "the value of a fault")?;
                    ensure!(!value.can_fail(), "the value of a fault can fail");
                }
            }
        }
        Ok(())
    }

    fn loop_body(&mut self, label: Label, body: &[Stmt]) -> Verdict {
        self.loops.push(label);
        self.labelled(label, body)?;
        self.loops.pop();
        Ok(())
    }

    fn labelled(&mut self, label: Label, body: &[Stmt]) -> Verdict {
        self.labels[label].open(&format!("{label:?}"))?;
        self.block(body)?;
        self.labels[label] = Scope::Closed;
        Ok(())
    }

    /// Checks `expr`, and that it has the type that its `role` calls for.
    fn typed(&self, expr: &Expr, expected: Scalar, role: &str) -> Verdict {
        let ty = expr.ty;
        ensure!(ty == expected, "{role} needs {expected}, but is given {ty} at {:?}", expr.span);
        let actual = self.type_from_operands(expr)?;
        ensure!(actual == ty, "{role} is marked {ty}, but it is {actual} at {:?}", expr.span);
        let arithmetic =
            matches!(expr.kind, ExprKind::Binary(BinOp::Add | BinOp::Sub | BinOp::Mul, ..));
        ensure!(!expr.fast || (arithmetic && ty.is_float()), "{:?} cannot be fast", expr.kind);
        Ok(())
    }

    fn type_from_operands(&self, expr: &Expr) -> Result<Scalar, String> {
        let ty = expr.ty;
        match &expr.kind {
            ExprKind::Const(value) => return Ok(value.ty()),
            ExprKind::Var(var) => {
                self.vars[*var].require_open(&self.kernel.vars[*var].name)?;
                return Ok(self.kernel.vars[*var].ty);
            }
            ExprKind::Load(place) => return self.scalar_place(place),
            ExprKind::Unary(op, a) => {
                ensure!(op.accepts(ty), "`{}` is applied to {ty}", op.name());
                self.typed(a, ty, op.name())?;
            }
            ExprKind::Binary(op, a, b) => {
                ensure!(op.accepts(ty), "`{}` is applied to {ty}", op.name());
                self.typed(a, ty, op.name())?;
                self.typed(b, ty, op.name())?;
            }
            ExprKind::Compare(op, a, b) => {
                self.typed(a, a.ty, op.symbol())?;
                self.typed(b, a.ty, op.symbol())?;
                return Ok(Scalar::Bool);
            }
            ExprKind::Fma(parts) => {
                ensure!(ty.is_float(), "`fma` is applied to {ty}");
                parts.iter().try_for_each(|part| self.typed(part, ty, "fma"))?;
            }
            ExprKind::Cast(a) => {
                ensure!(ty != Scalar::Bool, "{} is converted to bool", a.ty);
                self.typed(a, a.ty, "a cast")?;
            }
            ExprKind::Bitcast(a) => {
                let pairs = |float: Scalar, bits| float.is_float() && float.unsigned() == bits;
                ensure!(pairs(a.ty, ty) || pairs(ty, a.ty), "{} is bitcast to {ty}", a.ty);
                self.typed(a, a.ty, "a bitcast")?;
            }
            ExprKind::Select(parts) => {
                self.typed(&parts[0], Scalar::Bool, "a condition")?;
                parts[1..].iter().try_for_each(|arm| self.typed(arm, ty, "an arm"))?;
            }
            ExprKind::Relation(relation, places) => {
                places.iter().try_for_each(|place| self.place(place).map(drop))?;
                return Ok(relation.ty());
            }
            ExprKind::Exact(condition) => {
                self.typed(condition, Scalar::Bool, "exact")?;
                return Ok(Scalar::Bool);
            }
        }
        Ok(ty)
    }

    fn scalar_place(&self, place: &Place) -> Result<Scalar, String> {
        let name = &self.kernel.arrays[place.array].name;
        self.place(place)?.ok_or_else(|| format!("a place in `{name}` stops short of a scalar"))
    }

    /// Gives the type of `place` if it is a scalar.
    fn place(&self, place: &Place) -> Result<Option<Scalar>, String> {
        let array = &self.kernel.arrays[place.array];
        let (name, subscripts) = (&array.name, place.subscripts.len());
        self.arrays[place.array].require_open(name)?;
        place.indices().try_for_each(|index| self.typed(index, Scalar::I64, "a subscript"))?;
        let (mut element, mut rank) = (&array.element, array.shape.len());
        for &field in &place.fields {
            ensure!(rank <= subscripts, "a field of `{name}` comes before a subscript");
            let Element::Record(record) = element else {
                return Err(format!("a scalar in `{name}` has no fields"));
            };
            ensure!(field < record.fields.len(), "`{}` has no field {field}", record.name);
            element = &record.fields[field].element;
            rank += record.fields[field].shape.len();
        }
        ensure!(subscripts <= rank, "a place in `{name}` has too many subscripts");
        Ok(element.as_scalar().filter(|_| subscripts == rank))
    }
}

/// Whether control may reach the end of `block`.
fn can_finish(block: &[Stmt]) -> bool {
    let is = |condition: &Expr, value: bool| condition.as_const() == Some(value.into());
    block.iter().all(|stmt| match &stmt.kind {
        StmtKind::Return(_) | StmtKind::Break(_) | StmtKind::Continue(_) => false,
        StmtKind::Require(requirement) => !is(&requirement.condition, false),
        StmtKind::If { then, otherwise, .. } => can_finish(then) || can_finish(otherwise),
        StmtKind::While(forever) if is(&forever.condition, true) => {
            breaks(&forever.body, forever.label)
        }
        StmtKind::Block(label, body) => can_finish(body) || breaks(body, *label),
        _ => true,
    })
}

fn breaks(block: &[Stmt], label: Label) -> bool {
    let mut found = false;
    walk_stmts(block, &mut |stmt| found |= matches!(stmt.kind, StmtKind::Break(to) if to == label));
    found
}
