//! The arguments of a call, taken apart into what picks the code and what the code reads.

use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyComplex, PyFloat, PyInt, PyList, PyMemoryView, PyTuple,
};
use pyo3::{IntoPyObjectExt, ffi};
use smallvec::SmallVec;

use crate::layout::{Layout, Spacing};
use crate::numpy::{Dtype, Geometry, NumPy};

/// The first word is the address of the call's [`Context`](crate::run::Context).
pub const CONTEXT_WORD: usize = 0;

/// In a large array, a last extent up to this is a constant of the code. So the three coordinates
/// of each point are unrolled, and the lanes run along the points.
const LONGEST_FIXED_ROW: usize = 4;
const LEAST_FIXED_ELEMENTS: usize = 1024;

/// All that the code for one argument depends on. A tuple is followed by its parts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Type {
    /// The address of its class, or 0 for the operand of a ufunc.
    class: usize,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// One of Python's own, by the code of its dtype. Its words are the real and any imaginary part.
    Number(&'static str),
    /// One of NumPy's, by the [`Dtype::id`]. Two words hold its bytes.
    Scalar(usize),
    /// Its words are the address, the extents and the unknown strides, in the order of the layout.
    Array {
        dtype: usize,
        rank: usize,
        layout: Layout,
        fixed_row: Option<u8>,
    },
    Tuple(usize),
    /// An object that the code is compiled for, by its address. The dispatcher keeps it alive.
    Constant(usize),
}

#[derive(Clone)]
pub struct Arguments {
    pub types: SmallVec<[Type; 8]>,
    pub words: SmallVec<[u64; 32]>,
}

/// An array among the arguments.
pub struct Given<'py> {
    pub object: Bound<'py, PyAny>,
    pub is_writable: bool,
}

pub type Arrays<'py> = SmallVec<[Given<'py>; 8]>;

/// Gives the one object that stands for all that equal a constant, or says why it can be none.
pub type Intern<'a, 'py> = &'a dyn Fn(&Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>>;

impl Arguments {
    #[inline]
    pub fn new() -> Arguments {
        Arguments { types: SmallVec::new(), words: SmallVec::from_buf_and_len([0; 32], 1) }
    }

    #[inline]
    pub fn push<'py>(
        &mut self,
        numpy: &NumPy,
        value: &Bound<'py, PyAny>,
        arrays: &mut Arrays<'py>,
        intern: Intern<'_, 'py>,
    ) -> PyResult<()> {
        let class = value.get_type_ptr().expose_provenance();
        // The tests for exact classes come first, as each is one comparison.
        let kind = if let Ok(number) = value.cast_exact::<PyFloat>() {
            self.number("f8", &[number.value().to_bits()])
        } else if let Ok(truth) = value.cast_exact::<PyBool>() {
            self.number("?", &[truth.is_true().into()])
        } else if value.is_none() {
            Kind::Constant(value.as_ptr().expose_provenance())
        } else if value.is_exact_instance_of::<PyInt>() {
            self.integer(value)?
        } else if !value.is_exact_instance_of::<PyTuple>() && numpy.header(value).is_some() {
            return self.push_object(numpy, class, value.clone(), arrays);
        } else if value.is_instance_of::<PyInt>() {
            self.integer(value)?
        } else if let Ok(tuple) = value.cast::<PyTuple>() {
            self.types.push(Type { class, kind: Kind::Tuple(tuple.len()) });
            return tuple.iter_borrowed().try_for_each(|it| self.push(numpy, &it, arrays, intern));
        } else {
            return self.push_rare(numpy, value, arrays, intern);
        };
        self.types.push(Type { class, kind });
        Ok(())
    }

    fn push_rare<'py>(
        &mut self,
        numpy: &NumPy,
        value: &Bound<'py, PyAny>,
        arrays: &mut Arrays<'py>,
        intern: Intern<'_, 'py>,
    ) -> PyResult<()> {
        let class = value.get_type_ptr().expose_provenance();
        let is_buffer = value.is_instance_of::<PyBytes>()
            || value.is_instance_of::<PyByteArray>()
            || value.is_instance_of::<PyMemoryView>();
        let kind = if let Some(dtype) = numpy.scalar_dtype(value).transpose()? {
            let Some(words) = numpy.scalar_words(value, &dtype) else {
                return self.push_object(numpy, class, numpy.as_array(value)?, arrays);
            };
            self.words.extend(words);
            // SAFETY: NumPy gave it as a dtype.
            #[expect(unsafe_code)]
            Kind::Scalar(unsafe { numpy.identify(&dtype) }?.id)
        } else if let Ok(number) = value.cast::<PyFloat>() {
            self.number("f8", &[number.value().to_bits()])
        } else if let Ok(number) = value.cast::<PyComplex>() {
            self.number("c16", &[number.real().to_bits(), number.imag().to_bits()])
        } else if is_buffer {
            let array = numpy.as_array(PyMemoryView::from(value)?.as_any())?;
            return self.push_object(numpy, class, array, arrays);
        } else if value.is_exact_instance_of::<PyList>() {
            let array = numpy.as_array(value).map_err(|_| {
                PyTypeError::new_err("a list that is passed must hold numbers: pass a tuple")
            })?;
            return self.push_object(numpy, class, array, arrays);
        } else {
            Kind::Constant(intern(value)?.as_ptr().expose_provenance())
        };
        self.types.push(Type { class, kind });
        Ok(())
    }

    #[inline]
    fn number(&mut self, dtype: &'static str, words: &[u64]) -> Kind {
        words.iter().for_each(|&word| self.words.push(word));
        Kind::Number(dtype)
    }

    #[inline]
    fn integer(&mut self, value: &Bound<'_, PyAny>) -> PyResult<Kind> {
        if let Ok(number) = value.extract::<i64>() {
            return Ok(self.number("i8", &[number as u64]));
        }
        let too_large = |_| PyOverflowError::new_err(format!("{value} does not fit in 64 bits"));
        Ok(self.number("u8", &[value.extract().map_err(too_large)?]))
    }

    #[inline]
    fn push_object<'py>(
        &mut self,
        numpy: &NumPy,
        class: usize,
        object: Bound<'py, PyAny>,
        arrays: &mut Arrays<'py>,
    ) -> PyResult<()> {
        let header =
            || numpy.header(&object).ok_or_else(|| PyTypeError::new_err("expected an array"));
        // SAFETY: it is the dtype of an array.
        #[expect(unsafe_code)]
        let dtype = unsafe { numpy.identify(&header()?.dtype(object.py())) }?;
        let (geometry, is_writable) = (header()?.geometry(), header()?.is_writable());
        self.push_array(class, dtype, geometry);
        arrays.push(Given { object, is_writable });
        Ok(())
    }

    #[inline]
    pub fn push_array(&mut self, class: usize, dtype: Dtype, array: Geometry) {
        let (layout, rank) = (Layout::of(array, dtype.size), array.shape.len());
        self.words.push(array.address as u64);
        layout.ordered(array.shape).for_each(|extent| self.words.push(extent as u64));
        let strides = layout.ordered(array.strides).take(layout.unknown_strides(rank));
        strides.for_each(|stride| self.words.push(stride as u64));
        let is_fixed = |&row: &usize| {
            (1..=LONGEST_FIXED_ROW).contains(&row)
                && rank > 1
                && array.shape.iter().fold(1usize, |size, &n| size.saturating_mul(n))
                    >= LEAST_FIXED_ELEMENTS
        };
        let fixed_row = layout.ordered(array.shape).last().filter(is_fixed).map(|row| row as u8);
        let kind = Kind::Array { dtype: dtype.id, rank, layout, fixed_row };
        self.types.push(Type { class, kind });
    }

    pub fn push_tuple(&mut self, py: Python<'_>, length: usize) {
        let class = py.get_type::<PyTuple>().as_ptr().expose_provenance();
        self.types.push(Type { class, kind: Kind::Tuple(length) });
    }
}

/// The arguments of the call for which a function is compiled.
#[pyclass(frozen, module = "stripmine._native")]
pub struct Example {
    pub(super) arguments: Arguments,
    /// For each type a tuple of its kind, its class, its first word, and the details of the kind.
    #[pyo3(get)]
    types: Py<PyTuple>,
}

impl Example {
    /// The objects from which `arguments` were taken must be alive.
    pub(super) fn new(py: Python<'_>, arguments: &Arguments) -> PyResult<Example> {
        #[expect(unsafe_code)]
        // SAFETY: the address is 0, or that of the class of an argument or of a constant.
        let object = |address: usize| unsafe {
            Bound::from_borrowed_ptr_or_opt(
                py,
                std::ptr::with_exposed_provenance_mut::<ffi::PyObject>(address),
            )
        };
        let (numpy, mut next) = (NumPy::get(py)?, CONTEXT_WORD + 1);
        let describe = |&Type { class, kind }: &Type| {
            let (class, word) = (object(class), next);
            match kind {
                Kind::Number(dtype) => {
                    next += 1 + usize::from(dtype == "c16");
                    ("number", class, word, dtype).into_py_any(py)
                }
                Kind::Scalar(dtype) => {
                    next += 2;
                    ("scalar", class, word, numpy.dtype_of(py, dtype)?).into_py_any(py)
                }
                Kind::Array { dtype, rank, layout, fixed_row } => {
                    let (dtype, strides) =
                        (numpy.dtype_of(py, dtype)?, layout.unknown_strides(rank));
                    next += 1 + rank + strides;
                    let overlaps = layout.spacing == Spacing::Overlapping;
                    let details = (dtype, rank, strides, layout.is_transposed, overlaps, fixed_row);
                    ("array", class, word, details).into_py_any(py)
                }
                Kind::Tuple(length) => ("tuple", class, word, length).into_py_any(py),
                Kind::Constant(address) => {
                    ("constant", class, word, object(address)).into_py_any(py)
                }
            }
        };
        let types = arguments.types.iter().map(describe).collect::<PyResult<Vec<_>>>()?;
        Ok(Example { arguments: arguments.clone(), types: PyTuple::new(py, types)?.unbind() })
    }

    pub fn words(&self) -> &[u64] {
        &self.arguments.words
    }
}
