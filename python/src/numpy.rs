//! The little of NumPy that a call needs.

use std::ffi::c_int;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{ffi, intern};
use stripmine::{Element, Scalar};

/// The start of `PyArrayObject`, which is the same in every release of NumPy 1 and 2.
#[repr(C)]
struct Fields {
    object: ffi::PyObject,
    data: *mut u8,
    rank: c_int,
    shape: *const usize,
    strides: *const isize,
    base: *mut ffi::PyObject,
    dtype: *mut ffi::PyObject,
    flags: c_int,
}

const C_CONTIGUOUS: c_int = 0x1;
const WRITEABLE: c_int = 0x400;

pub struct NumPy {
    module: Py<PyModule>,
    ndarray: Py<PyAny>,
}

impl NumPy {
    pub fn get(py: Python<'_>) -> PyResult<&'static NumPy> {
        static NUMPY: PyOnceLock<NumPy> = PyOnceLock::new();
        NUMPY.get_or_try_init(py, || {
            let module = py.import("numpy")?;
            Ok(NumPy { ndarray: module.getattr("ndarray")?.unbind(), module: module.unbind() })
        })
    }

    /// The header of `object`, if it is an array. It is stale once any Python code has run.
    #[inline]
    #[expect(unsafe_code)]
    pub fn header<'a>(&self, object: &'a Bound<'_, PyAny>) -> Option<Header<'a>> {
        // SAFETY: both are live objects and the second is a type. An instance of `ndarray` starts
        // with `Fields`, and the borrow keeps it alive.
        unsafe {
            let is_array = ffi::PyObject_TypeCheck(object.as_ptr(), self.ndarray.as_ptr().cast());
            (is_array != 0).then(|| Header(&*object.as_ptr().cast::<Fields>()))
        }
    }

    /// Whether `object` is an array whose class is derived from `ndarray`.
    #[inline]
    pub fn is_subclass(&self, object: &Bound<'_, PyAny>) -> bool {
        object.get_type_ptr() != self.ndarray.as_ptr().cast() && self.header(object).is_some()
    }

    /// `numpy.zeros` or `numpy.empty`.
    pub fn allocator(&self, py: Python<'_>, zeroed: bool) -> PyResult<Py<PyAny>> {
        self.module.getattr(py, if zeroed { "zeros" } else { "empty" })
    }

    /// `dtype`, if it is one whose items are as large as `element`. The kernel relies on that alone.
    pub fn alias<'py>(
        &self,
        dtype: &Bound<'py, PyAny>,
        element: &Element,
    ) -> PyResult<Bound<'py, PyAny>> {
        let dtype = self.module.bind(dtype.py()).call_method1("dtype", (dtype,))?;
        if dtype.getattr("itemsize")?.extract::<u64>()? != element.size() {
            return Err(PyTypeError::new_err(format!("{dtype} has the wrong item size")));
        }
        Ok(dtype)
    }

    /// The dtype with exactly the layout of `element`.
    pub fn dtype<'py>(&self, py: Python<'py>, element: &Element) -> PyResult<Bound<'py, PyAny>> {
        let dtype = self.module.bind(py).getattr(intern!(py, "dtype"))?;
        let record = match element {
            Element::Scalar(Scalar::Bool) => return dtype.call1(("?",)),
            Element::Scalar(ty) => {
                return dtype.call1((format!("{}{}", &ty.name()[..1], ty.bytes()),));
            }
            Element::Record(record) => record,
        };
        let fields = || record.fields.iter();
        let formats = fields().map(|field| {
            dtype.call1(((self.dtype(py, &field.element)?, PyTuple::new(py, &field.shape)?),))
        });
        let layout = PyDict::new(py);
        layout.set_item("names", fields().map(|field| &field.name).collect::<Vec<_>>())?;
        layout.set_item("formats", formats.collect::<PyResult<Vec<_>>>()?)?;
        layout.set_item("offsets", fields().map(|field| field.offset).collect::<Vec<_>>())?;
        layout.set_item("itemsize", record.size)?;
        dtype.call1((layout,))
    }
}

#[derive(Clone, Copy)]
pub struct Header<'a>(&'a Fields);

impl<'a> Header<'a> {
    pub fn data(self) -> *mut u8 {
        self.0.data
    }

    #[inline]
    #[expect(unsafe_code)]
    pub fn shape(self) -> &'a [usize] {
        match self.0.rank {
            0 => &[],
            // SAFETY: an array owns one extent for each dimension, and none is negative.
            rank => unsafe { std::slice::from_raw_parts(self.0.shape, rank as usize) },
        }
    }

    pub fn has_dtype(self, dtype: &Py<PyAny>) -> bool {
        self.0.dtype == dtype.as_ptr()
    }

    #[expect(unsafe_code)]
    pub fn dtype(self, py: Python<'_>) -> Bound<'_, PyAny> {
        // SAFETY: an array always holds a reference to its dtype.
        unsafe { Bound::from_borrowed_ptr(py, self.0.dtype) }
    }

    pub fn is_dense(self) -> bool {
        self.0.flags & C_CONTIGUOUS != 0
    }

    pub fn is_writable(self) -> bool {
        self.0.flags & WRITEABLE != 0
    }
}
