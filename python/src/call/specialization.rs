//! A function that is compiled for one list of argument types.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use smallvec::SmallVec;
use stripmine::{ArgumentError, Kernel, Options};
use stripmine_ir::loops::interpret::Argument;
use stripmine_ir::loops::{Param, print};
use stripmine_ir::{Language, Source};

use super::arguments::{Arguments, CONTEXT_WORD, Example, Given, Type};
use super::results::{Plan, Results};
use crate::build::{Builder, Draft, Expr, Fate, guards};
use crate::program::compile_error;
use crate::report;
use crate::run::work::short_limit;
use crate::run::{Code, Context, Failure, Region, fault_values, host};

pub type Frame = SmallVec<[u64; 36]>;

#[pyclass(frozen, subclass, module = "stripmine._native")]
pub struct Specialization {
    pub(super) types: Vec<Type>,
    pub(super) code: Code,
    /// The word of the arguments that each input of the frame takes.
    inputs: Vec<usize>,
    slots: usize,
    plan: Plan,
    returns_one_array: bool,
    /// The position among the arrays of each that is written, and its name.
    written: Vec<(usize, String)>,
    /// The call is short if none of these words is above the limit.
    short_limit: Option<(u64, Vec<usize>)>,
    fates: Vec<(u32, Fate)>,
    draft: Draft,
}

#[pymethods]
impl Specialization {
    /// `program` is the body, the results and the plan for those. `source` is a path and a text.
    #[new]
    fn new(
        example: &Example,
        mut builder: PyRefMut<'_, Builder>,
        program: (Bound<'_, PyAny>, Vec<Py<Expr>>, Bound<'_, PyAny>),
        source: (String, String),
        callbacks: Vec<Py<PyAny>>,
        threads: usize,
    ) -> PyResult<Specialization> {
        let (py, (body, results, plan)) = (builder.py(), program);
        let (mut draft, fates) = builder.finish(&body, &results)?;
        let plan = Plan::new(&plan, &draft.kernel.results)?;
        let arrays = draft.kernel.array_params().map(|id| &draft.kernel.arrays[id]).enumerate();
        let written = arrays.filter(|(_, array)| array.is_writable());
        let written = written.map(|(position, array)| (position, array.name.clone())).collect();
        let short_limit = short_limit(&draft.kernel).map(|(limit, counts)| {
            (limit, counts.into_iter().map(|var| draft.words[&Param::Scalar(var)]).collect())
        });
        let (source, options) = (
            Source::new(source.0, source.1).in_language(Language::Python),
            Options::new().threads(threads).interruptible(),
        );
        let code = py.detach(|| Code::new(&mut draft, &source, options, callbacks))?;
        let inputs: Vec<usize> = draft.kernel.inputs().map(|input| draft.words[&input]).collect();
        Ok(Specialization {
            types: example.arguments.types.to_vec(),
            code,
            slots: inputs.len() + results.len() + host::FAULT_SLOTS,
            inputs,
            returns_one_array: plan.count_arrays() == 1,
            plan,
            written,
            short_limit,
            fates: fates.into_iter().map(|(array, fate)| (array.0, fate)).collect(),
            draft,
        })
    }

    /// What became of each array that was a candidate for fusion.
    fn _fates(&self) -> Vec<(u32, &'static str)> {
        let name = |fate| match fate {
            Fate::Fused => "fused",
            Fate::FusedUnlessOverlapping => "fused unless overlapping",
            Fate::Needed => "needed",
            Fate::Reused => "reused",
            Fate::Overwritten => "overwritten",
        };
        self.fates.iter().map(|&(array, fate)| (array, name(fate))).collect()
    }

    /// If it is `of_example`, an explanation tells which versions that call takes.
    #[pyo3(signature = (form, of_example = false))]
    fn _report(&self, form: &str, of_example: bool) -> PyResult<String> {
        let Code { written, main, regions, source, .. } = &self.code;
        if form == "source" {
            let main = print::kernel(&main.plan().kernel);
            let comment = if self.code.main.plan().kernel.is_driver() { "// " } else { "" };
            let main = main.lines().map(|line| format!("{comment}{line}\n")).collect();
            let kernels = regions.iter().map(|region| region.written().clone()).collect();
            let regions =
                print::program(&stripmine_ir::loops::Program { records: Vec::new(), kernels });
            return Ok([regions, main].join("\n").trim_start().to_owned());
        }
        let regions = regions
            .iter()
            .map(|region| Ok((region.kernel().map_err(compile_error)?, region.depth)));
        let regions = regions.collect::<PyResult<Vec<_>>>()?;
        let call = if of_example { self.example_call(&regions) } else { Vec::new() };
        report::render(form, &report::Subject { source, written, main, regions: &regions, call })
    }
}

impl Specialization {
    /// What the example passes to each of the `regions`, or else to the whole function.
    fn example_call(&self, regions: &[(&Kernel, usize)]) -> Vec<Option<Vec<Argument>>> {
        if regions.is_empty() {
            let frame: Frame = self.inputs.iter().map(|&word| self.draft.example()[word]).collect();
            return vec![Some(self.code.main.signature().arguments(&frame))];
        }
        let arguments = |(region, &(kernel, _)): (&Region, &(&Kernel, usize))| {
            let frame = region.inputs.iter().map(|input| self.draft.in_example(input));
            Some(kernel.signature().arguments(&frame.collect::<Option<Frame>>()?))
        };
        self.code.regions.iter().zip(regions).map(arguments).collect()
    }

    #[inline]
    pub(super) fn check_writable(&self, given: &[Given]) -> PyResult<()> {
        match self.written.iter().find(|(position, _)| !given[*position].is_writable) {
            None => Ok(()),
            Some((_, name)) => Err(PyValueError::new_err(
                ArgumentError::ReadOnly { name: name.clone() }.to_string(),
            )),
        }
    }

    #[inline]
    pub(super) fn is_short(&self, arguments: &Arguments) -> bool {
        self.short_limit.as_ref().is_some_and(|(limit, counts)| {
            counts.iter().all(|&word| (arguments.words[word] as i64).unsigned_abs() <= *limit)
        })
    }

    /// Runs the code, and tells whether its guards held. If not, it has done nothing.
    ///
    /// # Safety
    ///
    /// The arguments have the types of this specialization, and their arrays are valid. As with
    /// NumPy's own loops, it is up to the program that no other thread uses them meanwhile.
    #[inline]
    #[expect(unsafe_code)]
    pub(super) unsafe fn run(
        &self,
        arguments: &Arguments,
        context: &mut Context,
        frame: &mut Frame,
    ) -> Result<bool, Box<Failure>> {
        let address = std::ptr::from_mut(context).expose_provenance() as u64;
        let words = &arguments.words[..];
        frame.resize(self.slots, 0);
        for (slot, &word) in frame.iter_mut().zip(&self.inputs) {
            *slot = if word == CONTEXT_WORD { address } else { words[word] };
        }
        let main = &self.code.main;
        // SAFETY: the frame has the slots of this kernel, and the caller vouches for its arrays.
        let status = unsafe { main.call_frame(frame.as_mut_ptr()) };
        if status == 0 || main.fault_site(status).is_some_and(|site| site.kind == guards::FAILED) {
            return Ok(status == 0);
        }
        Err(context
            .failure
            .take()
            .unwrap_or_else(|| Box::new(Failure::of(main, status, fault_values(frame)))))
    }

    #[inline]
    pub(super) fn result<'py>(
        &self,
        py: Python<'py>,
        frame: &Frame,
        context: &mut Context,
        given: &[Given<'py>],
    ) -> PyResult<Bound<'py, PyAny>> {
        let (slots, heap, is_alone) =
            (&frame[self.inputs.len()..], &mut context.heap, self.returns_one_array);
        Results { py, slots, given, heap, bases: SmallVec::new(), is_alone }.build(&self.plan)
    }
}
