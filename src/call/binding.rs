//! The frame of one call: what was given, the sizes that follow from it, and the check that it all
//! agrees. Compiled code trusts a frame, so this check is what keeps it inside its arrays.

use smallvec::SmallVec;
use stripmine_ir::loops::interpret::Argument;
use stripmine_ir::loops::{Expr, MAX_EXTENT, Param, VarId};
use stripmine_ir::{Element, Value};

use super::extent::{evaluate, is_polynomial, solve};
use super::signature::UNKNOWN;
use crate::{ArgumentError, Parameter, Signature};

/// In the `given` slot of an array whose shape is known, but not the length of its memory.
const SHAPE_ONLY: u64 = UNKNOWN - 1;

/// The arguments of one call, as raw addresses and shapes. Parameters and sizes go by their index.
///
/// Set what is known, then [`resolve`](Binding::resolve). That gives the shape of each array that
/// was left out, which the caller allocates and [sets the address](Binding::set_address) of.
/// Nothing here allocates, unless the signature is unusually long or there is an error.
#[derive(Clone)]
pub struct Binding<'s> {
    signature: &'s Signature,
    slots: SmallVec<[u64; 36]>,
}

impl<'s> Binding<'s> {
    /// The parameters and then the sizes of a resolved call, with each array as its address.
    pub fn arguments(&self) -> Vec<Argument> {
        self.signature.arguments(&self.slots)
    }

    /// A binding that knows only the values that were fixed at compile time.
    #[inline]
    pub fn new(signature: &'s Signature) -> Binding<'s> {
        Binding { signature, slots: SmallVec::from_slice(&signature.blank) }
    }

    pub fn signature(&self) -> &'s Signature {
        self.signature
    }

    #[inline]
    pub fn set_scalar(&mut self, index: usize, value: Value) -> Result<(), ArgumentError> {
        let parameter = &self.signature.parameters[index];
        match self.signature.kernel.params[index] {
            Param::Scalar(var) if parameter.element.as_scalar() == Some(value.ty()) => {
                self.check_fixed(var, value)?;
                (self.slots[index], self.slots[parameter.given]) = (value.bits(), 1);
                Ok(())
            }
            _ => Err(wrong_type(parameter, value.ty().name().to_owned())),
        }
    }

    /// Must come before the shapes that would otherwise determine the size.
    pub fn set_size(&mut self, size: usize, value: i64) -> Result<(), ArgumentError> {
        let var = self.signature.kernel.sizes[size];
        self.check_fixed(var, value.into())?;
        if !(0..=MAX_EXTENT).contains(&value) {
            let name = self.signature.kernel.vars[var].name.clone();
            let problem = format!("is a size, so it must lie in 0..={MAX_EXTENT}, not be {value}");
            return Err(ArgumentError::Extent { name, problem });
        }
        self.slots[self.signature.size_slots().start + size] = value as u64;
        Ok(())
    }

    /// Checks that memory that holds `element`s will do for a parameter.
    #[inline]
    pub fn check_array(
        &self,
        index: usize,
        element: &Element,
        writable: bool,
    ) -> Result<(), ArgumentError> {
        let parameter = &self.signature.parameters[index];
        if parameter.access().is_none() || parameter.element != *element {
            return Err(wrong_type(parameter, format!("an array of {}", element.name())));
        }
        if parameter.is_writable() && !writable {
            return Err(ArgumentError::ReadOnly { name: parameter.name.clone() });
        }
        Ok(())
    }

    #[inline]
    pub fn set_address(&mut self, index: usize, address: *mut u8) {
        self.slots[index] = address.expose_provenance() as u64;
    }

    #[inline]
    pub fn set_shape(&mut self, index: usize, shape: &[usize]) -> Result<(), ArgumentError> {
        let parameter = &self.signature.parameters[index];
        if shape.len() != parameter.rank() || shape.iter().any(|&n| n as u64 > MAX_EXTENT as u64) {
            return Err(impossible_shape(parameter, shape));
        }
        let slots = self.slots.as_mut_slice();
        for ((extent, &found), slot) in parameter.extents.iter().zip(shape).zip(parameter.shape()) {
            slots[slot] = found as u64;
            if let Some((slot, size)) = extent.size_for(found as u64)
                && slots[slot] == UNKNOWN
            {
                slots[slot] = size;
            }
        }
        slots[parameter.given] = slots[parameter.given].min(SHAPE_ONLY);
        Ok(())
    }

    /// Says how many elements an array has, whatever its shape.
    #[inline]
    pub fn set_length(&mut self, index: usize, length: usize) -> Result<(), ArgumentError> {
        let parameter = &self.signature.parameters[index];
        self.slots[parameter.given] = (length as u64).min(SHAPE_ONLY - 1);
        if parameter.rank() == 1 && self.slots[parameter.shape().start] == UNKNOWN {
            self.set_shape(index, &[length])?;
        }
        Ok(())
    }

    /// Whether a scalar has its value, or an array its shape or length.
    #[inline]
    pub fn is_given(&self, index: usize) -> bool {
        self.slots[self.signature.parameters[index].given] != UNKNOWN
    }

    pub fn scalar(&self, index: usize) -> Option<Value> {
        let Param::Scalar(var) = self.signature.kernel.params[index] else { return None };
        self.read(var)
    }

    pub fn size(&self, size: usize) -> Option<i64> {
        self.read(self.signature.kernel.sizes[size]).map(Value::as_i64)
    }

    /// The extents of an array, once the binding is resolved.
    #[inline]
    pub fn shape(&self, index: usize) -> &[u64] {
        &self.slots[self.signature.parameters[index].shape()]
    }

    /// The number of elements of an array once the binding is resolved, unless that overflows.
    #[inline]
    pub fn length(&self, index: usize) -> Option<u64> {
        product(self.shape(index))
    }

    /// What the last call returned.
    #[inline]
    pub fn results(&self) -> impl ExactSizeIterator<Item = Value> {
        let slots = &self.slots[self.signature.result_slots()];
        slots.iter().zip(self.signature.results()).map(|(&bits, &ty)| Value::from_bits(ty, bits))
    }

    /// The values of the last call's fault.
    pub(crate) fn fault_values(&self) -> [i64; 2] {
        [0, 1].map(|k| self.slots[self.signature.result_slots().end + k] as i64)
    }

    /// The frame, for code that follows `Convention::Frame`.
    #[inline]
    pub fn frame(&mut self) -> *mut u64 {
        self.slots.as_mut_ptr()
    }

    /// The slots of that frame.
    #[inline]
    pub fn slots(&mut self) -> &mut [u64] {
        &mut self.slots[..self.signature.result_slots().end + 2]
    }

    /// Works out every size that the arguments so far determine, such as `n` from `f32[n + 2]`.
    #[inline]
    pub fn infer(&mut self) {
        while self.slots[self.signature.size_slots()].contains(&UNKNOWN) && self.infer_one() {}
    }

    /// Infers the sizes, checks each given array against them, and works out the other shapes.
    pub fn resolve(&mut self) -> Result<(), ArgumentError> {
        self.infer();
        let (signature, slots) = (self.signature, self.slots.as_mut_slice());
        let is_missing = |p: &&Parameter| p.access().is_none() && slots[p.given] == UNKNOWN;
        if let Some(parameter) = signature.parameters.iter().find(is_missing) {
            return Err(ArgumentError::Missing { name: parameter.name.clone() });
        }
        if let Some(size) = slots[signature.size_slots()].iter().position(|&n| n == UNKNOWN) {
            let name = signature.kernel.vars[signature.kernel.sizes[size]].name.clone();
            return Err(ArgumentError::UnknownSize { name });
        }
        for (index, parameter) in signature.parameters.iter().enumerate() {
            for (extent, slot) in parameter.extents.iter().zip(parameter.shape()) {
                match (extent.value(signature, slots), slots[slot]) {
                    (Some(expected @ 0..=MAX_EXTENT), UNKNOWN) => slots[slot] = expected as u64,
                    (Some(expected @ 0..), found) if found == expected as u64 => {}
                    (expected, UNKNOWN) | (expected @ None, _) => {
                        return Err(bad_extent(parameter, expected));
                    }
                    _ => {
                        let (name, expected) = (parameter.name.clone(), self.expectation(index));
                        let found = self.shape(index).to_vec();
                        return Err(ArgumentError::Shape { name, expected, found });
                    }
                }
            }
            let found = slots[parameter.given];
            if found < SHAPE_ONLY && product(&slots[parameter.shape()]) != Some(found) {
                let (name, expected) = (parameter.name.clone(), self.expectation(index));
                return Err(ArgumentError::Length { name, expected, found });
            }
        }
        Ok(())
    }

    fn read(&self, var: VarId) -> Option<Value> {
        self.signature.read(&self.slots, var)
    }

    /// Finds one more size, from an extent or a length in which it is the only unknown.
    fn infer_one(&mut self) -> bool {
        let signature = self.signature;
        for (&size, slot) in signature.kernel.sizes.iter().zip(signature.size_slots()) {
            if self.slots[slot] == UNKNOWN
                && let Some(value) =
                    (0..signature.parameters.len()).find_map(|index| self.infer_from(index, size))
            {
                self.slots[slot] = value as u64;
                return true;
            }
        }
        false
    }

    fn infer_from(&self, index: usize, size: VarId) -> Option<i64> {
        let (parameter, array) = (&self.signature.parameters[index], self.signature.array(index)?);
        let solve_product = |extents: &[Expr], found: u64| {
            if found >= SHAPE_ONLY || !extents.iter().all(|extent| is_polynomial(extent, size)) {
                return None;
            }
            let product = |guess: i64| {
                let read = |var| if var == size { Some(guess.into()) } else { self.read(var) };
                extents.iter().try_fold(1i64, |product, extent| {
                    let extent = evaluate(&self.signature.kernel, extent, &read)?;
                    Some(product.saturating_mul(extent.as_i64()))
                })
            };
            solve(product, i64::try_from(found).ok()?)
        };
        let mut dimensions = array.shape.chunks(1).zip(self.shape(index));
        dimensions
            .find_map(|(extent, &found)| solve_product(extent, found))
            .or_else(|| solve_product(&array.shape, self.slots[parameter.given]))
    }

    #[inline]
    fn check_fixed(&self, var: VarId, value: Value) -> Result<(), ArgumentError> {
        let var = &self.signature.kernel.vars[var];
        match var.fixed {
            Some(fixed) if fixed != value => Err(ArgumentError::Fixed {
                name: var.name.clone(),
                fixed: fixed.to_string(),
                found: value.to_string(),
            }),
            _ => Ok(()),
        }
    }

    /// The shape that an array should have, such as `[n + 1] = [4]`, and where its sizes came from.
    #[cold]
    fn expectation(&self, index: usize) -> String {
        let Signature { kernel, parameters, .. } = self.signature;
        let extents = parameters[index].extents.iter();
        let values: Vec<_> =
            extents.filter_map(|extent| extent.value(self.signature, &self.slots)).collect();
        let (declared, values) = (self.signature.shape_text(index), format!("{values:?}"));
        if declared == values || declared.is_empty() {
            return values;
        }
        let shape = self.signature.array(index).map_or(&[][..], |array| &array.shape);
        let reasons: Vec<_> = (kernel.sizes.iter().zip(self.signature.size_slots()))
            .filter(|&(&size, _)| shape.iter().any(|extent| extent.reads_var(size)))
            .filter_map(|(&size, slot)| {
                let var = &kernel.vars[size];
                let agrees = |other: &Parameter| {
                    other.extents.iter().zip(other.shape()).any(|(extent, found)| {
                        extent.size_for(self.slots[found]) == Some((slot, self.slots[slot]))
                    })
                };
                if var.fixed.is_some() {
                    return Some(format!("`{}` was fixed when compiling", var.name));
                }
                let mut others = (0..parameters.len()).filter(|&k| k != index && self.is_given(k));
                let origin = others.find(|&k| agrees(&parameters[k]))?;
                Some(format!("`{}` comes from `{}`", var.name, parameters[origin].name))
            })
            .collect();
        match reasons.is_empty() {
            true => format!("{declared} = {values}"),
            false => format!("{declared} = {values} ({})", reasons.join(", ")),
        }
    }
}

#[inline]
fn product(shape: &[u64]) -> Option<u64> {
    let product = shape.iter().try_fold(1u64, |product, &extent| product.checked_mul(extent));
    product.or_else(|| shape.contains(&0).then_some(0))
}

#[cold]
fn wrong_type(parameter: &Parameter, found: String) -> ArgumentError {
    let element = parameter.element.name();
    let expected = match (parameter.access(), parameter.rank()) {
        (None, _) => element.to_owned(),
        (_, 0) => format!("a record {element}"),
        _ => format!("an array of {element}"),
    };
    ArgumentError::Type { name: parameter.name.clone(), expected, found }
}

#[cold]
fn impossible_shape(parameter: &Parameter, shape: &[usize]) -> ArgumentError {
    let (name, found) = (parameter.name.clone(), shape.iter().map(|&n| n as u64).collect());
    if shape.len() != parameter.rank() {
        return ArgumentError::Rank { name, expected: parameter.rank(), found };
    }
    let problem = format!("has the shape {shape:?}, but the limit of an extent is {MAX_EXTENT}");
    ArgumentError::Extent { name, problem }
}

#[cold]
fn bad_extent(parameter: &Parameter, extent: Option<i64>) -> ArgumentError {
    let problem = match extent {
        None => "has an extent that divides by zero or reads past a constant".to_owned(),
        Some(extent @ ..0) => format!("would have a negative extent, {extent}"),
        Some(extent) => format!("would have an extent of {extent}, and the limit is {MAX_EXTENT}"),
    };
    ArgumentError::Extent { name: parameter.name.clone(), problem }
}
