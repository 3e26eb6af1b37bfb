//! A kernel that stands in for one nest of a C program, and leaves every other case to that nest.
//!
//! It is worth having only if it beats what the C compiler makes of the nest. That compiler is taken to
//! vectorize the *ordinary* loops, those that any vectorizer does, and to leave the others scalar.

use std::slice;

use stripmine_analysis::magnitude::reads_only_inputs;
use stripmine_analysis::{Assumption, Facts, Options, Written, access};
use stripmine_ir::loops::walk::{any_own_expr, any_stmt, has_loops, references, uncast};
use stripmine_ir::loops::{
    ArrayId, Block, Expr, ExprKind, Kernel, Stmt, StmtKind, edit, walk_stmts,
};
use stripmine_ir::{BinOp, CmpOp, Scalar, Span, UnOp};
use stripmine_loops::Context;
use stripmine_vectorize::cycles;
use stripmine_vectorize::plan::{Carried, LaneBody, Plans};

use crate::Optimized;
use crate::pipeline::Pipeline;

/// The passes that reorder a nest, and whose gain is in the caches.
const RESCHEDULING: [&str; 3] = ["tile", "interchange", "skew"];
/// Those without which a loop would have had no lanes.
const ENABLING: [&str; 4] = ["copy", "distribute", "reorder", "split"];

/// An estimate must promise this much, since the compiler's scalar code is better than ours.
pub const LEAST_GAIN: f32 = 1.5;
/// The share of twice the width that shows in the time.
const WIDTH_GAIN: f32 = 1.6;
/// A stream with no more operations than this for each access waits for memory at any width.
const LIGHT_WEIGHT: usize = 2;

/// What the first passes make of a kernel. It holds for the calls that pass the guard of the fast version.
pub struct Canonical {
    /// With its loops counted, and otherwise as written.
    pub counted: Kernel,
    /// With affine subscripts too, most of them proven to be in bounds.
    pub kernel: Kernel,
    pub facts: Facts,
}

pub fn canonical(written: &Kernel, options: &Options) -> Canonical {
    let mut context = Context { written: Written::new(written), ..Context::new(options) };
    let mut kernel = written.clone();
    if let Some(mut pipeline) = Pipeline::new(written, &mut context) {
        pipeline.canonicalize(&mut kernel, &mut context);
    }
    let facts = context.entry_facts(&kernel);
    Canonical { counted: context.tidied.unwrap_or_else(|| written.clone()), kernel, facts }
}

/// What a C compiler does with an ordinary loop, under its flags.
#[derive(Clone, Copy, Debug)]
pub struct Rival {
    /// The width of its vectors, or 0 if it makes none.
    pub vector_bits: u32,
    /// Whether it vectorizes only a loop whose count it knows.
    pub needs_constant_trips: bool,
    /// Whether it vectorizes a store under a condition.
    pub masks_stores: bool,
    /// Whether it vectorizes float arithmetic under a condition, which might raise an exception.
    pub speculates_floats: bool,
    /// Whether it may reorder a float minimum or maximum.
    pub fast_math: bool,
}

/// Why a kernel should beat the C compiler.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gain {
    /// Its nest is tiled, or runs in another order.
    Schedule,
    /// It is scalar, but overlaps the chains of float operations of several rows.
    Wavefront,
    /// It has lanes where the compiler has none, and is estimated to be so many times as fast.
    Lanes(f32),
    /// It has the same lanes, but more of them to an instruction.
    Width(f32),
}

impl Optimized {
    /// Gives `None` if the C compiler vectorizes all that this does, and as well.
    pub fn gain_over(&self, rival: Rival) -> Option<Gain> {
        let body = &self.fast.body;
        if !self.has_remark(&RESCHEDULING, None) {
            return self.gain_in_lanes(body, rival);
        }
        let nests = self.estimate(&self.typical_workload());
        let parts = nests.iter().flat_map(|nest| &nest.parts);
        let form = &parts.max_by(|a, b| a.cycles.total_cmp(&b.cycles))?.form;
        if form.vector.is_some() {
            let is_theirs = rival.vector_bits > 0 && sums_distances_of_bytes(body);
            return (!is_theirs).then_some(Gain::Schedule);
        }
        // A chain of integer operations is too short to leave a core idle.
        match form.is_wavefront {
            true => any_stmt(body, &|stmt| any_own_expr(stmt, is_float_arithmetic))
                .then_some(Gain::Wavefront),
            false => self.gain_in_lanes(body, rival),
        }
    }

    /// If small sizes get loops that are no better than the compiler's, leaves those sizes to it.
    pub fn decline_small_sizes(&mut self, rival: Rival) {
        let Some((condition, small)) = version_for_small_sizes(&self.fast) else { return };
        let gains = matches!(self.gain_in_lanes(small, rival),
            Some(Gain::Lanes(gain) | Gain::Width(gain)) if gain >= LEAST_GAIN);
        if gains || !self.has_remark(&RESCHEDULING, None) {
            return;
        }
        self.assumptions.add(Assumption::Holds(condition.clone()));
        for stmt in self.fast.body.iter_mut().filter(|stmt| has_loops(slice::from_ref(stmt))) {
            stmt.blocks_mut().skip(1).for_each(Block::clear);
        }
    }

    /// Moves the scratch arrays that would be allocated after a store to the start, where a lack of memory
    /// leaves no trace. Gives the arrays that cannot move.
    pub fn allocate_before_storing(&mut self) -> Vec<ArrayId> {
        let mut late = Vec::new();
        find_late_arrays(&self.fast, &self.fast.body, &mut false, &mut late);
        let Kernel { arrays, body, .. } = &mut self.fast;
        let mut early = Block::new();
        edit::rewrite(body, &mut |stmt, rest| match stmt.kind {
            StmtKind::Alloc { array, zeroed: false }
                if late.contains(&array)
                    && arrays[array].shape.iter().all(|it| it.as_const().is_some()) =>
            {
                late.retain(|&other| other != array);
                early.push(stmt);
            }
            _ => rest.push(stmt),
        });
        body.splice(..0, early);
        late
    }

    fn has_remark(&self, passes: &[&str], origin: Option<Span>) -> bool {
        let is_there = |at: Span| origin.is_none_or(|own| own == at);
        self.remarks.iter().any(|it| passes.contains(&it.pass) && is_there(it.origin))
    }

    /// The gain of `block` that is not owed to the order of its loops.
    fn gain_in_lanes(&self, block: &[Stmt], rival: Rival) -> Option<Gain> {
        let is_wider = rival.vector_bits < self.options.target.vector_bits;
        let (mut ordinary, mut has_more_lanes) = (self.plans.clone(), false);
        let mut visit = |stmt: &Stmt| {
            let stmt = stmt.label().and_then(|it| self.plans.coalesced.get(&it)).unwrap_or(stmt);
            let Some(source) = stmt.as_for() else { return };
            let Some(plan) = self.plans.vector.get(&source.label) else { return };
            let is_counted = source.start.as_int().and(source.end.as_int()).is_some();
            let is_found = rival.vector_bits > 0 && (is_counted || !rival.needs_constant_trips);
            let is_ordinary = is_found
                && is_ordinary(&plan.body, rival)
                && !self.has_remark(&ENABLING, Some(stmt.span));
            if is_ordinary {
                let is_heavy = access::block_weight(&source.body)
                    > LIGHT_WEIGHT * references(&source.body).len();
                // A compiler may have one instruction for a whole sum of bytes, such as `psadbw`.
                let sums_bytes = (plan.body.widths.0.bits() == 8 && !plan.body.carried.is_empty())
                    || sums_distances_of_bytes(&source.body);
                has_more_lanes |= is_heavy && !sums_bytes && (is_wider || widens_bytes(&plan.body));
            } else if !is_transfer(&source.body) {
                ordinary.vector.remove(&source.label);
            }
        };
        walk_stmts(block, &mut visit);

        let lanes = match ordinary.vector.len() < self.plans.vector.len() {
            true => self.gain_over_plans(&ordinary, block),
            false => 1.0,
        };
        if has_more_lanes && lanes < WIDTH_GAIN {
            let gain = self.gain_over_plans(&Plans::default(), block);
            return Some(Gain::Width(gain.sqrt().min(WIDTH_GAIN)));
        }
        (lanes != 1.0).then_some(Gain::Lanes(lanes))
    }

    /// Branches are often predictable, so a loss in that case outweighs the usual gain.
    fn gain_over_plans(&self, plans: &Plans, block: &[Stmt]) -> f32 {
        let ([usual, predicted], [ours, our_best]) =
            (self.cycles(plans, block), self.cycles(&self.plans, block));
        if predicted < our_best { predicted / our_best } else { usual / ours }
    }

    fn cycles(&self, plans: &Plans, block: &[Stmt]) -> [f32; 2] {
        let add = |[a, b]: [f32; 2], [c, d]: [f32; 2]| [a + c, b + d];
        let own = |stmt: &Stmt| match stmt.hints() {
            Some(hints) if hints.is_fallback => [0.0; 2],
            Some(_) => cycles(&self.fast, &self.options, plans, stmt),
            None => stmt.blocks().map(|inner| self.cycles(plans, inner)).fold([0.0; 2], add),
        };
        block.iter().map(own).fold([0.0; 2], add)
    }
}

/// If a test of sizes chooses between two versions of all the loops: that test, and the version that fails it.
fn version_for_small_sizes(kernel: &Kernel) -> Option<(&Expr, &Block)> {
    let mut nests = kernel.body.iter().filter(|stmt| has_loops(slice::from_ref(stmt)));
    let (StmtKind::If { condition, then, otherwise }, None) = (&nests.next()?.kind, nests.next())
    else {
        return None;
    };
    let mut is_flag = |part: &Expr| {
        part.ty.is_float()
            || (part.ty == Scalar::Bool && part.as_var().is_some())
            || matches!(part.kind, ExprKind::Compare(CmpOp::Eq | CmpOp::Ne, ..))
    };
    let is_given = reads_only_inputs(kernel, condition) && !condition.can_fail();
    (is_given && !condition.any(&mut is_flag) && has_loops(then) && has_loops(otherwise))
        .then_some((condition, otherwise))
}

fn find_late_arrays(
    kernel: &Kernel,
    block: &[Stmt],
    has_stored: &mut bool,
    late: &mut Vec<ArrayId>,
) {
    let stores = |stmt: &Stmt| matches!(&stmt.kind, StmtKind::Store(place, _) if kernel.arrays[place.array].is_param());
    for stmt in block {
        match stmt.kind {
            StmtKind::Alloc { array, .. } if *has_stored => late.push(array),
            _ if stmt.is_loop() => *has_stored |= any_stmt(slice::from_ref(stmt), &stores),
            _ => *has_stored |= stores(stmt),
        }
        let before = *has_stored;
        for inner in stmt.blocks() {
            let mut after = before;
            find_late_arrays(kernel, inner, &mut after, late);
            *has_stored |= after;
        }
    }
}

/// Whether `block` takes the distance of two bytes, whose sum over a row is one instruction.
fn sums_distances_of_bytes(block: &[Stmt]) -> bool {
    let is_byte = |expr: &Expr| uncast(expr).ty == Scalar::U8;
    let is_distance = |expr: &Expr| {
        matches!(&expr.kind, ExprKind::Unary(UnOp::Abs, difference)
            if matches!(&difference.kind, ExprKind::Binary(BinOp::Sub, a, b) if is_byte(a) && is_byte(b)))
    };
    any_stmt(block, &|stmt| any_own_expr(stmt, is_distance))
}

fn is_float_arithmetic(expr: &Expr) -> bool {
    use BinOp::*;
    expr.ty.is_float() && matches!(expr.kind, ExprKind::Binary(Add | Sub | Mul | Div, ..))
}

fn is_ordinary(body: &LaneBody, rival: Rival) -> bool {
    let stores = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Store(..));
    let is_conditional = |test: &dyn Fn(&Stmt) -> bool| {
        any_stmt(&body.stmts, &|stmt| stmt.blocks().any(|it| any_stmt(it, &test)))
    };
    let has_expr =
        |test: &dyn Fn(&Expr) -> bool| any_stmt(&body.stmts, &|it| any_own_expr(it, test));
    let chooses_floats = |expr: &Expr| matches!(&expr.kind, ExprKind::Select(parts) if parts[1..].iter().any(|it| it.any(&mut is_float_arithmetic)));
    let speculates_floats =
        is_conditional(&|it| any_own_expr(it, is_float_arithmetic)) || has_expr(&chooses_floats);
    let divides = |expr: &Expr| matches!(&expr.kind, ExprKind::Binary(op, _, by) if op.divides_integers(expr.ty) && by.as_const().is_none());
    let is_reduction = |carried: &Carried| match carried {
        Carried::Reduction { .. } | Carried::Last { .. } => true,
        Carried::Extremum { .. } => rival.fast_math,
        _ => false,
    };
    !has_loops(&body.stmts)
        && (rival.masks_stores || !is_conditional(&stores))
        && (rival.speculates_floats || !speculates_floats)
        && !has_expr(&divides)
        && body.exit.is_none()
        && body.carried.iter().all(is_reduction)
}

/// Whether a loop computes on bytes in 32 bits, as C says to, where our lanes stay as narrow as they can.
fn widens_bytes(body: &LaneBody) -> bool {
    let is_wide = |expr: &Expr| {
        expr.ty.is_integer()
            && expr.ty.bits() >= 32
            && expr.reads_memory()
            && matches!(expr.kind, ExprKind::Binary(..))
    };
    body.widths.0.bits() == 8 && any_stmt(&body.stmts, &|stmt| any_own_expr(stmt, is_wide))
}

/// Whether a loop only copies or fills, which a compiler leaves to `memcpy` and `memset`.
fn is_transfer(body: &[Stmt]) -> bool {
    body.iter().all(|stmt| {
        matches!(&stmt.kind, StmtKind::Store(_, value)
            if matches!(value.kind, ExprKind::Load(_) | ExprKind::Const(_) | ExprKind::Var(_)))
    })
}
