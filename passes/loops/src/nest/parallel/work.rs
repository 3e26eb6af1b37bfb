//! Estimates the scalar operations of a nest, from what is known before it starts.

use stripmine_analysis::{Facts, access};
use stripmine_ir::loops::{Expr, For, Stmt, walk};
use stripmine_ir::{BinOp, Scalar};

use super::PIECE_WORK;

/// The iterations of a loop whose count is not known in advance.
const USUAL_TRIPS: f64 = 16.0;

/// The counts below which a loop may be proven to stay, as one over a tile does.
const SHORT_TRIPS: [i64; 4] = [8, 64, 1024, 8192];

pub struct Work {
    /// An `f64` that cannot fail.
    estimate: Expr,
    /// The estimate is never above this.
    pub most: f64,
}

impl Work {
    pub fn of(facts: &mut Facts, block: &[Stmt]) -> Work {
        let depth = facts.loops().len();
        Work::inside(facts, block, depth)
    }

    /// An `f64` that says for how many pieces there is enough work.
    pub fn pieces(&self) -> Expr {
        Expr::binary(BinOp::Mul, self.estimate.clone(), Expr::constant(1.0 / PIECE_WORK))
    }

    /// Counts the statements without loops, and the heaviest of the others. The estimate reads the
    /// variables of only `depth` loops.
    fn inside(facts: &mut Facts, block: &[Stmt], depth: usize) -> Work {
        let (looped, straight): (Vec<&Stmt>, Vec<&Stmt>) =
            block.iter().partition(|&stmt| walk::has_loops(std::slice::from_ref(stmt)));
        let weight = |stmt: &&Stmt| access::block_weight(std::slice::from_ref(stmt));
        let straight = Work::constant(straight.iter().map(weight).sum::<usize>() as f64);
        let Some(stmt) = looped.into_iter().max_by_key(weight) else { return straight };
        let trips = match stmt.as_for() {
            Some(for_loop) => Work::trips(facts, for_loop, depth),
            None => Work::constant(if stmt.is_loop() { USUAL_TRIPS } else { 1.0 }),
        };
        let blocks = stmt.blocks().enumerate();
        let (index, inner) =
            blocks.max_by_key(|it| access::block_weight(it.1)).expect("it holds a loop");
        let mark = facts.enter(stmt, index);
        let inner = Work::inside(facts, inner, depth);
        facts.rewind(mark);
        trips.with(BinOp::Mul, inner).with(BinOp::Add, straight)
    }

    fn trips(facts: &Facts, for_loop: &For, depth: usize) -> Work {
        let Some(step) = for_loop.step.as_int() else { return Work::constant(USUAL_TRIPS) };
        let [first, limit] = facts.loop_bounds(for_loop);
        let span = (limit - &first) * step.signum() + 1;
        let known = facts.greatest(&span, depth).map(|it| it.to_expr());
        let Some(known) = known.filter(|it| facts.is_stable(it) && !it.can_fail()) else {
            return Work::constant(USUAL_TRIPS);
        };
        let per_step = 1.0 / (step as f64).abs();
        let short = SHORT_TRIPS.into_iter().find(|&count| facts.proves(&(-span.clone() + count)));
        let most = short.map_or(f64::INFINITY, |count| count as f64);
        let most = most.min(facts.range(&known).greatest.max(0) as f64);
        let known = Expr::binary(BinOp::Max, known, Expr::int(0)).cast(Scalar::F64);
        Work { estimate: known, most }.with(BinOp::Mul, Work::constant(per_step))
    }

    /// The sum or the product.
    fn with(self, op: BinOp, other: Work) -> Work {
        let (most, neutral) = match op {
            BinOp::Mul => (self.most * other.most, 1.0),
            _ => (self.most + other.most, 0.0),
        };
        match other.estimate == Expr::constant(neutral) {
            true => self,
            false => Work { estimate: Expr::binary(op, self.estimate, other.estimate), most },
        }
    }

    fn constant(operations: f64) -> Work {
        Work { estimate: Expr::constant(operations), most: operations }
    }
}
