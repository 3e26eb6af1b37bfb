//! Selections: an extremum, and the variables that are assigned in the iterations that improve it.

use stripmine_ir::loops::VarId;

use super::flow::Flow;
use super::{Extremum, Update};
use crate::values::{Iteration, ValueId};

/// Nothing else in the loop depends on its variables, so that any part of the iterations may find
/// its own winner.
#[derive(Clone, Debug)]
pub struct Selection {
    pub key: VarId,
    pub extremum: Extremum,
    /// The condition that an iteration wins.
    pub wins: ValueId,
    /// The other variables, each with the value that it then takes.
    pub payload: Vec<(VarId, ValueId)>,
}

impl Iteration<'_> {
    /// The extremum that `var` keeps, if its whole update is one step of that.
    pub fn extremum(&mut self, var: VarId) -> Option<Extremum> {
        let header = self.header(var);
        let update = self.values.as_update(self.next[&var], header);
        let extremum = self.values.as_extremum(update, header)?;
        (!self.sources(vec![extremum.candidate, extremum.guard]).contains(&header))
            .then_some(extremum)
    }

    /// The selection of which `key` is the key.
    pub fn selection(&mut self, key: VarId) -> Option<Selection> {
        let (own, header) = (self.extremum(key)?, self.header(key));
        let wins = self.values.as_update(self.next[&key], header).condition;
        let mut selection = Selection { key, extremum: own, wins, payload: Vec::new() };
        for (var, next) in self.next.clone().into_iter().filter(|it| it.0 != key) {
            let Update { condition, new } = self.values.as_update(next, self.header(var));
            let of_key = Update { condition, new: own.candidate };
            let Some(extremum) = self.values.as_extremum(of_key, header) else { continue };
            // An integer key is the same whichever way a tie goes, so the payload decides that.
            if selection.payload.is_empty() && self.values.ty(header).is_integer() {
                (selection.extremum.wins_ties, selection.wins) = (extremum.wins_ties, condition);
            }
            (extremum == selection.extremum).then_some(())?;
            selection.payload.push((var, new));
        }
        let (mut vars, mut inputs): (Vec<VarId>, Vec<ValueId>) =
            selection.payload.iter().copied().unzip();
        vars.push(key);
        inputs.extend([own.candidate, own.guard]);
        for &var in &vars {
            let flow = Flow::of(self, self.header(var));
            let is_private = !self.steers_faults(&flow)
                && !self.is_observed(&flow, &vars)
                && !inputs.iter().any(|&input| flow.reaches(self, input));
            is_private.then_some(())?;
        }
        Some(selection)
    }
}
