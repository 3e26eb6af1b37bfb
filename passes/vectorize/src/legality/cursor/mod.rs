//! Finds a *cursor*: a position that appends to arrays or consumes them.
//!
//! A position is the part of a subscript that a carried variable moves, such as `k`, `-room` or
//! `i - dropped`. It is a cursor if every path touches exactly the elements that it moves past. Its
//! accesses then leave the body, to become a compress or an expand.
//!
//! | File | Its job |
//! |---|---|
//! | `paths` | Splits an iteration by its conditions |
//! | `streams` | What each path does to a position, and at it |
//! | `limits` | Comparisons of the cursor, and wrapping |
//! | `in_place` | Other accesses to the array of a stream |

mod in_place;
mod limits;
mod paths;
mod streams;

use stripmine_analysis::values::{Aliasing, Def, ValueId, Values};
use stripmine_analysis::{Form, ScalarEvolution};
use stripmine_ir::loops::build::plus;
use stripmine_ir::loops::edit::substituted;
use stripmine_ir::loops::walk::references;
use stripmine_ir::loops::{Block, Expr, Place, Stmt, VarId};
use stripmine_ir::{BinOp, CmpOp, Scalar, Value};

use self::paths::Paths;
use self::streams::{Position, Stream, Trace};
use super::Legality;
use super::materialize::Materializer;
use super::syntax::{assign, declare, temporary};
use crate::plan::{Carried, Cursor};

/// The most elements that one iteration may append.
const MOST_SLOTS: i64 = 4;
/// Each array or field that the cursors of a loop write has a buffer on the stack.
const MOST_STREAMS: usize = 32;

/// The work on one position.
struct Attempt<'l, 'k, 'a> {
    legality: &'l mut Legality<'k>,
    evolution: ScalarEvolution<'a>,
    materializer: Materializer<'a>,
    position: Position,
    /// 1 or -1.
    direction: i64,
    /// The `i64` that holds the position, and [`Cursor::reach`].
    own: VarId,
    reach: VarId,
    /// The sums that must not wrap in these types.
    narrow: Vec<(Form<ValueId>, Scalar)>,
    prelude: Block,
    tests: Vec<Expr>,
    exits: Vec<Expr>,
    resumes: bool,
}

/// A cursor, and what it changes in the [`LaneBody`](crate::plan::LaneBody).
struct Found {
    cursor: Cursor,
    stmts: Block,
    prelude: Block,
    tests: Vec<Expr>,
    unmerged: Vec<VarId>,
    resumes: bool,
    leaves_last: bool,
    /// Whether other accesses may get in the way of a stream.
    is_disturbed: bool,
}

impl Legality<'_> {
    pub fn find_cursors(&mut self) {
        for var in self.live_out.clone() {
            // With `a[k]` and `b[i - k]`, one variable makes two cursors.
            while !self.has_inner_loops
                && self.subscripts_read(var)
                && self.find_cursor(var).is_some()
            {}
        }
    }

    fn find_cursor(&mut self, var: VarId) -> Option<()> {
        let found = self.attempt(var, &self.body.stmts.clone())?;
        match found.is_disturbed {
            true => self.find_opposite(found)?,
            false => self.adopt(found),
        }
        Some(())
    }

    /// Two cursors may fill one array from both ends, while they are a group apart.
    fn find_opposite(&mut self, one: Found) -> Option<()> {
        let only_place = |it: &Found| match (&it.cursor.writes[..], &it.cursor.reads[..]) {
            ([(place, _)], []) if !it.leaves_last => Some(place.clone()),
            _ => None,
        };
        let place = only_place(&one)?;
        let furthest = |it: &Found, place: &Place, kernel: &stripmine_ir::loops::Kernel| {
            let axis = place.indices().position(|index| index.reads_var(it.cursor.var))?;
            let index = &place.subscripts[axis].index;
            Some((axis, substituted(index, it.cursor.var, &kernel.read(it.cursor.reach))))
        };
        let (axis, ours) = furthest(&one, &place, self.kernel)?;
        let (mut other, theirs) = self.live_out.clone().into_iter().find_map(|var| {
            let other = self.attempt(var, &one.stmts)?;
            let rival = only_place(&other).filter(|rival| rival.array == place.array)?;
            let theirs = furthest(&other, &rival, self.kernel).filter(|it| it.0 == axis)?.1;
            let is_alone = references(&other.stmts).iter().all(|it| it.0.array != place.array);
            (is_alone && other.cursor.direction == -one.cursor.direction).then_some((other, theirs))
        })?;
        let crosses = if one.cursor.direction > 0 { CmpOp::Gt } else { CmpOp::Lt };
        other.stmts.insert(0, self.exit_if(Expr::compare(crosses, ours, theirs)));
        self.adopt(one);
        self.adopt(other);
        Some(())
    }

    fn adopt(&mut self, found: Found) {
        let body = &mut self.body;
        let declared = found.prelude.iter().filter_map(Stmt::declared_var);
        self.live_out.extend(declared.filter(|&var| var != found.cursor.var));
        body.stmts = found.stmts;
        body.prelude.extend(found.prelude);
        for test in found.tests {
            body.entry_tests.extend((!body.entry_tests.contains(&test)).then_some(test));
        }
        body.unmerged.extend(found.unmerged);
        body.resumes |= found.resumes;
        body.leaves_last |= found.leaves_last;
        // The masks of all slots must fit one word.
        self.limit_lanes(64 / found.cursor.width());
        self.body.carried.push(Carried::Cursor(found.cursor));
    }

    fn attempt(&mut self, var: VarId, stmts: &[Stmt]) -> Option<Found> {
        self.kernel.vars[var].ty.is_integer().then_some(())?;
        let mut evolution = ScalarEvolution::new(self.iteration(stmts, Aliasing::Excluded));
        let iteration = &mut evolution.iteration;
        iteration.next.get(&var)?;
        let counter =
            iteration.values.make(Def::Counter(self.source.label, self.source.var), Scalar::I64);
        let (header, step, repeats) =
            (iteration.header(var), self.source.step.as_int()?, iteration.repeats);
        let mut position = Position { var, header, counter, step, form: Form::default() };
        let streams = position.find_streams(&mut evolution);
        let taken: usize = self.body.cursors().map(|cursor| cursor.writes.len()).sum();
        (!streams.is_empty() && taken + streams.len() <= MOST_STREAMS).then_some(())?;

        let steps = Paths::of(&mut evolution, repeats, &mut |path| position.step(path))?;
        let steps: Vec<i64> = steps.leaves().into_iter().copied().collect();
        let advances = steps.iter().map(|&step| position.advance(step));
        let advances: Vec<i64> = advances.collect::<Option<_>>()?;
        let direction = advances.iter().find(|&&it| it != 0)?.signum();
        let is_short =
            |advance: &i64| (0..=MOST_SLOTS).contains(&advance.saturating_mul(direction));
        advances.iter().all(is_short).then_some(())?;

        let name = self.kernel.vars[var].name.clone();
        let [own, reach] = [&*name, "reach"].map(|name| temporary(self.kernel, name, Scalar::I64));
        let (narrow, prelude, tests, exits) = Default::default();
        let materializer = Materializer::new(stmts);
        let attempt = Attempt {
            legality: self,
            evolution,
            materializer,
            position,
            direction,
            own,
            reach,
            narrow,
            prelude,
            tests,
            exits,
            resumes: false,
        };
        attempt.finish(&streams, &steps)
    }
}

impl<'a> Attempt<'_, '_, 'a> {
    fn finish(mut self, streams: &[Stream<'a>], steps: &[i64]) -> Option<Found> {
        self.prelude.push(declare(self.own, self.at_entry(&self.position.form)?));
        let (limits, repeats) = (self.decide_limits(), self.evolution.iteration.repeats);
        let known = self.evolution.iteration.values.and(limits, repeats);
        let paths =
            Paths::of(&mut self.evolution, known, &mut |path| self.position.trace(path, streams))?;
        self.narrow.extend(paths.leaves().into_iter().flat_map(|trace| trace.narrow.clone()));
        self.avoid_wrapping(steps)?;
        let width = paths
            .leaves()
            .into_iter()
            .map(|trace| self.advance(trace))
            .max()
            .filter(|&it| it > 0)?;

        let advance = temporary(self.legality.kernel, "advance", Scalar::U8);
        let factor = self.position.form.coefficient_of(&self.position.header);
        let follows = self.position.form.terms().len() == 1 && factor.abs() == 1;
        let (slice, reads, writes) = Default::default();
        let mut cursor = Cursor {
            var: self.own,
            direction: self.direction,
            follower: follows.then_some((self.position.var, factor * self.direction)),
            reach: self.reach,
            advance,
            slice,
            reads,
            writes,
        };
        let (mut leaves_last, mut is_disturbed) = (false, false);
        for (number, stream) in streams.iter().enumerate() {
            let (first, is_exact) = self.first_touched(&paths, number, stream, width)?;
            let place = self.place(stream, first)?;
            if stream.is_written() {
                self.forward_last_element(&paths, number, stream, first, known)?;
                cursor
                    .writes
                    .push((place.clone(), self.fill_slots(&paths, number, stream, first, width)?));
            } else {
                cursor.reads.push((place.clone(), self.take_element(stream)));
            }
            leaves_last |= !is_exact;
            is_disturbed |= self.test_in_place(stream, &place, width, is_exact).is_none();
        }
        let counts = self.counts(&paths, width)?;
        self.materializer.last.push(assign(advance, counts));

        (!self.materializer.loses_faults(&self.evolution.iteration, &[])).then_some(())?;
        let Attempt { legality, materializer, prelude, tests, exits, resumes, .. } = self;
        let mut unmerged = Vec::new();
        let mut stmts: Block = exits.into_iter().map(|test| legality.exit_if(test)).collect();
        stmts.extend(materializer.finish(legality.kernel, &mut unmerged));
        Some(Found { cursor, stmts, prelude, tests, unmerged, resumes, leaves_last, is_disturbed })
    }

    /// The elements that a path moves past.
    fn advance(&self, trace: &Trace) -> i64 {
        self.position.advance(trace.step).unwrap_or(0) * self.direction
    }

    fn materialize(&mut self, value: ValueId) -> Option<Expr> {
        self.materializer.expr(self.legality.kernel, &mut self.evolution.iteration, value)
    }

    fn invariant(&self, value: ValueId) -> Option<Expr> {
        let iteration = &self.evolution.iteration;
        iteration
            .values
            .is_invariant(value)
            .then(|| self.legality.in_terms_of_counter(iteration, value))?
    }

    /// The condition that the cursor moves.
    fn moves(&mut self, paths: &Paths<Trace>) -> Option<ValueId> {
        let (position, values) = (&self.position, &mut self.evolution.iteration.values);
        let stays = |trace: &Trace| position.advance(trace.step) == Some(0);
        paths.choose(values, &|trace| Some(if stays(trace) { Values::FALSE } else { Values::TRUE }))
    }

    /// How far it does, as a `u8`.
    fn counts(&mut self, paths: &Paths<Trace>, width: i64) -> Option<Expr> {
        if width == 1 {
            let moves = self.moves(paths)?;
            return Some(Expr::select(
                self.materialize(moves)?,
                Expr::constant(1u8),
                Expr::constant(0u8),
            ));
        }
        let (position, values) = (&self.position, &mut self.evolution.iteration.values);
        let numbers: Vec<ValueId> =
            (0..=width as u8).map(|it| values.constant(Value::from(it))).collect();
        let count = paths.choose(values, &|trace| {
            Some(numbers[position.advance(trace.step)?.unsigned_abs() as usize])
        })?;
        self.materialize(count)
    }

    /// The distance from the cursor to the next element of a stream, if that can be moved in bulk, and
    /// whether no path touches more than it moves past.
    fn first_touched(
        &self,
        paths: &Paths<Trace>,
        number: usize,
        stream: &Stream,
        width: i64,
    ) -> Option<(i64, bool)> {
        let (traces, stores) = (paths.leaves(), stream.is_written());
        let touched = |trace: &Trace| stream.touched(number, trace, self.direction, stores);
        let first = traces.iter().flat_map(|trace| touched(trace)).min()?;
        let is_exact =
            traces.iter().all(|it| touched(it).into_iter().eq(first..first + self.advance(it)));
        // What an iteration stores without moving on, the next overwrites, so only the last counts.
        let always_stores = stores
            && width == 1
            && !self.legality.has_exits
            && traces.iter().all(|trace| touched(trace).into_iter().eq([first]));

        let layout = self.legality.kernel.layout(stream.accesses[0].place);
        let is_dense =
            layout.dimensions[stream.axis].stride.as_int()? == layout.element.size() as i64;
        let can_move = stores || (is_dense && (width, self.direction) == (1, 1));
        ((is_exact || always_stores) && can_move).then_some((first, is_exact))
    }

    /// The element of `stream` that is `ahead` of the cursor.
    fn place(&self, stream: &Stream, ahead: i64) -> Option<Place> {
        let access = stream.accesses.iter().find(|it| it.is_store == stream.is_written())?;
        let mut at = self.legality.kernel.read(self.own);
        if stream.base.as_constant().is_none() {
            at = Expr::binary(BinOp::Add, self.at_entry(&stream.base)?, at);
        }
        let index = |(axis, &index)| match axis == stream.axis {
            true => Some(plus(at.clone(), ahead * self.direction)),
            false => self.invariant(index),
        };
        let indices: Vec<Expr> =
            access.indices.iter().enumerate().map(index).collect::<Option<_>>()?;
        let Place { array, ref fields, span, .. } = *access.place;
        Some(Place { fields: fields.clone(), ..Place::new(array, indices, span) })
    }

    /// Makes the loads of `stream` read a variable.
    fn take_element(&mut self, stream: &Stream) -> VarId {
        let (kernel, iteration) = (&mut *self.legality.kernel, &self.evolution.iteration);
        let element = temporary(kernel, "element", iteration.values.ty(stream.accesses[0].value));
        for access in &stream.accesses {
            self.materializer.replace(iteration, access.value, &kernel.read(element));
        }
        element
    }

    /// Makes the stores of `stream` end up in a variable for each element that may be appended.
    fn fill_slots(
        &mut self,
        paths: &Paths<Trace>,
        number: usize,
        stream: &Stream,
        first: i64,
        width: i64,
    ) -> Option<Vec<VarId>> {
        let (kernel, values) = (&mut *self.legality.kernel, &mut self.evolution.iteration.values);
        let ty = values.ty(stream.accesses[0].value);
        let stored: Vec<Option<ValueId>> = (stream.accesses.iter())
            .map(|access| {
                let var =
                    access.is_store.then(|| self.materializer.divert(kernel, access.place, ty))?;
                Some(values.make(Def::Invariant(var), ty))
            })
            .collect();
        let fill = |slot: i64| {
            let (var, direction) = (temporary(self.legality.kernel, "slot", ty), self.direction);
            let latest = paths.choose(&mut self.evolution.iteration.values, &|trace| {
                let own = trace.touches.iter().filter(|it| it.stream == number);
                own.filter(|it| it.offset * direction == first + slot)
                    .filter_map(|it| stored[it.access])
                    .next_back()
            });
            if let Some(latest) = latest {
                let value = self.materialize(latest)?;
                self.materializer.last.push(assign(var, value));
            }
            Some(var)
        };
        (0..(width as u64).next_power_of_two() as i64).map(fill).collect()
    }
}
