//! Arithmetic on lanes of integers.

use iced_x86::OpKind;

use super::{Bytes, Cpu, sized_stem, width_of};

fn clamp(value: i128, width: usize, is_signed: bool) -> u64 {
    let half = 1i128 << (8 * width - 1);
    (if is_signed { value.clamp(-half, half - 1) } else { value.clamp(0, 2 * half - 1) }) as u64
}

impl Cpu {
    pub(super) fn on_integers(&mut self, name: &str) -> Option<()> {
        let name = name.strip_prefix("vp")?;
        let (a, b) = (self.read(1), self.read((self.now.op_count() - 1).min(2)));
        let signed = |bytes: &Bytes, width, k| i128::from(bytes.signed(width, k));
        match name {
            "maddwd" => {
                let product = |k| a.signed(2, k) * b.signed(2, k);
                self.write_lanes(4, |k| (product(2 * k) + product(2 * k + 1)) as u64)
            }
            "dpbusd" => {
                let (old, product) = (self.read(0), |k| a.lane(1, k) as i64 * b.signed(1, k));
                let sum = |k| (4 * k..4 * k + 4).map(product).sum::<i64>();
                self.write_lanes(4, |k| (old.signed(4, k) + sum(k)) as u64)
            }
            "sadbw" => self.write_lanes(8, |k| {
                (8 * k..8 * k + 8).map(|byte| a.lane(1, byte).abs_diff(b.lane(1, byte))).sum()
            }),
            "muludq" => self.write_lanes(8, |k| a.lane(4, 2 * k) * b.lane(4, 2 * k)),
            "muldq" => self.write_lanes(8, |k| (a.signed(4, 2 * k) * b.signed(4, 2 * k)) as u64),
            "acksswb" | "ackuswb" | "ackssdw" | "ackusdw" => {
                let (_, width) = sized_stem(name)?;
                let half = 8 / width;
                self.write_lanes(width, |k| {
                    let source = if k / half % 2 == 0 { &a } else { &b };
                    let value = signed(source, 2 * width, k / (2 * half) * half + k % half);
                    clamp(value, width, name.starts_with("ackss"))
                })
            }
            "ternlogd" | "ternlogq" => {
                let (width, old, table) =
                    (sized_stem(name)?.1, self.read(0), self.immediate() as u64);
                self.write_lanes(width, |k| {
                    let row = |bit| {
                        [old, a, b].iter().fold(0, |row, x| 2 * row + (x.lane(width, k) >> bit & 1))
                    };
                    (0..8 * width).map(|bit| (table >> row(bit) & 1) << bit).sum()
                })
            }
            "and" | "andn" | "or" | "xor" => self.lanewise(name, 4, a, b),
            _ if let Some(how) = name.strip_prefix("mov") => {
                let (stem, width) = sized_stem(how)?;
                let (extension, from) = stem.split_at(stem.len() - 1);
                let (from, lanes) = (width_of(from)?, self.size(1) / width_of(from)?);
                self.write_lanes(width, |k| match extension {
                    _ if k >= lanes => 0,
                    "sx" => a.signed(from, k) as u64,
                    _ => a.lane(from, k),
                })
            }
            _ => {
                let (stem, width) = sized_stem(name)?;
                match stem.strip_prefix("cmp") {
                    Some(how) => self.comparing(how, width, a, b),
                    None => self.lanewise(stem, width, a, b),
                }
            }
        }
    }

    fn comparing(&mut self, how: &str, width: usize, a: Bytes, b: Bytes) -> Option<()> {
        let predicate = match how {
            "eq" => 0,
            "gt" => 6,
            _ => self.immediate(),
        };
        self.write_outcomes(width, self.size(1) / width, |k| {
            let order = match how {
                "u" => a.lane(width, k).cmp(&b.lane(width, k)),
                _ => a.signed(width, k).cmp(&b.signed(width, k)),
            };
            [order.is_eq(), order.is_lt(), order.is_le(), false][predicate % 4] != (predicate >= 4)
        });
        Some(())
    }

    fn lanewise(&mut self, stem: &str, width: usize, a: Bytes, b: Bytes) -> Option<()> {
        let bits = 8 * width as u64;
        let last = self.now.op_count() - 1;
        let by_lane = stem.ends_with('v') && self.now.op_kind(last) != OpKind::Immediate8;
        let lane = |k| {
            let (x, y) = (a.lane(width, k), b.lane(width, k));
            let (p, q) = (i128::from(a.signed(width, k)), i128::from(b.signed(width, k)));
            let (u, v) = (i128::from(x), i128::from(y));
            let count = if by_lane { y } else { b.lane(8, 0) };
            let rotate_left = |count: u64| (u << count | u >> (bits - count)) as u64;
            Some(match stem.trim_end_matches('v') {
                "add" => x.wrapping_add(y),
                "sub" => x.wrapping_sub(y),
                "mull" => x.wrapping_mul(y),
                "mulh" => ((p * q) >> bits) as u64,
                "mulhu" => ((u * v) >> bits) as u64,
                "and" => x & y,
                "andn" => !x & y,
                "or" => x | y,
                "xor" => x ^ y,
                "mins" => p.min(q) as u64,
                "maxs" => p.max(q) as u64,
                "minu" => x.min(y),
                "maxu" => x.max(y),
                "adds" => clamp(p + q, width, true),
                "subs" => clamp(p - q, width, true),
                "addus" => clamp(u + v, width, false),
                "subus" => clamp(u - v, width, false),
                "avg" => (x + y).div_ceil(2),
                "abs" => p.unsigned_abs() as u64,
                "opcnt" => x.count_ones().into(),
                "lzcnt" => u64::from(x.leading_zeros()) - (64 - bits),
                "sll" => (u << count.min(bits)) as u64,
                "srl" => (u >> count.min(bits)) as u64,
                "sra" => (p >> count.min(bits)) as u64,
                "rol" => rotate_left(count % bits),
                "ror" => rotate_left(bits - count % bits),
                _ => return None,
            })
        };
        lane(0)?;
        self.write_lanes(width, |k| lane(k).unwrap_or_default())
    }
}
