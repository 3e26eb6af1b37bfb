//! The arguments of one call, with all the arrays in one piece of memory.

use std::cell::Cell;
use std::ops::Range;

use crate::raw::Binding;
use crate::{Arg, Element, Signature, Value};
use fastrand::Rng;
use memmap2::MmapMut;
use stripmine_ir::Fault;
use stripmine_ir::loops::Kernel;
use stripmine_ir::loops::interpret::{self, Argument};

use super::form::Form;
use super::misalign::CACHE_LINE;
use crate::c::Pointers;
use crate::command::console;
use crate::command::data::{View, type_name};
use crate::command::failure::{Failure, Result};

const PAGE: usize = 4096;

/// Each array starts this much further into its page than the one before. A CPU takes addresses
/// that agree in their low 12 bits for the same, until it knows better.
const STAGGER: usize = 13 * CACHE_LINE;

pub struct Call<'s> {
    /// Resolved, but without addresses.
    binding: Binding<'s>,
    /// Where each parameter lies in the memory. That of a scalar is empty.
    places: Vec<Range<usize>>,
    memory: MmapMut,
    results: Vec<(Element, [u8; 8])>,
    /// The words of the `// args:` comment that were used.
    pub defaulted: Vec<String>,
}

impl<'s> Call<'s> {
    pub(super) fn new(
        binding: Binding<'s>,
        forms: &[Option<Form>],
        shifts: &[usize],
        seed: u64,
    ) -> Result<Call<'s>> {
        let places = lay_out(&binding, forms, shifts)?;
        let memory = allocate(&binding, &places)?;
        let mut call = Call { binding, places, memory, results: Vec::new(), defaulted: Vec::new() };
        let mut seeds = Rng::with_seed(seed);
        for (index, form) in forms.iter().enumerate() {
            let name = call.signature().parameters()[index].name();
            call.fill(index, form.as_ref(), seeds.fork()).map_err(|failure| failure.about(name))?;
        }
        Ok(call)
    }

    fn fill(&mut self, index: usize, form: Option<&Form>, mut rng: Rng) -> Result<()> {
        let (binding, bytes) = (&self.binding, &mut self.memory[self.places[index].clone()]);
        match form {
            Some(Form::Inline(values)) => bytes.copy_from_slice(&values.bytes),
            Some(Form::Stored(stored, _)) => stored.read(bytes)?,
            Some(Form::Generated(generator)) => {
                let signature = binding.signature();
                let lookup = |name: &str| match signature.sizes().position(|size| size == name) {
                    Some(size) => binding.size(size).map(Value::from),
                    None => binding.scalar(signature.position(name)?),
                };
                let element = signature.parameters()[index].element();
                generator.fill((element, binding.shape(index), bytes), &lookup, &mut rng)?;
            }
            Some(Form::Inside { .. }) | None => {}
        }
        Ok(())
    }

    /// The same arguments, in memory of their own.
    pub fn duplicate(&self) -> Result<Call<'s>> {
        let mut memory = allocate(&self.binding, &self.places)?;
        memory.copy_from_slice(&self.memory);
        let (binding, places) = (self.binding.clone(), self.places.clone());
        Ok(Call { binding, places, memory, results: Vec::new(), defaulted: Vec::new() })
    }

    /// Takes back what runs have written, from a duplicate.
    pub fn restore(&mut self, original: &Call) {
        for (parameter, place) in self.signature().parameters().iter().zip(&self.places) {
            if parameter.is_writable() {
                self.memory[place.clone()].copy_from_slice(&original.memory[place.clone()]);
            }
        }
    }

    /// What C may assume about these arrays.
    pub fn pointers(&self) -> Pointers {
        let arrays = || self.signature().parameters().iter().zip(&self.places);
        let mut places: Vec<_> = self.places.iter().filter(|place| !place.is_empty()).collect();
        places.sort_by_key(|place| place.start);
        Pointers {
            restrict: places.windows(2).all(|pair| pair[0].end <= pair[1].start),
            aligned: arrays()
                .all(|(p, place)| (place.start as u64).is_multiple_of(p.element().align())),
        }
    }

    pub fn sizes(&self) -> Vec<(String, i64)> {
        let names = self.signature().sizes().enumerate();
        names.filter_map(|(size, name)| Some((name.to_owned(), self.binding.size(size)?))).collect()
    }

    /// The parameter at `index`, which is an array.
    pub fn array(&self, index: usize) -> View<'_> {
        View {
            element: self.signature().parameters()[index].element(),
            shape: self.binding.shape(index),
            bytes: &self.memory[self.places[index].clone()],
        }
    }

    pub fn signature(&self) -> &'s Signature {
        self.binding.signature()
    }

    /// The arguments for compiled code. As cells, they may overlap.
    pub fn args(&mut self) -> Vec<Arg<'_>> {
        let cells = Cell::from_mut(&mut self.memory[..]).as_slice_of_cells();
        let arg = |(index, place): (usize, &Range<usize>)| match self.binding.scalar(index) {
            Some(value) => Arg::from(value),
            None => {
                let shape: Vec<_> = self.binding.shape(index).iter().map(|&n| n as usize).collect();
                Arg::bytes(&cells[place.clone()]).shape(&shape)
            }
        };
        self.places.iter().enumerate().map(arg).collect()
    }

    pub fn run(&mut self, kernel: &crate::Kernel) -> Result<(), crate::Error> {
        let results: Vec<Value> = kernel.call(self.args())?;
        self.set_results(&results);
        Ok(())
    }

    /// With each array as its offset in the memory of the call.
    pub fn arguments(&self) -> Vec<Argument> {
        arguments(&self.binding, &self.places)
    }

    /// Tells the user of each guard that this call fails.
    pub fn note_slowdowns(&self, kernel: &crate::Kernel) {
        kernel.plan().route(&self.arguments()).slowdowns().into_iter().for_each(console::note);
    }

    pub fn interpret(&mut self, kernel: &Kernel) -> Result<(), Fault> {
        let results = interpret::run(kernel, &self.arguments(), &mut self.memory)?;
        self.set_results(&results);
        Ok(())
    }

    pub fn set_results(&mut self, results: &[Value]) {
        let stored = |value: &Value| (Element::Scalar(value.ty()), value.bits().to_le_bytes());
        self.results = results.iter().map(stored).collect();
    }

    /// Each `mut` and `out` array, then the results of the last run, under their
    /// [names](Call::output_names).
    pub fn outputs(&self) -> Vec<(String, View<'_>)> {
        let parameters = self.signature().parameters().iter().enumerate();
        let arrays =
            parameters.filter(|(_, p)| p.is_writable()).map(|(index, _)| self.array(index));
        let results = self.results.iter().map(|(element, bytes)| View {
            element,
            shape: &[],
            bytes: &bytes[..element.size() as usize],
        });
        Call::output_names(self.signature()).zip(arrays.chain(results)).collect()
    }

    pub fn output_names(signature: &Signature) -> impl Iterator<Item = String> {
        let arrays = signature.parameters().iter().filter(|parameter| parameter.is_writable());
        let results = (0..signature.results().len()).map(|k| format!("return{k}"));
        arrays.map(|parameter| parameter.name().to_owned()).chain(results)
    }
}

pub(super) fn arguments(binding: &Binding, places: &[Range<usize>]) -> Vec<Argument> {
    let parameters = places.iter().enumerate().map(|(index, place)| {
        binding.scalar(index).map_or(Argument::Array(place.start), Argument::Scalar)
    });
    let sizes = (0..binding.signature().sizes().count()).filter_map(|size| binding.size(size));
    parameters.chain(sizes.map(|size| Argument::Scalar(size.into()))).collect()
}

pub(super) fn lay_out(
    binding: &Binding,
    forms: &[Option<Form>],
    shifts: &[usize],
) -> Result<Vec<Range<usize>>> {
    let mut places = vec![0..0; forms.len()];
    let (mut end, mut stagger) = (0usize, 0);
    for (index, form) in forms.iter().enumerate() {
        if !matches!(form, None | Some(Form::Inside { .. })) {
            let start = end.next_multiple_of(PAGE) + stagger % PAGE + shifts[index];
            end = (bytes_of(binding, index).and_then(|bytes| start.checked_add(bytes)))
                .filter(|&end| isize::try_from(end).is_ok())
                .ok_or_else(|| too_large(binding, index))?;
            (places[index], stagger) = (start..end, stagger + STAGGER);
        }
    }
    (0..forms.len()).map(|index| locate(binding, forms, &places, index, 0)).collect()
}

/// The place of an array that has one of its own, or that lies inside one, by however many steps.
fn locate(
    binding: &Binding,
    forms: &[Option<Form>],
    own_places: &[Range<usize>],
    index: usize,
    steps: usize,
) -> Result<Range<usize>> {
    let parameters = binding.signature().parameters();
    let Some(Form::Inside { host, element }) = forms[index] else {
        return Ok(own_places[index].clone());
    };
    if steps > forms.len() {
        let name = parameters[index].name();
        return Err(Failure::new(format!(
            "`{name}` has no memory: its `@` leads round in a circle"
        )));
    }
    let room = locate(binding, forms, own_places, host, steps + 1)?;
    let skipped = element.saturating_mul(parameters[host].element().size());
    let left = (room.len() as u64).checked_sub(skipped);
    let Some(needed) = bytes_of(binding, index).filter(|&needed| Some(needed as u64) <= left)
    else {
        let (guest, host) = (described(binding, index), described(binding, host));
        return Err(Failure::new(format!(
            "{guest} does not fit inside {host} from its element {element} on"
        )));
    };
    let start = room.start + skipped as usize;
    Ok(start..start + needed)
}

fn bytes_of(binding: &Binding, index: usize) -> Option<usize> {
    let size = binding.signature().parameters()[index].element().size();
    usize::try_from(binding.length(index)?.checked_mul(size)?).ok()
}

/// Zeros, of which only the pages that are used cost anything.
fn allocate(binding: &Binding, places: &[Range<usize>]) -> Result<MmapMut> {
    let end = places.iter().map(|place| place.end).max().unwrap_or(0);
    MmapMut::map_anon(end.max(1)).map_err(|error| {
        let largest = (0..places.len()).max_by_key(|&index| places[index].len());
        largest.map_or_else(|| Failure::new(error), |index| too_large(binding, index))
    })
}

fn too_large(binding: &Binding, index: usize) -> Failure {
    Failure::new(format!("there is not enough memory for {}", described(binding, index)))
}

/// `` `x` (f32[1000]) ``
fn described(binding: &Binding, index: usize) -> String {
    let parameter = &binding.signature().parameters()[index];
    format!("`{}` ({})", parameter.name(), type_name(parameter.element(), binding.shape(index)))
}
