//! Cuts a loop whose iterations are independent into pieces, one for a thread at a time.
//!
//! The loop over the pieces goes outside the whole nest, so the threads meet once even if the loop
//! that is cut lies inside others. Of two loops that could be cut, the call picks the outer one
//! unless the inner one gives more pieces: a batch may well hold one image.

use stripmine_analysis::access;
use stripmine_analysis::range::Counted;
use stripmine_ir::loops::{Block, Expr, For, Stmt, StmtKind, build, walk};
use stripmine_ir::{BinOp, CmpOp, Scalar, Span};

use super::partials::Partials;
use super::{Nest, Shared, at_least, hints, piece_length, restrict, threads};
use crate::nest::stride::{self, Stride};
use crate::rewriter::Rewriter;

/// The pieces for each thread, if the iterations differ in length.
const UNEVEN_PIECES: i64 = 8;

/// The least iterations of a piece, if neighbours share cache lines or operands. Fewer would not
/// fill the vectors and the register tiles.
const NEIGHBOURS: i64 = 32;

/// A second loop with a constant count below this gains more from that constant than from a cut.
const SHORT_SECOND_LOOP: u64 = 256;

struct Cut<'a> {
    position: usize,
    range: &'a Counted,
    /// The most pieces into which it may be cut.
    room: Expr,
}

pub fn cut(rewriter: &mut Rewriter, nest: &Nest) -> Option<Shared> {
    let first = *nest.free.first()?;
    let partials = Partials::of(rewriter.kernel, nest).ok()?;
    // Partial results are merged in the order of the iterations.
    let candidates = nest.free.iter().filter(|&&position| partials.is_empty() || position == 0);
    let mut cuts: Vec<Cut> = Vec::new();
    for &position in candidates {
        if cuts.len() < 2 {
            let cut = Cut::of(rewriter, nest, position, !cuts.is_empty());
            cuts.extend(cut);
        }
    }
    let room = cuts.iter().map(|cut| cut.room.clone());
    let room = room.reduce(|a, b| Expr::binary(BinOp::Max, a, b))?;

    let options = rewriter.context.options;
    let most = threads(options) * if is_uneven(nest.chain[first]) { UNEVEN_PIECES } else { 1 };
    let wanted = match rewriter.is_eager() {
        true => Expr::int(most),
        false => nest.work.pieces().cast(Scalar::I64),
    };
    let is_large = at_least(wanted.clone(), 2).and(at_least(room.clone(), 2));
    // Without a piece, what lies outside an empty loop would not get its chance to fail.
    let is_worthwhile = cuts.iter().map(|cut| cut.range.runs()).fold(is_large, Expr::and);

    let (kernel, mut block) = (&mut *rewriter.kernel, Block::new());
    let pieces = [wanted, room].into_iter().fold(Expr::int(most), min);
    let pieces = Expr::binary(BinOp::Max, pieces, Expr::int(1));
    let pieces = build::declare(kernel, &mut block, "pieces", false, pieces);
    let (pieces, one) = (kernel.read(pieces), Expr::int(1));
    let outer_has_room = Expr::compare(CmpOp::Ge, cuts[0].room.clone(), pieces.clone());
    let counts = match cuts.len() {
        1 => vec![pieces],
        _ => vec![
            Expr::select(outer_has_room.clone(), pieces.clone(), one.clone()),
            Expr::select(outer_has_room, one, pieces),
        ],
    };

    let (mut body, mut headers) = (vec![nest.stmt.clone()], Vec::new());
    for (Cut { position, range, .. }, count) in cuts.iter().zip(counts) {
        let For { label, var, .. } = *nest.chain[*position];
        let name = kernel.vars[var].name.clone();
        let length = piece_length(range, count, range.step);
        let length = build::declare(kernel, &mut block, &format!("{name}_length"), false, length);
        let from = kernel.new_var(&format!("{name}_from"), Scalar::I64, false, Span::default());
        let to = Expr::binary(BinOp::Add, kernel.read(from), kernel.read(length));
        restrict(&mut body, label, &kernel.read(from), &min(to, range.end.clone()));
        let (start, end) = (range.first.clone(), range.end.clone());
        let header = For::new(kernel.new_label(), from, start, end, Vec::new());
        headers.push(For { step: kernel.read(length), hints: hints(options), ..header });
    }
    let merge = partials.separate(kernel, &mut block, &mut body, &headers[0], most);
    let around = |body, header| vec![build::for_stmt(For { body, ..header }, Span::default())];
    block.extend(headers.into_iter().rev().fold(body, around));
    block.extend(merge);

    let shared = format!("{} threads share its iterations", threads(options));
    let texts = [
        format!("{shared}, unless the work is small{}", partials.describe(kernel)),
        format!("{shared}, if the loop around it has too few"),
    ];
    let remarks = cuts.iter().map(|cut| cut.position).zip(texts).collect();
    Some(Shared { is_worthwhile, block, remarks })
}

impl<'a> Cut<'a> {
    fn of(
        rewriter: &mut Rewriter,
        nest: &'a Nest,
        position: usize,
        is_second: bool,
    ) -> Option<Cut<'a>> {
        let (for_loop, range) = (nest.chain[position], nest.safe_range(rewriter, position)?);
        let accesses = stride::accesses(rewriter, &for_loop.body);
        let are_apart = accesses.iter().all(|it| it.stride(rewriter, for_loop.var) == Stride::Far);
        let least = if are_apart || rewriter.is_eager() { 1 } else { NEIGHBOURS }.max(range.step);
        let span = range.span(&rewriter.facts);
        let is_short = rewriter.facts.proves(&(-span + (2 * least - 1)));
        let trips = range.constant_trips(&rewriter.facts).filter(|_| is_second);
        (!is_short && trips.is_none_or(|trips| trips >= SHORT_SECOND_LOOP)).then_some(())?;
        let room = Expr::binary(BinOp::Div, range.distance_to(range.end.clone()), Expr::int(least));
        Some(Cut { position, range, room })
    }
}

fn min(a: Expr, b: Expr) -> Expr {
    Expr::binary(BinOp::Min, a, b)
}

/// Whether some iterations may take much longer than others.
fn is_uneven(outer: &For) -> bool {
    let varies = |bound: &Expr| bound.reads_var(outer.var) || bound.reads_memory();
    walk::any_stmt(&outer.body, &|inner: &Stmt| match &inner.kind {
        StmtKind::For(it) => varies(&it.start) || varies(&it.end),
        StmtKind::If { then, otherwise, .. } => walk::has_loops(then) || walk::has_loops(otherwise),
        _ => access::may_stop(inner),
    })
}
