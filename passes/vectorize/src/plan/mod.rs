//! A plan: all that lowering needs to know to run a loop in vector lanes.

pub(crate) mod copies;
mod describe;
pub mod print;
mod verify;

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_analysis::Assumptions;
use stripmine_analysis::access::block_weight;
use stripmine_ir::loops::walk::{any_stmt, size};
use stripmine_ir::loops::{ArrayId, Block, Expr, ExprKind, For, Kernel, Label, Place, Stmt, VarId};
use stripmine_ir::{BinOp, Scalar, Span};

pub(crate) use self::describe::noun;
pub use self::verify::verify;

/// The iterations that the lanes must get through between two events to be of any use.
pub const WORTHWHILE_RUN: u32 = 64;

/// The decision for each loop of the fast version.
#[derive(Clone, Debug, Default)]
pub struct Plans {
    pub vector: FxHashMap<Label, VectorPlan>,
    /// The scalar loops that run several copies of their body per step.
    pub unrolled: FxHashMap<Label, u32>,
    /// Whether straight-line vectorizing may pack the code outside the vector loops.
    pub packs: bool,
    /// The nests that run as one long loop, each with that loop.
    pub coalesced: FxHashMap<Label, Stmt>,
    /// The blocks that hold the fast version of a nest, each with what its guard has tested.
    pub guarded: FxHashMap<Label, Assumptions>,
    pub refusals: Vec<(Span, Refusal)>,
}

impl Plans {
    pub fn extend(&mut self, other: Plans) {
        self.vector.extend(other.vector);
        self.unrolled.extend(other.unrolled);
        self.packs |= other.packs;
        self.coalesced.extend(other.coalesced);
        self.guarded.extend(other.guarded);
        self.refusals.extend(other.refusals);
    }
}

/// How a plan deals with different arrays that may share memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    /// It leaves them to a guard.
    Assumed,
    /// It tests their accesses as the loop starts, and assumes nothing.
    Tested,
}

/// Why a loop stays scalar, and what its author can do about it.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub reason: String,
    pub help: Option<String>,
}

impl Refusal {
    pub fn new(reason: impl Into<String>) -> Refusal {
        Refusal { reason: reason.into(), help: None }
    }

    /// That of a `while` loop.
    pub fn uncounted() -> Refusal {
        Refusal::new("the number of its iterations is not known when it starts")
            .with_help("count them with a variable that goes up by a constant to a fixed limit")
    }

    pub fn with_help(self, help: impl Into<String>) -> Refusal {
        Refusal { help: Some(help.into()), ..self }
    }
}

#[derive(Clone, Debug)]
pub struct VectorPlan {
    pub body: LaneBody,
    pub lanes: u32,
    /// The main loop takes `lanes × unroll` iterations per step.
    pub unroll: u32,
    pub tail: Tail,
    /// The store that the first iterations are peeled off to align.
    pub aligned: Option<Place>,
    /// A run of this many iterations or more writes that store past the caches.
    pub streams_from: Option<u64>,
    /// A run of fewer iterations is left to the scalar loop.
    pub fewest: u32,
    /// Whether, as an inner loop with an exit, it runs some scalar iterations before it tries the lanes.
    pub starts_scalar: bool,
}

impl VectorPlan {
    /// The longest run-time distance of a dependence at which a whole vector does not run.
    pub fn too_close(&self) -> i64 {
        (i64::from(self.lanes) - 1) * self.body.groups_apart()
    }

    /// Whether a row of up to four vectors may run as two overlapping groups, without any stages.
    pub fn suits_short_rows(&self) -> bool {
        /// A row with more operations hides the tests on the way through the stages.
        const LIGHT_ROW: usize = 6;
        self.aligned.is_some()
            && self.overlaps_head()
            && self.body.prelude.is_empty()
            && self.body.entry_tests.is_empty()
            && !self.body.narrow_counter
            && block_weight(&self.body.stmts) <= LIGHT_ROW
    }

    /// The lanes of the last stage.
    pub fn narrowest_step(&self) -> u32 {
        match self.tail {
            Tail::Masked => 1,
            Tail::Narrowing { down_to } | Tail::Overlapping { down_to } => down_to,
        }
    }

    /// Whether alignment is reached by one overlapping group rather than by scalar iterations.
    pub fn overlaps_head(&self) -> bool {
        self.body.repeatable && !matches!(self.tail, Tail::Narrowing { .. })
    }
}

/// What runs the iterations that do not fill a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tail {
    /// One more step, with the lanes past the end masked off.
    Masked,
    /// One step at each smaller power of two down to this many lanes, then the scalar loop.
    Narrowing { down_to: u32 },
    /// One more whole vector, which ends with the loop. A loop that is too short for it narrows.
    Overlapping { down_to: u32 },
}

/// The body of a loop, rewritten so that a *group* of iterations can run it in lockstep.
#[derive(Clone, Debug)]
pub struct LaneBody {
    /// Has no `break`, `continue`, `return` or labelled block.
    pub stmts: Block,
    /// Runs once, before the first group.
    pub prelude: Block,
    /// Unless these all hold after the prelude, the scalar loop does the work.
    pub entry_tests: Vec<Expr>,
    /// Whether ordinary calls may fail those, or have short distances.
    pub may_be_bypassed: bool,
    /// Run-time distances of dependences, in iterations. None may be positive and less than a group.
    pub distances: Vec<Expr>,
    /// The distances at which a load reads what was stored a few iterations before.
    pub recent_stores: Vec<i64>,
    /// The type of the elements, if all accesses are to pairs of them and the lanes may be in any order.
    pub pairs: Option<Scalar>,
    /// Whether the scalar loop must run the last iteration.
    pub leaves_last: bool,
    /// Whether an iteration can be computed early, and run twice. Its stores are consecutive lanes.
    pub repeatable: bool,
    /// Whether to test that the loop variable fits 32 bits, so that its lanes can be narrow.
    pub narrow_counter: bool,
    /// The variables that may differ between the lanes.
    pub varying: FxHashSet<VarId>,
    /// Variables that nothing reads in a lane that has left the inner loop that assigns them.
    pub dead_on_exit: FxHashSet<VarId>,
    /// The flags that stand for jumps out of inner loops. They are clear in each lane that is still going
    /// round, and nothing more of such a loop runs in a lane that has set one.
    pub leaving: FxHashSet<VarId>,
    /// Variables that nothing depends on in a lane which has skipped an assignment to them. They need
    /// no `select` where arms join.
    pub unmerged: FxHashSet<VarId>,
    /// The variables that outlive an iteration. One that another reads comes before it.
    pub carried: Vec<Carried>,
    /// Holds the number of the group's first iteration, for the stamps of selections.
    pub position: Option<VarId>,
    /// What the exits depend on, with each exit as a `break`. It runs ahead of the body, and if any
    /// iteration would leave the loop, the group is left to a narrower loop and at last to the scalar
    /// one. So no lane ever has to be undone.
    pub exit: Option<Block>,
    /// Whether some exits are [events](super::events), which the source does not leave the loop for.
    pub has_events: bool,
    /// Whether the lanes try again after scalar code has got past an exit or a failed entry test.
    pub resumes: bool,
    /// What else its explanation should say.
    pub notes: Vec<String>,
    /// The loads that are in bounds in every iteration, whatever the conditions around them.
    pub speculable: FxHashSet<Place>,
    pub interleaved: FxHashMap<Place, Window>,
    /// Whether the stores of a window are computed in the order of memory, rather than by fields.
    pub regroups: bool,
    /// The loads that are columns of a block, each with its position there.
    pub columns: FxHashMap<Place, u32>,
    /// The stores to arrays that are only written, on which nothing depends. They may be made late.
    pub independent: FxHashSet<Place>,
    /// The stores that must run lane after lane, each together with the load of the same place.
    pub serial: FxHashSet<Place>,
    pub written: FxHashSet<ArrayId>,
    /// The arrays that the body declares. Each lane has its own, and their elements lie side by side.
    pub private: FxHashSet<ArrayId>,
    /// The arrays for which a caller may pass one that is written.
    pub coinciding: FxHashSet<ArrayId>,
    /// The types of the narrowest and the widest data.
    pub widths: (Scalar, Scalar),
}

/// The neighbours of a strided access, which share its wide loads or stores.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    /// The bytes from the first neighbour to this access, and from it to the last.
    pub before: i64,
    pub after: i64,
    /// How many stores of the neighbours wait for the last of them, if any do.
    pub waiting_stores: usize,
}

impl Window {
    pub const ALONE: Window = Window { before: 0, after: 0, waiting_stores: 0 };
}

#[derive(Clone, Debug)]
pub enum Carried {
    /// Each lane combines its own iterations, and the lanes are combined at the end.
    Reduction {
        var: VarId,
        op: BinOp,
    },
    /// Every iteration overwrites it, so the last lane has the result.
    Last {
        var: VarId,
    },
    /// A float minimum or maximum in a loop that stores nothing, and so can start again.
    Extremum {
        var: VarId,
        op: BinOp,
    },
    Selection(Selection),
    Delay(Delay),
    Scan(Scan),
    Cursor(Cursor),
    Bits(Bits),
}

/// A word in which each iteration may change one bit.
#[derive(Clone, Debug)]
pub struct Bits {
    pub var: VarId,
    /// The flags that the body raises instead. Of the two, `set` prevails.
    pub set: VarId,
    pub cleared: Option<VarId>,
    /// The number of the bit. It rises by one with each iteration, unless it `falls` by one.
    pub position: Expr,
    pub falls: bool,
}

impl Bits {
    pub fn flags(&self) -> impl Iterator<Item = VarId> {
        [self.set].into_iter().chain(self.cleared)
    }
}

/// A load of what the loop's only store to that array stored a few iterations before.
#[derive(Clone, Debug)]
pub struct Delay {
    pub load: Place,
    pub distance: u32,
    /// Whether each iteration is at a lower address than the one before.
    pub descends: bool,
    /// Holds the value that the iteration stores.
    pub stored: VarId,
}

/// Variables that are assigned together, in the iteration that wins: argmin, or the last match.
#[derive(Clone, Debug)]
pub struct Selection {
    /// The variable that decides, and whether `Min` or `Max` wins. Without one, all iterations tie.
    pub key: Option<(VarId, BinOp)>,
    pub last_tie_wins: bool,
    /// Set to the position of the group whenever a lane assigns the variables, and -1 until then.
    pub stamp: VarId,
    /// The variables that are kept in lanes, the key among them.
    pub kept: Vec<VarId>,
    /// Those that are not, because their values can be computed again for the winner alone.
    pub replayed: Vec<(VarId, Expr)>,
}

/// A variable whose value each iteration needs from the one before.
#[derive(Clone, Debug)]
pub struct Scan {
    pub var: VarId,
    /// The statements that update it, to run ahead of the body.
    pub slice: Block,
    pub step: ScanStep,
}

/// What one iteration does to a scanned variable `v`, given some `e` that does not depend on it.
#[derive(Clone, Copy, Debug)]
pub enum ScanStep {
    /// `v = e`
    Replace,
    /// `v = v op e`
    Fold(BinOp),
    /// `v = if keeps { v op e } else { e }`, or `if keeps { v } else { e }` without an operation.
    Segmented { op: Option<BinOp>, keeps: VarId },
    /// `v = factor * v + e`
    Linear { factor: VarId },
    /// `v = op(v + offset, bound)`, for `min` or `max` in signed lanes. An exit tests that it is so.
    Clamped { op: BinOp, offset: VarId, bound: VarId },
}

/// A position at which the loop appends to arrays and consumes them: compress and expand.
#[derive(Clone, Debug)]
pub struct Cursor {
    /// An `i64` that the prelude declares.
    pub var: VarId,
    /// 1 or -1.
    pub direction: i64,
    /// The variable of the source that moves by one for each element, and its own direction.
    pub follower: Option<(VarId, i64)>,
    /// An `i64` that holds the furthest value which the cursor can have after the group.
    pub reach: VarId,
    /// The `u8` in which the body leaves the number of elements that an iteration moves past.
    pub advance: VarId,
    /// The statements that compute `advance`, if it is needed ahead of the body.
    pub slice: Block,
    /// The place of the next element, and the variable from which the body takes it.
    pub reads: Vec<(Place, VarId)>,
    /// The place of the next element, and the variables in which the body puts it and those after it.
    pub writes: Vec<(Place, Vec<VarId>)>,
}

impl Cursor {
    /// The most elements that an iteration can move past.
    pub fn width(&self) -> u32 {
        self.writes.first().map_or(1, |(_, slots)| slots.len() as u32)
    }
}

impl LaneBody {
    /// The groups that each of the `distances` must span. A scan takes long from its load to its store and is
    /// not much faster than scalar code, so it loses if one group waits for the stores of the last.
    pub fn groups_apart(&self) -> i64 {
        let is_slow = |it: &Carried| matches!(it, Carried::Scan(scan) if !matches!(scan.step, ScanStep::Replace));
        if self.carried.iter().any(is_slow) { 4 } else { 1 }
    }

    pub fn new(stmts: Block, written: FxHashSet<ArrayId>, widths: (Scalar, Scalar)) -> LaneBody {
        LaneBody {
            stmts,
            written,
            private: FxHashSet::default(),
            coinciding: FxHashSet::default(),
            widths,
            prelude: Vec::new(),
            entry_tests: Vec::new(),
            may_be_bypassed: false,
            distances: Vec::new(),
            recent_stores: Vec::new(),
            pairs: None,
            leaves_last: false,
            repeatable: false,
            narrow_counter: false,
            varying: FxHashSet::default(),
            dead_on_exit: FxHashSet::default(),
            leaving: FxHashSet::default(),
            unmerged: FxHashSet::default(),
            carried: Vec::new(),
            position: None,
            exit: None,
            has_events: false,
            resumes: false,
            notes: Vec::new(),
            speculable: FxHashSet::default(),
            interleaved: FxHashMap::default(),
            regroups: false,
            columns: FxHashMap::default(),
            independent: FxHashSet::default(),
            serial: FxHashSet::default(),
        }
    }

    pub fn is_small(&self) -> bool {
        size(&self.stmts) <= SMALL_BODY
    }

    /// Whether no store in the loop can change `array`.
    pub fn is_unchanged(&self, array: ArrayId) -> bool {
        !self.written.contains(&array) && !self.coinciding.contains(&array)
    }

    /// Whether `expr` may differ between the lanes.
    pub fn varies(&self, expr: &Expr) -> bool {
        expr.any(&mut |part| match &part.kind {
            ExprKind::Var(var) => self.varying.contains(var),
            ExprKind::Load(place) => self.private.contains(&place.array),
            _ => false,
        })
    }

    /// Whether `expr` can be evaluated before the body, given only the loop's own `counter`.
    pub fn is_known_early(&self, expr: &Expr, counter: VarId) -> bool {
        let is_declared = |var| any_stmt(&self.stmts, &|stmt| stmt.declared_var() == Some(var));
        let is_late = |var| var != counter && (self.varying.contains(&var) || is_declared(var));
        !expr.any(&mut |part| part.as_var().is_some_and(is_late))
    }

    /// Whether `place` plainly moves up by one element with each iteration of `source`.
    pub fn is_consecutive(&self, kernel: &Kernel, source: &For, place: &Place) -> bool {
        self.direction(kernel, source, place) == Some(1)
    }

    /// 1 or -1, if `place` plainly moves up or down by one element with each iteration of `source`.
    pub fn direction(&self, kernel: &Kernel, source: &For, place: &Place) -> Option<i64> {
        let (last, rows) = place.subscripts.split_last()?;
        let direction = self.slope(&last.index, source.var)?.checked_mul(source.step.as_int()?)?;
        let is_plain = matches!(direction, 1 | -1)
            && kernel.layout(place).is_contiguous()
            && !rows.iter().any(|row| self.varies(&row.index));
        is_plain.then_some(direction)
    }

    /// The coefficient of `counter` in a sum whose other terms are the same in all lanes.
    fn slope(&self, index: &Expr, counter: VarId) -> Option<i64> {
        match &index.kind {
            ExprKind::Var(var) if *var == counter => Some(1),
            ExprKind::Binary(BinOp::Add, a, b) => {
                Some(self.slope(a, counter)? + self.slope(b, counter)?)
            }
            ExprKind::Binary(BinOp::Sub, a, b) => {
                Some(self.slope(a, counter)? - self.slope(b, counter)?)
            }
            _ => (!self.varies(index)).then_some(0),
        }
    }

    /// Whether no access has moved out of the statements, to a cursor or the prelude.
    pub fn has_all_accesses(&self) -> bool {
        self.cursors().next().is_none() && self.prelude.is_empty()
    }

    pub fn cursors(&self) -> impl Iterator<Item = &Cursor> {
        self.carried.iter().filter_map(|carried| match carried {
            Carried::Cursor(cursor) => Some(cursor),
            _ => None,
        })
    }

    /// The statements that run ahead of the body.
    pub fn look_aheads(&self) -> impl Iterator<Item = &Block> {
        self.carried.iter().filter_map(Carried::slice).chain(&self.exit)
    }

    /// Those, and then the body.
    pub fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        let slices = self.carried.iter_mut().filter_map(Carried::slice_mut);
        slices.chain(&mut self.exit).chain([&mut self.stmts])
    }
}

impl Carried {
    /// The variables of the source, and then those that were made to carry them.
    pub fn vars(&self) -> Vec<VarId> {
        match self {
            Carried::Reduction { var, .. }
            | Carried::Last { var }
            | Carried::Extremum { var, .. } => vec![*var],
            Carried::Delay(_) => Vec::new(),
            Carried::Scan(scan) => vec![scan.var],
            Carried::Bits(bits) => [bits.var].into_iter().chain(bits.flags()).collect(),
            Carried::Selection(selection) => [&selection.kept[..], &[selection.stamp]].concat(),
            Carried::Cursor(cursor) => {
                let slots = cursor.writes.iter().flat_map(|(_, slots)| slots.iter().copied());
                let elements = cursor.reads.iter().map(|(_, element)| *element);
                [cursor.var, cursor.advance].into_iter().chain(slots).chain(elements).collect()
            }
        }
    }

    pub fn slice(&self) -> Option<&Block> {
        match self {
            Carried::Scan(Scan { slice, .. }) | Carried::Cursor(Cursor { slice, .. }) => {
                Some(slice)
            }
            _ => None,
        }
    }

    pub fn slice_mut(&mut self) -> Option<&mut Block> {
        match self {
            Carried::Scan(Scan { slice, .. }) | Carried::Cursor(Cursor { slice, .. }) => {
                Some(slice)
            }
            _ => None,
        }
    }
}

/// A body of up to so many operations may be copied freely.
pub const SMALL_BODY: usize = 100;
/// The bytes of the columns of one block.
pub const BLOCK_BYTES: u32 = 16;

/// Whether a loop with an exit may start where the last one stopped. It is then usually finding the end of
/// a word, a number or a run, and takes a few iterations.
pub fn reads_a_token(source: &For) -> bool {
    source.start.as_const().is_none() && !source.counts_down()
}
