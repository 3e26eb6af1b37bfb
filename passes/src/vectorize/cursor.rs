//! Recognises a counter that appends to arrays or consumes them, and a word that collects bits.

use std::collections::{BTreeMap, BTreeSet};

use stripmine_ir::loops::{Block, Expr, ExprKind, Place, Stmt, StmtKind, VarId, walk_exprs_mut};
use stripmine_ir::{BinOp, CmpOp, Scalar, Value};

use super::draft::Draft;
use super::slice::Vars;
use super::syntax::{
    assign, count_assignments, count_reads, named, own_places, rewrite, temporary, uncast,
    walk_places, when,
};
use super::{Carried, Cursor};

/// The most elements that one iteration may append.
const MOST_SLOTS: i64 = 4;

/// An array that a cursor moves through.
#[derive(Clone)]
struct Stream {
    /// With the bare cursor as its last subscript.
    place: Place,
    ty: Scalar,
    is_written: bool,
}

/// One path through the body so far: how far the cursor has moved, and the offsets from its start at
/// which each stream was touched.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Path {
    advance: i64,
    touched: BTreeMap<usize, BTreeSet<i64>>,
}

/// The `c` of `var + c`, perhaps converted to `i64`.
fn offset_from(var: VarId, index: &Expr) -> Option<i64> {
    match &index.kind {
        ExprKind::Var(read) => (*read == var).then_some(0),
        ExprKind::Cast(inner) if index.ty == Scalar::I64 => offset_from(var, inner),
        ExprKind::Binary(op @ (BinOp::Add | BinOp::Sub), a, b) => {
            let by = b.as_int().filter(|by| by.unsigned_abs() <= MOST_SLOTS as u64)?;
            Some(offset_from(var, a)? + if *op == BinOp::Add { by } else { -by })
        }
        _ => None,
    }
}

struct Tracer<'a> {
    var: VarId,
    cursor: Expr,
    draft: &'a Draft<'a>,
    streams: Vec<Stream>,
    /// The reads of the cursor that have been accounted for.
    uses: usize,
}

impl Tracer<'_> {
    /// The paths after `block`, or `None` if it uses the cursor in some other way.
    fn block(&mut self, block: &[Stmt], mut paths: BTreeSet<Path>) -> Option<BTreeSet<Path>> {
        for stmt in block {
            let mut places = Vec::new();
            own_places(stmt, &mut |place, ty, store| places.push((place, ty, store)));
            for (place, ty, store) in places {
                if let Some(offset) =
                    place.indices().last().and_then(|last| offset_from(self.var, last))
                {
                    let stream = self.stream(stmt, place, ty, store)?;
                    let touch = |mut path: Path| {
                        path.touched.entry(stream).or_default().insert(path.advance + offset);
                        path
                    };
                    paths = paths.into_iter().map(touch).collect();
                }
            }
            match &stmt.kind {
                StmtKind::Assign(var, value) if *var == self.var => {
                    let by = offset_from(self.var, value).filter(|&by| by > 0)?;
                    self.uses += 1;
                    paths = paths
                        .into_iter()
                        .map(|path| Path { advance: path.advance + by, ..path })
                        .collect();
                }
                StmtKind::If { then, otherwise, .. } => {
                    let mut after_then = self.block(then, paths.clone())?;
                    paths = self.block(otherwise, paths)?;
                    paths.append(&mut after_then);
                }
                StmtKind::Break(_) => paths.clear(),
                _ => {}
            }
            if paths.len() > 16 {
                return None;
            }
        }
        Some(paths)
    }

    fn stream(
        &mut self,
        stmt: &Stmt,
        place: &Place,
        ty: Scalar,
        is_written: bool,
    ) -> Option<usize> {
        self.uses += 1;
        let place = at_cursor(place, &self.cursor, 0);
        let leading = &place.subscripts[..place.subscripts.len() - 1];
        let is_fixed = |index: &Expr| {
            self.draft.is_invariant(index) && !index.reads_memory() && !index.can_fail()
        };
        let layout = self.draft.kernel.layout(&place);
        let is_dense = layout.dimensions.last()?.stride.as_int() == Some(ty.bytes().into());
        // A load in a lazy arm does not happen on every path through its statement.
        let mut is_lazy = false;
        stmt.for_each_expr(|expr| {
            is_lazy |= expr.any(&mut |part| matches!(&part.kind, ExprKind::Select(parts) if parts[1..].iter().any(|arm| arm.reads_var(self.var))))
        });
        if !is_dense || is_lazy || !leading.iter().all(|subscript| is_fixed(&subscript.index)) {
            return None;
        }
        let known = self.streams.iter().position(|stream| stream.place.array == place.array);
        let Some(known) = known else {
            self.streams.push(Stream { place, ty, is_written });
            return Some(self.streams.len() - 1);
        };
        (self.streams[known].place == place && self.streams[known].is_written == is_written)
            .then_some(known)
    }
}

/// `place`, with its last subscript `offset` past the cursor, and checked.
fn at_cursor(place: &Place, cursor: &Expr, offset: i64) -> Place {
    let mut place = place.clone();
    place.subscripts.iter_mut().for_each(|subscript| subscript.in_bounds = false);
    let index = Expr::binary(BinOp::Add, cursor.clone().cast(Scalar::I64), Expr::int(offset));
    place.subscripts.last_mut().expect("it has the cursor in it").index = index;
    place
}

impl Draft<'_> {
    /// Spells `k += c as i64` as `if c { k += 1; }`, where `k` is a subscript.
    pub fn spell_out_steps(&mut self) {
        let mut subscripts = Vars::new();
        walk_places(&self.body.stmts, &mut |place, _, _| {
            subscripts.extend(place.indices().last().and_then(|last| uncast(last).as_var()))
        });
        rewrite(&mut self.body.stmts, &mut |stmt, block| {
            if let StmtKind::Assign(var, value) = &stmt.kind
                && let ExprKind::Binary(BinOp::Add, own, step) = &value.kind
                && let ExprKind::Cast(test) = &step.kind
                && test.ty == Scalar::Bool
                && own.as_var() == Some(*var)
                && subscripts.contains(var)
            {
                let next = Expr::binary(
                    BinOp::Add,
                    (**own).clone(),
                    Expr::constant(Value::integer(own.ty, 1)),
                );
                return block.push(when((**test).clone(), vec![assign(*var, next)]));
            }
            block.push(stmt);
        });
    }

    /// Takes `var` and its accesses out of the body, if on every path it touches exactly the elements
    /// that it moves past.
    pub fn find_cursor(&mut self, var: VarId) -> Option<()> {
        let (cursor, stmts) = (self.kernel.read(var), &self.body.stmts);
        let is_wide = matches!(cursor.ty, Scalar::I32 | Scalar::U32 | Scalar::I64 | Scalar::U64);
        if !is_wide || self.has_inner_loops || count_reads(stmts, var) == 0 {
            return None;
        }
        let mut tracer =
            Tracer { var, cursor: cursor.clone(), draft: self, streams: Vec::new(), uses: 0 };
        let paths = tracer.block(stmts, BTreeSet::from([Path::default()]))?;
        let Tracer { streams, uses, .. } = tracer;
        let width = paths
            .iter()
            .map(|path| path.advance)
            .max()
            .filter(|most| (1..=MOST_SLOTS).contains(most))?;
        if streams.is_empty() || uses != count_reads(stmts, var) {
            return None;
        }
        let (mut firsts, mut tests) = (Vec::new(), Vec::new());
        let mut leaves_last = false;
        for (index, stream) in streams.iter().enumerate() {
            let touched = |path: &Path| path.touched.get(&index).cloned().unwrap_or_default();
            let first = paths.iter().flat_map(touched).min()?;
            let is_exact =
                paths.iter().all(|path| touched(path).into_iter().eq(first..first + path.advance));
            // What an iteration stores without moving on, the next overwrites, so only the last counts.
            let always_stores = stream.is_written
                && width == 1
                && !self.has_exits
                && paths.iter().all(|path| touched(path).into_iter().eq([first]));
            leaves_last |= !is_exact;
            if !(is_exact || always_stores) || (!stream.is_written && width > 1) {
                return None;
            }
            tests.extend(self.stream_tests(stream, var, first, width)?);
            firsts.push(first);
        }
        self.body.entry_tests.append(&mut tests);
        self.body.leaves_last |= leaves_last;
        self.replace_cursor(var, &streams, &firsts, (width as u32).next_power_of_two());
        Some(())
    }

    /// What must hold at run time for `stream` to be moved in bulk, if anything can make it so.
    fn stream_tests(
        &self,
        stream: &Stream,
        var: VarId,
        first: i64,
        width: i64,
    ) -> Option<Vec<Expr>> {
        let cursor = self.kernel.read(var);
        let mut tests = Vec::new();
        if cursor.ty.bits() == 32 {
            // Then the cursor leaves the array before it can wrap.
            let extent = self.kernel.layout(&stream.place).dimensions.pop()?.extent;
            tests.push(Expr::compare(
                CmpOp::Lt,
                extent,
                Expr::int(i64::from(i32::MAX) - 2 * MOST_SLOTS),
            ));
        }
        let mut others = Vec::new();
        let mut has_written = false;
        walk_places(&self.body.stmts, &mut |place, _, store| {
            let is_own = place.indices().last().is_some_and(|last| last.reads_var(var));
            if place.array == stream.place.array && !is_own && (store || stream.is_written) {
                others.push((place, store || has_written));
            }
            has_written |= is_own && store && place.array == stream.place.array;
        });
        // Compacting an array in place is fine while the cursor trails the reads.
        for (place, comes_too_late) in others {
            let [read] = &place.subscripts[..] else { return None };
            let trails = width == 1
                && self.source.step.as_int() == Some(1)
                && offset_from(self.source.var, &read.index).is_some();
            if comes_too_late || !trails {
                return None;
            }
            let written = at_cursor(&stream.place, &cursor, first).subscripts.pop()?.index;
            tests.push(Expr::compare(CmpOp::Le, written, read.index.clone()));
        }
        Some(tests)
    }

    fn replace_cursor(&mut self, var: VarId, streams: &[Stream], firsts: &[i64], width: u32) {
        let advance = temporary(self.kernel, "advance", Scalar::U8);
        let mut cursor =
            Cursor { var, advance, slice: Vec::new(), reads: Vec::new(), writes: Vec::new() };
        let mut stmts = std::mem::take(&mut self.body.stmts);
        for (stream, &first) in streams.iter().zip(firsts) {
            let place = at_cursor(&stream.place, &self.kernel.read(var), first);
            let offset_of = |other: &Place| {
                offset_from(var, other.indices().last()?).filter(|_| other.array == place.array)
            };
            if stream.is_written {
                let slots: Vec<VarId> =
                    (0..width).map(|_| temporary(self.kernel, "slot", stream.ty)).collect();
                rewrite(&mut stmts, &mut |stmt, block| match &stmt.kind {
                    StmtKind::Store(target, value) if let Some(offset) = offset_of(target) => {
                        self.fill_slot(&slots, advance, offset - first, value.clone(), block)
                    }
                    _ => block.push(stmt),
                });
                cursor.writes.push((place, slots));
            } else {
                let element = temporary(self.kernel, "element", stream.ty);
                walk_exprs_mut(&mut stmts, &mut |expr| {
                    if matches!(&expr.kind, ExprKind::Load(source) if offset_of(source).is_some()) {
                        *expr = self.kernel.read(element);
                    }
                });
                cursor.reads.push((place, element));
            }
        }
        rewrite(&mut stmts, &mut |stmt, block| match &stmt.kind {
            StmtKind::Assign(target, value) if *target == var => {
                let by = Expr::constant(offset_from(var, value).expect("it was traced") as u8);
                block.push(assign(advance, Expr::binary(BinOp::Add, self.kernel.read(advance), by)))
            }
            _ => block.push(stmt),
        });
        self.body.stmts = stmts;
        self.outliving.remove(&var);
        // The masks of all slots must fit one word.
        self.limit_lanes(64 / width);
        self.body.carried.push(Carried::Cursor(cursor));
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

    /// Recognises `word |= (test as T) << i`, and `word |= 1 << i` under a condition.
    pub fn find_bits(&mut self, word: VarId) {
        let stmts = &self.body.stmts;
        if self.has_inner_loops
            || count_assignments(stmts, word) != 1
            || count_reads(stmts, word) != 1
        {
            return;
        }
        let mut stmts = std::mem::take(&mut self.body.stmts);
        rewrite(&mut stmts, &mut |stmt, block| {
            let Some((test, shift)) = self.as_bit(&stmt, word) else { return block.push(stmt) };
            let flag = temporary(self.kernel, "bit", Scalar::Bool);
            block.push(assign(flag, test));
            self.outliving.remove(&word);
            self.limit_lanes(shift.ty.bits());
            self.body.carried.push(Carried::Bits { var: word, flag, shift });
        });
        self.body.stmts = stmts;
    }

    fn as_bit(&self, stmt: &Stmt, word: VarId) -> Option<(Expr, Expr)> {
        let StmtKind::Assign(_, Expr { kind: ExprKind::Binary(BinOp::Or, own, bit), .. }) =
            &stmt.kind
        else {
            return None;
        };
        let ExprKind::Binary(BinOp::Shl, one, shift) = &bit.kind else { return None };
        let test = match &one.kind {
            ExprKind::Cast(test) if test.ty == Scalar::Bool => (**test).clone(),
            _ if one.as_int() == Some(1) => Expr::constant(true),
            _ => return None,
        };
        let is_update =
            own.as_var() == Some(word) && count_assignments(std::slice::from_ref(stmt), word) == 1;
        let form = self.facts.affine(uncast(shift));
        let (coefficient, rest) = form.split(self.source.var)?;
        let rest = rest.to_expr();
        let rises = coefficient.checked_mul(self.source.step.as_int()?) == Some(1);
        let is_fixed = self.is_invariant(&rest)
            && !rest.reads_memory()
            && !rest.can_fail()
            && !shift.can_fail();
        (is_update && rises && is_fixed).then(|| (test, form.to_expr().cast(own.ty)))
    }
}
