//! The resources of a core, and what an instruction or a loop takes from them.

use super::Bottleneck;

#[derive(Clone, Copy)]
pub(super) enum Unit {
    Scalar,
    Load,
    Store,
    /// These two are counted as loads and stores too.
    VectorLoad,
    VectorStore,
    /// Any pipe for vectors and floats. The next four are counted here too.
    Vector,
    Multiplier,
    Adder,
    Shuffler,
    /// Pipes that shifts or integer multiplications are confined to, where those are none of the above.
    Special,
    /// The cycles of the units that take one thing at a time, such as the dividers.
    Serial,
}

const UNITS: usize = Unit::Serial as usize + 1;

/// What a core can start in a cycle: the instructions, and the turns on each [`Unit`].
#[derive(Clone, Copy)]
pub(super) struct Rates {
    pub instructions: f32,
    /// Of a loop that does next to nothing. Above 1, it takes unrolling to get there.
    pub iterations: f32,
    pub scalar: f32,
    pub loads: f32,
    pub stores: f32,
    pub vector_loads: f32,
    pub vector_stores: f32,
    pub vector: f32,
    pub multipliers: f32,
    pub adders: f32,
    pub shufflers: f32,
    pub special: f32,
}

/// The turns taken on each [`Unit`], and the instructions that pass the front end.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    turns: [f32; UNITS],
    pub instructions: f32,
    pub branches: f32,
}

#[derive(Clone, Copy)]
pub(super) struct Price {
    pub usage: Usage,
    pub latency: f32,
}

impl Usage {
    pub const fn add(&mut self, other: &Usage, share: f32) {
        let mut unit = 0;
        while unit < UNITS {
            self.turns[unit] += other.turns[unit] * share;
            unit += 1;
        }
        self.instructions += other.instructions * share;
    }

    pub fn serial_turns(&self) -> f32 {
        self.turns[Unit::Serial as usize]
    }

    /// The cycles that the busiest resource needs, and which that is.
    pub fn cycles(&self, rates: &Rates) -> (f32, Bottleneck) {
        use Bottleneck::{Arithmetic, Divider, Instructions, Loads, Shuffles, Stores};
        let of_units: [(f32, Bottleneck); UNITS] = [
            (rates.scalar, Arithmetic),
            (rates.loads, Loads),
            (rates.stores, Stores),
            (rates.vector_loads, Loads),
            (rates.vector_stores, Stores),
            (rates.vector, Arithmetic),
            (rates.multipliers, Arithmetic),
            (rates.adders, Arithmetic),
            (rates.shufflers, Shuffles),
            (rates.special, Arithmetic),
            (1.0, Divider),
        ];
        // A branch fuses with its comparison.
        let front_end = (self.instructions / rates.instructions)
            .max(self.branches / 2.0)
            .max(1.0 / rates.iterations);
        let loads =
            self.turns.iter().zip(of_units).map(|(turns, (rate, unit))| (turns / rate, unit));
        loads.fold((front_end, Instructions), |most, it| if it.0 >= most.0 { it } else { most })
    }
}

impl Price {
    pub const FREE: Price = Price {
        usage: Usage { turns: [0.0; UNITS], instructions: 0.0, branches: 0.0 },
        latency: 0.0,
    };

    /// One instruction.
    pub const fn of(unit: Unit, latency: f32) -> Price {
        let price = Price { latency, ..Price::FREE }.and(unit, 1.0).instructions(1.0);
        match unit {
            Unit::VectorLoad => price.and(Unit::Load, 1.0),
            Unit::VectorStore => price.and(Unit::Store, 1.0),
            Unit::Multiplier | Unit::Adder | Unit::Shuffler | Unit::Special => {
                price.and(Unit::Vector, 1.0)
            }
            _ => price,
        }
    }

    /// With more turns on a unit.
    pub const fn and(mut self, unit: Unit, turns: f32) -> Price {
        self.usage.turns[unit as usize] += turns;
        self
    }

    /// Taking so many places in the front end.
    pub const fn instructions(mut self, count: f32) -> Price {
        self.usage.instructions = count;
        self
    }

    pub const fn latency(self, latency: f32) -> Price {
        Price { latency, ..self }
    }

    /// A chain of `count` of them.
    pub const fn times(self, count: f32) -> Price {
        let mut all = Price::FREE.latency(self.latency * count);
        all.usage.add(&self.usage, count);
        all
    }
}
