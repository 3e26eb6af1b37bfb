//! The dependence graph as text.

use std::collections::HashSet;
use std::fmt;

use super::text::{Listing, paragraph};
use super::{Dependence, Dependences};

impl fmt::Display for Dependences {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "kernel {}\n", self.name)?;
        if let Some(omission) = self.omission() {
            writeln!(f, "  It has {omission}.")?;
            if self.statements.is_empty() {
                return Ok(());
            }
            writeln!(f)?;
        }
        self.write_statements(f)?;
        let has_none = self.complete && self.dependences.is_empty();
        writeln!(f, "{}", if has_none { "\n  no dependences" } else { "" })?;
        // Both operands of `t * t` have the same dependences, which would read the same.
        let mut shown = HashSet::new();
        for dependence in &self.dependences {
            let ends = [&dependence.from, &dependence.to].map(|end| (end.statement, &end.text));
            let details = dependence.details();
            if !shown.insert((ends, dependence.kind, details.clone())) {
                continue;
            }
            let [from, to] = [&dependence.from, &dependence.to]
                .map(|end| format!("{} {}", self.statements[end.statement].label, end.text));
            writeln!(f, "  {}  {from} -> {to}", dependence.kind.name())?;
            details.iter().try_for_each(|detail| paragraph(f, "       ", detail))?;
        }
        let pairs =
            self.assumes_disjoint.iter().map(|(a, b)| format!("`{a}` and `{b}` do not overlap"));
        let assumed: Vec<_> = pairs.chain(self.assumes.iter().map(|c| format!("`{c}`"))).collect();
        if !assumed.is_empty() {
            writeln!(f)?;
            paragraph(f, "  assumes that ", &assumed.join("; "))?;
        }
        Ok(())
    }
}

impl Dependences {
    fn write_statements(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let code = |index: usize| {
            let indent = "  ".repeat(self.ancestors(index).count() - 1);
            format!("{indent}{}", self.heading(index))
        };
        let lengths = (0..self.statements.len()).map(|index| code(index).chars().count());
        let width = lengths.filter(|&length| length <= 56).max().unwrap_or(0);
        let label_width = self.statements.iter().map(|s| s.label.len()).max().unwrap_or(0);
        let mut listing = Listing::new(f, &self.file);
        for (index, statement) in self.statements.iter().enumerate() {
            listing.enter(&statement.file)?;
            let sets = [("reads", &statement.reads), ("writes", &statement.writes)];
            let sets = sets.iter().filter(|(_, set)| !set.is_empty());
            let sets: Vec<_> =
                sets.map(|(verb, set)| format!("{verb} {}", set.join(", "))).collect();
            let (line, label) = (statement.line, &statement.label);
            let row = format!("{line:>5} | {label:label_width$}  {:width$}", code(index));
            writeln!(listing.f, "{}", format!("{row}   {}", sets.join("; ")).trim_end())?;
        }
        Ok(())
    }

    /// The text of a statement, after `else` if it opens that branch.
    pub(super) fn heading(&self, index: usize) -> String {
        let statement = &self.statements[index];
        let earlier = self.statements[..index].iter().rev();
        let mut siblings = earlier.filter(|other| other.parent == statement.parent);
        let opens_else = statement.is_else && siblings.next().is_none_or(|other| !other.is_else);
        format!("{}{}", if opens_else { "else: " } else { "" }, statement.text)
    }
}

impl Dependence {
    /// What there is to say about it, a line at a time.
    pub(super) fn details(&self) -> Vec<String> {
        let is_constant = self.distance.iter().all(Option::is_some);
        let measure =
            if is_constant || self.symbolic_distance.is_some() { "distance" } else { "direction" };
        let mut facts = vec![match &self.carrier {
            Some(carrier) => format!("carried by {carrier}, {measure} {}", self.vector()),
            None if self.distance.is_empty() => "not carried".to_owned(),
            None => "within an iteration".to_owned(),
        }];
        match (self.proven, &self.witness) {
            (false, _) => facts.push("assumed".to_owned()),
            (true, Some(_)) => facts.push(format!("proven by {}", self.test)),
            // A variable is plainly itself.
            (true, None) => {}
        }
        facts.extend(self.role.map(|role| role.name().to_owned()));
        facts.extend(self.on_cycle.then(|| "on a cycle".to_owned()));
        let witness = self.witness.as_ref().map(|witness| witness.text.clone());
        let escape = self.vanishes_if.as_ref().map(|c| format!("vanishes if `{c}`"));
        [facts.join("; ")].into_iter().chain(witness).chain(escape).collect()
    }
}
