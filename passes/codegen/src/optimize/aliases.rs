//! Alias analysis: which accesses to memory must keep their order.

use stripmine_ir::vector::{Address, Function, Op, Val};

/// Tells whether two accesses are to arrays that share no memory.
#[derive(Clone, Copy)]
pub struct Aliases<'a>(pub &'a dyn Fn(Val, Val) -> bool);

impl Aliases<'_> {
    /// Whether two instructions must keep their order, whatever their operands.
    pub(super) fn conflict(self, function: &Function, a: Val, b: Val) -> bool {
        let [first, second] = [a, b].map(|it| function.op(it));
        if first.is_pure() || second.is_pure() || !(first.has_effect() || second.has_effect()) {
            return false;
        }
        let bytes = |value| i64::from(function.ty(value).bytes());
        match distance(function, a, b) {
            Some(distance) => distance < bytes(a) && -distance < bytes(b),
            None => !self.0(a, b),
        }
    }

    /// Whether `access` may move past all of `others`.
    pub(super) fn can_pass(self, function: &Function, access: Val, others: &[Val]) -> bool {
        others.iter().all(|&other| !self.conflict(function, access, other))
    }
}

/// That of a load or a store of consecutive lanes.
pub(super) fn address(function: &Function, access: Val) -> Option<Address> {
    match *function.op(access) {
        Op::Load { address, .. } | Op::Store { address, .. } => Some(address),
        _ => None,
    }
}

/// The bytes from one access to another, if only their offsets differ.
pub(super) fn distance(function: &Function, from: Val, to: Val) -> Option<i64> {
    address(function, from)?.distance_to(address(function, to)?)
}
