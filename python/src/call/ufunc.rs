//! NumPy ufuncs whose inner loops are compiled functions.
//!
//! Such a function takes one array for each operand. Its first dimension is the one along which
//! NumPy loops, and any others are the core dimensions. It is specialized like any function.
#![expect(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use smallvec::SmallVec;

use super::arguments::Arguments;
use super::dispatcher::{Dispatcher, guards_failed};
use super::specialization::{Frame, Specialization};
use crate::numpy::{Api, Dtype, Geometry, NumPy};
use crate::run::{Context, watched};

type InnerLoop = unsafe extern "C" fn(*const usize, *const usize, *const isize, *const Loop);

/// The start of `PyUFuncObject`, which is the same in every release of NumPy 1 and 2.
#[repr(C)]
struct Fields {
    object: ffi::PyObject,
    counts: [c_int; 4],
    functions: *const InnerLoop,
    data: *const *const Loop,
    type_count: [c_int; 2],
    texts: [*const c_char; 3],
    memory: *mut c_void,
    /// NumPy releases this with the ufunc.
    owner: *mut ffi::PyObject,
}

/// The inner loop for one list of dtypes.
struct Loop {
    function: Py<Dispatcher>,
    dtypes: Vec<Dtype>,
    /// For each operand, the number of each of its core dimensions.
    cores: Vec<Vec<usize>>,
    clear_float_status: extern "C" fn(),
}

/// All that a ufunc points to.
#[pyclass(frozen, module = "stripmine._native")]
struct Owner {
    /// What the package makes the ufunc from.
    recipe: Py<PyAny>,
    loops: Vec<Loop>,
    /// The address of each of those.
    data: Vec<usize>,
    functions: Vec<InnerLoop>,
    type_numbers: Vec<u8>,
    texts: [CString; 2],
}

fn api(py: Python<'_>) -> PyResult<&'static Api> {
    static API: PyOnceLock<Api> = PyOnceLock::new();
    API.get_or_try_init(py, || Api::new(py, "_UFUNC_API"))
}

/// `texts` are the name and the documentation. `layout` is the signature of a generalized ufunc,
/// and `cores` the same in numbers. `identity` is one of NumPy's codes.
#[pyfunction]
pub fn make_ufunc<'py>(
    recipe: Bound<'py, PyAny>,
    texts: (CString, CString),
    loops: Vec<(Py<Dispatcher>, Vec<Bound<'py, PyAny>>)>,
    inputs: usize,
    cores: Vec<Vec<usize>>,
    layout: Option<CString>,
    identity: c_int,
) -> PyResult<Bound<'py, PyAny>> {
    type New = unsafe extern "C" fn(
        *const InnerLoop,
        *const usize,
        *const u8,
        c_int,
        c_int,
        c_int,
        c_int,
        *const c_char,
        *const c_char,
        c_int,
        *const c_char,
    ) -> *mut ffi::PyObject;
    let (py, numpy) = (recipe.py(), NumPy::get(recipe.py())?);
    let type_numbers = loops.iter().flat_map(|each| &each.1).map(|it| it.getattr("num")?.extract());
    let type_numbers = type_numbers.collect::<PyResult<Vec<u8>>>()?;
    assert_eq!(type_numbers.len(), loops.len() * cores.len(), "each operand has a dtype");
    // SAFETY: this is `PyUFunc_clearfperr`.
    let clear_float_status = unsafe { api(py)?.entry(27) };
    let loops = loops.into_iter().map(|(function, dtypes)| {
        let dtypes =
            dtypes.iter().map(|dtype| numpy.identify_any(dtype)).collect::<PyResult<_>>()?;
        Ok(Loop { function, dtypes, cores: cores.clone(), clear_float_status })
    });
    let loops = loops.collect::<PyResult<Vec<Loop>>>()?;
    let owner = Owner {
        recipe: recipe.unbind(),
        data: loops.iter().map(|each| std::ptr::from_ref(each).expose_provenance()).collect(),
        functions: vec![inner_loop as InnerLoop; loops.len()],
        loops,
        type_numbers,
        texts: [texts.0, texts.1],
    };
    let owner = Bound::new(py, owner)?;
    let Owner { loops, data, functions, type_numbers, texts: [name, doc], .. } = owner.get();
    let [count, inputs, outputs] =
        [loops.len(), inputs, cores.len() - inputs].map(|it| it as c_int);
    let layout = layout.as_ref().map_or(std::ptr::null(), |layout| layout.as_ptr());
    // SAFETY: this is `PyUFunc_FromFuncAndDataAndSignature`. It copies the layout, and keeps pointers
    // into `owner`, which it then owns.
    unsafe {
        let ufunc = api(py)?.entry::<New>(31)(
            functions.as_ptr(),
            data.as_ptr(),
            type_numbers.as_ptr(),
            count,
            inputs,
            outputs,
            identity,
            name.as_ptr(),
            doc.as_ptr(),
            0,
            layout,
        );
        let ufunc = Bound::from_owned_ptr_or_err(py, ufunc)?;
        (*ufunc.as_ptr().cast::<Fields>()).owner = owner.into_ptr();
        Ok(ufunc)
    }
}

/// The recipe of a ufunc that [`make_ufunc`] made, and `None` for any other object.
#[pyfunction]
pub fn recipe_of<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Py<PyAny>>> {
    let py = object.py();
    // SAFETY: the first entry is the class of ufuncs, whose instances start with `Fields`.
    let owner = unsafe {
        if object.get_type_ptr() != api(py)?.entry(0) {
            return Ok(None);
        }
        Bound::from_borrowed_ptr_or_opt(py, (*object.as_ptr().cast::<Fields>()).owner)
    };
    Ok(owner.and_then(|owner| Some(owner.cast::<Owner>().ok()?.get().recipe.clone_ref(py))))
}

/// NumPy calls this with or without the GIL, and afterwards looks for an exception on the thread.
unsafe extern "C" fn inner_loop(
    addresses: *const usize,
    extents: *const usize,
    steps: *const isize,
    this: *const Loop,
) {
    // SAFETY: NumPy passes the data of this loop, the address and the step of each operand, then the
    // steps of their core dimensions, and the count followed by each core extent.
    let (this, arguments) = unsafe {
        let (this, mut arguments) = (&*this, Arguments::new());
        let mut core_steps = steps.add(this.dtypes.len());
        for (operand, (&dtype, core)) in this.dtypes.iter().zip(&this.cores).enumerate() {
            let mut shape = SmallVec::<[usize; 4]>::from_slice(&[*extents]);
            let mut strides = SmallVec::<[isize; 4]>::from_slice(&[*steps.add(operand)]);
            for dimension in core {
                shape.push(*extents.add(1 + dimension));
                strides.push(*core_steps);
                core_steps = core_steps.add(1);
            }
            arguments.push_array(
                0,
                dtype,
                Geometry { address: *addresses.add(operand), shape: &shape, strides: &strides },
            );
        }
        (this, arguments)
    };
    let attempt = |compiled: &Py<Specialization>| {
        let mut context = Context::new(&compiled.get().code);
        // SAFETY: the types are the same, and NumPy holds the operands.
        let outcome =
            watched(|| unsafe { compiled.get().run(&arguments, &mut context, &mut Frame::new()) });
        outcome.unwrap_or_else(|failure| {
            Python::attach(|py| raise_first(py, || failure.into_error(compiled.bind(py))));
            true
        })
    };
    if !this.function.get().fitting(&arguments).any(attempt) {
        Python::attach(|py| {
            let earlier = PyErr::take(py);
            match earlier
                .map_or_else(|| Dispatcher::compile(this.function.bind(py), &arguments), Err)
            {
                Ok(compiled) if attempt(compiled) => {}
                outcome => outcome.err().unwrap_or_else(guards_failed).restore(py),
            }
        });
    }
    // NumPy would warn of floating-point exceptions, but lanes also compute what no element needs.
    (this.clear_float_status)();
}

/// NumPy may go on to further parts of the operands after an error. The first one counts.
fn raise_first(py: Python<'_>, error: impl FnOnce() -> PyErr) {
    PyErr::take(py).unwrap_or_else(error).restore(py);
}
