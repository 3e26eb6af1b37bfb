//! Instructions that pick each lane of their result from their sources.

use iced_x86::OpKind;

use super::moves::lane_width;
use super::{Bytes, Cpu};

impl Cpu {
    pub(super) fn shuffling(&mut self, name: &str) -> Option<()> {
        let is = |prefix| name.starts_with(prefix);
        let kinds =
            ["shuf", "perm", "blend", "unpck", "align", "insert", "extract", "lldq", "rldq"];
        if is("vpcompress") || is("vpexpand") {
            return self.compressing(lane_width(name)?, is("vpcompress"));
        } else if !kinds.iter().any(|kind| name.contains(kind)) {
            return None;
        }
        let last = self.now.op_count() - 1;
        let (old, a, b) = (self.read(0), self.read(1), self.read(last.min(2)));
        let has_order = self.now.op_kind(last) == OpKind::Immediate8;
        let (size, order) = (self.size(0), self.immediate());
        let field = |bits: usize, k: usize| order >> (bits * k % 8) & ((1 << bits) - 1);
        let either = |second: bool| if second { b } else { a };
        match name {
            "vpshufb" => self.write_lanes(1, |k| match b.signed(1, k) {
                ..0 => 0,
                index => a.lane(1, k / 16 * 16 + index as usize % 16),
            }),
            "vpshufd" => self.write_lanes(4, |k| a.lane(4, k / 4 * 4 + field(2, k))),
            "vshufps" => {
                self.write_lanes(4, |k| either(k % 4 >= 2).lane(4, k / 4 * 4 + field(2, k)))
            }
            "vshufpd" => {
                self.write_lanes(8, |k| either(k % 2 == 1).lane(8, k / 2 * 2 + field(1, k)))
            }
            "vshufi32x4" => self.write_lanes(4, |k| {
                either(4 * k >= size / 2).lane(4, 4 * field(size / 32, k / 4) + k % 4)
            }),
            "vperm2i128" | "vperm2f128" => self.write_lanes(8, |k| match field(4, k / 2) {
                8.. => 0,
                block => either(block & 2 != 0).lane(8, block % 2 * 2 + k % 2),
            }),
            "vpermq" | "vpermpd" if has_order => {
                self.write_lanes(8, |k| a.lane(8, k / 4 * 4 + field(2, k)))
            }
            _ if is("vperm") => {
                let width = lane_width(name)?;
                let lanes = size / width;
                self.write_lanes(width, |k| {
                    let index = a.lane(width, k) as usize;
                    let table = if is("vpermt2") && index & lanes == 0 { old } else { b };
                    table.lane(width, index % lanes)
                })
            }
            "vpsrldq" => {
                self.write_lanes(1, |k| if k % 16 + order < 16 { a.lane(1, k + order) } else { 0 })
            }
            "vpslldq" => {
                self.write_lanes(1, |k| if k % 16 >= order { a.lane(1, k - order) } else { 0 })
            }
            "vpalignr" => self.write_lanes(1, |k| match k % 16 + order {
                ..16 => b.lane(1, k + order),
                16..32 => a.lane(1, k + order - 16),
                _ => 0,
            }),
            "valignd" => {
                let lanes = size / 4;
                let from = |k: usize| k + order % lanes;
                self.write_lanes(4, |k| either(from(k) < lanes).lane(4, from(k) % lanes))
            }
            _ if name.contains("unpck") => {
                let width = match &name.split("unpck").nth(1)?[1..] {
                    "bw" => 1,
                    "wd" => 2,
                    "dq" | "ps" => 4,
                    _ => 8,
                };
                let per_block = 16 / width;
                let start = if name.contains("ckh") { per_block / 2 } else { 0 };
                let lane = |k: usize| k - k % per_block + start + k % per_block / 2;
                self.write_lanes(width, |k| either(k % 2 == 1).lane(width, lane(k)))
            }
            _ if is("vinsert") => {
                let piece = self.size(2);
                let is_replaced = |k: usize| k / piece == order % (size / piece);
                self.write_lanes(1, |k| {
                    if is_replaced(k) { b.lane(1, k % piece) } else { a.lane(1, k) }
                })
            }
            _ if is("vextract") => {
                let start = order * size % self.size(1);
                self.write(Bytes::from_lanes(size, 1, |k| a.lane(1, start + k)));
                Some(())
            }
            _ if name.contains("blend") => {
                let width = lane_width(name)?;
                let is_second = |k| match () {
                    _ if has_order => field(1, k) == 1,
                    _ if name.contains("blendv") => self.read(3).signed(width, k) < 0,
                    _ => self.is_active(k),
                };
                assert!(!self.now.zeroing_masking());
                self.write(Bytes::from_lanes(size, width, |k| either(is_second(k)).lane(width, k)));
                Some(())
            }
            _ => None,
        }
    }

    fn compressing(&mut self, width: usize, compresses: bool) -> Option<()> {
        let (size, source) = (self.size(0), self.read(1));
        let old = if self.now.zeroing_masking() { Bytes::ZERO } else { self.read(0) };
        let active: Vec<usize> = (0..size / width).filter(|&k| self.is_active(k)).collect();
        self.write(Bytes::from_lanes(size, width, |k| {
            let from = match compresses {
                true => active.get(k).copied(),
                false => active.iter().position(|&lane| lane == k),
            };
            from.map_or(old.lane(width, k), |from| source.lane(width, from))
        }));
        Some(())
    }
}
