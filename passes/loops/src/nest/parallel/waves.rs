//! Shares a recurrence whose dependences all lead down or to the right, as in a Gauss-Seidel sweep
//! or a table of edit distances. Its two outer loops are tiled, and the tiles of one anti-diagonal
//! need nothing from each other:
//!
//! ```text
//! 0 1 2 3
//! 1 2 3 4      the wave in which each tile runs
//! 2 3 4 5
//! 3 4 5 6
//! ```

use stripmine_ir::loops::build::{self, plus};
use stripmine_ir::loops::{Block, Expr, For, walk};
use stripmine_ir::{BinOp, Scalar, Span, UnOp};

use super::{Nest, Shared, at_least, hints, piece_length, restrict, threads};
use crate::rewriter::Rewriter;

/// The tiles along each loop for each thread, so that few waves are too short for them all.
const TILES_PER_THREAD: i64 = 4;

/// With fewer tiles along each loop, too little runs at once.
const MIN_TILES: i64 = 3;

/// With more, the start of a tile could not be proven not to wrap.
const MAX_TILES: i64 = 32;

/// The sides of a tile of points are multiples of these, which suits the wavefront inside it.
const GRAINS: [i64; 2] = [32, 256];

pub fn cut(rewriter: &mut Rewriter, nest: &Nest) -> Option<Shared> {
    let [rows, columns, ..] = nest.chain[..] else { return None };
    let is_permutable = nest.scop.edges.iter().all(|it| it.least(0) >= 0 && it.least(1) >= 0);
    (is_permutable && nest.free.is_empty() && nest.carried().is_empty()).then_some(())?;
    let ranges = [nest.safe_range(rewriter, 0)?, nest.safe_range(rewriter, 1)?];
    let is_fine = rewriter.is_eager() || walk::has_loops(&columns.body);
    let grains = [0, 1].map(|at| ranges[at].step * if is_fine { 1 } else { GRAINS[at] });

    let options = rewriter.context.options;
    let mut count = match rewriter.is_eager() {
        true => Expr::int(MIN_TILES),
        false => Expr::unary(UnOp::Sqrt, nest.work.pieces()).cast(Scalar::I64),
    };
    for (range, grain) in ranges.iter().zip(grains) {
        let is_short =
            rewriter.facts.proves(&(-range.span(&rewriter.facts) + (MIN_TILES * grain - 1)));
        (!is_short).then_some(())?;
        let room = Expr::binary(BinOp::Div, range.distance_to(range.end.clone()), Expr::int(grain));
        count = Expr::binary(BinOp::Min, count, room);
    }
    let is_worthwhile = at_least(count.clone(), MIN_TILES);

    let (kernel, mut block) = (&mut *rewriter.kernel, Block::new());
    let most = MAX_TILES.min(TILES_PER_THREAD * threads(options));
    let count = Expr::binary(
        BinOp::Min,
        Expr::binary(BinOp::Max, count, Expr::int(MIN_TILES)),
        Expr::int(most),
    );
    let count = build::declare(kernel, &mut block, "tiles", false, count);
    let [wave, tile] =
        ["wave", "tile"].map(|it| kernel.new_var(it, Scalar::I64, false, Span::default()));
    let count = kernel.read(count);
    let numbers =
        [kernel.read(tile), Expr::binary(BinOp::Sub, kernel.read(wave), kernel.read(tile))];

    let mut body = vec![nest.stmt.clone()];
    for (at, (for_loop, number)) in [rows, columns].into_iter().zip(numbers).enumerate() {
        let (range, name) = (ranges[at], format!("{}_length", kernel.vars[for_loop.var].name));
        let length = piece_length(range, count.clone(), grains[at]);
        let length = build::declare(kernel, &mut block, &name, false, length);
        let offset = Expr::binary(BinOp::Mul, number, kernel.read(length));
        let from = Expr::binary(BinOp::Add, range.first.clone(), offset);
        let to = Expr::binary(BinOp::Add, from.clone(), kernel.read(length));
        // The first bound never binds, but it keeps what is known of the subscripts.
        let start = Expr::binary(BinOp::Max, range.first.clone(), from);
        restrict(
            &mut body,
            for_loop.label,
            &start,
            &Expr::binary(BinOp::Min, to, range.end.clone()),
        );
    }
    let next = plus(kernel.read(wave), 1);
    let first = Expr::binary(
        BinOp::Max,
        Expr::binary(BinOp::Sub, next.clone(), count.clone()),
        Expr::int(0),
    );
    let tiles =
        For::new(kernel.new_label(), tile, first, Expr::binary(BinOp::Min, next, count), body);
    let tiles = build::for_stmt(For { hints: hints(options), ..tiles }, Span::default());
    // Waves past the last tile are empty. A constant end keeps the numbers of the tiles plainly small.
    let waves = Expr::int(2 * most - 1);
    let waves = For::new(kernel.new_label(), wave, Expr::int(0), waves, vec![tiles]);
    block.push(build::for_stmt(waves, Span::default()));

    let text = format!(
        "tiled, and {} threads share each anti-diagonal of tiles, unless the work is small",
        threads(options)
    );
    Some(Shared { is_worthwhile, block, remarks: vec![(0, text.clone()), (1, text)] })
}
