//! Recognises a *cursor*: a counter that appends to arrays or consumes them.

mod paths;
mod spellings;

use stripmine_ir::loops::build::plus;
use stripmine_ir::loops::edit::{rewrite, substitute, substituted};
use stripmine_ir::loops::walk::{are_apart, walk_places};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, Place, StmtKind, VarId, walk_exprs_mut, walk_stmts,
};
use stripmine_ir::{BinOp, CmpOp, Scalar};

use self::paths::{Path, Stream, Tracer, at_cursor, offset_from};
use super::Legality;
use super::syntax::{assign, count_assignments, count_reads, declare, named, temporary, when};
use crate::plan::{Carried, Cursor};

/// The most elements that one iteration may append.
const MOST_SLOTS: i64 = 4;
/// Each array or field that the cursors of a loop write has a buffer on the stack.
const MOST_STREAMS: usize = 32;
const LONGEST_FOR_32_BITS: i64 = i32::MAX as i64 - 2 * MOST_SLOTS;

/// What is recorded if a variable turns out to be a cursor.
struct Attempt {
    var: VarId,
    /// 1 or -1.
    direction: i64,
    /// See [`Cursor::reach`].
    reach: VarId,
    stmts: Block,
    prelude: Block,
    tests: Vec<Expr>,
    /// As in [`LaneBody`](super::LaneBody).
    resumes: bool,
    leaves_last: bool,
    /// The most elements that an iteration moves past.
    width: i64,
    /// Each with the distance from the cursor to the next element that it touches.
    streams: Vec<(Stream, i64)>,
}

impl Attempt {
    fn new(var: VarId, direction: i64, reach: VarId, stmts: Block) -> Attempt {
        Attempt {
            var,
            direction,
            reach,
            stmts,
            prelude: Block::new(),
            tests: Vec::new(),
            resumes: false,
            leaves_last: false,
            width: 0,
            streams: Vec::new(),
        }
    }
}

impl Legality<'_> {
    /// Takes out of the body each variable that, on every path, touches exactly the elements that it
    /// moves past, and its accesses with it.
    pub fn find_cursors(&mut self) {
        if self.has_inner_loops {
            return;
        }
        for var in self.live_out.clone() {
            let Some(mut attempt) = self.attempt(var, self.body.stmts.clone()) else { continue };
            let tests = attempt.streams.iter().map(|stream| self.stream_tests(&attempt, stream));
            if let Some(tests) = tests.collect::<Option<Vec<_>>>() {
                attempt.tests.extend(tests.concat());
                self.adopt(attempt);
            } else {
                self.find_opposite(attempt);
            }
        }
    }

    fn attempt(&mut self, var: VarId, mut stmts: Block) -> Option<Attempt> {
        let ty = self.kernel.vars[var].ty;
        let (mut direction, mut is_subscript) = (0, false);
        walk_stmts(&stmts, &mut |stmt| match &stmt.kind {
            StmtKind::Assign(own, value) if *own == var => {
                direction = offset_from(var, value).map_or(0, i64::signum)
            }
            _ => {}
        });
        (ty.is_integer() && ty.bits() >= 32 && direction != 0).then_some(())?;
        spellings::inline_copies(&mut stmts, &self.kernel.read(var), self.kernel);
        walk_places(&stmts, &mut |place, _| {
            is_subscript |= place.indices().any(|index| index.reads_var(var))
        });
        is_subscript.then_some(())?;
        let reach = temporary(self.kernel, "reach", Scalar::I64);
        let mut attempt = Attempt::new(var, direction, reach, stmts);
        if direction > 0 {
            self.decide_limits(&mut attempt);
            self.remember_last_element(&mut attempt);
        }
        self.spell_out_loads(&mut attempt);

        let (streams, paths) = Tracer::trace(self, &attempt.stmts, var, direction)?;
        let width = paths.iter().map(|path| path.advance).max()?;
        let taken: usize = self.body.cursors().map(|cursor| cursor.writes.len()).sum();
        let fits = !streams.is_empty() && taken + streams.len() <= MOST_STREAMS;
        ((1..=MOST_SLOTS).contains(&width) && fits).then_some(())?;
        for (index, stream) in streams.into_iter().enumerate() {
            let touched = |path: &Path| path.touched.get(&index).cloned().unwrap_or_default();
            let first = paths.iter().flat_map(touched).min()?;
            let is_exact =
                paths.iter().all(|path| touched(path).into_iter().eq(first..first + path.advance));
            // What an iteration stores without moving on, the next overwrites, so only the last counts.
            let always_stores = stream.is_written
                && width == 1
                && !self.has_exits
                && paths.iter().all(|path| touched(path).into_iter().eq([first]));
            let can_move = stream.is_written || (width, direction) == (1, 1);
            ((is_exact || always_stores) && can_move).then_some(())?;
            attempt.leaves_last |= !is_exact;
            attempt.streams.push((stream, first));
        }
        self.avoid_wrapping(&mut attempt);
        Some(Attempt { width, ..attempt })
    }

    /// Leaves it to scalar code when a cursor of 32 bits is about to wrap, as `y[k + 1]` may then be
    /// in bounds. Otherwise the cursor leaves the array first, if that is short enough.
    fn avoid_wrapping(&self, attempt: &mut Attempt) {
        let cursor = self.kernel.read(attempt.var);
        if cursor.ty.bits() != 32 {
            return;
        }
        let is_short = |it| Expr::compare(CmpOp::Lt, it, Expr::int(LONGEST_FOR_32_BITS));
        for (stream, _) in &attempt.streams {
            let mut dimensions = self.kernel.layout(&stream.place).dimensions;
            attempt.tests.push(is_short(dimensions.swap_remove(stream.axis).extent));
        }
        if !cursor.ty.is_signed() {
            attempt.tests.push(is_short(cursor.cast(Scalar::I64)));
            let wraps = Expr::compare(CmpOp::Lt, self.kernel.read(attempt.reach), Expr::int(0));
            attempt.stmts.splice(0..0, (attempt.direction < 0).then(|| self.exit_if(wraps)));
        }
    }

    /// What must hold at run time for a stream to be moved in bulk, if anything can make it so.
    fn stream_tests(
        &self,
        attempt: &Attempt,
        (stream, first): &(Stream, i64),
    ) -> Option<Vec<Expr>> {
        let (cursor, direction) = (self.kernel.read(attempt.var), attempt.direction);
        let mut tests = Vec::new();
        let (mut others, mut has_written) = (Vec::new(), false);
        walk_places(&attempt.stmts, &mut |place, store| {
            let is_own = at_cursor(place, &cursor).is_some();
            if !are_apart(place, &stream.place) && !is_own && (store || stream.is_written) {
                others.push((place, store || has_written));
            }
            has_written |= is_own && store && !are_apart(place, &stream.place);
        });
        // Compacting an array in place is fine while the cursor trails the reads. An element that it
        // catches up with is stored over itself, if elements are only copied.
        let copied = self.copied_element(attempt, stream);
        for (place, comes_too_late) in others {
            let [read] = &place.subscripts[..] else { return None };
            let mut ahead = offset_from(self.source.var, &read.index)?;
            let in_step = attempt.width == 1 && self.source.step.as_int() == Some(direction);
            (in_step && !comes_too_late).then_some(())?;
            if copied == Some(ahead + direction) && !attempt.leaves_last {
                ahead += direction;
            }
            let written = stream.index(first * direction);
            let trails = if direction > 0 { CmpOp::Le } else { CmpOp::Ge };
            tests.push(Expr::compare(
                trails,
                written,
                plus(self.kernel.read(self.source.var), ahead),
            ));
        }
        Some(tests)
    }

    /// The `c`, if all that is stored to the stream's array `x` is `x[i + c]`.
    fn copied_element(&self, attempt: &Attempt, stream: &Stream) -> Option<i64> {
        let (mut lets, mut values) = (Vec::new(), Vec::new());
        walk_stmts(&attempt.stmts, &mut |stmt| match &stmt.kind {
            StmtKind::Let(var, value) if !self.kernel.vars[*var].mutable => {
                lets.push((*var, value))
            }
            StmtKind::Store(place, value) if place.array == stream.place.array => {
                values.push(value)
            }
            _ => {}
        });
        let [mut value] = values[..] else { return None };
        while let Some((_, own)) = lets.iter().find(|(var, _)| value.as_var() == Some(*var)) {
            value = own;
        }
        let ExprKind::Load(place) = &value.kind else { return None };
        let is_own = (place.array, &place.fields) == (stream.place.array, &stream.place.fields);
        offset_from(self.source.var, place.indices().last().filter(|_| is_own)?)
    }

    /// Two cursors may fill one array from both ends, while they are a group apart.
    fn find_opposite(&mut self, mut one: Attempt) -> Option<()> {
        let ([(stream, _)], Scalar::I64) = (&one.streams[..], self.kernel.vars[one.var].ty) else {
            return None;
        };
        let (array, cursor) = (stream.place.array, self.kernel.read(one.var));
        let (mut rivals, mut only_stores) = (Vec::new(), stream.is_written);
        walk_places(&one.stmts, &mut |place, store| {
            only_stores &= store || place.array != array;
            rivals.extend(
                (place.array == array && at_cursor(place, &cursor).is_none()).then_some(place),
            );
        });
        let is_rival = |var: &VarId| {
            let cursor = self.kernel.read(*var);
            cursor.ty == Scalar::I64 && rivals.iter().all(|it| at_cursor(it, &cursor).is_some())
        };
        let var = self.live_out.iter().copied().find(is_rival).filter(|_| only_stores)?;
        let mut other = self.attempt(var, std::mem::take(&mut one.stmts))?;
        let is_simple = |it: &Attempt| it.streams.len() == 1 && !it.leaves_last;
        (is_simple(&one)
            && is_simple(&other)
            && one.direction == -other.direction
            && one.streams[0].0.axis == other.streams[0].0.axis)
            .then_some(())?;
        let furthest = |it: &Attempt| {
            let (stream, first) = &it.streams[0];
            substituted(&stream.index(first * it.direction), it.var, &self.kernel.read(it.reach))
        };
        let crosses = if one.direction > 0 { CmpOp::Gt } else { CmpOp::Lt };
        let exit = self.exit_if(Expr::compare(crosses, furthest(&one), furthest(&other)));
        other.stmts.insert(0, exit);
        self.adopt(other);
        self.adopt(Attempt { stmts: self.body.stmts.clone(), ..one });
        Some(())
    }

    fn adopt(&mut self, attempt: Attempt) {
        let Attempt { var, direction, reach, mut stmts, .. } = attempt;
        let (own, width) = (self.kernel.read(var), (attempt.width as u32).next_power_of_two());
        let advance = temporary(self.kernel, "advance", Scalar::U8);
        let (slice, reads, writes) = Default::default();
        let mut cursor = Cursor { var, direction, reach, advance, slice, reads, writes };
        for (stream, first) in attempt.streams {
            let mut place = stream.place.clone();
            place.subscripts[stream.axis].index = stream.index(first * direction);
            let slot_of = |other: &Place| {
                let (_, offset) = at_cursor(other, &own).filter(|it| it.0 == stream.place)?;
                Some(offset * direction - first)
            };
            if stream.is_written {
                let slots: Vec<VarId> =
                    (0..width).map(|_| temporary(self.kernel, "slot", stream.ty)).collect();
                rewrite(&mut stmts, &mut |stmt, block| match &stmt.kind {
                    StmtKind::Store(target, value) if let Some(offset) = slot_of(target) => {
                        self.fill_slot(&slots, advance, offset, value.clone(), block)
                    }
                    _ => block.push(stmt),
                });
                cursor.writes.push((place, slots));
            } else {
                let element = temporary(self.kernel, "element", stream.ty);
                walk_exprs_mut(&mut stmts, &mut |expr| {
                    if matches!(&expr.kind, ExprKind::Load(source) if slot_of(source).is_some()) {
                        *expr = self.kernel.read(element);
                    }
                });
                cursor.reads.push((place, element));
            }
        }
        self.count_in(advance, var, &mut stmts);
        self.live_out.remove(&var);
        self.live_out.extend(attempt.prelude.iter().filter_map(|stmt| stmt.declared_var()));
        self.body.stmts = stmts;
        self.body.prelude.extend(attempt.prelude);
        self.body.entry_tests.extend(attempt.tests);
        self.body.resumes |= attempt.resumes;
        self.body.leaves_last |= attempt.leaves_last;
        // The masks of all slots must fit one word.
        self.limit_lanes(64 / width);
        self.body.carried.push(Carried::Cursor(cursor));
    }

    /// Makes the steps of `var` add to `advance`. Whatever still reads it gets a copy, to be scanned.
    fn count_in(&mut self, advance: VarId, var: VarId, stmts: &mut Block) {
        let own = self.kernel.read(var);
        let copy = self.kernel.vars.push(self.kernel.vars[var].clone());
        let is_read = count_reads(stmts, var) > count_assignments(stmts, var);
        rewrite(stmts, &mut |stmt, block| match stmt.kind {
            StmtKind::Assign(target, value) if target == var => {
                let by = offset_from(var, &value).expect("it was traced").unsigned_abs() as u8;
                let next = Expr::binary(BinOp::Add, self.kernel.read(advance), Expr::constant(by));
                block.push(assign(advance, next));
                block.extend(is_read.then(|| assign(copy, value)));
            }
            _ => block.push(stmt),
        });
        if is_read {
            substitute(stmts, var, &self.kernel.read(copy));
            self.body.prelude.push(declare(copy, own));
            self.live_out.insert(copy);
        }
    }

    /// `slots[advance + offset] = value`. On most paths `advance` is known, and the tests fold away.
    fn fill_slot(
        &mut self,
        slots: &[VarId],
        advance: VarId,
        offset: i64,
        value: Expr,
        block: &mut Block,
    ) {
        if let [only] = slots {
            return block.push(assign(*only, value));
        }
        let value = named(self.kernel, block, value);
        for (index, &slot) in slots.iter().enumerate() {
            let wanted = Expr::constant((index as i64 - offset) as u8);
            let is_next = Expr::compare(CmpOp::Eq, self.kernel.read(advance), wanted);
            block.push(when(is_next, vec![assign(slot, value.clone())]));
        }
    }
}
