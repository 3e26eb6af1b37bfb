//! What a kernel takes and gives, and where each of those lies in a frame.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use stripmine_ir::loops::interpret::Argument;
use stripmine_ir::loops::{self, Access, Param, Storage, VarId, print};
use stripmine_ir::{Element, Scalar, Value};

use super::extent::Extent;

/// The mark of a slot that has no value yet. No size, extent or length is this large.
pub(super) const UNKNOWN: u64 = u64::MAX;

/// The parameters, sizes and results of a kernel. It displays as it is declared.
///
/// ```
/// let kernel = stripmine::compile("kernel first(x: u8[n + 1, m], y: out u8[n]) -> u8 { return x[0, 0]; }")?;
/// let signature = kernel.signature();
/// assert_eq!(signature.to_string(), "first(x: u8[n + 1, m], y: out u8[n]) -> u8");
/// assert_eq!(signature.parameters()[0].rank(), 2);
/// assert!(signature.sizes().eq(["m", "n"]));
/// # Ok::<(), stripmine::Error>(())
/// ```
#[derive(Debug)]
pub struct Signature {
    pub(super) kernel: Arc<loops::Kernel>,
    pub(super) parameters: Vec<Parameter>,
    /// Each scalar parameter and size, with its slot.
    inputs: Vec<(VarId, usize)>,
    /// The frame of [`Convention::Frame`](stripmine_ir::vector::Convention::Frame) before anything
    /// is given, followed by the slots in which a binding keeps what it learns of each parameter.
    pub(super) blank: Vec<u64>,
}

/// One parameter of a kernel.
#[derive(Debug)]
pub struct Parameter {
    pub(super) name: String,
    pub(super) element: Element,
    access: Option<Access>,
    pub(super) extents: Vec<Extent>,
    /// The slot that says whether it was given, and if so with how many elements.
    pub(super) given: usize,
}

impl Parameter {
    /// The name in the source.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of a scalar, or of each element of an array.
    pub fn element(&self) -> &Element {
        &self.element
    }

    /// The number of dimensions, which is 0 for a scalar or a single record.
    pub fn rank(&self) -> usize {
        self.extents.len()
    }

    /// What the kernel may do to an array or a record. A scalar has `None`.
    pub fn access(&self) -> Option<Access> {
        self.access
    }

    /// Whether it is `mut` or `out`.
    pub fn is_writable(&self) -> bool {
        matches!(self.access, Some(Access::Mut | Access::Out))
    }

    /// The slots of its extents.
    #[inline]
    pub(super) fn shape(&self) -> Range<usize> {
        self.given + 1..self.given + 1 + self.rank()
    }
}

impl Signature {
    #[doc(hidden)]
    pub fn new(kernel: &Arc<loops::Kernel>) -> Signature {
        let first_size = kernel.params.len();
        let mut blank = vec![0; first_size + kernel.sizes.len() + kernel.results.len() + 2];
        let mut inputs: Vec<_> = kernel.sizes.iter().copied().zip(first_size..).collect();
        for &(size, slot) in &inputs {
            blank[slot] = kernel.vars[size].fixed.map_or(UNKNOWN, Value::bits);
        }
        let mut parameters = Vec::new();
        for (slot, param) in kernel.params.iter().enumerate() {
            let parameter = Parameter::new(kernel, *param, blank.len());
            blank.resize(parameter.shape().end, UNKNOWN);
            if let Param::Scalar(var) = *param {
                inputs.push((var, slot));
                if let Some(fixed) = kernel.vars[var].fixed {
                    (blank[slot], blank[parameter.given]) = (fixed.bits(), 1);
                }
            }
            parameters.push(parameter);
        }
        Signature { kernel: Arc::clone(kernel), parameters, inputs, blank }
    }

    /// The name of the kernel.
    pub fn name(&self) -> &str {
        &self.kernel.name
    }

    /// The parameters, in order.
    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// The index of the parameter `name`.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.parameters.iter().position(|parameter| parameter.name == name)
    }

    /// The names of the sizes, in the order in which they first stand alone as an extent.
    pub fn sizes(&self) -> impl ExactSizeIterator<Item = &str> {
        self.kernel.sizes.iter().map(|&size| self.kernel.vars[size].name.as_str())
    }

    /// The types of the results.
    pub fn results(&self) -> &[Scalar] {
        &self.kernel.results
    }

    /// A parameter as it is declared, such as `y: mut f32[n]`.
    pub fn declaration(&self, index: usize) -> String {
        let Parameter { name, element, access, .. } = &self.parameters[index];
        let access = match access {
            Some(Access::Mut) => "mut ",
            Some(Access::Out) => "out ",
            Some(Access::Read) | None => "",
        };
        let restrict = self.array(index).is_some_and(loops::Array::is_restrict);
        let restrict = if restrict { "restrict " } else { "" };
        format!("{name}: {access}{restrict}{}{}", element.name(), self.shape_text(index))
    }

    /// The extents of a parameter as they are declared, in brackets, or nothing if it has none.
    pub(super) fn shape_text(&self, index: usize) -> String {
        let shape = self.array(index).map_or(&[][..], |array| &array.shape);
        let extents: Vec<_> = shape.iter().map(|expr| print::expr(&self.kernel, expr)).collect();
        if extents.is_empty() { String::new() } else { format!("[{}]", extents.join(", ")) }
    }

    pub(super) fn array(&self, index: usize) -> Option<&loops::Array> {
        match self.kernel.params[index] {
            Param::Array(array) => Some(&self.kernel.arrays[array]),
            Param::Scalar(_) => None,
        }
    }

    /// The value of a scalar parameter or a size, if `slots` has it.
    pub(super) fn read(&self, slots: &[u64], var: VarId) -> Option<Value> {
        let &(_, slot) = self.inputs.iter().find(|input| input.0 == var)?;
        let mark = self.parameters.get(slot).map_or(slot, |parameter| parameter.given);
        (slots[mark] != UNKNOWN).then(|| Value::from_bits(self.kernel.vars[var].ty, slots[slot]))
    }

    #[inline]
    pub(super) fn size_slots(&self) -> Range<usize> {
        self.parameters.len()..self.parameters.len() + self.kernel.sizes.len()
    }

    /// The parameters and then the sizes in a frame, with each array as its address.
    #[doc(hidden)]
    pub fn arguments(&self, frame: &[u64]) -> Vec<Argument> {
        let argument = |(input, &slot): (Param, &u64)| match input {
            Param::Scalar(var) => {
                Argument::Scalar(Value::from_bits(self.kernel.vars[var].ty, slot))
            }
            Param::Array(_) => Argument::Array(slot as usize),
        };
        self.kernel.inputs().zip(frame).map(argument).collect()
    }

    /// The two values of a fault come right after them.
    pub(super) fn result_slots(&self) -> Range<usize> {
        self.size_slots().end..self.size_slots().end + self.kernel.results.len()
    }
}

impl Parameter {
    fn new(kernel: &loops::Kernel, param: Param, given: usize) -> Parameter {
        match param {
            Param::Scalar(var) => {
                let var = &kernel.vars[var];
                let (name, element) = (var.name.clone(), Element::Scalar(var.ty));
                Parameter { name, element, access: None, extents: Vec::new(), given }
            }
            Param::Array(array) => {
                let array = &kernel.arrays[array];
                let Storage::Param { access, .. } = array.storage else {
                    unreachable!("`{}` is among the parameters", array.name)
                };
                let (name, element) = (array.name.clone(), array.element.clone());
                let extents = array.shape.iter().map(|expr| Extent::new(kernel, expr)).collect();
                Parameter { name, element, access: Some(access), extents, given }
            }
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameters: Vec<_> = (0..self.parameters.len()).map(|k| self.declaration(k)).collect();
        write!(f, "{}({})", self.name(), parameters.join(", "))?;
        let results: Vec<_> = self.results().iter().map(|ty| ty.name()).collect();
        match results[..] {
            [] => Ok(()),
            [one] => write!(f, " -> {one}"),
            _ => write!(f, " -> ({})", results.join(", ")),
        }
    }
}
