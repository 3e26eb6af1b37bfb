//! Instructions on general registers, and jumps.

use iced_x86::OpKind;

use super::{Bytes, Cpu, Flags, RSP, signed};

impl Cpu {
    pub(super) fn on_general(&mut self, name: &str) -> Option<()> {
        match name {
            "nop" => {}
            "push" => self.push(self.number(0)),
            "pop" => {
                let value = self.pop();
                self.write(Bytes::of(value));
            }
            "ret" => self.next = self.pop(),
            "call" => {
                assert_eq!(self.general[RSP] % 16, 0, "a call needs an aligned stack");
                self.push(self.next);
                self.next = self.number(0);
            }
            "jmp" if self.now.op0_kind() == OpKind::Memory => self.next = self.number(0),
            "jmp" => self.next = self.now.near_branch64(),
            "cdq" => self.general[2] = u64::from((self.general[0] as i32 >> 31) as u32),
            "cqo" => self.general[2] = (self.general[0] as i64 >> 63) as u64,
            "mul" | "imul" | "div" | "idiv" if self.now.op_count() == 1 => self.double_width(name),
            _ if let Some(condition) = name.strip_prefix('j') => {
                if self.holds(condition)? {
                    self.next = self.now.near_branch64();
                }
            }
            "cmp" => _ = self.subtract(),
            "test" => self.set_logical_flags(self.number(0) & self.number(1)),
            _ => {
                let result = self.result(name)?;
                self.write(Bytes::of(result));
            }
        }
        Some(())
    }

    fn result(&mut self, name: &str) -> Option<u64> {
        let (size, last) = (self.size(0), self.now.op_count() - 1);
        let bits = 8 * size as u32;
        if name == "lea" {
            return Some(self.address() as u64);
        }
        // Two-address instructions read their first operand, and the others their second.
        let (a, b) = (self.number(last.saturating_sub(1)), self.number(last));
        let count = b as u32 % bits;
        let without_flags = match name {
            "mov" | "movzx" => Some(b),
            "movsx" | "movsxd" => Some(signed(b, self.size(1)) as u64),
            "not" => Some(!a),
            "shlx" => Some(a << count),
            "shrx" => Some(a >> count),
            "sarx" => Some((signed(a, size) >> count) as u64),
            "rorx" => Some(a >> count | a << ((bits - count) % bits)),
            "sub" => Some(self.subtract()),
            _ if let Some(condition) = name.strip_prefix("set") => {
                Some(self.holds(condition)?.into())
            }
            _ if let Some(condition) = name.strip_prefix("cmov") => {
                Some(if self.holds(condition)? { b } else { a })
            }
            _ => None,
        };
        if without_flags.is_some() {
            return without_flags;
        }
        self.flags = None;
        Some(match name {
            "add" => a.wrapping_add(b),
            "imul" => a.wrapping_mul(b),
            "and" => a & b,
            "andn" => !a & b,
            "blsi" => b & b.wrapping_neg(),
            "blsr" => b & b.wrapping_sub(1),
            "or" => a | b,
            "xor" => a ^ b,
            "neg" => a.wrapping_neg(),
            "shl" => a << count,
            "shr" => a >> count,
            "sar" => (signed(a, size) >> count) as u64,
            "popcnt" => b.count_ones().into(),
            "lzcnt" => (b.leading_zeros() - (64 - bits)).into(),
            "tzcnt" => b.trailing_zeros().min(bits).into(),
            _ => return None,
        })
    }

    fn subtract(&mut self) -> u64 {
        let size = self.size(0);
        let [a, b] = [0, 1].map(|operand| self.read(operand).lane(size, 0));
        let less = signed(a, size) < signed(b, size);
        self.flags = Some(Flags { carry: a < b, zero: a == b, less });
        a.wrapping_sub(b)
    }

    fn set_logical_flags(&mut self, result: u64) {
        let result = signed(result, self.size(0));
        self.flags = Some(Flags { carry: false, zero: result == 0, less: result < 0 });
    }

    fn holds(&self, condition: &str) -> Option<bool> {
        let Flags { carry, zero, less } = self.flags.expect("the flags are stale");
        Some(match condition {
            "e" => zero,
            "ne" => !zero,
            "b" => carry,
            "ae" => !carry,
            "be" => carry || zero,
            "a" => !carry && !zero,
            "l" => less,
            "ge" => !less,
            "le" => less || zero,
            "g" => !less && !zero,
            _ => return None,
        })
    }

    fn double_width(&mut self, name: &str) {
        let (size, is_signed) = (self.size(0), name.starts_with('i'));
        let bits = 8 * size;
        let low_bits = |value: u64| value << (64 - bits) >> (64 - bits);
        let extend = |value: u64| match is_signed {
            true => i128::from(signed(value, size)),
            false => i128::from(low_bits(value)),
        };
        let operand = extend(self.number(0));
        let (low, high) = if name.ends_with("mul") {
            let product = extend(self.general[0]).wrapping_mul(operand);
            (product, product >> bits)
        } else {
            let dividend = extend(self.general[2]) << bits | i128::from(low_bits(self.general[0]));
            assert_eq!(
                extend((dividend / operand) as u64),
                dividend / operand,
                "division overflows"
            );
            (dividend / operand, dividend % operand)
        };
        (self.general[0], self.general[2]) = (low_bits(low as u64), low_bits(high as u64));
        self.flags = None;
    }
}
