//! Run-time alias checks: lets a loop take lanes although its arrays may overlap.
//!
//! Two accesses that move by the same stride keep one distance, which limits the lanes just as a
//! dependence within one array does. So `dst[i] = src[i]` runs in lanes if `src` is ahead of `dst`,
//! or a whole vector behind it. Any other two arrays must be apart in what the loop touches of them.

use stripmine_analysis::{Affine, Assumption, Facts, TouchedRanges};
use stripmine_ir::loops::{ArrayId, Expr, Place, Stmt, build, walk};
use stripmine_ir::{BinOp, CmpOp, UnOp};

use super::Legality;
use crate::plan::{Carried, Refusal};

/// More tests would cost more than lanes gain in a short loop.
const MOST_TESTS: usize = 48;

/// An access that moves by a constant.
struct Stream {
    array: ArrayId,
    is_store: bool,
    /// Its offset in bytes, without the part that the loop variable adds.
    start: Expr,
    /// The bytes for each step of one in the loop variable.
    slope: i64,
    size: i64,
}

impl Legality<'_> {
    /// Adds what must be tested of these `pairs` of arrays. `stmt` is the loop.
    pub fn test_overlaps(
        &mut self,
        outside: &Facts,
        stmt: &Stmt,
        pairs: &[(ArrayId, ArrayId)],
    ) -> Result<(), Refusal> {
        if pairs.is_empty() {
            return Ok(());
        }
        let (mut distances, mut tests, mut coinciding) = (Vec::new(), Vec::new(), Vec::new());
        let is_complete = self.body.has_all_accesses();
        let touched = is_complete
            .then(|| TouchedRanges::of(self.kernel, outside, std::slice::from_ref(stmt)));
        for &(a, b) in pairs {
            if let Some(own) =
                (is_complete && self.keeps_order()).then(|| self.distances(a, b)).flatten()
            {
                distances.extend(own);
                coinciding.extend([a, b]);
            } else {
                let parts = touched.as_ref().and_then(|touched| touched.apart(a, b));
                tests.push(
                    parts
                        .into_iter()
                        .fold(Assumption::Disjoint(a, b).condition(self.kernel), Expr::or),
                );
            }
        }
        if distances.len() + tests.len() > MOST_TESTS {
            return Err(Refusal::new("too many of its accesses could overlap"));
        }
        self.body.may_be_bypassed = true;
        self.body.distances.extend(distances);
        self.body.entry_tests.extend(tests);
        self.body.coinciding.extend(coinciding);
        Ok(())
    }

    /// Whether a group of lanes makes all its accesses itself, each once for all lanes.
    fn keeps_order(&self) -> bool {
        !self.has_inner_loops
            && self.body.serial.is_empty()
            && !self.body.carried.iter().any(|carried| matches!(carried, Carried::Delay(_)))
    }

    /// The iterations after which an access to one array could meet one to the other out of order.
    fn distances(&self, a: ArrayId, b: ArrayId) -> Option<Vec<Expr>> {
        let mut references: Vec<_> =
            self.body.look_aheads().flat_map(|it| walk::references(it)).collect();
        // The body need not repeat what a look-ahead has loaded, and the source may have stored first.
        let early = references.len();
        references.extend(walk::references(&self.body.stmts));
        references.extend_from_within(..if self.stores_before_a_load() { early } else { 0 });
        references.retain(|(place, _)| [a, b].contains(&place.array));
        let streams: Vec<Stream> = references
            .into_iter()
            .map(|(place, is_store)| self.stream(place, is_store))
            .collect::<Option<_>>()?;
        let slope = streams.first()?.slope;
        streams.iter().all(|stream| stream.slope == slope).then_some(())?;
        let stride = slope
            .checked_mul(self.source.step.as_int()?)
            .filter(|it| (1..1 << 32).contains(&it.unsigned_abs()))?;
        // The fields of an interleaved group are loaded and stored together, and a load may be made
        // ahead of the body.
        let looks_ahead = self.body.look_aheads().next().is_some();
        let is_unordered =
            |first: &Stream| !self.body.interleaved.is_empty() || (looks_ahead && first.is_store);
        let mut distances = Vec::new();
        for (at, first) in streams.iter().enumerate() {
            for second in streams[at + 1..].iter().filter(|it| it.array != first.array) {
                if first.is_store || second.is_store {
                    let distance = self.distance(first, second, stride, is_unordered(first));
                    distances.extend((!distances.contains(&distance)).then_some(distance));
                }
            }
        }
        (distances.len() <= MOST_TESTS).then_some(distances)
    }

    fn stores_before_a_load(&self) -> bool {
        let references = walk::references(&self.source.body);
        references.iter().skip_while(|(_, is_store)| !is_store).any(|(_, is_store)| !is_store)
    }

    /// How many iterations may run in lockstep, or 0 for any number. Lockstep makes `first` in a later
    /// iteration before `second` in an earlier one, which does harm only if `second` is ahead.
    fn distance(&self, first: &Stream, second: &Stream, stride: i64, is_unordered: bool) -> Expr {
        let offset = self.kernel.bytes_between(first.array, second.array);
        let starts = Expr::binary(BinOp::Sub, second.start.clone(), first.start.clone());
        let ahead = Expr::binary(BinOp::Add, offset, starts);
        let (ahead, stride) = (build::times(ahead, Expr::int(stride.signum())), stride.abs());
        let size = first.size.max(second.size);
        let whole_steps = |bytes: Expr, slack: i64| {
            let steps = Expr::binary(BinOp::Div, build::plus(bytes, slack), Expr::int(stride));
            Expr::binary(BinOp::Max, steps, Expr::int(1))
        };
        if is_unordered {
            return whole_steps(Expr::unary(UnOp::Abs, ahead), -stride - size);
        }
        let is_behind = Expr::compare(CmpOp::Le, ahead.clone(), Expr::int(stride - size));
        Expr::select(is_behind, Expr::int(0), whole_steps(ahead, stride - size))
    }

    fn stream(&self, place: &Place, is_store: bool) -> Option<Stream> {
        let layout = self.kernel.layout(place);
        let (mut slope, mut start) = (0i64, Expr::int(layout.offset as i64));
        for (index, dimension) in place.indices().zip(layout.dimensions) {
            let (own, rest): (i64, Affine) = self.facts.affine(index).split(self.source.var)?;
            let rest = Some(rest.to_expr())
                .filter(|it| self.is_invariant(it) && !it.can_fail() && !it.reads_memory())?;
            if own != 0 {
                slope = slope.checked_add(own.checked_mul(dimension.stride.as_int()?)?)?;
            }
            start = Expr::binary(BinOp::Add, start, build::times(rest, dimension.stride));
        }
        Some(Stream {
            array: place.array,
            is_store,
            start,
            slope,
            size: layout.element.size() as i64,
        })
    }
}
