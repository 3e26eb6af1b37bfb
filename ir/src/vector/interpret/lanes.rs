//! The meaning of the operations that touch no memory.

use crate::vector::{Backend, Op, Type, Val};
use crate::{Arena, BinOp, Scalar, Value};

pub(super) type Lanes = Vec<Value>;

/// A source of arbitrary bits, which is the same on every run.
#[derive(Default)]
pub(super) struct Garbage(u64);

impl Garbage {
    pub fn value(&mut self, ty: Scalar) -> Value {
        self.0 = self.0.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        Value::from_bits(ty, self.0)
    }
}

/// Whether a lane of a mask is set. It is `None` for an integer that is neither 0 nor -1.
pub(super) fn truth(lane: Value) -> Option<bool> {
    (lane.bits() == 0 || lane.bits() == lane.ty().mask()).then(|| lane.is_true())
}

pub(super) fn to_bytes(lanes: &[Value]) -> Vec<u8> {
    let bytes =
        |lane: &Value| lane.bits().to_le_bytes().into_iter().take(lane.ty().bytes() as usize);
    lanes.iter().flat_map(bytes).collect()
}

pub(super) fn from_bytes(ty: Scalar, bytes: &[u8]) -> Lanes {
    bytes.chunks(ty.bytes() as usize).map(|lane| Value::read(ty, lane)).collect()
}

pub(super) fn evaluate(
    op: &Op,
    ty: Type,
    values: &Arena<Val, Lanes>,
    backend: Backend,
    garbage: &mut Garbage,
) -> Result<Lanes, String> {
    let mut result = match *op {
        Op::Bitcast(a) => from_bytes(ty.scalar, &to_bytes(&values[a])),
        Op::Compress { value, mask } => {
            let lanes = values[value].iter().zip(&values[mask]);
            lanes.filter(|(_, keep)| keep.is_true()).map(|(&lane, _)| lane).collect()
        }
        Op::Reduce(op, a) => vec![reduce(op, values[a].clone())],
        Op::Divide(op, a, b) => {
            let (n, d) = (values[a][0], values[b][0]);
            let overflows = n.as_i128() == ty.scalar.range().0 && d.as_i128() == -1;
            vec![op.eval(n, d).filter(|_| !overflows).ok_or(format!("traps on {n} and {d}"))?]
        }
        _ => {
            let lane =
                |k| lane(op, ty, k, values, backend).unwrap_or_else(|| garbage.value(ty.scalar));
            (0..ty.lanes as usize).map(lane).collect()
        }
    };
    result.resize_with(ty.lanes as usize, || garbage.value(ty.scalar));
    Ok(result)
}

/// Combines the two halves until one lane is left, as legal code does.
fn reduce(op: BinOp, mut lanes: Lanes) -> Value {
    while lanes.len() > 1 {
        let high = lanes.split_off(lanes.len() / 2);
        for (low, high) in lanes.iter_mut().zip(high) {
            *low = op.eval(*low, high).expect("a reduction does not divide");
        }
    }
    lanes[0]
}

/// Lane `k` of the result, if it is specified.
fn lane(
    op: &Op,
    ty: Type,
    k: usize,
    values: &Arena<Val, Lanes>,
    backend: Backend,
) -> Option<Value> {
    let at = |value: Val| values[value][k];
    let number = |value: Val, k: usize| values[value][k].as_i128();
    let integer = |value: i128| Value::integer(ty.scalar, value);
    let (least, greatest) = ty.scalar.range();
    let clamped = |value: i128| integer(value.clamp(least, greatest));
    let is_wide = backend == Backend::Wide;
    Some(match *op {
        Op::Const(bits) => Value::from_bits(ty.scalar, bits),
        Op::ConstLanes(ref lanes) => Value::from_bits(ty.scalar, lanes[k]),
        Op::Unary(op, a) => op.eval(at(a)),
        Op::Binary(op, a, b) => {
            let b = *values[b].get(k).unwrap_or(&values[b][0]);
            let wraps_count = !(op.is_shift() && is_wide && ty.is_vector());
            op.eval(at(a), b).filter(|_| wraps_count || b.bits() < ty.scalar.bits().into())?
        }
        Op::Compare(op, a, b) => integer(-i128::from(op.eval(at(a), at(b)))),
        Op::Fma(a, b, c) => crate::fma(at(a), at(b), at(c)),
        Op::Select(mask, a, b) => at(if truth(at(mask))? { a } else { b }),
        Op::Cast(a) => values[a].get(k)?.cast(ty.scalar),

        Op::Saturating(BinOp::Add, a, b) => clamped(number(a, k) + number(b, k)),
        Op::Saturating(_, a, b) => clamped(number(a, k) - number(b, k)),
        Op::SaturatingCast(a) => clamped(number(a, k)),
        Op::Average(a, b) => integer((number(a, k) + number(b, k) + 1) >> 1),
        Op::MulAddPairs(a, b) => {
            integer((2 * k..2 * k + 2).map(|k| number(a, k) * number(b, k)).sum())
        }
        Op::MulAddQuads(a, b) => {
            integer((4 * k..4 * k + 4).map(|k| number(a, k) * number(b, k)).sum())
        }
        Op::SumAbsDiff(a, b) => {
            integer((8 * k..8 * k + 8).map(|k| (number(a, k) - number(b, k)).abs()).sum())
        }

        Op::Splat(a) => values[a][0],
        Op::Extract(a, lane) => values[a][lane as usize],
        Op::Insert(_, lane, scalar) if k == lane as usize => values[scalar][0],
        Op::Insert(a, ..) => at(a),
        Op::Shuffle(ref sources, ref pattern) => {
            let (index, length) = (pattern[k] as usize, values[sources[0]].len());
            values[*sources.get(index / length)?][index % length]
        }
        Op::Lookup { table, indices } if is_wide => {
            values[table][at(indices).bits() as usize % values[table].len()]
        }
        Op::Lookup { table, indices } => *values[table].get(at(indices).bits() as usize)?,
        Op::Expand { value, mask } => {
            let rank = values[mask][..k].iter().filter(|lane| lane.is_true()).count();
            at(mask).is_true().then(|| values[value][rank])?
        }
        Op::MaskToBits(mask) => {
            let is_set = |lane: &Value| lane.bits() > lane.ty().mask() / 2;
            integer(
                values[mask].iter().rev().fold(0, |bits, lane| 2 * bits + i128::from(is_set(lane))),
            )
        }
        Op::MaskFromBits(bits) => integer(number(bits, 0) >> k),

        Op::AndNot(a, b) => integer(number(a, k) & !number(b, k)),
        Op::Truncate(a) => {
            let float = values[a].get(k)?.as_f64();
            let fits = !float.is_nan() && (least..=greatest).contains(&(float as i128));
            integer(if fits {
                float as i128
            } else if least < 0 {
                least
            } else {
                greatest
            })
        }
        Op::AddPairs(a) => integer(number(a, 2 * k) + number(a, 2 * k + 1)),
        Op::MulLowHalves(a, b) => {
            let low = |value| at(value).cast(Scalar::integer(32, ty.scalar.is_signed())).as_i128();
            integer(low(a) * low(b))
        }
        Op::Pack(a, b) => {
            let half = 8 / ty.scalar.bytes() as usize;
            clamped(number([a, b][k / half % 2], k / (2 * half) * half + k % half))
        }
        Op::LookupPair { tables, indices } => {
            let (index, length) = (at(indices).bits() as usize, ty.lanes as usize);
            values[tables[index / length % 2]][index % length]
        }
        Op::LookupBytes { table, indices } => match at(indices).bits() as usize {
            128.. => integer(0),
            index => (index < 16 || is_wide).then(|| values[table][k / 16 * 16 + index % 16])?,
        },
        Op::Any(mask) => {
            values[mask].iter().try_fold(false, |any, &lane| Some(any | truth(lane)?))?.into()
        }
        _ => unreachable!("{op:?} is not computed lane by lane"),
    })
}
