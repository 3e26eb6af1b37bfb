//! The references of a kernel as its author wrote them.
//!
//! A pass may turn `a[i / 2]` into `a[i]`, but copies keep their span. That leads back to the
//! reference which a remark or a reason should quote.

use rustc_hash::FxHashMap;
use stripmine_ir::Span;
use stripmine_ir::loops::walk::walk_places;
use stripmine_ir::loops::{ArrayId, Kernel, Place, Storage, print};

#[derive(Debug, Default)]
pub struct Written<'a> {
    /// `None` where one span stands for several references, as in a function that is called twice.
    places: FxHashMap<(Span, ArrayId), Option<&'a Place>>,
}

impl<'a> Written<'a> {
    pub fn new(kernel: &'a Kernel) -> Written<'a> {
        let mut places = FxHashMap::default();
        walk_places(&kernel.body, &mut |place, _| {
            let known = places.entry((place.span, place.array)).or_insert(Some(place));
            *known = known.filter(|&other| other == place);
        });
        Written { places }
    }

    /// The text of the reference that `place`, in the restructured `kernel`, was made from.
    pub fn quote(&self, kernel: &Kernel, place: &Place) -> String {
        if let Some(known) = self.places.get(&(place.span, place.array)) {
            return print::place(kernel, known.unwrap_or(place));
        }
        // An array that a pass made for the values of a variable has the span of that variable.
        let array = &kernel.arrays[place.array];
        match kernel.vars.iter().find(|(_, var)| var.span == array.span) {
            Some((_, var)) if matches!(array.storage, Storage::Local) => var.name.clone(),
            _ => print::place(kernel, place),
        }
    }
}
