//! Dependences in words.

use stripmine_ir::Element;
use stripmine_ir::loops::{Place, VarId, print};

use super::region::{Accessed, ReferenceId, Region};
use super::{Dependence, DependenceGraph, DependenceKind, Witness};

impl Dependence {
    /// A summary without the distance, with these texts for the earlier and the later reference.
    pub fn outline(&self, ends: &[String; 2]) -> String {
        self.clause(ends, if self.level == 0 { "before it" } else { "in an earlier iteration" })
    }

    fn clause(&self, [from, to]: &[String; 2], when: &str) -> String {
        let (does, did) = match (self.kind, self.proven) {
            (DependenceKind::Raw, true) => ("reads", "wrote"),
            (DependenceKind::Raw, false) => ("may read", "wrote"),
            (DependenceKind::War, true) => ("overwrites", "read"),
            (DependenceKind::War, false) => ("may overwrite", "read"),
            (DependenceKind::Waw, true) => ("overwrites", "wrote"),
            (DependenceKind::Waw, false) => ("may overwrite", "wrote"),
        };
        format!("`{to}` {does} what `{from}` {did} {when}")
    }
}

impl DependenceGraph<'_> {
    /// A clause such as "`a[i - 16]` reads what `a[i]` wrote 16 iterations earlier".
    pub fn summarize(&self, dependence: &Dependence) -> String {
        let kernel = self.region.kernel;
        let ends = [dependence.from, dependence.to].map(|end| self.region.text(end));
        let when = match (dependence.distance(), &dependence.symbolic_distance) {
            (Some(0), _) => "before it".to_owned(),
            (Some(1), _) => "in the iteration before".to_owned(),
            (Some(distance), _) => format!("{distance} iterations earlier"),
            (None, Some(form)) if kernel.has_names_for(&form.to_expr()) => {
                format!("`{}` iterations earlier", print::expr(kernel, &form.to_expr()))
            }
            (None, _) => return dependence.outline(&ends),
        };
        dependence.clause(&ends, &when)
    }

    /// The summary with a witness. Finding one can take a third of the time of a whole compilation,
    /// so call this only to show it.
    pub fn describe(&self, dependence: &Dependence) -> String {
        let (region, kernel) = (&self.region, self.region.kernel);
        let mut text = self.summarize(dependence);
        if region.references[dependence.from].accessed.array().is_some()
            && let Some(witness) = self.witness(dependence)
        {
            text += &format!(": {}", self.describe_witness(dependence, &witness));
        }
        if !dependence.proven
            && let Some(condition) = self.vanishes_if(dependence)
            && kernel.has_names_for(&condition)
        {
            text += &format!(" (not if `{}`)", print::expr(kernel, &condition));
        }
        text
    }

    /// A clause such as "iteration i=16 writes a[16], and i=32 reads it".
    pub fn describe_witness(&self, dependence: &Dependence, witness: &Witness) -> String {
        let region = &self.region;
        let [from, to] = [dependence.from, dependence.to].map(|end| &region.references[end]);
        let element = match from.accessed.place().or(to.accessed.place()) {
            Some(place) => region.element(place, &witness.element),
            None => from.accessed.name(region.kernel).to_owned(),
        };
        let first = if from.write { "writes" } else { "reads" };
        let second = if to.write { "overwrites" } else { "reads" };
        let [first_nest, second_nest] =
            [dependence.from, dependence.to].map(|end| region.loops_around(end));
        let earlier = region.iteration(dependence.from, &witness.from);
        let later = region.iteration(dependence.to, &witness.to);
        let story = match (earlier.is_empty(), later.is_empty()) {
            (true, true) => format!("one statement {first} {element}, and a later one {second} it"),
            (true, false) => {
                format!("a statement {first} {element}, and iteration {later} {second} it")
            }
            (false, true) => {
                format!("iteration {earlier} {first} {element}, and a later statement {second} it")
            }
            _ if first_nest == second_nest && dependence.level == 0 => {
                format!("iteration {earlier} {first} {element}, then {second} it")
            }
            _ if !first_nest.starts_with(second_nest) && !second_nest.starts_with(first_nest) => {
                format!(
                    "iteration {earlier} {first} {element}, and {later} of another loop {second} it"
                )
            }
            _ => format!("iteration {earlier} {first} {element}, and {later} {second} it"),
        };
        // The sizes matter to the reader only if they decide which element it is.
        let subscripts = || from.subscripts.iter().chain(&to.subscripts);
        let relevant = witness.inputs.iter().filter(|(input, _)| {
            witness.is_traced
                || !region.kernel.sizes.contains(input)
                || subscripts().any(|s| s.form.reads_var(*input))
        });
        let given = region.assignments(relevant);
        let given = if given.is_empty() { given } else { format!("with {given}, ") };
        format!("{given}{story}{}", if witness.needs_data { ", if both run" } else { "" })
    }
}

impl Region<'_> {
    /// A reference, as the printer writes it.
    pub fn text(&self, reference: ReferenceId) -> String {
        match self.references[reference].accessed {
            Accessed::Place(place) => print::place(self.kernel, place),
            other => other.name(self.kernel).to_owned(),
        }
    }

    /// Such as "i=1, j=2", for the loops around `reference`.
    pub(super) fn iteration(&self, reference: ReferenceId, values: &[i64]) -> String {
        let loops = self.loops_around(reference).iter().map(|&id| self.loops[id].var());
        let names = loops.map(|var| self.kernel.written_name(var?));
        let parts = names.zip(values).map(|(name, value)| match name {
            Some(name) => format!("{name}={value}"),
            None => format!("#{value}"),
        });
        let text = parts.collect::<Vec<_>>().join(", ");
        if values.len() > 1 { format!("({text})") } else { text }
    }

    pub(super) fn assignments<'v>(&self, values: impl Iterator<Item = &'v (VarId, i64)>) -> String {
        let parts = values.filter_map(|(var, value)| {
            Some(format!("{}={value}", self.kernel.written_name(*var)?))
        });
        parts.collect::<Vec<_>>().join(", ")
    }

    /// `place` with these values for its subscripts, such as `p[3].pos[1]`.
    pub(super) fn element(&self, place: &Place, values: &[i64]) -> String {
        let array = &self.kernel.arrays[place.array];
        let mut values = values.iter().map(i64::to_string);
        let mut brackets = |rank: usize| match rank {
            0 => String::new(),
            _ => format!("[{}]", values.by_ref().take(rank).collect::<Vec<_>>().join(", ")),
        };
        let mut text = format!("{}{}", array.name, brackets(array.shape.len()));
        let mut element = &array.element;
        for &field in &place.fields {
            let Element::Record(record) = element else { unreachable!("a scalar has no fields") };
            let field = &record.fields[field];
            text += &format!(".{}{}", field.name, brackets(field.shape.len()));
            element = &field.element;
        }
        text
    }
}
