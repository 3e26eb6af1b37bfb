//! Lowering for the loops that run in vector lanes.

mod access;
mod carried;
mod cursor;
mod delay;
mod edges;
mod masks;
mod reduction;
mod regroup;
mod resume;
mod rows;
mod scan;
mod selection;
mod stages;
mod steps;
mod strided;
mod transpose;

use stripmine_ir::Scalar;
use stripmine_ir::loops::Place;
use stripmine_ir::vector::{Edge, Op, Type, Val};

use self::edges::DeferredStore;
use self::strided::Waiting;
use self::transpose::Transposed;
use super::Lowerer;
use crate::plan::{Delay, LaneBody};

/// The iterations of a vector loop that run in lockstep.
pub(super) struct Group<'a> {
    pub body: &'a LaneBody,
    pub lanes: u32,
    /// The lanes that run this point, if not all do.
    pub mask: Option<Val>,
    /// While looking ahead, the edge that gives the group up to a narrower loop.
    pub bail: Option<Edge>,
    kind: StageKind,
    /// The number of loops around the top of its body.
    depth: usize,
    /// The place whose address is aligned, and to how many bytes.
    aligned: Option<(&'a Place, u32)>,
    /// Whether the stores to that place bypass the caches.
    streams: bool,
    waiting: Waiting,
    deferred: Vec<DeferredStore>,
    /// Each delay line, and the elements that it held before this group.
    delays: Vec<(&'a Delay, Val)>,
    transposed: Vec<Transposed>,
}

/// How often a piece of vector code runs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum StageKind {
    /// For as long as a whole group remains.
    Repeated,
    /// Once, if a whole group remains.
    Single,
    /// Once, for all that remains, with the lanes past the end masked off.
    Masked,
    /// Once, ahead of its turn, with its stores left for later.
    Deferred,
}

impl<'a> Lowerer<'a> {
    fn group(&mut self) -> &mut Group<'a> {
        self.group.as_mut().expect("this is inside a vector loop")
    }

    /// The lanes of this type that fill one register.
    fn register_lanes(&self, ty: Scalar) -> u32 {
        self.job.target.vector_bits / ty.bits()
    }

    /// Stack memory that all who ask for this `number` and size share, lest each loop grow the frame.
    fn scratch(&mut self, number: usize, bytes: u32) -> Val {
        let slot = *self.scratch.entry((number, bytes)).or_insert_with(|| self.b.new_slot(bytes));
        self.b.emit(Op::SlotAddress(slot), Type::I64)
    }

    /// `vector` repeated to fill `lanes` lanes.
    fn repeated(&mut self, vector: Val, lanes: u32) -> Val {
        let own = self.b.ty(vector).lanes;
        self.b.shuffle(&[vector], (0..lanes).map(|lane| lane % own))
    }
}
