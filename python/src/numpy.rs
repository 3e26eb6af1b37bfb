//! The little of NumPy that a call needs.
#![expect(unsafe_code)]

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCapsule, PyDict, PyTuple};
use pyo3::{ffi, intern};
use stripmine::{Element, Scalar};

type Object = *mut ffi::PyObject;

/// The start of `PyArrayObject`, which is the same in every release of NumPy 1 and 2.
#[repr(C)]
struct Fields {
    object: ffi::PyObject,
    data: *mut u8,
    rank: c_int,
    shape: *const usize,
    strides: *const isize,
    base: Object,
    dtype: *const Descriptor,
    flags: c_int,
}

/// The start of `PyArray_Descr`, likewise.
#[repr(C)]
struct Descriptor {
    object: ffi::PyObject,
    scalar_class: Object,
    kind: u8,
    code: u8,
    byte_order: u8,
    flags: u8,
    number: c_int,
}

const WRITEABLE: c_int = 0x400;
/// The item size of each of the first type numbers, or 0 for `long double`.
const ITEM_SIZES: [usize; 16] = {
    let long = size_of::<std::ffi::c_long>();
    [1, 1, 1, 2, 2, 4, 4, long, long, 8, 8, 4, 8, 0, 8, 16]
};

/// A table of NumPy's C API. An entry keeps its position and its type in every release.
pub struct Api(usize);

impl Api {
    pub fn new(py: Python<'_>, name: &str) -> PyResult<Api> {
        let module = py.import("numpy._core._multiarray_umath");
        let module = module.or_else(|_| py.import("numpy.core._multiarray_umath"))?;
        let table = module.getattr(name)?.cast::<PyCapsule>()?.pointer_checked(None)?;
        Ok(Api(table.as_ptr().expose_provenance()))
    }

    /// # Safety
    ///
    /// The entry at `position` is a `T`.
    pub unsafe fn entry<T: Copy>(&self, position: usize) -> T {
        // SAFETY: NumPy never unloads the table, and the caller vouches for the entry.
        unsafe {
            std::ptr::with_exposed_provenance::<usize>(self.0).add(position).cast::<T>().read()
        }
    }
}

pub struct NumPy {
    module: Py<PyModule>,
    ndarray: Py<PyAny>,
    generic: Py<PyAny>,
    api: Api,
    /// The [`Dtype`] of each that is no plain number.
    dtypes: Py<PyDict>,
}

/// Equal dtypes have one `id`, wherever they came from.
#[derive(Clone, Copy)]
pub struct Dtype {
    /// The type number of a plain number, or the address of an object that is never freed.
    pub id: usize,
    pub size: usize,
}

impl NumPy {
    #[inline]
    pub fn get(py: Python<'_>) -> PyResult<&'static NumPy> {
        static NUMPY: PyOnceLock<NumPy> = PyOnceLock::new();
        NUMPY.get_or_try_init(py, || {
            let module = py.import("numpy")?;
            Ok(NumPy {
                ndarray: module.getattr("ndarray")?.unbind(),
                generic: module.getattr("generic")?.unbind(),
                api: Api::new(py, "_ARRAY_API")?,
                dtypes: PyDict::new(py).unbind(),
                module: module.unbind(),
            })
        })
    }

    /// The header of `object`, if it is an array. It is stale once any Python code has run.
    #[inline]
    pub fn header<'a>(&self, object: &'a Bound<'_, PyAny>) -> Option<Header<'a>> {
        // SAFETY: an instance of `ndarray` starts with `Fields`, and the borrow keeps it alive.
        is_instance(object, &self.ndarray).then(|| Header(unsafe { &*object.as_ptr().cast() }))
    }

    /// Whether `object` is an array whose class is derived from `ndarray`.
    #[inline]
    pub fn is_subclass(&self, object: &Bound<'_, PyAny>) -> bool {
        object.get_type_ptr() != self.ndarray.as_ptr().cast() && self.header(object).is_some()
    }

    /// The dtype of `object`, if it is a NumPy scalar.
    pub fn scalar_dtype<'py>(
        &self,
        object: &Bound<'py, PyAny>,
    ) -> Option<PyResult<Bound<'py, PyAny>>> {
        // SAFETY: this is `PyArray_DescrFromScalar`, which takes a scalar and gives a new reference.
        is_instance(object, &self.generic).then(|| unsafe {
            let dtype =
                self.api.entry::<unsafe extern "C" fn(Object) -> Object>(57)(object.as_ptr());
            Bound::from_owned_ptr_or_err(object.py(), dtype)
        })
    }

    /// The bytes of a NumPy scalar of this `dtype`, if it is a number or a time.
    pub fn scalar_words(
        &self,
        object: &Bound<'_, PyAny>,
        dtype: &Bound<'_, PyAny>,
    ) -> Option<[u64; 2]> {
        // SAFETY: NumPy gave `dtype` for this scalar.
        let descriptor = unsafe { &*dtype.as_ptr().cast::<Descriptor>() };
        (descriptor.plain().is_some() || b"Mm".contains(&descriptor.kind)).then(|| {
            let mut words = [0u64; 2];
            // SAFETY: this is `PyArray_ScalarAsCtype`, and such a scalar has at most 16 bytes.
            unsafe {
                let copy = self.api.entry::<unsafe extern "C" fn(Object, *mut c_void)>(62);
                copy(object.as_ptr(), words.as_mut_ptr().cast());
            }
            words
        })
    }

    /// # Safety
    ///
    /// `dtype` is a dtype.
    #[inline]
    pub unsafe fn identify(&self, dtype: &Bound<'_, PyAny>) -> PyResult<Dtype> {
        // SAFETY: the caller vouches for it.
        match unsafe { &*dtype.as_ptr().cast::<Descriptor>() }.plain() {
            Some(plain) => Ok(plain),
            None => self.intern(dtype),
        }
    }

    /// Like [`NumPy::identify`], for anything that `numpy.dtype` takes.
    pub fn identify_any(&self, dtype: &Bound<'_, PyAny>) -> PyResult<Dtype> {
        // SAFETY: `checked_dtype` gives a dtype.
        unsafe { self.identify(&self.checked_dtype(dtype)?) }
    }

    pub fn checked_dtype<'py>(&self, dtype: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        // SAFETY: this is `PyArrayDescr_Type`, whose constructor gives an instance of it.
        unsafe { Bound::from_borrowed_ptr(dtype.py(), self.api.entry::<Object>(3)) }.call1((dtype,))
    }

    fn intern(&self, dtype: &Bound<'_, PyAny>) -> PyResult<Dtype> {
        let dtypes = self.dtypes.bind(dtype.py());
        if let Some(known) = dtypes.get_item(dtype)? {
            return known.extract().map(|(id, size)| Dtype { id, size });
        }
        // Its owner could rename the fields of the original.
        let copy = dtype.py().import("copy")?.call_method1("deepcopy", (dtype,))?;
        let (id, size) = (copy.as_ptr().expose_provenance(), copy.getattr("itemsize")?.extract()?);
        dtypes.set_item(copy, (id, size))?;
        Ok(Dtype { id, size })
    }

    /// The dtype that has this `id`.
    pub fn dtype_of<'py>(&self, py: Python<'py>, id: usize) -> PyResult<Bound<'py, PyAny>> {
        // SAFETY: a small `id` is a type number for `PyArray_DescrFromType`, and any other an object.
        unsafe {
            match c_int::try_from(id).ok().filter(|_| id < ITEM_SIZES.len()) {
                Some(number) => {
                    let from_type = self.api.entry::<unsafe extern "C" fn(c_int) -> Object>(45);
                    Bound::from_owned_ptr_or_err(py, from_type(number))
                }
                None => Ok(Bound::from_borrowed_ptr(py, std::ptr::with_exposed_provenance_mut(id))),
            }
        }
    }

    /// `numpy.asarray(object)`
    pub fn as_array<'py>(&self, object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.module.bind(object.py()).call_method1(intern!(object.py(), "asarray"), (object,))
    }

    /// `numpy.zeros`
    pub fn zeros(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.module.getattr(py, "zeros")
    }

    /// An array over memory that `base` keeps alive.
    ///
    /// # Safety
    ///
    /// `dtype` is a dtype, and the `geometry` lies in that memory.
    pub unsafe fn wrap<'py>(
        &self,
        dtype: &Bound<'py, PyAny>,
        geometry: Geometry,
        is_writable: bool,
        base: Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        type New = unsafe extern "C" fn(
            Object,
            Object,
            c_int,
            *const usize,
            *const isize,
            *mut c_char,
            c_int,
            Object,
        ) -> Object;
        let Geometry { address, shape, strides } = geometry;
        let (data, flags) = (
            std::ptr::with_exposed_provenance_mut(address),
            if is_writable { WRITEABLE } else { 0 },
        );
        // SAFETY: these are `PyArray_NewFromDescr`, which takes over a reference to the dtype, and
        // `PyArray_SetBaseObject`, which takes over that to the base even if it fails.
        unsafe {
            let (class, dtype, rank) =
                (self.ndarray.as_ptr(), dtype.clone().into_ptr(), shape.len() as c_int);
            let array = self.api.entry::<New>(94)(
                class,
                dtype,
                rank,
                shape.as_ptr(),
                strides.as_ptr(),
                data,
                flags,
                null_mut(),
            );
            let array = Bound::from_owned_ptr_or_err(base.py(), array)?;
            let set_base = self.api.entry::<unsafe extern "C" fn(Object, Object) -> c_int>(282);
            if set_base(array.as_ptr(), base.into_ptr()) < 0 {
                Err(PyErr::fetch(array.py()))
            } else {
                Ok(array)
            }
        }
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

#[inline]
fn is_instance(object: &Bound<'_, PyAny>, class: &Py<PyAny>) -> bool {
    // SAFETY: both are live objects, and the second is a type.
    unsafe { ffi::PyObject_TypeCheck(object.as_ptr(), class.as_ptr().cast()) != 0 }
}

impl Descriptor {
    /// Its identity, if it is a number in this machine's byte order.
    #[inline]
    fn plain(&self) -> Option<Dtype> {
        const FOREIGN: u8 = if cfg!(target_endian = "little") { b'>' } else { b'<' };
        let size = *ITEM_SIZES.get(self.number as usize).filter(|&&size| size > 0)?;
        (self.byte_order != FOREIGN).then_some(Dtype { id: self.number as usize, size })
    }
}

/// Where the elements of an array are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Geometry<'a> {
    pub address: usize,
    pub shape: &'a [usize],
    /// In bytes.
    pub strides: &'a [isize],
}

#[derive(Clone, Copy)]
pub struct Header<'a>(&'a Fields);

impl<'a> Header<'a> {
    pub fn data(self) -> *mut u8 {
        self.0.data
    }

    #[inline]
    pub fn geometry(self) -> Geometry<'a> {
        let (address, rank) = (self.0.data.expose_provenance(), self.0.rank as usize);
        if rank == 0 {
            return Geometry { address, shape: &[], strides: &[] };
        }
        use std::slice::from_raw_parts;
        // SAFETY: an array owns an extent and a stride for each dimension, and no extent is negative.
        let (shape, strides) =
            unsafe { (from_raw_parts(self.0.shape, rank), from_raw_parts(self.0.strides, rank)) };
        Geometry { address, shape, strides }
    }

    pub fn has_dtype(self, dtype: &Py<PyAny>) -> bool {
        self.0.dtype == dtype.as_ptr().cast()
    }

    pub fn dtype(self, py: Python<'_>) -> Bound<'_, PyAny> {
        // SAFETY: an array always holds a reference to its dtype.
        unsafe { Bound::from_borrowed_ptr(py, self.0.dtype.cast_mut().cast()) }
    }

    pub fn is_writable(self) -> bool {
        self.0.flags & WRITEABLE != 0
    }
}
