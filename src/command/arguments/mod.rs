//! From `NAME=VALUE` words to arrays in memory.
//!
//! A name takes its value from the command line, else from `--inputs`, else from the kernel's
//! `// args:` comment. Every shape is known before any memory is taken, so each array is read or
//! generated once, where it will be used.

mod call;
mod defaults;
mod form;
mod misalign;

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use crate::raw::Binding;
use crate::{Access, Scalar, Signature, Value};
use stripmine_ir::loops::interpret::Argument;

pub use call::Call;
pub use defaults::Defaults;
use form::Form;
use misalign::Misalign;

use crate::command::data::generate::Generator;
use crate::command::data::load::{Archive, Stored};
use crate::command::failure::{Failure, Result};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Arguments of the kernel")]
pub struct Inputs {
    /// A value for a parameter or a size; see below
    #[arg(value_name = "NAME=VALUE", value_parser = assignment, help_heading = None)]
    pub values: Vec<(String, String)>,

    /// Take parameters from the arrays of the same names in this file
    #[arg(long, value_name = "FILE.npz")]
    inputs: Option<PathBuf>,

    #[arg(skip)]
    archive: OnceCell<Archive>,

    /// Generate every array that is missing
    #[arg(long)]
    pub random: bool,

    /// The seed of generated arrays
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// Place arrays this many bytes past a 64-byte boundary: `4`, or `x=4,y=16`
    #[arg(long, value_name = "BYTES")]
    misalign: Option<Misalign>,
}

/// Splits `NAME=VALUE` at its first `=`.
pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// What a name stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Slot {
    Scalar(usize),
    Array(usize),
    Size(usize),
}

/// Where a value is to be had.
enum Given<'a> {
    /// The folder is where relative paths start.
    Text(&'a str, &'a Path),
    Stored(Stored),
}

/// The arguments while they are being gathered.
struct Gathered<'s> {
    binding: Binding<'s>,
    /// For each parameter that is an array, once it is known.
    forms: Vec<Option<Form>>,
}

impl Inputs {
    pub fn are_given(&self) -> bool {
        !self.values.is_empty() || self.inputs.is_some() || self.random
    }

    /// Makes the arguments of one call. The defaults that it took are in [`Call::defaulted`].
    pub fn call<'s>(&self, signature: &'s Signature, defaults: &Defaults) -> Result<Call<'s>> {
        let (Gathered { binding, forms }, defaulted) = self.gather(signature, defaults)?;
        let mut call = Call::new(binding, &forms, &self.shifts(signature, defaults)?, self.seed)?;
        call.defaulted = defaulted;
        Ok(call)
    }

    /// The [arguments](Call::arguments) of that call, without making its arrays.
    pub fn arguments(&self, signature: &Signature, defaults: &Defaults) -> Result<Vec<Argument>> {
        let (Gathered { binding, forms }, _) = self.gather(signature, defaults)?;
        let places = call::lay_out(&binding, &forms, &self.shifts(signature, defaults)?)?;
        Ok(call::arguments(&binding, &places))
    }

    /// Also gives the defaults that it took.
    fn gather<'s>(
        &self,
        signature: &'s Signature,
        defaults: &Defaults,
    ) -> Result<(Gathered<'s>, Vec<String>)> {
        let forms = signature.parameters().iter().map(|_| None).collect();
        let mut gathered = Gathered { binding: Binding::new(signature), forms };
        let mut explicit = self.explicit(signature)?;
        // A size goes before the arrays that would determine it, so that they are checked against it.
        explicit.sort_by_key(|(slot, ..)| matches!(slot, Slot::Array(_)));
        for (slot, name, given) in explicit {
            gathered.take(slot, name, given)?;
        }
        // Arrays that nobody asked for are only made up if the user has brought no data at all.
        let has_data = gathered.forms.iter().flatten().any(Form::is_data);
        let defaulted = gathered.take_defaults(defaults)?;
        gathered.complete_arrays(self.random || (defaults.are_present() && !has_data))?;
        gathered.complete_pointers(defaults)?;
        gathered.binding.resolve()?;
        Ok((gathered, defaulted))
    }

    fn shifts(&self, signature: &Signature, defaults: &Defaults) -> Result<Vec<usize>> {
        let misalign = self.misalign.as_ref().or(defaults.misalign.as_ref());
        misalign.unwrap_or(&Misalign::default()).shifts(signature)
    }

    /// The names that the command line and `--inputs` have values for.
    pub fn names(&self) -> Result<Vec<String>> {
        let mut names = Vec::from_iter(self.values.iter().map(|(name, _)| name.clone()));
        names.extend(self.archive()?.into_iter().flat_map(Archive::keys).map(str::to_owned));
        Ok(names)
    }

    /// That of `--inputs`. It is opened only once, as it may be a pipe.
    fn archive(&self) -> Result<Option<&Archive>> {
        if let (Some(path), None) = (&self.inputs, self.archive.get()) {
            let opened = Archive::open(path)?;
            self.archive.get_or_init(|| opened);
        }
        Ok(self.archive.get())
    }

    /// What the command line and `--inputs` give.
    fn explicit<'a>(&'a self, signature: &'a Signature) -> Result<Vec<(Slot, &'a str, Given<'a>)>> {
        let mut explicit: Vec<(Slot, &str, Given)> = Vec::new();
        for (name, text) in &self.values {
            let slot = slot(signature, name).ok_or_else(|| unknown(signature, name))?;
            if explicit.iter().any(|(taken, ..)| *taken == slot) {
                return Err(Failure::new(format!("`{name}` is given twice")));
            }
            explicit.push((slot, name, Given::Text(text, Path::new(""))));
        }
        if let Some(archive) = self.archive()? {
            for name in names(signature).filter(|&name| archive.keys().any(|key| key == name)) {
                if let Some(slot) = slot(signature, name)
                    && explicit.iter().all(|(taken, ..)| *taken != slot)
                {
                    let stored = archive.array(name).map_err(|failure| failure.about(name))?;
                    explicit.push((slot, name, Given::Stored(stored)));
                }
            }
        }
        Ok(explicit)
    }
}

impl Gathered<'_> {
    fn take(&mut self, slot: Slot, name: &str, given: Given) -> Result<()> {
        let signature = self.binding.signature();
        let about = |failure: Failure| failure.about(name);
        match slot {
            Slot::Size(size) => {
                let value = given.scalar(name, Scalar::I64).map_err(about)?;
                self.binding.set_size(size, value.as_i64())?;
            }
            Slot::Scalar(index) => {
                let ty = signature.parameters()[index].element().as_scalar();
                let value = given.scalar(name, ty.expect("a record is an array")).map_err(about)?;
                self.binding.set_scalar(index, value)?;
            }
            Slot::Array(index) if matches!(given, Given::Text("null", _)) => {
                let flag = signature.position(&format!("{name}_is_null")).ok_or_else(|| {
                    Failure::new(format!("`{name}` cannot be null, as the kernel never tests that"))
                })?;
                self.binding.set_scalar(flag, true.into())?;
                self.binding.set_length(index, 0)?;
                self.forms[index] = Some(Form::Generated(Generator::Zeros));
            }
            Slot::Array(index) => {
                let form = given.array(signature, index).map_err(about)?;
                form.state_extent(&mut self.binding, index)?;
                self.forms[index] = Some(form);
            }
        }
        Ok(())
    }

    /// Gives the words that it used. The sizes come last, since the user's own arrays overrule them.
    fn take_defaults(&mut self, defaults: &Defaults) -> Result<Vec<String>> {
        let signature = self.binding.signature();
        let words = defaults.values.iter();
        let mut words: Vec<_> =
            words.filter_map(|(name, text)| Some((slot(signature, name)?, name, text))).collect();
        words.sort_by_key(|(slot, ..)| matches!(slot, Slot::Size(_)));
        let mut used = Vec::new();
        for (slot, name, text) in words {
            let is_open = match slot {
                Slot::Scalar(index) => !self.binding.is_given(index),
                Slot::Array(index) => self.forms[index].is_none(),
                Slot::Size(size) => {
                    self.binding.infer();
                    self.binding.size(size).is_none()
                }
            };
            if is_open {
                let word = format!("{name}={text}");
                let origin = format!("`{word}` comes from the `// args:` comment");
                self.take(slot, name, Given::Text(text, &defaults.folder))
                    .map_err(|failure| failure.with_help(origin))?;
                used.push(word);
            }
        }
        Ok(used)
    }

    /// Unless it is said otherwise, a C pointer lies at the start of its array, and is null only if that
    /// has no elements.
    fn complete_pointers(&mut self, defaults: &Defaults) -> Result<()> {
        let signature = self.binding.signature();
        self.binding.infer();
        for (name, array) in &defaults.optional {
            let index = signature.position(name).expect("it is a parameter");
            let ty = signature.parameters()[index].element().as_scalar().expect("it is a scalar");
            let length = array.as_ref().and_then(|it| slot(signature, &format!("{it}_len")));
            let is_empty =
                matches!(length, Some(Slot::Size(it)) if self.binding.size(it) == Some(0));
            if !self.binding.is_given(index) {
                self.binding.set_scalar(index, Value::from(is_empty).cast(ty))?;
            }
        }
        Ok(())
    }

    /// Gives a form to each array that has none.
    fn complete_arrays(&mut self, generate: bool) -> Result<()> {
        let signature = self.binding.signature();
        for (index, parameter) in signature.parameters().iter().enumerate() {
            let generator = match parameter.access() {
                _ if self.forms[index].is_some() => continue,
                None => continue,
                Some(Access::Out) => Generator::Zeros,
                Some(_) if generate => Generator::Random(None),
                Some(_) => {
                    let (name, declaration) = (parameter.name(), signature.declaration(index));
                    return Err(Failure::new(format!("`{name}` is missing")).with_help(format!(
                        "give `{declaration}` as `{name}=FILE.npy` or `{name}=1,2,3`, \
                         or add `--random`"
                    )));
                }
            };
            self.forms[index] = Some(Form::Generated(generator));
        }
        Ok(())
    }
}

fn names(signature: &Signature) -> impl Iterator<Item = &str> {
    signature.parameters().iter().map(|parameter| parameter.name()).chain(signature.sizes())
}

fn slot(signature: &Signature, name: &str) -> Option<Slot> {
    let Some(index) = signature.position(name) else {
        return signature.sizes().position(|size| size == name).map(Slot::Size);
    };
    let is_array = signature.parameters()[index].access().is_some();
    Some(if is_array { Slot::Array(index) } else { Slot::Scalar(index) })
}

/// The index of the array parameter `name`.
fn array_index(signature: &Signature, name: &str) -> Result<usize> {
    match slot(signature, name) {
        Some(Slot::Array(index)) => Ok(index),
        Some(_) => Err(Failure::new(format!("`{name}` is not an array"))),
        None => Err(unknown(signature, name)),
    }
}

fn unknown(signature: &Signature, name: &str) -> Failure {
    let failure = Failure::new(format!("`{}` has no parameter or size `{name}`", signature.name()));
    match stripmine_frontend::closest(name, names(signature)) {
        Some(close) => failure.with_help(format!("did you mean `{close}`?")),
        None => failure.with_help(format!("the kernel is `{signature}`")),
    }
}
