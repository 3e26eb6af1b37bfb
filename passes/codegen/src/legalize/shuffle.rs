//! Shuffles with a constant pattern, of any number of registers.

use smallvec::SmallVec;
use stripmine_ir::target::InstructionSet;
use stripmine_ir::vector::{Op, Val};

use super::emitter::Emitter;
use super::vector::{Parts, Vector};

const ANY: u32 = Op::ANY_LANE;

/// For each lane of a register, the register and the lane that it comes from, if it matters.
type Picks = SmallVec<[Option<(Val, u32)>; 32]>;

impl Emitter<'_> {
    pub fn shuffle(&mut self, sources: &[Vector], pattern: &[u32]) -> Vector {
        let from = sources[0].ty;
        let ty = from.with_lanes(pattern.len() as u32);
        if !ty.is_vector() {
            let lane = if pattern[0] == ANY { 0 } else { pattern[0] };
            let scalar = self.lane(&sources[(lane / from.lanes) as usize], lane % from.lanes);
            return self.single(scalar);
        }
        if let Some(result) = self.shuffle_groups(sources, pattern) {
            return result;
        }
        // Short sources are joined first, which all the shuffles of them share.
        if from.is_vector()
            && from.bytes() < 16
            && sources.len() > 2
            && sources.len().is_multiple_of(2)
        {
            let join =
                |pair: &[Vector]| self.shuffle(pair, &(0..2 * from.lanes).collect::<Vec<_>>());
            let joined: Vec<Vector> = sources.chunks(2).map(join).collect();
            return self.shuffle(&joined, pattern);
        }
        // Cut the sources into registers of the size of the result's. Pieces that no lane is taken
        // from are dead code.
        let register = self.register(ty);
        let step = from.lanes.min(register.lanes);
        let mut pieces = Parts::new();
        for source in sources {
            if !from.is_vector() {
                pieces.push(self.b.splat(source.parts[0], register.lanes));
                continue;
            }
            let cut = self.recut(source, step);
            pieces.extend(cut.parts.into_iter().map(|part| self.resize(part, register.lanes)));
        }
        self.generate(ty, |e, _, first| {
            e.permute(&pieces, |k| match pattern.get((first + k) as usize) {
                None | Some(&ANY) => ANY,
                Some(lane) => lane / step * register.lanes + lane % step,
            })
        })
    }

    /// A register whose lane `k` is lane `pattern(k)` of registers of its own type, end to end.
    pub fn permute(&mut self, sources: &[Val], pattern: impl Fn(u32) -> u32) -> Val {
        let lanes = self.ty(sources[0]).lanes;
        let pick =
            |lane: u32| (lane != ANY).then(|| (sources[(lane / lanes) as usize], lane % lanes));
        let picks: Picks = (0..lanes).map(pattern).map(pick).collect();
        self.collect(&picks).unwrap_or(sources[0])
    }

    /// Takes lane `k` from the second register if `from_second(k)`, and else from the first.
    pub fn blend(&mut self, pair: [Val; 2], from_second: impl Fn(u32) -> Option<bool>) -> Val {
        let lanes = self.ty(pair[0]).lanes;
        self.permute(&pair, |k| from_second(k).map_or(ANY, |second| k + u32::from(second) * lanes))
    }

    /// Gives `None` if no lane matters.
    fn collect(&mut self, picks: &Picks) -> Option<Val> {
        let mut sources = Parts::new();
        for &(source, _) in picks.iter().flatten() {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        let ty = self.ty(*sources.first()?);
        let in_place = (0..).zip(picks).all(|(k, pick)| pick.is_none_or(|(_, lane)| lane == k));
        if let [only] = sources[..]
            && (in_place || matches!(self.b.op(only), Op::Const(_) | Op::Splat(_)))
        {
            return Some(only);
        }
        let constant =
            |pick: &Option<_>| pick.map_or(Some(0), |(from, lane)| self.constant_lane(from, lane));
        if let Some(lanes) = picks.iter().map(constant).collect() {
            return Some(self.b.emit(Op::ConstLanes(lanes), ty));
        }
        match sources[..] {
            // A short load clears the rest of its register.
            [loaded, zero]
                if let Op::LoadLow { bytes, .. } = *self.b.op(loaded)
                    && self.is_const(zero, 0)
                    && (0..).zip(picks).all(|(k, pick)| {
                        match k * ty.scalar.bytes() < bytes.into() {
                            true => pick.is_none_or(|pick| pick == (loaded, k)),
                            false => pick.is_none_or(|pick| pick.0 == zero),
                        }
                    }) =>
            {
                Some(loaded)
            }
            // Cranelift would move every byte, and then merge.
            [first, second] if in_place && !self.set.is_wide() => {
                let is_second = |k: u32| picks[k as usize].is_some_and(|(from, _)| from == second);
                let mask = self.constant_mask(ty, is_second).parts[0];
                Some(self.select(mask, second, first))
            }
            [first, second] if let Some(moved) = self.zip_first([first, second], picks) => {
                Some(moved)
            }
            [_] | [_, _] => {
                let start = |source| if source == sources[0] { 0 } else { ty.lanes };
                let pattern =
                    picks.iter().map(|pick| pick.map_or(ANY, |(from, lane)| start(from) + lane));
                Some(self.b.shuffle(&sources, pattern))
            }
            _ => self.collect_many(picks, &sources, in_place),
        }
    }

    /// AVX2 permutes only one register across its blocks. If one zip holds all the lanes, that saves a
    /// permutation and a blend.
    fn zip_first(&mut self, pair: [Val; 2], picks: &Picks) -> Option<Val> {
        let (ty, lanes) = (self.ty(pair[0]), picks.iter().copied().collect::<Option<Vec<_>>>()?);
        let (block, half) = (16 / ty.scalar.bytes(), 8 / ty.scalar.bytes());
        let first = lanes[0].1 % block / half * half;
        let crosses = (0..).zip(&lanes).any(|(k, pick)| k / block != pick.1 / block);
        let is_held = lanes.iter().all(|pick| (first..first + half).contains(&(pick.1 % block)));
        (self.set == InstructionSet::Avx2 && ty.scalar.bits() >= 32 && crosses && is_held).then(
            || {
                let zipped = self.zip_lanes(pair, first, block);
                self.permute(&[zipped], |k| {
                    let (source, lane) = lanes[k as usize];
                    lane / block * block + lane % half * 2 + u32::from(source == pair[1])
                })
            },
        )
    }

    /// From three registers or more.
    fn collect_many(&mut self, picks: &Picks, sources: &[Val], in_place: bool) -> Option<Val> {
        // Blends are cheap, so blend first and move once if no two lanes are in each other's way.
        let permutes_pairs = self.set >= InstructionSet::Avx512;
        if !in_place && !permutes_pairs {
            let mut unmoved: Picks = picks.iter().map(|_| None).collect();
            let mut claim =
                |&pick: &(Val, u32)| *unmoved[pick.1 as usize].get_or_insert(pick) == pick;
            if picks.iter().flatten().all(&mut claim) {
                let blended = self.collect(&unmoved)?;
                return self.collect(
                    &picks.iter().map(|pick| pick.map(|(_, lane)| (blended, lane))).collect(),
                );
            }
        }
        // Otherwise put the lanes of each half of the sources where they belong, and merge.
        let mut merged = picks.clone();
        for half in sources.chunks(sources.len().div_ceil(2)).filter(|half| half.len() > 1) {
            let own: Picks =
                picks.iter().map(|pick| pick.filter(|(from, _)| half.contains(from))).collect();
            let placed = self.collect(&own)?;
            for (k, _) in (0..).zip(own).filter(|(_, pick)| pick.is_some()) {
                merged[k as usize] = Some((placed, k));
            }
        }
        self.collect(&merged)
    }
}
