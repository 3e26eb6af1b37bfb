//! The forms that one value can take.

use crate::raw::Binding;
use crate::{Element, Scalar, Signature, Value};

use super::{Given, array_index};
use crate::command::data::generate::Generator;
use crate::command::data::inline::{self, Inline};
use crate::command::data::load::{self, Extent, Opened, Stored};
use crate::command::failure::{Failure, Result};

/// Where the elements of an array come from.
pub enum Form {
    Inline(Inline),
    Stored(Box<Stored>, Extent),
    Generated(Generator),
    /// The memory of another parameter, from one of its elements on.
    Inside {
        host: usize,
        element: u64,
    },
}

impl Given<'_> {
    pub(super) fn scalar(self, name: &str, ty: Scalar) -> Result<Value> {
        match self {
            Given::Stored(stored) => stored.scalar(ty),
            Given::Text(text, folder) => inline::scalar(text, ty).or_else(|failure| {
                match text.contains(".np") || load::exists(text, folder) {
                    true => load::open(text, folder, name, &Element::Scalar(ty))?.scalar(ty),
                    false => Err(failure),
                }
            }),
        }
    }

    pub(super) fn array(self, signature: &Signature, index: usize) -> Result<Form> {
        let parameter = &signature.parameters()[index];
        let stored = |stored: Stored| {
            let extent = stored.extent(parameter.element())?;
            Ok(Form::Stored(Box::new(stored), extent))
        };
        let (text, folder) = match self {
            Given::Stored(array) => return stored(array),
            Given::Text(text, folder) => (text, folder),
        };
        let values = || inline::array(text, parameter.element(), parameter.rank());
        let form = (text.strip_prefix('@').map(|host| inside(signature, host)))
            .or_else(|| Some(Generator::parse(text)?.map(Form::Generated)))
            .or_else(|| inline::looks_inline(text).then(|| values().map(Form::Inline)));
        // Only if it is no valid form can `2024,01.npy` or `sorted:old.npy` be a file.
        if let Some(form) = form.filter(|form| form.is_ok() || !load::exists(text, folder)) {
            return form;
        }
        match load::open(text, folder, parameter.name(), parameter.element())? {
            Opened::Stored(array) => stored(array),
            Opened::Table(table) => {
                table.array(parameter.element(), parameter.rank()).map(Form::Inline)
            }
        }
    }
}

/// Reads the `x+3` of `@x+3`.
fn inside(signature: &Signature, text: &str) -> Result<Form> {
    let (host, element) = text.split_once('+').unwrap_or((text, "0"));
    let element = inline::integer(element).and_then(|element| u64::try_from(element).ok());
    let malformed =
        || Failure::new(format!("expected `@NAME` or `@NAME+ELEMENT`, found `@{text}`"));
    let element = element.filter(|_| !host.contains('-')).ok_or_else(malformed)?;
    Ok(Form::Inside { host: array_index(signature, host)?, element })
}

impl Form {
    /// Whether the elements are the user's own.
    pub(super) fn is_data(&self) -> bool {
        matches!(self, Form::Inline(_) | Form::Stored(..))
    }

    /// Tells the binding what the form itself says about the size of the array.
    pub(super) fn state_extent(&self, binding: &mut Binding, index: usize) -> Result<()> {
        match self {
            Form::Inline(Inline { shape, .. }) | Form::Stored(_, Extent::Shape(shape)) => {
                binding.set_shape(index, shape)?;
            }
            Form::Stored(_, Extent::Length(length)) => binding.set_length(index, *length)?,
            Form::Generated(_) | Form::Inside { .. } => {}
        }
        Ok(())
    }
}
