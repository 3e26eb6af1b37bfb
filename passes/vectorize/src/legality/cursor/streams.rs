//! Finds how far each path moves a cursor, and which elements it touches there.

use std::collections::BTreeSet;

use stripmine_analysis::values::{Access, ValueId};
use stripmine_analysis::{Form, ScalarEvolution, Widened};
use stripmine_ir::Scalar;
use stripmine_ir::loops::VarId;

use super::MOST_SLOTS;
use super::paths::{Path, Paths, Unknown};

/// The part of a subscript that moves: a multiple of a carried variable, and one of the loop variable.
#[derive(Clone, PartialEq)]
pub(super) struct Position {
    pub var: VarId,
    pub header: ValueId,
    pub counter: ValueId,
    /// The step of the loop.
    pub step: i64,
    pub form: Form<ValueId>,
}

/// An array, or a field or a column of one, that a cursor moves through.
pub(super) struct Stream<'a> {
    /// The subscript that has the position in it, and what that adds to it but for a constant.
    pub axis: usize,
    pub base: Form<ValueId>,
    pub accesses: Vec<Access<'a>>,
}

/// What one path does.
pub(super) struct Trace {
    /// What it adds to the variable.
    pub step: i64,
    /// The accesses that it makes, in order.
    pub touches: Vec<Touch>,
    /// The parts of their subscripts that must not wrap.
    pub narrow: Vec<(Form<ValueId>, Scalar)>,
}

#[derive(Clone, Copy)]
pub(super) struct Touch {
    pub stream: usize,
    pub access: usize,
    /// The constant in the subscript.
    pub offset: i64,
}

impl Position {
    /// How far a sum of the variable, the loop variable and invariants moves if the first takes `step`.
    pub fn movement(&self, form: &Form<ValueId>, step: i64) -> Option<i64> {
        let own = form.coefficient_of(&self.header).checked_mul(step)?;
        own.checked_add(form.coefficient_of(&self.counter).checked_mul(self.step)?)
    }

    /// How far the position itself moves.
    pub fn advance(&self, step: i64) -> Option<i64> {
        self.movement(&self.form, step)
    }

    /// The part of `form` that moves, and the rest, if the first has no other terms than a position.
    pub fn split(
        &self,
        evolution: &ScalarEvolution,
        form: &Form<ValueId>,
    ) -> Option<[Form<ValueId>; 2]> {
        let (fixed, moving) = form.partition(|&term| evolution.values().is_invariant(term));
        let is_position =
            moving.terms().all(|(term, _)| [self.header, self.counter].contains(term));
        is_position.then_some([moving, fixed])
    }

    /// The sums that `value` is on its paths, if they differ by small constants. Gives their moving
    /// part, their invariant terms, and the sums themselves.
    pub fn sums(
        &self,
        evolution: &mut ScalarEvolution,
        known: ValueId,
        value: ValueId,
    ) -> Option<([Form<ValueId>; 2], Vec<Widened>)> {
        evolution.values().parts(value).contains(&self.header).then_some(())?;
        let paths = Paths::of(evolution, known, &mut |path| path.sum(value))?;
        let sums: Vec<Widened> = paths.leaves().into_iter().cloned().collect();
        let terms = sums[0].form.clone() - sums[0].form.constant;
        let is_near = |sum: &Widened| {
            let offset = (sum.form.clone() - &terms).as_constant();
            offset.is_some_and(|offset| offset.unsigned_abs() < 1 << 30)
        };
        let parts = self.split(evolution, &terms).filter(|_| sums.iter().all(is_near))?;
        let factor = parts[0].coefficient_of(&self.header).unsigned_abs();
        (1..=MOST_SLOTS as u64).contains(&factor).then_some((parts, sums))
    }

    /// What the path adds to the variable.
    pub fn step(&self, path: &mut Path) -> Result<i64, Unknown> {
        let next = path.sum(path.evolution.iteration.next[&self.var])?.form;
        (next - &Form::term(self.header)).as_constant().ok_or(Unknown::Ever)
    }

    /// Takes the form of the first subscript that has one, and groups the accesses that share it.
    pub fn find_streams<'a>(&mut self, evolution: &mut ScalarEvolution<'a>) -> Vec<Stream<'a>> {
        let mut streams: Vec<Stream> = Vec::new();
        for access in evolution.iteration.accesses.clone() {
            let mut moving = access
                .indices
                .iter()
                .enumerate()
                .filter(|it| !evolution.values().is_invariant(*it.1));
            let (Some((axis, &index)), None) = (moving.next(), moving.next()) else { continue };
            let Some(([form, base], _)) = self.sums(evolution, access.reach, index) else {
                continue;
            };
            if streams.is_empty() {
                self.form = form;
            } else if self.form != form {
                continue;
            }
            let is_own = |stream: &&mut Stream| {
                let (first, place) = (&stream.accesses[0], access.place);
                let mut rows = first.indices.iter().zip(&access.indices).enumerate();
                (first.place.array, &first.place.fields) == (place.array, &place.fields)
                    && (stream.axis, &stream.base) == (axis, &base)
                    && rows.all(|(at, (a, b))| at == axis || a == b)
            };
            match streams.iter_mut().find(is_own) {
                Some(stream) => stream.accesses.push(access),
                None => streams.push(Stream { axis, base, accesses: vec![access] }),
            }
        }
        streams
    }

    pub fn trace(&self, path: &mut Path, streams: &[Stream]) -> Result<Trace, Unknown> {
        let mut trace = Trace { step: self.step(path)?, touches: Vec::new(), narrow: Vec::new() };
        for (stream, Stream { axis, base, accesses }) in streams.iter().enumerate() {
            for (access, Access { indices, reach, .. }) in accesses.iter().enumerate() {
                if path.holds(*reach)? {
                    let Widened { form, narrow } = path.sum(indices[*axis])?;
                    let offset = (form - &self.form - base).as_constant().ok_or(Unknown::Ever)?;
                    trace.touches.push(Touch { stream, access, offset });
                    trace.narrow.extend(narrow);
                }
            }
        }
        Ok(trace)
    }
}

impl Stream<'_> {
    pub fn is_written(&self) -> bool {
        self.accesses.iter().any(|access| access.is_store)
    }

    /// Where a path stores to this stream, or else where it loads, counted in `direction`. It is the
    /// stream with this `number`.
    pub fn touched(
        &self,
        number: usize,
        trace: &Trace,
        direction: i64,
        stores: bool,
    ) -> BTreeSet<i64> {
        let own = trace.touches.iter().filter(|it| it.stream == number);
        let own = own.filter(|it| self.accesses[it.access].is_store == stores);
        own.map(|it| it.offset * direction).collect()
    }
}
