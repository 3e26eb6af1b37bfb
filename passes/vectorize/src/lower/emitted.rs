//! A record of the code as it is emitted, by the origins of its loops and references.

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_analysis::Remark;
use stripmine_ir::Span;
use stripmine_ir::loops::walk::size;
use stripmine_ir::loops::{Label, Place};
use stripmine_ir::vector::BlockId;

use crate::plan::LaneBody;
use crate::{AccessMode, AccessReport, VectorReport};

/// A loop that takes `per_round` of its `iterations` each time round.
#[derive(Clone, Copy)]
pub(crate) struct Rounds {
    pub iterations: Option<u64>,
    pub per_round: u32,
    pub pace: Pace,
}

/// What slows a loop down, beyond what its instructions show.
#[derive(Clone, Copy)]
pub(crate) enum Pace {
    Even,
    /// Each lane has a count of its own, and all wait for the longest.
    Ragged,
    /// It is a few copies of a small scalar body.
    Unrolled,
}

impl Rounds {
    pub const UNKNOWN: Rounds = Rounds { iterations: None, per_round: 1, pace: Pace::Even };
    pub const ONCE: Rounds = Rounds { iterations: Some(1), ..Rounds::UNKNOWN };
}

/// One of the vector loops that passes made of a source loop.
pub struct VectorCopy {
    pub report: VectorReport,
    /// The operations in one step. A register tile has more than the loops for its edges.
    work: usize,
    /// Some of its stores run lane after lane.
    pub has_serial_part: bool,
    pub remarks: Vec<Remark>,
}

/// What lowering did, by origin.
#[derive(Default)]
pub struct Emitted {
    vector_loops: FxHashMap<Span, Vec<VectorCopy>>,
    /// The loops that run whole in each lane of a loop around them.
    pub inside_vector_loop: FxHashSet<Span>,
    /// The loops with a plan whose entry tests turned out never to pass.
    pub bypassed: FxHashSet<Span>,
    /// The expressions and accesses that were packed with their neighbours, and into how many lanes.
    pub packed: FxHashMap<Span, u32>,
    /// The pieces of vector code so far.
    pub(crate) groups: usize,
    /// The iterations in one step of each scalar loop that has more than one.
    pub unrolled: FxHashMap<Span, u32>,
    /// The header of each loop of the function in turn, the loop that it belongs to, and how often it
    /// goes round.
    pub(crate) rounds: Vec<(BlockId, Option<Label>, Rounds)>,
    pub accesses: FxHashMap<(Span, bool), AccessReport>,
}

impl Emitted {
    pub fn vector_loop(
        &mut self,
        origin: Span,
        report: VectorReport,
        body: &LaneBody,
        remarks: Vec<(&'static str, String)>,
    ) {
        let work = size(&body.stmts) * (report.lanes * report.unroll) as usize;
        let remarks = remarks.into_iter().map(|(pass, text)| Remark { origin, pass, text });
        let copy = VectorCopy {
            report,
            work,
            has_serial_part: !body.serial.is_empty(),
            remarks: remarks.collect(),
        };
        let copies = self.vector_loops.entry(origin).or_default();
        copies.insert(copies.partition_point(|other| other.work >= work), copy);
    }

    /// The vector copies of a loop. The first does most in a step, and speaks for them all.
    pub fn copies(&self, origin: Span) -> &[VectorCopy] {
        self.vector_loops.get(&origin).map_or(&[], Vec::as_slice)
    }

    pub fn bypassed_loop(&mut self, origin: Span) {
        self.bypassed.insert(origin);
    }

    pub fn scalar_loop(&mut self, origin: Span, copies: u32, inside_vector_loop: bool) {
        if inside_vector_loop {
            self.inside_vector_loop.insert(origin);
        }
        if copies > 1 {
            self.unrolled.entry(origin).or_insert(copies);
        }
    }

    /// The main vector loop is emitted before its tails, so the first vector mode speaks for a
    /// reference.
    pub fn access(&mut self, place: &Place, store: bool, mode: AccessMode, note: Option<&str>) {
        let report =
            || AccessReport { origin: place.span, store, mode, note: note.map(Into::into) };
        let known = self.accesses.entry((place.span, store)).or_insert_with(report);
        if known.mode == AccessMode::Scalar && (mode != AccessMode::Scalar || note.is_some()) {
            *known = report();
        }
    }
}
