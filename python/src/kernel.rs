//! A compiled kernel, and the call from Python objects.

use std::sync::{Arc, Mutex, PoisonError};

use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use stripmine::raw::Binding;
use stripmine::{Access, ArgumentError, Scalar, Value};
use stripmine_ir::loops::{ExprKind, Param, StmtKind};

use crate::call::to_object;
use crate::layout::Layout;
use crate::numpy::NumPy;
use crate::program::{Program, argument_error};
use crate::report;
use crate::run::work::short_limit;
use crate::run::{Failure, detached, fault_values};

type Object<'py> = Bound<'py, PyAny>;
/// One for each parameter.
type Arguments<'py> = SmallVec<[Option<Object<'py>>; 12]>;
type Objects<'py> = SmallVec<[Object<'py>; 4]>;
/// One for each array parameter.
type Layouts = SmallVec<[Layout; 8]>;
/// The kernel for the layouts of a call, and its frame.
type Variant = (Arc<stripmine::Kernel>, Vec<u64>);

#[pyclass(frozen, subclass, module = "stripmine._native")]
pub struct Kernel {
    kernel: stripmine::Kernel,
    slots: Vec<Slot>,
    /// The call is short if no input in these slots of the frame is above the limit.
    short_limit: Option<(u64, Vec<usize>)>,
    program: Py<Program>,
    /// For arrays that are not dense and row-major.
    variants: Mutex<FxHashMap<Layouts, Arc<stripmine::Kernel>>>,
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
    #[new]
    fn new(py: Python<'_>, program: Py<Program>, name: &str) -> PyResult<Kernel> {
        let (numpy, kernel) = (NumPy::get(py)?, py.detach(|| program.get().compile(name))?);
        let slots = kernel.signature().parameters().iter().map(|parameter| {
            let allocator = match (parameter.access(), parameter.element().as_scalar()) {
                (None, Some(ty)) => return Ok(Slot::Scalar(ty)),
                (Some(Access::Out), _) => Some(numpy.zeros(py)?),
                _ => None,
            };
            Ok(Slot::Array { dtype: numpy.dtype(py, parameter.element())?.unbind(), allocator })
        });
        let (slots, written) = (slots.collect::<PyResult<_>>()?, &kernel.plan().kernel);
        let slot = |var| written.inputs().position(|input| input == Param::Scalar(var));
        let short_limit = short_limit(written)
            .map(|(limit, counts)| (limit, counts.into_iter().filter_map(slot).collect()));
        Ok(Kernel { slots, short_limit, kernel, program, variants: Mutex::default() })
    }

    /// Gives the results and then the `out` arrays that were left out: `None`, one, or a tuple.
    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let (py, kernel) = (this.py(), this.get());
        let mut binding = Binding::new(kernel.kernel.signature());
        let (mut arguments, mut created) = (Arguments::new(), Objects::new());
        let variant =
            Kernel::bind(this, (args, kwargs), &mut binding, &mut arguments, &mut created)?;
        let is_short = kernel.short_limit.as_ref().is_some_and(|(limit, counts)| {
            counts.iter().all(|&slot| (binding.slots()[slot] as i64).unsigned_abs() <= *limit)
        });
        match variant {
            None => Kernel::run(this, &kernel.kernel, binding.slots(), is_short)?,
            Some((variant, mut frame)) => {
                Kernel::run(this, &variant, &mut frame, is_short)?;
                let rest = &mut binding.slots()[kernel.slots.len()..];
                rest.copy_from_slice(&frame[frame.len() - rest.len()..]);
            }
        }
        let mut results =
            binding.results().map(|value| to_object(py, value)).collect::<PyResult<Objects>>()?;
        results.extend(created);
        match results.len() {
            0 | 1 => Ok(results.pop().unwrap_or_else(|| py.None().into_bound(py))),
            _ => PyTuple::new(py, results).map(Bound::into_any),
        }
    }

    /// With the arguments of a `call`, an explanation tells which versions that takes.
    #[pyo3(signature = (form, call = None))]
    fn _report<'py>(
        this: &Bound<'py, Self>,
        form: &str,
        call: Option<(Bound<'py, PyTuple>, Bound<'py, PyDict>)>,
    ) -> PyResult<String> {
        let render = |main: &stripmine::Kernel, frame: Option<&[u64]>| {
            let (source, written) = (&main.plan().source, &*main.plan().kernel);
            let call = frame.iter().map(|frame| Some(main.signature().arguments(frame))).collect();
            report::render(form, &report::Subject { source, written, main, regions: &[], call })
        };
        let dense = &this.get().kernel;
        let Some((args, kwargs)) = &call else { return render(dense, None) };
        let mut binding = Binding::new(dense.signature());
        let (mut arguments, mut created) = (Arguments::new(), Objects::new());
        match Kernel::bind(this, (args, Some(kwargs)), &mut binding, &mut arguments, &mut created)?
        {
            None => render(dense, Some(binding.slots())),
            Some((variant, frame)) => render(&variant, Some(&frame)),
        }
    }
}

impl Kernel {
    /// Resolves the `binding`. Gives the variant for the arrays, unless all are dense and row-major.
    #[inline]
    fn bind<'py>(
        this: &Bound<'py, Self>,
        (args, kwargs): (&Bound<'py, PyTuple>, Option<&Bound<'py, PyDict>>),
        binding: &mut Binding,
        arguments: &mut Arguments<'py>,
        created: &mut Objects<'py>,
    ) -> PyResult<Option<Variant>> {
        let (kernel, numpy) = (this.get(), NumPy::get(this.py())?);
        kernel.gather(arguments, binding, args, kwargs)?;
        Kernel::convert(this, numpy, arguments, binding)?;
        let is_dense = kernel.bind_arrays(numpy, arguments, binding)?;
        binding.resolve().map_err(argument_error)?;
        *created = kernel.allocate(this.py(), numpy, arguments, binding)?;
        (!is_dense)
            .then(|| Kernel::bind_variant(this, numpy, arguments, binding.slots()))
            .transpose()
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
    /// it comes before any address is taken.
    fn convert<'py>(
        this: &Bound<'py, Self>,
        numpy: &NumPy,
        arguments: &mut Arguments<'py>,
        binding: &mut Binding,
    ) -> PyResult<()> {
        let (py, parameters) = (this.py(), binding.signature().parameters());
        for (index, (slot, argument)) in this.get().slots.iter().zip(arguments).enumerate() {
            let name = parameters[index].name();
            if let Some(arg) = argument.as_ref().filter(|arg| numpy.is_subclass(arg)) {
                this.call_method1(intern!(py, "_check_class"), (name, arg.get_type()))?;
            }
            match (slot, argument) {
                (&Slot::Scalar(ty), Some(arg)) => {
                    let value = to_value(arg, ty, name)?;
                    binding.set_scalar(index, value).map_err(argument_error)?;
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
        Ok(())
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
            is_dense &= Layout::of(array.geometry(), parameter.element().size() as usize)
                == Layout::default();
            binding.set_address(index, array.data());
            binding.set_shape(index, array.geometry().shape).map_err(argument_error)?;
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
                let extents = array.geometry().shape.iter().map(|&extent| extent as u64);
                let size = binding.signature().parameters()[index].element().size() as usize;
                array.has_dtype(dtype)
                    && Layout::of(array.geometry(), size) == Layout::default()
                    && extents.eq(shape.iter().copied())
            });
            let array = array.ok_or_else(|| PyTypeError::new_err("NumPy made another array"))?;
            binding.set_address(index, array.data());
            *argument = Some(object.clone());
            created.push(object);
        }
        Ok(created)
    }

    /// `frame` is a resolved binding of `kernel`.
    #[inline]
    #[expect(unsafe_code)]
    fn run(
        this: &Bound<'_, Self>,
        kernel: &stripmine::Kernel,
        frame: &mut [u64],
        is_short: bool,
    ) -> PyResult<()> {
        // SAFETY: each address is that of an array of the bound shape, strides and dtype, to which
        // the caller holds a reference. As with NumPy's own loops, it is up to the program that no
        // other thread uses the arrays meanwhile.
        match detached(this.py(), is_short, || unsafe { kernel.call_frame(frame.as_mut_ptr()) }) {
            0 => Ok(()),
            status => Err(Failure::of(kernel, status, fault_values(frame)).into_error(this)),
        }
    }

    /// For arrays with other layouts, whose strides follow the parameters in the frame.
    fn bind_variant(
        this: &Bound<'_, Self>,
        numpy: &NumPy,
        arguments: &Arguments<'_>,
        frame: &[u64],
    ) -> PyResult<Variant> {
        let written = &this.get().kernel.plan().kernel;
        let (mut layouts, mut strides) = (Layouts::new(), SmallVec::<[u64; 16]>::new());
        for (param, argument) in written.params.iter().zip(arguments) {
            if let (&Param::Array(id), Some(array)) =
                (param, argument.as_ref().and_then(|it| numpy.header(it)))
            {
                let (array, size) = (array.geometry(), written.arrays[id].element.size());
                let layout = Layout::of(array, size as usize);
                layouts.push(layout);
                let unknown =
                    layout.ordered(array.strides).take(layout.unknown_strides(array.shape.len()));
                strides.extend(unknown.map(|stride| stride as u64));
            }
        }
        Kernel::check_restrict(this, arguments)?;
        let (params, rest) = frame.split_at(written.params.len());
        Ok((this.get().variant(layouts)?, [params, &strides, rest].concat()))
    }

    fn variant(&self, layouts: Layouts) -> PyResult<Arc<stripmine::Kernel>> {
        let mut variants = self.variants.lock().unwrap_or_else(PoisonError::into_inner);
        if !variants.contains_key(&layouts) {
            let variant =
                self.program.get().compile_variant(&self.kernel.plan().kernel, &layouts)?;
            variants.insert(layouts.clone(), Arc::new(variant));
        }
        Ok(Arc::clone(&variants[&layouts]))
    }

    /// Has NumPy test each pair of arrays that `restrict` keeps apart.
    fn check_restrict(this: &Bound<'_, Self>, arguments: &Arguments<'_>) -> PyResult<()> {
        let plan = this.get().kernel.plan();
        for check in plan.kernel.restrict_checks() {
            let StmtKind::Require(requirement) = &check.kind else { continue };
            let ExprKind::Relation(_, places) = &requirement.condition.kind else { continue };
            let position =
                |array| plan.kernel.params.iter().position(|&it| it == Param::Array(array));
            let [a, b] = places.each_ref().map(|place| arguments[position(place.array)?].as_ref());
            let line = plan.source.position(check.span).line;
            this.call_method1("_check_apart", (&requirement.subject, line, a, b))?;
        }
        Ok(())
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
