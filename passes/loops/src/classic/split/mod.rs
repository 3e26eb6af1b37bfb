//! Index-set splitting: runs the iterations of one loop as several simpler loops.
//!
//! By range, the pieces run in the old order. [`cuts`] finds the values of the variable at which a
//! condition, a `min` or a `%` changes its mind, or a dependence turns round; on either side of one
//! the facts decide it. [`residue`] separates the even iterations from the odd ones,
//! [`words`] gives each word of a bitmap a loop, and [`rows`] removes a division by a longer period.

mod cuts;
mod residue;
mod rotations;
mod rows;
mod words;

use stripmine_analysis::Affine;
use stripmine_analysis::range::Counted;
use stripmine_ir::loops::{
    Block, Expr, ExprKind, For, Kernel, Stmt, StmtKind, build, edit, print, walk,
};
use stripmine_ir::{BinOp, Span};

use crate::Context;
use crate::canonical::{bounds, simplify};
use crate::rewriter::{Rewriter, rewrite, rewrite_loops};
use cuts::Cut;

pub use residue::MAX_PERIOD;
pub use rows::SHORTEST_ROW;

/// The most cuts that are made in one loop.
const MAX_CUTS: usize = 6;

pub fn run(kernel: &mut Kernel, context: &mut Context) -> bool {
    // A rotation is proved to be in bounds while it is whole, and its pieces inherit the proof.
    let proved =
        rewrite_loops(kernel, context, rotations::assume_short) && bounds::run(kernel, context);
    rewrite(kernel, context, |rewriter, body| rewriter.outside_in(body, split)) || proved
}

fn split(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let for_loop = stmt.as_for()?;
    let Some(cut) = cuts::choose(rewriter, for_loop, &[]) else {
        return by_division(rewriter, for_loop, stmt.span);
    };
    rewriter.afford_for(stmt.span, "split", walk::size(&for_loop.body))?;
    let mut for_loop = for_loop.clone();
    let exit = edit::redirect_breaks(rewriter.kernel, &mut for_loop.body, for_loop.label);
    let mut splitter =
        Splitter { rewriter, origin: stmt.span, made: Vec::new(), pieces: Vec::new() };
    splitter.cut(&for_loop, cut);
    Some(build::labelled(exit, splitter.pieces, stmt.span))
}

fn by_division(rewriter: &mut Rewriter, for_loop: &For, origin: Span) -> Option<Block> {
    [words::split, residue::split, rows::split]
        .iter()
        .find_map(|split| split(rewriter, for_loop, origin))
}

struct Splitter<'r, 'a, 'o> {
    rewriter: &'r mut Rewriter<'a, 'o>,
    origin: Span,
    made: Vec<Affine>,
    pieces: Block,
}

impl Splitter<'_, '_, '_> {
    fn cut(&mut self, for_loop: &For, cut: Cut) {
        let Cut { range, at, reason, border } = cut;
        let (kernel, facts) = (&*self.rewriter.kernel, &self.rewriter.facts);
        let value = Some(at.to_expr()).filter(|it| kernel.has_names_for(it));
        let text = match kernel.written_name(for_loop.var).zip(value) {
            Some((name, value)) => {
                format!("split at `{name} = {}`, {reason}", print::expr(kernel, &value))
            }
            None => format!("split {reason}"),
        };

        // The first value that belongs to the later piece, whether or not the loop takes it.
        let (boundary, nearer, further) = match range.step > 0 {
            true => (at.to_expr(), BinOp::Min, BinOp::Max),
            false => ((at.clone() - 1).to_expr(), BinOp::Max, BinOp::Min),
        };
        let end = Expr::binary(nearer, boundary.clone(), range.end.clone());
        let resume = match range.step.abs() {
            1 => Expr::binary(further, range.first.clone(), boundary),
            _ => range.after(Counted { end: end.clone(), ..range.clone() }.trips(facts)),
        };
        self.rewriter.remark(self.origin, "split", text);
        self.made.push(at.clone());
        let runs = range.runs();
        for (start, end, is_upper) in
            [(range.first, end, range.step < 0), (resume, range.end, range.step > 0)]
        {
            let mut piece =
                edit::renamed(self.rewriter.kernel, For { start, end, ..for_loop.clone() });
            let above = Affine::var(piece.var) - &at;
            let mut body = std::mem::take(&mut piece.body);
            self.rewriter.within(&piece, |rewriter| {
                rewriter.facts.assume(&runs, true);
                rewriter.facts.assume_not_negative(if is_upper { above } else { -above - 1 });
                simplify::block(rewriter, &mut body);
            });
            piece.body = body;
            simplify::bounds(self.rewriter, &mut piece);
            self.piece(piece, border == Some(is_upper));
        }
    }

    fn piece(&mut self, piece: For, is_border: bool) {
        let rewriter = &mut *self.rewriter;
        if is_border || rewriter.is_border(&piece) {
            return self.pieces.extend(border(rewriter, piece, self.origin));
        }
        if self.made.len() < MAX_CUTS
            && let Some(cut) = cuts::choose(rewriter, &piece, &self.made)
            && rewriter.afford(walk::size(&piece.body))
        {
            return self.cut(&piece, cut);
        }
        if let Some(loops) = by_division(rewriter, &piece, self.origin) {
            return self.pieces.extend(loops);
        }
        let mut stmt = build::for_stmt(piece, self.origin);
        rewriter.descend(&mut stmt, |rewriter, inner| rewriter.outside_in(inner, split));
        self.pieces.push(stmt);
    }
}

/// A piece on which little time is spent: an `if` where it runs at most once.
fn border(rewriter: &mut Rewriter, mut piece: For, origin: Span) -> Block {
    let facts = &rewriter.facts;
    let once = |range: &Counted| facts.proves(&(-range.span(facts) + range.step.abs()));
    if let Some(range) = Counted::of(facts, &piece).filter(once) {
        let mut body = vec![Stmt::new(StmtKind::Let(piece.var, range.first.clone()), origin)];
        body.extend(edit::single_iteration(rewriter.kernel, piece.body, piece.label, origin));
        return vec![build::if_then(runs_plainly(&range), body, origin)];
    }
    if rewriter.is_border(&piece) {
        piece.hints.keep_small();
    }
    vec![build::for_stmt(piece, origin)]
}

/// `max(a, b) < c` as `a < c && b < c`, of which the facts usually decide one half.
fn runs_plainly(range: &Counted) -> Expr {
    let (further, nearer) =
        if range.step > 0 { (BinOp::Max, BinOp::Min) } else { (BinOp::Min, BinOp::Max) };
    let halves = match (&range.first.kind, &range.end.kind) {
        (ExprKind::Binary(op, a, b), _) if *op == further => {
            [a, b].map(|first| Counted { first: Expr::clone(first), ..range.clone() })
        }
        (_, ExprKind::Binary(op, a, b)) if *op == nearer => {
            [a, b].map(|end| Counted { end: Expr::clone(end), ..range.clone() })
        }
        _ => return range.runs(),
    };
    runs_plainly(&halves[0]).and(runs_plainly(&halves[1]))
}
