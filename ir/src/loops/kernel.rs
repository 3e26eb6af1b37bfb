//! Kernels, and the variables and arrays that they declare.

use std::sync::Arc;

use super::{Block, Expr, ExprKind, Stmt, StmtKind, walk};
use crate::{Arena, Element, Record, Scalar, Source, Span, Value, define_id};

define_id!(VarId);
define_id!(ArrayId);
define_id!(
    /// Names one loop or block of a kernel. A copy of it gets a new label.
    Label
);

/// What a source file holds once its functions and constants are inlined.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// Each with the span of its name.
    pub records: Vec<(Arc<Record>, Span)>,
    pub kernels: Vec<Kernel>,
}

#[derive(Clone, Debug, Default)]
pub struct Kernel {
    pub name: String,
    /// The span of the name.
    pub span: Span,
    pub params: Vec<Param>,
    /// The `i64` sizes, in the order in which they first stand alone as an extent.
    pub sizes: Vec<VarId>,
    /// The scalar parameters that stand for something about a pointer of imported C.
    pub pointer_parts: Vec<(VarId, PointerPart)>,
    /// The parameters of which only the elements that the kernel as written touches are known to exist,
    /// as with a pointer of C. Their first extent serves only to test for overlap.
    pub unsized_arrays: Vec<ArrayId>,
    /// Whether other threads may own the elements that the kernel as written does not store to.
    pub shares_memory: bool,
    pub results: Vec<Scalar>,
    /// Every variable and local array is declared once, and used only in the rest of that block.
    pub vars: Arena<VarId, Var>,
    pub arrays: Arena<ArrayId, Array>,
    /// The names of the labels, where the source gave one.
    pub labels: Arena<Label, Option<String>>,
    /// Runs after [`Kernel::entry_checks`].
    pub body: Block,
    /// The text that messages quote. Only a kernel that is [for reports](Kernel::for_reports) has it.
    pub source: Option<Arc<Source>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Param {
    Scalar(VarId),
    /// An array, or a record as an array of rank 0.
    Array(ArrayId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PointerPart {
    /// The subscript in this array at which the pointer lies.
    Position(ArrayId),
    /// Whether it is null. A pointer to a struct that is passed member by member has no array.
    IsNull(Option<ArrayId>),
}

#[derive(Clone, Debug)]
pub struct Var {
    /// Not unique; the printer makes it so.
    pub name: String,
    pub ty: Scalar,
    /// Only a mutable variable may be assigned.
    pub mutable: bool,
    /// The only value that a caller may give for this size or scalar parameter.
    pub fixed: Option<Value>,
    /// The array of which a pass keeps an element here, from one iteration to a later one.
    pub element_of: Option<ArrayId>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Array {
    pub name: String,
    pub element: Element,
    /// `i64` expressions of immutable variables and constants, so they never change while the array
    /// lives. Those of a local array cannot fail.
    pub shape: Vec<Expr>,
    /// The bytes from one element to the next along each dimension, each a constant or an immutable
    /// variable. `None` is dense and row-major, and only a parameter or a view can be otherwise.
    /// The passes take the elements of an array that is written to share no byte.
    pub strides: Option<Vec<Expr>>,
    pub storage: Storage,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Storage {
    /// May start at any address and overlap any other parameter.
    Param { access: Access, restrict: bool },
    /// Declared by a [`StmtKind::Alloc`](super::StmtKind::Alloc).
    Local,
    /// Memory that the host owns, at the address that this immutable variable holds. It is declared
    /// like a local array, and may overlap any other view or parameter.
    View { address: VarId },
    /// Read-only, with these bytes.
    Constant(Arc<[u8]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Mut,
    /// `Mut` that the caller may leave out.
    Out,
}

impl Array {
    pub fn dense(
        name: impl Into<String>,
        element: Element,
        shape: Vec<Expr>,
        storage: Storage,
        span: Span,
    ) -> Array {
        Array { name: name.into(), element, shape, strides: None, storage, span }
    }

    /// The extents, then any strides.
    pub fn geometry(&self) -> impl Iterator<Item = &Expr> {
        self.shape.iter().chain(self.strides.iter().flatten())
    }

    pub fn is_param(&self) -> bool {
        matches!(self.storage, Storage::Param { .. })
    }

    pub fn is_restrict(&self) -> bool {
        matches!(self.storage, Storage::Param { restrict: true, .. })
    }

    /// Whether another array may have the same memory.
    pub fn may_be_shared(&self) -> bool {
        matches!(self.storage, Storage::Param { restrict: false, .. } | Storage::View { .. })
    }

    pub fn is_writable(&self) -> bool {
        !matches!(self.storage, Storage::Param { access: Access::Read, .. } | Storage::Constant(_))
    }
}

impl Kernel {
    pub fn new_var(&mut self, name: &str, ty: Scalar, mutable: bool, span: Span) -> VarId {
        self.vars.push(Var {
            name: name.to_owned(),
            ty,
            mutable,
            fixed: None,
            element_of: None,
            span,
        })
    }

    pub fn new_label(&mut self) -> Label {
        self.labels.push(None)
    }

    /// A label that nothing in the kernel has, for a loop that is only imagined.
    pub fn unused_label(&self) -> Label {
        Label(self.labels.len() as u32)
    }

    /// An expression that reads `var`.
    pub fn read(&self, var: VarId) -> Expr {
        Expr::new(ExprKind::Var(var), self.vars[var].ty, self.vars[var].span)
    }

    pub fn array_params(&self) -> impl Iterator<Item = ArrayId> + Clone {
        self.params.iter().filter_map(|param| match param {
            Param::Array(array) => Some(*array),
            Param::Scalar(_) => None,
        })
    }

    /// The parameters, then the sizes.
    pub fn inputs(&self) -> impl Iterator<Item = Param> {
        self.params.iter().copied().chain(self.sizes.iter().copied().map(Param::Scalar))
    }

    /// The inputs that a caller in C passes, where a pointer itself says whether it is null.
    pub fn c_inputs(&self) -> impl Iterator<Item = Param> {
        self.inputs()
            .filter(|&input| self.null_flags().all(|(flag, _)| input != Param::Scalar(flag)))
    }

    /// Each parameter that says whether an array is null, with that array.
    pub fn null_flags(&self) -> impl Iterator<Item = (VarId, ArrayId)> {
        self.pointer_parts.iter().filter_map(|&(var, part)| match part {
            PointerPart::IsNull(array) => Some((var, array?)),
            PointerPart::Position(_) => None,
        })
    }

    /// The scalar parameters, then the sizes.
    pub fn scalar_inputs(&self) -> impl Iterator<Item = VarId> {
        let params = self.params.iter().filter_map(|param| match param {
            Param::Scalar(var) => Some(*var),
            Param::Array(_) => None,
        });
        params.chain(self.sizes.iter().copied())
    }

    /// Whether `stmt` itself is a [`StmtKind::Call`] or declares a view. The passes know neither,
    /// so a kernel that has one, a *driver*, is lowered as it is written.
    pub fn needs_host(&self, stmt: &Stmt) -> bool {
        match stmt.kind {
            StmtKind::Alloc { array, .. } => self.arrays[array].storage != Storage::Local,
            _ => matches!(stmt.kind, StmtKind::Call(..)),
        }
    }

    pub fn is_driver(&self) -> bool {
        walk::any_stmt(&self.body, &|stmt| self.needs_host(stmt))
    }

    /// Whether every element within the extents of `array` may be read.
    pub fn is_sized(&self, array: ArrayId) -> bool {
        !self.unsized_arrays.contains(&array)
    }

    /// Whether a write through one of two different arrays can show through the other.
    pub fn may_overlap(&self, a: ArrayId, b: ArrayId) -> bool {
        let (first, second) = (&self.arrays[a], &self.arrays[b]);
        a != b
            && first.may_be_shared()
            && second.may_be_shared()
            && (first.is_writable() || second.is_writable())
    }
}
