//! Follows each path through the body: how far it moves a cursor, and what it touches there.

use std::collections::{BTreeMap, BTreeSet};

use stripmine_ir::loops::build::plus;
use stripmine_ir::loops::edit::substituted;
use stripmine_ir::loops::walk::{are_apart, own_places};
use stripmine_ir::loops::{Expr, ExprKind, Place, Stmt, StmtKind, VarId};
use stripmine_ir::{BinOp, Scalar};

use super::MOST_SLOTS;
use crate::legality::Legality;
use crate::legality::syntax::{count_stmts, forget_proofs};

const MOST_PATHS: usize = 16;

/// An array, or a field or a column of one, that a cursor moves through.
#[derive(Clone)]
pub(super) struct Stream {
    /// At the cursor itself.
    pub place: Place,
    /// The subscript that has the cursor in it.
    pub axis: usize,
    pub ty: Scalar,
    pub is_written: bool,
}

impl Stream {
    /// That subscript, for the element at an `offset` from the cursor.
    pub fn index(&self, offset: i64) -> Expr {
        plus(self.place.subscripts[self.axis].index.clone(), offset)
    }
}

/// One path so far. Distances count from where the cursor started, in the direction that it moves.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Path {
    pub advance: i64,
    /// Where each stream was touched.
    pub touched: BTreeMap<usize, BTreeSet<i64>>,
    /// The outcomes of the conditions that are tested more than once.
    outcomes: BTreeMap<usize, bool>,
}

/// The `c` of `var + c`, perhaps converted to `i64`.
pub(super) fn offset_from(var: VarId, index: &Expr) -> Option<i64> {
    // The rest of the sum would not undo the wrap of a narrower part.
    let may_wrap = |part: &Expr| matches!(&part.kind, ExprKind::Cast(it) if it.as_var().is_none());
    match &index.kind {
        ExprKind::Var(read) => (*read == var).then_some(0),
        ExprKind::Cast(inner) if index.ty == Scalar::I64 => offset_from(var, inner),
        ExprKind::Binary(op @ (BinOp::Add | BinOp::Sub), a, b) if !may_wrap(a) => {
            let by = b.as_int().filter(|by| by.unsigned_abs() <= MOST_SLOTS as u64)?;
            Some(offset_from(var, a)? + if *op == BinOp::Add { by } else { -by })
        }
        _ => None,
    }
}

/// The first subscript of `place` that reads the cursor `var`.
pub(super) fn axis(place: &Place, var: VarId) -> Option<usize> {
    place.indices().position(|index| index.reads_var(var))
}

/// If a subscript of `place` is `base + cursor + c`: the place without `c`, and `c`.
pub(super) fn at_cursor(place: &Place, cursor: &Expr) -> Option<(Place, i64)> {
    let axis = axis(place, cursor.as_var()?)?;
    let (start, offset) = split_offset(&place.subscripts[axis].index, cursor)?;
    let mut place = place.clone();
    forget_proofs(&mut place);
    place.subscripts[axis].index = start;
    Some((place, offset))
}

fn split_offset(index: &Expr, cursor: &Expr) -> Option<(Expr, i64)> {
    let var = cursor.as_var()?;
    if let Some(offset) = offset_from(var, index) {
        return Some((cursor.clone().cast(Scalar::I64), offset));
    }
    // A narrower cursor could wrap before it leaves an array that has a base.
    let ExprKind::Binary(BinOp::Add, a, b) = &index.kind else { return None };
    let (moving, base) = if a.reads_var(var) { (a, b) } else { (b, a) };
    let (start, offset) = split_offset(moving, cursor).filter(|_| cursor.ty == Scalar::I64)?;
    Some(match base.as_int().filter(|by| (0..=MOST_SLOTS).contains(by)) {
        Some(by) => (start, offset + by),
        None => (Expr::binary(BinOp::Add, start, (**base).clone()), offset),
    })
}

pub(super) struct Tracer<'a> {
    cursor: Expr,
    /// 1 or -1.
    direction: i64,
    legality: &'a Legality<'a>,
    body: &'a [Stmt],
    streams: Vec<Stream>,
    repeated: Vec<&'a Expr>,
}

impl<'a> Tracer<'a> {
    /// The streams and the paths, or `None` if `var` does anything but step in one `direction`.
    pub fn trace(
        legality: &'a Legality<'a>,
        body: &'a [Stmt],
        var: VarId,
        direction: i64,
    ) -> Option<(Vec<Stream>, BTreeSet<Path>)> {
        let cursor = legality.kernel.read(var);
        let (streams, repeated) = Default::default();
        let mut tracer = Tracer { cursor, direction, legality, body, streams, repeated };
        let paths = tracer.block(body, BTreeSet::from([Path::default()]))?;
        Some((tracer.streams, paths))
    }

    fn block(&mut self, block: &'a [Stmt], mut paths: BTreeSet<Path>) -> Option<BTreeSet<Path>> {
        for stmt in block {
            let mut places = Vec::new();
            own_places(stmt, &mut |place, ty, store| places.push((place, ty, store)));
            for (place, ty, is_written) in places {
                let Some((place, offset)) = at_cursor(place, &self.cursor) else { continue };
                let axis = axis(&place, self.cursor.as_var()?)?;
                let stream = self.stream(stmt, Stream { place, axis, ty, is_written })?;
                let touch = |mut path: Path| {
                    let at = path.advance + offset * self.direction;
                    path.touched.entry(stream).or_default().insert(at);
                    path
                };
                paths = paths.into_iter().map(touch).collect();
            }
            match &stmt.kind {
                StmtKind::Assign(var, value) if self.cursor.as_var() == Some(*var) => {
                    let by =
                        Some(offset_from(*var, value)? * self.direction).filter(|&by| by > 0)?;
                    let advance = |path: Path| Path { advance: path.advance + by, ..path };
                    paths = paths.into_iter().map(advance).collect();
                }
                StmtKind::If { condition, then, otherwise } => {
                    let known = self.repeated_condition(condition);
                    let entering = |outcome: bool| {
                        let take = |mut path: Path| {
                            let earlier = known.and_then(|it| path.outcomes.insert(it, outcome));
                            (earlier != Some(!outcome)).then_some(path)
                        };
                        paths.iter().cloned().filter_map(take).collect()
                    };
                    let (if_so, if_not) = (entering(true), entering(false));
                    paths = &self.block(then, if_so)? | &self.block(otherwise, if_not)?;
                }
                StmtKind::Break(_) => paths.clear(),
                _ => {}
            }
            if paths.len() > MOST_PATHS {
                return None;
            }
        }
        Some(paths)
    }

    /// A number for `condition`, if another `if` tests it too and must find the same.
    fn repeated_condition(&mut self, condition: &'a Expr) -> Option<usize> {
        let changes = condition.any(&mut |part| match &part.kind {
            ExprKind::Var(var) => self.legality.kernel.vars[*var].mutable,
            ExprKind::Load(place) => self.legality.body.written.contains(&place.array),
            _ => false,
        });
        let tests_it = |stmt: &Stmt| match &stmt.kind {
            StmtKind::If { condition: other, .. } => other == condition,
            _ => false,
        };
        (!changes && count_stmts(self.body, tests_it) > 1).then_some(())?;
        self.repeated.push(condition);
        self.repeated.iter().position(|known| *known == condition)
    }

    fn stream(&mut self, stmt: &Stmt, stream: Stream) -> Option<usize> {
        let (place, var) = (&stream.place, self.cursor.as_var()?);
        let is_fixed = |index: &Expr| {
            let rest = substituted(index, var, &Expr::int(0));
            self.legality.is_invariant(&rest) && !rest.reads_memory() && !rest.can_fail()
        };
        let mut reads = 0;
        let mut count = |part: &Expr| reads += usize::from(*part == self.cursor);
        place.indices().for_each(|index| index.walk(&mut count));
        let layout = self.legality.kernel.layout(place);
        let stride = layout.dimensions[stream.axis].stride.as_int()?;
        let is_dense = stride == i64::from(stream.ty.bytes());
        // A load in a lazy arm does not happen on every path through its statement.
        let mut is_lazy = false;
        stmt.for_each_expr(|expr| is_lazy |= expr.any(&mut |part| loads_lazily(part, var)));
        ((is_dense || stream.is_written)
            && !is_lazy
            && reads == 1
            && place.indices().all(is_fixed))
        .then_some(())?;
        let known = self.streams.iter().position(|known| !are_apart(&known.place, place));
        let Some(known) = known else {
            self.streams.push(stream);
            return Some(self.streams.len() - 1);
        };
        let other = &self.streams[known];
        (other.place == *place && other.is_written == stream.is_written).then_some(known)
    }
}

/// Whether `expr` is a selection with a load at `var` in one of its arms.
pub(super) fn loads_lazily(expr: &Expr, var: VarId) -> bool {
    let ExprKind::Select(parts) = &expr.kind else { return false };
    let mut is_load = |part: &Expr| matches!(part.kind, ExprKind::Load(_)) && part.reads_var(var);
    parts[1..].iter().any(|arm| arm.any(&mut is_load))
}
