//! Proves inequalities between scalar integers on demand, after Bodík, Gupta and Sarkar, "ABCD:
//! eliminating array bounds checks on demand" (2000).
//!
//! A goal such as `x <= n - 1` is handed back from `x` to whatever bounds it: the other side of a test
//! that control has passed, the operands of its definition, or the arguments of a parameter. A goal that
//! comes round a loop no harder than it started holds by induction.
//!
//! ```text
//! while c > 0 { c = (c - 1) / 2; }      c <= i, because c - 1 >= 0, and so (c - 1) / 2 <= c - 1
//! ```
//!
//! Values stand for true integers, so each step through arithmetic must show that it does not wrap.

use rustc_hash::FxHashMap;
use stripmine_ir::vector::{BlockId, Dominators, Function, Op, Terminator, Val};
use stripmine_ir::{Arena, BinOp, CmpOp, UnOp};

use crate::ranges::Ranges;

/// The most goals in one proof, and the most that may wait for each other.
const MOST_STEPS: u32 = 600;
const DEEPEST_PROOF: usize = 32;
/// How many of the tests on one value are tried, the latest first.
const MOST_FACTS: usize = 8;

/// `low + gap <= high`
#[derive(Clone, Copy)]
pub struct Inequality {
    pub low: Val,
    pub gap: i128,
    pub high: Val,
}

#[derive(Clone, Copy)]
struct Fact {
    holds: Inequality,
    /// Whether it compares the bits of signed values as unsigned. If `high` is not negative, it holds for
    /// the values too, and `low` is not negative either.
    is_of_bits: bool,
}

/// `side * (value - limit) <= slack`, where no limit stands for zero.
#[derive(Clone, Copy)]
struct Goal {
    value: Val,
    side: i128,
    limit: Option<Val>,
    slack: i128,
}

const UPPER: i128 = 1;
const LOWER: i128 = -1;

impl Goal {
    /// That `value` goes no further than `bound` on that side.
    fn within(value: Val, side: i128, bound: i128) -> Goal {
        Goal { value, side, limit: None, slack: side * bound }
    }

    /// The same goal for a value that the present one exceeds by at most `excess`.
    fn via(self, value: Val, excess: i128) -> Goal {
        Goal { value, slack: self.slack - excess, ..self }
    }

    fn is_like(self, other: Goal) -> bool {
        (self.value, self.side, self.limit) == (other.value, other.side, other.limit)
    }
}

/// The position of a block, and perhaps the outcome of the branch at its end.
#[derive(Clone, Copy, PartialEq)]
struct Point {
    block: usize,
    branch: Option<(Val, bool)>,
}

pub(super) struct Prover<'a> {
    function: &'a Function,
    ranges: Ranges,
    dominators: Dominators,
    predecessors: Vec<Vec<usize>>,
    homes: Arena<Val, usize>,
    /// For each value the facts about it, each with the block from which it holds.
    facts: FxHashMap<Val, Vec<(usize, Fact)>>,
    /// The goals that wait for the present one, and the hypotheses of the inductions among them.
    waiting: Vec<(Goal, Point)>,
    hypotheses: Vec<Goal>,
    steps: u32,
}

impl<'a> Prover<'a> {
    /// Each of the `given` inequalities holds in the blocks that its block dominates.
    pub fn new(function: &'a Function, given: &[(BlockId, Inequality)]) -> Prover<'a> {
        let (dominators, predecessors) = (Dominators::new(function), function.predecessors());
        let mut all = Vec::new();
        for (position, sources) in predecessors.iter().enumerate() {
            if let [source] = sources[..]
                && let Terminator::Branch(condition, [then, _]) =
                    &function.blocks[function.order[source]].terminator
            {
                let outcome = then.target == function.order[position];
                all.extend(fact_of(function, *condition, outcome).map(|it| (position, it)));
            }
        }
        for &(block, holds) in given {
            let [low, high] = [holds.low, holds.high].map(|it| unwidened(function, it));
            let fact = Fact { holds: Inequality { low, high, ..holds }, is_of_bits: false };
            all.extend(dominators.position(block).map(|position| (position, fact)));
        }
        all.sort_by_key(|&(position, _)| position);
        let mut facts: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (position, fact) in all {
            for value in [fact.holds.low, fact.holds.high] {
                facts.entry(value).or_default().push((position, fact));
            }
        }
        let (homes, (ranges, waiting, hypotheses, steps)) = (function.homes(), Default::default());
        Prover {
            function,
            ranges,
            dominators,
            predecessors,
            homes,
            facts,
            waiting,
            hypotheses,
            steps,
        }
    }

    /// Whether `condition` is sure to have this `outcome` in the block at a position.
    pub fn decides(&mut self, condition: Val, outcome: bool, block: usize) -> bool {
        let Some(Fact { holds, is_of_bits }) = fact_of(self.function, condition, outcome) else {
            return false;
        };
        let goal =
            Goal { value: holds.low, side: UPPER, limit: Some(holds.high), slack: -holds.gap };
        let is_below = self.start(goal, block) || self.by_shorter_limit(goal, block);
        is_below && (!is_of_bits || self.is_natural(holds.low, block))
    }

    /// Whether `value` is at least zero in the block at a position.
    pub fn is_natural(&mut self, value: Val, block: usize) -> bool {
        self.start(Goal::within(value, LOWER, 0), block)
    }

    /// For a limit such as `n + 1`, by comparing with `n`.
    fn by_shorter_limit(&mut self, goal: Goal, block: usize) -> bool {
        let Some(sum) = goal.limit else { return false };
        let &Op::Binary(BinOp::Add, part, more) = self.function.op(sum) else { return false };
        let (limit, more) = (Some(unwidened(self.function, part)), self.extreme(more, LOWER));
        self.start(Goal { limit, slack: goal.slack + more, ..goal }, block)
            && self.start(Goal { value: sum, side: LOWER, limit, slack: -more }, block)
    }

    fn start(&mut self, goal: Goal, block: usize) -> bool {
        self.steps = 0;
        self.prove(goal, Point { block, branch: None })
    }

    fn prove(&mut self, goal: Goal, at: Point) -> bool {
        let goal = Goal { value: unwidened(self.function, goal.value), ..goal };
        if goal.limit == Some(goal.value) {
            return goal.slack >= 0;
        }
        let limit = goal.limit.map_or(0, |limit| self.extreme(limit, -goal.side));
        if goal.side * (self.extreme(goal.value, goal.side) - limit) <= goal.slack
            || self.hypotheses.iter().any(|it| it.is_like(goal) && it.slack <= goal.slack)
        {
            return true;
        }
        self.steps += 1;
        let is_circular = self.waiting.iter().any(|it| it.0.is_like(goal) && it.1 == at);
        if is_circular || self.steps > MOST_STEPS || self.waiting.len() == DEEPEST_PROOF {
            return false;
        }
        self.waiting.push((goal, at));
        let holds = match self.function.constant(goal.value) {
            Some(known) => self.prove_of_number(goal, known.as_i128(), at),
            None => self.by_facts(goal, at) || self.by_definition(goal, at),
        };
        self.waiting.pop();
        holds
    }

    /// The end of the interval of `value` on a side.
    fn extreme(&self, value: Val, side: i128) -> i128 {
        let (least, greatest) = self.ranges.of(self.function, value);
        if side == UPPER { greatest } else { least }
    }

    /// The goal with `number` in place of its value.
    fn prove_of_number(&mut self, goal: Goal, number: i128, at: Point) -> bool {
        let slack = goal.slack - goal.side * number;
        match goal.limit {
            Some(value) => self.prove(Goal { value, side: -goal.side, limit: None, slack }, at),
            None => slack >= 0,
        }
    }

    fn by_facts(&mut self, goal: Goal, at: Point) -> bool {
        let known = self.facts.get(&goal.value).map_or(&[][..], |it| &it[..]);
        let earlier = known[..known.partition_point(|it| it.0 <= at.block)].iter().rev();
        let earlier =
            earlier.take(MOST_FACTS).filter(|it| self.dominators.dominates(it.0, at.block));
        let latest = at.branch.and_then(|(test, outcome)| fact_of(self.function, test, outcome));
        let facts: Vec<Fact> = latest.into_iter().chain(earlier.map(|it| it.1)).collect();
        facts.into_iter().any(|Fact { holds: Inequality { low, gap, high }, is_of_bits }| {
            let follows = match goal.side {
                UPPER => low == goal.value && self.prove(goal.via(high, -gap), at),
                _ if high == goal.value => self.prove(goal.via(low, -gap), at),
                _ => is_of_bits && low == goal.value && self.prove_of_number(goal, 0, at),
            };
            follows && (!is_of_bits || self.prove(Goal::within(high, LOWER, 0), at))
        })
    }

    fn by_definition(&mut self, goal: Goal, at: Point) -> bool {
        use BinOp::*;
        let (function, side) = (self.function, goal.side);
        let via = |this: &mut Self, value| this.prove(goal.via(value, 0), at);
        let is_natural = |this: &mut Self, value| this.prove(Goal::within(value, LOWER, 0), at);
        if let Some(ends) = as_midpoint(function, goal.value) {
            let half = function.ty(goal.value).scalar.range().1 / 2;
            // Between neighbours it is the first.
            if self.prove(goal.via(ends[0], 0), at)
                && self.prove(goal.via(ends[1], -i128::from(side == UPPER)), at)
                && ends.into_iter().all(|end| {
                    is_natural(self, end) && self.prove(Goal::within(end, UPPER, half), at)
                })
            {
                return true;
            }
        }
        match *function.op(goal.value) {
            Op::Param => self.by_induction(goal),
            Op::Cast(x) if function.ty(x).scalar.is_integer() => {
                let (least, greatest) = function.ty(goal.value).scalar.range();
                via(self, x)
                    && self.prove(Goal::within(x, LOWER, least), at)
                    && self.prove(Goal::within(x, UPPER, greatest), at)
            }
            Op::Binary(Add, x, y) => {
                self.by_sum(goal, x, 1, y, at) || self.by_sum(goal, y, 1, x, at)
            }
            Op::Binary(Sub, x, y) => self.by_sum(goal, x, -1, y, at),
            Op::Binary(op @ (Min | Max), x, y) if (op == Min) == (side == UPPER) => {
                via(self, x) || via(self, y)
            }
            Op::Binary(Min | Max, x, y) | Op::Select(_, x, y) => via(self, x) && via(self, y),
            // Each of these lies between zero and an operand that is not negative.
            Op::Binary(op @ (And | Shr | Div | FloorDiv | Rem | FloorRem), x, y) => {
                let is_divisor =
                    |this: &mut Self| op == Shr || this.prove(Goal::within(y, LOWER, 1), at);
                let lies_below = |this: &mut Self, value, excess| match side {
                    UPPER => this.prove(goal.via(value, excess), at),
                    _ => this.prove_of_number(goal, 0, at),
                };
                match op {
                    And => {
                        [x, y].into_iter().any(|it| lies_below(self, it, 0) && is_natural(self, it))
                    }
                    Rem | FloorRem => {
                        lies_below(self, y, -1)
                            && is_divisor(self)
                            && (op == FloorRem || side == UPPER || is_natural(self, x))
                    }
                    _ => lies_below(self, x, 0) && is_divisor(self) && is_natural(self, x),
                }
            }
            _ => false,
        }
    }

    /// For `x + sign * y`, by a bound of `x` and a number that bounds `y`.
    fn by_sum(&mut self, goal: Goal, x: Val, sign: i128, y: Val, at: Point) -> bool {
        let side = goal.side;
        if self.function.constant(x).is_some() && goal.limit.is_some() {
            return false;
        }
        let term = |this: &Self, side| sign * this.extreme(y, side * sign);
        let is_bounded = self.prove(goal.via(x, side * term(self, side)), at)
            || (side * term(self, side) > 0
                && self.prove(Goal::within(y, side * sign, 0), at)
                && self.prove(goal.via(x, 0), at));
        // Wrapping at the near end of the type only takes the sum further from the limit.
        let (least, greatest) = self.function.ty(goal.value).scalar.range();
        let far_end = if side == UPPER { least } else { greatest };
        is_bounded
            && (self.prove(Goal::within(x, -side, far_end - term(self, -side)), at)
                || (self.prove(Goal::within(x, -side, far_end / 2), at)
                    && self.prove(Goal::within(y, -side * sign, sign * (far_end / 2)), at)))
    }

    /// For a parameter, by the argument on each edge to its block.
    fn by_induction(&mut self, goal: Goal) -> bool {
        let (function, home) = (self.function, self.homes[goal.value]);
        let target = function.order[home];
        let is_settled = |limit: Val| {
            function.constant(limit).is_some()
                || (self.homes[limit] != home && self.dominators.dominates(self.homes[limit], home))
        };
        let is_diverging = self.hypotheses.iter().any(|it| it.is_like(goal));
        if home == 0 || is_diverging || !goal.limit.is_none_or(is_settled) {
            return false;
        }
        let params = &function.blocks[target].params;
        let Some(index) = params.iter().position(|&it| it == goal.value) else { return false };
        self.hypotheses.push(goal);
        let holds = self.predecessors[home].clone().into_iter().all(|block| {
            let terminator = &function.blocks[function.order[block]].terminator;
            let mut edges =
                (terminator.edges().iter().enumerate()).filter(|it| it.1.target == target);
            edges.all(|(arm, edge)| {
                let branch = terminator.operand().map(|condition| (condition, arm == 0));
                self.prove(goal.via(edge.args[index], 0), Point { block, branch })
            })
        });
        self.hypotheses.pop();
        holds
    }
}

/// What the outcome of a comparison of integers says.
fn fact_of(function: &Function, condition: Val, outcome: bool) -> Option<Fact> {
    let (op, a, b) = match *function.op(condition) {
        Op::Unary(UnOp::Not, opposite) => return fact_of(function, opposite, !outcome),
        Op::Compare(op, a, b) if function.ty(a).scalar.is_integer() => (op, a, b),
        _ => return None,
    };
    let ty = function.ty(a).scalar;
    let (low, gap, high) = match if outcome { op } else { op.negated(ty)? } {
        CmpOp::Lt => (a, 1, b),
        CmpOp::Le => (a, 0, b),
        CmpOp::Gt => (b, 1, a),
        CmpOp::Ge => (b, 0, a),
        CmpOp::Eq | CmpOp::Ne => return None,
    };
    // The signed value with the same bits, or a constant that is the same number in both types.
    let as_signed = |value: Val| match *function.op(value) {
        Op::Cast(x) if function.ty(x).scalar.is_signed() && function.ty(x).scalar.is_integer() => {
            (function.ty(x).bits() <= ty.bits()).then_some(x)
        }
        _ => function
            .constant(value)
            .filter(|it| it.as_i128() <= ty.signed().range().1)
            .map(|_| value),
    };
    let signed = as_signed(low).zip(as_signed(high)).filter(|_| !ty.is_signed());
    let (is_of_bits, (low, high)) = (signed.is_some(), signed.unwrap_or((low, high)));
    let [low, high] = [low, high].map(|it| unwidened(function, it));
    Some(Fact { holds: Inequality { low, gap, high }, is_of_bits })
}

/// The operand of the conversions that keep every value.
fn unwidened(function: &Function, mut value: Val) -> Val {
    while let Op::Cast(x) = *function.op(value)
        && function.ty(x).scalar.is_integer()
        && function.ty(value).scalar.holds_all(function.ty(x).scalar)
    {
        value = x;
    }
    value
}

/// The ends of `(a + b) / 2` or `a + (b - a) / 2`.
fn as_midpoint(function: &Function, value: Val) -> Option<[Val; 2]> {
    let halved = |value: Val| {
        let &Op::Binary(op, whole, by) = function.op(value) else { return None };
        let by = function.constant(by)?.as_i128();
        matches!((op, by), (BinOp::Shr, 1) | (BinOp::Div | BinOp::FloorDiv, 2))
            .then(|| function.op(whole))
    };
    match (function.op(value), halved(value)) {
        (_, Some(&Op::Binary(BinOp::Add, a, b))) => Some([a, b]),
        (&Op::Binary(BinOp::Add, a, half), _) if function.ty(a).scalar.is_signed() => {
            match halved(half) {
                Some(&Op::Binary(BinOp::Sub, b, from)) if from == a => Some([a, b]),
                _ => None,
            }
        }
        _ => None,
    }
}
