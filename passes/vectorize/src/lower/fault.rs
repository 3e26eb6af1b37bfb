//! Run-time checks. A lane that is masked off cannot fail one.

use stripmine_ir::loops::{Place, Requirement};
use stripmine_ir::vector::Val;
use stripmine_ir::{BinOp, CmpOp, FaultKind, FaultSite, Scalar, Span};

use super::{Lowerer, Shape};

impl Lowerer<'_> {
    /// Ends the call if `bad`, a `bool` or a mask, holds in a lane that runs. `describe` works out
    /// the site and the values of the fault, off the usual path.
    pub(super) fn fail_if(
        &mut self,
        bad: Val,
        describe: impl FnOnce(&mut Self) -> (FaultSite, Vec<Val>),
    ) {
        let (anywhere, bad) = (bad, self.in_any_running_lane(bad));
        let is_known = [anywhere, bad].iter().any(|&it| self.known.is_false(&self.b, it));
        if is_known || self.b.as_const(bad) == Some(false.into()) {
            return;
        }
        // A look ahead may see a fault that an earlier exit avoids, so the scalar loop decides.
        if let Some(bail) = self.group.as_ref().and_then(|group| group.bail.clone()) {
            self.b.exit_if(bad, bail);
        } else {
            let (failed, passed) = (self.b.new_cold_block(&[]), self.b.new_block(&[]));
            self.b.branch(bad, failed, passed);
            self.b.start(failed);
            if self.b.is_reachable() {
                let (site, values) = describe(self);
                self.raise(site, &values);
            }
            self.b.start(passed);
        }
        self.known.set_false(&self.b, bad);
    }

    /// Whether a `bool` or a mask holds in a lane that runs.
    pub(super) fn in_any_running_lane(&mut self, condition: Val) -> Val {
        let condition = match self.mask() {
            Some(mask) if self.b.ty(condition).is_vector() => {
                self.b.binary(BinOp::And, condition, mask)
            }
            Some(mask) => {
                let running = self.b.reduce(BinOp::Or, mask);
                self.b.binary(BinOp::And, condition, running)
            }
            None => condition,
        };
        self.b.reduce(BinOp::Or, condition)
    }

    pub(super) fn require(&mut self, requirement: &Requirement, span: Span) {
        let holds = self.uniform(&requirement.condition);
        let bad = self.not(holds);
        self.fail_if(bad, |this| {
            let subject = requirement.subject.clone();
            let values = requirement.values.iter().map(|value| this.uniform(value)).collect();
            (FaultSite { kind: requirement.kind, span, subject }, values)
        });
    }

    pub(super) fn check_divisor(&mut self, divisor: &Shape, span: Span) {
        let divisor = self.value(divisor);
        let (least, greatest) = self.range(divisor);
        if least <= 0 && 0 <= greatest {
            let zero = self.b.compare_with(CmpOp::Eq, divisor, 0);
            let site = FaultSite { kind: FaultKind::ZeroDivisor, span, subject: String::new() };
            self.fail_if(zero, |_| (site, Vec::new()));
        }
    }

    pub(super) fn check_step(&mut self, step: Val, span: Span) {
        let bad = self.b.compare_with(CmpOp::Le, step, 0);
        let site = FaultSite { kind: FaultKind::BadStep, span, subject: String::new() };
        self.fail_if(bad, |this| (site, vec![this.culprit(bad, step)]));
    }

    pub(super) fn check_subscript(&mut self, place: &Place, index: &Shape, extent: Val) {
        match index {
            // Lanes at fixed offsets are all in bounds if the outermost two are.
            Shape::Spread { base, offsets } if self.mask().is_none() && index.is_compact() => {
                for offset in [offsets.iter().min(), offsets.iter().max()].into_iter().flatten() {
                    let index = self.b.binary_with(BinOp::Add, *base, *offset);
                    self.check_index(place, index, extent);
                }
            }
            _ => {
                let index = self.value(index);
                self.check_index(place, index, extent);
            }
        }
    }

    /// Checks an `i64` or a vector of them against a scalar extent.
    pub(super) fn check_index(&mut self, place: &Place, index: Val, extent: Val) {
        let (least, greatest) = self.range(index);
        if least >= 0 && greatest < self.range(extent).0 {
            return;
        }
        // As an unsigned number, a negative index is larger than any extent.
        let lanes = self.b.ty(index).lanes;
        let narrower = [Scalar::I8, Scalar::I16, Scalar::I32].into_iter().filter(|_| lanes > 1);
        let narrow = self.cheapest_holder((least, greatest), &[index], narrower);
        let index = self.cast(index, narrow);
        let limit = match narrow {
            Scalar::I64 => extent,
            _ => self.b.binary_with(BinOp::Min, extent, narrow.range().1 + 1),
        };
        let limit = self.b.cast(limit, narrow.unsigned());
        let limit = self.b.splat(limit, lanes);
        let unsigned = self.b.cast(index, narrow.unsigned());
        let bad = self.b.compare(CmpOp::Ge, unsigned, limit);
        self.fail_if(bad, |this| {
            let subject = this.kernel.arrays[place.array].name.clone();
            let site = FaultSite { kind: FaultKind::OutOfBounds, span: place.span, subject };
            (site, vec![this.culprit(bad, index), extent])
        });
    }

    /// One of the signed `values` of the running lanes in which `bad` holds.
    fn culprit(&mut self, bad: Val, values: Val) -> Val {
        let ty = self.b.ty(values);
        if !ty.is_vector() {
            return values;
        }
        let bad = self.mask().map_or(bad, |mask| self.b.binary(BinOp::And, bad, mask));
        let greatest = self.b.integer(ty, ty.scalar.range().1);
        let candidates = self.b.select(bad, values, greatest);
        self.b.reduce(BinOp::Min, candidates)
    }
}
