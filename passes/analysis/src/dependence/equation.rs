//! The conditions under which two references touch one element.

use stripmine_ir::loops::{ExprKind, VarId};

use super::Guard;
use super::region::{Loop, LoopId, Reference, ReferenceId, Region};
use super::subscript::Subscript;
use crate::{Affine, Effects, Interval, Term};

/// Can `from` touch an element that `to` touches later, with the loop at `level` the first to have
/// moved on?
pub struct Question<'r, 'a> {
    pub region: &'r Region<'a>,
    pub ends: [ReferenceId; 2],
    /// The loops around both.
    pub common: &'r [LoopId],
    pub level: usize,
}

/// `fixed + varying[0] == varying[1]`, where each varying part is evaluated at its own end.
#[derive(Clone, Debug)]
pub struct Equation {
    /// In terms that have one value at both ends. Those that cancel are gone.
    pub fixed: Affine,
    pub varying: [Affine; 2],
}

#[derive(Default)]
pub struct Equations<'r> {
    pub list: Vec<Equation>,
    /// A pair of subscripts was left out, because it might wrap.
    pub incomplete: bool,
    pub guards: Vec<&'r Guard>,
}

impl<'r, 'a> Question<'r, 'a> {
    pub fn new(region: &'r Region<'a>, ends: [ReferenceId; 2], level: usize) -> Self {
        let [first, second] = ends.map(|end| region.loops_around(end));
        let shared = first.iter().zip(second).take_while(|(a, b)| a == b).count();
        Question { region, ends, common: &first[..shared], level }
    }

    pub fn references(&self) -> [&'r Reference<'a>; 2] {
        self.ends.map(|end| &self.region.references[end])
    }

    /// The number of loops that are in the same iteration at both ends.
    pub fn still(&self) -> usize {
        self.level.checked_sub(1).unwrap_or(self.common.len())
    }

    pub fn carrier(&self) -> Option<&'r Loop<'a>> {
        self.level.checked_sub(1).map(|depth| &self.region.loops[self.common[depth]])
    }

    /// The depth, from 0, of the loop of `var` among those around one end.
    pub fn depth_of(&self, var: VarId, side: usize) -> Option<usize> {
        let around = self.region.loops_around(self.ends[side]);
        around.iter().position(|&id| self.region.loops[id].var() == Some(var))
    }

    pub fn equations(&self, with_guards: bool) -> Equations<'r> {
        let mut equations = Equations::default();
        let [from, to] = self.references();
        for (a, b) in from.subscripts.iter().zip(&to.subscripts) {
            equations.incomplete |= self.equate(a, b, with_guards, &mut equations).is_none();
        }
        equations
    }

    /// The guards under which the ends never meet because a stride is not zero, as in `a[i * k]`.
    pub fn apart_by_stride(&self) -> Option<impl Iterator<Item = &'r Guard> + use<'r>> {
        let [from, to] = self.references();
        let (a, b) = from.subscripts.iter().zip(&to.subscripts).find_map(|(a, b)| {
            let (a, b) = (a.strided.as_deref()?, b.strided.as_deref()?);
            (a.stride == b.stride && self.equation(&a.base, &b.base)?.is_trivial()).then_some(())?;
            let list = vec![self.equation(&a.count, &b.count)?];
            let counts = Equations { list, ..Equations::default() };
            self.test_quickly(&counts).is_none().then_some((a, b))
        })?;
        Some(a.guards.iter().chain(&b.guards))
    }

    /// Whether `term` has one value at both ends.
    pub fn is_fixed(&self, term: &Term) -> bool {
        if let Some(carrier) = self.carrier() {
            return carrier.effects.is_invariant_term(term);
        }
        let moves = |var| (0..2).any(|side| self.depth_of(var, side) >= Some(self.common.len()));
        let region = self.region;
        let effects = self.common.last().map_or(&region.effects, |&id| &region.loops[id].effects);
        !is_overwritten(term, effects) && !matches!(term, Term::Var(var) if moves(*var))
    }

    fn equate(
        &self,
        a: &'r Subscript,
        b: &'r Subscript,
        with_guards: bool,
        equations: &mut Equations<'r>,
    ) -> Option<()> {
        let flat = self.equation(&a.form, &b.form)?;
        let allowed = |guards: &[Guard]| with_guards || guards.is_empty();
        let parts = [&flat.fixed, &flat.varying[0], &flat.varying[1]];
        if let (Some(a), Some(b)) = (&a.recovered, &b.recovered)
            && a.strides == b.strides
            && allowed(&a.guards)
            && allowed(&b.guards)
            && (flat.fixed.as_constant().is_none()
                || parts.iter().flat_map(|p| p.terms()).any(|(t, _)| matches!(t, Term::Opaque(_))))
        {
            equations.guards.extend(a.guards.iter().chain(&b.guards));
            for (a, b) in a.parts.iter().zip(&b.parts) {
                equations.list.push(self.equation(a, b)?);
            }
            return Some(());
        }
        if !(a.is_plain() && b.is_plain() || self.cannot_wrap(&flat)) {
            for side in [a, b] {
                equations.guards.extend(side.unwrapped.as_ref().filter(|guards| allowed(guards))?);
            }
        }
        equations.list.push(flat);
        Some(())
    }

    fn equation(&self, a: &Affine, b: &Affine) -> Option<Equation> {
        let [(fixed_a, a), (fixed_b, b)] =
            [a, b].map(|form| form.partition(|term| self.is_fixed(term)));
        Some(Equation { fixed: fixed_a.checked_add_scaled(&fixed_b, -1)?, varying: [a, b] })
    }

    /// Whether the two sides are too close to be equal modulo 2^64 without being equal.
    fn cannot_wrap(&self, equation: &Equation) -> bool {
        let range = |form| self.region.facts.form_range(form);
        let second = range(&equation.varying[1]).times(Interval::point(-1));
        let difference = range(&equation.fixed).plus(range(&equation.varying[0])).plus(second);
        difference.is_within(Interval::new(-i128::from(u64::MAX), u64::MAX))
    }
}

/// Whether `term` reads a variable or an array that may get a new value in a block with `effects`.
pub fn is_overwritten(term: &Term, effects: &Effects) -> bool {
    match term {
        Term::Var(var) => effects.vars_assigned.contains(var),
        Term::Opaque(expr) => expr.any(&mut |part| match &part.kind {
            ExprKind::Var(var) => effects.vars_assigned.contains(var),
            ExprKind::Load(place) => effects.arrays_written.contains(&place.array),
            _ => false,
        }),
    }
}
