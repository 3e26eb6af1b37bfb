//! Moves between vectors, general registers and memory.

use super::{Bytes, Cpu, Numbered, sized_stem};

/// The size of the lanes of a mnemonic that ends in `ps`, `pd`, `ss`, `sd`, `b`, `w`, `d` or `q`.
pub fn lane_width(name: &str) -> Option<usize> {
    match &name[name.len() - 2..] {
        "ps" | "ss" => Some(4),
        "pd" | "sd" if name != "vpcompressd" => Some(8),
        _ => Some(sized_stem(name)?.1),
    }
}

impl Cpu {
    pub(super) fn moving(&mut self, name: &str) -> Option<()> {
        let is = |prefix| name.starts_with(prefix);
        match name {
            "vzeroupper" => self.vectors[..16].iter_mut().for_each(|vector| vector.0[16..].fill(0)),
            "vmovaps" | "vmovups" | "vmovntps" => {
                let in_memory = self.is_memory(0) || self.is_memory(1);
                let is_aligned = self.address().is_multiple_of(self.size(0));
                assert!(name == "vmovups" || !in_memory || is_aligned, "`{}` faults", self.now);
                self.write(self.read(1));
            }
            "vmovss" | "vmovsd" | "vmovd" | "vmovq" if self.now.op_count() == 2 => {
                self.write(Bytes::of(self.read(1).lane(lane_width(name)?, 0)));
            }
            _ if let Some(bits) = name.strip_prefix("vmovdqu") => {
                let active: Vec<bool> = (0..64).map(|k| self.is_active(k)).collect();
                self.masked_move(bits.parse::<usize>().ok()? / 8, 1, |k| active[k]);
            }
            "vmaskmovps" | "vmaskmovpd" => {
                let (width, mask) = (lane_width(name)?, self.read(1));
                self.masked_move(width, 2, |k| mask.signed(width, k) < 0);
            }
            "vmovmskps" | "vmovmskpd" | "vpmovmskb" => {
                let (width, source) = (lane_width(name)?, self.read(1));
                let negative = (0..self.size(1) / width).filter(|&k| source.signed(width, k) < 0);
                self.write(Bytes::of(negative.map(|k| 1 << k).sum()));
            }
            _ if is("vpextr") => {
                self.write(Bytes::of(self.read(1).lane(lane_width(name)?, self.immediate())))
            }
            _ if is("vpinsr") || name == "vinsertps" => {
                let (width, vector, order) = (lane_width(name)?, self.read(1), self.immediate());
                let (from, to) =
                    if is("vpinsr") { (0, order) } else { (order >> 6, order >> 4 & 3) };
                let scalar = self.read(2).lane(width, if self.is_memory(2) { 0 } else { from });
                self.write_lanes(width, |k| if k == to { scalar } else { vector.lane(width, k) });
            }
            _ if is("vbroadcast") || is("vpbroadcast") => {
                let period = if is("vbroadcastf") { self.size(1) } else { lane_width(name)? };
                let source = self.read(1);
                self.write_lanes(1, |k| source.lane(1, k % period));
            }
            _ if name.contains("gather") => self.gather(name)?,
            _ if name.contains("scatter") => self.scatter(name)?,
            _ => return None,
        }
        Some(())
    }

    /// The inactive lanes touch no memory.
    fn masked_move(&mut self, width: usize, source: u32, is_active: impl Fn(usize) -> bool) {
        let address = self.address();
        let lanes = (0..self.size(0) / width).filter(|&k| is_active(k));
        if self.is_memory(0) {
            assert!(!self.now.zeroing_masking(), "a store cannot clear lanes");
            let value = self.read(source);
            lanes.for_each(|k| self.store(address + k * width, &value.0[k * width..][..width]));
            return;
        }
        let value = Bytes::from_lanes(self.size(0), width, |k| match self.is_memory(source) {
            _ if !is_active(k) => 0,
            true => self.load(address + k * width, width).lane(width, 0),
            false => self.read(source).lane(width, k),
        });
        self.write_lanes(width, |k| value.lane(width, k));
    }

    /// The address of each lane of a gather or a scatter whose data is in `operand`.
    fn lane_addresses(&self, name: &str, operand: u32) -> Option<Vec<usize>> {
        let index_width = if name.split("er").nth(1)?.starts_with('q') { 8 } else { 4 };
        let register = self.now.memory_index();
        let lanes = (self.size(operand) / lane_width(name)?).min(register.size() / index_width);
        let indices = self.vectors[register.number()];
        Some((0..lanes).map(|k| self.address_with(indices.signed(index_width, k) as u64)).collect())
    }

    /// The decoder has already refused one whose registers clash.
    fn gather(&mut self, name: &str) -> Option<()> {
        let (width, addresses, old) =
            (lane_width(name)?, self.lane_addresses(name, 0)?, self.read(0));
        let has_vector_mask = self.now.op_count() == 3;
        let value = Bytes::from_lanes(addresses.len() * width, width, |k| {
            let is_active =
                if has_vector_mask { self.read(2).signed(width, k) < 0 } else { self.is_active(k) };
            if is_active {
                self.load(addresses[k], width).lane(width, 0)
            } else {
                old.lane(width, k)
            }
        });
        self.write(value);
        match has_vector_mask {
            true => self.vectors[self.now.op2_register().number()] = Bytes::ZERO,
            false => self.masks[self.now.op_mask().number()] = 0,
        }
        Some(())
    }

    fn scatter(&mut self, name: &str) -> Option<()> {
        let (width, value) = (lane_width(name)?, self.read(1));
        for (k, address) in self.lane_addresses(name, 1)?.into_iter().enumerate() {
            if self.is_active(k) {
                self.store(address, &value.0[k * width..][..width]);
            }
        }
        self.masks[self.now.op_mask().number()] = 0;
        Some(())
    }
}
