//! Watches a run of the reference interpreter for anything that leaves its results open.

use stripmine_ir::loops::interpret::{Event, Observer};
use stripmine_ir::loops::{Expr, ExprKind, Kernel, walk_exprs};
use stripmine_ir::{BinOp, Scalar, UnOp, Value};

use super::promises::Promises;
use super::regrouping::Regrouping;
use crate::Call;

/// What happened in a run that leaves its results open.
#[derive(Clone, Default)]
pub struct Latitude {
    made_nan: bool,
    /// Arithmetic quiets a NaN, so a signalling one has only been copied and must keep its bits.
    /// Only a rounding function of the C library may hand one through.
    made_signalling_nan: bool,
    /// Something was derived from the bits of a NaN that arithmetic produced.
    pub exposed_nan: bool,
    made_fast_zero: bool,
    /// `@fast` arithmetic may round, or something was derived from the sign of a zero that it made.
    pub rounded: bool,
    pub broke_promise: bool,
}

impl Latitude {
    pub fn is_open_nan(&self, value: Value) -> bool {
        self.made_nan && value.is_nan() && (is_quiet(value) || self.made_signalling_nan)
    }

    pub fn is_open_zero(&self, value: Value) -> bool {
        self.made_fast_zero && value.ty().is_float() && value.as_f64() == 0.0
    }

    fn expose(&mut self, value: Value) {
        self.exposed_nan |= self.is_open_nan(value);
        self.rounded |= self.is_open_zero(value);
    }
}

fn is_quiet(nan: Value) -> bool {
    nan.bits() >> (if nan.ty() == Scalar::F32 { 22 } else { 51 }) & 1 == 1
}

pub struct Watcher {
    /// The statements and iterations that the run may still take.
    pub budget: u64,
    /// The bytes of its largest local array.
    pub most_allocated: usize,
    has_punning: bool,
    latitude: Latitude,
    /// Only in a kernel with `@fast` arithmetic.
    regrouping: Option<Regrouping>,
    promises: Promises,
}

impl Watcher {
    pub fn new(kernel: &Kernel, call: &Call, budget: u64) -> Watcher {
        let mut is_fast = false;
        walk_exprs(&kernel.body, &mut |expr| is_fast |= expr.fast);
        Watcher {
            budget,
            most_allocated: 0,
            has_punning: call.has_punning(),
            latitude: Latitude::default(),
            regrouping: is_fast.then(Regrouping::default),
            promises: Promises::of(kernel),
        }
    }

    pub fn finish(self) -> Latitude {
        let rounded = self.latitude.rounded || self.regrouping.is_some_and(|it| it.may_round);
        Latitude { rounded, broke_promise: self.promises.broken, ..self.latitude }
    }
}

impl Observer for Watcher {
    fn allocated(&mut self, bytes: usize) {
        self.most_allocated = self.most_allocated.max(bytes);
    }

    fn may_continue(&mut self) -> bool {
        self.regrouping.iter_mut().for_each(Regrouping::next_statement);
        self.budget = self.budget.saturating_sub(1);
        self.budget > 0
    }

    fn access(&mut self, event: &Event) {
        self.regrouping.iter_mut().for_each(|regrouping| regrouping.access(event));
        self.promises.access(event);
        if self.has_punning && event.write && event.place.is_some() {
            self.latitude.expose(event.value);
        }
    }

    fn evaluated(&mut self, expr: &Expr, value: Value) {
        self.regrouping.iter_mut().for_each(|regrouping| regrouping.evaluated(expr, value));
    }

    fn operation(&mut self, expr: &Expr, operands: &[Value], result: Value) {
        if !operands[0].ty().is_float() {
            return;
        }
        let latitude = &mut self.latitude;
        match expr.kind {
            ExprKind::Unary(UnOp::Neg | UnOp::Abs, _) => return,
            ExprKind::Binary(BinOp::Min | BinOp::Max, ..) => return,
            ExprKind::Bitcast(_) => return latitude.expose(operands[0]),
            ExprKind::Binary(BinOp::CopySign, ..) => return latitude.expose(operands[1]),
            ExprKind::Binary(BinOp::Div, ..) => {
                latitude.rounded |= latitude.is_open_zero(operands[1])
            }
            _ => {}
        }
        if result.is_nan() {
            latitude.made_nan = true;
            latitude.made_signalling_nan |= !is_quiet(result);
        }
        latitude.made_fast_zero |= expr.fast && result.as_f64() == 0.0;
    }
}
