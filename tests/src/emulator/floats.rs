//! Arithmetic on floats, and conversions to and from them.

use std::cmp::Ordering::{Equal, Greater, Less};

use stripmine_ir::{Scalar, Value, fma};

use super::moves::lane_width;
use super::{Bytes, Cpu, Flags};

fn float(bytes: &Bytes, width: usize, k: usize) -> f64 {
    let bits = bytes.lane(width, k);
    if width == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

fn bits(value: f64, width: usize) -> u64 {
    if width == 4 { (value as f32).to_bits().into() } else { value.to_bits() }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Float,
    Signed,
    Unsigned,
}

impl Cpu {
    pub(super) fn on_floats(&mut self, name: &str) -> Option<()> {
        if let Some(sides) = name.strip_prefix("vcvt") {
            return self.converting(sides.trim_start_matches('t'), sides.starts_with('t'));
        }
        let (stem, suffix) = name[1..].split_at(name.len() - 3);
        if stem.starts_with('p') || !["ps", "pd", "ss", "sd"].contains(&suffix) {
            return None;
        }
        let (width, is_scalar) = (lane_width(name)?, suffix.starts_with('s'));
        if stem == "ucomi" {
            let order = float(&self.read(0), width, 0).partial_cmp(&float(&self.read(1), width, 0));
            let (carry, zero) = (order.is_none_or(|o| o == Less), order.is_none_or(|o| o == Equal));
            self.flags = Some(Flags { carry, zero, less: false });
            return Some(());
        }
        let is_unary = ["sqrt", "round", "rndscale"].contains(&stem);
        let (old, a) = (self.read(0), self.read(1));
        let b = if is_unary && !is_scalar { a } else { self.read(2) };
        let order = |k| float(&a, width, k).partial_cmp(&float(&b, width, k));
        let immediate = self.immediate();
        if stem == "cmp" {
            let lanes = if is_scalar { 1 } else { self.size(1) / width };
            self.write_outcomes(width, lanes, |k| match immediate % 16 {
                0 => order(k) == Some(Equal),
                1 => order(k) == Some(Less),
                2 => matches!(order(k), Some(Less | Equal)),
                4 => order(k) != Some(Equal),
                13 => matches!(order(k), Some(Greater | Equal)),
                14 => order(k) == Some(Greater),
                other => panic!("the emulator does not know the predicate {other}"),
            });
            return Some(());
        }
        let lane = |k| {
            let (x, y) = (float(&a, width, k), float(&b, width, k));
            let (p, q) = (a.lane(width, k), b.lane(width, k));
            Some(match stem {
                "add" => bits(x + y, width),
                "sub" => bits(x - y, width),
                "mul" => bits(x * y, width),
                "div" => bits(x / y, width),
                "sqrt" => bits(y.sqrt(), width),
                "round" | "rndscale" if immediate & !8 < 4 => bits(
                    [y.round_ties_even(), y.floor(), y.ceil(), y.trunc()][immediate % 4],
                    width,
                ),
                "min" => [q, p][usize::from(x < y)],
                "max" => [q, p][usize::from(x > y)],
                "and" => p & q,
                "andn" => !p & q,
                "or" => p | q,
                "xor" => p ^ q,
                _ => fused(stem, [float(&old, width, k), x, y], width)?,
            })
        };
        lane(0)?;
        let rest = if stem.starts_with('f') { old } else { a };
        self.write_lanes(width, |k| {
            lane(k).filter(|_| k == 0 || !is_scalar).unwrap_or(rest.lane(width, k))
        })
    }

    fn converting(&mut self, sides: &str, truncates: bool) -> Option<()> {
        let (from, to) = sides.split_once('2')?;
        let is_scalar = from.starts_with('s');
        let source_operand = self.now.op_count() - 1;
        let side = |letters: &str, operand| match letters {
            "ps" | "ss" => (Kind::Float, 4),
            "pd" | "sd" => (Kind::Float, 8),
            "si" => (Kind::Signed, self.size(operand)),
            "dq" => (Kind::Signed, 4),
            "qq" => (Kind::Signed, 8),
            "udq" => (Kind::Unsigned, 4),
            _ => (Kind::Unsigned, 8),
        };
        let ((from, from_width), (to, width)) = (side(from, source_operand), side(to, 0));
        let (source, rest) = (self.read(source_operand), self.read(1));
        let lane = |k| {
            let integer = match from {
                Kind::Signed => i128::from(source.signed(from_width, k)),
                Kind::Unsigned => i128::from(source.lane(from_width, k)),
                Kind::Float if to == Kind::Float => {
                    return bits(float(&source, from_width, k), width);
                }
                Kind::Float => {
                    let value = float(&source, from_width, k);
                    let value = if truncates { value } else { value.round_ties_even() };
                    return truncated(value, to, width);
                }
            };
            if width == 4 { (integer as f32).to_bits().into() } else { (integer as f64).to_bits() }
        };
        let lanes = match () {
            _ if is_scalar => 1,
            _ if self.now.is_broadcast() => 64,
            _ => self.size(source_operand) / from_width,
        };
        let unconverted = |k| if is_scalar { rest.lane(width, k) } else { 0 };
        self.write_lanes(width, |k| if k < lanes { lane(k) } else { unconverted(k) })
    }
}

/// A value that does not fit gives the "integer indefinite".
fn truncated(value: f64, to: Kind, width: usize) -> u64 {
    let half = 1i128 << (8 * width - 1);
    let (range, indefinite) =
        if to == Kind::Signed { (-half..half, half) } else { (0..2 * half, -1) };
    (if !value.is_nan() && range.contains(&(value as i128)) { value as i128 } else { indefinite })
        as u64
}

/// The digits of a stem such as `fnmadd213` number the two factors and then the addend.
fn fused(stem: &str, operands: [f64; 3], width: usize) -> Option<u64> {
    let &[a, b, c] = stem.strip_prefix('f')?.as_bytes().last_chunk()?;
    let [a, b, c] = [a, b, c].map(|digit| operands[usize::from(digit - b'1')]);
    let a = if stem.starts_with("fn") { -a } else { a };
    let c = if stem.contains("sub") { -c } else { c };
    let ty = if width == 4 { Scalar::F32 } else { Scalar::F64 };
    let [a, b, c] = [a, b, c].map(|operand| Value::float(ty, operand));
    Some(bits(fma(a, b, c).as_f64(), width))
}
