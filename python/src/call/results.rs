//! Puts together what a function returns, from the results in its frame.
#![expect(unsafe_code)]

use std::ffi::CStr;

use pyo3::prelude::*;
use pyo3::types::{PyComplex, PyTuple};
use pyo3::{IntoPyObjectExt, ffi, intern};
use smallvec::SmallVec;
use stripmine::{Scalar, Value};

use super::arguments::Given;
use crate::build::misuse;
use crate::numpy::{Geometry, NumPy};
use crate::run::{Allocation, Heap};

type Object<'py> = Bound<'py, PyAny>;

/// Results go by their positions.
pub enum Plan {
    Constant(Py<PyAny>),
    Number(usize, Scalar),
    /// From two `f64`s.
    Complex(usize),
    /// What a function makes of a value.
    Converted(Py<PyAny>, Box<Plan>),
    /// With its class, if it is a named one.
    Tuple(Option<Py<PyAny>>, Vec<Plan>),
    /// From the owner, the address, the extents and the strides. The owner is 0 for a constant, one
    /// more than the position among the arrays that were given, or else known to the [`Heap`].
    Array {
        first: usize,
        rank: usize,
        dtype: Py<PyAny>,
        item_size: usize,
    },
    /// The result says which.
    Choice(usize, Vec<Plan>),
}

impl Plan {
    /// Reads a tuple of the name of a variant and its two parts.
    pub fn new(plan: &Object<'_>, types: &[Scalar]) -> PyResult<Plan> {
        let (name, a, b): (String, Object, Object) = plan.extract()?;
        let parts = || b.try_iter()?.map(|part| Plan::new(&part?, types)).collect::<PyResult<_>>();
        Ok(match name.as_str() {
            "constant" => Plan::Constant(a.unbind()),
            "number" => Plan::Number(a.extract()?, types[a.extract::<usize>()?]),
            "complex" => Plan::Complex(a.extract()?),
            "converted" => Plan::Converted(a.unbind(), Box::new(Plan::new(&b, types)?)),
            "tuple" => {
                Plan::Tuple((!a.is(a.py().get_type::<PyTuple>())).then(|| a.unbind()), parts()?)
            }
            "choice" => Plan::Choice(a.extract()?, parts()?),
            "array" => {
                let (numpy, (dtype, rank)) = (NumPy::get(a.py())?, b.extract::<(Object, usize)>()?);
                let (dtype, item_size) =
                    (numpy.checked_dtype(&dtype)?, numpy.identify_any(&dtype)?.size);
                Plan::Array { first: a.extract()?, rank, dtype: dtype.unbind(), item_size }
            }
            _ => return Err(misuse(format!("a result of the kind `{name}`"))),
        })
    }

    pub fn count_arrays(&self) -> usize {
        match self {
            Plan::Array { .. } => 1,
            Plan::Converted(_, plan) => plan.count_arrays(),
            Plan::Tuple(_, parts) | Plan::Choice(_, parts) => {
                parts.iter().map(Plan::count_arrays).sum()
            }
            Plan::Constant(_) | Plan::Number(..) | Plan::Complex(_) => 0,
        }
    }
}

/// What a call has left.
pub struct Results<'a, 'py> {
    pub py: Python<'py>,
    pub slots: &'a [u64],
    pub given: &'a [Given<'py>],
    pub heap: &'a mut Heap,
    /// Each owner whose memory has been handed to Python, with the object that now has it.
    pub bases: SmallVec<[(usize, Object<'py>); 2]>,
    /// Whether the plan has only one array, which may then move.
    pub is_alone: bool,
}

impl<'py> Results<'_, 'py> {
    #[inline]
    pub fn build(&mut self, plan: &Plan) -> PyResult<Object<'py>> {
        let py = self.py;
        match plan {
            Plan::Constant(object) => Ok(object.bind(py).clone()),
            &Plan::Number(at, ty) => to_object(py, Value::from_bits(ty, self.slots[at])),
            &Plan::Complex(at) => {
                let [real, imaginary] = [at, at + 1].map(|at| f64::from_bits(self.slots[at]));
                Ok(PyComplex::from_doubles(py, real, imaginary).into_any())
            }
            Plan::Converted(function, plan) => function.bind(py).call1((self.build(plan)?,)),
            Plan::Tuple(class, parts) => {
                let parts = parts.iter().map(|part| self.build(part));
                let plain = PyTuple::new(py, parts.collect::<PyResult<SmallVec<[_; 4]>>>()?)?;
                // The constructor of a named tuple may check or change what it is given.
                let named = |class| {
                    py.get_type::<PyTuple>().call_method1(intern!(py, "__new__"), (class, &plain))
                };
                class.as_ref().map_or_else(|| Ok(plain.clone().into_any()), named)
            }
            Plan::Choice(at, plans) => self.build(&plans[self.slots[*at] as usize]),
            Plan::Array { first, rank, dtype, item_size } => {
                let (slots, [owner, address]) =
                    (self.slots, [0, 1].map(|at| self.slots[first + at] as usize));
                let (shape, strides) = slots[first + 2..][..2 * rank].split_at(*rank);
                let shape: SmallVec<[usize; 8]> = shape.iter().map(|&it| it as usize).collect();
                let strides: SmallVec<[isize; 8]> = strides.iter().map(|&it| it as isize).collect();
                self.array(
                    owner,
                    dtype.bind(py),
                    *item_size,
                    Geometry { address, shape: &shape, strides: &strides },
                )
            }
        }
    }

    fn array(
        &mut self,
        owner: usize,
        dtype: &Object<'py>,
        item_size: usize,
        mut array: Geometry,
    ) -> PyResult<Object<'py>> {
        let (py, numpy) = (self.py, NumPy::get(self.py)?);
        let is_empty = array.shape.contains(&0);
        let (base, is_writable) = if owner == 0 {
            // SAFETY: a constant lives as long as the code does.
            let constant = unsafe { numpy.wrap(dtype, array, false, dtype.clone()) }?;
            return constant.call_method0(intern!(py, "copy"));
        } else if let Some(Given { object, is_writable }) = self.given.get(owner - 1) {
            let header = numpy.header(object).expect("it was given as an array");
            if is_same(header.geometry(), array) && header.dtype(py).eq(dtype)? {
                return Ok(object.clone());
            }
            // An empty slice may start anywhere.
            array.address =
                if is_empty { header.data().expose_provenance() } else { array.address };
            (object.clone(), *is_writable)
        } else if let Some((_, base)) = self.bases.iter().find(|known| known.0 == owner) {
            (base.clone(), true)
        } else {
            let mut memory =
                self.heap.take(owner).ok_or_else(|| misuse("a result has no memory"))?;
            let offset = if is_empty { 0 } else { array.address - memory.address() };
            if self.is_alone {
                let reach =
                    |(&extent, &stride): (&usize, &isize)| (extent - 1) * stride.max(0) as usize;
                let last = || array.shape.iter().zip(array.strides).map(reach).sum::<usize>();
                memory.trim(if is_empty { 0 } else { offset + last() + item_size });
            }
            array.address = memory.address() + offset;
            self.bases.push((owner, capsule(py, memory)?));
            (self.bases[self.bases.len() - 1].1.clone(), true)
        };
        // SAFETY: the code made this view of the memory of `base`, within its bounds.
        unsafe { numpy.wrap(dtype, array, is_writable, base) }
    }
}

/// The stride of a dimension with one element, or none, means nothing.
fn is_same(a: Geometry, b: Geometry) -> bool {
    let mut strides = a.shape.iter().zip(a.strides.iter().zip(b.strides));
    (a.address, a.shape) == (b.address, b.shape)
        && (a.shape.contains(&0) || strides.all(|(&extent, (a, b))| extent == 1 || a == b))
}

/// An object that frees `memory` when it goes.
fn capsule(py: Python<'_>, memory: Allocation) -> PyResult<Object<'_>> {
    const NAME: &CStr = c"stripmine.memory";
    unsafe extern "C" fn destroy(capsule: *mut ffi::PyObject) {
        // SAFETY: the capsule was made below, and goes only once.
        unsafe { libc::free(ffi::PyCapsule_GetPointer(capsule, NAME.as_ptr())) }
    }
    // SAFETY: the pointer is not null, and the name outlives the capsule.
    let capsule = unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            ffi::PyCapsule_New(memory.start(), NAME.as_ptr(), Some(destroy)),
        )
    }?;
    std::mem::forget(memory);
    Ok(capsule)
}

#[inline]
pub fn to_object(py: Python<'_>, value: Value) -> PyResult<Object<'_>> {
    match value.ty() {
        Scalar::Bool => value.is_true().into_bound_py_any(py),
        Scalar::F32 => f32::from_bits(value.bits() as u32).into_bound_py_any(py),
        Scalar::F64 => f64::from_bits(value.bits()).into_bound_py_any(py),
        Scalar::U64 => value.bits().into_bound_py_any(py),
        _ => value.as_i64().into_bound_py_any(py),
    }
}
