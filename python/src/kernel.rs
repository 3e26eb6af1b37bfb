//! A compiled kernel, and the call from Python objects.

use pyo3::exceptions::{PyOverflowError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, intern};
use smallvec::SmallVec;
use stripmine::raw::Binding;
use stripmine::{Access, ArgumentError, Element, RuntimeError, Scalar, Value, report};
use stripmine_ir::loops::print;

use crate::numpy::NumPy;
use crate::program::{Program, argument_error};
use crate::work::short_limit;

type Object<'py> = Bound<'py, PyAny>;
/// One for each parameter.
type Arguments<'py> = SmallVec<[Option<Object<'py>>; 12]>;
type Objects<'py> = SmallVec<[Object<'py>; 4]>;

#[pyclass(frozen, subclass, module = "stripmine._native")]
pub struct Kernel {
    kernel: stripmine::Kernel,
    slots: Vec<Slot>,
    short_limit: Option<u64>,
}

/// What a parameter takes.
enum Slot {
    Scalar(Scalar),
    /// An `out` array has a function that allocates it.
    Array {
        dtype: Py<PyAny>,
        allocator: Option<Py<PyAny>>,
    },
}

#[pymethods]
impl Kernel {
    /// The `out` arrays that are named in `uninitialized` do not start as zeros. `dtypes` has, by the
    /// name of a record, the dtype to use for it instead of the one that its fields spell.
    #[new]
    fn new(
        py: Python<'_>,
        program: &Bound<'_, Program>,
        name: &str,
        uninitialized: Vec<String>,
        dtypes: &Bound<'_, PyDict>,
    ) -> PyResult<Kernel> {
        let (numpy, program) = (NumPy::get(py)?, program.get());
        let kernel = py.detach(|| program.compile(name))?;
        let slots = kernel.signature().parameters().iter().map(|parameter| {
            let allocator = match (parameter.access(), parameter.element().as_scalar()) {
                (None, Some(ty)) => return Ok(Slot::Scalar(ty)),
                (Some(Access::Out), _) => {
                    let zeroed = !uninitialized.iter().any(|name| name == parameter.name());
                    Some(numpy.allocator(py, zeroed)?)
                }
                _ => None,
            };
            let alias = match parameter.element() {
                Element::Record(record) => dtypes.get_item(&*record.name)?,
                Element::Scalar(_) => None,
            };
            let dtype = match alias {
                Some(dtype) => numpy.alias(&dtype, parameter.element())?,
                None => numpy.dtype(py, parameter.element())?,
            };
            Ok(Slot::Array { dtype: dtype.unbind(), allocator })
        });
        let slots = slots.collect::<PyResult<_>>()?;
        Ok(Kernel { slots, short_limit: short_limit(&kernel.plan().kernel), kernel })
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        Kernel::call(this, args, kwargs)
    }

    /// The name of each parameter, and whether the kernel may write it.
    fn _parameters(&self) -> Vec<(&str, bool)> {
        let parameters = self.kernel.signature().parameters().iter();
        parameters.map(|parameter| (parameter.name(), parameter.is_writable())).collect()
    }

    fn _report(&self, form: &str) -> PyResult<String> {
        let (kernel, plan) = (&self.kernel, self.kernel.plan());
        let assembly = || {
            stripmine_jit::assembly(&plan.lowered.module, &plan.target)
                .map_err(|error| PyRuntimeError::new_err(error.to_string()))
        };
        Ok(match form {
            "signature" => kernel.signature().to_string(),
            "warnings" => kernel.warnings().to_string(),
            "assembly" => assembly()?,
            "optimized" => print::kernel(&plan.optimized.to_kernel()),
            "explain text" => kernel.explain().to_string(),
            "explain json" => report::explanations_json(&[kernel.explain()]),
            "explain html" => {
                let section = report::Section {
                    origin: plan.kernel.span,
                    explanation: kernel.explain(),
                    dependences: kernel.dependences(),
                    tiled_spaces: plan.optimized.spaces.clone(),
                    stages: Vec::new(),
                    assembly: assembly()?,
                };
                report::page(&plan.source, &[section])
            }
            "deps text" => kernel.dependences().to_string(),
            "deps json" => report::dependences_json(&[kernel.dependences()]),
            "deps svg" => report::dependences_svg(&[kernel.dependences()]),
            _ => return Err(PyValueError::new_err(format!("there is no report {form:?}"))),
        })
    }
}

impl Kernel {
    /// Gives the results and then the `out` arrays that were left out: `None`, one, or a tuple.
    pub fn call<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let (py, kernel) = (this.py(), this.get());
        let numpy = NumPy::get(py)?;
        let mut binding = Binding::new(kernel.kernel.signature());
        let mut arguments = Arguments::new();
        kernel.gather(&mut arguments, &mut binding, args, kwargs)?;
        let largest_scalar = Kernel::convert(this, numpy, &mut arguments, &mut binding)?;
        let is_dense = kernel.bind_arrays(numpy, &arguments, &mut binding)?;
        binding.resolve().map_err(argument_error)?;
        let created = kernel.allocate(py, numpy, &mut arguments, &mut binding)?;

        let mut results = Objects::new();
        if is_dense {
            let ran = kernel.run(py, &mut binding, largest_scalar);
            ran.map_err(|error| Kernel::fault(this, &error).unwrap_or_else(|other| other))?;
            for value in binding.results() {
                results.push(to_object(py, value)?);
            }
        } else {
            results.extend(Kernel::run_strided(this, arguments, &binding)?);
        }
        results.extend(created);
        match results.len() {
            0 | 1 => Ok(results.pop().unwrap_or_else(|| py.None().into_bound(py))),
            _ => PyTuple::new(py, results).map(Bound::into_any),
        }
    }

    /// Puts each argument in the place of its parameter, and binds the sizes.
    fn gather<'py>(
        &self,
        arguments: &mut Arguments<'py>,
        binding: &mut Binding,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<()> {
        let (signature, expected, found) = (self.kernel.signature(), self.slots.len(), args.len());
        if found > expected {
            return Err(argument_error(ArgumentError::Count { expected, found }));
        }
        let given = |arg: Object<'py>| (!arg.is_none()).then_some(arg);
        args.iter().for_each(|arg| arguments.push(given(arg)));
        (found..expected).for_each(|_| arguments.push(None));
        for (name, arg) in kwargs.into_iter().flatten() {
            let name = name.cast::<PyString>()?.to_str()?;
            if let Some(index) = signature.position(name) {
                if index < found {
                    return Err(PyTypeError::new_err(format!("`{name}` is given twice")));
                }
                arguments[index] = given(arg);
            } else if let Some(size) = signature.sizes().position(|size| size == name) {
                let value = to_value(&arg, Scalar::I64, name)?;
                binding.set_size(size, value.as_i64()).map_err(argument_error)?;
            } else {
                return Err(argument_error(ArgumentError::Unknown { name: name.to_owned() }));
            }
        }
        Ok(())
    }

    /// Binds the scalars, and makes arrays of the other arguments. That may run any Python code, so
    /// it comes before any address is taken. Gives the magnitude of the largest integer.
    fn convert<'py>(
        this: &Bound<'py, Self>,
        numpy: &NumPy,
        arguments: &mut Arguments<'py>,
        binding: &mut Binding,
    ) -> PyResult<u64> {
        let (py, parameters) = (this.py(), binding.signature().parameters());
        let mut largest = 0;
        for (index, (slot, argument)) in this.get().slots.iter().zip(arguments).enumerate() {
            let name = parameters[index].name();
            if let Some(arg) = argument.as_ref().filter(|arg| numpy.is_subclass(arg)) {
                this.call_method1(intern!(py, "_check_class"), (name, arg))?;
            }
            match (slot, argument) {
                (&Slot::Scalar(ty), Some(arg)) => {
                    let value = to_value(arg, ty, name)?;
                    binding.set_scalar(index, value).map_err(argument_error)?;
                    if ty.is_integer() {
                        largest = largest.max(value.as_i128().unsigned_abs() as u64);
                    }
                }
                (Slot::Array { dtype, .. }, Some(arg)) => {
                    if !numpy.header(arg).is_some_and(|array| array.has_dtype(dtype)) {
                        *arg = this.call_method1(intern!(py, "_as_array"), (name, &*arg, dtype))?;
                    }
                }
                (Slot::Array { allocator: None, .. }, None) => {
                    return Err(argument_error(ArgumentError::Missing { name: name.to_owned() }));
                }
                (_, None) => {}
            }
        }
        Ok(largest)
    }

    /// Gives whether all the arrays are dense and row-major.
    fn bind_arrays(
        &self,
        numpy: &NumPy,
        arguments: &Arguments<'_>,
        binding: &mut Binding,
    ) -> PyResult<bool> {
        let mut is_dense = true;
        for (index, (slot, argument)) in self.slots.iter().zip(arguments).enumerate() {
            let (Slot::Array { dtype, .. }, Some(arg)) = (slot, argument) else { continue };
            let parameter = &binding.signature().parameters()[index];
            let name = || parameter.name().to_owned();
            let Some(array) = numpy.header(arg).filter(|array| array.has_dtype(dtype)) else {
                return Err(PyTypeError::new_err(format!("`{}` changed its dtype", name())));
            };
            if parameter.is_writable() && !array.is_writable() {
                return Err(argument_error(ArgumentError::ReadOnly { name: name() }));
            }
            is_dense &= array.is_dense();
            binding.set_address(index, array.data());
            binding.set_shape(index, array.shape()).map_err(argument_error)?;
        }
        Ok(is_dense)
    }

    /// Makes the `out` arrays that were left out.
    fn allocate<'py>(
        &self,
        py: Python<'py>,
        numpy: &NumPy,
        arguments: &mut Arguments<'py>,
        binding: &mut Binding,
    ) -> PyResult<Objects<'py>> {
        let mut created = Objects::new();
        for (index, (slot, argument)) in self.slots.iter().zip(arguments).enumerate() {
            let (Slot::Array { dtype, allocator: Some(allocator) }, None) = (slot, &argument)
            else {
                continue;
            };
            let shape = binding.shape(index);
            let object = allocator.bind(py).call1((PyTuple::new(py, shape)?, dtype))?;
            let array = numpy.header(&object).filter(|array| {
                let extents = array.shape().iter().map(|&extent| extent as u64);
                array.has_dtype(dtype) && array.is_dense() && extents.eq(shape.iter().copied())
            });
            let array = array.ok_or_else(|| PyTypeError::new_err("NumPy made another array"))?;
            binding.set_address(index, array.data());
            *argument = Some(object.clone());
            created.push(object);
        }
        Ok(created)
    }

    #[expect(unsafe_code)]
    fn run(
        &self,
        py: Python<'_>,
        binding: &mut Binding,
        largest_scalar: u64,
    ) -> Result<(), RuntimeError> {
        let is_short = self.short_limit.is_some_and(|limit| {
            let is_small = |index| binding.shape(index).iter().all(|&extent| extent <= limit);
            largest_scalar <= limit && (0..self.slots.len()).all(is_small)
        });
        // SAFETY: the binding is resolved, and each address is that of a dense array of the bound
        // shape and dtype, to which the caller holds a reference. As with NumPy's own loops, it is
        // up to the program that no other thread uses the arrays meanwhile.
        let mut run = || unsafe { self.kernel.call_bound(binding) };
        if is_short { run() } else { py.detach(run) }
    }

    #[cold]
    fn run_strided<'py>(
        this: &Bound<'py, Self>,
        arguments: Arguments<'py>,
        binding: &Binding,
    ) -> PyResult<Vec<Object<'py>>> {
        let sizes = PyDict::new(this.py());
        for (size, name) in binding.signature().sizes().enumerate() {
            sizes.set_item(name, binding.size(size))?;
        }
        this.call_method1("_run_strided", (arguments.into_vec(), sizes))?.extract()
    }

    #[cold]
    fn fault(this: &Bound<'_, Self>, error: &RuntimeError) -> PyResult<PyErr> {
        let diagnostics = error.diagnostics();
        let message = diagnostics.iter().next().map(|(_, diagnostic)| &diagnostic.message);
        let (kind, line) = (error.kind().name(), error.position().line);
        let fault = (kind, message, line, error.subject(), error.values());
        this.call_method1("_fault", fault).map(PyErr::from_value)
    }
}

#[inline]
fn to_value(object: &Object<'_>, ty: Scalar, name: &str) -> PyResult<Value> {
    let integer = |value: i128| {
        let (least, greatest) = ty.range();
        let fits = (least..=greatest).contains(&value);
        fits.then(|| Value::integer(ty, value)).ok_or_else(|| PyOverflowError::new_err(()))
    };
    let value = match ty {
        Scalar::Bool => object.extract::<bool>().map(Value::from),
        Scalar::F32 | Scalar::F64 => object.extract::<f64>().map(|value| Value::float(ty, value)),
        Scalar::U64 => object.extract::<u64>().map(Value::from),
        _ => object.extract::<i64>().and_then(|value| integer(value.into())),
    };
    value.map_err(|error| {
        let (ty, class) = (ty.name(), object.get_type().name().map(|name| name.to_string()));
        if error.is_instance_of::<PyOverflowError>(object.py()) {
            return PyOverflowError::new_err(format!("`{name}` must fit {ty}, but it is {object}"));
        }
        let class = class.unwrap_or_default();
        PyTypeError::new_err(format!("`{name}` must be {ty}, but its type is {class}"))
    })
}

fn to_object(py: Python<'_>, value: Value) -> PyResult<Object<'_>> {
    match value.ty() {
        Scalar::Bool => value.is_true().into_bound_py_any(py),
        Scalar::F32 => f32::from_bits(value.bits() as u32).into_bound_py_any(py),
        Scalar::F64 => f64::from_bits(value.bits()).into_bound_py_any(py),
        Scalar::U64 => value.bits().into_bound_py_any(py),
        _ => value.as_i64().into_bound_py_any(py),
    }
}
