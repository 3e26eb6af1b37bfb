//! A kernel that stands in for one nest of a C program, and leaves every other case to that nest.
//!
//! It is worth having only if it beats what the C compiler makes of the nest. That compiler is taken to
//! vectorize the *ordinary* loops, those that any vectorizer does, and to leave the others scalar.

use stripmine_analysis::{Facts, Options, Written, access};
use stripmine_ir::BinOp;
use stripmine_ir::loops::walk::{any_own_expr, any_stmt, has_loops, references};
use stripmine_ir::loops::{Expr, ExprKind, Kernel, Stmt, StmtKind, walk_stmts};
use stripmine_loops::Context;
use stripmine_vectorize::cycles;
use stripmine_vectorize::plan::{Carried, LaneBody, Plans};

use crate::Optimized;
use crate::pipeline::Pipeline;

/// The passes that reorder a nest, and whose gain is in the caches.
const RESCHEDULING: [&str; 3] = ["tile", "interchange", "skew"];
/// Those without which a loop would have had no lanes.
const ENABLING: [&str; 4] = ["copy", "distribute", "reorder", "split"];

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
    /// It has lanes where the compiler has none, and is estimated to be so many times as fast.
    Lanes(f32),
    /// It has the same lanes, but more of them to an instruction.
    Width(f32),
}

impl Optimized {
    /// Gives `None` if the C compiler vectorizes all that this does, and as well.
    pub fn gain_over(&self, rival: Rival) -> Option<Gain> {
        let has_remark = |passes: &[&str], origin: Option<_>| {
            self.remarks
                .iter()
                .any(|it| passes.contains(&it.pass) && origin.is_none_or(|own| own == it.origin))
        };
        if self.plans.vector.is_empty() {
            return None;
        }
        if has_remark(&RESCHEDULING, None) {
            return Some(Gain::Schedule);
        }
        let is_wider = rival.vector_bits < self.options.target.vector_bits;
        let (mut ordinary, mut has_more_lanes) = (self.plans.clone(), false);
        let mut visit = |stmt: &Stmt| {
            let Some(source) = stmt.as_for() else { return };
            let Some(plan) = self.plans.vector.get(&source.label) else { return };
            let is_counted = source.start.as_int().and(source.end.as_int()).is_some();
            let is_found = rival.vector_bits > 0 && (is_counted || !rival.needs_constant_trips);
            let is_ordinary = is_found
                && is_ordinary(&plan.body, rival)
                && !has_remark(&ENABLING, Some(stmt.span));
            if is_ordinary {
                let is_heavy = access::block_weight(&source.body)
                    > LIGHT_WEIGHT * references(&source.body).len();
                // A compiler may have one instruction for a whole sum of bytes, such as `psadbw`.
                let sums_bytes = plan.body.widths.0.bits() == 8 && !plan.body.carried.is_empty();
                has_more_lanes |= is_heavy && !sums_bytes && (is_wider || widens_bytes(&plan.body));
            } else if !is_transfer(&source.body) {
                ordinary.vector.remove(&source.label);
            }
        };
        walk_stmts(&self.fast.body, &mut visit);
        self.plans.coalesced.values().for_each(visit);

        let lanes = match ordinary.vector.len() < self.plans.vector.len() {
            true => {
                self.cycles(&ordinary, &self.fast.body) / self.cycles(&self.plans, &self.fast.body)
            }
            false => 1.0,
        };
        if has_more_lanes && lanes < WIDTH_GAIN {
            let scalar = self.cycles(&Plans::default(), &self.fast.body);
            let gain = scalar / self.cycles(&self.plans, &self.fast.body);
            return Some(Gain::Width(gain.sqrt().min(WIDTH_GAIN)));
        }
        (lanes > 1.0).then_some(Gain::Lanes(lanes))
    }

    fn cycles(&self, plans: &Plans, block: &[Stmt]) -> f32 {
        let own = |stmt: &Stmt| match stmt.hints() {
            Some(hints) if hints.is_fallback => 0.0,
            Some(_) => cycles(&self.fast, &self.options, plans, stmt),
            None => stmt.blocks().map(|inner| self.cycles(plans, inner)).sum(),
        };
        block.iter().map(own).sum()
    }
}

fn is_ordinary(body: &LaneBody, rival: Rival) -> bool {
    let stores = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Store(..));
    let is_conditional = |test: &dyn Fn(&Stmt) -> bool| {
        any_stmt(&body.stmts, &|stmt| stmt.blocks().any(|it| any_stmt(it, &test)))
    };
    let has_expr =
        |test: &dyn Fn(&Expr) -> bool| any_stmt(&body.stmts, &|it| any_own_expr(it, test));
    let may_raise = |expr: &Expr| {
        use BinOp::*;
        expr.ty.is_float() && matches!(expr.kind, ExprKind::Binary(Add | Sub | Mul | Div, ..))
    };
    let chooses_floats = |expr: &Expr| matches!(&expr.kind, ExprKind::Select(parts) if parts[1..].iter().any(|it| it.any(&mut { may_raise })));
    let speculates_floats =
        is_conditional(&|it| any_own_expr(it, may_raise)) || has_expr(&chooses_floats);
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
