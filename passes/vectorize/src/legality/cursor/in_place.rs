//! The other accesses to an array that a cursor moves through.

use stripmine_analysis::Form;
use stripmine_analysis::values::{Access, Def, ValueId, Values};
use stripmine_ir::loops::build::plus;
use stripmine_ir::loops::walk::{are_apart, extents};
use stripmine_ir::loops::{Expr, Place, print};
use stripmine_ir::{CmpOp, Scalar, Value};

use super::Attempt;
use super::paths::Paths;
use super::streams::{Stream, Trace};
use crate::legality::syntax::{assign, declare, temporary, when};

impl Attempt<'_, '_, '_> {
    /// Tests what it takes to move `stream` in bulk, if anything can make that right. Its next element
    /// is at `next`.
    ///
    /// Compacting an array in place is fine while the cursor trails the reads. An element that it
    /// catches up with is stored over itself, if elements are only copied.
    pub fn test_in_place(
        &mut self,
        stream: &Stream,
        next: &Place,
        width: i64,
        is_exact: bool,
    ) -> Option<()> {
        let is_own =
            |access: &Access| stream.accesses.iter().any(|it| std::ptr::eq(it.place, access.place));
        let (mut has_written, copied) = (false, self.copied_element(stream));
        for access in self.evolution.iteration.accesses.clone() {
            if is_own(&access) {
                has_written |= access.is_store;
            } else if !are_apart(access.place, next) && (access.is_store || stream.is_written()) {
                let in_step = width == 1 && self.position.step == self.direction;
                (in_step && !access.is_store && !has_written).then_some(())?;
                let mut ahead = self.ahead_of_counter(&access.indices)?;
                if copied == Some(ahead + self.direction) && is_exact {
                    ahead += self.direction;
                }
                let trails = if self.direction > 0 { CmpOp::Le } else { CmpOp::Ge };
                let read = plus(self.legality.kernel.read(self.legality.source.var), ahead);
                self.tests.push(Expr::compare(trails, next.subscripts[0].index.clone(), read));
            }
        }
        Some(())
    }

    /// The `c` of the only subscript, if that is `i + c`.
    fn ahead_of_counter(&mut self, indices: &[ValueId]) -> Option<i64> {
        let &[index] = indices else { return None };
        let ahead =
            (self.evolution.sum(index, 64) - &Form::term(self.position.counter)).as_constant();
        ahead.filter(|ahead| ahead.unsigned_abs() < 1 << 30)
    }

    /// The `c`, if all that is stored to the stream's array `x` is `x[i + c]`.
    fn copied_element(&mut self, stream: &Stream) -> Option<i64> {
        let store = only_store(stream)?;
        let Def::Load(load) = self.evolution.values().def(store.value).clone() else { return None };
        let is_own = (load.array, &load.fields) == (store.place.array, &store.place.fields);
        self.ahead_of_counter(&load.indices).filter(|_| is_own)
    }

    /// Keeps the last element that was appended to `stream` in a variable, if the loop loads it. No
    /// other element may be loaded. The lanes take `known` for granted.
    pub fn forward_last_element(
        &mut self,
        paths: &Paths<Trace>,
        number: usize,
        stream: &Stream,
        first: i64,
        known: ValueId,
    ) -> Option<()> {
        let loads = || stream.accesses.iter().filter(|it| !it.is_store).map(|it| it.value);
        let Some(loaded) = loads().next() else { return Some(()) };
        let is_simple = |trace: &&Trace| {
            let touched = stream.touched(number, trace, self.direction, false);
            self.advance(trace) <= 1 && touched.into_iter().all(|at| at == first - 1)
        };
        paths.leaves().iter().all(is_simple).then_some(())?;
        let (place, stored) = (self.place(stream, first - 1)?, only_store(stream)?.value);
        let [extent] = <[Expr; 1]>::try_from(extents(self.legality.kernel, &place)).ok()?;

        let (kernel, ty) = (&mut *self.legality.kernel, self.evolution.values().ty(loaded));
        let name = print::place(kernel, stream.accesses.iter().find(|it| !it.is_store)?.place);
        let last = temporary(kernel, &name, ty);
        kernel.vars[last].element_of = Some(place.array);
        let index = place.subscripts[0].index.clone();
        let exists = Expr::compare(CmpOp::Lt, index.cast(Scalar::U64), extent.cast(Scalar::U64));
        let start =
            Expr::select(exists.clone(), Expr::load(place, ty), Expr::constant(Value::zero(ty)));
        self.prelude.push(declare(last, start));
        self.tests.push(exists);
        self.resumes = true;
        for load in loads() {
            self.materializer.replace(&self.evolution.iteration, load, &kernel.read(last));
        }

        // An element that is left out because it equals the last one may as well take its place.
        let is_equal_enough = !ty.is_float() || loads().all(|load| self.is_only_compared(load));
        let moves = self.moves(paths)?;
        let values = &mut self.evolution.iteration.values;
        let mut premise = values.premise(known);
        let mut follows = Values::TRUE;
        for test in values.conjuncts(moves) {
            let mut differs = |load| {
                let differs = values.compare(CmpOp::Ne, stored, load);
                values.given(differs, &mut premise) == test
            };
            if !(is_equal_enough && loads().any(&mut differs)) {
                follows = values.and(follows, test);
            }
        }
        let (follows, stored) = (self.materialize(follows)?, self.materialize(stored)?);
        self.materializer.last.push(when(follows, vec![assign(last, stored)]));
        Some(())
    }

    fn is_only_compared(&self, value: ValueId) -> bool {
        let (iteration, values) = (&self.evolution.iteration, self.evolution.values());
        let mut users =
            values.ids().map(|it| values.def(it)).filter(|it| it.operands().contains(&value));
        users.all(|user| matches!(user, Def::Compare(..)))
            && !iteration.effects().chain(iteration.next.values().copied()).any(|it| it == value)
    }
}

fn only_store<'s, 'a>(stream: &'s Stream<'a>) -> Option<&'s Access<'a>> {
    let mut stores = stream.accesses.iter().filter(|access| access.is_store);
    stores.next().filter(|_| stores.next().is_none())
}
