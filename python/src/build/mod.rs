//! The typed builder through which the translator makes the loop IR of one function.
//!
//! The translator gives each operation on arrays a loop nest and a temporary of its own. A finished
//! [`Draft`] then goes through three steps: [`fuse`] removes temporaries, [`usual`] versions the
//! nests that may broadcast, and [`outline`] parts the loops from what needs the host.

mod expr;
mod fuse;
pub mod guards;
mod in_place;
pub mod outline;
mod stmt;
mod usual;

use std::sync::Arc;

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use stripmine::Access;
use stripmine_ir::loops::{
    self, Array, ArrayId, Kernel, Label, Param, Stmt, StmtKind, Storage, VarId, walk,
};
use stripmine_ir::{Record, Scalar, Span};

pub use expr::Expr;
pub use fuse::Fate;
use guards::Guards;
pub use stmt::Statement;

use crate::call::{CONTEXT_WORD, Example};

/// A kernel, with what the steps after the translation must know beside it.
#[derive(Default)]
pub struct Draft {
    pub kernel: Kernel,
    /// The word of the arguments that each input takes.
    pub words: FxHashMap<Param, usize>,
    /// The variable that holds the address of an array, if anything asked for it.
    addresses: FxHashMap<ArrayId, VarId>,
    /// The mutable variables that keep memory of the host alive.
    owners: FxHashSet<VarId>,
    /// The conditions that nearly always hold.
    usual: FxHashSet<VarId>,
    /// The local arrays that may be fused, each with whether computing it may fail.
    temporaries: FxHashMap<ArrayId, bool>,
    /// The outermost loops of the nests that assign to an array. Their iterations have no order.
    assignments: FxHashSet<Label>,
    /// The origins of the loops that the user wrote.
    written_loops: FxHashSet<Span>,
    /// Whether two elements of one parameter may share a byte.
    pub overlaps_itself: bool,
    guards: Guards,
}

impl Draft {
    fn input(&mut self, word: usize, name: &str, ty: Scalar, span: Span) -> VarId {
        let var = self.kernel.new_var(name, ty, false, span);
        self.kernel.params.push(Param::Scalar(var));
        self.words.insert(Param::Scalar(var), word);
        var
    }

    /// The address of the call's [`Context`](crate::run::Context).
    fn context(&mut self) -> loops::Expr {
        let known = self.words.iter().find_map(|pair| match pair {
            (&Param::Scalar(var), &CONTEXT_WORD) => Some(var),
            _ => None,
        });
        let span = self.kernel.span;
        let var = known.unwrap_or_else(|| self.input(CONTEXT_WORD, "host", Scalar::I64, span));
        self.kernel.read(var)
    }

    /// That of the first element. Asking for it makes a local array one that the host allocates.
    fn address(&mut self, id: ArrayId) -> loops::Expr {
        if let Some(&var) = self.addresses.get(&id) {
            return self.kernel.read(var);
        }
        let Array { name, storage, span, .. } = self.kernel.arrays[id].clone();
        let name = format!("{name}_address");
        let var = match storage {
            Storage::Constant(bytes) => {
                return loops::Expr::int(bytes.as_ptr().expose_provenance() as i64);
            }
            Storage::View { address } => return self.kernel.read(address),
            Storage::Local => self.kernel.new_var(&name, Scalar::I64, false, span),
            Storage::Param { .. } => {
                self.input(self.words[&Param::Array(id)], &name, Scalar::I64, span)
            }
        };
        self.addresses.insert(id, var);
        self.kernel.read(var)
    }

    /// The words of the call for which the function is compiled.
    pub fn example(&self) -> &[u64] {
        &self.guards.example
    }

    /// A word that stands for an input of a region in that call, unless only the run can tell.
    pub fn in_example(&self, input: &loops::Expr) -> Option<u64> {
        let known = self.guards.peek(&self.kernel, &self.words, input).map(|value| value.bits());
        // A new array overlaps no other, and no guard tests a float.
        let allocated = self.addresses.iter().find(|pair| input.as_var() == Some(*pair.1));
        let apart = allocated.map(|(array, _)| (1 << 60) + (u64::from(array.0) << 44));
        known.or(apart).or(input.ty.is_float().then_some(0))
    }

    /// Whether only a driver can run `block`.
    fn needs_host(&self, block: &[Stmt]) -> bool {
        walk::any_stmt(block, &|stmt| match stmt.kind {
            StmtKind::Alloc { array, .. } if self.addresses.contains_key(&array) => true,
            _ => self.kernel.needs_host(stmt),
        })
    }
}

/// What an array holds.
#[pyclass(frozen, module = "stripmine._native")]
pub struct Element(stripmine_ir::Element);

#[pymethods]
impl Element {
    #[new]
    fn new(scalar: &str) -> PyResult<Element> {
        Ok(Element(stripmine_ir::Element::Scalar(scalar_named(scalar)?)))
    }

    /// A packed record. Each field has a name, an element and a shape.
    #[staticmethod]
    fn record(name: String, fields: Vec<(String, Py<Element>, Vec<u64>)>) -> PyResult<Element> {
        let fields = fields.into_iter().map(|(name, it, shape)| (name, it.get().0.clone(), shape));
        let record = Record::new(name, true, fields);
        let record = record.ok_or_else(|| PyValueError::new_err("the record is too large"))?;
        Ok(Element(stripmine_ir::Element::Record(Arc::new(record))))
    }
}

/// Arrays and labels go by their numbers.
#[pyclass(module = "stripmine._native")]
pub struct Builder {
    draft: Draft,
    /// The origin of what is built next.
    span: Span,
    /// That of the assignment which it is part of, if any.
    assignment: Span,
}

#[pymethods]
impl Builder {
    #[new]
    fn new(name: String, origin: (u32, u32), example: &Example) -> Builder {
        let span = Span { start: origin.0, end: origin.1 };
        let draft = Draft {
            kernel: Kernel { name, span, ..Kernel::default() },
            guards: Guards::new(example.words().to_vec()),
            ..Draft::default()
        };
        Builder { draft, span, assignment: Span::default() }
    }

    #[setter]
    fn set_assignment(&mut self, origin: (u32, u32)) {
        self.assignment = Span { start: origin.0, end: origin.1 };
    }

    #[setter]
    fn set_origin(&mut self, origin: (u32, u32)) {
        self.span = Span { start: origin.0, end: origin.1 };
    }

    /// How many variables and arrays there are so far. Later ones have higher numbers.
    fn counts(&self) -> (usize, usize) {
        (self.draft.kernel.vars.len(), self.draft.kernel.arrays.len())
    }

    fn input(&mut self, word: usize, name: &str, ty: &str) -> PyResult<Expr> {
        let var = self.draft.input(word, name, scalar_named(ty)?, self.span);
        Ok(self.read(var))
    }

    fn size(&mut self, word: usize, name: &str, fixed: Option<i64>) -> Expr {
        let var = self.draft.kernel.new_var(name, Scalar::I64, false, self.span);
        self.draft.kernel.vars[var].fixed = fixed.map(Into::into);
        self.draft.kernel.sizes.push(var);
        self.draft.words.insert(Param::Scalar(var), word);
        self.read(var)
    }

    fn parameter(
        &mut self,
        word: usize,
        name: &str,
        element: &Element,
        shape: Vec<Py<Expr>>,
        strides: Option<Vec<Py<Expr>>>,
    ) -> u32 {
        let storage = Storage::Param { access: Access::Read, restrict: false };
        let array = self.array(name, element, &shape, strides, storage);
        self.draft.kernel.params.push(Param::Array(array));
        self.draft.words.insert(Param::Array(array), word);
        array.0
    }

    fn constant(
        &mut self,
        name: &str,
        element: &Element,
        shape: Vec<Py<Expr>>,
        bytes: &[u8],
    ) -> u32 {
        self.array(name, element, &shape, None, Storage::Constant(bytes.into())).0
    }

    fn local(&mut self, name: &str, element: &Element, shape: Vec<Py<Expr>>) -> u32 {
        self.array(name, element, &shape, None, Storage::Local).0
    }

    fn view(
        &mut self,
        address: &Expr,
        name: &str,
        element: &Element,
        shape: Vec<Py<Expr>>,
        strides: Option<Vec<Py<Expr>>>,
    ) -> PyResult<u32> {
        let storage = Storage::View { address: address.var()? };
        Ok(self.array(name, element, &shape, strides, storage).0)
    }

    fn address(&mut self, array: u32) -> Expr {
        let address = self.draft.address(ArrayId(array));
        self.expr(address)
    }

    /// Lets the kernel write a parameter, whose elements may share bytes if it `overlaps_itself`.
    fn allow_writes(&mut self, array: u32, overlaps_itself: bool) {
        let storage = &mut self.draft.kernel.arrays[ArrayId(array)].storage;
        if let Storage::Param { access, .. } = storage {
            *access = Access::Mut;
            self.draft.overlaps_itself |= overlaps_itself;
        }
    }

    /// Says that the nest after the declaration of `array` computes each element by itself.
    fn allow_fusion(&mut self, array: u32, may_fail: bool) {
        self.draft.temporaries.insert(ArrayId(array), may_fail);
    }

    fn forbid_fusion(&mut self, array: u32) {
        self.draft.temporaries.remove(&ArrayId(array));
    }

    fn label(&mut self) -> u32 {
        self.draft.kernel.new_label().0
    }

    fn mark_assignment(&mut self, label: u32) {
        self.draft.assignments.insert(Label(label));
    }

    /// Says that the loop with the current origin is the user's own.
    fn mark_written_loop(&mut self) {
        self.draft.written_loops.insert(self.span);
    }

    fn mark_owner(&mut self, variable: &Expr) -> PyResult<()> {
        self.draft.owners.insert(variable.var()?);
        Ok(())
    }

    fn mark_usual(&mut self, condition: &Expr) -> PyResult<()> {
        self.draft.usual.insert(condition.var()?);
        Ok(())
    }

    /// The value of an integer or a `bool` in the example, if the arguments alone decide it. The
    /// code then runs only for arguments that give the same.
    fn specialize(&mut self, value: &Expr) -> Option<i64> {
        let Draft { kernel, words, guards, .. } = &mut self.draft;
        guards.specialize(kernel, words, &value.expr).map(|value| value.as_i64())
    }
}

impl Builder {
    fn array(
        &mut self,
        name: &str,
        element: &Element,
        shape: &[Py<Expr>],
        strides: Option<Vec<Py<Expr>>>,
        storage: Storage,
    ) -> ArrayId {
        let dense = Array::dense(name, element.0.clone(), expr::all(shape), storage, self.span);
        let strides = strides.map(|strides| expr::all(&strides));
        self.draft.kernel.arrays.push(Array { strides, ..dense })
    }

    /// Ends the kernel with `body` and a `return` of `results`. Gives it with the fate of each array
    /// that was a candidate for fusion.
    pub fn finish(
        &mut self,
        body: &Bound<'_, PyAny>,
        results: &[Py<Expr>],
    ) -> PyResult<(Draft, Vec<(ArrayId, Fate)>)> {
        let (mut draft, results) = (std::mem::take(&mut self.draft), expr::all(results));
        let mut body = stmt::collect(body)?;
        draft.kernel.results = results.iter().map(|result| result.ty).collect();
        if !results.is_empty() {
            body.push(Stmt::new(StmtKind::Return(results), draft.kernel.span));
        }
        let fates = fuse::run(&mut draft, &mut body);
        usual::version(&mut draft, &mut body);
        draft.kernel.body = draft.guards.requirements(draft.kernel.span).chain(body).collect();
        Ok((draft, fates))
    }
}

/// Whether a local `array` was made before a `view`, which can only then be of it. Where a loop
/// carries a view of that array to the next iteration, the array there is a new one.
fn precedes(array: ArrayId, view: ArrayId) -> bool {
    array < view
}

fn scalar_named(name: &str) -> PyResult<Scalar> {
    Scalar::from_name(name).ok_or_else(|| misuse(format!("there is no type `{name}`")))
}

/// The error for a mistake of the translator's.
pub fn misuse(problem: impl std::fmt::Display) -> PyErr {
    PyRuntimeError::new_err(format!("this is a bug in stripmine: {problem}"))
}
