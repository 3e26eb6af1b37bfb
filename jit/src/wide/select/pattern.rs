//! The pattern of a shuffle, byte by byte, and the questions that choosing instructions asks of it.

use stripmine_ir::vector::Op;

/// Most shuffles of x86 do the same thing within each block of this many bytes.
pub const BLOCK: usize = 16;

/// For each element of the result, its index in the sources laid end to end, if it matters.
pub type Picks = Vec<Option<usize>>;

#[derive(Clone)]
pub struct Pattern {
    pub picks: Picks,
    /// Which sources are all zero, so that any of their bytes will do for another.
    pub is_zero: [bool; 2],
}

impl Pattern {
    pub fn new(picks: impl IntoIterator<Item = Option<usize>>) -> Pattern {
        Pattern { picks: picks.into_iter().collect(), is_zero: [false; 2] }
    }

    /// Bytes of a zero source are taken from their own position, which suits every instruction.
    pub fn of_lanes(lanes: &[u32], lane_bytes: usize, is_zero: [bool; 2]) -> Pattern {
        let size = lanes.len() * lane_bytes;
        let picks = (0..size).map(|k| {
            let lane = Some(lanes[k / lane_bytes]).filter(|&lane| lane != Op::ANY_LANE)?;
            let pick = lane as usize * lane_bytes + k % lane_bytes;
            Some(if is_zero[pick / size] { pick - pick % size + k } else { pick })
        });
        Pattern { picks: picks.collect(), is_zero }
    }

    pub fn size(&self) -> usize {
        self.picks.len()
    }

    /// The positions that matter, with their picks.
    pub fn known(&self) -> impl Iterator<Item = (usize, usize)> {
        self.picks.iter().enumerate().filter_map(|(k, pick)| Some((k, (*pick)?)))
    }

    pub fn uses(&self, source: usize) -> bool {
        self.known().any(|(_, pick)| pick / self.size() == source)
    }

    /// What comes from one source, as a pattern of that source alone.
    pub fn only(&self, source: usize) -> Pattern {
        let size = self.size();
        let own = |pick: usize| (pick / size == source).then_some(pick % size);
        Pattern::new(self.picks.iter().map(|pick| pick.and_then(own)))
    }

    /// The same shuffle of the sources in the other order.
    pub fn swapped(&self) -> Pattern {
        let picks = self.picks.iter().map(|pick| pick.map(|pick| pick ^ self.size())).collect();
        Pattern { picks, is_zero: [self.is_zero[1], self.is_zero[0]] }
    }

    /// Whether an instruction that puts byte `source_of(k)` at each position `k` does the shuffle.
    pub fn is(&self, source_of: impl Fn(usize) -> usize) -> bool {
        let size = self.size();
        self.known().all(|(k, pick)| {
            let actual = source_of(k);
            actual == pick || (self.is_zero[pick / size] && actual / size == pick / size)
        })
    }

    pub fn stays_in_blocks(&self) -> bool {
        self.known().all(|(k, pick)| pick % self.size() / BLOCK == k / BLOCK)
    }

    /// The pattern in elements of `width` bytes, if it moves those whole.
    pub fn elements(&self, width: usize) -> Option<Picks> {
        let mut elements = vec![None; self.size() / width];
        for (k, pick) in self.known() {
            let element = *elements[k / width].get_or_insert(pick / width);
            if pick != element * width + k % width {
                return None;
            }
        }
        Some(elements)
    }

    /// The widest of `widths` that it moves whole, and those elements.
    pub fn widest(&self, widths: &[usize]) -> Option<(usize, Picks)> {
        widths.iter().find_map(|&width| Some((width, self.elements(width)?)))
    }

    /// What it does to the elements of one block of each source, if it does that in every block.
    pub fn in_every_block(&self, width: usize) -> Option<Picks> {
        let (per_block, per_source) = (BLOCK / width, self.size() / width);
        let mut block = vec![None; per_block];
        let elements = self.elements(width).filter(|_| self.stays_in_blocks())?;
        for (k, pick) in elements.into_iter().enumerate() {
            let Some(pick) = pick else { continue };
            let local = pick % per_block + pick / per_source * per_block;
            if *block[k % per_block].get_or_insert(local) != local {
                return None;
            }
        }
        Some(block)
    }

    /// By how many bytes the pattern moves things down, modulo `period`, if it moves all alike.
    pub fn likely_shift(&self, period: usize) -> usize {
        let size = self.size();
        let moved = self.known().find(|&(_, pick)| !self.is_zero[pick / size]);
        moved.map_or(0, |(k, pick)| (pick + size - k) % period)
    }
}

/// Whether the source of each pick is the one that `source_of` its position gives.
pub fn draws_from(picks: &Picks, source_of: impl Fn(usize) -> usize) -> bool {
    let is_right = |(k, pick): (usize, &Option<usize>)| {
        pick.is_none_or(|pick| pick / picks.len() == source_of(k))
    };
    picks.iter().enumerate().all(is_right)
}

/// An immediate with a field of `bits` for each pick, which holds its low bits.
pub fn fields(picks: &Picks, bits: usize) -> u8 {
    let field = |pick: &Option<usize>| pick.unwrap_or(0) % (1 << bits);
    picks.iter().rev().fold(0, |byte, pick| byte << bits | field(pick)) as u8
}

/// A bit for each pick, set if it is from the second source.
pub fn source_bits(picks: &Picks) -> u64 {
    let is_second = |pick: &Option<usize>| pick.is_some_and(|pick| pick >= picks.len());
    picks.iter().rev().fold(0, |bits, pick| bits << 1 | u64::from(is_second(pick)))
}
