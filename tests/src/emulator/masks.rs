//! Instructions on mask registers.

use super::{Bytes, Cpu, Flags, sized_stem};

impl Cpu {
    pub(super) fn on_masks(&mut self, name: &str) -> Option<()> {
        let (stem, width) = sized_stem(name)?;
        let read = |operand| self.read(operand).lane(width, 0);
        let all = u64::MAX >> (64 - 8 * width);
        let result = match stem {
            "kmov" => read(1),
            "knot" => !read(1),
            "kand" => read(1) & read(2),
            "kandn" => !read(1) & read(2),
            "kor" => read(1) | read(2),
            "kxor" => read(1) ^ read(2),
            "kxnor" => !(read(1) ^ read(2)),
            "kshiftr" => read(1).checked_shr(self.immediate() as u32).unwrap_or(0),
            "kunpckb" | "kunpckw" | "kunpckd" => {
                read(1) << (4 * width) | read(2) & all >> (4 * width)
            }
            "kortest" => {
                let either = read(0) | read(1);
                self.flags = Some(Flags { carry: either == all, zero: either == 0, less: false });
                return Some(());
            }
            _ => return None,
        };
        self.write(Bytes::of(result & all));
        Some(())
    }
}
